//! The API server's handling of everything but pods: versions, patches, finalizers and owners.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use kerf_api::objects::{Kind, Object};
use kerf_engine::{KubeError, WatchEvent};
use kerf_model::SmolStr;
use serde_json::{Value, json};

use super::{Cluster, Work, admission};

/// Metadata that only the API server writes.
const SERVER_FIELDS: [&str; 7] =
    ["name", "namespace", "uid", "resourceVersion", "generation", "creationTimestamp", "deletionTimestamp"];

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Key {
    pub kind: SmolStr,
    /// Empty for a kind that has none.
    pub namespace: SmolStr,
    pub name: SmolStr,
}

impl Key {
    pub(super) fn new(kind: &str, namespace: &str, name: &str) -> Self {
        Self { kind: kind.into(), namespace: namespace.into(), name: name.into() }
    }

    pub(super) fn global(kind: Kind, name: &str) -> Self {
        Self::new(kind.as_str(), "", name)
    }

    pub(crate) fn of(json: &Value) -> Self {
        let metadata = &json["metadata"];
        Self::new(text(&json["kind"]), text(&metadata["namespace"]), text(&metadata["name"]))
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.namespace.as_str() {
            "" | "default" => write!(f, "{} {}", self.kind, self.name),
            namespace => write!(f, "{} {namespace}/{}", self.kind, self.name),
        }
    }
}

pub(super) struct Stored {
    pub json: Value,
    /// For a kind that kerf watches.
    pub object: Option<Object>,
    /// The version of its creation, which orders objects by age.
    pub born: u64,
}

#[derive(Default)]
pub(super) struct Store {
    objects: BTreeMap<Key, Stored>,
    /// By the UID of their owner.
    dependents: BTreeMap<SmolStr, BTreeSet<Key>>,
    /// The UIDs of what has been removed. An owner that was never here may just have been left out of the
    /// input, and costs its dependents nothing.
    departed: BTreeSet<SmolStr>,
}

impl Store {
    pub fn get(&self, key: &Key) -> Option<&Stored> {
        self.objects.get(key)
    }

    pub fn object(&self, key: &Key) -> Option<&Object> {
        self.get(key)?.object.as_ref()
    }

    pub fn of_kind<'a>(&'a self, kind: &'a str) -> impl Iterator<Item = (&'a Key, &'a Stored)> {
        self.objects.range(Key::new(kind, "", "")..).take_while(move |(key, _)| key.kind == kind)
    }
}

/// Which half of an object a write reaches. It leaves the other as it was.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Part {
    Main,
    Status,
}

pub(super) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub(super) fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

pub(super) fn invalid(message: impl ToString) -> KubeError {
    KubeError::Refused { code: 422, message: message.to_string() }
}

fn owners(json: &Value) -> impl Iterator<Item = &str> {
    items(&json["metadata"]["ownerReferences"]).iter().map(|owner| text(&owner["uid"]))
}

impl Cluster {
    /// Keeps the UID, creation time and status that the object comes with, so that a snapshot loads as
    /// it was.
    pub(super) fn create(&mut self, mut json: Value) -> Result<Option<Object>, KubeError> {
        let key = Key::of(&json);
        if self.store.get(&key).is_some() {
            return Err(KubeError::Conflict(format!("{key} already exists")));
        }
        let fresh = [
            ("uid", json!(self.new_uid())),
            ("generation", json!(1)),
            ("creationTimestamp", json!(self.stamp())),
        ];
        for (field, value) in fresh {
            if json["metadata"][field].is_null() {
                json["metadata"][field] = value;
            }
        }
        self.default_storage_class(&mut json);
        admission::admit(&mut json, None).map_err(invalid)?;
        self.put(key, json)
    }

    /// A JSON merge patch.
    pub(super) fn patch(
        &mut self,
        key: &Key,
        patch: &Value,
        part: Part,
    ) -> Result<Option<Object>, KubeError> {
        let mut json = self.store.get(key).ok_or(KubeError::NotFound)?.json.clone();
        for field in ["resourceVersion", "uid"] {
            let given = &patch["metadata"][field];
            if !given.is_null() && *given != json["metadata"][field] {
                return Err(KubeError::Conflict(format!(
                    "{key} has been modified: its {field} is no longer {given}"
                )));
            }
        }
        json_patch::merge(&mut json, patch);
        self.update(key, json, part)
    }

    pub(super) fn update(
        &mut self,
        key: &Key,
        mut json: Value,
        part: Part,
    ) -> Result<Option<Object>, KubeError> {
        let stored = self.store.get(key).ok_or(KubeError::NotFound)?;
        let old = &stored.json;
        if !json["metadata"].is_object() {
            return Err(invalid("metadata: must be an object"));
        }
        if part == Part::Status {
            let written = std::mem::replace(&mut json, old.clone());
            copy_fields(&written, &mut json, &["status"]);
        } else {
            copy_fields(old, &mut json, &["apiVersion", "kind", "status"]);
            copy_fields(&old["metadata"], &mut json["metadata"], &SERVER_FIELDS);
        }
        admission::admit(&mut json, Some(old)).map_err(invalid)?;
        if json == *old {
            return Ok(stored.object.clone());
        }

        let (finalizers, before) =
            (items(&json["metadata"]["finalizers"]), items(&old["metadata"]["finalizers"]));
        let is_deleted = !old["metadata"]["deletionTimestamp"].is_null();
        if is_deleted && finalizers.iter().any(|finalizer| !before.contains(finalizer)) {
            return Err(invalid("metadata.finalizers: none can be added to an object that is being deleted"));
        }
        if is_deleted && finalizers.is_empty() {
            // The API server answers with what was written, under the version that it had.
            let object = admission::reduce(&json).map_err(invalid)?;
            self.remove(key);
            return Ok(object);
        }
        if json["spec"] != old["spec"] {
            next_generation(&mut json);
        }
        self.put(key.clone(), json)
    }

