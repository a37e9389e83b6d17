//! Bins with pods in them. A fleet always keeps masks and caps, but may overflow while it is repaired.

use super::Node;
use super::instance::{Instance, Kind, Piece};
use super::knapsack::Filling;
use super::vector::Vector;

/// How many pods in a bin count against each cap, and how many own it.
#[derive(Clone)]
pub struct Crowd(Vec<(u32, u32)>);

impl Crowd {
    pub fn new(instance: &Instance) -> Self {
        Self(vec![(0, 0); instance.caps.len()])
    }

    /// How many more pods of a piece the caps allow.
    pub fn room_for(&self, instance: &Instance, piece: &Piece) -> u32 {
        let mut most = u32::MAX;
        for share in &piece.shares {
            let (counted, owners) = self.0[share.cap];
            let cap = instance.caps[share.cap];
            if share.owns && counted > cap {
                return 0;
            } else if share.counts && (share.owns || owners > 0) {
                most = most.min(cap.saturating_sub(counted));
            }
        }
        most
    }

    /// Whether `piece` may come once `leaving` has gone.
    #[inline]
    pub fn admits(&self, instance: &Instance, piece: &Piece, leaving: Option<&Piece>) -> bool {
        piece.shares.is_empty()
            || piece.shares.iter().all(|share| {
                let (mut counted, mut owners) = self.0[share.cap];
                if let Some(gone) = leaving.and_then(|gone| gone.shares.iter().find(|s| s.cap == share.cap)) {
                    counted -= u32::from(gone.counts);
                    owners -= u32::from(gone.owns);
                }
                !(share.owns || owners > 0) || counted + u32::from(share.counts) <= instance.caps[share.cap]
            })
    }

    pub fn add(&mut self, piece: &Piece, count: i32) {
        for share in &piece.shares {
            let (counted, owners) = &mut self.0[share.cap];
            *counted = counted.wrapping_add_signed(count * i32::from(share.counts));
            *owners = owners.wrapping_add_signed(count * i32::from(share.owns));
        }
    }
}

#[derive(Clone)]
pub struct Bin {
    pub kind: usize,
    /// The load less the room: above zero where it overflows.
    pub over: Vector,
    /// The piece of each pod.
    pub pods: Vec<u32>,
    pub crowd: Crowd,
}

impl Bin {
    pub fn new(instance: &Instance, kind: usize) -> Self {
        let over = Vector::default() - instance.kinds[kind].room;
        Self { kind, over, pods: Vec::new(), crowd: Crowd::new(instance) }
    }

    pub fn put(&mut self, instance: &Instance, piece: usize, count: u32) {
        self.over += instance.pieces[piece].size.times(count);
        self.crowd.add(&instance.pieces[piece], count as i32);
        self.pods.resize(self.pods.len() + count as usize, piece as u32);
    }

    /// Removes the pod at a position, and returns its piece.
    pub fn take(&mut self, instance: &Instance, position: usize) -> usize {
        let piece = self.pods.swap_remove(position) as usize;
        self.over -= instance.pieces[piece].size;
        self.crowd.add(&instance.pieces[piece], -1);
        piece
    }

    #[inline]
    pub fn overflows(&self) -> bool {
        !self.over.fits(&Vector::default())
    }

    pub fn filling(&self) -> Filling {
        let mut pods = self.pods.clone();
        pods.sort_unstable();
        pods.chunk_by(|a, b| a == b).map(|run| (run[0] as usize, run.len() as u32)).collect()
    }

    pub fn free(&self) -> Vector {
        Vector::default() - self.over
    }
}

/// Moves the pod at `position` to another bin, in exchange for the one at `partner` if there is one.
#[inline(always)]
pub fn transfer(
    instance: &Instance,
    bins: &mut [Bin],
    (from, to): (usize, usize),
    position: usize,
    partner: Option<usize>,
) {
    let piece = bins[from].take(instance, position);
    if let Some(partner) = partner {
        let other = bins[to].take(instance, partner);
        bins[from].put(instance, other, 1);
    }
    bins[to].put(instance, piece, 1);
}

