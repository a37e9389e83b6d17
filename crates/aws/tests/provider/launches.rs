use std::collections::BTreeSet;

use futures::executor::block_on;
use futures::future::{join_all, poll_immediate};
use jiff::SignedDuration;
use kerf_aws::Settings;
use kerf_aws::calls::{AwsApi, AwsError, DeleteLaunchTemplate};
use kerf_aws::catalog::Catalog;
use kerf_engine::{CloudRequest, LaunchOutcome, Size, Sizes};
use kerf_fake_aws::{AccountConfig, Shortage, ZONES};
use kerf_model::label::{CAPACITY_TYPE, INSTANCE_TYPE, ZONE};
use kerf_model::{CapacityType, Resources};
use serde_json::json;

use crate::world::*;

const ON_DEMAND: (&str, &[&str]) = (CAPACITY_TYPE, &["on-demand"]);

/// Where a new instance cannot be seen for ten seconds.
fn lagging() -> World {
    let config = AccountConfig { visibility_delay: SignedDuration::from_secs(10), ..account_config() };
    World::with(config, settings(), class(json!({}))).resolved()
}

fn is_available(world: &mut World, name: &str) -> bool {
    let types = world.resolve().instance_types;
    let mut offerings = types.get(name).unwrap().offerings.iter();
    offerings.any(|offering| offering.available && offering.capacity_type == CapacityType::OnDemand)
}

#[test]
fn a_launch_gives_the_cheapest_machine_and_it_can_join() {
    let world = lagging();
    let launched = world.launched(&claim("a", &[ON_DEMAND, (ZONE, &["us-east-1b"])]), 0);
    assert_eq!(world.machines(), [launched.provider_id.as_str()]);
    let keys = [
        INSTANCE_TYPE,
        ZONE,
        "topology.k8s.aws/zone-id",
        CAPACITY_TYPE,
        "karpenter.k8s.aws/instance-tenancy",
    ];
    assert_eq!(
        keys.map(|key| launched.labels[key].as_str()),
        ["m5.large", "us-east-1b", "use1-az2", "on-demand", "default"]
    );
    assert_eq!((launched.capacity.cpu_millis, launched.allocatable.cpu_millis), (2000, 1930));
    let profile = launched.annotations.get("karpenter.k8s.aws/instance-profile-name");
    assert_eq!(profile, world.class.status.instance_profile.as_ref());

    let account = world.line.account.lock();
    let machine = &account.machines()[0];
    assert_eq!(machine.instance.image_id, launched.image_id);
    assert_eq!(machine.node_name.as_ref().err().map(ToString::to_string), None);
}

#[test]
fn a_lost_answer_is_recovered_even_if_the_class_has_changed() {
    for loss in [timeout(), AwsError::service(500, "InternalError", "")] {
        let (mut world, claim) = (lagging(), claim("a", &[]));
        let old_hash = world.class.hash("");
        world.line.plan("create_fleet", [Fault::Lose(loss), throttled()]);
        world.launch(&claim, 0).unwrap_err();
        world.edit(json!({"tags": {"new": "tag"}}));
        assert_eq!(world.launch(&claim, 0).unwrap_err().reason, "RequestLimitExceeded");

        let launched = world.launched(&claim, 0);
        assert_eq!(world.machines(), [launched.provider_id.as_str()]);
        assert_eq!(launched.annotations["karpenter.k8s.aws/ec2nodeclass-hash"], old_hash);
    }
}

#[test]
fn a_restarted_provider_gets_the_first_answer_again() {
    let (mut world, claim) = (lagging(), claim("a", &[]));
    let first = world.launched(&claim, 0);
    world.restart();
    assert_eq!(world.launched(&claim, 0), first);
    assert_eq!(world.machines().len(), 1);
}

#[test]
fn a_changed_request_under_the_same_token_waits_for_the_first_instance() {
    let (mut world, claim) = (lagging(), claim("a", &[]));
    let first = world.launched(&claim, 0);
    world.restart();
    world.edit(json!({"detailedMonitoring": true}));
    world.resolve();
    assert!(matches!(world.launch(&claim, 0), Ok(LaunchOutcome::AlreadyAttempted)));

    world.wait(10);
    let found = world.launched(&claim, 0);
    assert_eq!(
        (found.provider_id, found.image_id, found.labels),
        (first.provider_id, first.image_id, first.labels)
    );
    assert_eq!(world.machines().len(), 1);
}

#[test]
fn an_adopted_instance_keeps_the_hash_and_profile_that_it_was_launched_with() {
    let (mut world, claim) = (World::ready(), claim("a", &[]));
    world.line.allow_all();
    let first = world.launched(&claim, 0);
    world.restart();
    world.line.account.lock().add_role("new");
    world.edit(json!({"role": "new"}));
    let resolved = world.resolve();
    let (hash, profile) = ("karpenter.k8s.aws/ec2nodeclass-hash", "karpenter.k8s.aws/instance-profile-name");
    assert_ne!(resolved.annotations[hash], first.annotations[hash]);
    assert_ne!(resolved.status.instance_profile.as_ref(), first.annotations.get(profile));

    let found = world.launched(&claim, 0);
    assert_eq!((found.provider_id, found.annotations), (first.provider_id, first.annotations));
}

