//! What a pod's state means for provisioning and draining.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use kerf_api::objects::{PersistentVolumeClaim, Pod, PodDisruptionBudget};
use kerf_model::{PodShape, SmolStr, Taint};

use crate::store::{Name, Store};

/// A pod that is still there this long after its grace ran out has a dead kubelet or a stuck finalizer.
const STUCK_AFTER: SignedDuration = SignedDuration::from_mins(1);

fn belongs_to_its_node(pod: &Pod) -> bool {
    pod.is_daemon() || pod.is_mirror()
}

/// Whether it needs a node, tried by kube-scheduler yet or not.
pub(super) fn awaits_node(pod: &Pod) -> bool {
    pod.node_name.is_none() && pod.is_active() && pod.scheduling_gates.is_empty() && !belongs_to_its_node(pod)
}

/// Whether kube-scheduler has found no node for it, and is not clearing one by preemption.
pub(super) fn is_provisionable(pod: &Pod) -> bool {
    awaits_node(pod) && pod.unschedulable && pod.nominated_node.is_none()
}

/// Whether it would need another node if its own went. A StatefulSet makes a pod's successor only
/// when the pod is gone, so until then the one that is leaving stands for it. A pod that is released for
/// a surge has its successor already.
pub(super) fn is_reschedulable(pod: &Pod) -> bool {
    !belongs_to_its_node(pod)
        && pod.release.is_none()
        && (pod.is_active() || pod.is_stateful() && pod.meta.deleted.is_some())
}

/// What would make its successor, such as `Deployment web`.
pub(super) fn workload(pod: &Pod) -> Option<String> {
    match super::surge::lineage(pod) {
        Some((deployment, _)) => Some(format!("Deployment {deployment}")),
        None => pod.owner.as_ref().map(|owner| format!("{} {}", owner.kind, owner.name)),
    }
}

pub(super) fn stuck_at(pod: &Pod) -> Option<Timestamp> {
    pod.meta.deleted?.checked_add(STUCK_AFTER).ok()
}

/// A pod that tolerates the taint of a draining node would only come straight back.
pub(super) fn is_exempt_from_drain(pod: &Pod, now: Timestamp) -> bool {
    pod.is_mirror()
        || pod.shape.tolerates(&Taint::disrupted())
        || stuck_at(pod).is_some_and(|time| time <= now)
}

/// Whether a drain must see it gone.
pub(super) fn is_awaited(pod: &Pod, now: Timestamp) -> bool {
    !pod.is_terminal() && !is_exempt_from_drain(pod, now)
}

/// Whether it is within its grace period, and a drain would not wait for that to end.
pub(super) fn would_be_cut_short(pod: &Pod, now: Timestamp) -> bool {
    !belongs_to_its_node(pod) && stuck_at(pod).is_some_and(|time| now < time) && !is_awaited(pod, now)
}

/// A PersistentVolumeClaim of its that its successor cannot mount until it is gone.
pub(super) fn exclusive_claim<'a>(pod: &'a Pod, store: &Store) -> Option<&'a SmolStr> {
    pod.volume_claims.iter().find(|&claim| {
        let name = Name { namespace: pod.meta.namespace.clone(), name: claim.clone() };
        store
            .find::<PersistentVolumeClaim>(&name)
            .is_none_or(|claim| !claim.is_shareable && !claim.is_ephemeral)
    })
}

pub(super) fn budgets_of<'a>(
    pod: &'a Pod,
    store: &'a Store,
) -> impl Iterator<Item = &'a PodDisruptionBudget> {
    let budgets = store.in_namespace::<PodDisruptionBudget>(&pod.meta.namespace);
    budgets.map(|budget| &**budget).filter(|budget| budget.selects(&pod.shape))
}

/// Remembers [`budgets_of`] for each shape, so that a look at a whole fleet matches a workload only once.
#[derive(Default)]
pub(super) struct KnownBudgets<'a>(BTreeMap<*const PodShape, Vec<&'a PodDisruptionBudget>>);

impl<'a> KnownBudgets<'a> {
    pub fn of(&mut self, pod: &'a Pod, store: &'a Store) -> &[&'a PodDisruptionBudget] {
        self.0.entry(Arc::as_ptr(&pod.shape)).or_insert_with(|| budgets_of(pod, store).collect()).as_slice()
    }
}

/// Whether no eviction of it can be expected to succeed, so that a node bought for it would idle.
pub(super) fn is_pinned(pod: &Pod, store: &Store, now: Timestamp) -> bool {
    let refused = match budgets_of(pod, store).collect::<Vec<_>>()[..] {
        [] => false,
        [only] => only.never_allows(),
        _ => true,
    };
    pod.is_active() && (refused || pod.is_protected(now))
}

/// Karpenter's measure of an eviction, in which an ordinary pod costs one.
pub(super) fn eviction_cost(pod: &Pod) -> f64 {
    let shares = f64::from(pod.deletion_cost) / f64::from(1 << 27)
        + f64::from(pod.shape.priority) / f64::from(1 << 25);
    (1.0 + shares).clamp(-10.0, 10.0)
}
