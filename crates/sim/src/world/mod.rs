//! The cluster, the cloud and kerf, joined by requests that take virtual time.

mod audit;
mod changes;
mod expect;
mod history;
mod machines;
mod process;
mod simulation;
mod state;
mod steps;
mod timeline;
mod wire;

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use kerf_aws::catalog::Catalog;
use kerf_engine::Settings;
use kerf_model::SmolStr;

use self::audit::Audit;
use self::changes::ApiFaults;
use self::history::Historian;
use self::machines::Machines;
use self::process::{Message, Process};
pub use self::simulation::{Simulation, simulate};
use self::timeline::Timeline;
use self::wire::Wire;
use crate::cloud::Cloud;
use crate::cluster::{Cluster, Habits};
use crate::record::Totals;
use crate::scenario::Stop;
use crate::{Scenario, Snapshot, Span};

/// More rounds than this in one instant mean that something asks for no time at all, for ever.
const MOST_ROUNDS_AN_INSTANT: u32 = 10_000;

#[derive(Clone, Debug)]
pub struct Options {
    pub catalog: Catalog,
    /// The file that the catalog came from, unless it is the built-in one.
    pub catalog_file: Option<String>,
    /// The starting state, of which any manifests are then changes. It has its own catalog.
    pub snapshot: Option<Arc<Snapshot>>,
    /// Without it the clock starts at the snapshot's time, when the newest object was created, or else at
    /// a fixed time.
    pub now: Option<Timestamp>,
    pub boot_delay: Span,
    pub seed: u64,
    pub keeps_history: bool,
}

impl Options {
    /// Before a scenario or a flag has changed any.
    pub fn settings(&self) -> Settings {
        self.snapshot.as_ref().map(|snapshot| snapshot.settings.clone()).unwrap_or_default()
    }
}

impl Default for Options {
    fn default() -> Self {
        let boot_delay = Span(SignedDuration::from_secs(40));
        Self {
            catalog: Catalog::builtin(),
            catalog_file: None,
            snapshot: None,
            now: None,
            boot_delay,
            seed: 0,
            keeps_history: false,
        }
    }
}

struct World {
    began: Timestamp,
    now: Timestamp,
    cluster: Cluster,
    cloud: Cloud,
    machines: Machines,
    api_faults: ApiFaults,
    wire: Wire,
    audit: Option<Audit>,

    settings: Settings,
    /// Absent while kerf is down.
    process: Option<Process>,
    /// How many processes there have been.
    starts: u64,
    start_at: Option<Timestamp>,
    /// A stop that waits for its moment.
    ambush: Option<Stop>,
    /// By time of arrival, then order of sending.
    in_flight: BTreeMap<(Timestamp, u64), Message>,
    sent: u64,
    /// Requests that wait at the interruption queue, each with the time at which it gives up.
    long_polls: VecDeque<(Timestamp, Message)>,
    extra_watch_delay: SignedDuration,
    /// When the last watch event arrives. Later ones never overtake it.
    watch_horizon: Timestamp,

    timeline: Timeline,
    historian: Option<Historian>,
    totals: Totals,
    peak_claims: usize,
    /// When a claim or an instance last came or went, or a pod was evicted.
    last_action: Timestamp,
    is_restless: bool,
    /// The reason and message of each event that kerf has published.
    events: Vec<(SmolStr, String)>,
}

impl World {
    fn new(scenario: &Scenario, options: &Options, now: Timestamp) -> Self {
        let settings = &scenario.settings;
        let usual = Habits::default();
        let habits = Habits {
            attach_limit: settings.attach_limit,
            device_delay: settings.device_delay.0,
            ready_delay: settings.ready_delay.map_or(usual.ready_delay, |span| span.0),
            start_delay: settings.start_delay.map_or(usual.start_delay, |span| span.0),
            stop_delay: settings.stop_delay.map_or(usual.stop_delay, |span| span.0),
            imitates_pods: options.snapshot.is_some(),
        };
        let cloud = Cloud::new(options, now).following_shifts(settings.enable_zonal_shift);
        Self {
            began: now,
            now,
            cluster: Cluster::new(habits, options.seed, now).in_zones(cloud.zones()),
            cloud,
            machines: Machines::default(),
            api_faults: ApiFaults::default(),
            wire: Wire::default(),
            audit: settings.audit.then(Audit::default),
            settings: Settings { seed: options.seed, ..settings.engine(&options.settings()) },
            process: None,
            starts: 0,
            start_at: None,
            ambush: None,
            in_flight: BTreeMap::new(),
            sent: 0,
            long_polls: VecDeque::new(),
            extra_watch_delay: SignedDuration::ZERO,
            watch_horizon: now,
            timeline: Timeline::default(),
            historian: options.keeps_history.then(Historian::default),
            totals: Totals::default(),
            peak_claims: 0,
            last_action: now,
            is_restless: false,
            events: Vec::new(),
        }
    }

    fn elapsed(&self) -> SignedDuration {
        self.now.duration_since(self.began)
    }

    /// Jumps from each deadline to the next.
    fn run_until(&mut self, end: Timestamp) {
        let mut rounds = 0;
        while let Some(due) = self.next_deadline().filter(|due| *due <= end) {
            rounds = if due > self.now { 0 } else { rounds + 1 };
            if rounds > MOST_ROUNDS_AN_INSTANT {
                self.timeline.fail("kerf's timer never moves on, so kerf was stopped".into());
                self.stop(Stop::default());
                rounds = 0;
            }
            self.set_time(due.max(self.now));
            self.round();
        }
        self.set_time(end);
    }

    fn next_deadline(&self) -> Option<Timestamp> {
        let poll_end = self.next_poll_end();
        [
            poll_end,
            self.in_flight.first_key_value().map(|(&(at, _), _)| at),
            self.process.as_ref().and_then(Process::next_timer),
            self.start_at,
            self.cluster.next_timer(),
            self.cloud.account().next_machine_event(),
        ]
        .into_iter()
        .flatten()
        .min()
    }

    fn set_time(&mut self, now: Timestamp) {
        let seconds = now.duration_since(self.now).as_secs_f64();
        if now.as_second() != self.now.as_second() {
            self.write_history();
        }
        self.historian.iter_mut().for_each(|historian| historian.history.pass_time(seconds));
        self.totals.pending_pod_seconds += self.cluster.waiting_pods() as f64 * seconds;
        self.machines.pass_time(seconds, &mut self.cluster);
        self.now = now;
        self.cluster.set_time(now);
        self.cloud.set_time(now);
        self.timeline.set_time(self.elapsed());
    }

    /// Does all that is due now.
    fn round(&mut self) {
        if self.start_at.is_some_and(|at| at <= self.now) {
            self.start();
        }
        let mut heard = false;
        while let Some(arrived) = self.in_flight.first_entry().filter(|entry| entry.key().0 <= self.now) {
            let message = arrived.remove();
            heard |= self.deliver(message);
        }
        self.end_long_polls();
        self.react();
        self.poll_engine(heard);
    }

    /// Lets the machines and Kubernetes' own controllers finish, which takes them no time.
    fn react(&mut self) {
        self.poll_machines();
        self.cluster.settle();
        self.peak_claims = self.peak_claims.max(self.cluster.claim_count());
        for happening in self.cluster.take_happenings() {
            self.timeline.happened(happening, &self.cluster);
        }
        let events = self.cluster.take_watch_events();
        self.send_watch_events(events);
    }
}
