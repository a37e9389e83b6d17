//! Carries out the removal of one node, or backs out of it.
//!
//! The node is tainted first. Once kube-scheduler has had time to see that, and its pods have been found
//! a place, they are read from the API server itself. Only if no other has come, and none is protected,
//! is its claim deleted.

use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp};
use kerf_api::ConditionStatus::True;
use kerf_api::names::condition::DISRUPTION_REASON;
use kerf_api::objects::{Node, Object};
use kerf_api::{DisruptionReason, NodeClaim, Taint, TaintEffect};
use kerf_model::{SmolStr, taint_key};
use serde_json::json;

use super::{Blocker, action, budget, candidate, discard};
use crate::contract::{Event, KubeAnswer, KubeRequest, Measure};
use crate::controllers::pods::KnownBudgets;
use crate::controllers::{Context, Key, Step, claim, nodes, pods, termination, writes};
use crate::store::{Name, reference};

/// A removal whose writes keep failing is given up, and its taint lifted.
const TIMEOUT: SignedDuration = SignedDuration::from_mins(2);

pub(crate) struct Removal {
    reason: DisruptionReason,
    why: String,
    started: Timestamp,
    tainted_at: Option<Timestamp>,
    /// The UIDs of the pods that have a place elsewhere, once that is known.
    cleared: Option<BTreeSet<SmolStr>>,
}

impl Removal {
    pub(super) fn new(reason: DisruptionReason, why: String, now: Timestamp) -> Self {
        let cleared = (reason == DisruptionReason::Empty).then(BTreeSet::new);
        Self { reason, why, started: now, tainted_at: None, cleared }
    }

    /// Whether kube-scheduler has had time to see the taint.
    pub(super) fn is_settled(&self, now: Timestamp) -> bool {
        self.tainted_at.is_some_and(|time| time + termination::TAINT_SETTLES <= now)
    }

    pub(super) fn clear(&mut self, pods: BTreeSet<SmolStr>) {
        self.cleared = Some(pods);
    }
}

/// Why a removal backs out.
enum Retreat {
    /// The obstacle is likely to pass. The node stays in its action, and waits for another wave.
    ForNow,
    ForGood(String),
}

impl From<Blocker> for Retreat {
    fn from(blocker: Blocker) -> Self {
        if blocker.is_passing() { Self::ForNow } else { Self::ForGood(blocker.to_string()) }
    }
}

pub(in crate::controllers) fn remove(name: &SmolStr, cx: &mut Context) -> Step {
    let Some(claim) = cx.store.claim(name).filter(|claim| !cx.store.is_leaving(claim)) else {
        if cx.shared.removals.remove(name).is_some_and(|removal| removal.is_settled(cx.now)) {
            cx.shared.moves.settled.insert(name.clone());
        }
        if !cx.shared.creating.contains_key(name) {
            cx.shared.moves.discards.remove(name);
        }
        return Step::Idle;
    };
    if let Some(step) = discard::delete_if_unwanted(claim, cx) {
        return step;
    }
    let node = cx.store.node_of(claim);
    if cx.shared.removals.contains_key(name) {
        let node = node.ok_or_else(|| Retreat::ForGood("its Node is gone".into()));
        match node.and_then(|node| advance(claim, node, cx)) {
            Ok(step) => return step,
            Err(Retreat::ForNow) => {}
            Err(Retreat::ForGood(why)) => action::drop_source(name, &why, cx),
        }
        if cx.shared.removals.remove(name).is_some_and(|removal| removal.reason == DisruptionReason::Empty) {
            cx.measure(Measure::Invalidated { reason: DisruptionReason::Empty, nodes: 1 });
        }
        cx.wake(Key::Disrupt);
    }
    if let Some(step) = node.and_then(|node| mark_as_waiting(name, node, cx)) {
        return step;
    }
    if claim.status.conditions.get(DISRUPTION_REASON).is_none() {
        return Step::wait_for(discard::next_look(claim, cx));
    }
    let mut wanted = (**claim).clone();
    wanted.status.conditions.remove(DISRUPTION_REASON);
    writes::status(&**claim, &wanted).unwrap_or(Step::Idle)
}

