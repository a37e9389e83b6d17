//! The node lifecycle controller, eviction by taint, and the clean-up after a Node.

use std::collections::BTreeSet;
use std::sync::Arc;

use jiff::SignedDuration;
use kerf_api::names::condition::DRIFTED;
use kerf_api::objects::{Kind, Node, Object, Pod};
use kerf_model::{PodShape, Resources, SmolStr, Taint, TaintEffect, label, taint_key};
use serde_json::{Map, Value, json};

use super::store::{Part, items};
use super::{Cluster, Happening, Key, Work};
use crate::later;
use crate::scheduler::{NodeView, PodId};

/// The pod collector looks every 20 seconds, and gives a missing Node 40 to appear.
pub(super) const ORPHAN_DELAY: SignedDuration = SignedDuration::from_secs(50);
/// How long a pod tolerates a node that is not ready, by default.
const NOT_READY_TOLERANCE: SignedDuration = SignedDuration::from_mins(5);

/// What is known under one node name. It outlasts the Node for as long as pods do.
#[derive(Default)]
pub(super) struct Host {
    /// Absent while there is no Node.
    pub view: Option<NodeView>,
    pub pods: BTreeSet<PodId>,
    /// Whether its kubelet runs.
    pub alive: bool,
    pub requested: Resources,
    /// The part of its status that device plugins have yet to report.
    pub devices: Map<String, Value>,
    provider_id: SmolStr,
    closed: Option<&'static str>,
}

pub(crate) struct NodeUse<'a> {
    pub view: &'a NodeView,
    pub provider_id: &'a str,
    pub requested: Resources,
    pub pods: usize,
    pub daemons: usize,
    pub closed: Option<&'static str>,
}

fn how_closed(taints: &[Taint]) -> Option<&'static str> {
    let ways = [
        (taint_key::DISRUPTED, "draining"),
        (taint_key::GATE, "gated"),
        (taint_key::UNSCHEDULABLE, "cordoned"),
    ];
    ways.into_iter().find(|(key, _)| taints.iter().any(|taint| taint.key == *key)).map(|(_, how)| how)
}

impl Cluster {
    fn node(&self, name: &str) -> Option<Arc<Node>> {
        match self.store.object(&Key::global(Kind::Node, name))? {
            Object::Node(node) => Some(node.clone()),
            _ => None,
        }
    }

    /// A Node or its CSINode was written or removed.
    pub(super) fn observe_node(&mut self, name: &SmolStr) {
        let Some(node) = self.node(name) else {
            if self.hosts.get_mut(name).and_then(|host| host.view.take()).is_some() {
                self.scheduler.remove_node(name);
                self.work.insert(Work::Daemons(name.clone()));
                self.after(ORPHAN_DELAY, Work::NodeGone(name.clone()));
            }
            return;
        };
        let view = NodeView {
            name: name.clone(),
            labels: node.labels.clone(),
            taints: node.scheduling_taints(),
            allocatable: node.allocatable.clone(),
            attach_limits: match self.store.object(&Key::global(Kind::CsiNode, name)) {
                Some(Object::CsiNode(csi_node)) => csi_node.attach_limits.clone(),
                _ => Default::default(),
            },
        };
        let host = self.hosts.entry(name.clone()).or_default();
        let how = how_closed(&view.taints);
        if std::mem::replace(&mut host.closed, how) != how {
            self.happenings.push(Happening::Closed { node: name.clone(), how });
        }
        host.provider_id = node.provider_id.clone().unwrap_or_default();
        host.alive |= host.view.is_none() && node.is_ready();
        host.view = Some(view.clone());
        self.scheduler.set_node(view);
        self.work.extend([Work::Node(name.clone()), Work::Daemons(name.clone())]);
    }

