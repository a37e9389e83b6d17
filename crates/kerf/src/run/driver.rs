//! The loop that owns the engine and connects it to the cluster and the cloud.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::FutureExt;
use jiff::Timestamp;
use kerf_api::objects::Kind;
use kerf_engine::{Effect, Engine, KubeError, Outcome, RequestId, Settings, WatchEvent};
use kerf_kube::{Client, Recorder, Term};
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::sleep;
use tracing::{error, info, warn};

use super::metrics::{Scrape, Sweeper};
use super::report;
use super::requests::Requests;
use super::server::Readiness;
use super::watchdog::Watchdog;
use super::world::World;

/// How many watch events may wait for the engine before the watches stop reading. The engine gets
/// all that wait before it decides, so that it does not act on a picture known to be old.
const WAITING_EVENTS: usize = 4096;
/// Bounds the delay of a timer when the wall clock is stepped.
const LONGEST_SLEEP: Duration = Duration::from_secs(1);
/// A stop waits for this long without a request. It outlasts the engine's backoff after a first conflict.
const QUIET: Duration = Duration::from_millis(250);
/// The API server gives a leader's write less time than this, even if its answer was lost sooner.
const LONGEST_WRITE: Duration = Duration::from_secs(15);
/// How often a missing right to patch pods is asked about again.
const RIGHTS_INTERVAL: Duration = Duration::from_secs(30);

#[derive(PartialEq, Eq)]
pub enum Ending {
    /// Nothing is under way, so a successor may start at once.
    Quiet,
    /// Something may yet take effect, so the lease is left to expire.
    Unfinished,
}

pub struct Driver {
    engine: Engine,
    world: Arc<World>,
    readiness: Readiness,
    requests: Requests,
    recorder: Recorder,
    scrapes: mpsc::Receiver<Scrape>,
    sweeper: Sweeper,
    events: mpsc::Receiver<WatchEvent>,
    sender: mpsc::Sender<WatchEvent>,
    watches: JoinSet<()>,
    /// The optional kinds that are being watched.
    optional: BTreeSet<Kind>,
    now: Timestamp,
    has_synced: bool,
    doubt: Doubt,
    watchdog: Watchdog,
}

impl Driver {
    /// Starts the watches. Made only once `term` has begun, so that the engine's first picture holds
    /// what the last leader wrote. Only a write that the API server is still working on can land later:
    /// a kerf has those given up in time, and a Karpenter does not.
    pub fn start(settings: Settings, world: Arc<World>, term: Term, readiness: Readiness) -> Self {
        readiness.set(false);
        let (sender, events) = mpsc::channel(WAITING_EVENTS);
        let watches = Kind::required().map(|kind| world.kube.clone().watch(kind, sender.clone())).collect();
        let now = Timestamp::now();
        Self {
            engine: Engine::new(settings, now),
            requests: Requests::new(world.clone(), term.clone()),
            recorder: Recorder::start(world.kube.clone(), term),
            scrapes: world.metrics.scrapes(),
            sweeper: Sweeper::new(now),
            world,
            readiness,
            events,
            sender,
            watches,
            optional: BTreeSet::new(),
            now,
            has_synced: false,
            doubt: Doubt::default(),
            watchdog: Watchdog::start(),
        }
    }

    /// Runs until it is cancelled. It returns only if a watch has died, since the picture of the
    /// cluster would from then on go stale.
    pub async fn run(&mut self) -> anyhow::Error {
        loop {
            if let Err(error) = self.turn(LONGEST_SLEEP).await {
                return error;
            }
        }
    }

    /// Starts nothing more, and waits until the requests that are under way are answered and the
    /// instances that they launched are on their claims: Karpenter, if it leads next, has no other way
    /// to know those. That may never happen, so the caller sets a limit.
    pub async fn finish(mut self) -> anyhow::Result<Ending> {
        self.requests.wind_down();
        let mut quiet_since = Instant::now();
        while quiet_since.elapsed() < QUIET {
            let was_busy = self.is_busy();
            self.turn(QUIET / 5).await?;
            if was_busy || self.is_busy() {
                quiet_since = Instant::now();
            }
        }
        if self.doubt.lasts(Instant::now()) {
            warn!("leaving the lease to expire, since a request that got no answer may yet take effect");
            return Ok(Ending::Unfinished);
        }
        Ok(Ending::Quiet)
    }

    fn is_busy(&self) -> bool {
        // While a kind is listed again, the answer to a launch lies unread in the engine.
        let is_paused = self.has_synced && !self.engine.is_synced();
        is_paused || self.requests.is_busy() || self.engine.has_unrecorded_launches()
    }

    /// Waits for news, and acts on it. It loses nothing when cancelled.
    async fn turn(&mut self, longest_wait: Duration) -> anyhow::Result<()> {
        self.watchdog.feed();
        let until_timer = self.engine.next_timer().map_or(longest_wait, |timer| {
            Timestamp::now().duration_until(timer).try_into().unwrap_or(Duration::ZERO)
        });
        let mut first = None;
        tokio::select! {
            Some(event) = self.events.recv() => self.engine.handle_watch(event),
            outcome = self.requests.next() => first = Some(outcome),
            () = sleep(until_timer.min(longest_wait)) => {}
            Some(scrape) = self.scrapes.recv() => {
                let now = self.read_clock();
                self.world.metrics.answer(scrape, &self.engine, now);
            }
            _ = self.watches.join_next() => anyhow::bail!("a watch ended unexpectedly"),
        }
        self.take_news(first);
        self.act();
        self.sweeper.poll(&self.world.metrics, &self.engine, self.now);
        // However busy the loop is, its caller gets to look for a signal.
        tokio::task::yield_now().await;
        Ok(())
    }

