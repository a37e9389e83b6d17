//! Placement groups, zonal shifts, and subnets that are short of addresses.

use jiff::SignedDuration;
use kerf_api::NodeClaim;
use kerf_aws::Settings;
use kerf_aws::calls::PlacementGroup;
use kerf_aws::names::label::{PARTITION, PLACEMENT_GROUP_ID};
use kerf_engine::DriftTest;
use kerf_engine::{CloudAnswer, CloudRequest, InstanceState, LaunchOutcome};
use kerf_fake_aws::{AccountConfig, Shortage};
use kerf_model::label::{CAPACITY_TYPE, ZONE};
use serde_json::json;

use crate::world::*;

const IN_A: (&str, &[&str]) = (ZONE, &["us-east-1a"]);
const ON_DEMAND: (&str, &[&str]) = (CAPACITY_TYPE, &["on-demand"]);

fn in_group(config: AccountConfig, strategy: &str) -> World {
    let world = World::with(config, settings(), class(json!({"placementGroupSelector": {"name": "ours"}})));
    world.line.account.lock().add_placement_group(PlacementGroup {
        group_id: "pg-1".into(),
        group_name: "ours".into(),
        strategy: strategy.into(),
        partition_count: (strategy == "partition").then_some(3),
        ..Default::default()
    });
    world.resolved()
}

fn group_rule(world: &mut World) -> Option<DriftTest> {
    world.resolve().standard.drift_rules.into_iter().find(|rule| rule.reason == "PlacementGroupDrift")?.test
}

fn open_zones(world: &mut World) -> Vec<String> {
    let types = world.resolve().instance_types;
    let offerings = types.types.iter().flat_map(|one| &one.offerings).filter(|one| one.available);
    Vec::from_iter(std::collections::BTreeSet::from_iter(offerings.map(|one| one.zone.to_string())))
}

#[test]
fn a_group_is_kept_through_a_failed_lookup_and_a_missing_one_drifts_nothing() {
    let mut world = in_group(account_config(), "cluster");
    assert_eq!(group_rule(&mut world), Some(DriftTest::Label(PLACEMENT_GROUP_ID, Some("pg-1".into()))));
    world.wait(60);
    world.line.plan("describe_placement_groups", [throttled()]);
    assert_eq!((group_rule(&mut world), world.condition("Ready").as_str()), (None, "True Ready"));
    assert_eq!(world.launched(&claim("a", &[]), 0).labels[PLACEMENT_GROUP_ID], "pg-1");

    world.restart();
    world.line.plan("describe_placement_groups", [throttled()]);
    assert_eq!(world.launch(&claim("b", &[]), 0).unwrap_err().reason, "PlacementGroupResolutionFailed");
    world.wait(10);
    world.launched(&claim("b", &[]), 0);
    let account = world.line.account.clone();
    assert!(account.lock().machines().iter().all(|one| one.instance.placement.group_id.is_some()));

    world.edit(json!({"placementGroupSelector": {"id": "pg-2"}}));
    assert_eq!(group_rule(&mut world), None);
    assert_eq!(world.condition("PlacementGroupReady"), "False PlacementGroupNotFound");
    world.edit(json!({}));
    assert_eq!(group_rule(&mut world), Some(DriftTest::Label(PLACEMENT_GROUP_ID, None)));
}

#[test]
fn a_partition_is_the_claims_choice_or_else_ec2s() {
    let config = AccountConfig { visibility_delay: SignedDuration::from_secs(10), ..account_config() };
    let world = in_group(config, "partition");
    assert_eq!(world.launched(&claim("a", &[IN_A, (PARTITION, &["3", "1"])]), 0).labels[PARTITION], "1");

    let free = claim("b", &[IN_A]);
    assert_eq!(world.launch(&free, 0).unwrap_err().reason, "PlacementPending");
    world.wait(10);
    world.line.take_calls();
    assert_eq!(world.launched(&free, 0).labels[PARTITION], "2");
    assert_eq!((world.line.take_calls(), world.machines().len()), (vec!["describe_instances"], 2));
}