    /// Makes the taints that Kubernetes owns agree with the Node's state, then acts on `NoExecute`.
    pub(super) fn sync_node(&mut self, name: &SmolStr) {
        let key = Key::global(Kind::Node, name);
        let (Some(node), Some(stored)) = (self.node(name), self.store.get(&key)) else { return };
        let before = items(&stored.json["spec"]["taints"]);
        let mut taints = before.to_vec();
        for (key, effect, wanted) in [
            (taint_key::NOT_READY, "NoSchedule", !node.is_ready()),
            (taint_key::NOT_READY, "NoExecute", !node.is_ready()),
            (taint_key::UNSCHEDULABLE, "NoSchedule", node.unschedulable),
        ] {
            let is_it = |taint: &Value| taint["key"] == key && taint["effect"] == effect;
            taints.retain(|taint| wanted || !is_it(taint));
            if wanted && !taints.iter().any(is_it) {
                taints.push(json!({"key": key, "effect": effect, "timeAdded": self.stamp()}));
            }
        }
        // The agents that startup taints wait for are taken to work, as soon as kerf has registered the Node.
        if node.is_ready() && node.labels.contains_key(label::REGISTERED) {
            let claim = self.store.get(&Key::global(Kind::NodeClaim, &self.alias(name)));
            let startup = claim.map_or(&[][..], |claim| items(&claim.json["spec"]["startupTaints"]));
            taints.retain(|taint| {
                !startup.iter().any(|it| it["key"] == taint["key"] && it["effect"] == taint["effect"])
            });
        }
        if taints != before {
            return self.amend(&key, json!({"spec": {"taints": taints}}), Part::Main);
        }

        for taint in node.scheduling_taints().iter().filter(|taint| taint.effect == TaintEffect::NoExecute) {
            let is_outage = [taint_key::NOT_READY, taint_key::UNREACHABLE].contains(&taint.key.as_str());
            let since = node.condition("Ready").and_then(|ready| ready.last_transition_time);
            let deadline = later(since.unwrap_or(node.meta.created), NOT_READY_TOLERANCE);
            if is_outage && self.now < deadline {
                self.timers.insert((deadline, Work::Node(name.clone())));
                continue;
            }
            for id in self.hosts[name].pods.clone() {
                let pod = &self.pods[id].pod;
                if pod.is_active() && !(if is_outage { pod.is_daemon() } else { pod.shape.tolerates(taint) })
                {
                    let why = format!("its node has the taint {taint}");
                    self.happenings.push(Happening::Lost { pod: pod.meta.to_string(), why });
                    self.delete_pod(id, None);
                }
            }
        }
    }

    pub(super) fn remove_orphans(&mut self, name: &SmolStr) {
        let Some(host) = self.hosts.get(name).filter(|host| host.view.is_none()) else { return };
        for id in host.pods.clone() {
            let pod = &self.pods[id].pod;
            if pod.is_active() && !pod.is_daemon() {
                self.happenings
                    .push(Happening::Lost { pod: pod.meta.to_string(), why: "its Node is gone".into() });
            }
            self.remove_pod(id);
        }
        self.hosts.remove(name);
    }

    /// The name of a Node's claim, or else the name given.
    pub fn alias(&self, name: &SmolStr) -> SmolStr {
        self.hosts.get(name).and_then(|host| self.claims.get(&host.provider_id)).unwrap_or(name).clone()
    }

    pub fn has_claim(&self, name: &str) -> bool {
        self.store.get(&Key::global(Kind::NodeClaim, name)).is_some()
    }

    pub fn claim_uid(&self, name: &str) -> Option<SmolStr> {
        let key = Key::global(Kind::NodeClaim, name);
        self.json(&key)["metadata"]["uid"].as_str().map(SmolStr::from)
    }

    /// The names of those removed since the last call.
    pub fn take_removed_claims(&mut self) -> Vec<SmolStr> {
        std::mem::take(&mut self.removed_claims)
    }

    pub fn claim_count(&self) -> usize {
        self.claim_count
    }

    pub fn drifted_claims(&self) -> usize {
        let claims = self.store.of_kind(Kind::NodeClaim.as_str()).filter_map(|(_, it)| it.object.as_ref());
        claims
            .filter(|it| matches!(it, Object::NodeClaim(claim) if claim.status.conditions.is_true(DRIFTED)))
            .count()
    }

    /// All that are bound to a node, oldest first.
    pub fn pods_on(&self, node: &str) -> impl Iterator<Item = &Pod> {
        self.hosts.get(node).into_iter().flat_map(|host| &host.pods).map(|&id| &*self.pods[id].pod)
    }

    /// Of the pods that take up room on a node.
    pub fn shapes_on(&self, node: &str) -> impl Iterator<Item = &PodShape> {
        let entries = self.hosts.get(node).into_iter().flat_map(|host| &host.pods).map(|&id| &self.pods[id]);
        entries.filter(|entry| entry.admitted).map(|entry| &*entry.pod.shape)
    }

    /// Oldest first.
    pub fn node_uses(&self) -> impl Iterator<Item = NodeUse<'_>> {
        let mut nodes: Vec<_> = self.store.of_kind(Kind::Node.as_str()).collect();
        nodes.sort_by_key(|(_, stored)| stored.born);
        nodes.into_iter().filter_map(|(key, _)| {
            let host = self.hosts.get(&key.name)?;
            let pods = host.pods.iter().map(|&id| &self.pods[id].pod).filter(|pod| !pod.is_terminal());
            let daemons = pods.clone().filter(|pod| pod.is_daemon()).count();
            Some(NodeUse {
                view: host.view.as_ref()?,
                provider_id: &host.provider_id,
                requested: host.requested.clone(),
                pods: pods.count() - daemons,
                daemons,
                closed: host.closed,
            })
        })
    }
}
