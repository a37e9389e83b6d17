//! Takes stock for a scrape. This runs on the engine's thread, so it does little but copy pointers.

use std::collections::BTreeSet;

use jiff::Timestamp;
use kerf_api::objects::{Kind, Node, Pod};
use kerf_api::{DisruptionReason, NodePool};
use kerf_model::label;
use kerf_model::plan::Demand;

use super::conditions;
use crate::contract::{Details, Inventory, PoolCensus, Settings};
use crate::controllers::{Shared, disruption, overlay, pods, pool, provisioning};
use crate::store::Store;

const WITH_CONDITIONS: [Kind; 5] =
    [Kind::NodeClaim, Kind::NodePool, Kind::Node, Kind::Ec2NodeClass, Kind::CapacityBuffer];

pub(crate) fn take_inventory(
    store: &Store,
    shared: &Shared,
    settings: &Settings,
    now: Timestamp,
) -> Inventory {
    let classes: BTreeSet<_> =
        store.pools().map(|pool| &pool.spec.template.spec.node_class_ref.name).collect();
    let objects = WITH_CONDITIONS.into_iter().flat_map(|kind| store.objects(kind));
    let mut inventory = Inventory {
        node_count: store.count(Kind::Node),
        pools: store.pools().map(|pool| pool_census(pool, store, shared, now)).collect(),
        instance_types: classes
            .into_iter()
            .filter_map(|class| shared.instance_types(class))
            .cloned()
            .collect(),
        objects: objects.filter(|object| conditions::is_observed(object, settings)).cloned().collect(),
        refused_pods: shared.telemetry.refused_pods.clone(),
        eligible_nodes: shared.telemetry.eligible_nodes.clone(),
        details: settings.observe_cluster_state.then(|| Details {
            nodes: store.all::<Node>().map(|node| (node.clone(), store.claim_of(node).is_some())).collect(),
            pods: store.all::<Pod>().cloned().collect(),
            starts: shared.telemetry.starts.values().cloned().collect(),
        }),
        ..Inventory::default()
    };
    for pod in store.unbound_pods().filter(|pod| pods::is_provisionable(pod)) {
        match provisioning::volumes_of(pod, store).collect() {
            Ok(volumes) if pod.shape.unsupported.is_none() && !provisioning::avoids_pools(pod) => {
                inventory.pending.push(Demand { shape: pod.shape.clone(), volumes });
            }
            _ => inventory.ignored_pods += 1,
        }
    }
    inventory
}

fn pool_census(pool: &NodePool, store: &Store, shared: &Shared, now: Timestamp) -> PoolCensus {
    let (members, disrupted_nodes) = disruption::budget_use(pool, store, shared);
    let allowed = |&reason: &DisruptionReason| (reason, disruption::budget_size(pool, reason, members, now));
    let mut census = PoolCensus {
        name: pool.name().into(),
        usage: pool::usage(pool, store),
        limits: pool.limits().unwrap_or_default(),
        allowed_disruptions: DisruptionReason::ALL.iter().map(allowed).collect(),
        disrupted_nodes,
        ..PoolCensus::default()
    };
    for claim in pool::launched(pool, store) {
        let capacity_type = claim.label(label::CAPACITY_TYPE).unwrap_or_default();
        let (count, total) = census.instances.entry(capacity_type.into()).or_default();
        *count += 1;
        match shared.price_of(claim) {
            Some(price) => *total += price,
            None => census.unpriced_instances += 1,
        }
        if let Some(types) = overlay::instance_types_of(claim, shared) {
            census.volume_price += types.overhead_price;
        }
    }
    census
}
