//! What is to become of a node, and why.

use std::collections::BTreeMap;

use kerf_api::DisruptionReason::Drifted;
use kerf_api::NodeClaim;
use kerf_api::names::condition::{
    DISRUPTION_REASON, DRAINED, DRIFTED, INSTANCE_TERMINATING, VOLUMES_DETACHED,
};
use kerf_api::objects::Node;
use kerf_model::plan::Launch;
use kerf_model::{Price, SmolStr};

use super::machine::Pair;
use super::{Inspection, Moment, share_of};
use crate::controllers::disruption::holds::{self, Holds};
use crate::controllers::disruption::{self, Blocker};
use crate::controllers::{claim, expiry, interruption, pods};
use crate::explanation::{Fate, NodeExplanation, Outlook, PodMove, State, Workload};
use crate::preview::{Destination, PreviewAction};

impl Inspection {
    /// By the name of its [`Machine`](crate::explanation::Machine).
    pub fn node_outlooks(&self) -> BTreeMap<SmolStr, Outlook> {
        let actions = self.forecast.actions.iter();
        let departures = actions.flat_map(|action| self.moment.departures(action));
        departures.chain(self.moment.outlooks(&self.forecast.blockers)).collect()
    }

    pub fn explain_node(&self, name: &str) -> Option<NodeExplanation> {
        self.explain_pair(self.moment.pair_of_node(self.moment.store.get::<Node>(name)?))
    }

    pub fn explain_claim(&self, name: &str) -> Option<NodeExplanation> {
        self.explain_pair(self.moment.pair_of_claim(self.moment.store.claim(name)?))
    }

    fn explain_pair(&self, pair: Pair) -> Option<NodeExplanation> {
        let (moment, name) = (&self.moment, pair.name());
        let action = self.forecast.actions.iter().find(|action| action.nodes.iter().any(|it| it == name));
        let machine = moment.machine(pair);
        let mut it = NodeExplanation {
            outlook: moment
                .outlook(pair, &self.forecast.blockers)
                .or_else(|| moment.departures(action?).remove(name))?,
            holds: Vec::new(),
            if_released: None,
            moves: action.map(|action| moment.moves_from(name, action)).unwrap_or_default(),
            drift: pair.claim.and_then(|claim| moment.drift(claim)),
            expires: pair.claim.and_then(expiry::expires_at),
            purchase: pair.claim.map(|claim| moment.purchase(claim, &machine)),
            workloads: moment.workloads(name),
            machine,
        };
        match (it.outlook.fate, pair.claim) {
            (Fate::Leaving, Some(claim)) => it.holds = moment.holds(claim).of_drain(),
            (Fate::Held | Fate::Stays, Some(claim)) => self.explain_stay(claim, &mut it),
            _ => {}
        }
        Some(it)
    }

    fn explain_stay(&self, claim: &NodeClaim, it: &mut NodeExplanation) {
        let Moment { store, shared, settings, now, .. } = &self.moment;
        let Some(mut blocker) = self.forecast.blockers.get(claim.name()).cloned() else { return };
        let may_go = store.pool_of(claim).is_some_and(|pool| !pool.is_static() || it.drift.is_some());
        if may_go && !blocker.is_from_survey() && !matches!(blocker, Blocker::NoPrice | Blocker::Nominated) {
            match disruption::foresee_alone(claim, store, shared, settings, *now) {
                Ok(action) => it.if_released = self.moment.departures(&action).into_values().next(),
                // The search of the whole fleet did not get this far.
                Err(found) if blocker == Blocker::NotSurveyed => {
                    (it.outlook, blocker) = (holds::outlook(&found), found);
                }
                // Neither says anything of the node once the foreseen moves are over.
                Err(Blocker::NotSurveyed | Blocker::Nominated) => {}
                Err(found) => it.if_released = Some(holds::outlook(&found)),
            }
        }
        it.holds = self.moment.holds(claim).all(&blocker);
    }
}

impl Moment {
    /// Those of [`Inspection::node_outlooks`] that take no solve.
    pub fn evident_outlooks(&self) -> BTreeMap<SmolStr, Outlook> {
        self.outlooks(&disruption::evident_blockers(&self.store, &self.shared, self.now))
    }

