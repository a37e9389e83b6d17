//! The benchmark's fixed setting and its workloads, as Kubernetes objects.

use serde_json::{Value, json};

use crate::{Deployment, Topology, Workload};

/// The Node that is there from the start.
const STANDING_NODE: &str = "standing";

const CLASS: &str = include_str!("../../../examples/inflate/nodeclass.yaml");
const IMAGE: &str = "public.ecr.aws/eks-distro/kubernetes/pause:3.7";

/// Names, millicores and MiB. The bounds count on three pods with 250m and 300 MiB between them.
const DAEMONS: [(&str, u32, u32); 3] = [("network", 50, 60), ("proxy", 100, 112), ("logs", 100, 128)];

#[derive(Clone, Copy, Debug)]
pub enum Disruption {
    /// The fleet stays as it was first bought.
    Never,
    /// What a NodePool has unless it says otherwise.
    Default,
}

/// The NodePool and its class.
pub fn pool(workload: &Workload, disruption: Disruption) -> String {
    let disruption = match disruption {
        Disruption::Never => json!({"consolidateAfter": "Never", "budgets": [{"nodes": "0"}]}),
        Disruption::Default => json!({
            "consolidationPolicy": "WhenEmptyOrUnderutilized",
            "consolidateAfter": "0s",
            "budgets": [{"nodes": "10%"}],
        }),
    };
    let require =
        |key, operator, values: &[&str]| json!({"key": key, "operator": operator, "values": values});
    let mut requirements = vec![
        require("kubernetes.io/arch", "In", &["amd64"]),
        require("kubernetes.io/os", "In", &["linux"]),
        require("karpenter.sh/capacity-type", "In", &["on-demand"]),
        require("karpenter.k8s.aws/instance-category", "In", workload.categories()),
        require("karpenter.k8s.aws/instance-generation", "Gt", &["2"]),
    ];
    let size = workload.node_cpus.map(|cpus| cpus.to_string());
    requirements.extend(size.map(|cpus| require("karpenter.k8s.aws/instance-cpu", "In", &[&cpus])));
    let pool = json!({
        "apiVersion": "karpenter.sh/v1",
        "kind": "NodePool",
        "metadata": {"name": "default"},
        "spec": {
            "template": {"spec": {
                "nodeClassRef": {"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": "default"},
                "requirements": requirements,
            }},
            "disruption": disruption,
        },
    });
    format!("{CLASS}\n---\n{pool}")
}

/// Everything that makes pods, and the standing Node.
pub fn demand(workload: &Workload) -> String {
    let mut items = vec![standing_node()];
    items.extend(DAEMONS.map(daemon_set));
    items.extend(workload.deployments.iter().map(deployment));
    json!({"apiVersion": "v1", "kind": "List", "items": items}).to_string()
}

/// A Deployment whose pods have the bulk of a service's in production: a sidecar, variables, probes and mounts.
pub fn service(row: &Deployment) -> Value {
    let mut deployment = deployment(row);
    let (template, name) = (&mut deployment["spec"]["template"], &row.name);
    for (key, value) in
        [("name", name.as_str()), ("version", "2.41.7"), ("part-of", "shop"), ("managed-by", "Helm")]
    {
        template["metadata"]["labels"][format!("app.kubernetes.io/{key}")] = value.into();
    }
    template["metadata"]["annotations"] = json!({"checksum/config": "9f".repeat(32), "prometheus.io/scrape": "true", "prometheus.io/port": "9090"});
    let variable = |index| json!({"name": format!("UPSTREAM_{index}_URL"), "value": format!("http://upstream-{index}.shop.svc:8080")});
    let probe = |path| json!({"httpGet": {"path": path, "port": 8080}});
    let mounts =
        json!([{"name": "config", "mountPath": "/etc/service"}, {"name": "scratch", "mountPath": "/tmp"}]);
    let security = json!({"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}});
    let pod = &mut template["spec"];
    pod["volumes"] =
        json!([{"name": "config", "configMap": {"name": name}}, {"name": "scratch", "emptyDir": {}}]);
    let container = |name, variables: usize, resources: &Value| {
        json!({
            "name": name, "image": IMAGE, "resources": resources, "env": Vec::from_iter((0..variables).map(variable)),
            "livenessProbe": probe("/healthz"), "readinessProbe": probe("/readyz"),
            "volumeMounts": mounts, "securityContext": security,
        })
    };
    pod["containers"] =
        json!([container("main", 16, &pod["containers"][0]["resources"]), container("proxy", 6, &json!({}))]);
    deployment
}

/// Stands for the Node on which a controller itself would run. Without any Node the scheduler retries
/// pods without pause. No pod tolerates it, and as an empty domain it holds a spread over host names to
/// one pod a node, as the bounds assume.
fn standing_node() -> Value {
    let labels = json!({"kubernetes.io/hostname": STANDING_NODE, "kubernetes.io/os": "none"});
    json!({
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": STANDING_NODE, "labels": labels},
        "spec": {"taints": [{"key": "CriticalAddonsOnly", "effect": "NoSchedule"}]},
        "status": {"allocatable": {"pods": "0"}},
    })
}

/// Like EKS's own, these are critical and tolerate every taint, so they get their room under any
/// controller. Their selector keeps them off the standing Node.
fn daemon_set((name, cpu_m, memory_mib): (&str, u32, u32)) -> Value {
    let pod = json!({
        "priorityClassName": "system-node-critical",
        "tolerations": [{"operator": "Exists"}],
        "nodeSelector": {"kubernetes.io/os": "linux"},
        "containers": [container(cpu_m, memory_mib, 0)],
    });
    owner("DaemonSet", "kube-system", name, pod)
}

fn deployment(row: &Deployment) -> Value {
    let own = json!({"matchLabels": {"app": row.name}});
    let mut pod = json!({"containers": [container(row.cpu_m, row.memory_mib, row.gpu)]});
    if let Some(key) = row.spread.key() {
        pod["topologySpreadConstraints"] = json!([
            {"topologyKey": key, "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule", "labelSelector": own}
        ]);
    }
    if let Some(key) = row.anti_affinity.key() {
        pod["affinity"]["podAntiAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"] =
            json!([{"topologyKey": key, "labelSelector": own}]);
    }
    for (key, value) in [(Some("kubernetes.io/arch"), &row.arch), (Topology::Zone.key(), &row.zone)] {
        if let (Some(key), Some(value)) = (key, value) {
            pod["nodeSelector"][key] = value.as_str().into();
        }
    }
    let mut deployment = owner("Deployment", "default", &row.name, pod);
    deployment["spec"]["replicas"] = row.replicas.into();
    deployment
}

fn owner(kind: &str, namespace: &str, name: &str, pod: Value) -> Value {
    json!({
        "apiVersion": "apps/v1",
        "kind": kind,
        "metadata": {"name": name, "namespace": namespace},
        "spec": {
            "selector": {"matchLabels": {"app": name}},
            "template": {"metadata": {"labels": {"app": name}}, "spec": pod},
        },
    })
}

fn container(cpu_m: u32, memory_mib: u32, gpus: u32) -> Value {
    let mut container = json!({"name": "main", "image": IMAGE});
    let amounts = [
        ("requests", "cpu", cpu_m, "m"),
        ("requests", "memory", memory_mib, "Mi"),
        ("limits", "nvidia.com/gpu", gpus, ""),
    ];
    for (section, resource, amount, unit) in amounts {
        if amount > 0 {
            container["resources"][section][resource] = format!("{amount}{unit}").into();
        }
    }
    container
}
