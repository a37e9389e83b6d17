//! Notices when a consolidation only leads to a launch for the pods that it moved.
//!
//! That happens when kube-scheduler knows a rule that kerf does not, or is not steered. The nodes of
//! the next try would be new ones, so it is the pool that must back off.

use std::cell::LazyCell;
use std::collections::{BTreeMap, BTreeSet, VecDeque};

use jiff::{SignedDuration, Timestamp};
use kerf_api::objects::Node;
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
/// Sizes are forgotten this long after a pause. A loop may have to wait for a budget's daily window.
const MEMORY: SignedDuration = SignedDuration::from_hours(24);

/// By pool.
#[derive(Default)]
pub(crate) struct Regrets(BTreeMap<SmolStr, Record>);

#[derive(Default)]
struct Record {
    /// What the pool's recent drains moved.
    moved: BTreeMap<ShapeDigest, Drains>,
    in_a_row: u32,
    /// At the last regrets that no rise in demand explains, newest first.
    sizes: VecDeque<Size>,
    paused_until: Timestamp,
}

/// Those that moved pods of one shape.
#[derive(Default)]
struct Drains {
    claims: BTreeSet<SmolStr>,
    last_began: Timestamp,
    /// How many pods of the shape the cluster had then.
    pods: usize,
}

/// Under steady demand, it tells a pool that goes round in circles from one that gets somewhere. Drains that go
/// well do not: they can be what leads back to the one that fails. It has no types or prices, which EC2 varies.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct Size {
    nodes: usize,
    cpu: i64,
}

impl Regrets {
    /// Each drain is of a claim in a pool, and moves pods of some shapes.
    pub(super) fn note_drains<'a>(
        &mut self,
        drains: impl Iterator<Item = (&'a str, &'a SmolStr, Vec<ShapeDigest>)>,
        store: &Store,
        now: Timestamp,
    ) {
        let counts = LazyCell::new(|| count_pods(store));
        for (pool, claim, shapes) in drains {
            let record = self.0.entry(pool.into()).or_default();
            if !record.moved.is_empty() && !record.moved.values().any(|drains| drains.are_recent(now)) {
                record.in_a_row = 0;
            }
            record.moved.retain(|_, drains| drains.are_recent(now) || drains.go_on(store));
            for shape in shapes {
                let drains = record.moved.entry(shape).or_default();
                drains.claims.retain(|claim| store.claim(claim).is_some());
                drains.claims.insert(claim.clone());
                (drains.last_began, drains.pods) = (now, counts.get(&shape).copied().unwrap_or(0));
            }
        }
    }

    /// `shapes` are those of all pods that one provisioning pass has launched for.
    pub fn note_launches(&mut self, shapes: &BTreeSet<ShapeDigest>, store: &Store, now: Timestamp) {
        let counts = LazyCell::new(|| count_pods(store));
        for (pool, record) in self.0.iter_mut().filter(|_| !shapes.is_empty()) {
            let drains = shapes.iter().map(|shape| {
                let drains = record.moved.get(shape)?;
                (drains.are_recent(now) || drains.go_on(store)).then_some((shape, drains))
            });
            let Some(drains) = drains.collect::<Option<Vec<_>>>() else { continue };
            // A buffer's pods are not counted, and so its refill never passes for steady demand.
            let is_steady = drains
                .iter()
                .all(|(shape, drains)| counts.get(shape).is_some_and(|&pods| pods <= drains.pods));
            if is_steady || drains.iter().all(|(_, drains)| drains.are_recent(now)) {
                record.regret(is_steady.then(|| Size::of(pool, store)), now);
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

impl Record {
    fn regret(&mut self, size: Option<Size>, now: Timestamp) {
        self.moved.clear();
        // Actions that were under way keep draining, and are no new try.
        if now < self.paused_until {
            return;
        } else if self.paused_until + MEMORY <= now {
            self.sizes.clear();
        }
        let rounds = self.sizes.iter().filter(|&&earlier| Some(earlier) == size).count() as u32;
        self.paused_until = now + PAUSE.after(2 * self.in_a_row.max(rounds));
        self.in_a_row += 1;
        size.into_iter().for_each(|size| self.sizes.push_front(size));
        self.sizes.truncate(MOST_SIZES);
    }
}

impl Drains {
    fn are_recent(&self, now: Timestamp) -> bool {
        now < self.last_began + BLAME
    }

    /// Under a PodDisruptionBudget, the pod that finds no room may be evicted long after the first.
    fn go_on(&self, store: &Store) -> bool {
        self.claims.iter().filter_map(|name| store.claim(name)).any(|claim| store.is_leaving(claim))
    }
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

fn count_pods(store: &Store) -> BTreeMap<ShapeDigest, usize> {
    let bound = store.all::<Node>().flat_map(|node| store.shaped_pods_on(&node.meta.name));
    let unbound = store.unbound_pods().map(|pod| (pod, pod.shape.digest()));
    let mut counts = BTreeMap::new();
    for (_, shape) in bound.chain(unbound).filter(|(pod, _)| pod.is_active()) {
        *counts.entry(shape).or_default() += 1;
    }
    counts
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOUR: SignedDuration = SignedDuration::from_hours(1);

    /// In minutes, for regrets that come at these numbers of CPUs, `gap` after each pause, with good drains between.
    fn pauses(cpus: impl IntoIterator<Item = Option<i64>>, gap: SignedDuration) -> Vec<i64> {
        let mut record = Record::default();
        let pause = |cpu: Option<i64>| {
            let now = record.paused_until + gap;
            record.in_a_row = 0;
            record.regret(cpu.map(|cpu| Size { nodes: 3, cpu }), now);
            record.paused_until.duration_since(now).as_mins()
        };
        cpus.into_iter().map(pause).collect()
    }

    #[test]
    fn only_a_pool_that_comes_back_to_a_size_under_steady_demand_pauses_for_longer() {
        assert_eq!(pauses([Some(6); 8], HOUR), [1, 4, 16, 64, 256, 1024, 1440, 1440]);
        assert_eq!(pauses([6, 8, 6, 8, 6, 8].map(Some), HOUR), [1, 1, 4, 4, 16, 16]);
        assert_eq!(pauses([6, 8, 10, 12].map(Some).repeat(7), HOUR).last(), Some(&1440));
        assert_eq!(pauses([12, 10, 8, 6].map(Some), HOUR), [1; 4]);
        assert_eq!(pauses([None; 4], HOUR), [1; 4]);
        assert_eq!(pauses([Some(6); 4], MEMORY), [1; 4]);
    }

    #[test]
    fn a_regret_during_a_pause_changes_nothing() {
        let paused_until = Timestamp::UNIX_EPOCH + HOUR;
        let mut record = Record { paused_until, ..Record::default() };
        record.regret(Some(Size::default()), Timestamp::UNIX_EPOCH);
        assert_eq!((record.paused_until, record.in_a_row, record.sizes.len()), (paused_until, 0, 0));
    }
}
