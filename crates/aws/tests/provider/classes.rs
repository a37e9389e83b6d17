use std::sync::Arc;

use futures::executor::block_on;
use kerf_aws::Settings;
use kerf_aws::calls::*;
use kerf_engine::CloudRequest;
use kerf_fake_aws::{ACCOUNT_ID, ZONES};
use serde_json::json;

use crate::world::*;

/// Each profile's name and role.
fn profiles(world: &World) -> Vec<(String, String)> {
    let listed =
        block_on(world.line.account.list_instance_profiles(ListInstanceProfiles::default())).unwrap();
    listed
        .items
        .into_iter()
        .map(|profile| (profile.instance_profile_name, profile.role_names.concat()))
        .collect()
}

fn add_profile(world: &World, name: &str, path: &str) {
    world.line.allow_all();
    let (account, instance_profile_name) = (&world.line.account, name.to_owned());
    let profile = CreateInstanceProfile {
        instance_profile_name: name.into(),
        path: Some(path.into()),
        ..Default::default()
    };
    block_on(account.create_instance_profile(profile)).unwrap();
    let role_name = "KarpenterNodeRole-demo".into();
    block_on(
        account.add_role_to_instance_profile(AddRoleToInstanceProfile { instance_profile_name, role_name }),
    )
    .unwrap();
}

fn release(world: &World) {
    world.serve(CloudRequest::ReleaseClass(world.class.clone().into())).unwrap();
}

#[test]
fn the_getting_started_class_is_ready_after_one_request() {
    let mut world = World::new(json!({}));
    let resolved = world.resolve();
    assert_eq!((world.condition("Ready").as_str(), resolved.errors), ("True Ready", vec![]));
    let status = &world.class.status;
    assert_eq!((status.subnets.len(), status.security_groups.len(), status.amis.len()), (3, 1, 5));
    assert_eq!(
        profiles(&world),
        [(status.instance_profile.clone().unwrap(), "KarpenterNodeRole-demo".into())]
    );
    assert_eq!(resolved.annotations["karpenter.k8s.aws/ec2nodeclass-hash"], world.class.hash(""));
    assert_eq!(world.machines(), [""; 0]);
}

#[test]
fn asking_again_costs_no_call_and_changes_nothing() {
    let mut world = World::new(json!({}));
    let first = world.resolve();
    world.class.metadata.annotations = Some(first.annotations.clone());
    world.line.take_calls();
    world.wait(20);
    let second = world.resolve();
    assert_eq!((world.line.take_calls(), second.refresh_after.as_secs()), (vec![], 40));

    world.wait(12 * 3600 - 20);
    world.resolve();
    world.serve(CloudRequest::Tidy).unwrap();
    let refreshed = world.resolve();
    assert!(world.line.take_calls().contains(&"get_products"));
    assert!(Arc::ptr_eq(&first.instance_types, &refreshed.instance_types));
    assert_eq!(first.status, refreshed.status);
}

#[test]
fn a_failed_page_never_shortens_the_status() {
    let mut world = World::new(json!({"subnetSelectorTerms": [{"tags": {"many": "*"}}]}));
    for _ in 0..501 {
        world.line.account.lock().add_subnet(ZONES[0], 10, [("many".into(), "1".into())].into());
    }
    let before = world.resolve().status;
    assert_eq!(before.subnets.len(), 501);
    world.wait(60);
    world.line.plan("describe_subnets", [Fault::None, throttled()]);
    let after = world.resolve();
    assert_eq!((after.status, after.errors[0].reason.as_str()), (before, "SubnetResolutionFailed"));
    assert_eq!(after.refresh_after.as_secs(), 10);
}

#[test]
fn one_failed_variant_of_an_alias_keeps_all_images() {
    let mut world = World::ready();
    let before = world.class.status.clone();
    world.restart();
    world.line.plan("get_parameter", [Fault::None, throttled()]);
    let after = world.resolve();
    assert_eq!((after.status, after.errors[0].reason.as_str()), (before, "AMIResolutionFailed"));
}

