//! Which nodes of a static pool that shrinks are missed least.

use jiff::Timestamp;
use kerf_api::NodeClaim;
use kerf_api::names::annotation::DO_NOT_DISRUPT;
use kerf_api::names::condition::DRIFTED;
use kerf_model::SmolStr;

use crate::controllers::{nodes, pods};
use crate::store::Store;

/// In order of deletion.
#[derive(PartialEq, PartialOrd)]
enum Worth {
    Unlaunched,
    /// One that works is kept before one that may never, and a current one before a drifted one.
    Empty {
        works: bool,
        is_current: bool,
    },
    Busy {
        is_protected: bool,
        cost: f64,
    },
}

/// The last is the first to go.
pub(super) fn dearest_first<'a>(
    claims: impl Iterator<Item = &'a NodeClaim>,
    store: &Store,
    now: Timestamp,
) -> Vec<SmolStr> {
    let mut ranked: Vec<_> = claims.map(|claim| (worth(claim, store, now), claim.name())).collect();
    ranked.sort_by(|one, other| other.partial_cmp(one).expect("costs are finite"));
    ranked.into_iter().map(|(_, name)| name.into()).collect()
}

fn worth(claim: &NodeClaim, store: &Store, now: Timestamp) -> Worth {
    if claim.provider_id().is_none() {
        return Worth::Unlaunched;
    }
    let node = store.node_of(claim);
    let hosted = || node.into_iter().flat_map(|node| store.pods_on(&node.meta.name));
    let is_protected = node.is_some_and(|node| node.annotation(DO_NOT_DISRUPT) == Some("true"))
        || hosted().any(|pod| pod.is_active() && pod.is_protected(now));
    let mut movable = hosted().filter(|pod| pods::is_reschedulable(pod)).peekable();
    if !is_protected && movable.peek().is_none() {
        let works = node.is_some_and(|node| nodes::is_initialized(node) && node.is_ready());
        return Worth::Empty { works, is_current: !claim.status.conditions.is_true(DRIFTED) };
    }
    Worth::Busy {
        is_protected,
        cost: movable.map(|pod| pods::eviction_cost(pod)).sum::<f64>() * life_left(claim, now),
    }
}

/// The share of its `expireAfter` that is still to come.
fn life_left(claim: &NodeClaim, now: Timestamp) -> f64 {
    let life = claim.spec.expire_after.get().filter(|life| life.is_positive());
    life.map_or(1.0, |life| {
        (1.0 - now.duration_since(claim.created()).div_duration_f64(life)).clamp(0.0, 1.0)
    })
}
