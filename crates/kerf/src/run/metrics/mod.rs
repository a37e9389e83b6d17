//! Prometheus metrics, under Karpenter's names and labels.
//!
//! ```text
//! reports, calls ─► tallies ─────────────┐
//!                                        ├─► page ─► /metrics
//! a scrape ─► driver ─► census ─► scrape ┘
//! ```
//!
//! Only what adds up is kept. Whatever describes the cluster as it is now is written from a census at
//! each scrape. So it costs nothing between scrapes, and the series of an object go with it. The census,
//! and now and then the problem for the lower bound, walk every pod on the engine's thread. The page is
//! written on another. What has added up for a pool or class is dropped by a sweep, some time after it goes.

mod aws;
mod bound;
mod calls;
pub mod catalog;
mod definition;
mod page;
mod reports;
mod scrape;
mod sweep;
mod tallies;
#[cfg(test)]
mod tests;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use jiff::{SignedDuration, Timestamp};
use kerf_engine::{Census, Engine, Report};
use tokio::sync::{mpsc, oneshot};

pub use self::aws::Measured;
pub use self::calls::KubeCall;
#[cfg(test)]
pub use self::definition::Section;
pub(crate) use self::definition::section;
pub use self::definition::{Buckets, Definition, Form, Metric, form};
pub use self::page::Page;
pub use self::sweep::Sweeper;
use self::tallies::Tallies;

type Source = Arc<dyn Fn(&mut Page) + Send + Sync>;

/// A scrape that waits for the engine's census.
pub struct Scrape(oneshot::Sender<Census>);

pub struct Metrics {
    started: Timestamp,
    tallies: Mutex<Tallies>,
    sightings: Mutex<aws::Sightings>,
    bound: bound::Bound,
    /// The lease's name, and whether this process holds it.
    leader: Mutex<Option<(String, bool)>>,
    /// Absent in a standby.
    driver: Mutex<Option<mpsc::Sender<Scrape>>>,
    sources: Mutex<Vec<Source>>,
}

impl Metrics {
    pub fn new() -> Self {
        let mut tallies = Tallies::default();
        tallies.start(&catalog::cloud::MESSAGES_DELETED, []);
        Self {
            started: Timestamp::now(),
            tallies: Mutex::new(tallies),
            sightings: Mutex::default(),
            bound: bound::Bound::default(),
            leader: Mutex::default(),
            driver: Mutex::default(),
            sources: Mutex::default(),
        }
    }

    /// Has `source` add gauges of its own to each scrape. It defines them with [`section`].
    pub fn also(&self, source: impl Fn(&mut Page) + Send + Sync + 'static) {
        lock(&self.sources).push(Arc::new(source));
    }

    pub fn set_leader(&self, lease: &str, leads: bool) {
        *lock(&self.leader) = Some((lease.to_owned(), leads));
    }

    pub fn count(&self, report: &Report, now: Timestamp) {
        reports::count(report, now, &mut self.tallies());
    }

    /// The scrapes from now on. Until the receiver is dropped, each waits for [`Self::answer`].
    pub fn scrapes(&self) -> mpsc::Receiver<Scrape> {
        let (sender, receiver) = mpsc::channel(1);
        *lock(&self.driver) = Some(sender);
        receiver
    }

    /// All that a scrape takes of the engine's thread.
    pub fn answer(&self, Scrape(reply): Scrape, engine: &Engine, now: Timestamp) {
        if reply.is_closed() {
            return;
        }
        let census = engine.census(now);
        // Whoever does without the series of single pods is spared a solve of them all too. Nor does
        // that solve start beside one that pending pods are waiting for.
        let has_details = census.inventory.as_ref().is_some_and(|inventory| inventory.details.is_some());
        if has_details && census.unsynced_since.is_none() && census.solve.is_none() {
            self.bound.refresh(|| engine.repacking());
        }
        let _ = reply.send(census);
    }

    /// `None` while no engine runs.
    pub async fn census(&self) -> Option<Census> {
        let driver = lock(&self.driver).clone()?;
        let (reply, census) = oneshot::channel();
        driver.send(Scrape(reply)).await.ok()?;
        census.await.ok()
    }

    /// Hands all metrics to `send` in pieces, for as long as it returns true, and says whether it did.
    pub fn write(&self, census: Option<&Census>, send: &mut dyn FnMut(String) -> bool) -> bool {
        let mut page = Page::new(send);
        // No lock may be held while the page is written, for that can wait on a slow reader.
        let leader = lock(&self.leader).clone();
        scrape::process(self.started, leader, &mut page);
        if let Some(census) = census {
            scrape::start_counters(census, &mut self.tallies());
            scrape::engine(census, &mut page);
        }
        if let Some(inventory) = census.and_then(|census| census.inventory.as_ref()) {
            let sizes = scrape::keep_live_classes(inventory, &mut lock(&self.sightings).user_data_bytes);
            scrape::user_data(&sizes, &mut page);
            self.bound.write(&mut page);
        }
        let reading = self.tallies().read(census.map_or_else(Timestamp::now, |census| census.now));
        reading.write(&mut page);
        let sources = lock(&self.sources).clone();
        sources.iter().for_each(|source| source(&mut page));
        page.finish()
    }

    fn tallies(&self) -> MutexGuard<'_, Tallies> {
        lock(&self.tallies)
    }
}

/// A panic elsewhere has lost one count at worst.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[derive(Clone, Copy)]
pub struct Stopwatch(Instant);

impl Stopwatch {
    pub fn start() -> Self {
        Self(Instant::now())
    }

    pub fn read(self) -> SignedDuration {
        self.0.elapsed().try_into().unwrap_or(SignedDuration::MAX)
    }
}
