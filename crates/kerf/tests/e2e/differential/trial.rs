//! Puts one case to kerf, and then kerf's answer to kube-scheduler.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use kerf_api::objects::{Kind, Object};
use kerf_engine::{Preview, Settings};
use kerf_model::plan::Launch;
use kerf_model::{Labels, taint_key};
use serde_json::{Value, json};

use super::control_plane::{ControlPlane, KINDS, Verdict};
use super::dice::Dice;
use super::generate::{CLASS, Case};
use super::nodes::{self, name};
use super::pods::push;
use crate::bed::{items, text};

/// Pods are named `namespace/name`.
#[derive(Default)]
pub struct Outcome {
    /// The node of each planned pod.
    pub planned: BTreeMap<String, String>,
    /// kerf's reason for each of the others.
    pub refused: BTreeMap<String, String>,
    pub launches: usize,
    /// The launches that got another offering than the expected one.
    pub substitutes: usize,
    pub fresh_nodes: usize,
    pub disagreement: Option<Disagreement>,
}

pub struct Disagreement {
    pub side: Side,
    lines: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    /// A planned pod stayed pending.
    Planned,
    /// A refused pod was bound.
    Refused,
}

impl fmt::Display for Disagreement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.lines.iter().try_for_each(|line| writeln!(f, "{line}"))
    }
}

pub fn pod_name(pod: &Value) -> String {
    format!("{}/{}", text(&pod["metadata"]["namespace"]), name(pod))
}

/// `misread` changes each pod on its way to kerf.
pub fn run(plane: &ControlPlane, case: &Case, misread: fn(&mut Value)) -> Result<Outcome> {
    plane.clear()?;
    let mut trial = Trial {
        plane,
        case,
        daemon_sets: Vec::new(),
        gated: Vec::new(),
        story: Vec::new(),
        outcome: Outcome::default(),
    };
    let late_daemons = trial.set_up()?;
    let preview = trial.ask_kerf(misread)?;
    for pod in &late_daemons {
        plane.create(pod)?;
    }
    trial.launch(&preview)?;

    let Outcome { planned, refused, .. } = &trial.outcome;
    let (planned, refused): (Vec<_>, Vec<_>) = {
        let pending = case.pending_pods().count();
        ensure!(planned.len() + refused.len() == pending, "of {pending} pods: {planned:?}, {refused:?}");
        case.pending_pods().partition(|pod| planned.contains_key(&pod_name(pod)))
    };
    // These come back as new objects, so that an old condition cannot be taken for a verdict.
    refused.iter().try_for_each(|pod| plane.delete(pod))?;
    let side = if !trial.binds_all(planned)? {
        Some(Side::Planned)
    } else {
        (!trial.binds_none(refused)?).then_some(Side::Refused)
    };
    let disagreement = side.map(|side| Disagreement { side, lines: trial.story });
    Ok(Outcome { disagreement, ..trial.outcome })
}

struct Trial<'a> {
    plane: &'a ControlPlane<'a>,
    case: &'a Case,
    daemon_sets: Vec<Value>,
    /// The Nodes whose gate is up, each without it.
    gated: Vec<Value>,
    /// What to tell if the two disagree.
    story: Vec<String>,
    outcome: Outcome,
}