/// Leaves a Node that is not being removed with no taint of kerf's but the one for waiting its turn. An outdated
/// node takes no more pods, as under Karpenter, unless a budget has shut it in. One that only goes to save money is a last resort, since a pod
/// that it turned away might need a new node.
fn mark_as_waiting(claim: &str, node: &Node, cx: &Context) -> Option<Step> {
    let moves = &cx.shared.moves;
    let pool = cx.store.claim(claim).and_then(|claim| cx.store.pool_of(claim));
    let may_go = |pool| budget::check_open(pool, DisruptionReason::Drifted, cx.now).is_ok();
    let wanted = match moves.replaces_for_drift(claim) && pool.is_some_and(|pool| may_go(pool)) {
        true => Some(Taint::new(taint_key::DISRUPTED, TaintEffect::NoSchedule)),
        false => (moves.is_source(claim) || moves.fading.contains(claim))
            .then(|| Taint::new(taint_key::DEPARTING, TaintEffect::PreferNoSchedule)),
    };
    let is_ours = |taint: &&Taint| taint.key == taint_key::DISRUPTED || taint.key == taint_key::DEPARTING;
    let keys = node.taints.iter().filter(is_ours).map(|taint| &taint.key);
    keys.ne(wanted.iter().map(|taint| &taint.key)).then(|| {
        let taints: Vec<_> = node.taints.iter().filter(|taint| !is_ours(taint)).chain(&wanted).collect();
        writes::patch(node, json!({"spec": {"taints": taints}}))
    })
}

/// The next step of the claim's removal, or why it must back out.
fn advance(claim: &NodeClaim, node: &Node, cx: &mut Context) -> Result<Step, Retreat> {
    let removal = cx.shared.removals.get(claim.name()).filter(|removal| cx.now < removal.started + TIMEOUT);
    let removal = removal.ok_or_else(|| Retreat::ForGood("its writes kept failing".into()))?;
    let (reason, timeout) = (removal.reason, removal.started + TIMEOUT);
    let pool = candidate::check(claim, reason, cx.store, cx.shared, cx.now)?;
    let Some(removal) = cx.shared.removals.get_mut(claim.name()) else { return Ok(Step::Idle) };
    if !nodes::is_disrupted(node) {
        // Pods may have come while it was open, but the last look will show them.
        removal.tainted_at = None;
        return Ok(writes::patch(node, json!({"spec": {"taints": termination::disrupted_taints(node)}})));
    }
    let settled_at = *removal.tainted_at.get_or_insert(cx.now) + termination::TAINT_SETTLES;
    let mut wanted = claim.clone();
    wanted.set_condition(DISRUPTION_REASON, True, reason.as_str(), reason.as_str(), cx.now);
    if let Some(step) = writes::status(claim, &wanted) {
        return Ok(step);
    }
    let removal = &cx.shared.removals[claim.name()];
    let Some(cleared) = removal.cleared.as_ref().filter(|_| settled_at <= cx.now) else {
        return Ok(Step::WaitUntil(if cx.now < settled_at { settled_at } else { timeout }));
    };

    let Some(Ok(KubeAnswer::Pods(listed))) = cx.kube_response() else {
        return Ok(Step::kube(KubeRequest::ListPods { node: node.meta.name.clone() }));
    };
    let pods =
        || listed.iter().filter_map(|pod| if let Object::Pod(pod) = pod { Some(&**pod) } else { None });
    if let Some(pod) = pods().find(|pod| pods::is_reschedulable(pod) && !cleared.contains(&pod.meta.uid)) {
        return Err(Retreat::ForGood(format!("pod {} has just come to it", Name::of(&pod.meta))));
    }
    candidate::check_unprotected(
        claim,
        reason,
        pods(),
        &mut KnownBudgets::default(),
        cx.store,
        cx.shared,
        cx.now,
    )?;
    if !budget::allowance(pool, reason, cx.store, cx.shared, cx.now).is_kept()
        || !cleared.is_empty() && !cx.shared.moves.are_destinations_up(cx.store)
    {
        return Err(Retreat::ForNow);
    }
    let label = match reason {
        DisruptionReason::Empty => "empty",
        DisruptionReason::Drifted => "drifted",
        DisruptionReason::Underutilized => "underutilized",
    };
    let event =
        |object, kind| Event::normal(object, "DisruptionTerminating", format!("Disrupting {kind}: {reason}"));
    Ok(claim::remove(claim, label, removal.why.clone(), cx)
        .then_event(event(reference(node), "Node"))
        .then_event(event(reference(claim), "NodeClaim")))
}
