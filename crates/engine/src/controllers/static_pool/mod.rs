//! Holds each static pool at its `replicas`.

mod surplus;

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};
use kerf_api::names::condition::READY;
use kerf_api::objects::{Kind, Object};
use kerf_api::{ConditionStatus, NodeClaim, NodePool};
use kerf_model::{SmolStr, label, resource};

use super::{Context, Key, Shared, Step, claim, disruption, provisioning};
use crate::contract::{Event, Settings};
use crate::store::{Change, Store, reference};
use crate::time::Backoff;

const RECOUNT_INTERVAL: SignedDuration = SignedDuration::from_mins(1);
/// A create that the API server refuses changes nothing in the store, so it is looked for.
const LAUNCH_POLL: SignedDuration = SignedDuration::from_secs(5);
/// Plans wait at most this long for new claims to get their instances.
const LAUNCH_WAIT: SignedDuration = SignedDuration::from_secs(5);
/// The wait after a failed launch, and the most that doubling takes it to.
const BACKOFF: Backoff = Backoff { first: SignedDuration::from_secs(10), most: SignedDuration::from_mins(5) };
/// Bounds what a slip in `replicas` can ask for before the first failure is heard of.
const MOST_UNLAUNCHED: usize = 500;
/// One ranking serves the deletions of this long, since each reads all of the pool's pods.
const RANKING_LIFETIME: SignedDuration = SignedDuration::from_secs(2);

const GATE_IS_OFF: &str =
    "spec.replicas has no effect, and the pool launches nothing: the feature gate StaticCapacity is off";

#[derive(Default)]
pub(crate) struct StaticPools(BTreeMap<SmolStr, Memory>);

#[derive(Default)]
struct Memory {
    /// An edit may have mended the pool, and ends its backoff.
    version: (SmolStr, i64),
    /// The claims that growth has made and that have no instance yet.
    unlaunched: BTreeSet<SmolStr>,
    /// When the first of them was made.
    launching_since: Timestamp,
    /// Rounds in a row that launched nothing.
    failures: u32,
    retry_at: Option<Timestamp>,
    /// The claims in reverse order of deletion, and when that was worked out.
    ranking: (Vec<SmolStr>, Timestamp),
}

/// A pool's claims, those that are only decided on included.
#[derive(Default)]
struct Count {
    staying: usize,
    /// Their successors are among those that stay.
    being_replaced: usize,
    leaving: usize,
}

impl Count {
    fn of(pool: &NodePool, store: &Store, shared: &Shared) -> Self {
        let creating =
            shared.creating.values().filter(|it| it.claim.label(label::NODE_POOL) == Some(pool.name()));
        let mut count = Self { staying: creating.count(), ..Self::default() };
        for claim in store.claims_of(pool) {
            if store.is_leaving(claim) {
                count.leaving += 1;
            } else if disruption::is_being_replaced(claim.name(), shared) {
                count.being_replaced += 1;
            } else {
                count.staying += 1;
            }
        }
        count
    }

    /// How many more claims `limits.nodes` allows.
    fn room(&self, pool: &NodePool, store: &Store) -> usize {
        let Ok(limits) = pool.limits() else { return 0 };
        let limit = limits.iter().find(|(name, _)| name == resource::NODES);
        let limit = limit.map_or(usize::MAX, |&(_, limit)| usize::try_from(limit).unwrap_or(0));
        limit.saturating_sub(self.staying + self.being_replaced + self.leaving + unreadable(pool, store))
    }
}

/// Claims that cannot be read and that, by their names, are the pool's.
fn unreadable(pool: &NodePool, store: &Store) -> usize {
    let unknown = store.malformed(Kind::NodeClaim).filter(|it| store.claim(&it.name).is_none());
    unknown.filter(|it| it.name.rsplit_once('-').is_some_and(|(prefix, _)| prefix == pool.name())).count()
}

fn replicas(pool: &NodePool) -> Option<usize> {
    pool.spec.replicas.filter(|_| pool.deleted().is_none())?.try_into().ok()
}

