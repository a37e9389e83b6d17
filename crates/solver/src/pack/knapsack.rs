//! Fills one bin with the pods that are worth most.

use super::fleet::{Bin, Crowd};
use super::instance::Instance;
use super::vector::{LANES, Vector, Weights, lanes, total};

/// Branch and bound ignores what would beat the best filling by less than this factor.
const WORTH_FINDING: f64 = 1.000_3;
/// How many blends of the lanes are tried for its bounds.
const WEIGHINGS: usize = 8;

/// What a branch counts for, in trial placements.
pub const BRANCH_WORK: usize = 8;

/// Pods leave two at a time only from among this many pieces of a filling.
const MAX_PAIRED: usize = 8;

/// Pieces, each with a count.
pub type Filling = Vec<(usize, u32)>;

/// The ways to take one pod out of a filling, and then the ways to take two.
#[inline]
pub fn leavers(filling: &[(usize, u32)]) -> impl Iterator<Item = [Option<usize>; 2]> {
    let few = &filling[..filling.len().min(MAX_PAIRED)];
    let pairs = few.iter().enumerate().flat_map(move |(at, &(one, count))| {
        few[at + usize::from(count == 1)..].iter().map(move |&(other, _)| [Some(one), Some(other)])
    });
    filling.iter().map(|&(one, _)| [Some(one), None]).chain(pairs)
}

/// Adds pods from `left` to `bin`, and returns each piece with how many it took.
///
/// Pods are ranked by value for the share of the free room that they use. The ranking is redone
/// whenever half of that room is gone, so that it turns towards whatever is left over.
pub fn fill(instance: &Instance, bin: &mut Bin, left: &[u32], values: &[f64]) -> Filling {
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

/// The best filling of an empty bin that branch and bound finds in so many `branches`, and a worth
/// that no filling exceeds. Fillings worth less than `rate` times their cost are not sought.
pub fn best(
    instance: &Instance,
    kind: usize,
    left: &[u32],
    values: &[f64],
    rate: f64,
    branches: usize,
    work: &mut usize,
) -> (Filling, f64) {
    let mut bin = Bin::new(instance, kind);
    let first = fill(instance, &mut bin, left, values);
    let (crowd, kind) = (Crowd::new(instance), &instance.kinds[kind]);
    let wanted =
        instance.pieces.iter().enumerate().filter(|&(index, piece)| values[index] > 0.0 && kind.takes(piece));
    let choices = wanted.map(|(index, piece)| {
        let most = piece.size.copies_in(&kind.room, crowd.room_for(instance, piece).min(left[index]));
        Choice { piece: index, size: piece.size, most, value: values[index], weight: 0.0 }
    });
    let mut search = Branching {
        instance,
        choices: choices.collect(),
        weights: kind.room.reciprocal(),
        crowd,
        path: Vec::new(),
        best_worth: worth(&first, values),
        best: first,
        branches_left: branches,
        floor: rate * kind.cost,
    };
    let ceiling = search.choose_weights(&kind.room);
    if ceiling > search.floor {
        search.exchange(kind.room, work);
        search.extend(0, kind.room, 0.0);
        search.exchange(kind.room, work);
    }
    *work += 40 * search.choices.len() + BRANCH_WORK * (branches - search.branches_left);
    let exhausted = search.branches_left > 0 && search.branches_left < branches;
    let ceiling = if exhausted { ceiling.min(search.to_beat()) } else { ceiling };
    search.best.sort_unstable();
    (search.best, ceiling * (1.0 + 1e-5))
}

struct Choice {
    piece: usize,
    size: Vector,
    most: u32,
    value: f64,
    weight: f64,
}

/// Branch and bound, with all lanes blended into one for the bounds.
struct Branching<'i> {
    instance: &'i Instance,
    /// By value for weight, descending.
    choices: Vec<Choice>,
    weights: Weights,
    crowd: Crowd,
    path: Filling,
    best: Filling,
    best_worth: f64,
    floor: f64,
    branches_left: usize,
}

