//! Finds a cheap fleet: starts from the relaxation's, then keeps replacing a few nodes by cheaper
//! ones that the relaxation says could do, and repairing the packing.

mod leap;

use fastrand::Rng;

use super::balance;
use super::cover::Cover;
use super::fleet::{Bin, Fleet};
use super::greedy::{self, Aim};
use super::instance::{Instance, NODE_TIE_BREAK};
use super::patterns::{self, Patterns};
use super::relaxation::{ROUNDING, Relaxation};
use super::repair::{self, Effort};

/// A fleet this near to the bound is not worth more effort.
const CLOSE_ENOUGH: f64 = 1.001;
/// Column generation is tried on a fleet that is further from the bound than this.
const WORTH_PATTERNS: f64 = 1.008;
/// The spare capacities with which the first fleet is sought, until its pods fit.
const MARGINS: [f64; 3] = [0.002, 0.01, 0.03];
/// How many replacements are drawn for each one that is tried.
const DRAWS: usize = 12;
/// The most that a share of spare capacity weighs against the same share of the cost.
const MAX_CAUTION: f64 = 4.0;
/// After this many fruitless replacements, one may raise the cost by `DETOUR` times a node's.
const STUCK_AFTER: usize = 8;
const DETOUR: f64 = 0.12;
/// A fleet that is further from the bound than this gets the [`hard_budget`].
const HARD: f64 = 1.015;

struct Search<'s, 'i> {
    instance: &'i Instance,
    relaxation: Relaxation,
    /// No fleet is thought to cost less.
    floor: f64,
    balances: &'s [i64],
    effort: Effort,
    budget: usize,
    hard_budget: usize,
    /// How long a repair may go on without progress.
    patience: usize,
    /// The kinds that waste least of their price, best first.
    thrifty: Vec<usize>,
    /// Whether repairs are of the slow kind, and their failures learnt from.
    thorough: bool,
}

/// Where a search stands.
struct Walk<'i> {
    fleet: Fleet<'i>,
    needs: Vec<f64>,
    best: Fleet<'i>,
    /// Fruitless replacements in a row.
    failures: usize,
}

struct Replacement {
    bins: Vec<usize>,
    kinds: Vec<usize>,
    saving: f64,
    /// The least share by which the fleet would exceed a demand.
    margin: f64,
}

/// The work allowed for an instance, in trial placements: next to nothing for a few pods, and
/// less than linear for an order of many parts.
fn budget(instance: &Instance) -> usize {
    let pods = instance.pods();
    let alone = (50_000 + 30 * pods * pods).min(8000 * pods).min(2_800_000 + 400 * pods);
    (alone as f64 * instance.portion.cbrt()) as usize
}

/// The work allowed where [`budget`] leaves a wide gap. A few dozen pods are harder to pack well than
/// thousands, since one node is a large share of the price.
pub fn hard_budget(instance: &Instance) -> usize {
    let pods = instance.pods();
    let alone = pods.saturating_pow(3).saturating_mul(10).min(2_800_000);
    budget(instance).max((alone as f64 * instance.portion.cbrt()) as usize)
}

/// Packs every pod, without regard to limits.
pub fn cheapest(instance: &Instance) -> Fleet<'_> {
    let mut search = Search::new(instance, Relaxation::new(instance), &[]);
    let (mut best, mut settled) = search.start_from(&search.relaxed_kinds(MARGINS[0]));
    let sums_suffice = settled;
    for margin in &MARGINS[1..] {
        if !settled && search.effort.spent < search.budget / 4 {
            let fleet;
            (fleet, settled) = search.start_from(&search.relaxed_kinds(*margin));
            best = cheaper(best, fleet);
        }
    }
    let (floor, kinds) = search.relaxation.whole_bound(instance, best.cost());
    search.floor = floor;
    if let Some(kinds) = kinds {
        best = cheaper(best, search.start_from(&kinds).0);
    }
    let few_pieces = instance.pieces.len() <= patterns::MAX_PIECES;
    if !search.is_done(&best) && (few_pieces || !settled) {
        best = cheaper(best, search.completed(Fleet::new(instance), instance.counts()));
    }
    if !sums_suffice
        && best.cost() > floor * WORTH_PATTERNS
        && patterns::could_help(instance, best.bins.len())
    {
        best = search.with_patterns(best);
    }
    let best = search.improve(best);
    search.improve_by_leaps(best)
}

/// Lowers the cost of a fleet that holds every pod, within the balances.
pub fn improve<'i>(fleet: Fleet<'i>, relaxation: Relaxation, balances: &[i64]) -> Fleet<'i> {
    Search::new(fleet.instance, relaxation, balances).improve(fleet)
}

fn cheaper<'i>(first: Fleet<'i>, second: Fleet<'i>) -> Fleet<'i> {
    if second.cost() < first.cost() { second } else { first }
}

