//! Launches a claim's instance, at most once.
//!
//! The cloud makes at most one instance for each attempt of a claim, whoever asks and however often.
//! The attempt's number is on the claim, and goes up only after the cloud has said that it launched
//! nothing. So a process may die at any point here: the next one repeats the attempt and learns how
//! it ended.

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use kerf_api::ConditionStatus::{True, Unknown};
use kerf_api::convert;
use kerf_api::names::condition::{LAUNCHED, READY};
use kerf_api::{Ec2NodeClass, NodeClaim};
use kerf_model::{CapacityType, label};
use serde_json::json;

use super::{LAUNCH_TIMEOUT, Memory, VISIBILITY_DELAY};
use crate::contract::{CloudAnswer, CloudError, CloudRequest, Event, LaunchOutcome, Launched, Report};
use crate::controllers::LIFECYCLE_CONTROLLER;
use crate::controllers::{Context, Key, Step, nodes, writes};
use crate::store::reference;
use crate::time::Backoff;

/// Absent for the first attempt, number 0.
pub(super) const ATTEMPT: &str = "kerf.dev/launch-attempt";
/// What is left to a claim whose time ran out while no kerf was running, or while it waited its turn.
const RECOVERY_TIME: SignedDuration = SignedDuration::from_mins(1);
const MAX_MESSAGE_BYTES: usize = 300;

const BACKOFF: Backoff = Backoff { first: SignedDuration::from_secs(1), most: SignedDuration::from_mins(1) };

#[derive(Default)]
pub(super) struct Progress {
    /// The attempt that is waiting for its answer.
    asked: Option<u32>,
    first_answered: Option<Timestamp>,
    /// The answer, until the claim shows it.
    pub launched: Option<Launched>,
    /// The last time at which an instance may have been launched without this process hearing of it.
    pub unsure_at: Option<Timestamp>,
    /// The last attempt that is known to have launched nothing.
    spent: Option<u32>,
    already_attempted_since: Option<Timestamp>,
    error: Option<CloudError>,
    failures: u32,
    retry_at: Option<Timestamp>,
}

impl Progress {
    pub fn new(claim: &NodeClaim, cx: &Context) -> Self {
        Self {
            unsure_at: cx.shared.inherited.contains(claim.uid()).then_some(cx.shared.started),
            ..Self::default()
        }
    }

    fn retry_later(&mut self, error: CloudError, now: Timestamp) {
        self.retry_at = Some(now + BACKOFF.after(self.failures));
        self.failures += 1;
        self.error = Some(error);
    }
}

impl Memory {
    pub(super) fn absorb_launch(&mut self, claim: &NodeClaim, cx: &mut Context) {
        let progress = &mut self.launch;
        let Some(attempt) = progress.asked.take() else { return };
        progress.first_answered = progress.first_answered.or(cx.cloud_response().map(|_| cx.now));
        match cx.cloud_response().cloned() {
            Some(Ok(CloudAnswer::Launch(LaunchOutcome::Launched(launched)))) => {
                // The next plan must know that the reservation has one place fewer.
                if launched
                    .labels
                    .get(label::CAPACITY_TYPE)
                    .is_some_and(|kind| kind == CapacityType::Reserved.as_str())
                {
                    refresh_class(claim, cx);
                }
                progress.launched = Some(*launched)
            }
            Some(Ok(CloudAnswer::Launch(LaunchOutcome::InsufficientCapacity(message)))) => {
                cx.event(Event::warning(reference(claim), "InsufficientCapacityError", &message));
                self.given_up = Some(("insufficient_capacity", message));
                // The next plan must know what is sold out, or it would ask for the same again.
                refresh_class(claim, cx);
            }
            Some(Ok(CloudAnswer::Launch(LaunchOutcome::Failed(error)))) => {
                let (object, message) = (Some(reference(claim)), error.message.clone());
                cx.report(Report::Failure { controller: LIFECYCLE_CONTROLLER, object, message });
                progress.spent = Some(attempt);
                progress.retry_later(error, cx.now);
            }
            Some(Ok(CloudAnswer::Launch(LaunchOutcome::AlreadyAttempted))) => {
                let since = *progress.already_attempted_since.get_or_insert(cx.now);
                progress.unsure_at = progress.unsure_at.or(Some(since));
                let message = "an earlier request may have launched an instance, which is not visible yet";
                progress.retry_later(
                    CloudError { reason: "LaunchOutcomeUnknown".into(), message: message.into() },
                    cx.now,
                );
                // A second attempt could make a second instance. A new claim for the pods cannot.
                if cx.now >= since + VISIBILITY_DELAY {
                    self.given_up = Some(("launch_timeout", "an earlier request left no instance".into()));
                }
            }
            Some(Err(error)) => {
                progress.unsure_at = Some(cx.now);
                progress.retry_later(error, cx.now);
            }
            // It was still waiting for its turn, and was never sent.
            None => {}
            Some(_) => progress.unsure_at = Some(cx.now),
        }
    }

