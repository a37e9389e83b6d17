//! Starts a pod's successor before the pod is evicted, for pods that ask for it.
//!
//! Where a drain would evict the pod, kerf *releases* it: takes its `pod-template-hash` away. The
//! ReplicaSet lets go of it and makes another, while Services keep both. The eviction follows once the
//! Deployment has its ready pods again.
//!
//! A released pod must not become an orphan. The write that releases it also notes all that is needed
//! to finish or undo that, and makes the Deployment an owner. And only a pod on a Node that is already
//! deleted is released, so whoever finishes that drain, even Karpenter, takes the pod along.

mod obstacle;

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};
use kerf_api::names::POD_TEMPLATE_HASH;
use kerf_api::names::annotation::{RELEASED, SURGE};
use kerf_api::objects::{Deployment, Kind, Object, Pod, Release};
use kerf_model::SmolStr;
use serde_json::{Value, json};

pub(super) use self::obstacle::lineage;
use self::obstacle::{Obstacle, beside};
use super::{Context, Key, Shared, Step, pods, termination, writes};
use crate::contract::{Event, KubeRequest, Report};
use crate::store::{Change, Name, Store, reference};
use crate::time::after;

/// After a release is denied, the pods of that Deployment are evicted plainly for this long.
const DENIAL_PAUSE: SignedDuration = SignedDuration::from_mins(30);
/// A released pod whose revision has ended gets this long to be evicted.
const OBSOLETE_LIMIT: SignedDuration = SignedDuration::from_secs(30);
/// The end of a list wakes no key.
const LIST_POLL: SignedDuration = SignedDuration::from_secs(1);
const REMINDER: SignedDuration = SignedDuration::from_mins(5);

#[derive(Default)]
pub(crate) struct Surge {
    /// By released pod.
    waits: BTreeMap<Name, Wait>,
    /// The pods whose last request was a release.
    releasing: BTreeSet<Name>,
    /// By Deployment: until when, and what the API server said.
    denials: BTreeMap<Name, (Timestamp, String)>,
}

/// Losing these times only makes a wait longer.
#[derive(Default)]
struct Wait {
    deployment: SmolStr,
    /// Since when the Deployment has had enough ready pods without this one,
    covered_since: Option<Timestamp>,
    /// and since when none of them has been of this one's revision.
    obsolete_since: Option<Timestamp>,
}

/// What a drain may do with a pod whose turn has come.
pub(super) enum Clearance {
    /// Wake [`Key::Surge`], which wakes the eviction in its turn.
    Wait,
    /// With the reason, if the pod asked for a surge and gets none.
    Evict(Option<Obstacle>),
}

pub(super) fn clearance(pod: &Pod, store: &Store, shared: &Shared, now: Timestamp) -> Clearance {
    // A pod that is not ready serves nobody.
    if !pod.wants_surge || !pod.ready {
        return Clearance::Evict(None);
    }
    let Some(release) = &pod.release else {
        return match obstacle::check(pod, store, shared, now) {
            Ok(_) | Err(Obstacle::Unlisted) => Clearance::Wait,
            Err(obstacle) => Clearance::Evict(Some(obstacle)),
        };
    };
    let covered_since = shared.surge.waits.get(&Name::of(&pod.meta)).and_then(|wait| wait.covered_since);
    let is_spare = covered_since.is_some_and(|since| {
        let family = Family::of(pod, release, store);
        family.is_covered && after(since, family.min_ready) <= now
    });
    if is_spare { Clearance::Evict(None) } else { Clearance::Wait }
}

/// Whether a drain would start the pod's successor first, after which its PodDisruptionBudget would
/// allow the eviction even if it allows none now.
pub(super) fn applies(pod: &Pod, store: &Store, shared: &Shared, now: Timestamp) -> bool {
    pod.wants_surge
        && pod.ready
        && obstacle::check(pod, store, shared, now).is_ok()
        && pods::budgets_of(pod, store).all(|budget| budget.shortfall == 0)
}

/// What a released pod's Deployment is like without it.
struct Family {
    is_covered: bool,
    has_its_revision: bool,
    min_ready: SignedDuration,
}

