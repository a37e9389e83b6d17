//! Rounds launches up while demand keeps rising.
//!
//! A node that fits just the pending pods is full when it arrives, so every new pod waits for a boot,
//! and the fleet becomes a litter of small nodes that must be merged again. So while demand rises, a plan
//! includes stand-ins for the pods of the next two minutes. They never cause a launch by themselves.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use kerf_api::objects::{Kind, Pod};
use kerf_model::plan::Demand;
use kerf_model::{PodShape, Selector, TopologySpread, label};
use kerf_solver::Solution;

use crate::controllers::{Shared, buffer};
use crate::store::Store;

const MINUTES_AHEAD: usize = 2;
/// Stand-ins number at most this much of the cluster's pods.
const MOST_PERCENT: usize = 15;
/// Room for the largest pods costs most and shortens the fewest waits, so only this much of the sample counts.
const SMALLEST_PERCENT: usize = 85;
/// A node for stand-ins alone must cost this share of the plan's dearest. A smaller is mostly overhead.
const LEAST_SHARE: f64 = 0.4;
/// The pods that came in this long show what the next will be like.
const SAMPLE: SignedDuration = SignedDuration::from_secs(90);
/// Stand-ins have this label, so that they count for their own spreads only.
const STAND_IN: &str = "kerf.dev/stand-in";

pub(super) fn stand_ins(store: &Store, shared: &Shared, now: Timestamp) -> Vec<Demand> {
    let wanted = (shared.trend.growth(now) * MINUTES_AHEAD).min(store.count(Kind::Pod) * MOST_PERCENT / 100);
    if wanted == 0 {
        return Vec::new();
    }
    let is_recent = |pod: &&Arc<Pod>| pod.is_active() && !pod.is_daemon() && now < pod.meta.created + SAMPLE;
    let mut recent: Vec<_> = store.all::<Pod>().filter(is_recent).map(|pod| &pod.shape).collect();
    recent.sort_by_key(|shape| (shape.requests.cpu_millis, shape.requests.memory_bytes));
    recent.truncate((recent.len() * SMALLEST_PERCENT).div_ceil(100));
    let mut shapes = BTreeMap::new();
    let picks = (0..wanted).filter_map(|pick| recent.get((2 * pick + 1) * recent.len() / (2 * wanted)));
    let demand = |&shape: &&Arc<PodShape>| {
        let shape = shapes.entry(Arc::as_ptr(shape)).or_insert_with(|| Arc::new(stand_in(shape)));
        Demand { shape: shape.clone(), volumes: Vec::new() }
    };
    picks.map(demand).collect()
}

/// It needs the same kind of node, and no other pod needs to know of it.
fn stand_in(pod: &PodShape) -> PodShape {
    let zonal = pod.spreads.iter().find(|spread| spread.topology_key == label::ZONE);
    let labels = label::from_pairs([(STAND_IN, if zonal.is_some() { "spread" } else { "plain" })]);
    let spread = |own: &TopologySpread| TopologySpread {
        selector: Selector::from_labels(&labels),
        max_skew: 1,
        min_domains: 1,
        required: false,
        ..own.clone()
    };
    PodShape {
        requests: pod.requests.clone(),
        priority: buffer::PRIORITY,
        node_selector: pod.node_selector.clone(),
        node_terms: pod.node_terms.clone(),
        tolerations: pod.tolerations.clone(),
        spreads: zonal.map(spread).into_iter().collect(),
        has_resource_claims: pod.has_resource_claims,
        unsupported: pod.unsupported.clone(),
        labels,
        ..PodShape::default()
    }
}

/// Takes the stand-ins, which follow the `real` pods, out of a solution. Their launches stay where a real
/// pod needs one from the same pool. Returns the pools that keep room for them.
pub(super) fn strip(solution: &mut Solution, real: usize) -> BTreeSet<usize> {
    let plan = &mut solution.plan;
    let pools = |wanted: &dyn Fn(usize) -> bool| -> BTreeSet<usize> {
        plan.launches
            .iter()
            .filter(|launch| launch.pods.iter().any(|&pod| wanted(pod)))
            .map(|launch| launch.pool)
            .collect()
    };
    let (needed, padded) = (pools(&|pod| pod < real), pools(&|pod| pod >= real));
    let dearest = plan.launches.iter().map(|launch| launch.price.dollars_per_hour()).fold(0.0, f64::max);
    plan.launches.retain(|launch| {
        needed.contains(&launch.pool)
            && (launch.pods[0] < real || launch.price.dollars_per_hour() >= dearest * LEAST_SHARE)
    });
    plan.launches.iter_mut().for_each(|launch| launch.pods.retain(|&pod| pod < real));
    plan.placements.retain(|placement| placement.pod < real);
    solution.refused.iter_mut().for_each(|refused| refused.pods.retain(|&pod| pod < real));
    solution.refused.retain(|refused| !refused.pods.is_empty());
    &needed & &padded
}

/// Which launches, each given as its pool and its real pods, are worth making now. One for stand-ins alone
/// is, only beside another of its pool.
pub(super) fn still_needed(launches: &[(usize, &[usize])], still_waits: impl Fn(usize) -> bool) -> Vec<bool> {
    let is_awaited = |pods: &[usize]| pods.iter().any(|&pod| still_waits(pod));
    let growing: BTreeSet<_> =
        launches.iter().filter(|(_, pods)| is_awaited(pods)).map(|(pool, _)| pool).collect();
    (launches.iter())
        .map(|(pool, pods)| if pods.is_empty() { growing.contains(pool) } else { is_awaited(pods) })
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stand_ins_get_no_node_once_the_real_pods_have_found_one() {
        let launches: [(usize, &[usize]); 4] = [(0, &[0, 1]), (0, &[]), (1, &[2]), (1, &[])];
        assert_eq!(still_needed(&launches, |pod| pod == 1), [true, true, false, false]);
        assert_eq!(still_needed(&launches, |_| false), [false; 4]);
    }
}
