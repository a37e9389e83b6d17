//! What a controller uses to watch over a large fleet in which there is nothing to do.

use std::collections::BTreeSet;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use kerf_testbed::{Sandbox, http, wait_until};
use kerf_workloads::manifests::{self, Disruption};
use kerf_workloads::{BOOT_DELAY, Deployment, Workload};
use serde::Serialize;
use serde_json::Value;

use crate::bed::{Bed, Setup, count_up_to};
use crate::program::Program;
use crate::progress;
use crate::report::{Format, Report, rounded};
use crate::usage::Usage;
use crate::watch::{CLAIMS, PODS, Watch};

/// More would keep a small control plane from hearing the nodes' heartbeats.
const DEPLOYMENTS_AT_ONCE: usize = 2;
/// Time enough to list the cluster and look at each object once.
const START_UP: Duration = Duration::from_mins(1);
const SCRAPE_INTERVAL: Duration = Duration::from_mins(1);
const SCRAPES: u32 = 10;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Rest {
    nodes: usize,
    /// Of a service's pod, as the API server sends it.
    pod_bytes: usize,
    start_up_cpu_seconds: f64,
    cpu_seconds: f64,
    peak_memory_mib: u64,
    metrics_bytes: usize,
    changed_claims: usize,
}

/// The first program builds the fleet, and each then has it in turn. Returns whether all went well.
pub fn report(format: Format, setup: &Setup, programs: &[Program], nodes: usize) -> Result<bool> {
    let (placeholders, workload) = (Workload::placeholders(nodes), Workload::packed(nodes));
    let bed = Bed::prepare(setup, &placeholders)?;
    let sandbox = fill(&bed, &programs[0], &placeholders, &workload)?;
    format.print_heading::<Rest>()?;
    let mut all_is_well = true;
    for program in programs {
        progress(&workload, &format!("{} at rest", program.name()));
        all_is_well &= format.print(&workload, program, &measure(&bed, &sandbox, program)?)?;
    }
    Ok(all_is_well)
}

/// The nodes come first, since the scheduler would try each pending pod again at every arrival.
fn fill(bed: &Bed, program: &Program, placeholders: &Workload, workload: &Workload) -> Result<Sandbox> {
    progress(workload, "launching the nodes");
    let watch = Watch::start(&bed.cluster, PODS, "status.phase%3DRunning")?;
    let (sandbox, running) = bed.start(program, BOOT_DELAY, Disruption::Never)?;
    let launched = count_up_to(placeholders.pods(), watch, |_| true, || Ok(()))?;
    bed.keep(program, "launch.log", || running.process.output())?;
    ensure!(launched == placeholders.pods(), "only {launched} nodes came up; --keep has the log");
    wait_until("the nodes to open", || Ok(bed.closed_nodes()? == 0))?;
    drop(running);

    progress(workload, "creating the pods");
    bed.cluster.kubectl(&["delete", "deployments", "--all", "--cascade=foreground"])?;
    let created = workload.deployments.chunks(DEPLOYMENTS_AT_ONCE).try_for_each(|some| deploy(bed, some));
    bed.keep(program, "sandbox.log", || sandbox.process.output())?;
    created?;
    bed.cluster.apply(&manifests::pool(workload, Disruption::Default))?;
    Ok(sandbox)
}

fn deploy(bed: &Bed, deployments: &[Deployment]) -> Result<()> {
    const PATH: &str = "/apis/apps/v1/namespaces/default/deployments";
    for deployment in deployments {
        bed.cluster.send("POST", PATH, &manifests::service(deployment))?;
    }
    deployments.iter().try_for_each(|Deployment { name, replicas, .. }| {
        wait_until(&format!("the pods of {name} to run"), || {
            Ok(bed.cluster.get(&format!("{PATH}/{name}"))?["status"]["readyReplicas"] == *replicas)
        })
    })
}

fn measure(bed: &Bed, sandbox: &Sandbox, program: &Program) -> Result<Rest> {
    let claims = || {
        let kept = bed
            .cluster
            .list(CLAIMS)?
            .into_iter()
            .filter(|claim| claim["metadata"]["deletionTimestamp"].is_null());
        anyhow::Ok(kept.map(|claim| claim["metadata"]["name"].to_string()).collect::<BTreeSet<_>>())
    };
    let before = claims()?;
    let mut running = program.start(&bed.cluster, sandbox)?;
    thread::sleep(START_UP);
    let (start_up, began, mut metrics_bytes) = (Usage::of(&running.process)?, Instant::now(), 0);
    for scrape in 1..=SCRAPES {
        running.process.ensure_running()?;
        metrics_bytes = http::get(running.metrics.address(), "/metrics")?.body.len();
        thread::sleep((SCRAPE_INTERVAL * scrape).saturating_sub(began.elapsed()));
    }
    let usage = Usage::freeze(&mut running.process)?;
    bed.keep(program, "rest.log", || running.process.output())?;
    Ok(Rest {
        nodes: before.len(),
        pod_bytes: bed
            .cluster
            .list(&format!("{PODS}?limit=1"))?
            .first()
            .map(Value::to_string)
            .map_or(0, |pod| pod.len()),
        start_up_cpu_seconds: rounded(start_up.cpu.as_secs_f64()),
        cpu_seconds: rounded((usage.cpu - start_up.cpu).as_secs_f64()),
        peak_memory_mib: usage.peak_memory_kib.div_ceil(1024),
        metrics_bytes,
        changed_claims: claims()?.symmetric_difference(&before).count(),
    })
}

impl Report for Rest {
    const COLUMNS: &[(&str, usize)] =
        &[("NODES", 6), ("START-UP CPU S", 15), ("AT REST CPU S", 14), ("MIB", 6)];

    fn figures(&self) -> Vec<String> {
        vec![
            self.nodes.to_string(),
            format!("{:.2}", self.start_up_cpu_seconds),
            format!("{:.2}", self.cpu_seconds),
            self.peak_memory_mib.to_string(),
        ]
    }

    fn faults(&self) -> Vec<(&'static str, usize)> {
        vec![("NodeClaims that came or went", self.changed_claims)]
    }
}
