//! The nodes that exist or are on their way, as the solver must see them.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;

use kerf_api::NodeClaim;
use kerf_api::convert;
use kerf_api::names::condition::REGISTERED;
use kerf_api::objects::{CsiNode, Node};
use kerf_model::plan::ExistingNode;
use kerf_model::{Labels, PodShape, SmolStr, Taint, label, taint_key};

use super::daemons::{self, Daemon};
use super::{owed, volumes};
use crate::controllers::{Shared, nodes, steering};
use crate::store::Store;

/// What an [`ExistingNode`] stands for.
pub(crate) struct Origin {
    pub claim: Option<SmolStr>,
    pub node: Option<SmolStr>,
}

impl Origin {
    /// The claim's, or the Node's if that has none.
    pub fn name(&self) -> SmolStr {
        self.claim.as_ref().or(self.node.as_ref()).cloned().unwrap_or_default()
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let claim = self.claim.iter().map(|name| format!("nodeclaim/{name}"));
        let names: Vec<_> = claim.chain(self.node.iter().map(|name| format!("node/{name}"))).collect();
        f.write_str(&names.join(", "))
    }
}

/// Attach limits by instance type, then by driver.
pub(super) type AttachLimits = BTreeMap<SmolStr, BTreeMap<SmolStr, u32>>;

pub(super) struct Fleet<'a> {
    pub store: &'a Store,
    pub shared: &'a Shared,
    pub daemons: &'a [Daemon],
    pub attach_limits: &'a AttachLimits,
    /// Claims that count as leaving already.
    pub departing: &'a BTreeSet<SmolStr>,
}

/// Claims that have no instance yet, those still being created included.
pub(super) fn unlaunched<'a>(store: &'a Store, shared: &'a Shared) -> impl Iterator<Item = &'a NodeClaim> {
    let stored = store.claims().map(|claim| &**claim);
    (stored.filter(|claim| claim.provider_id().is_none() && !store.is_deleting(*claim)))
        .chain(shared.creating.values().map(|creating| &creating.claim))
}

pub(super) fn is_leaving(node: &Node, store: &Store) -> bool {
    store.is_deleting(node) || store.claim_of(node).is_some_and(|claim| store.is_deleting(claim))
}

/// The lowest limit that any node of each type has shown.
pub(super) fn attach_limits(store: &Store) -> AttachLimits {
    let mut known = AttachLimits::new();
    for csi_node in store.all::<CsiNode>() {
        let Some(instance_type) =
            store.get::<Node>(&csi_node.meta.name).and_then(|node| node.label(label::INSTANCE_TYPE))
        else {
            continue;
        };
        for (driver, &limit) in &csi_node.attach_limits {
            let lowest =
                known.entry(instance_type.into()).or_default().entry(driver.clone()).or_insert(limit);
            *lowest = limit.min(*lowest);
        }
    }
    known
}

/// The Node's taints without those that go by themselves, or that kerf lifts for planned pods.
pub(super) fn lasting_taints(node: &Node, claim: Option<&NodeClaim>) -> Vec<Taint> {
    let mut taints = convert::to_taints(Some(&node.taints));
    // The taint that mirrors a cordon comes and goes a moment after it.
    taints.retain(|taint| taint.key != taint_key::GATE && taint.key != taint_key::UNSCHEDULABLE);
    if let Some(claim) = claim.filter(|_| !nodes::is_initialized(node)) {
        let startup = claim.startup_taints();
        taints.retain(|taint| {
            !taint.is_ephemeral() && !startup.iter().any(|startup| startup.is_same_as(taint))
        });
    }
    if node.unschedulable && !steering::is_cordoned(node) {
        taints.push(Taint::cordon());
    }
    taints
}

/// A claim's labels, as its Node will have them once it has started.
fn started_labels(mut labels: Labels, name: &str) -> Labels {
    labels.extend(label::from_pairs([(label::REGISTERED, "true"), (label::INITIALIZED, "true")]));
    labels.entry(label::HOSTNAME.into()).or_insert_with(|| name.into());
    label::add_aliases(&mut labels);
    labels
}

