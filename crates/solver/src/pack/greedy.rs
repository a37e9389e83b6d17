//! Buys the node whose filling is worth most for its cost, again and again.

use std::collections::BinaryHeap;

use super::fleet::{Bin, Fleet};
use super::instance::Kind;
use super::knapsack;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Aim {
    Price,
    /// Get the most out of the limits, whatever it costs.
    Limits,
}

/// Adds the pods in `left` to the fleet as far as the balances go, and returns the rest.
pub fn extend(fleet: &mut Fleet, mut left: Vec<u32>, values: &[f64], aim: Aim, balances: &[i64]) -> Vec<u32> {
    let instance = fleet.instance;
    for bin in &mut fleet.bins {
        knapsack::fill(instance, bin, &left, values)
            .into_iter()
            .for_each(|(piece, count)| left[piece] -= count);
    }
    let mut funds = fleet.remainder(balances);
    let dearest = instance.kinds.last().map_or(1.0, |kind| kind.cost);
    let cost = |kind: &Kind| match aim {
        Aim::Price => kind.cost,
        Aim::Limits => {
            let shares =
                kind.charges.iter().map(|&(account, amount)| amount as f64 / balances[account].max(1) as f64);
            shares.fold(0.0, f64::max) + 1e-6 * kind.cost / dearest
        }
    };
    // A kind's merit only falls as pods run out, so an old figure is a ceiling on the new one.
    let mut merits: BinaryHeap<(u64, usize)> =
        (0..instance.kinds.len()).map(|kind| (u64::MAX, kind)).collect();
    let mut pods_left: u32 = left.iter().sum();
    while pods_left > 0
        && let Some((_, index)) = merits.pop()
    {
        let kind = &instance.kinds[index];
        let affordable =
            |funds: &[i64]| funds.is_empty() || kind.charges.iter().all(|&(a, amount)| amount <= funds[a]);
        if !affordable(&funds) {
            continue;
        }
        let mut bin = Bin::new(instance, index);
        let taken = knapsack::fill(instance, &mut bin, &left, values);
        if taken.is_empty() {
            continue;
        }
        let merit = knapsack::worth(&taken, values) / cost(kind);
        if merits.peek().is_none_or(|&(next, _)| next != u64::MAX && merit * 1.002 >= f64::from_bits(next)) {
            while affordable(&funds) && taken.iter().all(|&(piece, count)| count <= left[piece]) {
                taken.iter().for_each(|&(piece, count)| left[piece] -= count);
                pods_left -= bin.pods.len() as u32;
                fleet.bins.push(bin.clone());
                if !funds.is_empty() {
                    kind.charges.iter().for_each(|&(account, amount)| funds[account] -= amount);
                }
            }
        }
        merits.push((merit.to_bits(), index));
    }
    fleet.trim(balances);
    left
}
