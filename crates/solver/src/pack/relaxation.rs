//! What any fleet must provide in sum, whatever goes where.
//!
//! Each row measures pods and nodes such that a node's pods never measure more than the node. The
//! rows tell which fleets are worth trying, price the pods, and bound the cost from below.

use std::collections::BTreeMap;

use fixedbitset::FixedBitSet as Bits;

use super::cover::Cover;
use super::instance::{Instance, Kind, Piece};
use super::simplex::Covering;
use super::vector::{LANES, Vector, lanes};
use crate::catalog::Catalog;

/// Rows are written for all pods, and for at most this many sets of kinds that some are held to.
const MAX_SETS: usize = 6;
/// Stands for the set of a row that was added later.
const ADDED_SET: usize = usize::MAX;
/// How many caps get a row in each set.
const MAX_CAPS: usize = 5;
/// How many ratios of two resources are tried.
const RATIOS: usize = 5;
/// The most steps spent on showing that whole nodes cost more than divisible ones.
const MAX_PROOF_STEPS: usize = 300_000;
/// Forgives the rounding in sums of shares.
pub const ROUNDING: f64 = 1e-9;

#[derive(Clone, Copy)]
enum Measure {
    Lane(usize),
    /// The lesser of two lanes, the second times a ratio. Pods of one ratio cannot fill a node
    /// of another, although a mix of such nodes has the right totals.
    Lesser(usize, usize, f64),
    /// The pods that own a cap and count against it.
    Cap(usize),
    /// Values from column generation.
    Value,
}

impl Measure {
    fn of_size(self, size: &[f64; LANES]) -> f64 {
        match self {
            Self::Lane(lane) => size[lane],
            Self::Lesser(first, second, ratio) => size[first].min(size[second] * ratio),
            Self::Cap(_) | Self::Value => 0.0,
        }
    }

    fn of_piece(self, piece: &Piece) -> f64 {
        match self {
            Self::Cap(cap) => f64::from(piece.shares.iter().any(|s| s.cap == cap && s.counts && s.owns)),
            _ => self.of_size(&floats(&piece.size)),
        }
    }
}

fn floats(vector: &Vector) -> [f64; LANES] {
    lanes!(i => f64::from(vector.0[i]))
}

struct Row {
    measure: Measure,
    set: usize,
    demand: f64,
}

pub struct Relaxation {
    /// The rows that the optimum prices come first.
    rows: Vec<Row>,
    prices: Vec<f64>,
    /// By kind, then row: the share of the demand that one node provides.
    supply: Vec<f64>,
    /// The cheapest fleet of divisible nodes, by kind.
    pub amounts: Vec<(usize, f64)>,
    pub bound: f64,
    /// What one pod of each piece is worth. Never zero.
    pub values: Vec<f64>,
}

/// Pieces that are held to some of the kinds, and what of them each kind could take.
struct Set {
    pieces: Vec<usize>,
    usable: Vec<[f64; LANES]>,
    /// By cap, the pieces that own it and count against it.
    owners: BTreeMap<usize, Vec<usize>>,
}

