//! The room that DaemonSets take on every node that they select.

use std::sync::Arc;

use kerf_api::NodeClaim;
use kerf_api::objects::{DaemonSet, Node};
use kerf_model::{Labels, PodShape, SmolStr, Taint};

use super::fleet;
use crate::store::Store;

pub(super) struct Daemon {
    uid: SmolStr,
    pub shape: Arc<PodShape>,
}

/// The template says where a DaemonSet runs. Its newest pod shows what admission adds to it, such
/// as a LimitRange's defaults or an injected sidecar.
pub(super) fn all(store: &Store) -> Vec<Daemon> {
    let live =
        store.all::<DaemonSet>().filter(|set| set.meta.deleted.is_none() && !set.shape.has_resource_claims);
    live.map(|set| {
        let mut shape = set.shape.clone();
        if let Some(pod) = store.newest_pod_of(set).filter(|pod| !pod.shape.requests.fits_in(&shape.requests))
        {
            Arc::make_mut(&mut shape).requests.raise_to(&pod.shape.requests);
        }
        Daemon { uid: set.meta.uid.clone(), shape }
    })
    .collect()
}

/// The DaemonSets that belong on a node and have no pod bound to it.
pub(super) fn missing<'a>(
    daemons: &'a [Daemon],
    node: &'a str,
    labels: &'a Labels,
    taints: &'a [Taint],
    store: &'a Store,
) -> impl Iterator<Item = &'a Daemon> {
    let bound = store.pods_on(node).filter(|pod| pod.is_daemon() && !pod.is_terminal());
    let present: Vec<_> = bound.filter_map(|pod| pod.owner.as_ref().map(|owner| &owner.uid)).collect();
    daemons.iter().filter(move |daemon| {
        !present.contains(&&daemon.uid)
            && daemon.shape.selects_node(node, labels)
            && daemon.shape.first_untolerated(taints).is_none()
    })
}

pub(in crate::controllers) fn awaits_daemons(node: &Node, claim: &NodeClaim, store: &Store) -> bool {
    let taints = fleet::lasting_taints(node, Some(claim));
    missing(&all(store), &node.meta.name, &node.labels, &taints, store).next().is_some()
}
