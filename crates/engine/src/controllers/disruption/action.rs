//! An action: some nodes that are to go, and the replacements that are launched for them.
//!
//! Its nodes keep working while they wait, under a taint that discourages or bars new pods. They use no
//! budget until a wave takes them.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};
use kerf_api::DisruptionReason::{self, Drifted, Underutilized};
use kerf_api::NodeClaim;
use kerf_api::names::condition::{DRIFTED, INITIALIZED};
use kerf_api::objects::Pod;
use kerf_model::{Price, SmolStr, label};
use kerf_solver::consolidate::{Advice, Move};

use super::survey::Question;
use super::{Moves, budget, candidate, rollout, scores, tell, tolls};
use crate::contract::{Measure, Report};
use crate::controllers::{Context, Key, buffer, nodes, provisioning, steering};
use crate::store::Store;

/// On a claim that was launched for an action, so that one that never comes up is found after a restart.
pub const REPLACEMENT: &str = "kerf.dev/replacement";
/// How long replacements have to become Ready. It is the least that Karpenter allows.
pub(super) const LAUNCH_TIMEOUT: SignedDuration = SignedDuration::from_mins(10);
/// How long after that the next of its nodes may be kept waiting, by budgets or otherwise.
const STALL_TIMEOUT: SignedDuration = SignedDuration::from_mins(5);
/// The same while the nodes of other actions keep going, so that its turn is likely to come.
const QUEUE_TIMEOUT: SignedDuration = SignedDuration::from_mins(30);
const REVIEW_INTERVAL: SignedDuration = SignedDuration::from_secs(1);

pub(super) struct Action {
    pub id: u64,
    pub reason: DisruptionReason,
    /// The claims that have not been deleted yet.
    pub sources: Vec<SmolStr>,
    pub replacements: Vec<SmolStr>,
    /// By the pod's UID: the claim that is meant for it, or the Node if that has none.
    pub destinations: BTreeMap<SmolStr, SmolStr>,
    /// The replacements and destinations.
    pub targets: BTreeSet<SmolStr>,
    pub stage: Stage,
    /// It was planned to do without gates.
    pub unsteered: bool,
    saving: Price,
    /// How many sources it began with.
    size: usize,
    /// When it started, or last got a step further.
    pub progressed: Timestamp,
    reviewed: Option<Timestamp>,
    /// The replacements that have had an instance, each with its pool.
    launched: BTreeMap<SmolStr, SmolStr>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Stage {
    Launching,
    Ready,
    /// A node of it has gone, so the replacements are paid for.
    Draining,
}

impl Action {
    /// Without its replacements.
    pub fn new(id: u64, reason: DisruptionReason, question: &Question, found: &Move, now: Timestamp) -> Self {
        let mut action = Self {
            id,
            reason,
            sources: found.candidates.iter().map(|&index| question.claims[index].clone()).collect(),
            replacements: Vec::new(),
            destinations: BTreeMap::new(),
            targets: BTreeSet::new(),
            stage: Stage::Launching,
            unsteered: found.problem.policy.unsteered,
            saving: found.saving,
            size: found.candidates.len(),
            progressed: now,
            reviewed: None,
            launched: BTreeMap::new(),
        };
        action.follow(question, found);
        action
    }

    /// Takes over where a plan puts the action's pods.
    pub fn follow(&mut self, question: &Question, found: &Move) {
        for (pod, node) in question.placements(found) {
            self.send(pod, &question.nodes[node].name());
        }
    }

    fn send(&mut self, pod: &Pod, destination: &SmolStr) {
        self.destinations.insert(pod.meta.uid.clone(), destination.clone());
        self.targets.insert(destination.clone());
    }

