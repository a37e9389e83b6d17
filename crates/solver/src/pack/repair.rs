//! Fits pods into a given set of bins: first roughly, then by trading pods until none overflows.

use fastrand::Rng;

use super::fleet::{Bin, Fleet, transfer};
use super::instance::MAX_ROOM;
use super::vector::{LANES, Vector, Weights, lanes};

/// How many pods of another bin are tried in exchange for one.
pub const PARTNERS: usize = 12;

/// Chance, and a count of the work done, in trial placements.
pub struct Effort {
    pub rng: Rng,
    pub spent: usize,
}

/// Puts each pod where the resources that it needs are least used, even if it overflows there.
/// Returns those that no bin may take.
pub fn insert(fleet: &mut Fleet, mut pods: Vec<u32>, effort: &mut Effort) -> Vec<u32> {
    let instance = fleet.instance;
    let mut room = [0.0_f32; LANES];
    fleet.kinds().for_each(|kind| room = lanes!(i => room[i] + kind.room.0[i] as f32));
    // Resources count by how nearly the fleet runs out of them.
    let tightness: Weights = lanes!(i => if instance.weights[i] > 0.0 { (room[i] * instance.weights[i]).max(1.0).powi(-4) } else { 0.0 });
    let scales: Vec<Weights> = fleet.kinds().map(|kind| kind.room.reciprocal()).collect();
    let outlook = |bin: &Bin, scale: &Weights| -> (Weights, Weights) {
        let weights = lanes!(i => scale[i] * tightness[i]);
        (lanes!(i => -bin.over.0[i] as f32 * scale[i] * weights[i]), weights)
    };
    let mut outlooks: Vec<_> =
        fleet.bins.iter().zip(&scales).map(|(bin, scale)| outlook(bin, scale)).collect();
    let countable = Vector([8 * MAX_ROOM as i32; LANES]);

    pods.sort_unstable_by_key(|&pod| (instance.pieces[pod as usize].shares.is_empty(), pod));
    let mut homeless = Vec::new();
    for run in pods.chunk_by(|a, b| a == b) {
        let piece = &instance.pieces[run[0] as usize];
        let score = |bin: &Bin, (free, weights): &(Weights, Weights)| {
            let after = bin.over + piece.size;
            if !bin.crowd.admits(instance, piece, None) || !after.fits(&countable) {
                f32::NEG_INFINITY
            } else if after.fits(&Vector::default()) {
                1.0 + piece.size.dot(free) / (piece.size.dot(weights) + f32::MIN_POSITIVE)
            } else {
                bin.over.excess(&instance.weights) - after.excess(&instance.weights)
            }
        };
        let takers = fleet
            .bins
            .iter()
            .zip(&outlooks)
            .enumerate()
            .filter(|(_, (bin, _))| instance.kinds[bin.kind].takes(piece));
        let mut scores: Vec<(f32, usize)> =
            takers.map(|(index, (bin, outlook))| (score(bin, outlook), index)).collect();
        effort.spent += 2 * fleet.bins.len() + run.len() * (4 + scores.len() / 4);
        for &pod in run {
            let best = scores.iter_mut().reduce(|best, next| if next.0 > best.0 { next } else { best });
            let Some((best, index)) = best.filter(|(score, _)| score.is_finite()) else {
                homeless.push(pod);
                continue;
            };
            let bin = &mut fleet.bins[*index];
            bin.put(instance, pod as usize, 1);
            outlooks[*index] = outlook(bin, &scales[*index]);
            *best = score(bin, &outlooks[*index]);
        }
    }
    homeless
}

/// Moves and swaps pods until no bin overflows, or `patience` trials in a row gain little.
pub fn settle(fleet: &mut Fleet, patience: usize, effort: &mut Effort) -> bool {
    let instance = fleet.instance;
    let (pieces, bins) = (&instance.pieces[..], &mut fleet.bins[..]);
    let weights = &instance.weights;
    let mut overflowing: Vec<usize> = (0..bins.len()).filter(|&bin| bins[bin].overflows()).collect();
    let mut overflow: f32 = overflowing.iter().map(|&bin| bins[bin].over.excess(weights)).sum();
    let (mut milestone, mut deadline) = (overflow, effort.spent + patience);
    while !overflowing.is_empty() && bins.len() > 1 && effort.spent < deadline {
        let slot = effort.rng.usize(..overflowing.len());
        let from = overflowing[slot];
        if !bins[from].overflows() {
            overflowing.swap_remove(slot);
            continue;
        }
        effort.spent += 3;
        let to = (from + 1 + effort.rng.usize(..bins.len() - 1)) % bins.len();
        let (source, target) = (&bins[from], &bins[to]);
        let position = effort.rng.usize(..source.pods.len());
        let piece = &pieces[source.pods[position] as usize];
        if !instance.kinds[target.kind].takes(piece) {
            continue;
        }
        let accepts = &instance.kinds[source.kind].accepts;
        let (without, with) = (source.over - piece.size, target.over + piece.size);
        let before = source.over.excess(weights) + target.over.excess(weights);
        // An even trade is taken too: it carries the overflow to a bin with other pods to offer.
        let mut best = (before * 1.000_01, None);
        let moved = without.excess(weights) + with.excess(weights);
        if moved <= best.0 && target.crowd.admits(instance, piece, None) {
            best = (moved, Some(None));
        }
        let count = target.pods.len();
        let stride = count / PARTNERS + 1;
        let mut partner = effort.rng.usize(..stride);
        while partner < count {
            let other = &pieces[target.pods[partner] as usize];
            let after = (without + other.size).excess(weights) + (with - other.size).excess(weights);
            if after <= best.0
                && accepts[other.mask]
                && !std::ptr::eq(piece, other)
                && target.crowd.admits(instance, piece, Some(other))
                && source.crowd.admits(instance, other, Some(piece))
            {
                best = (after, Some(Some(partner)));
            }
            partner += stride;
            effort.spent += 1;
        }
        let (after, Some(partner)) = best else { continue };
        let listed = bins[to].overflows();
        transfer(instance, bins, (from, to), position, partner);
        if !listed && bins[to].overflows() && !overflowing.contains(&to) {
            overflowing.push(to);
        }
        effort.spent += 6;
        overflow += after - before;
        if overflow < milestone * 0.9 && overflow > 0.0 {
            (milestone, deadline) = (overflow, effort.spent + patience);
        }
    }
    !bins.iter().any(Bin::overflows)
}

/// Takes pods out of overflowing bins until they fit, and returns them.
pub fn evict(fleet: &mut Fleet) -> Vec<u32> {
    let instance = fleet.instance;
    let mut evicted = Vec::new();
    for bin in &mut fleet.bins {
        while bin.overflows() {
            let before = bin.over.excess(&instance.weights);
            let relief = |position: &usize| {
                let size = instance.pieces[bin.pods[*position] as usize].size;
                let relief = before - (bin.over - size).excess(&instance.weights);
                (relief.max(0.0) / (size.dot(&instance.weights) + f32::MIN_POSITIVE)).to_bits()
            };
            let Some(position) = (0..bin.pods.len()).max_by_key(relief) else { break };
            evicted.push(bin.take(instance, position) as u32);
        }
    }
    evicted
}
