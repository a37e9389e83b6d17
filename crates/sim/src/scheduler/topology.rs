//! The filters that depend on where other pods are: topology spread and inter-pod affinity.

use std::collections::{BTreeMap, BTreeSet};

use kerf_model::{Labels, PodAffinityTerm, PodShape, Selector, SmolStr, TopologySpread};

use super::census::{Census, Population};
use super::node::Node;
use super::{NodeId, Profile};

/// The cluster as seen by one pod.
pub(super) struct Topology<'a> {
    pub nodes: &'a BTreeMap<NodeId, Node>,
    pub domains: &'a Members,
    pub census: &'a Census,
    pub namespaces: &'a BTreeMap<SmolStr, Labels>,
    pub profile: &'a Profile,
}

/// Nodes, by the key and value of each label.
pub(super) type Members = BTreeMap<SmolStr, BTreeMap<SmolStr, BTreeSet<NodeId>>>;

pub(super) fn relabel(members: &mut Members, node: NodeId, old: &Labels, new: &Labels) {
    for (key, value) in old.iter().filter(|&(key, value)| new.get(key) != Some(value)) {
        let values = members.entry(key.clone()).or_default();
        if values.get_mut(value).is_some_and(|nodes| nodes.remove(&node) && nodes.is_empty()) {
            values.remove(value);
        }
    }
    for (key, value) in new.iter().filter(|&(key, value)| old.get(key) != Some(value)) {
        members.entry(key.clone()).or_default().entry(value.clone()).or_default().insert(node);
    }
}

/// Values of labels, by key.
type Domains<'a> = BTreeMap<&'a str, BTreeSet<&'a str>>;

/// What a node's labels must satisfy for that pod.
pub(super) struct Rules<'a> {
    spreads: Vec<Spread<'a>>,
    affinity: &'a [PodAffinityTerm],
    /// `None` for the first pod of a group that seeks only itself, which may start anywhere.
    joinable: Option<Domains<'a>>,
    forbidden: Domains<'a>,
}

struct Spread<'a> {
    key: &'a str,
    counts: BTreeMap<&'a str, i64>,
    /// The most that a domain may hold before the pod is added.
    ceiling: i64,
}

impl Rules<'_> {
    pub fn allow(&self, labels: &Labels) -> bool {
        let value = |key: &str| labels.get(key).map(SmolStr::as_str);
        let has_room = |spread: &Spread| {
            value(spread.key).is_some_and(|value| *spread.counts.get(value).unwrap_or(&0) <= spread.ceiling)
        };
        let joins = |term: &PodAffinityTerm| {
            let key = term.topology_key.as_str();
            let inhabited =
                |domains: &Domains, value| domains.get(key).is_some_and(|set| set.contains(value));
            value(key).is_some_and(|value| self.joinable.as_ref().is_none_or(|found| inhabited(found, value)))
        };
        self.spreads.iter().all(has_room)
            && self.affinity.iter().all(joins)
            && !self
                .forbidden
                .iter()
                .any(|(key, values)| value(key).is_some_and(|value| values.contains(value)))
    }
}

