//! Durations in Go's syntax, such as `1h30m`.

use std::borrow::Cow;
use std::fmt;
use std::str::FromStr;

use jiff::SignedDuration;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

const SECOND: i128 = 1_000_000_000;
const UNITS: [(&str, i128); 8] = [
    ("ns", 1),
    ("us", 1_000),
    ("\u{b5}s", 1_000),
    ("\u{3bc}s", 1_000),
    ("ms", 1_000_000),
    ("s", SECOND),
    ("m", 60 * SECOND),
    ("h", 3600 * SECOND),
];

/// A duration that remembers how it was written, so that copying it does not look like an edit.
///
/// Equality compares the spelling: compare [`Duration::get`] for the length.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Duration {
    text: String,
    nanoseconds: i64,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum DurationError {
    #[error("{0:?} is not a duration such as 30s, 10m or 1h30m")]
    Malformed(String),
    #[error("{0:?} is longer than the 292 years that a duration can hold")]
    TooLong(String),
}

impl Duration {
    pub fn get(&self) -> SignedDuration {
        SignedDuration::from_nanos(self.nanoseconds)
    }

    pub fn as_str(&self) -> &str {
        &self.text
    }

    /// The same length as Go prints it: `90m` becomes `1h30m0s`.
    pub fn canonical(&self) -> Self {
        self.get().into()
    }

    pub(crate) fn nanoseconds(&self) -> i64 {
        self.nanoseconds
    }

    pub(crate) fn whole(count: i64, unit: &str, unit_seconds: i64) -> Self {
        Self { text: format!("{count}{unit}"), nanoseconds: count * unit_seconds * 1_000_000_000 }
    }
}

impl FromStr for Duration {
    type Err = DurationError;

    fn from_str(text: &str) -> Result<Self, DurationError> {
        let malformed = || DurationError::Malformed(text.to_owned());
        let too_long = || DurationError::TooLong(text.to_owned());
        let is_numeric = |c: char| c.is_ascii_digit() || c == '.';

        let mut rest = text.strip_prefix(['-', '+']).unwrap_or(text);
        match rest {
            "" => return Err(malformed()),
            "0" => rest = "",
            _ => {}
        }
        let mut total = 0_i128;
        while !rest.is_empty() {
            let (number, tail) = rest.split_at(rest.find(|c| !is_numeric(c)).ok_or_else(malformed)?);
            let (unit, tail) = tail.split_at(tail.find(is_numeric).unwrap_or(tail.len()));
            let (_, scale) = UNITS.iter().find(|(name, _)| *name == unit).ok_or_else(malformed)?;
            let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
            if (whole.is_empty() && fraction.is_empty()) || fraction.contains('.') {
                return Err(malformed());
            }
            if !whole.is_empty() {
                total += i128::from(whole.parse::<u64>().map_err(|_| too_long())?) * scale;
            }
            total +=
                fraction.bytes().rev().fold(0, |sum, digit| (sum + i128::from(digit - b'0') * scale) / 10);
            if total > i128::from(u64::MAX) {
                return Err(too_long());
            }
            rest = tail;
        }
        let signed = if text.starts_with('-') { -total } else { total };
        Ok(Self { text: text.to_owned(), nanoseconds: signed.try_into().map_err(|_| too_long())? })
    }
}

/// Spelt as Go prints it. Lengths beyond 292 years saturate.
impl From<SignedDuration> for Duration {
    fn from(length: SignedDuration) -> Self {
        let nanoseconds = length.as_nanos().clamp(i64::MIN.into(), i64::MAX.into()) as i64;
        let size = nanoseconds.unsigned_abs();
        let (hours, minutes, seconds) =
            (size / 3_600_000_000_000, size / 60_000_000_000 % 60, decimal(size % 60_000_000_000, 9));
        let body = match size {
            0 => "0s".to_owned(),
            1..1_000 => format!("{size}ns"),
            1_000..1_000_000 => format!("{}\u{b5}s", decimal(size, 3)),
            1_000_000..1_000_000_000 => format!("{}ms", decimal(size, 6)),
            _ if hours > 0 => format!("{hours}h{minutes}m{seconds}s"),
            _ if minutes > 0 => format!("{minutes}m{seconds}s"),
            _ => format!("{seconds}s"),
        };
        Self { text: if nanoseconds < 0 { format!("-{body}") } else { body }, nanoseconds }
    }
}

