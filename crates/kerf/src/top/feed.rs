//! Works out what is shown, away from the thread that draws.
//!
//! Counting a cluster is quick and deciding about it is not, so each has a thread and a pace of its own.

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use jiff::Timestamp;
use kerf_engine::explanation::{Machine, Outlook, PendingPod};
use kerf_engine::{Inspection, Moment};
use kerf_model::SmolStr;
use kerf_sim::{Premises, Still};

use crate::explain::{Explanation, Subject};
use crate::source::Reading;

const SHORTEST_REST: Duration = Duration::from_secs(1);
/// Each thread rests this many times as long as it worked, so that a large cluster takes no whole core.
const REST_FACTOR: u32 = 3;

/// What there is.
#[derive(Default)]
pub struct Census {
    pub machines: Vec<Machine>,
    /// Of the nodes whose outlook need not wait for the verdicts.
    pub outlooks: BTreeMap<SmolStr, Outlook>,
    pub pending: Vec<PendingPod>,
    pub now: Timestamp,
    pub premises: Premises,
    pub warnings: Vec<String>,
}

/// What is to become of it. They may be older than the census.
pub struct Verdicts {
    pub inspection: Inspection,
    pub nodes: BTreeMap<SmolStr, Outlook>,
    pub pods: BTreeMap<String, Outlook>,
}

pub enum Update {
    Census(Census),
    Verdicts(Arc<Verdicts>),
    /// `None` if the verdicts do not know the subject.
    Explained(Subject, Option<Explanation>),
    /// The cluster could not be read this time.
    Failed(String),
    /// A thread has panicked, and has said why.
    Broken,
}

impl Census {
    pub fn take(Reading { mut still, settings, now }: Reading) -> (Self, Moment) {
        let objects = still.take_news();
        let Still { instance_types, warnings, premises, .. } = still;
        let moment = Moment::new(objects, instance_types, &settings, now);
        (
            Self {
                machines: moment.machines(),
                outlooks: moment.evident_outlooks(),
                pending: moment.pending_pods(),
                now,
                premises,
                warnings,
            },
            moment,
        )
    }

    /// From whichever is newer.
    pub fn outlook<'a>(&'a self, node: &str, verdicts: Option<&'a Verdicts>) -> Option<&'a Outlook> {
        let is_current = verdicts.is_some_and(|it| it.inspection.moment().now() == self.now);
        self.outlooks.get(node).filter(|_| !is_current).or_else(|| verdicts?.nodes.get(node))
    }
}

impl Verdicts {
    pub fn of(moment: Moment) -> Self {
        let inspection = moment.inspect();
        Self { nodes: inspection.node_outlooks(), pods: inspection.pod_outlooks(), inspection }
    }

    pub fn explain(&self, subject: Subject) -> Update {
        let explanation = subject.explain(&self.inspection).ok();
        Update::Explained(subject, explanation)
    }
}

/// Its threads end once it is dropped.
pub struct Feed {
    sender: Sender<Update>,
    pub updates: Receiver<Update>,
}

impl Feed {
    /// `next` reads the cluster again, or says that it will never change.
    pub fn start(first: Reading, next: impl FnMut() -> Option<Result<Reading>> + Send + 'static) -> Self {
        let (sender, updates) = mpsc::channel();
        let (feed, (to_judge, moments)) = (Self { sender, updates }, mpsc::sync_channel(0));
        feed.spawn(move |updates| judge(&moments, updates));
        feed.spawn(move |updates| count(first, next, &to_judge, updates));
        feed
    }

    pub fn explain(&self, subject: Subject, verdicts: Arc<Verdicts>) {
        self.spawn(move |updates| updates.send(verdicts.explain(subject)).ok());
    }

    fn spawn(&self, work: impl FnOnce(&Sender<Update>) -> Option<()> + Send + 'static) {
        let updates = self.sender.clone();
        thread::spawn(move || {
            if catch_unwind(AssertUnwindSafe(|| work(&updates))).is_err() {
                _ = updates.send(Update::Broken);
            }
        });
    }
}

fn count(
    first: Reading,
    mut next: impl FnMut() -> Option<Result<Reading>>,
    judge: &mpsc::SyncSender<Moment>,
    updates: &Sender<Update>,
) -> Option<()> {
    let ((census, moment), mut work) = timed(|| Census::take(first));
    updates.send(Update::Census(census)).ok()?;
    judge.send(moment).ok()?;
    loop {
        thread::sleep(SHORTEST_REST.max(work * REST_FACTOR));
        let update = match next()? {
            Ok(reading) => {
                let (census, moment);
                ((census, moment), work) = timed(|| Census::take(reading));
                // A judge that is busy takes a later moment.
                _ = judge.try_send(moment);
                Update::Census(census)
            }
            Err(error) => Update::Failed(format!("{error:#}")),
        };
        updates.send(update).ok()?;
    }
}

fn judge(moments: &Receiver<Moment>, updates: &Sender<Update>) -> Option<()> {
    // Held until the screen has let go, so that a whole cluster is freed here and not between two frames.
    let mut _shown = None;
    loop {
        let moment = moments.recv().ok()?;
        let (verdicts, work) = timed(|| Arc::new(Verdicts::of(moment)));
        updates.send(Update::Verdicts(verdicts.clone())).ok()?;
        thread::sleep(work * REST_FACTOR);
        _shown = Some(verdicts);
    }
}

fn timed<T>(work: impl FnOnce() -> T) -> (T, Duration) {
    #[expect(clippy::disallowed_methods, reason = "it paces the view, and decides nothing")]
    let started = Instant::now();
    (work(), started.elapsed())
}
