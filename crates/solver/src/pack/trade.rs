//! Improves a filling by trading up to two of its pods for up to two others.
//!
//! The fillings that an LP uses are worth exactly their cost, so any gain on one of them is a new
//! column. Where a node must be filled in three resources at once, this finds what branch and bound
//! reaches only after a million branches.

use super::fleet::Bin;
use super::instance::Instance;
use super::knapsack::{Filling, leavers};

pub struct Trader<'t> {
    instance: &'t Instance,
    values: &'t [f64],
    /// The pieces that are worth anything, most first.
    ranked: Vec<usize>,
}

impl<'t> Trader<'t> {
    pub fn new(instance: &'t Instance, values: &'t [f64]) -> Self {
        let mut ranked: Vec<usize> = (0..values.len()).filter(|&piece| values[piece] > 0.0).collect();
        ranked.sort_by(|&a, &b| values[b].total_cmp(&values[a]));
        Self { instance, values, ranked }
    }

    /// The filling after the best trade, if one gains more than `least`.
    pub fn improved(&self, kind: usize, filling: &Filling, least: f64, work: &mut usize) -> Option<Filling> {
        let (instance, values) = (self.instance, self.values);
        let mut bin = Bin::new(instance, kind);
        let mut spare = instance.counts();
        for &(piece, count) in filling {
            bin.put(instance, piece, count);
            spare[piece] -= count;
        }
        let mut best = (least, None);
        let mut entrants = Vec::new();
        let mut trials = 0;
        for out in leavers(filling) {
            let (mut space, mut lost) = (bin.free(), 0.0);
            for &gone in out.iter().flatten() {
                space += instance.pieces[gone].size;
                lost += values[gone];
                spare[gone] += 1;
                bin.crowd.add(&instance.pieces[gone], -1);
            }
            entrants.clear();
            entrants.extend(self.ranked.iter().map(|&at| (at, &instance.pieces[at])).filter(
                |&(at, piece)| {
                    piece.size.fits(&space)
                        && spare[at] > 0
                        && instance.kinds[kind].accepts[piece.mask]
                        && bin.crowd.admits(instance, piece, None)
                },
            ));
            trials += 2 * self.ranked.len();
            for (rank, &(first, piece)) in entrants.iter().enumerate() {
                let gain = values[first] - lost;
                if gain + values[first] <= best.0 {
                    break;
                } else if gain > best.0 {
                    best = (gain, Some((out, [Some(first), None])));
                }
                let rest = space - piece.size;
                bin.crowd.add(piece, 1);
                for &(second, other) in &entrants[rank + usize::from(spare[first] == 1)..] {
                    trials += 1;
                    if gain + values[second] <= best.0 {
                        break;
                    } else if other.size.fits(&rest) && bin.crowd.admits(instance, other, None) {
                        best = (gain + values[second], Some((out, [Some(first), Some(second)])));
                    }
                }
                bin.crowd.add(piece, -1);
            }
            for &gone in out.iter().flatten() {
                spare[gone] -= 1;
                bin.crowd.add(&instance.pieces[gone], 1);
            }
        }
        *work += 20 + trials / 8;
        let (out, entering) = best.1?;
        for &gone in out.iter().flatten() {
            bin.take(instance, bin.pods.iter().position(|&pod| pod as usize == gone)?);
        }
        entering.iter().flatten().for_each(|&piece| bin.put(instance, piece, 1));
        Some(bin.filling())
    }
}
