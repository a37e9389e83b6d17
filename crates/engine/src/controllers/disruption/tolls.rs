//! What a move must save for the pods that it evicts.

use jiff::Timestamp;
use kerf_api::{ConsolidationPolicy, NodeClaim, NodePool};
use kerf_model::Price;

use crate::contract::{Event, Settings};
use crate::controllers::{Context, Shared, overlay, pods};
use crate::store::{Store, reference};

/// On a NodePool: its own value of [`Settings::consolidation_threshold`].
pub(super) const THRESHOLD: &str = "kerf.dev/consolidation-threshold";
/// The threshold of the policy `Balanced`.
pub(super) const BALANCED: f64 = 0.5;
/// The share of their price that new nodes must save, for the minute in which they run beside the old.
const OVERLAP: f64 = 0.04;

/// What is added where a packing will not last. The figures come from a factorial search on the
/// benchmark's traces, in the simulator.
struct Surcharge {
    threshold: f64,
    overlap: f64,
}

/// In full where this share of a pool's pods ends each minute.
const FAST_TURNOVER: f64 = 0.04;
const TURNOVER: Surcharge = Surcharge { threshold: 0.65, overlap: 0.35 };
/// Where scale-down is steered, that turnover empties the wasteful nodes by itself.
const STEERED_TURNOVER: Surcharge = Surcharge { threshold: 1.4, ..TURNOVER };
/// Free room is about to be needed.
const RISE: Surcharge = Surcharge { threshold: 2.5, overlap: 0.5 };

/// The node itself counts as one pod.
fn node_cost(claim: &NodeClaim, store: &Store) -> f64 {
    let pods = store.pods_of(claim);
    1.0 + pods
        .filter(|pod| pods::is_reschedulable(pod))
        .map(|pod| pods::eviction_cost(pod).max(0.0))
        .sum::<f64>()
}

/// With its volumes.
pub(super) fn price(claim: &NodeClaim, shared: &Shared) -> Option<Price> {
    Some(shared.price_of(claim)? + overlay::instance_types_of(claim, shared)?.overhead_price)
}

fn own_threshold(pool: &NodePool) -> Option<Result<f64, &str>> {
    let text = pool.annotation(THRESHOLD)?;
    Some(text.trim().parse().ok().filter(|value: &f64| value.is_finite() && *value >= 0.0).ok_or(text))
}

pub(super) fn threshold(pool: &NodePool, settings: &Settings) -> f64 {
    own_threshold(pool).and_then(Result::ok).unwrap_or(settings.consolidation_threshold)
}

/// The share of its pool's price that a move saves, over the share of its pool's pods that it evicts.
/// Only nodes of a `Balanced` pool have an `own_toll`, and so a score.
pub(super) fn score(saving_per_hour: f64, own_toll: Price) -> Option<f64> {
    (own_toll > Price::ZERO).then(|| BALANCED * saving_per_hour / own_toll.dollars_per_hour())
}

pub(super) fn complain(cx: &mut Context) {
    for pool in cx.store.pools() {
        if let Some(Err(text)) = own_threshold(pool) {
            let message = format!("{THRESHOLD}: {text:?} is ignored; write a number such as 0.1");
            cx.event(Event::warning(reference(pool), "InvalidConsolidationThreshold", message));
        }
    }
}

/// A pool's tolls. To evict a share of its pods, a move must save the threshold times that share of
/// its price.
pub(super) struct Tolls {
    /// The pool's price for each unit of its cost, in billionths of a dollar an hour.
    rate: f64,
    threshold: f64,
    is_balanced: bool,
    /// The share of their price that new nodes must save besides.
    pub overlap: f64,
}

impl Tolls {
    pub fn of(pool: &NodePool, store: &Store, shared: &Shared, settings: &Settings, now: Timestamp) -> Self {
        let staying = || store.claims_of(pool).filter(|claim| !store.is_leaving(claim));
        let price: Price = staying().filter_map(|claim| price(claim, shared)).sum();
        let cost: f64 = staying().map(|claim| node_cost(claim, store)).sum();
        let turnover =
            (shared.trend.departures(pool.name(), now) as f64 / cost.max(1.0) / FAST_TURNOVER).min(1.0);
        let (rise, base) = (shared.trend.rise(pool.name(), store, now), threshold(pool, settings));
        // Whoever asks for less than the usual threshold wants less of these too.
        let weight = (base / Settings::default().consolidation_threshold).min(1.0);
        let is_steered = settings.steer_scale_down && settings.steer && shared.may_steer(now);
        let busy = if is_steered { STEERED_TURNOVER } else { TURNOVER };
        Self {
            rate: price.nanos_per_hour() as f64 / cost.max(1.0),
            threshold: base + weight * (turnover * busy.threshold + rise * RISE.threshold),
            overlap: weight * (OVERLAP + turnover * busy.overlap + rise * RISE.overlap),
            is_balanced: pool.spec.disruption.consolidation_policy == ConsolidationPolicy::Balanced,
        }
    }

    /// The node's toll, and that which its pool must gain by itself.
    pub fn for_node(&self, claim: &NodeClaim, store: &Store) -> (Price, Price) {
        let share = self.rate * node_cost(claim, store);
        let at = |threshold: f64| Price::from_nanos_per_hour((share * threshold) as i64);
        (at(self.threshold), if self.is_balanced { at(BALANCED) } else { Price::ZERO })
    }
}
