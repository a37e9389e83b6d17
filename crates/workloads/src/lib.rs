//! Reads the benchmarks' data: a folder with a catalog, `bounds.csv` and `workloads/NAME.csv`.
//!
//! The solver's benchmark and the one on a real control plane both start from here. It knows nothing
//! of Kubernetes or of kerf's other crates.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::Deserialize;
use serde::de::DeserializeOwned;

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
    pub deployments: Vec<Deployment>,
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
        Ok(Workload { name: bound.workload, lower_bound: bound.lower_bound, deployments })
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

    /// The instance categories that its NodePool allows.
    pub fn categories(&self) -> &'static [&'static str] {
        let has_gpus = self.deployments.iter().any(|deployment| deployment.gpu > 0);
        if has_gpus { &["c", "m", "r", "g", "p"] } else { &["c", "m", "r"] }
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
