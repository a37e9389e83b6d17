//! A kubelet's own check of a pod that was bound to its node.
//!
//! The API server accepts any binding, so this is what exposes a node that was overfilled. It shares no
//! scheduling code with the controller, whose mistakes it is there to catch.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{
    Container, ContainerPort, Node, NodeSelectorRequirement, NodeSelectorTerm, PodSpec, Taint, Toleration,
};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use kerf_model::resource;

/// Why a pod was refused, as its status gives it.
#[derive(Debug, PartialEq, Eq)]
pub struct Rejection {
    pub reason: String,
    pub message: String,
}

/// Millicores of CPU, and whole units of anything else.
type Amounts = BTreeMap<String, i64>;

/// Decides whether `pod` may start on `node` beside the pods that are `running` there.
pub fn admit(pod: &PodSpec, node: &Node, running: &[&PodSpec]) -> Result<(), Rejection> {
    fits(pod, node, running)?;
    let predicate = |name: &str, detail: &str| {
        Err(Rejection { reason: name.into(), message: format!("Predicate {name} failed: {detail}") })
    };
    if !selects(pod, node) {
        return predicate("NodeAffinity", "node(s) didn't match Pod's node affinity/selector");
    }
    if host_ports(pod)
        .any(|port| running.iter().flat_map(|pod| host_ports(pod)).any(|used| clash(port, used)))
    {
        return predicate("NodePorts", "node(s) didn't have free ports for the requested pod ports");
    }
    let mut taints = node.spec.iter().flat_map(|spec| spec.taints.iter().flatten());
    let tolerated = |taint| pod.tolerations.iter().flatten().any(|toleration| tolerates(toleration, taint));
    if taints.any(|taint| taint.effect == "NoExecute" && !tolerated(taint)) {
        return predicate("TaintToleration", "node(s) had taints that the pod didn't tolerate");
    }
    Ok(())
}

fn fits(pod: &PodSpec, node: &Node, running: &[&PodSpec]) -> Result<(), Rejection> {
    let allocatable = amounts(node.status.as_ref().and_then(|status| status.allocatable.as_ref()));
    let mut used = Amounts::new();
    for pod in running {
        add(&mut used, &requests(pod));
    }
    let mut wanted: Vec<_> = requests(pod).into_iter().collect();
    let order = ["pods", "cpu", "memory", "ephemeral-storage"];
    wanted.sort_by_key(|(name, _)| order.iter().position(|known| known == name).unwrap_or(order.len()));

    for (name, requested) in wanted {
        // An extended resource that the node does not list may belong to the cluster, so a kubelet skips it.
        if requested == 0 || (name.contains('/') && !allocatable.contains_key(&name)) {
            continue;
        }
        let [used, capacity] = [&used, &allocatable].map(|amounts| amounts.get(&name).copied().unwrap_or(0));
        if requested > capacity.saturating_sub(used) {
            return Err(Rejection {
                reason: format!("OutOf{name}"),
                message: format!(
                    "Node didn't have enough resource: {name}, requested: {requested}, used: {used}, \
                     capacity: {capacity}"
                ),
            });
        }
    }
    Ok(())
}

/// The most that the pod needs at any moment of its life.
fn requests(pod: &PodSpec) -> Amounts {
    let of = |container: &Container| amounts(container.resources.as_ref().and_then(|r| r.requests.as_ref()));
    let mut total = Amounts::new();
    let mut init_peak = Amounts::new();
    for container in pod.init_containers.iter().flatten() {
        if is_sidecar(container) {
            add(&mut total, &of(container));
        } else {
            let mut step = of(container);
            add(&mut step, &total);
            raise(&mut init_peak, &step);
        }
    }
    for container in &pod.containers {
        add(&mut total, &of(container));
    }
    raise(&mut total, &init_peak);
    total.extend(amounts(pod.resources.as_ref().and_then(|resources| resources.requests.as_ref())));
    add(&mut total, &amounts(pod.overhead.as_ref()));
    total.insert("pods".into(), 1);
    total
}

pub fn is_sidecar(init_container: &Container) -> bool {
    init_container.restart_policy.as_deref() == Some("Always")
}

