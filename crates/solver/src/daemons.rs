//! The DaemonSet pods that a new node will run take part in the rules between pods too.

use std::collections::BTreeSet;

use fixedbitset::FixedBitSet as Bits;
use kerf_model::{PodAffinityTerm, PodShape, label};

use crate::census::{Census, Place};
use crate::class::{Builder, Class, Level};
use crate::reach;
use crate::scene::could_run;
use crate::selection::namespace_labels;
use crate::topology::{Brought, Rule, Term};

/// Applies pod affinity and anti-affinity.
pub fn account_for(builder: &mut Builder, census: &Census, classes: &mut [Class]) {
    let catalog = builder.catalog;
    let attracting: Vec<Bits> = classes.iter_mut().map(|class| account(builder, census, class)).collect();
    for (index, offers) in attracting.iter().enumerate() {
        // Only while no match runs anywhere may a pod that matches its own affinity go anywhere.
        if could_run(catalog, classes, &(offers & &catalog.buyable)) {
            let terms = classes[index].levels.iter_mut().flat_map(|level| &mut level.terms);
            terms.filter(|term| is_required_affinity(term)).for_each(|term| term.own = false);
        }
    }
}

/// Tells the groups of required spreads which members new nodes bring.
pub fn count_for_spreads(builder: &mut Builder, classes: &[Class]) {
    let Builder { problem, catalog, selections, topology, .. } = builder;
    let terms = classes.iter().flat_map(|class| &class.required().terms);
    let spreads = terms.filter(|term| matches!(term.rule, Rule::Spread { .. })).map(|term| term.group);
    let held_by: Vec<_> = problem.daemons.iter().map(|daemon| selections.holding(daemon)).collect();
    for index in spreads.collect::<BTreeSet<_>>() {
        let group = &mut topology.groups[index];
        let mut by_offer = Vec::new();
        for (_, runs_on) in
            held_by.iter().zip(&catalog.daemon_offers).filter(|(ids, _)| ids.contains(&group.selection))
        {
            by_offer.resize(catalog.offers.len(), 0);
            runs_on.ones().for_each(|offer| by_offer[offer] += 1);
        }
        let Some(&most) = by_offer.iter().max() else { continue };
        let fewest = topology.partitions[group.partition].offers_in.iter().map(|inside| {
            // A claim may allow an offer that is sold out now.
            let bringing =
                |count| catalog.filter(&(inside & &catalog.viable), |offer| by_offer[offer] == count);
            (0..=most).find(|&count| could_run(catalog, classes, &bringing(count))).unwrap_or(0)
        });
        group.brought = Some(Brought { fewest: fewest.collect(), by_offer });
    }
}

fn is_required_affinity(term: &Term) -> bool {
    term.required && term.rule == Rule::Affinity
}

/// Returns the offers whose DaemonSets match the class's required affinity.
fn account(builder: &mut Builder, census: &Census, class: &mut Class) -> Bits {
    let (problem, catalog, shape) = (builder.problem, builder.catalog, class.shape);
    let selects = |term: &PodAffinityTerm, pod: &PodShape| {
        term.selects(pod, namespace_labels(&problem.namespaces, pod))
    };
    let (mut hostile, mut friendly) = (Bits::new(), Bits::new());
    let mut closed = Vec::new();
    for (daemon, runs_on) in problem.daemons.iter().zip(&catalog.daemon_offers) {
        let own = shape.anti_affinity.iter().filter(|term| selects(term, daemon));
        for term in own.chain(daemon.anti_affinity.iter().filter(|term| selects(term, shape))) {
            if term.topology_key == label::HOSTNAME {
                hostile.union_with(runs_on);
            } else {
                // Any node of the plan may bring the DaemonSet into the domain.
                let column = catalog.column(label::canonical(&term.topology_key));
                for (value, domain) in column.values.iter().zip(&column.offers_with).skip(1) {
                    if !domain.is_disjoint(runs_on) {
                        hostile.union_with(domain);
                        closed.push((&term.topology_key, value.clone()));
                    }
                }
            }
        }
        if !shape.affinity.is_empty() && shape.affinity.iter().all(|term| selects(term, daemon)) {
            friendly.union_with(runs_on);
        }
    }

    if !hostile.is_clear() {
        hostile.toggle_range(..);
        let open = reach::nodes_where(problem, |_, node| {
            closed.iter().all(|(key, value)| node.labels.get(*key) != value.as_ref())
        });
        for level in &mut class.levels {
            level.reach = builder.reaches.narrowed(&level.reach, &hostile, &open);
        }
    }
    let attracting = friendly.clone();
    if !friendly.is_clear() {
        for term in &shape.affinity {
            friendly.difference_with(&catalog.column(label::canonical(&term.topology_key)).offers_with[0]);
        }
        let nodes = reach::nodes_where(problem, |node, _| {
            let tally = |group| census.at(&builder.topology, group, Place::Existing(node));
            let mut affinity = class.required().terms.iter().filter(|term| is_required_affinity(term));
            affinity.all(|term| tally(term.group).is_some_and(|tally| tally.members > 0))
        });
        // Before each level comes one on which the node itself meets the affinity.
        for level in std::mem::take(&mut class.levels) {
            let reach = builder.reaches.narrowed(&level.reach, &friendly, &nodes);
            let terms = level.terms.iter().filter(|term| !is_required_affinity(term)).copied().collect();
            class.levels.extend([Level { reach, terms, pins: level.pins.clone() }, level]);
        }
    }
    attracting
}
