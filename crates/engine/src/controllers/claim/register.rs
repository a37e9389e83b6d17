//! Joins a claim to its Node, and notices when that Node is fit for pods.

use jiff::Timestamp;
use kerf_api::ConditionStatus::{False, True, Unknown};
use kerf_api::NodeClaim;
use kerf_api::convert;
use kerf_api::names::condition::{INITIALIZED, REGISTERED};
use kerf_api::names::finalizer;
use kerf_api::objects::Node;
use kerf_model::{label, taint_key};
use serde_json::json;

use super::{LAUNCH_TIMEOUT, Memory, REGISTRATION_TIMEOUT, launched_by};
use crate::contract::{Event, Report};
use crate::controllers::{Context, Step, disruption, nodes, pool, provisioning, steering, writes};
use crate::store::reference;
use crate::time::after;

/// kerf's notes on a claim, which mean nothing on its Node.
const OWN_ANNOTATIONS: [&str; 3] =
    [super::launch::ATTEMPT, provisioning::PLANNED_PODS, disruption::REPLACEMENT];
const NODE_NOT_FOUND: (&str, &str) = ("NodeNotFound", "no Node has the claim's provider ID");

pub(super) fn await_node(claim: &mut NodeClaim, now: Timestamp) {
    for condition in [REGISTERED, INITIALIZED] {
        claim.set_condition(condition, Unknown, NODE_NOT_FOUND.0, NODE_NOT_FOUND.1, now);
    }
}

impl Memory {
    pub(super) fn register(&mut self, claim: &NodeClaim, cx: &mut Context) -> Step {
        self.launch.launched = None;
        let nodes: Vec<_> = cx.store.nodes_with_id(claim.provider_id().unwrap_or_default()).collect();
        // An instance that was launched late, after an outage, gets as long to boot as any other.
        let boot_time = REGISTRATION_TIMEOUT - LAUNCH_TIMEOUT;
        let timeout = (claim.created() + REGISTRATION_TIMEOUT).max(after(launched_by(claim), boot_time));
        if let Some(Err(error)) = cx.kube_response().filter(|_| cx.now >= timeout)
            && let Some(message) = error.rejection()
        {
            let message = format!("its Node could not be registered within 15 minutes: {message}");
            return self.time_out(claim, "registration_timeout", &message, cx);
        }
        let mut wanted = claim.clone();
        match nodes[..] {
            [node] if is_synced(node, claim) => {
                wanted.status.node_name = Some(node.meta.name.to_string());
                wanted.set_condition(REGISTERED, True, "", "", cx.now);
                if cx.kube_response().is_none_or(Result::is_ok) {
                    pool::record_registration(claim, true, cx);
                }
                let report = Report::Registered { claim: cx.shared.facts(&wanted) };
                return writes::status(claim, &wanted).map_or(Step::Idle, |step| step.then_report(report));
            }
            // However late it is, a Node that has arrived is taken.
            [node] if node.meta.deleted.is_none() => return sync(node, claim, cx),
            [] | [_] => await_node(&mut wanted, cx.now),
            _ => {
                let message = "several Nodes have the claim's provider ID";
                wanted.set_condition(REGISTERED, False, "MultipleNodesFound", message, cx.now);
            }
        }
        if cx.now >= timeout {
            return self.time_out(claim, "registration_timeout", "no Node joined within 15 minutes", cx);
        }
        writes::status(claim, &wanted).unwrap_or(Step::WaitUntil(timeout))
    }
}

/// Registers a Node that its kubelet has made anew, after the first was deleted by force.
pub(super) fn again(claim: &NodeClaim, cx: &mut Context) -> Option<Step> {
    let node =
        cx.store.node_of(claim).filter(|node| nodes::is_unregistered(node) && node.meta.deleted.is_none())?;
    (!is_synced(node, claim)).then(|| sync(node, claim, cx))
}

/// The sync must happen only once: a second would put back startup taints that are already gone.
fn is_synced(node: &Node, claim: &NodeClaim) -> bool {
    nodes::is_registered(node) && node.owner_references.iter().any(|owner| owner.uid == claim.uid())
}

