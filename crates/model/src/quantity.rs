use std::fmt;
use std::str::FromStr;

const NANOS_PER_UNIT: i128 = 1_000_000_000;
/// Kubernetes caps a quantity at the largest 64-bit integer.
const MAX_NANOS: i128 = i64::MAX as i128 * NANOS_PER_UNIT;
const BINARY_SUFFIXES: [&str; 7] = ["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];
/// From 10^-9 upwards, in steps of a thousand.
const DECIMAL_SUFFIXES: [&str; 10] = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];

/// An amount as Kubernetes writes it: `500m`, `1.5Gi`, `2e3`.
///
/// It prints in Kubernetes' canonical form, which depends on the notation it was written in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Quantity {
    nanos: i128,
    notation: Notation,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Notation {
    Binary,
    Decimal,
    Exponent,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{text:?} is not a quantity: {advice}")]
pub struct QuantityError {
    text: String,
    advice: String,
}

impl Quantity {
    /// A count, printed with decimal suffixes.
    pub fn from_units(units: i64) -> Self {
        Self { nanos: i128::from(units) * NANOS_PER_UNIT, notation: Notation::Decimal }
    }

    pub fn from_millis(millis: i64) -> Self {
        Self { nanos: i128::from(millis) * 1_000_000, notation: Notation::Decimal }
    }

    /// A size, printed with binary suffixes.
    pub fn from_bytes(bytes: i64) -> Self {
        Self { notation: Notation::Binary, ..Self::from_units(bytes) }
    }

    /// Whole units, rounded away from zero as kube-scheduler rounds them.
    pub fn units(self) -> i64 {
        self.scaled(NANOS_PER_UNIT)
    }

    /// Thousandths, rounded away from zero.
    pub fn millis(self) -> i64 {
        self.scaled(1_000_000)
    }

    fn scaled(self, nanos_per_step: i128) -> i64 {
        let steps = (self.nanos.abs() + nanos_per_step - 1) / nanos_per_step;
        i64::try_from(steps).unwrap_or(i64::MAX) * self.nanos.signum() as i64
    }
}

impl FromStr for Quantity {
    type Err = QuantityError;

    fn from_str(text: &str) -> Result<Self, QuantityError> {
        let refuse = |advice: String| QuantityError { text: text.to_owned(), advice };
        let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
        let end = unsigned.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(unsigned.len());
        let (number, suffix) = unsigned.split_at(end);
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        if fraction.contains('.') || whole.len() + fraction.len() == 0 {
            return Err(refuse("write a number and a suffix, such as 500m, 2 or 1.5Gi".into()));
        }
        let (notation, power_of_two, power_of_ten) =
            read_suffix(suffix).ok_or_else(|| refuse(advise(number, suffix)))?;
        let nanos = to_nanos(whole, fraction, power_of_two, power_of_ten);
        Ok(Self { nanos: if text.starts_with('-') { -nanos } else { nanos }, notation })
    }
}

fn read_suffix(suffix: &str) -> Option<(Notation, u32, i64)> {
    if let Some(index) = DECIMAL_SUFFIXES.iter().position(|&known| known == suffix) {
        return Some((Notation::Decimal, 0, 3 * index as i64 - 9));
    }
    if let Some(index) = BINARY_SUFFIXES.iter().position(|&known| known == suffix) {
        return Some((Notation::Binary, 10 * index as u32, 0));
    }
    let exponent: i32 = suffix.strip_prefix(['e', 'E'])?.parse().ok()?;
    Some((Notation::Exponent, 0, exponent.into()))
}

fn advise(number: &str, suffix: &str) -> String {
    let upper = suffix.trim().to_ascii_uppercase();
    match upper.trim_end_matches('B').trim_end_matches('I') {
        size @ ("K" | "M" | "G" | "T" | "P") => format!("did you mean {number}{size}i?"),
        _ => "the suffixes are m, k, M, G, T, P, E, Ki, Mi, Gi, Ti, Pi and Ei".into(),
    }
}

/// Rounds up to a whole billionth, and caps what is too large.
fn to_nanos(whole: &str, fraction: &str, power_of_two: u32, power_of_ten: i64) -> i128 {
    // As many digits are kept as fit in 128 bits once scaled. Further ones can only round up.
    let room = (i128::MAX >> power_of_two) / 11;
    let mut digits = 0_i128;
    let mut exponent = power_of_ten + 9 - fraction.len() as i64;
    let mut inexact = false;
    for digit in whole.bytes().chain(fraction.bytes()).map(|byte| i128::from(byte - b'0')) {
        if digits < room {
            digits = digits * 10 + digit;
        } else {
            exponent += 1;
            inexact |= digit != 0;
        }
    }
    let value = (digits + i128::from(inexact)) << power_of_two;
    if value == 0 {
        return 0;
    }
    let scale = u32::try_from(exponent.abs()).ok().and_then(|power| 10_i128.checked_pow(power));
    let nanos = match (exponent >= 0, scale) {
        (true, scale) => scale.and_then(|scale| value.checked_mul(scale)).unwrap_or(MAX_NANOS),
        (false, Some(scale)) => (value - 1) / scale + 1,
        (false, None) => 1,
    };
    nanos.min(MAX_NANOS)
}

impl fmt::Display for Quantity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.nanos == 0 {
            return f.pad("0");
        }
        let reduce = |mut value: i128, base: i128, suffixes: usize| {
            let mut steps = 0;
            while value % base == 0 && steps + 1 < suffixes {
                value /= base;
                steps += 1;
            }
            (value, steps)
        };
        let whole = self.nanos % NANOS_PER_UNIT == 0;
        if self.notation == Notation::Binary && whole && self.nanos.abs() >= 1024 * NANOS_PER_UNIT {
            let (value, steps) = reduce(self.nanos / NANOS_PER_UNIT, 1024, BINARY_SUFFIXES.len());
            return f.pad(&format!("{value}{}", BINARY_SUFFIXES[steps]));
        }
        let (value, steps) = reduce(self.nanos, 1000, DECIMAL_SUFFIXES.len());
        match 3 * steps as i32 - 9 {
            exponent if self.notation == Notation::Exponent && exponent != 0 => {
                f.pad(&format!("{value}e{exponent}"))
            }
            _ => f.pad(&format!("{value}{}", DECIMAL_SUFFIXES[steps])),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded(2000))]

        #[test]
        fn what_is_printed_reads_back_as_the_same_amount(
            text in "[+-]?[0-9]{1,25}([.][0-9]{0,25})?([numkMGTPE]|[KMGTPE]i|e-?[0-9]{1,3})?",
        ) {
            let first = quantity(&text);
            prop_assert_eq!(quantity(&first.to_string()).nanos, first.nanos);
        }
    }

    fn quantity(text: &str) -> Quantity {
        text.parse().unwrap()
    }

    #[test]
    fn reads_every_notation() {
        assert_eq!(quantity("500m").millis(), 500);
        assert_eq!(quantity(".5").millis(), 500);
        assert_eq!(quantity("+2.").units(), 2);
        assert_eq!(quantity("-1.5Gi").units(), -1_610_612_736);
        assert_eq!(quantity("129e6").units(), 129_000_000);
        assert_eq!(quantity("1E").units(), 10_i64.pow(18));
        assert_eq!(quantity("1E3").units(), 1000);
    }

    #[test]
    fn rounds_up_so_that_a_request_is_never_understated() {
        assert_eq!(quantity("0.0001").millis(), 1);
        assert_eq!(quantity("1100m").units(), 2);
        assert_eq!(quantity("1e-400").units(), 1);
        assert_eq!(quantity("1.000000000000000000000000000000000000000001").units(), 2);
    }

    #[test]
    fn caps_what_does_not_fit() {
        for text in ["99999999999999999999999999999999999999999Ei", "1e400", "16Ei"] {
            assert_eq!((quantity(text).units(), quantity(text).millis()), (i64::MAX, i64::MAX));
        }
    }

    #[test]
    fn prints_the_canonical_form() {
        for (text, canonical) in [
            ("1024Gi", "1Ti"),
            ("1.5Gi", "1536Mi"),
            ("1000Mi", "1000Mi"),
            ("0.5Ki", "512"),
            ("1.5", "1500m"),
            ("2000M", "2G"),
            ("1000m", "1"),
            ("12e4", "120e3"),
            ("0Gi", "0"),
        ] {
            assert_eq!(quantity(text).to_string(), canonical);
        }
    }

    #[test]
    fn refuses_near_misses_and_says_what_was_meant() {
        let error = "128MB".parse::<Quantity>().unwrap_err();
        assert_eq!(error.to_string(), r#""128MB" is not a quantity: did you mean 128Mi?"#);
        for text in ["", "Gi", ".", "1.2.3", "1 Gi", "1K", "1e", "--1", "1é"] {
            assert!(text.parse::<Quantity>().is_err(), "{text}");
        }
    }
}
