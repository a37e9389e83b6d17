//! Acts on what the cloud says of its instances: that it will take one back, or that one is broken.
//!
//! ```text
//! inbox ──┬─► response ─► the claim is deleted ─► provisioning ─► places ─► the drain's holds
//! checks ─┘
//! ```
//!
//! A message is acknowledged only when its effect is on the claim, and doing it twice changes nothing.
//! All that follows is an ordinary termination, which any process can finish, Karpenter too.

mod checks;
mod inbox;
mod places;
mod response;
mod restless;
mod trouble;

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use kerf_api::NodeClaim;
use kerf_api::objects::Object;

pub(super) use self::checks::check_health;
pub(super) use self::inbox::{handle_message, receive};
pub(super) use self::places::{adopt_places, gated_until, has_place};
pub(super) use self::response::respond;
pub(super) use self::restless::withhold_restless_offerings;
pub(super) use self::trouble::show_troubles;
use super::Context;
use crate::contract::{Instance, Notice};
use crate::store::Change;
use crate::time::after;

/// On a claim: when the cloud stops its instance. Karpenter's own termination timestamp would not do,
/// since that has pods deleted past their PodDisruptionBudgets.
const RECLAIM_AT: &str = "kerf.dev/reclaim-at";
/// An instance that is still running this long after its time is taken to have been spared.
const REPRIEVE: SignedDuration = SignedDuration::from_mins(10);

#[derive(Default)]
pub(crate) struct Interruptions {
    pub inbox: inbox::Inbox,
    checks: checks::Checks,
    tasks: response::Tasks,
    pub places: places::Places,
    troubles: trouble::Troubles,
}

pub(super) fn reclaim_at(claim: &NodeClaim) -> Option<Timestamp> {
    claim.annotation(RECLAIM_AT)?.parse().ok()
}

/// Whether its pods will have to go, whatever protects them.
pub(super) fn is_doomed(claim: &NodeClaim, now: Timestamp) -> bool {
    reclaim_at(claim).is_some_and(|time| now < after(time, REPRIEVE))
}

/// Acts on a stopped instance as its message would have had kerf do. Without a queue there is no message, and
/// it is just a node that is not Ready.
pub(super) fn make_up_for_lost_messages(instances: &[Instance], cx: &mut Context) {
    if cx.settings.interruption_queue.is_none() {
        return;
    }
    let store = cx.store;
    for Instance { provider_id, notice, .. } in instances {
        let Some(kind) = *notice else { continue };
        // A Ready Node is better evidence than a list, which may be old.
        let is_down = |claim: &&Arc<NodeClaim>| store.node_of(claim).is_none_or(|node| !node.is_ready());
        if let Some(claim) = store.claim_with_id(provider_id).filter(is_down)
            && (reclaim_at(claim).is_none() || !store.is_deleting(claim))
        {
            let instance = provider_id.rsplit('/').next().unwrap_or_default().into();
            response::assign(claim, Notice { instance, kind, at: cx.asked }, None, cx);
        }
    }
}

pub(super) fn route(change: &Change, cx: &mut Context) {
    inbox::route(change, cx);
    let claim = match &change.new {
        Some(Object::NodeClaim(claim)) => Some(claim),
        Some(Object::Node(node)) => cx.store.claim_of(node),
        _ => None,
    };
    if let Some(claim) = claim {
        places::wake_sources(claim.name(), cx);
    }
}
