//! The API server's handling of pods.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use kerf_api::names::annotation;
use kerf_api::objects::{DoNotDisrupt, Kind, Object, Phase, Pod};
use kerf_engine::{KubeError, WatchEvent};
use kerf_model::{Selector, SmolStr};
use serde_json::{Value, json};

use super::store::invalid;
use super::workloads::Family;
use super::{Cluster, Key, Work};
use crate::later;
use crate::scheduler::{PodId, ProfileId, Seat};

/// A pod that has passed admission and is not stored yet. Replicas are copies of one.
#[derive(Clone)]
pub(super) struct Draft {
    pub pod: Pod,
    pub profile: ProfileId,
}

/// Whose a pod is.
#[derive(Clone, PartialEq)]
pub(super) struct Lineage {
    pub workload: Key,
    pub revision: SmolStr,
    /// For a DaemonSet's pod.
    pub pinned: Option<SmolStr>,
}

pub(super) struct Entry {
    pub pod: Arc<Pod>,
    pub profile: ProfileId,
    pub lineage: Option<Lineage>,
    pub seat: Option<Seat>,
    /// Whether its kubelet counts its requests.
    pub admitted: bool,
    pub ready_since: Option<Timestamp>,
}

#[derive(Default)]
pub(super) struct Pods {
    pub entries: BTreeMap<PodId, Entry>,
    by_name: BTreeMap<(SmolStr, SmolStr), PodId>,
    pub by_profile: BTreeMap<ProfileId, BTreeSet<PodId>>,
    /// By PersistentVolumeClaim.
    pub by_claim: BTreeMap<Key, BTreeSet<PodId>>,
    /// How many of them [`is_waiting`].
    waiting: usize,
}

impl Pods {
    pub fn find(&self, namespace: &str, name: &str) -> Option<PodId> {
        self.by_name.get(&(namespace.into(), name.into())).copied()
    }
}

impl std::ops::Index<PodId> for Pods {
    type Output = Entry;

    fn index(&self, id: PodId) -> &Entry {
        &self.entries[&id]
    }
}

pub(super) fn claim_keys(pod: &Pod) -> impl Iterator<Item = Key> {
    pod.volume_claims
        .iter()
        .map(|name| Key::new(Kind::PersistentVolumeClaim.as_str(), &pod.meta.namespace, name))
}

/// Whether a workload is waiting for this pod to run.
fn is_waiting(pod: &Pod) -> bool {
    pod.phase == Phase::Pending && pod.is_active() && !pod.is_daemon()
}

fn is_serving(pod: &Pod) -> bool {
    pod.ready && pod.is_active()
}

/// Takes an item out of an index, and the index's entry with the last item.
pub(super) fn unlist<K: Ord>(index: &mut BTreeMap<K, BTreeSet<PodId>>, key: &K, id: PodId) {
    if index.get_mut(key).is_some_and(|ids| ids.remove(&id) && ids.is_empty()) {
        index.remove(key);
    }
}

impl Cluster {
    /// The caller has made sure that the name is free.
    pub(super) fn create_pod(
        &mut self,
        Draft { mut pod, profile }: Draft,
        lineage: Option<Lineage>,
    ) -> PodId {
        let id = PodId(self.next_version());
        if pod.meta.uid.is_empty() {
            pod.meta.uid = self.new_uid();
        }
        if pod.meta.created == Timestamp::default() {
            pod.meta.created = self.stamp();
        }
        pod.meta.resource_version = id.0;
        self.pods.by_name.insert((pod.meta.namespace.clone(), pod.meta.name.clone()), id);
        self.pods.by_profile.entry(profile).or_default().insert(id);
        for claim in claim_keys(&pod) {
            self.pods.by_claim.entry(claim).or_default().insert(id);
        }

        self.pods.waiting += usize::from(is_waiting(&pod));
        let pod = Arc::new(pod);
        let ready_since = pod.start_time.filter(|_| pod.ready);
        let entry =
            Entry { pod: pod.clone(), profile, lineage: None, seat: None, admitted: false, ready_since };
        self.pods.entries.insert(id, entry);
        self.watch_events.push(WatchEvent::Applied(Object::Pod(pod.clone())));
        self.stirred.insert(profile);
        if let Some(lineage) = lineage {
            self.enrol(id, lineage);
        }
        if let Some(deadline) = pod.meta.deleted {
            self.timers.insert((deadline, Work::StopPod(id)));
        }
        match &pod.node_name {
            Some(node) => self.place(id, node, false),
            None => self.offer(id),
        }
        id
    }

