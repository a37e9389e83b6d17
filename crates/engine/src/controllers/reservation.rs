//! Follows what becomes of reserved instances. When a reservation ends, its instances either run on as
//! on-demand ones, or are taken back.

use kerf_api::{NodeClaim, Object};
use kerf_model::{CapacityType, SmolStr, label};
use serde_json::{Map, Value, json};

use super::claim::{self, VISIBILITY_DELAY};
use super::{Context, Key, Step, nodes, writes};
use crate::contract::{Event, Tenure};
use crate::store::{Change, reference};
use crate::time::after;

fn says_reserved(capacity_type: Option<&str>) -> bool {
    capacity_type == Some(CapacityType::Reserved.as_str())
}

/// A capacity block's timer is set for months ahead, and must go with its claim.
pub(super) fn route(change: &Change, cx: &mut Context) {
    if let (Some(Object::NodeClaim(claim)), None) = (&change.old, &change.new) {
        cx.wake(Key::Reservation(claim.name().into()));
    }
}

/// To be called with each new list of instances.
pub(super) fn wake_all(cx: &mut Context) {
    let store = cx.store;
    let reserved = store.claims().filter(|claim| says_reserved(claim.label(label::CAPACITY_TYPE)));
    reserved.for_each(|claim| cx.wake(Key::Reservation(claim.name().into())));
}

pub(super) fn reconcile(name: &SmolStr, cx: &mut Context) -> Step {
    let is_reserved = |claim: &NodeClaim| says_reserved(claim.label(label::CAPACITY_TYPE));
    let Some(claim) = cx.store.claim(name).filter(|claim| is_reserved(claim) && !cx.store.is_deleting(claim))
    else {
        return Step::Idle;
    };
    let Some((instance, listed)) = cx.shared.drift.listing_of(claim) else { return Step::Idle };
    match instance.tenure {
        Tenure::Until(time) if cx.now < time => Step::WaitUntil(time),
        Tenure::Until(_) => {
            let message = "its reservation is about to end, and to take its instance with it";
            let event = Event::warning(reference(claim), "ReservationEnding", message);
            claim::remove(claim, "reservation_ending", message.into(), cx).then_event(event)
        }
        // The cloud may show a new instance before it shows its reservation.
        Tenure::OnDemand { void_labels } if listed >= after(claim::launched_by(claim), VISIBILITY_DELAY) => {
            relabel(claim, void_labels, cx)
        }
        Tenure::OnDemand { .. } | Tenure::AsLaunched => Step::Idle,
    }
}

/// The Node goes first, since it is the claim's label that brings a restarted kerf back here. A Node
/// that is not registered has the label from its user data, and gets the claim's when it is.
fn relabel(claim: &NodeClaim, void_labels: &[&str], cx: &Context) -> Step {
    let mut labels: Map<_, _> = void_labels.iter().map(|&key| (key.to_owned(), Value::Null)).collect();
    labels.insert(label::CAPACITY_TYPE.into(), CapacityType::OnDemand.as_str().into());
    let patch = json!({"metadata": {"labels": labels}});
    let node = cx.store.node_of(claim);
    match node.filter(|node| nodes::is_registered(node) && says_reserved(node.label(label::CAPACITY_TYPE))) {
        Some(node) => writes::patch(node, patch),
        None => {
            let message = "its reservation has ended, and its instance runs on as an on-demand one";
            writes::patch(claim, patch).then_event(Event::normal(
                reference(claim),
                "ReservationEnded",
                message,
            ))
        }
    }
}
