//! Sorts the fleet: which nodes may be replaced for drift, which consolidated, and what keeps the others.

use std::collections::BTreeMap;

use jiff::Timestamp;
use kerf_api::DisruptionReason::{self, Drifted, Empty, Underutilized};
use kerf_api::names::condition::DRIFTED;
use kerf_api::objects::Pod;
use kerf_api::{NodeClaim, NodePool};
use kerf_model::SmolStr;

use super::{Blocker, EVENTS_PER_PASS, budget, candidate, is_being_replaced, rollout, tell, tolls};
use crate::contract::Event;
use crate::controllers::pods::KnownBudgets;
use crate::controllers::{Context, Shared, static_pool};
use crate::store::{Store, reference};

pub(super) struct Standing<'a> {
    pub claim: &'a NodeClaim,
    /// `None` unless it is outdated.
    pub drift: Option<Result<(), Blocker>>,
    /// `None` for a node that is about to go as empty.
    pub saving: Option<Result<(), Blocker>>,
}

pub(super) struct Assessment<'a> {
    /// Of the claims that are not on their way out: the outdated ones first, longest so first.
    pub standings: Vec<Standing<'a>>,
    /// By pool and reason: how many nodes a new action may take, or why none.
    quotas: BTreeMap<(&'a str, bool), Result<usize, Blocker>>,
    /// How many nodes could go for each reason, budgets and back-offs apart.
    pub eligible: BTreeMap<DisruptionReason, usize>,
}

impl<'a> Assessment<'a> {
    pub fn of(store: &'a Store, shared: &Shared, now: Timestamp) -> Self {
        let mut quotas = BTreeMap::new();
        let mut eligible = BTreeMap::from([(Drifted, 0), (Underutilized, 0)]);
        let mut known = KnownBudgets::default();
        let mut check = |claim: &NodeClaim, reason| {
            let pool = candidate::check_with(claim, reason, &mut known, store, shared, now)?;
            if reason == Underutilized && tolls::price(claim, shared).is_none() {
                return Err(Blocker::NoPrice);
            }
            *eligible.entry(reason).or_default() += 1;
            let entry = quotas.entry((pool.name(), reason == Drifted));
            entry.or_insert_with(|| quota(pool, reason, store, shared, now)).clone()?;
            shared.moves.check_rested(claim.name(), now)
        };
        let mut openings = BTreeMap::new();
        let mut standings: Vec<_> = (store.claims())
            .filter(|claim| !store.is_leaving(claim) && !is_being_replaced(claim.name(), shared))
            .map(|claim| Standing {
                claim,
                drift: candidate::is_outdated(claim, store, now).then(|| check(claim, Drifted)),
                saving: match candidate::check(claim, Empty, store, shared, now) {
                    Ok(pool) => {
                        let open = openings.entry(pool.name());
                        let open = open.or_insert_with(|| budget::check_open(pool, Empty, now));
                        open.clone().err().map(|limit| Err(Blocker::Budget(limit)))
                    }
                    Err(Blocker::NotEmpty { .. } | Blocker::Buffer(_)) => Some(check(claim, Underutilized)),
                    Err(blocker) => Some(Err(blocker)),
                },
            })
            .collect();
        standings.sort_by_cached_key(|Standing { claim, drift, .. }| {
            let pods = store.pods_of(claim);
            let has_pods = candidate::check_vacant(pods.map(|pod| &**pod)).is_err();
            let since = claim.status.conditions.get(DRIFTED).map(|drifted| drifted.last_transition_time);
            drift.as_ref().map_or((true, false, None), |_| (false, has_pods, Some((since, claim.created()))))
        });
        Self { standings, quotas, eligible }
    }

    /// As if nothing protected this claim, and no other could go.
    pub fn with_only(mut self, claim: &'a NodeClaim, reason: DisruptionReason) -> Self {
        for standing in &mut self.standings {
            let is_it = standing.claim.name() == claim.name();
            match if reason == Drifted { &mut standing.drift } else { &mut standing.saving } {
                verdict if is_it => *verdict = Some(Ok(())),
                Some(verdict) => *verdict = Err(Blocker::Queued),
                None => {}
            }
        }
        let pool = claim.label(kerf_model::label::NODE_POOL).unwrap_or_default();
        self.quotas.insert((pool, reason == Drifted), Ok(1));
        self
    }

