//! A cluster in which all of a workload's pods are pending, and the two ways to time a controller on it.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::time::{Duration, Instant};
use std::{fs, thread};

use anyhow::{Context, Result, ensure};
use kerf_testbed::{Cluster, Sandbox, wait_until};
use kerf_workloads::manifests::{self, Disruption};
use kerf_workloads::{BOOT_DELAY, Workload};
use serde_json::Value;

use crate::program::{Program, Running};
use crate::progress;
use crate::usage::Usage;
use crate::watch::{CLAIMS, EventType, Object, PODS, Watch};

/// A wait ends when it has made no headway for this long. Karpenter gives one solve a minute.
pub const PATIENCE: Duration = Duration::from_mins(3);
/// How long gates and cordons may outlast the last pod's start.
const OPENING_TIME: Duration = Duration::from_mins(1);
pub const LOOK_INTERVAL: Duration = Duration::from_secs(1);

pub struct Setup {
    pub kerf: PathBuf,
    pub catalog: PathBuf,
    pub keep: Option<PathBuf>,
}

pub struct Bed<'a> {
    setup: &'a Setup,
    workload: &'a Workload,
    pub cluster: Cluster,
}

/// How a run ended.
pub struct Fleet {
    /// From the controller's start, if all pods came to run.
    pub until_running: Option<Duration>,
    pub nodes: usize,
    pub price_per_hour: f64,
    pub pending_pods: usize,
    /// Nodes left with a gate or a cordon.
    pub closed_nodes: usize,
}

impl<'a> Bed<'a> {
    /// Returns once the scheduler has tried every pod.
    pub fn prepare(setup: &'a Setup, workload: &'a Workload) -> Result<Self> {
        progress(workload, "starting a control plane and creating the pods");
        let cluster = Cluster::start()?;
        // Both controllers get all of Karpenter's rights, and kerf's right to patch pods.
        cluster.apply(include_str!("../../../../deploy/steering.yaml"))?;
        cluster.install_with_stock_rights(&setup.kerf)?;
        cluster.apply(&manifests::demand(workload))?;
        let is_tried = |pod: &Object| pod.has_reason("Unschedulable");
        let tried = count_up_to(workload.pods(), Watch::start(&cluster, PODS, "")?, is_tried, || Ok(()))?;
        ensure!(tried == workload.pods(), "the scheduler tried only {tried} of {} pods", workload.pods());
        Ok(Self { setup, workload, cluster })
    }

    /// Leaves the cluster as it found it.
    pub fn run_to_first_claim(&self, program: &Program) -> Result<Usage> {
        progress(self.workload, &format!("{} up to its first NodeClaim", program.name()));
        let mut claims = Watch::start(&self.cluster, CLAIMS, "")?;
        // No Node may arrive, or pods would be bound.
        let (sandbox, mut running) = self.start(program, Duration::from_hours(24), Disruption::Never)?;
        let deadline = Instant::now() + PATIENCE;
        let mut wait = || {
            while claims.next(LOOK_INTERVAL)?.is_none() {
                running.process.ensure_running()?;
                ensure!(
                    Instant::now() < deadline,
                    "{} made no NodeClaim; --keep has its log",
                    program.name()
                );
            }
            Usage::freeze(&mut running.process)
        };
        let usage = wait();
        self.keep(program, "first-claim.log", || running.process.output())?;
        drop((running, sandbox));
        self.forget_controller()?;
        usage
    }

    pub fn run_to_end(self, program: &Program) -> Result<Fleet> {
        progress(self.workload, &format!("{} until all pods run", program.name()));
        let pods = Watch::start(&self.cluster, PODS, "status.phase%3DRunning")?;
        let (mut sandbox, mut running) = self.start(program, BOOT_DELAY, Disruption::Never)?;
        let started = Instant::now();
        let are_alive = || running.process.ensure_running().and(sandbox.process.ensure_running());
        let pending_pods =
            self.workload.pods() - count_up_to(self.workload.pods(), pods, |_| true, are_alive)?;
        let until_running = (pending_pods == 0).then(|| started.elapsed());

        let deadline = Instant::now() + OPENING_TIME;
        while self.closed_nodes()? > 0 && Instant::now() < deadline {
            thread::sleep(LOOK_INTERVAL);
        }
        let instances = sandbox.control("GET", "/_sandbox/instances", &Value::Null)?;
        let prices: Vec<f64> = (instances.as_array().into_iter().flatten())
            .filter(|instance| instance["state"] != "terminated")
            .map(|instance| instance["pricePerHour"].as_f64().context("an instance has no price"))
            .collect::<Result<_>>()?;
        let closed_nodes = self.closed_nodes()?;

        self.keep_evidence(program, "", &running, &sandbox)?;
        let (nodes, price_per_hour) = (prices.len(), prices.iter().sum());
        Ok(Fleet { until_running, nodes, price_per_hour, pending_pods, closed_nodes })
    }

