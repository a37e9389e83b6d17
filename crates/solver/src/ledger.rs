//! The plan so far. Every pod enters it through [`Ledger::fit`], which applies all rules given the
//! pods before it, so the order of entry is an order in which kube-scheduler could bind them. The
//! rest of the solver only proposes.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use fixedbitset::FixedBitSet as Bits;
use kerf_model::{HostPort, SmolStr};

use crate::catalog::clash;
use crate::census::{Census, Place, Tally};
use crate::class::{Class, Level};
use crate::dimensions::{self, fits};
use crate::purchase::{Purchase, Reshape};
use crate::reach::Way;
use crate::recount;
use crate::scene::Scene;
use crate::topology::{Rule, Term};

/// An existing node, or one to be bought. The existing ones come first, in the problem's order.
#[derive(Clone, Default)]
pub struct Host<'a> {
    /// Of an existing node. For a new one, a ceiling on what it could still take by growing.
    pub room: Vec<i64>,
    /// Each pod with its class.
    pub pods: Vec<(usize, usize)>,
    pub purchase: Option<Purchase>,
    /// The ways by which its pods chose it, by id.
    pub ways: BTreeMap<usize, Rc<Way>>,
    pub pins: BTreeSet<usize>,
    ports: Vec<HostPort>,
    shared_volumes: Vec<(usize, &'a SmolStr)>,
}

/// Where a pod is to go.
#[derive(Clone, Copy)]
pub enum Target<'t> {
    /// A host as it is.
    Host(usize),
    /// A host that may become another type, if it is new. It should also have room for `spare`.
    Grow { host: usize, spare: &'t [i64] },
    /// A new host, of the best type that also has room for `spare`.
    Open { spare: &'t [i64] },
    /// A new host of this offer, on which `padding` stays empty.
    Buy { offer: usize, padding: &'t [i64] },
}

/// A placement that keeps every rule.
pub struct Fit {
    host: Option<usize>,
    requests: Vec<i64>,
    pub purchase: Option<(Purchase, Rc<Way>)>,
}

#[derive(Clone)]
pub struct Ledger<'a> {
    pub scene: &'a Scene<'a>,
    pub hosts: Vec<Host<'a>>,
    pub census: Census,
    pub balances: Vec<i64>,
    /// By class, the pods without a place, youngest first.
    pub waiting: Vec<Vec<usize>>,
    /// The host of each placed pod, in the order of entry.
    pub entries: Vec<usize>,
    /// Whether no further host may be opened.
    pub closed: bool,
}

impl Host<'_> {
    /// The host as topology sees it, given its `number` in the ledger.
    pub fn as_place(&self, number: usize) -> Place {
        match &self.purchase {
            Some(purchase) => Place::New { host: Some(number), offer: purchase.offer() },
            None => Place::Existing(number),
        }
    }

    /// A new host as it was before it got its pods, but still held to the offers that they left it.
    pub fn emptied(&self, scene: &Scene) -> Self {
        let mut purchase = self.purchase.clone();
        if let Some(Purchase { load, ceiling_is_stale, .. }) = &mut purchase {
            self.pods
                .iter()
                .for_each(|&(_, class)| dimensions::add(load, &scene.classes[class].requests, -1));
            // A shared volume was counted only once.
            load.iter_mut().for_each(|padding| *padding = 0.max(*padding));
            *ceiling_is_stale = true;
        }
        let room = vec![i64::MAX; self.room.len()];
        Self { room, purchase, ways: self.ways.clone(), pins: self.pins.clone(), ..Self::default() }
    }
}