#[test]
fn a_shortage_in_one_partition_blocks_no_other_place() {
    let mut world = in_group(account_config(), "partition");
    let wanted = claim("a", &[ON_DEMAND, (PARTITION, &["1", "2"])]);
    world.line.account.lock().set_shortages(vec![Shortage::default()]);
    assert!(matches!(world.launch(&wanted, 0), Ok(LaunchOutcome::Failed(_))));
    world.line.account.lock().set_shortages(Vec::new());
    assert_eq!(world.launched(&wanted, 1).labels[PARTITION], "2");

    world.edit(json!({}));
    world.resolved().launched(&claim("b", &[ON_DEMAND]), 0);
}

#[test]
fn a_full_spread_group_closes_its_zone_to_every_type() {
    let mut world = in_group(account_config(), "spread");
    for number in 0..7 {
        world.launched(&claim(&format!("c{number}"), &[IN_A]), 0);
    }
    let eighth = world.launch(&claim("eighth", &[IN_A]), 0);
    assert!(matches!(eighth, Ok(LaunchOutcome::InsufficientCapacity(_))), "{eighth:?}");
    assert_eq!(open_zones(&mut world), ["us-east-1b", "us-east-1c"]);
}

fn following_shifts() -> World {
    World::with(account_config(), Settings { zonal_shift: true, ..settings() }, class(json!({}))).resolved()
}

#[test]
fn a_shifted_zone_gets_no_launch_and_no_call_until_the_shift_ends() {
    let mut world = following_shifts();
    let [inside, outside] =
        [("a", "us-east-1a"), ("b", "us-east-1b")].map(|(name, zone)| CloudRequest::Terminate {
            provider_id: world.launched(&claim(name, &[(ZONE, &[zone])]), 0).provider_id,
        });
    world.line.account.lock().shift_zone("use1-az1", START + SignedDuration::from_mins(10), START);
    world.wait(30);
    assert_eq!(open_zones(&mut world), ["us-east-1b", "us-east-1c"]);
    assert_eq!(world.resolve().shifted_zones.first().unwrap()[ZONE], "us-east-1a");
    world.line.take_calls();
    assert_eq!(world.serve(inside.clone()).unwrap_err().reason, "ZonalShiftActive");
    assert_eq!(world.line.take_calls(), [""; 0]);
    let answers = world.serve(CloudRequest::Batch(vec![inside.clone(), outside]));
    let Ok(CloudAnswer::Batch(answers)) = answers else { panic!("{answers:?}") };
    assert!(matches!(answers[..], [Some(Err(_)), Some(Ok(CloudAnswer::State(InstanceState::Terminating)))]));

    world.restart();
    assert_eq!(world.serve(inside.clone()).unwrap_err().reason, "ZonalShiftActive");

    // The shift stands while AWS cannot be asked, but not beyond its own end.
    world.line.plan("get_managed_resource", [throttled(), throttled()]);
    world.wait(300);
    assert_eq!(open_zones(&mut world).len(), 2);
    world.wait(300);
    assert_eq!(open_zones(&mut world).len(), 3);
    world.serve(inside).unwrap();
}

#[test]
fn a_cluster_without_zonal_shift_is_told_so_and_launches_on() {
    let mut world = following_shifts();
    world.line.account.lock().lacks_zonal_shift = true;
    world.wait(30);
    assert!(world.resolve().errors[0].message.contains("enable zonal shift on the EKS cluster"));
    world.launched(&claim("a", &[]), 0);
}

#[test]
fn a_subnet_that_cannot_hold_the_pods_is_the_last_resort() {
    let mut world = World::ready();
    for subnet in &world.class.status.subnets {
        let free = if subnet.zone == "us-east-1c" { 30 } else { 10 };
        world.line.account.lock().set_free_addresses(&subnet.id, free).unwrap();
    }
    world.wait(60);
    world.resolve();
    let zone = |mut claim: NodeClaim| {
        claim.spec.resources.requests = serde_json::from_value(json!({"pods": "20"})).unwrap();
        world.launched(&claim, 0).labels[ZONE].clone()
    };
    assert_eq!(zone(claim("pinned", &[ON_DEMAND, (ZONE, &["us-east-1b"])])), "us-east-1b");
    assert_eq!(zone(claim("first", &[ON_DEMAND])), "us-east-1c");
    // Now none has room, so EC2 chooses among all.
    assert_ne!(zone(claim("second", &[ON_DEMAND])), "us-east-1c");
}