impl Trial<'_> {
    /// Returns the DaemonSet pods that are still to come on the existing nodes.
    fn set_up(&mut self) -> Result<Vec<Value>> {
        let case = self.case;
        for object in case.objects.iter().filter(|it| it["kind"] != "Pod" && it["kind"] != "Node") {
            let stored = self.plane.create(object)?;
            self.daemon_sets.extend((object["kind"] == "DaemonSet").then_some(stored));
        }
        let mut late_daemons = Vec::new();
        for node in case.all("Node") {
            self.create_gated(node.clone())?;
            match Dice::new(case.seed, name(node)).percent(25) {
                true => late_daemons.extend(self.daemon_pods(node)),
                false => self.create_daemon_pods(node)?,
            }
        }
        // kerf goes by age, to the second, and then by name. In this order the two agree.
        let mut pods: Vec<_> = case.all("Pod").collect();
        pods.sort_by_key(|pod| pod_name(pod));
        pods.into_iter().try_for_each(|pod| self.plane.create(pod).map(drop))?;
        Ok(late_daemons)
    }

    fn ask_kerf(&self, misread: fn(&mut Value)) -> Result<Preview> {
        let mut objects = Vec::new();
        for kind in KINDS.into_iter().chain([Kind::Namespace]) {
            for mut object in self.plane.list(kind)? {
                if kind == Kind::Pod {
                    misread(&mut object);
                }
                objects.push(Object::from_json(kind, object.to_string().as_bytes())?);
            }
        }
        let settings = Settings {
            ignore_preferences: Dice::new(self.case.seed, "preference policy").percent(15),
            ..Settings::default()
        };
        let types = [(CLASS.into(), Arc::new(self.case.catalog.clone()))].into();
        Ok(kerf_engine::preview(objects, types, &settings, Timestamp::now()))
    }

    fn launch(&mut self, preview: &Preview) -> Result<()> {
        let mut destinations: Vec<_> =
            preview.placements.iter().map(|(pod, node)| (pod.clone(), node.to_string())).collect();
        for (index, launch) in preview.launches.iter().enumerate() {
            let name = format!("planned-{index}");
            let node = self.node_for(&name, &preview.problem.pools[launch.pool].name, launch)?;
            self.story.push(format!("launched {name}: {}", node["metadata"]["labels"]));
            self.create_companions(&node)?;
            self.create_gated(node)?;
            destinations.extend(launch.pods.iter().map(|&pod| (preview.pods[pod].clone(), name.clone())));
        }
        for (pod, node) in destinations {
            self.story.push(format!("planned {pod} on {node}"));
            ensure!(self.outcome.planned.insert(pod, node).is_none(), "a pod is planned twice");
        }
        for refusal in &preview.unschedulable {
            self.story.push(format!("refused {}: {}", refusal.name, refusal.message));
            self.outcome.refused.insert(refusal.name.clone(), refusal.reason.to_owned());
        }
        self.outcome.launches = preview.launches.len();
        Ok(())
    }

    /// The expected offering or, as in a shortage, any that the claim allows.
    fn node_for(&mut self, node_name: &str, pool: &str, launch: &Launch) -> Result<Value> {
        let pool = self.case.all("NodePool").find(|found| name(found) == pool).context("no such pool")?;
        let (mut expected, mut others) = (None, Vec::new());
        for (machine, offering) in nodes::available(&self.case.catalog) {
            let node = nodes::of_pool(node_name, pool, machine, offering, &launch.labels);
            let labels: Labels = serde_json::from_value(node["metadata"]["labels"].clone())?;
            // The class's label is on every claim, and means nothing to the scheduler.
            let mut requirements = launch.requirements.clone();
            requirements.remove("karpenter.k8s.aws/ec2nodeclass");
            if !requirements.matches(&labels) {
                continue;
            }
            ensure!(nodes::is_allowed_by(pool, &node), "{launch:?} allows {node}, and its pool does not");
            let offered = (&machine.name, &offering.zone, offering.capacity_type);
            match offered == (&launch.instance_type, &launch.zone, launch.capacity_type) {
                true => expected = Some(node),
                false => others.push(node),
            }
        }
        let expected = expected.with_context(|| format!("{launch:?} cannot get what it expects"))?;
        let dice = &mut Dice::new(self.case.seed, node_name);
        if others.is_empty() || dice.percent(50) {
            return Ok(expected);
        }
        self.outcome.substitutes += 1;
        Ok(dice.pick(&others))
    }

    fn binds_all(&mut self, mut pods: Vec<&Value>) -> Result<bool> {
        self.plane.catch_up()?;
        pods.sort_by_cached_key(|pod| Dice::new(self.case.seed, name(pod)).number(0..=1000));
        for pod in &pods {
            let toleration = self.toleration(pod);
            self.plane
                .patch(pod, &json!([{"op": "add", "path": "/spec/tolerations/-", "value": toleration}]))?;
        }
        let mut pending = self.settle(pods)?;
        let honours_taints = |pod: &Value| {
            items(&pod["spec"]["topologySpreadConstraints"])
                .iter()
                .any(|it| it["nodeTaintsPolicy"] == "Honor")
        };
        if pending.iter().any(|(pod, _)| honours_taints(pod)) {
            self.lift_gates()?;
            self.plane.catch_up()?;
            pending = self.settle(pending.into_iter().map(|(pod, _)| pod).collect())?;
        }
        for (pod, message) in &pending {
            self.story.push(format!("DISAGREEMENT: planned {} stays pending: {message}", pod_name(pod)));
        }
        Ok(pending.is_empty())
    }

    /// Returns the pods that stay pending, with the scheduler's reasons. One that was judged early
    /// may be waiting for another, so those that are left are submitted afresh until that helps none.
    fn settle<'p>(&self, pods: Vec<&'p Value>) -> Result<Vec<(&'p Value, String)>> {
        let still_pending = |pods: Vec<&'p Value>| {
            let verdicts = self.plane.verdicts(&pods)?;
            let pending = pods.into_iter().zip(verdicts).filter_map(|(pod, verdict)| match verdict {
                Verdict::Pending { message } => Some((pod, message)),
                Verdict::Bound { .. } => None,
            });
            anyhow::Ok(pending.collect::<Vec<_>>())
        };
        let mut pending = still_pending(pods)?;
        // Twice, since a pod that is deleted while it is being bound holds its place a moment longer.
        let mut vain_rounds = 0;
        while !pending.is_empty() && vain_rounds < 2 {
            let pods: Vec<_> = pending.iter().map(|&(pod, _)| pod).collect();
            for &pod in &pods {
                // Most have been bound meanwhile, and those must stay where they are.
                if self.plane.delete_if_pending(pod)? {
                    let mut fresh = pod.clone();
                    push(&mut fresh["spec"]["tolerations"], self.toleration(pod));
                    self.plane.create(&fresh)?;
                }
            }
            let before = pods.len();
            pending = still_pending(pods)?;
            vain_rounds = if pending.len() == before { vain_rounds + 1 } else { 0 };
        }
        Ok(pending)
    }

    fn binds_none(&mut self, pods: Vec<&Value>) -> Result<bool> {
        if pods.is_empty() {
            return Ok(true);
        }
        self.lift_gates()?;
        for node in self.case.all("NodePool").flat_map(|pool| nodes::all_of_pool(pool, &self.case.catalog)) {
            self.create_companions(&node)?;
            self.plane.create(&node)?;
            self.outcome.fresh_nodes += 1;
        }
        self.plane.catch_up()?;
        pods.iter().try_for_each(|pod| self.plane.create(pod).map(drop))?;
        let mut agrees = true;
        for (pod, verdict) in pods.iter().zip(self.plane.verdicts(&pods)?) {
            if let Verdict::Bound { node } = verdict {
                self.story.push(format!("DISAGREEMENT: refused {} is bound to {node}", pod_name(pod)));
                agrees = false;
            }
        }
        Ok(agrees)
    }

    fn toleration(&self, pod: &Value) -> Value {
        let node = &self.outcome.planned[&pod_name(pod)];
        json!({"key": taint_key::GATE, "operator": "Equal", "value": node, "effect": "NoSchedule"})
    }

    fn create_gated(&mut self, node: Value) -> Result<()> {
        let mut gated = node.clone();
        let gate = json!({"key": taint_key::GATE, "value": name(&node), "effect": "NoSchedule"});
        push(&mut gated["spec"]["taints"], gate);
        self.gated.push(node);
        self.plane.create(&gated).map(drop)
    }

    fn lift_gates(&mut self) -> Result<()> {
        for node in self.gated.drain(..) {
            self.plane.patch(&node, &json!({"spec": {"taints": node["spec"]["taints"]}}))?;
        }
        Ok(())
    }

    /// The CSINode and the DaemonSet pods of a new Node.
    fn create_companions(&self, node: &Value) -> Result<()> {
        if let Some(limit) = self.case.attach_limit(node) {
            self.plane.create(&nodes::csi_node(name(node), limit))?;
        }
        self.create_daemon_pods(node)
    }

    fn create_daemon_pods(&self, node: &Value) -> Result<()> {
        self.daemon_pods(node).iter().try_for_each(|pod| self.plane.create(pod).map(drop))
    }

    fn daemon_pods(&self, node: &Value) -> Vec<Value> {
        self.daemon_sets.iter().filter_map(|daemon_set| nodes::daemon_pod(daemon_set, node)).collect()
    }
}
