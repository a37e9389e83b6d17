//! What controllers know in common beyond the store. None of it outlives the process.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use jiff::Timestamp;
use kerf_api::objects::{Node, Object, Pod};
use kerf_api::{DisruptionReason, NodeClaim};
use kerf_model::{InstanceTypes, Price, ShapeDigest, SmolStr, label};

use super::disruption::{Moves, Removal};
use crate::contract::ClaimFacts;
use crate::store::{Change, Store};

pub(crate) struct Shared {
    pub started: Timestamp,
    pub classes: BTreeMap<SmolStr, ClassState>,
    /// Claims that are decided on and not in the store yet.
    pub creating: BTreeMap<SmolStr, Creating>,
    /// Draws the names of claims.
    pub names: fastrand::Rng,
    /// UIDs of the claims that an earlier process may have been launching when it ended.
    pub inherited: BTreeSet<SmolStr>,
    /// By claim: how many pods of each shape its node will hold once the last plan is carried out.
    /// Only claims that are still owed a pod are here.
    pub expected: BTreeMap<SmolStr, BTreeMap<ShapeDigest, u32>>,
    /// Whether provisioning has looked at the pending pods yet, and so has filled in `expected`.
    pub planned_once: bool,
    /// Pods that the last plan could place nowhere.
    pub refused_pods: usize,
    /// Something that bears on plans has changed since the last one was begun.
    pub plan_is_stale: bool,
    /// Something that bears on disruption has changed since the fleet was last looked over.
    pub fleet_is_unscanned: bool,
    /// By claim: voluntary removals that can still be undone.
    pub removals: BTreeMap<SmolStr, Removal>,
    pub moves: Moves,
    /// By node: when a pod other than a DaemonSet's last came or went.
    pub last_pod_event: BTreeMap<SmolStr, Timestamp>,
    /// How many such events there have been.
    pub pod_events: usize,
    pub trend: super::trend::Trend,
    /// By pool: whether each of its latest claims registered, oldest first.
    pub registrations: BTreeMap<SmolStr, VecDeque<bool>>,
    /// The API server refused a toleration: no steering before this time.
    pub steering_refused_until: Option<Timestamp>,
    pub surge: super::surge::Surge,
    pub buffer: super::buffer::Buffers,
    pub overlay: super::overlay::Overlays,
    pub allocatable: super::allocatable::Allocatable,
    pub static_pool: super::static_pool::StaticPools,
    pub repair: super::repair::Repair,
    pub drift: super::drift::Drift,
    pub interruption: super::interruption::Interruptions,
    pub telemetry: super::telemetry::Telemetry,
}

#[derive(Default)]
pub(crate) struct ClassState {
    pub instance_types: Option<Arc<InstanceTypes>>,
    /// Since when the instance types are known to be out of date.
    pub stale_since: Option<Timestamp>,
}

pub(crate) struct Creating {
    pub claim: NodeClaim,
    pub pods: usize,
    pub decided: Timestamp,
    /// Set if it is a replacement.
    pub replaces_for: Option<DisruptionReason>,
}

impl Shared {
    pub fn new(now: Timestamp) -> Self {
        Self {
            started: now,
            classes: BTreeMap::new(),
            creating: BTreeMap::new(),
            names: fastrand::Rng::with_seed(0),
            inherited: BTreeSet::new(),
            expected: BTreeMap::new(),
            planned_once: false,
            refused_pods: 0,
            plan_is_stale: true,
            fleet_is_unscanned: true,
            removals: BTreeMap::new(),
            moves: Moves::default(),
            last_pod_event: BTreeMap::new(),
            pod_events: 0,
            trend: Default::default(),
            registrations: BTreeMap::new(),
            steering_refused_until: None,
            surge: Default::default(),
            buffer: Default::default(),
            overlay: Default::default(),
            allocatable: Default::default(),
            static_pool: Default::default(),
            repair: Default::default(),
            drift: Default::default(),
            interruption: Default::default(),
            telemetry: Default::default(),
        }
    }

    /// `live` is false for what the first lists brought, which happened at some earlier time.
    pub fn observe(&mut self, change: &Change, store: &Store, now: Timestamp, live: bool) {
        if live {
            self.trend.observe(change, store, now);
        } else {
            self.started = now;
        }
        match (&change.old, &change.new) {
            (_, Some(Object::NodeClaim(claim))) => {
                self.creating.remove(claim.name());
                if !live && claim.provider_id().is_none() {
                    self.inherited.insert(claim.uid().into());
                }
            }
            (Some(Object::NodeClaim(claim)), None) => {
                self.creating.remove(claim.name());
                self.inherited.remove(claim.uid());
            }
            // Pods come before Nodes, so the time may already be that of another Node of this name.
            (Some(Object::Node(node)), None) if store.get::<Node>(&node.meta.name).is_none() => {
                self.last_pod_event.remove(&node.meta.name);
            }
            (None, Some(Object::Pod(pod))) if !live => {
                self.pod_event(pod, pod.start_time.unwrap_or(pod.meta.created).min(now), store);
            }
            (old, new) => {
                let [old, new] =
                    [old, new].map(|side| if let Some(Object::Pod(pod)) = side { Some(pod) } else { None });
                let stage = |pod: &Arc<Pod>| (pod.node_name.clone(), pod.is_active());
                // A pod that was already on its way out has had its event.
                let old_matters = old.filter(|old| old.is_active());
                if old.map(stage) != new.map(stage) {
                    old_matters.into_iter().chain(new).for_each(|pod| self.pod_event(pod, now, store));
                }
            }
        }
    }

    fn pod_event(&mut self, pod: &Pod, time: Timestamp, store: &Store) {
        let known = |node: &&SmolStr| store.get::<Node>(node).is_some();
        if let Some(node) = pod.node_name.as_ref().filter(|_| !pod.is_daemon()).filter(known) {
            let last = self.last_pod_event.entry(node.clone()).or_insert(time);
            *last = time.max(*last);
            self.pod_events += 1;
        }
    }

    pub fn instance_types(&self, class: &str) -> Option<&Arc<InstanceTypes>> {
        self.classes.get(class)?.instance_types.as_ref()
    }

    pub fn may_steer(&self, now: Timestamp) -> bool {
        self.steering_refused_until.is_none_or(|until| until <= now)
    }

    pub fn price_of(&self, claim: &NodeClaim) -> Option<Price> {
        let keys = [label::INSTANCE_TYPE, label::ZONE, label::CAPACITY_TYPE];
        let labels = label::from_pairs(keys.into_iter().filter_map(|key| Some((key, claim.label(key)?))));
        super::overlay::instance_types_of(claim, self)?.price_of(&labels)
    }

    pub fn facts(&self, claim: &NodeClaim) -> ClaimFacts {
        let label = |key| claim.label(key).unwrap_or_default().into();
        ClaimFacts {
            name: claim.name().into(),
            pool: label(label::NODE_POOL),
            node: claim.status.node_name.as_deref().unwrap_or_default().into(),
            provider_id: claim.provider_id().unwrap_or_default().into(),
            instance_type: label(label::INSTANCE_TYPE),
            zone: label(label::ZONE),
            capacity_type: label(label::CAPACITY_TYPE),
            price: self.price_of(claim),
        }
    }
}