impl Family {
    /// All pods released from one Deployment wait for all their successors. Letting them go one by one
    /// would have two evictions count on the same successor.
    fn of(pod: &Pod, release: &Release, store: &Store) -> Self {
        let (mut ready, mut has_its_revision) = (0, false);
        for other in store.in_namespace::<Pod>(&pod.meta.namespace) {
            let hash = lineage(other).filter(|(name, _)| release.deployment == *name).map(|(_, hash)| hash);
            if let Some(hash) = hash.filter(|_| other.is_active() && !store.is_deleting(other)) {
                ready += u32::from(other.ready);
                has_its_revision |= *hash == release.hash;
            }
        }
        let deployment = store.find::<Deployment>(&beside(pod, &release.deployment));
        let needed = match deployment {
            Some(deployment) if deployment.recreates => 0,
            Some(deployment) => deployment.replicas.min(release.ready),
            None => release.ready,
        };
        // Until the Deployment is listed, its `minReadySeconds` is unknown.
        let is_covered = ready >= needed && !store.is_awaited(Kind::Deployment);
        let min_ready = deployment.filter(|_| needed > 0).map(|it| it.min_ready).unwrap_or_default();
        Self { is_covered, has_its_revision, min_ready }
    }
}

fn deployment_of(pod: &Pod) -> Option<&str> {
    pod.release.as_ref().map(|release| &*release.deployment).or_else(|| Some(lineage(pod)?.0))
}

pub(super) fn route(change: &Change, cx: &mut Context) {
    if let Some(Object::Pod(pod)) = &change.new
        && pod.has_invalid_surge
    {
        let message = format!("The annotation {SURGE} is ignored; write \"true\" or \"false\"");
        cx.event(Event::warning(reference(pod), "InvalidSurgeAnnotation", message));
    }
    let waits = &cx.shared.surge.waits;
    for object in change.old.iter().chain(&change.new) {
        let (namespace, deployment) = match object {
            Object::Pod(pod) if pod.release.is_some() => {
                cx.agenda.wake(Key::Surge(Name::of(&pod.meta)));
                continue;
            }
            _ if waits.is_empty() => continue,
            Object::Node(node) => {
                let released = cx.store.pods_on(&node.meta.name).filter(|pod| pod.release.is_some());
                released.for_each(|pod| cx.agenda.wake(Key::Surge(Name::of(&pod.meta))));
                continue;
            }
            Object::Pod(pod) => (&pod.meta.namespace, deployment_of(pod)),
            Object::Deployment(deployment) => (&deployment.meta.namespace, Some(&*deployment.meta.name)),
            _ => continue,
        };
        for (pod, wait) in waits {
            if pod.namespace == *namespace && Some(&*wait.deployment) == deployment {
                cx.agenda.wake(Key::Surge(pod.clone()));
            }
        }
    }
}

pub(super) fn reconcile(name: &Name, cx: &mut Context) -> Step {
    let was_releasing = cx.shared.surge.releasing.remove(name);
    let wait = cx.shared.surge.waits.remove(name).unwrap_or_default();
    let store = cx.store;
    let Some(pod) = store.find::<Pod>(name).filter(|pod| !store.is_deleting(*pod)) else { return Step::Idle };
    match &pod.release {
        Some(release) => follow(pod, release, wait, cx),
        None => {
            if was_releasing {
                note_denial(pod, cx);
            }
            begin(pod, cx)
        }
    }
}

/// For a pod that is still its ReplicaSet's after a release was sent.
fn note_denial(pod: &Pod, cx: &mut Context) {
    let why = match cx.kube_response() {
        Some(Ok(_)) => "a webhook undoes the change".to_owned(),
        Some(Err(error)) if error.is_denial() => error.to_string(),
        _ => return,
    };
    let (now, denials) = (cx.now, &mut cx.shared.surge.denials);
    denials.retain(|_, (until, _)| now < *until);
    denials.extend(deployment_of(pod).map(|name| (beside(pod, name), (now + DENIAL_PAUSE, why))));
}

