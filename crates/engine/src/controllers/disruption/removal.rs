//! Carries out the removal of one empty node, or backs out of it.
//!
//! The node is tainted first. Once kube-scheduler has had time to see that, its pods are read from
//! the API server itself, and only if it is still empty is its claim deleted. A removal lives in
//! memory alone, and a taint without one is lifted: so a process that dies here is undone by the next.

use jiff::{SignedDuration, Timestamp};
use kerf_api::ConditionStatus::True;
use kerf_api::names::condition::DISRUPTION_REASON;
use kerf_api::objects::{Node, Object};
use kerf_api::{DisruptionReason, NodeClaim};
use kerf_model::{SmolStr, taint_key};
use serde_json::json;

use super::{budget, candidate};
use crate::contract::{Event, KubeAnswer, KubeRequest};
use crate::controllers::{Context, Step, claim, nodes, termination, writes};
use crate::store::reference;

const REASON: DisruptionReason = DisruptionReason::Empty;
/// A removal whose writes keep failing is given up, and its taint lifted.
const TIMEOUT: SignedDuration = SignedDuration::from_mins(2);

pub(crate) struct Removal {
    started: Timestamp,
    tainted_at: Option<Timestamp>,
}

impl Removal {
    pub(super) fn new(now: Timestamp) -> Self {
        Self { started: now, tainted_at: None }
    }
}

pub(in crate::controllers) fn remove(name: &SmolStr, cx: &mut Context) -> Step {
    let Some(claim) = cx.store.claim(name).filter(|claim| !cx.store.is_leaving(claim)) else {
        cx.shared.removals.remove(name);
        return Step::Idle;
    };
    let node = cx.store.node_of(claim);
    if let Some(step) = node.and_then(|node| advance(claim, node, cx)) {
        return step;
    }
    cx.shared.removals.remove(name);
    if let Some(node) = node.filter(|node| nodes::is_disrupted(node)) {
        return writes::patch(
            node,
            json!({"spec": {"taints": writes::taints_without(node, taint_key::DISRUPTED)}}),
        );
    }
    if claim.status.conditions.get(DISRUPTION_REASON).is_none() {
        return Step::Idle;
    }
    let mut wanted = (**claim).clone();
    wanted.status.conditions.remove(DISRUPTION_REASON);
    writes::status(&**claim, &wanted).unwrap_or(Step::Idle)
}

/// The next step of the claim's removal, or `None` if it has none or must back out.
fn advance(claim: &NodeClaim, node: &Node, cx: &mut Context) -> Option<Step> {
    cx.shared.removals.get(claim.name()).filter(|removal| cx.now < removal.started + TIMEOUT)?;
    let pool = candidate::check_empty(claim, cx.store, cx.shared, cx.now).ok()?;
    let removal = cx.shared.removals.get_mut(claim.name())?;
    if !nodes::is_disrupted(node) {
        removal.tainted_at = None;
        return Some(writes::patch(node, json!({"spec": {"taints": termination::disrupted_taints(node)}})));
    }
    let settled_at = *removal.tainted_at.get_or_insert(cx.now) + termination::TAINT_SETTLES;
    let mut wanted = claim.clone();
    wanted.set_condition(DISRUPTION_REASON, True, REASON.as_str(), REASON.as_str(), cx.now);
    if let Some(step) = writes::status(claim, &wanted) {
        return Some(step);
    }
    if cx.now < settled_at {
        return Some(Step::WaitUntil(settled_at));
    }

    let Some(Ok(KubeAnswer::Pods(listed))) = cx.kube_response() else {
        return Some(Step::kube(KubeRequest::ListPods { node: node.meta.name.clone() }));
    };
    let pods =
        || listed.iter().filter_map(|pod| if let Object::Pod(pod) = pod { Some(&**pod) } else { None });
    candidate::check_vacant(pods())
        .and_then(|()| candidate::check_unprotected(pods(), cx.store, cx.now))
        .ok()?;
    budget::allowance(pool, REASON, cx.store, cx.shared, cx.now).is_kept().then(|| {
        claim::remove(claim, "empty", "it runs no pods but those of DaemonSets".into(), cx)
            .then_event(Event::normal(
                reference(node),
                "DisruptionTerminating",
                format!("Disrupting Node: {REASON}"),
            ))
            .then_event(Event::normal(
                reference(claim),
                "DisruptionTerminating",
                format!("Disrupting NodeClaim: {REASON}"),
            ))
    })
}
