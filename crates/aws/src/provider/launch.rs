//! Launching one claim's instance, at most once.
//!
//! All requests of one attempt carry the same client token, so EC2 launches for the first of them
//! only. The attempt has certainly failed only when EC2 gives that token's fleet with no instance in
//! it. A refusal of the call says nothing: an earlier process may have sent the same token and died.

use std::collections::BTreeSet;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use kerf_api::{Ec2NodeClass, NodeClaim};
use kerf_engine::{CloudError, LaunchOutcome, PoolOverlays};
use kerf_model::CapacityType;

use super::access::Right;
use super::plan::Plan;
use super::templates::NOT_FOUND;
use super::{Provider, lock};
use crate::blocks::Block;
use crate::blueprint::Blueprint;
use crate::calls::{AwsApi, AwsError, Fleet, FleetInstances};
use crate::error::{
    PROFILE_MISSING, SPOT_ROLE_MISSING, cloud_error, is_refusal, launch_advice, launch_call_failed,
    launch_reason,
};
use crate::fleet::Order;
use crate::shortage;

/// Well beyond the five minutes that a claim is given to launch.
const ATTEMPT_LIFETIME: SignedDuration = SignedDuration::from_mins(15);
/// EC2 does not say how long it remembers a client token. For a claim older than this, as after an
/// outage, an earlier instance is looked for first: it has had time to become visible.
const TOKEN_TRUST: SignedDuration = SignedDuration::from_mins(5);

/// What this process knows of one attempt.
#[derive(Clone, Debug)]
pub(super) struct Attempt {
    progress: Progress,
    last_asked: Timestamp,
}

#[derive(Clone, Debug)]
enum Progress {
    /// Sent, perhaps. Only the very same request gets EC2 to repeat its answer.
    Unanswered(Arc<Plan>),
    /// EC2 has named the instance, and has yet to say where it is.
    Launched(Arc<Plan>, Box<FleetInstances>),
    Settled(LaunchOutcome),
}

fn client_token(claim: &NodeClaim, attempt: u32) -> Result<String, CloudError> {
    match claim.uid() {
        "" => Err(cloud_error("LaunchFailed", format!("NodeClaim {} has no UID", claim.name()))),
        uid => Ok(format!("{uid}-{attempt}")),
    }
}

/// Of a fleet without an instance.
fn explain_failure(fleet: &Fleet, has_fallback: bool) -> Result<LaunchOutcome, CloudError> {
    if fleet.errors.is_empty() {
        return Err(cloud_error(
            "LaunchFailed",
            "ec2:CreateFleet answered with neither an instance nor an error",
        ));
    }
    let mut summary = shortage::summarize(&fleet.errors);
    let reason = launch_reason(&summary);
    if let Some(advice) = launch_advice(reason) {
        summary = format!("{}; {advice}", summary.trim_end_matches('.'));
    }
    let failed =
        |reason| LaunchOutcome::Failed(cloud_error(reason, format!("EC2 launched nothing: {summary}")));
    Ok(match fleet.errors.iter().all(shortage::is_shortage) {
        true if !has_fallback => LaunchOutcome::InsufficientCapacity(summary),
        true if reason != SPOT_ROLE_MISSING => failed("InsufficientCapacity"),
        _ => failed(reason),
    })
}

impl<A: AwsApi> Provider<A> {
    pub(super) async fn launch(
        &self,
        claim: &NodeClaim,
        class: &Ec2NodeClass,
        attempt: u32,
        overlays: &PoolOverlays,
        now: Timestamp,
    ) -> Result<LaunchOutcome, CloudError> {
        let token = client_token(claim, attempt)?;
        let known = lock(&self.attempts).get(&token).map(|attempt| attempt.progress.clone());
        let remember =
            |progress| lock(&self.attempts).insert(token.clone(), Attempt { progress, last_asked: now });
        let settle = |outcome: LaunchOutcome| {
            remember(Progress::Settled(outcome.clone()));
            outcome
        };
        let (plan, is_repeat) = match known {
            Some(Progress::Settled(outcome)) => return Ok(outcome),
            Some(Progress::Launched(plan, group)) => {
                return self.describe_launch(&plan, &group).await.map(settle);
            }
            Some(Progress::Unanswered(plan)) => (plan, true),
            None => match self.plan(claim, class, overlays, &token, now).await? {
                Ok(plan) => {
                    if claim.created().duration_until(now) > TOKEN_TRUST
                        && let Some(outcome) = self.adopt(claim, &plan.context).await?
                    {
                        return Ok(outcome);
                    }
                    (Arc::new(plan), false)
                }
                Err(outcome) => return Ok(outcome),
            },
        };
        remember(Progress::Unanswered(plan.clone()));

        // Held before the first wait, so that the launches of one batch see each other.
        let subnet_ids = plan.order.overrides().filter_map(|choice| choice.subnet_id.as_deref()).collect();
        let ticket = lock(&self.addresses).hold(subnet_ids, plan.addresses, now);
        let answer = self.send(&plan.order, now).await;
        let launched = answer
            .as_ref()
            .ok()
            .and_then(|fleet| fleet.instances.iter().find(|group| !group.instance_ids.is_empty()));
        let used =
            launched.and_then(|group| group.launch_template_and_overrides.overrides.subnet_id.as_deref());
        lock(&self.addresses).settle(ticket, used);

        match &answer {
            Ok(fleet) => {
                self.learn_from_errors(&plan.order, fleet, now);
                let Some(group) = launched else {
                    if launch_reason(&shortage::summarize(&fleet.errors)) == PROFILE_MISSING {
                        self.doubt_profile(class, now);
                    }
                    let has_fallback = self.has_fallback(&plan, class, overlays, now);
                    return explain_failure(fleet, has_fallback).map(settle);
                };
                self.learn_from_launch(&plan.order, group, now);
                remember(Progress::Launched(plan.clone(), Box::new(group.clone())));
                self.describe_launch(&plan, group).await.map(settle)
            }
            Err((_, error)) if error.is("IdempotentParameterMismatch") => {
                Ok(self.adopt(claim, &plan.context).await?.unwrap_or(LaunchOutcome::AlreadyAttempted))
            }
            Err((action, error)) => {
                if !is_repeat && is_refusal(error) {
                    // This request did nothing, so the next may take account of what has changed.
                    lock(&self.attempts).remove(&token);
                }
                Err(launch_call_failed(action, error))
            }
        }
    }

