//! Surveys of small fleets, and of random ones. Every move is audited by the checker.

use std::sync::Arc;

use kerf_model::plan::{Demand, ExistingNode, Problem};
use kerf_model::{CapacityType, PodShape, Price, Requirement, TopologySpread, Weighted, label, resource};

use super::fixture::{FAMILY, ZONES, instance_type, node, offering, pod, pool, problem, spread, term, types};
use super::properties::for_seeds;
use super::random::{self, Features};
use crate::consolidate::{Advice, Candidate, Goal, Obstacle, Survey, advise};

/// Each node is of a type, in zone a, b, c, a and so on, and holds so many pods of each shape.
fn fleet(on_sale: &[&str], nodes: &[(&str, &[(&PodShape, u32)])]) -> Survey {
    let mut survey = Survey { problem: problem(on_sale, &[]), quotas: vec![100], ..Survey::default() };
    for (index, &(name, pods)) in nodes.iter().enumerate() {
        let known = types(&[name]).remove(0);
        let mut node = node(&format!("n{index}"), ZONES[index % 3], 0, pods);
        node.room = known.allocatable.clone();
        for &(shape, count) in pods {
            (0..count).for_each(|_| node.room -= &shape.requests);
        }
        let candidate = Candidate {
            pool: Some(0),
            capacity: known.capacity,
            price: known.offerings[0].price,
            ..Candidate::default()
        };
        add(&mut survey, node, candidate);
    }
    survey
}

fn add(survey: &mut Survey, node: ExistingNode, candidate: Candidate) {
    let Problem { pods, nodes, .. } = &mut survey.problem;
    let first = pods.len();
    for (shape, count) in &node.pods {
        pods.extend((0..*count).map(|_| Demand { shape: shape.clone(), volumes: vec![] }));
    }
    survey.candidates.push(Candidate { node: nodes.len(), pods: first..pods.len(), ..candidate });
    nodes.push(node);
}

fn audit(survey: &Survey, advice: &Advice) -> Result<(), String> {
    let Some(found) = &advice.next else { return Ok(()) };
    kerf_check::check(&found.problem, &found.plan).map_err(|violation| violation.to_string())?;
    let sources = || found.candidates.iter().map(|&index| &survey.candidates[index]);
    let launched: usize = found.plan.launches.iter().map(|launch| launch.pods.len()).sum();
    let closed = found.candidates.iter().chain(&advice.later).map(|&index| survey.candidates[index].node);
    let closed: Vec<usize> = closed.chain(survey.reserved.iter().copied()).collect();
    let tolls: Price = sources().map(|source| source.toll).sum();
    for (holds, fault) in [
        (sources().flat_map(|source| source.pods.clone()).eq(found.pods.iter().copied()), "moves other pods"),
        (launched + found.plan.placements.len() == found.pods.len(), "leaves a pod out"),
        (
            found.plan.placements.iter().all(|placement| !closed.contains(&placement.node)),
            "uses a closed node",
        ),
        (found.candidates.len() <= survey.quotas[0], "exceeds the quota"),
        (survey.goal != Goal::Save || found.saving > tolls, "does not pay"),
        (survey.goal != Goal::Vacate || launched == 0, "launches"),
    ] {
        holds.then_some(()).ok_or(format!("the move {fault}"))?;
    }
    Ok(())
}

#[track_caller]
fn advised(survey: &Survey) -> Advice {
    let advice = advise(survey);
    assert_eq!(audit(survey, &advice), Ok(()));
    advice
}

/// The nodes that go, and the types that come.
#[track_caller]
fn outcome(survey: &Survey) -> String {
    let Some(found) = advised(survey).next else { return "nothing".into() };
    let mut bought: Vec<_> = found.plan.launches.iter().map(|launch| launch.instance_type.as_str()).collect();
    bought.sort_unstable();
    format!("{:?} for {bought:?}", found.candidates).replace('"', "")
}

fn with_tolls(mut survey: Survey, dollars_a_pod: f64) -> Survey {
    for candidate in &mut survey.candidates {
        candidate.toll = Price::from_dollars_per_hour(dollars_a_pod * candidate.pods.len() as f64);
    }
    survey
}

#[test]
fn nodes_go_when_there_are_no_pods_and_no_daemons() {
    assert_eq!(outcome(&fleet(&["m5."], &[("m5.large", &[]), ("m5.xlarge", &[])])), "[0, 1] for []");
}

#[test]
fn of_two_nodes_that_could_take_each_others_pods_the_one_with_fewer_goes() {
    let (small, large) = (pod("small", 100), pod("large", 900));
    let survey = fleet(&["m5."], &[("m5.large", &[(&small, 9)]), ("m5.large", &[(&large, 1)])]);
    assert_eq!(outcome(&with_tolls(survey.clone(), 0.001)), "[1] for []");
    let advice = advised(&with_tolls(survey, 0.1));
    let (saving, needed) = (Price::from_dollars_per_hour(0.096), Price::from_dollars_per_hour(0.1));
    assert!(advice.next.is_none());
    assert_eq!(advice.obstacles[&1], Obstacle::TooLittle { saving, needed });
}

