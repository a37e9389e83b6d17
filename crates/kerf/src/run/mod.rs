//! `kerf run`: the controller's process, from its start through leading to its stop.

#![allow(clippy::disallowed_methods)]

mod driver;
mod flags;
mod logging;
pub(crate) mod metrics;
mod observe;
mod report;
mod requests;
mod server;
mod settings;
mod startup;
mod watchdog;
mod world;

use std::future::pending;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use driver::{Driver, Ending};
pub use flags::Args;
use kerf_kube::{Client, Elector, Rivals, Term};
use metrics::Metrics;
use server::Readiness;
pub(crate) use settings::Settings;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::oneshot;
use tokio::time::timeout;
use tracing::{error, info, warn};
use uuid::Uuid;
use world::World;

/// Leaves 10 of the 30 s that a pod gets by default for the lease's release. If that takes longer and
/// the process is killed, the lease expires.
const STOP_TIMEOUT: Duration = Duration::from_secs(20);

pub fn main(args: Args) -> Result<ExitCode> {
    let variable = |name: &str| std::env::var_os(name).map(|value| value.to_string_lossy().into_owned());
    let settings = Settings::resolve(args, &variable)?;
    logging::start(&settings.logging)?;
    // The engine has this thread and solves have others. The workers do I/O and decode it; with at
    // least two, one long list does not hold up the lease.
    let workers = std::thread::available_parallelism().map_or(2, |cores| cores.get().clamp(2, 8));
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(workers).enable_all().build()?;
    let status = runtime.block_on(run(settings));
    // A solve may still be running, and is of no use to anyone.
    runtime.shutdown_background();
    status
}

/// An error is in the user's input. Any later failure goes to the log, and gives status 1.
async fn run(settings: Settings) -> Result<ExitCode> {
    let stop = stop_signal()?;
    let (metrics, readiness) = (Arc::new(Metrics::new()), Readiness::default());
    let observed = metrics.clone();
    let observer = Arc::new(move |method: &str, code| observed.called_kube(method, code));
    let kube = Client::new(&settings.kube, observer).await?;
    server::start(&settings.server, readiness.clone(), metrics.clone()).await?;

    info!(version = env!("CARGO_PKG_VERSION"), "cluster-name" = settings.aws.cluster_name, "starting kerf");
    settings.notices.iter().for_each(settings::Notice::log);
    match operate(settings, kube, metrics, readiness, stop).await {
        Ok(()) => {
            info!("stopped");
            Ok(ExitCode::SUCCESS)
        }
        Err(error) => {
            error!(error = format!("{error:#}"), "exiting");
            Ok(ExitCode::FAILURE)
        }
    }
}

/// Listens from the moment that it is called.
fn stop_signal() -> Result<impl Future<Output = ()>> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
        info!("stopping");
    })
}

async fn operate(
    settings: Settings,
    kube: Client,
    metrics: Arc<Metrics>,
    readiness: Readiness,
    stop: impl Future<Output = ()>,
) -> Result<()> {
    tokio::pin!(stop);
    if settings.observe {
        return tokio::select! {
            result = observe::observe(settings, kube, &metrics, readiness) => result,
            () = stop => Ok(()),
        };
    }
    let mut engine = kerf_engine::Settings { seed: Uuid::new_v4().as_u64_pair().1, ..settings.engine };
    let cluster_name = settings.aws.cluster_name.clone();
    let prepare = async {
        let cloud = startup::start_provider(&kube, settings.aws, &metrics).await?;
        startup::wait_for_apis(&kube).await;
        engine.steer = engine.steer && startup::may_steer(&kube).await;
        anyhow::Ok(cloud)
    };
    let cloud = tokio::select! {
        cloud = prepare => cloud?,
        () = &mut stop => return Ok(()),
    };
    let world = Arc::new(World { kube, cloud, metrics });
    tokio::spawn(startup::follow_version(world.clone()));

    let Some(lease) = settings.lease else {
        let driver = Driver::start(engine, world, Term::unlimited(), readiness);
        return lead(driver, stop, pending()).await.map(drop);
    };
    let namespace = lease.namespace.as_deref().unwrap_or(world.kube.namespace());
    let identity = format!("{}_{}", rustix::system::uname().nodename().to_string_lossy(), Uuid::new_v4());
    // A renewal must not draw from the many connections that a burst of writes has left idle.
    let lease_client = world.kube.with_own_connections()?;
    let mut elector = Elector::new(lease_client.clone(), namespace, &lease.name, identity.clone());
    let mut rivals = Rivals::new(lease_client, namespace, &lease.name, &cluster_name);
    world.metrics.set_leader(&lease.name, false);
    readiness.set(true);
    let term = tokio::select! {
        term = elector.acquire(&mut rivals) => term,
        () = &mut stop => {
            // The last attempt may have succeeded without being answered.
            release(elector).await;
            return Ok(());
        }
    };
    info!(lease = lease.name, namespace, identity, "became leader");
    world.metrics.set_leader(&lease.name, true);

    // The lease has a task of its own, so that a busy engine cannot delay a renewal.
    let (resign, resigned) = oneshot::channel::<()>();
    let kept = term.clone();
    let mut keeper = tokio::spawn(async move {
        tokio::select! {
            lost = elector.keep(&kept, &mut rivals) => return Err(lost),
            Ok(()) = resigned => release(elector).await,
        }
        Ok(())
    });
    let lost = async {
        match (&mut keeper).await {
            Ok(Err(lost)) => anyhow::Error::new(lost).context("lost the lease"),
            _ => anyhow::anyhow!("the lease is no longer being renewed"),
        }
    };
    if lead(Driver::start(engine, world, term, readiness), stop, lost).await? == Ending::Quiet {
        let _ = resign.send(());
        keeper.await?.context("lost the lease")?;
    }
    Ok(())
}

/// Drives the engine until `stop`, and gives up at once when `lost`.
async fn lead(
    mut driver: Driver,
    stop: impl Future<Output = ()>,
    lost: impl Future<Output = anyhow::Error>,
) -> Result<Ending> {
    let work = async {
        tokio::select! {
            biased;
            () = stop => {}
            error = driver.run() => return Err(error),
        }
        let Ok(ending) = timeout(STOP_TIMEOUT, driver.finish()).await else {
            warn!("gave up waiting for requests that were under way, or for a launch to be recorded");
            return Ok(Ending::Unfinished);
        };
        ending
    };
    tokio::select! {
        biased;
        error = lost => Err(error),
        ending = work => ending,
    }
}

async fn release(mut elector: Elector) {
    match elector.release().await {
        Ok(true) => info!("released the lease"),
        Ok(false) => {}
        Err(error) => warn!(%error, "could not release the lease; it will expire"),
    }
}
