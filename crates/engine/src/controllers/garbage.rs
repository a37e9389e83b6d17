//! Finds instances without claims, and claims without instances.

use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp};
use kerf_api::NodeClaim;
use kerf_api::names::condition::REGISTERED;
use kerf_api::objects::Kind;
use kerf_model::SmolStr;

use super::claim::{self, VISIBILITY_DELAY};
use super::{Context, Step, nodes, writes};
use crate::contract::{CloudAnswer, CloudRequest, Instance, InstanceState, Report};
use crate::store::Store;

const INTERVAL: SignedDuration = SignedDuration::from_mins(2);
const TIDY_INTERVAL: SignedDuration = SignedDuration::from_mins(1);

#[derive(Default)]
pub(super) struct Garbage {
    next_list: Option<Timestamp>,
    /// Instances that had no claim at the last list. One must be found so twice before it is
    /// terminated, in case the watch on claims is behind.
    suspects: BTreeSet<SmolStr>,
    orphans: Vec<Instance>,
    /// By provider ID: claims whose instance is missing or terminating.
    lost: Vec<SmolStr>,
}

impl Garbage {
    pub fn collect(&mut self, cx: &mut Context) -> Step {
        if let Some(CloudAnswer::Instances(instances)) = cx.cloud_answer() {
            self.compare(instances, cx.store, cx.now);
            self.next_list = Some(cx.now + INTERVAL);
        }
        // Each is tried once; a failure is found again by the next list.
        while let Some(instance) = self.orphans.pop() {
            if is_orphan(&instance, cx.store) {
                let provider_id = instance.provider_id;
                // A Node that has the finalizer is drained on its way out.
                let held = cx.store.nodes_with_id(&provider_id).find(|node| nodes::is_held(node));
                return match held {
                    Some(node) if cx.store.is_deleting(node) => continue,
                    Some(node) => writes::delete(node),
                    None => Step::cloud(CloudRequest::Terminate { provider_id: provider_id.clone() }),
                }
                .then_report(Report::OrphanTerminated { provider_id });
            }
        }
        while let Some(provider_id) = self.lost.pop() {
            if let Some(claim) =
                cx.store.claim_with_id(&provider_id).filter(|claim| may_be_lost(claim, cx.store))
            {
                return claim::remove(claim, "garbage_collected", "its instance is gone".into(), cx);
            }
        }
        match self.next_list.filter(|&time| cx.now < time) {
            Some(time) => Step::WaitUntil(time),
            None => Step::cloud(CloudRequest::ListInstances),
        }
    }

    fn compare(&mut self, instances: &[Instance], store: &Store, now: Timestamp) {
        let alive = || instances.iter().filter(|instance| instance.state == InstanceState::Alive);
        let unowned: Vec<_> = alive().filter(|instance| is_orphan(instance, store)).cloned().collect();
        let suspects = unowned.iter().map(|instance| instance.provider_id.clone()).collect();
        self.orphans =
            unowned.into_iter().filter(|instance| self.suspects.contains(&instance.provider_id)).collect();
        self.suspects = suspects;

        let alive: BTreeSet<_> = alive().map(|instance| instance.provider_id.as_str()).collect();
        self.lost = (store.claims())
            .filter(|claim| may_be_lost(claim, store) && now >= claim::launched_by(claim) + VISIBILITY_DELAY)
            .filter_map(|claim| claim.provider_id().filter(|id| !alive.contains(id)).map(SmolStr::from))
            .collect();
    }
}

fn is_orphan(instance: &Instance, store: &Store) -> bool {
    let launching = instance
        .claim
        .as_ref()
        .and_then(|name| store.claim(name))
        .is_some_and(|claim| claim.provider_id().is_none());
    !launching
        && store.claim_with_id(&instance.provider_id).is_none()
        && !store.has_malformed(Kind::NodeClaim)
}

/// A Ready Node is better evidence of a live instance than a list is of a dead one.
fn may_be_lost(claim: &NodeClaim, store: &Store) -> bool {
    claim.status.conditions.is_true(REGISTERED)
        && !store.is_deleting(claim)
        && store.node_of(claim).is_none_or(|node| !node.is_ready())
}

pub(super) fn tidy(cx: &mut Context) -> Step {
    if cx.outcome.is_some() {
        return Step::WaitUntil(cx.now + TIDY_INTERVAL);
    }
    cx.outbox.forget_old_events(cx.now);
    Step::cloud(CloudRequest::Tidy)
}