#[test]
fn a_variant_that_was_never_published_is_left_out() {
    let mut world = World::new(json!({}));
    world
        .line
        .plan("get_parameter", [Fault::None, Fault::Refuse(AwsError::service(400, "ParameterNotFound", ""))]);
    assert_eq!(world.resolved().class.status.amis.len(), 4);
    world = World::new(json!({"amiSelectorTerms": [{"alias": "al2023@v19990101"}]}));
    world.resolve();
    assert_eq!(world.condition("AMIsReady"), "False AMINotFound");
}

#[test]
fn an_edited_class_is_not_ready_on_its_old_lookups() {
    let mut world = World::ready();
    world.edit(json!({"securityGroupSelectorTerms": [{"name": "other"}]}));
    world.line.plan("describe_security_groups", [denied("UnauthorizedOperation")]);
    world.resolve();
    assert_eq!(world.condition("SecurityGroupsReady"), "Unknown SecurityGroupResolutionFailed");
    assert_eq!(world.launch(&claim("a", &[]), 0).unwrap_err().reason, "NodeClassReadinessUnknown");

    world.wait(10);
    world.resolve();
    assert_eq!(world.condition("SecurityGroupsReady"), "False SecurityGroupsNotFound");
    assert_eq!(world.condition("ValidationSucceeded"), "False DependenciesNotReady");
    assert_eq!(world.launch(&claim("a", &[]), 0).unwrap_err().reason, "NodeClassNotReady");
}

#[test]
fn images_are_selected_by_id_name_tag_and_parameter() {
    let parameter =
        "/aws/service/eks/optimized-ami/1.34/amazon-linux-2023/arm64/standard/recommended/image_id";
    let cases = [
        (json!({"id": "ami-own"}), "golden-1"),
        (json!({"name": "golden-*"}), "golden-1"),
        (json!({"name": "golden-*", "owner": "999999999999"}), "golden-2"),
        (json!({"tags": {"use": "golden-1"}}), "golden-1"),
        (json!({"ssmParameter": parameter}), "amazon-eks-node-al2023-arm64-standard-1.34-v20250301"),
    ];
    for (term, expected) in cases {
        let world = World::new(
            json!({"amiFamily": "AL2023", "amiSelectorTerms": [term, {"ssmParameter": "/missing"}]}),
        );
        world.line.allow_all();
        for (id, name, owner, year) in
            [("ami-own", "golden-1", ACCOUNT_ID, 2023), ("ami-other", "golden-2", "999999999999", 2024)]
        {
            world.line.account.lock().add_image(Image {
                image_id: id.into(),
                name: name.into(),
                architecture: "x86_64".into(),
                state: "available".into(),
                owner_id: owner.into(),
                creation_date: format!("{year}-01-01T00:00:00.000Z"),
                tags: [("use".into(), name.into())].into(),
                ..Default::default()
            });
        }
        let names: Vec<_> =
            world.resolved().class.status.amis.into_iter().filter_map(|ami| ami.name).collect();
        assert_eq!(names, [expected], "{term}");
    }
}

#[test]
fn an_upgrade_moves_the_alias_to_the_new_versions_images() {
    let mut world = World::ready();
    world.provider.set_kubernetes_version("v1.35.0");
    let amis = world.resolve().status.amis;
    assert_eq!(amis.iter().filter(|ami| ami.name.as_ref().unwrap().contains("-1.35-")).count(), 5);
}

#[test]
fn a_denied_dry_run_is_a_verdict_and_throttling_is_not() {
    let steps = [
        ("create_launch_template", "CreateLaunchTemplateAuthCheckFailed"),
        ("create_fleet", "CreateFleetAuthCheckFailed"),
        ("run_instances", "RunInstancesAuthCheckFailed"),
    ];
    for (method, reason) in steps {
        let mut world = World::new(json!({}));
        world.line.plan(method, vec![throttled(); 3]);
        world.resolve();
        assert_eq!(world.condition("ValidationSucceeded"), "Unknown ValidationInconclusive");
        world.wait(5);
        world.line.plan(method, vec![denied("UnauthorizedOperation"); 3]);
        world.resolve();
        assert_eq!(world.condition("ValidationSucceeded"), format!("False {reason}"));
        world.wait(60);
        world.line.plan(method, []);
        world.resolved();
    }
}