impl Relaxation {
    pub fn new(instance: &Instance) -> Self {
        let sets = sets(instance);
        let mut rows: Vec<Row> = Vec::new();
        for (index, set) in sets.iter().enumerate() {
            let pieces = || set.pieces.iter().map(|&piece| &instance.pieces[piece]);
            for measure in measures(instance, set, index == 0) {
                let demand = pieces().map(|piece| measure.of_piece(piece) * f64::from(piece.count)).sum();
                rows.extend((demand > 0.0).then_some(Row { measure, set: index, demand }));
            }
        }
        let share = |row: &Row, kind: usize| {
            let supply = match row.measure {
                Measure::Cap(cap)
                    if sets[row.set].owners[&cap]
                        .iter()
                        .any(|&p| instance.kinds[kind].takes(&instance.pieces[p])) =>
                {
                    instance.caps[cap].into()
                }
                measure => measure.of_size(&sets[row.set].usable[kind]),
            };
            (supply / row.demand).min(1.0)
        };
        let dearest = instance.kinds.last().map_or(0.0, |kind| kind.cost);
        let mut covering = Covering::new(&vec![dearest * 2.0 * instance.pods() as f64; rows.len()]);
        for (index, kind) in instance.kinds.iter().enumerate() {
            covering.add(
                kind.cost,
                rows.iter().map(|row| share(row, index)).enumerate().filter(|e| e.1 > 0.0).collect(),
            );
        }
        covering.optimise();

        let mut priced: Vec<(f64, Row)> = covering.prices().zip(rows).collect();
        priced.sort_by(|a, b| b.0.total_cmp(&a.0));
        let (mut prices, rows): (Vec<f64>, Vec<Row>) = priced.into_iter().unzip();
        let supply: Vec<f64> =
            (0..instance.kinds.len()).flat_map(|k| rows.iter().map(move |r| share(r, k))).collect();
        // Scaled until no node is worth more than it costs, the prices prove the bound by themselves.
        let worth =
            |kind: usize| supply[kind * rows.len()..].iter().zip(&prices).map(|(s, p)| s * p).sum::<f64>();
        let excess = (0..instance.kinds.len()).map(|k| worth(k) / instance.kinds[k].cost).fold(1.0, f64::max);
        prices.iter_mut().for_each(|price| *price /= excess);
        let bound: f64 = prices.iter().sum();

        let floor = (bound / instance.scale.lanes().max(1) as f64).max(ROUNDING) * 0.02;
        let mut values: Vec<f64> = instance
            .pieces
            .iter()
            .map(|p| floor * (f64::from(p.size.dot(&instance.weights)) + ROUNDING))
            .collect();
        for (row, price) in rows.iter().zip(&prices).filter(|&(_, &price)| price > 0.0) {
            for &piece in &sets[row.set].pieces {
                values[piece] += price * row.measure.of_piece(&instance.pieces[piece]) / row.demand;
            }
        }
        Self { rows, prices, supply, amounts: covering.solution().collect(), bound, values }
    }

    /// Adds the row of these pod values, which becomes the only priced one. `worths` holds the most
    /// that each kind is known to hold, which is no proof: the result guides a search and no more.
    pub fn sharpen(&mut self, instance: &Instance, values: &[f64], worths: &[f64]) {
        let (demand, rate) = (instance.total_value(values), instance.best_rate(worths));
        if rate == 0.0 || demand / rate <= self.bound {
            return;
        }
        let longer = |(kind, worth): (usize, &f64)| [&[worth / demand], self.supply(kind)].concat();
        self.supply = worths.iter().enumerate().flat_map(longer).collect();
        self.rows.insert(0, Row { measure: Measure::Value, set: 0, demand });
        self.bound = demand / rate;
        self.prices = vec![self.bound];
        self.values.iter_mut().zip(values).for_each(|(own, value)| *own = 0.05 * *own + 0.95 * value / rate);
    }

    /// Adds an unpriced row for one lane of some pieces, which must use it.
    pub fn add_row(&mut self, instance: &Instance, pieces: Vec<usize>, lane: usize) {
        let set = Set::new(instance, pieces);
        let pieces = set.pieces.iter().map(|&piece| &instance.pieces[piece]);
        let demand: f64 = pieces.map(|piece| f64::from(piece.size.0[lane]) * f64::from(piece.count)).sum();
        let longer = |(kind, usable): (usize, &[f64; LANES])| {
            self.supply(kind).iter().copied().chain([(usable[lane] / demand).min(1.0)])
        };
        self.supply = set.usable.iter().enumerate().flat_map(longer).collect();
        self.rows.push(Row { measure: Measure::Lane(lane), set: ADDED_SET, demand });
    }

    /// Whether a row measures all pods by their size.
    pub fn is_total(&self, row: usize) -> bool {
        self.rows[row].set == 0 && !self.counts_nodes(row)
    }

    pub fn rows(&self) -> usize {
        self.rows.len()
    }

    /// Whether a row counts nodes. Such a row needs no margin.
    pub fn counts_nodes(&self, row: usize) -> bool {
        matches!(self.rows[row].measure, Measure::Cap(_))
    }

