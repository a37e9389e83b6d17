//! The pods of one node: admitted or refused, started, and stopped when they are deleted.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::net::Ipv4Addr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::{Container, Node, Pod, PodSpec};
use kube::api::{DeleteParams, Patch, PatchParams, Preconditions};
use kube::{Api, Client, ResourceExt};
use serde_json::{Value, json};
use tokio::sync::{Semaphore, watch};

use super::admission::{Rejection, admit, is_sidecar};
use super::views::View;
use super::{RETRY_DELAY, done_if_gone, now_in_seconds};

/// The label by which tests written for KWOK's simulated nodes say that a pod's readiness probe fails.
const UNHEALTHY: (&str, &str) = ("kwok.x-k8s.io/stage", "unhealthy");

/// What the pods of all nodes share.
pub struct Runtime {
    client: Client,
    /// Each request in flight takes a connection. Heartbeats do not queue here.
    writes: Semaphore,
    addresses_given: AtomicU32,
}

impl Runtime {
    pub fn new(client: Client) -> Self {
        Self { client, writes: Semaphore::new(32), addresses_given: AtomicU32::new(0) }
    }

    /// Endpoints refuse loopback, so addresses come from the benchmarking range. Nothing dials them.
    fn next_address(&self) -> Ipv4Addr {
        let offset = 1 + self.addresses_given.fetch_add(1, Ordering::Relaxed) % ((1 << 17) - 2);
        Ipv4Addr::from_bits(Ipv4Addr::new(198, 18, 0, 0).to_bits() + offset)
    }

    fn api(&self, pod: &Pod) -> Api<Pod> {
        Api::namespaced(self.client.clone(), &pod.namespace().unwrap_or_default())
    }

    async fn write_status(&self, pod: &Pod, status: Value) -> kube::Result<()> {
        let _turn = self.writes.acquire().await;
        let patch = Patch::Strategic(json!({"metadata": {"uid": pod.uid()}, "status": status}));
        done_if_gone(self.api(pod).patch_status(&pod.name_any(), &PatchParams::default(), &patch).await)
    }

    async fn finish_deletion(&self, pod: &Pod) -> kube::Result<()> {
        // A finalizer keeps the object, which must then stop counting against the node.
        if !pod.finalizers().is_empty() && !has_ended(pod) {
            self.write_status(pod, json!({"phase": "Failed", "conditions": readiness(false, false)})).await?;
        }
        let _turn = self.writes.acquire().await;
        let preconditions = Preconditions { uid: pod.uid(), resource_version: None };
        let params = DeleteParams::default().grace_period(0).preconditions(preconditions);
        done_if_gone(self.api(pod).delete(&pod.name_any(), &params).await)
    }
}

/// What the kubelet remembers of a pod, since the watch lags behind its own writes.
#[derive(Default)]
struct Record {
    admission: Option<Result<Ipv4Addr, Rejection>>,
    /// The version of the pod that the last status write answered.
    answered_version: Option<String>,
    stopping_since: Option<Timestamp>,
    deleted: bool,
}

pub struct Pods<'a> {
    runtime: &'a Runtime,
    registered: &'a Node,
    records: BTreeMap<String, Record>,
}

impl<'a> Pods<'a> {
    pub fn new(runtime: &'a Runtime, registered: &'a Node) -> Self {
        Self { runtime, registered, records: BTreeMap::new() }
    }

    pub async fn run(mut self, mut views: watch::Receiver<View>) -> Infallible {
        loop {
            let view = views.borrow_and_update().clone();
            let wake = self.sync(&view).await;
            let timer = async {
                let wait = Timestamp::now().duration_until(wake?).max(SignedDuration::ZERO);
                tokio::time::sleep(wait.unsigned_abs()).await;
                Some(())
            };
            tokio::select! {
                Ok(()) = views.changed() => {}
                Some(()) = timer => {}
                else => std::future::pending().await,
            }
        }
    }

