//! The controllers under test. Each runs under the same service account, without leader election, and
//! otherwise with its default settings unless given flags.

use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;
use kerf_testbed::{Cluster, Port, Process, Sandbox};

pub enum Program {
    Kerf { binary: PathBuf, steers: bool, flags: Vec<String> },
    Karpenter { binary: PathBuf },
}

pub struct Running {
    pub process: Process,
    pub metrics: Port,
    _health: Port,
}

impl Program {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Kerf { steers: true, .. } => "kerf",
            Self::Kerf { steers: false, .. } => "kerf-unsteered",
            Self::Karpenter { .. } => "karpenter",
        }
    }

    pub fn flags(&self) -> &[String] {
        match self {
            Self::Kerf { flags, .. } => flags,
            Self::Karpenter { .. } => &[],
        }
    }

    /// Does not wait for readiness, since probing for it would add to the CPU time.
    pub fn start(&self, cluster: &Cluster, sandbox: &Sandbox) -> Result<Running> {
        let (Self::Kerf { binary, .. } | Self::Karpenter { binary }) = self;
        let [health, metrics] = [Port::reserve()?, Port::reserve()?];
        let mut command = Command::new(binary);
        command
            .env_clear()
            .env("HOME", cluster.folder())
            .env("KUBECONFIG", cluster.kubeconfig_for(self.name(), "kube-system", "karpenter")?)
            .envs(sandbox.environment())
            // On a busy machine a controller would lose its lease, and end a long run.
            .env("DISABLE_LEADER_ELECTION", "true")
            .env("HEALTH_PROBE_PORT", health.number().to_string())
            .env("METRICS_PORT", metrics.number().to_string());
        if let Self::Kerf { steers, .. } = self {
            command.args(["run", "--bind-address=127.0.0.1", &format!("--disable-steering={}", !steers)]);
            command.args(self.flags());
        }
        let process = Process::spawn(self.name(), command, cluster.folder())?;
        Ok(Running { process, metrics, _health: health })
    }
}