#[derive(Clone)]
pub struct Fleet<'i> {
    pub instance: &'i Instance,
    pub bins: Vec<Bin>,
}

impl<'i> Fleet<'i> {
    pub fn new(instance: &'i Instance) -> Self {
        Self { instance, bins: Vec::new() }
    }

    pub fn kinds(&self) -> impl Iterator<Item = &'i Kind> {
        self.bins.iter().map(|bin| &self.instance.kinds[bin.kind])
    }

    pub fn cost(&self) -> f64 {
        self.kinds().map(|kind| kind.cost).sum()
    }

    pub fn pods(&self) -> usize {
        self.bins.iter().map(|bin| bin.pods.len()).sum()
    }

    /// What is left of `balances` once the fleet is bought. No balances means no limits.
    pub fn remainder(&self, balances: &[i64]) -> Vec<i64> {
        let mut left = balances.to_vec();
        for &(account, amount) in self.kinds().flat_map(|kind| &kind.charges).filter(|_| !balances.is_empty())
        {
            left[account] -= amount;
        }
        left
    }

    pub fn is_within(&self, balances: &[i64]) -> bool {
        let left = self.remainder(balances);
        balances.is_empty()
            || self.kinds().flat_map(|kind| &kind.charges).all(|&(account, _)| left[account] >= 0)
    }

    /// Drops empty bins, and gives each of the others the cheapest kind that holds it.
    pub fn trim(&mut self, balances: &[i64]) {
        let instance = self.instance;
        self.bins.retain(|bin| !bin.pods.is_empty());
        for index in 0..self.bins.len() {
            let before = self.bins[index].kind;
            let load = self.bins[index].over + instance.kinds[before].room;
            for (number, kind) in instance.kinds[..before].iter().enumerate() {
                let accepted = |&pod: &u32| kind.accepts[instance.pieces[pod as usize].mask];
                if load.fits(&kind.room) && self.bins[index].pods.iter().all(accepted) {
                    self.bins[index].kind = number;
                    if self.is_within(balances) {
                        self.bins[index].over = load - kind.room;
                        break;
                    }
                    self.bins[index].kind = before;
                }
            }
        }
    }

    /// Joins two bins wherever one kind holds both for no more. Fewer nodes mean fewer DaemonSet pods.
    pub fn join_bins(&mut self, balances: &[i64]) {
        const NEIGHBOURS: usize = 16;
        let instance = self.instance;
        let mut first = 0;
        while first < self.bins.len() {
            let joined = (first + 1..self.bins.len()).take(NEIGHBOURS).find_map(|second| {
                let (one, other) = (&self.bins[first], &self.bins[second]);
                let (one_kind, other_kind) = (&instance.kinds[one.kind], &instance.kinds[other.kind]);
                let load = one.over + one_kind.room + other.over + other_kind.room;
                let pieces = || {
                    one.pods
                        .iter()
                        .chain(&other.pods)
                        .map(|&pod| (pod as usize, &instance.pieces[pod as usize]))
                };
                let mut cheap =
                    instance.kinds.iter().take_while(|kind| kind.cost <= one_kind.cost + other_kind.cost);
                let kind = cheap
                    .position(|kind| load.fits(&kind.room) && pieces().all(|(_, p)| kind.accepts[p.mask]))?;
                let mut both = Bin::new(instance, kind);
                for (index, piece) in pieces() {
                    both.crowd.admits(instance, piece, None).then(|| both.put(instance, index, 1))?;
                }
                let mut trial = self.clone();
                trial.bins[first] = both;
                trial.bins.swap_remove(second);
                trial.is_within(balances).then_some(trial)
            });
            match joined {
                Some(fleet) => *self = fleet,
                None => first += 1,
            }
        }
    }

    pub fn nodes(&self) -> Vec<Node> {
        let node = |(bin, kind): (&Bin, &Kind)| Node {
            offer: kind.offer,
            items: bin.pods.iter().map(|&pod| self.instance.pieces[pod as usize].item).collect(),
            padding: kind.padding.clone(),
        };
        self.bins.iter().zip(self.kinds()).map(node).collect()
    }
}
