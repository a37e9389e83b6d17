//! Vector bin packing with priced bins. Pods reach it as sizes, sets of offers and caps on sharing a
//! node. Beyond those, `shortlist` knows of spot pools and `minValues`, and `scatter` of kube-scheduler.

mod balance;
mod bottleneck;
mod bound;
mod cover;
mod exact;
mod fleet;
mod greedy;
mod instance;
mod knapsack;
mod patterns;
mod relaxation;
mod repair;
mod scatter;
mod search;
mod shortlist;
pub(crate) mod simplex;
mod trade;
mod vector;

use std::collections::BTreeMap;

use fixedbitset::FixedBitSet as Bits;

pub use self::bound::lower_bound;
use self::fleet::Fleet;
use self::greedy::Aim;
use self::instance::{Instance, Purpose};
use self::relaxation::Relaxation;
use crate::catalog::Catalog;
use crate::dimensions::fits;

/// Larger orders are dealt into parts of about these sizes, which keeps the effort linear. Each
/// part wastes a fraction of one node.
const PODS_PER_PART: usize = 12_000;
const ITEMS_PER_PART: usize = 2_000;

/// The slacks, in percent, that are tried when the scheduler is not steered, until it strands little.
const SLACKS: [i64; 4] = [0, 5, 10, 20];
const FEW_STRANDED: f64 = 0.01;
/// A stranded pod waits for a second launch, and then gets a node that is poorly used.
const STRANDING_PENALTY: f64 = 3.0;

/// An item's part in a cap: a node with an owner holds at most the cap's number of counted pods.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Share {
    pub cap: usize,
    pub counts: bool,
    pub owns: bool,
}

/// Pods that the packer need not tell apart.
pub struct Item {
    pub requests: Vec<i64>,
    /// Index into [`Order::masks`].
    pub mask: usize,
    pub shares: Vec<Share>,
    pub count: u32,
}

#[derive(Default)]
pub struct Order {
    pub items: Vec<Item>,
    /// The distinct sets of offers that items allow.
    pub masks: Vec<Bits>,
    pub caps: Vec<u32>,
    mask_ids: BTreeMap<Bits, usize>,
    item_ids: BTreeMap<(usize, Vec<i64>, Vec<Share>), usize>,
}

impl Order {
    /// Finds the item, or adds it with a count of zero.
    pub fn item(&mut self, requests: &[i64], offers: &Bits, shares: Vec<Share>) -> usize {
        let mask = self.mask_ids.get(offers).copied().unwrap_or_else(|| {
            self.mask_ids.insert(offers.clone(), self.masks.len());
            self.masks.push(offers.clone());
            self.masks.len() - 1
        });
        *self.item_ids.entry((mask, requests.to_vec(), shares)).or_insert_with_key(|(_, requests, shares)| {
            self.items.push(Item { requests: requests.clone(), mask, shares: shares.clone(), count: 0 });
            self.items.len() - 1
        })
    }

    fn has_place(&self, catalog: &Catalog, item: usize, offers: &Bits) -> bool {
        let item = &self.items[item];
        self.masks[item.mask].intersection(offers).any(|offer| fits(&item.requests, catalog.room(offer)))
    }
}

pub struct Node {
    pub offer: usize,
    /// One entry for each pod.
    pub items: Vec<usize>,
    /// The room that must stay empty.
    pub padding: Vec<i64>,
}

/// Some of an order's items, each with a count.
type Part = Vec<(usize, u32)>;

/// Packs as much of the order as the balances allow. With `loose`, nodes keep as much slack
/// as an unsteered scheduler needs.
pub fn pack(catalog: &Catalog, order: &Order, balances: &[i64], loose: bool) -> Vec<Node> {
    let mut left: Vec<u32> = order.items.iter().map(|item| item.count).collect();
    let mut balances = balances.to_vec();
    let mut nodes = Vec::new();
    let mut later = catalog.buyable.clone();
    // A stage is the reservations, or else the other offers, of the pools of one weight.
    while let Some(first) = later.minimum().filter(|_| left.iter().any(|&count| count > 0)) {
        let stage_of = |offer: &crate::catalog::Offer| (offer.tier, offer.reservation.is_some());
        let stage = stage_of(&catalog.offers[first]);
        let end = first + catalog.offers[first..].partition_point(|offer| stage_of(offer) == stage);
        let mut offers = later.clone();
        offers.remove_range(end..);
        later.remove_range(..end);
        let here = (0..left.len()).filter(|&item| left[item] > 0 && order.has_place(catalog, item, &offers));
        for part in deal(order, here.map(|item| (item, left[item])).collect()) {
            let offers = &offers & &catalog.affordable(&balances);
            for node in pack_part(catalog, order, &part, &offers, &later, &balances, loose) {
                node.items.iter().for_each(|&item| left[item] -= 1);
                catalog.charges(node.offer).for_each(|(account, amount)| balances[account] -= amount);
                nodes.push(node);
            }
        }
    }
    nodes
}

