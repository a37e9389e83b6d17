//! Cost and bound against the optimum, found by trying every way to divide the pods among nodes.

use std::ops::RangeInclusive;
use std::sync::Arc;

use fastrand::Rng;
use kerf_model::plan::{Placement, Plan, Problem};
use kerf_model::{Labels, PodShape, Price, Resources, label};

use super::fixture::*;
use super::properties::for_seeds;
use crate::solve;

/// Its rules concern single nodes, so that a set of pods can be priced by itself.
fn small_problem(seed: u64, shapes: usize, replicas: RangeInclusive<usize>) -> Problem {
    let rng = &mut Rng::with_seed(seed);
    let mut pods = Vec::new();
    for index in 0..shapes {
        let app = format!("app-{index}");
        let mut shape = PodShape {
            requests: Resources::new(rng.i64(1..20) * 150, rng.i64(0..12) * GIB / 2, 1),
            ..pod(&app, 0)
        };
        match rng.u32(..8) {
            0 => shape = selecting(shape, label::ZONE, ZONES[rng.usize(..2)]),
            1 => shape = selecting(shape, label::ARCH, "amd64"),
            2 => shape.anti_affinity.push(term(label::HOSTNAME, &format!("app-{}", rng.usize(..shapes)))),
            3 => shape.requests.cpu_millis *= rng.i64(1..8),
            _ => {}
        }
        pods.push((shape, rng.usize(replicas.clone())));
    }
    let pods: Vec<_> = pods.iter().map(|(shape, count)| (shape, *count)).collect();
    let mut problem = problem(&["c5", "m", "r5"], &pods);
    problem.daemons.push(Arc::new(pod("daemon", 200)));
    problem
}

/// How many pods can be placed at all, and the least that they cost.
fn optimum(problem: &Problem) -> (usize, Price) {
    let pool = &problem.pools[0];
    let mut nodes = kerf_check::outcomes(problem, pool, &pool.requirements, &Labels::new(), "node");
    nodes.retain(|one| one.offering.zone != "c");
    nodes.sort_by_key(|one| one.offering.price);
    let alone: Vec<_> =
        nodes.iter().map(|one| Problem { nodes: vec![one.node.clone()], ..problem.clone() }).collect();
    let all: Vec<usize> = (0..problem.pods.len()).collect();
    let replicas: Vec<_> = all.chunk_by(|&a, &b| problem.pods[a].shape == problem.pods[b].shape).collect();

    // A set of pods is a number whose digits are how many of each shape it holds.
    let radix = replicas.iter().map(|pods| pods.len() + 1).max().unwrap();
    let digit = |set: usize, shape: usize| set / radix.pow(shape as u32) % radix;
    let subsets = |most: &dyn Fn(usize) -> usize| {
        (0..replicas.len()).fold(vec![0], |sets: Vec<usize>, shape| {
            let unit = radix.pow(shape as u32);
            (0..=most(shape)).flat_map(|count| sets.iter().map(move |set| set + count * unit)).collect()
        })
    };
    let sets = subsets(&|shape| replicas[shape].len());
    let mut cheapest_node = vec![0; sets[sets.len() - 1] + 1];
    let mut best = vec![Some(Price::ZERO); cheapest_node.len()];
    let mut largest = (0, Price::ZERO);
    for &set in &sets[1..] {
        let pods = replicas.iter().enumerate().flat_map(|(shape, pods)| &pods[..digit(set, shape)]);
        let plan =
            Plan { placements: pods.map(|&pod| Placement { pod, node: 0 }).collect(), launches: vec![] };
        let parts = subsets(&|shape| digit(set, shape));
        let from = parts.iter().map(|&part| cheapest_node[part]).max().unwrap();
        let holds = |&node: &usize| kerf_check::check(&alone[node], &plan).is_ok();
        cheapest_node[set] = (from..nodes.len()).find(holds).unwrap_or(nodes.len());
        let price = |&part: &usize| Some(nodes.get(cheapest_node[part])?.offering.price + best[set - part]?);
        best[set] = parts[1..].iter().filter_map(price).min();
        largest = best[set].map_or(largest, |price| (plan.placements.len(), price));
    }
    largest
}

/// The plan's price and its bound, each over the optimum.
fn against_optimum(problem: &Problem) -> Result<(f64, f64), String> {
    let solution = solve(problem);
    audit(problem, &solution)?;
    let (placeable, least) = optimum(problem);
    let placed: usize = solution.plan.launches.iter().map(|launch| launch.pods.len()).sum();
    if placed != placeable || solution.lower_bound > least {
        return Err(format!(
            "placed {placed} of {placeable}; bound {} for an optimum of {least}",
            solution.lower_bound
        ));
    }
    let ratio =
        |price: Price| if least == price { 1.0 } else { price.dollars_per_hour() / least.dollars_per_hour() };
    Ok((ratio(solution.plan.price()), ratio(solution.lower_bound)))
}

#[test]
fn a_few_pods_get_the_cheapest_fleet_there_is() {
    for_seeds(40, |seed| {
        let (cost, _) = against_optimum(&small_problem(seed, 3, 1..=3))?;
        (cost == 1.0).then_some(()).ok_or(format!("{cost} times the optimum"))
    });
}

#[test]
fn the_search_comes_near_the_optimum_and_its_bound_stays_below() {
    let ratios = std::cell::RefCell::new(Vec::new());
    for_seeds(8, |seed| {
        against_optimum(&small_problem(seed, 4, 5..=5)).map(|both| ratios.borrow_mut().push(both))
    });
    let ratios = ratios.into_inner();
    let mean = |of: fn(&(f64, f64)) -> f64| ratios.iter().map(of).sum::<f64>() / ratios.len() as f64;
    let (cost, bound) = (mean(|both| both.0), mean(|both| both.1));
    assert!(cost < 1.01 && bound > 0.95, "cost {cost}, bound {bound}");
}
