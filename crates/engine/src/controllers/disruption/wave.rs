//! A wave drains together all the nodes whose actions are ready, as far as budgets allow.
//!
//! 1. Its nodes are tainted, and kube-scheduler gets time to see that.
//! 2. Their pods are fitted again to the other Nodes as they really are. A node that fails stays.
//! 3. The destinations are gated, so that each evicted pod's successor lands as planned.
//! 4. The removals take their last look, and delete.
//!
//! One wave runs at a time, so no two count on the same room.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};
use kerf_api::DisruptionReason::Underutilized;
use kerf_model::SmolStr;
use kerf_solver::consolidate::{Advice, Move};

use super::action::{self, Stage};
use super::landing::{self, Watch};
use super::moves::{Landing, Moves};
use super::survey::Question;
use super::{Removal, berths, budget, candidate};
use crate::controllers::{Context, Key, Shared, steering};

/// Bounds the nodes that are gated at once, and the work of one check.
const MOST_SOURCES: usize = 48;
/// A node whose taint cannot be written holds up the others for this long.
const CLOSING_TIMEOUT: SignedDuration = SignedDuration::from_secs(20);
const GATING_TIMEOUT: SignedDuration = SignedDuration::from_secs(5);
const POLL_INTERVAL: SignedDuration = SignedDuration::from_millis(500);

#[derive(Default)]
pub(super) struct Waves {
    sources: Vec<SmolStr>,
    phase: Phase,
    polled: Option<Timestamp>,
}

#[derive(Default)]
enum Phase {
    #[default]
    Idle,
    Closing {
        until: Timestamp,
    },
    /// `cleared` holds, by claim, the UIDs of the pods that have a place.
    Gating {
        until: Timestamp,
        cleared: BTreeMap<SmolStr, BTreeSet<SmolStr>>,
    },
    Landing(Watch),
}

impl Waves {
    /// Returns a question when the wave's nodes are closed.
    pub fn advance(&mut self, cx: &mut Context, looks: &mut Vec<Timestamp>) -> Option<Question> {
        let now = cx.now;
        if matches!(self.phase, Phase::Idle) && cx.shared.moves.actions.is_empty() {
            return None;
        }
        let is_urgent = matches!(self.phase, Phase::Gating { .. });
        if let Some(next) =
            self.polled.map(|time| time + POLL_INTERVAL).filter(|&next| now < next && !is_urgent)
        {
            looks.push(next);
            return None;
        }
        self.polled = Some(now);
        looks.push(now + POLL_INTERVAL);
        match &mut self.phase {
            Phase::Idle => self.begin(cx),
            &mut Phase::Closing { until } => return self.when_closed(until, cx),
            Phase::Gating { until, cleared } => {
                let is_gated = |(claim, landing): (&SmolStr, &Landing)| {
                    let node = cx.store.claim(claim).and_then(|claim| cx.store.node_of(claim));
                    landing.gated_until.is_none() || node.is_none_or(|node| steering::is_closed(node))
                };
                if now >= *until || cx.shared.moves.landings.iter().all(is_gated) {
                    let watch = Watch::new(cleared.values().map(BTreeSet::len).sum(), cx);
                    for (claim, pods) in std::mem::take(cleared) {
                        cx.shared.removals.entry(claim.clone()).and_modify(|removal| removal.clear(pods));
                        cx.wake(Key::Remove(claim));
                    }
                    self.phase = Phase::Landing(watch);
                }
            }
            Phase::Landing(watch) => {
                if watch.is_over(&self.sources, cx) {
                    self.finish(cx);
                }
            }
        }
        None
    }

    /// The action that has waited longest goes first, so that no reason starves another.
    fn begin(&mut self, cx: &mut Context) {
        let (store, now) = (cx.store, cx.now);
        let mut ready: Vec<_> =
            cx.shared.moves.actions.iter().filter(|action| action.stage != Stage::Launching).collect();
        ready.sort_by_key(|action| action.progressed);
        let (mut allowances, mut taken, mut removals) = (BTreeMap::new(), BTreeMap::new(), Vec::new());
        let mut unsteered = None;
        for action in ready {
            // One node that allows no gates would leave the whole wave without them.
            if unsteered.is_some_and(|unsteered| unsteered != action.unsteered) {
                continue;
            }
            for claim in action
                .sources
                .iter()
                .filter_map(|name| store.claim(name))
                .filter(|claim| !store.is_leaving(claim))
            {
                let Ok(pool) = candidate::check(claim, action.reason, store, cx.shared, now) else {
                    continue;
                };
                let allowance = (allowances.entry((pool.name(), action.reason.as_str())))
                    .or_insert_with(|| budget::allowance(pool, action.reason, store, cx.shared, now));
                // Each node counts against the budgets of all reasons that the wave has in its pool.
                let (taken, most) = taken.entry(pool.name()).or_insert((0, i64::MAX));
                if *taken < allowance.left().min(*most) && removals.len() < MOST_SOURCES {
                    (*taken, *most) = (*taken + 1, allowance.left().min(*most));
                    unsteered = Some(action.unsteered);
                    removals.push((
                        claim.name().into(),
                        Removal::new(action.reason, action.describe(claim), now),
                    ));
                }
            }
        }
        for (claim, removal) in removals {
            let claim: SmolStr = claim;
            cx.shared.removals.insert(claim.clone(), removal);
            cx.wake(Key::Remove(claim.clone()));
            self.sources.push(claim);
            self.phase = Phase::Closing { until: now + CLOSING_TIMEOUT };
        }
    }