    /// Why one of its nodes goes.
    pub fn describe(&self, claim: &NodeClaim) -> String {
        match claim.status.conditions.get(DRIFTED) {
            _ if self.reason != Drifted => format!("its pods move in an action that saves {}", self.saving),
            Some(drifted) => format!("it has drifted ({})", drifted.reason),
            None => "it is about to expire".into(),
        }
    }
}

/// Does nothing if the cluster has moved on during the solve: the next survey will see to it.
pub(super) fn start(reason: DisruptionReason, question: &Question, found: &Move, cx: &mut Context) {
    let store = cx.store;
    let mut action = Action::new(cx.shared.moves.started, reason, question, found, cx.now);
    let claims: Vec<_> = action.sources.iter().filter_map(|name| store.claim(name)).collect();
    let may_go = |claim: &&std::sync::Arc<NodeClaim>| {
        let pool = candidate::check(claim, reason, store, cx.shared, cx.now);
        !store.is_leaving(claim) && pool.is_ok_and(|pool| budget::check_open(pool, reason, cx.now).is_ok())
    };
    let is_current =
        |launch: &kerf_model::plan::Launch| provisioning::is_current(&question.pools[launch.pool], store);
    if claims.len() < action.sources.len()
        || !claims.iter().all(may_go)
        || !found.plan.launches.iter().all(is_current)
    {
        return;
    }
    cx.shared.moves.started += 1;

    let pod = |index: usize| question.pods[found.pods[index]].clone();
    let mut hosts: Vec<_> =
        found.plan.placements.iter().map(|it| (question.nodes[it.node].name(), pod(it.pod))).collect();
    for launch in &found.plan.launches {
        let pods: Vec<&Pod> = launch.pods.iter().map(|&pod| &*question.pods[found.pods[pod]]).collect();
        let name = provisioning::create_planned_claim(&question.pools[launch.pool], launch, &pods, cx);
        if let Some(creating) = cx.shared.creating.get_mut(&name) {
            creating
                .claim
                .metadata
                .annotations
                .get_or_insert_default()
                .insert(REPLACEMENT.into(), "true".into());
        }
        pods.iter().filter(|pod| !buffer::is_virtual(pod)).for_each(|pod| action.send(pod, &name));
        hosts.extend(launch.pods.iter().map(|&index| (name.clone(), pod(index))));
        action.replacements.push(name);
    }
    hosts.retain(|(_, pod)| buffer::is_virtual(pod));
    buffer::rehost(&action.sources, hosts, cx.shared);
    for pool in claims.iter().filter_map(|claim| store.pool_of(claim)).filter(|pool| pool.is_static()) {
        action.replacements.push(provisioning::create_static_claim(pool, cx));
    }
    action.targets.extend(action.replacements.iter().cloned());
    for name in &action.replacements {
        cx.shared.creating.entry(name.clone()).and_modify(|creating| creating.replaces_for = Some(reason));
    }
    let pools = claims.iter().filter_map(|claim| claim.label(label::NODE_POOL)).map(SmolStr::from).collect();
    cx.measure(Measure::Decision { reason, replaces: !action.replacements.is_empty(), pools });
    if reason == Underutilized {
        scores::note_approval(question, found, cx);
    }
    cx.report(Report::Decided {
        reason: reason.as_str(),
        claims: claims.iter().map(|claim| cx.shared.facts(claim)).collect(),
        replacements: action.replacements.clone(),
        pods: action.destinations.len(),
        saving: (!claims.iter().any(|claim| store.pool_of(claim).is_some_and(|pool| pool.is_static())))
            .then_some(found.saving),
    });
    for claim in claims {
        if reason == Underutilized {
            tell(
                claim.name(),
                "ConsolidationCandidate",
                &format!("The node is to go: {}", action.describe(claim)),
                cx,
            );
        }
        cx.wake(Key::Remove(claim.name().into()));
    }
    cx.shared.moves.actions.push(action);
}

/// Follows every action's replacements and sources. Returns a question if an action has come so far.
pub(super) fn review(cx: &mut Context, looks: &mut Vec<Timestamp>) -> Option<(u64, Question)> {
    let now = cx.now;
    let is_due = |action: &&Action| action.reviewed.is_none_or(|time| time + REVIEW_INTERVAL <= now);
    let due: Vec<u64> = cx.shared.moves.actions.iter().filter(is_due).map(|action| action.id).collect();
    for id in due {
        find(id, cx)?.reviewed = Some(now);
        review_sources(id, cx);
        if has_just_come_up(id, cx) {
            let sources = find(id, cx)?.sources.clone();
            return Some((id, Question::to_vacate(&sources, cx.store, cx.shared, cx.settings, now)));
        }
    }
    looks.extend(
        cx.shared.moves.actions.iter().map(|action| action.reviewed.unwrap_or(now) + REVIEW_INTERVAL),
    );
    None
}

pub(super) fn find<'c>(id: u64, cx: &'c mut Context) -> Option<&'c mut Action> {
    cx.shared.moves.actions.iter_mut().find(|action| action.id == id)
}

