//! The log line for each of the engine's reports, with the messages that Karpenter's users search for.

use kerf_api::objects::Kind;
use kerf_engine::{LIFECYCLE_CONTROLLER, ObjectRef, Report};
use kerf_model::{Price, Resources};
use tracing::{debug, error, info};

pub const PROVISIONER: &str = "provisioner";
pub const DRIFT: &str = "nodeclaim.disruption";
pub const TERMINATION: &str = "node.termination";

macro_rules! about_claim {
    ($controller:expr, $claim:expr, $($rest:tt)*) => {
        info!(
            controller = $controller,
            NodeClaim.name = $claim.name.as_str(),
            NodePool.name = $claim.pool.as_str(),
            Node.name = $claim.node.as_str(),
            "provider-id" = $claim.provider_id.as_str(),
            $($rest)*
        )
    };
}

macro_rules! about_pod {
    ($level:ident, $controller:expr, $pod:expr, $($rest:tt)*) => {{
        let (namespace, name) = $pod.split_once('/').unwrap_or(("", $pod));
        $level!(controller = $controller, Pod.namespace = namespace, Pod.name = name, $($rest)*)
    }};
}

pub fn log(report: &Report) {
    match report {
        Report::Planned { pods, placed, refused, launches, price, lower_bound } => info!(
            controller = PROVISIONER,
            pods,
            placed,
            refused,
            nodeclaims = launches,
            "price-per-hour" = price.dollars_per_hour(),
            "lower-bound-per-hour" = lower_bound.dollars_per_hour(),
            "found provisionable pod(s)"
        ),
        Report::PodRefused { pod, reason, message } => {
            about_pod!(error, PROVISIONER, pod, reason, error = message, "could not schedule pod");
        }
        Report::ClaimCreated { claim, pods, requests, .. } => {
            about_claim!(PROVISIONER, claim, pods, requests = describe(requests), "created nodeclaim");
        }
        Report::Launched { claim, allocatable } => about_claim!(
            LIFECYCLE_CONTROLLER,
            claim,
            "instance-type" = claim.instance_type.as_str(),
            zone = claim.zone.as_str(),
            "capacity-type" = claim.capacity_type.as_str(),
            "price-per-hour" = claim.price.map(Price::dollars_per_hour),
            allocatable = describe(allocatable),
            "launched nodeclaim"
        ),
        Report::Registered { claim } => about_claim!(LIFECYCLE_CONTROLLER, claim, "registered nodeclaim"),
        Report::Initialized { claim } => about_claim!(LIFECYCLE_CONTROLLER, claim, "initialized nodeclaim"),
        Report::Drift { claim, reason: Some(reason) } => {
            about_claim!(DRIFT, claim, reason = reason.as_str(), "marking drifted");
        }
        Report::Drift { claim, reason: None } => about_claim!(DRIFT, claim, "no longer drifted"),
        Report::Repaired { .. } | Report::Batched { .. } | Report::MessageDeleted | Report::Measured(_) => {}
        Report::Learned { class, instance_type, allocatable } => info!(
            controller = "nodeclass",
            EC2NodeClass.name = class.as_str(),
            "instance-type" = instance_type.as_str(),
            allocatable = allocatable.as_ref().map_or("as estimated".into(), describe),
            "learned instance type size"
        ),
        Report::Decided { reason, claims, replacements, pods, saving } => {
            let claims: Vec<_> = claims.iter().map(|claim| claim.name.as_str()).collect();
            info!(
                controller = "disruption",
                reason,
                decision = if replacements.is_empty() { "delete" } else { "replace" },
                nodeclaims = claims.join(", "),
                replacements = replacements.join(", "),
                pods,
                saving = saving.map(|saving| saving.to_string()),
                "started a disruption"
            );
        }
        Report::CalledOff { claim, message } => {
            info!(
                controller = "disruption",
                NodeClaim.name = claim.as_str(),
                detail = message,
                "called off a disruption"
            );
        }
        Report::RolloutHalted { pool, message } => {
            error!(
                controller = "disruption",
                NodePool.name = pool.as_str(),
                detail = message,
                "halted a rollout"
            );
        }
        Report::Disrupted { claim, reason, message } => {
            about_claim!("disruption", claim, reason, detail = message, "disrupting node(s)");
        }
        Report::Tainted { node } => {
            info!(controller = TERMINATION, Node.name = node.as_str(), "tainted node")
        }
        Report::Eviction { pod, node, code: 200..300, .. } => {
            about_pod!(debug, TERMINATION, pod, Node.name = node.as_str(), "evicted pod");
        }
        Report::Eviction { pod, node, code, .. } => {
            about_pod!(debug, TERMINATION, pod, Node.name = node.as_str(), code, "eviction refused");
        }
        Report::Surge { pod, undone: false } => about_pod!(info, TERMINATION, pod, "surging pod"),
        Report::Surge { pod, undone: true } => {
            about_pod!(info, TERMINATION, pod, "gave pod back to its replicaset")
        }
        Report::PodDeleted { pod, node, .. } => {
            about_pod!(
                info,
                TERMINATION,
                pod,
                Node.name = node.as_str(),
                "deleted pod for its node's deadline"
            );
        }
        Report::Drained { claim } => about_claim!(TERMINATION, claim, "drained node"),
        Report::NodeDeleted { claim, .. } => about_claim!(TERMINATION, claim, "deleted node"),
        Report::ClaimDeleted { claim, .. } => about_claim!(LIFECYCLE_CONTROLLER, claim, "deleted nodeclaim"),
        Report::OrphanTerminated { provider_id } => info!(
            controller = "instance.garbagecollection",
            "provider-id" = provider_id.as_str(),
            "terminating an instance that has no nodeclaim"
        ),
        Report::MessageReceived { label, age } => {
            debug!(
                controller = "interruption",
                messageKind = label,
                age = format!("{age:#}"),
                "received a message"
            );
        }
        Report::Unhealthy { claim, label } => {
            about_claim!("interruption.instancestatus", claim, reason = label, "detected unhealthy instance");
        }
        Report::Failure { controller, object, message } => failure(controller, object.as_ref(), message),
    }
}

fn failure(controller: &str, object: Option<&ObjectRef>, message: &str) {
    let name_if = |kind| object.filter(|object| object.kind == kind).map(|object| object.name.as_str());
    error!(
        controller,
        kind = object.map(|object| object.kind.as_str()),
        namespace = object.map(|object| object.namespace.as_str()),
        name = object.map(|object| object.name.as_str()),
        NodeClaim.name = name_if(Kind::NodeClaim),
        Node.name = name_if(Kind::Node),
        error = message,
        "Reconciler error"
    );
}

fn describe(resources: &Resources) -> String {
    let amounts: Vec<String> =
        resources.quantities().map(|(name, amount)| format!("{name}={amount}")).collect();
    amounts.join(",")
}
