//! The rules between a pod and its node: labels, taints, DaemonSets, ports, volumes and room.

use std::sync::Arc;

use kerf_model::plan::{Pool, Problem};
use kerf_model::{HostPort, Operator, PodShape, Protocol, Requirement, Taint, TaintEffect, Weighted, label};

use super::fixture::*;
use crate::{Blocker, Refusal};

fn placements(problem: &Problem) -> Vec<usize> {
    solved(problem).plan.placements.iter().map(|placement| placement.node).collect()
}

#[test]
fn a_daemon_set_is_charged_only_to_the_types_that_it_runs_on() {
    let daemon = |cpu_millis, operator, cpus| {
        let term = node_term([(CPUS, Requirement::new(operator, [cpus]).unwrap())].into_iter().collect());
        Arc::new(PodShape { node_terms: vec![term], ..pod("daemon", cpu_millis) })
    };
    let buy = |cpu_millis| {
        let daemons = vec![daemon(200, Operator::Lt, "5"), daemon(2000, Operator::Gt, "4")];
        let problem = Problem { daemons, ..problem(&["m5"], &[(&pod("web", cpu_millis), 1)]) };
        described(&problem, |launch| format!("{} {}", launch.instance_type, launch.requests.cpu_millis))
    };
    assert_eq!([buy(1500), buy(6500)], [["m5.large 1700"], ["m5.4xlarge 8500"]]);
}

#[test]
fn a_daemon_set_of_one_zone_keeps_a_tight_claim_out_of_it() {
    let mut problem = problem(&["m5.large"], &[(&pod("web", 1800), 1)]);
    problem.daemons.push(Arc::new(selecting(pod("daemon", 500), label::ZONE, "a")));
    assert_eq!(required(&problem, label::ZONE), ["NotIn [a]"]);
}

#[test]
fn a_host_port_is_used_once_on_a_node_by_pods_and_daemons_alike() {
    let host_ports = vec![HostPort { port: 80, protocol: Protocol::Tcp, ip: None }];
    let listener = PodShape { host_ports, ..pod("web", 100) };
    let mut problem = problem(&["c5.large", "m5.large"], &[(&listener, 2)]);
    problem.daemons.push(Arc::new(selecting(listener.clone(), FAMILY, "c5")));
    assert_eq!(bought(&problem), ["m5.large x1", "m5.large x1"]);
    problem.daemons.push(Arc::new(listener));
    assert_eq!(bought(&problem), ["HostPortTaken x2"]);
}

#[test]
fn a_custom_label_gets_the_value_that_the_pod_asks_for() {
    let team = |name| selecting(pod("web", 100), "team", name);
    let mut problem = problem(&["m5"], &[(&team("red"), 1), (&team("blue"), 1), (&pod("any", 100), 1)]);
    assert_eq!(
        reason(&problem),
        "NodePool main does not set team, and the pod needs In [red]; allow that in the pool, or change the pod's node selection"
    );
    problem.pools[0].requirements.add("team", Requirement::exists());
    assert_eq!(described(&problem, |launch| launch.labels["team"].to_string()), ["blue", "red"]);
}

#[test]
fn a_slip_is_named_and_a_real_word_that_the_pool_forbids_is_not() {
    let meant = |key: &str, value: &str| {
        let mut problem = problem(&["c5", "m5"], &[(&selecting(pod("web", 100), key, value), 1)]);
        problem.pools[0].requirements.add(FAMILY, Requirement::one_of(["m5"]));
        Some(reason(&problem).split_once("(did you mean ")?.1.split_once("?)")?.0.to_owned())
    };
    assert_eq!(meant(label::INSTANCE_TYPE, "m5.lrage").as_deref(), Some("m5.large"));
    assert_eq!(meant("karpenter.sh/instance-family", "m5").as_deref(), Some(FAMILY));
    assert_eq!(meant(label::INSTANCE_TYPE, "c5.large"), None);
    assert_eq!(meant(CPUS, "4000"), None);
}

#[test]
fn the_pool_that_has_what_was_meant_is_the_nearest() {
    let mut problem = problem(&["m5"], &[(&selecting(pod("web", 100), "team", "paymnets"), 1)]);
    let team = |name: &str| Pool {
        name: name.into(),
        labels: label::from_pairs([("team", name)]),
        ..problem.pools[0].clone()
    };
    problem.pools = vec![team("search"), team("payments")];
    assert!(reason(&problem).starts_with("NodePool payments offers only team [payments]"));
}

