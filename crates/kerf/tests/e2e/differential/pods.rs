//! Pod templates with a mix of scheduling rules.

use kerf_model::label;
use serde_json::{Value, json};

use super::catalog::{CPU_LABEL, GPU, GPU_LABEL, HUGEPAGES, ZONES};
use super::dice::Dice;
use super::generate::{Case, TAINT_KEYS, TEAM, TEAMS, TIER, TIERS, WIDGET};
use super::nodes::{OLD_ZONE, name};

pub const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
pub const PREFERRED: &str = "preferredDuringSchedulingIgnoredDuringExecution";
pub const VERSION: &str = "version";
pub const VERSIONS: [&str; 2] = ["v1", "v2"];
const NAMESPACES: [&str; 2] = ["north", "south"];

/// What the templates refer to, the same for every case. No pod has a lower priority than one that
/// may preempt.
pub const FIXTURES: &str = "
{apiVersion: v1, kind: Namespace, metadata: {name: north, labels: {stage: live}}}
---
{apiVersion: v1, kind: Namespace, metadata: {name: south, labels: {stage: trial}}}
---
{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: high}, value: 10, preemptionPolicy: Never}
---
{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: top}, value: 20, preemptionPolicy: Never}
---
apiVersion: node.k8s.io/v1
kind: RuntimeClass
metadata: {name: heavy}
handler: heavy
overhead: {podFixed: {cpu: 500m, memory: 512Mi}}
";

/// Appends to an array that may be absent.
pub fn push(array: &mut Value, item: Value) {
    match array.as_array_mut() {
        Some(items) => items.push(item),
        None => *array = json!([item]),
    }
}

/// Knows the names that a case's rules can refer to.
pub struct Author {
    pub apps: Vec<String>,
    pub hosts: Vec<String>,
    /// Node labels, each with the values that it may have.
    node_labels: Vec<(&'static str, Vec<String>)>,
    /// In such a case most pods have rules about other pods, and often about another workload's.
    is_tangled: bool,
}

impl Author {
    pub fn new(case: &Case, dice: &mut Dice) -> Self {
        let names = |kind| case.all(kind).map(|object| name(object).to_owned()).collect::<Vec<_>>();
        let owned = |values: &[&str]| values.iter().map(|&value| value.to_owned()).collect();
        let node_labels = vec![
            (label::ZONE, owned(&ZONES)),
            (label::ZONE, owned(&ZONES)),
            (label::ZONE, owned(&ZONES)),
            (OLD_ZONE, owned(&ZONES)),
            (label::ARCH, owned(&["amd64", "amd64", "arm64"])),
            (label::CAPACITY_TYPE, owned(&["on-demand", "on-demand", "spot"])),
            (
                label::INSTANCE_TYPE,
                case.catalog.types.iter().map(|machine| machine.name.to_string()).collect(),
            ),
            (label::NODE_POOL, names("NodePool")),
            (CPU_LABEL, owned(&["2", "4", "8"])),
            (GPU_LABEL, owned(&["2"])),
            (TEAM, owned(&TEAMS)),
            (TIER, owned(&TIERS)),
        ];
        let apps = (0..dice.number(2..=6)).map(|index| format!("app-{index}")).collect();
        Self { apps, hosts: names("Node"), node_labels, is_tangled: dice.percent(40) }
    }

