//! Makes the stock kube-scheduler carry out a plan.
//!
//! Left alone, the scheduler fills the first node to arrive with whichever pods are first in its
//! queue, and strands the room that a tight plan counted on. So a new node opens in three steps:
//!
//! 1. It is *cordoned* as it registers. DaemonSet pods tolerate that, and get their room first.
//! 2. The cordon is swapped for a *gate*, a taint whose value is the claim's name, and pods of the
//!    planned shapes are given a toleration of it. The scheduler still checks and binds them.
//! 3. The gate is lifted once they are bound.
//!
//! A running node gets a gate too while a drain sends pods to it, or must keep them off it.
//!
//! The cordon and the gate each go on in the same write as a deadline, and any kerf that finds one
//! overdue lifts it. A plan is only a hint: whatever stays pending is planned again.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use kerf_api::names::condition::INITIALIZED;
use kerf_api::objects::{Node, Pod};
use kerf_api::{NodeClaim, Taint, TaintEffect};
use kerf_model::{SmolStr, taint_key};
use serde_json::{Value, json};

use super::{Context, Key, Step, interruption, nodes, pods, provisioning, writes};
use crate::contract::{KubeError, KubeRequest};
use crate::store::{Name, Store, reference};
use crate::time::after;

/// Annotations of a Node: kerf cordoned or gated it, until this time at the latest.
pub const CORDONED_UNTIL: &str = "kerf.dev/cordoned-until";
pub const GATED_UNTIL: &str = "kerf.dev/gated-until";

/// Long enough for a slow node to initialize. One that needs an ordinary pod in order to do so is
/// held up by this much.
const CORDON_LIMIT: SignedDuration = SignedDuration::from_mins(3);
/// How long an initialized node waits for its DaemonSet pods.
const DAEMON_WAIT: SignedDuration = SignedDuration::from_secs(15);
/// A gate stays for this long, and longer for each pending pod, since each costs the scheduler and
/// kerf a write. Both make about 50 a second at their default rates.
const GATE_BASE: SignedDuration = SignedDuration::from_secs(30);
const GATE_PER_POD: SignedDuration = SignedDuration::from_millis(50);
pub(super) const GATE_LIMIT: SignedDuration = SignedDuration::from_mins(5);
/// After the API server has refused a toleration, kerf does without steering for this long.
const REFUSAL_PAUSE: SignedDuration = SignedDuration::from_mins(30);

#[derive(Default)]
pub(super) struct Steering {
    /// The pending pods that were picked for each gated node, both ways round.
    picked: BTreeMap<SmolStr, BTreeSet<Name>>,
    destinations: BTreeMap<Name, SmolStr>,
    /// By node: when this process first saw its gate.
    gated_since: BTreeMap<SmolStr, Timestamp>,
    /// When a picked pod was last seen to be bound.
    last_bound: Option<Timestamp>,
}

/// Whether the Node's cordon is kerf's own, and so will be lifted for the pods planned on it.
pub(super) fn is_cordoned(node: &Node) -> bool {
    node.annotations.contains_key(CORDONED_UNTIL)
}

fn gate(node: &Node) -> Option<&str> {
    let taint = node.taints.iter().find(|taint| taint.key == taint_key::GATE)?;
    Some(taint.value.as_deref().unwrap_or_default())
}

pub(super) fn is_closed(node: &Node) -> bool {
    is_cordoned(node) || gate(node).is_some() || node.annotations.contains_key(GATED_UNTIL)
}

fn enabled(cx: &Context) -> bool {
    cx.settings.steer && cx.shared.may_steer(cx.now)
}

/// Adds the cordon to the patch that registers a Node, if other pods could take its room.
pub(super) fn begin(patch: &mut Value, node: &Node, claim: &NodeClaim, cx: &Context) {
    let contested = || {
        let owed = |name: &SmolStr| {
            cx.store.claim(name).is_none_or(|other| provisioning::is_owed_pods(other, cx.store, cx.shared))
        };
        let others_are_owed = cx.shared.expected.keys().any(|name| name != claim.name() && owed(name));
        cx.shared.expected.contains_key(claim.name()) && (others_are_owed || cx.shared.refused_pods > 0)
    };
    // Just after a restart, the claim's own note is all there is to go by.
    let unplanned = !cx.shared.planned_once && claim.annotation(provisioning::PLANNED_PODS).is_some();
    // If a policy has refused the registration, it may have been for the cordon.
    let refused = matches!(cx.kube_response(), Some(Err(KubeError::Refused { .. })));
    if enabled(cx) && !refused && !node.unschedulable && (unplanned || contested()) {
        patch["spec"]["unschedulable"] = true.into();
        patch["metadata"]["annotations"][CORDONED_UNTIL] = format!("{:.0}", cx.now + CORDON_LIMIT).into();
    }
}

