//! Buys nodes for pods that fit nowhere.
//!
//! Pending pods are gathered into a batch. A pass then states all demand as one problem, has it
//! solved off the engine's thread, and turns the launches into NodeClaims. Pods stay pending while
//! their nodes boot, so each pass counts the nodes that are on their way.

pub(super) mod barren;
mod claims;
mod daemons;
mod fleet;
mod owed;
mod pools;
mod repacking;
mod snapshot;
mod spare;
mod volumes;

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use kerf_api::NodePool;
use kerf_api::objects::Pod;
use kerf_model::SmolStr;
use kerf_solver::Solution;

pub(super) use self::claims::{create_claim, create_planned_claim, create_static_claim};
pub(super) use self::daemons::awaits_daemons;
pub(crate) use self::fleet::Origin;
pub(super) use self::owed::{PLANNED_PODS, awaited_arrivals, bought_for, is_owed_pods, owed_pods};
pub(super) use self::pools::describe as describe_pool;
pub(crate) use self::repacking::repacking;
pub(super) use self::snapshot::avoids_pools;
pub(crate) use self::snapshot::{Refused, Scope, Snapshot};
pub(super) use self::volumes::{of as volumes_of, volumes_reach};
use super::{Context, Key, Step, allocatable, buffer, interruption, static_pool, telemetry};
use crate::contract::{Event, Outcome, Report, Request};
use crate::store::{Name, Store, reference};

/// With no new pod, a changed cluster is planned for again this soon after the last pass.
const REPLAN_INTERVAL: SignedDuration = SignedDuration::from_secs(10);
/// An unchanged one is too, at this interval, so that its refused pods keep their events.
const REMINDER_INTERVAL: SignedDuration = SignedDuration::from_mins(5);
/// A pass waits at most this long for a class to be resolved, and then does without its pools.
const CLASS_WAIT: SignedDuration = SignedDuration::from_secs(20);
/// A pass tells only this many pods where they are going, since each event is a write to etcd.
const NOMINATION_EVENTS: usize = 50;

#[derive(Default)]
pub(super) struct Provisioner {
    /// When the first and the last trigger of the open batch came.
    batch: Option<(Timestamp, Timestamp)>,
    last_pass: Option<Timestamp>,
    /// Since when the next pass has been due.
    due_since: Option<Timestamp>,
    solving: Option<Snapshot>,
}

impl Provisioner {
    /// Opens a batch, or keeps it open a little longer.
    pub fn trigger(&mut self, now: Timestamp) {
        self.batch = Some((self.batch.map_or(now, |(first, _)| first), now));
    }

    /// For a change that may help pods that were refused.
    pub fn trigger_for_refused(&mut self, cx: &Context) {
        if cx.shared.refused_pods > 0 && self.batch.is_none() {
            self.trigger(cx.now);
        }
    }

    pub fn reconcile(&mut self, cx: &mut Context) -> Step {
        if let Some(snapshot) = self.solving.take() {
            match cx.outcome.take() {
                Some(Outcome::Solved(Ok(mut solution))) => {
                    for pool in spare::strip(&mut solution, snapshot.pods.len()) {
                        cx.shared.trend.note_spare(snapshot.pools[pool].name(), cx.store, cx.now);
                    }
                    self.carry_out(&snapshot, &solution, cx);
                }
                _ => cx.shared.plan_is_stale = true,
            }
        }
        let Some(due) = self.next_pass(cx) else { return Step::Idle };
        if cx.now < due {
            return Step::WaitUntil(due);
        }
        // A class that goes stale again and again must not hold up the other classes' pools for good.
        let due_since = *self.due_since.get_or_insert(cx.now);
        let due =
            pools::awaited_since(cx.store, cx.shared).map_or(due, |since| since.min(due_since) + CLASS_WAIT);
        let holds =
            [allocatable::holds_plans_until(cx.shared), static_pool::holds_plans_until(cx.store, cx.shared)];
        let due = holds.into_iter().flatten().fold(due, Timestamp::max);
        if cx.now < due {
            return Step::WaitUntil(due);
        }
        (self.batch, self.due_since) = (None, None);
        (self.last_pass, cx.shared.plan_is_stale) = (Some(cx.now), false);
        let mut snapshot = Snapshot::take(cx.store, cx.shared, cx.settings, Scope::Live, cx.now);
        if snapshot.problem.pods.is_empty() {
            self.carry_out(&snapshot, &Solution::default(), cx);
            return Step::wait_for(self.next_pass(cx));
        }
        std::sync::Arc::make_mut(&mut snapshot.problem)
            .pods
            .extend(spare::stand_ins(cx.store, cx.shared, cx.now));
        Step::send(Request::Solve(self.solving.insert(snapshot).problem.clone()))
    }

