//! Cases in which sums say little about what fits.

use kerf_model::plan::Problem;
use kerf_model::{PodShape, Price, Resources, label};

use super::fixture::*;
use super::properties::for_seeds;

/// Eight pods of each of 24 shapes. Each row fills the CPUs, memory and GPUs of a `g4.metal`.
fn gpu_jobs(small_type_dollars: f64) -> Problem {
    let cpus_and_gib = [
        [(16, 41), (14, 71), (4, 81), (10, 64), (11, 36), (19, 31), (10, 24), (11, 35)],
        [(16, 27), (14, 57), (14, 44), (18, 54), (6, 25), (12, 75), (8, 52), (7, 46)],
        [(4, 44), (6, 44), (15, 12), (19, 36), (15, 49), (20, 72), (13, 52), (3, 73)],
    ];
    let job = |&(cpus, gib): &(i64, i64)| PodShape {
        requests: Resources::new(cpus * 1000, gib * GIB, 1).with(GPU, 1),
        ..pod("job", 0)
    };
    let shapes: Vec<_> = cpus_and_gib.iter().flatten().map(job).collect();
    let types = vec![
        instance_type("g4.2xlarge", 8, 32, 1, small_type_dollars),
        instance_type("g4.4xlarge", 16, 64, 1, 1.204),
        instance_type("g4.8xlarge", 32, 128, 1, 2.176),
        instance_type("g4.metal", 96, 384, 8, 7.824),
    ];
    let pods: Vec<_> = shapes.iter().map(|shape| (shape, 8)).collect();
    Problem { pools: vec![pool("main", types)], ..problem(&[], &pods) }
}

#[test]
fn nodes_are_filled_in_three_resources_at_once() {
    assert_eq!(bought(&gpu_jobs(0.752)), ["g4.metal x8"; 24]);
}

#[test]
fn a_free_type_leaves_the_bound_below_the_price() {
    let solution = solved(&gpu_jobs(0.0));
    assert!(solution.refused.is_empty());
}

#[test]
fn pods_held_to_zones_and_kept_apart_get_a_fleet_near_the_bound() {
    let families = [("c", 2, 0.038), ("m", 4, 0.043), ("r", 8, 0.0565)];
    let sizes = families.iter().flat_map(|&(family, gib, dollars)| {
        [2, 4, 8, 16, 32, 48].map(|cpus| {
            let mut one =
                instance_type(&format!("{family}6.{cpus}"), cpus, cpus * gib, 0, dollars * cpus as f64);
            one.allocatable.pods = if cpus < 16 { 58 } else { 234 };
            one
        })
    });
    let pools = vec![pool("main", sizes.collect())];
    for_seeds(3, |seed| {
        let rng = &mut fastrand::Rng::with_seed(seed);
        let deployment = |number| {
            let app = format!("app-{number}");
            let sizes =
                [(100, 64), (100, 128), (200, 180), (250, 256), (500, 512), (500, 2048), (1000, 8192)];
            let (cpu_millis, mib) = sizes[rng.usize(..sizes.len())];
            let shape = PodShape {
                requests: Resources::new(cpu_millis, mib << 20, 1),
                spreads: rng.bool().then(|| spread(label::ZONE, &app)).into_iter().collect(),
                anti_affinity: (rng.u32(..4) == 0).then(|| term(label::HOSTNAME, &app)).into_iter().collect(),
                ..pod(&app, 0)
            };
            (shape, rng.usize(1..=11))
        };
        let deployments: Vec<_> = (0..100).map(deployment).collect();
        let pods: Vec<_> = deployments.iter().map(|(shape, replicas)| (shape, *replicas)).collect();
        let solution = solved(&Problem { pools: pools.clone(), ..problem(&[], &pods) });
        let ratio = solution.plan.price().dollars_per_hour() / solution.lower_bound.dollars_per_hour();
        println!("{ratio}");
        (solution.refused.is_empty() && ratio <= 1.02).then_some(()).ok_or(format!("{ratio} times the bound"))
    });
}

/// 400 small pods, which one large node holds for $2, and so do two medium or four small ones.
fn swarm(medium_dollars: f64, small_dollars: f64) -> Problem {
    let sizes =
        [("m5.12xlarge", 48, 2.0), ("m5.6xlarge", 24, medium_dollars), ("m5.3xlarge", 12, small_dollars)];
    let types = sizes.map(|(name, cpus, dollars)| {
        let mut one = instance_type(name, cpus, cpus * 4, 0, dollars);
        one.allocatable.pods = 737;
        one
    });
    let shape = PodShape { requests: Resources::new(119, 1 << 20, 1), ..pod("web", 0) };
    Problem { pools: vec![pool("main", types.into())], ..problem(&[], &[(&shape, 400)]) }
}

#[test]
fn pods_are_thinned_out_as_far_as_one_percent_pays_for() {
    assert_eq!(bought(&swarm(1.004, 0.504)), ["m5.3xlarge x100"; 4]);
    assert_eq!(bought(&swarm(1.004, 0.52)), ["m5.6xlarge x200"; 2]);
    assert_eq!(bought(&swarm(1.02, 0.52)), ["m5.12xlarge x400"]);
    assert_eq!(solved(&swarm(1.004, 0.504)).lower_bound, solved(&swarm(1.02, 0.52)).lower_bound);
}

#[test]
fn a_limit_on_nodes_is_not_spent_on_thinning_out() {
    let mut problem = swarm(1.004, 0.504);
    problem.pools[0].headroom.insert("nodes".into(), 4);
    assert_eq!(bought(&problem), ["m5.12xlarge x400"]);
}

#[test]
fn the_volumes_of_further_nodes_count_against_thinning_out() {
    let mut problem = swarm(1.0, 0.5);
    std::sync::Arc::make_mut(&mut problem.pools[0].instance_types).overhead_price =
        Price::from_dollars_per_hour(0.005);
    assert_eq!(bought(&problem), ["m5.6xlarge x200"; 2]);
}
