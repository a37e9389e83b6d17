//! A move keeps the preferences that a pod enjoys now, and owes it no others. Otherwise nine pods that
//! would like a node each, but share one, could only be moved to nine nodes.
//!
//! Node preferences are tried one at a time, so of several that a pod enjoys, a move may keep only the
//! heaviest.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use kerf_model::plan::{Demand, Problem};
use kerf_model::{PodAffinityTerm, PodShape, SmolStr, label};

use super::Survey;
use crate::selection::{Selection, Selections, namespace_labels};

/// `pods` are the survey's from `first` on.
pub fn lower(survey: &Survey, first: usize, pods: &mut [Demand]) {
    let problem = &survey.problem;
    let shapes = || problem.pods[first..].iter().map(|pod| &pod.shape).filter(|shape| has_preferences(shape));
    if problem.policy.ignore_preferences || shapes().next().is_none() {
        return;
    }
    let (mut seen, mut selections) = (BTreeSet::new(), Selections::new(&problem.namespaces));
    for shape in shapes().filter(|shape| seen.insert(Arc::as_ptr(shape))) {
        selections.add_those_of(shape);
    }
    let mut company = Company::new(problem, selections);
    let mut variants: BTreeMap<_, Arc<PodShape>> = BTreeMap::new();
    for candidate in &survey.candidates {
        let mut known = BTreeMap::new();
        for index in candidate.pods.clone().filter(|&index| has_preferences(&problem.pods[index].shape)) {
            let shape = &problem.pods[index].shape;
            let lowered = known.entry(Arc::as_ptr(shape)).or_insert_with(|| {
                let standing = company.standing(shape, candidate.node);
                let variant = variants.entry((Arc::as_ptr(shape), standing));
                variant.or_insert_with_key(|(_, standing)| Arc::new(standing.apply(shape))).clone()
            });
            pods[index - first].shape = lowered.clone();
        }
    }
}

fn has_preferences(shape: &PodShape) -> bool {
    !(shape.preferred_node_terms.is_empty()
        && shape.preferred_affinity.is_empty()
        && shape.preferred_anti_affinity.is_empty()
        && shape.spreads.iter().all(|spread| spread.required))
}

/// How well a pod's preferences are met where it is.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Standing {
    /// For its node terms, its affinities and its anti-affinities, in that order.
    met: Vec<bool>,
    skews: Vec<u32>,
}

impl Standing {
    fn apply(&self, shape: &PodShape) -> PodShape {
        let (mut shape, mut met) = (shape.clone(), self.met.iter());
        let mut is_met = || met.next() == Some(&true);
        shape.preferred_node_terms.retain(|_| is_met());
        shape.preferred_affinity.retain(|_| is_met());
        shape.preferred_anti_affinity.retain(|_| is_met());
        shape.spreads.iter_mut().zip(&self.skews).for_each(|(spread, &skew)| spread.max_skew = skew);
        shape
    }
}

/// Where the pods of each selection are.
struct Company<'a> {
    problem: &'a Problem,
    selections: Selections<'a>,
    /// By selection: nodes, each with a count.
    members: Vec<Vec<(usize, u32)>>,
    by_domain: BTreeMap<(usize, &'a str), BTreeMap<&'a SmolStr, u32>>,
    domains: BTreeMap<&'a str, usize>,
}

impl<'a> Company<'a> {
    fn new(problem: &'a Problem, selections: Selections<'a>) -> Self {
        let (mut members, mut holding) = (vec![Vec::new(); selections.len()], BTreeMap::new());
        for (index, node) in problem.nodes.iter().enumerate() {
            for (shape, count) in &node.pods {
                let held_by = holding.entry(Arc::as_ptr(shape)).or_insert_with(|| selections.holding(shape));
                held_by.iter().for_each(|&selection| members[selection].push((index, *count)));
            }
        }
        Self { problem, selections, members, by_domain: BTreeMap::new(), domains: BTreeMap::new() }
    }

    fn standing(&mut self, shape: &'a PodShape, node: usize) -> Standing {
        let host = &self.problem.nodes[node];
        let on_node = shape.preferred_node_terms.iter().map(|one| one.term.matches(&host.name, &host.labels));
        let mut met: Vec<bool> = on_node.collect();
        met.extend(shape.preferred_affinity.iter().map(|one| self.others(&one.term, shape, node) > 0));
        met.extend(shape.preferred_anti_affinity.iter().map(|one| self.others(&one.term, shape, node) == 0));
        let skews = shape.spreads.iter().map(|spread| {
            let selection = Selection::Spread(&shape.namespace, &spread.selector);
            let (here, least) = self.count(selection, &spread.topology_key, node);
            if spread.required { spread.max_skew } else { spread.max_skew.max(here.saturating_sub(least)) }
        });
        Standing { met, skews: skews.collect() }
    }

    /// The pods of a term in the node's domain, apart from the term's owner.
    fn others(&mut self, term: &'a PodAffinityTerm, owner: &PodShape, node: usize) -> u32 {
        let own = term.selects(owner, namespace_labels(&self.problem.namespaces, owner));
        self.count(Selection::of_term(term), &term.topology_key, node).0.saturating_sub(own.into())
    }

    /// The selection's pods in the node's domain, and in the emptiest.
    fn count(&mut self, selection: Selection<'a>, key: &'a str, node: usize) -> (u32, u32) {
        let (nodes, selection) = (&self.problem.nodes, self.selections.id(selection));
        let value = |node: usize| {
            if key == label::HOSTNAME { Some(&nodes[node].name) } else { nodes[node].labels.get(key) }
        };
        let counts = self.by_domain.entry((selection, key)).or_insert_with(|| {
            let mut counts = BTreeMap::new();
            for &(node, count) in &self.members[selection] {
                value(node).into_iter().for_each(|value| *counts.entry(value).or_default() += count);
            }
            counts
        });
        let domains = *self.domains.entry(key).or_insert_with(|| {
            let offered = self.problem.pools.iter().flat_map(|pool| {
                let offerings = pool.instance_types.types.iter().flat_map(|known| &known.offerings);
                offerings
                    .filter_map(|one| one.labels.get(key))
                    .filter(|value| pool.requirements.admits(key, Some(value)))
            });
            (0..nodes.len()).filter_map(value).chain(offered).collect::<BTreeSet<_>>().len()
        });
        // A new node is an empty domain.
        let is_everywhere = key != label::HOSTNAME && counts.len() == domains;
        let least = if is_everywhere { counts.values().copied().min().unwrap_or(0) } else { 0 };
        (value(node).and_then(|value| counts.get(value)).copied().unwrap_or(0), least)
    }
}