/// Gives the Node everything in one write, so that no pod can land on it half prepared.
fn sync(node: &Node, claim: &NodeClaim, cx: &mut Context) -> Step {
    let mut taints = writes::taints_without(node, taint_key::UNREGISTERED);
    if taints.len() == node.taints.len() {
        let message = "the Node joined without the taint karpenter.sh/unregistered, so pods may have \
                       landed on it too early: add the taint in the user data";
        cx.event(Event::warning(reference(claim), "UnregisteredTaintMissing", message));
    }
    if !nodes::is_marked(node, label::DO_NOT_SYNC_TAINTS) {
        for taint in claim.spec.taints.iter().chain(&claim.spec.startup_taints).flatten() {
            if !taints.iter().any(|present| present.is_same(taint)) {
                taints.push(taint.clone());
            }
        }
    }
    let mut labels = claim.metadata.labels.clone().unwrap_or_default();
    labels.insert(nodes::CLASS_LABEL.into(), claim.spec.node_class_ref.name.clone());
    labels.insert(label::REGISTERED.into(), "true".into());
    let mut annotations = claim.metadata.annotations.clone().unwrap_or_default();
    annotations.retain(|key, _| !OWN_ANNOTATIONS.contains(&key.as_str()));
    let others =
        node.finalizers.iter().map(|held| held.as_str()).filter(|&held| held != finalizer::TERMINATION);
    let mut owners = node.owner_references.clone();
    owners.retain(|owner| owner.uid != claim.uid());
    owners.push(claim.owner_reference());

    let mut patch = json!({
        "metadata": {
            "labels": labels,
            "annotations": annotations,
            "finalizers": others.chain([finalizer::TERMINATION]).collect::<Vec<_>>(),
            "ownerReferences": owners,
        },
        "spec": {"taints": taints},
    });
    steering::begin(&mut patch, node, claim, cx);
    writes::patch(node, patch)
}

pub(super) fn initialize(claim: &NodeClaim, cx: &mut Context) -> Step {
    let mut wanted = claim.clone();
    let Some(node) = cx.store.node_of(claim) else {
        wanted.set_condition(INITIALIZED, Unknown, NODE_NOT_FOUND.0, NODE_NOT_FOUND.1, cx.now);
        return writes::status(claim, &wanted).unwrap_or(Step::Idle);
    };
    if nodes::is_initialized(node) {
        wanted.set_condition(INITIALIZED, True, "", "", cx.now);
        let report = Report::Initialized { claim: cx.shared.facts(claim) };
        return writes::status(claim, &wanted).map_or(Step::Idle, |step| step.then_report(report));
    }
    let Some((reason, message)) = first_obstacle(node, claim) else {
        return writes::patch(node, json!({"metadata": {"labels": {label::INITIALIZED: "true"}}}));
    };
    // The condition never goes back, even for a Node that is starting a second time.
    if !claim.status.conditions.is_true(INITIALIZED) {
        wanted.set_condition(INITIALIZED, Unknown, reason, &message, cx.now);
    }
    writes::status(claim, &wanted).unwrap_or(Step::Idle)
}

fn first_obstacle(node: &Node, claim: &NodeClaim) -> Option<(&'static str, String)> {
    if !node.is_ready() {
        return Some(("NodeNotReady", "the Node is not Ready".into()));
    }
    let startup = claim.startup_taints();
    let taints = convert::to_taints(Some(&node.taints));
    if let Some(taint) = taints.iter().find(|taint| startup.iter().any(|startup| startup.is_same_as(taint))) {
        return Some(("StartupTaintsExist", format!("the Node still has the startup taint {taint}")));
    }
    if let Some(taint) = taints.iter().find(|taint| taint.is_ephemeral()) {
        return Some(("KnownEphemeralTaintsExist", format!("the Node still has the taint {taint}")));
    }
    let requests = claim.requests().unwrap_or_default();
    let (missing, _) = requests.iter().find(|(name, _)| node.allocatable.get(name) == 0)?;
    Some(("ResourceNotRegistered", format!("the Node does not offer {missing} yet")))
}
