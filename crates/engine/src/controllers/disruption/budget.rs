//! How many of a pool's nodes may be disrupted now.

use jiff::Timestamp;
use kerf_api::names::condition::INSTANCE_TERMINATING;
use kerf_api::{Budget, DisruptionReason, NodePool};

use super::schedule::Schedule;
use crate::controllers::{Shared, nodes};
use crate::store::Store;

pub(super) struct Allowance {
    /// Negative when more nodes are out than the budgets allow.
    left: i64,
    /// Which budget is the tightest, in words.
    limit: String,
}

impl Allowance {
    pub fn take_one(&mut self) -> Result<(), String> {
        if self.left <= 0 {
            return Err(self.limit.clone());
        }
        self.left -= 1;
        Ok(())
    }

    /// Whether the removals that are under way are themselves within the budgets.
    pub fn is_kept(&self) -> bool {
        self.left >= 0
    }
}

/// Nodes that are not Ready or are being removed, for whatever cause, use the budget up.
pub(super) fn allowance(
    pool: &NodePool,
    reason: DisruptionReason,
    store: &Store,
    shared: &Shared,
    now: Timestamp,
) -> Allowance {
    let (mut total, mut out) = (0, 0);
    for claim in store.claims_of(pool).filter(|claim| !claim.status.conditions.is_true(INSTANCE_TERMINATING))
    {
        if let Some(node) = store.node_of(claim).filter(|node| nodes::is_initialized(node)) {
            total += 1;
            out += i64::from(
                !node.is_ready() || store.is_leaving(claim) || shared.removals.contains_key(claim.name()),
            );
        }
    }
    let mut tightest = Allowance { left: i64::MAX, limit: String::new() };
    for (index, budget) in pool.spec.disruption.budgets.iter().enumerate() {
        let name = || format!("spec.disruption.budgets[{index}] of NodePool {}", pool.name());
        match nodes_allowed(budget, total, now) {
            // It may have been meant to forbid anything.
            Err(why) => return Allowance { left: -1, limit: format!("{} cannot be read: {why}", name()) },
            Ok(Some(allowed)) if applies(budget, reason) && allowed - out < tightest.left => {
                tightest = Allowance {
                    left: allowed - out,
                    limit: format!("{} allows {allowed} at a time", name()),
                };
            }
            Ok(_) => {}
        }
    }
    tightest
}

fn applies(budget: &Budget, reason: DisruptionReason) -> bool {
    budget.reasons.as_ref().is_none_or(|reasons| reasons.is_empty() || reasons.contains(&reason))
}

/// `None` while the budget is outside its window. Percentages round up.
fn nodes_allowed(budget: &Budget, total: i64, now: Timestamp) -> Result<Option<i64>, String> {
    let number =
        |text: &str| text.parse::<u32>().map(i64::from).map_err(|_| format!("nodes is {:?}", budget.nodes));
    let allowed = match budget.nodes.strip_suffix('%') {
        Some(percent) => (number(percent)? * total + 99) / 100,
        None => number(&budget.nodes)?,
    };
    match (&budget.schedule, &budget.duration) {
        (None, None) => Ok(Some(allowed)),
        (Some(schedule), Some(duration)) => {
            Ok(schedule.parse::<Schedule>()?.fired_within(duration.get(), now).then_some(allowed))
        }
        _ => Err("schedule and duration go together".into()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn percentages_round_up_so_that_a_small_pool_can_shrink() {
        let allowed = |nodes: &str, total| {
            nodes_allowed(&Budget { nodes: nodes.into(), ..Budget::default() }, total, Timestamp::UNIX_EPOCH)
        };
        assert_eq!([1, 10, 11].map(|total| allowed("10%", total).unwrap()), [Some(1), Some(1), Some(2)]);
        assert_eq!(allowed("0%", 50), Ok(Some(0)));
        assert!(allowed("many", 50).is_err());
    }
}