#[test]
fn a_learned_number_of_pods_does_not_outlive_a_change_of_reserved_enis() {
    for (reserved_enis, learned, given) in [(1, 29, 20), (0, 20, 29)] {
        let settings = Settings { reserved_enis, ..settings() };
        let mut world = World::with(account_config(), settings, class(json!({}))).resolved();
        let resolved = world.resolve();
        let labels = &resolved.instance_types.get("m5.large").unwrap().labels;
        let size = Size {
            image: resolved.standard.images.for_type(labels).unwrap().to_string(),
            capacity: Resources::new(2000, 7 << 30, learned),
            allocatable: Resources::new(1900, 6 << 30, learned),
            since: START,
            seen: START,
            confirmed: true,
        };
        let record = Sizes([("m5.large".into(), size)].into()).annotation(&world.class).unwrap();
        world.class.metadata.annotations = Some([(Sizes::ANNOTATION.into(), record)].into());

        // Plans go by the lower figure, until new Nodes have shown the higher.
        let launched = world.launched(&claim("a", &[(INSTANCE_TYPE, &["m5.large"])]), 0);
        assert_eq!((launched.allocatable.cpu_millis, launched.allocatable.pods), (1900, 20));
        assert_eq!(world.booted_node().unwrap()["status"]["capacity"]["pods"], given.to_string());
    }
}

#[test]
fn an_instance_is_not_given_up_for_want_of_capacity_after_a_restart() {
    let (mut world, claim) = (World::ready(), claim("a", &[(ZONE, &["us-east-1a"])]));
    let first = world.launched(&claim, 0);
    world.restart();
    world.class.status.subnets.retain(|subnet| subnet.zone != "us-east-1a");
    assert_eq!(world.launched(&claim, 0).provider_id, first.provider_id);
}

#[test]
fn a_refused_call_is_never_a_certain_failure() {
    let (world, claim) = (World::ready(), claim("a", &[]));
    world.line.plan("create_launch_template", [denied("UnauthorizedOperation")]);
    assert_eq!(world.launch(&claim, 0).unwrap_err().reason, "Unauthorized");
    world.line.plan("create_fleet", [Fault::Refuse(AwsError::service(400, "InvalidAMIID.NotFound", ""))]);
    assert_eq!(world.launch(&claim, 0).unwrap_err().reason, "AMINotFound");
    world.launched(&claim, 0);
    assert_eq!(world.machines().len(), 1);
}

#[test]
fn two_asks_at_once_make_one_instance() {
    let (world, claim) = (World::ready(), claim("a", &[]));
    let asks = [0, 0].map(|attempt| world.provider.serve(world.launch_request(&claim, attempt), world.now()));
    assert!(block_on(join_all(asks)).iter().all(Result::is_ok));
    assert_eq!(world.machines().len(), 1);
}

#[test]
fn a_shortage_blocks_its_offerings_for_three_minutes() {
    let mut world = World::ready();
    world
        .line
        .account
        .lock()
        .set_shortages(vec![Shortage { instance_type: Some("m5.large".into()), ..Default::default() }]);
    let outcome = world.launch(&claim("a", &[ON_DEMAND, (INSTANCE_TYPE, &["m5.large"])]), 0);
    assert!(
        matches!(&outcome, Ok(LaunchOutcome::InsufficientCapacity(why)) if why.contains("InsufficientInstanceCapacity")),
        "{outcome:?}"
    );
    world.wait(170);
    assert!(!is_available(&mut world, "m5.large") && is_available(&mut world, "m5.xlarge"));
    assert_eq!(world.resolve().refresh_after.as_secs(), 10);
    world.wait(10);
    assert!(is_available(&mut world, "m5.large"));
}

#[test]
fn errors_beside_an_instance_block_too() {
    let mut world = World::ready();
    world
        .line
        .account
        .lock()
        .set_shortages(vec![Shortage { instance_type: Some("m5.large".into()), ..Default::default() }]);
    assert_eq!(world.launched(&claim("a", &[ON_DEMAND]), 0).labels[INSTANCE_TYPE], "m6g.xlarge");
    assert!(!is_available(&mut world, "m5.large"));
}

#[test]
fn metal_stands_in_only_once_the_other_types_are_sold_out() {
    let csv = "name,arch,vcpu,memory_mib,enis,ipv4_per_eni,price\n\
               m5.large,amd64,2,8192,3,10,0.1\n\
               m5.metal,amd64,96,393216,15,50,0.05\n";
    let config = AccountConfig::new("demo", Catalog::from_csv("test", csv).unwrap());
    let world = World::with(config, settings(), class(json!({}))).resolved();
    assert_eq!(world.launched(&claim("a", &[ON_DEMAND]), 0).labels[INSTANCE_TYPE], "m5.large");

    let shortage = Shortage { instance_type: Some("m5.large".into()), ..Default::default() };
    world.line.account.lock().set_shortages(vec![shortage]);
    // The solver gets the pods back first, since it may do better than metal.
    let outcome = world.launch(&claim("b", &[ON_DEMAND]), 0);
    assert!(matches!(outcome, Ok(LaunchOutcome::InsufficientCapacity(_))), "{outcome:?}");
    assert_eq!(world.launched(&claim("c", &[ON_DEMAND]), 0).labels[INSTANCE_TYPE], "m5.metal");
}

