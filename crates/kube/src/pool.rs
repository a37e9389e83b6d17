//! The connections that a client keeps open.
//!
//! When an API server vanishes without a reset, its idle connections still look usable, and each
//! would cost one request a whole timeout. So the first timeout gives them all up.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use tokio::task::{JoinHandle, spawn_blocking};
use tracing::warn;

/// Makes a client that has no connection yet. It blocks while a kubeconfig's credential plugin runs.
type Connect = Arc<dyn Fn() -> anyhow::Result<kube::Client> + Send + Sync>;

pub(crate) struct Pool {
    connect: Connect,
    current: Mutex<Current>,
}

struct Current {
    client: Arc<kube::Client>,
    /// Only whoever set this may change `client`.
    is_being_replaced: bool,
}

impl Pool {
    pub(crate) fn new(connect: Connect) -> anyhow::Result<Self> {
        let current = Mutex::new(Current { client: Arc::new(connect()?), is_being_replaced: false });
        Ok(Self { connect, current })
    }

    /// One that shares no connection with this.
    pub(crate) fn another(&self) -> anyhow::Result<Self> {
        Self::new(self.connect.clone())
    }

    pub(crate) fn current(&self) -> Arc<kube::Client> {
        self.lock().client.clone()
    }

    /// Starts to replace `silent`, unless it is given up already, and returns that work, which nobody
    /// need wait for. Requests and watches that begin before it is done keep the old connections.
    pub(crate) fn give_up(self: &Arc<Self>, silent: &Arc<kube::Client>) -> Option<JoinHandle<()>> {
        {
            let mut current = self.lock();
            if current.is_being_replaced || !Arc::ptr_eq(&current.client, silent) {
                return None;
            }
            current.is_being_replaced = true;
        }
        let pool = Arc::clone(self);
        Some(spawn_blocking(move || pool.replace()))
    }

    fn replace(&self) {
        let fresh = (self.connect)()
            .inspect_err(|error| warn!(%error, "could not replace the connections to the API server"));
        let mut current = self.lock();
        if let Ok(client) = fresh {
            current.client = Arc::new(client);
        }
        current.is_being_replaced = false;
    }

    fn lock(&self) -> MutexGuard<'_, Current> {
        self.current.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;
    use std::time::Duration;

    use super::*;

    #[tokio::test]
    async fn a_slow_credential_plugin_holds_up_no_request_and_runs_once_at_a_time() {
        // Each run of the plugin waits to be told whether it succeeds.
        let (finish, outcomes) = mpsc::channel::<bool>();
        let outcomes = Mutex::new(outcomes);
        let connect = move || -> anyhow::Result<kube::Client> {
            let succeeds = outcomes.lock().unwrap().recv_timeout(Duration::from_secs(60))?;
            anyhow::ensure!(succeeds, "the plugin failed");
            let router: axum::Router = axum::Router::new();
            Ok(kube::Client::new(router, "default"))
        };
        finish.send(true).unwrap();
        let pool = Arc::new(Pool::new(Arc::new(connect)).unwrap());
        let silent = pool.current();

        for succeeds in [false, true] {
            let replacing = pool.give_up(&silent).unwrap();
            assert!(pool.give_up(&silent).is_none());
            assert!(Arc::ptr_eq(&silent, &pool.current()));
            finish.send(succeeds).unwrap();
            replacing.await.unwrap();
        }
        assert!(!Arc::ptr_eq(&silent, &pool.current()));
        assert!(pool.give_up(&silent).is_none(), "a late timeout says nothing of the new connections");
    }
}
