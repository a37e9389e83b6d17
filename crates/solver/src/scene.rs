//! The problem in the solver's own terms. It is built once and does not change during a solve.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use fixedbitset::FixedBitSet as Bits;
use kerf_model::plan::Problem;

use crate::catalog::Catalog;
use crate::census::{Census, Place, Tally};
use crate::class::{self, Builder, Class};
use crate::dimensions::fits;
use crate::reach::Reaches;
use crate::selection::{Selection, Selections};
use crate::template::Interests;
use crate::topology::{Rule, Term, Topology};
use crate::{Refusal, Refused, daemons, ties};

pub struct Scene<'a> {
    pub problem: &'a Problem,
    pub catalog: Catalog<'a>,
    pub topology: Topology<'a>,
    /// In the order in which they are placed.
    pub classes: Vec<Class<'a>>,
    /// Of the pods that are already bound.
    pub census: Census,
    /// Pods that are refused without being tried, each set in ascending order.
    pub unplannable: Vec<Refused>,
}

impl<'a> Scene<'a> {
    pub fn new(problem: &'a Problem) -> Self {
        Self::with_most_pods(problem, i64::MAX)
    }

    /// No new node has room for more than `most_pods`, those of DaemonSets included.
    pub fn with_most_pods(problem: &'a Problem, most_pods: i64) -> Self {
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
        problem.daemons.iter().for_each(|daemon| interests.note_daemon(daemon));
        let catalog = Catalog::new(problem, &interests, most_pods);
        let reaches = Reaches::new(problem, &catalog);
        let mut builder =
            Builder { problem, catalog: &catalog, selections, reaches, topology: Topology::default() };
        let held_by: Vec<_> = sets.iter().map(|alike| alike.selections.clone()).collect();
        let mut classes: Vec<_> = sets.into_iter().map(|alike| builder.class(alike)).collect();
        let census = link(&mut builder, &mut classes, &held_by);
        add_courtesies(&mut classes);
        daemons::account_for(&mut builder, &census, &mut classes);
        builder
            .topology
            .find_real_domains(|offers| could_run(&catalog, &classes, &(offers & &catalog.buyable)));
        daemons::count_for_spreads(&mut builder, &classes);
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

    /// By dimension, what the pods of all classes request together.
    pub fn demand(&self) -> Vec<f64> {
        add_demand(vec![0.0; self.catalog.dimensions.len()], &self.classes)
    }

    /// Pods that others wait for come first, then high priority, then few choices, then size.
    fn in_order(&self, mut classes: Vec<Class<'a>>) -> Vec<Class<'a>> {
        // They start at one, since they are divided by.
        let totals = add_demand(vec![1.0; self.catalog.dimensions.len()], &classes);
        classes.sort_by_cached_key(|class| {
            let first = &class.levels[0];
            let can_buy = self.first_fit(&class.required().reach.offers, &class.requests).is_some();
            let choices = if first.pins.is_empty() { usize::MAX } else { first.reach.offers.count_ones(..) };
            let size: f64 = class.requests.iter().zip(&totals).map(|(&r, total)| r as f64 / total).sum();
            let nodes = first.reach.nodes.count_ones(..);
            let choices = (can_buy, first.terms.is_empty() && first.pins.is_empty(), choices, nodes);
            // A spread can make up for the pods that it counts only if it comes after them.
            let is_counted = first.terms.iter().any(|term| matches!(term.rule, Rule::Courtesy { .. }));
            let (free, urgency) = (first.terms.is_empty() && can_buy, Reverse(class.shape.priority));
            (class.depth, urgency, free, choices, !is_counted, Reverse(size.to_bits()))
        });
        classes
    }
}

/// `totals`, by dimension, with the requests of all the classes' pods added.
fn add_demand(mut totals: Vec<f64>, classes: &[Class]) -> Vec<f64> {
    for class in classes {
        for (total, &request) in totals.iter_mut().zip(&class.requests) {
            *total += request as f64 * class.pods.len() as f64;
        }
    }
    totals
}

/// Whether some pending pod could run on one of `offers`.
pub fn could_run(catalog: &Catalog, classes: &[Class], offers: &Bits) -> bool {
    !offers.is_clear()
        && classes.iter().any(|class| {
            let mut own = class.required().reach.offers.intersection(offers);
            own.any(|offer| fits(&class.requests, catalog.room(offer)))
        })
}

/// Has each pod that counts for a stricter spread than its own first try not to break it.
fn add_courtesies(classes: &mut [Class]) {
    let spreads = |class: &Class| -> Vec<(usize, u32, u32)> {
        let spread = |term: &Term| match term.rule {
            Rule::Spread { max_skew, min_domains } => Some((term.group, max_skew, min_domains)),
            _ => None,
        };
        class.required().terms.iter().filter_map(spread).collect()
    };
    let mut strictest: BTreeMap<usize, (u32, u32)> = BTreeMap::new();
    for (group, max_skew, min_domains) in classes.iter().flat_map(spreads) {
        let known = strictest.entry(group).or_insert((max_skew, min_domains));
        *known = (known.0.min(max_skew), known.1.max(min_domains));
    }
    for class in classes {
        let courtesies = class.member_of.iter().filter_map(|&group| {
            let &(max_skew, min_domains) = strictest.get(&group)?;
            let term = Term { group, rule: Rule::Courtesy { min_domains }, required: false, own: true };
            (!spreads(class).contains(&(group, max_skew, min_domains))).then_some(term)
        });
        let courtesies: Vec<Term> = courtesies.collect();
        if !courtesies.is_empty() {
            let last = class.required().clone();
            class.levels.iter_mut().for_each(|level| level.terms.extend(&courtesies));
            class.levels.push(last);
        }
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
        let preferred = class.levels[0].terms.clone();
        for level in &mut class.levels {
            // A pod that has given up a preference need not be pinned for it.
            let counted = |&&group: &&usize| {
                topology.groups[group].binding || preferred.iter().all(|t| t.group != group)
            };
            let involved =
                level.terms.iter().map(|term| &term.group).chain(class.member_of.iter().filter(counted));
            let live = involved.map(|&group| &topology.groups[group]).filter(|g| g.live && !g.by_host);
            level.pins = live.map(|group| group.partition).collect::<BTreeSet<_>>().into_iter().collect();
        }
    }

    let mut census = Census::new(topology);
    for (group, node, count) in guards {
        census.record(topology, group, Place::Existing(node), Tally { guards: count, ..Tally::default() });
    }
    let mut known = BTreeMap::new();
    for (node, shape, count) in bound().filter(|_| !topology.groups.is_empty()) {
        for &group in &*known.entry(Arc::as_ptr(shape)).or_insert_with(|| groups(&selections.holding(shape)))
        {
            census.record(
                topology,
                group,
                Place::Existing(node),
                Tally { members: count, ..Tally::default() },
            );
        }
    }
    census
}