    pub(super) fn enrol(&mut self, id: PodId, lineage: Lineage) {
        if let (Some(workload), Some(entry)) =
            (self.workloads.get_mut(&lineage.workload), self.pods.entries.get_mut(&id))
        {
            workload.pods.insert(id);
            workload.serving += usize::from(is_serving(&entry.pod));
            workload.pinned.extend(lineage.pinned.clone().map(|node| (node, id)));
            entry.lineage = Some(lineage);
        }
    }

    pub(super) fn change_pod(&mut self, id: PodId, change: impl FnOnce(&mut Pod)) {
        let Some(entry) = self.pods.entries.get_mut(&id) else { return };
        let mut pod = Pod::clone(&entry.pod);
        change(&mut pod);
        if pod != *entry.pod {
            self.version += 1;
            pod.meta.resource_version = self.version;
            entry.ready_since = pod.ready.then(|| entry.ready_since.unwrap_or(self.now));
            self.pods.waiting += usize::from(is_waiting(&pod));
            self.pods.waiting -= usize::from(is_waiting(&entry.pod));
            let (served, serves) = (is_serving(&entry.pod), is_serving(&pod));
            entry.pod = Arc::new(pod);
            self.stirred.insert(entry.profile);
            self.watch_events.push(WatchEvent::Applied(Object::Pod(entry.pod.clone())));
            if served != serves {
                self.count_serving(id, serves);
            }
        }
    }

    /// For a pod that starts or stops serving.
    fn count_serving(&mut self, id: PodId, serves: bool) {
        let Some(lineage) = &self.pods[id].lineage else { return };
        let Some(workload) = self.workloads.get_mut(&lineage.workload) else { return };
        if serves {
            workload.serving += 1;
        } else {
            workload.serving -= 1;
            let is_wanted = workload.family == Family::Deployment && workload.replicas > 0;
            self.outages += usize::from(is_wanted && workload.serving == 0);
        }
    }

    /// A second deletion can only bring the end closer.
    pub(super) fn delete_pod(&mut self, id: PodId, grace: Option<SignedDuration>) {
        let Some(Entry { pod, .. }) = self.pods.entries.get(&id) else { return };
        let grace = grace.unwrap_or(pod.termination_grace_period);
        if pod.node_name.is_none() || pod.is_terminal() || !grace.is_positive() {
            return self.remove_pod(id);
        }
        let deadline = match pod.meta.deleted.zip(pod.deletion_grace_period) {
            Some((_, given)) if grace >= given => return,
            // The shorter grace still runs from the first request.
            Some((deadline, given)) => later(deadline, grace - given).max(self.stamp()),
            None => later(self.stamp(), grace),
        };
        self.change_pod(id, |pod| {
            (pod.meta.deleted, pod.deletion_grace_period) = (Some(deadline), Some(grace))
        });
        if let Some(seat) = self.pods.entries.get_mut(&id).and_then(|entry| entry.seat.as_mut()) {
            self.scheduler.mark_terminating(seat);
        }
        self.timers.insert((deadline.min(later(self.now, self.habits.stop_delay)), Work::StopPod(id)));
        self.tell_workload(id);
    }

    pub(super) fn remove_pod(&mut self, id: PodId) {
        match self.pods.entries.get(&id) {
            Some(entry) if entry.pod.is_active() || entry.pod.is_daemon() => self.tell_workload(id),
            _ => self.tell_waiting_workload(id),
        }
        if self.pods.entries.get(&id).is_some_and(|entry| is_serving(&entry.pod)) {
            self.count_serving(id, false);
        }
        self.vacate(id);
        self.scheduler.dequeue(id);
        let Some(Entry { pod, profile, lineage, .. }) = self.pods.entries.remove(&id) else { return };
        self.pods.waiting -= usize::from(is_waiting(&pod));
        self.pods.by_name.remove(&(pod.meta.namespace.clone(), pod.meta.name.clone()));
        unlist(&mut self.pods.by_profile, &profile, id);
        claim_keys(&pod).for_each(|claim| unlist(&mut self.pods.by_claim, &claim, id));
        if let Some(host) = pod.node_name.as_ref().and_then(|node| self.hosts.get_mut(node)) {
            host.pods.remove(&id);
        }
        if let Some(lineage) = lineage
            && let Some(workload) = self.workloads.get_mut(&lineage.workload)
        {
            workload.pods.remove(&id);
            if let Some(node) = lineage.pinned.filter(|node| workload.pinned.get(node) == Some(&id)) {
                workload.pinned.remove(&node);
            }
        }
        self.stirred.insert(profile);
        self.release_dependents(&pod.meta.uid);
        let mut meta = pod.meta.clone();
        meta.resource_version = self.next_version();
        self.watch_events.push(WatchEvent::Deleted { kind: Kind::Pod, meta });
    }

