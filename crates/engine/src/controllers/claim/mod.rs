//! Takes a NodeClaim from its creation to its end: launch, registration, initialization, and the
//! termination of its instance.

mod finalize;
mod launch;
mod register;
mod upkeep;

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use kerf_api::names::condition::{INITIALIZED, LAUNCHED, REGISTERED};
use kerf_api::names::{annotation, finalizer};
use kerf_api::{ConditionStatus, NodeClaim};
use kerf_model::SmolStr;

pub(super) use self::finalize::{deadline, is_gone};
pub(super) use self::upkeep::settles_at;
use super::{Context, Step, nodes, pool, writes};
use crate::contract::{CloudAnswer, CloudRequest, Report};
use crate::store::Store;

/// How long a cloud may take to show a new instance. Until then, "not found" proves nothing.
pub(super) const VISIBILITY_DELAY: SignedDuration = SignedDuration::from_mins(2);
/// Both run from the claim's creation.
const LAUNCH_TIMEOUT: SignedDuration = SignedDuration::from_mins(5);
const REGISTRATION_TIMEOUT: SignedDuration = SignedDuration::from_mins(15);

#[derive(Default)]
pub(super) struct Claims(BTreeMap<SmolStr, Memory>);

#[derive(Default)]
struct Memory {
    uid: SmolStr,
    launch: launch::Progress,
    finalize: finalize::Progress,
    /// The claim is to be deleted, with this reason and message.
    given_up: Option<(&'static str, String)>,
}

impl Claims {
    pub fn has_unrecorded_launches(&self, store: &Store) -> bool {
        self.0.iter().any(|(name, memory)| {
            memory.launch.launched.is_some()
                && store
                    .claim(name)
                    .is_some_and(|claim| claim.provider_id().is_none() && !store.is_deleting(claim))
        })
    }

    pub fn reconcile(&mut self, name: &SmolStr, cx: &mut Context) -> Step {
        let Some(claim) = cx.store.claim(name) else {
            self.0.remove(name);
            return Step::Idle;
        };
        let memory = self.0.entry(name.clone()).or_default();
        if memory.uid != claim.uid() {
            // An outcome that is waiting belongs to an earlier claim of this name.
            cx.outcome = None;
            *memory = Memory {
                uid: claim.uid().into(),
                launch: launch::Progress::new(claim, cx),
                ..Memory::default()
            };
        }
        memory.absorb_launch(claim, cx);

        if claim.deleted().is_some() {
            return memory.finalize(claim, cx);
        }
        if cx.store.is_deleting(claim) {
            return Step::Idle;
        }
        if let Some((reason, message)) = memory.given_up.clone() {
            return remove(claim, reason, message, cx);
        }
        if !claim.has_finalizer(finalizer::TERMINATION) {
            return writes::add_finalizer(&**claim, finalizer::TERMINATION);
        }
        let conditions = &claim.status.conditions;
        if !conditions.is_true(LAUNCHED) && claim.provider_id().is_none() {
            memory.launch(claim, cx)
        } else if !conditions.is_true(REGISTERED) {
            memory.register(claim, cx)
        } else if let Some(step) = register::again(claim, cx) {
            step
        } else if !conditions.is_true(INITIALIZED)
            || cx.store.node_of(claim).is_some_and(|node| !nodes::is_initialized(node))
        {
            register::initialize(claim, cx)
        } else {
            upkeep::reconcile(claim, cx)
        }
    }

    pub fn tag(&self, name: &SmolStr, cx: &mut Context) -> Step {
        let wants_tags = |claim: &&std::sync::Arc<NodeClaim>| {
            let done = [annotation::INSTANCE_TAGGED, annotation::CLUSTER_NAME_TAGGED];
            claim.status.node_name.is_some()
                && !cx.store.is_deleting(claim)
                && done.iter().any(|key| claim.annotation(key) != Some("true"))
        };
        let Some(claim) = cx.store.claim(name).filter(wants_tags) else { return Step::Idle };
        match cx.cloud_answer() {
            Some(CloudAnswer::Annotations(done)) => writes::annotate_blindly(claim, done),
            _ => Step::cloud(CloudRequest::Tag(claim.clone())),
        }
    }
}

impl Memory {
    fn give_up(&mut self, claim: &NodeClaim, reason: &'static str, message: String, cx: &Context) -> Step {
        self.given_up = Some((reason, message.clone()));
        remove(claim, reason, message, cx)
    }

    fn time_out(&mut self, claim: &NodeClaim, reason: &'static str, message: &str, cx: &mut Context) -> Step {
        pool::record_registration(claim, false, cx);
        self.give_up(claim, reason, message.to_owned(), cx)
    }
}

/// Deletes a claim of kerf's own accord.
pub(super) fn remove(claim: &NodeClaim, reason: &'static str, message: String, cx: &Context) -> Step {
    writes::delete(claim).then_report(Report::Disrupted { claim: cx.shared.facts(claim), reason, message })
}

/// Sets a condition on a deleted claim, if it differs.
pub(super) fn mark(
    claim: &NodeClaim,
    type_: &str,
    status: ConditionStatus,
    reason: &str,
    message: &str,
    cx: &Context,
) -> Option<Step> {
    let mut wanted = claim.clone();
    // Deletion raises the generation, which must not make a claim that was ready look otherwise.
    for held in NodeClaim::READY_PREREQUISITES.iter().filter(|held| claim.status.conditions.is_true(held)) {
        wanted.status.conditions.set_true(held, claim.generation(), cx.now);
    }
    wanted.set_condition(type_, status, reason, message, cx.now).then(|| writes::status(claim, &wanted))?
}

/// No earlier than the launch of the claim's instance.
pub(super) fn launched_by(claim: &NodeClaim) -> Timestamp {
    claim.status.conditions.get(LAUNCHED).map_or(claim.created(), |launched| launched.last_transition_time)
}
