use std::collections::BTreeMap;

use futures::executor::block_on;
use kerf_aws::catalog::Catalog;
use kerf_aws::{Provider, Settings};
use kerf_engine::{CloudAnswer, CloudRequest, LaunchOutcome};
use kerf_engine::{Overlay, PoolOverlays};
use kerf_fake_aws::AccountConfig;
use kerf_model::{CapacityType, Price};
use serde_json::json;

use crate::world::*;

fn start_error(line: &Line, settings: Settings) -> String {
    block_on(Provider::start(line.clone(), settings, START)).err().unwrap().to_string()
}

fn on_demand_price(world: &mut World, name: &str) -> Price {
    let types = world.resolve().instance_types;
    let offerings = &types.get(name).unwrap().offerings;
    offerings.iter().find(|offering| offering.capacity_type == CapacityType::OnDemand).unwrap().price
}

#[test]
fn a_failed_start_names_the_cause_and_the_fix() {
    let line = Line::new(account_config());
    line.plan("describe_instance_types", [denied("UnauthorizedOperation")]);
    let error = start_error(&line, settings());
    assert!(error.contains("IAM policy of kerf's role allows ec2:DescribeInstanceTypes"), "{error}");

    let error = start_error(&line, Settings { cluster_name: "typo".into(), ..settings() });
    assert!(error.contains("eks:DescribeCluster on the cluster \"typo\""), "{error}");
    line.allow_all();
    let error = start_error(&line, Settings { cluster_name: "typo".into(), ..settings() });
    assert!(
        error.contains("no cluster \"typo\" in us-east-1") && error.contains("--cluster-endpoint"),
        "{error}"
    );
}

#[test]
fn a_given_endpoint_and_an_isolated_vpc_spare_eks_and_pricing() {
    let settings =
        Settings { cluster_endpoint: Some("https://api".into()), isolated_vpc: true, ..settings() };
    let mut world = World::with(account_config(), settings, class(json!({})));
    let calls = world.line.take_calls();
    assert!(!calls.contains(&"describe_cluster") && !calls.contains(&"get_products"), "{calls:?}");
    assert_eq!(on_demand_price(&mut world, "m5.large"), Catalog::builtin().get("m5.large").unwrap().price);
}

#[test]
fn every_page_of_the_region_is_read_or_none_is_used() {
    let catalog = Catalog::builtin();
    let mut world = World::with(AccountConfig::new("demo", catalog.clone()), settings(), class(json!({})));
    let types = world.resolve().instance_types;
    let names: Vec<_> = types.types.iter().map(|instance_type| instance_type.name.as_str()).collect();
    assert_eq!(names, catalog.prices().map(|(name, _)| name).collect::<Vec<_>>());

    world.line.plan("describe_instance_types", [Fault::None, Fault::None, Fault::None, throttled()]);
    assert!(start_error(&world.line, settings()).contains("RequestLimitExceeded"));
}

#[test]
fn allocatable_is_that_of_the_benchmarks_catalog_for_every_type() {
    let mut world = World::with(AccountConfig::new("demo", Catalog::builtin()), settings(), class(json!({})));
    let types = world.resolve().instance_types;
    let published = include_str!("../../../../bench/catalog-us-east-1.csv");
    let mut reader = csv::Reader::from_reader(published.as_bytes());
    let rows: Vec<BTreeMap<String, String>> = reader.deserialize().map(Result::unwrap).collect();
    assert_eq!(rows.len(), types.types.len());
    for row in rows {
        let ours = &types.get(&row["name"]).unwrap().allocatable;
        let [cpu, mib, pods]: [i64; 3] =
            ["alloc_cpu_m", "alloc_memory_mib", "alloc_pods"].map(|column| row[column].parse().unwrap());
        assert_eq!(
            (ours.cpu_millis, ours.memory_bytes, ours.pods),
            (cpu, mib << 20, pods),
            "{}",
            row["name"]
        );
    }
}

#[test]
fn built_in_prices_stand_in_until_the_pricing_api_answers() {
    let mut world = World::new(json!({}));
    world.line.plan("get_products", [Fault::Refuse(timeout())]);
    world.restart();
    assert_eq!(on_demand_price(&mut world, "m5.large"), Price::from_dollars_per_hour(0.096));
    world.wait(300);
    world.serve(CloudRequest::Tidy).unwrap();
    assert_eq!(on_demand_price(&mut world, "m5.large"), Price::from_dollars_per_hour(0.1));
}

#[test]
fn a_refresh_reads_prices_again_when_they_are_due_and_writes_nothing() {
    let world = World::ready();
    let started = world.now();
    let priced_after = |hours: i64| {
        world.wait(hours * 3600);
        block_on(world.provider.refresh(world.now())).unwrap();
        world.provider.priced_at(CapacityType::OnDemand)
    };
    assert_eq!(priced_after(11), Some(started));
    assert_eq!(priced_after(1), Some(world.now()));
    let calls = world.line.take_calls();
    assert!(calls.iter().all(|call| call.starts_with("describe_") || *call == "get_products"), "{calls:?}");
}

#[test]
fn a_failed_refresh_keeps_what_was_known() {
    let mut world = World::ready();
    let before = world.resolve().instance_types;
    world.wait(12 * 3600);
    for method in ["describe_instance_type_offerings", "get_products", "describe_spot_price_history"] {
        world.line.plan(method, [throttled()]);
    }
    assert_eq!(world.serve(CloudRequest::Tidy).unwrap_err().reason, "InstanceTypeResolutionFailed");
    assert_eq!(world.resolve().instance_types, before);
}

#[test]
fn an_overlay_that_names_an_unpriced_type_makes_it_launchable() {
    let catalog = "name,arch,vcpu,memory_mib,enis,ipv4_per_eni,price\nz9.large,amd64,2,8192,3,10,0.1";
    let config = AccountConfig::new("demo", Catalog::from_csv("test", catalog).unwrap());
    let world =
        World::with(config, Settings { isolated_vpc: true, ..settings() }, class(json!({}))).resolved();
    let launches = |name, spec| {
        let overlay = serde_json::from_value(json!({"metadata": {"name": "a"}, "spec": spec})).unwrap();
        let overlays =
            PoolOverlays { overlays: [Overlay::read(&overlay).unwrap()].into(), ..Default::default() };
        let claim = claim(name, &[("karpenter.sh/capacity-type", &["on-demand"])]).into();
        let request = CloudRequest::Launch { claim, class: world.class.clone().into(), attempt: 0, overlays };
        matches!(world.serve(request), Ok(CloudAnswer::Launch(LaunchOutcome::Launched(_))))
    };
    let named =
        json!([{"key": "node.kubernetes.io/instance-type", "operator": "In", "values": ["z9.large"]}]);
    assert!(!launches("blanket", json!({"requirements": [], "price": "0.2"})));
    assert!(!launches("adjusted", json!({"requirements": named, "priceAdjustment": "+0.2"})));
    assert!(launches("listed", json!({"requirements": named, "price": "0.2"})));
}
