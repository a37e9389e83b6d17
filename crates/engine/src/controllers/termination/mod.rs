//! Sees a deleted Node out: closes it to pods, drains it, waits for its volumes, terminates its
//! instance, and only then lets it go.
//!
//! Each stage is read off the Node, its claim and its pods, so any process can pick it up anywhere.

mod drain;
mod eviction;

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};
use kerf_api::ConditionStatus::{False, True, Unknown};
use kerf_api::names::condition::{DRAINED, INSTANCE_TERMINATING, VOLUMES_DETACHED};
use kerf_api::names::finalizer;
use kerf_api::objects::{Node, Object, PersistentVolumeClaim, Pod};
use kerf_api::{NodeClaim, Taint, TaintEffect};
use kerf_model::{SmolStr, label, taint_key};
use serde_json::json;

use self::drain::Drain;
pub(super) use self::drain::needs_place_at;
pub(super) use self::eviction::{delete_pod, evict, is_evictable};
use super::claim::mark;
use super::{Context, Key, Step, claim, interruption, nodes, pods, writes};
use crate::contract::{CloudAnswer, CloudRequest, Event, InstanceState, KubeAnswer, KubeRequest, Report};
use crate::store::{Name, Store, reference};

/// How often the cloud is asked whether an instance is gone.
pub(super) const POLL_INTERVAL: SignedDuration = SignedDuration::from_secs(5);
/// A drain lasts at least this long, so that kube-scheduler has seen the taint before it ends.
pub(super) const TAINT_SETTLES: SignedDuration = SignedDuration::from_secs(5);
/// How often the instance of a Node that is not Ready is looked up during a drain.
const PROBE_INTERVAL: SignedDuration = SignedDuration::from_secs(15);
const REMINDER: SignedDuration = SignedDuration::from_mins(2);

#[derive(Default)]
pub(super) struct Termination(BTreeMap<SmolStr, Memory>);

#[derive(Default)]
struct Memory {
    uid: SmolStr,
    /// When this process first saw the Node tainted.
    tainted_at: Option<Timestamp>,
    /// Whether the API server itself has confirmed that no pod is left to wait for.
    confirmed_empty: bool,
    next_look: Option<Timestamp>,
    next_call: Option<Timestamp>,
    /// Each doubles the wait, so that a whole fleet on its way out does not keep EC2 throttled.
    failed_calls: u8,
    instance_gone: bool,
    is_shutting_down: bool,
    was_doomed: bool,
    /// The pods that were deleted because the instance was taken away, and whether it was gone by then.
    written_off: BTreeSet<(SmolStr, bool)>,
}

/// An instance that is shutting down only needs watching, which a cloud allows at a higher rate.
pub(super) fn call_to_end(provider_id: SmolStr, is_shutting_down: bool) -> CloudRequest {
    if is_shutting_down {
        CloudRequest::Describe { provider_id }
    } else {
        CloudRequest::Terminate { provider_id }
    }
}

/// A Node that is being deleted and that kerf must drain.
fn terminating<'a>(name: &str, store: &'a Store) -> Option<&'a Node> {
    let node = store.get::<Node>(name)?;
    let ours = node.labels.contains_key(nodes::CLASS_LABEL) || store.claim_of(node).is_some();
    (ours && node.meta.deleted.is_some() && nodes::is_held(node)).then_some(node)
}

pub(super) fn is_on_terminating_node(pod: &Pod, store: &Store) -> bool {
    pod.node_name.as_ref().is_some_and(|node| terminating(node, store).is_some())
}