    /// Brings every pod one step on, and returns when to look again.
    async fn sync(&mut self, view: &View) -> Option<Timestamp> {
        self.records.retain(|uid, _| view.pods.contains_key(uid));
        let mut pods: Vec<_> = view.pods.iter().collect();
        pods.sort_by_key(|(_, pod)| pod.metadata.creation_timestamp.as_ref().map(|time| time.0));

        let mut wake = None;
        for (uid, pod) in pods {
            let step = match &pod.metadata.deletion_timestamp {
                Some(deadline) => self.stop(uid, pod, deadline.0).await,
                None if has_ended(pod) => Ok(None),
                None => self.start(uid, pod, view).await.map(|()| None),
            };
            let again = step.unwrap_or_else(|error| {
                tracing::warn!(namespace = pod.namespace(), pod = pod.name_any(), %error, "cannot update the pod");
                Some(Timestamp::now() + RETRY_DELAY)
            });
            wake = wake.into_iter().chain(again).min();
        }
        wake
    }

    async fn start(&mut self, uid: &str, pod: &Pod, view: &View) -> kube::Result<()> {
        let Some(spec) = &pod.spec else { return Ok(()) };
        let mut record = self.records.remove(uid).unwrap_or_default();
        let result = async {
            let admission = match &record.admission {
                Some(admission) => admission,
                None => record.admission.insert(self.decide(pod, spec, view).await?),
            };
            if record.answered_version == pod.resource_version() {
                return Ok(());
            }
            let healthy = pod.labels().get(UNHEALTHY.0).is_none_or(|stage| stage != UNHEALTHY.1);
            let ready = healthy && gates_are_open(pod);
            let status = match admission {
                Ok(_) if phase(pod) == "Running" && has_condition(pod, "Ready") == ready => return Ok(()),
                Ok(_) if phase(pod) == "Running" => json!({"conditions": readiness(healthy, ready)}),
                Ok(address) => running_status(spec, *address, healthy, ready),
                Err(Rejection { reason, message }) => {
                    json!({"phase": "Failed", "reason": reason, "message": format!("Pod was rejected: {message}")})
                }
            };
            self.runtime.write_status(pod, status).await?;
            record.answered_version = pod.resource_version();
            Ok(())
        }
        .await;
        self.records.insert(uid.to_owned(), record);
        result
    }

    async fn decide(
        &self,
        pod: &Pod,
        spec: &PodSpec,
        view: &View,
    ) -> kube::Result<Result<Ipv4Addr, Rejection>> {
        let holds_room = |(uid, pod): &(&String, &Arc<Pod>)| {
            let record = self.records.get(*uid);
            !has_ended(pod)
                && record.is_some_and(|record| matches!(record.admission, Some(Ok(_))) && !record.deleted)
        };
        let running: Vec<_> =
            view.pods.iter().filter(holds_room).filter_map(|(_, pod)| pod.spec.as_ref()).collect();
        let mut verdict = admit(spec, view.node.as_deref().unwrap_or(self.registered), &running);
        if verdict.is_err() {
            // The scheduler may have seen a label or a lifted taint that our watch has yet to bring.
            let nodes = Api::<Node>::all(self.runtime.client.clone());
            if let Some(node) = nodes.get_opt(&self.registered.name_any()).await? {
                verdict = admit(spec, &node, &running);
            }
        }
        if let Err(Rejection { message, .. }) = &verdict {
            tracing::warn!(namespace = pod.namespace(), pod = pod.name_any(), "pod rejected: {message}");
        }
        Ok(verdict.map(|()| self.runtime.next_address()))
    }

    async fn stop(&mut self, uid: &str, pod: &Pod, deadline: Timestamp) -> kube::Result<Option<Timestamp>> {
        let record = self.records.entry(uid.to_owned()).or_default();
        if record.deleted {
            return Ok(None);
        }
        let now = Timestamp::now();
        let since = *record.stopping_since.get_or_insert(now);
        let has_containers = matches!(record.admission, Some(Ok(_))) && !has_ended(pod);
        let hook = pod.spec.as_ref().filter(|_| has_containers).map_or(SignedDuration::ZERO, pre_stop_sleep);
        let stopped = since.checked_add(hook).map_or(deadline, |end| end.min(deadline));
        if now < stopped {
            return Ok(Some(stopped));
        }
        self.runtime.finish_deletion(pod).await?;
        record.deleted = true;
        Ok(None)
    }
}

