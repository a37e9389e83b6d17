//! The client's rate limit.

use std::num::NonZeroU32;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

/// A token bucket, kept as the time at which it will be full again.
pub(crate) struct Throttle {
    per_request: Duration,
    burst: Duration,
    full_at: Mutex<Instant>,
}

impl Throttle {
    pub(crate) fn new(per_second: NonZeroU32, burst: NonZeroU32) -> Self {
        let per_request = Duration::from_secs(1) / per_second.get();
        Self { per_request, burst: per_request * burst.get(), full_at: Mutex::new(Instant::now()) }
    }

    pub(crate) async fn wait(&self) {
        let delay = self.reserve(Instant::now());
        if !delay.is_zero() {
            tokio::time::sleep(delay).await;
        }
    }

    /// Takes a token, and says how long it is until that token exists.
    fn reserve(&self, now: Instant) -> Duration {
        let mut full_at = self.full_at.lock().unwrap_or_else(PoisonError::into_inner);
        *full_at = now.max(*full_at) + self.per_request;
        (*full_at - now).saturating_sub(self.burst)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_burst_passes_at_once_and_idleness_earns_no_more_than_one() {
        let throttle = Throttle::new(NonZeroU32::new(10).unwrap(), NonZeroU32::new(3).unwrap());
        let start = Instant::now();
        for now in [start, start + Duration::from_secs(3600)] {
            let delays: Vec<u128> = (0..5).map(|_| throttle.reserve(now).as_millis()).collect();
            assert_eq!(delays, [0, 0, 0, 100, 200]);
        }
    }
}
