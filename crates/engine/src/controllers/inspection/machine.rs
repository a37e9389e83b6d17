//! What each node is, holds and costs, whoever manages it.

use kerf_api::NodeClaim;
use kerf_api::objects::{Node, Phase};
use kerf_model::{CapacityType, Labels, Price, Resources, SmolStr, label};

use super::{Moment, share_of};
use crate::controllers::{nodes, steering};
use crate::explanation::{Machine, State};

/// At least one of the two is there.
#[derive(Clone, Copy)]
pub(super) struct Pair<'a> {
    pub node: Option<&'a Node>,
    pub claim: Option<&'a NodeClaim>,
}

impl<'a> Pair<'a> {
    pub fn name(self) -> &'a str {
        self.node.map(|node| &*node.meta.name).or(self.claim.map(NodeClaim::name)).unwrap_or_default()
    }
}

impl Moment {
    /// Every Node, and every claim that has none.
    pub fn machines(&self) -> Vec<Machine> {
        self.pairs().map(|pair| self.machine(pair)).collect()
    }

    pub(super) fn pairs(&self) -> impl Iterator<Item = Pair<'_>> {
        let claims = self.store.claims().map(|claim| self.pair_of_claim(claim));
        let nodes = self.store.all::<Node>().map(|node| self.pair_of_node(node));
        nodes.chain(claims.filter(|pair| pair.node.is_none()))
    }

    pub(super) fn pair_of_node<'a>(&'a self, node: &'a Node) -> Pair<'a> {
        Pair { node: Some(node), claim: self.store.claim_of(node).map(|claim| &**claim) }
    }

    pub(super) fn pair_of_claim<'a>(&'a self, claim: &'a NodeClaim) -> Pair<'a> {
        Pair { node: self.store.node_of(claim).map(|node| &**node), claim: Some(claim) }
    }

    pub(super) fn machine(&self, pair: Pair) -> Machine {
        let Pair { node, claim } = pair;
        let mut labels = node.map(|node| node.labels.clone()).unwrap_or_default();
        if let Some(claim) = claim.filter(|_| !node.is_some_and(nodes::is_registered)) {
            labels.extend(claim.labels());
        }
        let allocatable = node.map(|node| node.allocatable.clone()).filter(|it| *it != Resources::default());
        let allocatable = allocatable.or_else(|| claim?.allocatable().ok()).unwrap_or_default();
        let (mut requested, mut pods, mut starting_pods) = (Resources::default(), 0, 0);
        for pod in self.store.pods_on(pair.name()).filter(|pod| !pod.is_terminal()) {
            requested += &pod.shape.requests;
            pods += 1;
            starting_pods += usize::from(pod.phase == Phase::Pending);
        }
        let shares = allocatable.iter().map(|(name, amount)| requested.get(name) as f64 / amount as f64);
        let idle = (1.0 - shares.fold(0.0, f64::max)).max(0.0);
        let created =
            claim.map(NodeClaim::created).or(node.map(|node| node.meta.created)).unwrap_or_default();
        let price = self.price(pair, &labels);
        Machine {
            name: pair.name().into(),
            node_claim: claim.map(|claim| claim.name().into()),
            node_pool: labels.get(label::NODE_POOL).cloned(),
            instance_type: labels.get(label::INSTANCE_TYPE).cloned(),
            zone: labels.get(label::ZONE).cloned(),
            capacity_type: capacity_type(&labels),
            price_per_hour: price,
            idle_per_hour: price.map(|price| share_of(price, idle)),
            created,
            state: self.state(pair),
            not_ready_since: node.filter(|node| !node.is_ready()).map(|node| {
                node.condition("Ready").and_then(|ready| ready.last_transition_time).unwrap_or(created)
            }),
            pods,
            starting_pods,
            requested,
            allocatable,
            labels,
        }
    }

    pub(super) fn state(&self, Pair { node, claim }: Pair) -> State {
        let is_deleted = claim.is_some_and(|claim| claim.deleted().is_some());
        match node {
            _ if is_deleted || node.is_some_and(|node| node.meta.deleted.is_some()) => State::Deleting,
            None if claim.and_then(NodeClaim::provider_id).is_none() => State::Launching,
            None => State::Starting,
            Some(node) if claim.is_some() && !nodes::is_initialized(node) => State::Starting,
            Some(node) if nodes::is_disrupted(node) => State::Disrupting,
            // kerf's own cordon is part of a node's start.
            Some(node) if steering::is_cordoned(node) => State::Starting,
            Some(node) if node.unschedulable => State::Cordoned,
            Some(node) if node.is_ready() => State::Ready,
            Some(_) => State::NotReady,
        }
    }

    /// A node that is not kerf's is priced by any class that knows its type, as on-demand unless it says.
    fn price(&self, pair: Pair, labels: &Labels) -> Option<Price> {
        let own = pair.claim.and_then(|claim| self.shared.price_of(claim));
        let price = own.or_else(|| {
            let (zone, capacity) = (labels.get(label::ZONE), capacity_type(labels));
            let capacity: CapacityType = capacity.map_or(Ok(CapacityType::OnDemand), |it| it.parse()).ok()?;
            let classes = self.shared.classes.values().filter_map(|class| class.instance_types.as_ref());
            let types = classes.filter_map(|types| types.get(labels.get(label::INSTANCE_TYPE)?));
            // Only spot prices differ between zones.
            let mut offerings = types.flat_map(|it| &it.offerings).filter(|it| it.capacity_type == capacity);
            Some(offerings.find(|it| capacity != CapacityType::Spot || Some(&it.zone) == zone)?.price)
        });
        price.filter(|&price| price > Price::ZERO)
    }
}

fn capacity_type(labels: &Labels) -> Option<SmolStr> {
    let of_node_group =
        || Some(labels.get(label::EKS_CAPACITY_TYPE)?.to_lowercase().replace('_', "-").into());
    let fargate = || labels.get(label::EKS_COMPUTE_TYPE).filter(|it| *it == "fargate").cloned();
    labels.get(label::CAPACITY_TYPE).cloned().or_else(of_node_group).or_else(fargate)
}