impl<'s, 'i> Search<'s, 'i> {
    fn new(instance: &'i Instance, relaxation: Relaxation, balances: &'s [i64]) -> Self {
        let pods = instance.pods();
        Self {
            instance,
            floor: relaxation.bound,
            relaxation,
            balances,
            effort: Effort { rng: Rng::with_seed(1), spent: 0 },
            budget: budget(instance),
            hard_budget: hard_budget(instance),
            patience: (8 * pods).min(1500 + pods),
            thrifty: Vec::new(),
            thorough: false,
        }
    }

    fn budget_for(&self, fleet: &Fleet) -> usize {
        if fleet.cost() > self.floor * HARD { self.hard_budget } else { self.budget }
    }

    fn is_done(&self, fleet: &Fleet) -> bool {
        fleet.cost() <= self.floor * CLOSE_ENOUGH
    }

    fn completed(&self, mut fleet: Fleet<'i>, left: Vec<u32>) -> Fleet<'i> {
        greedy::extend(&mut fleet, left, &self.relaxation.values, Aim::Price, self.balances);
        fleet
    }

    /// The whole nodes that the relaxation suggests for a slightly larger demand.
    fn relaxed_kinds(&self, margin: f64) -> Vec<usize> {
        let (instance, relaxation) = (self.instance, &self.relaxation);
        let mut kinds = Vec::new();
        let need = |row| if relaxation.counts_nodes(row) { 1.0 } else { 1.0 + margin };
        let mut needs: Vec<f64> = (0..relaxation.rows()).map(need).collect();
        for &(kind, amount) in &relaxation.amounts {
            let whole = (amount * (1.0 + margin)).floor();
            relaxation.provide(&mut needs, kind, whole);
            kinds.resize(kinds.len() + whole as usize, kind);
        }
        let rounded_up: f64 = relaxation.amounts.iter().map(|&(kind, _)| instance.kinds[kind].cost).sum();
        let mut cover = Cover::new(relaxation, instance, rounded_up * 1.001, self.budget / 50);
        cover.run(&needs);
        kinds
            .extend(cover.best.unwrap_or_else(|| relaxation.amounts.iter().map(|&(kind, _)| kind).collect()));
        kinds
    }

    /// Buys these kinds, and more for what then does not fit. Also tells whether all did fit.
    fn start_from(&mut self, kinds: &[usize]) -> (Fleet<'i>, bool) {
        let instance = self.instance;
        let mut fleet =
            Fleet { instance, bins: kinds.iter().map(|&kind| Bin::new(instance, kind)).collect() };
        let pods = instance
            .pieces
            .iter()
            .zip(0..)
            .flat_map(|(piece, index)| std::iter::repeat_n(index, piece.count as usize));
        let mut homeless = repair::insert(&mut fleet, pods.collect(), &mut self.effort);
        repair::settle(&mut fleet, 4 * self.patience, &mut self.effort);
        homeless.extend(repair::evict(&mut fleet));
        let mut left = vec![0; instance.pieces.len()];
        homeless.iter().for_each(|&pod| left[pod as usize] += 1);
        (self.completed(fleet, left), homeless.is_empty())
    }

    fn with_patterns(&mut self, mut best: Fleet<'i>) -> Fleet<'i> {
        let patterns = Patterns::generate(&best, self.budget_for(&best) / 2);
        self.effort.spent += patterns.work / 2;
        self.relaxation.sharpen(self.instance, &patterns.values, &patterns.worths);
        self.floor = self.floor.max(self.relaxation.bound);
        for round_up in [1.0, 0.7, 0.4] {
            let (fleet, left) = patterns.rounded(self.instance, round_up);
            best = cheaper(best, self.completed(fleet, left));
        }
        best
    }

    fn improve(&mut self, fleet: Fleet<'i>) -> Fleet<'i> {
        let (instance, relaxation) = (self.instance, &self.relaxation);
        self.thrifty = (0..instance.kinds.len()).collect();
        self.thrifty.sort_by_cached_key(|&k| {
            !(relaxation.worth(relaxation.supply(k)) / instance.kinds[k].cost).to_bits()
        });
        let mut walk = self.walk_from(fleet);
        while self.effort.spent < self.budget_for(&walk.best) && !self.is_done(&walk.best) {
            self.step(&mut walk);
        }
        walk.best.join_bins(self.balances);
        walk.best
    }

    fn walk_from(&mut self, fleet: Fleet<'i>) -> Walk<'i> {
        Walk { needs: self.needs(&fleet), best: fleet.clone(), fleet, failures: 0 }
    }

    /// Tries one replacement.
    fn step(&mut self, Walk { fleet, needs, best, failures }: &mut Walk<'i>) {
        // A fleet that nothing improves takes a step at random, which may cost a little.
        let stuck = *failures >= STUCK_AFTER;
        let allowance = best.cost() * (1.0 + DETOUR / best.bins.len().max(3) as f64) - fleet.cost();
        let allowance = if stuck { allowance.max(0.0) } else { 0.0 };
        // How much a margin weighs against a saving is drawn too, since neither always pays.
        let caution = self.effort.rng.f64() * self.relaxation.bound * MAX_CAUTION;
        let draws = (0..DRAWS).filter_map(|_| self.draw(fleet, needs, allowance));
        let merit = |one: &Replacement| one.saving + caution * one.margin;
        let chosen = draws.take(if stuck { 1 } else { DRAWS }).max_by(|a, b| merit(a).total_cmp(&merit(b)));
        *failures += 1;
        if let Some(next) = chosen.and_then(|replacement| self.replaced(fleet, &replacement)) {
            if stuck || next.cost() < fleet.cost() - 3.0 * NODE_TIE_BREAK {
                *failures = 0;
            }
            *fleet = next;
            *needs = self.needs(fleet);
            if fleet.cost() < best.cost() {
                *best = fleet.clone();
            }
        }
    }

    /// What the fleet lacks in each row, which is nothing or less.
    fn needs(&mut self, fleet: &Fleet) -> Vec<f64> {
        let mut needs = vec![1.0; self.relaxation.rows()];
        fleet.bins.iter().for_each(|bin| self.relaxation.provide(&mut needs, bin.kind, 1.0));
        self.effort.spent += fleet.bins.len() * (needs.len() + self.instance.kinds.len()) / 4;
        needs
    }

    /// Picks a few bins and a few kinds at random, and completes the kinds to cover what is lost.
    fn draw(&mut self, fleet: &Fleet, needs: &[f64], allowance: f64) -> Option<Replacement> {
        let (instance, relaxation, rng) = (self.instance, &self.relaxation, &mut self.effort.rng);
        self.effort.spent += 10 + needs.len() / 2 + instance.kinds.len() / 4;
        let waste = |bin: usize| fleet.bins[bin].free().dot(&instance.weights);
        let mut bins: Vec<usize> = (0..rng.usize(1..=3))
            .map(|_| {
                let (first, second) = (rng.usize(..fleet.bins.len()), rng.usize(..fleet.bins.len()));
                if waste(first) > waste(second) { first } else { second }
            })
            .collect();
        bins.sort_unstable();
        bins.dedup();
        let mut needs = needs.to_vec();
        // An even exchange is allowed, since it opens other ways on.
        let mut funds = allowance + 2.5 * NODE_TIE_BREAK;
        for &bin in &bins {
            relaxation.provide(&mut needs, fleet.bins[bin].kind, -1.0);
            funds += instance.kinds[fleet.bins[bin].kind].cost;
        }
        let mut kinds = self.cover(&mut needs, &mut funds, bins.len(), false)?;
        let mut before: Vec<usize> = bins.iter().map(|&bin| fleet.bins[bin].kind).collect();
        before.sort_unstable();
        kinds.sort_unstable();
        let sized = needs.iter().enumerate().filter(|&(row, _)| !self.relaxation.counts_nodes(row));
        let margin = sized.map(|(_, need)| -need).fold(1.0, f64::min);
        (before != kinds).then_some(Replacement { bins, kinds, saving: funds, margin })
    }

    /// Buys a few kinds at random in place of `removed` bins, and one more that meets what is left of
    /// `needs`: the cheapest, or unless `cheaply` perhaps the dearest that the funds allow.
    fn cover(
        &mut self,
        needs: &mut [f64],
        funds: &mut f64,
        removed: usize,
        cheaply: bool,
    ) -> Option<Vec<usize>> {
        let (instance, relaxation, rng) = (self.instance, &self.relaxation, &mut self.effort.rng);
        let mut kinds = Vec::new();
        for _ in 0..rng.usize(0..=removed.min(2)) {
            let kind = self.thrifty[(rng.f64().powi(3) * self.thrifty.len() as f64) as usize];
            if instance.kinds[kind].cost < *funds {
                relaxation.provide(needs, kind, 1.0);
                *funds -= instance.kinds[kind].cost;
                kinds.push(kind);
            }
        }
        if needs.iter().any(|&need| need > ROUNDING) {
            let least = relaxation.worth(needs) * (1.0 - ROUNDING);
            let within = |cost: f64| instance.kinds.partition_point(|kind| kind.cost < cost);
            let mut enough = (within(least)..within(*funds)).filter(|&kind| relaxation.meets(kind, needs));
            let kind = if cheaply || rng.bool() { enough.next() } else { enough.next_back() }?;
            relaxation.provide(needs, kind, 1.0);
            *funds -= instance.kinds[kind].cost;
            kinds.push(kind);
        }
        Some(kinds)
    }

    fn replaced(&mut self, fleet: &Fleet<'i>, replacement: &Replacement) -> Option<Fleet<'i>> {
        let mut trial = fleet.clone();
        self.effort.spent += 8 * fleet.bins.len();
        let pods = replacement.bins.iter().rev().flat_map(|&bin| trial.bins.swap_remove(bin).pods).collect();
        trial.bins.extend(replacement.kinds.iter().map(|&kind| Bin::new(self.instance, kind)));
        let settle = if self.thorough { balance::run } else { repair::settle };
        let fits = trial.is_within(self.balances)
            && repair::insert(&mut trial, pods, &mut self.effort).is_empty()
            && settle(&mut trial, self.patience, &mut self.effort);
        if self.thorough && !fits {
            self.learn_from(&trial);
        }
        fits.then(|| {
            trial.trim(self.balances);
            trial
        })
    }
}
