//! Lets a deleted claim go only when its Node and its instance are gone.

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use kerf_api::ConditionStatus::True;
use kerf_api::NodeClaim;
use kerf_api::names::condition::INSTANCE_TERMINATING;
use kerf_api::names::{annotation, finalizer};
use kerf_model::SmolStr;

use super::{Memory, VISIBILITY_DELAY, launched_by, mark};
use crate::contract::{CloudAnswer, CloudRequest, InstanceState, Report};
use crate::controllers::{Context, Step, nodes, termination, writes};
use crate::time::after;

#[derive(Default)]
pub(super) struct Progress {
    /// An instance that was found by its tag, for a claim that never learnt of it.
    found: Option<(SmolStr, Timestamp)>,
    instance_gone: bool,
    is_shutting_down: bool,
    next_call: Option<Timestamp>,
}

/// When a deleted claim's pods must be gone, whatever protects them.
pub(in crate::controllers) fn deadline(claim: &NodeClaim) -> Option<Timestamp> {
    match claim.annotation(annotation::TERMINATION_TIMESTAMP) {
        Some(text) => text.parse().ok(),
        None => claim.deleted()?.checked_add(claim.spec.termination_grace_period.as_ref()?.get()).ok(),
    }
}

/// Whether a state proves that an instance, launched no later than `launched_by`, is gone.
pub(in crate::controllers) fn is_gone(
    state: InstanceState,
    launched_by: Timestamp,
    asked: Timestamp,
) -> bool {
    state == InstanceState::Terminated
        || state == InstanceState::NotFound && asked >= after(launched_by, VISIBILITY_DELAY)
}

impl Memory {
    pub(super) fn finalize(&mut self, claim: &Arc<NodeClaim>, cx: &mut Context) -> Step {
        if !claim.has_finalizer(finalizer::TERMINATION) {
            return Step::Idle;
        }
        self.absorb_termination(claim, cx);
        if let Some(deadline) = deadline(claim)
            && claim.annotation(annotation::TERMINATION_TIMESTAMP).is_none()
            && let Some(step) =
                writes::annotations(&**claim, [(annotation::TERMINATION_TIMESTAMP, &*deadline.to_string())])
        {
            return step;
        }

        let instance = self.instance(claim);
        let nodes: Vec<_> = instance.iter().flat_map(|(id, _)| cx.store.nodes_with_id(id)).collect();
        if let Some(step) =
            nodes.iter().filter(|_| !self.finalize.instance_gone).find_map(|node| nodes::hold(node))
        {
            return step;
        }
        // A Node with the finalizer is drained, and its instance terminated, as it is deleted. Any
        // other never got pods from kerf, and goes once its kubelet can no longer bring it back.
        let to_delete: Vec<_> =
            nodes.iter().filter(|node| self.finalize.instance_gone || nodes::is_held(node)).collect();
        if let Some(node) = to_delete.iter().find(|node| !cx.store.is_deleting(node)) {
            return writes::delete(node);
        }
        if nodes.iter().any(|node| nodes::is_held(node)) {
            return Step::Idle;
        }

        if !self.finalize.instance_gone && (instance.is_some() || self.launch.unsure_at.is_some()) {
            let Some(next_call) = self.finalize.next_call.filter(|&time| cx.now < time) else {
                return Step::cloud(match instance {
                    Some((id, _)) => termination::call_to_end(id, self.finalize.is_shutting_down),
                    None => CloudRequest::FindInstances(claim.clone()),
                });
            };
            let marked = instance.and_then(|_| mark(claim, INSTANCE_TERMINATING, True, "", "", cx));
            return marked.unwrap_or(Step::WaitUntil(next_call));
        }

        let took = claim.deleted().map_or(SignedDuration::ZERO, |deleted| cx.now.duration_since(deleted));
        let terminating = claim.status.conditions.get(INSTANCE_TERMINATING);
        let instance_took =
            terminating.map(|condition| cx.now.duration_since(condition.last_transition_time));
        let held = claim.metadata.finalizers.iter().flatten().map(String::as_str);
        writes::remove_finalizer(claim, held, finalizer::TERMINATION).then_report(Report::ClaimDeleted {
            claim: cx.shared.facts(claim),
            took,
            instance_took,
        })
    }

    /// The claim's instance, and a time by which it had been launched.
    fn instance(&self, claim: &NodeClaim) -> Option<(SmolStr, Timestamp)> {
        let unrecorded = || Some((self.launch.launched.as_ref()?.provider_id.clone(), claim.deleted()?));
        (claim.provider_id().map(|id| (id.into(), launched_by(claim))))
            .or_else(unrecorded)
            .or_else(|| self.finalize.found.clone())
    }

    fn absorb_termination(&mut self, claim: &NodeClaim, cx: &Context) {
        match cx.cloud_answer() {
            Some(CloudAnswer::State(state)) => {
                let launched_by = self.instance(claim).map_or(cx.now, |(_, time)| time);
                self.finalize.instance_gone = is_gone(*state, launched_by, cx.asked);
                self.finalize.is_shutting_down = *state == InstanceState::Terminating;
                self.finalize.next_call = Some(cx.now + termination::POLL_INTERVAL);
            }
            Some(CloudAnswer::Instances(found)) => match found.first() {
                Some(instance) => {
                    self.finalize.found = Some((instance.provider_id.clone(), instance.launched_at))
                }
                None => {
                    self.launch.unsure_at.take_if(|time| cx.asked >= *time + VISIBILITY_DELAY);
                    self.finalize.next_call = Some(cx.now + termination::POLL_INTERVAL);
                }
            },
            _ => {}
        }
    }
}
