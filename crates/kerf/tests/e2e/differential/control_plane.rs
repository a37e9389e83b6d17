//! The one API server and scheduler that serve every case.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use kerf_api::objects::Kind;
use kerf_testbed::Cluster;
use serde_json::{Value, json};

use super::nodes::name;
use super::pods::FIXTURES;
use crate::bed::{items, kerf, text};

/// A tainted Node that is always there, and in no domain, since it has no topology label.
const BEACON: &str = "beacon";
/// What a case is made of.
pub const KINDS: [Kind; 7] = [
    Kind::Pod,
    Kind::Node,
    Kind::CsiNode,
    Kind::DaemonSet,
    Kind::PersistentVolumeClaim,
    Kind::PersistentVolume,
    Kind::NodePool,
];

/// The test bed's own waits look too seldom for a case that takes under a second.
const INTERVAL: Duration = Duration::from_millis(10);
const PATIENCE: Duration = Duration::from_secs(60);

pub struct ControlPlane<'a> {
    cluster: &'a Cluster,
    signals: Cell<u32>,
    /// The collections that have something to clear, by kind and namespace.
    used: RefCell<BTreeSet<(Kind, String)>>,
}

/// What kube-scheduler has said about a pod as it is now.
pub enum Verdict {
    Bound { node: String },
    Pending { message: String },
}

impl<'a> ControlPlane<'a> {
    pub fn prepare(cluster: &'a Cluster) -> Result<Self> {
        cluster.install_with_stock_rights(kerf())?;
        cluster.apply(FIXTURES)?;
        let plane = Self { cluster, signals: Cell::new(0), used: RefCell::default() };
        plane.create(&json!({
            "kind": "Node",
            "metadata": {"name": BEACON},
            "spec": {"taints": [{"key": BEACON, "effect": "NoSchedule"}]},
            "status": {"capacity": {"pods": "100"}},
        }))?;
        plane.catch_up()?;
        Ok(plane)
    }

    /// Returns the object as it was stored.
    pub fn create(&self, object: &Value) -> Result<Value> {
        let mut object = object.clone();
        let kind = kind(&object)?;
        object["apiVersion"] = kind.api_version().into();
        self.used.borrow_mut().insert((kind, text(&object["metadata"]["namespace"]).to_owned()));
        self.cluster.send("POST", &collection_of(&object)?, &object).with_context(|| object.to_string())
    }

    pub fn patch(&self, object: &Value, patch: &Value) -> Result<Value> {
        self.cluster.send("PATCH", &path(object)?, patch)
    }

    pub fn delete(&self, object: &Value) -> Result<()> {
        self.cluster.send("DELETE", &path(object)?, &json!({"gracePeriodSeconds": 0})).map(drop)
    }

    /// Returns false if the pod is bound.
    pub fn delete_if_pending(&self, pod: &Value) -> Result<bool> {
        let selector = format!("metadata.name%3D{},spec.nodeName%3D", name(pod));
        let path = format!("{}?fieldSelector={selector}", collection_of(pod)?);
        let deleted = self.cluster.send("DELETE", &path, &json!({"gracePeriodSeconds": 0}))?;
        Ok(!items(&deleted["items"]).is_empty())
    }

    /// Without the beacon and its pods.
    pub fn list(&self, kind: Kind) -> Result<Vec<Value>> {
        let mut objects = self.cluster.list(&collection(kind, ""))?;
        objects.retain(|object| !name(object).starts_with(BEACON));
        Ok(objects)
    }

    /// Deletes all but the beacon.
    pub fn clear(&self) -> Result<()> {
        for (kind, namespace) in self.used.take() {
            let path = format!("{}?fieldSelector=metadata.name!%3D{BEACON}", collection(kind, &namespace));
            self.cluster.send("DELETE", &path, &json!({"gracePeriodSeconds": 0}))?;
        }
        Ok(())
    }

    /// Returns once the scheduler knows of every write to a Node or a pod so far. Each kind reaches
    /// it in order, so it is enough that it binds a new pod which needs a new label of the beacon.
    pub fn catch_up(&self) -> Result<()> {
        self.signals.set(self.signals.get() + 1);
        let signal = json!({BEACON: self.signals.get().to_string()});
        self.cluster.send("PATCH", "/api/v1/nodes/beacon", &json!({"metadata": {"labels": signal}}))?;
        let probe = path(&self.create(&json!({
            "kind": "Pod",
            "metadata": {"namespace": "kube-system", "name": format!("{BEACON}-{}", self.signals.get())},
            "spec": {
                "containers": [{"name": "main", "image": "i"}],
                "nodeSelector": signal,
                "tolerations": [{"key": BEACON, "operator": "Exists"}],
            },
        }))?)?;
        poll("the scheduler to catch up", || {
            Ok(self.cluster.get(&probe)?["spec"]["nodeName"].as_str().map(drop))
        })
    }

    /// Waits for a verdict on each of the pods that is no older than the last change to its spec.
    pub fn verdicts(&self, pods: &[&Value]) -> Result<Vec<Verdict>> {
        let judge = |pod| {
            let path = path(pod)?;
            poll(&format!("a verdict on {path}"), || Ok(verdict(&self.cluster.get(&path)?)))
        };
        pods.iter().copied().map(judge).collect()
    }
}

fn verdict(pod: &Value) -> Option<Verdict> {
    if let Some(node) = pod["spec"]["nodeName"].as_str() {
        return Some(Verdict::Bound { node: node.to_owned() });
    }
    let is_fresh = |condition: &&Value| {
        condition["reason"] == "Unschedulable"
            && condition["observedGeneration"] == pod["metadata"]["generation"]
    };
    let condition = items(&pod["status"]["conditions"]).iter().find(is_fresh)?;
    Some(Verdict::Pending { message: text(&condition["message"]).to_owned() })
}

fn poll<T>(what: &str, mut look: impl FnMut() -> Result<Option<T>>) -> Result<T> {
    let deadline = Instant::now() + PATIENCE;
    loop {
        if let Some(found) = look()? {
            return Ok(found);
        }
        ensure!(Instant::now() < deadline, "gave up after {PATIENCE:?} of waiting for {what}");
        thread::sleep(INTERVAL);
    }
}

fn kind(object: &Value) -> Result<Kind> {
    KINDS.into_iter().find(|kind| object["kind"] == kind.as_str()).context("an object is of no known kind")
}

fn collection(kind: Kind, namespace: &str) -> String {
    let root = if kind.group().is_empty() { "api" } else { "apis" };
    let scope = if namespace.is_empty() { String::new() } else { format!("/namespaces/{namespace}") };
    format!("/{root}/{}{scope}/{}", kind.api_version(), kind.plural())
}

fn collection_of(object: &Value) -> Result<String> {
    Ok(collection(kind(object)?, text(&object["metadata"]["namespace"])))
}

fn path(object: &Value) -> Result<String> {
    Ok(format!("{}/{}", collection_of(object)?, name(object)))
}
