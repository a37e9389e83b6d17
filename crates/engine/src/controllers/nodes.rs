//! What Karpenter's labels and finalizer say about a Node.

use kerf_api::names::finalizer;
use kerf_api::objects::Node;
use kerf_model::{label, taint_key};

/// Names the node class of a claim or Node, and marks the Node as kerf's to terminate.
pub(super) const CLASS_LABEL: &str = "karpenter.k8s.aws/ec2nodeclass";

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

pub(super) fn is_disrupted(node: &Node) -> bool {
    node.taints.iter().any(|taint| taint.key == taint_key::DISRUPTED)
}