    /// Two of these always fit the smallest type, and never clash with each other.
    pub fn daemon_set(&self, dice: &mut Dice, index: usize) -> Value {
        let name = format!("agent-{index}");
        let requests =
            json!({"cpu": dice.pick(&["0", "250m", "500m"]), "memory": dice.pick(&["0", "512Mi"])});
        let side = dice.pick(&["requests", "requests", "limits"]);
        let mut spec = json!({"containers": [{"name": "main", "image": "i", "resources": {side: requests}}]});
        if dice.uses("host ports", 25) {
            let port = [80, 443][index];
            spec["hostNetwork"] = dice.percent(30).into();
            let field = if spec["hostNetwork"] == true { "containerPort" } else { "hostPort" };
            spec["containers"][0]["ports"] = json!([{"containerPort": port, field: port}]);
        }
        if dice.percent(20) {
            spec["nodeSelector"] = self.node_selector(dice);
        }
        if dice.percent(25) {
            let terms = dice.repeat(1..=2, |dice| json!({"matchExpressions": [self.node_expression(dice)]}));
            spec["affinity"]["nodeAffinity"][REQUIRED]["nodeSelectorTerms"] = terms.into();
        }
        spec["tolerations"] = if dice.percent(50) {
            json!([{"operator": "Exists"}])
        } else {
            dice.repeat(0..=2, toleration).into()
        };
        json!({
            "kind": "DaemonSet",
            "metadata": {"namespace": dice.pick(&["kube-system", "kube-system", "north"]), "name": name},
            "spec": {
                "selector": {"matchLabels": {"app": name}},
                "template": {"metadata": {"labels": {"app": name}}, "spec": spec},
            },
        })
    }

    pub fn pod(&self, dice: &mut Dice, app: &str) -> Value {
        let mut spec = containers(dice);
        if dice.uses("priorities", 25) {
            spec["priorityClassName"] = dice.pick(&["high", "top"]).into();
        }
        if dice.uses("taints", 40) {
            spec["tolerations"] = dice.repeat(1..=3, toleration).into();
        }
        self.add_node_rules(dice, &mut spec);
        self.add_pod_rules(dice, &mut spec, app);
        let namespace = NAMESPACES[usize::from(dice.uses("namespaces", 20))];
        let labels =
            json!({"app": app, "side": dice.pick(&["front", "back"]), VERSION: dice.pick(&VERSIONS)});
        json!({"kind": "Pod", "metadata": {"namespace": namespace, "labels": labels}, "spec": spec})
    }

    fn add_node_rules(&self, dice: &mut Dice, spec: &mut Value) {
        if dice.uses("node selectors", 18) {
            spec["nodeSelector"] = self.node_selector(dice);
        }
        if dice.uses("node affinity", 25) {
            let terms = dice.repeat(1..=3, |dice| self.node_term(dice));
            spec["affinity"]["nodeAffinity"][REQUIRED]["nodeSelectorTerms"] = terms.into();
        }
        if dice.uses("preferences", 20) {
            let term =
                |dice: &mut Dice| json!({"weight": dice.number(1..=100), "preference": self.node_term(dice)});
            spec["affinity"]["nodeAffinity"][PREFERRED] = dice.repeat(1..=2, term).into();
        }
    }

    fn node_selector(&self, dice: &mut Dice) -> Value {
        let (key, values) = dice.pick(&self.node_labels);
        json!({key: dice.pick(&values)})
    }

    fn node_term(&self, dice: &mut Dice) -> Value {
        if !self.hosts.is_empty() && dice.percent(12) {
            let (field, key) =
                dice.pick(&[("matchFields", "metadata.name"), ("matchExpressions", label::HOSTNAME)]);
            let (operator, host) = (dice.pick(&["In", "NotIn"]), dice.pick(&self.hosts));
            return json!({field: [{"key": key, "operator": operator, "values": [host]}]});
        }
        json!({"matchExpressions": dice.repeat(1..=2, |dice| self.node_expression(dice))})
    }

    fn node_expression(&self, dice: &mut Dice) -> Value {
        let (key, values) = dice.pick(&self.node_labels);
        let is_number = values[0].parse::<u32>().is_ok();
        match dice.number(0..=9) {
            0..=3 if is_number => {
                json!({"key": key, "operator": dice.pick(&["Gt", "Lt"]), "values": [dice.pick(&values)]})
            }
            0..=5 => json!({"key": key, "operator": "In", "values": dice.several(&values, 1..=2)}),
            6..=7 => json!({"key": key, "operator": "NotIn", "values": dice.several(&values, 1..=2)}),
            // kerf neither plans nor refuses a pod that rules out every pool in this way.
            8 if key != label::NODE_POOL => json!({"key": key, "operator": "DoesNotExist"}),
            _ => json!({"key": key, "operator": "Exists"}),
        }
    }