#[test]
fn a_validation_without_a_verdict_backs_off_until_the_class_is_edited() {
    let mut world = World::new(json!({}));
    let refusal = Fault::Refuse(AwsError::service(400, "InvalidParameterValue", "No such profile."));
    world.line.plan("run_instances", vec![refusal; 1000]);
    let mut tries = Vec::new();
    for second in (0..240).step_by(5) {
        world.resolve();
        if world.line.take_calls().contains(&"run_instances") {
            tries.push(second);
        }
        world.wait(5);
    }
    assert_eq!(tries, [0, 5, 10, 15, 20, 30, 50, 90, 150, 210]);

    world.edit(json!({"detailedMonitoring": true}));
    assert_eq!(world.resolve().refresh_after.as_secs(), 5);
}

#[test]
fn a_throttled_validation_tries_no_further_subnet() {
    let mut world = World::new(json!({}));
    world.line.plan("run_instances", vec![throttled(); 3]);
    world.resolve();
    assert_eq!(world.line.take_calls().iter().filter(|&&call| call == "run_instances").count(), 1);
}

#[test]
fn launches_do_not_reorder_the_subnets_in_the_status() {
    let mut world = World::ready();
    let before = world.class.status.subnets.clone();
    world.launched(&claim("a", &[(kerf_model::label::ZONE, &[before[0].zone.as_str()])]), 0);
    world.wait(60);
    assert_eq!(world.resolve().status.subnets, before);
}

#[test]
fn one_allowed_subnet_passes_validation() {
    let world = World::new(json!({}));
    world.line.plan("run_instances", vec![denied("UnauthorizedOperation"); 2]);
    world.resolved();
}

#[test]
fn dry_runs_can_be_turned_off() {
    let world =
        World::with(account_config(), Settings { disable_dry_run: true, ..settings() }, class(json!({})));
    world.line.plan("create_fleet", [denied("UnauthorizedOperation")]);
    assert_eq!(world.resolved().templates(), [""; 0]);
}

#[test]
fn only_al2023_needs_eks_and_an_outage_of_eks_is_no_verdict() {
    let settings = Settings { cluster_endpoint: Some("https://api".into()), ..settings() };
    let mut world = World::with(account_config(), settings, class(json!({}))).resolved();
    world.restart();
    world.line.plan(
        "describe_cluster",
        [Fault::Refuse(timeout()), denied("AccessDeniedException"), denied("AccessDeniedException")],
    );
    world.resolve();
    assert_eq!(world.condition("Ready"), "True Ready");
    world.wait(5);
    world.resolve();
    assert_eq!(world.condition("ValidationSucceeded"), "False ClusterCIDRResolutionFailed");
    world.edit(json!({"amiFamily": "Custom"}));
    world.resolved();
}

#[test]
fn a_class_with_a_bad_field_launches_nothing_whatever_its_status_says() {
    let mut world = World::ready();
    let amis = world.class.status.amis.clone();
    world.class.spec = class(json!({"kubelet": {"kubeReserved": {"cpu": "lots"}}})).spec;
    assert_eq!(world.launch(&claim("a", &[]), 0).unwrap_err().reason, "InvalidField");

    let types = world.resolve().instance_types;
    assert_eq!(world.condition("Ready"), "False UnhealthyDependents");
    assert!(
        world.class.status.conditions.get("ValidationSucceeded").unwrap().message.contains("kubeReserved")
    );
    assert_eq!(world.class.status.amis, amis);
    let offerings = &types.get("m5.large").unwrap().offerings;
    assert!(!offerings.is_empty() && offerings.iter().all(|offering| !offering.available));
}

#[test]
fn lost_answers_from_iam_leave_one_profile() {
    for method in ["create_instance_profile", "add_role_to_instance_profile"] {
        let mut world = World::new(json!({}));
        world.line.plan(method, [Fault::Lose(timeout())]);
        world.resolve();
        assert_eq!(world.condition("InstanceProfileReady"), "Unknown InstanceProfileResolutionFailed");
        world.restart();
        assert_eq!(profiles(&world.resolved()).len(), 1);
    }
}