#[test]
fn each_of_many_teams_gets_its_own_label() {
    let shapes: Vec<_> =
        (0..20).map(|team| selecting(pod("web", 100), "team", &format!("t{team}"))).collect();
    let mut problem = problem(&["m5.large"], &shapes.iter().map(|shape| (shape, 2)).collect::<Vec<_>>());
    problem.pools[0].requirements.add("team", Requirement::exists());
    assert_eq!(bought(&problem), ["m5.large x2"; 20]);
}

#[test]
fn a_choice_is_required_only_when_a_pod_needs_it() {
    assert_eq!(required(&problem(&["m5"], &[(&pod("web", 100), 1)]), TENANCY), ["open"]);
    let dedicated = selecting(pod("web", 100), TENANCY, "dedicated");
    assert_eq!(required(&problem(&["m5"], &[(&dedicated, 1)]), TENANCY), ["In [dedicated]"]);
}

#[test]
fn an_old_label_key_selects_by_the_new_one() {
    let arm = selecting(pod("web", 100), "beta.kubernetes.io/arch", "arm64");
    assert_eq!(bought(&problem(&["m"], &[(&arm, 1)])), ["m6g.xlarge x1"]);
}

#[test]
fn no_node_is_bought_for_a_pod_that_names_one() {
    let named = selecting(pod("web", 100), label::HOSTNAME, "old");
    let mut problem = problem(&["m5"], &[(&named, 1)]);
    assert_eq!(bought(&problem), ["IncompatibleRequirements x1"]);
    problem.nodes = vec![node("other", "a", 500, &[]), node("old", "a", 500, &[])];
    assert_eq!(placements(&problem), [1]);
}

#[test]
fn required_terms_are_tried_in_order() {
    let node_terms = ["z", "c", "a"].map(|zone| node_term(one_of(label::ZONE, &[zone]))).into();
    assert_eq!(
        required(&problem(&["m5"], &[(&PodShape { node_terms, ..pod("web", 100) }, 1)]), label::ZONE),
        ["In [c]"]
    );
}

#[test]
fn the_heaviest_preference_that_can_be_met_is_followed_unless_ignored() {
    let prefer = |(weight, zone)| Weighted { weight, term: node_term(one_of(label::ZONE, &[zone])) };
    let preferred_node_terms = [(1, "a"), (90, "z"), (50, "b")].map(prefer).into();
    let mut problem = problem(&["m5"], &[(&PodShape { preferred_node_terms, ..pod("web", 100) }, 1)]);
    assert_eq!(required(&problem, label::ZONE), ["In [b]"]);
    problem.policy.ignore_preferences = true;
    assert_eq!(required(&problem, label::ZONE), ["open"]);
}

#[test]
fn a_soft_taint_makes_a_pool_the_last_resort() {
    let tainted =
        |effect| Pool { taints: vec![Taint::new("batch", "", effect)], ..pool("cheap", types(&["c5"])) };
    let mut problem = problem(&["r5"], &[(&pod("web", 100), 1)]);
    problem.pools.insert(0, tainted(TaintEffect::PreferNoSchedule));
    assert_eq!(bought(&problem), ["r5.large x1"]);
    problem.pools.pop();
    assert_eq!(bought(&problem), ["c5.large x1"]);
    problem.pools[0] = tainted(TaintEffect::NoSchedule);
    assert_eq!(bought(&problem), ["UntoleratedTaint x1"]);
}

#[test]
fn volumes_pin_the_zone_and_count_against_a_known_attach_limit() {
    let mut problem = problem(&["m5.large"], &[(&pod("db", 100), 3)]);
    for (index, pod) in problem.pods.iter_mut().enumerate() {
        pod.volumes.push(volume(&format!("data-{index}"), &["b"]));
    }
    assert_eq!(required(&problem, label::ZONE), ["In [b]"]);
    problem.known_attach_limits.insert("m5.large".into(), [(EBS.into(), 2)].into());
    assert_eq!(required(&problem, label::ZONE), ["In [b]", "In [b]"]);
    problem.pools[0].requirements = one_of(label::ZONE, &["a"]);
    assert_eq!(bought(&problem), ["VolumeUnreachable x1"; 3]);
}

#[test]
fn each_pod_is_told_of_its_own_unreachable_volume_in_every_pool() {
    let mut problem = problem(&["m5.large"], &[(&pod("db", 2500), 3)]);
    for (index, pod) in problem.pods.iter_mut().enumerate() {
        pod.volumes =
            vec![volume(&format!("logs-{index}"), &["a", "b"]), volume(&format!("data-{index}"), &["b"])];
    }
    // The nearest pool is blocked by something else, and each of the others by another volume.
    for zone in ["a", "c"] {
        problem.pools.push(Pool { requirements: one_of(label::ZONE, &[zone]), ..pool(zone, types(&["m5"])) });
    }
    let solution = solved(&problem);
    assert_eq!(solution.refused.len(), 3);
    for (index, refused) in solution.refused.iter().enumerate() {
        let Refusal::Blocked(pools) = &refused.refusal else { panic!("no pool is named") };
        let own = |name| Blocker::Volume { claim: format!("{name}-{index}").into() };
        assert_eq!((&refused.pods[..], refused.refusal.code()), (&[index][..], "NoInstanceTypeFits"));
        assert_eq!([&pools[1].blocker, &pools[2].blocker], [&own("data"), &own("logs")]);
    }
}

