//! A small region and cluster for the tests of pure decisions.

use jiff::Timestamp;
use kerf_api::{Ec2NodeClass, NodeClaim};
use kerf_model::{CapacityType, InstanceTypes, Labels, Price};
use serde_json::{Value, json};

use crate::Settings;
use crate::blocks::Block;
use crate::blueprint::Blueprint;
use crate::calls::*;
use crate::offerings::{ClassView, Supply, regional_types};
use crate::prices::Prices;
use crate::template::Recipe;
use crate::user_data::ClusterAccess;

pub const NOW: Timestamp = Timestamp::constant(1_750_000_000, 0);

/// Name, vCPUs, MiB, interfaces on the default card, addresses on each, and dollars an hour.
type Row = (&'static str, i32, i64, i32, i32, Option<f64>);

const TYPES: [Row; 8] = [
    ("a1.large", 2, 4096, 3, 10, Some(0.051)),
    ("g5.12xlarge", 48, 196_608, 15, 50, Some(5.672)),
    ("inf2.xlarge", 4, 16384, 4, 15, Some(0.7582)),
    ("m5.large", 2, 8192, 3, 10, Some(0.096)),
    ("m5.metal", 96, 393_216, 15, 50, Some(4.608)),
    ("m6g.xlarge", 4, 16384, 4, 15, Some(0.154)),
    ("p5.48xlarge", 192, 2_097_152, 2, 50, None),
    ("t3.micro", 2, 1024, 2, 2, Some(0.0104)),
];

pub fn info(name: &str) -> InstanceTypeInfo {
    let (_, default_vcpus, memory_mib, interfaces, addresses, _) =
        TYPES.into_iter().find(|row| row.0 == name).unwrap();
    let nvidia = |name: &str, count| {
        vec![GpuDevice { name: name.into(), manufacturer: "NVIDIA".into(), count, memory_mib: 1 }]
    };
    let (gpus, efa, cards) = match name {
        "g5.12xlarge" => (nvidia("A10G", 4), Some(1), 1),
        "p5.48xlarge" => (nvidia("H100", 8), Some(32), 32),
        _ => (Vec::new(), None, 1),
    };
    let architecture = if matches!(name, "a1.large" | "m6g.xlarge") { "arm64" } else { "x86_64" };
    let neuron =
        (name == "inf2.xlarge").then(|| NeuronDevice { name: "Inferentia2".into(), count: 1, cores: 2 });
    InstanceTypeInfo {
        instance_type: name.into(),
        hypervisor: (name != "m5.metal").then(|| "nitro".into()),
        supported_usage_classes: vec!["on-demand".into(), "spot".into()],
        processor_info: ProcessorInfo {
            supported_architectures: vec![architecture.into()],
            ..Default::default()
        },
        default_vcpus,
        memory_mib,
        network_info: NetworkInfo {
            maximum_network_interfaces: interfaces * cards,
            network_cards: (0..cards)
                .map(|index| NetworkCard {
                    network_card_index: index,
                    maximum_network_interfaces: interfaces,
                })
                .collect(),
            ipv4_addresses_per_interface: addresses,
            maximum_efa_interfaces: efa,
            ..Default::default()
        },
        gpus,
        neuron_devices: neuron.into_iter().collect(),
        ..Default::default()
    }
}

pub fn settings() -> Settings {
    Settings {
        cluster_name: "demo".into(),
        cluster_ca_bundle: "Y2E=".into(),
        region: "us-east-1".into(),
        cluster_dns: "10.100.0.10".parse().ok(),
        ..Settings::default()
    }
}

/// A resolved AL2023 class in zones `a` and `b`, with the fields of `changes` replaced in its spec.
pub fn class(changes: Value) -> Ec2NodeClass {
    let mut spec = json!({"amiSelectorTerms": [{"alias": "al2023@latest"}], "subnetSelectorTerms": [], "securityGroupSelectorTerms": []});
    spec.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    let subnets = ["a", "b"]
        .map(|zone| json!({"id": format!("subnet-{zone}"), "zone": zone, "zoneID": format!("id-{zone}")}));
    let status = json!({
        "subnets": subnets,
        "securityGroups": [{"id": "sg-1"}],
        "amis": [{"id": "ami-1", "requirements": []}],
        "instanceProfile": "profile",
    });
    serde_json::from_value(json!({"metadata": {"name": "default"}, "spec": spec, "status": status})).unwrap()
}

pub fn claim(requirements: &[Value], requests: Value) -> NodeClaim {
    let mut claim = NodeClaim::default();
    claim.spec.requirements = serde_json::from_value(json!(requirements)).unwrap();
    claim.spec.resources.requests = serde_json::from_value(requests).unwrap();
    claim
}

/// Every type is sold in zones `a`, `b` and `c`, and spot costs 40% of on-demand.
pub fn instance_types(class: &Ec2NodeClass, blocks: &[Block]) -> InstanceTypes {
    let (mut prices, mut offerings) = (Prices::default(), Vec::new());
    for (name, .., dollars) in TYPES {
        prices.add_on_demand(dollars.map(|dollars| (name.into(), Price::from_dollars_per_hour(dollars))));
        for zone in ["a", "b", "c"] {
            offerings.push(InstanceTypeOffering {
                instance_type: name.into(),
                location: zone.into(),
                ..Default::default()
            });
            prices.add_spot(vec![SpotPrice {
                instance_type: name.into(),
                availability_zone: zone.into(),
                spot_price: (dollars.unwrap_or(0.0) * 0.4).to_string(),
                ..Default::default()
            }]);
        }
    }
    let types = regional_types(TYPES.map(|row| info(row.0)).into(), offerings, "us-east-1");
    let blueprint = Blueprint::of(class, &settings()).ok();
    let supply = Supply { blocks: blocks.iter().cloned().collect(), ..Supply::default() };
    ClassView::new(class, &class.status, blueprint.as_ref(), supply).instance_types(&types, &prices)
}

/// Lends the recipe of a spot launch for the NodePool `pool`.
pub fn with_recipe<T>(settings: &Settings, class: &Ec2NodeClass, borrower: impl FnOnce(&Recipe) -> T) -> T {
    borrower(&Recipe {
        cluster: ClusterAccess { settings, endpoint: "https://api", service_cidr: "10.100.0.0/16" },
        class,
        status: &class.status,
        blueprint: &Blueprint::of(class, settings).unwrap(),
        capacity_type: CapacityType::Spot,
        reservation_kind: None,
        placement: Placement::default(),
        enclave: false,
        labels: Labels::new(),
        taints: Vec::new(),
        tags: crate::tags::launch_tags(&settings.cluster_name, class, "pool"),
    })
}
