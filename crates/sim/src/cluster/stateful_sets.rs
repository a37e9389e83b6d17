//! The StatefulSet controller.

use std::collections::BTreeSet;

use serde_json::json;
use smol_str::format_smolstr;

use super::pods::Lineage;
use super::store::{items, text};
use super::{Cluster, Key};

impl Cluster {
    pub(super) fn sync_stateful_set(&mut self, key: &Key) -> Result<(), String> {
        let workload = &self.workloads[key];
        let in_order = workload.spec.pod_management_policy.as_deref() != Some("Parallel") && !self.frozen;
        let first = u64::from(workload.spec.ordinals.unwrap_or_default().start);
        let mut surplus = workload.pods.clone();
        let (mut kept, mut all_ready) = (Vec::new(), true);
        for ordinal in first..first + u64::from(workload.replicas) {
            let name = format_smolstr!("{}-{ordinal}", key.name);
            match self.pods.find(&key.namespace, &name) {
                Some(id) => {
                    let pod = &self.pods[id].pod;
                    all_ready &= pod.ready && pod.is_active();
                    kept.extend(surplus.take(&id));
                }
                None => {
                    self.create_stateful_pod(key, &name, ordinal)?;
                    all_ready = false;
                }
            }
            if in_order && !all_ready {
                return Ok(());
            }
        }
        if self.frozen {
            return Ok(());
        }

        let by_ordinal = |id| {
            let name = &self.pods[id].pod.meta.name;
            (name.len(), name.clone(), id)
        };
        let surplus: BTreeSet<_> = surplus.into_iter().map(by_ordinal).collect();
        let mut doomed: Vec<_> =
            surplus.iter().rev().take(if in_order { 1 } else { usize::MAX }).map(|it| it.2).collect();
        let workload = &self.workloads[key];
        if all_ready && doomed.is_empty() && !workload.strategy_is("OnDelete") {
            let current = &workload.revisions[0].name;
            let is_old =
                |id: &_| self.pods[*id].lineage.as_ref().is_some_and(|lineage| lineage.revision != *current);
            doomed.extend(kept.into_iter().rfind(is_old));
        }
        doomed.into_iter().for_each(|id| self.delete_pod(id, None));
        Ok(())
    }

    fn create_stateful_pod(&mut self, key: &Key, name: &str, ordinal: u64) -> Result<(), String> {
        let (mut pod, siblings) = self.pod_json(key, 0, name);
        let workload = &self.workloads[key];
        let lineage =
            Lineage { workload: key.clone(), revision: workload.revisions[0].name.clone(), pinned: None };
        let mut volumes = items(&pod["spec"]["volumes"]).to_vec();
        for template in workload.spec.volume_claim_templates.clone().unwrap_or_default() {
            let volume = text(&template["metadata"]["name"]);
            let claim = format!("{volume}-{name}");
            self.ensure_claim(json!({"namespace": key.namespace, "name": claim}), &template["spec"])?;
            volumes.retain(|other| other["name"] != volume);
            volumes.push(json!({"name": volume, "persistentVolumeClaim": {"claimName": claim}}));
        }
        let labels = json!({"statefulset.kubernetes.io/pod-name": name, "apps.kubernetes.io/pod-index": ordinal.to_string()});
        json_patch::merge(&mut pod, &json!({"metadata": {"labels": labels}, "spec": {"volumes": volumes}}));
        let draft = self.draft(pod.clone(), siblings)?;
        self.create_with_volumes(draft, &pod, Some(lineage))
    }
}
