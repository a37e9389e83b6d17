//! Deletes a replacement that never came up, once the move that it was for is over.

use jiff::{SignedDuration, Timestamp};
use kerf_api::NodeClaim;
use kerf_api::names::condition::INITIALIZED;

use super::action;
use crate::controllers::{Context, Step, claim, pods};
use crate::time::after;

const GRACE: SignedDuration = SignedDuration::from_mins(2);

pub(super) fn delete_if_unwanted(claim: &NodeClaim, cx: &mut Context) -> Option<Step> {
    let is_overdue = overdue_at(claim, cx).is_some_and(|time| time <= cx.now);
    if (is_overdue || cx.shared.moves.discards.contains(claim.name())) && is_unwanted(claim, cx) {
        let why = "the move that it was for was called off".into();
        return Some(claim::remove(claim, "replacement_abandoned", why, cx));
    }
    cx.shared.moves.discards.remove(claim.name());
    None
}

pub(super) fn next_look(claim: &NodeClaim, cx: &Context) -> Option<Timestamp> {
    overdue_at(claim, cx).map(|time| if cx.now < time { time } else { cx.now + GRACE })
}

/// When to give up on a replacement that is not up, should its action have ended with a restart or with its
/// sources. An action that lives gives up first.
fn overdue_at(claim: &NodeClaim, cx: &Context) -> Option<Timestamp> {
    claim.annotation(action::REPLACEMENT).filter(|_| !claim.status.conditions.is_true(INITIALIZED))?;
    // A process that has just started does not know yet which pods count on it.
    Some(after(claim.created(), action::LAUNCH_TIMEOUT).max(cx.shared.started) + GRACE)
}

/// A replacement that is not up yet, and that no pod has come to count on. A static pool sheds its own.
fn is_unwanted(claim: &NodeClaim, cx: &Context) -> bool {
    let mut pods = cx.store.pods_of(claim);
    !claim.status.conditions.is_true(INITIALIZED)
        && !cx.store.pool_of(claim).is_some_and(|pool| pool.is_static())
        && !cx.shared.expected.contains_key(claim.name())
        && !pods.any(|pod| pods::is_reschedulable(pod))
}
