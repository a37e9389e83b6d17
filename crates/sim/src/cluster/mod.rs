//! An in-memory Kubernetes: an API server, the built-in controllers, kubelets and a scheduler.
//!
//! Pods are held in kerf's reduced form, sharing their shapes; all else is held as JSON. A write queues
//! [`Work`] for the controllers that it concerns, so nothing is looked at unless it has changed.

mod admission;
mod budgets;
mod daemons;
mod deployments;
mod kubelet;
mod lookalikes;
mod nodes;
mod pods;
mod release;
mod replicas;
mod requests;
mod scheduling;
mod stateful_sets;
mod store;
#[cfg(test)]
mod tests;
mod users;
mod volumes;
mod workloads;

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};
use kerf_engine::WatchEvent;
use kerf_model::SmolStr;

use self::nodes::Host;
use self::pods::Pods;
pub(crate) use self::store::Key;
use self::store::Store;
pub(crate) use self::users::is_simulated;
use self::workloads::Workload;
use crate::later;
use crate::scheduler::{PodId, ProfileId, Scheduler};

/// How this cluster's machines and pods behave.
#[derive(Clone, Copy)]
pub(crate) struct Habits {
    pub attach_limit: Option<u32>,
    pub device_delay: SignedDuration,
    pub ready_delay: SignedDuration,
    pub start_delay: SignedDuration,
    pub stop_delay: SignedDuration,
    /// Whether the starting state's pods are real ones, which their successors are to be like.
    pub imitates_pods: bool,
}

impl Default for Habits {
    fn default() -> Self {
        Self {
            attach_limit: None,
            device_delay: SignedDuration::ZERO,
            ready_delay: SignedDuration::from_secs(2),
            start_delay: SignedDuration::from_secs(1),
            stop_delay: SignedDuration::MAX,
            imitates_pods: false,
        }
    }
}

/// Something for the timeline.
#[derive(Debug, PartialEq)]
pub(crate) enum Happening {
    /// A pod that is not a DaemonSet's was bound.
    Bound {
        node: SmolStr,
    },
    /// A node was closed to new pods in some way, or opened.
    Closed {
        node: SmolStr,
        how: Option<&'static str>,
    },
    /// A kubelet found no room for a pod that the scheduler gave it.
    Overfull {
        node: SmolStr,
        pod: String,
        resource: String,
    },
    Lost {
        pod: String,
        why: String,
    },
    CannotCreate {
        workload: String,
        why: String,
    },
}

/// One controller's look at one thing, in the order in which they take turns.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Work {
    Collect(Key),
    Node(SmolStr),
    NodeReady(SmolStr),
    Devices(SmolStr),
    NodeGone(SmolStr),
    Daemons(SmolStr),
    StopPod(PodId),
    StartPod(PodId),
    Workload(Key),
    VolumeClaim(Key),
    Detach { node: SmolStr, volume: SmolStr },
    ResumeScheduling,
}

pub(crate) struct Cluster {
    now: Timestamp,
    habits: Habits,
    /// Frozen for a plan: missing pods are made, but nothing is bound, started or removed.
    frozen: bool,
    rng: fastrand::Rng,
    /// The latest resource version, of any kind.
    version: u64,
    store: Store,
    pods: Pods,
    hosts: BTreeMap<SmolStr, Host>,
    workloads: BTreeMap<Key, Workload>,
    /// What they all ask for.
    replicas: u64,
    /// Pods of controllers that are not simulated.
    strays: BTreeSet<PodId>,
    /// Where a volume can be made that waits for no pod.
    zones: Vec<String>,
    scheduler: Scheduler,
    /// The names of claims, by provider ID.
    claims: BTreeMap<SmolStr, SmolStr>,
    claim_count: usize,
    removed_claims: Vec<SmolStr>,
    pod_patches_denied: bool,
    /// How long the scheduler pauses after each binding.
    pub bind_interval: SignedDuration,
    is_scheduler_pausing: bool,
    /// How often a Deployment that wants pods has lost its last ready one.
    pub outages: usize,
    /// What admission has taken for granted.
    assumed: BTreeSet<String>,