    fn next_pass(&self, cx: &Context) -> Option<Timestamp> {
        match (self.batch, self.last_pass) {
            (Some((first, last)), _) => {
                Some((first + cx.settings.batch_max).min(last + cx.settings.batch_idle))
            }
            (None, None) => Some(cx.now),
            (None, Some(last)) if cx.shared.plan_is_stale => Some(last + REPLAN_INTERVAL),
            (None, Some(last)) => (cx.shared.refused_pods > 0).then(|| last + REMINDER_INTERVAL),
        }
    }

    fn carry_out(&mut self, snapshot: &Snapshot, solution: &Solution, cx: &mut Context) {
        let mut expected = snapshot.expected(&solution.plan);
        let mut nominations: Vec<_> = (solution.plan.placements.iter())
            .map(|placement| (placement.pod, snapshot.nodes[placement.node].to_string()))
            .collect();
        let (mut created, mut names) = (Vec::new(), Vec::new());
        let mut room = buffer::Room::of(snapshot, solution);
        // The cluster has not stood still during the solve.
        let launches = &solution.plan.launches;
        let outlines = Vec::from_iter(launches.iter().map(|launch| (launch.pool, &launch.pods[..])));
        let needed = spare::still_needed(&outlines, |pod| is_unmoved(&snapshot.pods[pod], cx));
        for (launch, is_needed) in launches.iter().zip(needed) {
            let pods: Vec<&Pod> = launch.pods.iter().map(|&pod| &*snapshot.pods[pod]).collect();
            let pool = &snapshot.pools[launch.pool];
            if !is_current(pool, cx.store) || !is_needed {
                cx.shared.plan_is_stale = true;
                continue;
            }
            let name = create_planned_claim(pool, launch, &pods, cx);
            let real = owed::count_shapes(pods.iter().copied().filter(|pod| !buffer::is_virtual(pod)));
            expected.extend((!real.is_empty()).then(|| (name.clone(), real)));
            launch.pods.iter().for_each(|&pod| room.host(&name, &snapshot.pods[pod]));
            nominations.extend(launch.pods.iter().map(|&pod| (pod, format!("nodeclaim/{name}"))));
            created.push(launch);
            names.push(name);
        }
        if !created.is_empty() {
            let pods = created.iter().flat_map(|launch| &launch.pods);
            let shapes = pods.map(|&pod| snapshot.pods[pod].shape.digest()).collect();
            cx.shared.moves.regrets.note_launches(&shapes, cx.store, cx.now);
        }
        nominations.retain(|&(pod, _)| !buffer::is_virtual(&snapshot.pods[pod]));
        for (pod, target) in nominations.into_iter().take(NOMINATION_EVENTS) {
            let pod = reference(&snapshot.pods[pod]);
            cx.event(Event::normal(pod, "Nominated", format!("Pod should schedule on: {target}")));
        }

        // A buffer tells of its refused pods in its own status.
        let (unbuffered, refusals): (Vec<_>, Vec<_>) =
            snapshot.refusals(solution).into_iter().partition(|refusal| buffer::is_virtual(&refusal.pod));
        let mut news = !created.is_empty();
        for refusal in &refusals {
            let message = format!("Failed to schedule pod, {}", refusal.message);
            if cx.event(Event::warning(reference(&refusal.pod), "FailedScheduling", message)) {
                let (pod, message) = (Name::of(&refusal.pod.meta).to_string(), refusal.message.to_string());
                cx.report(Report::PodRefused { pod, reason: refusal.reason, message });
                news = true;
            }
        }
        if news {
            cx.report(Report::Planned {
                pods: snapshot.pods.len() + snapshot.skipped.len() - unbuffered.len(),
                placed: solution.plan.placements.len(),
                refused: refusals.len(),
                launches: created.len(),
                price: created.iter().map(|launch| launch.price).sum(),
                lower_bound: solution.lower_bound,
            });
        }
        cx.shared.refused_pods = refusals.len();
        telemetry::note_plan(snapshot, &solution.plan, &refusals, cx);
        barren::warn(snapshot, cx);
        room.adopt(cx);
        adopt(expected, cx);
        interruption::adopt_places(snapshot, &solution.plan, created.into_iter().zip(&names), cx);
    }
}