/// A claim's room is known only once it has an instance. Until then a plan would buy other nodes for the
/// pods that it is about to take.
pub(super) fn holds_plans_until(store: &Store, shared: &Shared) -> Option<Timestamp> {
    let is_launching = |name: &SmolStr| match store.claim(name) {
        Some(claim) => claim.provider_id().is_none() && !store.is_deleting(claim),
        None => shared.creating.contains_key(name),
    };
    let growing = shared.static_pool.0.values().filter(|memory| memory.unlaunched.iter().any(is_launching));
    growing.map(|memory| memory.launching_since + LAUNCH_WAIT).max()
}

pub(super) fn wake_all(cx: &mut Context) {
    let store = cx.store;
    store.pools().filter(|pool| pool.is_static()).for_each(|pool| cx.wake(Key::Replicas(pool.name().into())));
}

pub(super) fn route(change: &Change, cx: &mut Context) {
    for object in change.old.iter().chain(&change.new) {
        let pool = match object {
            Object::NodePool(pool) => Some(pool),
            Object::NodeClaim(claim) if !is_routine(change, claim, cx.store) => cx.store.pool_of(claim),
            _ => None,
        };
        if let Some(pool) = pool.filter(|pool| pool.is_static()) {
            cx.wake(Key::Replicas(pool.name().into()));
        }
    }
}

/// Most news of a claim is the time of its last pod event.
fn is_routine(change: &Change, claim: &NodeClaim, store: &Store) -> bool {
    let (Some(Object::NodeClaim(old)), Some(Object::NodeClaim(new))) = (&change.old, &change.new) else {
        return false;
    };
    old.status.conditions == new.status.conditions && !store.is_deleting(claim)
}

pub(super) fn reconcile(name: &SmolStr, cx: &mut Context) -> Step {
    let mut memory = cx.shared.static_pool.0.remove(name).unwrap_or_default();
    let Some((pool, replicas)) = cx.store.pool(name).and_then(|pool| Some((pool, replicas(pool)?))) else {
        return Step::Idle;
    };
    if !cx.settings.gates.static_capacity {
        cx.event(Event::warning(reference(pool), "StaticCapacityDisabled", GATE_IS_OFF));
        return Step::Idle;
    }
    if cx.store.malformed(Kind::NodePool).any(|unreadable| unreadable.name == *name) {
        return Step::WaitUntil(cx.now + RECOUNT_INTERVAL);
    }
    let version = (pool.uid().into(), pool.generation());
    if memory.version != version {
        memory = Memory { version, failures: 0, retry_at: None, ranking: Default::default(), ..memory };
    }
    memory.follow_launches(pool, cx);

    let count = Count::of(pool, cx.store, cx.shared);
    let deletion = if count.staying > replicas { memory.shrink(pool, replicas, cx) } else { None };
    memory.grow(pool, replicas, &count, cx);
    let interval = if memory.unlaunched.is_empty() { RECOUNT_INTERVAL } else { LAUNCH_POLL };
    let wait = Step::wait_for(memory.retry_at.into_iter().chain([cx.now + interval]));
    cx.shared.static_pool.0.insert(name.clone(), memory);
    deletion.unwrap_or(wait)
}

impl Memory {
    fn follow_launches(&mut self, pool: &NodePool, cx: &mut Context) {
        self.retry_at.take_if(|time| *time <= cx.now);
        let mut lost = None;
        self.unlaunched.retain(|name| match cx.store.claim(name) {
            Some(claim) if claim.provider_id().is_some() => {
                self.failures = 0;
                false
            }
            Some(claim) if !cx.store.is_deleting(claim) => true,
            None if cx.shared.creating.contains_key(name) => true,
            _ => {
                lost = Some(name.clone());
                false
            }
        });
        if let Some(name) = lost.filter(|_| self.retry_at.is_none()) {
            let wait = BACKOFF.after(self.failures);
            (self.failures, self.retry_at) = (self.failures + 1, Some(cx.now + wait));
            let message = format!("NodeClaim {name} got no instance; the next try is in {wait:#}");
            cx.event(Event::warning(reference(pool), "ReplicaLaunchFailed", message));
        }
    }

