//! Picks an instance's kinds among the offers: those that no cheaper one makes pointless.

use std::collections::BTreeMap;

use fixedbitset::FixedBitSet as Bits;
use kerf_model::CapacityType;

use super::instance::{Instance, Kind, NODE_TIE_BREAK, Purpose};
use super::vector::{LANES, Vector, lanes};
use crate::catalog::Catalog;
use crate::{dimensions, purchase};

/// EC2 picks a spot pool by capacity as well as price, so a spot node is valued by this many.
const SPOT_POOLS: usize = 3;
/// A missing pool counts as this much dearer than the cheapest.
const MISSING_POOL: f64 = 1.5;

pub struct Shortlist<'c> {
    catalog: &'c Catalog<'c>,
    offers: &'c Bits,
    /// An offer's signature is the set of masks that hold it. Number 0 is the empty one.
    signature_of: Vec<usize>,
    signatures: Vec<Bits>,
    demand: [i64; LANES],
}

impl<'c> Shortlist<'c> {
    pub fn new(
        catalog: &'c Catalog<'c>,
        offers: &'c Bits,
        masks: impl ExactSizeIterator<Item = (usize, &'c Bits)>,
        demand: [i64; LANES],
    ) -> Self {
        let mut signatures = vec![Bits::with_capacity(masks.len())];
        let mut signature_of = vec![0; catalog.offers.len()];
        for (index, mask) in masks {
            let mut successor = vec![0; signatures.len()];
            for offer in (mask & offers).ones() {
                let before = signature_of[offer];
                if successor[before] == 0 {
                    successor[before] = signatures.len();
                    signatures.push(signatures[before].clone());
                    signatures[successor[before]].insert(index);
                }
                signature_of[offer] = successor[before];
            }
        }
        Self { catalog, offers, signature_of, signatures, demand }
    }

    fn covers(&self, wider: usize, offer: usize) -> bool {
        let (wider, own) = (self.signature_of[wider], self.signature_of[offer]);
        wider == own || self.signatures[own].is_subset(&self.signatures[wider])
    }

    pub fn kinds(&self, instance: &Instance, purpose: Purpose, largest: &[i64]) -> Vec<Kind> {
        let catalog = self.catalog;
        let cost = |offer: usize| match purpose {
            Purpose::Bound => catalog.offers[offer].offering.price.nanos_per_hour(),
            Purpose::Buy { .. } => catalog.offers[offer].cost,
        };
        let mut candidates: Vec<(i64, usize)> =
            self.offers.ones().filter(|&offer| self.signature_of[offer] != 0).map(|o| (cost(o), o)).collect();
        candidates.sort();
        let everything = Vector(lanes!(i => self.demand[i] as i32));
        let limited = matches!(purpose, Purpose::Buy { limited: true, .. });
        let mut settled = vec![false; self.signatures.len()];
        let mut kinds: Vec<Kind> = Vec::new();
        let mut positions = BTreeMap::new();
        for (position, &(price, offer)) in candidates.iter().enumerate() {
            if settled[self.signature_of[offer]] {
                continue;
            }
            let mut padding = Vec::new();
            let room = if let Purpose::Buy { slack_percent: slack @ 1.., .. } = purpose {
                let full = catalog.room(offer);
                padding.extend(full.iter().zip(largest).map(|(&room, &pod)| pod.min(room / 100 * slack)));
                let mut left = full.to_vec();
                dimensions::add(&mut left, &padding, -1);
                instance.scale.room(&left, &self.demand)
            } else {
                instance.scale.room(catalog.room(offer), &self.demand)
            };
            let thrifty = |kind: &Kind| {
                let same_accounts = kind.charges.iter().map(|c| c.0).eq(catalog.charges(offer).map(|c| c.0));
                same_accounts
                    && kind.charges.iter().zip(catalog.charges(offer)).all(|(own, other)| own.1 <= other.1)
            };
            let mut better =
                kinds.iter().rev().filter(|kind| room.fits(&kind.room) && self.covers(kind.offer, offer));
            if let Some(better) = better.find(|kind| !limited || thrifty(kind)) {
                settled[self.signature_of[offer]] = !limited && better.room == everything;
                continue;
            }
            let signature = &self.signatures[self.signature_of[offer]];
            if !instance
                .pieces
                .iter()
                .rev()
                .any(|piece| signature.contains(piece.mask) && piece.size.fits(&room))
                || (purpose != Purpose::Bound && !self.keeps_min_values(instance, offer, &room))
            {
                continue;
            }
            let cost = price as f64;
            kinds.retain(|kind| {
                limited || kind.cost < cost || !(kind.room.fits(&room) && self.covers(offer, kind.offer))
            });
            let accepts = (0..instance.masks).map(|mask| signature.contains(mask)).collect();
            kinds.push(Kind {
                offer,
                room,
                cost,
                accepts,
                charges: catalog.charges(offer).collect(),
                padding,
            });
            positions.insert(offer, position);
        }
        if purpose != Purpose::Bound {
            for kind in &mut kinds {
                if catalog.offers[kind.offer].offering.capacity_type == CapacityType::Spot {
                    kind.cost = self.spot_value(instance, kind, &candidates[positions[&kind.offer]..]);
                }
                kind.cost += NODE_TIE_BREAK;
                kind.padding.resize(largest.len(), 0);
            }
            kinds.sort_by(|a, b| a.cost.total_cmp(&b.cost));
        }
        kinds
    }

    /// Whether `other` could stand in for `offer` with any load up to `room`.
    fn stands_in(&self, instance: &Instance, other: usize, offer: usize, room: &Vector) -> bool {
        self.catalog.offers[other].template == self.catalog.offers[offer].template
            && self.covers(other, offer)
            && room.fits(&instance.scale.room(self.catalog.room(other), &self.demand))
    }

    /// Whether a full node of this offer would still leave its pool's `minValues` as far met as an
    /// empty one.
    fn keeps_min_values(&self, instance: &Instance, offer: usize, room: &Vector) -> bool {
        let pool = self.catalog.offers[offer].pool;
        if self.catalog.min_values[pool].is_empty() {
            return true;
        }
        let wanted = self.catalog.wanted_spans(pool);
        let spans = |room: &Vector| {
            let usable = |other| self.stands_in(instance, other, offer, room);
            purchase::witnesses(self.catalog, offer, &self.catalog.buyable, &wanted, usable).1
        };
        let full = spans(room);
        full == wanted || full == spans(&Vector::default())
    }

    /// The mean price of the cheapest pools that could stand in for a kind, itself first in `dearer`.
    fn spot_value(&self, instance: &Instance, kind: &Kind, dearer: &[(i64, usize)]) -> f64 {
        let ceiling = kind.cost * MISSING_POOL;
        let near = dearer.iter().take_while(|&&(price, _)| price as f64 <= ceiling);
        let pools = near.filter(|&&(_, other)| self.stands_in(instance, other, kind.offer, &kind.room));
        let prices = pools.map(|&(price, _)| price as f64).chain(std::iter::repeat(ceiling));
        prices.take(SPOT_POOLS).sum::<f64>() / SPOT_POOLS as f64
    }
}
