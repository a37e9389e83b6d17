//! A packing problem cut down to its essence: the dimensions that can run out, in small integers,
//! and the offers that no cheaper one makes pointless.

use std::collections::BTreeMap;

use fixedbitset::FixedBitSet as Bits;

use super::shortlist::Shortlist;
use super::vector::{LANES, Vector, Weights, lanes};
use super::{Order, Part, Share};
use crate::catalog::Catalog;
use crate::dimensions::fits;

/// The largest room in any lane. It leaves an overfull bin space to count in.
pub const MAX_ROOM: i64 = 1 << 26;
/// Makes fewer nodes win between fleets of one price.
pub const NODE_TIE_BREAK: f64 = 100.0;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    /// Each node keeps `slack_percent` of its room empty, or room for the largest pod if that is less.
    /// With `limited`, a dearer offer is kept if it takes less of a limit.
    Buy { slack_percent: i64, limited: bool },
    /// Bare prices, every offer, and rounding in the pods' favour.
    Bound,
}

pub struct Piece {
    /// Index into the order's items.
    pub item: usize,
    pub size: Vector,
    pub count: u32,
    /// Index into [`Kind::accepts`].
    pub mask: usize,
    pub shares: Vec<Share>,
}

pub struct Kind {
    pub offer: usize,
    pub room: Vector,
    pub cost: f64,
    pub accepts: Vec<bool>,
    pub charges: Vec<(usize, i64)>,
    pub padding: Vec<i64>,
}

pub struct Instance {
    /// Largest first. Each fits some kind.
    pub pieces: Vec<Piece>,
    /// Cheapest first.
    pub kinds: Vec<Kind>,
    pub caps: Vec<u32>,
    pub masks: usize,
    pub scale: Scale,
    /// The share of the order's pods that it holds.
    pub portion: f64,
    /// One over the whole demand, by lane.
    pub weights: Weights,
}

/// For each lane, its dimension and its unit.
pub struct Scale(Vec<(usize, i64)>);

impl Scale {
    fn new(catalog: &Catalog, order: &Order, part: &Part, offers: &Bits) -> Self {
        let mut lanes = Vec::new();
        for dimension in 0..catalog.dimensions.len() {
            let (mut unit, mut demand, mut users) = (0, 0_i64, 0);
            for &(item, count) in part {
                let request = order.items[item].requests[dimension];
                unit = gcd(request, unit);
                demand = demand.saturating_add(request.saturating_mul(count.into()));
                users += if request > 0 { count } else { 0 };
            }
            if unit == 0 {
                continue;
            }
            let mut top = demand;
            if demand / unit > MAX_ROOM {
                top = top.min(offers.ones().map(|offer| catalog.room(offer)[dimension]).max().unwrap_or(0));
            }
            lanes.push((users, (dimension, unit * (top / unit / MAX_ROOM + 1))));
        }
        lanes.sort_by_key(|&(users, _)| std::cmp::Reverse(users));
        Self(lanes.into_iter().map(|(_, lane)| lane).take(LANES).collect())
    }

    pub fn lanes(&self) -> usize {
        self.0.len()
    }

    fn size(&self, requests: &[i64], round_up: bool) -> Vector {
        let mut size = Vector::default();
        for (lane, &(dimension, unit)) in self.0.iter().enumerate() {
            let whole = requests[dimension] / unit + i64::from(round_up && requests[dimension] % unit != 0);
            size.0[lane] = whole.min(2 * MAX_ROOM) as i32;
        }
        size
    }

    /// Room beyond `most`, the sum of all sizes, is of no use.
    pub fn room(&self, room: &[i64], most: &[i64; LANES]) -> Vector {
        let mut scaled = Vector::default();
        let mut lane = 0;
        while lane < self.0.len() {
            let (dimension, unit) = self.0[lane];
            scaled.0[lane] = (room[dimension] / unit).clamp(0, most[lane]) as i32;
            lane += 1;
        }
        scaled
    }
}

fn gcd(a: i64, b: i64) -> i64 {
    if b == 0 { a } else { gcd(b, a % b) }
}

