//! A model of kube-scheduler 1.34 with its default profile. It does not preempt.
//!
//! It sees nodes and pods and nothing of kerf, so a plan that the real scheduler would spoil is
//! spoiled here too.

mod census;
mod news;
mod node;
mod queue;
mod score;
mod shortlist;
#[cfg(test)]
mod tests;
mod topology;

use std::collections::{BTreeMap, BTreeSet};

use kerf_model::{Labels, NodeTerm, Selector, SmolStr};

use self::census::Census;
pub(crate) use self::census::{Profile, ProfileId};
use self::news::News;
use self::node::Node;
pub(crate) use self::node::NodeView;
use self::queue::{Obstacle, Queue};
use self::shortlist::Shortlists;
use self::topology::{Members, Topology};

/// Rises in the order of creation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct PodId(pub u64);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
struct NodeId(u64);

/// All that the scheduler reads of a pod. Equal applicants succeed and fail alike.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Applicant {
    pub profile: ProfileId,
    /// The values of the gate taint that it tolerates, beside the tolerations in its shape.
    pub gates: Vec<SmolStr>,
    /// The only node that a DaemonSet's pod may take.
    pub pinned: Option<SmolStr>,
    pub mounts: Vec<Mount>,
}

/// A persistent volume, bound or still to be made.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Mount {
    pub claim: SmolStr,
    pub driver: Option<SmolStr>,
    /// The node must match one of these, if there are any.
    pub node_terms: Vec<NodeTerm>,
}

/// The room that a bound pod holds, to be handed back when it goes.
#[derive(Debug)]
pub(crate) struct Seat {
    node: NodeId,
    profile: ProfileId,
    mounts: Vec<Mount>,
    terminating: bool,
}

pub(crate) enum Verdict {
    /// The pod has left the queue. The caller seats it.
    Bind(PodId, SmolStr),
    /// These pods were tried for the first time and fit nowhere. They stay in the queue.
    Unschedulable(Vec<PodId>),
}

pub(crate) struct Scheduler {
    nodes: BTreeMap<NodeId, Node>,
    ids: BTreeMap<SmolStr, NodeId>,
    domains: Members,
    next_id: NodeId,
    namespaces: BTreeMap<SmolStr, Labels>,
    census: Census,
    queue: Queue,
    shortlists: Shortlists,
    /// Nodes that may have become fit for a waiting pod.
    opened: BTreeSet<NodeId>,
    news: News,
    /// Where the next search starts, so that sampling reaches every node in turn.
    cursor: NodeId,
    rng: fastrand::Rng,
}

impl Scheduler {
    pub fn new(seed: u64) -> Self {
        Self {
            nodes: BTreeMap::new(),
            ids: BTreeMap::new(),
            domains: Members::new(),
            next_id: NodeId::default(),
            namespaces: BTreeMap::new(),
            census: Census::default(),
            queue: Queue::default(),
            shortlists: Shortlists::default(),
            opened: BTreeSet::new(),
            news: News::default(),
            cursor: NodeId::default(),
            rng: fastrand::Rng::with_seed(seed),
        }
    }

    pub fn intern(&mut self, profile: Profile) -> ProfileId {
        self.census.intern(profile)
    }

    pub fn profile(&self, id: ProfileId) -> &Profile {
        self.census.profile(id)
    }

    /// Oldest first, with or without pods.
    pub fn profiles_matching(&self, namespace: &str, selector: &Selector) -> Vec<ProfileId> {
        let mut ids = self.census.candidates(selector);
        ids.retain(|&id| {
            let shape = &self.census.profile(id).shape;
            shape.namespace == namespace && selector.matches(&shape.labels)
        });
        ids.sort_unstable();
        ids
    }

    pub fn set_namespace(&mut self, name: SmolStr, labels: Labels) {
        self.namespaces.insert(name, labels);
        self.news.concerns_all = true;
    }

    pub fn set_node(&mut self, view: NodeView) {
        let id = *self.ids.entry(view.name.clone()).or_insert_with(|| {
            self.next_id.0 += 1;
            self.next_id
        });
        let node = self.nodes.entry(id).or_default();
        self.shortlists.change_taints(id, &node.view.taints, &view.taints);
        if node.view.labels != view.labels {
            self.news.note_labels(&node.view.labels, &view.labels, &self.census.topology_keys);
            topology::relabel(&mut self.domains, id, &node.view.labels, &view.labels);
        }
        if node.update(view) {
            self.shortlists.open(id);
            self.opened.insert(id);
            self.news.of_nodes = true;
        }
    }

    pub fn remove_node(&mut self, name: &str) {
        if let Some(id) = self.ids.remove(name) {
            let node = self.nodes.remove(&id).unwrap_or_default();
            self.shortlists.change_taints(id, &node.view.taints, &[]);
            self.shortlists.forget(id);
            topology::relabel(&mut self.domains, id, &node.view.labels, &Labels::new());
            self.news.concerns_all = true;
        }
    }

    /// Adds a pod to the queue, or replaces what the queue knows of it.
    pub fn enqueue(&mut self, pod: PodId, applicant: Applicant) {
        let priority = self.census.profile(applicant.profile).shape.priority;
        self.queue.insert(pod, priority, applicant);
    }

    pub fn dequeue(&mut self, pod: PodId) {
        self.queue.remove(pod);
    }

