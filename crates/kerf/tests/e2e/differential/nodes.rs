//! The Nodes that a pool can launch, and what comes with a Node. Selectors and tolerations are
//! matched here on the JSON, so that a fault in kerf's own matching is not on both sides.

use kerf_model::{InstanceType, InstanceTypes, Labels, Offering, label};
use serde_json::{Map, Value, json};

use super::generate::{DRIVER, TIER, TIERS};
use crate::bed::{items, text};

pub const OLD_ZONE: &str = "failure-domain.beta.kubernetes.io/zone";
pub const VOLUME_ZONE: &str = "topology.ebs.csi.aws.com/zone";

pub fn name(object: &Value) -> &str {
    text(&object["metadata"]["name"])
}

/// A Node of no pool, as it is once it has started.
pub fn unmanaged(name: &str, machine: &InstanceType, offering: &Offering) -> Value {
    let mut labels = machine.labels.clone();
    labels.extend(Labels::clone(&offering.labels));
    labels.extend(label::from_pairs([
        (label::HOSTNAME, name),
        (OLD_ZONE, &offering.zone),
        (VOLUME_ZONE, &offering.zone),
    ]));
    let amounts =
        machine.allocatable.quantities().map(|(name, amount)| (name.into(), amount.to_string().into()));
    let amounts: Map<_, _> = amounts.collect();
    json!({
        "kind": "Node",
        "metadata": {"name": name, "labels": labels},
        "spec": {"taints": []},
        "status": {"capacity": amounts},
    })
}

/// `chosen` holds the labels that the pool's requirements leave to the launch.
pub fn of_pool(
    name: &str,
    pool: &Value,
    machine: &InstanceType,
    offering: &Offering,
    chosen: &Labels,
) -> Value {
    let mut node = unmanaged(name, machine, offering);
    let template = &pool["spec"]["template"];
    let labels = &mut node["metadata"]["labels"];
    for (key, value) in chosen {
        labels[key.as_str()] = value.as_str().into();
    }
    for (key, value) in template["metadata"]["labels"].as_object().into_iter().flatten() {
        labels[key] = value.clone();
    }
    labels[label::NODE_POOL] = self::name(pool).into();
    node["spec"]["taints"] = items(&template["spec"]["taints"]).into();
    node
}

pub fn is_allowed_by(pool: &Value, node: &Value) -> bool {
    meets_all(&pool["spec"]["template"]["spec"]["requirements"], &node["metadata"]["labels"])
}

pub fn available(catalog: &InstanceTypes) -> impl Iterator<Item = (&InstanceType, &Offering)> {
    let all = catalog.types.iter().flat_map(|machine| machine.offerings.iter().map(move |it| (machine, it)));
    all.filter(|(_, offering)| offering.available)
}

/// One Node for each thing that the pool could launch now.
pub fn all_of_pool(pool: &Value, catalog: &InstanceTypes) -> Vec<Value> {
    let requirements = items(&pool["spec"]["template"]["spec"]["requirements"]);
    let choices = match requirements.iter().any(|requirement| requirement["key"] == TIER) {
        true => TIERS.map(|tier| label::from_pairs([(TIER, tier)])).to_vec(),
        false => vec![Labels::new()],
    };
    let mut nodes = Vec::new();
    for (machine, offering) in available(catalog) {
        for (index, chosen) in choices.iter().enumerate() {
            let Offering { zone, capacity_type, .. } = offering;
            let name = format!("fresh-{}-{}-{zone}-{capacity_type}-{index}", name(pool), machine.name);
            nodes.push(of_pool(&name, pool, machine, offering, chosen));
        }
    }
    nodes.retain(|node| is_allowed_by(pool, node));
    nodes
}

pub fn csi_node(node: &str, limit: u64) -> Value {
    let driver = json!({"name": DRIVER, "nodeID": node, "allocatable": {"count": limit}});
    json!({"kind": "CSINode", "metadata": {"name": node}, "spec": {"drivers": [driver]}})
}

/// The pod that the DaemonSet controller would put on the node, if any.
pub fn daemon_pod(daemon_set: &Value, node: &Value) -> Option<Value> {
    let mut pod = daemon_set["spec"]["template"].clone();
    let (spec, labels) = (&pod["spec"], &node["metadata"]["labels"]);
    let selector = spec["nodeSelector"].as_object().into_iter().flatten();
    let required = &spec["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"];
    let matches = |term: &Value| {
        !items(&term["matchExpressions"]).is_empty() && meets_all(&term["matchExpressions"], labels)
    };
    let is_harmless = |taint: &Value| {
        taint["effect"] == "PreferNoSchedule"
            || taint["key"] == "node.kubernetes.io/unschedulable"
            || items(&spec["tolerations"]).iter().any(|toleration| tolerates(toleration, taint))
    };
    let belongs = { selector }.all(|(key, value)| labels[key] == *value)
        && (required.is_null() || items(&required["nodeSelectorTerms"]).iter().any(matches))
        && items(&node["spec"]["taints"]).iter().all(is_harmless);

    let owner = &daemon_set["metadata"];
    pod["kind"] = "Pod".into();
    pod["metadata"]["name"] = format!("{}-{}", name(daemon_set), name(node)).into();
    pod["metadata"]["namespace"] = owner["namespace"].clone();
    pod["metadata"]["ownerReferences"] = json!([
        {"apiVersion": "apps/v1", "kind": "DaemonSet", "name": owner["name"], "uid": owner["uid"], "controller": true}
    ]);
    pod["spec"]["nodeName"] = name(node).into();
    belongs.then_some(pod)
}

fn meets_all(expressions: &Value, labels: &Value) -> bool {
    items(expressions).iter().all(|expression| {
        let (value, values) = (&labels[text(&expression["key"])], items(&expression["values"]));
        let number = |value: &Value| text(value).parse::<i64>().ok();
        let order = || Some(number(value)?.cmp(&number(values.first()?)?));
        match text(&expression["operator"]) {
            "In" => values.contains(value),
            "NotIn" => !values.contains(value),
            "Exists" => !value.is_null(),
            "DoesNotExist" => value.is_null(),
            "Gt" => order().is_some_and(|order| order.is_gt()),
            "Lt" => order().is_some_and(|order| order.is_lt()),
            other => panic!("unknown operator {other:?}"),
        }
    })
}

fn tolerates(toleration: &Value, taint: &Value) -> bool {
    let covers = |field: &str| toleration[field].is_null() || toleration[field] == taint[field];
    covers("key")
        && covers("effect")
        && (toleration["operator"] == "Exists" || text(&toleration["value"]) == text(&taint["value"]))
}
