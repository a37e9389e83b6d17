use jiff::{SignedDuration, Timestamp};

/// `time + wait`, for a time that was read from an object and so may be the last that there is.
pub(crate) fn after(time: Timestamp, wait: SignedDuration) -> Timestamp {
    time.checked_add(wait).unwrap_or(Timestamp::MAX)
}
