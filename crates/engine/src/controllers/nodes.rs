//! What Karpenter's labels and finalizer say about a Node.

use kerf_api::names::finalizer;
use kerf_api::objects::Node;
use kerf_model::{label, taint_key};
use serde_json::json;

use super::{Step, writes};

/// Names the node class of a claim or Node, and marks the Node as kerf's to terminate.
pub(super) const CLASS_LABEL: &str = kerf_api::names::aws::tag::NODE_CLASS;

pub(super) fn is_marked(node: &Node, key: &str) -> bool {
    node.label(key) == Some("true")
}

pub(super) fn is_registered(node: &Node) -> bool {
    is_marked(node, label::REGISTERED)
}

pub(super) fn is_initialized(node: &Node) -> bool {
    is_marked(node, label::INITIALIZED)
}

/// Whether deleting the Node waits for a drain.
pub(super) fn is_held(node: &Node) -> bool {
    node.has_finalizer(finalizer::TERMINATION)
}

/// Puts the finalizer back on a registered Node that has lost it, so that deleting it drains it.
pub(super) fn hold(node: &Node) -> Option<Step> {
    (is_registered(node) && !is_held(node) && node.meta.deleted.is_none()).then(|| {
        let held = node.finalizers.iter().map(|held| held.as_str()).chain([finalizer::TERMINATION]);
        writes::patch(node, json!({"metadata": {"finalizers": held.collect::<Vec<_>>()}}))
    })
}

/// Whether it is as its kubelet made it, without its claim's labels and taints.
pub(super) fn is_unregistered(node: &Node) -> bool {
    node.taints.iter().any(|taint| taint.key == taint_key::UNREGISTERED)
}

pub(super) fn is_disrupted(node: &Node) -> bool {
    node.taints.iter().any(|taint| taint.key == taint_key::DISRUPTED)
}
