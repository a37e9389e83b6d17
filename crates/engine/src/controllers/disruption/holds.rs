//! All that keeps a node, and what to do about each. A controller stops at the first.

use std::collections::BTreeSet;

use jiff::Timestamp;
use kerf_api::DisruptionReason::{self, Drifted, Underutilized};
use kerf_api::NodeClaim;
use kerf_api::names::annotation::{DO_NOT_DISRUPT, SURGE};
use kerf_api::objects::{Pod, PodDisruptionBudget};
use kerf_model::Price;

use super::tolls::THRESHOLD;
use super::{Blocker, budget, candidate};
use crate::controllers::pods::KnownBudgets;
use crate::controllers::{Shared, claim, pods, surge};
use crate::explanation::{BudgetState, Fate, Hold, Outlook};
use crate::store::{Name, Store};

pub(in crate::controllers) struct Holds<'a> {
    pub claim: &'a NodeClaim,
    pub store: &'a Store,
    pub shared: &'a Shared,
    pub now: Timestamp,
}

impl Holds<'_> {
    /// `first`, and whatever would be in the way once that is gone.
    pub fn all(&self, first: &Blocker) -> Vec<Hold> {
        let Self { claim, store, shared, now } = *self;
        let mut blockers = vec![first.clone()];
        if let (Some(node), Some(pool)) = (store.node_of(claim), store.pool_of(claim)) {
            let reason = self.reason();
            blockers.extend(candidate::check_unmarked(node).err());
            blockers.extend(store.pods_on(&node.meta.name).flat_map(|pod| self.blockers_of(pod, reason)));
            let settles = claim::settles_at(claim, store, shared);
            if reason != Drifted && settles.is_none_or(|time| now < time) {
                blockers.push(Blocker::Unsettled(settles));
            }
            blockers.extend(budget::check_open(pool, reason, now).err().map(Blocker::Budget));
        }
        self.describe_each(blockers)
    }

    /// The ways in which one pod keeps the node.
    pub fn of_pod(&self, pod: &Pod) -> Vec<Hold> {
        self.describe_each(self.blockers_of(pod, self.reason()))
    }

    /// What the drain of a deleted node waits for, beyond pods that are shutting down.
    pub fn of_drain(&self) -> Vec<Hold> {
        let pods = self.store.pods_on(self.store.node_name(self.claim));
        let awaited = pods.filter(|pod| pods::is_awaited(pod, self.now));
        self.describe_each(awaited.flat_map(|pod| self.blockers_of(pod, Underutilized)).collect())
    }

    fn reason(&self) -> DisruptionReason {
        candidate::reason(self.claim, self.store, self.shared, self.now)
    }

    fn blockers_of(&self, pod: &Pod, reason: DisruptionReason) -> Vec<Blocker> {
        let check = |pod: &Pod| {
            let Self { claim, store, shared, now } = *self;
            let mut known = KnownBudgets::default();
            candidate::check_unprotected(claim, reason, [pod].into_iter(), &mut known, store, shared, now)
                .err()
        };
        // Its annotation hides its PodDisruptionBudget.
        let unmarked = || check(&Pod { do_not_disrupt: Default::default(), ..pod.clone() });
        check(pod).into_iter().chain(pod.is_protected(self.now).then(unmarked).flatten()).collect()
    }

    fn describe_each(&self, mut blockers: Vec<Blocker>) -> Vec<Hold> {
        let mut seen = BTreeSet::new();
        blockers.retain(|blocker| match blocker {
            Blocker::PodDisruptionBudget { budget, .. } => seen.insert(budget.to_string()),
            Blocker::Budget(_) => seen.insert(blocker.code().to_owned()),
            _ => seen.insert(blocker.to_string()),
        });
        blockers.iter().map(|blocker| self.describe(blocker)).collect()
    }

    fn describe(&self, blocker: &Blocker) -> Hold {
        let pod = blocker.pod().and_then(|name| self.store.find::<Pod>(name));
        let until = match blocker {
            Blocker::Unsettled(until) => *until,
            Blocker::Resting { until, .. } => Some(*until),
            Blocker::PodDoNotDisrupt { .. } => pod.and_then(|pod| pod.protected_until()),
            Blocker::Terminating { .. } => pod.and_then(|pod| pods::stuck_at(pod)),
            Blocker::Budget(_) => {
                let pool = self.store.pool_of(self.claim);
                pool.and_then(|pool| budget::next_opening(pool, self.reason(), self.now))
            }
            _ => None,
        };
        Hold {
            reason: blocker.code(),
            message: blocker.to_string(),
            pod: blocker.pod().map(Name::to_string),
            until: until.filter(|&time| time != Timestamp::MAX),
            remedy: self.remedy(blocker, pod.map(|pod| &**pod)),
            command: self.command(blocker),
        }
    }

    fn remedy(&self, blocker: &Blocker, pod: Option<&Pod>) -> Option<String> {
        let pool = self.claim.label(kerf_model::label::NODE_POOL).unwrap_or_default();
        Some(match blocker {
            Blocker::PodDoNotDisrupt { .. } => match pods::workload(pod?) {
                Some(owner) => {
                    format!("Remove the annotation from the pod, and from the template of {owner}.")
                }
                None => {
                    "Remove the annotation. The pod has no owner, so nothing replaces it if it is evicted."
                        .into()
                }
            },
            Blocker::NodeDoNotDisrupt => "Remove the annotation.".into(),
            Blocker::PodDisruptionBudget { budget, .. } => self.budget_remedy(pod?, self.store.find(budget)?),
            Blocker::NoNodePool => "Create its NodePool again, or delete the NodeClaim.".into(),
            Blocker::NotEmpty { .. } => {
                format!("Set the consolidationPolicy of NodePool {pool} to WhenEmptyOrUnderutilized.")
            }
            Blocker::Buffer(buffer) => format!("Shrink CapacityBuffer {buffer}."),
            Blocker::Unsettled(Some(_)) => {
                format!(
                    "Wait, or shorten the consolidateAfter of NodePool {pool}. Each pod that comes or goes restarts it."
                )
            }
            Blocker::Unsettled(None) if self.store.pool_of(self.claim)?.is_static() => {
                format!("Lower the replicas of NodePool {pool}.")
            }
            Blocker::Unsettled(None) => format!("Give NodePool {pool} a consolidateAfter, such as 1m."),
            Blocker::Unreadable(kind, name) => format!("Correct or delete {kind} {name}."),
            Blocker::Budget(_) => format!("To go sooner, widen spec.disruption.budgets of NodePool {pool}."),
            Blocker::NoPrice => "Price its instance type with a NodeOverlay.".into(),
            Blocker::NoPlace { why: None, .. } => {
                "Loosen the pod's rules, or the pools' requirements and limits.".into()
            }
            Blocker::TooLittle { saving, .. } if *saving > Price::ZERO => {
                format!("Lower the annotation {THRESHOLD} of NodePool {pool}; 0 takes any saving.")
            }
            Blocker::SpotToSpot => "Turn that feature gate on.".into(),
            Blocker::TooFewSpotTypes { .. } | Blocker::MinValues { .. } => {
                format!("Allow more instance types in NodePool {pool}.")
            }
            _ => return None,
        })
    }

    fn budget_remedy(&self, pod: &Pod, budget: &PodDisruptionBudget) -> String {
        let names: Vec<_> = pods::budgets_of(pod, self.store).map(|budget| &*budget.meta.name).collect();
        if names.len() > 1 {
            let names = names.join(", ");
            format!("The API server evicts no pod that several budgets select. Leave it only one of {names}.")
        } else if budget.never_allows() {
            "The budget never allows an eviction. Give it a maxUnavailable of 1 or more.".into()
        } else if budget.shortfall > 0 {
            format!(
                "The budget is {} short of the healthy pods that it asks for. Mend or add pods.",
                budget.shortfall
            )
        } else if surge::lineage(pod).is_some() && !pod.wants_surge {
            format!(
                "Add a replica, loosen the budget, or annotate the pods {SURGE}=true to have a successor started first."
            )
        } else {
            "Add a replica, or loosen the budget.".into()
        }
    }

    fn command(&self, blocker: &Blocker) -> Option<String> {
        let object = match blocker {
            Blocker::PodDoNotDisrupt { pod } => {
                format!("-n {} pod {}", word(&pod.namespace)?, word(&pod.name)?)
            }
            Blocker::NodeDoNotDisrupt => format!("node {}", word(self.store.node_name(self.claim))?),
            _ => return None,
        };
        Some(format!("kubectl annotate {object} {DO_NOT_DISRUPT}-"))
    }
}

/// A name from a file may be anything, and a command will be pasted into a shell.
fn word(name: &str) -> Option<&str> {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || matches!(c, '-' | '.');
    (name.chars().all(is_plain) && !name.starts_with('-')).then_some(name)
}

pub(in crate::controllers) fn outlook(blocker: &Blocker) -> Outlook {
    let fate = if blocker.is_protection() { Fate::Held } else { Fate::Stays };
    Outlook::new(fate, blocker.code(), blocker.summary(), blocker.to_string())
}

/// What the pool's budgets allow for each reason, given [`budget::budget_use`].
pub(in crate::controllers) fn budgets(
    pool: &kerf_api::NodePool,
    (total, used): (i64, i64),
    now: Timestamp,
) -> Vec<BudgetState> {
    let state = |&reason: &DisruptionReason| BudgetState {
        reason: reason.as_str(),
        // A percentage of no nodes would read as a ban.
        allowed: budget::budget_size(pool, reason, total.max(1), now),
        used,
        next_opening: budget::next_opening(pool, reason, now),
        message: budget::check_open(pool, reason, now).err(),
    };
    DisruptionReason::ALL.iter().map(state).collect()
}
