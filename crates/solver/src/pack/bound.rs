//! A lower bound on the price of packing an order.

use fixedbitset::FixedBitSet as Bits;

use super::fleet::Fleet;
use super::greedy::{self, Aim};
use super::instance::{Instance, Purpose};
use super::patterns::{self, Patterns};
use super::relaxation::Relaxation;
use super::{Order, Part, exact, search};
use crate::catalog::Catalog;

/// A bound is worked on further if the plan costs this many times as much.
const LOOSE_BOUND: f64 = 1.012;

/// A price, in billionths of a dollar an hour, below which no set of `offers` holds the order.
/// A fleet of so many `nodes` is `known` to hold it at that price.
pub fn lower_bound(catalog: &Catalog, order: &Order, offers: &Bits, known: f64, nodes: usize) -> f64 {
    let all: Part = order.items.iter().enumerate().map(|(index, item)| (index, item.count)).collect();
    let (reserved, unlimited) = {
        let reserved = catalog.filter(offers, |offer| catalog.offers[offer].reservation.is_some());
        let unlimited = offers ^ &reserved;
        (reserved, unlimited)
    };
    let all: Part = all.into_iter().filter(|&(item, _)| order.has_place(catalog, item, &unlimited)).collect();
    let instance = Instance::new(catalog, order, &all, &unlimited, Purpose::Bound);
    if !reserved.is_clear() {
        return Relaxation::new(&instance).bound_beside(&instance, catalog, &reserved);
    }
    if let Some(best) = exact::solve(&instance) {
        return best.cost();
    }
    let relaxation = Relaxation::new(&instance);
    let (bound, _) = relaxation.whole_bound(&instance, known);
    if bound * LOOSE_BOUND > known || !patterns::could_help(&instance, nodes) {
        return bound;
    }
    let mut fleet = Fleet::new(&instance);
    greedy::extend(&mut fleet, instance.counts(), &relaxation.values, Aim::Price, &[]);
    let budget = search::hard_budget(&instance) / 2;
    Patterns::generate(&fleet, budget).raise(bound, &instance, budget / 3)
}
