//! Sizes as short arrays of scaled integers, which the compiler handles several at a time.
//!
//! The operations are written out lane by lane because they are also the inner loops of
//! unoptimised builds, in which the simulator runs thousands of solves.

use std::ops::{Add, AddAssign, Sub, SubAssign};

/// Dimensions beyond this many are left to the ledger, which refuses what overflows them.
pub const LANES: usize = 8;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Vector(pub [i32; LANES]);

pub type Weights = [f32; LANES];

macro_rules! lanes {
    ($lane:ident => $value:expr) => {
        lanes!($lane => $value; 0 1 2 3 4 5 6 7)
    };
    ($lane:ident => $value:expr; $($index:literal)*) => {
        [$({ let $lane: usize = $index; $value }),*]
    };
}
pub(super) use lanes;

#[inline(always)]
pub fn total(w: Weights) -> f32 {
    ((w[0] + w[4]) + (w[2] + w[6])) + ((w[1] + w[5]) + (w[3] + w[7]))
}

impl Vector {
    #[inline(always)]
    pub fn fits(&self, room: &Self) -> bool {
        let d = lanes!(i => room.0[i] - self.0[i]);
        (d[0] | d[1] | d[2] | d[3] | d[4] | d[5] | d[6] | d[7]) >= 0
    }

    #[inline(always)]
    pub fn dot(&self, weights: &Weights) -> f32 {
        total(lanes!(i => self.0[i] as f32 * weights[i]))
    }

    /// The weighted sum of the lanes that are above zero.
    #[inline(always)]
    pub fn excess(&self, weights: &Weights) -> f32 {
        total(lanes!(i => (self.0[i] & !(self.0[i] >> 31)) as f32 * weights[i]))
    }

    pub fn times(&self, count: u32) -> Self {
        Self(lanes!(i => self.0[i] * count as i32))
    }

    /// One over each lane, and zero for an empty one.
    pub fn reciprocal(&self) -> Weights {
        lanes!(i => if self.0[i] > 0 { 1.0 / self.0[i] as f32 } else { 0.0 })
    }

    /// How many of `self` fit in `room`, up to `most`.
    pub fn copies_in(&self, room: &Self, mut most: u32) -> u32 {
        let mut lane = 0;
        while lane < LANES {
            if i64::from(self.0[lane]) * i64::from(most) > i64::from(room.0[lane]) && self.0[lane] > 0 {
                most = (room.0[lane].max(0) / self.0[lane]) as u32;
            }
            lane += 1;
        }
        most
    }
}

impl Add for Vector {
    type Output = Self;
    #[inline(always)]
    fn add(self, other: Self) -> Self {
        Self(lanes!(i => self.0[i] + other.0[i]))
    }
}

impl Sub for Vector {
    type Output = Self;
    #[inline(always)]
    fn sub(self, other: Self) -> Self {
        Self(lanes!(i => self.0[i] - other.0[i]))
    }
}

impl AddAssign for Vector {
    #[inline(always)]
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl SubAssign for Vector {
    #[inline(always)]
    fn sub_assign(&mut self, other: Self) {
        *self = *self - other;
    }
}
