//! A node to be bought: the offers that are still open to it, and proof that one can be had.

use fixedbitset::FixedBitSet as Bits;
use kerf_model::label;

use crate::catalog::Catalog;
use crate::dimensions::{fits, sum};
use crate::ledger::Ledger;

#[derive(Clone)]
pub struct Purchase {
    /// The offers of one template that its pods' rules allow, whether or not they are large enough.
    pub offers: Bits,
    /// Its pods' requests, and any padding.
    pub load: Vec<i64>,
    /// Offers that hold the load: the intended one, then as many as `minValues` calls for.
    pub witnesses: Vec<usize>,
    /// What it takes from each account, whichever witness is launched.
    pub charges: Vec<(usize, i64)>,
    /// How many values it must span for each `minValues` of its pool.
    spans: Vec<usize>,
    /// Whether it has changed since its host's room was last worked out.
    pub ceiling_is_stale: bool,
}

/// How a purchase finds its offer when it takes a pod.
#[derive(Clone, Copy)]
pub enum Reshape<'t> {
    Keep,
    Best { spare: &'t [i64] },
    As { offer: usize, padding: &'t [i64] },
}

impl Purchase {
    pub fn offer(&self) -> usize {
        self.witnesses[0]
    }

    pub fn pay(&self, balances: &mut [i64]) {
        self.charges.iter().for_each(|&(account, amount)| balances[account] -= amount);
    }

    pub fn refund(&self, balances: &mut [i64]) {
        self.charges.iter().for_each(|&(account, amount)| balances[account] += amount);
    }

    /// `before` with one more pod, which allows `offers` and needs a single domain in each of `pins`.
    pub fn extend(
        ledger: &Ledger,
        before: Option<&Self>,
        mut offers: Bits,
        requests: &[i64],
        pins: &[usize],
        reshape: Reshape,
    ) -> Option<Self> {
        let catalog = &ledger.scene.catalog;
        let mut balances = ledger.balances.clone();
        let mut load = requests.to_vec();
        if let Some(before) = before {
            before.refund(&mut balances);
            offers &= &before.offers;
            load = sum(&before.load, requests);
        }
        if let Reshape::As { padding, .. } = reshape {
            load = sum(&load, padding);
        }
        let usable = |offer: usize, load: &[i64]| {
            fits(load, catalog.room(offer))
                && catalog.buyable.contains(offer)
                && catalog.can_afford(offer, &balances)
        };
        let around = |offer: usize, offers: &Bits| {
            let mut cell = offers.clone();
            cell &= &catalog.of_template[catalog.offers[offer].template];
            ledger.scene.topology.keep_domains_of(offer, pins, &mut cell);
            if !pins.is_empty() && !catalog.min_values[catalog.offers[offer].pool].is_empty() {
                keep_whole_types(catalog, &mut cell);
            }
            cell
        };
        let settle = |offer: usize, offers: Bits| {
            if !offers.contains(offer) {
                return None;
            }
            let holds = |other| offers.contains(other) && usable(other, &load);
            if let Some(before) =
                before.filter(|b| b.offer() == offer && b.witnesses.iter().all(|&w| holds(w)))
            {
                let (witnesses, charges) = (before.witnesses.clone(), before.charges.clone());
                return Some(Self {
                    offers,
                    load: load.clone(),
                    witnesses,
                    charges,
                    spans: before.spans.clone(),
                    ceiling_is_stale: true,
                });
            }
            let asked = || catalog.wanted_spans(catalog.offers[offer].pool);
            let wanted: Vec<usize> = before.map_or_else(asked, |before| before.spans.clone());
            let (witnesses, spans) =
                witnesses(catalog, offer, &offers, &wanted, |other| usable(other, &load));
            // A minimum is lowered only for a node's first pod: a later one can open another node.
            if spans != wanted && (before.is_some() || !ledger.scene.problem.policy.relax_min_values) {
                return None;
            }
            let mut charges: Vec<_> = catalog.charges(offer).collect();
            for &witness in &witnesses[1..] {
                let limits = catalog.limits[catalog.offers[offer].pool].len();
                for (account, amount) in &mut charges[..limits] {
                    *amount = catalog.charge(witness, *account).max(*amount);
                }
            }
            Some(Self { offers, load: load.clone(), witnesses, charges, spans, ceiling_is_stale: true })
        };
        let only = |offer: usize| {
            (offers.contains(offer) && usable(offer, &load)).then(|| settle(offer, around(offer, &offers)))?
        };
        match reshape {
            Reshape::Keep => only(before?.offer()),
            Reshape::As { offer, .. } => only(offer),
            Reshape::Best { spare } => {
                let wanted = if spare.is_empty() { load.clone() } else { sum(&load, spare) };
                let mut untried = offers.clone();
                loop {
                    let offer = untried.ones().find(|&offer| usable(offer, &wanted))?;
                    let cell = around(offer, &offers);
                    untried.difference_with(&cell);
                    untried.remove(offer);
                    if let Some(purchase) = settle(offer, cell) {
                        return Some(purchase);
                    }
                }
            }
        }
    }
}

/// Drops the types that `offers` holds in only some of its zones and capacity types. A claim could
/// not list them, so they must not count towards `minValues`.
fn keep_whole_types(catalog: &Catalog, offers: &mut Bits) {
    let mut hull = catalog.all();
    for key in [label::ZONE, label::CAPACITY_TYPE] {
        let column = catalog.column(key);
        column
            .offers_with
            .iter()
            .filter(|with| with.is_disjoint(offers))
            .for_each(|with| hull.difference_with(with));
    }
    let mut partial = Bits::with_capacity(catalog.machines);
    partial.extend(hull.difference(offers).map(|offer| catalog.offers[offer].machine));
    *offers = catalog.filter(offers, |offer| !partial.contains(catalog.offers[offer].machine));
}

/// Offers, starting with `first`, that span up to `wanted` values of each `minValues` key, and how
/// many they do span. Only `first` may be reserved, since a node holds one reservation at most.
pub fn witnesses(
    catalog: &Catalog,
    first: usize,
    offers: &Bits,
    wanted: &[usize],
    usable: impl Fn(usize) -> bool,
) -> (Vec<usize>, Vec<usize>) {
    let mut witnesses = vec![first];
    let mut spans = Vec::new();
    for ((key, _), &wanted) in catalog.min_values[catalog.offers[first].pool].iter().zip(wanted) {
        let column = catalog.column(key);
        let mut seen = Bits::with_capacity(column.values.len());
        seen.extend(witnesses.iter().map(|&witness| column.of_offer[witness]).chain([0]));
        let mut span = seen.count_ones(..) - 1;
        for offer in offers.ones() {
            if span >= wanted {
                break;
            }
            let value = column.of_offer[offer];
            if !seen.contains(value) && catalog.offers[offer].reservation.is_none() && usable(offer) {
                seen.insert(value);
                witnesses.push(offer);
                span += 1;
            }
        }
        spans.push(span.min(wanted));
    }
    (witnesses, spans)
}