    work: BTreeSet<Work>,
    timers: BTreeSet<(Timestamp, Work)>,
    /// Profiles of which some pod has changed since budgets were last brought up to date.
    stirred: BTreeSet<ProfileId>,
    /// The budgets that select each profile, as far as worked out since a budget's spec last changed.
    covering: BTreeMap<ProfileId, Vec<Key>>,
    watch_events: Vec<WatchEvent>,
    happenings: Vec<Happening>,
}

impl Cluster {
    pub fn new(habits: Habits, seed: u64, now: Timestamp) -> Self {
        Self {
            now,
            habits,
            frozen: false,
            rng: fastrand::Rng::with_seed(seed),
            version: 0,
            store: Store::default(),
            pods: Pods::default(),
            hosts: BTreeMap::new(),
            workloads: BTreeMap::new(),
            replicas: 0,
            strays: BTreeSet::new(),
            zones: Vec::new(),
            scheduler: Scheduler::new(!seed),
            claims: BTreeMap::new(),
            claim_count: 0,
            removed_claims: Vec::new(),
            pod_patches_denied: false,
            bind_interval: SignedDuration::ZERO,
            is_scheduler_pausing: false,
            outages: 0,
            assumed: BTreeSet::new(),
            work: BTreeSet::new(),
            timers: BTreeSet::new(),
            stirred: BTreeSet::new(),
            covering: BTreeMap::new(),
            watch_events: Vec::new(),
            happenings: Vec::new(),
        }
    }

    pub fn frozen(now: Timestamp) -> Self {
        Self { frozen: true, ..Self::new(Habits::default(), 0, now) }
    }

    pub fn in_zones(self, zones: Vec<String>) -> Self {
        Self { zones, ..self }
    }

    /// It rises with every write.
    pub fn version(&self) -> u64 {
        self.version
    }

    pub fn set_time(&mut self, now: Timestamp) {
        self.now = now;
    }

    pub fn next_timer(&self) -> Option<Timestamp> {
        self.timers.first().map(|(at, _)| *at)
    }

    pub fn take_watch_events(&mut self) -> Vec<WatchEvent> {
        std::mem::take(&mut self.watch_events)
    }

    pub fn take_happenings(&mut self) -> Vec<Happening> {
        std::mem::take(&mut self.happenings)
    }

    /// Runs the controllers and the scheduler until they have nothing left to do now.
    pub fn settle(&mut self) {
        loop {
            while self.next_timer().is_some_and(|at| at <= self.now) {
                self.work.extend(self.timers.pop_first().map(|(_, work)| work));
            }
            if let Some(work) = self.work.pop_first() {
                self.run(work);
            } else if self.is_scheduler_pausing || !self.schedule_next() {
                return self.update_stirred_budgets();
            }
        }
    }

    fn run(&mut self, work: Work) {
        match work {
            Work::Workload(key) => self.sync_workload(&key),
            Work::VolumeClaim(key) => self.sync_volume_claim(&key),
            _ if self.frozen => {}
            Work::Collect(key) => self.collect(&key),
            Work::Node(name) => self.sync_node(&name),
            Work::NodeReady(name) => self.report_ready(&name),
            Work::Devices(name) => self.advertise_devices(&name),
            Work::NodeGone(name) => self.remove_orphans(&name),
            Work::Daemons(node) => self.sync_daemons(&node),
            Work::StopPod(id) => self.stop_pod(id),
            Work::StartPod(id) => self.start_pod(id),
            Work::Detach { node, volume } => self.detach(&node, &volume),
            Work::ResumeScheduling => self.is_scheduler_pausing = false,
        }
    }

    fn after(&mut self, delay: SignedDuration, work: Work) {
        self.timers.insert((later(self.now, delay), work));
    }

    /// The time as the API server writes it, in whole seconds.
    fn stamp(&self) -> Timestamp {
        Timestamp::from_second(self.now.as_second()).unwrap_or(self.now)
    }

    fn next_version(&mut self) -> u64 {
        self.version += 1;
        self.version
    }

    fn new_uid(&mut self) -> SmolStr {
        let hex = format!("{:032x}", self.rng.u128(..));
        [&hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]].join("-").into()
    }
}
