//! Voluntary disruption: removes nodes that are empty, drifted or not worth their price.
//!
//! ```text
//! assessment ─► survey ─► solver ─► action ─► wave ─► removal
//!  who may go                      launches   checks   taints, looks again, deletes
//! ```
//!
//! An empty node goes straight to its removal. Actions and waves live in memory alone, and a taint or gate
//! that no process is using is lifted: so a kerf that dies here is undone by the next.

mod action;
mod assessment;
mod berths;
mod blocker;
mod budget;
mod candidate;
mod discard;
mod empty;
mod fading;
pub(super) mod holds;
mod landing;
mod moves;
mod pace;
mod preview;
mod protections;
mod regret;
mod removal;
mod rollout;
mod schedule;
mod scores;
mod survey;
mod tolls;
mod wave;

use jiff::{SignedDuration, Timestamp};
use kerf_api::DisruptionReason::{self, Drifted, Underutilized};
use kerf_model::SmolStr;
use kerf_solver::consolidate::Advice;

pub use self::action::REPLACEMENT;
use self::assessment::Assessment;
pub(super) use self::blocker::Blocker;
pub use self::budget::shut_budget;
pub(super) use self::budget::{budget_size, budget_use};
pub(crate) use self::moves::Moves;
pub(super) use self::preview::{Forecast, evident_blockers, foresee, foresee_alone};
pub(crate) use self::removal::Removal;
pub(super) use self::removal::remove;
pub(super) use self::rollout::record_halt;
use self::survey::Question;
pub use self::survey::advise;
use super::{Context, Shared, Step};
use crate::contract::{Event, Outcome};
use crate::store::reference;

/// An unchanged fleet is surveyed again this often, for prices move.
const RESURVEY_INTERVAL: SignedDuration = SignedDuration::from_mins(5);
/// Schedules and timed protections change with no news from the cluster.
const BLOCKED_INTERVAL: SignedDuration = SignedDuration::from_secs(10);
/// A pass tells only this many nodes what keeps them, since each event is a write to etcd.
const EVENTS_PER_PASS: usize = 25;

#[derive(Default)]
pub(super) struct Disruption {
    empties: empty::Empties,
    waves: wave::Waves,
    /// What the solver is working on.
    asked: Option<(Purpose, Question)>,
    pace: pace::Pace,
    /// The candidates of the last pass that asked the solver, and its time.
    surveyed: Option<(Vec<SmolStr>, Timestamp)>,
    /// The reasons that the pass under way has still to survey for.
    agenda: Vec<DisruptionReason>,
    turn: usize,
}

enum Purpose {
    Start(DisruptionReason),
    /// Whether the pods of an action still fit, now that its replacements are real.
    Verify(u64),
    Clear,
}

/// Whether the claim is to go in an action that is under way.
pub(super) fn is_being_replaced(claim: &str, shared: &Shared) -> bool {
    shared.removals.contains_key(claim) || shared.moves.is_source(claim)
}

impl Disruption {
    pub fn reconcile(&mut self, cx: &mut Context) -> Step {
        // Until then, a node that pending pods are about to land on looks unwanted.
        if !cx.shared.planned_once {
            return Step::Idle;
        }
        if std::mem::take(&mut cx.shared.fleet_is_unscanned) {
            self.pace.note_change(cx.now);
            self.empties.has_changed = true;
        }
        if let Some((purpose, question)) = self.asked.take() {
            let advice = match cx.outcome.take() {
                Some(Outcome::Advised(Ok(advice))) => *advice,
                _ => Advice::default(),
            };
            match purpose {
                Purpose::Start(reason) => self.heed(reason, &question, &advice, cx),
                Purpose::Verify(id) => action::verify(id, &question, &advice, cx),
                Purpose::Clear => self.waves.clear(&question, &advice, cx),
            }
        }

        let mut looks = Vec::new();
        looks.extend(self.empties.scan(cx));
        let asked = action::review(cx, &mut looks)
            .map(|(id, question)| (Purpose::Verify(id), question))
            .or_else(|| Some((Purpose::Clear, self.waves.advance(cx, &mut looks)?)))
            .or_else(|| self.survey(cx, &mut looks));
        match asked {
            Some(asked) => Step::send(self.asked.insert(asked).1.request()),
            None => Step::wait_for(looks),
        }
    }