    /// A merge patch of the few fields that can change on a pod and bear on kerf.
    pub(super) fn patch_pod(&mut self, id: PodId, patch: &Value) -> Result<(), KubeError> {
        let (metadata, meta) = (&patch["metadata"], &self.pods[id].pod.meta);
        if metadata["resourceVersion"]
            .as_str()
            .is_some_and(|given| given != meta.resource_version.to_string())
        {
            return Err(KubeError::Conflict(format!("pod {meta} has been modified")));
        }
        let ungates =
            patch["spec"].get("schedulingGates").is_some_and(|gates| gates.is_null() || *gates == json!([]));
        let surges = metadata["annotations"].get(annotation::RELEASED).is_some();
        for (section, fields) in patch.as_object().into_iter().flatten() {
            let is_known = |field: &String| match (section.as_str(), field.as_str()) {
                ("metadata", "annotations" | "resourceVersion" | "uid") => true,
                ("metadata", "labels" | "ownerReferences") => surges,
                ("spec", "schedulingGates") => ungates,
                _ => false,
            };
            if !fields.as_object().is_some_and(|fields| fields.keys().all(is_known)) {
                return Err(invalid("a simulated pod can only be annotated or lose its schedulingGates"));
            }
        }
        if surges {
            return self.release_or_adopt(id, metadata);
        }
        self.change_pod(id, |pod| {
            if let Some(value) = metadata["annotations"].get(annotation::SURGE) {
                pod.wants_surge = value == "true";
            }
            if let Some(value) = metadata["annotations"].get(annotation::DO_NOT_DISRUPT) {
                pod.do_not_disrupt = DoNotDisrupt::from_annotation(value.as_str());
            }
            if let Some(value) = metadata["annotations"].get(annotation::POD_DELETION_COST) {
                pod.deletion_cost = value.as_str().and_then(|cost| cost.parse().ok()).unwrap_or(0);
                pod.has_deletion_cost = !value.is_null();
            }
            if let Some(value) = metadata["annotations"].get(annotation::OWN_DELETION_COST) {
                pod.own_deletion_cost = value.as_str().and_then(|cost| cost.parse().ok());
            }
            pod.scheduling_gates.retain(|_| !ungates);
        });
        self.offer(id);
        Ok(())
    }

    /// In order of profile, then of age.
    pub(super) fn selected_pods(&self, namespace: &str, selector: &Selector) -> Vec<PodId> {
        let profiles = self.scheduler.profiles_matching(namespace, selector);
        profiles.iter().filter_map(|profile| self.pods.by_profile.get(profile)).flatten().copied().collect()
    }

    /// Pods in the phase Pending, bound or not, leaving out the same as [`Self::pod_counts`].
    pub fn waiting_pods(&self) -> usize {
        self.pods.waiting
    }

    /// What the pods that [`Self::pod_counts`] looks at ask for.
    pub fn requested_cpu_millis(&self) -> i64 {
        let pods = self.pods.entries.values().map(|entry| &entry.pod);
        let pods = pods.filter(|pod| pod.is_active() && !pod.is_daemon());
        pods.fold(0, |sum, pod| sum.saturating_add(pod.shape.requests.cpu_millis))
    }

    /// Pods without a node, and running pods, leaving out those of DaemonSets and those on their way out.
    pub fn pod_counts(&self) -> (usize, usize) {
        let pods = self
            .pods
            .entries
            .values()
            .map(|entry| &entry.pod)
            .filter(|pod| pod.is_active() && !pod.is_daemon());
        pods.fold((0, 0), |(pending, running), pod| {
            (
                pending + usize::from(pod.node_name.is_none()),
                running + usize::from(pod.phase == Phase::Running),
            )
        })
    }
}

/// As much of a pod's JSON as its reduced form can give back.
pub(super) fn to_json(pod: &Pod) -> Value {
    let annotations = json!({
        annotation::POD_DELETION_COST: pod.has_deletion_cost.then(|| pod.deletion_cost.to_string()),
        annotation::OWN_DELETION_COST: pod.own_deletion_cost.map(|cost| cost.to_string()),
    });
    let (meta, labels) = (&pod.meta, &pod.shape.labels);
    json!({
        "metadata": {"namespace": meta.namespace, "name": meta.name, "labels": labels, "annotations": annotations},
        "spec": {"nodeName": pod.node_name},
        "status": {"phase": format!("{:?}", pod.phase)},
    })
}