impl<'a> Ledger<'a> {
    pub fn new(scene: &'a Scene<'a>) -> Self {
        let dimensions = &scene.catalog.dimensions;
        let shared: BTreeSet<_> = scene.classes.iter().flat_map(|class| &class.shared_volumes).collect();
        let uses_ports = scene.classes.iter().any(|class| !class.shape.host_ports.is_empty());
        let hosts = scene.problem.nodes.iter().map(|node| {
            let attached = |driver: &SmolStr| node.attached.get(driver).into_iter().flatten();
            let left = |driver: &SmolStr| {
                Some(i64::from(*node.attach_limits.get(driver)?) - attached(driver).count() as i64)
            };
            let volumes = (dimensions.resources.len()..).zip(&dimensions.drivers);
            let volumes =
                volumes.flat_map(|(dimension, driver)| attached(driver).map(move |id| (dimension, id)));
            let bound = node.pods.iter().filter(|_| uses_ports);
            Host {
                room: dimensions.room(&node.room, left),
                ports: bound.flat_map(|(shape, _)| &shape.host_ports).copied().collect(),
                shared_volumes: volumes.filter(|volume| shared.contains(volume)).collect(),
                ..Host::default()
            }
        });
        let mut census = scene.census.clone();
        recount::foresee(&scene.topology, &mut census);
        Self {
            scene,
            hosts: hosts.collect(),
            census,
            entries: Vec::new(),
            closed: false,
            balances: scene.catalog.balances(),
            waiting: scene.classes.iter().map(|class| class.pods.iter().rev().copied().collect()).collect(),
        }
    }

    /// A quick test that rules out most full hosts, and those that the pod's own rules exclude.
    pub fn may_fit(&self, class: &Class, level: &Level, host: usize) -> bool {
        let Host { room, purchase, .. } = &self.hosts[host];
        (purchase.is_some() || level.reach.nodes.contains(host))
            && (fits(&class.requests, room) || !class.shared_volumes.is_empty())
    }

    /// Whether the topology rules by host, or else those by domain, let the pod into `place`.
    pub fn topology_allows(&self, class: &Class, level: &Level, place: Place, by_host: bool) -> bool {
        let topology = &self.scene.topology;
        let tally = |group| self.census.at(topology, group, place);
        let elsewhere = |group: usize| topology.groups[group].by_host != by_host;
        let mut terms = level.terms.iter();
        terms.all(|t| elsewhere(t.group) || self.census.allows(topology, t, &level.terms, tally(t.group)))
            && class.member_of.iter().all(|&g| elsewhere(g) || tally(g).is_none_or(|tally| tally.guards == 0))
    }

    /// Removes the offers in domains that are closed to the pod. With `for_good`, only for groups
    /// that hold no pending pod, and so will not change.
    pub fn keep_open_domains(&self, class: &Class, level: &Level, offers: &mut Bits, for_good: bool) {
        let topology = &self.scene.topology;
        let mut keep = |group: usize, open: &dyn Fn(Option<Tally>) -> bool| {
            if !(topology.groups[group].by_host || (for_good && topology.groups[group].live)) {
                for (domain, inside) in topology.partition_of(group).offers_in.iter().enumerate() {
                    if !open(self.census.in_domain(group, domain)) {
                        offers.difference_with(inside);
                    }
                }
            }
        };
        for term in &level.terms {
            keep(term.group, &|tally| self.census.allows(topology, term, &level.terms, tally));
        }
        for &group in &class.member_of {
            keep(group, &|tally| tally.is_none_or(|tally| tally.guards == 0));
        }
        // On some offers, the DaemonSets alone may use up a spread over hosts.
        for term in level.terms.iter().filter(|term| term.required) {
            let group = &topology.groups[term.group];
            if let (Rule::Spread { max_skew, .. }, Some(brought), true) =
                (term.rule, &group.brought, group.by_host)
            {
                let most = group.on_every_new_host().saturating_add(max_skew) - u32::from(term.own);
                *offers = self.scene.catalog.filter(offers, |offer| brought.by_offer[offer] <= most);
            }
        }
    }

