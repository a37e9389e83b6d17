//! A Node's life: registration, heartbeats, shutdown, and the cloud controller's clean-up.

use std::convert::Infallible;
use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::Node;
use kube::api::{DeleteParams, Patch, PatchParams, PostParams, Preconditions};
use kube::{Api, Client, ResourceExt};
use serde_json::json;
use tokio::sync::watch;
use tokio::time::sleep;

use super::views::View;
use super::{RETRY_DELAY, done_if_gone, now_in_seconds};

/// A kubelet's defaults.
const LEASE_DURATION_SECONDS: u32 = 40;
const LEASE_PERIOD: Duration = Duration::from_secs(10);

/// Creates the Node and returns it as stored. Like a kubelet, this never happens a second time: a Node
/// that is deleted while its machine runs stays deleted.
pub async fn register(client: &Client, node: &Node) -> Node {
    let (nodes, name) = (Api::<Node>::all(client.clone()), node.name_any());
    loop {
        match nodes.create(&PostParams::default(), node).await {
            Ok(stored) => return stored,
            Err(error) => match own_node(&nodes, node).await {
                Ok(Some(stored)) => return stored,
                _ => tracing::warn!(node = name, %error, "cannot register the Node"),
            },
        }
        sleep(RETRY_DELAY).await;
    }
}

/// The stored Node of this name, unless it belongs to another machine.
async fn own_node(nodes: &Api<Node>, node: &Node) -> kube::Result<Option<Node>> {
    let provider_id = |node: &Node| node.spec.as_ref().and_then(|spec| spec.provider_id.clone());
    Ok(nodes.get_opt(&node.name_any()).await?.filter(|stored| provider_id(stored) == provider_id(node)))
}

/// Keeps a registered Node ready. The lease does that alone, so status is written only when it is wrong.
pub async fn heartbeat(client: &Client, node: &Node, view: watch::Receiver<View>) -> Infallible {
    let mut current = Some(std::sync::Arc::new(node.clone()));
    loop {
        if let Some(seen) = current.as_ref().filter(|seen| seen.uid() == node.uid()) {
            let beat = async {
                renew_lease(client, node).await?;
                if is_ready(seen) { Ok(()) } else { report(client, node, true).await }
            };
            if let Err(error) = beat.await {
                tracing::warn!(node = node.name_any(), %error, "heartbeat failed");
                sleep(RETRY_DELAY).await;
                continue;
            }
        }
        sleep(LEASE_PERIOD).await;
        current = view.borrow().node.clone();
    }
}

fn is_ready(node: &Node) -> bool {
    let mut conditions = node.status.iter().flat_map(|status| status.conditions.iter().flatten());
    conditions.any(|condition| condition.type_ == "Ready" && condition.status == "True")
}

async fn renew_lease(client: &Client, node: &Node) -> kube::Result<()> {
    let name = node.name_any();
    let lease = json!({
        "apiVersion": "coordination.k8s.io/v1",
        "kind": "Lease",
        "metadata": {
            "name": name,
            "ownerReferences": [{"apiVersion": "v1", "kind": "Node", "name": name, "uid": node.uid()}],
        },
        "spec": {
            "holderIdentity": name,
            "leaseDurationSeconds": LEASE_DURATION_SECONDS,
            "renewTime": format!("{:.6}", Timestamp::now()),
        },
    });
    let leases = Api::<Lease>::namespaced(client.clone(), "kube-node-lease");
    leases.patch(&name, &PatchParams::apply("kubelet").force(), &Patch::Apply(lease)).await.map(drop)
}

async fn report(client: &Client, node: &Node, ready: bool) -> kube::Result<()> {
    let now = now_in_seconds();
    let condition = |kind, status, reason, message| {
        json!({"type": kind, "status": status, "reason": reason, "message": message,
               "lastHeartbeatTime": now, "lastTransitionTime": now})
    };
    let conditions = if ready {
        vec![
            condition("MemoryPressure", "False", "KubeletHasSufficientMemory", ""),
            condition("DiskPressure", "False", "KubeletHasNoDiskPressure", ""),
            condition("PIDPressure", "False", "KubeletHasSufficientPID", ""),
            condition("Ready", "True", "KubeletReady", "kubelet is posting ready status"),
        ]
    } else {
        vec![condition("Ready", "False", "KubeletNotReady", "node is shutting down")]
    };
    let patch =
        Patch::Strategic(json!({"metadata": {"uid": node.uid()}, "status": {"conditions": conditions}}));
    let nodes = Api::<Node>::all(client.clone());
    done_if_gone(nodes.patch_status(&node.name_any(), &PatchParams::default(), &patch).await)
}

/// A kubelet's last word in a graceful shutdown. It gets one try, since the machine is going regardless.
pub async fn report_shutdown(client: &Client, node: &Node) {
    if let Err(error) = report(client, node, false).await {
        tracing::warn!(node = node.name_any(), %error, "cannot report the shutdown");
    }
}

/// Deletes the Node of a terminated instance, as the cloud controller does. Finalizers still apply.
pub async fn delete(client: &Client, node: &Node) {
    let nodes = Api::<Node>::all(client.clone());
    let attempt = async || match own_node(&nodes, node).await? {
        Some(stored) => {
            let preconditions = Preconditions { uid: stored.uid(), resource_version: None };
            let params = DeleteParams::default().preconditions(preconditions);
            done_if_gone(nodes.delete(&stored.name_any(), &params).await)
        }
        None => Ok(()),
    };
    while let Err(error) = attempt().await {
        tracing::warn!(node = node.name_any(), %error, "cannot delete the Node");
        sleep(RETRY_DELAY).await;
    }
}
