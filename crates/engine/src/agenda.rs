//! Which keys are due, and when.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use crate::controllers::Key;

/// Keys to look at now, and at most one later look for each.
#[derive(Default)]
pub(crate) struct Agenda {
    due: BTreeSet<Key>,
    timers: BTreeSet<(Timestamp, Key)>,
    timer_of: BTreeMap<Key, Timestamp>,
}

impl Agenda {
    pub fn wake(&mut self, key: Key) {
        self.due.insert(key);
    }

    /// Replaces the key's timer.
    pub fn wake_at(&mut self, key: Key, time: Timestamp) {
        self.cancel_timer(&key);
        self.timer_of.insert(key.clone(), time);
        self.timers.insert((time, key));
    }

    pub fn cancel_timer(&mut self, key: &Key) {
        if let Some((key, time)) = self.timer_of.remove_entry(key) {
            self.timers.remove(&(time, key));
        }
    }

    pub fn pop_due(&mut self, now: Timestamp) -> Option<Key> {
        while self.next_timer().is_some_and(|time| time <= now) {
            let (_, key) = self.timers.pop_first()?;
            self.timer_of.remove(&key);
            self.due.insert(key);
        }
        self.due.pop_first()
    }

    pub fn next_timer(&self) -> Option<Timestamp> {
        self.timers.first().map(|&(time, _)| time)
    }
}
