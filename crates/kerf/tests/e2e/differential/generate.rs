//! A small cluster from a seed, as the objects that a user would apply.

use std::collections::BTreeMap;
use std::fmt;

use kerf_model::{InstanceTypes, label};
use serde_json::{Value, json};

use super::catalog::{self, CPU_LABEL, GPU_LABEL, ZONES};
use super::dice::Dice;
use super::nodes::{self, VOLUME_ZONE, name};
use super::pods::{self, Author};
use crate::bed::text;

pub const CLASS: &str = "default";
pub const DRIVER: &str = "ebs.csi.aws.com";
/// A label that a pool's template fixes.
pub const TEAM: &str = "example.com/team";
pub const TEAMS: [&str; 2] = ["red", "blue"];
/// A label that a pool's requirements leave to each launch.
pub const TIER: &str = "example.com/tier";
pub const TIERS: [&str; 2] = ["1", "2"];
/// A resource that only some existing nodes have.
pub const WIDGET: &str = "example.com/widget";
pub const TAINT_KEYS: [&str; 2] = ["dedicated", "noisy"];

#[derive(Clone)]
pub struct Case {
    pub seed: u64,
    pub catalog: InstanceTypes,
    /// Without the DaemonSets' pods, which follow from the rest.
    pub objects: Vec<Value>,
}

impl Case {
    pub fn generate(seed: u64) -> Self {
        let dice = &mut Dice::new(seed, "cluster");
        let mut case = Self { seed, catalog: catalog::generate(dice), objects: Vec::new() };
        for index in 0..dice.number(1..=3) {
            case.add_pool(dice, &format!("pool-{index}"));
        }
        for index in 0..dice.number(0..=3) {
            case.add_node(dice, &format!("node-{index}"));
        }
        case.add_attach_limits(dice);

        let author = Author::new(&case, dice);
        for index in 0..dice.pick(&[0, 1, 1, 2]) {
            case.objects.push(author.daemon_set(dice, index));
        }
        for app in &author.apps {
            case.add_workload(dice, &author, app);
        }
        case
    }

    pub fn all(&self, kind: &str) -> impl Iterator<Item = &Value> {
        self.objects.iter().filter(move |object| object["kind"] == kind)
    }

    pub fn pending_pods(&self) -> impl Iterator<Item = &Value> {
        self.all("Pod").filter(|pod| pod["spec"]["nodeName"].is_null())
    }

    /// The attach limit of a new node. A type has one only if an existing node shows it, since kerf
    /// can learn it in no other way.
    pub fn attach_limit(&self, new_node: &Value) -> Option<u64> {
        let alike = |node: &&Value| instance_type(node) == instance_type(new_node);
        let mut csi_nodes = self
            .all("Node")
            .filter(alike)
            .flat_map(|node| self.all("CSINode").filter(move |csi_node| name(csi_node) == name(node)));
        csi_nodes.next()?["spec"]["drivers"][0]["allocatable"]["count"].as_u64()
    }

    fn add_pool(&mut self, dice: &mut Dice, name: &str) {
        let types: Vec<&str> = self.catalog.types.iter().map(|machine| machine.name.as_str()).collect();
        let possible = [
            (30, label::ZONE, "In", dice.several(&ZONES, 1..=2)),
            (8, label::ZONE, "NotIn", dice.several(&ZONES, 1..=1)),
            (20, label::INSTANCE_TYPE, dice.pick(&["In", "NotIn"]), dice.several(&types, 1..=2)),
            (15, label::ARCH, "In", vec!["amd64"]),
            (30, label::CAPACITY_TYPE, "In", vec![dice.pick(&["on-demand", "on-demand", "spot"])]),
            (15, CPU_LABEL, dice.pick(&["Gt", "Lt"]), vec![dice.pick(&["3", "5"])]),
            (8, GPU_LABEL, "DoesNotExist", vec![]),
            match dice.number(0..=3) {
                0 => (25, TIER, "Exists", vec![]),
                _ => (25, TIER, "In", dice.several(&TIERS, 1..=2)),
            },
        ];
        let mut requirements = Vec::new();
        for (percent, key, operator, values) in possible {
            if dice.percent(percent) {
                requirements.push(json!({"key": key, "operator": operator, "values": values}));
            }
        }
        let mut pool = json!({
            "kind": "NodePool",
            "metadata": {"name": name},
            "spec": {"template": {"spec": {
                "nodeClassRef": {"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": CLASS},
                "requirements": requirements,
                "taints": taints(dice),
            }}},
        });
        if dice.percent(50) {
            pool["spec"]["template"]["metadata"]["labels"][TEAM] = dice.pick(&TEAMS).into();
        }
        if dice.percent(40) {
            pool["spec"]["weight"] = dice.number(1..=3).into();
        }
        self.objects.push(pool);
    }

