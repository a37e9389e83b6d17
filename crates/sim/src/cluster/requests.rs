//! The API as kerf uses it.

use jiff::SignedDuration;
use kerf_api::objects::{Kind, Object, Pod};
use kerf_engine::{KubeAnswer, KubeError, KubeRequest, KubeResponse, ObjectRef, WatchEvent};
use serde_json::json;

use super::store::{Part, invalid};
use super::{Cluster, Key};
use crate::scheduler::PodId;

fn key_of(object: &ObjectRef) -> Key {
    Key::new(object.kind.as_str(), &object.namespace, &object.name)
}

fn replaced(object: &ObjectRef) -> KubeError {
    KubeError::Conflict(format!("{} no longer has the UID {}", key_of(object), object.uid))
}

fn answer(object: Option<Object>) -> KubeAnswer {
    object.map_or(KubeAnswer::Done, KubeAnswer::Object)
}

impl Cluster {
    /// Every object of a kind that kerf watches.
    pub fn objects(&self, kind: Kind) -> Vec<Object> {
        match kind {
            Kind::Pod => self.pods.entries.values().map(|entry| Object::Pod(entry.pod.clone())).collect(),
            _ => self.store.of_kind(kind.as_str()).filter_map(|(_, stored)| stored.object.clone()).collect(),
        }
    }

    /// What watches that start now begin with.
    pub fn list(&self) -> Vec<WatchEvent> {
        let list = |kind| {
            let objects = self.objects(kind).into_iter().map(WatchEvent::Applied);
            [WatchEvent::Listing(kind)].into_iter().chain(objects).chain([WatchEvent::Listed(kind)])
        };
        Kind::ALL.into_iter().flat_map(list).collect()
    }

    pub fn deny_pod_patches(&mut self, denied: bool) {
        self.pod_patches_denied = denied;
    }

    pub fn pod(&self, pod: &ObjectRef) -> Option<&Pod> {
        self.pod_id(pod).ok().map(|id| &*self.pods[id].pod)
    }

    /// Whether evicting this pod would move a workload.
    pub fn would_move(&self, pod: &ObjectRef) -> bool {
        self.pod_id(pod).is_ok_and(|id| self.pods[id].pod.is_active() && !self.pods[id].pod.is_daemon())
    }

    pub fn serve(&mut self, request: KubeRequest) -> KubeResponse {
        match request {
            KubeRequest::CreateClaim(claim) => {
                let mut claim = json!(claim);
                claim["apiVersion"] = Kind::NodeClaim.api_version().into();
                claim["kind"] = Kind::NodeClaim.as_str().into();
                json_patch::merge(
                    &mut claim,
                    &json!({"status": null, "metadata": {"uid": null, "creationTimestamp": null}}),
                );
                self.create(claim).map(answer)
            }
            KubeRequest::Patch { object, patch } | KubeRequest::MergePod { pod: object, patch }
                if object.kind == Kind::Pod =>
            {
                let id = self.patchable_pod(&object)?;
                self.patch_pod(id, &patch)?;
                Ok(KubeAnswer::Object(Object::Pod(self.pods[id].pod.clone())))
            }
            KubeRequest::MergePod { pod, .. } => Err(invalid(format_args!("{pod} is not a pod"))),
            KubeRequest::Patch { object, patch } => {
                self.patch(&key_of(&object), &patch, Part::Main).map(answer)
            }
            KubeRequest::PatchStatus { object, patch } => {
                self.patch(&key_of(&object), &patch, Part::Status).map(answer)
            }
            KubeRequest::TolerateGate { pod, gate, has_tolerations } => {
                let id = self.patchable_pod(&pod)?;
                if has_tolerations != self.pods[id].pod.has_tolerations {
                    return Err(invalid(
                        "spec.tolerations: the patch does not fit the list that the pod has",
                    ));
                }
                self.change_pod(id, |pod| {
                    pod.gates.push(gate);
                    pod.has_tolerations = true;
                });
                self.offer(id);
                Ok(KubeAnswer::Object(Object::Pod(self.pods[id].pod.clone())))
            }
            KubeRequest::Delete { object, grace_seconds } if object.kind == Kind::Pod => {
                let grace = grace_seconds.map(|seconds| SignedDuration::from_secs(seconds.into()));
                self.delete_pod(self.pod_id(&object)?, grace);
                Ok(KubeAnswer::Done)
            }
            KubeRequest::Delete { object, .. } => {
                let key = key_of(&object);
                if self.store.get(&key).ok_or(KubeError::NotFound)?.json["metadata"]["uid"] != *object.uid {
                    return Err(replaced(&object));
                }
                self.delete_object(&key);
                Ok(KubeAnswer::Done)
            }
            KubeRequest::Evict { pod } => self.evict(self.pod_id(&pod)?).map(|()| KubeAnswer::Done),
            KubeRequest::ListPods { node } => {
                let ids = self.hosts.get(&node).into_iter().flat_map(|host| &host.pods);
                Ok(KubeAnswer::Pods(ids.map(|&id| Object::Pod(self.pods[id].pod.clone())).collect()))
            }
        }
    }

    fn pod_id(&self, pod: &ObjectRef) -> Result<PodId, KubeError> {
        let id = self.pods.find(&pod.namespace, &pod.name).ok_or(KubeError::NotFound)?;
        if self.pods[id].pod.meta.uid == pod.uid { Ok(id) } else { Err(replaced(pod)) }
    }

    fn patchable_pod(&self, pod: &ObjectRef) -> Result<PodId, KubeError> {
        if self.pod_patches_denied {
            return Err(KubeError::Refused { code: 403, message: "kerf cannot patch pods".into() });
        }
        self.pod_id(pod)
    }
}