    pub(super) fn launch(&mut self, claim: &Arc<NodeClaim>, cx: &mut Context) -> Step {
        if let Some(launched) = &self.launch.launched {
            return record(claim, launched, cx);
        }
        // After an outage, the claim may well have an instance that only needs asking after.
        let first_chance = self.launch.first_answered.unwrap_or(cx.shared.started);
        let timeout = (claim.created() + LAUNCH_TIMEOUT).max(first_chance + RECOVERY_TIME);
        if cx.now >= timeout {
            return self.time_out(claim, "launch_timeout", "no instance was launched within 5 minutes", cx);
        }
        let attempt = claim.annotation(ATTEMPT).and_then(|text| text.parse().ok()).unwrap_or(0_u32);
        if let Some(spent) = self.launch.spent.filter(|&spent| spent >= attempt) {
            return writes::patch(
                claim,
                json!({"metadata": {"annotations": {ATTEMPT: spent.saturating_add(1).to_string()}}}),
            );
        }

        let class_name = &claim.spec.node_class_ref.name;
        let Some(class) = cx.store.get::<Ec2NodeClass>(class_name).filter(|class| class.deleted().is_none())
        else {
            let message = format!("EC2NodeClass {class_name} is missing or being deleted");
            cx.event(Event::warning(reference(claim), "InsufficientCapacityError", &message));
            return self.give_up(claim, "insufficient_capacity", message, cx);
        };
        let verdict = class
            .status
            .conditions
            .get(READY)
            .filter(|ready| ready.observed_generation == class.generation());
        match verdict.filter(|ready| ready.status != Unknown) {
            Some(ready) if ready.status == True => {}
            Some(ready) => {
                let message = format!("EC2NodeClass {class_name} is not ready: {}", ready.message);
                return self.give_up(claim, "nodeclass_not_ready", message, cx);
            }
            None => {
                let message = format!("EC2NodeClass {class_name} has not been resolved yet");
                return explain(claim, "NodeClassReadinessUnknown", &message, cx)
                    .unwrap_or(Step::WaitUntil(timeout));
            }
        }

        if let Some(retry_at) = self.launch.retry_at.filter(|&time| cx.now < time) {
            let explained = self
                .launch
                .error
                .as_ref()
                .and_then(|error| explain(claim, &error.reason, &error.message, cx));
            return explained.unwrap_or(Step::wait_for([retry_at, timeout]));
        }
        self.launch.asked = Some(attempt);
        let overlays = crate::controllers::overlay::for_launch(claim, cx.shared);
        Step::cloud(CloudRequest::Launch { claim: claim.clone(), class: class.clone(), attempt, overlays })
    }
}

fn refresh_class(claim: &NodeClaim, cx: &mut Context) {
    let class = &claim.spec.node_class_ref.name;
    cx.shared.classes.entry(class.into()).or_default().stale_since = Some(cx.now);
    cx.wake(Key::Class(class.into()));
}

/// Says on the claim why it is not launched.
fn explain(claim: &NodeClaim, reason: &str, message: &str, cx: &Context) -> Option<Step> {
    let mut wanted = claim.clone();
    wanted.set_condition(
        LAUNCHED,
        Unknown,
        reason,
        &message[..message.floor_char_boundary(MAX_MESSAGE_BYTES)],
        cx.now,
    );
    writes::status(claim, &wanted)
}

/// Labels go first, so that a claim with a provider ID always says what was launched.
fn record(claim: &NodeClaim, launched: &Launched, cx: &Context) -> Step {
    let mut labels = launched.labels.clone();
    labels.insert(nodes::CLASS_LABEL.into(), claim.spec.node_class_ref.name.as_str().into());
    labels.retain(|key, _| claim.label(key).is_none());
    let mut annotations = launched.annotations.clone();
    annotations.retain(|key, value| claim.annotation(key) != Some(value));
    if !labels.is_empty() || !annotations.is_empty() {
        return writes::patch(claim, json!({"metadata": {"labels": labels, "annotations": annotations}}));
    }
    let mut wanted = claim.clone();
    wanted.status.provider_id = Some(launched.provider_id.to_string());
    wanted.status.image_id = Some(launched.image_id.to_string());
    wanted.status.capacity = convert::from_resources(&launched.capacity);
    wanted.status.allocatable = convert::from_resources(&launched.allocatable);
    wanted.set_condition(LAUNCHED, True, "", "", cx.now);
    super::register::await_node(&mut wanted, cx.now);
    let report =
        Report::Launched { claim: cx.shared.facts(&wanted), allocatable: launched.allocatable.clone() };
    writes::status(claim, &wanted).map_or(Step::Idle, |step| step.then_report(report))
}
