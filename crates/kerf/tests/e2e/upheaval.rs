//! Each process in turn is killed or frozen while nodes are being bought and drained.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use kerf_testbed::{Controller, Signal, wait_until};
use serde_json::{Value, json};

use crate::bed::*;

/// Two replicas, of which one that exits is started again, as its kubelet would have it.
struct Replicas {
    running: Vec<Controller>,
    starts: usize,
}

impl Replicas {
    fn start(bed: &Bed) -> Result<Self> {
        let mut replicas = Self { running: Vec::new(), starts: 0 };
        replicas.revive(bed)?;
        Ok(replicas)
    }

    fn revive(&mut self, bed: &Bed) -> Result<()> {
        for replica in &self.running {
            ensure!(!replica.process.output()?.contains("panicked"), "kerf panicked");
        }
        self.running.retain_mut(|replica| replica.process.ensure_running().is_ok());
        while self.running.len() < 2 {
            self.starts += 1;
            self.running.push(bed.start(&format!("kerf-{}", self.starts), &[])?);
        }
        Ok(())
    }

    fn leader(&mut self, bed: &Bed) -> Result<Controller> {
        let index = kerf_testbed::wait_for("a leader", || {
            self.revive(bed)?;
            Ok(self.running.iter().position(|it| has_logged(it, "became leader").unwrap_or(false)))
        })?;
        Ok(self.running.remove(index))
    }

    /// Waits until exactly this many pods run on open nodes, and Nodes, claims and instances match.
    fn converge(&mut self, bed: &Bed, pods: usize) -> Result<()> {
        wait_until(&format!("{pods} pods to run"), || {
            self.revive(bed)?;
            let found = bed.pods("inflate")?;
            Ok(found.len() == pods && found.iter().all(|pod| holds(pod, "Ready")))
        })?;
        bed.wait_until_running(pods)?;
        let id = |provider_id: &Value| text(provider_id).rsplit('/').next().unwrap_or_default().to_owned();
        wait_until("each instance to have its claim", || {
            let claimed: BTreeSet<_> =
                bed.cluster.list(CLAIMS)?.iter().map(|it| id(&it["status"]["providerID"])).collect();
            Ok(claimed == bed.live_instances()?.iter().map(|instance| id(&instance["id"])).collect())
        })?;
        let instances = bed.instances()?;
        let claims: BTreeSet<_> =
            instances.iter().map(|it| text(&it["tags"]["karpenter.sh/nodeclaim"])).collect();
        ensure!(
            claims.len() == instances.len() && !claims.contains(""),
            "a claim got two instances: {instances:?}"
        );
        Ok(())
    }
}

/// Three pods to a node, and no limit but the PodDisruptionBudget on how many nodes go at once.
fn use_small_nodes(bed: &Bed) -> Result<()> {
    let size = json!({"key": "karpenter.k8s.aws/instance-cpu", "operator": "In", "values": ["4"]});
    let patch = json!([
        {"op": "add", "path": "/spec/template/spec/requirements/-", "value": size},
        {"op": "add", "path": "/spec/disruption/budgets", "value": [{"nodes": "100%"}]},
    ]);
    bed.cluster.send("PATCH", "/apis/karpenter.sh/v1/nodepools/default", &patch).map(drop)
}

/// Returns with a launch carried out and not yet answered.
fn begin_launches(bed: &Bed, pods: usize) -> Result<()> {
    bed.hold("CreateFleet")?;
    bed.scale(pods)?;
    bed.wait_until_held()
}

/// Drifts every node, and returns once the first has been chosen.
fn begin_drains(bed: &Bed, label: &str) -> Result<()> {
    let patch = json!({"spec": {"template": {"metadata": {"labels": {"round": label}}}}});
    bed.cluster.send("PATCH", "/apis/karpenter.sh/v1/nodepools/default", &patch)?;
    wait_until("a node to be tainted", || {
        let is_tainted = |node: &Value| {
            items(&node["spec"]["taints"]).iter().any(|it| it["key"] == "karpenter.sh/disrupted")
        };
        Ok(bed.cluster.list(NODES)?.iter().any(is_tainted))
    })
}

