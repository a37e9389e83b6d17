//! Seats the pods of some of a sketch's nodes on the others, and says which are left over.

use super::sketch::{Atlas, Counter, Item, Set, Sketch, members_of};
use super::tariff::Lot;
use super::trial::unsteered_room;
use crate::dimensions::fits;
use crate::topology::{NO_DOMAIN, Rule};

/// No one way of filling is best for every fleet.
#[derive(Clone, Copy)]
pub struct Manner {
    /// How much a room counts that the pod nearly fills, against one of the pod's own proportions.
    snugness: f64,
    /// Whether pods that need most of what is scarcest come last. They would strand the other resources.
    balances: bool,
}

pub const MANNERS: [Manner; 3] = [
    Manner { snugness: 0.3, balances: true },
    Manner { snugness: 0.0, balances: false },
    Manner { snugness: 2.0, balances: true },
];

#[derive(Default)]
pub struct Filled {
    /// For each pod that has found room, its item and its place.
    seats: Vec<(usize, usize)>,
    pub lots: Vec<Lot>,
}

impl Sketch<'_> {
    /// Empties the `sources` onto the other places, apart from those that are `shut`.
    pub fn fill(&self, sources: Set, shut: Set, manner: Manner, work: &mut usize) -> Filled {
        let Atlas { scene, stage, weights, .. } = self.atlas;
        let (mut counts, mut waiting) = (self.counts.clone(), vec![0_u32; self.items.len()]);
        for source in members_of(sources) {
            for &(_, item) in &self.loads[source] {
                waiting[item] += 1;
                self.items[item]
                    .counted_in
                    .iter()
                    .for_each(|&counter| counts[self.slot(counter, source)] -= 1);
            }
        }
        let is_open = |place: &usize| *place >= self.members.len() || (sources | shut) >> place & 1 == 0;
        let (width, mut rooms) = (weights.len(), self.rooms(sources, &waiting));
        let length = |room: &[i64]| {
            room.iter().zip(weights).map(|(&left, w)| (left.max(0) as f64 * w).powi(2)).sum::<f64>().sqrt()
        };
        // Not by `chunks`: with no pods and no DaemonSets, the width is zero.
        let by_place = || (0..self.places.len()).map(|place| &rooms[place * width..][..width]);
        let mut lengths: Vec<f64> = by_place().map(length).collect();
        *work += self.items.len() + rooms.len() + counts.len() / 16;
        let is_fading = |&member: &usize| stage.survey.candidates[member].fading;
        let fading: Vec<bool> = self.members.iter().map(is_fading).collect();
        let mut last = vec![0; self.items.len()];
        if manner.balances {
            let open = by_place().enumerate().filter(|(place, _)| is_open(place));
            self.put_last(&mut waiting, &mut last, open.map(|(_, room)| room), work);
        }

        let (mut filled, mut open) = (Filled::default(), Vec::new());
        let turns = waiting.iter().enumerate().chain(last.iter().enumerate());
        for (index, &count) in turns.filter(|&(_, &count)| count > 0) {
            let (item, class) = (&self.items[index], &scene.classes[self.items[index].class]);
            open.clear();
            open.extend(item.places.iter().copied().filter(is_open));
            for _ in 0..count {
                *work += 1 + open.len() * (1 + item.rules.len());
                open.retain(|&place| fits(&class.requests, &rooms[place * width..][..width]));
                let mut best = (f64::MIN, None);
                for &place in &open {
                    let room = rooms[place * width..][..width].iter().zip(weights);
                    let dot: f64 = room.zip(&item.direction).map(|((&left, w), d)| left as f64 * w * d).sum();
                    let score = (dot / item.length + manner.snugness * item.length)
                        / lengths[place].max(f64::MIN_POSITIVE);
                    let score = if fading.get(place) == Some(&true) { score - 10.0 } else { score };
                    if score > best.0 && self.allows(item, &counts, |counter| Some(self.slot(counter, place)))
                    {
                        best = (score, Some(place));
                    }
                }
                let Some(place) = best.1 else {
                    self.leave_over(item, &mut counts, &mut filled.lots);
                    continue;
                };
                let room = &mut rooms[place * width..][..width];
                room.iter_mut().zip(&class.requests).for_each(|(left, amount)| *left -= amount);
                lengths[place] = length(room);
                item.counted_in.iter().for_each(|&counter| counts[self.slot(counter, place)] += 1);
                filled.seats.push((index, place));
                if !class.shape.host_ports.is_empty() {
                    open.retain(|&other| other != place);
                }
            }
        }
        let articles = &self.atlas.tariff.articles;
        filled.lots.sort_by_key(|lot| articles[lot.class].precedence());
        filled
    }

    /// The places' rooms, one after another.
    fn rooms(&self, sources: Set, waiting: &[u32]) -> Vec<i64> {
        let Atlas { scene, stage, rooms, .. } = self.atlas;
        let is_unsteered = |source: usize| stage.survey.candidates[self.members[source]].unsteered;
        let is_loose = (scene.problem.policy.unsteered || members_of(sources).any(is_unsteered))
            && waiting.iter().filter(|&&count| count > 0).count() > 1;
        let usable = |&room: &i64| {
            if is_loose { unsteered_room(room) } else { room }
        };
        self.places.iter().flat_map(|&node| &rooms[node]).map(usable).collect()
    }

    /// Moves pods from `waiting` to `last` until the rest would fit all the room taken together.
    fn put_last<'r>(
        &self,
        waiting: &mut [u32],
        last: &mut [u32],
        rooms: impl Iterator<Item = &'r [i64]>,
        work: &mut usize,
    ) {
        let Atlas { tariff, weights, .. } = self.atlas;
        let mut excess = vec![0.0; weights.len()];
        for room in rooms {
            let amounts = excess.iter_mut().zip(room).zip(weights);
            amounts.for_each(|((excess, &left), weight)| *excess -= left.max(0) as f64 * weight);
        }
        let mut movable = Vec::new();
        for (index, item) in self.items.iter().enumerate().filter(|&(index, _)| waiting[index] > 0) {
            let amounts = excess.iter_mut().zip(&item.direction);
            amounts.for_each(|(excess, amount)| *excess += amount * f64::from(waiting[index]));
            // Each of the others would need a new node to itself.
            movable.extend((tariff.articles[item.class].per_node == u32::MAX).then_some(index));
        }
        while let Some(most) = excess.iter().copied().reduce(f64::max).filter(|&most| most > 0.0) {
            *work += 2 * movable.len();
            // It should take what is in excess, leave what is not, and not take much more than it must.
            let merit = |index: usize| {
                let item = &self.items[index];
                let shares = excess
                    .iter()
                    .zip(&item.direction)
                    .map(|(excess, amount)| (excess / most).max(-1.0) * amount);
                shares.sum::<f64>() / item.length - (item.length / most - 1.0).clamp(0.0, 1.0)
            };
            let merits =
                movable.iter().enumerate().rev().map(|(position, &index)| (merit(index), position, index));
            let Some((_, position, index)) = merits.max_by(|a, b| a.0.total_cmp(&b.0)) else { return };
            let item = &self.items[index];
            let count = ((most / item.length / 2.0) as u32).clamp(1, waiting[index]);
            (waiting[index], last[index]) = (waiting[index] - count, last[index] + count);
            excess
                .iter_mut()
                .zip(&item.direction)
                .for_each(|(excess, amount)| *excess -= amount * f64::from(count));
            if waiting[index] == 0 {
                movable.remove(position);
            }
        }
    }

    /// Adds a pod to the lots, in the domain where it is scarcest.
    fn leave_over(&self, item: &Item, counts: &mut [i32], lots: &mut Vec<Lot>) {
        let domain = item.on_sale.as_ref().map(|&(partition, ref domains)| {
            let slot = |counter: Counter, domain| {
                (counter.partition == Some(partition)).then(|| counter.start + domain)
            };
            let members = |domain| {
                item.counted_in.iter().filter_map(|&c| slot(c, domain)).map(|s| counts[s]).sum::<i32>()
            };
            let allowed =
                domains.iter().copied().filter(|&domain| self.allows(item, counts, |c| slot(c, domain)));
            // Where no domain is allowed the sketch may be wrong, so the trial gets its chance.
            let domain = allowed.min_by_key(|&domain| members(domain)).or(domains.first().copied());
            let domain = domain.unwrap_or(NO_DOMAIN);
            item.counted_in
                .iter()
                .filter_map(|&counter| slot(counter, domain))
                .for_each(|slot| counts[slot] += 1);
            (partition, domain)
        });
        let mut own = lots.iter_mut().rev().take_while(|lot| lot.class == item.class);
        match own.find(|lot| lot.domain == domain) {
            Some(lot) => lot.count += 1,
            None => lots.push(Lot { class: item.class, domain, count: 1 }),
        }
    }

    fn slot(&self, counter: Counter, place: usize) -> usize {
        let partitions = &self.atlas.scene.topology.partitions;
        counter.start
            + counter.partition.map_or(place, |partition| partitions[partition].of_node[self.places[place]])
    }

    /// Rules for which `slot` has no answer are left aside.
    fn allows(&self, item: &Item, counts: &[i32], slot: impl Fn(Counter) -> Option<usize>) -> bool {
        item.rules.iter().all(|&(counter, rule, own)| {
            let Some(slot) = slot(counter) else { return true };
            let domains =
                counter.partition.map(|partition| &self.atlas.scene.topology.partitions[partition].real);
            let across = || domains.into_iter().flatten().map(|domain| counts[counter.start + domain]);
            match rule {
                Rule::Spread { max_skew, .. } => {
                    counts[slot] + i32::from(own) - across().min().unwrap_or(0)
                        <= max_skew.min(1 << 20) as i32
                }
                Rule::AntiAffinity => counts[slot] <= 0,
                Rule::Affinity => counts[slot] > 0 || (own && across().all(|count| count <= 0)),
                Rule::Courtesy { .. } => true,
            }
        })
    }

    /// The seats of a filling, as the survey's pods with their nodes.
    pub fn hints(&self, sources: Set, filled: &Filled) -> Vec<(usize, usize)> {
        let mut pods = vec![Vec::new(); self.items.len()];
        let loads = members_of(sources).flat_map(|source| &self.loads[source]);
        loads.for_each(|&(pod, item)| pods[item].push(pod + self.atlas.stage.first));
        filled
            .seats
            .iter()
            .filter_map(|&(item, place)| Some((pods[item].pop()?, self.places[place])))
            .collect()
    }
}
