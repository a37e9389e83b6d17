//! One round of bulk placement. A draft gives each pod an existing node or else a domain, which
//! turns topology into plain sets of offers. The packer then works without knowing of domains, and
//! its result is entered in the ledger in the draft's order.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use fixedbitset::FixedBitSet as Bits;

use crate::census::Place;
use crate::class::{Class, Level};
use crate::crowding::Crowding;
use crate::dimensions::fits;
use crate::ledger::{Ledger, Target};
use crate::pack::{self, Order};
use crate::purchase::{Purchase, Reshape};

/// Offers that agree on every domain that matters to a pod.
struct Cell {
    offers: Bits,
    /// The most preferred that holds the pod.
    first: usize,
    item: Option<usize>,
}

#[derive(Clone, Copy)]
enum Destination {
    Host(usize),
    Item(usize),
}

struct Draft<'a> {
    ledger: Ledger<'a>,
    affordable: Bits,
    /// Hosts that still have room for something.
    roomy: Vec<usize>,
    /// The offers that the classes without a choice of domain are held to, with their pod counts.
    attractions: Vec<(&'a Bits, usize)>,
    crowding: Crowding<'a>,
    order: Order,
    steps: Vec<(usize, &'a Level, Destination)>,
}

/// Returns whether any pod was placed.
pub fn run(ledger: &mut Ledger, classes: &[usize]) -> bool {
    let scene = ledger.scene;
    let mut classes = classes.to_vec();
    classes.retain(|&class| !ledger.waiting[class].is_empty());
    if classes.is_empty() {
        return false;
    }
    let mut draft = Draft::new(ledger.clone(), &classes);
    loop {
        let before = draft.steps.len();
        classes.iter().for_each(|&class| draft.add_class(class));
        classes.retain(|&c| {
            !draft.ledger.waiting[c].is_empty() && !scene.classes[c].required().terms.is_empty()
        });
        if draft.steps.len() == before {
            break;
        }
    }

    let nodes = pack::pack(&scene.catalog, &draft.order, &ledger.balances, scene.problem.policy.unsteered);
    let mut slots = vec![Vec::new(); draft.order.items.len()];
    for (index, node) in nodes.iter().enumerate().rev() {
        node.items.iter().for_each(|&item| slots[item].push(index));
    }
    let mut hosts = vec![None; nodes.len()];
    let mut progress = false;
    for (class, level, destination) in draft.steps {
        let placed = match destination {
            Destination::Host(host) => ledger.place(class, level, Target::Host(host)),
            Destination::Item(item) => slots[item].last().copied().and_then(|node| {
                let buy = Target::Buy { offer: nodes[node].offer, padding: &nodes[node].padding };
                let host = ledger.place(class, level, hosts[node].map_or(buy, Target::Host));
                hosts[node] = hosts[node].or(host);
                slots[item].pop();
                host
            }),
        };
        progress |= placed.is_some();
    }
    progress
}

impl<'a> Draft<'a> {
    fn new(ledger: Ledger<'a>, classes: &[usize]) -> Self {
        let scene = ledger.scene;
        let mut attractions = BTreeMap::new();
        for &class in classes {
            let level = &scene.classes[class].levels[0];
            if let Some(way) = level.reach.ways.first().filter(|_| level.pins.is_empty()) {
                attractions.entry(way.id).or_insert((&way.offers, 0)).1 += ledger.waiting[class].len();
            }
        }
        let mut ledger = ledger;
        for host in &mut ledger.hosts {
            if let Some(purchase) = &host.purchase {
                let room = scene.catalog.room(purchase.offer()).iter().zip(&purchase.load);
                host.room = room.map(|(room, load)| room - load).collect();
            }
        }
        let mut least = vec![i64::MAX; scene.catalog.dimensions.resources.len()];
        for &class in classes {
            let requests = scene.classes[class].least_requests();
            least.iter_mut().zip(requests).for_each(|(least, r)| *least = r.min(*least));
        }
        Self {
            affordable: scene.catalog.affordable(&ledger.balances),
            roomy: (0..ledger.hosts.len()).filter(|&host| fits(&least, &ledger.hosts[host].room)).collect(),
            attractions: attractions.into_values().collect(),
            crowding: Crowding::new(scene),
            order: Order::default(),
            steps: Vec::new(),
            ledger,
        }
    }

    fn add_class(&mut self, index: usize) {
        let class = &self.ledger.scene.classes[index];
        for level in &class.levels {
            // Hosts before `next` are full for this class, apart from those that topology held back.
            let (mut next, mut held_back) = (0, Vec::new());
            let mut cells = None;
            while !self.ledger.waiting[index].is_empty() {
                let destination = match self.place_on_host(index, level, &mut next, &mut held_back) {
                    Some(host) => Destination::Host(host),
                    None => {
                        let cells = cells.get_or_insert_with(|| self.cells(class, level));
                        let Some(item) = self.place_in_cell(index, level, cells) else { break };
                        Destination::Item(item)
                    }
                };
                self.steps.push((index, level, destination));
            }
        }
    }

    fn place_on_host(
        &mut self,
        index: usize,
        level: &Level,
        next: &mut usize,
        held_back: &mut Vec<usize>,
    ) -> Option<usize> {
        let ledger = &mut self.ledger;
        let class = &ledger.scene.classes[index];
        let mut position = 0;
        while let Some(&host) = held_back.get(position) {
            if !ledger.may_fit(class, level, host) {
                held_back.remove(position);
            } else if ledger.place(index, level, Target::Host(host)).is_some() {
                return Some(host);
            } else {
                position += 1;
            }
        }
        while let Some(&host) = self.roomy.get(*next) {
            if ledger.may_fit(class, level, host) {
                if ledger.place(index, level, Target::Host(host)).is_some() {
                    return Some(host);
                }
                let place = ledger.hosts[host].as_place(host);
                if !level.pins.is_empty() && ledger.topology_allows(class, level, place, true) {
                    held_back.push(host);
                }
            }
            *next += 1;
        }
        None
    }

    fn place_in_cell(&mut self, index: usize, level: &Level, cells: &mut [Cell]) -> Option<usize> {
        let class = &self.ledger.scene.classes[index];
        let place = |cell: &Cell| Place::New { host: None, offer: cell.first };
        let cell =
            cells.iter_mut().find(|cell| self.ledger.topology_allows(class, level, place(cell), false))?;
        self.ledger.count(class, place(cell));
        self.ledger.waiting[index].pop();
        let item = *cell.item.get_or_insert_with(|| {
            let shares = self.crowding.shares(&mut self.order, class, level);
            self.order.item(&class.requests, &cell.offers, shares)
        });
        self.order.items[item].count += 1;
        Some(item)
    }

    /// The cells that could take a pod, best first.
    fn cells(&self, class: &Class, level: &Level) -> Vec<Cell> {
        let scene = self.ledger.scene;
        let catalog = &scene.catalog;
        let mut cells = Vec::new();
        // The packer can keep pods apart, but cannot bring them together, nor use a closed host.
        if !self.ledger.topology_allows(class, level, Place::New { host: None, offer: 0 }, true)
            || level.wanted_on_host(&scene.topology).next().is_some()
        {
            return cells;
        }
        for way in &level.reach.ways {
            let mut rest = &way.offers & &self.affordable;
            self.ledger.keep_open_domains(class, level, &mut rest, true);
            let start = cells.len();
            while let Some(first) = scene.first_fit(&rest, &class.requests) {
                let mut offers = rest.clone();
                scene.topology.keep_domains_of(first, &level.pins, &mut offers);
                rest.difference_with(&offers);
                self.drop_too_narrow(class, level, &mut offers);
                cells.extend(scene.first_fit(&offers, &class.requests).map(|first| Cell {
                    offers,
                    first,
                    item: None,
                }));
            }
            // Ties go the same way for every class, so that odd pods end up sharing nodes.
            if cells.len() > start + 1 {
                cells[start..].sort_by_cached_key(|cell| {
                    let near =
                        self.attractions.iter().filter(|(offers, _)| !offers.is_disjoint(&cell.offers));
                    let offer = &catalog.offers[cell.first];
                    (offer.tier, offer.cost, Reverse(near.map(|(_, pods)| pods).sum::<usize>()), offer.site)
                });
            }
        }
        cells
    }

    /// Removes the templates in which even a node for this pod alone would break `minValues`.
    fn drop_too_narrow(&self, class: &Class, level: &Level, offers: &mut Bits) {
        let catalog = &self.ledger.scene.catalog;
        for (template, own) in catalog.templates.iter().zip(&catalog.of_template) {
            if !catalog.min_values[template.pool].is_empty() {
                let alone = Reshape::Best { spare: &[] };
                if Purchase::extend(&self.ledger, None, &*offers & own, &class.requests, &level.pins, alone)
                    .is_none()
                {
                    offers.difference_with(own);
                }
            }
        }
    }
}
