//! Pods that schedule alike form a class, and each class has a ladder of ever fewer preferences.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::sync::Arc;

use kerf_model::plan::{Problem, Volume};
use kerf_model::{NodeTerm, PodAffinityTerm, PodShape, SmolStr, Weighted};

use crate::catalog::Catalog;
use crate::dimensions::Dimensions;
use crate::reach::{self, Reach, Reaches};
use crate::selection::{Selection, Selections};
use crate::topology::{Rule, Term, Topology};

/// Pods that no rule can tell apart.
pub struct Alike<'a> {
    /// Oldest first.
    pub pods: Vec<usize>,
    /// That of the first pod. Others differ at most in labels that no selector reads.
    pub shape: &'a PodShape,
    /// Those of the first pod. Others have the same drivers and node terms in the same order, but may
    /// have claims of their own.
    pub volumes: &'a [Volume],
    /// Volumes that other pods use too, and that so may be attached already.
    pub shared_volumes: Vec<&'a Volume>,
    pub selections: Vec<usize>,
}

#[derive(Clone)]
pub struct Class<'a> {
    pub pods: Vec<usize>,
    pub shape: &'a PodShape,
    pub volumes: &'a [Volume],
    /// Each with the dimension that it counts against.
    pub shared_volumes: Vec<(usize, &'a SmolStr)>,
    pub requests: Vec<i64>,
    /// From every preference to none. Never empty.
    pub levels: Vec<Level>,
    pub member_of: Vec<usize>,
    /// The groups that its required anti-affinity keeps away.
    pub guards: Vec<usize>,
    /// How many classes must be placed, one after another, before its affinities can be met.
    pub depth: usize,
}

#[derive(Clone)]
pub struct Level {
    pub reach: Rc<Reach>,
    pub terms: Vec<Term>,
    /// The partitions in which a new node's domain must be fixed for the pod.
    pub pins: Vec<usize>,
}

impl Class<'_> {
    /// Whether it is in a group without waiting for a member of it.
    pub fn leads(&self, group: usize) -> bool {
        let waits = |term: &Term| term.group == group && term.rule == Rule::Affinity;
        self.member_of.contains(&group) && !self.levels[0].terms.iter().any(waits)
    }

    /// What it takes on a node where its shared volumes are attached already.
    pub fn least_requests(&self) -> Vec<i64> {
        let mut requests = self.requests.clone();
        self.shared_volumes.iter().for_each(|&(dimension, _)| requests[dimension] -= 1);
        requests
    }

    /// The level without preferences.
    pub fn required(&self) -> &Level {
        &self.levels[self.levels.len() - 1]
    }
}

impl Level {
    /// The groups of which the pod must find a member on its own node.
    pub fn wanted_on_host(&self, topology: &Topology) -> impl Iterator<Item = &Term> {
        self.terms.iter().filter(|term| term.rule == Rule::Affinity && topology.groups[term.group].by_host)
    }
}

/// Sorts the pods into sets of alike ones, and numbers every selection that matters to them.
pub fn sort_pods<'a>(problem: &'a Problem, selections: &mut Selections<'a>) -> Vec<Alike<'a>> {
    let mut shapes: Vec<&PodShape> = Vec::new();
    let mut by_address = BTreeMap::new();
    let shape_of = problem.pods.iter().map(|pod| {
        *by_address.entry(Arc::as_ptr(&pod.shape)).or_insert_with(|| {
            shapes.push(&pod.shape);
            shapes.len() - 1
        })
    });
    let shape_of: Vec<usize> = shape_of.collect();
    shapes.iter().for_each(|shape| selections.add_those_of(shape));
    let bound = problem.nodes.iter().flat_map(|node| &node.pods).map(|(shape, _)| shape);
    for shape in bound.chain(&problem.daemons) {
        for term in &shape.anti_affinity {
            selections.id(Selection::of_term(term));
        }
    }

    let mut kinds = BTreeMap::new();
    let kind_of = shapes.iter().map(|&s| {
        let size = (&s.requests, s.priority, selections.holding(s));
        let nodes = (&s.node_selector, &s.node_terms, &s.preferred_node_terms, &s.tolerations, &s.host_ports);
        let spreads = (&s.spreads, (!s.spreads.is_empty()).then_some(&s.namespace));
        let pods = (&s.affinity, &s.anti_affinity, &s.preferred_affinity, &s.preferred_anti_affinity);
        let next = kinds.len();
        *kinds.entry((size, nodes, spreads, pods, s.has_resource_claims, &s.unsupported)).or_insert(next)
    });
    let kind_of: Vec<usize> = kind_of.collect();

    let shared = shared_volumes(problem);
    let mut ids = BTreeMap::new();
    let mut sets: Vec<Alike> = Vec::new();
    for (index, pod) in problem.pods.iter().enumerate() {
        let volumes = pod.volumes.iter().map(|v| (&v.driver, &v.node_terms, shared.get(&v.id).copied()));
        let id = *ids.entry((kind_of[shape_of[index]], volumes.collect::<Vec<_>>())).or_insert_with(|| {
            sets.push(Alike {
                pods: Vec::new(),
                shape: &pod.shape,
                volumes: &pod.volumes,
                shared_volumes: pod.volumes.iter().filter(|volume| shared.contains(&volume.id)).collect(),
                selections: selections.holding(&pod.shape),
            });
            sets.len() - 1
        });
        sets[id].pods.push(index);
    }
    sets
}