impl Instance {
    pub fn new(catalog: &Catalog, order: &Order, part: &Part, offers: &Bits, purpose: Purpose) -> Self {
        let mut offers = offers.clone();
        if purpose != Purpose::Bound {
            drop_needless_exotics(catalog, order, part, &mut offers);
        }
        let scale = Scale::new(catalog, order, part, &offers);
        let (caps, cap_ids) = binding_caps(order, part);
        let mut masks = BTreeMap::new();
        let mut demand = [0_i64; LANES];
        let pieces = part.iter().map(|&(index, count)| {
            let item = &order.items[index];
            let size = scale.size(&item.requests, purpose != Purpose::Bound);
            demand = lanes!(i => demand[i] + i64::from(size.0[i]) * i64::from(count));
            let next = masks.len();
            let shares = item.shares.iter().filter_map(|s| Some(Share { cap: *cap_ids.get(&s.cap)?, ..*s }));
            Piece {
                item: index,
                size,
                count,
                mask: *masks.entry(item.mask).or_insert(next),
                shares: shares.collect(),
            }
        });
        let mut pieces: Vec<Piece> = pieces.collect();
        let weights = lanes!(i => if demand[i] > 0 { 1.0 / demand[i] as f32 } else { 0.0 });
        pieces.sort_by_cached_key(|piece| std::cmp::Reverse(piece.size.dot(&weights).to_bits()));
        let pods = |counts: &mut dyn Iterator<Item = u32>| f64::from(counts.sum::<u32>().max(1));
        let portion =
            pods(&mut part.iter().map(|one| one.1)) / pods(&mut order.items.iter().map(|item| item.count));
        let mut instance =
            Self { pieces, portion, kinds: Vec::new(), caps, masks: masks.len(), scale, weights };

        let mut largest = vec![0; catalog.dimensions.len()];
        for &(item, _) in part {
            largest.iter_mut().zip(&order.items[item].requests).for_each(|(most, &r)| *most = r.max(*most));
        }
        let masks = masks.into_iter().map(|(mask, local)| (local, &order.masks[mask]));
        let shortlist = Shortlist::new(catalog, &offers, masks, lanes!(i => demand[i].min(MAX_ROOM)));
        instance.kinds = shortlist.kinds(&instance, purpose, &largest);
        instance.pieces.retain(|piece| instance.kinds.iter().any(|kind| kind.takes(piece)));
        instance
    }

    pub fn counts(&self) -> Vec<u32> {
        self.pieces.iter().map(|piece| piece.count).collect()
    }

    pub fn pods(&self) -> usize {
        self.pieces.iter().map(|piece| piece.count as usize).sum()
    }

    /// The value of all pods, given that of one pod of each piece.
    pub fn total_value(&self, values: &[f64]) -> f64 {
        self.pieces.iter().zip(values).map(|(piece, value)| value * f64::from(piece.count)).sum()
    }

    /// The most value that a dollar can hold, given the most that each kind can.
    pub fn best_rate(&self, worths: &[f64]) -> f64 {
        self.kinds.iter().zip(worths).map(|(kind, worth)| worth / kind.cost).fold(0.0, f64::max)
    }

    /// The most pods of a piece that one node may hold.
    pub fn most_per_node(&self, piece: &Piece) -> u32 {
        piece
            .shares
            .iter()
            .filter(|s| s.counts && s.owns)
            .map(|s| self.caps[s.cap])
            .fold(piece.count, u32::min)
    }
}

impl Kind {
    #[inline]
    pub fn takes(&self, piece: &Piece) -> bool {
        self.accepts[piece.mask] && piece.size.fits(&self.room)
    }
}

/// The cloud launches an exotic type only when nothing else will do.
fn drop_needless_exotics(catalog: &Catalog, order: &Order, part: &Part, offers: &mut Bits) {
    let plain = catalog.filter(offers, |offer| !catalog.offers[offer].exotic);
    let mut unwanted = &*offers ^ &plain;
    for &(item, _) in part {
        if !unwanted.is_clear() && !order.has_place(catalog, item, &plain) {
            let item = &order.items[item];
            let serves = |o| order.masks[item.mask].contains(o) && fits(&item.requests, catalog.room(o));
            unwanted = catalog.filter(&unwanted, |offer| !serves(offer));
        }
    }
    offers.difference_with(&unwanted);
}

/// The caps that this part could exceed, and their new numbers.
fn binding_caps(order: &Order, part: &Part) -> (Vec<u32>, BTreeMap<usize, usize>) {
    let mut uses: BTreeMap<usize, (u32, bool)> = BTreeMap::new();
    for &(item, count) in part {
        for share in &order.items[item].shares {
            let (counted, owned) = uses.entry(share.cap).or_default();
            *counted += if share.counts { count } else { 0 };
            *owned |= share.owns;
        }
    }
    uses.retain(|&cap, &mut (counted, owned)| owned && counted > order.caps[cap]);
    (uses.keys().map(|&cap| order.caps[cap]).collect(), uses.into_keys().zip(0..).collect())
}