impl Fleet<'_> {
    /// Every Node, and every launched claim whose Node has not come yet.
    pub fn launched(&self) -> impl Iterator<Item = (Origin, ExistingNode)> {
        let store = self.store;
        let real = store.all::<Node>().filter_map(|node| {
            let claim = store.claim_of(node).map(|claim| &**claim);
            // Its claim has not recorded its launch yet, and stands for it until then.
            let early = claim.is_none() && nodes::is_unregistered(node);
            (!early).then(|| self.describe(Some(node), claim))
        });
        let coming = store.claims().filter(|claim| {
            claim.provider_id().is_some()
                && !claim.status.conditions.is_true(REGISTERED)
                && !store.is_deleting(claim)
                && store.node_of(claim).is_none()
        });
        real.chain(coming.map(|claim| self.describe(None, Some(claim))))
    }

    /// A claim without an instance. Only the least that it will be is known: the labels that its
    /// requirements fix, and room for what it requests.
    pub fn unlaunched(&self, claim: &NodeClaim) -> (Origin, ExistingNode) {
        let mut labels = claim.labels();
        for (key, requirement) in claim.requirements().unwrap_or_default().iter() {
            if let Some(only) =
                requirement.listed().filter(|values| values.len() == 1).and_then(|values| values.first())
            {
                labels.entry(key.clone()).or_insert_with(|| only.clone());
            }
        }
        let mut node = ExistingNode {
            name: claim.name().into(),
            labels: started_labels(labels, claim.name()),
            taints: claim.taints(),
            room: claim.requests().unwrap_or_default(),
            takes_pods: true,
            ..ExistingNode::default()
        };
        self.occupy(&mut node);
        (Origin { claim: Some(claim.name().into()), node: None }, node)
    }

    fn describe(&self, node: Option<&Node>, claim: Option<&NodeClaim>) -> (Origin, ExistingNode) {
        let origin = Origin {
            claim: claim.map(|claim| claim.name().into()),
            node: node.map(|node| node.meta.name.clone()),
        };
        let name = origin.node.clone().or_else(|| origin.claim.clone()).unwrap_or_default();
        let mut existing = ExistingNode { name, takes_pods: true, ..ExistingNode::default() };
        if let Some(node) = node {
            existing.labels = node.labels.clone();
            existing.taints = lasting_taints(node, claim);
            existing.room = node.allocatable.clone();
            existing.takes_pods = !is_leaving(node, self.store)
                && claim.is_none_or(|claim| !self.departing.contains(claim.name()));
        }
        if let Some(claim) = claim {
            self.anticipate(&mut existing, node, claim);
        }
        existing.attach_limits = match self.store.get::<CsiNode>(&existing.name) {
            Some(csi_node) if !csi_node.attach_limits.is_empty() => csi_node.attach_limits.clone(),
            _ => existing
                .labels
                .get(label::INSTANCE_TYPE)
                .and_then(|name| self.attach_limits.get(name))
                .cloned()
                .unwrap_or_default(),
        };
        self.occupy(&mut existing);
        (origin, existing)
    }

    /// Fills in what the claim promises and its Node does not show yet.
    fn anticipate(&self, existing: &mut ExistingNode, node: Option<&Node>, claim: &NodeClaim) {
        if node.is_none_or(|node| !nodes::is_registered(node)) {
            existing.labels.extend(claim.labels());
            existing.taints = claim.taints();
        }
        let starting = node.is_none_or(|node| !nodes::is_initialized(node));
        if starting {
            for (name, amount) in claim.allocatable().unwrap_or_default().iter() {
                if existing.room.get(name) == 0 {
                    existing.room.set(name, amount);
                }
            }
        }
        existing.labels = started_labels(std::mem::take(&mut existing.labels), &existing.name);
        if starting
            || node.is_some_and(steering::is_closed)
            || self.shared.expected.contains_key(claim.name())
        {
            existing.planned = owed::without_bound(owed::planned(claim, self.shared), claim, self.store)
                .into_iter()
                .collect();
        } else {
            existing.planned.extend(owed::kept_for_buffers(claim, &existing.name, self.store, self.shared));
        }
        if self.shared.moves.landings.contains_key(claim.name()) {
            let mut planned = owed::owed_pods(claim, self.store, self.shared);
            planned.extend(owed::awaited_arrivals(claim, self.store, self.shared));
            existing.planned = planned.into_iter().collect();
        }
        // A removal backs out if a plan wants the node after all. An outdated node stays closed.
        if self.shared.removals.contains_key(claim.name())
            && !self.shared.moves.replaces_for_drift(claim.name())
        {
            existing.taints.retain(|taint| taint.key != taint_key::DISRUPTED);
        }
    }

    /// Takes off the node what its pods hold, and what its DaemonSets' pods will.
    fn occupy(&self, existing: &mut ExistingNode) {
        let mut counts: BTreeMap<_, (Arc<PodShape>, u32)> = BTreeMap::new();
        for (pod, digest) in self.store.shaped_pods_on(&existing.name).filter(|(pod, _)| !pod.is_terminal()) {
            existing.room -= &pod.shape.requests;
            for volume in volumes::of(pod, self.store).flatten() {
                if let Some(driver) = volume.driver {
                    existing.attached.entry(driver).or_default().insert(volume.id);
                }
            }
            // A pod that has to move is counted where it will go.
            let moving = !existing.takes_pods && crate::controllers::pods::is_reschedulable(pod);
            if pod.is_active() && !moving {
                counts.entry(digest).or_insert_with(|| (pod.shape.clone(), 0)).1 += 1;
            }
        }
        existing.pods = counts.into_values().collect();
        for daemon in
            daemons::missing(self.daemons, &existing.name, &existing.labels, &existing.taints, self.store)
        {
            existing.room -= &daemon.shape.requests;
            existing.pods.push((daemon.shape.clone(), 1));
        }
    }
}