impl Termination {
    pub fn reconcile(&mut self, name: &SmolStr, cx: &mut Context) -> Step {
        let Some(node) = terminating(name, cx.store) else {
            self.0.remove(name);
            return Step::Idle;
        };
        let memory = self.0.entry(name.clone()).or_default();
        if memory.uid != node.meta.uid {
            cx.outcome = None;
            *memory = Memory { uid: node.meta.uid.clone(), ..Memory::default() };
        }
        let claim = cx.store.claim_of(node).map(|claim| &**claim);
        memory.absorb(node, claim, cx);
        if let Some(claim) = claim.filter(|&claim| !cx.store.is_deleting(claim)) {
            return writes::delete(claim);
        }
        let reclaim_at = claim.and_then(interruption::reclaim_at);
        let is_doomed = claim.is_some_and(|claim| interruption::is_doomed(claim, cx.now));
        // The last plan has kept places for its protected pods, which may now stay.
        if std::mem::replace(&mut memory.was_doomed, is_doomed) && !is_doomed {
            cx.shared.plan_is_stale = true;
            cx.wake(Key::Provision);
        }
        if let Some(step) = reclaim_at.and_then(|_| memory.write_off(node, cx)) {
            return step;
        }
        if memory.instance_gone {
            return release(node, claim, cx);
        }
        if let Some(step) = close(node) {
            return step;
        }

        let call_due = memory.next_call.is_none_or(|time| time <= cx.now);
        let terminating = claim.is_some_and(|claim| claim.status.conditions.is_true(INSTANCE_TERMINATING));
        if !terminating && let Some(step) = memory.empty(node, claim, cx) {
            // The pods of a dead instance never finish leaving, and must not be waited for.
            let is_reclaimed = is_doomed && reclaim_at.is_some_and(|time| time <= cx.now);
            return match (&node.provider_id, step) {
                (Some(id), Step::Idle | Step::WaitUntil(_))
                    if (is_reclaimed || !node.is_ready()) && call_due =>
                {
                    Step::cloud(CloudRequest::Describe { provider_id: id.clone() })
                }
                (Some(_), Step::WaitUntil(time)) if is_reclaimed => {
                    Step::wait_for(memory.next_call.into_iter().chain([time]))
                }
                (_, Step::WaitUntil(time)) if !node.is_ready() => {
                    Step::WaitUntil(time.min(cx.now + PROBE_INTERVAL))
                }
                (_, step) => step,
            };
        }
        if let Some(step) = claim.and_then(|claim| mark(claim, INSTANCE_TERMINATING, True, "", "", cx)) {
            return step;
        }
        match &node.provider_id {
            None => release(node, claim, cx),
            Some(id) if call_due => Step::cloud(call_to_end(id.clone(), memory.is_shutting_down)),
            Some(_) => Step::wait_for(memory.next_call),
        }
    }
}

impl Memory {
    fn absorb(&mut self, node: &Node, claim: Option<&NodeClaim>, cx: &Context) {
        // A failed look-up counts as a call too, so that a cloud outage does not hold up the drain.
        if let Some(response) = cx.cloud_response() {
            self.failed_calls = if response.is_ok() { 0 } else { (self.failed_calls + 1).min(4) };
            self.next_call = Some(cx.now + POLL_INTERVAL * (1 << self.failed_calls));
        }
        if let Some(CloudAnswer::State(state)) = cx.cloud_answer() {
            self.is_shutting_down = *state == InstanceState::Terminating;
            self.instance_gone =
                claim::is_gone(*state, claim.map_or(node.meta.created, claim::launched_by), cx.asked);
        }
        if let Some(Ok(KubeAnswer::Pods(listed))) = cx.kube_response() {
            let awaited = |pod: &Object| matches!(pod, Object::Pod(pod) if pods::is_awaited(pod, cx.now));
            self.confirmed_empty = !listed.iter().any(awaited);
            self.next_look = Some(cx.now + SignedDuration::from_secs(1));
        }
    }

    /// Deletes, past whatever protects it, a pod whose instance the cloud shows to be stopping. Kubernetes
    /// would take a minute more to make its successor, and the node bought for that would look unwanted.
    /// Only once the instance is gone can the pod be said to have ended.
    fn write_off(&mut self, node: &Node, cx: &Context) -> Option<Step> {
        let is_gone = self.instance_gone;
        let mut pods = cx.store.pods_on(&node.meta.name).filter(|pod| {
            pods::is_reschedulable(pod) && (is_gone || self.is_shutting_down && !cx.store.is_deleting(pod))
        });
        let pod = pods.find(|pod| self.written_off.insert((pod.meta.uid.clone(), is_gone)))?;
        let report = eviction::deletion_report(pod, node, cx);
        let event = Event::normal(
            reference(pod),
            "Disrupted",
            "Deleting the pod, as its instance has been taken away",
        );
        let request = KubeRequest::Delete { object: reference(pod), grace_seconds: is_gone.then_some(0) };
        Some(Step::kube(request).then_report(report).then_event(event))
    }