fn amounts(list: Option<&BTreeMap<String, Quantity>>) -> Amounts {
    // The API server has validated the syntax.
    let amount =
        |name, quantity: &Quantity| quantity.0.parse().map_or(0, |parsed| resource::amount(name, parsed));
    list.into_iter().flatten().map(|(name, quantity)| (name.clone(), amount(name, quantity))).collect()
}

fn add(total: &mut Amounts, more: &Amounts) {
    for (name, amount) in more {
        let sum = total.entry(name.clone()).or_default();
        *sum = sum.saturating_add(*amount);
    }
}

fn raise(peak: &mut Amounts, other: &Amounts) {
    for (name, amount) in other {
        let highest = peak.entry(name.clone()).or_default();
        *highest = (*highest).max(*amount);
    }
}

fn selects(pod: &PodSpec, node: &Node) -> bool {
    let label = |key: &str| node.metadata.labels.as_ref()?.get(key).map(String::as_str);
    let term_matches = |term: &NodeSelectorTerm| {
        let expressions = term.match_expressions.as_deref().unwrap_or_default();
        let fields = term.match_fields.as_deref().unwrap_or_default();
        !(expressions.is_empty() && fields.is_empty())
            && expressions.iter().all(|requirement| holds(requirement, label(&requirement.key)))
            && fields.iter().all(|requirement| holds(requirement, node.metadata.name.as_deref()))
    };
    let required = pod.affinity.as_ref().and_then(|affinity| {
        affinity.node_affinity.as_ref()?.required_during_scheduling_ignored_during_execution.as_ref()
    });
    pod.node_selector.iter().flatten().all(|(key, value)| label(key) == Some(value))
        && required.is_none_or(|selector| selector.node_selector_terms.iter().any(term_matches))
}

fn holds(requirement: &NodeSelectorRequirement, value: Option<&str>) -> bool {
    let values = requirement.values.as_deref().unwrap_or_default();
    let listed = values.iter().any(|listed| Some(listed.as_str()) == value);
    let numbers = || Some((value?.parse::<i64>().ok()?, values.first()?.parse::<i64>().ok()?));
    match requirement.operator.as_str() {
        "In" => listed,
        "NotIn" => !listed,
        "Exists" => value.is_some(),
        "DoesNotExist" => value.is_none(),
        "Gt" => numbers().is_some_and(|(value, bound)| value > bound),
        "Lt" => numbers().is_some_and(|(value, bound)| value < bound),
        _ => false,
    }
}

fn host_ports(pod: &PodSpec) -> impl Iterator<Item = &ContainerPort> {
    let sidecars = pod.init_containers.iter().flatten().filter(|container| is_sidecar(container));
    let ports = sidecars.chain(&pod.containers).flat_map(|container| container.ports.iter().flatten());
    ports.filter(|port| port.host_port.is_some_and(|number| number > 0))
}

fn clash(a: &ContainerPort, b: &ContainerPort) -> bool {
    let [ip_a, ip_b] = [a, b].map(|port| port.host_ip.as_deref().filter(|ip| !["", "0.0.0.0"].contains(ip)));
    let [protocol_a, protocol_b] = [a, b].map(|port| port.protocol.as_deref().unwrap_or("TCP"));
    a.host_port == b.host_port
        && protocol_a == protocol_b
        && (ip_a.is_none() || ip_b.is_none() || ip_a == ip_b)
}

