//! Pods tied by affinity. The pod that is placed first decides where the others must go, so it is
//! sent where they can follow.

use std::cmp::Reverse;

use fixedbitset::FixedBitSet as Bits;

use crate::census::Census;
use crate::class::{Builder, Class, Level};
use crate::dimensions::{fits, sum};
use crate::topology::{Rule, Term};

/// Chains of affinity longer than this are still placed, by retrying.
const MAX_DEPTH: usize = 8;

/// Sets each class's depth, and splits off leaders: pods that first try where a follower can go.
pub fn lead_the_way<'a>(builder: &mut Builder<'a, '_>, census: &Census, classes: &mut Vec<Class<'a>>) {
    let wants = |class: &Class| -> Vec<Term> {
        let terms = class.levels[0].terms.iter().filter(|term| term.rule == Rule::Affinity);
        terms.filter(|term| builder.topology.groups[term.group].live).copied().collect()
    };
    let mut ties: Vec<(usize, Term)> = (0..classes.len())
        .flat_map(|class| wants(&classes[class]).into_iter().map(move |t| (class, t)))
        .collect();
    if ties.is_empty() {
        return;
    }
    let mut members = vec![Vec::new(); builder.topology.groups.len()];
    for (index, class) in classes.iter().enumerate() {
        class.member_of.iter().for_each(|&group| members[group].push(index));
    }
    for _ in 0..MAX_DEPTH {
        for (follower, term) in &ties {
            // A pod that could start a domain must not, if a match may be bound elsewhere first.
            let depths = members[term.group]
                .iter()
                .filter(|&&m| classes[m].leads(term.group))
                .map(|&m| classes[m].depth + 1);
            let after = depths.min();
            classes[*follower].depth = classes[*follower].depth.max(after.unwrap_or(0)).min(MAX_DEPTH);
        }
    }

    // The deepest go first, so that what they need is handed along a chain.
    ties.sort_by_key(|&(follower, term)| (!term.required, Reverse(classes[follower].depth)));
    let mut leader_of: Vec<Option<usize>> = vec![None; classes.len()];
    for (follower, term) in ties {
        if census.total(term.group) > 0 && term.own {
            continue;
        }
        for &member in members[term.group].iter().filter(|&&member| member != follower) {
            let follower = &classes[leader_of[follower].unwrap_or(follower)];
            let by_host = builder.topology.groups[term.group].by_host;
            let wanted = if by_host { follower.pods.len() } else { 1 };
            let (offers, nodes) = within_reach(builder, follower, &classes[member], &term);
            let mut narrow = |class: &Class| {
                let reach = builder.reaches.narrowed(&class.levels[0].reach, &offers, &nodes);
                let possible = !(reach.offers.is_clear() && reach.nodes.is_clear());
                possible.then(|| Level { reach, ..class.levels[0].clone() })
            };
            if let Some((leader, level)) = leader_of[member].and_then(|at| Some((at, narrow(&classes[at])?)))
            {
                classes[leader].levels.insert(0, level);
            } else if let Some(level) = narrow(&classes[member]).filter(|_| !classes[member].pods.is_empty())
            {
                let count = wanted.min(classes[member].pods.len());
                let pods = classes[member].pods.drain(..count).collect();
                let mut leader = Class { pods, ..classes[member].clone() };
                leader.levels.insert(0, level);
                leader_of[member] = Some(classes.len());
                classes.push(leader);
            }
        }
    }
    classes.retain(|class| !class.pods.is_empty());
}

/// The offers and nodes that share a domain with a place where `follower` could run.
fn within_reach(builder: &Builder, follower: &Class, leader: &Class, term: &Term) -> (Bits, Bits) {
    let Builder { problem, catalog, topology, .. } = builder;
    let partition = topology.partition_of(term.group);
    let requests =
        if partition.by_host { sum(&follower.requests, &leader.requests) } else { follower.requests.clone() };
    let places = |level: &Level| {
        let offers = catalog.filter(&level.reach.offers, |o| fits(&requests, catalog.room(o)));
        let mut nodes = level.reach.nodes.clone();
        for node in level.reach.nodes.ones() {
            nodes.set(node, fits(&requests, &catalog.dimensions.room(&problem.nodes[node].room, |_| None)));
        }
        (!(offers.is_disjoint(&catalog.buyable) && nodes.is_clear())).then_some((offers, nodes))
    };
    let nowhere = || (catalog.none(), Bits::with_capacity(problem.nodes.len()));
    let (offers, nodes) = follower.levels.iter().find_map(places).unwrap_or_else(nowhere);
    if partition.by_host {
        return (offers, nodes);
    }
    let offers = &offers & &catalog.buyable;
    let (mut near_offers, mut near_nodes) = nowhere();
    for (domain, offers_in) in partition.offers_in.iter().enumerate().skip(1) {
        if !offers_in.is_disjoint(&offers) || nodes.ones().any(|node| partition.of_node[node] == domain) {
            near_offers |= offers_in;
            near_nodes.extend((0..problem.nodes.len()).filter(|&node| partition.of_node[node] == domain));
        }
    }
    (near_offers, near_nodes)
}
