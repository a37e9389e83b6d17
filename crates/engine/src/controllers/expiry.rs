//! Deletes a claim when its `expireAfter` has run out, and says when its pool wants it replaced earlier.

use jiff::{SignedDuration, Timestamp};
use kerf_api::objects::Object;
use kerf_api::{Duration, NodeClaim, NodePool};
use kerf_model::SmolStr;

use super::{Context, Key, Step, claim};
use crate::contract::Event;
use crate::store::{Change, Store, reference};

/// On a NodePool: how long before a node expires its replacement may begin.
const REPLACE_BEFORE: &str = "kerf.dev/replace-before-expiry";
/// However long that is, a node is left alone for this long, or for half its life if that is less.
const LEAST_LIFE: SignedDuration = SignedDuration::from_mins(10);

pub(super) fn route(change: &Change, cx: &mut Context) {
    let store = cx.store;
    match (&change.old, &change.new) {
        (_, Some(Object::NodeClaim(claim))) | (Some(Object::NodeClaim(claim)), None) => {
            cx.wake(Key::Expire(claim.name().into()));
        }
        (old, Some(Object::NodePool(new))) if store.pool(new.name()).is_some() => {
            let is_same = |old: &NodePool| {
                old.annotation(REPLACE_BEFORE) == new.annotation(REPLACE_BEFORE)
                    && old.spec.template.spec.expire_after == new.spec.template.spec.expire_after
            };
            if !matches!(old, Some(Object::NodePool(old)) if is_same(old)) {
                store.claims_of(new).for_each(|claim| cx.wake(Key::Expire(claim.name().into())));
                if let Some(message) = complaint(new) {
                    cx.event(Event::warning(reference(new), "InvalidReplaceBeforeExpiry", message));
                }
            }
        }
        _ => {}
    }
}

pub(super) fn reconcile(name: &SmolStr, cx: &mut Context) -> Step {
    let Some(claim) = cx.store.claim(name).filter(|claim| !cx.store.is_deleting(claim)) else {
        return Step::Idle;
    };
    let Some((life, expires_at)) = claim.spec.expire_after.get().zip(expires_at(claim)) else {
        return Step::Idle;
    };
    if cx.now >= expires_at {
        return claim::remove(claim, "expired", format!("it has reached its expireAfter of {life:#}"), cx);
    }
    let mut early_at = due_early_at(claim, cx.store);
    if early_at.take_if(|time| *time <= cx.now).is_some() {
        cx.shared.fleet_is_unscanned = true;
        cx.wake(Key::Disrupt);
    }
    Step::WaitUntil(early_at.unwrap_or(expires_at))
}

pub(super) fn expires_at(claim: &NodeClaim) -> Option<Timestamp> {
    claim.created().checked_add(claim.spec.expire_after.get()?).ok()
}

/// Whether the claim's pool wants it replaced now, within budgets, ahead of its `expireAfter`.
pub(super) fn is_due_early(claim: &NodeClaim, store: &Store, now: Timestamp) -> bool {
    due_early_at(claim, store).is_some_and(|time| time <= now)
}

fn due_early_at(claim: &NodeClaim, store: &Store) -> Option<Timestamp> {
    let notice = parse_notice(store.pool_of(claim)?.annotation(REPLACE_BEFORE)?)?;
    claim.created().checked_add(age_when_due(claim.spec.expire_after.get()?, notice)).ok()
}

fn parse_notice(text: &str) -> Option<SignedDuration> {
    text.parse::<Duration>().ok().map(|notice| notice.get()).filter(|notice| !notice.is_negative())
}

/// A replacement that was due as soon as it was ready would keep the pool rolling for ever.
fn age_when_due(life: SignedDuration, notice: SignedDuration) -> SignedDuration {
    if notice >= life { life / 2 } else { (life - notice).max(LEAST_LIFE.min(life / 2)) }
}

fn complaint(pool: &NodePool) -> Option<String> {
    let text = pool.annotation(REPLACE_BEFORE)?;
    let Some(notice) = parse_notice(text) else {
        return Some(format!("{REPLACE_BEFORE}: {text:?} is ignored; write a duration such as 24h or 90m"));
    };
    let life = pool.spec.template.spec.expire_after.get()?;
    let age = age_when_due(life, notice);
    (age != life - notice).then(|| {
        format!(
            "{REPLACE_BEFORE}: {text:?} leaves too little of an expireAfter of {life:#}, so nodes are \
             replaced at an age of {age:#}"
        )
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_notice_makes_a_new_node_due() {
        let minutes = SignedDuration::from_mins;
        for (life, notice, age) in
            [(60, 0, 60), (60, 45, 15), (60, 59, 10), (60, 60, 30), (60, 600, 30), (4, 3, 2)]
        {
            assert_eq!(age_when_due(minutes(life), minutes(notice)), minutes(age), "{life} {notice}");
        }
    }
}