    pub(super) fn delete_object(&mut self, key: &Key) {
        let Some(Stored { json, .. }) = self.store.get(key) else { return };
        if items(&json["metadata"]["finalizers"]).is_empty() {
            self.remove(key);
        } else if json["metadata"]["deletionTimestamp"].is_null() {
            let mut json = json.clone();
            json["metadata"]["deletionTimestamp"] = json!(self.stamp());
            next_generation(&mut json);
            self.put(key.clone(), json).expect("only the server's own fields of a stored object changed");
        }
    }

    fn put(&mut self, key: Key, mut json: Value) -> Result<Option<Object>, KubeError> {
        let version = self.next_version();
        json["metadata"]["resourceVersion"] = version.to_string().into();
        let object = admission::reduce(&json).map_err(invalid)?;
        self.read_workload(&key, &json).map_err(invalid)?;
        for owner in owners(&json) {
            self.store.dependents.entry(owner.into()).or_default().insert(key.clone());
            self.work.extend(self.store.departed.contains(owner).then(|| Work::Collect(key.clone())));
        }

        if key.kind == Kind::PodDisruptionBudget.as_str()
            && self.store.get(&key).is_none_or(|old| old.json["spec"] != json["spec"])
        {
            self.covering.clear();
        }
        let born = self.store.get(&key).map_or(version, |old| old.born);
        self.claim_count += usize::from(born == version && key.kind == Kind::NodeClaim.as_str());
        self.store.objects.insert(key.clone(), Stored { json, object: object.clone(), born });
        if let Some(object) = &object {
            self.watch_events.push(WatchEvent::Applied(object.clone()));
            self.notify(&key, object);
        }
        Ok(object)
    }

    fn remove(&mut self, key: &Key) {
        let Some(Stored { json, object, .. }) = self.store.objects.remove(key) else { return };
        for owner in owners(&json) {
            if let Some(dependents) = self.store.dependents.get_mut(owner) {
                dependents.remove(key);
            }
        }
        self.release_dependents(text(&json["metadata"]["uid"]));
        self.remove_workload(key);
        if let Some(object) = object {
            let mut meta = object.meta();
            meta.resource_version = self.next_version();
            self.watch_events.push(WatchEvent::Deleted { kind: object.kind(), meta });
            match object.kind() {
                Kind::NodeClaim => {
                    self.claim_count -= 1;
                    self.removed_claims.push(key.name.clone());
                }
                Kind::PodDisruptionBudget => self.covering.clear(),
                _ => {}
            }
            self.notify(key, &object);
        }
    }

    /// Tells the controllers that an object was written or removed.
    fn notify(&mut self, key: &Key, object: &Object) {
        match object {
            Object::Node(_) | Object::CsiNode(_) => self.observe_node(&key.name),
            Object::Namespace(namespace) => {
                self.scheduler.set_namespace(key.name.clone(), namespace.labels.clone())
            }
            Object::PersistentVolumeClaim(claim) => self.observe_volume_claim(key, claim),
            Object::NodeClaim(_) => {
                let provider_id =
                    self.store.get(key).and_then(|claim| claim.json["status"]["providerID"].as_str());
                self.claims.extend(provider_id.map(|id| (id.into(), key.name.clone())));
            }
            _ => {}
        }
    }

    pub(super) fn release_dependents(&mut self, owner: &str) {
        self.store.departed.insert(owner.into());
        self.work.extend(self.store.dependents.remove(owner).into_iter().flatten().map(Work::Collect));
    }

    /// The garbage collector: an object goes once all of its owners have.
    pub(super) fn collect(&mut self, key: &Key) {
        let Some(Stored { json, .. }) = self.store.get(key) else { return };
        if owners(json).next().is_some() && owners(json).all(|owner| self.store.departed.contains(owner)) {
            self.delete_object(key);
        }
    }

    /// A write by one of Kubernetes' own controllers, which the object's end makes needless.
    pub(super) fn amend(&mut self, key: &Key, patch: Value, part: Part) {
        match self.patch(key, &patch, part) {
            Ok(_) | Err(KubeError::NotFound) => {}
            Err(error) => unreachable!("a built-in controller wrote {patch} to {key}: {error}"),
        }
    }
}

fn copy_fields(from: &Value, to: &mut Value, fields: &[&str]) {
    let Some(to) = to.as_object_mut() else { return };
    for &field in fields {
        match from.get(field) {
            Some(value) => to.insert(field.into(), value.clone()),
            None => to.remove(field),
        };
    }
}

fn next_generation(json: &mut Value) {
    let generation = &mut json["metadata"]["generation"];
    *generation = generation.as_i64().unwrap_or(0).saturating_add(1).into();
}
