//! PodDisruptionBudgets, and the eviction API that honours them.

use std::collections::BTreeSet;

use kerf_api::objects::{IntOrPercent, Kind, Object, Phase, PodDisruptionBudget};
use kerf_engine::KubeError;
use serde_json::json;

use super::store::Part;
use super::{Cluster, Key};
use crate::scheduler::{PodId, ProfileId};

struct Health {
    expected: u32,
    current: u32,
    desired: u32,
}

impl Health {
    fn allowed(&self) -> u32 {
        if self.expected == 0 { 0 } else { self.current.saturating_sub(self.desired) }
    }
}

impl Cluster {
    fn budget(&self, key: &Key) -> Option<&PodDisruptionBudget> {
        match self.store.object(key)? {
            Object::PodDisruptionBudget(budget) => Some(budget.as_ref()),
            _ => None,
        }
    }

    fn budgets_of(&mut self, profile: ProfileId) -> Vec<Key> {
        if let Some(keys) = self.covering.get(&profile) {
            return keys.clone();
        }
        let shape = &self.scheduler.profile(profile).shape;
        let selecting = self.store.of_kind(Kind::PodDisruptionBudget.as_str()).filter(|(_, stored)| {
            matches!(&stored.object, Some(Object::PodDisruptionBudget(budget)) if budget.selects(shape))
        });
        let keys: Vec<_> = selecting.map(|(key, _)| key.clone()).collect();
        self.covering.insert(profile, keys.clone());
        keys
    }

    fn health(&self, budget: &PodDisruptionBudget) -> Health {
        let (mut pods, mut current, mut strays, mut workloads) = (0, 0, 0, BTreeSet::new());
        for id in self.selected_pods(&budget.meta.namespace, &budget.selector) {
            let entry = &self.pods[id];
            pods += 1;
            current += u32::from(entry.pod.ready && entry.pod.meta.deleted.is_none());
            // Pods whose controller was left out of the input stand for it.
            strays += u32::from(entry.lineage.is_none());
            workloads.extend(entry.lineage.as_ref().map(|lineage| &lineage.workload));
        }
        let replicas =
            workloads.into_iter().filter_map(|key| self.workloads.get(key)).map(|workload| workload.scale());
        let scale = replicas.fold(strays, u32::saturating_add);
        let (expected, desired) = match (budget.max_unavailable, budget.min_available) {
            (Some(most), _) => (scale, scale.saturating_sub(most.of(scale))),
            (None, Some(IntOrPercent::Int(least))) => (pods, least),
            (None, Some(least)) => (scale, least.of(scale)),
            (None, None) => (0, 0),
        };
        Health { expected, current, desired }
    }

    pub(super) fn update_budget(&mut self, key: &Key) {
        let (Some(stored), Some(budget)) = (self.store.get(key), self.budget(key)) else { return };
        let health = self.health(budget);
        let status = json!({
            "observedGeneration": stored.json["metadata"]["generation"],
            "expectedPods": health.expected,
            "currentHealthy": health.current,
            "desiredHealthy": health.desired,
            "disruptionsAllowed": health.allowed(),
        });
        self.amend(key, json!({"status": status}), Part::Status);
    }

    pub(super) fn update_stirred_budgets(&mut self) {
        let stirred = std::mem::take(&mut self.stirred);
        let keys: BTreeSet<_> = stirred.into_iter().flat_map(|profile| self.budgets_of(profile)).collect();
        keys.iter().for_each(|key| self.update_budget(key));
    }

    pub(super) fn evict(&mut self, id: PodId) -> Result<(), KubeError> {
        let profile = self.pods[id].profile;
        let keys = self.budgets_of(profile);
        let pod = &self.pods[id].pod;
        let is_covered = pod.is_active() && pod.phase != Phase::Pending;
        let mut budgets = keys.iter().filter(|_| is_covered).filter_map(|key| self.budget(key));
        let refuse = |code, message: &str| Err(KubeError::Refused { code, message: message.into() });
        match (budgets.next(), budgets.next()) {
            (Some(_), Some(_)) => return refuse(500, "This pod has more than one PodDisruptionBudget"),
            (Some(budget), None) => {
                let health = self.health(budget);
                let is_whole = health.current >= health.desired && health.desired > 0;
                let costs_nothing = !pod.ready && (budget.always_allow_unhealthy || is_whole);
                if !costs_nothing && health.allowed() == 0 {
                    return refuse(429, "Cannot evict pod as it would violate the pod's disruption budget.");
                }
            }
            (None, _) => {}
        }
        self.delete_pod(id, None);
        Ok(())
    }
}
