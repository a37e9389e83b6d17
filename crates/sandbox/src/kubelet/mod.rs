//! Simulated kubelets: one task for each machine that the account boots, on a real API server.

mod admission;
mod node;
mod pods;
mod views;

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Node, Pod};
use kerf_fake_aws::{MachineEvent, SharedAccount};
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, Client, ResourceExt};
use tokio::sync::watch;
use tokio::task::JoinSet;

use self::pods::{Pods, Runtime};
use self::views::{View, Views};

const RETRY_DELAY: Duration = Duration::from_secs(1);
/// How often the account is asked what its machines have done.
const TICK: Duration = Duration::from_millis(50);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Power {
    On,
    ShuttingDown,
    Off,
}

/// Runs the kubelets of `account`'s machines, and touches no other Node or pod. Dropping the future stops them.
pub async fn run(client: Client, account: SharedAccount) -> Infallible {
    let bound = watcher::Config::default().fields("spec.nodeName!=");
    let mut pods = pin!(watcher(Api::<Pod>::all(client.clone()), bound).default_backoff());
    let mut nodes =
        pin!(watcher(Api::<Node>::all(client.clone()), watcher::Config::default()).default_backoff());
    let mut tick = tokio::time::interval(TICK);

    let runtime = Arc::new(Runtime::new(client.clone()));
    let mut views = Views::default();
    let mut switches = BTreeMap::new();
    let mut machines = JoinSet::new();
    loop {
        tokio::select! {
            Some(event) = pods.next() => match event {
                Ok(event) => views.handle_pod(event),
                Err(error) => tracing::warn!(%error, "cannot watch pods"),
            },
            Some(event) = nodes.next() => match event {
                Ok(event) => views.handle_node(event),
                Err(error) => tracing::warn!(%error, "cannot watch Nodes"),
            },
            Some(result) = machines.join_next() => if let Err(error) = result {
                tracing::error!(%error, "a kubelet failed");
            },
            _ = tick.tick() => {
                let events = account.lock().poll_machines(Timestamp::now());
                for event in events {
                    match event {
                        MachineEvent::Booted { instance_id, node: Ok(node) } => {
                            tracing::info!(instance = instance_id, node = node.name_any(), "instance booted");
                            let (switch, power) = watch::channel(Power::On);
                            let view = views.subscribe(&node.name_any());
                            machines.spawn(run_machine(client.clone(), runtime.clone(), *node, view, power));
                            switches.insert(instance_id, switch);
                        }
                        MachineEvent::Booted { instance_id, node: Err(error) } => {
                            tracing::warn!(instance = instance_id, "instance booted but cannot join: {error}");
                        }
                        MachineEvent::ShuttingDown { instance_id, .. } => {
                            if let Some(switch) = switches.get(&instance_id) {
                                switch.send_replace(Power::ShuttingDown);
                            }
                        }
                        MachineEvent::Terminated { instance_id, .. } => {
                            tracing::info!(instance = instance_id, "instance terminated");
                            if let Some(switch) = switches.remove(&instance_id) {
                                switch.send_replace(Power::Off);
                            }
                        }
                        MachineEvent::Launched { .. } => {}
                    }
                }
            }
        }
    }
}

async fn run_machine(
    client: Client,
    runtime: Arc<Runtime>,
    node: Node,
    view: watch::Receiver<View>,
    mut power: watch::Receiver<Power>,
) {
    let mut registered = None;
    let kubelet = async {
        let node = &*registered.insert(node::register(&client, &node).await);
        tokio::join!(node::heartbeat(&client, node, view.clone()), Pods::new(&runtime, node).run(view))
    };
    tokio::select! {
        _ = kubelet => {}
        () = reaches(&mut power, |power| power != Power::On) => {}
    }
    if let Some(node) = &registered {
        node::report_shutdown(&client, node).await;
    }
    reaches(&mut power, |power| power == Power::Off).await;
    node::delete(&client, &node).await;
}

async fn reaches(power: &mut watch::Receiver<Power>, wanted: impl Fn(Power) -> bool) {
    // A switch that vanishes early means that the sandbox is stopping, which must not delete any Node.
    if power.wait_for(|power| wanted(*power)).await.is_err() {
        std::future::pending().await
    }
}

/// Takes a write to an object that has gone, or whose name has passed to another UID, as needless.
fn done_if_gone<T>(result: kube::Result<T>) -> kube::Result<()> {
    match result {
        Err(kube::Error::Api(status))
            if status.is_not_found()
                || status.message.contains("UID")
                || status.message.contains("metadata.uid") =>
        {
            Ok(())
        }
        other => other.map(drop),
    }
}

fn now_in_seconds() -> String {
    format!("{:.0}", Timestamp::now())
}
