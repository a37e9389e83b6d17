//! How many of a pool's nodes may be disrupted now.

use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};
use kerf_api::names::condition::{DISRUPTION_REASON, INSTANCE_TERMINATING};
use kerf_api::objects::Node;
use kerf_api::{Budget, DisruptionReason, NodeClaim, NodePool};

use super::schedule::Schedule;
use crate::controllers::{Shared, nodes};
use crate::store::Store;

/// On a NodePool: the IANA time zone of its budgets' schedules, in place of UTC.
const TIME_ZONE: &str = "kerf.dev/budget-time-zone";
/// A consolidation may take this many times the budget in nodes, and drain them in turns. It can then
/// merge nodes where only one may go at a time.
const WAVES: i64 = 4;
/// A drain that has lasted this long is not expected to give its share of the budget back soon.
const QUICK_DRAIN: SignedDuration = SignedDuration::from_mins(1);
/// The next opening is looked for behind at most this many windows that follow one another.
const MOST_WINDOWS: usize = 256;

pub(super) struct Allowance {
    /// Negative when more nodes are out than the budgets allow.
    left: i64,
    /// Which budget is the tightest, in words.
    limit: String,
}

impl Allowance {
    pub fn left(&self) -> i64 {
        self.left
    }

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

fn members<'a>(pool: &'a NodePool, store: &'a Store) -> impl Iterator<Item = (&'a NodeClaim, &'a Node)> {
    let claims = store.claims_of(pool).filter(|claim| !claim.status.conditions.is_true(INSTANCE_TERMINATING));
    claims.filter_map(|claim| {
        Some((&**claim, &**store.node_of(claim).filter(|node| nodes::is_initialized(node))?))
    })
}

/// How many nodes the pool's budgets count, and how many of them use the budgets up: those that are not
/// Ready or are being removed, for whatever cause.
pub(in crate::controllers) fn budget_use(pool: &NodePool, store: &Store, shared: &Shared) -> (i64, i64) {
    let (mut total, mut out) = (0, 0);
    for (claim, node) in members(pool, store) {
        total += 1;
        // A delete that timed out may have landed unseen. The patch that takes the condition off would then fail.
        let is_chosen =
            shared.removals.contains_key(claim.name()) || claim.status.conditions.is_true(DISRUPTION_REASON);
        out += i64::from(!node.is_ready() || store.is_leaving(claim) || is_chosen);
    }
    (total, out)
}

/// How many of `total` nodes may be out at once. `None` if no budget applies.
pub(in crate::controllers) fn budget_size(
    pool: &NodePool,
    reason: DisruptionReason,
    total: i64,
    now: Timestamp,
) -> Option<i64> {
    Some(tightest(pool, reason, total, now).left.max(0)).filter(|&size| size != i64::MAX)
}

pub(super) fn allowance(
    pool: &NodePool,
    reason: DisruptionReason,
    store: &Store,
    shared: &Shared,
    now: Timestamp,
) -> Allowance {
    let (total, out) = budget_use(pool, store, shared);
    let allowance = tightest(pool, reason, total, now);
    Allowance { left: allowance.left - out, ..allowance }
}

/// How many nodes a new action may take, or which budget is shut. Each reason has its own queue of
/// actions, and the waves share the budget between them.
pub(super) fn quota(
    pool: &NodePool,
    reason: DisruptionReason,
    store: &Store,
    shared: &Shared,
    now: Timestamp,
) -> Result<usize, String> {
    let actions = || shared.moves.actions.iter().filter(|action| action.reason == reason);
    let (mut total, mut stuck, mut queued) = (0, 0, 0);
    for (claim, node) in members(pool, store) {
        total += 1;
        let chosen_for = claim.status.conditions.get(DISRUPTION_REASON);
        if store.is_leaving(claim)
            && chosen_for.is_some_and(|chosen| now < chosen.last_transition_time + QUICK_DRAIN)
        {
            queued += i64::from(chosen_for.is_some_and(|chosen| chosen.reason == reason.as_str()));
        } else if store.is_leaving(claim) || !node.is_ready() {
            stuck += 1;
        } else {
            queued +=
                i64::from(actions().any(|action| action.sources.iter().any(|name| name == claim.name())));
        }
    }
    let Allowance { left, limit } = tightest(pool, reason, total, now);
    let waves = if reason == DisruptionReason::Underutilized { WAVES } else { 1 };
    match left - stuck {
        ..=0 if stuck > 0 && left > 0 => {
            Err(format!("{limit}, and {stuck} are not Ready or are being removed"))
        }
        ..=0 => Err(limit),
        left => Ok((left.saturating_mul(waves) - queued).clamp(0, total) as usize),
    }
}

