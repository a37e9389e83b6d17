//! The API server's defaults for pods, as far as they bear on scheduling.

use serde_json::{Map, Value, json};

use crate::objects::{DEFAULT_GRACE_SECONDS, is_pod_level, remove_nulls};

/// The Pod that a controller would create from a pod template, with [`default_pod`] applied.
pub fn pod_from_template(template: &Value, namespace: &str, name: &str) -> Value {
    let mut pod = json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {
            "namespace": namespace,
            "name": name,
            "labels": template["metadata"]["labels"],
            "annotations": template["metadata"]["annotations"],
        },
        "spec": template["spec"],
    });
    default_pod(&mut pod);
    pod
}

/// Fills in what the API server does for any new Pod: limits stand for absent requests, the ports
/// of a pod on the host's network are host ports, and the grace period is 30 seconds.
///
/// What depends on other objects (LimitRanges, priority and runtime classes) is left to the caller.
/// A part of the wrong type is left as it is, for decoding to report.
pub fn default_pod(pod: &mut Value) {
    remove_nulls(pod);
    let Some(spec) = pod.get_mut("spec").and_then(Value::as_object_mut) else { return };
    spec.entry("terminationGracePeriodSeconds").or_insert(DEFAULT_GRACE_SECONDS.into());
    let host_network = spec.get("hostNetwork") == Some(&Value::Bool(true));

    let mut requested = Vec::new();
    for list in ["containers", "initContainers"] {
        for container in objects_in(spec.get_mut(list)) {
            fill_requests(container, |_| true);
            let requests = container.get("resources").and_then(|resources| resources["requests"].as_object());
            requested.extend(requests.into_iter().flat_map(Map::keys).cloned());
            for port in objects_in(container.get_mut("ports")).filter(|_| host_network) {
                if let Some(number) = port.get("containerPort").cloned()
                    && port.get("hostPort").is_none_or(|host_port| host_port == 0)
                {
                    port.insert("hostPort".to_owned(), number);
                }
            }
        }
    }
    // Where containers ask for CPU or memory, their sum is the pod's request, not the pod's limit.
    fill_requests(spec, |name| {
        is_pod_level(name) && (name.starts_with("hugepages-") || !requested.iter().any(|asked| asked == name))
    });
}

fn objects_in(list: Option<&mut Value>) -> impl Iterator<Item = &mut Map<String, Value>> {
    list.and_then(Value::as_array_mut).into_iter().flatten().filter_map(Value::as_object_mut)
}

fn fill_requests(owner: &mut Map<String, Value>, applies: impl Fn(&str) -> bool) {
    let Some(Value::Object(resources)) = owner.get_mut("resources") else { return };
    let Some(Value::Object(limits)) = resources.get("limits").cloned() else { return };
    for (name, limit) in limits.into_iter().filter(|(name, _)| applies(name)) {
        if let Value::Object(requests) = resources.entry("requests").or_insert_with(|| json!({})) {
            requests.entry(name).or_insert(limit);
        }
    }
}
