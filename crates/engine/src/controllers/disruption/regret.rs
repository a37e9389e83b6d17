//! Notices when a consolidation only leads to a launch for the pods that it moved.
//!
//! That happens when kube-scheduler knows a rule that kerf does not, or is not steered. The nodes of
//! the next try would be new ones, so it is the pool that must back off.

use std::collections::{BTreeMap, VecDeque};

use jiff::{SignedDuration, Timestamp};
use kerf_model::{ShapeDigest, SmolStr, resource};

use super::Blocker;
use crate::store::Store;
use crate::time::Backoff;

/// A launch this soon after a drain began is put down to it.
const BLAME: SignedDuration = SignedDuration::from_secs(90);
/// The pause after a first regret. Each further one in a row, or at the same [`Size`], quadruples it.
const PAUSE: Backoff = Backoff { first: SignedDuration::from_mins(1), most: SignedDuration::from_hours(24) };
/// How many sizes are kept: enough for a loop with four regrets in it to reach the longest pause.
const MOST_SIZES: usize = 24;
/// Sizes are forgotten this long after a pause. A loop may wait out `consolidateAfter` several times in each round.
const MEMORY: SignedDuration = SignedDuration::from_hours(6);

/// By pool.
#[derive(Default)]
pub(crate) struct Regrets(BTreeMap<SmolStr, Record>);

#[derive(Default)]
struct Record {
    /// What the pool's recent drains moved, each with when the last of them began.
    moved: BTreeMap<ShapeDigest, Timestamp>,
    in_a_row: u32,
    /// At the last regrets, newest first.
    sizes: VecDeque<Size>,
    paused_until: Timestamp,
}

/// Tells a pool that goes round in circles from one that gets somewhere between its regrets. Drains that go well
/// do not: they can be what leads back to the one that fails. Types and prices are left out, since EC2 varies them.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct Size {
    nodes: usize,
    cpu: i64,
}

impl Size {
    fn of(pool: &str, store: &Store) -> Self {
        let claims = store.pool(pool).into_iter().flat_map(|pool| store.claims_of(pool));
        let nodes = claims.filter(|claim| !store.is_leaving(claim)).filter_map(|claim| store.node_of(claim));
        nodes.fold(Self::default(), |size, node| Self {
            nodes: size.nodes + 1,
            cpu: size.cpu.saturating_add(node.capacity.get(resource::CPU)),
        })
    }
}

impl Record {
    fn regret(&mut self, size: Size, now: Timestamp) {
        if self.paused_until + MEMORY <= now {
            self.sizes.clear();
        }
        let rounds = self.sizes.iter().filter(|&&earlier| earlier == size).count() as u32;
        self.paused_until = now + PAUSE.after(2 * self.in_a_row.max(rounds));
        self.in_a_row += 1;
        self.sizes.truncate(MOST_SIZES - 1);
        self.sizes.push_front(size);
        self.moved.clear();
    }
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
    pub fn note_launches(
        &mut self,
        shapes: impl Iterator<Item = ShapeDigest> + Clone,
        store: &Store,
        now: Timestamp,
    ) {
        for (pool, record) in &mut self.0 {
            let was_moved = |shape| record.moved.get(&shape).is_some_and(|&time| now < time + BLAME);
            if shapes.clone().next().is_some() && shapes.clone().all(was_moved) {
                record.regret(Size::of(pool, store), now);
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

#[cfg(test)]
mod tests {
    use super::*;

    /// In minutes, for regrets that come at these numbers of nodes, `gap` after each pause, with good drains between.
    fn pauses(nodes: impl IntoIterator<Item = usize>, gap: SignedDuration) -> Vec<i64> {
        let mut record = Record::default();
        let pause = |nodes| {
            let now = record.paused_until + gap;
            record.in_a_row = 0;
            record.regret(Size { nodes, cpu: 8 }, now);
            record.paused_until.duration_since(now).as_mins()
        };
        nodes.into_iter().map(pause).collect()
    }

    #[test]
    fn only_a_pool_that_comes_back_to_a_size_pauses_for_longer() {
        let hour = SignedDuration::from_hours(1);
        assert_eq!(pauses([3; 8], hour), [1, 4, 16, 64, 256, 1024, 1440, 1440]);
        assert_eq!(pauses([3, 4, 3, 4, 3, 4], hour), [1, 1, 4, 4, 16, 16]);
        assert_eq!(pauses([3, 4, 5, 6].repeat(7), hour).last(), Some(&1440));
        assert_eq!(pauses([9, 8, 7, 6], hour), [1; 4]);
        assert_eq!(pauses([3; 4], MEMORY), [1; 4]);
    }
}
