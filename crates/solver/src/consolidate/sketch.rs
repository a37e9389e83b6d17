//! A quick model of part of the fleet: its room, its pods, and the counts that their rules go by.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::stage::Stage;
use super::tariff::Tariff;
use crate::census::Place;
use crate::dimensions::fits;
use crate::ledger::Ledger;
use crate::scene::Scene;
use crate::topology::Rule;

/// A set of a sketch's members, one bit each.
pub type Set = u64;

pub fn members_of(set: Set) -> impl Iterator<Item = usize> {
    (0..Set::BITS as usize).filter(move |member| set >> member & 1 == 1)
}

/// What all sketches of a survey share.
pub struct Atlas<'a> {
    pub stage: &'a Stage<'a>,
    pub scene: &'a Scene<'a>,
    pub tariff: Tariff<'a>,
    /// By pod of the stage. `None` for one that cannot be planned.
    pub class_of: Vec<Option<usize>>,
    /// By node.
    pub rooms: Vec<Vec<i64>>,
    /// By dimension: makes amounts comparable, and lets the scarce dimensions decide.
    pub weights: Vec<f64>,
    /// The nodes that take pods, those with most room first.
    roomiest: Vec<usize>,
}

impl<'a> Atlas<'a> {
    pub fn new(stage: &'a Stage<'a>, scene: &'a Scene<'a>) -> Self {
        let mut class_of = vec![None; scene.problem.pods.len()];
        for (index, class) in scene.classes.iter().enumerate() {
            class.pods.iter().for_each(|&pod| class_of[pod] = Some(index));
        }
        let demand = scene.demand();
        let rooms: Vec<_> = Ledger::new(scene).hosts.into_iter().map(|host| host.room).collect();
        let weight = |(dimension, &demand): (usize, &f64)| {
            let candidates = stage.survey.candidates.iter();
            let free: f64 = candidates.map(|candidate| rooms[candidate.node][dimension].max(0) as f64).sum();
            if demand > 0.0 { (demand / (demand + free)).powi(3) / demand } else { 0.0 }
        };
        let weights = demand.iter().enumerate().map(weight).collect();
        let mut roomiest: Vec<_> =
            (0..rooms.len()).filter(|&node| scene.problem.nodes[node].takes_pods).collect();
        // Room is of use only as far as every common resource has some.
        let users =
            |dimension: usize| scene.classes.iter().filter(|class| class.requests[dimension] > 0).count();
        let dimensions: Vec<usize> =
            (0..demand.len()).filter(|&d| 2 * users(d) > scene.classes.len()).collect();
        roomiest.sort_by_cached_key(|&node| {
            let shares = dimensions.iter().map(|&d| rooms[node][d].max(0) as f64 / demand[d]);
            Reverse(shares.fold(f64::MAX, f64::min).to_bits())
        });
        Self { stage, scene, tariff: Tariff::new(scene), class_of, rooms, weights, roomiest }
    }

    /// The candidate's pods, by their index in the stage.
    pub fn pods_of(&self, candidate: usize) -> impl Iterator<Item = usize> + use<> {
        let first = self.stage.first;
        self.stage.survey.candidates[candidate].pods.clone().map(move |pod| pod - first)
    }
}

/// Where a group's counts are in a sketch's table.
#[derive(Clone, Copy)]
pub struct Counter {
    pub start: usize,
    /// `None` if it counts by host.
    pub partition: Option<usize>,
}

pub struct Item {
    pub class: usize,
    /// Its requests, weighted.
    pub direction: Vec<f64>,
    pub length: f64,
    /// The places that its own rules allow.
    pub places: Vec<usize>,
    /// Each with whether the pod counts itself.
    pub rules: Vec<(Counter, Rule, bool)>,
    pub counted_in: Vec<Counter>,
    /// The partition of its first rule that is not by host, and the domains where nodes are on sale.
    pub on_sale: Option<(usize, Vec<usize>)>,
}

