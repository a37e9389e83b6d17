//! The connections that a client keeps open.
//!
//! When an API server vanishes without a reset, its idle connections still look usable, and each
//! would cost one request a whole timeout. So the first timeout gives them all up.

use std::sync::{Arc, Mutex, PoisonError};

use tracing::warn;

/// Makes a client that has no connection yet. A kubeconfig's credential plugin runs in it.
type Connect = Arc<dyn Fn() -> anyhow::Result<kube::Client> + Send + Sync>;

pub(crate) struct Pool {
    connect: Connect,
    current: Mutex<Arc<kube::Client>>,
}

impl Pool {
    pub(crate) fn new(connect: Connect) -> anyhow::Result<Self> {
        let current = Mutex::new(Arc::new(connect()?));
        Ok(Self { connect, current })
    }

    /// One that shares no connection with this.
    pub(crate) fn another(&self) -> anyhow::Result<Self> {
        Self::new(self.connect.clone())
    }

    pub(crate) fn current(&self) -> Arc<kube::Client> {
        self.current.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// Has later requests open new connections, unless `silent` is given up already. Requests and
    /// watches that are under way keep theirs.
    pub(crate) fn give_up(&self, silent: &Arc<kube::Client>) {
        let mut current = self.current.lock().unwrap_or_else(PoisonError::into_inner);
        if Arc::ptr_eq(&current, silent) {
            match (self.connect)() {
                Ok(client) => *current = Arc::new(client),
                Err(error) => warn!(%error, "could not replace the connections to the API server"),
            }
        }
    }
}