    /// The next step in ridding the Node of its pods and volumes, or `None` once that is done.
    fn empty(&mut self, node: &Node, claim: Option<&NodeClaim>, cx: &mut Context) -> Option<Step> {
        let deadline = claim.and_then(claim::deadline);
        let has_settled = claim.is_some_and(|claim| cx.shared.moves.settled.remove(claim.name()));
        let since = if has_settled { cx.now - TAINT_SETTLES } else { cx.now };
        let settled_at = *self.tainted_at.get_or_insert(since) + TAINT_SETTLES;
        let drain = Drain::of(node, cx);
        if !drain.is_done() || cx.now < settled_at {
            self.confirmed_empty = false;
            drain.evictable().for_each(|pod| cx.wake(Key::Evict(Name::of(&pod.meta))));
            drain.overdue().for_each(|pod| cx.wake(Key::DeletePod(Name::of(&pod.meta))));
            if drain.has_given_notice() {
                cx.shared.plan_is_stale = true;
                cx.wake(Key::Provision);
            }
            if let Some(message) = drain.describe() {
                cx.event(Event::warning(reference(node), "FailedDraining", message));
            }
            if let Some(deadline) = deadline {
                for object in claim.map(reference).into_iter().chain([reference(node)]) {
                    let message = format!("All pods will be deleted by {deadline}");
                    cx.event(Event::warning(object, "TerminationGracePeriodExpiring", message));
                }
            }
            let times = drain.next_change().into_iter().chain([settled_at, cx.now + REMINDER]);
            let wait = Step::wait_for(times.filter(|&time| cx.now < time));
            let marked = claim
                .and_then(|claim| mark(claim, DRAINED, Unknown, "Draining", "pods are leaving the node", cx));
            return Some(marked.unwrap_or(wait));
        }
        if !self.confirmed_empty {
            return Some(match self.next_look.filter(|&time| cx.now < time) {
                Some(time) => Step::WaitUntil(time),
                None => Step::kube(KubeRequest::ListPods { node: node.meta.name.clone() }),
            });
        }
        if let Some(claim) = claim
            && let Some(step) = mark(claim, DRAINED, True, "", "", cx)
        {
            return Some(step.then_report(Report::Drained { claim: cx.shared.facts(claim) }));
        }

        let attached = awaited_volumes(node, cx.store, cx.now);
        let detached = |status, reason, message: &str, cx: &Context| {
            claim.and_then(|claim| mark(claim, VOLUMES_DETACHED, status, reason, message, cx))
        };
        if attached.is_empty() {
            return detached(True, "", "", cx);
        }
        let message = format!("still attached: {}", attached.join(", "));
        if deadline.is_some_and(|deadline| cx.now >= deadline) {
            return detached(False, "TerminationGracePeriodElapsed", &message, cx);
        }
        cx.event(Event::normal(reference(node), "AwaitingVolumeDetachment", &message));
        let wait = Step::wait_for(deadline.into_iter().chain([cx.now + REMINDER]));
        Some(detached(Unknown, "AwaitingVolumeDetachment", &message, cx).unwrap_or(wait))
    }
}

pub(super) fn disrupted_taints(node: &Node) -> Vec<Taint> {
    writes::taints_with(node, Taint::new(taint_key::DISRUPTED, TaintEffect::NoSchedule))
}

/// Keeps new pods and load balancers' traffic off the Node.
fn close(node: &Node) -> Option<Step> {
    let closed = nodes::is_disrupted(node) && node.labels.contains_key(label::EXCLUDE_FROM_LOAD_BALANCERS);
    (!closed).then(|| {
        let patch = json!({
            "metadata": {"labels": {label::EXCLUDE_FROM_LOAD_BALANCERS: "karpenter"}},
            "spec": {"taints": disrupted_taints(node)},
        });
        writes::patch(node, patch).then_report(Report::Tainted { node: node.meta.name.clone() })
    })
}

/// The volumes still attached to the Node, but for those of pods that a drain leaves in place.
fn awaited_volumes(node: &Node, store: &Store, now: Timestamp) -> Vec<SmolStr> {
    let staying = store.pods_on(&node.meta.name).filter(|pod| pods::is_exempt_from_drain(pod, now));
    let kept: BTreeSet<_> = staying
        .flat_map(|pod| {
            pod.volume_claims
                .iter()
                .map(|name| Name { namespace: pod.meta.namespace.clone(), name: name.clone() })
        })
        .filter_map(|name| store.find::<PersistentVolumeClaim>(&name)?.volume_name.clone())
        .collect();
    (store.attachments_on(&node.meta.name))
        .filter_map(|attachment| attachment.volume_name.clone())
        .filter(|volume| !kept.contains(volume))
        .collect()
}

fn release(node: &Node, claim: Option<&NodeClaim>, cx: &Context) -> Step {
    let mut facts = claim.map(|claim| cx.shared.facts(claim)).unwrap_or_default();
    facts.node = node.meta.name.clone();
    let since = |time| cx.now.duration_since(time);
    let (lifetime, took) = (since(node.meta.created), since(node.meta.deleted.unwrap_or(cx.now)));
    writes::remove_finalizer(node, node.finalizers.iter().map(|held| held.as_str()), finalizer::TERMINATION)
        .then_report(Report::NodeDeleted { claim: facts, lifetime, took })
}
