//! Which nodes are worth a look, so that a binding in a full or gated fleet does not try every one.
//!
//! A node that refuses a profile goes on refusing it until the node changes or loses a pod. Gates are indexed
//! apart, because replicas of one profile hold the keys to different ones.

use std::collections::{BTreeMap, BTreeSet};

use kerf_model::{PodShape, SmolStr, Taint, taint_key};

use super::node::Node;
use super::{Applicant, NodeId, ProfileId};

#[derive(Default)]
pub(super) struct Shortlists {
    /// Only for profiles whose last search went round all nodes. For the others a search is short anyway.
    lists: BTreeMap<ProfileId, Shortlist>,
    /// Every node, by the turn at which it last may have become fit for more pods.
    openings: BTreeMap<u64, NodeId>,
    turns: BTreeMap<NodeId, u64>,
    next_turn: u64,
    /// By the value of their gate taint.
    gated: BTreeSet<(SmolStr, NodeId)>,
}

#[derive(Default)]
struct Shortlist {
    /// Those that accepted the profile, without gates or volumes, at the last look.
    nodes: BTreeSet<NodeId>,
    /// The first opening since then.
    next_turn: u64,
}

impl Shortlists {
    pub fn open(&mut self, node: NodeId) {
        self.forget(node);
        self.turns.insert(node, self.next_turn);
        self.openings.insert(self.next_turn, node);
        self.next_turn += 1;
    }

    pub fn forget(&mut self, node: NodeId) {
        if let Some(turn) = self.turns.remove(&node) {
            self.openings.remove(&turn);
        }
    }

    pub fn change_taints(&mut self, node: NodeId, old: &[Taint], new: &[Taint]) {
        for taint in old.iter().filter(|taint| taint.key == taint_key::GATE) {
            self.gated.remove(&(taint.value.clone(), node));
        }
        for taint in new.iter().filter(|taint| taint.key == taint_key::GATE) {
            self.gated.insert((taint.value.clone(), node));
        }
    }

    pub fn note_search(&mut self, profile: ProfileId, went_round: bool) {
        if went_round {
            self.lists.entry(profile).or_default();
        } else {
            self.lists.remove(&profile);
        }
    }

    /// Every node that accepts the applicant, and perhaps others. `None` if its profile has no list.
    pub fn candidates(
        &mut self,
        applicant: &Applicant,
        shape: &PodShape,
        nodes: &BTreeMap<NodeId, Node>,
    ) -> Option<BTreeSet<NodeId>> {
        let profile = applicant.profile;
        let list = self.lists.get_mut(&profile)?;
        let plain = Applicant { profile, gates: Vec::new(), pinned: None, mounts: Vec::new() };
        let accepts = |id: &NodeId| nodes.get(id).is_some_and(|node| node.accepts(shape, &plain));
        list.nodes.retain(accepts);
        list.nodes.extend(self.openings.range(list.next_turn..).map(|(_, &id)| id).filter(accepts));
        list.next_turn = self.next_turn;

        let mut found = list.nodes.clone();
        for gate in &applicant.gates {
            let behind = (gate.clone(), NodeId(0))..=(gate.clone(), NodeId(u64::MAX));
            found.extend(self.gated.range(behind).map(|(_, id)| *id));
        }
        Some(found)
    }
}