    /// The next question of the pass under way, or of a new one if that is due.
    fn survey(&mut self, cx: &mut Context, looks: &mut Vec<Timestamp>) -> Option<(Purpose, Question)> {
        // While pods are between nodes, room looks freer than it is.
        if cx.shared.moves.is_landing() {
            return None;
        }
        let new_pass = self.agenda.is_empty().then(|| self.pace.begin_pass(cx)).transpose();
        let new_pass = new_pass.map_err(|look| looks.extend(look)).ok()?;
        let assessment = Assessment::of(cx.store, cx.shared, cx.now);
        if let Some(has_changed) = new_pass {
            self.begin_pass(&assessment, has_changed, cx);
        }
        while let Some(reason) = self.agenda.pop() {
            self.turn += usize::from(reason == Underutilized);
            let question =
                Question::to_start(reason, &assessment, self.turn, cx.store, cx.shared, cx.settings, cx.now);
            if let Some(question) = question {
                return Some((Purpose::Start(reason), question));
            }
        }
        looks.extend(self.pace.next_pass);
        None
    }

    fn begin_pass(&mut self, assessment: &Assessment, has_changed: bool, cx: &mut Context) {
        cx.shared.moves.forget_the_gone(cx.store, cx.now);
        rollout::review(cx);
        fading::review(cx);
        tolls::complain(cx);
        assessment.explain(cx);
        protections::announce(cx);
        cx.shared.telemetry.eligible_nodes.extend(assessment.eligible.clone());
        let candidates = assessment.candidate_names();
        let is_known = (self.surveyed.as_ref())
            .is_some_and(|(known, time)| *known == candidates && cx.now < *time + RESURVEY_INTERVAL);
        self.pace.was_restless = cx.shared.trend.is_restless(cx.store, cx.now);
        let wait = if self.pace.was_restless || assessment.may_change_by_itself(cx.store) {
            BLOCKED_INTERVAL
        } else {
            RESURVEY_INTERVAL
        };
        self.pace.next_pass = Some(cx.now + wait);
        if has_changed || !is_known {
            self.surveyed = Some((candidates, cx.now));
            self.agenda = vec![Underutilized, Drifted];
        }
    }

    fn heed(&mut self, reason: DisruptionReason, question: &Question, advice: &Advice, cx: &mut Context) {
        let mut events = 0;
        for (claim, blocker) in question.obstacles(advice) {
            // It would otherwise be tried first every time, and keep the others waiting.
            if matches!(blocker, Blocker::NoPlace { why: Some(_), .. }) {
                cx.shared.moves.pass_over(claim, blocker.to_string(), cx.now);
            }
            let word = if reason == Drifted { "DisruptionBlocked" } else { "Unconsolidatable" };
            if events < EVENTS_PER_PASS {
                events += usize::from(tell(claim, word, &format!("The node stays, for {blocker}"), cx));
            }
        }
        if reason == Underutilized {
            scores::note_rejections(question, advice, cx);
            fading::choose(question, advice, cx);
            cx.shared.moves.later =
                advice.later.iter().map(|&index| question.claims[index].clone()).collect();
        }
        if let Some(found) = &advice.next {
            action::start(reason, question, found, cx);
            self.pace.note_change(cx.now);
        }
    }
}

/// Publishes an event on a claim and on its Node, and says whether it was news.
fn tell(claim: &str, reason: &str, message: &str, cx: &mut Context) -> bool {
    let Some(claim) = cx.store.claim(claim) else { return false };
    if let Some(node) = cx.store.node_of(claim) {
        cx.event(Event::normal(reference(node), reason, message));
    }
    cx.event(Event::normal(reference(claim), reason, message))
}
