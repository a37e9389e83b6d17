//! Column generation, for pods so large or so exclusive that sums say little about what fits.
//!
//! An LP chooses among whole fillings of nodes. Its prices for the pods suggest better fillings,
//! until there are none.

use super::fleet::{Bin, Fleet};
use super::instance::Instance;
use super::knapsack::{self, Filling};
use super::simplex::Covering;
use super::trade::Trader;

/// The LP has a row for each piece and a dense inverse.
pub const MAX_PIECES: usize = 140;
/// A filling is added if it is worth this much for each dollar.
const WORTHWHILE: f64 = 1.000_5;
/// Kinds whose best filling is worth less than this for each dollar are looked at only now and then.
const PROMISING: f64 = 0.97;
/// The search for fillings gets more branches each time it finds none, up to this many.
const MOST_BRANCHES: usize = 2_500;
const FEWEST_BRANCHES: usize = 100;

/// How many times the fillings in use are improved by trades before new ones are sought.
const TRADING_ROUNDS: usize = 4;
/// With more pods than this to a node, they pack like sand and patterns add nothing.
const MAX_PODS_PER_PATTERN: usize = 40;

/// Whether patterns are of use for an instance that has been packed on so many nodes.
pub fn could_help(instance: &Instance, nodes: usize) -> bool {
    instance.pieces.len() <= MAX_PIECES && instance.pods() < MAX_PODS_PER_PATTERN * nodes
}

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
        let add = |covering: &mut Covering, patterns: &mut Vec<_>, kind: usize, filling: Filling| {
            let shares =
                filling.iter().map(|&(piece, count)| (piece, f64::from(count) / f64::from(counts[piece])));
            covering.add(instance.kinds[kind].cost, shares.collect());
            patterns.push((kind, filling));
        };
        let mut start: Vec<_> = fleet.bins.iter().map(|bin| (bin.kind, bin.filling())).collect();
        start.sort_unstable();
        start.dedup();
        start.into_iter().for_each(|(kind, filling)| add(&mut covering, &mut patterns, kind, filling));
        let prices_of = |covering: &Covering| -> Vec<f64> {
            covering.prices().zip(&counts).map(|(price, &n)| price / f64::from(n)).collect()
        };

        let mut best = Self { used: Vec::new(), values: Vec::new(), worths: Vec::new(), work: 0 };
        let (mut best_bound, mut work) = (0.0, 0);
        let mut worths = vec![0.0; instance.kinds.len()];
        let mut thorough = true;
        let mut branches = FEWEST_BRANCHES;
        for round in 1.. {
            covering.optimise();
            for _ in 0..TRADING_ROUNDS {
                let prices = prices_of(&covering);
                let trader = Trader::new(instance, &prices);
                let traded = covering.solution().filter_map(|(index, _)| {
                    let (kind, filling) = &patterns[index];
                    let least = (WORTHWHILE - 1.0) * instance.kinds[*kind].cost;
                    Some((*kind, trader.improved(*kind, filling, least, &mut work)?))
                });
                let traded: Vec<_> = traded.collect();
                if traded.is_empty() {
                    break;
                }
                traded
                    .into_iter()
                    .for_each(|(kind, filling)| add(&mut covering, &mut patterns, kind, filling));
                covering.optimise();
            }
            let is_last = work + covering.work / 8 > budget;
            thorough |= is_last || round % 8 == 0;
            let prices = prices_of(&covering);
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
                        add(&mut covering, &mut patterns, index, filling);
                        added = true;
                    }
                }
            }
            // The search can miss fillings that are already known.
            for (kind, filling) in &patterns {
                worths[*kind] = knapsack::worth(filling, &values).max(worths[*kind]);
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

    /// A proven lower bound that is no less than `known`, for about twice so many `branches`.
    pub fn raise(&self, known: f64, instance: &Instance, branches: usize) -> f64 {
        if self.values.is_empty() || farley(instance, &self.values, &self.worths) <= known {
            return known;
        }
        let (counts, kinds) = (instance.counts(), &instance.kinds);
        let ceiling = |kind, rate, branches, work: &mut usize| {
            knapsack::best(instance, kind, &counts, &self.values, rate, branches, work).1
        };
        // Proving a round figure takes far fewer branches than finding the best filling.
        let mut rate = instance.best_rate(&self.worths) * 1.002;
        let mut ceilings: Vec<f64> =
            (0..kinds.len()).map(|kind| ceiling(kind, rate, branches / 4 / kinds.len(), &mut 0)).collect();
        // The worst kind alone sets the bound, so it gets the branches. Where it cannot be held to
        // the rate, a higher one is tried.
        let mut work = 0;
        for _ in 0..2 * kinds.len() {
            let rate_of = |kind: usize| ceilings[kind] / kinds[kind].cost;
            let Some(worst) = (0..kinds.len()).max_by(|&a, &b| rate_of(a).total_cmp(&rate_of(b))) else {
                break;
            };
            let before = rate_of(worst);
            if before <= rate * 1.001 || work >= 2 * branches * knapsack::BRANCH_WORK {
                break;
            }
            ceilings[worst] = ceilings[worst].min(ceiling(worst, rate, branches / 2, &mut work));
            let after = ceilings[worst] / kinds[worst].cost;
            rate = if after < before * 0.999_9 { rate.max(after) } else { rate + (before - rate) / 3.0 };
        }
        known.max(farley(instance, &self.values, &ceilings))
    }
}

/// Farley's bound: the value of all pods over the most value that a dollar can hold.
fn farley(instance: &Instance, values: &[f64], worths: &[f64]) -> f64 {
    let rate = instance.best_rate(worths);
    if rate > 0.0 { instance.total_value(values) / rate } else { 0.0 }
}