    /// An error comes with the call that gave it.
    async fn send(&self, order: &Order, now: Timestamp) -> Result<Fleet, (&'static str, AwsError)> {
        let mut may_retry = true;
        loop {
            let lease = self
                .ensure_templates(&order.templates, now)
                .await
                .map_err(|error| ("ec2:CreateLaunchTemplate", error))?;
            let answer = self.api.create_fleet(order.request.clone()).await;
            let lacks_template = match &answer {
                Ok(fleet) => fleet.errors.iter().any(|error| NOT_FOUND.contains(&error.error_code.as_str())),
                Err(error) => NOT_FOUND.iter().any(|code| error.is(code)),
            };
            if lacks_template {
                lease.doubt().await;
            }
            // Once there is a fleet the token is spent, and only the next attempt can do better.
            if !(lacks_template && answer.is_err() && may_retry) {
                return answer.map_err(|error| ("ec2:CreateFleet", error));
            }
            may_retry = false;
        }
    }

    fn learn_from_errors(&self, order: &Order, fleet: &Fleet, now: Timestamp) {
        let blocks = order.blocks(&fleet.errors);
        for block in &blocks {
            match block {
                Block::Subnet(id) => lock(&self.addresses).set(id, 0),
                Block::AllSpot => self.api.note(Right::SpotRole, false),
                Block::Offering { .. } | Block::InGroup { .. } | Block::GroupFull { .. } => {}
            }
        }
        order.exhausted(&fleet.errors).for_each(|id| lock(&self.rooms).exhaust(id));
        if fleet.errors.iter().any(|error| error.error_code == "UnauthorizedOperation") {
            self.api.note(Right::Launch, false);
        }
        lock(&self.blocks).add(blocks, now);
        // A quota says nothing about a pool.
        let mut sold_out = fleet.errors.clone();
        sold_out.retain(|error| error.error_code == "InsufficientInstanceCapacity");
        lock(&self.incidents).note(order.blocks(&sold_out), crate::risk::SHORTAGE_PERCENT, now);
    }

    fn learn_from_launch(&self, order: &Order, group: &FleetInstances, now: Timestamp) {
        self.api.note(Right::Launch, true);
        if order.capacity_type == CapacityType::Spot {
            self.api.note(Right::SpotRole, true);
        }
        if let Some(id) = order.origin_of(group).and_then(|sent| order.reservation_of(sent)) {
            lock(&self.rooms).take(id, now);
        }
    }

    /// Whether a type that was asked for can still be had another way: as another capacity type, or in
    /// another subnet. Falling back to other types is left to the solver, which may split the pods instead.
    fn has_fallback(
        &self,
        Plan { order, context, .. }: &Plan,
        class: &Ec2NodeClass,
        overlays: &PoolOverlays,
        now: Timestamp,
    ) -> bool {
        let Ok(blueprint) = Blueprint::of(class, &self.settings) else { return false };
        let types = self.launchable_types(class, &blueprint, overlays, now);
        let asked: BTreeSet<_> =
            order.overrides().filter_map(|choice| choice.instance_type.as_deref()).collect();
        let left = context.demand.narrow(&types, self.settings.min_values_best_effort);
        left.is_ok_and(|left| {
            left.candidates.iter().any(|candidate| asked.contains(candidate.instance_type.name.as_str()))
        })
    }

    pub(super) fn forget_old_attempts(&self, now: Timestamp) {
        lock(&self.attempts).retain(|_, attempt| now.duration_since(attempt.last_asked) < ATTEMPT_LIFETIME);
    }
}
