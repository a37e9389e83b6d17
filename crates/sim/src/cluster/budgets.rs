//! PodDisruptionBudgets, and the eviction API that honours them.

use std::collections::BTreeSet;
use std::sync::Arc;

use kerf_api::objects::{IntOrPercent, Kind, Object, Phase, PodDisruptionBudget};
use kerf_engine::KubeError;
use serde_json::json;

use super::store::Part;
use super::{Cluster, Key};
use crate::scheduler::PodId;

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
    fn budgets(&self) -> impl Iterator<Item = (&Key, &Arc<PodDisruptionBudget>)> {
        self.store.of_kind(Kind::PodDisruptionBudget.as_str()).filter_map(|(key, stored)| {
            match &stored.object {
                Some(Object::PodDisruptionBudget(budget)) => Some((key, budget)),
                _ => None,
            }
        })
    }

    fn health(&self, budget: &PodDisruptionBudget) -> Health {
        let profiles =
            self.pods.by_profile.iter().filter(|(id, _)| budget.selects(&self.scheduler.profile(**id).shape));
        let (mut pods, mut current, mut strays, mut workloads) = (0, 0, 0, BTreeSet::new());
        for entry in profiles.flat_map(|(_, ids)| ids).map(|&id| &self.pods[id]) {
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
        let (Some(stored), Some(Object::PodDisruptionBudget(budget))) =
            (self.store.get(key), self.store.object(key))
        else {
            return;
        };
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
        let is_stirred = |budget: &PodDisruptionBudget| {
            stirred.iter().any(|&profile| budget.selects(&self.scheduler.profile(profile).shape))
        };
        let keys: Vec<_> =
            self.budgets().filter(|(_, budget)| is_stirred(budget)).map(|(key, _)| key.clone()).collect();
        keys.iter().for_each(|key| self.update_budget(key));
    }

    pub(super) fn evict(&mut self, id: PodId) -> Result<(), KubeError> {
        let pod = &self.pods[id].pod;
        let is_covered = pod.is_active() && pod.phase != Phase::Pending;
        let mut budgets = self
            .budgets()
            .map(|(_, budget)| budget)
            .filter(|budget| is_covered && budget.selects(&pod.shape));
        let refuse = |code, message: &str| Err(KubeError::Refused { code, message: message.into() });
        let first_two = (budgets.next(), budgets.next());
        drop(budgets);
        match first_two {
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
