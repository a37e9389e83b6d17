//! Which pods a claim was bought for, and which of them it has yet to get.
//!
//! Pods are counted by shape and not by name: kube-scheduler may bind any replica to any place that
//! was meant for one.

use std::collections::BTreeMap;

use kerf_api::NodeClaim;
use kerf_api::objects::Pod;
use kerf_model::{ShapeDigest, SmolStr};
use serde::{Deserialize, Serialize};

use crate::controllers::{Shared, buffer, pods};
use crate::store::Store;

/// An annotation of a claim: a JSON list of [`Entry`].
pub(in crate::controllers) const PLANNED_PODS: &str = "kerf.dev/planned-pods";

pub(super) type ShapeCounts = BTreeMap<ShapeDigest, u32>;

#[derive(Serialize, Deserialize)]
struct Entry {
    /// The owner of the pods, or the pod itself, as `namespace/name`. For people.
    workload: SmolStr,
    shape: String,
    count: u32,
}

pub(super) fn count_shapes<'a>(pods: impl Iterator<Item = &'a Pod>) -> ShapeCounts {
    let mut counts = ShapeCounts::new();
    pods.for_each(|pod| *counts.entry(pod.shape.digest()).or_default() += 1);
    counts
}

pub(super) fn annotation(pods: &[&Pod]) -> String {
    let mut entries = BTreeMap::new();
    for pod in pods {
        let (digest, workload) = (pod.shape.digest(), workload(pod));
        entries.entry(digest).or_insert(Entry { workload, shape: digest.to_string(), count: 0 }).count += 1;
    }
    serde_json::json!(entries.into_values().collect::<Vec<_>>()).to_string()
}

/// The claim's own note of its pods. One that cannot be read is no more than a missing hint.
fn entries(claim: &NodeClaim) -> Vec<Entry> {
    claim.annotation(PLANNED_PODS).and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default()
}

fn noted(claim: &NodeClaim) -> ShapeCounts {
    entries(claim).into_iter().filter_map(|entry| Some((entry.shape.parse().ok()?, entry.count))).collect()
}

/// By workload: how many of its pods the claim was bought for, and how many its node has now.
pub(in crate::controllers) fn bought_for(claim: &NodeClaim, store: &Store) -> BTreeMap<SmolStr, (u32, u32)> {
    let mut counts = BTreeMap::<_, (u32, u32)>::new();
    for entry in entries(claim) {
        let (bought, _) = counts.entry(entry.workload).or_default();
        *bought = bought.saturating_add(entry.count);
    }
    let pods = store.pods_of(claim);
    for pod in pods.filter(|pod| pod.is_active()) {
        counts.entry(workload(pod)).and_modify(|(_, present)| *present += 1);
    }
    counts
}

fn workload(pod: &Pod) -> SmolStr {
    let owner = pod.owner.as_ref().map_or(&pod.meta.name, |owner| &owner.name);
    format!("{}/{owner}", pod.meta.namespace).into()
}

/// What the claim's node is meant to hold: by the last plan, or else by the claim's own note.
pub(super) fn planned(claim: &NodeClaim, shared: &Shared) -> ShapeCounts {
    let mut counts = shared.expected.get(claim.name()).cloned().unwrap_or_else(|| noted(claim));
    counts.retain(|&digest, _| !buffer::is_virtual_shape(digest, shared));
    counts.extend(buffered(claim, shared));
    counts
}

/// The virtual pods that the last plan put on the claim, or else those in its note.
fn buffered(claim: &NodeClaim, shared: &Shared) -> ShapeCounts {
    let mut counts = match buffer::hosted_by(claim.name(), shared) {
        [] if buffer::virtual_pods(shared).next().is_some() => noted(claim),
        hosted => count_shapes(hosted.iter().map(|pod| &**pod)),
    };
    counts.retain(|&digest, _| buffer::is_virtual_shape(digest, shared));
    counts
}

/// The virtual pods that stay on a running node, so that a tight packing need not be found again.
/// After real pods have left the fleet, those that alone keep a node that was not bought for them are
/// placed afresh: else one each could keep a whole fleet.
pub(super) fn kept_for_buffers(claim: &NodeClaim, node: &str, store: &Store, shared: &Shared) -> ShapeCounts {
    let is_for_buffers = || {
        let noted = noted(claim);
        !noted.is_empty() && noted.keys().all(|&digest| buffer::is_virtual_shape(digest, shared))
    };
    let is_loose = || {
        buffer::has_room_opened(shared)
            && !store.pods_on(node).any(|pod| pods::is_reschedulable(pod))
            && !is_for_buffers()
    };
    let has_none = shared.planned_once && buffer::hosted_by(claim.name(), shared).is_empty();
    if has_none || is_loose() { ShapeCounts::new() } else { buffered(claim, shared) }
}

/// Takes the pods that the claim's node already has off `counts`.
pub(super) fn without_bound(mut counts: ShapeCounts, claim: &NodeClaim, store: &Store) -> ShapeCounts {
    if let Some(node) = store.node_of(claim).filter(|_| !counts.is_empty()) {
        for (_, digest) in store.shaped_pods_on(&node.meta.name).filter(|(pod, _)| pod.is_active()) {
            counts.entry(digest).and_modify(|count| *count = count.saturating_sub(1));
        }
    }
    counts.retain(|_, count| *count > 0);
    counts
}

/// The pods that the last plan put on the claim's node, and that are not there yet.
pub(in crate::controllers) fn owed_pods(claim: &NodeClaim, store: &Store, shared: &Shared) -> ShapeCounts {
    without_bound(shared.expected.get(claim.name()).cloned().unwrap_or_default(), claim, store)
}

/// The pods that a drain is sending to the claim's node, and that are not there yet.
pub(in crate::controllers) fn awaited_arrivals(
    claim: &NodeClaim,
    store: &Store,
    shared: &Shared,
) -> ShapeCounts {
    let landing = shared.moves.landings.get(claim.name());
    without_bound(landing.map(|landing| landing.pods.clone()).unwrap_or_default(), claim, store)
}

pub(in crate::controllers) fn is_owed_pods(claim: &NodeClaim, store: &Store, shared: &Shared) -> bool {
    !owed_pods(claim, store, shared).is_empty()
}