impl Branching<'_> {
    fn to_beat(&self) -> f64 {
        self.floor.max(self.best_worth * WORTH_FINDING)
    }

    fn weigh(&mut self, weights: Weights) {
        self.weights = weights;
        self.choices
            .iter_mut()
            .for_each(|choice| choice.weight = f64::from(choice.size.dot(&weights)) + 1e-12);
        self.choices.sort_by(|a, b| (b.value / b.weight).total_cmp(&(a.value / a.weight)));
    }

    /// Shifts weight to the lanes that the blended optimum overfills. Returns the best bound found.
    fn choose_weights(&mut self, room: &Vector) -> f64 {
        let scale = room.reciprocal();
        let mut best = (f64::INFINITY, scale);
        let (mut weights, mut step) = (scale, 1.5);
        for _ in 0..WEIGHINGS {
            self.weigh(weights);
            let mut load = [0.0; LANES];
            let ceiling = self.ceiling(0, room, |choice, amount| {
                load = lanes!(i => load[i] + choice.size.0[i] as f32 * amount as f32);
            });
            if ceiling < best.0 {
                best = (ceiling, weights);
            }
            if ceiling < self.floor {
                break;
            }
            weights = lanes!(i => weights[i] * (step * (load[i] * scale[i] - 1.0).clamp(-1.0, 1.0)).exp());
            step *= 0.9;
        }
        self.weigh(best.1);
        best.0
    }

    /// The most that the choices from `from` on could add, were pods divisible.
    fn ceiling(&self, from: usize, free: &Vector, mut note: impl FnMut(&Choice, f64)) -> f64 {
        let (mut capacity, mut worth) = (f64::from(free.dot(&self.weights)) + 1e-9, 0.0);
        for choice in self.choices[from..].iter().filter(|choice| choice.size.fits(free)) {
            let amount = f64::from(choice.most).min(capacity / choice.weight);
            note(choice, amount);
            worth += amount * choice.value;
            capacity -= amount * choice.weight;
            if amount < f64::from(choice.most) {
                break;
            }
        }
        worth
    }

    /// Improves the best filling by trading one or two of its pods for others, as long as that pays.
    /// Branch and bound varies only the last of its choices before it runs out of branches.
    fn exchange(&mut self, room: Vector, work: &mut usize) {
        let pieces = &self.instance.pieces;
        let taken =
            |choice: &Choice| self.best.iter().find(|one| one.0 == choice.piece).map_or(0, |one| one.1);
        let mut counts: Vec<u32> = self.choices.iter().map(taken).collect();
        loop {
            let (mut free, mut crowd) = (room, self.crowd.clone());
            let present: Vec<_> =
                counts.iter().copied().enumerate().filter(|&(_, count)| count > 0).collect();
            for &(at, count) in &present {
                free -= self.choices[at].size.times(count);
                crowd.add(&pieces[self.choices[at].piece], count as i32);
            }
            let mut best = (self.best_worth * (WORTH_FINDING - 1.0), None);
            for out in leavers(&present) {
                let gone = || out.iter().flatten().map(|&at| &self.choices[at]);
                let space = gone().fold(free, |space, choice| space + choice.size);
                let lost: f64 = gone().map(|choice| choice.value).sum();
                *work += self.choices.len() / 2;
                for (at, choice) in
                    self.choices.iter().enumerate().filter(|(_, choice)| choice.size.fits(&space))
                {
                    let count = choice.size.copies_in(&space, choice.most - counts[at]);
                    if f64::from(count) * choice.value - lost > best.0 {
                        let count = count.min(crowd.room_for(self.instance, &pieces[choice.piece]));
                        let gain = f64::from(count) * choice.value - lost;
                        best = if gain > best.0 { (gain, Some((out, at, count))) } else { best };
                    }
                }
            }
            let (gain, Some((out, at, count))) = best else { break };
            out.iter().flatten().for_each(|&one| counts[one] -= 1);
            counts[at] += count;
            self.best_worth += gain;
        }
        self.best = self
            .choices
            .iter()
            .zip(counts)
            .filter(|one| one.1 > 0)
            .map(|(choice, count)| (choice.piece, count))
            .collect();
    }

    fn extend(&mut self, from: usize, free: Vector, worth: f64) {
        if worth > self.best_worth {
            (self.best_worth, self.best) = (worth, self.path.clone());
        }
        for position in from..self.choices.len() {
            let Choice { piece: index, size, most, value, .. } = self.choices[position];
            if !size.fits(&free) {
                continue;
            } else if self.branches_left == 0 {
                return;
            }
            self.branches_left -= 1;
            if worth + self.ceiling(position, &free, |_, _| {}) <= self.to_beat() {
                return;
            }
            let piece = &self.instance.pieces[index];
            for count in
                (1..=size.copies_in(&free, most.min(self.crowd.room_for(self.instance, piece)))).rev()
            {
                self.crowd.add(piece, count as i32);
                self.path.push((index, count));
                self.extend(position + 1, free - size.times(count), worth + value * f64::from(count));
                self.path.pop();
                self.crowd.add(piece, -(count as i32));
                if self.branches_left == 0 {
                    return;
                }
            }
        }
    }
}