    fn grow(&mut self, pool: &NodePool, replicas: usize, count: &Count, cx: &mut Context) {
        // A node that is being replaced counts too: if its successor fails, it stays.
        let lacking =
            replicas.saturating_sub(count.staying + count.being_replaced + unreadable(pool, cx.store));
        let is_ready = (pool.status.conditions.get(READY)).is_some_and(|it| {
            it.status == ConditionStatus::True && it.observed_generation == pool.generation()
        });
        let is_resolved = cx.shared.instance_types(&pool.spec.template.spec.node_class_ref.name).is_some();
        if lacking == 0 || self.retry_at.is_some() || !is_ready || !is_resolved {
            return;
        }
        let room = count.room(pool, cx.store);
        if room.saturating_add(count.leaving) < lacking {
            let message = format!("limits.nodes keeps the pool below its {replicas} replicas");
            cx.event(Event::warning(reference(pool), "ReplicasLimited", message));
        }
        // After a failure, one claim finds out for all whether launches work again.
        let at_once = if self.failures > 0 { 1 } else { MOST_UNLAUNCHED };
        if self.unlaunched.is_empty() {
            self.launching_since = cx.now;
        }
        for _ in 0..lacking.min(room).min(at_once.saturating_sub(self.unlaunched.len())) {
            self.unlaunched.insert(provisioning::create_static_claim(pool, cx));
        }
    }

    fn shrink(&mut self, pool: &NodePool, replicas: usize, cx: &Context) -> Option<Step> {
        // A claim that is about to appear would be the first to go.
        if cx.shared.creating.values().any(|it| it.claim.label(label::NODE_POOL) == Some(pool.name())) {
            return None;
        }
        let stays = |claim: &&std::sync::Arc<NodeClaim>| {
            !cx.store.is_leaving(claim) && !disruption::is_being_replaced(claim.name(), cx.shared)
        };
        if cx.now >= self.ranking.1 + RANKING_LIFETIME || self.ranking.0.is_empty() {
            let claims = cx.store.claims_of(pool).filter(stays).map(|claim| &**claim);
            self.ranking = (surplus::dearest_first(claims, cx.store, cx.now), cx.now);
        }
        // It stays in the ranking until it is seen to leave, so a deletion that fails is not passed over.
        let claim = self.ranking.0.iter().rev().find_map(|name| cx.store.claim(name).filter(stays))?;
        self.unlaunched.remove(claim.name());
        Some(claim::remove(claim, "scaled_down", format!("its pool's replicas are {replicas}"), cx))
    }
}

/// Readies the pools for a preview, and says what they would do that its plan leaves out.
pub(crate) fn foresee(store: &Store, shared: &mut Shared, settings: &Settings) -> Vec<String> {
    let mut warnings = Vec::new();
    for (pool, replicas) in store.pools().filter_map(|pool| Some((pool, replicas(pool)?))) {
        let name = pool.name();
        if !settings.gates.static_capacity {
            warnings.push(format!("NodePool {name}: {GATE_IS_OFF}"));
            continue;
        }
        shared.static_pool.0.insert(name.into(), Memory::default());
        let claims = Count::of(pool, store, shared).staying;
        if claims != replicas {
            let verb = if claims < replicas { "launch" } else { "remove" };
            warnings.push(format!(
                "NodePool {name} has {claims} NodeClaims for its {replicas} replicas; the nodes that it would {verb} are not in this plan"
            ));
        }
    }
    warnings
}

/// How many more drifted nodes of a static pool may have a replacement launched now.
pub(super) fn replacement_headroom(pool: &NodePool, store: &Store, shared: &Shared) -> usize {
    let count = Count::of(pool, store, shared);
    // With the gate off, no pool has a memory.
    let may_launch = shared.static_pool.0.get(pool.name()).is_some_and(|memory| memory.retry_at.is_none());
    match replicas(pool) {
        Some(replicas)
            if count.staying <= replicas && may_launch && !pool.status.conditions.is_false(READY) =>
        {
            // Missing replicas have the first right to the room.
            Count { staying: replicas, ..count }.room(pool, store).min(replicas)
        }
        _ => 0,
    }
}
