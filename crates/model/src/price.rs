use std::fmt;
use std::iter::Sum;
use std::ops::{Add, AddAssign, Sub};

const NANOS_PER_DOLLAR: f64 = 1e9;

/// Money per hour, in billionths of a dollar.
///
/// The unit is this fine because reserved capacity is priced at a ten-millionth of on-demand, and
/// reservations must still sort by size.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Price(i64);

impl Price {
    pub const ZERO: Self = Self(0);

    pub const fn from_nanos_per_hour(nanos: i64) -> Self {
        Self(nanos)
    }

    pub fn from_dollars_per_hour(dollars: f64) -> Self {
        Self((dollars * NANOS_PER_DOLLAR).round() as i64)
    }

    pub const fn nanos_per_hour(self) -> i64 {
        self.0
    }

    pub fn dollars_per_hour(self) -> f64 {
        self.0 as f64 / NANOS_PER_DOLLAR
    }

    /// At the 730 hours a month that AWS's own estimates use.
    pub fn dollars_per_month(self) -> f64 {
        self.dollars_per_hour() * 730.0
    }

    /// As text, by the hour and by the month.
    pub fn rates(self) -> String {
        format!("{self} (${:.2}/month)", self.dollars_per_month())
    }
}

impl fmt::Display for Price {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sign = if self.0 < 0 { "-" } else { "" };
        f.pad(&format!("{sign}${:.4}/h", self.dollars_per_hour().abs()))
    }
}

impl Add for Price {
    type Output = Self;
    fn add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }
}

impl AddAssign for Price {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl Sub for Price {
    type Output = Self;
    fn sub(self, other: Self) -> Self {
        Self(self.0.saturating_sub(other.0))
    }
}

impl Sum for Price {
    fn sum<I: Iterator<Item = Self>>(prices: I) -> Self {
        prices.fold(Self::ZERO, Add::add)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sums_are_exact_where_floats_are_not() {
        let total: Price = [0.1, 0.2].map(Price::from_dollars_per_hour).into_iter().sum();
        assert_eq!(total.dollars_per_hour(), 0.3);
        assert_eq!(total.to_string(), "$0.3000/h");
        assert_eq!((Price::ZERO - total).to_string(), "-$0.3000/h");
    }
}