    fn add_pod_rules(&self, dice: &mut Dice, spec: &mut Value, app: &str) {
        for (rule, percent, action) in
            [("spreads", 30, "DoNotSchedule"), ("preferences", 12, "ScheduleAnyway")]
        {
            if self.ties(dice, rule, percent) {
                let mut keys = dice.repeat(1..=2, topology_key);
                keys.dedup();
                for key in keys {
                    push(&mut spec["topologySpreadConstraints"], self.spread(dice, app, key, action));
                }
            }
        }
        for (rule, percent) in [("podAffinity", 18), ("podAntiAffinity", 22)] {
            if self.ties(dice, rule, percent) {
                let count = dice.pick(&[1, 1, 1, 2]);
                spec["affinity"][rule][REQUIRED] =
                    dice.repeat(count..=count, |dice| self.pod_term(dice, app)).into();
            }
            if dice.uses("preferences", 12) {
                let term = |dice: &mut Dice| json!({"weight": dice.number(1..=100), "podAffinityTerm": self.pod_term(dice, app)});
                spec["affinity"][rule][PREFERRED] = dice.repeat(1..=2, term).into();
            }
        }
    }

    fn ties(&self, dice: &mut Dice, rule: &str, percent: usize) -> bool {
        if self.is_tangled { dice.percent(percent * 3 / 2) } else { dice.uses(rule, percent) }
    }

    fn spread(&self, dice: &mut Dice, app: &str, key: &str, action: &str) -> Value {
        let mut spread = json!({
            "topologyKey": key,
            "maxSkew": dice.pick(&[1, 1, 1, 2]),
            "whenUnsatisfiable": action,
            "labelSelector": self.pod_selector(dice, app, 65),
        });
        if action == "DoNotSchedule" && dice.percent(20) {
            spread["minDomains"] = dice.number(2..=4).into();
        }
        for policy in ["nodeAffinityPolicy", "nodeTaintsPolicy"] {
            if dice.percent(35) {
                spread[policy] = dice.pick(&["Honor", "Ignore"]).into();
            }
        }
        if !spread["labelSelector"].is_null() && dice.percent(20) {
            spread["matchLabelKeys"] = json!([VERSION]);
        }
        spread
    }

    fn pod_term(&self, dice: &mut Dice, app: &str) -> Value {
        let mut term =
            json!({"topologyKey": topology_key(dice), "labelSelector": self.pod_selector(dice, app, 40)});
        if dice.percent(20) {
            term["namespaces"] = dice.several(&NAMESPACES, 1..=2).into();
        }
        if dice.percent(20) {
            let stage = dice.pick(&["live", "trial"]);
            term["namespaceSelector"] = dice.pick(&[json!({}), json!({"matchLabels": {"stage": stage}})]);
        }
        if !term["labelSelector"].is_null() && dice.percent(15) {
            term[dice.pick(&["matchLabelKeys", "mismatchLabelKeys"])] = json!([VERSION]);
        }
        term
    }

    fn pod_selector(&self, dice: &mut Dice, app: &str, percent_own: usize) -> Value {
        if dice.percent(if self.is_tangled { percent_own / 2 } else { percent_own }) {
            return json!({"matchLabels": {"app": app}});
        }
        let expression = |operator, apps| json!({"matchExpressions": [{"key": "app", "operator": operator, "values": apps}]});
        match dice.number(0..=19) {
            0..=8 => json!({"matchLabels": {"app": dice.pick(&self.apps)}}),
            9..=12 => json!({"matchLabels": {"side": dice.pick(&["front", "back"])}}),
            13..=15 => expression("In", dice.several(&self.apps, 2..=2)),
            16 => expression("NotIn", dice.several(&self.apps, 1..=2)),
            17 => json!({"matchLabels": {"app": "agent-0"}}),
            18 => json!({}),
            _ => Value::Null,
        }
    }
}

fn topology_key(dice: &mut Dice) -> &'static str {
    match dice.number(0..=9) {
        0..=4 => label::ZONE,
        5..=7 => label::HOSTNAME,
        _ => dice.pick(&[label::CAPACITY_TYPE, label::INSTANCE_TYPE, label::NODE_POOL, OLD_ZONE, TEAM, TIER]),
    }
}

