//! Whether kerf would replace nodes that the present controller leaves alone.

use std::collections::{BTreeMap, BTreeSet};

use kerf_api::names::condition::DRIFTED;
use kerf_api::names::drift;
use kerf_api::{Budget, DisruptionReason, NodeClaim, NodePool};
use kerf_model::label::NODE_POOL;
use kerf_sim::text::counted;
use serde_json::json;

use super::some;
use crate::doctor::facts::Facts;
use crate::doctor::gap::Seen;
use crate::doctor::report::{Check, Status};

pub fn check(facts: &Facts, check: &mut Check) -> Seen<String> {
    let fleet = facts.kube.fleet.as_ref()?;
    if fleet.claims.is_empty() {
        return check.skip("there is no NodeClaim to take over");
    }
    let forecast = facts.aws.forecast.as_ref()?;
    forecast.doubts.iter().for_each(|gap| check.lack(gap));
    let (marked, current): (Vec<_>, Vec<_>) =
        fleet.claims.iter().partition(|claim| claim.status.conditions.is_true(DRIFTED));
    let mut by_reason = BTreeMap::<_, Vec<&NodeClaim>>::new();
    for claim in current {
        if let Some(reason) = forecast.drifted.get(claim.name()) {
            by_reason.entry(reason.as_str()).or_default().push(claim);
        }
    }

    for (reason, claims) in by_reason {
        let names: BTreeSet<_> = claims.iter().filter_map(|claim| claim.label(NODE_POOL)).collect();
        let open = Vec::from_iter(
            fleet.pools.iter().filter(|pool| names.contains(pool.name()) && !holds_drift(pool)),
        );
        let nodes = claims.iter().map(|claim| claim.status.node_name.as_deref().unwrap_or(claim.name()));
        let message = format!(
            "kerf would mark {} as drifted ({reason}): {}. {}",
            counted(claims.len(), "node"),
            some(nodes),
            cause(reason)
        );
        if open.is_empty() {
            let commands =
                Vec::from_iter(names.iter().map(|name| facts.shell.kubectl(&["edit", "nodepool", name])));
            check.warn(message, "a budget of 0 keeps them. Remove it when they may be replaced", commands);
            continue;
        }
        let hold = |pool: &NodePool| {
            let budgets = pool.spec.disruption.budgets.iter().map(|budget| json!(budget));
            let budgets = Vec::from_iter(budgets.chain([json!({"nodes": "0", "reasons": ["Drifted"]})]));
            let patch = json!({"spec": {"disruption": {"budgets": budgets}}}).to_string();
            facts.shell.kubectl(&["patch", "nodepool", pool.name(), "--type=merge", "-p", &patch])
        };
        check.find(
            Status::Fail,
            message,
            "remove the cause, or hold the nodes with a budget of 0 until they may be replaced",
            Vec::from_iter(open.into_iter().map(|pool| hold(pool))),
        );
    }
    let besides = if marked.is_empty() {
        String::new()
    } else {
        format!(", besides the {} drifted already", marked.len())
    };
    Ok(format!("kerf would drift none of {}{besides}", counted(fleet.claims.len(), "node")))
}

fn holds_drift(pool: &NodePool) -> bool {
    let holds = |budget: &Budget| {
        budget.is_shut_for_good()
            && budget.reasons.as_ref().is_none_or(|reasons| reasons.contains(&DisruptionReason::Drifted))
    };
    pool.spec.disruption.budgets.iter().any(holds)
}

fn cause(reason: &str) -> &'static str {
    match reason {
        drift::NODE_CLASS => {
            "Their EC2NodeClass has another hash now. If it was not edited, settings.clusterCABundle differs from the one that they were launched with"
        }
        drift::NODE_POOL => "Their NodePool's template has changed since they were launched",
        drift::REQUIREMENTS => "They do not meet their NodePool's requirements",
        drift::AMI => {
            "Their class selects another AMI now. A running controller keeps what an alias such as @latest stood for up to a day, and a new one looks at once"
        }
        drift::SUBNET => "Their class no longer selects their subnet",
        drift::SECURITY_GROUP => "Their class selects other security groups now",
        drift::INSTANCE_TYPE => {
            "Their type is no longer offered in their zone, or their class has no subnet there"
        }
        _ => "They differ from what their class selects now",
    }
}