fn end_drains(bed: &Bed, replicas: &mut Replicas, label: &str) -> Result<()> {
    wait_until("every node to be replaced", || {
        replicas.revive(bed)?;
        Ok(bed.cluster.list(CLAIMS)?.iter().all(|claim| claim["metadata"]["labels"]["round"] == label))
    })
}

#[test]
fn the_fleet_outlasts_a_killed_and_a_frozen_leader() {
    with_bed(Rights::Steering, |bed| {
        use_small_nodes(bed)?;
        let mut replicas = Replicas::start(bed)?;
        begin_launches(bed, 24)?;
        kill(replicas.leader(bed)?)?;
        bed.release()?;
        replicas.converge(bed, 24)?;
        assert_eq!(bed.instances()?.len(), 8, "the successor bought for the same pods again");

        bed.keep_available(18)?;
        begin_drains(bed, "second")?;
        let mut frozen = replicas.leader(bed)?;
        frozen.process.signal(Signal::STOP)?;
        let successor = replicas.leader(bed)?;
        replicas.running.push(successor);
        frozen.process.signal(Signal::CONT)?;
        assert!(!frozen.process.wait_for_exit()?.success(), "it must notice that its term is over");
        end_drains(bed, &mut replicas, "second")?;
        replicas.converge(bed, 24)
    });
}

#[test]
fn the_fleet_outlasts_restarts_of_the_api_server() {
    with_bed(Rights::Steering, |bed| {
        use_small_nodes(bed)?;
        let mut replicas = Replicas::start(bed)?;
        begin_launches(bed, 24)?;
        bed.cluster.kill_api_server();
        bed.release()?;
        bed.cluster.start_api_server()?;
        replicas.converge(bed, 24)?;
        assert_eq!(bed.instances()?.len(), 8, "a launch that could not be recorded was made again");

        // This time for longer than the lease lasts.
        bed.keep_available(18)?;
        begin_drains(bed, "second")?;
        let mut leader = replicas.leader(bed)?;
        bed.cluster.kill_api_server();
        assert!(!leader.process.wait_for_exit()?.success());
        bed.cluster.start_api_server()?;
        end_drains(bed, &mut replicas, "second")?;
        replicas.converge(bed, 24)
    });
}

#[test]
fn the_fleet_is_rebuilt_after_the_cloud_has_lost_everything() {
    with_cluster(|cluster| {
        cluster.install(kerf())?;
        let mut bed = Bed::on(cluster)?;
        use_small_nodes(&bed)?;
        let mut replicas = Replicas::start(&bed)?;
        bed.scale(12)?;
        replicas.converge(&bed, 12)?;

        // The instances, launch templates and instance profile are gone, and so are the kubelets.
        begin_launches(&bed, 24)?;
        bed.sandbox.restart(kerf(), cluster, &["--boot-delay=1s"])?;
        let lost = cluster.list(CLAIMS)?;
        // As the cloud controller would.
        cluster.kubectl(&["delete", "nodes", "--all", "--wait=false"])?;
        // kerf doubts for two minutes that a new instance is gone, which is longer than one wait lasts.
        let leaving = || anyhow::Ok(cluster.list(NODES)?.into_iter().filter(is_deleting));
        wait_until("the Nodes to fall silent", || Ok(leaving()?.all(|node| !holds(&node, "Ready"))))?;
        wait_until("the Nodes to go", || Ok(leaving()?.count() == 0))?;
        // No Node will come for these, and their claims would wait a quarter of an hour for one.
        for claim in lost.iter().filter(|claim| holds(claim, "Launched")) {
            let name = text(&claim["metadata"]["name"]);
            cluster.kubectl(&["delete", "nodeclaim", name, "--wait=false", "--ignore-not-found"])?;
        }
        replicas.converge(&bed, 24)
    });
}