    pub fn fit(&self, class: &Class, level: &Level, target: Target) -> Option<Fit> {
        let (host, reshape) = match target {
            Target::Host(host) => (Some(host), Reshape::Keep),
            Target::Grow { host, spare } => (Some(host), Reshape::Best { spare }),
            Target::Open { spare } => (None, Reshape::Best { spare }),
            Target::Buy { offer, padding } => (None, Reshape::As { offer, padding }),
        };
        let mut requests = class.requests.clone();
        if let Some(index) = host {
            let host = &self.hosts[index];
            for volume in class.shared_volumes.iter().filter(|volume| host.shared_volumes.contains(volume)) {
                requests[volume.0] -= 1;
            }
            if !fits(&requests, &host.room) || clash(&class.shape.host_ports, &host.ports) {
                return None;
            }
            if host.purchase.is_none() {
                let spare = if let Reshape::Best { spare } = reshape { spare } else { &[] };
                let place = Place::Existing(index);
                let allowed = level.reach.nodes.contains(index)
                    && (spare.is_empty() || fits(&dimensions::sum(&requests, spare), &host.room))
                    && self.topology_allows(class, level, place, true)
                    && self.topology_allows(class, level, place, false);
                return allowed.then_some(Fit { host: Some(index), requests, purchase: None });
            }
        }
        if (self.closed && host.is_none())
            || !self.topology_allows(class, level, Place::New { host, offer: 0 }, true)
        {
            return None;
        }
        let before = host.and_then(|host| self.hosts[host].purchase.as_ref());
        let purchase = level.reach.ways.iter().find_map(|way| {
            let mut offers = way.offers.clone();
            self.keep_open_domains(class, level, &mut offers, false);
            let purchase = Purchase::extend(self, before, offers, &requests, &level.pins, reshape)?;
            Some((purchase, way.clone()))
        })?;
        Some(Fit { host, requests, purchase: Some(purchase) })
    }

    /// Places the oldest waiting pod of a class, and returns its host.
    pub fn apply(&mut self, index: usize, level: &Level, fit: Fit) -> usize {
        let scene = self.scene;
        let class = &scene.classes[index];
        let number = fit.host.unwrap_or_else(|| {
            self.hosts.push(Host { room: vec![i64::MAX; fit.requests.len()], ..Host::default() });
            self.hosts.len() - 1
        });
        let host = &mut self.hosts[number];
        dimensions::add(&mut host.room, &fit.requests, -1);
        host.pods.extend(self.waiting[index].pop().map(|pod| (pod, index)));
        host.ports.extend(&class.shape.host_ports);
        host.shared_volumes.extend(&class.shared_volumes);
        let mut place = Place::Existing(number);
        if let Some((purchase, way)) = fit.purchase {
            place = Place::New { host: Some(number), offer: purchase.offer() };
            host.purchase.iter().for_each(|before| before.refund(&mut self.balances));
            purchase.pay(&mut self.balances);
            host.purchase = Some(purchase);
            host.ways.entry(way.id).or_insert(way);
            host.pins.extend(&level.pins);
        }
        self.count(class, place);
        self.entries.push(number);
        number
    }

    pub fn place(&mut self, class: usize, level: &Level, target: Target) -> Option<usize> {
        let fit = self.fit(&self.scene.classes[class], level, target)?;
        Some(self.apply(class, level, fit))
    }

    /// How many pods of each priority have no place, highest first. Less is better.
    pub fn left_out(&self) -> Vec<usize> {
        let mut counts = BTreeMap::new();
        for (class, waiting) in self.scene.classes.iter().zip(&self.waiting) {
            *counts.entry(class.shape.priority).or_default() += waiting.len();
        }
        counts.into_values().rev().collect()
    }

    /// The classes with a placed pod whose required spread was broken by pods placed after it.
    pub fn overtaken(&self) -> BTreeSet<usize> {
        let topology = &self.scene.topology;
        let mut classes = BTreeSet::new();
        for (number, host) in self.hosts.iter().enumerate() {
            let place = host.as_place(number);
            let broken = |term: &Term| {
                // The pod is in the tally already.
                let tally = self.census.at(topology, term.group, place);
                matches!(term.rule, Rule::Spread { .. })
                    && !self.census.allows(topology, &Term { own: false, ..*term }, &[], tally)
            };
            let placed = host.pods.iter().map(|&(_, class)| class);
            classes.extend(
                placed.filter(|&class| self.scene.classes[class].required().terms.iter().any(broken)),
            );
        }
        classes
    }

    /// Counts a pod for topology.
    pub fn count(&mut self, class: &Class, place: Place) {
        for &group in &class.member_of {
            self.census.record(&self.scene.topology, group, place, Tally { members: 1, ..Tally::default() });
        }
        for &group in &class.guards {
            self.census.record(&self.scene.topology, group, place, Tally { guards: 1, ..Tally::default() });
        }
        for term in &class.required().terms {
            if let Rule::Spread { max_skew, .. } = term.rule {
                self.census.record(
                    &self.scene.topology,
                    term.group,
                    place,
                    Tally { skew: Some(max_skew), ..Tally::default() },
                );
            }
        }
    }
}
