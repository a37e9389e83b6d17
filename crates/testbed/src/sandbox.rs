//! `kerf sandbox`, as a cluster's AWS account and kubelets.

use std::net::{SocketAddr, TcpStream};
use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};
use serde_json::Value;

use crate::{Cluster, Port, Process, Signal, http};

/// The name that the manifests under `examples/` expect.
pub(crate) const CLUSTER_NAME: &str = "demo";

const POLICY: &str = include_str!("../../../deploy/iam-policy.json");

pub struct Sandbox {
    pub process: Process,
    port: Port,
}

impl Sandbox {
    /// Starts the program `kerf` as a sandbox, with `flags` added, and waits until it listens. It enforces
    /// `deploy/iam-policy.json`.
    pub fn start(kerf: &Path, cluster: &Cluster, flags: &[&str]) -> Result<Self> {
        let port = Port::reserve()?;
        let process = Self::spawn(kerf, cluster, &port, flags)?;
        Ok(Self { process, port })
    }

    /// Kills it and starts another on the same port, whose account is new and empty.
    pub fn restart(&mut self, kerf: &Path, cluster: &Cluster, flags: &[&str]) -> Result<()> {
        self.process.signal(Signal::KILL)?;
        self.process.wait_for_exit()?;
        self.process = Self::spawn(kerf, cluster, &self.port, flags)?;
        Ok(())
    }

    fn spawn(kerf: &Path, cluster: &Cluster, port: &Port, flags: &[&str]) -> Result<Process> {
        let policy = cluster.folder().join("iam-policy.json");
        std::fs::write(&policy, POLICY)?;
        let mut command = Command::new(kerf);
        command.env_clear().arg("sandbox").arg("--kubeconfig").arg(cluster.kubeconfig());
        command.arg("--policy").arg(policy);
        command.args(["--listen", &port.address().to_string(), "--cluster-name", CLUSTER_NAME]).args(flags);
        let mut process = Process::spawn("kerf-sandbox", command, cluster.folder())?;
        process.wait_until_ready(|| TcpStream::connect(port.address()).is_ok())?;
        Ok(process)
    }

    /// The variables that send a program to this sandbox, and to nothing of AWS's own.
    pub fn environment(&self) -> [(&'static str, String); 6] {
        [
            ("CLUSTER_NAME", CLUSTER_NAME.to_owned()),
            ("AWS_ENDPOINT_URL", self.url()),
            ("AWS_REGION", "us-east-1".to_owned()),
            ("AWS_ACCESS_KEY_ID", "sandbox".to_owned()),
            ("AWS_SECRET_ACCESS_KEY", "sandbox".to_owned()),
            ("AWS_EC2_METADATA_DISABLED", "true".to_owned()),
        ]
    }

    pub fn address(&self) -> SocketAddr {
        self.port.address()
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.port.address())
    }

    /// Fails if the policy has refused any call, even one that the caller did without.
    pub fn ensure_nothing_denied(&self) -> Result<()> {
        let denials = self.control("GET", "/_sandbox/denials", &Value::Null)?;
        ensure!(denials.as_array().is_some_and(Vec::is_empty), "the IAM policy refused {denials}");
        Ok(())
    }

    /// Uses one of the controls in `docs/sandbox.md`. A null stands for no body, in both directions.
    pub fn control(&self, method: &str, path: &str, body: &Value) -> Result<Value> {
        let body = if body.is_null() { String::new() } else { body.to_string() };
        let http::Response { status, body } = http::send(self.port.address(), method, path, &body)?;
        ensure!((200..300).contains(&status), "the sandbox answered {method} {path} with {status}: {body}");
        Ok(if body.is_empty() { Value::Null } else { serde_json::from_str(&body)? })
    }
}