    fn outlooks(&self, blockers: &BTreeMap<SmolStr, Blocker>) -> BTreeMap<SmolStr, Outlook> {
        self.pairs().filter_map(|pair| Some((pair.name().into(), self.outlook(pair, blockers)?))).collect()
    }

    /// `None` for a node that is free to go.
    fn outlook(&self, pair: Pair, blockers: &BTreeMap<SmolStr, Blocker>) -> Option<Outlook> {
        let state = self.state(pair);
        let Some(claim) = pair.claim else {
            let message = "it has no NodeClaim, so kerf counts on its room and never removes it";
            return Some(Outlook::new(Fate::Unmanaged, "NoNodeClaim", "unmanaged", message));
        };
        if matches!(state, State::Deleting | State::Disrupting) {
            return Some(self.leaving(claim, state));
        }
        Some(match blockers.get(claim.name())? {
            Blocker::NotInitialized => starting(claim),
            blocker => holds::outlook(blocker),
        })
    }

    pub(super) fn holds<'a>(&'a self, claim: &'a NodeClaim) -> Holds<'a> {
        Holds { claim, store: &self.store, shared: &self.shared, now: self.now }
    }

    /// The outlook of each node of an action. They share its saving in proportion to their prices.
    fn departures(&self, action: &PreviewAction) -> BTreeMap<SmolStr, Outlook> {
        let price = |name: &SmolStr| {
            let claim = self.store.get::<Node>(name).and_then(|node| self.store.claim_of(node));
            claim.and_then(|claim| self.shared.price_of(claim)).unwrap_or_default().dollars_per_hour()
        };
        let total: f64 = action.nodes.iter().map(price).sum();
        let (reason, message) = (action.reason, describe(action));
        let outlook = |name: &SmolStr| {
            let saving = if total > 0.0 { share_of(action.saving, price(name) / total) } else { Price::ZERO };
            let (summary, message) = match &message {
                Some(message) if reason == Drifted.as_str() => ("to be replaced".into(), message.clone()),
                Some(message) => (format!("saves {saving}"), message.clone()),
                None => ("empty, can go".into(), format!("it is empty; removing it saves {saving}")),
            };
            let outlook = Outlook::new(Fate::Goes, reason, summary, message);
            (name.clone(), Outlook { saving_per_hour: Some(saving), ..outlook })
        };
        action.nodes.iter().map(outlook).collect()
    }

    fn moves_from(&self, node: &str, action: &PreviewAction) -> Vec<PodMove> {
        let own: Vec<_> = self.store.pods_on(node).map(|pod| super::name_of(pod)).collect();
        let moves = action.moves.iter().filter(|(pod, _)| own.contains(pod));
        moves.map(|(pod, to)| PodMove { pod: pod.clone(), to: destination(to, action) }).collect()
    }

    fn leaving(&self, claim: &NodeClaim, state: State) -> Outlook {
        let conditions = &claim.status.conditions;
        let expires = expiry::expires_at(claim);
        let cause = match (interruption::reclaim_at(claim), conditions.get(DISRUPTION_REASON)) {
            (Some(time), _) => format!("EC2 takes its instance back at {time:.0}"),
            (None, Some(chosen)) => format!("the controller chose it as {}", chosen.reason.to_lowercase()),
            _ if state == State::Disrupting => "the controller has tainted it for removal".into(),
            _ if expires.is_some_and(|time| time <= self.now) => "it has reached its expireAfter".into(),
            _ => "it has been deleted".into(),
        };
        let awaited = self.store.pods_on(self.store.node_name(claim));
        let awaited = awaited.filter(|pod| pods::is_awaited(pod, self.now)).count();
        let (summary, progress) = match awaited {
            _ if state == State::Disrupting => ("chosen", "its drain has not begun".into()),
            _ if conditions.is_true(INSTANCE_TERMINATING) => {
                ("terminating", "its instance is terminating".into())
            }
            0 if conditions.is_true(DRAINED) && !conditions.is_true(VOLUMES_DETACHED) => {
                ("detaching volumes", "its volumes are being detached".into())
            }
            0 => ("drained", "its pods have left".into()),
            _ => {
                let deadline = claim::deadline(claim).map(|time| format!(", until {time:.0} at the latest"));
                (
                    "draining",
                    format!("the drain waits for {awaited} of its pods{}", deadline.unwrap_or_default()),
                )
            }
        };
        let reason = if state == State::Disrupting { "Disrupting" } else { "Deleting" };
        Outlook::new(Fate::Leaving, reason, summary, format!("{cause}; {progress}"))
    }

