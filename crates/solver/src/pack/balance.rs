//! A slower and stronger way than [`settle`](super::repair::settle) to fit pods into given bins.
//!
//! Trading only while overflow falls gets stuck where one large pod would have to make way for many
//! small ones. Here a bin that keeps overflowing builds up a reserve that it tries to leave empty,
//! and overflow counts squared. Room then has a price in every bin, as in an augmented Lagrangian,
//! and each step of such an exchange pays by itself.

use super::fleet::{Bin, Fleet, transfer};
use super::instance::Instance;
use super::repair::{Effort, PARTNERS};
use super::vector::{LANES, Vector, Weights, lanes, total};

/// After each round, a reserve moves by this share of the bin's overflow or free room. At 0.7 the
/// reserves swing, and a quarter fewer tight fleets are filled.
const RESERVE_RATE: f32 = 0.25;
/// The trials in a round, for each bin under strain.
const TRIALS_PER_BIN: usize = 8;
/// Two bins that have gained from a trade are tried this many more times.
const RETRIES: usize = 3;
/// Overflow must fall to this share to count as progress.
const PROGRESS: f32 = 0.7;

/// Moves and swaps pods until no bin overflows, or `patience` trials in a row gain little.
pub fn run(fleet: &mut Fleet, patience: usize, effort: &mut Effort) -> bool {
    let (instance, bins) = (fleet.instance, &mut fleet.bins[..]);
    let mut reserves = vec![[0.0; LANES]; bins.len()];
    let (mut milestone, mut deadline) = (f32::INFINITY, 0);
    let mut overflowing = bins.iter().filter(|bin| bin.overflows()).count();
    while overflowing > 0 {
        effort.spent += bins.len();
        let overflow: f32 = bins.iter().map(|bin| bin.over.excess(&instance.weights)).sum();
        if overflow < milestone * PROGRESS {
            (milestone, deadline) = (overflow, effort.spent + patience);
        }
        if effort.spent >= deadline || bins.len() < 2 {
            return false;
        }
        let is_strained = |&bin: &usize| strain(level(instance, &bins[bin], &reserves[bin])) > 0.0;
        let strained: Vec<usize> = (0..bins.len()).filter(is_strained).collect();
        let (mut from, mut to, mut retries) = (0, 0, 0);
        for _ in 0..TRIALS_PER_BIN * strained.len() {
            if retries == 0 {
                from = strained[effort.rng.usize(..strained.len())];
                to = (from + 1 + effort.rng.usize(..bins.len() - 1)) % bins.len();
            } else {
                retries -= 1;
            }
            let count =
                |bins: &[Bin]| usize::from(bins[from].overflows()) + usize::from(bins[to].overflows());
            let others = overflowing - count(bins);
            if trade(instance, bins, &reserves, (from, to), effort) {
                retries = RETRIES;
            }
            overflowing = others + count(bins);
            if overflowing == 0 {
                return true;
            }
        }
        for (bin, reserve) in bins.iter().zip(&mut reserves) {
            let over = scaled(instance, &bin.over);
            *reserve = lanes!(i => (reserve[i] + RESERVE_RATE * over[i]).max(0.0));
        }
    }
    true
}

/// Moves a random pod, or swaps it with the best of a few, unless that adds to the strain. Returns
/// whether the strain fell.
fn trade(
    instance: &Instance,
    bins: &mut [Bin],
    reserves: &[Weights],
    (from, to): (usize, usize),
    effort: &mut Effort,
) -> bool {
    effort.spent += 3;
    let (source, target) = (&bins[from], &bins[to]);
    if source.pods.is_empty() {
        return false;
    }
    let position = effort.rng.usize(..source.pods.len());
    let piece = &instance.pieces[source.pods[position] as usize];
    if !instance.kinds[target.kind].takes(piece) {
        return false;
    }
    let (here, there) = (level(instance, source, &reserves[from]), level(instance, target, &reserves[to]));
    let after = |moved: Vector| {
        let moved = scaled(instance, &moved);
        strain(lanes!(i => here[i] - moved[i])) + strain(lanes!(i => there[i] + moved[i]))
    };
    let before = strain(here) + strain(there);
    let mut best = (before * 1.000_01, None);
    let moved = after(piece.size);
    if moved <= best.0 && target.crowd.admits(instance, piece, None) {
        best = (moved, Some(None));
    }
    let accepts = &instance.kinds[source.kind].accepts;
    let stride = target.pods.len() / PARTNERS + 1;
    for partner in (effort.rng.usize(..stride)..target.pods.len()).step_by(stride) {
        effort.spent += 1;
        let other = &instance.pieces[target.pods[partner] as usize];
        if !accepts[other.mask] || other.size == piece.size {
            continue;
        }
        let swapped = after(piece.size - other.size);
        if swapped <= best.0
            && target.crowd.admits(instance, piece, Some(other))
            && source.crowd.admits(instance, other, Some(piece))
        {
            best = (swapped, Some(Some(partner)));
        }
    }
    let (after, Some(partner)) = best else { return false };
    effort.spent += 6;
    transfer(instance, bins, (from, to), position, partner);
    after < before * 0.999
}

#[inline(always)]
fn scaled(instance: &Instance, size: &Vector) -> Weights {
    lanes!(i => size.0[i] as f32 * instance.weights[i])
}

/// By how much a bin's pods and reserve exceed its room.
#[inline(always)]
fn level(instance: &Instance, bin: &Bin, reserve: &Weights) -> Weights {
    let over = scaled(instance, &bin.over);
    lanes!(i => over[i] + reserve[i])
}

#[inline(always)]
fn strain(level: Weights) -> f32 {
    let excess = lanes!(i => if level[i] > 0.0 { level[i] } else { 0.0 });
    total(lanes!(i => excess[i] * excess[i]))
}
