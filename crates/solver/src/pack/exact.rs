//! The cheapest fleet for a few pods, by dynamic programming over how many of each piece are left.

use super::fleet::{Bin, Fleet};
use super::instance::{Instance, Kind, MAX_ROOM};
use super::vector::{LANES, Vector};

/// The most pairs of a state and a node's filling that are tried.
const MAX_STEPS: u64 = 60_000;

/// `None` if there are too many pods.
pub fn solve(instance: &Instance) -> Option<Fleet<'_>> {
    let counts: Vec<usize> = instance.pieces.iter().map(|piece| piece.count as usize).collect();
    counts.iter().try_fold(1, |steps: u64, &count| {
        steps.checked_mul((count as u64 + 1) * (count as u64 + 2) / 2).filter(|&steps| steps <= MAX_STEPS)
    })?;
    // A state is a number whose digits are the counts.
    let mut strides = vec![1];
    counts.iter().for_each(|count| strides.push(strides[strides.len() - 1] * (count + 1)));
    let states = strides[counts.len()];
    let digits = |state: usize| -> Vec<usize> {
        (0..counts.len()).map(|i| state % strides[i + 1] / strides[i]).collect()
    };

    let single: Vec<Option<Bin>> = (0..states).map(|state| one_bin(instance, &digits(state))).collect();
    let price: Vec<f64> =
        single.iter().map(|b| b.as_ref().map_or(f64::INFINITY, |b| instance.kinds[b.kind].cost)).collect();
    let mut best = vec![(0.0, 0); states];
    for state in 1..states {
        let most = digits(state);
        // Some node holds a pod of the first piece that is left, so only such nodes are tried.
        let first = most.iter().position(|&count| count > 0)?;
        let mut taken = vec![0; most.len()];
        taken[first] = 1;
        let mut filling = strides[first];
        best[state] = (f64::INFINITY, 0);
        'fillings: loop {
            let cost = price[filling] + best[state - filling].0;
            if cost < best[state].0 {
                best[state] = (cost, filling);
            }
            let mut digit = first;
            while taken[digit] == most[digit] {
                let least = usize::from(digit == first);
                filling -= (taken[digit] - least) * strides[digit];
                taken[digit] = least;
                digit += 1;
                if digit == most.len() {
                    break 'fillings;
                }
            }
            taken[digit] += 1;
            filling += strides[digit];
        }
    }

    let mut fleet = Fleet::new(instance);
    let mut state = states - 1;
    while state > 0 {
        let filling = Some(best[state].1).filter(|&filling| filling > 0)?;
        fleet.bins.push(single[filling].clone()?);
        state -= filling;
    }
    Some(fleet)
}

/// The cheapest bin that holds so many of each piece.
fn one_bin(instance: &Instance, counts: &[usize]) -> Option<Bin> {
    let last = instance.kinds.len().checked_sub(1)?;
    let mut bin = Bin::new(instance, last);
    let present = || instance.pieces.iter().enumerate().filter(|&(index, _)| counts[index] > 0);
    let mut space = Vector([MAX_ROOM as i32; LANES]);
    for (index, piece) in present() {
        let count = counts[index] as u32;
        if bin.crowd.room_for(instance, piece) < count || piece.size.copies_in(&space, count) < count {
            return None;
        }
        space -= piece.size.times(count);
        bin.put(instance, index, count);
    }
    let load = bin.over + instance.kinds[last].room;
    let holds = |kind: &Kind| load.fits(&kind.room) && present().all(|(_, p)| kind.accepts[p.mask]);
    bin.kind = instance.kinds.iter().position(holds)?;
    bin.over = load - instance.kinds[bin.kind].room;
    Some(bin)
}
