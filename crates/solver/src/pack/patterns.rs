//! Column generation, for pods so large or so exclusive that sums say little about what fits.
//!
//! An LP chooses among whole fillings of nodes. Its prices for the pods suggest better fillings,
//! until there are none.

use super::fleet::{Bin, Fleet};
use super::instance::Instance;
use super::knapsack::{self, Filling};
use super::simplex::Covering;

/// The LP has a row for each piece and a dense inverse.
pub const MAX_PIECES: usize = 140;
/// A filling is added if it is worth this much for each dollar.
const WORTHWHILE: f64 = 1.000_5;
/// Kinds whose best filling is worth less than this for each dollar are looked at only now and then.
const PROMISING: f64 = 0.97;
/// The search for fillings gets more branches each time it finds none, up to this many.
const MOST_BRANCHES: usize = 2_500;
const FEWEST_BRANCHES: usize = 100;

pub struct Patterns {
    /// The kind, filling and amount of each pattern in use.
    used: Vec<(usize, Filling, f64)>,
    /// What one pod of each piece is worth.
    pub values: Vec<f64>,
    /// By kind, the worth of the best filling that was found.
    pub worths: Vec<f64>,
    pub work: usize,
}

impl Patterns {
    /// Starts from the bins of `fleet`, which holds every pod.
    pub fn generate(fleet: &Fleet, budget: usize) -> Self {
        let instance = fleet.instance;
        let counts = instance.counts();
        let alone = instance.pieces.iter().map(|piece| {
            let cheapest = instance.kinds.iter().find(|kind| kind.takes(piece));
            cheapest.map_or(0.0, |kind| 1.01 * kind.cost * f64::from(piece.count))
        });
        let mut covering = Covering::new(&alone.collect::<Vec<_>>());
        let mut patterns: Vec<(usize, Filling)> = Vec::new();
        let mut add = |covering: &mut Covering, kind: usize, filling: Filling| {
            let shares =
                filling.iter().map(|&(piece, count)| (piece, f64::from(count) / f64::from(counts[piece])));
            covering.add(instance.kinds[kind].cost, shares.collect());
            patterns.push((kind, filling));
        };
        let mut start: Vec<_> = fleet.bins.iter().map(|bin| (bin.kind, bin.filling())).collect();
        start.sort_unstable();
        start.dedup();
        start.into_iter().for_each(|(kind, filling)| add(&mut covering, kind, filling));

        let mut best = Self { used: Vec::new(), values: Vec::new(), worths: Vec::new(), work: 0 };
        let (mut best_bound, mut work) = (0.0, 0);
        let mut worths = vec![0.0; instance.kinds.len()];
        let mut thorough = true;
        let mut branches = FEWEST_BRANCHES;
        for round in 1.. {
            covering.optimise();
            let is_last = work + covering.work / 8 > budget;
            thorough |= is_last || round % 8 == 0;
            let prices: Vec<f64> =
                covering.prices().zip(&counts).map(|(price, &n)| price / f64::from(n)).collect();
            let mut values = prices.clone();
            // The LP's prices swing wildly. Leaning towards the best so far takes far fewer rounds.
            let steadied = !thorough || round % 8 == 0;
            if steadied {
                values.iter_mut().zip(&best.values).for_each(|(value, best)| *value = 0.5 * (*value + best));
            }
            let mut added = false;
            for (index, kind) in instance.kinds.iter().enumerate() {
                if thorough || worths[index] >= PROMISING * kind.cost {
                    let filling =
                        knapsack::best(instance, index, &counts, &values, PROMISING, branches, &mut work).0;
                    worths[index] = knapsack::worth(&filling, &values);
                    if knapsack::worth(&filling, &prices) > WORTHWHILE * kind.cost {
                        add(&mut covering, index, filling);
                        added = true;
                    }
                }
            }
            let bound = farley(instance, &values, &worths);
            if thorough && bound > best_bound {
                (best_bound, best.values, best.worths) = (bound, values, worths.clone());
            }
            let stuck = thorough && !steadied && !added;
            if is_last || (stuck && branches >= MOST_BRANCHES) {
                break;
            } else if stuck {
                // What was measured with fewer branches overstates the bound.
                (branches, best_bound) = (branches * 5, 0.0);
            }
            thorough = !added;
        }
        covering.optimise();
        best.used = covering
            .solution()
            .map(|(index, amount)| (patterns[index].0, patterns[index].1.clone(), amount))
            .collect();
        best.work = work + covering.work / 8;
        best
    }

    /// Buys each pattern as often as the LP does, counting a fraction of `round_up` as a whole, and
    /// returns the pods that are left as well.
    pub fn rounded<'i>(&self, instance: &'i Instance, round_up: f64) -> (Fleet<'i>, Vec<u32>) {
        let mut left = instance.counts();
        let mut fleet = Fleet::new(instance);
        let mut buy = |kind: usize, filling: &Filling, times: f64| {
            for _ in 0..times as usize {
                if filling.iter().all(|&(piece, count)| count <= left[piece]) {
                    let mut bin = Bin::new(instance, kind);
                    for &(piece, count) in filling {
                        bin.put(instance, piece, count);
                        left[piece] -= count;
                    }
                    fleet.bins.push(bin);
                }
            }
        };
        self.used.iter().for_each(|(kind, filling, amount)| buy(*kind, filling, amount.floor()));
        for (kind, filling, _) in self.used.iter().filter(|(.., amount)| amount.fract() >= round_up) {
            buy(*kind, filling, 1.0);
        }
        (fleet, left)
    }

    /// A proven lower bound. It spends up to `branches` on each kind.
    pub fn bound(&self, instance: &Instance, branches: usize) -> f64 {
        if self.values.is_empty() {
            return 0.0;
        }
        let counts = instance.counts();
        // Proving a round figure takes far fewer branches than finding the best filling.
        let rate = best_rate(instance, &self.worths) * 1.002;
        let ceiling = |kind| knapsack::best(instance, kind, &counts, &self.values, rate, branches, &mut 0).1;
        farley(instance, &self.values, &(0..instance.kinds.len()).map(ceiling).collect::<Vec<_>>())
    }
}

/// Farley's bound: the value of all pods over the most value that a dollar can hold.
fn farley(instance: &Instance, values: &[f64], worths: &[f64]) -> f64 {
    let total: f64 =
        instance.pieces.iter().zip(values).map(|(piece, value)| value * f64::from(piece.count)).sum();
    let rate = best_rate(instance, worths);
    if rate > 0.0 { total / rate } else { 0.0 }
}

fn best_rate(instance: &Instance, worths: &[f64]) -> f64 {
    instance.kinds.iter().zip(worths).map(|(kind, worth)| worth / kind.cost).fold(0.0, f64::max)
}