    /// Each start gets a new account, pool and class, so that none profits from the work of another.
    pub fn start(
        &self,
        program: &Program,
        boot_delay: Duration,
        disruption: Disruption,
    ) -> Result<(Sandbox, Running)> {
        let boot_delay = format!("--boot-delay={}s", boot_delay.as_secs());
        let catalog = format!("--catalog={}", self.setup.catalog.display());
        let sandbox = Sandbox::start(&self.setup.kerf, &self.cluster, &[&catalog, &boot_delay])?;
        self.cluster.apply(&manifests::pool(self.workload, disruption))?;
        let running = program.start(&self.cluster, &sandbox)?;
        Ok((sandbox, running))
    }

    /// Removes all that a dead controller has written to.
    fn forget_controller(&self) -> Result<()> {
        let kubectl = |arguments: &[&str]| self.cluster.kubectl(arguments);
        // Its last creates may still be on their way through the API server.
        wait_until("the NodeClaims, the pool and the class to go", || {
            let names = kubectl(&["get", "nodeclaims,nodepools,ec2nodeclasses", "-o=name"])?;
            let names: Vec<&str> = names.lines().collect();
            if !names.is_empty() {
                let patch = ["patch", "--type=merge", r#"--patch={"metadata":{"finalizers":null}}"#];
                // This fails for a claim that has just been collected with its pool.
                let _ = kubectl(&[&patch[..], &names].concat());
                kubectl(&[&["delete", "--wait=false", "--ignore-not-found"][..], &names].concat())?;
            }
            // The next watch starts from the API server's cache, which must know too.
            Ok(names.is_empty() && self.cluster.list(&format!("{CLAIMS}?resourceVersion=0"))?.is_empty())
        })
    }

    pub fn closed_nodes(&self) -> Result<usize> {
        let is_closed = |node: &&Value| {
            let mut taints = node["spec"]["taints"].as_array().into_iter().flatten();
            node["spec"]["unschedulable"] == true || taints.any(|taint| taint["key"] == "kerf.dev/gate")
        };
        Ok(self.cluster.list("/api/v1/nodes")?.iter().filter(is_closed).count())
    }

    /// The logs, and the cluster's objects. `prefix` begins each file's suffix.
    pub fn keep_evidence(
        &self,
        program: &Program,
        prefix: &str,
        running: &Running,
        sandbox: &Sandbox,
    ) -> Result<()> {
        self.keep(program, &format!("{prefix}log"), || running.process.output())?;
        self.keep(program, &format!("{prefix}sandbox.log"), || sandbox.process.output())?;
        self.keep(program, &format!("{prefix}json"), || {
            self.cluster.kubectl(&["get", "nodeclaims,nodes,pods", "-A", "-o=json"])
        })
    }

    pub fn keep(&self, program: &Program, suffix: &str, text: impl FnOnce() -> Result<String>) -> Result<()> {
        let Some(folder) = &self.setup.keep else { return Ok(()) };
        let (path, text) =
            (folder.join(format!("{}.{}.{suffix}", self.workload.name, program.name())), text()?);
        fs::create_dir_all(folder)
            .and_then(|()| fs::write(&path, text))
            .with_context(|| format!("writing {}", path.display()))
    }
}

/// How many objects `count` once that is `goal`, or has stopped rising.
pub fn count_up_to(
    goal: usize,
    mut watch: Watch,
    counts: impl Fn(&Object) -> bool,
    mut check_health: impl FnMut() -> Result<()>,
) -> Result<usize> {
    let mut counted = BTreeSet::new();
    let (mut most, mut headway) = (0, Instant::now());
    while counted.len() < goal && headway.elapsed() < PATIENCE {
        match watch.next(LOOK_INTERVAL)? {
            None => check_health()?,
            Some(event) if event.r#type != EventType::Deleted && counts(&event.object) => {
                counted.insert(event.object.metadata.uid);
            }
            Some(event) => {
                counted.remove(&event.object.metadata.uid);
            }
        }
        if counted.len() > most {
            (most, headway) = (counted.len(), Instant::now());
        }
    }
    Ok(counted.len())
}