    fn add_node(&mut self, dice: &mut Dice, name: &str) {
        let pools: Vec<_> = self.all("NodePool").collect();
        let of_pool = nodes::all_of_pool(dice.pick(&pools), &self.catalog);
        let mut node = if !of_pool.is_empty() && dice.percent(60) {
            dice.pick(&of_pool)
        } else {
            let machine = dice.pick(&self.catalog.types);
            let mut node = nodes::unmanaged(name, &machine, &dice.pick(&machine.offerings));
            node["spec"]["taints"] = taints(dice).into();
            if let Some(labels) = node["metadata"]["labels"].as_object_mut() {
                let lacks_zone = dice.percent(15);
                labels
                    .retain(|key, _| key != label::CAPACITY_TYPE && !(lacks_zone && key.ends_with("/zone")));
            }
            node
        };
        node["metadata"]["name"] = name.into();
        node["metadata"]["labels"][label::HOSTNAME] = name.into();
        if dice.percent(25) {
            node["status"]["capacity"][WIDGET] = "2".into();
        }
        if dice.percent(10) {
            node["spec"]["unschedulable"] = true.into();
            let mirror = json!({"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule"});
            pods::push(&mut node["spec"]["taints"], mirror);
        }
        self.objects.push(node);
    }

    fn add_attach_limits(&mut self, dice: &mut Dice) {
        let (mut limits, mut csi_nodes) = (BTreeMap::new(), Vec::new());
        for node in self.all("Node") {
            let limit = limits.entry(instance_type(node)).or_insert_with(|| dice.number(1..=3));
            if dice.uses("volumes", 40) {
                csi_nodes.push(nodes::csi_node(name(node), *limit as u64));
            }
        }
        self.objects.extend(csi_nodes);
    }

    /// Replicas of one template, of which some may run already.
    fn add_workload(&mut self, dice: &mut Dice, author: &Author, app: &str) {
        let template = author.pod(dice, app);
        let volumes = if dice.uses("volumes", 25) { dice.number(1..=2) } else { 0 };
        let shares_volumes = dice.percent(30);
        let running = if author.hosts.is_empty() { 0 } else { dice.pick(&[0, 0, 1, 2]) };
        for replica in 0..running + dice.pick(&[0, 1, 1, 2, 2, 3, 4, 5]) {
            let mut pod = template.clone();
            pod["metadata"]["name"] = format!("{app}-{replica}").into();
            if replica < running {
                pod["spec"]["nodeName"] = dice.pick(&author.hosts).into();
                pod["metadata"]["labels"][pods::VERSION] = dice.pick(&pods::VERSIONS).into();
            }
            let owner = if shares_volumes { 0 } else { replica };
            for volume in 0..volumes {
                let claim = format!("{app}-{owner}-{volume}");
                if owner == replica {
                    self.add_volume(dice, text(&template["metadata"]["namespace"]), &claim);
                }
                let source = json!({"name": claim, "persistentVolumeClaim": {"claimName": claim}});
                pods::push(&mut pod["spec"]["volumes"], source);
            }
            self.objects.push(pod);
        }
    }

    fn add_volume(&mut self, dice: &mut Dice, namespace: &str, name: &str) {
        let mut volume = json!({
            "kind": "PersistentVolume",
            "metadata": {"name": name},
            "spec": {
                "accessModes": ["ReadWriteMany"],
                "capacity": {"storage": "1Gi"},
                "claimRef": {"namespace": namespace, "name": name},
                "csi": {"driver": DRIVER, "volumeHandle": name},
            },
        });
        if dice.percent(70) {
            let terms = dice.repeat(1..=2, |dice| {
                let (key, zones) = (dice.pick(&[label::ZONE, VOLUME_ZONE]), dice.several(&ZONES, 1..=2));
                json!({"matchExpressions": [{"key": key, "operator": "In", "values": zones}]})
            });
            volume["spec"]["nodeAffinity"]["required"]["nodeSelectorTerms"] = terms.into();
        }
        let claim = json!({
            "kind": "PersistentVolumeClaim",
            "metadata": {"namespace": namespace, "name": name, "annotations": {"pv.kubernetes.io/bind-completed": "yes"}},
            "spec": {"accessModes": ["ReadWriteMany"], "resources": {"requests": {"storage": "1Gi"}}, "volumeName": name},
        });
        self.objects.extend([volume, claim]);
    }
}

fn instance_type(node: &Value) -> &str {
    text(&node["metadata"]["labels"][label::INSTANCE_TYPE])
}

fn taints(dice: &mut Dice) -> Vec<Value> {
    let mut taints = Vec::new();
    for key in TAINT_KEYS {
        if dice.uses("taints", 18) {
            let effect = dice.pick(&["NoSchedule", "NoSchedule", "NoExecute", "PreferNoSchedule"]);
            taints.push(json!({"key": key, "value": dice.pick(&TEAMS), "effect": effect}));
        }
    }
    taints
}

impl fmt::Display for Case {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "== KERF_DIFFERENTIAL_SEED={} KERF_DIFFERENTIAL_CASES=1", self.seed)?;
        for machine in &self.catalog.types {
            let amounts = machine.allocatable.quantities().map(|(name, amount)| format!("{name}={amount}"));
            let offerings = machine.offerings.iter().map(|it| {
                format!("{}/{}{}", it.zone, it.capacity_type, if it.available { "" } else { " (sold out)" })
            });
            writeln!(
                f,
                "type {}: {}",
                machine.name,
                amounts.chain(offerings).collect::<Vec<_>>().join(", ")
            )?;
        }
        self.objects.iter().try_for_each(|object| writeln!(f, "{object}"))
    }
}
