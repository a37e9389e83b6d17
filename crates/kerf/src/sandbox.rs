//! `kerf sandbox`: a local stand-in for AWS whose instances join a real API server.

use std::io::Write;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, anyhow};
use jiff::SignedDuration;
use kerf_api::manifest;
use kerf_aws::catalog::Catalog;
use kerf_fake_aws::{AccountConfig, Policy};
use kerf_sandbox::Sandbox;
use kerf_sim::text::printable;
use tokio::signal::unix::{SignalKind, signal};

use crate::duration;
use crate::io::file;
use crate::io::input::parse_catalog;

/// Short, so that a playground empties promptly, yet long enough for a caller to see the state.
const SHUTDOWN_DELAY: SignedDuration = SignedDuration::from_secs(2);

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The cluster that instances join. Never taken from the environment, since Nodes are created there
    #[arg(long, value_name = "FILE")]
    kubeconfig: PathBuf,

    /// The loopback address on which to serve; port 0 picks a free port
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:4566")]
    listen: SocketAddr,

    /// Names the cluster, role and queue, and tags the subnets and security group
    #[arg(long, value_name = "NAME", value_parser = cluster_name)]
    cluster_name: String,

    /// The version that EKS reports and Nodes run, such as 1.35 [default: the API server's]
    #[arg(long, value_name = "VERSION", value_parser = version)]
    kubernetes_version: Option<String>,

    /// A CSV file of instance types and prices, instead of the built-in ones
    #[arg(long, value_name = "FILE")]
    catalog: Option<PathBuf>,

    /// An IAM policy document in JSON. Callers may do only what it allows [default: everything]
    #[arg(long, value_name = "FILE")]
    policy: Option<PathBuf>,

    /// The time from a launch to its Node
    #[arg(long, value_name = "TIME", default_value = "5s", value_parser = duration::parse)]
    boot_delay: SignedDuration,

    /// Fixes instance ids and addresses [default: random]
    #[arg(long, value_name = "NUMBER")]
    seed: Option<u64>,
}

pub fn main(args: Args) -> anyhow::Result<ExitCode> {
    let catalog = args.catalog.as_deref().map_or_else(|| Ok(Catalog::builtin()), read_catalog)?;
    let config = AccountConfig {
        policy: args.policy.as_deref().map(|path| read_policy(path, &args.cluster_name)).transpose()?,
        boot_delay: args.boot_delay,
        shutdown_delay: SHUTDOWN_DELAY,
        // A fixed default would give a second sandbox the names of Nodes that the first left behind.
        seed: args.seed.unwrap_or_else(|| uuid::Uuid::new_v4().as_u64_pair().0),
        ..AccountConfig::new(args.cluster_name, catalog)
    };
    tracing_subscriber::fmt()
        .with_writer(std::io::stderr)
        .with_target(false)
        .log_internal_errors(false)
        .init();

    tokio::runtime::Runtime::new()?.block_on(async {
        let (mut terminate, mut interrupt) =
            (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
        tokio::select! {
            result = serve(args.listen, &args.kubeconfig, config, args.kubernetes_version) => result?,
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
        Ok(ExitCode::SUCCESS)
    })
}

async fn serve(
    listen: SocketAddr,
    kubeconfig: &Path,
    config: AccountConfig,
    version: Option<String>,
) -> anyhow::Result<()> {
    let sandbox = Sandbox::start(listen, kubeconfig, config, version).await?;
    // One write, so that a reader who takes the first line and leaves does not break the pipe.
    let exports = sandbox.environment().map(|(name, value)| format!("export {name}={value}\n")).concat();
    std::io::stdout().write_all(exports.as_bytes()).context("cannot print the variables")?;
    Ok(sandbox.run().await?)
}

fn read_catalog(path: &Path) -> anyhow::Result<Catalog> {
    let (name, bytes) = file::read(path)?;
    parse_catalog(&name, &bytes)
}

fn read_policy(path: &Path, cluster_name: &str) -> anyhow::Result<Policy> {
    let (name, bytes) = file::read(path)?;
    parse_policy(&name, &bytes, cluster_name)
}

pub fn parse_policy(name: &str, bytes: &[u8], cluster_name: &str) -> anyhow::Result<Policy> {
    Policy::parse(&manifest::decode(name, bytes)?, cluster_name)
        .map_err(|error| anyhow!("cannot enforce the policy in {name}: {}", printable(&error.to_string())))
}

/// EKS's rule.
fn cluster_name(text: &str) -> Result<String, &'static str> {
    let valid = text.len() <= 100
        && text.starts_with(|c: char| c.is_ascii_alphanumeric())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '-' || c == '_');
    valid
        .then(|| text.to_owned())
        .ok_or("use up to 100 letters, digits, - and _, starting with a letter or digit")
}

fn version(text: &str) -> Result<String, &'static str> {
    let minor = text.strip_prefix("1.").and_then(|minor| minor.parse::<u8>().ok());
    minor.map(|minor| format!("1.{minor}")).ok_or("expected a version such as 1.35")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_policy_reads_the_same_however_it_was_saved() {
        let clean = include_str!("../../../deploy/iam-policy.json");
        let windows = format!("\u{feff}{}", clean.replace('\n', "\r\n"));
        let little: Vec<u8> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
        let big: Vec<u8> = windows.encode_utf16().flat_map(u16::to_be_bytes).collect();
        let read = |bytes: &[u8]| format!("{:?}", parse_policy("f", bytes, "demo").unwrap());
        for bytes in [windows.as_bytes(), &little, &big] {
            assert_eq!(read(bytes), read(clean.as_bytes()));
        }
    }
}