fn shared_volumes(problem: &Problem) -> BTreeSet<&SmolStr> {
    let mut seen = BTreeSet::new();
    let volumes = problem.pods.iter().flat_map(|pod| &pod.volumes).filter(|volume| volume.driver.is_some());
    let mut shared: BTreeSet<_> = volumes.map(|volume| &volume.id).filter(|&id| !seen.insert(id)).collect();
    if !seen.is_empty() {
        let attached = problem.nodes.iter().flat_map(|node| node.attached.values().flatten());
        shared.extend(attached.filter(|id| seen.contains(id)));
    }
    shared
}

/// Turns sets of alike pods into classes.
pub struct Builder<'a, 'c> {
    pub problem: &'a Problem,
    pub catalog: &'c Catalog<'a>,
    pub selections: Selections<'a>,
    pub reaches: Reaches<'a, 'c>,
    pub topology: Topology<'a>,
}

impl<'a> Builder<'a, '_> {
    /// Leaves `member_of` and the pins empty, since they depend on the other classes.
    pub fn class(&mut self, alike: Alike<'a>) -> Class<'a> {
        let Alike { shape, volumes, .. } = alike;
        let (required, mut preferred) = self.terms(&alike);
        let guards = required.iter().filter(|term| term.rule == Rule::AntiAffinity).map(|term| term.group);
        let guards = guards.collect();
        let mut node_terms = self.heaviest_first(&shape.preferred_node_terms);
        node_terms.retain(|term| **term != NodeTerm::default());
        let mut avoids_soft_taints = self.problem.pools.iter().any(|pool| reach::minds(shape, &pool.taints));

        let mut levels = Vec::new();
        loop {
            levels.push(Level {
                reach: self.reaches.of(shape, volumes, node_terms.first().copied(), avoids_soft_taints),
                terms: [&required[..], &preferred].concat(),
                pins: Vec::new(),
            });
            let next_is_spread = preferred.first().map(|term| matches!(term.rule, Rule::Spread { .. }));
            if next_is_spread != Some(false) && !node_terms.is_empty() {
                node_terms.remove(0);
            } else if !preferred.is_empty() {
                preferred.remove(0);
            } else if !std::mem::take(&mut avoids_soft_taints) {
                break;
            }
        }
        let dimensions = &self.catalog.dimensions;
        let shared = alike.shared_volumes.iter().filter_map(|v| Some((dimension_of(dimensions, v)?, &v.id)));
        let shared_volumes = shared.collect::<BTreeSet<_>>().into_iter().collect();
        let mut requests = dimensions.requests(&shape.requests);
        let attached =
            volumes.iter().filter_map(|volume| Some((dimension_of(dimensions, volume)?, &volume.id)));
        attached.collect::<BTreeSet<_>>().into_iter().for_each(|(dimension, _)| requests[dimension] += 1);
        let pods = alike.pods;
        Class { pods, shape, volumes, shared_volumes, requests, levels, member_of: vec![], guards, depth: 0 }
    }

    /// The required terms, and the preferred ones in the order in which they are given up.
    fn terms(&mut self, alike: &Alike<'a>) -> (Vec<Term>, Vec<Term>) {
        let shape = alike.shape;
        let mut wanted = Vec::new();
        let alone = |term: &'a PodAffinityTerm, rule, required| {
            (Selection::of_term(term), &term.topology_key, None, rule, required)
        };
        for term in &shape.affinity {
            wanted.push((Selection::Terms(&shape.affinity), &term.topology_key, None, Rule::Affinity, true));
        }
        wanted.extend(shape.anti_affinity.iter().map(|term| alone(term, Rule::AntiAffinity, true)));
        for (terms, rule) in [
            (&shape.preferred_affinity, Rule::Affinity),
            (&shape.preferred_anti_affinity, Rule::AntiAffinity),
        ] {
            wanted.extend(self.heaviest_first(terms).into_iter().map(|term| alone(term, rule, false)));
        }
        for spread in shape.spreads.iter().filter(|s| s.required || !self.problem.policy.ignore_preferences) {
            let rule = Rule::Spread { max_skew: spread.max_skew, min_domains: spread.min_domains };
            let selection = Selection::Spread(&shape.namespace, &spread.selector);
            wanted.push((selection, &spread.topology_key, Some((spread, shape)), rule, spread.required));
        }
        let terms = wanted.into_iter().map(|(selection, key, spread, rule, required)| {
            let selection = self.selections.id(selection);
            let group = self.topology.group(self.problem, self.catalog, selection, key, spread);
            self.topology.groups[group].watched = true;
            self.topology.groups[group].binding |= required;
            Term { group, rule, required, own: alike.selections.contains(&selection) }
        });
        terms.partition(|term| term.required)
    }

    fn heaviest_first<T>(&self, terms: &'a [Weighted<T>]) -> Vec<&'a T> {
        let mut terms: Vec<_> = terms.iter().filter(|_| !self.problem.policy.ignore_preferences).collect();
        terms.sort_by_key(|weighted| Reverse(weighted.weight));
        terms.into_iter().map(|weighted| &weighted.term).collect()
    }
}

fn dimension_of(dimensions: &Dimensions, volume: &Volume) -> Option<usize> {
    dimensions.of_driver(volume.driver.as_ref()?)
}