fn review_sources(id: u64, cx: &mut Context) {
    let (store, now) = (cx.store, cx.now);
    let Moves { actions, last_drain, .. } = &mut cx.shared.moves;
    let Some(action) = actions.iter_mut().find(|action| action.id == id) else { return };
    let before = action.sources.len();
    action.sources.retain(|name| store.claim(name).is_some_and(|claim| !store.is_leaving(claim)));
    if action.sources.len() < before && action.stage != Stage::Launching {
        (action.stage, action.progressed, *last_drain) = (Stage::Draining, now, now);
    }
    let deadline =
        (action.progressed.max(*last_drain) + STALL_TIMEOUT).min(action.progressed + QUEUE_TIMEOUT);
    let (reason, sources) = (action.reason, action.sources.clone());
    if sources.is_empty() {
        return end(id, cx);
    } else if action.stage != Stage::Launching && now >= deadline {
        return abandon(id, "budgets or protected pods kept it waiting", cx);
    }
    for claim in sources.iter().filter_map(|name| store.claim(name)) {
        match candidate::check(claim, reason, store, cx.shared, now) {
            Err(blocker) if !blocker.is_passing() => {
                drop_source(&claim.name().into(), &blocker.to_string(), cx)
            }
            // Its taint follows its budget's schedule.
            _ if reason == DisruptionReason::Drifted => cx.wake(Key::Remove(claim.name().into())),
            _ => {}
        }
    }
}

/// Returns true once, when all replacements are up and it remains to be seen whether the pods fit them.
fn has_just_come_up(id: u64, cx: &mut Context) -> bool {
    let (store, now) = (cx.store, cx.now);
    let index =
        cx.shared.moves.actions.iter().position(|action| action.id == id && action.stage == Stage::Launching);
    let Some(index) = index else { return false };
    let (action, creating) = (&mut cx.shared.moves.actions[index], &cx.shared.creating);
    let (mut lost, mut awaited) = (None, Vec::new());
    for name in &action.replacements {
        match store.claim(name) {
            Some(claim) if !store.is_leaving(claim) => {
                let pool = claim.label(label::NODE_POOL).filter(|_| claim.provider_id().is_some());
                action.launched.extend(pool.map(|pool| (name.clone(), pool.into())));
                awaited.extend((!is_up(claim, store, now)).then(|| name.clone()));
            }
            None if creating.contains_key(name) => awaited.push(name.clone()),
            _ => lost = Some(name.clone()),
        }
    }
    let is_overdue = now >= action.progressed + LAUNCH_TIMEOUT;
    let (reason, launched) = (action.reason, action.launched.clone());
    let count = awaited.len() + usize::from(lost.is_some());
    if let Some(name) = lost.or_else(|| awaited.first().filter(|_| is_overdue).cloned()) {
        launched.get(&name).into_iter().for_each(|pool| rollout::record(pool, false, cx));
        cx.measure(Measure::ReplacementsFailed { reason, count });
        let fate = if launched.contains_key(&name) { "did not become Ready" } else { "got no instance" };
        abandon(id, &format!("its replacement {name} {fate}"), cx);
        return false;
    } else if awaited.is_empty() {
        (action.stage, action.progressed) = (Stage::Ready, now);
        return !launched.is_empty();
    }
    for name in awaited {
        let (word, message) = match launched.contains_key(&name) {
            true => ("DisruptionWaitingReadiness", "Waiting for it to become Ready".to_owned()),
            false => ("DisruptionLaunching", format!("Launching NodeClaim: {reason}")),
        };
        tell(&name, word, &message, cx);
    }
    false
}