#[test]
fn daemons_that_fit_no_type_are_blamed_and_not_the_pod() {
    let beside = |daemon: PodShape, cpu_millis| {
        let problem = problem(&["m5.large"], &[(&pod("web", cpu_millis), 1)]);
        let problem = Problem { daemons: vec![daemon.into()], ..problem };
        assert_eq!(bought(&problem), ["NoInstanceTypeFits x1"]);
        reason(&problem)
    };
    let mut fuse = pod("fuse", 0);
    fuse.requests.set("example.com/fuse", 1);
    assert_eq!(
        beside(fuse, 100),
        "NodePool main runs DaemonSets that request 1 more of example.com/fuse than a node for the pod has; allow a \
         type with more, lower their requests or keep them off the pool"
    );
    assert_eq!(
        beside(pod("agent", 2000), 100),
        "NodePool main runs DaemonSets that request 70m more of cpu than a node for the pod has, and the pod requests \
         100m; allow a type with more, lower their requests or keep them off the pool"
    );
}

#[test]
fn a_volume_that_is_attached_already_takes_no_further_slot() {
    let mut problem = problem(&["m5"], &[(&pod("db", 100), 2)]);
    problem.pods[0].volumes.push(volume("other", &[]));
    problem.pods[1].volumes.push(volume("shared", &[]));
    problem.nodes.push(node("old", "a", 1000, &[]));
    problem.nodes[0].attach_limits.insert(EBS.into(), 1);
    problem.nodes[0].attached.insert(EBS.into(), ["shared".into()].into());
    assert_eq!(solved(&problem).plan.launches[0].pods, [0]);
    problem.pods.remove(0);
    assert_eq!(solved(&problem).plan.launches, []);
}

#[test]
fn existing_room_goes_first_to_pods_for_which_nothing_can_be_bought() {
    let mut problem =
        problem(&["m6g"], &[(&pod("any", 1000), 1), (&selecting(pod("x86", 600), label::ARCH, "amd64"), 1)]);
    problem.nodes.push(node("old", "a", 1000, &[]));
    assert_eq!(bought(&problem), ["m6g.xlarge x1"]);
}

#[test]
fn nodes_get_the_pods_that_they_were_bought_for() {
    let (large, medium, small) = (pod("large", 500), pod("medium", 400), pod("small", 300));
    let mut problem = problem(&["m5"], &[(&large, 2), (&medium, 1), (&small, 2)]);
    problem.nodes = vec![node("first", "a", 1000, &[]), node("second", "a", 1000, &[])];
    problem.nodes[0].planned = vec![(medium.digest(), 1), (small.digest(), 2)];
    problem.nodes[1].planned = vec![(large.digest(), 2), (pod("gone", 100).digest(), 3)];
    assert_eq!(placements(&problem), [1, 1, 0, 0, 0]);
}

#[test]
fn a_pool_that_the_pod_selects_but_does_not_tolerate_is_the_nearest() {
    let mut problem = problem(&["m5"], &[(&selecting(pod("job", 100), label::NODE_POOL, "batch"), 1)]);
    let taints = vec![Taint::new("dedicated", "batch", TaintEffect::NoSchedule)];
    problem.pools.push(Pool { taints, ..pool("batch", types(&["m5"])) });
    assert_eq!(
        reason(&problem),
        "NodePool batch has the taint dedicated=batch:NoSchedule; add a toleration to the pod"
    );
}

#[test]
fn a_label_that_no_node_gets_is_left_off_the_claim() {
    // The API server refuses a claim that names this key, and with it the node of every pod on it.
    let legacy = "karpenter.sh/provisioner-name";
    let does_not_exist = Requirement::new(Operator::DoesNotExist, None::<&str>).unwrap();
    let absent = [legacy, RESERVATION].map(|key| (key, does_not_exist.clone()));
    let shy = PodShape { node_terms: vec![node_term(absent.into_iter().collect())], ..pod("web", 100) };
    let problem = problem(&["m5"], &[(&shy, 1)]);
    assert_eq!(required(&problem, legacy), ["open"]);
    assert_eq!(required(&problem, RESERVATION), ["DoesNotExist"]);
}
