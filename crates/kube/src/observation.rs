//! What one process has seen of a Lease, by its own clock.

use std::time::{Duration, Instant};

use serde_json::Value;

use crate::lease::DURATION;

/// The spec of a Lease, and when this process first saw it so.
pub struct Observation {
    spec: Value,
    pub(crate) since: Instant,
}

impl Observation {
    pub fn new(lease: &Value, now: Instant) -> Self {
        Self { spec: lease["spec"].clone(), since: now }
    }

    /// Takes in a later look, and says whether the Lease has changed.
    pub fn update(&mut self, lease: &Value, now: Instant) -> bool {
        let has_changed = self.spec != lease["spec"];
        if has_changed {
            *self = Self::new(lease, now);
        }
        has_changed
    }

    /// Absent from a Lease that is released.
    pub fn holder(&self) -> Option<&str> {
        self.spec["holderIdentity"].as_str().filter(|holder| !holder.is_empty())
    }

    /// How long the holder asks others to wait after each renewal.
    pub fn duration(&self) -> Duration {
        self.spec["leaseDurationSeconds"].as_u64().map_or(DURATION, Duration::from_secs)
    }

    pub fn unchanged_for(&self, now: Instant) -> Duration {
        now.saturating_duration_since(self.since)
    }

    /// The holder, unless there is none or its time has run out.
    pub(crate) fn live_holder(&self, now: Instant) -> Option<&str> {
        self.holder().filter(|_| self.unchanged_for(now) < self.duration())
    }
}