#[test]
fn without_spot_the_next_attempt_goes_on_demand() {
    let (world, claim) = (World::ready(), claim("a", &[(INSTANCE_TYPE, &["m5.large"])]));
    world
        .line
        .account
        .lock()
        .set_shortages(vec![Shortage { capacity_type: Some(CapacityType::Spot), ..Default::default() }]);
    for _ in 0..2 {
        assert!(matches!(world.launch(&claim, 0), Ok(LaunchOutcome::Failed(_))));
    }
    assert_eq!(world.launched(&claim, 1).labels[CAPACITY_TYPE], "on-demand");
    assert_eq!(world.machines().len(), 1);
}

#[test]
fn a_full_subnet_gives_way_to_its_neighbour() {
    let mut world = World::new(json!({"subnetSelectorTerms": [{"tags": {"small": "*"}}]}));
    let ids = [2, 1].map(|free| {
        world.line.account.lock().add_subnet(ZONES[0], free, [("small".into(), "1".into())].into())
    });
    world = world.resolved();
    let mut outcomes = Vec::new();
    for (name, attempt) in [("a", 0), ("b", 0), ("c", 0), ("d", 0), ("d", 1)] {
        outcomes.push(match world.launch(&claim(name, &[ON_DEMAND]), attempt).unwrap() {
            LaunchOutcome::Launched(_) => "launched",
            LaunchOutcome::Failed(_) => "failed",
            LaunchOutcome::InsufficientCapacity(_) => "full",
            LaunchOutcome::AlreadyAttempted => "repeated",
        });
    }
    assert_eq!(outcomes, ["launched", "launched", "launched", "failed", "full"]);
    let used: Vec<_> = world
        .line
        .account
        .lock()
        .machines()
        .iter()
        .map(|machine| machine.instance.subnet_id.clone().unwrap())
        .collect();
    assert_eq!(used, [0, 1, 0].map(|index| ids[index].clone()));
}

#[test]
fn a_batch_creates_each_template_once_and_spreads_over_subnets() {
    let mut world = World::new(json!({"subnetSelectorTerms": [{"tags": {"pair": "*"}}]}));
    for _ in 0..2 {
        world.line.account.lock().add_subnet(ZONES[0], 1000, [("pair".into(), "1".into())].into());
    }
    world = world.resolved();
    let requests = (0..10).map(|index| world.launch_request(&claim(&format!("c{index}"), &[ON_DEMAND]), 0));
    block_on(join_all(requests.map(|request| world.provider.serve(request, world.now()))));
    assert_eq!(world.line.take_calls().iter().filter(|&&call| call == "create_launch_template").count(), 3);
    let subnets: BTreeSet<_> = world
        .line
        .account
        .lock()
        .machines()
        .iter()
        .map(|machine| machine.instance.subnet_id.clone())
        .collect();
    assert_eq!((world.machines().len(), subnets.len()), (10, 2));
}

#[test]
fn a_template_deleted_by_somebody_else_is_made_again() {
    let world = World::ready();
    world.launched(&claim("a", &[]), 0);
    for name in world.templates() {
        let request = DeleteLaunchTemplate { launch_template_name: Some(name), launch_template_id: None };
        block_on(world.line.account.delete_launch_template(request)).unwrap();
    }
    world.launched(&claim("b", &[]), 0);
    assert_eq!(world.machines().len(), 2);
}

#[test]
fn idle_templates_are_deleted_also_after_a_restart() {
    let mut world = World::ready();
    world.launched(&claim("a", &[]), 0);
    let templates = world.templates();
    world.restart();
    world.serve(CloudRequest::Tidy).unwrap();
    assert_eq!(world.templates(), templates);
    world.wait(60);
    world.serve(CloudRequest::Tidy).unwrap();
    assert_eq!(world.templates(), [""; 0]);
}

#[test]
fn a_slow_launch_keeps_its_templates() {
    let world = World::ready();
    let request = world.launch_request(&claim("a", &[(INSTANCE_TYPE, &["m5.large"])]), 0);
    let mut launch = std::pin::pin!(world.provider.serve(request, world.now()));
    while !world.line.take_calls().contains(&"create_fleet") {
        assert!(block_on(poll_immediate(&mut launch)).is_none());
    }
    world.wait(120);
    world.serve(CloudRequest::Tidy).unwrap();
    assert_eq!(world.templates().len(), 1);
    block_on(launch).unwrap();
    assert_eq!(world.machines().len(), 1);
}
