//! What is kept and noticed only for metrics and events. No decision reads any of it.

mod conditions;
mod inventory;
mod starts;

use std::collections::BTreeMap;

use kerf_api::DisruptionReason;
use kerf_api::names::condition::DISRUPTION_REASON;
use kerf_api::objects::{Node, Object};
use kerf_model::{SmolStr, label};

pub(crate) use self::inventory::take_inventory;
pub(super) use self::starts::note_plan;
use super::Context;
use crate::contract::{Departure, Effect, PodStart, Report};
use crate::store::{Change, Name, Store};

#[derive(Default)]
pub(crate) struct Telemetry {
    starts: BTreeMap<Name, PodStart>,
    /// By reason.
    refused_pods: BTreeMap<&'static str, usize>,
    pub eligible_nodes: BTreeMap<DisruptionReason, usize>,
    /// By claim: why this process deleted it.
    departures: BTreeMap<SmolStr, &'static str>,
}

/// `live` is false for what the first lists brought, which happened at some earlier time.
pub(crate) fn observe(change: &Change, live: bool, cx: &mut Context) {
    match change.old.as_ref().filter(|_| change.new.is_none()) {
        Some(Object::Pod(pod)) => drop(cx.shared.telemetry.starts.remove(&Name::of(&pod.meta))),
        Some(gone) => {
            if let Object::NodeClaim(claim) = gone {
                cx.shared.telemetry.departures.remove(claim.name());
            }
            conditions::note_gone(gone, cx);
        }
        None => {}
    }
    match &change.new {
        Some(Object::Pod(pod)) => starts::observe(pod, cx),
        Some(new) if live => conditions::note_change(change.old.as_ref(), new, cx),
        _ => {}
    }
}

impl Telemetry {
    /// Takes note of an effect of a request that succeeded.
    pub fn note(&mut self, effect: &Effect, store: &Store) {
        if let Effect::Report(Report::Disrupted { claim, reason, .. }) = effect
            && store.claim(&claim.name).is_some()
        {
            self.departures.insert(claim.name.clone(), reason);
        }
    }

    pub fn departure(&self, node: &Node, store: &Store) -> Departure {
        let claim = store.claim_of(node);
        let condition = claim.and_then(|claim| claim.status.conditions.get(DISRUPTION_REASON));
        let reason = match (claim.and_then(|claim| self.departures.get(claim.name())), condition) {
            (Some(reason), _) => SmolStr::new_static(reason),
            (None, Some(condition)) => condition.reason.to_lowercase().into(),
            (None, None) => SmolStr::new_static("deleted"),
        };
        Departure {
            pool: node.label(label::NODE_POOL).unwrap_or_default().into(),
            reason,
            drain_reason: condition.map_or("Forceful Termination", |condition| &condition.reason).into(),
        }
    }
}