/// Which budget keeps the pool's nodes in use from being consolidated now, if one does.
pub fn shut_budget(pool: &NodePool, now: Timestamp) -> Option<String> {
    check_open(pool, DisruptionReason::Underutilized, now).err()
}

/// Fails if a budget forbids the reason outright.
pub(super) fn check_open(pool: &NodePool, reason: DisruptionReason, now: Timestamp) -> Result<(), String> {
    tightest(pool, reason, 1, now).take_one()
}

fn tightest(pool: &NodePool, reason: DisruptionReason, total: i64, now: Timestamp) -> Allowance {
    let mut tightest = Allowance { left: i64::MAX, limit: String::new() };
    for (index, budget) in pool.spec.disruption.budgets.iter().enumerate() {
        let name = || format!("spec.disruption.budgets[{index}] of NodePool {}", pool.name());
        match nodes_allowed(budget, pool.annotation(TIME_ZONE), total, now) {
            // It may have been meant to forbid anything.
            Err(why) => return Allowance { left: -1, limit: format!("{} cannot be read: {why}", name()) },
            Ok(Some((allowed, _))) if applies(budget, reason) && allowed < tightest.left => {
                tightest =
                    Allowance { left: allowed, limit: format!("{} allows {allowed} at a time", name()) };
            }
            Ok(_) => {}
        }
    }
    if let Some(opening) = (tightest.left == 0).then(|| next_opening(pool, reason, now)).flatten() {
        tightest.limit += &format!("; the budgets next open at {opening:.0}");
    }
    tightest
}

/// When no budget forbids the reason any more. `None` if none does now, or no end is in sight.
pub(super) fn next_opening(pool: &NodePool, reason: DisruptionReason, now: Timestamp) -> Option<Timestamp> {
    let budgets = || pool.spec.disruption.budgets.iter().filter(|budget| applies(budget, reason));
    let mut time = now;
    for _ in 0..MOST_WINDOWS {
        let active =
            budgets().filter_map(|it| nodes_allowed(it, pool.annotation(TIME_ZONE), 1, time).ok()?);
        match active.filter(|&(allowed, _)| allowed == 0).map(|(_, end)| end).max() {
            None => return Some(time).filter(|&time| time > now),
            Some(end) if end == Timestamp::MAX => break,
            Some(end) => time = end,
        }
    }
    None
}

fn applies(budget: &Budget, reason: DisruptionReason) -> bool {
    budget.reasons.as_ref().is_none_or(|reasons| reasons.is_empty() || reasons.contains(&reason))
}

