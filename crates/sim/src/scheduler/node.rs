//! One node's books, and the filters that need no other node.

use std::collections::BTreeMap;

use kerf_model::{HostPort, Labels, PodShape, Resources, SmolStr, Taint, TaintEffect, taint_key};

use super::{Applicant, Mount, Profile};

/// All that the scheduler reads of a Node and its CSINode.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct NodeView {
    pub name: SmolStr,
    pub labels: Labels,
    /// With a cordon as a taint.
    pub taints: Vec<Taint>,
    pub allocatable: Resources,
    pub attach_limits: BTreeMap<SmolStr, u32>,
}

#[derive(Default)]
pub(super) struct Node {
    pub view: NodeView,
    pub room: Resources,
    pub scored_cpu_millis: i64,
    pub scored_memory_bytes: i64,
    ports: Vec<HostPort>,
    /// How many pods use each volume, by driver and claim.
    attached: BTreeMap<SmolStr, BTreeMap<SmolStr, u32>>,
}

impl Node {
    /// Returns whether anything changed.
    pub fn update(&mut self, view: NodeView) -> bool {
        let changed = self.view != view;
        self.room -= &self.view.allocatable;
        self.room += &view.allocatable;
        self.view = view;
        changed
    }

    pub fn add(&mut self, profile: &Profile, mounts: &[Mount]) {
        self.room -= &profile.shape.requests;
        self.scored_cpu_millis = self.scored_cpu_millis.saturating_add(profile.scored_cpu_millis());
        self.scored_memory_bytes = self.scored_memory_bytes.saturating_add(profile.scored_memory_bytes());
        self.ports.extend(&profile.shape.host_ports);
        for mount in mounts {
            if let Some(driver) = &mount.driver {
                *self.attached.entry(driver.clone()).or_default().entry(mount.claim.clone()).or_default() +=
                    1;
            }
        }
    }

    pub fn remove(&mut self, profile: &Profile, mounts: &[Mount]) {
        self.room += &profile.shape.requests;
        self.scored_cpu_millis = self.scored_cpu_millis.saturating_sub(profile.scored_cpu_millis());
        self.scored_memory_bytes = self.scored_memory_bytes.saturating_sub(profile.scored_memory_bytes());
        for port in &profile.shape.host_ports {
            if let Some(index) = self.ports.iter().position(|used| used == port) {
                self.ports.swap_remove(index);
            }
        }
        for mount in mounts {
            if let Some(claims) = mount.driver.as_ref().and_then(|driver| self.attached.get_mut(driver))
                && let Some(users) = claims.remove(&mount.claim)
                && users > 1
            {
                claims.insert(mount.claim.clone(), users - 1);
            }
        }
    }

    pub fn accepts(&self, shape: &PodShape, applicant: &Applicant) -> bool {
        let NodeView { name, labels, taints, .. } = &self.view;
        let let_in = |taint: &&Taint| {
            taint.key == taint_key::GATE
                && taint.effect == TaintEffect::NoSchedule
                && applicant.gates.contains(&taint.value)
        };
        applicant.pinned.as_ref().is_none_or(|pinned| pinned == name)
            && shape.requests.fits_in(&self.room)
            && shape.first_untolerated(taints.iter().filter(|taint| !let_in(taint))).is_none()
            && shape.selects_node(name, labels)
            && !shape.host_ports.iter().any(|port| self.ports.iter().any(|used| used.clashes_with(port)))
            && self.can_mount(&applicant.mounts)
    }

    fn can_mount(&self, mounts: &[Mount]) -> bool {
        let NodeView { name, labels, attach_limits, .. } = &self.view;
        let reachable = |mount: &Mount| {
            mount.node_terms.is_empty() || mount.node_terms.iter().any(|term| term.matches(name, labels))
        };
        let within = |(driver, &limit): (&SmolStr, &u32)| {
            let attached = self.attached.get(driver);
            let is_new = |mount: &&Mount| {
                mount.driver.as_ref() == Some(driver)
                    && !attached.is_some_and(|claims| claims.contains_key(&mount.claim))
            };
            let new = mounts.iter().filter(is_new).count();
            new == 0 || attached.map_or(0, BTreeMap::len) + new <= limit as usize
        };
        mounts.iter().all(reachable) && attach_limits.iter().all(within)
    }
}