    #[inline]
    pub fn supply(&self, kind: usize) -> &[f64] {
        &self.supply[kind * self.rows.len()..][..self.rows.len()]
    }

    /// Takes what `times` nodes of a kind provide off `needs`.
    pub fn provide(&self, needs: &mut [f64], kind: usize, times: f64) {
        needs.iter_mut().zip(self.supply(kind)).for_each(|(need, supply)| *need -= supply * times);
    }

    #[inline]
    pub fn meets(&self, kind: usize, needs: &[f64]) -> bool {
        let supply = self.supply(kind);
        let mut row = 0;
        while row < needs.len() && needs[row] <= supply[row] + ROUNDING {
            row += 1;
        }
        row == needs.len()
    }

    /// The least that meeting `needs` can cost.
    pub fn worth(&self, needs: &[f64]) -> f64 {
        let priced = self.prices.iter().take_while(|&&price| price > 0.0);
        priced.zip(needs).map(|(price, need)| price * need.max(0.0)).sum()
    }

    /// The bound with whole numbers of nodes, if that can be settled quickly. A fleet of cost
    /// `known` exists.
    /// Also returns the kinds of the cheapest such fleet that was found below `known`.
    pub fn whole_bound(&self, instance: &Instance, known: f64) -> (f64, Option<Vec<usize>>) {
        let mut search = Cover::new(self, instance, known, MAX_PROOF_STEPS.min(400 * instance.pods()));
        search.run(&vec![1.0; self.rows.len()]);
        (if search.steps_left > 0 { search.ceiling.max(self.bound) } else { self.bound }, search.best)
    }

    /// The bound when the `reserved` offers, which the instance lacks, can be had as well.
    pub fn bound_beside(&self, instance: &Instance, catalog: &Catalog, reserved: &Bits) -> f64 {
        let mut savings: BTreeMap<usize, f64> = BTreeMap::new();
        for offer in reserved.ones() {
            let room = floats(&instance.scale.room(catalog.room(offer), &[i32::MAX.into(); LANES]));
            let worth = self.rows.iter().zip(&self.prices).map(|(row, price)| match row.measure {
                Measure::Cap(cap) => price * (f64::from(instance.caps[cap]) / row.demand).min(1.0),
                measure => price * (measure.of_size(&room) / row.demand).min(1.0),
            });
            let saving = worth.sum::<f64>() - catalog.offers[offer].offering.price.nanos_per_hour() as f64;
            if let Some(account) = catalog.offers[offer].reservation {
                savings
                    .entry(account)
                    .and_modify(|most| *most = saving.max(*most))
                    .or_insert(saving.max(0.0));
            }
        }
        self.bound
            - savings
                .iter()
                .map(|(&account, each)| each * catalog.accounts[account].balance as f64)
                .sum::<f64>()
    }
}

/// The set of all pieces, then those of the largest demands that are held to some of the kinds.
fn sets(instance: &Instance) -> Vec<Set> {
    let mut groups: BTreeMap<(usize, [bool; LANES]), Vec<usize>> = BTreeMap::new();
    for (index, piece) in instance.pieces.iter().enumerate() {
        groups.entry((piece.mask, lanes!(i => piece.size.0[i] > 0))).or_default().push(index);
    }
    let mut by_kinds: BTreeMap<Bits, Vec<usize>> = BTreeMap::new();
    for ((mask, uses), pieces) in groups {
        let mut kinds = Bits::with_capacity(instance.kinds.len());
        for (index, kind) in instance.kinds.iter().enumerate() {
            kinds.set(
                index,
                kind.accepts[mask] && (0..LANES).all(|lane| !uses[lane] || kind.room.0[lane] > 0),
            );
        }
        by_kinds.entry(kinds).or_default().extend(pieces);
    }
    let volume = |pieces: &[usize]| -> f32 {
        pieces
            .iter()
            .map(|&p| instance.pieces[p].size.dot(&instance.weights) * instance.pieces[p].count as f32)
            .sum()
    };
    let mut chosen: Vec<_> = by_kinds.iter().filter(|(kinds, _)| !kinds.is_full()).collect();
    chosen.sort_by_cached_key(|(_, pieces)| std::cmp::Reverse(volume(pieces).to_bits()));
    let within = |outer: &Bits| {
        by_kinds.iter().filter(|(kinds, _)| kinds.is_subset(outer)).flat_map(|(_, p)| p).copied().collect()
    };
    let narrow = chosen.into_iter().take(MAX_SETS).map(|(kinds, _)| within(kinds));
    [(0..instance.pieces.len()).collect()]
        .into_iter()
        .chain(narrow)
        .map(|pieces| Set::new(instance, pieces))
        .collect()
}

