//! The default scoring plugins and their weights. ImageLocality is left out, as no node holds images.

use std::collections::{BTreeMap, BTreeSet};

use kerf_model::{PodAffinityTerm, PodShape, TaintEffect, TopologySpread, label};

use super::Profile;
use super::census::Population;
use super::node::Node;
use super::topology::Topology;

const MAX: i64 = 100;

/// The total for each of `nodes`, leaving out what would be the same for all.
pub(super) fn score(topology: &Topology, nodes: &[&Node]) -> Vec<i64> {
    let (profile, shape) = (topology.profile, &*topology.profile.shape);
    let mut totals: Vec<_> =
        nodes.iter().map(|node| least_allocated(profile, node) + balance(shape, node)).collect();
    for (weight, scores) in [
        (-3, relative(nodes.iter().map(|node| soft_taints(shape, node)).collect())),
        (2, relative(nodes.iter().map(|node| node_preferences(shape, node)).collect())),
        (2, spread(topology, nodes)),
        (2, pod_preferences(topology, nodes)),
    ] {
        totals.iter_mut().zip(scores).for_each(|(total, score)| *total += weight * score);
    }
    totals
}

fn relative(mut scores: Vec<i64>) -> Vec<i64> {
    let highest = scores.iter().fold(1, |highest, &score| score.max(highest));
    scores.iter_mut().for_each(|score| *score = MAX * *score / highest);
    scores
}

fn least_allocated(profile: &Profile, node: &Node) -> i64 {
    let free = |total: i64, used: i64, asked: i64| {
        let left = (i128::from(total) - i128::from(used) - i128::from(asked)).max(0);
        (left * i128::from(MAX)).checked_div(total.into()).unwrap_or(0) as i64
    };
    let allocatable = &node.view.allocatable;
    let cpu = free(allocatable.cpu_millis, node.scored_cpu_millis, profile.scored_cpu_millis());
    (cpu + free(allocatable.memory_bytes, node.scored_memory_bytes, profile.scored_memory_bytes())) / 2
}

/// Unlike `least_allocated`, this goes by true requests, and passes over a pod that makes none.
fn balance(shape: &PodShape, node: &Node) -> i64 {
    let (asked, room, total) = (&shape.requests, &node.room, &node.view.allocatable);
    if asked.cpu_millis == 0 && asked.memory_bytes == 0 {
        return 0;
    }
    if total.cpu_millis == 0 || total.memory_bytes == 0 {
        return MAX;
    }
    let used = |total: i64, room: i64, asked: i64| {
        ((total as f64 - room as f64 + asked as f64) / total as f64).min(1.0)
    };
    let cpu = used(total.cpu_millis, room.cpu_millis, asked.cpu_millis);
    let memory = used(total.memory_bytes, room.memory_bytes, asked.memory_bytes);
    ((1.0 - (cpu - memory).abs() / 2.0) * MAX as f64) as i64
}

fn soft_taints(shape: &PodShape, node: &Node) -> i64 {
    let soft = node.view.taints.iter().filter(|taint| taint.effect == TaintEffect::PreferNoSchedule);
    soft.filter(|taint| !shape.tolerates(taint)).count() as i64
}

fn node_preferences(shape: &PodShape, node: &Node) -> i64 {
    let met =
        shape.preferred_node_terms.iter().filter(|it| it.term.matches(&node.view.name, &node.view.labels));
    met.map(|preference| i64::from(preference.weight)).sum()
}