/// Gives every part the same mix.
fn deal(order: &Order, all: Part) -> Vec<Part> {
    let pods: usize = all.iter().map(|&(_, count)| count as usize).sum();
    let number = pods.div_ceil(PODS_PER_PART).max(all.len().div_ceil(ITEMS_PER_PART));
    let mut parts = vec![Part::new(); number];
    let mut next = 0;
    for (item, count) in all {
        let (each, odd) = (count as usize / number, count as usize % number);
        // Pods that need a node each are dealt from the first part on, so that they share nodes.
        let start = if order.items[item].shares.is_empty() { next } else { 0 };
        for turn in 0..if each > 0 { number } else { odd } {
            parts[(start + turn) % number].push((item, (each + usize::from(turn < odd)) as u32));
        }
        next = (next + odd) % number;
    }
    parts
}

fn pack_part(
    catalog: &Catalog,
    order: &Order,
    part: &Part,
    offers: &Bits,
    later: &Bits,
    balances: &[i64],
    loose: bool,
) -> Vec<Node> {
    let attempt = |part: &Part, balances: &[i64], slack_percent| {
        let instance =
            Instance::new(catalog, order, part, offers, Purpose::Buy { slack_percent, limited: false });
        let fleet = exact::solve(&instance).unwrap_or_else(|| search::cheapest(&instance));
        if fleet.is_within(balances) {
            return fleet.nodes();
        }
        let instance =
            Instance::new(catalog, order, part, offers, Purpose::Buy { slack_percent, limited: true });
        let captive: Vec<bool> =
            instance.pieces.iter().map(|p| !order.has_place(catalog, p.item, later)).collect();
        within_limits(&instance, &captive, balances).nodes()
    };
    let pods = |nodes: &[Node]| nodes.iter().map(|node| node.items.len()).sum::<usize>();
    let mut best = (f64::INFINITY, Vec::new());
    for slack_percent in SLACKS {
        let mut nodes = attempt(part, balances, slack_percent);
        if !loose {
            return nodes;
        } else if slack_percent > 0 {
            // Pods too large to leave any slack get nodes without.
            let (mut rest, mut balances) = (BTreeMap::from_iter(part.iter().copied()), balances.to_vec());
            for node in &nodes {
                node.items.iter().for_each(|&item| *rest.entry(item).or_default() -= 1);
                catalog.charges(node.offer).for_each(|(account, amount)| balances[account] -= amount);
            }
            nodes.extend(attempt(&rest.into_iter().filter(|&(_, count)| count > 0).collect(), &balances, 0));
        }
        let stranded = scatter::stranded(catalog, order, &nodes);
        let cost: f64 = nodes.iter().map(|node| catalog.offers[node.offer].cost as f64).sum();
        let burden = cost * (1.0 + STRANDING_PENALTY * stranded);
        if burden < best.0 && pods(&nodes) >= pods(&best.1) {
            best = (burden, nodes);
        }
        if stranded <= FEW_STRANDED {
            break;
        }
    }
    best.1
}

/// Spends the limits first on the pods that are `captive`: those that no later stage can take.
fn within_limits<'i>(instance: &'i Instance, captive: &[bool], balances: &[i64]) -> Fleet<'i> {
    let relaxation = Relaxation::new(instance);
    let attempt = |aim, captives_first: bool| {
        let mut fleet = Fleet::new(instance);
        let counts = |wanted: bool| -> Vec<u32> {
            let pieces = instance.pieces.iter().zip(captive);
            pieces
                .map(|(piece, &captive)| if (captive || !captives_first) == wanted { piece.count } else { 0 })
                .collect()
        };
        let mut left = greedy::extend(&mut fleet, counts(true), &relaxation.values, aim, balances);
        let others = greedy::extend(&mut fleet, counts(false), &relaxation.values, aim, balances);
        left.iter_mut().zip(others).for_each(|(left, more)| *left += more);
        let stranded: u32 =
            left.iter().zip(captive).filter(|&(_, &captive)| captive).map(|(left, _)| left).sum();
        (stranded, fleet)
    };
    let mut best = attempt(Aim::Price, false);
    for aim in [Aim::Price, Aim::Limits] {
        if best.0 > 0 {
            best = std::cmp::min_by_key(best, attempt(aim, true), |(stranded, _)| *stranded);
        }
    }
    let (_, fleet) = best;
    if fleet.pods() == instance.pods() { search::improve(fleet, relaxation, balances) } else { fleet }
}
