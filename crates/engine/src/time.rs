use jiff::{SignedDuration, Timestamp};

/// `time + wait`, for a time that was read from an object and so may be the last that there is.
pub(crate) fn after(time: Timestamp, wait: SignedDuration) -> Timestamp {
    time.checked_add(wait).unwrap_or(Timestamp::MAX)
}

/// A wait that doubles with each failure.
#[derive(Clone, Copy)]
pub(crate) struct Backoff {
    pub first: SignedDuration,
    pub most: SignedDuration,
}

impl Backoff {
    pub fn after(self, earlier_failures: u32) -> SignedDuration {
        (self.first * (1 << earlier_failures.min(16))).min(self.most)
    }
}
