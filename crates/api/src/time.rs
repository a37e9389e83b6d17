//! Times as an API server keeps them.

use jiff::Timestamp;

/// Drops the fraction of a second, as Kubernetes does when it stores a time.
pub fn whole_seconds(time: Timestamp) -> Timestamp {
    Timestamp::from_second(time.as_second()).unwrap_or(time)
}
