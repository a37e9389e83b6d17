//! What kube-scheduler makes of a fleet when nothing holds it to the plan. It takes pods in no
//! particular order and gives each the emptiest node, so the last large ones may find no room.

use fastrand::Rng;
use kerf_model::resource;

use super::{Node, Order};
use crate::catalog::Catalog;
use crate::dimensions::{add, fits};

/// Small fleets are tried up to this many times, in different orders.
const MAX_TRIALS: usize = 8;
/// The pairs of a pod and a node that all trials together may look at.
const MAX_LOOKS: usize = 200_000;
/// kube-scheduler scores only so many of the nodes that fit.
const SCORED: usize = 100;

/// The share of the demand that is left pending, on average.
pub fn stranded(catalog: &Catalog, order: &Order, nodes: &[Node]) -> f64 {
    let mut pods: Vec<usize> = nodes.iter().flat_map(|node| &node.items).copied().collect();
    let volume = |pods: &[usize]| {
        let mut sum = vec![0; catalog.dimensions.len()];
        pods.iter().for_each(|&item| add(&mut sum, &order.items[item].requests, 1));
        sum
    };
    let demand = volume(&pods);
    let scored: Vec<usize> = (0..catalog.dimensions.resources.len())
        .filter(|&dimension| {
            [resource::CPU, resource::MEMORY].contains(&catalog.dimensions.resources[dimension].as_str())
        })
        .collect();
    let trials = (MAX_LOOKS / (pods.len() * nodes.len()).max(1)).clamp(1, MAX_TRIALS);
    let mut rng = Rng::with_seed(1);
    let mut total = 0.0;
    for _ in 0..trials {
        rng.shuffle(&mut pods);
        let mut rooms: Vec<Vec<i64>> = nodes.iter().map(|node| catalog.room(node.offer).to_vec()).collect();
        let mut pending = pods.clone();
        pending.retain(|&item| {
            let item = &order.items[item];
            let emptiness = |&node: &usize| {
                let whole = catalog.room(nodes[node].offer);
                let shares = scored
                    .iter()
                    .map(|&d| (rooms[node][d] - item.requests[d]) as f64 / whole[d].max(1) as f64);
                shares.sum::<f64>().to_bits()
            };
            let start = rng.usize(..nodes.len());
            let feasible = (start..nodes.len()).chain(0..start).filter(|&node| {
                order.masks[item.mask].contains(nodes[node].offer) && fits(&item.requests, &rooms[node])
            });
            let chosen = feasible.take(SCORED).max_by_key(emptiness);
            chosen.map(|node| add(&mut rooms[node], &item.requests, -1)).is_none()
        });
        let shares =
            volume(&pending).into_iter().zip(&demand).map(|(left, &all)| left as f64 / all.max(1) as f64);
        total += shares.fold(0.0, f64::max);
    }
    total / trials as f64
}
