//! The Node that a machine registers, with what the cloud controller adds to it.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{Node, NodeSpec, NodeStatus, NodeSystemInfo};
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kerf_aws::calls::LaunchTemplateData;
use kerf_aws::capacity::{DEFAULT_VOLUME_BYTES, Sizing, architecture};
use kerf_model::{Resources, label};

use crate::user_data::JoinError;
use crate::{AccountConfig, Machine, REGION, ZONES};

const ROOT_DEVICE: &str = "/dev/xvda";
const ZONE_ID: &str = "topology.k8s.aws/zone-id";

/// The labels that every Node gets, under their current and their older names.
pub const STANDARD_LABELS: [&str; 11] = [
    label::HOSTNAME,
    label::OS,
    label::ARCH,
    label::INSTANCE_TYPE,
    label::REGION,
    label::ZONE,
    "beta.kubernetes.io/os",
    "beta.kubernetes.io/arch",
    "beta.kubernetes.io/instance-type",
    "failure-domain.beta.kubernetes.io/region",
    "failure-domain.beta.kubernetes.io/zone",
];

pub fn of(machine: &Machine, account: &AccountConfig) -> Result<Node, JoinError> {
    let (name, instance) = (machine.node_name.clone()?, &machine.instance);
    let template = machine.template.as_ref().ok_or(JoinError::NoNodeConfig)?;
    let bootstrap = template.bootstrap.as_ref().map_err(Clone::clone)?;
    let entry = account.catalog.get(&instance.instance_type).expect("only types in the catalog are launched");
    let arch = architecture(&entry.info).unwrap_or_default();

    let mut labels = bootstrap.labels.clone();
    for key in STANDARD_LABELS {
        let value = match label::canonical(key) {
            label::HOSTNAME => &name,
            label::OS => "linux",
            label::ARCH => arch,
            label::INSTANCE_TYPE => &instance.instance_type,
            label::REGION => REGION,
            _ => &instance.availability_zone,
        };
        labels.insert(key.into(), value.into());
    }
    let zone = ZONES.iter().find(|(zone, _)| *zone == instance.availability_zone);
    labels.extend(zone.map(|(_, id)| (ZONE_ID.to_owned(), (*id).to_owned())));

    let sizing = Sizing {
        kubelet: bootstrap.limits.clone(),
        volume_bytes: root_volume_bytes(&template.data),
        raid0: bootstrap.raid0,
        ..Sizing::default()
    };
    let resources = sizing.resources(&entry.info);
    Ok(Node {
        metadata: ObjectMeta { name: Some(name), labels: Some(labels), ..ObjectMeta::default() },
        spec: Some(NodeSpec {
            provider_id: Some(machine.provider_id()),
            taints: Some(bootstrap.taints.clone()).filter(|taints| !taints.is_empty()),
            ..NodeSpec::default()
        }),
        status: Some(NodeStatus {
            capacity: Some(quantities(&resources.capacity)),
            allocatable: Some(quantities(&resources.allocatable)),
            node_info: Some(NodeSystemInfo {
                architecture: arch.into(),
                operating_system: "linux".into(),
                os_image: "Amazon Linux 2023".into(),
                kubelet_version: format!("v{}.0", account.kubernetes_version),
                ..NodeSystemInfo::default()
            }),
            ..NodeStatus::default()
        }),
    })
}

fn root_volume_bytes(data: &LaunchTemplateData) -> i64 {
    let root =
        data.block_device_mappings.iter().find(|mapping| mapping.device_name.as_deref() == Some(ROOT_DEVICE));
    let gib = root.and_then(|mapping| mapping.ebs.as_ref()?.volume_size_gib);
    gib.map_or(DEFAULT_VOLUME_BYTES, |gib| i64::from(gib) << 30)
}

fn quantities(resources: &Resources) -> BTreeMap<String, Quantity> {
    resources.quantities().map(|(name, quantity)| (name.to_owned(), Quantity(quantity.to_string()))).collect()
}
