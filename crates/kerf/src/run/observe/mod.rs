//! `kerf run --observe`: plans for the cluster again and again, and only says what came of it.
//!
//! No engine runs, and AWS is reached through a client that refuses every call but reads.

mod journal;
mod outlook;

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;
use kerf_kube::Client;
use tokio::sync::watch;
use tokio::task::spawn_blocking;
use tokio::time::{Instant, sleep};
use tracing::{error, info};

use self::journal::Journal;
use self::outlook::{Outlook, Totals};
use super::metrics::catalog::own;
use super::metrics::{Metrics, Page};
use super::server::Readiness;
use super::settings::Settings;
use super::startup;
use crate::live::mirror::Mirror;

const SHORTEST_REST: Duration = Duration::from_secs(10);
/// After planning comes a rest this many times as long, which keeps an observer under a tenth of a core.
const REST_FACTOR: u32 = 10;

/// Returns only if it cannot start.
pub async fn observe(
    settings: Settings,
    kube: Client,
    metrics: &Metrics,
    readiness: Readiness,
) -> Result<()> {
    let mut mirror = Mirror::start(kube.clone(), settings.aws, Timestamp::now()).await?;
    startup::wait_for_apis(&kube).await;
    info!("observing; nothing will be changed");
    let (totals, latest) = watch::channel(None);
    metrics.also(move |page| {
        let totals = *latest.borrow();
        totals.into_iter().for_each(|totals| write(totals, page));
    });

    let (settings, mut journal) = (Arc::new(settings.engine), Journal::default());
    loop {
        let (outlook, work) = match look(&mut mirror, settings.clone()).await {
            Ok((outlook, work)) => (Ok(outlook), work),
            Err(error) => (Err(error), Duration::ZERO),
        };
        // Old totals would pass for current ones.
        totals.send_replace(outlook.as_ref().ok().map(|outlook| outlook.totals));
        match outlook {
            Ok(outlook) => {
                journal.log(&outlook);
                readiness.set(true);
            }
            Err(error) => error!(error = format!("{error:#}"), "could not observe the cluster"),
        }
        sleep(SHORTEST_REST.max(work * REST_FACTOR)).await;
    }
}

/// Also says how long the planning took.
async fn look(mirror: &mut Mirror, settings: Arc<kerf_engine::Settings>) -> Result<(Outlook, Duration)> {
    let now = Timestamp::now();
    let still = mirror.still(now).await?;
    let started = Instant::now();
    Ok((spawn_blocking(move || Outlook::of(still, &settings, now)).await?, started.elapsed()))
}

fn write(totals: Totals, page: &mut Page) {
    page.single(&own::OBSERVED_COST, [], totals.price.dollars_per_hour());
    page.single(&own::OBSERVED_SAVING, [], totals.saving.dollars_per_hour());
    page.single(&own::OBSERVED_EVICTIONS, [], totals.evictions as f64);
}
