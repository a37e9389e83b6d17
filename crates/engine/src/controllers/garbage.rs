//! Finds instances without claims, and claims without instances or Nodes.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};
use kerf_api::NodeClaim;
use kerf_api::names::condition::REGISTERED;
use kerf_api::objects::Kind;
use kerf_model::SmolStr;

use super::claim::{self, VISIBILITY_DELAY};
use super::{Context, Step, drift, interruption, nodes, reservation, writes};
use crate::contract::{CloudAnswer, CloudRequest, Instance, InstanceState, Outcome, Report};
use crate::store::{Name, Store};
use crate::time::after;

const INTERVAL: SignedDuration = SignedDuration::from_mins(2);
/// A kubelet registers only as it starts, so a Node that was deleted by force seldom comes back.
const NODELESS_LIMIT: SignedDuration = SignedDuration::from_mins(15);

#[derive(Default)]
pub(super) struct Garbage {
    next_list: Option<Timestamp>,
    /// Instances that had no claim at the last list. One must be found so twice before it is
    /// terminated, in case the watch on claims is behind.
    suspects: BTreeSet<SmolStr>,
    orphans: Vec<Instance>,
    /// By provider ID: since when each registered claim has been found without its Node.
    nodeless_since: BTreeMap<SmolStr, Timestamp>,
    /// By provider ID: claims that have lost their instance or their Node, and which.
    lost: Vec<(SmolStr, &'static str)>,
}

impl Garbage {
    pub fn collect(&mut self, cx: &mut Context) -> Step {
        let is_list =
            |outcome: &mut Outcome| matches!(outcome, Outcome::Cloud(Ok(CloudAnswer::Instances(_))));
        if let Some(Outcome::Cloud(Ok(CloudAnswer::Instances(instances)))) = cx.outcome.take_if(is_list) {
            self.compare(&instances, cx.store, cx.asked, cx.now);
            interruption::make_up_for_lost_messages(&instances, cx);
            drift::note_instances(instances, cx.asked, cx);
            reservation::wake_all(cx);
            self.next_list = Some(cx.now + INTERVAL);
        }
        // Each is tried once; a failure is found again by the next list.
        while let Some(instance) = self.orphans.pop() {
            if is_orphan(&instance, cx.store) {
                let provider_id = instance.provider_id.clone();
                if let Some(step) = cx.store.nodes_with_id(&provider_id).find_map(|node| nodes::hold(node)) {
                    self.orphans
                        .extend(cx.outcome.take().is_none_or(|outcome| outcome.is_ok()).then_some(instance));
                    return step;
                }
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
        while let Some((provider_id, why)) = self.lost.pop() {
            if let Some(claim) =
                cx.store.claim_with_id(&provider_id).filter(|claim| may_be_lost(claim, cx.store))
            {
                return claim::remove(claim, "garbage_collected", why.into(), cx);
            }
        }
        match self.next_list.filter(|&time| cx.now < time) {
            Some(time) => Step::WaitUntil(time),
            None => Step::cloud(CloudRequest::ListInstances),
        }
    }

    fn compare(&mut self, instances: &[Instance], store: &Store, asked: Timestamp, now: Timestamp) {
        let alive = || instances.iter().filter(|instance| instance.state == InstanceState::Alive);
        let unowned: Vec<_> = alive().filter(|instance| is_orphan(instance, store)).cloned().collect();
        let suspects = unowned.iter().map(|instance| instance.provider_id.clone()).collect();
        self.orphans =
            unowned.into_iter().filter(|instance| self.suspects.contains(&instance.provider_id)).collect();
        self.suspects = suspects;

        let alive: BTreeSet<_> = alive().map(|instance| instance.provider_id.as_str()).collect();
        let earlier = std::mem::take(&mut self.nodeless_since);
        for claim in store.claims().filter(|claim| may_be_lost(claim, store)) {
            let Some(id) = claim.provider_id() else { continue };
            if !alive.contains(id) && asked >= after(claim::launched_by(claim), VISIBILITY_DELAY) {
                self.lost.push((id.into(), "its instance is gone"));
            } else if store.node_of(claim).is_none() && store.malformed(Kind::Node).next().is_none() {
                let since = earlier.get(id).copied().unwrap_or(now);
                self.nodeless_since.insert(id.into(), since);
                self.lost.extend((now >= since + NODELESS_LIMIT).then(|| (id.into(), "its Node is gone")));
            }
        }
    }
}

fn is_orphan(instance: &Instance, store: &Store) -> bool {
    let launching = instance
        .claim
        .as_ref()
        .and_then(|name| store.claim(name))
        .is_some_and(|claim| claim.provider_id().is_none());
    // An instance without the tag may belong to any claim that cannot be read.
    let may_own = |claim: &Name| instance.claim.as_ref().is_none_or(|tagged| *tagged == claim.name);
    !launching
        && store.claim_with_id(&instance.provider_id).is_none()
        && !store.malformed(Kind::NodeClaim).any(may_own)
}

/// A Ready Node is better evidence of a live instance than a list is of a dead one.
fn may_be_lost(claim: &NodeClaim, store: &Store) -> bool {
    claim.status.conditions.is_true(REGISTERED)
        && !store.is_deleting(claim)
        && store.node_of(claim).is_none_or(|node| !node.is_ready())
}