/// Never one of every `NoSchedule` taint: that passes the gates, so no plan can hold for its pod.
fn toleration(dice: &mut Dice) -> Value {
    let key = dice.pick(&TAINT_KEYS);
    match dice.number(0..=9) {
        0..=3 => json!({"key": key, "operator": "Exists"}),
        4..=5 => json!({"key": key, "value": dice.pick(&TEAMS)}),
        6..=7 => json!({"key": key, "operator": "Exists", "effect": "NoSchedule"}),
        8 => json!({"operator": "Exists", "effect": "NoExecute"}),
        _ => json!({"key": "node.kubernetes.io/unschedulable", "operator": "Exists"}),
    }
}

/// A pod spec with all that takes room. Amounts are multiples of the same steps as the nodes' room,
/// so that exact fits are common.
fn containers(dice: &mut Dice) -> Value {
    let mut spec = json!({});
    // The sums of all containers, which a request for the whole pod may not be below.
    let (mut cpu_millis, mut memory_mib) = (0, 0);
    let mut add = |dice: &mut Dice, list: &str, name: &str, cpu_steps: &[usize]| {
        let (cpu, memory) = (250 * dice.pick(cpu_steps), 512 * dice.pick(&[0, 1, 1, 2, 2, 4, 7, 12]));
        (cpu_millis, memory_mib) = (cpu_millis + cpu, memory_mib + memory);
        let amounts = json!({"cpu": format!("{cpu}m"), "memory": format!("{memory}Mi")});
        let side = if dice.percent(10) { "limits" } else { "requests" };
        let mut container = json!({"name": name, "image": "i", "resources": {side: amounts}});
        if name == "sidecar" {
            container["restartPolicy"] = "Always".into();
        }
        if name != "second" && dice.uses("host ports", 18) {
            let mut port = json!({"containerPort": 8080, "hostPort": if name == "main" { 80 } else { 443 }});
            port["protocol"] = dice.pick(&["TCP", "TCP", "UDP"]).into();
            port["hostIP"] = dice.pick(&["", "", "0.0.0.0", "127.0.0.1", "127.0.0.2"]).into();
            container["ports"] = json!([port]);
        }
        push(&mut spec[list], container);
    };
    add(dice, "containers", "main", &[0, 1, 1, 2, 2, 3, 4, 4, 6, 7, 10, 14]);
    if dice.percent(15) {
        add(dice, "containers", "second", &[0, 1, 2]);
    }
    for name in dice.several(&["init", "sidecar"], 2..=2) {
        if dice.uses("init containers", 25) {
            add(dice, "initContainers", name, if name == "init" { &[1, 4, 7, 12] } else { &[1, 2] });
        }
    }
    if dice.uses("pod-level resources", 12) {
        let (cpu, memory) = (cpu_millis + 250 * dice.number(1..=4), memory_mib + 512 * dice.number(1..=4));
        let amounts = [("cpu", format!("{cpu}m")), ("memory", format!("{memory}Mi"))];
        let side = dice.pick(&["requests", "requests", "limits"]);
        for (name, amount) in dice.several(&amounts, 1..=2) {
            spec["resources"][side][name] = amount.into();
        }
    }
    if dice.uses("overhead", 12) {
        spec["runtimeClassName"] = "heavy".into();
    }
    if dice.uses("extended resources", 15) {
        let amounts =
            [(GPU, "1"), (GPU, "2"), (WIDGET, "1"), (HUGEPAGES, "512Mi"), ("ephemeral-storage", "8Gi")];
        let (name, amount) = dice.pick(&amounts);
        // Hugepages beside a limit for the whole pod would have to be part of that limit.
        let name = if name == HUGEPAGES && !spec["resources"].is_null() { "ephemeral-storage" } else { name };
        spec["containers"][0]["resources"]["limits"][name] = amount.into();
    }
    spec
}
