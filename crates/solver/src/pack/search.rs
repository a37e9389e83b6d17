//! Finds a cheap fleet: starts from the relaxation's, then keeps replacing a few nodes by cheaper
//! ones that the relaxation says could do, and repairing the packing.

use fastrand::Rng;

use super::fleet::{Bin, Fleet};
use super::greedy::{self, Aim};
use super::instance::Instance;
use super::relaxation::{Cover, ROUNDING, Relaxation};
use super::repair::{self, Effort};

/// A fleet this near to the bound is not worth more effort.
const CLOSE_ENOUGH: f64 = 1.001;
/// How many replacements are drawn for each one that is tried.
const DRAWS: usize = 24;

struct Search<'s, 'i> {
    instance: &'i Instance,
    relaxation: &'s Relaxation,
    balances: &'s [i64],
    effort: Effort,
    budget: usize,
    patience: usize,
    /// The kinds that waste least of their price, best first.
    thrifty: Vec<usize>,
}

struct Replacement {
    bins: Vec<usize>,
    kinds: Vec<usize>,
    saving: f64,
    /// The least share by which the fleet would exceed a demand.
    margin: f64,
}

/// Packs every pod, without regard to limits.
pub fn cheapest(instance: &Instance) -> Fleet<'_> {
    let relaxation = Relaxation::new(instance);
    let mut search = Search::new(instance, &relaxation, &[]);
    let mut best: Option<Fleet> = None;
    for margin in [0.002, 0.01, 0.03] {
        let (fleet, settled) = search.relaxed_start(margin);
        best = best.into_iter().chain([fleet]).min_by(|a, b| a.cost().total_cmp(&b.cost()));
        if settled || search.effort.spent > search.budget / 3 {
            break;
        }
    }
    if instance.pieces.len() <= 150 {
        let fleet = search.completed(Fleet::new(instance), instance.pieces.iter().map(|p| p.count).collect());
        best = best.into_iter().chain([fleet]).min_by(|a, b| a.cost().total_cmp(&b.cost()));
    }
    search.improve(best.unwrap_or_else(|| Fleet::new(instance)))
}

/// Lowers the cost of a fleet that holds every pod, within the balances.
pub fn improve<'i>(fleet: Fleet<'i>, relaxation: &Relaxation, balances: &[i64]) -> Fleet<'i> {
    Search::new(fleet.instance, relaxation, balances).improve(fleet)
}

impl<'s, 'i> Search<'s, 'i> {
    fn new(instance: &'i Instance, relaxation: &'s Relaxation, balances: &'s [i64]) -> Self {
        let pods = instance.pods();
        let mut thrifty: Vec<usize> = (0..instance.kinds.len()).collect();
        thrifty.sort_by_cached_key(|&k| {
            !(relaxation.worth(relaxation.supply(k)) / instance.kinds[k].cost).to_bits()
        });
        Self {
            instance,
            relaxation,
            balances,
            effort: Effort { rng: Rng::with_seed(1), spent: 0 },
            budget: (30 * pods * pods).min(8000 * pods).min(4_000_000 + 1000 * pods),
            patience: (20 * pods).min(4000 + 2 * pods),
            thrifty,
        }
    }