/// A deadline that cannot be read has passed, and none is further off than kerf would have set it.
fn deadline(node: &Node, key: &str, limit: SignedDuration, now: Timestamp) -> Option<Timestamp> {
    let deadline = node.annotations.get(key)?.parse().ok()?;
    (now < deadline && deadline <= now + limit * 2).then_some(deadline)
}

impl Steering {
    pub fn destination(&self, pod: &Name) -> Option<&SmolStr> {
        self.destinations.get(pod)
    }

    pub fn gated_nodes(&self) -> impl Iterator<Item = &SmolStr> {
        self.picked.keys()
    }

    pub fn reconcile(&mut self, name: &SmolStr, cx: &mut Context) -> Step {
        let Some(node) = cx.store.get::<Node>(name).filter(|node| is_closed(node)) else {
            self.release(name);
            return gate_for_landing(name, cx).unwrap_or(Step::Idle);
        };
        let claim = cx.store.claim_of(node).filter(|claim| enabled(cx) && !cx.store.is_leaving(claim));
        let step = claim.and_then(|claim| match is_cordoned(node) {
            true => while_cordoned(node, claim, cx),
            false => self.while_gated(node, claim, cx),
        });
        step.unwrap_or_else(|| {
            let mut patch = json!({
                "metadata": {"annotations": {CORDONED_UNTIL: null, GATED_UNTIL: null}},
                "spec": {"taints": writes::taints_without(node, taint_key::GATE)},
            });
            if is_cordoned(node) {
                patch["spec"]["unschedulable"] = Value::Null;
            }
            writes::patch(node, patch)
        })
    }

    /// `None` when it is time to open the node.
    fn while_gated(&mut self, node: &Node, claim: &NodeClaim, cx: &mut Context) -> Option<Step> {
        let (store, name, gate) = (cx.store, &node.meta.name, gate(node)?);
        let since = *self.gated_since.entry(name.clone()).or_insert(cx.now);
        let Some(deadline) = deadline(node, GATED_UNTIL, GATE_LIMIT, cx.now) else {
            return self.renew(node, claim, since, cx.now);
        };
        if !cx.shared.planned_once {
            return Some(Step::WaitUntil(deadline));
        }
        let mut owed = provisioning::owed_pods(claim, store, cx.shared);
        for (digest, count) in provisioning::awaited_arrivals(claim, store, cx.shared) {
            owed.entry(digest).and_modify(|owed| *owed = count.max(*owed)).or_insert(count);
        }
        let picked = self.picked.entry(name.clone()).or_default();
        picked.retain(|pick| {
            let found = store.find::<Pod>(pick);
            if found.is_some_and(|pod| pod.node_name.is_some()) {
                self.last_bound = Some(cx.now);
            }
            let waiting = found.filter(|pod| pods::awaits_node(pod));
            if let Some(pod) = waiting {
                owed.entry(pod.shape.digest()).and_modify(|count| *count = count.saturating_sub(1));
            } else {
                self.destinations.remove(pick);
            }
            waiting.is_some()
        });
        for (digest, count) in owed.into_iter().filter(|&(_, count)| count > 0) {
            let is_free = |pod: &&Arc<Pod>| {
                pods::awaits_node(pod)
                    && !self.destinations.contains_key(&Name::of(&pod.meta))
                    && provisioning::volumes_reach(pod, node, store)
            };
            // A toleration cannot be taken back. So pods that an earlier process gave this gate come
            // first, and those that can pass another open gate are left to that.
            let admitted = store
                .unbound_pods_tolerating(gate)
                .filter(is_free)
                .filter(|pod| pod.shape.digest() == digest);
            let unclaimed = store
                .unbound_pods_shaped(digest)
                .filter(is_free)
                .filter(|pod| !pod.gates.iter().any(|held| is_gate_up(held, store)));
            let chosen: Vec<_> =
                admitted.chain(unclaimed).take(count as usize).map(|pod| Name::of(&pod.meta)).collect();
            for pod in chosen {
                picked.insert(pod.clone());
                self.destinations.insert(pod.clone(), name.clone());
                cx.wake(Key::Tolerate(pod));
            }
        }
        (!picked.is_empty() || landing_deadline(claim, cx).is_some()).then_some(Step::WaitUntil(deadline))
    }

    /// A slow control plane is no reason to give up a plan that it is still carrying out.
    fn renew(&self, node: &Node, claim: &NodeClaim, since: Timestamp, now: Timestamp) -> Option<Step> {
        let is_awaited = self.picked.get(&node.meta.name).is_some_and(|picked| !picked.is_empty());
        let is_advancing = self.last_bound.is_some_and(|time| now < time + GATE_BASE);
        let until = now + GATE_BASE;
        (is_awaited && is_advancing && until <= since + GATE_LIMIT)
            .then(|| writes::patch(node, gating(node, claim, until)))
    }

