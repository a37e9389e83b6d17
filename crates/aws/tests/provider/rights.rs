use futures::executor::block_on;
use kerf_aws::names::tag;
use kerf_aws::{Provider, Settings};
use kerf_engine::{CloudRequest, LaunchOutcome};
use kerf_fake_aws::Policy;
use kerf_model::label::CAPACITY_TYPE;
use serde_json::{Value, json};

use crate::world::*;

fn deny(line: &Line, actions: &[&str]) {
    deny_if(line, actions, json!({}));
}

fn deny_if(line: &Line, actions: &[&str], condition: Value) {
    let statements = json!([
        {"Effect": "Allow", "Action": "*", "Resource": "*"},
        {"Effect": "Deny", "Action": actions, "Resource": "*", "Condition": condition},
    ]);
    let policy = json!({"Version": "2012-10-17", "Statement": statements}).to_string();
    line.account.lock().set_policy(Some(Policy::parse(&policy, "demo").unwrap()));
}

/// What the class's condition says, which its events repeat.
fn complaint(world: &mut World) -> Option<String> {
    let resolved = world.resolve();
    let condition = resolved.status.conditions.get("AccessGranted")?;
    assert!(resolved.errors.iter().any(|error| error.reason == condition.reason));
    Some(condition.message.clone())
}

#[test]
fn a_right_that_is_withdrawn_shows_on_the_class_until_it_is_back() {
    let mut world = World::ready();
    deny(&world.line, &["pricing:GetProducts", "ec2:DescribeSubnets"]);
    world.wait(12 * 3600);
    world.serve(CloudRequest::Tidy).unwrap_err();
    let message = complaint(&mut world).unwrap();
    assert!(message.starts_with("AWS denies kerf ec2:DescribeSubnets, pricing:GetProducts;"), "{message}");
    world.launched(&claim("a", &[]), 0);

    world.line.allow_all();
    world.wait(300);
    world.serve(CloudRequest::Tidy).unwrap();
    assert_eq!(complaint(&mut world), None);
}

#[test]
fn a_launch_that_is_denied_inside_its_fleet_names_the_rights() {
    let mut world = World::ready();
    deny(&world.line, &["iam:PassRole"]);
    let Ok(LaunchOutcome::Failed(error)) = world.launch(&claim("a", &[]), 0) else { panic!() };
    assert!(error.reason == "Unauthorized" && error.message.ends_with("iam:PassRole"), "{error:?}");
    assert!(complaint(&mut world).unwrap().contains("iam:PassRole"));
}

#[test]
fn a_policy_that_refuses_a_tag_of_the_instance_fails_validation() {
    for call in ["CreateFleet", "RunInstances"] {
        for key in [tag::NODE_CLAIM, tag::NODE_CLASS_HASH] {
            let (mut world, action) = (World::ready(), format!("ec2:{call}"));
            let sets_key = json!({"ForAnyValue:StringEquals": {"aws:TagKeys": key}});
            deny_if(&world.line, &[action.as_str()], sets_key);
            let outcome = world.launch(&claim("a", &[]), 0);
            assert!(matches!(outcome, Err(_) | Ok(LaunchOutcome::Failed(_))), "{call} {key}: {outcome:?}");

            world.wait(1800);
            world.resolve();
            assert_eq!(
                world.condition("ValidationSucceeded"),
                format!("False {call}AuthCheckFailed"),
                "{key}"
            );
        }
    }
}

#[test]
fn a_missing_role_for_spot_is_named_with_its_fix_until_spot_works() {
    let (mut world, first) = (World::ready(), claim("a", &[]));
    world.line.account.lock().lacks_spot_role = true;
    let Ok(LaunchOutcome::Failed(error)) = world.launch(&first, 0) else { panic!() };
    assert!(error.reason == "SpotSLRCreationFailed" && error.message.contains("create-service-linked-role"));
    assert_eq!(world.launched(&first, 1).labels[CAPACITY_TYPE], "on-demand");
    assert!(complaint(&mut world).unwrap().contains("create-service-linked-role"));

    world.line.account.lock().lacks_spot_role = false;
    world.wait(180);
    assert_eq!(world.launched(&claim("b", &[]), 0).labels[CAPACITY_TYPE], "spot");
    assert_eq!(complaint(&mut world), None);
}

#[test]
fn a_controller_that_starts_without_its_rights_can_terminate_and_recovers() {
    for action in ["ec2:DescribeInstanceTypes", "ec2:DescribeInstanceTypeOfferings", "eks:DescribeCluster"] {
        let mut world = World::ready();
        let provider_id = world.launched(&claim("a", &[]), 0).provider_id;
        deny(&world.line, &[action]);
        let patient = Settings { outlast_denials: true, ..settings() };
        world.provider = block_on(Provider::start(world.line.clone(), patient, START)).unwrap();
        assert!(complaint(&mut world).unwrap().contains(action));
        let resolved = world.resolve();
        assert_eq!(resolved.standard.lists_every_offering, !resolved.instance_types.types.is_empty());
        world.launch(&claim("b", &[]), 0).unwrap_err();
        world.serve(CloudRequest::Terminate { provider_id }).unwrap();

        world.line.allow_all();
        world.wait(300);
        world.serve(CloudRequest::Tidy).unwrap();
        assert_eq!(complaint(&mut world), None, "{action}");
        world.launched(&claim("b", &[]), 0);
    }
}
