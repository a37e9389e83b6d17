//! A survey made ready for moves: other demand has its room, and only the candidates' pods are left.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use kerf_model::PodShape;
use kerf_model::plan::{ExistingNode, Problem};

use super::{Goal, Survey, preferences};
use crate::catalog::against_limit;

pub struct Stage<'s> {
    pub survey: &'s Survey,
    /// Its pod 0 is the survey's pod `first`.
    pub problem: Problem,
    pub first: usize,
    /// The nodes that other demand has been given room on. They are not removed to save money.
    pub wanted: BTreeSet<usize>,
}

impl<'s> Stage<'s> {
    pub fn new(survey: &'s Survey) -> Self {
        let first = survey.candidates.iter().map(|candidate| candidate.pods.start).min().unwrap_or(0);
        let mut problem = survey.problem.clone();
        let mut moving = problem.pods.split_off(first);
        preferences::lower(survey, first, &mut moving);
        if survey.goal == Goal::Vacate {
            problem.pools.clear();
        }
        for candidate in survey.candidates.iter().filter(|_| survey.goal != Goal::Save) {
            problem.nodes[candidate.node].takes_pods = false;
        }
        let wanted = seat(survey, &mut problem);
        survey.reserved.iter().for_each(|&node| problem.nodes[node].takes_pods = false);
        problem.pods = moving;
        Self { survey, problem, first, wanted }
    }

    /// The problem of emptying `sources`, while `shut` take no pods either, and its pods' indexes in
    /// the survey. `hints` are by those indexes too.
    pub fn without(
        &self,
        sources: &[usize],
        shut: &[usize],
        hints: &[(usize, usize)],
    ) -> (Problem, Vec<usize>) {
        let Survey { candidates, problem: original, .. } = self.survey;
        let pods: Vec<usize> = sources.iter().flat_map(|&source| candidates[source].pods.clone()).collect();
        let mut problem = Problem {
            pods: pods.iter().map(|&pod| self.problem.pods[pod - self.first].clone()).collect(),
            nodes: self.problem.nodes.clone(),
            pools: self.problem.pools.clone(),
            daemons: original.daemons.clone(),
            namespaces: original.namespaces.clone(),
            known_attach_limits: original.known_attach_limits.clone(),
            policy: original.policy,
        };
        for &closed in sources.iter().chain(shut) {
            problem.nodes[candidates[closed].node].takes_pods = false;
        }
        for source in sources.iter().map(|&source| &candidates[source]) {
            problem.policy.unsteered |= source.unsteered;
            for pod in &original.pods[source.pods.clone()] {
                take_off(&mut problem.nodes[source.node], &pod.shape);
            }
            // A pool at its limit could otherwise never replace a node.
            let pool = source.pool.and_then(|pool| problem.pools.get_mut(pool));
            for (name, left) in pool.into_iter().flat_map(|pool| &mut pool.headroom) {
                *left = left.saturating_add(against_limit(name, &source.capacity));
            }
        }
        let moves = |pod: usize| sources.iter().any(|&source| candidates[source].pods.contains(&pod));
        let hints = hints.iter().filter(|&&(pod, _)| moves(pod));
        suggest(
            &mut problem.nodes,
            hints.map(|&(pod, node)| (&self.problem.pods[pod - self.first].shape, node)),
        );
        (problem, pods)
    }
}

/// Gives the problem's pods their places for good. Those that need a launch are provisioning's concern.
fn seat(survey: &Survey, problem: &mut Problem) -> BTreeSet<usize> {
    let mut wanted = BTreeSet::new();
    if !problem.pods.is_empty() {
        let hints =
            survey.hints.iter().filter_map(|&(pod, node)| Some((&problem.pods.get(pod)?.shape, node)));
        suggest(&mut problem.nodes, hints);
        let pools = std::mem::take(&mut problem.pools);
        for placement in crate::cheapest(problem).plan.placements {
            let (pod, node) = (&problem.pods[placement.pod], &mut problem.nodes[placement.node]);
            wanted.insert(placement.node);
            node.room -= &pod.shape.requests;
            node.pods.push((pod.shape.clone(), 1));
            for (driver, volume) in
                pod.volumes.iter().filter_map(|volume| Some((volume.driver.clone()?, volume)))
            {
                node.attached.entry(driver).or_default().insert(volume.id.clone());
            }
        }
        problem.pools = pools;
    }
    problem.nodes.iter_mut().for_each(|node| node.planned.clear());
    wanted
}

fn suggest<'a>(nodes: &mut [ExistingNode], hints: impl Iterator<Item = (&'a Arc<PodShape>, usize)>) {
    let (mut digests, mut counts) = (BTreeMap::new(), BTreeMap::new());
    for (shape, node) in hints {
        let digest = *digests.entry(Arc::as_ptr(shape)).or_insert_with(|| shape.digest());
        *counts.entry((node, digest)).or_insert(0) += 1;
    }
    counts.into_iter().for_each(|((node, digest), count)| nodes[node].planned.push((digest, count)));
}

fn take_off(node: &mut ExistingNode, shape: &Arc<PodShape>) {
    let shared = node.pods.iter().position(|(held, _)| Arc::ptr_eq(held, shape));
    if let Some(index) = shared.or_else(|| node.pods.iter().position(|(held, _)| held == shape)) {
        node.pods[index].1 -= 1;
        if node.pods[index].1 == 0 {
            node.pods.swap_remove(index);
        }
    }
}
