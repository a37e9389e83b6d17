//! Ends a process whose engine is stuck. The lease is renewed on another thread, so it would otherwise
//! lead for ever and do nothing.

use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Weak};
use std::time::Duration;
use std::{process, thread};

use tracing::error;

const LOOK_INTERVAL: Duration = Duration::from_secs(1);
/// The driver turns at least once a second. Looks are counted rather than time, so that a process
/// which was frozen whole is not taken for stuck.
const PATIENCE_LOOKS: u32 = 60;

/// Counts the looks since it was last fed. It watches until it is dropped.
pub struct Watchdog(Arc<AtomicU32>);

impl Watchdog {
    /// It has a thread of its own, since a log that nobody reads can block every worker too.
    pub fn start() -> Self {
        let looks = Arc::new(AtomicU32::new(0));
        let watched = Arc::downgrade(&looks);
        thread::spawn(move || {
            if starves(&watched, || thread::sleep(LOOK_INTERVAL)) {
                // Writing the line may be what blocks.
                thread::spawn(|| error!(error = "the engine has been stuck for a minute", "exiting"));
                thread::sleep(LOOK_INTERVAL);
                process::exit(1);
            }
        });
        Self(looks)
    }

    pub fn feed(&self) {
        self.0.store(0, Ordering::Relaxed);
    }
}

/// Returns true when the watchdog has gone unfed for too long, and false when it is dropped.
fn starves(looks: &Weak<AtomicU32>, mut pause: impl FnMut()) -> bool {
    loop {
        pause();
        let Some(looks) = looks.upgrade() else { return false };
        if looks.fetch_add(1, Ordering::Relaxed) >= PATIENCE_LOOKS {
            return true;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_driver_that_still_exists_and_has_stopped_turning_is_stuck() {
        let (watchdog, mut pauses) = (Watchdog(Arc::default()), 0);
        let watched = Arc::downgrade(&watchdog.0);
        let is_stuck = starves(&watched, || {
            pauses += 1;
            if pauses <= 1000 {
                watchdog.feed();
            }
        });
        assert_eq!((is_stuck, pauses), (true, 1000 + PATIENCE_LOOKS));
        drop(watchdog);
        assert!(!starves(&watched, || ()));
    }
}