fn spread(topology: &Topology, nodes: &[&Node]) -> Vec<i64> {
    let Profile { shape, siblings, .. } = topology.profile;
    let defaults = [(label::HOSTNAME, 3), (label::ZONE, 5)].map(|(key, max_skew)| TopologySpread {
        topology_key: key.into(),
        max_skew,
        min_domains: 1,
        required: false,
        selector: siblings.clone(),
        honor_node_affinity: true,
        honor_taints: false,
    });
    let own: Vec<_> = shape.spreads.iter().filter(|spread| !spread.required).collect();
    let spreads = match (shape.spreads.is_empty(), siblings) {
        (true, kerf_model::Selector::Matching(_)) => defaults.iter().collect(),
        _ => own.clone(),
    };

    // A node that lacks a key of the pod's own constraints scores zero. The defaults forgive that.
    let has_keys = |node: &Node| own.iter().all(|spread| node.view.labels.contains_key(&spread.topology_key));
    let mut crowding: Vec<_> = nodes.iter().map(|node| has_keys(node).then_some(0.0)).collect();
    for spread in spreads {
        let values: Vec<_> = nodes.iter().map(|node| node.view.labels.get(&spread.topology_key)).collect();
        let scored = values.iter().zip(&crowding).filter_map(|(value, crowding)| crowding.map(|_| value));
        let domains = match spread.topology_key.as_str() {
            label::HOSTNAME => scored.count(),
            _ => {
                // Collecting would first sort hundreds of values, for the sake of a few zones.
                let mut distinct = BTreeSet::new();
                scored.filter(|value| distinct.insert(*value)).count()
            }
        };
        let weight = (domains as f64 + 2.0).ln();
        let counts = topology.spread_counts(spread, &own);
        for (crowding, value) in crowding.iter_mut().zip(values) {
            if let (Some(crowding), Some(value)) = (crowding, value) {
                let count = *counts.get(value.as_str()).unwrap_or(&0);
                *crowding += count as f64 * weight + f64::from(spread.max_skew) - 1.0;
            }
        }
    }

    let crowding: Vec<_> = crowding.into_iter().map(|crowding| Some(crowding?.round() as i64)).collect();
    let least = *crowding.iter().flatten().min().unwrap_or(&0);
    let most = *crowding.iter().flatten().max().unwrap_or(&0);
    let scale = |crowding: i64| (MAX * (most + least - crowding)).checked_div(most).unwrap_or(MAX);
    crowding.into_iter().map(|crowding| crowding.map_or(0, scale)).collect()
}

/// The pod's preferences about others, and theirs about it.
fn pod_preferences<'a>(topology: &Topology<'a>, nodes: &[&Node]) -> Vec<i64> {
    let shape = &*topology.profile.shape;
    let mut pull: BTreeMap<&str, BTreeMap<&str, i64>> = BTreeMap::new();
    let mut add = |term: &'a PodAffinityTerm, weight: i64, population: &'a Population| {
        for (value, pods) in topology.whereabouts(population, &term.topology_key) {
            *pull.entry(&term.topology_key).or_default().entry(value).or_default() += weight * pods;
        }
    };
    for (term, weight) in preferences(shape) {
        topology.selected_by(term).for_each(|population| add(term, weight, population));
    }
    for population in topology.census.with_affinity() {
        let other = &*population.profile.shape;
        // 1 is the default `hardPodAffinityWeight`.
        for (term, weight) in preferences(other).chain(other.affinity.iter().map(|term| (term, 1))) {
            if topology.selects(term, shape) {
                add(term, weight, population);
            }
        }
    }

    let pull_on = |node: &&Node| -> i64 {
        pull.iter().filter_map(|(key, values)| values.get(node.view.labels.get(*key)?.as_str())).sum()
    };
    let pulls: Vec<_> = nodes.iter().map(pull_on).collect();
    let least = *pulls.iter().min().unwrap_or(&0);
    relative(pulls.into_iter().map(|pull| pull - least).collect())
}

fn preferences(shape: &PodShape) -> impl Iterator<Item = (&PodAffinityTerm, i64)> {
    let towards = shape.preferred_affinity.iter().map(|it| (&it.term, i64::from(it.weight)));
    towards.chain(shape.preferred_anti_affinity.iter().map(|it| (&it.term, -i64::from(it.weight))))
}
