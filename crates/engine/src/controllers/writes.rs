//! Turns "it should look like this" into a patch.
//!
//! A patch carries the version that it was made from. A merge patch replaces lists whole, so
//! without that it could put back a taint, finalizer or condition that someone has just removed.

use kerf_api::objects::Node;
use kerf_api::{CapacityBuffer, Ec2NodeClass, NodeClaim, NodeOverlay, NodePool, ObjectMeta, Taint};
use serde::Serialize;
use serde_json::{Map, Value, json};

use super::Step;
use crate::contract::KubeRequest;
use crate::store::{Identified, reference};

/// One of Karpenter's custom resources.
pub(super) trait Custom: Identified {
    type Status: Serialize + PartialEq;

    fn metadata(&self) -> &ObjectMeta;
    fn status(&self) -> &Self::Status;
}

macro_rules! custom {
    ($($type:ty: $status:ty),+) => {$(
        impl Custom for $type {
            type Status = $status;

            fn metadata(&self) -> &ObjectMeta {
                &self.metadata
            }

            fn status(&self) -> &$status {
                &self.status
            }
        }
    )+};
}

custom!(
    NodePool: kerf_api::NodePoolStatus,
    NodeClaim: kerf_api::NodeClaimStatus,
    Ec2NodeClass: kerf_api::Ec2NodeClassStatus,
    NodeOverlay: kerf_api::NodeOverlayStatus,
    CapacityBuffer: kerf_api::CapacityBufferStatus
);

pub(super) fn versioned(object: &impl Identified, mut patch: Value) -> Value {
    patch["metadata"]["resourceVersion"] = object.meta().resource_version.to_string().into();
    patch
}

pub(super) fn patch(object: &impl Identified, patch: Value) -> Step {
    Step::kube(KubeRequest::Patch { object: reference(object), patch: versioned(object, patch) })
}

pub(super) fn delete(object: &impl Identified) -> Step {
    Step::kube(KubeRequest::Delete { object: reference(object), grace_seconds: None })
}

/// Writes the status of `wanted` if it differs.
pub(super) fn status<T: Custom>(current: &T, wanted: &T) -> Option<Step> {
    if current.status() == wanted.status() {
        return None;
    }
    let status = difference(&json!(current.status()), &json!(wanted.status()))?;
    let patch = versioned(current, json!({ "status": status }));
    Some(Step::kube(KubeRequest::PatchStatus { object: reference(current), patch }))
}

/// Sets those of the annotations that differ.
pub(super) fn annotations<'a>(
    object: &impl Custom,
    wanted: impl IntoIterator<Item = (&'a str, &'a str)>,
) -> Option<Step> {
    let current = |key| object.metadata().annotations.as_ref()?.get(key).map(String::as_str);
    let changed: Map<_, _> = (wanted.into_iter())
        .filter(|&(key, value)| current(key) != Some(value))
        .map(|(key, value)| (key.to_owned(), value.into()))
        .collect();
    (!changed.is_empty()).then(|| patch(object, json!({ "metadata": { "annotations": changed } })))
}

/// Sets annotations that no one else writes, where a conflict would only waste the work they record.
pub(super) fn annotate_blindly(object: &impl Identified, annotations: &impl Serialize) -> Step {
    let object = reference(object);
    let patch = json!({ "metadata": { "uid": object.uid, "annotations": annotations } });
    Step::kube(KubeRequest::Patch { object, patch })
}

pub(super) fn add_finalizer(object: &impl Custom, finalizer: &str) -> Step {
    let held = object.metadata().finalizers.iter().flatten().map(String::as_str);
    patch(object, json!({ "metadata": { "finalizers": held.chain([finalizer]).collect::<Vec<_>>() } }))
}

pub(super) fn remove_finalizer<'a>(
    object: &impl Identified,
    held: impl IntoIterator<Item = &'a str>,
    finalizer: &str,
) -> Step {
    let rest: Vec<_> = held.into_iter().filter(|&held| held != finalizer).collect();
    patch(object, json!({ "metadata": { "finalizers": rest } }))
}

/// The node's taints without those that have this key.
pub(super) fn taints_without(node: &Node, key: &str) -> Vec<Taint> {
    node.taints.iter().filter(|taint| taint.key != key).cloned().collect()
}

/// The node's taints with this one as the only one of its key.
pub(super) fn taints_with(node: &Node, taint: Taint) -> Vec<Taint> {
    let mut taints = taints_without(node, &taint.key);
    taints.push(taint);
    taints
}

/// The JSON merge patch from `old` to `new`, if they differ.
fn difference(old: &Value, new: &Value) -> Option<Value> {
    let (Value::Object(old), Value::Object(new)) = (old, new) else {
        return (old != new).then(|| new.clone());
    };
    let removed = old.keys().filter(|key| !new.contains_key(*key)).map(|key| (key.clone(), Value::Null));
    let changed = (new.iter()).filter_map(|(key, value)| {
        Some((key.clone(), difference(old.get(key).unwrap_or(&Value::Null), value)?))
    });
    let patch: Map<_, _> = removed.chain(changed).collect();
    (!patch.is_empty()).then_some(Value::Object(patch))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_difference_names_only_what_changed_and_nulls_what_went() {
        let old = json!({"same": 1, "list": [1, 2], "map": {"gone": 1, "kept": 2}});
        let new = json!({"same": 1, "list": [1], "map": {"kept": 2}, "added": {"a": 1}});
        assert_eq!(
            difference(&old, &new),
            Some(json!({"list": [1], "map": {"gone": null}, "added": {"a": 1}}))
        );
        assert_eq!(difference(&new, &new), None);
    }
}
