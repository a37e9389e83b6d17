//! `kerf cleanup`: lifts what a kerf that has stopped for good left on Nodes and pods.
//!
//! It takes no Lease, so it never keeps a controller waiting. Each write is complete in itself, and it
//! can be interrupted and run again.

#![allow(clippy::disallowed_methods)]

mod leaders;
mod marks;
mod report;

use std::collections::{BTreeMap, BTreeSet};
use std::io::IsTerminal;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use futures::{StreamExt, stream};
use jiff::SignedDuration;
use kerf_api::objects::Kind;
use kerf_engine::{KubeError, KubeRequest};
use kerf_kube::{Client, Query, Reader};
use serde_json::Value;

use self::leaders::{Leader, Leases};
use self::marks::{Lift, is_deleting};
use self::report::{Report, Row};
use crate::io::output::{Output, exit_status};
use crate::live::Cluster;

/// An object that changes between the list and the write is listed again, this often at most.
const ROUNDS: usize = 8;
const WRITES_AT_ONCE: usize = 16;
const LOOK_INTERVAL: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    cluster: Cluster,
    /// The controller's lease, which is looked for in every namespace
    #[arg(
        long,
        value_name = "NAME",
        env = "LEADER_ELECTION_NAME",
        default_value = kerf_kube::DEFAULT_LEASE
    )]
    leader_election_name: String,
    /// How long to wait for kerf to stop leading. Seeing that it has takes up to 20s
    #[arg(long, value_name = "DURATION", default_value = "90s", value_parser = crate::duration::parse)]
    timeout: SignedDuration,
    /// Leave pods alone, and need no rights to them
    #[arg(long)]
    nodes_only: bool,
    /// Only show what would be lifted
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    output: Output,
}

pub fn main(args: Args) -> Result<ExitCode> {
    let report =
        tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(clean(&args))?;
    args.output.print(&report, |palette, verbose| report.render(palette, verbose))?;
    Ok(exit_status(report.has_findings()))
}

async fn clean(args: &Args) -> Result<Report> {
    let kube = args.cluster.connect().await?;
    let (mut leases, mut report) = (Leases::default(), Report { dry_run: args.dry_run, ..Report::default() });

    for _ in 0..ROUNDS {
        let leader = wait_for_leader(&kube, args, &mut leases).await?;
        if let Leader::Unsettled { namespace, holder } = leader {
            let holder = if holder.is_empty() { "a standby" } else { &holder };
            report.refused = Some(format!(
                "Stopped, because {holder} may still lead by the lease {namespace}/{}. A running kerf lifts its \
                 own marks. Stop it first, or raise --timeout.",
                args.leader_election_name
            ));
            break;
        }
        let (lifts, terminating) = survey(&kube, &leader, args.nodes_only).await?;
        report.terminating =
            if leader == Leader::Other { Vec::new() } else { terminating.into_iter().collect() };
        if args.dry_run {
            report.lifted = lifts.iter().map(|lift| Row::new(lift, None)).collect();
            break;
        }
        if !write(&kube, &lifts, &mut report).await {
            break;
        }
    }
    Ok(report)
}

async fn wait_for_leader(kube: &Client, args: &Args, leases: &mut Leases) -> Result<Leader> {
    let (reader, started) = (Reader::from(kube.clone()), Instant::now());
    let fields = format!("metadata.name={}", args.leader_election_name);
    let query = Query { fields: &fields, ..Query::new("coordination.k8s.io/v1", "leases") };
    let mut announces = std::io::stderr().is_terminal();
    loop {
        let found = reader.list(query).await.context("listing the leaders' leases")?;
        let leader = leases.observe(&found, Instant::now());
        if !matches!(leader, Leader::Unsettled { .. }) || started.elapsed() >= args.timeout.unsigned_abs() {
            return Ok(leader);
        }
        if std::mem::take(&mut announces) {
            eprintln!("Watching the lease, to be sure that no kerf leads");
        }
        tokio::time::sleep(LOOK_INTERVAL).await;
    }
}

/// What there is to lift, Nodes first, and the Nodes that are being removed.
async fn survey(kube: &Client, leader: &Leader, nodes_only: bool) -> Result<(Vec<Lift>, BTreeSet<String>)> {
    let text = |value: &Value| value.as_str().map(str::to_owned);
    let claims = sift(kube, Kind::NodeClaim, |claim| {
        Some((text(&claim["status"]["providerID"])?, is_deleting(claim)))
    });
    let claim_is_deleting: BTreeMap<String, bool> = match claims.await {
        Err(KubeError::NotFound) => BTreeMap::new(),
        claims => claims.context("listing NodeClaims")?.into_iter().collect(),
    };

    let mut terminating = BTreeSet::new();
    let on_node = |node: &Value| {
        let claim = node["spec"]["providerID"].as_str().and_then(|id| claim_is_deleting.get(id));
        let is_going = claim.is_some_and(|&claim_is_deleting| claim_is_deleting || is_deleting(node));
        terminating.extend(text(&node["metadata"]["name"]).filter(|_| is_going));
        marks::on_node(node, *leader == Leader::KerfHasLeft && claim.is_some() && !is_going)
    };
    let mut lifts = sift(kube, Kind::Node, on_node).await.context("listing Nodes")?;
    if !nodes_only {
        let on_pod = |pod: &Value| {
            let is_going = pod["spec"]["nodeName"].as_str().is_some_and(|node| terminating.contains(node));
            marks::on_pod(pod, is_going && *leader == Leader::Other)
        };
        lifts.extend(
            sift(kube, Kind::Pod, on_pod).await.context("listing pods, which --nodes-only does without")?,
        );
    }
    Ok((lifts, terminating))
}

/// What `pick` makes of the objects as they are served, from every page or else none.
async fn sift<T>(
    kube: &Client,
    kind: Kind,
    mut pick: impl FnMut(&Value) -> Option<T>,
) -> Result<Vec<T>, KubeError> {
    let (reader, api_version) = (Reader::from(kube.clone()), kind.api_version());
    reader.list_cut(Query::new(&api_version, kind.plural()), |object| pick(&object)).await
}

/// Says whether another round could do more.
async fn write(kube: &Client, lifts: &[Lift], report: &mut Report) -> bool {
    let send = async |lift: &Lift| {
        kube.execute(KubeRequest::Patch { object: lift.object.clone(), patch: lift.patch.clone() }).await
    };
    let answers: Vec<_> = stream::iter(lifts).map(send).buffered(WRITES_AT_ONCE).collect().await;
    let mut is_worth_repeating = false;
    report.failed.clear();
    for (lift, answer) in lifts.iter().zip(answers) {
        match answer {
            Ok(_) => report.lifted.push(Row::new(lift, None)),
            Err(KubeError::NotFound) => {}
            Err(error) => {
                is_worth_repeating |= matches!(
                    error,
                    KubeError::Conflict(_) | KubeError::Unknown(_) | KubeError::Refused { code: 429, .. }
                );
                report.failed.push(Row::new(lift, Some(error.to_string())));
            }
        }
    }
    is_worth_repeating
}
