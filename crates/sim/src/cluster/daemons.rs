//! The DaemonSet controller. It replaces outdated pods on all nodes at once.

use kerf_model::{SmolStr, TaintEffect, taint_key};
use serde_json::{Value, json};

use super::store::items;
use super::{Cluster, Key};

/// The tolerations that the controller gives every pod.
pub(super) fn add_tolerations(pod: &mut Value) {
    let always = [
        (taint_key::NOT_READY, "NoExecute"),
        (taint_key::UNREACHABLE, "NoExecute"),
        ("node.kubernetes.io/disk-pressure", "NoSchedule"),
        ("node.kubernetes.io/memory-pressure", "NoSchedule"),
        ("node.kubernetes.io/pid-pressure", "NoSchedule"),
        (taint_key::UNSCHEDULABLE, "NoSchedule"),
    ];
    let on_host_network = (pod["spec"]["hostNetwork"] == true)
        .then_some(("node.kubernetes.io/network-unavailable", "NoSchedule"));
    let added = always.into_iter().chain(on_host_network);
    let added = added.map(|(key, effect)| json!({"key": key, "operator": "Exists", "effect": effect}));
    pod["spec"]["tolerations"] = items(&pod["spec"]["tolerations"]).iter().cloned().chain(added).collect();
}

impl Cluster {
    pub(super) fn sync_daemon_set(&mut self, key: &Key) -> Result<(), String> {
        // A plan charges each node for its DaemonSets whether or not their pods exist.
        let nodes: Vec<_> = self.hosts.keys().filter(|_| !self.frozen).cloned().collect();
        nodes.iter().try_for_each(|node| self.sync_daemon(key, node))
    }

    pub(super) fn sync_daemons(&mut self, node: &SmolStr) {
        let keys: Vec<_> = self.store.of_kind("DaemonSet").map(|(key, _)| key.clone()).collect();
        for key in keys {
            let result = self.sync_daemon(&key, node);
            self.note_failure(&key, result);
        }
    }

    fn sync_daemon(&mut self, key: &Key, node: &SmolStr) -> Result<(), String> {
        let shape = match &self.workloads[key].revisions[0].draft {
            Some(draft) => draft.pod.shape.clone(),
            None => {
                let (json, siblings) = self.pod_json(key, 0, &key.name);
                self.draft_for(key, 0, json, siblings)?.pod.shape
            }
        };
        let view = self.hosts.get(node).and_then(|host| host.view.as_ref());
        let view = view.filter(|view| shape.selects_node(node, &view.labels));
        let should_start = view.is_some_and(|view| shape.first_untolerated(&view.taints).is_none());
        let may_stay = view.is_some_and(|view| {
            shape
                .first_untolerated(view.taints.iter().filter(|taint| taint.effect == TaintEffect::NoExecute))
                .is_none()
        });

        let workload = &self.workloads[key];
        match workload.pinned.get(node) {
            None if should_start => return self.create_replica(key, 0, Some(node.clone())),
            Some(&id) => {
                let revision = self.pods[id].lineage.as_ref().map(|lineage| &lineage.revision);
                let is_outdated =
                    revision != Some(&workload.revisions[0].name) && !workload.strategy_is("OnDelete");
                if !may_stay || is_outdated {
                    self.delete_pod(id, None);
                }
            }
            None => {}
        }
        Ok(())
    }
}