fn tolerates(toleration: &Toleration, taint: &Taint) -> bool {
    let blank_or =
        |field: &Option<String>, wanted: &str| field.as_deref().is_none_or(|f| f.is_empty() || f == wanted);
    let same_value = toleration.value.as_deref().unwrap_or("") == taint.value.as_deref().unwrap_or("");
    blank_or(&toleration.effect, &taint.effect)
        && blank_or(&toleration.key, &taint.key)
        && (toleration.operator.as_deref() == Some("Exists") || same_value)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn node() -> Node {
        serde_json::from_value(json!({
            "metadata": {"name": "n", "labels": {"zone": "a", "cpus": "2"}},
            "spec": {"taints": [{"key": "cordon", "effect": "NoSchedule"}]},
            "status": {"allocatable": {"cpu": "1930m", "memory": "1Gi", "pods": "3", "nvidia.com/gpu": "1"}},
        }))
        .unwrap()
    }

    fn container(requests: Value) -> Value {
        json!({"name": "c", "resources": {"requests": requests}})
    }

    fn asking(requests: Value) -> Value {
        json!({"containers": [container(requests)]})
    }

    fn verdict_on(node: &Node, pod: Value, running: &[Value]) -> String {
        let spec = |mut value: Value| {
            value.as_object_mut().unwrap().entry("containers").or_insert(json!([]));
            serde_json::from_value::<PodSpec>(value).unwrap()
        };
        let running: Vec<_> = running.iter().cloned().map(spec).collect();
        admit(&spec(pod), node, &running.iter().collect::<Vec<_>>())
            .map_or_else(|r| r.reason, |()| "ok".into())
    }

    fn verdict(pod: Value, running: &[Value]) -> String {
        verdict_on(&node(), pod, running)
    }

    #[test]
    fn a_pod_fits_to_the_last_millicore_and_byte() {
        let running = [asking(json!({"cpu": "1", "memory": "512Mi"}))];
        assert_eq!(verdict(asking(json!({"cpu": "930m", "memory": "512Mi"})), &running), "ok");
        assert_eq!(verdict(asking(json!({"cpu": "931m"})), &running), "OutOfcpu");
        assert_eq!(verdict(asking(json!({"memory": "536870913"})), &running), "OutOfmemory");
    }

    #[test]
    fn the_pod_limit_is_reported_before_other_shortages() {
        let running = [json!({}), json!({}), json!({})];
        assert_eq!(verdict(asking(json!({"cpu": "9"})), &running), "OutOfpods");
    }

    #[test]
    fn only_extended_resources_that_the_node_lists_are_counted() {
        assert_eq!(verdict(asking(json!({"nvidia.com/gpu": "2"})), &[]), "OutOfnvidia.com/gpu");
        assert_eq!(verdict(asking(json!({"example.com/licence": "2"})), &[]), "ok");
    }

    #[test]
    fn init_containers_run_beside_earlier_sidecars_only() {
        let mut sidecar = container(json!({"cpu": "1"}));
        sidecar["restartPolicy"] = json!("Always");
        let init = container(json!({"cpu": "1500m"}));
        assert_eq!(verdict(json!({"initContainers": [init, sidecar]}), &[]), "ok");
        assert_eq!(verdict(json!({"initContainers": [sidecar, init]}), &[]), "OutOfcpu");
    }

    #[test]
    fn overhead_adds_to_pod_level_requests() {
        let pod =
            |overhead| json!({"resources": {"requests": {"cpu": "1900m"}}, "overhead": {"cpu": overhead}});
        assert_eq!(verdict(pod("30m"), &[]), "ok");
        assert_eq!(verdict(pod("31m"), &[]), "OutOfcpu");
    }

    #[test]
    fn the_selector_and_one_affinity_term_must_match() {
        let affinity = |terms: Value| {
            let required = json!({"nodeSelectorTerms": terms});
            json!({"affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": required}}})
        };
        let above =
            |bound| json!({"matchExpressions": [{"key": "cpus", "operator": "Gt", "values": [bound]}]});
        let named = json!({"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["n"]}]});
        assert_eq!(verdict(json!({"nodeSelector": {"zone": "b"}}), &[]), "NodeAffinity");
        assert_eq!(verdict(affinity(json!([above("1")])), &[]), "ok");
        assert_eq!(verdict(affinity(json!([above("2"), {}])), &[]), "NodeAffinity");
        assert_eq!(verdict(affinity(json!([above("2"), named])), &[]), "ok");
    }

    #[test]
    fn a_host_port_is_taken_once_per_protocol() {
        let pod = |protocol| json!({"containers": [{"name": "c", "ports": [{"containerPort": 1, "hostPort": 53, "protocol": protocol}]}]});
        assert_eq!(verdict(pod("TCP"), &[pod("TCP")]), "NodePorts");
        assert_eq!(verdict(pod("UDP"), &[pod("TCP")]), "ok");
    }

    #[test]
    fn only_no_execute_taints_keep_a_pod_out() {
        let mut node = node();
        node.spec.as_mut().unwrap().taints.as_mut().unwrap()[0].effect = "NoExecute".into();
        assert_eq!(verdict(json!({}), &[]), "ok");
        assert_eq!(verdict_on(&node, json!({}), &[]), "TaintToleration");
        assert_eq!(verdict_on(&node, json!({"tolerations": [{"operator": "Exists"}]}), &[]), "ok");
    }
}