#[test]
fn a_deleted_profile_is_made_again_once_a_launch_misses_it() {
    let world = World::ready();
    world.line.allow_all();
    let (account, (instance_profile_name, role_name)) = (&world.line.account, profiles(&world).remove(0));
    let removal =
        RemoveRoleFromInstanceProfile { instance_profile_name: instance_profile_name.clone(), role_name };
    block_on(account.remove_role_from_instance_profile(removal)).unwrap();
    block_on(account.delete_instance_profile(DeleteInstanceProfile { instance_profile_name })).unwrap();

    let claim = claim("a", &[]);
    assert!(matches!(world.launch(&claim, 0), Ok(kerf_engine::LaunchOutcome::Failed(_))));
    let world = world.resolved();
    assert_eq!(profiles(&world).len(), 1);
}

#[test]
fn a_missing_role_is_named_and_picked_up_once_it_exists() {
    let mut world = World::new(json!({"role": "some/path/late"}));
    world.line.allow_all();
    assert!(world.resolve().errors[0].message.starts_with("IAM has no role \"late\""));
    world.line.account.lock().add_role("late");
    world.wait(10);
    assert_eq!(profiles(&world.resolved())[0].1, "late");
}

#[test]
fn karpenters_profile_is_kept_until_the_role_changes_and_goes_with_the_class() {
    let mut world = World::new(json!({}));
    add_profile(&world, "demo_1", "/karpenter/us-east-1/demo/class-uid/");
    add_profile(&world, "demo_2", "/karpenter/us-east-1/demo/another-uid/");
    world.class.status.instance_profile = Some("demo_1".into());
    assert_eq!(world.resolve().status.instance_profile.unwrap(), "demo_1");

    world.line.account.lock().add_role("new");
    world.edit(json!({"role": "new"}));
    let current = world.resolve().status.instance_profile.unwrap();
    let all = profiles(&world);
    assert!(
        all.contains(&(current, "new".into()))
            && all.contains(&("demo_1".into(), "KarpenterNodeRole-demo".into()))
    );

    release(&world);
    assert_eq!(profiles(&world), [("demo_2".into(), "KarpenterNodeRole-demo".into())]);
    assert_eq!(world.templates(), [""; 0]);
}

#[test]
fn a_profile_goes_an_hour_after_its_last_use() {
    let mut world = World::ready();
    let provider_id = world.launched(&claim("a", &[]), 0).provider_id;
    add_profile(&world, "neighbour", "/karpenter/us-east-1/demo-2/class-uid/");
    world.line.account.lock().add_role("new");
    world.edit(json!({"role": "new"}));
    let profiles_after = |world: &mut World, half_hours| {
        for _ in 0..half_hours {
            world.resolve();
            world.wait(1800);
            world.serve(CloudRequest::Tidy).unwrap();
        }
        profiles(world).len()
    };
    assert_eq!(profiles_after(&mut world, 6), 3);
    world.serve(CloudRequest::Terminate { provider_id }).unwrap();
    assert_eq!([profiles_after(&mut world, 2), profiles_after(&mut world, 1)], [3, 2]);
    let left: Vec<_> = profiles(&world).into_iter().map(|(name, _)| name).collect();
    assert_eq!(left, [world.class.status.instance_profile.clone().unwrap(), "neighbour".into()]);
}

#[test]
fn a_users_profile_is_never_touched() {
    let mut world = World::new(json!({"role": null, "instanceProfile": "mine"}));
    add_profile(&world, "mine", "/");
    world.resolve();
    assert!(!world.line.take_calls().iter().any(|call| call.contains("instance_profile")));
    world.edit(json!({}));
    assert_eq!(world.resolve().status.instance_profile.unwrap(), "mine");
    release(&world);
    assert_eq!(profiles(&world), [("mine".into(), "KarpenterNodeRole-demo".into())]);
}

#[test]
fn a_class_is_released_without_the_right_to_list_profiles() {
    let world = World::ready();
    world.line.plan("list_instance_profiles", [denied("AccessDenied")]);
    release(&world);
    assert_eq!(profiles(&world), []);
}

#[test]
fn a_released_class_keeps_its_prices_and_creates_nothing_anew() {
    let mut world = World::ready();
    world.class.metadata.deletion_timestamp = serde_json::from_value(json!(START)).unwrap();
    release(&world);
    assert!(!world.resolve().instance_types.get("m5.large").unwrap().offerings.is_empty());
    assert_eq!((profiles(&world), world.templates()), (vec![], vec![]));
}
