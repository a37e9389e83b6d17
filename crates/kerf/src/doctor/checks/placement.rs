//! The controller must run on nodes that are not its own: it would evict itself, and once its last node
//! had gone nothing would launch another.

use kerf_model::label::{EKS_COMPUTE_TYPE, NODE_POOL};
use kerf_sim::text::counted;
use serde_json::{Value, json};

use crate::doctor::facts::Facts;
use crate::doctor::gap::Seen;
use crate::doctor::report::{Check, Status};
use crate::doctor::shell;
use crate::live::deployment::Deployment;
use crate::live::json::Json;

/// Labels that only nodes of EKS's or eksctl's making have.
const FOREIGN_LABELS: [&str; 3] =
    ["eks.amazonaws.com/nodegroup", EKS_COMPUTE_TYPE, "alpha.eksctl.io/nodegroup-name"];
const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";

pub fn check(facts: &Facts, check: &mut Check) -> Seen<String> {
    let (nodes, installed) = (facts.kube.nodes.as_ref()?, facts.installed()?);
    let others = nodes
        .iter()
        .filter(|node| node.label(NODE_POOL).is_none() && node["spec"]["unschedulable"] != true)
        .count();
    let pods = if installed.is_some() { facts.kube.pods.as_deref()? } else { &[] };
    let hosts = Vec::from_iter(
        pods.iter().filter_map(|pod| nodes.iter().find(|node| pod["spec"]["nodeName"] == node.name())),
    );
    if !hosts.is_empty() && hosts.iter().all(|node| node.label(EKS_COMPUTE_TYPE) == Some("fargate")) {
        return Ok("the controller runs on Fargate".into());
    }

    let wanted = installed.map_or(2, Deployment::replicas) as usize;
    let own = hosts.iter().find(|node| node.label(NODE_POOL).is_some());
    if others < wanted && (hosts.len() < wanted || own.is_some()) {
        let name = facts.cluster_name();
        let words = [
            "eksctl",
            "create",
            "nodegroup",
            "--cluster",
            name,
            "--name",
            "system",
            "--nodes",
            &wanted.to_string(),
        ];
        let region = facts.shell.region.iter().flat_map(|region| ["--region", region]);
        check.warn(
            format!(
                "The cluster has {} outside NodePools, and the controller's {} must each have one. Helm times out waiting for the rest",
                counted(others, "schedulable Node"),
                counted(wanted, "replica")
            ),
            "add a small node group or a Fargate profile, or lower the chart's replicas",
            [shell::line(words.into_iter().chain(region))],
        );
    }
    let Some(deployment) = installed else {
        return Ok(format!("{} can run the controller", counted(others, "Node")));
    };
    let is_guarded = is_guarded(deployment.pod());
    if own.is_some() || !is_guarded {
        let (message, command) = match own {
            Some(node) if is_guarded => (
                format!("The controller runs on {}, a node of its own making", node.name()),
                facts.shell.kubectl(&[
                    "-n",
                    &deployment.namespace,
                    "rollout",
                    "restart",
                    &deployment.reference(),
                ]),
            ),
            Some(node) => (
                format!(
                    "The controller runs on {}, a node of its own making, which it may remove",
                    node.name()
                ),
                guard(facts, deployment),
            ),
            None => (
                format!(
                    "Nothing keeps Deployment {deployment} off the nodes that it makes. A rule about karpenter.sh/provisioner-name does not"
                ),
                guard(facts, deployment),
            ),
        };
        let fix = format!(
            "keep it off nodes that have the label {NODE_POOL}, as the chart's default affinity does"
        );
        check.find(Status::fail_if(own.is_some()), message, fix, [command]);
    }
    Ok("the controller is kept off the nodes that it makes".into())
}

fn terms(pod: &Value) -> &[Value] {
    pod["affinity"]["nodeAffinity"][REQUIRED]["nodeSelectorTerms"].items()
}

fn is_guarded(pod: &Value) -> bool {
    let excludes = |rule: &Value| match rule["operator"].text() {
        "DoesNotExist" => rule["key"] == NODE_POOL,
        "In" | "Exists" => FOREIGN_LABELS.contains(&rule["key"].text()),
        _ => false,
    };
    // Terms are alternatives, so each must exclude.
    FOREIGN_LABELS.iter().any(|key| pod["nodeSelector"].get(key).is_some())
        || !terms(pod).is_empty()
            && terms(pod).iter().all(|term| term["matchExpressions"].items().iter().any(excludes))
}

/// A patch replaces the whole list, so this adds the rule to each term that there is.
fn guard(facts: &Facts, deployment: &Deployment) -> String {
    let mut terms = terms(deployment.pod()).to_vec();
    terms.extend(terms.is_empty().then(|| json!({})));
    for term in &mut terms {
        let rule = json!({"key": NODE_POOL, "operator": "DoesNotExist"});
        term["matchExpressions"] = term["matchExpressions"].items().iter().cloned().chain([rule]).collect();
    }
    let patch = json!({"spec": {"template": {"spec": {"affinity": {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": terms}}}}}}});
    facts.shell.kubectl(&[
        "-n",
        &deployment.namespace,
        "patch",
        &deployment.reference(),
        "--type=merge",
        "-p",
        &patch.to_string(),
    ])
}