    /// The engine's time never goes back, though the wall clock may.
    fn read_clock(&mut self) -> Timestamp {
        self.now = self.now.max(Timestamp::now());
        self.now
    }

    fn take_news(&mut self, first: Option<(RequestId, Outcome)>) {
        let outcomes = first.into_iter().chain(std::iter::from_fn(|| self.requests.next().now_or_never()));
        let outcomes = after_events(outcomes, &mut self.events, |event| self.engine.handle_watch(event));
        let now = self.read_clock();
        for (id, outcome) in outcomes {
            self.doubt.note(&outcome, Instant::now());
            self.engine.handle_outcome(id, outcome, now);
        }
        for kind in self.engine.awaited_kinds().filter(|&kind| self.optional.insert(kind)) {
            self.watches.spawn(watch_optional(self.world.kube.clone(), kind, self.sender.clone()));
        }
        // A later relist does not make the pod unready: its metrics are then wanted most.
        if !self.has_synced && self.engine.is_synced() {
            self.has_synced = true;
            self.readiness.set(true);
            info!("listed the cluster");
        }
    }

    fn act(&mut self) {
        let now = self.read_clock();
        for effect in self.engine.poll(now) {
            match effect {
                Effect::Request(id, request) => {
                    self.requests.start(id, self.engine.controller_of(id), request)
                }
                Effect::Event(event) => self.recorder.publish(event),
                Effect::Report(report) => {
                    report::log(&report);
                    self.world.metrics.count(&report, now);
                }
            }
        }
    }
}

/// Collects `outcomes`, and returns them once every event that was sent before them is handled. The
/// store takes a list for newer than all the answers before its `Listing`, so an answer that overtook
/// one would be erased.
fn after_events<T>(
    outcomes: impl Iterator<Item = T>,
    events: &mut mpsc::Receiver<WatchEvent>,
    mut handle: impl FnMut(WatchEvent),
) -> Vec<T> {
    let outcomes = outcomes.collect();
    for _ in 0..events.len() {
        let Ok(event) = events.try_recv() else { break };
        handle(event);
    }
    outcomes
}

/// Until when a write that got no answer may still be under way on the API server.
#[derive(Default)]
struct Doubt(Option<Instant>);

impl Doubt {
    fn note(&mut self, outcome: &Outcome, now: Instant) {
        if matches!(outcome, Outcome::Kube(Err(KubeError::Unknown(_)))) {
            self.0 = Some(now + LONGEST_WRITE);
        }
    }

    fn lasts(&self, now: Instant) -> bool {
        self.0.is_some_and(|until| now < until)
    }
}

/// Services are read only for surges, which are off while they are unavailable. Without the right to
/// patch pods they are held back, so that no drain is started that counts on a surge.
async fn watch_optional(kube: Client, kind: Kind, events: mpsc::Sender<WatchEvent>) {
    if kind == Kind::Service {
        wait_for_right(|| kube.may_patch_pods(), &events, RIGHTS_INTERVAL).await;
    }
    kube.watch(kind, events).await;
}

async fn wait_for_right<F: Future<Output = Result<bool, KubeError>>>(
    mut ask: impl FnMut() -> F,
    events: &mpsc::Sender<WatchEvent>,
    interval: Duration,
) {
    loop {
        match ask().await {
            Ok(true) => return,
            Ok(false) => {
                let why = "kerf may not patch pods; to surge them, apply deploy/steering.yaml";
                let _ = events.send(WatchEvent::Unavailable { kind: Kind::Service, why: why.into() }).await;
            }
            Err(error) => error!(%error, "could not ask whether kerf may patch pods"),
        }
        sleep(interval).await;
    }
}

#[cfg(test)]
mod tests {
    use std::future::ready;

    use super::*;

    fn unanswered() -> KubeError {
        KubeError::Unknown("reset".into())
    }

    #[test]
    fn an_outcome_never_overtakes_an_event_that_was_sent_before_it() {
        let (sender, mut events) = mpsc::channel(4);
        let outcomes = (0..2).inspect(|_| sender.try_send(WatchEvent::Listing(Kind::NodeClaim)).unwrap());
        let mut handled = 0;
        assert_eq!(after_events(outcomes, &mut events, |_| handled += 1), [0, 1]);
        assert_eq!(handled, 2);
    }

    #[test]
    fn a_write_without_an_answer_is_in_doubt_until_the_api_server_has_given_it_up() {
        let (mut doubt, now) = (Doubt::default(), Instant::now());
        doubt.note(&Outcome::Kube(Err(KubeError::NotFound)), now);
        assert!(!doubt.lasts(now));
        doubt.note(&Outcome::Kube(Err(unanswered())), now);
        assert!(doubt.lasts(now + QUIET) && !doubt.lasts(now + LONGEST_WRITE));
    }

    #[tokio::test]
    async fn a_question_that_fails_does_not_grant_the_right() {
        let (sender, events) = mpsc::channel(4);
        let mut answers = [Err(unanswered()), Ok(false), Ok(true)].into_iter();
        wait_for_right(|| ready(answers.next().unwrap()), &sender, Duration::ZERO).await;
        assert_eq!((answers.len(), events.len()), (0, 1));
    }
}