    fn when_closed(&mut self, until: Timestamp, cx: &mut Context) -> Option<Question> {
        let now = cx.now;
        let is_closed = |source: &SmolStr, cx: &Context| {
            cx.shared.removals.get(source).is_none_or(|it| it.is_settled(now))
        };
        if now < until && !self.sources.iter().all(|source| is_closed(source, cx)) {
            return None;
        }
        for source in &self.sources {
            if !is_closed(source, cx) {
                action::drop_source(source, "it could not be tainted", cx);
            }
        }
        self.sources.retain(|source| cx.shared.removals.contains_key(source));
        if self.sources.is_empty() {
            self.finish(cx);
            return None;
        }
        Some(Question::to_vacate(&self.sources, cx.store, cx.shared, cx.settings, now))
    }

    /// Takes the solver's answer to whether the wave's pods fit.
    pub fn clear(&mut self, question: &Question, advice: &Advice, cx: &mut Context) {
        action::keep_those_that_fit(question, advice, cx);
        let moved =
            advice.next.iter().flat_map(|found| &found.candidates).map(|&index| &question.claims[index]);
        let is_whole = moved.clone().all(|claim| cx.shared.removals.contains_key(claim));
        self.sources.retain(|source| cx.shared.removals.contains_key(source));
        let Some(found) = advice.next.as_ref().filter(|_| !self.sources.is_empty()) else {
            return self.finish(cx);
        };
        // A plan for more nodes than are going may not hold for these, so the next poll asks again.
        if !is_whole {
            return;
        }
        let cleared = found.candidates.iter().map(|&index| {
            let pods = &question.pods[question.survey.candidates[index].pods.clone()];
            (question.claims[index].clone(), pods.iter().map(|pod| pod.meta.uid.clone()).collect())
        });
        note_drains(question, found, cx);
        for action in &mut cx.shared.moves.actions {
            berths::exchange(action, question, found, cx.store);
        }
        self.phase = Phase::Gating { until: cx.now + GATING_TIMEOUT, cleared: cleared.collect() };
        cx.shared.moves.landings = landing::plan(question, found, cx);
        let mut destinations: BTreeSet<_> =
            question.placements(found).filter_map(|(_, node)| question.nodes[node].node.clone()).collect();
        // A Node that has closed since the question was put was not planned for as closed.
        let was_closed = |name: &SmolStr| {
            found.problem.nodes.iter().any(|node| node.name == *name && !node.taints.is_empty())
        };
        destinations.retain(|name| super::moves::is_open(name, cx.store) || !was_closed(name));
        cx.shared.moves.destinations = destinations;
        let claims: Vec<_> = cx.shared.moves.landings.keys().cloned().collect();
        claims.iter().for_each(|claim| steer(claim, cx));
    }

    fn finish(&mut self, cx: &mut Context) {
        for source in std::mem::take(self).sources {
            if cx.shared.removals.contains_key(&source) {
                action::drop_source(&source, "its last check did not end in time", cx);
            }
        }
        cx.shared.moves.destinations.clear();
        std::mem::take(&mut cx.shared.moves.landings).keys().for_each(|claim| steer(claim, cx));
        cx.shared.fleet_is_unscanned = true;
        cx.wake(Key::Disrupt);
    }
}

fn note_drains(question: &Question, found: &Move, cx: &mut Context) {
    let (store, Shared { moves: Moves { actions, regrets, .. }, buffer, .. }) = (cx.store, &mut *cx.shared);
    let drains = found.candidates.iter().filter_map(|&index| {
        let name = &question.claims[index];
        let saves =
            actions.iter().any(|action| action.reason == Underutilized && action.sources.contains(name));
        let pool = store.pool_of(store.claim(name)?).filter(|_| saves)?;
        let pods = question.pods[question.survey.candidates[index].pods.clone()].iter();
        Some((pool.name(), name, pods.map(|pod| pod.shape.digest()).chain(buffer.shapes()).collect()))
    });
    regrets.note_drains(drains, store, cx.now);
}

fn steer(claim: &str, cx: &mut Context) {
    if let Some(node) = cx.store.claim(claim).and_then(|claim| cx.store.node_of(claim)) {
        cx.wake(Key::Steer(node.meta.name.clone()));
    }
}