#[test]
fn nodes_are_merged_and_split() {
    let web = pod("web", 1100);
    let one = ("m5.large", &[(&web, 1)][..]);
    assert_eq!(outcome(&fleet(&["m5."], &[one; 3])), "[0, 1, 2] for [m5.xlarge]");
    let nine = fleet(&["m5."], &[("m5.4xlarge", &[(&web, 8)])]);
    assert_eq!(outcome(&nine), "[0] for [m5.2xlarge, m5.large]");
}

#[test]
fn a_move_that_the_quota_cuts_short_sends_no_pod_to_a_node_that_goes_later() {
    let web = pod("web", 500);
    let one = ("m5.xlarge", &[(&web, 1)][..]);
    let mut survey = with_tolls(fleet(&["m5.xlarge"], &[one, one, one, ("m5.xlarge", &[(&web, 4)])]), 0.001);
    survey.quotas = vec![1];
    let advice = advised(&survey);
    assert_eq!(advice.later.len(), 2);
    assert_eq!(advice.next.unwrap().plan.placements[0].node, 3);
}

#[test]
fn pending_pods_have_the_first_claim_on_room() {
    let web = pod("web", 900);
    let mut survey = fleet(&["m5.large"], &[("m5.large", &[(&web, 1)]), ("m5.large", &[(&web, 1)])]);
    assert_ne!(outcome(&survey), "nothing");
    survey.problem.pods.insert(0, Demand { shape: Arc::new(web), volumes: vec![] });
    survey.candidates.iter_mut().for_each(|it| it.pods = it.pods.start + 1..it.pods.end + 1);
    assert_eq!(outcome(&survey), "nothing");
}

#[test]
fn a_move_keeps_the_preferences_that_are_met_and_owes_no_others() {
    let apart = Weighted { weight: 100, term: term(label::HOSTNAME, "web") };
    let spreading = |key| TopologySpread { required: false, ..spread(key, "web") };
    for web in [
        PodShape { preferred_anti_affinity: vec![apart], ..pod("web", 100) },
        PodShape { spreads: vec![spreading(label::HOSTNAME)], ..pod("web", 100) },
        PodShape { spreads: vec![spreading(label::ZONE)], ..pod("web", 100) },
    ] {
        assert_eq!(outcome(&fleet(&["m5."], &[("m5.4xlarge", &[(&web, 9)])])), "[0] for [m5.large]");
        assert_eq!(outcome(&fleet(&["m5."], &[("m5.large", &[(&web, 1)][..]); 3])), "nothing");
    }
}

#[test]
fn a_pod_with_a_rule_that_is_not_understood_keeps_its_node() {
    let odd = PodShape { unsupported: Some("odd".into()), ..pod("odd", 100) };
    for goal in [Goal::Save, Goal::Replace, Goal::Vacate] {
        let advice = advised(&Survey { goal, ..fleet(&["m5."], &[("m5.4xlarge", &[(&odd, 1)])]) });
        assert!(advice.next.is_none() && matches!(advice.obstacles[&0], Obstacle::NoPlace { pod: 0, .. }));
    }
}

#[test]
fn a_launch_allows_no_type_that_would_spoil_the_saving() {
    let survey = fleet(&["m5."], &[("m5.2xlarge", &[(&pod("web", 100), 1)])]);
    let options = |survey| advised(&survey).next.unwrap().plan.launches.remove(0).instance_type_options;
    assert_eq!(options(survey.clone()), ["m5.large", "m5.xlarge"]);
    assert_eq!(options(with_tolls(survey, 0.2)), ["m5.large"]);
}

#[test]
fn the_cheaper_types_must_meet_min_values() {
    let mut survey = fleet(&["m5.", "g5.xlarge"], &[("m5.2xlarge", &[(&pod("web", 100), 1)])]);
    let mut families = Requirement::exists();
    families.min_values = Some(2);
    survey.problem.pools[0].requirements.add(FAMILY, families);
    assert_eq!(advised(&survey).obstacles[&0], Obstacle::MinValues { key: FAMILY.into() });
}

#[test]
fn a_pool_at_its_limit_can_still_shrink_a_node() {
    let mut survey = fleet(&["m5."], &[("m5.2xlarge", &[(&pod("web", 100), 1)])]);
    survey.problem.pools[0].headroom = [(resource::NODES.into(), 0), (resource::CPU.into(), 0)].into();
    assert_eq!(outcome(&survey), "[0] for [m5.large]");
}