    fn release(&mut self, node: &str) {
        self.gated_since.remove(node);
        for pod in self.picked.remove(node).unwrap_or_default() {
            self.destinations.remove(&pod);
        }
    }

    pub fn tolerate(&self, name: &Name, cx: &mut Context) -> Step {
        if cx.kube_response().is_some_and(|response| response.as_ref().is_err_and(KubeError::is_denial)) {
            cx.shared.steering_refused_until = Some(cx.now + REFUSAL_PAUSE);
            self.gated_nodes().for_each(|node| cx.wake(Key::Steer(node.clone())));
        }
        // Once is enough even if a webhook has dropped the toleration: the gate has its deadline.
        let tolerated = cx.kube_response().is_some_and(Result::is_ok);
        let gate = self.destinations.get(name).and_then(|node| gate(cx.store.get::<Node>(node)?));
        match (cx.store.find::<Pod>(name), gate) {
            (Some(pod), Some(gate))
                if enabled(cx)
                    && !tolerated
                    && pods::awaits_node(pod)
                    && !pod.gates.iter().any(|held| held == gate) =>
            {
                let has_tolerations = pod.has_tolerations;
                Step::kube(KubeRequest::TolerateGate {
                    pod: reference(pod),
                    gate: gate.into(),
                    has_tolerations,
                })
            }
            _ => Step::Idle,
        }
    }
}

fn is_gate_up(claim: &str, store: &Store) -> bool {
    store.claim(claim).and_then(|claim| store.node_of(claim)).is_some_and(|node| gate(node).is_some())
}

/// Until when a drain wants the claim's node gated.
fn landing_deadline(claim: &NodeClaim, cx: &Context) -> Option<Timestamp> {
    // The annotation holds whole seconds, and a gate that is overdue at once would be set again and again.
    let is_ahead = |until: &Timestamp| cx.now.as_second() < until.as_second();
    let voluntary = cx.shared.moves.landings.get(claim.name()).and_then(|landing| landing.gated_until);
    voluntary.max(interruption::gated_until(claim, cx)).filter(is_ahead)
}

/// Whether the node is past its cordon, and has the gate that a drain may want on it.
pub(super) fn is_set_for_arrivals(node: &Node, claim: &NodeClaim, cx: &Context) -> bool {
    !is_cordoned(node) && (gate(node).is_some() || !enabled(cx) || landing_deadline(claim, cx).is_none())
}

fn gate_for_landing(name: &str, cx: &Context) -> Option<Step> {
    let node = cx.store.get::<Node>(name).filter(|_| enabled(cx))?;
    let claim = cx.store.claim_of(node)?;
    let until = landing_deadline(claim, cx).filter(|_| !cx.store.is_leaving(claim))?;
    Some(writes::patch(node, gating(node, claim, until)))
}

/// How long a gate may stay up while so many pods are to be placed.
pub(super) fn gate_time(pods: usize) -> SignedDuration {
    (GATE_BASE + GATE_PER_POD * pods.min(100_000) as i32).min(GATE_LIMIT)
}

fn gating(node: &Node, claim: &NodeClaim, until: Timestamp) -> Value {
    let gate =
        Taint { value: Some(claim.name().into()), ..Taint::new(taint_key::GATE, TaintEffect::NoSchedule) };
    json!({
        "metadata": {"annotations": {GATED_UNTIL: format!("{until:.0}")}},
        "spec": {"taints": writes::taints_with(node, gate)},
    })
}

/// Until when a node that has just started is worth keeping for its DaemonSet pods.
pub(super) fn daemons_due(
    node: &Node,
    claim: &NodeClaim,
    store: &Store,
    now: Timestamp,
) -> Option<Timestamp> {
    let due = after(claim.status.conditions.get(INITIALIZED)?.last_transition_time, DAEMON_WAIT);
    (now < due && provisioning::awaits_daemons(node, claim, store)).then_some(due)
}

/// `None` when it is time to open the node without a gate.
fn while_cordoned(node: &Node, claim: &NodeClaim, cx: &Context) -> Option<Step> {
    let deadline = deadline(node, CORDONED_UNTIL, CORDON_LIMIT, cx.now)?;
    if !(claim.status.conditions.is_true(INITIALIZED)
        && cx.shared.planned_once
        && nodes::is_initialized(node))
    {
        return Some(Step::WaitUntil(deadline));
    }
    if let Some(due) = daemons_due(node, claim, cx.store, cx.now) {
        return Some(Step::wait_for([due, deadline]));
    }
    provisioning::is_owed_pods(claim, cx.store, cx.shared).then(|| {
        let until = cx.now + gate_time(cx.store.unbound_pod_count());
        let mut patch =
            gating(node, claim, interruption::gated_until(claim, cx).map_or(until, |it| it.max(until)));
        patch["metadata"]["annotations"][CORDONED_UNTIL] = Value::Null;
        patch["spec"]["unschedulable"] = Value::Null;
        writes::patch(node, patch)
    })
}
