//! The engine's state at one moment, for gauges. It shares the store's objects, so it is quick to take,
//! and can be read on another thread while the engine goes on.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use kerf_api::objects::{Node, NodeCondition, Object, Pod};
use kerf_api::{Condition, ConditionStatus, DisruptionReason};
use kerf_model::plan::{Demand, Problem};
use kerf_model::{InstanceTypes, Price, Resources, SmolStr};

#[derive(Clone, Debug, Default)]
pub struct Census {
    pub now: Timestamp,
    /// Set while some kind is being listed.
    pub unsynced_since: Option<Timestamp>,
    /// By controller.
    pub workloads: BTreeMap<&'static str, ControllerCensus>,
    /// The solve that provisioning is waiting for.
    pub solve: Option<Solve>,
    /// Absent until the cluster has been listed once.
    pub inventory: Option<Inventory>,
}

/// What one controller has done since the start, and what it has under way.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ControllerCensus {
    pub turns: u64,
    /// Turns that found nothing to do, or whose request succeeded.
    pub succeeded: u64,
    /// Turns that ended with a time to look again.
    pub deferred: u64,
    /// Turns whose request met a routine refusal, such as a conflict.
    pub repeated: u64,
    pub failed: u64,
    /// Requests that wait for a rate limit.
    pub waiting: usize,
    /// Requests under way, the sum of their ages and the greatest.
    pub active: usize,
    pub unfinished: SignedDuration,
    pub longest: SignedDuration,
}

#[derive(Clone, Copy, Debug)]
pub struct Solve {
    pub id: u64,
    pub pods: usize,
    pub since: Timestamp,
}

#[derive(Clone, Debug, Default)]
pub struct Inventory {
    pub node_count: usize,
    pub pools: Vec<PoolCensus>,
    /// Of each class that a pool uses.
    pub instance_types: Vec<Arc<InstanceTypes>>,
    /// The objects whose conditions are observed.
    pub objects: Vec<Object>,
    /// Pods that kube-scheduler has given up on, and that a new node might help.
    pub pending: Vec<Demand>,
    /// The other pods that it has given up on.
    pub ignored_pods: usize,
    /// By reason: pods that the last plan could place nowhere.
    pub refused_pods: BTreeMap<&'static str, usize>,
    /// Nodes that nothing but a budget or a back-off kept from going, at the last look.
    pub eligible_nodes: BTreeMap<DisruptionReason, usize>,
    /// Absent unless [`super::Settings::observe_cluster_state`].
    pub details: Option<Details>,
}

#[derive(Clone, Debug, Default)]
pub struct Details {
    /// In order of name, each with whether it has a claim.
    pub nodes: Vec<(Arc<Node>, bool)>,
    pub pods: Vec<Arc<Pod>>,
    pub starts: Vec<PodStart>,
}

impl Details {
    /// Where in `nodes` the pod's Node is.
    pub fn node_index(&self, pod: &Pod) -> Option<usize> {
        let name = pod.node_name.as_ref()?;
        self.nodes.binary_search_by(|(node, _)| node.meta.name.cmp(name)).ok()
    }
}

#[derive(Clone, Debug, Default)]
pub struct PoolCensus {
    pub name: SmolStr,
    /// The capacity of its launched nodes that are not being removed, with `nodes`.
    pub usage: Resources,
    /// In the unit of [`kerf_model::resource::amount`].
    pub limits: Vec<(SmolStr, i64)>,
    /// By capacity type: how many instances it has, and the price of those that have one.
    pub instances: BTreeMap<SmolStr, (usize, Price)>,
    pub unpriced_instances: usize,
    pub volume_price: Price,
    /// By reason: how many nodes its budgets let be out at once. `None` if no budget applies.
    pub allowed_disruptions: Vec<(DisruptionReason, Option<i64>)>,
    /// How many are out, because they are not Ready or are being removed.
    pub disrupted_nodes: i64,
}

/// A pod that was seen pending and has not been ready since.
#[derive(Clone, Debug, Default)]
pub struct PodStart {
    pub namespace: SmolStr,
    pub name: SmolStr,
    pub created: Timestamp,
    pub is_bound: bool,
    /// When kube-scheduler gave up on it.
    pub unschedulable_since: Option<Timestamp>,
    /// Whether a plan has taken it in.
    pub is_decided: bool,
    /// Since when plans have had a place for it.
    pub planned: Option<Timestamp>,
}

/// The pods of the fleet as if none had a node, and what their nodes cost now.
#[derive(Clone, Debug, Default)]
pub struct Repacking {
    pub problem: Problem,
    pub price: Price,
}

/// A condition of a Node or of a custom resource.
#[derive(Clone, Copy, Debug)]
pub struct ConditionView<'a> {
    pub type_: &'a str,
    pub status: ConditionStatus,
    pub reason: &'a str,
    pub message: &'a str,
    pub since: Option<Timestamp>,
}

impl<'a> ConditionView<'a> {
    pub fn all_of(object: &'a Object) -> Vec<Self> {
        let conditions = match object {
            Object::Node(node) => return node.conditions.iter().map(Self::from).collect(),
            Object::NodeClaim(claim) => &claim.status.conditions,
            Object::NodePool(pool) => &pool.status.conditions,
            Object::Ec2NodeClass(class) => &class.status.conditions,
            Object::NodeOverlay(overlay) => &overlay.status.conditions,
            Object::CapacityBuffer(buffer) => &buffer.status.conditions,
            _ => return Vec::new(),
        };
        conditions.iter().map(Self::from).collect()
    }
}

impl<'a> From<&'a Condition> for ConditionView<'a> {
    fn from(Condition { type_, status, reason, message, last_transition_time, .. }: &'a Condition) -> Self {
        Self { type_, status: *status, reason, message, since: Some(*last_transition_time) }
    }
}

impl<'a> From<&'a NodeCondition> for ConditionView<'a> {
    fn from(NodeCondition { type_, status, reason, last_transition_time }: &'a NodeCondition) -> Self {
        Self { type_, status: *status, reason, message: "", since: *last_transition_time }
    }
}
