//! What all workloads share: their spec, their revisions, and when their controller runs.

use std::collections::{BTreeMap, BTreeSet};

use kerf_api::objects::IntOrPercent;
use kerf_model::{Labels, PodShape, Requirement, Requirements, SmolStr};
use serde::Deserialize;
use serde_json::{Map, Value};

use super::lookalikes::{asks_the_same, was_resized};
use super::pods::Draft;
use super::store::{items, text};
use super::{Cluster, Happening, Key, Work};
use crate::scheduler::PodId;

/// Several times what Kubernetes supports in one cluster. More is a slip that would exhaust memory.
const MOST_REPLICAS: u64 = 1_000_000;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Family {
    Deployment,
    ReplicaSet,
    StatefulSet,
    DaemonSet,
    /// Its pods run for ever.
    Job,
}

/// The fields of all five kinds that bear on which pods exist.
#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Spec {
    replicas: Option<u32>,
    parallelism: Option<u32>,
    completions: Option<u32>,
    suspend: Option<bool>,
    selector: Option<LabelSelector>,
    #[serde(alias = "updateStrategy")]
    pub strategy: Option<Strategy>,
    pub pod_management_policy: Option<SmolStr>,
    pub ordinals: Option<Ordinals>,
    pub volume_claim_templates: Option<Vec<Value>>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Strategy {
    #[serde(rename = "type")]
    pub type_: Option<SmolStr>,
    pub rolling_update: Option<RollingUpdate>,
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct RollingUpdate {
    pub max_surge: Option<IntOrPercent>,
    pub max_unavailable: Option<IntOrPercent>,
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(default)]
pub(super) struct Ordinals {
    pub start: u32,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct LabelSelector {
    match_labels: Option<Labels>,
    match_expressions: Option<Vec<Expression>>,
}

#[derive(Clone, Deserialize)]
struct Expression {
    key: SmolStr,
    operator: SmolStr,
    values: Option<Vec<SmolStr>>,
}

/// One version of the pod template. For a Deployment it stands for a ReplicaSet.
pub(super) struct Revision {
    pub name: SmolStr,
    pub template: Value,
    /// Fields of a pod's spec, as admission leaves them, that replace the template's.
    pub admitted: Map<String, Value>,
    pub desired: u32,
    /// Kept until something that admission reads may have changed.
    pub draft: Option<Draft>,
}

pub(super) struct Workload {
    pub family: Family,
    pub spec: Spec,
    pub replicas: u32,
    pub uid: SmolStr,
    pub selector: Requirements,
    /// Oldest first. The last is the current one.
    pub revisions: Vec<Revision>,
    pub pods: BTreeSet<PodId>,
    /// How many of them are ready and not on their way out.
    pub serving: usize,
    /// A DaemonSet's pods, by node.
    pub pinned: BTreeMap<SmolStr, PodId>,
    pub next_index: u64,
}

impl Workload {
    /// How many pods a budget expects of it.
    pub fn scale(&self) -> u32 {
        if self.family == Family::DaemonSet { self.pods.len() as u32 } else { self.replicas }
    }

    pub fn strategy_is(&self, name: &str) -> bool {
        self.spec.strategy.as_ref().and_then(|strategy| strategy.type_.as_deref()) == Some(name)
    }

    pub fn current(&self) -> usize {
        self.revisions.len() - 1
    }

    /// Says whether what admission had added to its pods is lost.
    fn set_template(&mut self, template: &Value) -> bool {
        let mut is_lost = false;
        let known = self.revisions.iter().position(|revision| revision.template == *template);
        let revision = known.map(|index| self.revisions.remove(index)).unwrap_or_else(|| {
            let labels = Labels::from([(SmolStr::default(), template.to_string().into())]);
            let mut name = PodShape { labels, ..PodShape::default() }.digest().to_string();
            name.truncate(10);
            // Admission would do the same again to pods that ask for the same.
            let last = self.revisions.last();
            let same = last.filter(|last| asks_the_same(&last.template["spec"], &template["spec"]));
            let admitted = same.map(|last| last.admitted.clone()).unwrap_or_default();
            is_lost = same.is_none()
                && last.is_some_and(|last| was_resized(&last.template["spec"], &last.admitted));
            Revision { name: name.into(), template: template.clone(), admitted, desired: 0, draft: None }
        });
        self.revisions.push(revision);
        // Of the others, only a Deployment ever makes pods from an older template.
        if self.family != Family::Deployment {
            self.revisions.drain(..self.current());
        }
        is_lost
    }
}

fn wanted_replicas(family: Family, spec: &Spec, status: &Value) -> u32 {
    if family != Family::Job {
        return spec.replicas.unwrap_or(1);
    }
    let ends = |condition: &Value| {
        ["Complete", "Failed"].contains(&text(&condition["type"])) && condition["status"] == "True"
    };
    if spec.suspend == Some(true) || items(&status["conditions"]).iter().any(ends) {
        return 0;
    }
    let succeeded = status["succeeded"].as_u64().and_then(|count| count.try_into().ok()).unwrap_or(0);
    let left = spec.completions.map_or(u32::MAX, |completions| completions.saturating_sub(succeeded));
    spec.parallelism.unwrap_or(1).min(left)
}

fn read_selector(selector: &LabelSelector) -> Result<Requirements, String> {
    let mut requirements = selector.match_labels.as_ref().map(Requirements::from_labels).unwrap_or_default();
    for Expression { key, operator, values } in selector.match_expressions.iter().flatten() {
        let read = operator
            .parse()
            .and_then(|operator| Requirement::new(operator, values.iter().flatten().cloned()));
        requirements.add(key.clone(), read.map_err(|error| format!("spec.selector: {error}"))?);
    }
    Ok(requirements)
}

impl Cluster {
    /// Takes note of an object that is being stored, if it is a workload.
    pub(super) fn read_workload(&mut self, key: &Key, json: &Value) -> Result<(), String> {
        let family = match key.kind.as_str() {
            "Deployment" => Family::Deployment,
            "ReplicaSet" => Family::ReplicaSet,
            "StatefulSet" => Family::StatefulSet,
            "DaemonSet" => Family::DaemonSet,
            "Job" => Family::Job,
            _ => return Ok(()),
        };
        let spec: Spec = serde_path_to_error::deserialize(&json["spec"])
            .map_err(|error| format!("spec.{}: {}", error.path(), error.inner()))?;
        let template = &json["spec"]["template"];
        if items(&template["spec"]["containers"]).is_empty() {
            return Err("spec.template.spec.containers: a pod needs at least one".into());
        }
        let replicas = wanted_replicas(family, &spec, &json["status"]);
        let before = self.workloads.get(key).map_or(0, |workload| workload.replicas);
        let total = self.replicas - u64::from(before) + u64::from(replicas);
        if total > MOST_REPLICAS {
            return Err(format!(
                "spec.replicas: {replicas} makes {total} pods in all, more than the {MOST_REPLICAS} that can be simulated"
            ));
        }
        let selector = match &spec.selector {
            Some(selector) => read_selector(selector)?,
            None => Requirements::from_labels(
                &Labels::deserialize(&template["metadata"]["labels"]).unwrap_or_default(),
            ),
        };

        self.replicas = total;
        let workload = self.workloads.entry(key.clone()).or_insert_with(|| Workload {
            family,
            spec: Spec::default(),
            replicas,
            uid: text(&json["metadata"]["uid"]).into(),
            selector: Requirements::default(),
            revisions: Vec::new(),
            pods: BTreeSet::new(),
            serving: 0,
            pinned: BTreeMap::new(),
            next_index: 0,
        });
        (workload.spec, workload.replicas, workload.selector) = (spec, replicas, selector);
        if workload.set_template(template) {
            self.assumed.insert(format!(
                "that the new pods of {key} are as its template says, though today's have other containers or requests"
            ));
        }
        self.work.insert(Work::Workload(key.clone()));
        Ok(())
    }

    pub(super) fn remove_workload(&mut self, key: &Key) {
        let Some(workload) = self.workloads.remove(key) else { return };
        self.replicas -= u64::from(workload.replicas);
        for id in workload.pods {
            // So that a new workload of the same name does not take them for its own.
            self.pods.entries.entry(id).and_modify(|entry| entry.lineage = None);
            self.delete_pod(id, None);
        }
    }

    pub(super) fn sync_workload(&mut self, key: &Key) {
        let result = match self.workloads.get(key).map(|workload| workload.family) {
            Some(Family::Deployment) => self.sync_deployment(key),
            Some(Family::ReplicaSet | Family::Job) => self.sync_replica_set(key),
            Some(Family::StatefulSet) => self.sync_stateful_set(key),
            Some(Family::DaemonSet) => self.sync_daemon_set(key),
            None => Ok(()),
        };
        self.note_failure(key, result);
    }

    pub(super) fn note_failure(&mut self, key: &Key, result: Result<(), String>) {
        self.happenings
            .extend(result.err().map(|why| Happening::CannotCreate { workload: key.to_string(), why }));
    }

    /// One of its pods is going.
    pub(super) fn tell_workload(&mut self, id: PodId) {
        self.replace_stray(id);
        self.work.extend(
            self.pods
                .entries
                .get(&id)
                .and_then(|entry| entry.lineage.clone())
                .map(|lineage| lineage.pinned.map_or(Work::Workload(lineage.workload), Work::Daemons)),
        );
    }

    /// One of its pods is ready, or gone at last. Most workloads do not wait for either.
    pub(super) fn tell_waiting_workload(&mut self, id: PodId) {
        let workload = self
            .pods
            .entries
            .get(&id)
            .and_then(|entry| self.workloads.get(&entry.lineage.as_ref()?.workload));
        if workload
            .is_some_and(|workload| workload.family == Family::StatefulSet || workload.revisions.len() > 1)
        {
            self.tell_workload(id);
        }
    }
}