fn begin(pod: &Pod, cx: &mut Context) -> Step {
    let name = Name::of(&pod.meta);
    if !termination::is_evictable(&name, cx) {
        return Step::Idle;
    }
    let checked = (pod.wants_surge && pod.ready).then(|| obstacle::check(pod, cx.store, cx.shared, cx.now));
    let (deployment, hash) = match checked {
        Some(Ok(found)) => found,
        Some(Err(Obstacle::Unlisted)) => return Step::WaitUntil(cx.now + LIST_POLL),
        _ => {
            cx.wake(Key::Evict(name));
            return Step::Idle;
        }
    };
    let serving = cx.store.in_namespace::<Pod>(&pod.meta.namespace).filter(|other| {
        deployment_of(other) == Some(&*deployment.meta.name) && other.ready && !cx.store.is_deleting(*other)
    });
    let release = Release {
        deployment: deployment.meta.name.clone(),
        hash: hash.clone(),
        ready: serving.count().try_into().unwrap_or(u32::MAX),
        since: kerf_api::whole_seconds(cx.now),
    };
    let owner = json!({
        "apiVersion": Kind::Deployment.api_version(),
        "kind": Kind::Deployment.as_str(),
        "name": deployment.meta.name,
        "uid": deployment.meta.uid,
    });
    let metadata = json!({
        "labels": {POD_TEMPLATE_HASH: null},
        "annotations": {RELEASED: json!(release).to_string()},
        "ownerReferences": [owner],
    });
    cx.shared.surge.releasing.insert(name.clone());
    let message = "Taken out of its ReplicaSet, so that its successor is ready before it is evicted";
    merge(pod, metadata)
        .then_report(Report::Surge { pod: name.to_string(), undone: false })
        .then_event(Event::normal(reference(pod), "Surging", message))
}

/// There is no time limit on a successor: a pod whose successor never becomes ready is the last that
/// its owner would want evicted. Its node's `terminationGracePeriod` still holds.
fn follow(pod: &Pod, release: &Release, mut wait: Wait, cx: &mut Context) -> Step {
    let (name, now) = (Name::of(&pod.meta), cx.now);
    if !termination::is_on_terminating_node(pod, cx.store) {
        return hand_back(pod, release, "its node is not being drained");
    }
    let family = Family::of(pod, release, cx.store);
    let since = |holds: bool, earlier: Option<Timestamp>| holds.then(|| earlier.unwrap_or(now));
    wait.deployment = release.deployment.clone();
    wait.covered_since = since(family.is_covered, wait.covered_since);
    wait.obsolete_since = since(family.is_covered && !family.has_its_revision, wait.obsolete_since);
    let available_at = wait.covered_since.map(|since| after(since, family.min_ready));
    let overstays_at = wait.obsolete_since.map(|since| after(after(since, family.min_ready), OBSOLETE_LIMIT));
    cx.shared.surge.waits.insert(name.clone(), wait);

    // A rollout or a scale-down would have deleted it, whatever now keeps it from being evicted.
    if overstays_at.is_some_and(|time| time <= now) {
        return hand_back(pod, release, "its Deployment no longer runs its revision");
    }
    if matches!(clearance(pod, cx.store, cx.shared, now), Clearance::Evict(_)) {
        cx.wake(Key::Evict(name));
    }
    let deployment = cx.store.find::<Deployment>(&beside(pod, &release.deployment));
    let stalls_at =
        deployment.filter(|_| !family.is_covered).map(|it| after(release.since, it.progress_deadline));
    let mut times = vec![available_at, overstays_at, stalls_at];
    if pod.wants_surge && stalls_at.is_some_and(|time| time <= now) {
        let message = format!(
            "Still waiting for Deployment {} to have {} ready pod(s) without this one. To evict it now, remove its annotation {SURGE}",
            release.deployment, release.ready
        );
        cx.event(Event::warning(reference(pod), "SurgeStalled", message));
        times.push(Some(now + REMINDER));
    }
    times.push(cx.store.is_awaited(Kind::Deployment).then(|| now + LIST_POLL));
    Step::wait_for(times.into_iter().flatten().filter(|&time| now < time))
}

/// Its ReplicaSet adopts it again, and deletes what it then has too many of. The Deployment stays an
/// owner, in case that ReplicaSet is gone.
fn hand_back(pod: &Pod, release: &Release, why: &str) -> Step {
    merge(pod, json!({"labels": {POD_TEMPLATE_HASH: release.hash}, "annotations": {RELEASED: null}}))
        .then_report(Report::Surge { pod: Name::of(&pod.meta).to_string(), undone: true })
        .then_event(Event::normal(
            reference(pod),
            "SurgeUndone",
            format!("Given back to its ReplicaSet: {why}"),
        ))
}

fn merge(pod: &Pod, metadata: Value) -> Step {
    let patch = writes::versioned(pod, json!({ "metadata": metadata }));
    Step::kube(KubeRequest::MergePod { pod: reference(pod), patch })
}
