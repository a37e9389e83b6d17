//! Reads the benchmarks' data: a folder with a catalog, `bounds.csv`, `workloads/NAME.csv`,
//! `traces/NAME.csv` and Karpenter's recorded figures.
//!
//! The benchmarks of the solver, in the simulator and on a real control plane all start from here. It
//! knows nothing of kerf's other crates.

mod generated;
pub mod manifests;
mod recorded;
mod trace;

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use serde::Deserialize;
use serde::de::DeserializeOwned;

pub use self::recorded::{RecordedHalving, RecordedTrace};
pub use self::trace::{Action, Change, Trace};

/// From a launch to its Node, except in a trace.
pub const BOOT_DELAY: Duration = Duration::from_secs(5);
/// A fleet has settled once all pods run and nothing has changed for this long.
pub const QUIET: Duration = Duration::from_mins(1);
/// Larger workloads take many minutes, and run only when they are named.
const USUAL_PODS: usize = 2_000;

/// A folder of benchmark data.
#[derive(Clone, Debug)]
pub struct Data {
    folder: PathBuf,
}

#[derive(Clone, Debug)]
pub struct Workload {
    pub name: String,
    /// No fleet that runs these pods costs less, in dollars an hour.
    pub lower_bound: f64,
    /// The same after [`Workload::halving`].
    pub half_lower_bound: f64,
    pub deployments: Vec<Deployment>,
    /// The one size of node that its NodePool allows, if it is held to one.
    pub node_cpus: Option<u32>,
}

/// One row of a workload. A request of 0 is no request.
#[derive(Clone, Debug, Deserialize)]
pub struct Deployment {
    pub name: String,
    pub replicas: usize,
    pub cpu_m: u32,
    pub memory_mib: u32,
    pub gpu: u32,
    /// With a skew of 1 and `DoNotSchedule`, among its own pods.
    pub spread: Topology,
    /// Required, among its own pods.
    pub anti_affinity: Topology,
    /// Node selectors.
    pub arch: Option<String>,
    pub zone: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Topology {
    None,
    Zone,
    Hostname,
}

#[derive(Deserialize)]
struct Bound {
    workload: String,
    lower_bound: f64,
    half_lower_bound: f64,
}

impl Data {
    pub fn new(folder: impl Into<PathBuf>) -> Self {
        Self { folder: folder.into() }
    }

    pub fn catalog_path(&self) -> PathBuf {
        self.folder.join("catalog-us-east-1.csv")
    }

    /// The workloads that have both a bound and a file, in the order of `bounds.csv`.
    pub fn names(&self) -> Result<Vec<String>> {
        let names = self.bounds()?.into_iter().map(|bound| bound.workload);
        Ok(names.filter(|name| self.workload_path(name).exists()).collect())
    }

    pub fn workload(&self, name: &str) -> Result<Workload> {
        let Some(bound) = self.bounds()?.into_iter().find(|bound| bound.workload == name) else {
            anyhow::bail!(
                "{} has no workload {name:?}, only {}",
                self.folder.display(),
                self.names()?.join(", ")
            );
        };
        let deployments = rows(&self.workload_path(name))?;
        let Bound { workload: name, lower_bound, half_lower_bound } = bound;
        Ok(Workload { name, lower_bound, half_lower_bound, deployments, node_cpus: None })
    }

    /// Those named, or else all of up to 2,000 pods.
    pub fn workloads(&self, names: &[String]) -> Result<Vec<Workload>> {
        let read =
            |names: &[String]| names.iter().map(|name| self.workload(name)).collect::<Result<Vec<_>>>();
        if !names.is_empty() {
            return read(names);
        }
        Ok(read(&self.names()?)?.into_iter().filter(|workload| workload.pods() <= USUAL_PODS).collect())
    }

    fn bounds(&self) -> Result<Vec<Bound>> {
        rows(&self.folder.join("bounds.csv"))
    }

    fn workload_path(&self, name: &str) -> PathBuf {
        self.folder.join("workloads").join(format!("{name}.csv"))
    }
}

impl Workload {
    pub fn pods(&self) -> usize {
        self.deployments.iter().map(|deployment| deployment.replicas).sum()
    }

    /// The changes that take half the pods away.
    pub fn halving(&self) -> Vec<Change> {
        let changed = self.halves().filter(|(deployment, half)| deployment.replicas != *half);
        let change = |(deployment, half): (&Deployment, usize)| Change {
            at: Duration::ZERO,
            deployment: deployment.name.clone(),
            action: Action::Scale(half),
        };
        changed.map(change).collect()
    }

    pub fn halved_pods(&self) -> usize {
        self.halves().map(|(_, half)| half).sum()
    }

    /// Odd counts round down and up by turns.
    fn halves(&self) -> impl Iterator<Item = (&Deployment, usize)> {
        self.deployments
            .iter()
            .enumerate()
            .map(|(row, deployment)| (deployment, (deployment.replicas + row % 2) / 2))
    }

    pub fn has_gpus(&self) -> bool {
        self.deployments.iter().any(|deployment| deployment.gpu > 0)
    }

    /// The instance categories that its NodePool allows.
    pub fn categories(&self) -> &'static [&'static str] {
        if self.has_gpus() { &["c", "m", "r", "g", "p"] } else { &["c", "m", "r"] }
    }
}

impl Topology {
    /// The node label that tells its domains apart.
    pub fn key(self) -> Option<&'static str> {
        match self {
            Self::None => None,
            Self::Zone => Some("topology.kubernetes.io/zone"),
            Self::Hostname => Some("kubernetes.io/hostname"),
        }
    }
}

fn rows<T: DeserializeOwned>(path: &Path) -> Result<Vec<T>> {
    let rows = csv::Reader::from_path(path).and_then(|mut reader| reader.deserialize().collect());
    rows.with_context(|| format!("reading {}", path.display()))
}
