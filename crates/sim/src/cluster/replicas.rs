//! Making a workload's pods, and adopting those that were given beside it.

use kerf_api::manifest::pod_from_template;
use kerf_api::names::POD_TEMPLATE_HASH;
use kerf_api::objects::Owner;
use kerf_model::{Requirement, Selector, SmolStr};
use serde_json::{Value, json};
use smol_str::format_smolstr;

use super::pods::{Draft, Lineage};
use super::store::items;
use super::workloads::{Family, Revision};
use super::{Cluster, Key};

impl Cluster {
    /// The pod of one revision as its controller would submit it, and the selector of its siblings.
    pub(super) fn pod_json(&self, key: &Key, revision: usize, name: &str) -> (Value, Selector) {
        let workload = &self.workloads[key];
        let Revision { name: revision, template, admitted, .. } = &workload.revisions[revision];
        let mut siblings = workload.selector.clone();
        let (api_version, kind, owner, labels) = match workload.family {
            Family::Deployment => {
                siblings.add(POD_TEMPLATE_HASH, Requirement::one_of([revision.clone()]));
                (
                    "apps/v1",
                    "ReplicaSet",
                    format_smolstr!("{}-{revision}", key.name),
                    json!({POD_TEMPLATE_HASH: revision}),
                )
            }
            Family::ReplicaSet => ("apps/v1", "ReplicaSet", key.name.clone(), json!({})),
            Family::StatefulSet | Family::DaemonSet => (
                "apps/v1",
                key.kind.as_str(),
                key.name.clone(),
                json!({"controller-revision-hash": revision}),
            ),
            Family::Job => {
                let labels = json!({"job-name": key.name, "batch.kubernetes.io/job-name": key.name});
                ("batch/v1", "Job", key.name.clone(), labels)
            }
        };
        let owner = json!({"apiVersion": api_version, "kind": kind, "name": owner, "uid": workload.uid, "controller": true});
        let mut pod = pod_from_template(template, &key.namespace, name);
        json_patch::merge(&mut pod, &json!({"metadata": {"labels": labels, "ownerReferences": [owner]}}));
        admitted.iter().for_each(|(field, value)| pod["spec"][field] = value.clone());
        let spreads = !matches!(workload.family, Family::DaemonSet | Family::Job);
        (pod, if spreads { Selector::Matching(siblings) } else { Selector::Nothing })
    }

    /// Makes one pod named `<workload>-<index>`.
    pub(super) fn create_replica(
        &mut self,
        key: &Key,
        revision: usize,
        pinned: Option<SmolStr>,
    ) -> Result<(), String> {
        let Some(workload) = self.workloads.get_mut(key) else { return Ok(()) };
        let name = loop {
            let name = format_smolstr!("{}-{}", key.name, workload.next_index);
            workload.next_index += 1;
            if self.pods.find(&key.namespace, &name).is_none() {
                break name;
            }
        };
        let Revision { name: revision_name, template, draft, .. } = &workload.revisions[revision];
        let lineage = Some(Lineage { workload: key.clone(), revision: revision_name.clone(), pinned });
        // The claims of ephemeral volumes are named after their pod.
        let has_own_volumes =
            items(&template["spec"]["volumes"]).iter().any(|volume| volume["ephemeral"].is_object());
        match draft.clone().filter(|_| !has_own_volumes) {
            Some(mut draft) => {
                draft.pod.meta.name = name;
                self.create_pod(draft, lineage);
            }
            None => {
                let (json, siblings) = self.pod_json(key, revision, &name);
                let draft = self.draft_for(key, revision, json.clone(), siblings)?;
                self.create_with_volumes(draft, &json, lineage)?;
            }
        }
        Ok(())
    }

    /// Admits a revision's pod, and keeps it for the replicas to come.
    pub(super) fn draft_for(
        &mut self,
        key: &Key,
        revision: usize,
        mut json: Value,
        siblings: Selector,
    ) -> Result<Draft, String> {
        if self.workloads[key].family == Family::DaemonSet {
            super::daemons::add_tolerations(&mut json);
        }
        let draft = self.draft(json, siblings)?;
        self.workloads
            .entry(key.clone())
            .and_modify(|workload| workload.revisions[revision].draft = Some(draft.clone()));
        Ok(draft)
    }

    pub(super) fn create_with_volumes(
        &mut self,
        mut draft: Draft,
        json: &Value,
        lineage: Option<Lineage>,
    ) -> Result<(), String> {
        if draft.pod.meta.uid.is_empty() {
            draft.pod.meta.uid = self.new_uid();
        }
        self.create_ephemeral_claims(&draft.pod, &json["spec"])?;
        self.create_pod(draft, lineage);
        Ok(())
    }

    /// Counts the pods that were given beside a workload as its own, so that it makes only those missing.
    pub(super) fn adopt(&mut self, key: &Key) {
        let Some(workload) = self.workloads.get(key) else { return };
        let is_owner = |owner: Option<&Owner>| match (workload.family, owner) {
            (Family::DaemonSet, None) => false,
            (_, None) => !workload.selector.is_empty(),
            (Family::Deployment, Some(owner)) if owner.kind == "ReplicaSet" => {
                !self.workloads.contains_key(&Key::new("ReplicaSet", &key.namespace, &owner.name))
            }
            (_, Some(owner)) => owner.kind == key.kind && owner.name == key.name,
        };
        let mut ids = self.selected_pods(&key.namespace, &Selector::Matching(workload.selector.clone()));
        ids.retain(|&id| self.pods[id].lineage.is_none() && is_owner(self.pods[id].pod.owner.as_ref()));

        // New pods must carry the hash of those that they join, for `matchLabelKeys` to count them together.
        let newest = ids.iter().map(|&id| &self.pods[id].pod).max_by_key(|pod| pod.meta.created);
        let hash = newest.and_then(|pod| {
            pod.shape.labels.get(POD_TEMPLATE_HASH).or(pod.shape.labels.get("controller-revision-hash"))
        });
        let (is_daemon, current) = (workload.family == Family::DaemonSet, workload.current());
        let revision = hash.unwrap_or(&workload.revisions[current].name).clone();
        self.workloads
            .entry(key.clone())
            .and_modify(|workload| workload.revisions[current].name = revision.clone());
        for id in ids {
            let pinned = self.pods[id].pod.node_name.clone().filter(|_| is_daemon);
            if is_daemon && pinned.is_none() {
                // The controller makes it again, for the node that it was meant for.
                self.remove_pod(id);
            } else {
                self.enrol(id, Lineage { workload: key.clone(), revision: revision.clone(), pinned });
            }
        }
    }
}