pub struct Sketch<'a> {
    pub atlas: &'a Atlas<'a>,
    /// Candidates. Member `n` is on place `n`.
    pub members: Vec<usize>,
    /// Nodes: the members', then others with room.
    pub places: Vec<usize>,
    /// In the order in which they are placed.
    pub items: Vec<Item>,
    /// By member: its pods, each with its item.
    pub loads: Vec<Vec<(usize, usize)>>,
    pub counts: Vec<i32>,
}

impl<'a> Sketch<'a> {
    /// Besides the members, the `others` roomiest nodes that suit one of their pods take part.
    pub fn new(atlas: &'a Atlas<'a>, members: Vec<usize>, others: usize) -> Self {
        let Atlas { scene, tariff, .. } = atlas;
        let pods =
            |&member: &usize| atlas.pods_of(member).filter_map(|pod| Some((pod, atlas.class_of[pod]?)));
        let mut classes: Vec<usize> = members.iter().flat_map(pods).map(|(_, class)| class).collect();
        // A pod with few choices goes before the large ones that would leave it none.
        classes.sort_by_cached_key(|&class| {
            let article = &tariff.articles[class];
            let is_free = scene.classes[class].levels[0].terms.is_empty();
            (article.per_node == u32::MAX, is_free, Reverse(article.worth.to_bits()), class)
        });
        classes.dedup();
        let level = |class: usize| &scene.classes[class].levels[0];

        let mut places: Vec<_> =
            members.iter().map(|&member| atlas.stage.survey.candidates[member].node).collect();
        let suits = |node: &usize| {
            !places.contains(node) && classes.iter().any(|&c| level(c).reach.nodes.contains(*node))
        };
        places.extend(atlas.roomiest.iter().copied().filter(suits).take(others).collect::<Vec<_>>());

        let (mut counters, mut counts) = (BTreeMap::new(), Vec::new());
        for term in classes.iter().flat_map(|&class| &level(class).terms) {
            counters.entry(term.group).or_insert_with(|| {
                let (group, start) = (&scene.topology.groups[term.group], counts.len());
                let tallies: Vec<_> = if group.by_host {
                    let at =
                        |&node: &usize| scene.census.at(&scene.topology, term.group, Place::Existing(node));
                    places.iter().map(at).collect()
                } else {
                    let domains = 0..scene.topology.partition_of(term.group).values.len();
                    domains.map(|domain| scene.census.in_domain(term.group, domain)).collect()
                };
                counts.extend(tallies.into_iter().map(|tally| tally.map_or(0, |tally| tally.members as i32)));
                Counter { start, partition: (!group.by_host).then_some(group.partition) }
            });
        }
        let item = |&index: &usize| {
            let class = &scene.classes[index];
            let direction: Vec<f64> =
                class.requests.iter().zip(&atlas.weights).map(|(&r, w)| r as f64 * w).collect();
            let rules: Vec<_> =
                level(index).terms.iter().map(|t| (counters[&t.group], t.rule, t.own)).collect();
            let binding = rules.iter().filter(|(_, rule, _)| !matches!(rule, Rule::Courtesy { .. }));
            let on_sale = binding.filter_map(|(counter, ..)| counter.partition).next().map(|partition| {
                let domains = 1..scene.topology.partitions[partition].values.len();
                (partition, domains.filter(|&domain| tariff.serves(index, partition, domain)).collect())
            });
            let holds = |&place: &usize| {
                level(index).reach.nodes.contains(places[place])
                    && fits(&class.requests, &atlas.rooms[places[place]])
            };
            Item {
                class: index,
                length: direction
                    .iter()
                    .map(|amount| amount * amount)
                    .sum::<f64>()
                    .sqrt()
                    .max(f64::MIN_POSITIVE),
                direction,
                places: (0..places.len()).filter(holds).collect(),
                rules,
                counted_in: class.member_of.iter().filter_map(|group| counters.get(group)).copied().collect(),
                on_sale,
            }
        };
        let items = classes.iter().map(item).collect();
        let item_of: BTreeMap<usize, usize> = classes.iter().copied().zip(0..).collect();
        let loads =
            members.iter().map(|member| pods(member).map(|(pod, class)| (pod, item_of[&class])).collect());
        Self { atlas, loads: loads.collect(), members, places, items, counts }
    }
}
