//! The fake account as the provider reaches it.

mod faults;
mod localise;

use std::sync::{Arc, Mutex, MutexGuard};

use futures::executor::block_on;
use jiff::Timestamp;
use kerf_aws::calls::{Tags, TerminateInstances};
use kerf_aws::{Provider, ProviderId, Settings, StartError};
use kerf_engine::{CloudRequest, CloudResponse};
use kerf_fake_aws::{Account, AccountConfig, SharedAccount};

use self::faults::Faults;
use crate::Options;
use crate::snapshot::Site;

pub(crate) const CLUSTER_NAME: &str = "demo";
pub(crate) const NODE_ROLE: &str = "KarpenterNodeRole-demo";

/// What the account's subnets and security group are tagged with.
pub(crate) fn discovery_tags() -> Tags {
    Tags::from([("karpenter.sh/discovery".into(), CLUSTER_NAME.into())])
}

/// Clones share the account and the faults.
#[derive(Clone)]
pub(crate) struct Cloud {
    /// Whether its providers follow zonal shifts.
    follows_shifts: bool,
    /// Absent unless the account copies a snapshot's.
    site: Option<Arc<Site>>,
    account: SharedAccount,
    faults: Arc<Mutex<Faults>>,
}

impl Cloud {
    pub fn new(options: &Options, now: Timestamp) -> Self {
        let catalog = options.snapshot.as_ref().map_or(&options.catalog, |snapshot| &snapshot.catalog);
        let mut config = AccountConfig {
            boot_delay: options.boot_delay.0,
            seed: options.seed,
            ..AccountConfig::new(CLUSTER_NAME, catalog.clone())
        };
        let site = options.snapshot.as_ref().map(|snapshot| Arc::new(Site::of(snapshot)));
        if let Some(site) = &site {
            config.region.clone_from(&site.provider.region);
            config.kubernetes_version.clone_from(&site.provider.kubernetes_version);
            config.zones = site.zones.clone().into_iter().collect();
        }
        let mut account = Account::new(config, now);
        for reservation in site.iter().flat_map(|site| site.reservations.values()) {
            account.add_reservation(reservation.clone());
        }
        Self { site, account: SharedAccount::new(account), faults: Arc::default(), follows_shifts: false }
    }

    pub fn copies_a_snapshot(&self) -> bool {
        self.site.is_some()
    }

    pub fn zones(&self) -> Vec<String> {
        self.account().config().zones.iter().map(|(name, _)| name.clone()).collect()
    }

    pub fn following_shifts(self, follows_shifts: bool) -> Self {
        Self { follows_shifts, ..self }
    }

    pub fn account(&self) -> MutexGuard<'_, Account> {
        self.account.lock()
    }

    pub fn set_time(&self, now: Timestamp) {
        self.account.set_now(now);
    }

    pub fn provider(&self, min_values_best_effort: bool) -> Result<Provider<Self>, StartError> {
        let AccountConfig { region, kubernetes_version, .. } = self.account().config().clone();
        let settings = Settings {
            cluster_name: CLUSTER_NAME.into(),
            region,
            kubernetes_version,
            min_values_best_effort,
            zonal_shift: self.follows_shifts,
            ..self.site.as_ref().map(|site| site.provider.clone()).unwrap_or_default()
        };
        block_on(Provider::start(self.clone(), settings, self.account.now()))
    }

    pub fn serve(&self, provider: &Provider<Self>, mut request: CloudRequest) -> CloudResponse {
        if let CloudRequest::ResolveClass(class) | CloudRequest::Launch { class, .. } = &mut request {
            self.localise(Arc::make_mut(class));
        }
        block_on(provider.serve(request, self.account.now()))
    }

    /// Returns the instance's id.
    pub fn terminate(&self, provider_id: &str) -> Result<String, String> {
        let parsed =
            ProviderId::parse(provider_id).ok_or_else(|| format!("{provider_id:?} names no instance"))?;
        let id = parsed.instance.to_owned();
        let request = TerminateInstances { instance_ids: vec![id.clone()] };
        let terminated = self.account().terminate_instances(&request, self.account.now());
        terminated.map(|_| id).map_err(|error| error.to_string())
    }

    /// When a long poll of the interruption queue has its answer. `None` while the queue is empty.
    pub fn next_message(&self) -> Option<Timestamp> {
        let fails = ["get_queue_url", "receive_message"].iter().any(|it| self.is_failing(it));
        self.account()
            .queue(CLUSTER_NAME)
            .filter(|_| !fails)
            .map_or(Some(Timestamp::MIN), |queue| queue.next_visible())
    }

    /// Those that are in the queue, and those that it has dropped.
    pub fn message_counts(&self) -> (usize, usize) {
        self.account().queue(CLUSTER_NAME).map_or((0, 0), |queue| (queue.len(), queue.expired() as usize))
    }
}
