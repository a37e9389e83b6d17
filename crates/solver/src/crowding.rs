//! Rules about which pods may share a node, in the one form that the packer knows: a node that
//! holds an owner of a cap holds at most so many pods that count against it.

use std::collections::{BTreeMap, BTreeSet};

use kerf_model::HostPort;

use crate::class::{Class, Level};
use crate::pack::{Order, Share};
use crate::scene::Scene;
use crate::topology::{Rule, Term};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Subject {
    Group(usize),
    Port(HostPort),
}

pub struct Crowding<'a> {
    scene: &'a Scene<'a>,
    /// By group, the caps that some pending pod puts on it.
    caps: BTreeMap<usize, BTreeSet<u32>>,
    ports: BTreeSet<HostPort>,
    ids: BTreeMap<(Subject, u32), usize>,
}

impl<'a> Crowding<'a> {
    pub fn new(scene: &'a Scene<'a>) -> Self {
        let mut caps: BTreeMap<_, BTreeSet<_>> = BTreeMap::new();
        for term in scene.classes.iter().flat_map(|class| &class.levels[0].terms) {
            if let Some(cap) = cap_of(scene, term) {
                caps.entry(term.group).or_default().insert(cap);
            }
        }
        let ports = scene.classes.iter().flat_map(|class| &class.shape.host_ports).copied().collect();
        Self { scene, caps, ports, ids: BTreeMap::new() }
    }

    /// The shares that hold in every valid plan. A pod that counts for another's spread without
    /// having it may exceed the cap by being bound later.
    pub fn unavoidable_shares(&mut self, order: &mut Order, class: &Class) -> Vec<Share> {
        let mut shares = self.shares(order, class, class.required());
        shares.retain(|share| share.owns && share.counts);
        shares
    }

    pub fn shares(&mut self, order: &mut Order, class: &Class, level: &Level) -> Vec<Share> {
        let mut roles: BTreeMap<(Subject, u32), (bool, bool)> = BTreeMap::new();
        for &group in &class.member_of {
            for &cap in self.caps.get(&group).into_iter().flatten() {
                roles.entry((Subject::Group(group), cap)).or_default().0 = true;
            }
        }
        for term in &level.terms {
            if let Some(cap) = cap_of(self.scene, term) {
                roles.entry((Subject::Group(term.group), cap)).or_default().1 = true;
            }
        }
        for own in &class.shape.host_ports {
            for &port in self.ports.iter().filter(|port| port.clashes_with(own)) {
                let role = roles.entry((Subject::Port(port), 1)).or_default();
                *role = (true, role.1 || port == *own);
            }
        }
        let share = |(key, (counts, owns)): ((Subject, u32), _)| {
            let cap = *self.ids.entry(key).or_insert_with(|| {
                order.caps.push(key.1);
                order.caps.len() - 1
            });
            Share { cap, counts, owns }
        };
        roles.into_iter().map(share).collect()
    }
}

fn cap_of(scene: &Scene, term: &Term) -> Option<u32> {
    let group = &scene.topology.groups[term.group];
    match term.rule {
        _ if !(group.by_host && group.live) => None,
        Rule::Spread { max_skew, .. } => Some(max_skew),
        Rule::AntiAffinity => Some(term.own.into()),
        Rule::Affinity | Rule::Courtesy { .. } => None,
    }
}
