//! kerf's plans against the real kube-scheduler, on generated clusters.
//!
//! Each case asserts two things.
//!
//! 1. **Every planned pod gets bound.** All planned nodes exist, with their DaemonSet pods. Each pod
//!    is given the toleration of its node's gate, in an order that the plan does not know, and so
//!    can go nowhere else. Only a spread that honours taints, which cannot see the nodes behind other
//!    gates, may wait until the gates are lifted, as they are at their deadline. Existing nodes are
//!    gated too, like nodes that have just been launched: otherwise the scheduler would fill them at
//!    random before kerf looks, and a seed would not repeat its case.
//! 2. **Every refused pod stays pending** once the planned pods are bound and all gates are lifted,
//!    beside one fresh node for each available offering, and each choice of labels, of each pool.
//!
//! The fresh nodes are there all at once, so every domain that a pool could open counts towards a
//! spread's minimum and its `minDomains`. That is the promise that kerf makes. It does not promise
//! to buy a node that a spread would accept only as long as an emptier domain has no node.

mod catalog;
mod control_plane;
mod dice;
mod generate;
mod nodes;
mod pods;
mod shrink;
mod tally;
mod trial;

use std::env;

use anyhow::{Context, Result, bail, ensure};
use kerf_testbed::Cluster;
use serde_json::{Value, json};

use self::control_plane::ControlPlane;
use self::generate::Case;
use self::tally::Tally;
use self::trial::{Disagreement, Side};
use crate::bed::with_cluster_from;

const DEFAULT_CASES: u64 = 30;

fn setting(name: &str, default: u64) -> Result<u64> {
    env::var(name).map_or(Ok(default), |text| text.parse().with_context(|| format!("{name}={text}")))
}

#[test]
fn kube_scheduler_binds_what_kerf_plans_and_not_what_it_refuses() {
    with_cluster_from(Cluster::start_scheduler_only, |cluster| {
        let first = setting("KERF_DIFFERENTIAL_SEED", 0)?;
        let count = setting("KERF_DIFFERENTIAL_CASES", DEFAULT_CASES)?;
        let shrinks = setting("KERF_DIFFERENTIAL_SHRINK", 0)? != 0;
        let plane = ControlPlane::prepare(cluster)?;

        let (mut tally, mut failed) = (Tally::default(), Vec::new());
        for seed in first..first + count {
            let mut case = Case::generate(seed);
            let mut outcome = trial::run(&plane, &case, |_| ()).with_context(|| case.to_string())?;
            tally.add(&case, &outcome);
            if shrinks && outcome.disagreement.is_some() {
                (case, outcome) = shrink::minimise(&plane, case, outcome);
            }
            if let Some(disagreement) = outcome.disagreement {
                println!("{case}{disagreement}");
                failed.push(seed);
            }
        }
        println!("{tally}");
        ensure!(failed.is_empty(), "kube-scheduler disagrees with kerf on the seeds {failed:?}");

        if count >= DEFAULT_CASES {
            tally.ensure_everything_occurred()?;
            ensure_fault_is_caught(&plane, Side::Planned, |pod| pod["spec"]["affinity"] = json!({}))?;
            ensure_fault_is_caught(&plane, Side::Refused, |pod| pod["spec"]["tolerations"] = json!([]))?;
        }
        Ok(())
    });
}

/// Shows that the test can fail, by letting kerf misread every pod.
fn ensure_fault_is_caught(plane: &ControlPlane, side: Side, fault: fn(&mut Value)) -> Result<()> {
    for seed in 0..DEFAULT_CASES {
        let outcome = trial::run(plane, &Case::generate(seed), fault)?;
        if matches!(outcome.disagreement, Some(Disagreement { side: found, .. }) if found == side) {
            return Ok(());
        }
    }
    bail!("no case caught a planted fault on the side {side:?}")
}