/// With the end of the budget's window, and `None` while it is outside one. Percentages round up.
fn nodes_allowed(
    budget: &Budget,
    zone: Option<&str>,
    total: i64,
    now: Timestamp,
) -> Result<Option<(i64, Timestamp)>, String> {
    let number =
        |text: &str| text.parse::<u32>().map(i64::from).map_err(|_| format!("nodes is {:?}", budget.nodes));
    let allowed = match budget.nodes.strip_suffix('%') {
        Some(percent) => (number(percent)? * total + 99) / 100,
        None => number(&budget.nodes)?,
    };
    match (&budget.schedule, &budget.duration) {
        (None, None) => Ok(Some((allowed, Timestamp::MAX))),
        (Some(schedule), Some(duration)) => {
            let unknown =
                |name| format!("the annotation {TIME_ZONE} is {name:?}, not a zone such as Europe/Berlin");
            let zone =
                zone.map_or(Ok(TimeZone::UTC), |name| TimeZone::get(name).map_err(|_| unknown(name)))?;
            Ok(schedule.parse::<Schedule>()?.window_end(duration.get(), &zone, now).map(|end| (allowed, end)))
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
            nodes_allowed(
                &Budget { nodes: nodes.into(), ..Budget::default() },
                None,
                total,
                Timestamp::UNIX_EPOCH,
            )
            .map(|active| active.map(|(allowed, _)| allowed))
        };
        assert_eq!([1, 10, 11].map(|total| allowed("10%", total).unwrap()), [Some(1), Some(1), Some(2)]);
        assert_eq!(allowed("0%", 50), Ok(Some(0)));
        assert!(allowed("many", 50).is_err());
    }

    #[test]
    fn the_next_opening_lies_behind_every_window_that_allows_nothing() {
        let window = |nodes: &str, schedule: &str, duration: &str| Budget {
            nodes: nodes.into(),
            schedule: Some(schedule.into()),
            duration: Some(duration.parse().unwrap()),
            reasons: None,
        };
        let office = window("0", "0 9 * * mon-fri", "8h");
        let for_drift =
            Budget { reasons: Some(vec![DisruptionReason::Drifted]), ..window("0", "@daily", "23h") };
        // 1 January 2027 is a Friday.
        let time =
            |day_and_hour: &str| format!("2027-01-{day_and_hour}:00:00Z").parse::<Timestamp>().unwrap();
        for (budgets, opening) in [
            (vec![office.clone(), for_drift, window("1", "@daily", "20h")], Some("01T17")),
            (vec![office.clone(), window("0%", "0 17 * * fri", "40h")], Some("03T09")),
            (vec![window("0", "@hourly", "1h")], None),
            (vec![window("0", "0 * * * fri,sat", "1h")], Some("03T00")),
            (vec![office, Budget { nodes: "0".into(), ..Budget::default() }], None),
            (vec![window("0", "0 20 * * *", "1h")], None),
        ] {
            let mut pool = NodePool::default();
            pool.spec.disruption.budgets = budgets;
            let found = next_opening(&pool, DisruptionReason::Empty, time("01T12"));
            assert_eq!(found, opening.map(time), "{:?}", pool.spec.disruption.budgets);
        }
    }

    /// Its removal has backed out after a delete that timed out, and the watch has yet to show that it landed.
    #[test]
    fn a_claim_uses_the_budget_for_as_long_as_it_is_marked_as_chosen() {
        use kerf_api::objects::Object;
        use serde_json::json;

        let pool: NodePool = NodePool {
            metadata: serde_json::from_value(json!({"name": "a"})).unwrap(),
            ..NodePool::default()
        };
        let node = json!({
            "metadata": {"name": "node", "labels": {"karpenter.sh/initialized": "true"}},
            "spec": {"providerID": "aws:///z/i-1"},
            "status": {"conditions": [{"type": "Ready", "status": "True"}]},
        });
        let mut claim: NodeClaim = serde_json::from_value(json!({
            "apiVersion": "karpenter.sh/v1",
            "kind": "NodeClaim",
            "metadata": {"name": "claim", "labels": {"karpenter.sh/nodepool": "a"}},
            "spec": {"nodeClassRef": {"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": "a"}, "requirements": []},
            "status": {"providerID": "aws:///z/i-1"},
        }))
        .unwrap();
        let use_with = |claim: &NodeClaim| {
            let mut store = Store::default();
            store.handle_watch(crate::WatchEvent::Applied(
                Object::from_value(kerf_api::Kind::Node, &node).unwrap(),
            ));
            store.handle_watch(crate::WatchEvent::Applied(Object::NodeClaim(claim.clone().into())));
            budget_use(&pool, &store, &Shared::new(Timestamp::UNIX_EPOCH))
        };
        assert_eq!(use_with(&claim), (1, 0));
        claim.set_condition(
            DISRUPTION_REASON,
            kerf_api::ConditionStatus::True,
            "Empty",
            "",
            Timestamp::UNIX_EPOCH,
        );
        assert_eq!(use_with(&claim), (1, 1));
    }
}
