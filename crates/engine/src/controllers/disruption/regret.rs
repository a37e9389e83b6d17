//! Notices when a consolidation only leads to a launch for the pods that it moved.
//!
//! That happens when kube-scheduler knows a rule that kerf does not, or is not steered. The nodes of
//! the next try would be new ones, so it is the pool that must back off.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use kerf_model::{ShapeDigest, SmolStr};

use super::Blocker;
use crate::time::Backoff;

/// A launch this soon after a drain began is put down to it.
const BLAME: SignedDuration = SignedDuration::from_secs(90);
/// The pause after a first regret. Each further one in a row quadruples it.
const PAUSE: Backoff = Backoff { first: SignedDuration::from_mins(1), most: SignedDuration::from_hours(24) };

/// By pool.
#[derive(Default)]
pub(crate) struct Regrets(BTreeMap<SmolStr, Record>);

#[derive(Default)]
struct Record {
    /// What the pool's recent drains moved, each with when the last of them began.
    moved: BTreeMap<ShapeDigest, Timestamp>,
    in_a_row: u32,
    paused_until: Timestamp,
}

impl Regrets {
    pub(super) fn note_drain(
        &mut self,
        pool: &str,
        shapes: impl Iterator<Item = ShapeDigest>,
        now: Timestamp,
    ) {
        let record = self.0.entry(pool.into()).or_default();
        if record.moved.values().max().is_some_and(|&last| last + BLAME <= now) {
            record.in_a_row = 0;
        }
        record.moved.retain(|_, time| now < *time + BLAME);
        record.moved.extend(shapes.map(|shape| (shape, now)));
    }

    /// `shapes` are those of all pods that one provisioning pass has launched for.
    pub fn note_launches(&mut self, shapes: impl Iterator<Item = ShapeDigest> + Clone, now: Timestamp) {
        for record in self.0.values_mut() {
            let was_moved = |shape| record.moved.get(&shape).is_some_and(|&time| now < time + BLAME);
            if shapes.clone().next().is_some() && shapes.clone().all(was_moved) {
                record.moved.clear();
                record.paused_until = now + PAUSE.after(2 * record.in_a_row);
                record.in_a_row += 1;
            }
        }
    }

    pub(super) fn check(&self, pool: &str, now: Timestamp) -> Result<(), Blocker> {
        match self.0.get(pool).filter(|record| now < record.paused_until) {
            Some(record) => Err(Blocker::Resting {
                until: record.paused_until,
                why: format!("pods that were moved in NodePool {pool} then needed a new node"),
            }),
            None => Ok(()),
        }
    }

    pub(super) fn retain(&mut self, keep: impl Fn(&str) -> bool) {
        self.0.retain(|pool, _| keep(pool));
    }
}
