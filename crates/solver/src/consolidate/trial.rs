//! Real solves for chosen sets of nodes.

use std::collections::BTreeMap;
use std::sync::Arc;

use kerf_model::Price;
use kerf_model::plan::Problem;

use super::fill::MANNERS;
use super::search::OTHER_PLACES;
use super::sketch::{Atlas, Set, Sketch};
use super::stage::Stage;
use super::{Advice, Goal, Move, Obstacle, bargain};
use crate::scene::Scene;

/// The share of a node's room that a move counts on when kube-scheduler is left to itself. Unlike
/// pods, placed in any order, strand some.
const UNSTEERED_ROOM_PERCENT: i128 = 85;
/// Each attempt does without the sources that failed the last.
const MAX_ATTEMPTS: usize = 6;

pub fn unsteered_room(room: i64) -> i64 {
    (i128::from(room) * UNSTEERED_ROOM_PERCENT / 100) as i64
}

/// Fails with the sources that have a pod without a place.
pub fn run(
    stage: &Stage,
    sources: &[usize],
    shut: &[usize],
    hints: &[(usize, usize)],
) -> Result<Move, BTreeMap<usize, Obstacle>> {
    let survey = stage.survey;
    let (mut problem, pods) = stage.without(sources, shut, hints);
    if survey.goal != Goal::Vacate {
        leave_slack(&mut problem);
    }
    let solution = crate::cheapest(&problem);
    let mut stuck = BTreeMap::new();
    for refused in &solution.refused {
        for pod in refused.pods.iter().map(|&pod| pods[pod]) {
            for &source in sources.iter().filter(|&&source| survey.candidates[source].pods.contains(&pod)) {
                stuck
                    .entry(source)
                    .or_insert_with(|| Obstacle::NoPlace { pod, refusal: Some(refused.refusal.clone()) });
            }
        }
    }
    if !stuck.is_empty() {
        return Err(stuck);
    }
    let mut found =
        Move { candidates: sources.to_vec(), problem, pods, plan: solution.plan, saving: Price::ZERO };
    found.saving =
        sources.iter().map(|&source| survey.candidates[source].price).sum::<Price>() - bargain::cost(&found);
    Ok(found)
}

fn leave_slack(problem: &mut Problem) {
    let differ = |pair: &[kerf_model::plan::Demand]| {
        !Arc::ptr_eq(&pair[0].shape, &pair[1].shape) && pair[0].shape.requests != pair[1].shape.requests
    };
    if problem.policy.unsteered && problem.pods.windows(2).any(differ) {
        for node in &mut problem.nodes {
            for (name, left) in node.room.clone().iter() {
                node.room.set(name, unsteered_room(left));
            }
        }
    }
}

/// The candidates come in order of urgency. All are due to go, so none takes another's pods.
pub fn replace(stage: &Stage) -> Advice {
    let survey = stage.survey;
    let all: Vec<usize> = (0..survey.candidates.len()).collect();
    let mut advice = Advice::default();
    for _ in 0..MAX_ATTEMPTS {
        let mut quotas = survey.quotas.clone();
        let mut sources = all.clone();
        sources.retain(|&index| {
            let quota = &mut quotas[survey.candidates[index].group];
            let taken = *quota > 0 && !advice.obstacles.contains_key(&index);
            *quota -= usize::from(taken);
            taken
        });
        if sources.is_empty() {
            break;
        }
        match run(stage, &sources, &all, &[]) {
            Ok(found) => return Advice { next: Some(found), ..advice },
            Err(stuck) => advice.obstacles.extend(stuck),
        }
    }
    advice
}

/// Goes by the survey's hints, and by a sketch if the fleet has changed too much for them.
pub fn vacate(stage: &Stage) -> Advice {
    let all: Vec<usize> = (0..stage.survey.candidates.len()).collect();
    let mut advice = Advice::default();
    for _ in 0..MAX_ATTEMPTS {
        let sources: Vec<usize> =
            all.iter().copied().filter(|index| !advice.obstacles.contains_key(index)).collect();
        if sources.is_empty() {
            break;
        }
        let outcome = run(stage, &sources, &all, &stage.survey.hints)
            .or_else(|_| run(stage, &sources, &all, &sketched(stage, &sources)));
        match outcome {
            Ok(found) => return Advice { next: Some(found), ..advice },
            Err(mut stuck) => {
                // The others may fit once the last few stay.
                let staying = stuck.len().div_ceil(2);
                advice.obstacles.extend((0..staying).filter_map(|_| stuck.pop_last()));
            }
        }
    }
    advice
}

fn sketched(stage: &Stage, sources: &[usize]) -> Vec<(usize, usize)> {
    let members = stage.survey.candidates.len().min(Set::BITS as usize - 1);
    let set = sources.iter().filter(|&&source| source < members).map(|source| 1 << source).sum();
    let scene = Scene::new(&stage.problem);
    let atlas = Atlas::new(stage, &scene);
    let sketch = Sketch::new(&atlas, (0..members).collect(), 2 * OTHER_PLACES);
    let fillings = MANNERS.into_iter().map(|manner| sketch.fill(set, (1 << members) - 1, manner, &mut 0));
    let best = fillings.min_by_key(|filled| filled.lots.iter().map(|lot| lot.count).sum::<u32>());
    sketch.hints(set, &best.unwrap_or_default())
}