fn phase(pod: &Pod) -> &str {
    pod.status.as_ref().and_then(|status| status.phase.as_deref()).unwrap_or("Pending")
}

fn has_ended(pod: &Pod) -> bool {
    matches!(phase(pod), "Succeeded" | "Failed")
}

fn has_condition(pod: &Pod, kind: &str) -> bool {
    let mut conditions = pod.status.iter().flat_map(|status| status.conditions.iter().flatten());
    conditions.any(|condition| condition.type_ == kind && condition.status == "True")
}

fn gates_are_open(pod: &Pod) -> bool {
    let mut gates = pod.spec.iter().flat_map(|spec| spec.readiness_gates.iter().flatten());
    gates.all(|gate| has_condition(pod, &gate.condition_type))
}

fn condition(kind: &str, holds: bool) -> Value {
    json!({"type": kind, "status": if holds { "True" } else { "False" }, "lastTransitionTime": now_in_seconds()})
}

fn readiness(containers_ready: bool, ready: bool) -> Vec<Value> {
    vec![condition("ContainersReady", containers_ready), condition("Ready", ready)]
}

fn running_status(spec: &PodSpec, address: Ipv4Addr, healthy: bool, ready: bool) -> Value {
    let now = now_in_seconds();
    let status = |container: &Container, running: bool| {
        let state = if running {
            json!({"running": {"startedAt": now}})
        } else {
            json!({"terminated": {"exitCode": 0, "reason": "Completed", "startedAt": now, "finishedAt": now}})
        };
        json!({"name": container.name, "image": container.image, "imageID": "", "ready": healthy,
               "started": running, "restartCount": 0, "state": state})
    };
    let init: Vec<_> = spec.init_containers.iter().flatten().map(|c| status(c, is_sidecar(c))).collect();
    let containers: Vec<_> = spec.containers.iter().map(|container| status(container, true)).collect();
    let mut conditions = vec![condition("PodReadyToStartContainers", true), condition("Initialized", true)];
    conditions.extend(readiness(healthy, ready));
    json!({
        "phase": "Running", "startTime": now, "podIP": address, "podIPs": [{"ip": address}],
        "conditions": conditions, "initContainerStatuses": init, "containerStatuses": containers,
    })
}

/// The longest of the containers' preStop sleeps, which run side by side.
fn pre_stop_sleep(spec: &PodSpec) -> SignedDuration {
    let seconds = |container: &Container| {
        let hook = container.lifecycle.as_ref()?.pre_stop.as_ref()?;
        if let Some(sleep) = &hook.sleep {
            return Some(sleep.seconds);
        }
        // Before the `sleep` action existed this was written as a command, with or without a shell.
        let command = hook.exec.as_ref()?.command.as_ref()?.join(" ");
        let mut words = command.split([' ', ';', '&', '\n']).filter(|word| !word.is_empty());
        words.find(|word| word.rsplit('/').next() == Some("sleep"))?;
        words.next()?.trim_end_matches('s').parse().ok()
    };
    let containers = spec.containers.iter().chain(spec.init_containers.iter().flatten());
    SignedDuration::from_secs(containers.filter_map(seconds).max().unwrap_or(0))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_longest_pre_stop_sleep_delays_a_deletion() {
        let sleep = |hooks: &[Value]| {
            let containers: Vec<_> =
                hooks.iter().map(|hook| json!({"name": "c", "lifecycle": {"preStop": hook}})).collect();
            pre_stop_sleep(&serde_json::from_value(json!({"containers": containers})).unwrap()).as_secs()
        };
        let exec = |command: &[&str]| json!({"exec": {"command": command}});
        assert_eq!(sleep(&[json!({"sleep": {"seconds": 7}}), exec(&["/bin/sleep", "5"])]), 7);
        assert_eq!(sleep(&[exec(&["sh", "-c", "sleep 20; nginx -s quit"])]), 20);
        assert_eq!(sleep(&[exec(&["nginx", "-s", "quit"])]), 0);
    }
}
