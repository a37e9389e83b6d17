//! Decides where pending pods go and what to buy for them: the cheapest fleet it can find that
//! kube-scheduler would accept, a lower bound on any such fleet, and a reason for each pod left out.
//!
//! ```text
//! Problem ─► scene ─► round (draft ─► pack) ─► ledger ─► launch ─► Plan
//!                     singly ────────────────►        ─► diagnosis, bound ─► density
//! ```
//!
//! It knows no I/O and no clock. Effort is budgeted in work done, so a problem has one solution.

mod bound;
mod catalog;
mod census;
mod class;
pub mod consolidate;
mod crowding;
mod daemons;
mod density;
mod diagnosis;
mod dimensions;
mod launch;
mod ledger;
mod pack;
mod purchase;
mod reach;
mod recount;
mod refusal;
mod round;
mod scene;
mod selection;
mod singly;
pub mod spelling;
mod template;
mod ties;
mod topology;

use std::collections::BTreeSet;

use kerf_model::Price;
use kerf_model::plan::{Plan, Problem};

use crate::ledger::Ledger;
pub use crate::refusal::{Blocker, PoolBlocker, Refusal};
use crate::scene::Scene;
use crate::spelling::Speller;

/// A round leaves pods over only when limits or `minValues` upset its draft.
const MAX_ROUNDS: usize = 4;
/// Two spreads can each break the other, so reordering need not come to an end by itself.
const MAX_REORDERINGS: usize = 2;

/// Every pod of the problem is in exactly one of the plan's placements, its launches and `refused`.
#[derive(Clone, Debug, Default)]
pub struct Solution {
    pub plan: Plan,
    pub refused: Vec<Refused>,
    /// No fleet that holds the launches' pods has a lower sum of instance prices.
    pub lower_bound: Price,
}

/// Pods that get no node, for one reason.
#[derive(Clone, Debug)]
pub struct Refused {
    /// Indexes into [`Problem::pods`].
    pub pods: Vec<usize>,
    pub refusal: Refusal,
}

pub fn solve(problem: &Problem) -> Solution {
    density::dilute(problem, cheapest(problem))
}

fn cheapest(problem: &Problem) -> Solution {
    if problem.pods.is_empty() { Solution::default() } else { solve_scene(Scene::new(problem)) }
}

fn solve_scene(scene: Scene) -> Solution {
    let mut ledger = in_any_order(&scene, &[(0..scene.classes.len()).collect()]);
    if let Some(fairer) = by_priority(&ledger) {
        ledger = fairer;
    }

    let refused = refusals(&ledger);
    let plan = launch::plan(&mut ledger);
    let lower_bound = bound::lower_bound(&ledger, plan.price());
    Solution { plan, refused, lower_bound }
}

/// The pods that are left out: class by class, in the order of each class's first such pod.
fn refusals(ledger: &Ledger) -> Vec<Refused> {
    let scene = ledger.scene;
    let mut by_class: Vec<_> = scene.unplannable.iter().map(|refused| vec![refused.clone()]).collect();
    let speller = Speller::new(&scene.problem.pools, &scene.problem.nodes);
    for (class, waiting) in scene.classes.iter().zip(&ledger.waiting).filter(|(_, pods)| !pods.is_empty()) {
        let pods = waiting.iter().rev().copied().collect();
        let refused = Refused { pods, refusal: diagnosis::diagnose(ledger, class, &speller) };
        by_class.push(diagnosis::with_own_claims(scene.problem, class, refused));
    }
    by_class.sort_by_key(|refused| refused[0].pods[0]);
    by_class.into_iter().flatten().collect()
}

/// Places one batch of classes after another. kube-scheduler binds pods in an order of its own, so a
/// class whose spread would not hold if it came last is held back, and placed again after the others.
fn in_any_order<'a>(scene: &'a Scene<'a>, batches: &[Vec<usize>]) -> Ledger<'a> {
    let all: Vec<usize> = (0..scene.classes.len()).collect();
    let mut held_back: Vec<BTreeSet<usize>> = Vec::new();
    loop {
        let mut ledger = Ledger::new(scene);
        singly::honour_plans(&mut ledger);
        for first in 0..=held_back.len() {
            for batch in batches {
                let mut classes = batch.clone();
                classes.retain(|class| !held_back[first..].iter().any(|held| held.contains(class)));
                place(&mut ledger, &classes);
            }
        }
        let ledger = recount::settle(ledger, |ledger| place(ledger, &all));
        let overtaken = ledger.overtaken();
        if overtaken.is_empty() || held_back.contains(&overtaken) || held_back.len() == MAX_REORDERINGS {
            return ledger;
        }
        held_back.push(overtaken);
    }
}

fn place(ledger: &mut Ledger, classes: &[usize]) {
    singly::place_companions(ledger, classes);
    for _ in 0..MAX_ROUNDS {
        if !round::run(ledger, classes) {
            break;
        }
    }
    singly::place_the_rest(ledger, classes);
}

/// Packing all pods together is cheapest, but if it leaves out a pod that outranks a placed one,
/// the plan is made again, one priority after another.
fn by_priority<'a>(together: &Ledger<'a>) -> Option<Ledger<'a>> {
    let scene = together.scene;
    let classes = || scene.classes.iter().zip(&together.waiting);
    let placed = classes().filter(|(class, waiting)| waiting.len() < class.pods.len());
    let lowest_placed = placed.map(|(class, _)| class.shape.priority).min()?;
    classes().find(|(class, waiting)| {
        let reach = &class.required().reach;
        let has_a_chance =
            || !reach.nodes.is_clear() || scene.first_fit(&reach.offers, &class.requests).is_some();
        !waiting.is_empty() && class.shape.priority > lowest_placed && has_a_chance()
    })?;

    let priorities: BTreeSet<i32> = scene.classes.iter().map(|class| class.shape.priority).collect();
    let batch = |&priority: &i32| {
        // A pod that was left out earlier gets another chance only if a topology rule may have opened.
        let is_due = |&index: &usize| {
            let class = &scene.classes[index];
            class.shape.priority == priority
                || (class.shape.priority > priority && !class.required().terms.is_empty())
        };
        (0..scene.classes.len()).filter(is_due).collect()
    };
    let batches: Vec<_> = priorities.iter().rev().map(batch).collect();
    let ledger = in_any_order(scene, &batches);
    (ledger.left_out() < together.left_out()).then_some(ledger)
}

#[cfg(test)]
mod tests;
