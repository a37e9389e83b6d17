use std::sync::Mutex;

use jiff::{SignedDuration, Timestamp};
use kerf_engine::CloudError;

use super::lock;

/// How long a failure is remembered, unless the lookup knows better.
pub(super) const RETRY_AFTER: SignedDuration = SignedDuration::from_secs(10);

#[derive(Clone, Debug)]
pub(super) struct Remembered<V> {
    pub result: Result<V, CloudError>,
    pub until: Timestamp,
}

/// The last result of one lookup. Failures are kept too, so that asking often never hammers AWS.
#[derive(Debug)]
pub(super) struct Memo<K, V>(Mutex<Option<(K, Remembered<V>)>>);

impl<K, V> Default for Memo<K, V> {
    fn default() -> Self {
        Self(Mutex::new(None))
    }
}

impl<K: PartialEq, V: Clone> Memo<K, V> {
    /// Whether the last result, however old, is a failure for this `key`.
    pub fn has_failed(&self, key: &K) -> bool {
        lock(&self.0).as_ref().is_some_and(|(known, last)| known == key && last.result.is_err())
    }

    pub fn forget(&self) {
        *lock(&self.0) = None;
    }

    /// Runs `lookup` unless the last result is for the same `key` and within its `lifetime`.
    pub async fn get(
        &self,
        key: K,
        now: Timestamp,
        lifetime: impl FnOnce(&Result<V, CloudError>) -> SignedDuration,
        lookup: impl Future<Output = Result<V, CloudError>>,
    ) -> Remembered<V> {
        if let Some((_, last)) =
            lock(&self.0).as_ref().filter(|(known, last)| *known == key && now < last.until)
        {
            return last.clone();
        }
        let result = lookup.await;
        let until = now.saturating_add(lifetime(&result)).unwrap_or(now);
        let remembered = Remembered { result, until };
        *lock(&self.0) = Some((key, remembered.clone()));
        remembered
    }
}

/// The lifetime of an ordinary lookup.
pub(super) fn every<V>(interval: SignedDuration) -> impl FnOnce(&Result<V, CloudError>) -> SignedDuration {
    move |result| if result.is_ok() { interval } else { RETRY_AFTER }
}