/// `value / 10^places`, without trailing zeros.
fn decimal(value: u64, places: u32) -> String {
    let scale = 10_u64.pow(places);
    let text = format!("{}.{:0width$}", value / scale, value % scale, width = places as usize);
    text.trim_end_matches('0').trim_end_matches('.').to_owned()
}

impl fmt::Display for Duration {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl TryFrom<String> for Duration {
    type Error = DurationError;

    fn try_from(text: String) -> Result<Self, DurationError> {
        text.parse()
    }
}

impl From<Duration> for String {
    fn from(duration: Duration) -> Self {
        duration.text
    }
}

impl JsonSchema for Duration {
    fn schema_name() -> Cow<'static, str> {
        "Duration".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": "string"})
    }
}

/// A duration, or the word `Never`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub enum DurationOrNever {
    Never,
    After(Duration),
}

impl DurationOrNever {
    /// `None` for `Never`.
    pub fn get(&self) -> Option<SignedDuration> {
        match self {
            Self::Never => None,
            Self::After(duration) => Some(duration.get()),
        }
    }
}

impl FromStr for DurationOrNever {
    type Err = DurationError;

    fn from_str(text: &str) -> Result<Self, DurationError> {
        if text == "Never" { Ok(Self::Never) } else { text.parse().map(Self::After) }
    }
}

impl fmt::Display for DurationOrNever {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Never => f.write_str("Never"),
            Self::After(duration) => duration.fmt(f),
        }
    }
}

impl TryFrom<String> for DurationOrNever {
    type Error = DurationError;

    fn try_from(text: String) -> Result<Self, DurationError> {
        text.parse()
    }
}

impl From<DurationOrNever> for String {
    fn from(duration: DurationOrNever) -> Self {
        duration.to_string()
    }
}

impl JsonSchema for DurationOrNever {
    fn schema_name() -> Cow<'static, str> {
        "DurationOrNever".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": "string", "pattern": crate::schema::patterns::DURATION_OR_NEVER})
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_and_prints_as_go_does() {
        for (text, canonical) in [
            ("0", "0s"),
            ("720h", "720h0m0s"),
            ("90m", "1h30m0s"),
            ("1.5h", "1h30m0s"),
            ("30s1m", "1m30s"),
            ("10s", "10s"),
            ("+.5s", "500ms"),
            ("-1.s", "-1s"),
            ("1500us", "1.5ms"),
            ("1001ns", "1.001\u{b5}s"),
            ("2562047h47m16.854775807s", "2562047h47m16.854775807s"),
        ] {
            let duration: Duration = text.parse().unwrap();
            assert_eq!(duration.as_str(), text);
            assert_eq!(duration.canonical().as_str(), canonical);
        }
    }

    #[test]
    fn refuses_what_go_refuses() {
        for text in ["", "-", "5", "1d", "h", ".s", "1..5s", "1h 30m", "1h30", "true", "--1s", "1é"] {
            assert_eq!(text.parse::<Duration>(), Err(DurationError::Malformed(text.into())));
        }
        for text in ["2562048h", "99999999999999999999999h"] {
            assert_eq!(text.parse::<Duration>(), Err(DurationError::TooLong(text.into())));
        }
    }

    #[test]
    fn never_has_no_length() {
        assert_eq!("Never".parse::<DurationOrNever>().unwrap().get(), None);
        assert_eq!("0s".parse::<DurationOrNever>().unwrap().get(), Some(SignedDuration::ZERO));
    }
}