/// Whether a plan that was made for this version of a pool still holds.
pub(super) fn is_current(pool: &NodePool, store: &Store) -> bool {
    store.pool(pool.name()).is_some_and(|now| now.spec == pool.spec && now.deleted().is_none())
}

fn is_unmoved(pod: &Pod, cx: &Context) -> bool {
    let current = cx.store.find::<Pod>(&Name::of(&pod.meta));
    // A pod that was bound is leaving its node, and its successor needs the room all the same.
    pod.node_name.is_some()
        || buffer::is_virtual(pod) && buffer::is_virtual_shape(pod.shape.digest(), cx.shared)
        || current.is_some_and(|now| now.meta.uid == pod.meta.uid && super::pods::awaits_node(now))
}

/// Makes a pass's expectations the current ones, and wakes whatever goes by them.
fn adopt(expected: BTreeMap<SmolStr, owed::ShapeCounts>, cx: &mut Context) {
    let (store, old) = (cx.store, std::mem::replace(&mut cx.shared.expected, expected));
    let affected: Vec<SmolStr> = match std::mem::replace(&mut cx.shared.planned_once, true) {
        true if old == cx.shared.expected => return,
        true => old.into_keys().chain(cx.shared.expected.keys().cloned()).collect(),
        false => store.claims().map(|claim| claim.name().into()).collect(),
    };
    for name in affected {
        if let Some(node) = store.claim(&name).and_then(|claim| store.node_of(claim)) {
            cx.wake(Key::Steer(node.meta.name.clone()));
            cx.wake(Key::Remove(name));
        }
    }
    cx.shared.fleet_is_unscanned = true;
    cx.wake(Key::Disrupt);
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use kerf_api::names::condition::READY;
    use kerf_api::{NodeClassRef, Object};
    use kerf_model::InstanceTypes;

    use super::*;
    use crate::agenda::Agenda;
    use crate::contract::{Settings, WatchEvent};
    use crate::controllers::{ClassState, Shared};
    use crate::outbox::Outbox;

    #[test]
    fn a_class_that_keeps_going_stale_holds_a_pass_up_only_so_long() {
        let start = Timestamp::UNIX_EPOCH;
        let mut pool = NodePool::default();
        pool.metadata.name = Some("pool".into());
        pool.spec.template.spec.node_class_ref = NodeClassRef::ec2("class");
        pool.status.conditions.set_true(READY, 0, start);
        let mut store = Store::default();
        store.handle_watch(WatchEvent::Applied(Object::NodePool(Arc::new(pool))));
        let (mut provisioner, mut shared) = (Provisioner::default(), Shared::new(start));

        for second in 0..=CLASS_WAIT.as_secs() {
            let now = start + SignedDuration::from_secs(second);
            let instance_types = Some(Arc::new(InstanceTypes::default()));
            shared.classes.insert("class".into(), ClassState { instance_types, stale_since: Some(now) });
            let _ = provisioner.reconcile(&mut Context {
                settings: &Settings::default(),
                store: &store,
                shared: &mut shared,
                agenda: &mut Agenda::default(),
                outbox: &mut Outbox::default(),
                outcome: None,
                asked: now,
                now,
            });
            assert_eq!(shared.planned_once, now == start + CLASS_WAIT, "second {second}");
        }
    }
}