#[test]
fn a_balanced_pool_must_gain_by_its_own_share() {
    let web = pod("web", 1100);
    let mut survey = fleet(&["m5."], &[("m5.large", &[(&web, 1)][..]); 3]);
    survey.quotas.push(100);
    survey.candidates[0].group = 1;
    // A third of the saving of $0.096/h is its own.
    for (own_toll, expected) in [(0.031, "[0, 1, 2] for [m5.xlarge]"), (0.033, "nothing")] {
        survey.candidates[0].own_toll = Price::from_dollars_per_hour(own_toll);
        assert_eq!(outcome(&survey), expected);
    }
}

#[test]
fn a_lone_spot_node_needs_the_gate_and_fifteen_cheaper_types() {
    let with_types = |count: usize, spot_to_spot| {
        let mut survey = Survey { spot_to_spot, ..fleet(&[], &[("m5.2xlarge", &[(&pod("web", 100), 1)])]) };
        let spot = |index: usize| {
            let mut known = instance_type(&format!("s{index:02}.large"), 2, 8, 0, 1.0);
            known.offerings.push(offering("a", CapacityType::Spot, 0.1 + index as f64 / 1000.0));
            known
        };
        survey.problem.pools = vec![pool("main", (0..count).map(spot).collect())];
        survey.candidates[0].spot = true;
        advised(&survey)
    };
    assert_eq!(with_types(20, false).obstacles[&0], Obstacle::SpotToSpot);
    assert_eq!(with_types(14, true).obstacles[&0], Obstacle::TooFewSpotTypes { found: 14, needed: 15 });
    let launch = with_types(20, true).next.unwrap().plan.launches.remove(0);
    assert_eq!(launch.instance_type_options.last().unwrap(), "s14.large");
    assert!(!launch.requirements.admits(label::CAPACITY_TYPE, Some("on-demand")));
}

#[test]
fn a_replacement_is_right_sized_and_passes_over_a_node_that_is_stuck() {
    let (web, huge) = (pod("web", 100), pod("huge", 15_000));
    let nodes =
        [("m5.4xlarge", &[(&huge, 1)][..]), ("m5.4xlarge", &[(&web, 2)]), ("m5.4xlarge", &[(&web, 2)])];
    let survey = Survey { goal: Goal::Replace, quotas: vec![1], ..fleet(&["m5.large"], &nodes) };
    assert_eq!(outcome(&survey), "[1] for [m5.large]");
}

#[test]
fn vacating_keeps_the_nodes_whose_pods_no_longer_fit() {
    let web = pod("web", 900);
    let mut survey = Survey { goal: Goal::Vacate, ..fleet(&["m5."], &[("m5.large", &[(&web, 1)][..]); 2]) };
    survey.problem.nodes.push(node("spare", "a", 1000, &[]));
    assert_eq!(outcome(&survey), "[0] for []");
}

#[test]
fn every_move_in_a_random_fleet_passes_the_checker() {
    let moves = std::cell::Cell::new(0);
    for_seeds(120, |seed| {
        let mut problem = random::problem(seed, Features { quotas: seed % 2 == 0, most_replicas: 4 });
        let (plan, pods) = (crate::solve(&problem).plan, std::mem::take(&mut problem.pods));
        let goal = [Goal::Save, Goal::Save, Goal::Replace, Goal::Vacate][seed as usize / 2 % 4];
        let quotas = vec![if goal == Goal::Vacate { 100 } else { 1 + seed as usize % 3 }];
        let whole = Problem { pods, ..problem.clone() };
        let mut survey = Survey { problem, goal, quotas, overlap: 0.02, ..Survey::default() };
        // The fleet that was bought for the pods, with every other one gone.
        for (index, launch) in plan.launches.iter().enumerate() {
            let mut node = kerf_check::outcomes(
                &whole,
                &whole.pools[launch.pool],
                &launch.requirements,
                &launch.labels,
                &format!("n{index}"),
            )
            .remove(0)
            .node;
            for shape in launch.pods.iter().step_by(2).map(|&pod| &whole.pods[pod].shape) {
                node.room -= &shape.requests;
            }
            let daemons = std::mem::replace(
                &mut node.pods,
                launch.pods.iter().step_by(2).map(|&pod| (whole.pods[pod].shape.clone(), 1)).collect(),
            );
            add(
                &mut survey,
                node,
                Candidate { price: launch.price, pool: Some(launch.pool), ..Candidate::default() },
            );
            survey.problem.nodes.last_mut().unwrap().pods.extend(daemons);
        }
        let advice = advise(&survey);
        moves.set(moves.get() + usize::from(advice.next.is_some()));
        audit(&survey, &advice)
    });
    assert!(moves.get() > 30, "only {} surveys found a move", moves.get());
}
