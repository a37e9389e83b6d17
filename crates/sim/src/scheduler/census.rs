//! How many pods of each profile are on each node, so that topology rules never walk over pods.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use kerf_model::{PodShape, Selector, SmolStr};

use super::NodeId;

/// What replicas have in common.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Profile {
    pub shape: Arc<PodShape>,
    /// The selector of its ReplicaSet or StatefulSet, by which the default constraints spread it.
    pub siblings: Selector,
    /// Scoring assumes a small request for each container that makes none.
    pub containers_without_cpu: i64,
    pub containers_without_memory: i64,
}

impl Profile {
    pub(super) fn scored_cpu_millis(&self) -> i64 {
        self.shape.requests.cpu_millis.saturating_add(self.containers_without_cpu * 100)
    }

    pub(super) fn scored_memory_bytes(&self) -> i64 {
        self.shape.requests.memory_bytes.saturating_add(self.containers_without_memory * (200 << 20))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct ProfileId(usize);

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct Count {
    pub all: i64,
    /// Without terminating pods.
    pub staying: i64,
}

pub(super) struct Population {
    pub profile: Arc<Profile>,
    pub by_node: BTreeMap<NodeId, Count>,
}

#[derive(Default)]
pub(super) struct Census {
    populations: Vec<Population>,
    ids: BTreeMap<Arc<Profile>, ProfileId>,
    by_label: BTreeMap<(SmolStr, SmolStr), Vec<ProfileId>>,
    with_affinity: Vec<ProfileId>,
    /// Those of all required rules.
    pub topology_keys: BTreeSet<SmolStr>,
}

impl Census {
    pub fn intern(&mut self, profile: Profile) -> ProfileId {
        if let Some(&id) = self.ids.get(&profile) {
            return id;
        }
        let id = ProfileId(self.populations.len());
        let shape = &profile.shape;
        for (key, value) in &shape.labels {
            self.by_label.entry((key.clone(), value.clone())).or_default().push(id);
        }
        let terms = shape.affinity.iter().chain(&shape.anti_affinity).map(|term| &term.topology_key);
        self.topology_keys
            .extend(shape.spreads.iter().map(|spread| &spread.topology_key).chain(terms).cloned());
        let required = shape.affinity.len() + shape.anti_affinity.len();
        if required + shape.preferred_affinity.len() + shape.preferred_anti_affinity.len() > 0 {
            self.with_affinity.push(id);
        }
        let profile = Arc::new(profile);
        self.ids.insert(profile.clone(), id);
        self.populations.push(Population { profile, by_node: BTreeMap::new() });
        id
    }

    pub fn profile(&self, id: ProfileId) -> &Profile {
        &self.populations[id.0].profile
    }

    pub fn count(&mut self, id: ProfileId, node: NodeId, all: i64, staying: i64) {
        let by_node = &mut self.populations[id.0].by_node;
        let count = by_node.entry(node).or_default();
        count.all += all;
        count.staying += staying;
        if *count == Count::default() {
            by_node.remove(&node);
        }
    }

    /// All profiles that the selector may match, going by the rarest label that it requires.
    pub fn candidates(&self, selector: &Selector) -> Vec<ProfileId> {
        let Selector::Matching(requirements) = selector else { return Vec::new() };
        let listed = requirements.iter().filter(|(_, requirement)| !requirement.admits(None));
        let shortest = listed
            .filter_map(|(key, requirement)| {
                let with_value = |value: &SmolStr| self.by_label.get(&(key.clone(), value.clone()));
                Some(requirement.listed()?.iter().filter_map(with_value).collect::<Vec<_>>())
            })
            .min_by_key(|lists| lists.iter().map(|list| list.len()).sum::<usize>());
        match shortest {
            Some(lists) => lists.into_iter().flatten().copied().collect(),
            None => (0..self.populations.len()).map(ProfileId).collect(),
        }
    }

    /// Those whose labels match, in any namespace.
    pub fn matching(&self, selector: &Selector) -> Vec<&Population> {
        (self.candidates(selector).into_iter())
            .map(|id| &self.populations[id.0])
            .filter(|found| !found.by_node.is_empty() && selector.matches(&found.profile.shape.labels))
            .collect()
    }

    /// Those with any term of pod affinity or anti-affinity.
    pub fn with_affinity(&self) -> impl Iterator<Item = &Population> {
        self.with_affinity.iter().map(|id| &self.populations[id.0]).filter(|found| !found.by_node.is_empty())
    }
}
