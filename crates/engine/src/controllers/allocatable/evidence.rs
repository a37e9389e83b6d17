//! What the Nodes of one instance type say about the next one.
//!
//! Too high a figure buys nodes that their pods do not fit, again and again, while too low a one only
//! wastes some room. So one new Node lowers the figure, and it takes two later ones to raise it. Older Nodes
//! never raise it: the small one is the first to be removed, and would then be bought again.

use std::cmp::Reverse;

use jiff::{SignedDuration, Timestamp};
use kerf_api::objects::Node;
use kerf_model::Resources;

use crate::contract::Size;
use crate::time::after;

/// How many of the newest Nodes have a say.
const JURY: usize = 3;
/// Machines of one type differ a little. Within one part in this many they are alike, and the least counts.
const ALIKE: i64 = 32;
/// How long a figure outlives its last Node. An odd Node may have made its type look too poor to be
/// bought again, so only time can overrule it.
const UNCONFIRMED_LIFETIME: SignedDuration = SignedDuration::from_hours(24);
const CONFIRMED_LIFETIME: SignedDuration = SignedDuration::from_hours(60 * 24);
const SEEN_INTERVAL: SignedDuration = SignedDuration::from_hours(6);

#[derive(Clone)]
pub(super) struct Witness {
    capacity: Resources,
    allocatable: Resources,
    joined: Timestamp,
}

impl Witness {
    pub fn of(node: &Node) -> Option<Self> {
        let joined = node.meta.created;
        let [capacity, allocatable] = [&node.capacity, &node.allocatable].map(Size::learnable);
        Size::is_credible(&capacity, &allocatable).then_some(Self { capacity, allocatable, joined })
    }
}

pub(super) fn has_lapsed(size: &Size, now: Timestamp) -> bool {
    now >= after(size.seen, if size.confirmed { CONFIRMED_LIFETIME } else { UNCONFIRMED_LIFETIME })
}

/// The figure for a type that has none.
pub(super) fn first(image: &str, mut witnesses: Vec<Witness>, now: Timestamp) -> Option<Size> {
    witnesses.sort_by_key(|witness| Reverse(witness.joined));
    let Witness { capacity, allocatable, joined } = least(&witnesses)?;
    let image = image.to_owned();
    let mut size = Size {
        image,
        capacity,
        allocatable,
        since: joined,
        seen: kerf_api::whole_seconds(now),
        confirmed: false,
    };
    bear_out(&mut size, &witnesses, now);
    Some(size)
}

pub(super) fn revise(size: &mut Size, mut witnesses: Vec<Witness>, now: Timestamp) {
    witnesses.sort_by_key(|witness| Reverse(witness.joined));
    let later = &witnesses[..witnesses.partition_point(|witness| witness.joined >= size.since)];
    if let Some(mut found) = least(later) {
        let is_alike = are_alike(&found.allocatable, &size.allocatable);
        if is_alike || later.len() < 2 {
            found.capacity.lower_to(&size.capacity);
            found.allocatable.lower_to(&size.allocatable);
        }
        if !are_alike(&found.allocatable, &size.allocatable) {
            (size.since, size.seen, size.confirmed) = (found.joined, kerf_api::whole_seconds(now), false);
        }
        (size.capacity, size.allocatable) = (found.capacity, found.allocatable);
    }
    bear_out(size, &witnesses, now);
}

/// The least of each resource among the newest witnesses and all that are like them. It is dated by the
/// newest that is about so small.
fn least(newest_first: &[Witness]) -> Option<Witness> {
    let lower = |mut least: Witness, other: &Witness| {
        least.capacity.lower_to(&other.capacity);
        least.allocatable.lower_to(&other.allocatable);
        least
    };
    let jury = newest_first.iter().take(JURY).fold(newest_first.first()?.clone(), lower);
    let mut alike = newest_first.iter().filter(|it| are_alike(&it.allocatable, &jury.allocatable)).peekable();
    let joined = alike.peek().map_or(jury.joined, |newest| newest.joined);
    Some(alike.fold(Witness { joined, ..jury.clone() }, lower))
}

fn bear_out(size: &mut Size, witnesses: &[Witness], now: Timestamp) {
    let alike: Vec<_> = witnesses.iter().filter(|it| are_alike(&it.allocatable, &size.allocatable)).collect();
    size.confirmed |= alike.len() > 1 || alike.iter().any(|witness| witness.joined > size.since);
    if !alike.is_empty() && now >= after(size.seen, SEEN_INTERVAL) {
        size.seen = kerf_api::whole_seconds(now);
    }
}

pub(super) fn are_alike(one: &Resources, other: &Resources) -> bool {
    one.iter().chain(other.iter()).all(|(name, _)| {
        let (one, other) = (one.get(name), other.get(name));
        (one - other).abs() <= one.max(other) / ALIKE
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn hour(hour: i64) -> Timestamp {
        Timestamp::from_second(hour * 3600).unwrap()
    }

    /// Each node is the hour at which it joined and its memory. Gives the figure after each fleet.
    fn history(fleets: &[&[(i64, i64)]]) -> (Vec<i64>, Size) {
        let (mut figures, mut size) = (Vec::new(), None::<Size>);
        for fleet in fleets {
            let witness = |&(at, memory)| Witness {
                capacity: Resources::new(2000, 2000, 10),
                allocatable: Resources::new(2000, memory, 10),
                joined: hour(at),
            };
            let (witnesses, now) = (fleet.iter().map(witness).collect::<Vec<_>>(), hour(10));
            let size = size.get_or_insert_with(|| first("ami", witnesses.clone(), now).unwrap());
            revise(size, witnesses.clone(), now);
            let settled = size.clone();
            revise(size, witnesses, now);
            assert_eq!(*size, settled, "the same Nodes must not cause another write");
            figures.push(size.allocatable.memory_bytes);
        }
        (figures, size.unwrap())
    }

    #[test]
    fn one_new_node_lowers_a_figure_and_older_ones_do_not_raise_it_again() {
        let old = [(1, 1000), (2, 1000), (3, 1000)];
        let (figures, size) = history(&[&old, &[old[0], old[1], old[2], (4, 800)], &old]);
        assert_eq!(figures, [1000, 800, 800]);
        assert!(!has_lapsed(&size, hour(33)) && has_lapsed(&size, hour(34)));
    }

    #[test]
    fn later_nodes_overrule_an_odd_one() {
        let (odd, a, b, c) = ((1, 800), (2, 1000), (3, 1000), (4, 1000));
        assert_eq!(history(&[&[odd], &[a], &[a, b]]).0, [800, 800, 1000]);
        assert_eq!(history(&[&[odd], &[odd, a, b], &[odd, a, b, c]]).0, [800, 800, 1000]);
    }

    #[test]
    fn among_nodes_that_differ_a_little_the_least_counts_for_long() {
        let (figures, size) = history(&[&[(1, 1000)], &[(2, 990)], &[(3, 1000), (4, 1000), (5, 1000)]]);
        assert_eq!(figures, [1000, 990, 990]);
        assert!(!has_lapsed(&size, hour(1000)));
    }
}