impl<'a> Topology<'a> {
    pub fn rules(&self) -> Rules<'a> {
        let shape = &*self.profile.shape;
        let required: Vec<_> = shape.spreads.iter().filter(|spread| spread.required).collect();
        Rules {
            spreads: required.iter().map(|spread| self.spread(spread, &required)).collect(),
            affinity: &shape.affinity,
            joinable: self.joinable(),
            forbidden: self.forbidden(),
        }
    }

    fn spread(&self, spread: &'a TopologySpread, all: &[&TopologySpread]) -> Spread<'a> {
        let key = spread.topology_key.as_str();
        let mut counts = self.spread_counts(spread, all);
        for (value, nodes) in self.domains.get(key).into_iter().flatten() {
            if !counts.contains_key(value.as_str())
                && nodes.iter().any(|id| self.is_eligible(&self.nodes[id], spread, all))
            {
                counts.insert(value, 0);
                // The least count is now zero, however many domains there are.
                break;
            }
        }
        let enough_domains = counts.len() >= spread.min_domains as usize;
        let least = counts.values().min().filter(|_| enough_domains).unwrap_or(&0);
        let itself = i64::from(spread.selector.matches(&self.profile.shape.labels));
        Spread { key, ceiling: least + i64::from(spread.max_skew) - itself, counts }
    }

    /// The pods that a constraint counts, by domain, on nodes that have the keys of all of `needed`.
    pub fn spread_counts(
        &self,
        spread: &TopologySpread,
        needed: &[&TopologySpread],
    ) -> BTreeMap<&'a str, i64> {
        let mut counts = BTreeMap::new();
        // Here alone, an empty selector counts nothing.
        if matches!(&spread.selector, Selector::Matching(requirements) if requirements.is_empty()) {
            return counts;
        }
        let mut populations = self.census.matching(&spread.selector);
        populations.retain(|population| population.profile.shape.namespace == self.profile.shape.namespace);
        for (id, count) in populations.iter().flat_map(|population| &population.by_node) {
            if let Some(node) = self.nodes.get(id)
                && let Some(value) = node.view.labels.get(&spread.topology_key)
                && self.is_eligible(node, spread, needed)
            {
                *counts.entry(value.as_str()).or_default() += count.staying;
            }
        }
        counts
    }

    fn is_eligible(&self, node: &Node, spread: &TopologySpread, needed: &[&TopologySpread]) -> bool {
        let (shape, node) = (&self.profile.shape, &node.view);
        needed.iter().all(|other| node.labels.contains_key(&other.topology_key))
            && (!spread.honor_node_affinity || shape.selects_node(&node.name, &node.labels))
            && (!spread.honor_taints || shape.first_untolerated(&node.taints).is_none())
    }

    /// Only a pod that meets all of the terms counts for any of them.
    fn joinable(&self) -> Option<Domains<'a>> {
        let terms = &self.profile.shape.affinity;
        let meets_all = |shape: &PodShape| terms.iter().all(|term| self.selects(term, shape));
        let mut domains = Domains::new();
        for population in self.census.matching(&terms.first()?.selector) {
            if meets_all(&population.profile.shape) {
                terms.iter().for_each(|term| self.mark(&mut domains, term, population));
            }
        }
        (!domains.is_empty() || !meets_all(&self.profile.shape)).then_some(domains)
    }

    fn forbidden(&self) -> Domains<'a> {
        let mut domains = Domains::new();
        for term in &self.profile.shape.anti_affinity {
            self.selected_by(term).for_each(|population| self.mark(&mut domains, term, population));
        }
        for population in self.census.with_affinity() {
            for term in &population.profile.shape.anti_affinity {
                if self.selects(term, &self.profile.shape) {
                    self.mark(&mut domains, term, population);
                }
            }
        }
        domains
    }

    fn mark(&self, domains: &mut Domains<'a>, term: &'a PodAffinityTerm, population: &'a Population) {
        for (value, _) in self.whereabouts(population, &term.topology_key) {
            domains.entry(&term.topology_key).or_default().insert(value);
        }
    }

    pub fn selects(&self, term: &PodAffinityTerm, shape: &PodShape) -> bool {
        term.selects(shape, self.namespaces.get(&shape.namespace).unwrap_or(&Labels::new()))
    }

    pub fn selected_by(&self, term: &'a PodAffinityTerm) -> impl Iterator<Item = &'a Population> {
        let populations = self.census.matching(&term.selector).into_iter();
        populations.filter(move |population| self.selects(term, &population.profile.shape))
    }

    /// For each node of a population, its value for `key` and the number of pods.
    pub fn whereabouts(
        &self,
        population: &'a Population,
        key: &'a str,
    ) -> impl Iterator<Item = (&'a str, i64)> {
        let nodes = self.nodes;
        let by_node = population.by_node.iter();
        by_node
            .filter_map(move |(id, count)| Some((nodes.get(id)?.view.labels.get(key)?.as_str(), count.all)))
    }
}