impl Set {
    fn new(instance: &Instance, pieces: Vec<usize>) -> Self {
        let mut set = Self { pieces, usable: Vec::new(), owners: BTreeMap::new() };
        for &piece in &set.pieces {
            for share in instance.pieces[piece].shares.iter().filter(|share| share.counts && share.owns) {
                set.owners.entry(share.cap).or_default().push(piece);
            }
        }
        for kind in &instance.kinds {
            let room = floats(&kind.room);
            let mut sum = [0.0; LANES];
            for piece in
                set.pieces.iter().map(|&piece| &instance.pieces[piece]).filter(|piece| kind.takes(piece))
            {
                let copies = f64::from(piece.size.copies_in(&kind.room, instance.most_per_node(piece)));
                sum = lanes!(i => sum[i] + f64::from(piece.size.0[i]) * copies);
                if (0..LANES).all(|lane| sum[lane] >= room[lane]) {
                    break;
                }
            }
            set.usable.push(lanes!(i => sum[i].min(room[i])));
        }
        set
    }
}

fn measures(instance: &Instance, set: &Set, thorough: bool) -> Vec<Measure> {
    let pieces = || set.pieces.iter().map(|&piece| &instance.pieces[piece]);
    let lanes = instance.scale.lanes();
    let mut measures: Vec<Measure> = (0..lanes).map(Measure::Lane).collect();

    // The caps that call for the most nodes, and then those that call for fewer but larger ones.
    let calls = set.owners.iter().map(|(&cap, owners)| {
        let pods: u32 = owners.iter().map(|&piece| instance.pieces[piece].count).sum();
        let takes = |kind: &Kind| owners.iter().any(|&piece| kind.takes(&instance.pieces[piece]));
        (pods.div_ceil(instance.caps[cap].max(1)), instance.kinds.iter().position(takes), cap)
    });
    let mut calls: Vec<_> = calls.collect();
    calls.sort_unstable_by(|a, b| b.cmp(a));
    calls.dedup_by(|next, kept| next.1 <= kept.1);
    measures.extend(calls.into_iter().take(MAX_CAPS).map(|(.., cap)| Measure::Cap(cap)));

    let steps = if thorough { RATIOS } else { 1 };
    for (first, second) in (0..lanes.min(4)).flat_map(|second| (0..second).map(move |first| (first, second)))
    {
        let both = pieces().filter(|piece| piece.size.0[first] > 0 && piece.size.0[second] > 0);
        let ratio = |piece: &Piece| f64::from(piece.size.0[first]) / f64::from(piece.size.0[second]);
        let volume = |piece: &Piece| f64::from(piece.size.dot(&instance.weights)) * f64::from(piece.count);
        let mut ratios: Vec<(f64, f64)> = both.map(|piece| (ratio(piece), volume(piece))).collect();
        ratios.sort_by(|a, b| a.0.total_cmp(&b.0));
        let step = ratios.iter().map(|&(_, volume)| volume).sum::<f64>() / steps as f64;
        let (mut passed, mut next, mut last) = (0.0, step / 2.0, 0.0);
        for (ratio, volume) in ratios {
            passed += volume;
            if passed >= next && ratio > last {
                measures.push(Measure::Lesser(first, second, ratio));
                (next, last) = (((passed / step + 0.5).floor() + 0.5) * step, ratio);
            }
        }
    }
    measures
}