fn is_up(claim: &NodeClaim, store: &Store, now: Timestamp) -> bool {
    let node = store.node_of(claim).filter(|_| claim.status.conditions.is_true(INITIALIZED));
    node.is_some_and(|node| {
        nodes::is_initialized(node)
            && node.is_ready()
            && !steering::is_cordoned(node)
            && steering::daemons_due(node, claim, store, now).is_none()
    })
}

/// Keeps the sources whose pods fit the real replacements.
pub(super) fn verify(id: u64, question: &Question, advice: &Advice, cx: &mut Context) {
    let Some(action) = find(id, cx) else { return };
    advice.next.iter().for_each(|found| action.follow(question, found));
    let pools: BTreeSet<SmolStr> = action.launched.values().cloned().collect();
    let all_fit = keep_those_that_fit(question, advice, cx);
    for pool in pools {
        // No solve chose a static pool's replacement, so the next would be no larger.
        rollout::record(&pool, all_fit || !cx.store.pool(&pool).is_some_and(|pool| pool.is_static()), cx);
    }
}

/// Takes the candidates that the advice does not move out of their actions. Returns whether it moves all.
pub(super) fn keep_those_that_fit(question: &Question, advice: &Advice, cx: &mut Context) -> bool {
    let mut staying: BTreeMap<_, _> =
        question.obstacles(advice).map(|(claim, why)| (claim, why.to_string())).collect();
    for (index, claim) in question.claims.iter().enumerate() {
        if !advice.next.as_ref().is_some_and(|found| found.candidates.contains(&index)) {
            staying.entry(claim).or_insert_with(|| "its pods no longer fit".into());
        }
    }
    staying.iter().for_each(|(claim, why)| drop_source(claim, why, cx));
    staying.is_empty()
}

/// The node stays. So do the action's others, if they no longer pay for its replacements.
pub(super) fn drop_source(claim: &SmolStr, why: &str, cx: &mut Context) {
    let Some(index) = cx.shared.moves.actions.iter().position(|action| action.sources.contains(claim)) else {
        return;
    };
    let action = &mut cx.shared.moves.actions[index];
    action.sources.retain(|source| source != claim);
    let invalidated = Measure::Invalidated { reason: action.reason, nodes: action.size };
    cx.measure(invalidated);
    release(std::slice::from_ref(claim), why, cx);
    let action = &cx.shared.moves.actions[index];
    let price = |claims: &[SmolStr]| -> Price {
        claims.iter().filter_map(|name| tolls::price(cx.store.claim(name)?, cx.shared)).sum()
    };
    let is_priced = action.replacements.len() == action.launched.len();
    let pays = action.reason != Underutilized
        || action.stage == Stage::Draining
        || is_priced && price(&action.sources) > price(&action.replacements);
    if action.sources.is_empty() || !pays {
        abandon(action.id, &format!("the move does not pay without {claim}"), cx);
    }
}

/// Gives up on the action's remaining nodes. Replacements that are up are left to the ordinary rules.
fn abandon(id: u64, why: &str, cx: &mut Context) {
    let Some(action) = find(id, cx) else { return };
    let (sources, replacements) = (std::mem::take(&mut action.sources), action.replacements.clone());
    release(&sources, why, cx);
    for name in replacements {
        cx.shared.moves.discards.insert(name.clone());
        cx.wake(Key::Remove(name));
    }
    end(id, cx);
}

fn release(claims: &[SmolStr], why: &str, cx: &mut Context) {
    for claim in claims {
        cx.shared.removals.remove(claim);
        cx.shared.moves.back_off(
            claim,
            format!("the last try to remove it was called off, for {why}"),
            cx.now,
        );
        tell(claim, "ConsolidationRejected", &format!("The node stays after all, for {why}"), cx);
        cx.report(Report::CalledOff { claim: claim.clone(), message: why.to_owned() });
        cx.wake(Key::Remove(claim.clone()));
    }
}

fn end(id: u64, cx: &mut Context) {
    cx.shared.moves.actions.retain(|action| action.id != id);
    cx.shared.fleet_is_unscanned = true;
    cx.wake(Key::Disrupt);
    crate::controllers::static_pool::wake_all(cx);
}
