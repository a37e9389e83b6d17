//! The problem in the solver's own terms. It is built once and does not change during a solve.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use fixedbitset::FixedBitSet as Bits;
use kerf_model::plan::Problem;

use crate::catalog::Catalog;
use crate::class::{self, Builder, Class};
use crate::dimensions::fits;
use crate::reach::Reaches;
use crate::selection::{Selection, Selections};
use crate::template::Interests;
use crate::topology::{Census, Place, Tally, Topology};
use crate::{Refusal, Refused, ties};

pub struct Scene<'a> {
    pub problem: &'a Problem,
    pub catalog: Catalog<'a>,
    pub topology: Topology<'a>,
    /// In the order in which they are placed.
    pub classes: Vec<Class<'a>>,
    /// Of the pods that are already bound.
    pub census: Census,
    /// Pods that are refused without being tried.
    pub unplannable: Vec<Refused>,
}

impl<'a> Scene<'a> {
    pub fn new(problem: &'a Problem) -> Self {
        let mut selections = Selections::new(&problem.namespaces);
        let mut sets = Vec::new();
        let mut unplannable = Vec::new();
        let mut interests = Interests::default();
        for alike in class::sort_pods(problem, &mut selections) {
            if let Some(rule) = &alike.shape.unsupported {
                unplannable.push(Refused { pods: alike.pods, refusal: Refusal::Unsupported(rule.clone()) });
            } else if alike.shape.has_resource_claims {
                unplannable.push(Refused { pods: alike.pods, refusal: Refusal::ResourceClaims });
            } else {
                interests.note(alike.shape, alike.volumes);
                sets.push(alike);
            }
        }
        let catalog = Catalog::new(problem, &interests);
        let reaches = Reaches::new(problem, &catalog);
        let mut builder =
            Builder { problem, catalog: &catalog, selections, reaches, topology: Topology::default() };
        let held_by: Vec<_> = sets.iter().map(|alike| alike.selections.clone()).collect();
        let mut classes: Vec<_> = sets.into_iter().map(|alike| builder.class(alike)).collect();
        let census = link(&mut builder, &mut classes, &held_by);
        builder.topology.find_real_domains(|offers| {
            let offers = offers & &catalog.buyable;
            !offers.is_clear()
                && classes.iter().any(|class| {
                    let mut own = class.required().reach.offers.intersection(&offers);
                    own.any(|offer| fits(&class.requests, catalog.room(offer)))
                })
        });
        ties::lead_the_way(&mut builder, &census, &mut classes);
        let topology = builder.topology;
        let mut scene = Self { problem, catalog, topology, classes: Vec::new(), census, unplannable };
        scene.classes = scene.in_order(classes);
        scene
    }

    /// The most preferred of `offers` that can be bought and holds `requests`.
    pub fn first_fit(&self, offers: &Bits, requests: &[i64]) -> Option<usize> {
        offers.intersection(&self.catalog.buyable).find(|&offer| fits(requests, self.catalog.room(offer)))
    }

    /// Pods that others wait for come first, then high priority, then few choices, then size.
    fn in_order(&self, mut classes: Vec<Class<'a>>) -> Vec<Class<'a>> {
        let mut totals = vec![1.0; self.catalog.dimensions.len()];
        for class in &classes {
            for (total, &request) in totals.iter_mut().zip(&class.requests) {
                *total += request as f64 * class.pods.len() as f64;
            }
        }
        classes.sort_by_cached_key(|class| {
            let first = &class.levels[0];
            let can_buy = self.first_fit(&class.required().reach.offers, &class.requests).is_some();
            let choices = if first.pins.is_empty() { usize::MAX } else { first.reach.offers.count_ones(..) };
            let size: f64 = class.requests.iter().zip(&totals).map(|(&r, total)| r as f64 / total).sum();
            let nodes = first.reach.nodes.count_ones(..);
            let choices = (can_buy, first.terms.is_empty() && first.pins.is_empty(), choices, nodes);
            let only_counted = first.terms.is_empty() && class.levels.len() == 1;
            (
                class.depth,
                Reverse(class.shape.priority),
                only_counted && can_buy,
                choices,
                Reverse(size.to_bits()),
            )
        });
        classes
    }
}

/// Tells each class the groups that it is in, and counts the pods that are already bound.
fn link<'a>(builder: &mut Builder<'a, '_>, classes: &mut [Class<'a>], held_by: &[Vec<usize>]) -> Census {
    let Builder { problem, catalog, selections, topology, .. } = builder;
    let pending: BTreeSet<usize> = held_by.iter().flatten().copied().collect();
    let bound = || {
        let nodes = problem.nodes.iter().enumerate();
        nodes.flat_map(|(index, node)| node.pods.iter().map(move |(shape, count)| (index, shape, *count)))
    };
    let mut guards = Vec::new();
    for (node, shape, count) in bound() {
        for term in &shape.anti_affinity {
            let selection = selections.id(Selection::of_term(term));
            if pending.contains(&selection) {
                guards.push((
                    topology.group(problem, catalog, selection, &term.topology_key, None),
                    node,
                    count,
                ));
            }
        }
    }
    let mut groups_of = vec![Vec::new(); selections.len()];
    for (index, group) in topology.groups.iter_mut().enumerate() {
        groups_of[group.selection].push(index);
        group.live = group.watched && pending.contains(&group.selection);
    }
    let groups =
        |held_by: &[usize]| held_by.iter().flat_map(|&id| &groups_of[id]).copied().collect::<Vec<_>>();
    for (class, held_by) in classes.iter_mut().zip(held_by) {
        class.member_of = groups(held_by);
        for level in &mut class.levels {
            let involved = level.terms.iter().map(|term| &term.group).chain(&class.member_of);
            let live = involved.map(|&group| &topology.groups[group]).filter(|g| g.live && !g.by_host);
            level.pins = live.map(|group| group.partition).collect::<BTreeSet<_>>().into_iter().collect();
        }
    }

    let mut census = Census::new(topology);
    for (group, node, count) in guards {
        census.record(topology, group, Place::Existing(node), Tally { members: 0, guards: count });
    }
    let mut known = BTreeMap::new();
    for (node, shape, count) in bound().filter(|_| !topology.groups.is_empty()) {
        for &group in &*known.entry(Arc::as_ptr(shape)).or_insert_with(|| groups(&selections.holding(shape)))
        {
            census.record(topology, group, Place::Existing(node), Tally { members: count, guards: 0 });
        }
    }
    census
}