    /// Those that a new action may take.
    pub fn candidates(&self, reason: DisruptionReason) -> impl Iterator<Item = &'a NodeClaim> {
        let may_go = move |standing: &&Standing| {
            let verdict = if reason == Drifted { &standing.drift } else { &standing.saving };
            *verdict == Some(Ok(())) && self.quota(standing.claim, reason) > 0
        };
        self.standings.iter().filter(may_go).map(|standing| standing.claim)
    }

    pub fn candidate_names(&self) -> Vec<SmolStr> {
        self.candidates(Drifted)
            .chain(self.candidates(Underutilized))
            .map(|claim| claim.name().into())
            .collect()
    }

    pub fn quota(&self, claim: &NodeClaim, reason: DisruptionReason) -> usize {
        let pool = claim.label(kerf_model::label::NODE_POOL).unwrap_or_default();
        let found = self.quotas.iter().find(|(key, _)| **key == (pool, reason == Drifted));
        found.and_then(|(_, quota)| quota.clone().ok()).unwrap_or(0)
    }

    fn blockers(&self) -> impl Iterator<Item = &Blocker> {
        let verdicts = self.standings.iter().flat_map(|standing| [&standing.drift, &standing.saving]);
        verdicts.flatten().filter_map(|verdict| verdict.as_ref().err())
    }

    pub fn may_change_by_itself(&self, store: &Store) -> bool {
        let mut budgets = store.pools().flat_map(|pool| &pool.spec.disruption.budgets);
        let has_schedules = budgets.any(|budget| budget.schedule.is_some());
        self.blockers().any(|blocker| match blocker {
            Blocker::Budget(_) => has_schedules,
            Blocker::PodDoNotDisrupt { pod } => {
                store.find::<Pod>(pod).is_some_and(|pod| pod.protected_until() != Some(Timestamp::MAX))
            }
            Blocker::Resting { .. } | Blocker::Terminating { .. } => true,
            _ => false,
        })
    }

    /// Publishes what protects nodes that hold pods.
    pub fn explain(&self, cx: &mut Context) {
        for (&(pool, _), quota) in &self.quotas {
            if let (Some(pool), Err(Blocker::Budget(limit))) = (cx.store.pool(pool), quota) {
                cx.event(Event::normal(reference(pool), "DisruptionBlocked", limit));
            }
        }
        let mut events = 0;
        for Standing { claim, drift, saving } in &self.standings {
            let pods = cx.store.pods_of(claim);
            let message = match (drift, saving) {
                (Some(Err(blocker)), _) if blocker.is_protection() => {
                    format!("The node is due for replacement, but {blocker}")
                }
                (None, Some(Err(blocker)))
                    if blocker.is_protection()
                        && !matches!(blocker, Blocker::Budget(_))
                        && candidate::check_vacant(pods.map(|pod| &**pod)).is_err() =>
                {
                    format!("The node is not considered for consolidation, for {blocker}")
                }
                _ => continue,
            };
            events += usize::from(tell(claim.name(), "DisruptionBlocked", &message, cx));
            if events == EVENTS_PER_PASS {
                break;
            }
        }
    }
}

fn quota(
    pool: &NodePool,
    reason: DisruptionReason,
    store: &Store,
    shared: &Shared,
    now: Timestamp,
) -> Result<usize, Blocker> {
    let quota = budget::quota(pool, reason, store, shared, now).map_err(Blocker::Budget)?;
    if reason == Underutilized {
        return shared.moves.regrets.check(pool.name(), now).map(|()| quota);
    }
    rollout::check_running(pool, store, shared)?;
    Ok(if pool.is_static() {
        quota.min(static_pool::replacement_headroom(pool, store, shared))
    } else {
        quota
    })
}
