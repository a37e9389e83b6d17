//! The actions under way, as other controllers must know them.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};
use kerf_api::DisruptionReason;
use kerf_api::objects::{Node, Pod};
use kerf_model::{ShapeDigest, SmolStr};

use super::Blocker;
use super::action::Action;
use super::regret::Regrets;
use crate::controllers::steering;
use crate::store::Store;
use crate::time::Backoff;

/// How long a node is left alone after its first failed move. Each further failure quadruples it.
const REST: Backoff = Backoff { first: SignedDuration::from_secs(15), most: SignedDuration::from_hours(24) };
/// The same for a node that the solver could not empty, which has cost nothing.
const PASS_OVER: SignedDuration = SignedDuration::from_mins(1);
/// Failures are forgotten this long after a rest.
const MEMORY: SignedDuration = SignedDuration::from_hours(1);

/// Claims are named throughout.
#[derive(Default)]
pub(crate) struct Moves {
    /// Oldest first.
    pub(super) actions: Vec<Action>,
    pub(super) started: u64,
    /// When a node of any action last began to drain.
    pub(super) last_drain: Timestamp,
    /// The nodes that the wave under way sends pods to, or keeps them off.
    pub landings: BTreeMap<SmolStr, Landing>,
    /// The Nodes that it sends pods to, those without a claim too, but for any that only tolerant pods could enter.
    pub(super) destinations: BTreeSet<SmolStr>,
    /// Nodes that the last survey would remove next.
    pub later: BTreeSet<SmolStr>,
    /// Nodes that new pods should avoid, so that they empty by themselves.
    pub fading: BTreeSet<SmolStr>,
    /// Replacements that never became Ready, to be deleted.
    pub(super) discards: BTreeSet<SmolStr>,
    /// By pool: actions in a row whose replacements were of no use.
    pub(super) duds: BTreeMap<SmolStr, u32>,
    /// By pool: a halt that is not on the pool yet.
    pub(super) halts: BTreeMap<SmolStr, String>,
    /// Claims whose taint had settled before they were deleted, until their drains take note.
    pub settled: BTreeSet<SmolStr>,
    pub regrets: Regrets,
    rests: BTreeMap<SmolStr, Rest>,
}

pub(crate) struct Landing {
    /// How many pods of each arriving shape the node will then hold.
    pub pods: BTreeMap<ShapeDigest, u32>,
    /// The node is gated, until then at the latest.
    pub gated_until: Option<Timestamp>,
}

struct Rest {
    until: Timestamp,
    why: String,
    failures: u32,
}

impl Moves {
    /// Whether it waits for its turn to be drained.
    pub fn is_source(&self, claim: &str) -> bool {
        self.action_of(claim).is_some()
    }

    pub fn replaces_for_drift(&self, claim: &str) -> bool {
        self.action_of(claim).is_some_and(|action| action.reason == DisruptionReason::Drifted)
    }

    fn action_of(&self, claim: &str) -> Option<&Action> {
        self.actions.iter().find(|action| action.sources.iter().any(|source| source == claim))
    }

    /// Whether it is a source, and its action has a place for each of these pods.
    pub(super) fn has_planned_for<'a>(&self, claim: &str, mut pods: impl Iterator<Item = &'a Pod>) -> bool {
        self.action_of(claim)
            .is_some_and(|action| pods.all(|pod| action.destinations.contains_key(&pod.meta.uid)))
    }

    /// Whether the nodes that the wave under way sends pods to can all still take them.
    pub(super) fn are_destinations_up(&self, store: &Store) -> bool {
        let mut claims = self.landings.iter().filter(|(_, landing)| !landing.pods.is_empty());
        claims.all(|(name, _)| {
            let claim = store.claim(name).filter(|claim| !store.is_leaving(claim));
            claim.and_then(|claim| store.node_of(claim)).is_some_and(|node| node.is_ready())
        }) && self.destinations.iter().all(|name| is_open(name, store))
    }

    /// Whether an action means to send pods to it.
    pub fn awaits_pods(&self, claim: &str) -> bool {
        self.landings.get(claim).is_some_and(|landing| !landing.pods.is_empty())
            || self.actions.iter().any(|action| action.targets.contains(claim))
    }

    pub fn is_landing(&self) -> bool {
        !self.landings.is_empty()
    }

    pub(super) fn check_rested(&self, claim: &str, now: Timestamp) -> Result<(), Blocker> {
        match self.rests.get(claim).filter(|rest| now < rest.until) {
            Some(rest) => Err(Blocker::Resting { until: rest.until, why: rest.why.clone() }),
            None => Ok(()),
        }
    }

    pub(super) fn back_off(&mut self, claim: &SmolStr, why: String, now: Timestamp) {
        let failures = self.rests.get(claim).map_or(0, |rest| rest.failures);
        let until = now + REST.after(2 * failures);
        self.rests.insert(claim.clone(), Rest { until, why, failures: failures + 1 });
    }

    pub(super) fn pass_over(&mut self, claim: &SmolStr, why: String, now: Timestamp) {
        let failures = self.rests.get(claim).map_or(0, |rest| rest.failures);
        self.rests.insert(claim.clone(), Rest { until: now + PASS_OVER, why, failures });
    }

    /// For an edit, which may have mended whatever failed.
    pub fn end_rests(&mut self) {
        self.rests.clear();
        self.regrets = Regrets::default();
    }

    pub(super) fn forget_the_gone(&mut self, store: &Store, now: Timestamp) {
        self.rests.retain(|claim, rest| store.claim(claim).is_some() && now < rest.until + MEMORY);
        self.regrets.retain(|pool| store.pool(pool).is_some());
        self.settled.retain(|claim| store.claim(claim).is_some());
        self.duds.retain(|pool, _| store.pool(pool).is_some());
    }
}

pub(super) fn is_open(node: &str, store: &Store) -> bool {
    store.get::<Node>(node).is_some_and(|node| {
        node.is_ready() && (!node.unschedulable || steering::is_cordoned(node)) && !store.is_deleting(node)
    })
}
