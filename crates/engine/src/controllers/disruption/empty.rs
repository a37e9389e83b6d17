//! Starts the removal of nodes that have stayed empty.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use kerf_api::DisruptionReason::Empty;
use kerf_api::{Kind, NodeClaim};
use kerf_model::{SmolStr, label};

use super::{BLOCKED_INTERVAL, Blocker, Removal, budget, candidate, is_being_replaced, tell};
use crate::contract::Measure;
use crate::controllers::{Context, Key, Shared};
use crate::store::Store;

/// A node must be seen empty for this long before it is tainted. With the time that the taint takes
/// to settle, that is the 15 seconds that Karpenter waits.
const CONFIRMATION: SignedDuration = SignedDuration::from_secs(10);
/// The fleet is looked over no more often than this, however much changes.
const SCAN_INTERVAL: SignedDuration = SignedDuration::from_secs(2);
/// A fleet of thousands waits longer, so that scans take a constant share of the time.
const SCAN_INTERVAL_PER_NODE: SignedDuration = SignedDuration::from_millis(2);

#[derive(Default)]
pub(super) struct Empties {
    pub has_changed: bool,
    last_scan: Option<Timestamp>,
    /// When to look again if nothing changes.
    next_scan: Option<Timestamp>,
    /// By claim.
    removable_since: BTreeMap<SmolStr, Timestamp>,
}

impl Empties {
    /// Returns when to be called again.
    pub fn scan(&mut self, cx: &mut Context) -> Option<Timestamp> {
        let interval =
            SCAN_INTERVAL.max(SCAN_INTERVAL_PER_NODE * cx.store.count(Kind::NodeClaim).min(10_000) as i32);
        let after_change = self.has_changed.then(|| self.last_scan.map_or(cx.now, |last| last + interval));
        let due = after_change.into_iter().chain(self.next_scan).min();
        if due.is_none_or(|due| cx.now < due) {
            return due;
        }
        (self.has_changed, self.last_scan) = (false, Some(cx.now));

        let (earlier, now) = (std::mem::take(&mut self.removable_since), cx.now);
        let since = |name: &str| earlier.get(name).copied().unwrap_or(now);
        let (mut looks, mut pools) = (Vec::new(), Vec::new());
        for (claim, verdict) in judge(cx.store, cx.shared, now, |name| since(name) + CONFIRMATION <= now) {
            let name = SmolStr::from(claim.name());
            if matches!(verdict, Err(Blocker::Unconfirmed | Blocker::Budget(_))) {
                self.removable_since.insert(name.clone(), since(&name));
            }
            match verdict {
                Ok(()) => {
                    let why = "it runs no pods but those of DaemonSets".into();
                    cx.shared.removals.insert(name.clone(), Removal::new(Empty, why, now));
                    cx.wake(Key::Remove(name));
                    pools.extend(claim.label(label::NODE_POOL).map(SmolStr::from));
                }
                Err(Blocker::Unconfirmed) => looks.push(since(&name) + CONFIRMATION),
                Err(blocker) if blocker.is_protection() => {
                    looks.push(now + BLOCKED_INTERVAL);
                    tell(&name, "DisruptionBlocked", &format!("The node is empty, but {blocker}"), cx);
                }
                Err(_) => {}
            }
        }
        cx.shared.telemetry.eligible_nodes.insert(Empty, self.removable_since.len() + pools.len());
        if !pools.is_empty() {
            cx.measure(Measure::Decision { reason: Empty, replaces: false, pools });
        }
        self.next_scan = looks.into_iter().min();
        self.next_scan
    }
}

/// For each claim that is not already on its way out: whether its removal as empty may start now.
pub(super) fn judge<'a>(
    store: &'a Store,
    shared: &Shared,
    now: Timestamp,
    is_confirmed: impl Fn(&str) -> bool,
) -> Vec<(&'a NodeClaim, Result<(), Blocker>)> {
    let mut allowances = BTreeMap::new();
    let mut verdict = |claim: &NodeClaim| {
        let pool = candidate::check(claim, Empty, store, shared, now)?;
        if !is_confirmed(claim.name()) {
            return Err(Blocker::Unconfirmed);
        }
        let allowance = allowances
            .entry(pool.name())
            .or_insert_with(|| budget::allowance(pool, Empty, store, shared, now));
        allowance.take_one().map_err(Blocker::Budget)
    };
    (store.claims())
        .filter(|claim| !store.is_leaving(claim) && !is_being_replaced(claim.name(), shared))
        .map(|claim| (&**claim, verdict(claim)))
        .collect()
}