    fn completed(&mut self, mut fleet: Fleet<'i>, left: Vec<u32>) -> Fleet<'i> {
        greedy::extend(&mut fleet, left, &self.relaxation.values, Aim::Price, self.balances);
        fleet
    }

    /// Buys what the relaxation suggests for a slightly larger demand, and more for what then does
    /// not fit. Also tells whether all did fit.
    fn relaxed_start(&mut self, margin: f64) -> (Fleet<'i>, bool) {
        let (instance, relaxation) = (self.instance, self.relaxation);
        let mut fleet = Fleet::new(instance);
        let need = |row| if relaxation.counts_nodes(row) { 1.0 } else { 1.0 + margin };
        let mut needs: Vec<f64> = (0..relaxation.rows()).map(need).collect();
        for &(kind, amount) in &relaxation.amounts {
            let whole = (amount * (1.0 + margin)).floor();
            relaxation.provide(&mut needs, kind, whole);
            fleet.bins.resize(fleet.bins.len() + whole as usize, Bin::new(instance, kind));
        }
        let rounded_up: f64 = relaxation.amounts.iter().map(|&(kind, _)| instance.kinds[kind].cost).sum();
        let mut cover = Cover::new(relaxation, instance, rounded_up * 1.001, self.budget / 50);
        cover.run(&needs);
        let rest = cover.best.unwrap_or_else(|| relaxation.amounts.iter().map(|&(kind, _)| kind).collect());
        fleet.bins.extend(rest.into_iter().map(|kind| Bin::new(instance, kind)));

        let pods = instance
            .pieces
            .iter()
            .zip(0..)
            .flat_map(|(piece, index)| std::iter::repeat_n(index, piece.count as usize));
        let mut homeless = repair::insert(&mut fleet, pods.collect(), &mut self.effort);
        repair::settle(&mut fleet, 2 * self.patience, &mut self.effort);
        homeless.extend(repair::evict(&mut fleet));
        let mut left = vec![0; instance.pieces.len()];
        homeless.iter().for_each(|&pod| left[pod as usize] += 1);
        (self.completed(fleet, left), homeless.is_empty())
    }

    fn improve(&mut self, mut fleet: Fleet<'i>) -> Fleet<'i> {
        let mut needs = self.needs(&fleet);
        while self.effort.spent < self.budget && fleet.cost() > self.relaxation.bound * CLOSE_ENOUGH {
            let caution = self.effort.rng.f64() * self.relaxation.bound * 2.0;
            let draws = (0..DRAWS).filter_map(|_| self.draw(&fleet, &needs));
            let merit = |one: &Replacement| one.saving + caution * one.margin;
            let Some(replacement) = draws.max_by(|a, b| merit(a).total_cmp(&merit(b))) else { continue };
            if let Some(better) = self.replaced(&fleet, &replacement) {
                fleet = better;
                needs = self.needs(&fleet);
            }
        }
        fleet
    }

    /// What the fleet lacks in each row, which is nothing or less.
    fn needs(&mut self, fleet: &Fleet) -> Vec<f64> {
        let mut needs = vec![1.0; self.relaxation.rows()];
        fleet.bins.iter().for_each(|bin| self.relaxation.provide(&mut needs, bin.kind, 1.0));
        self.effort.spent += fleet.bins.len() * (needs.len() + self.instance.kinds.len()) / 4;
        needs
    }

    /// Picks a few bins and a few kinds at random, and completes the kinds to cover what is lost.
    fn draw(&mut self, fleet: &Fleet, needs: &[f64]) -> Option<Replacement> {
        let (instance, relaxation, rng) = (self.instance, self.relaxation, &mut self.effort.rng);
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
        let mut funds = 1.0;
        for &bin in &bins {
            relaxation.provide(&mut needs, fleet.bins[bin].kind, -1.0);
            funds += instance.kinds[fleet.bins[bin].kind].cost;
        }
        let mut kinds = Vec::new();
        for _ in 0..rng.usize(0..=bins.len().min(2)) {
            let kind = self.thrifty[(rng.f64().powi(3) * self.thrifty.len() as f64) as usize];
            if instance.kinds[kind].cost < funds {
                relaxation.provide(&mut needs, kind, 1.0);
                funds -= instance.kinds[kind].cost;
                kinds.push(kind);
            }
        }
        if needs.iter().any(|&need| need > ROUNDING) {
            let least = relaxation.worth(&needs) * (1.0 - ROUNDING);
            let within = |cost: f64| instance.kinds.partition_point(|kind| kind.cost < cost);
            let mut enough = (within(least)..within(funds)).filter(|&kind| relaxation.meets(kind, &needs));
            let kind = if rng.bool() { enough.next() } else { enough.next_back() }?;
            relaxation.provide(&mut needs, kind, 1.0);
            funds -= instance.kinds[kind].cost;
            kinds.push(kind);
        }
        let mut before: Vec<usize> = bins.iter().map(|&bin| fleet.bins[bin].kind).collect();
        before.sort_unstable();
        kinds.sort_unstable();
        let sized = needs.iter().enumerate().filter(|&(row, _)| !relaxation.counts_nodes(row));
        let margin = sized.map(|(_, need)| -need).fold(1.0, f64::min);
        (before != kinds).then_some(Replacement { bins, kinds, saving: funds, margin })
    }

    fn replaced(&mut self, fleet: &Fleet<'i>, replacement: &Replacement) -> Option<Fleet<'i>> {
        let mut trial = fleet.clone();
        self.effort.spent += 8 * fleet.bins.len();
        let pods = replacement.bins.iter().rev().flat_map(|&bin| trial.bins.swap_remove(bin).pods).collect();
        trial.bins.extend(replacement.kinds.iter().map(|&kind| Bin::new(self.instance, kind)));
        let fits = trial.is_within(self.balances)
            && repair::insert(&mut trial, pods, &mut self.effort).is_empty()
            && repair::settle(&mut trial, self.patience, &mut self.effort);
        fits.then(|| {
            trial.trim(self.balances);
            trial
        })
    }
}