    /// Counts a pod on a node, whether or not it fits. `None` if there is no such node.
    pub fn seat(&mut self, node: &str, profile: ProfileId, mounts: Vec<Mount>) -> Option<Seat> {
        let id = *self.ids.get(node)?;
        self.nodes.get_mut(&id)?.add(self.census.profile(profile), &mounts);
        self.count(profile, id, 1, 1);
        Some(Seat { node: id, profile, mounts, terminating: false })
    }

    /// A terminating pod keeps its room, but no longer counts for topology spread.
    pub fn mark_terminating(&mut self, seat: &mut Seat) {
        if !std::mem::replace(&mut seat.terminating, true) {
            self.count(seat.profile, seat.node, 0, -1);
        }
    }

    /// The new profile must differ from the old in its labels alone.
    pub fn relabel(&mut self, seat: &mut Seat, profile: ProfileId) {
        let staying = i64::from(!seat.terminating);
        self.count(seat.profile, seat.node, -1, -staying);
        self.count(profile, seat.node, 1, staying);
        seat.profile = profile;
    }

    pub fn unseat(&mut self, mut seat: Seat) {
        self.mark_terminating(&mut seat);
        self.count(seat.profile, seat.node, -1, 0);
        if let Some(node) = self.nodes.get_mut(&seat.node) {
            node.remove(self.census.profile(seat.profile), &seat.mounts);
            self.shortlists.open(seat.node);
            self.opened.insert(seat.node);
        }
    }

    fn count(&mut self, profile: ProfileId, node: NodeId, all: i64, staying: i64) {
        self.census.count(profile, node, all, staying);
        self.news.recounted.insert(profile);
    }

    /// Tries the next pod. `None` once no waiting pod has a new chance.
    pub fn next(&mut self) -> Option<Verdict> {
        // Each binding changes the topology, so that alone wakes pods only when the others have had
        // their turn.
        if !self.opened.is_empty() || (!self.news.is_empty() && self.queue.is_idle()) {
            self.wake();
        }
        let (pod, applicant) = self.queue.first()?;
        Some(match self.choose(&applicant) {
            Ok(node) => {
                self.queue.remove(pod);
                Verdict::Bind(pod, node)
            }
            Err(obstacle) => Verdict::Unschedulable(self.queue.park(&applicant, obstacle)),
        })
    }

    fn wake(&mut self) {
        let opened = std::mem::take(&mut self.opened);
        let opened: Vec<&Node> = opened.iter().filter_map(|id| self.nodes.get(id)).collect();
        let (news, mut concerned) = (std::mem::take(&mut self.news), BTreeMap::new());
        self.queue.wake(|applicant, obstacle| {
            let shape = &self.census.profile(applicant.profile).shape;
            obstacle == Obstacle::Topology
                && *concerned.entry(applicant.profile).or_insert_with(|| news.concerns(shape, &self.census))
                || opened.iter().any(|node| node.accepts(shape, applicant))
        });
    }

    fn choose(&mut self, applicant: &Applicant) -> Result<SmolStr, Obstacle> {
        let profile = self.census.profile(applicant.profile);
        let topology = Topology {
            nodes: &self.nodes,
            domains: &self.domains,
            census: &self.census,
            namespaces: &self.namespaces,
            profile,
        };
        let shortlist = self.shortlists.candidates(applicant, &profile.shape, &self.nodes);
        let candidates: Box<dyn Iterator<Item = (&NodeId, &Node)>> = match (&applicant.pinned, &shortlist) {
            (Some(name), _) => {
                Box::new(self.ids.get(name).and_then(|id| self.nodes.get_key_value(id)).into_iter())
            }
            (None, Some(ids)) => {
                let ids = ids.range(self.cursor..).chain(ids.range(..self.cursor));
                Box::new(ids.filter_map(|id| topology.nodes.get_key_value(id)))
            }
            (None, None) => Box::new(self.nodes.range(self.cursor..).chain(self.nodes.range(..self.cursor))),
        };

        let wanted = nodes_to_score(self.nodes.len());
        let mut rules = None;
        let mut feasible = Vec::new();
        for (&id, node) in candidates.filter(|(_, node)| node.accepts(&profile.shape, applicant)) {
            if rules.get_or_insert_with(|| topology.rules()).allow(&node.view.labels) {
                feasible.push(node);
                if feasible.len() == wanted {
                    self.cursor = NodeId(id.0 + 1);
                    break;
                }
            }
        }
        if applicant.pinned.is_none() {
            self.shortlists.note_search(applicant.profile, feasible.len() < wanted);
        }

        match feasible[..] {
            [] if rules.is_some() => Err(Obstacle::Topology),
            [] => Err(Obstacle::Nodes),
            [only] => Ok(only.view.name.clone()),
            _ => {
                let scores = score::score(&topology, &feasible);
                let best = scores.iter().max();
                let tied: Vec<_> =
                    feasible.iter().zip(&scores).filter(|(_, score)| Some(*score) == best).collect();
                Ok(tied[self.rng.u32(..tied.len() as u32) as usize].0.view.name.clone())
            }
        }
    }
}

/// How many feasible nodes end the search, under the default `percentageOfNodesToScore`.
fn nodes_to_score(nodes: usize) -> usize {
    let percentage = 50_usize.saturating_sub(nodes / 125).max(5);
    (nodes * percentage / 100).max(100)
}
