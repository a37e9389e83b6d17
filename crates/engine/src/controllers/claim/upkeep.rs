//! Keeps the status of an initialized claim current.

use jiff::{SignedDuration, Timestamp};
use kerf_api::ConditionStatus::{False, True};
use kerf_api::NodeClaim;
use kerf_api::names::condition::{CONSISTENT_STATE_FOUND, CONSOLIDATABLE, INITIALIZED};
use kerf_api::objects::Node;

use crate::contract::Event;
use crate::controllers::{Context, Shared, Step, writes};
use crate::store::{Store, reference};
use crate::time::after;

/// A busy node's pod events are written no more often than this.
const STAMP_INTERVAL: SignedDuration = SignedDuration::from_secs(10);

pub(super) fn reconcile(claim: &NodeClaim, cx: &mut Context) -> Step {
    let Some(node) = cx.store.node_of(claim) else { return Step::Idle };
    let stamped = claim.status.last_pod_event_time;
    let unstamped = (cx.shared.last_pod_event.get(&node.meta.name))
        .filter(|time| stamped.is_none_or(|stamped| time.as_second() > stamped.as_second()))
        .map(|&time| kerf_api::whole_seconds(time));
    let stamp_at = unstamped.map(|_| stamped.map_or(cx.now, |stamped| after(stamped, STAMP_INTERVAL)));
    let settles_at = settles_at(claim, cx.store, cx.shared);
    let wait = Step::wait_for(stamp_at.into_iter().chain(settles_at).filter(|&time| cx.now < time));

    let stamp_now = stamp_at.is_some_and(|time| time <= cx.now);
    let consolidatable = settles_at.is_some_and(|time| time <= cx.now);
    let shortfall = shortfall(claim, node);
    let conditions = &claim.status.conditions;
    // This runs for every change of every pod, and nearly always has nothing to write.
    if !stamp_now
        && conditions.is_true(CONSOLIDATABLE) == consolidatable
        && conditions.status(CONSISTENT_STATE_FOUND) == shortfall.is_none().into()
    {
        return wait;
    }

    let mut wanted = claim.clone();
    if stamp_now {
        wanted.status.last_pod_event_time = unstamped;
    }
    if consolidatable {
        wanted.set_condition(CONSOLIDATABLE, True, "", "", cx.now);
    } else {
        wanted.status.conditions.remove(CONSOLIDATABLE);
    }
    if let Some(message) = &shortfall {
        cx.event(Event::warning(reference(claim), "FailedConsistencyCheck", message));
        wanted.set_condition(CONSISTENT_STATE_FOUND, False, "ConsistencyCheckFailed", message, cx.now);
    } else {
        wanted.set_condition(CONSISTENT_STATE_FOUND, True, "", "", cx.now);
    }
    writes::status(claim, &wanted).unwrap_or(wait)
}

/// When the claim's `consolidateAfter` runs out, if it ever does.
pub(in crate::controllers) fn settles_at(
    claim: &NodeClaim,
    store: &Store,
    shared: &Shared,
) -> Option<Timestamp> {
    let pool = store.pool_of(claim).filter(|pool| !pool.is_static())?;
    let seen = store.node_of(claim).and_then(|node| shared.last_pod_event.get(&node.meta.name)).copied();
    let initialized =
        claim.status.conditions.get(INITIALIZED).map(|initialized| initialized.last_transition_time);
    let since = seen.max(claim.status.last_pod_event_time).or(initialized).unwrap_or(claim.created());
    since.checked_add(pool.spec.disruption.consolidate_after.get()?).ok()
}

/// A requested resource of which the Node has under nine tenths of what its launch promised.
fn shortfall(claim: &NodeClaim, node: &Node) -> Option<String> {
    claim.spec.resources.requests.keys().find_map(|name| {
        let promised = claim.status.capacity.get(name)?;
        let amount = kerf_model::resource::amount(name, promised.as_str().parse().ok()?);
        let found = node.capacity.get(name);
        (found < amount - amount / 10).then(|| {
            format!(
                "the Node has {} of {name} where {promised} was expected",
                kerf_model::resource::quantity(name, found)
            )
        })
    })
}
