//! Fills one bin with the pods that are worth most.

use super::fleet::Bin;
use super::instance::Instance;
use super::vector::{Vector, lanes, total};

/// Adds pods from `left` to `bin`, and returns each piece with how many it took.
///
/// Pods are ranked by value for the share of the free room that they use. The ranking is redone
/// whenever half of that room is gone, so that it turns towards whatever is left over.
pub fn fill(instance: &Instance, bin: &mut Bin, left: &[u32], values: &[f64]) -> Vec<(usize, u32)> {
    let kind = &instance.kinds[bin.kind];
    let wanted =
        (0..left.len()).filter(|&p| left[p] > 0 && values[p] > 0.0 && kind.accepts[instance.pieces[p].mask]);
    let mut candidates: Vec<(f32, usize, u32)> = wanted.map(|piece| (0.0, piece, left[piece])).collect();
    let mut taken: Vec<(usize, u32)> = Vec::new();
    loop {
        let free = bin.free();
        let scarcity = free.reciprocal();
        candidates.retain_mut(|(density, index, left)| {
            let piece = &instance.pieces[*index];
            let shares = lanes!(i => piece.size.0[i] as f32 * scarcity[i]);
            *density = values[*index] as f32 / (total(lanes!(i => shares[i] * shares[i])).sqrt() + 1e-9);
            *left > 0 && piece.size.fits(&free) && bin.crowd.admits(instance, piece, None)
        });
        if candidates.is_empty() {
            taken.sort_unstable();
            let runs = taken.chunk_by(|a, b| a.0 == b.0);
            return runs.map(|run| (run[0].0, run.iter().map(|&(_, count)| count).sum())).collect();
        }
        candidates.sort_unstable_by_key(|&(density, piece, _)| (!density.to_bits(), piece));
        let mut half = Vector(lanes!(i => free.0[i] / 2));
        for (rank, (_, index, left)) in candidates.iter_mut().enumerate() {
            let piece = &instance.pieces[*index];
            let allowed = bin.crowd.room_for(instance, piece).min(*left);
            let count = piece.size.copies_in(&half, allowed).max(u32::from(rank == 0));
            if count > 0 {
                bin.put(instance, *index, count);
                taken.push((*index, count));
                half -= piece.size.times(count);
                *left -= count;
            }
            if count < allowed || !Vector::default().fits(&half) {
                break;
            }
        }
    }
}

pub fn worth(taken: &[(usize, u32)], values: &[f64]) -> f64 {
    taken.iter().map(|&(piece, count)| values[piece] * f64::from(count)).sum()
}
