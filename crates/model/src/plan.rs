//! The question that provisioning asks, and the shape of its answer. The solver answers it, and the
//! checker audits the answer without knowing the solver.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use smol_str::SmolStr;

use crate::{
    CapacityType, InstanceTypes, Labels, PodShape, Price, Requirements, Resources, ShapeDigest, Taint,
};

/// Where should these pods go, and what must be bought for them?
#[derive(Clone, Debug, Default)]
pub struct Problem {
    /// Oldest first. A plan names pods by their index here.
    pub pods: Vec<Demand>,
    pub nodes: Vec<ExistingNode>,
    /// In order of preference: weight descending, then name descending.
    pub pools: Vec<Pool>,
    /// One shape for each DaemonSet.
    pub daemons: Vec<Arc<PodShape>>,
    /// Labels by namespace, for the namespace selectors of affinity terms.
    pub namespaces: BTreeMap<SmolStr, Labels>,
    /// Attach limits seen on real nodes: by instance type, then by CSI driver.
    pub known_attach_limits: BTreeMap<SmolStr, BTreeMap<SmolStr, u32>>,
    pub policy: Policy,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Policy {
    /// Disregard preferred affinities and `ScheduleAnyway` spreads.
    pub ignore_preferences: bool,
    /// Lower a `minValues` that cannot be met, instead of refusing the pod.
    pub relax_min_values: bool,
    /// Nothing will hold kube-scheduler to the plan, so leave it room to choose otherwise.
    pub unsteered: bool,
}

/// A pod that needs a node.
#[derive(Clone, Debug)]
pub struct Demand {
    pub shape: Arc<PodShape>,
    pub volumes: Vec<Volume>,
}

/// A persistent volume, bound or still to be made.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Volume {
    /// `namespace/name` of its claim. Pods that share a volume attach it to a node once.
    pub id: SmolStr,
    /// The CSI driver whose attach limit it counts against.
    pub driver: Option<SmolStr>,
    /// The node must match one of these. With none, every node does.
    pub node_terms: Vec<Requirements>,
}

/// A Node, or a claim whose Node is still to come.
#[derive(Clone, Debug, Default)]
pub struct ExistingNode {
    pub name: SmolStr,
    pub labels: Labels,
    /// Without those that a starting node will lose by itself; with a cordon as a taint.
    pub taints: Vec<Taint>,
    /// What is left once `pods`, and the DaemonSet pods still to come, have taken theirs.
    pub room: Resources,
    /// Pods that are bound to it and count for topology and host ports, with their numbers.
    pub pods: Vec<(Arc<PodShape>, u32)>,
    /// False for a node that only counts for topology, such as one being removed.
    pub takes_pods: bool,
    /// The pods that it was bought for and has not got yet. They are placed here first where they
    /// still fit, because a fresh solve would not find the same tight packing and would buy twice.
    pub planned: Vec<(ShapeDigest, u32)>,
    /// By CSI driver. A driver that is not named has no limit.
    pub attach_limits: BTreeMap<SmolStr, u32>,
    /// The ids of attached volumes, by CSI driver.
    pub attached: BTreeMap<SmolStr, BTreeSet<SmolStr>>,
}

/// A NodePool that may launch nodes.
#[derive(Clone, Debug, Default)]
pub struct Pool {
    pub name: SmolStr,
    pub weight: i32,
    /// What its nodes will carry: the template's labels, the pool and class labels, and those that
    /// mark a node as registered and initialized.
    pub labels: Labels,
    pub requirements: Requirements,
    pub taints: Vec<Taint>,
    /// What its limits still allow, by resource (`nodes` too), in the unit of
    /// [`resource::amount`](crate::resource::amount). Limits count capacity, not requests.
    pub headroom: BTreeMap<SmolStr, i64>,
    pub instance_types: Arc<InstanceTypes>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Plan {
    pub placements: Vec<Placement>,
    pub launches: Vec<Launch>,
}

impl Plan {
    /// The sum of the launches' instance prices.
    pub fn price(&self) -> Price {
        self.launches.iter().map(|launch| launch.price).sum()
    }
}

/// A pod that fits an existing node. Both are indexes into the [`Problem`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Placement {
    pub pod: usize,
    pub node: usize,
}

/// A node to buy. Whatever the cloud picks within `requirements` holds `pods` and keeps the limits.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Launch {
    /// Index into [`Problem::pools`].
    pub pool: usize,
    /// Indexes into [`Problem::pods`].
    pub pods: Vec<usize>,
    /// The offering that the launch is expected to get, and its price.
    pub instance_type: SmolStr,
    pub zone: SmolStr,
    pub capacity_type: CapacityType,
    pub price: Price,
    /// Every type that would do, cheapest first, so that the launch survives a shortage.
    pub instance_type_options: Vec<SmolStr>,
    /// The claim's requirements, with the types and capacity types listed.
    pub requirements: Requirements,
    /// The values chosen for keys that the pool's requirements leave open and the cloud does not set.
    pub labels: Labels,
    /// The pods' requests, plus the least that DaemonSets take on any of the types.
    pub requests: Resources,
    pub min_values_relaxed: bool,
}