    fn drift(&self, claim: &NodeClaim) -> Option<String> {
        let conditions = &claim.status.conditions;
        match conditions.get(DRIFTED).filter(|_| conditions.is_true(DRIFTED)) {
            Some(it) => Some(format!("it drifted at {:.0} ({})", it.last_transition_time, it.reason)),
            None => {
                expiry::is_due_early(claim, &self.store, self.now).then(|| "it is about to expire".into())
            }
        }
    }

    /// Those that request most CPU first.
    fn workloads(&self, node: &str) -> Vec<Workload> {
        let mut all = BTreeMap::new();
        for pod in self.store.pods_on(node).filter(|pod| !pod.is_terminal()) {
            let name = pods::workload(pod).unwrap_or_else(|| format!("Pod {}", pod.meta.name));
            let namespace = pod.meta.namespace.clone();
            let entry = all.entry((namespace.clone(), name.clone()));
            let workload = entry.or_insert(Workload { namespace, name, ..Workload::default() });
            workload.pods += 1;
            workload.requested += &pod.shape.requests;
        }
        let mut all: Vec<_> = all.into_values().collect();
        all.sort_by_key(|workload| std::cmp::Reverse(workload.requested.cpu_millis));
        all
    }
}

/// Whichever controller runs has put on the claim what it waits for.
fn starting(claim: &NodeClaim) -> Outlook {
    let conditions = &claim.status.conditions;
    let stage = NodeClaim::READY_PREREQUISITES.iter().find(|stage| !conditions.is_true(stage));
    let (summary, message) = match stage {
        Some(stage) => {
            let summary = format!("not {}", stage.to_lowercase());
            let detail = conditions.get(stage).filter(|it| !it.message.is_empty());
            let detail = detail.map(|it| format!(": {}", it.message)).unwrap_or_default();
            (summary.clone(), format!("it is {summary} yet{detail}"))
        }
        None => ("no Node".into(), "its Node is missing, or is starting again".into()),
    };
    Outlook::new(Fate::Starting, Blocker::NotInitialized.code(), summary, message)
}

/// `None` for the removal of empty nodes, which have nothing to do with one another.
fn describe(action: &PreviewAction) -> Option<String> {
    let is_drift = action.reason == Drifted.as_str();
    if action.moves.is_empty() && action.launches.is_empty() && !is_drift {
        return None;
    }
    let pods = match action.nodes.len() {
        1 => "its pods".into(),
        2 => "its pods and those of one more node".into(),
        nodes => format!("its pods and those of {} more nodes", nodes - 1),
    };
    let mut counts = BTreeMap::<_, usize>::new();
    action.launches.iter().for_each(|it| *counts.entry(&it.instance_type).or_default() += 1);
    let mut places: Vec<_> = (counts.into_iter())
        .map(|(name, count)| if count == 1 { format!("a new {name}") } else { format!("{count} new {name}") })
        .collect();
    if action.moves.iter().any(|(_, to)| matches!(to, Destination::Node(_))) {
        places.push("other nodes".into());
    }
    let money = match action.saving < Price::ZERO {
        true => format!("costs {} more", Price::ZERO - action.saving),
        false => format!("saves {}", action.saving.rates()),
    };
    let cause = if is_drift { "it is due for replacement" } else { "it is underutilized" };
    Some(match places.is_empty() {
        true => cause.into(),
        false => format!("{cause}; moving {pods} to {} {money}", places.join(" and ")),
    })
}

pub(super) fn destination(to: &Destination, action: &PreviewAction) -> String {
    match to {
        Destination::Node(node) => node.to_string(),
        Destination::Launch(index) => new_node(&action.launches[*index]),
    }
}

pub(super) fn new_node(launch: &Launch) -> String {
    format!("a new {} {} in {}", launch.capacity_type, launch.instance_type, launch.zone)
}
