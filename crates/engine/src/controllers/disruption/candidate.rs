//! Whether a node may be disrupted for a reason, budgets apart.

use std::collections::BTreeSet;

use jiff::Timestamp;
use kerf_api::names::annotation::DO_NOT_DISRUPT;
use kerf_api::names::condition::DRIFTED;
use kerf_api::objects::{Kind, Node, Pod};
use kerf_api::{ConsolidationPolicy, DisruptionReason, NodeClaim, NodePool};

use super::Blocker;
use crate::controllers::pods::KnownBudgets;
use crate::controllers::{Shared, buffer, claim, expiry, nodes, pods, provisioning, steering, surge};
use crate::store::{Name, Store};

/// Whether it is drifted, or due for replacement ahead of its expiry.
pub(super) fn is_outdated(claim: &NodeClaim, store: &Store, now: Timestamp) -> bool {
    claim.status.conditions.is_true(DRIFTED) || expiry::is_due_early(claim, store, now)
}

/// The reason for which the claim would go, if it could.
pub(super) fn reason(claim: &NodeClaim, store: &Store, shared: &Shared, now: Timestamp) -> DisruptionReason {
    let pods = store.pods_of(claim);
    if is_outdated(claim, store, now) {
        DisruptionReason::Drifted
    } else if check_vacant(pods.map(|pod| &**pod)).is_ok()
        && buffer::hosted_by(claim.name(), shared).is_empty()
    {
        DisruptionReason::Empty
    } else {
        DisruptionReason::Underutilized
    }
}

/// Returns the claim's pool.
pub(super) fn check<'a>(
    claim: &NodeClaim,
    reason: DisruptionReason,
    store: &'a Store,
    shared: &Shared,
    now: Timestamp,
) -> Result<&'a NodePool, Blocker> {
    check_with(claim, reason, &mut KnownBudgets::default(), store, shared, now)
}

/// [`check`], for one claim of many.
pub(super) fn check_with<'a>(
    claim: &NodeClaim,
    reason: DisruptionReason,
    known: &mut KnownBudgets<'a>,
    store: &'a Store,
    shared: &Shared,
    now: Timestamp,
) -> Result<&'a NodePool, Blocker> {
    let pool = store.pool_of(claim).ok_or(Blocker::NoNodePool)?;
    let node =
        store.node_of(claim).filter(|node| nodes::is_initialized(node)).ok_or(Blocker::NotInitialized)?;
    let pods = || store.pods_on(&node.meta.name).map(|pod| &**pod);
    let only_when_empty = pool.spec.disruption.consolidation_policy == ConsolidationPolicy::WhenEmpty;
    match reason {
        DisruptionReason::Drifted if !is_outdated(claim, store, now) => return Err(Blocker::NotDrifted),
        DisruptionReason::Empty => check_vacant(pods())?,
        // Karpenter counts a node as empty if evicting its pods costs nothing.
        DisruptionReason::Underutilized if only_when_empty => {
            check_vacant(pods().filter(|pod| pods::eviction_cost(pod) > 0.0))?;
        }
        _ => {}
    }
    if (reason == DisruptionReason::Empty || reason == DisruptionReason::Underutilized && only_when_empty)
        && let Some(buffer) =
            buffer::hosted_by(claim.name(), shared).iter().find_map(|pod| buffer::buffer_of(pod))
    {
        return Err(Blocker::Buffer(buffer));
    }
    if reason != DisruptionReason::Drifted {
        match claim::settles_at(claim, store, shared) {
            Some(time) if time <= now => {}
            // Pods that leave are no reason to call off an action, and to waste its replacements.
            Some(_)
                if shared
                    .moves
                    .has_planned_for(claim.name(), pods().filter(|pod| pods::is_reschedulable(pod))) => {}
            later => return Err(Blocker::Unsettled(later)),
        }
    }
    check_unmarked(node)?;
    check_readable(claim, node, pool, store)?;
    check_unprotected(claim, reason, pods(), known, store, shared, now)?;
    // A gate says nothing by itself: it may be there to keep pods off.
    if steering::is_cordoned(node)
        || provisioning::is_owed_pods(claim, store, shared)
        || shared.moves.awaits_pods(claim.name())
    {
        return Err(Blocker::Nominated);
    }
    Ok(pool)
}

pub(super) fn check_unmarked(node: &Node) -> Result<(), Blocker> {
    if node.annotation(DO_NOT_DISRUPT) == Some("true") { Err(Blocker::NodeDoNotDisrupt) } else { Ok(()) }
}

fn check_readable(claim: &NodeClaim, node: &Node, pool: &NodePool, store: &Store) -> Result<(), Blocker> {
    let unreadable =
        |kind, concerns: &dyn Fn(&Name) -> bool| match store.malformed(kind).find(|name| concerns(name)) {
            Some(name) => Err(Blocker::Unreadable(kind, name.clone())),
            None => Ok(()),
        };
    unreadable(Kind::NodePool, &|name| name.name == pool.name())?;
    unreadable(Kind::NodeClaim, &|name| name.name == claim.name())?;
    unreadable(Kind::Node, &|name| name.name == node.meta.name)?;
    unreadable(Kind::PodDisruptionBudget, &|name| {
        store.pods_on(&node.meta.name).any(|pod| pod.meta.namespace == name.namespace)
    })
}

/// A node is empty when none of its pods would need another node.
pub(super) fn check_vacant<'a>(mut pods: impl Iterator<Item = &'a Pod>) -> Result<(), Blocker> {
    pods.find(|pod| pods::is_reschedulable(pod))
        .map_or(Ok(()), |pod| Err(Blocker::NotEmpty { example: Name::of(&pod.meta) }))
}

pub(super) fn check_unprotected<'a>(
    claim: &NodeClaim,
    reason: DisruptionReason,
    pods: impl Iterator<Item = &'a Pod>,
    known: &mut KnownBudgets<'a>,
    store: &'a Store,
    shared: &Shared,
    now: Timestamp,
) -> Result<(), Blocker> {
    // The drain still waits for protected pods, but not beyond this deadline.
    let has_deadline = reason == DisruptionReason::Drifted && claim.spec.termination_grace_period.is_some();
    let (mut allowed, mut protection) = (BTreeSet::new(), Ok(()));
    for pod in pods.filter(|pod| !pod.is_terminal()) {
        let name = || Name::of(&pod.meta);
        if pods::would_be_cut_short(pod, now) {
            protection = protection.and(Err(Blocker::Terminating { pod: name() }));
        }
        if has_deadline || !pod.is_active() {
            continue;
        }
        if pod.is_protected(now) {
            return Err(Blocker::PodDoNotDisrupt { pod: name() });
        }
        // Replicas have the same budgets.
        if protection.is_err()
            || !allowed.insert((std::sync::Arc::as_ptr(&pod.shape), pod.ready, pod.wants_surge))
        {
            continue;
        }
        let budgets: &[_] = if pods::is_awaited(pod, now) { known.of(pod, store) } else { &[] };
        let refusing = match budgets[..] {
            [only] if only.disruptions_allowed > 0 || only.always_allow_unhealthy && !pod.ready => None,
            // Its successor will be ready before it is evicted.
            [_] if surge::applies(pod, store, shared, now) => None,
            // The API server refuses to evict a pod that has several.
            _ => budgets.first(),
        };
        if let Some(budget) = refusing {
            protection = Err(Blocker::PodDisruptionBudget { pod: name(), budget: Name::of(&budget.meta) });
        }
    }
    protection
}
