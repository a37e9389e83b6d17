//! The parts of an EC2NodeClass that set up the machine: kubelet, disks, network and processor.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::StringMap;
use crate::schema::{class_rules, patterns};
use crate::{Duration, Quantity};

/// Settings for the kubelet. They also decide how much of a node is counted as free for pods.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(transform = class_rules::kubelet)]
pub struct KubeletConfiguration {
    /// The addresses of the cluster's DNS servers. Some families use only the first.
    #[serde(rename = "clusterDNS", skip_serializing_if = "Option::is_none")]
    pub cluster_dns: Option<Vec<String>>,
    /// The most pods that a node runs, in place of the instance type's own limit.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0))]
    pub max_pods: Option<i32>,
    /// The most pods that a node runs for each vCPU. `maxPods` still applies.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0))]
    pub pods_per_core: Option<i32>,
    /// Resources set aside for the operating system.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(transform = class_rules::reserved)]
    pub system_reserved: Option<StringMap>,
    /// Resources set aside for the kubelet and the container runtime.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(transform = class_rules::reserved)]
    pub kube_reserved: Option<StringMap>,
    /// For each signal, the amount or percentage below which pods are evicted at once.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(transform = class_rules::eviction_thresholds)]
    pub eviction_hard: Option<StringMap>,
    /// For each signal, the amount or percentage below which pods are evicted after a grace period.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(transform = class_rules::eviction_thresholds)]
    pub eviction_soft: Option<StringMap>,
    /// For each signal in `evictionSoft`, how long it may stay below its threshold.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(transform = class_rules::eviction_signals)]
    pub eviction_soft_grace_period: Option<BTreeMap<String, Duration>>,
    /// The most seconds that a pod gets to stop in a soft eviction.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub eviction_max_pod_grace_period: Option<i32>,
    /// The percentage of the disk in use at which unused images are deleted.
    #[serde(rename = "imageGCHighThresholdPercent", skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0, max = 100))]
    pub image_gc_high_threshold_percent: Option<i32>,
    /// The percentage of the disk in use at which deleting images stops.
    #[serde(rename = "imageGCLowThresholdPercent", skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0, max = 100))]
    pub image_gc_low_threshold_percent: Option<i32>,
    /// Whether the CPU limits of containers are enforced.
    #[serde(rename = "cpuCFSQuota", skip_serializing_if = "Option::is_none")]
    pub cpu_cfs_quota: Option<bool>,
}

/// One disk of an instance.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct BlockDeviceMapping {
    /// The device's name, such as `/dev/xvda`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub device_name: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ebs: Option<BlockDevice>,
    /// Marks the disk that holds the kubelet's directory, and so the node's ephemeral storage.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub root_volume: bool,
}

/// The EBS volume that is made for the device at launch.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(transform = class_rules::block_device)]
pub struct BlockDevice {
    /// Whether the volume is deleted with the instance.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub delete_on_termination: Option<bool>,
    /// Whether the volume is encrypted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub encrypted: Option<bool>,
    /// I/O operations a second, for `gp3`, `io1` and `io2`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub iops: Option<i64>,
    /// The KMS key that encrypts the volume.
    #[serde(rename = "kmsKeyID", skip_serializing_if = "Option::is_none")]
    pub kms_key_id: Option<String>,
    /// The snapshot that the volume is made from.
    #[serde(rename = "snapshotID", skip_serializing_if = "Option::is_none")]
    pub snapshot_id: Option<String>,
    /// MiB a second, for `gp3`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub throughput: Option<i64>,
    /// MiB a second at which the snapshot is copied into the volume.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 100, max = 300))]
    pub volume_initialization_rate: Option<i32>,
    /// The size, in `Gi`, `G`, `Ti` or `T`. The snapshot's size if absent.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>", pattern(patterns::VOLUME_SIZE))]
    pub volume_size: Option<Quantity>,
    /// The EBS volume type.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub volume_type: Option<VolumeType>,
}

words! {
    VolumeType {
        Standard = "standard",
        Io1 = "io1",
        Io2 = "io2",
        Gp2 = "gp2",
        Sc1 = "sc1",
        St1 = "st1",
        Gp3 = "gp3",
    }
}

words! {
    InstanceStorePolicy { Raid0 = "RAID0" }
}

/// One network interface of an instance.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct NetworkInterface {
    /// The network card that the interface is on.
    #[schemars(range(min = 0))]
    pub network_card_index: i32,
    /// The interface's position on that card.
    #[schemars(range(min = 0))]
    pub device_index: i32,
    /// An ordinary interface, or an Elastic Fabric Adapter without an IP address.
    pub interface_type: InterfaceType,
}

words! {
    InterfaceType { Interface = "interface", EfaOnly = "efa-only" }
}

/// Access to the instance metadata service. By default it needs a token, and only the host's own
/// network can reach it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct MetadataOptions {
    /// Whether the service answers at all.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(extend("default" = "enabled"))]
    pub http_endpoint: Option<Toggle>,
    /// Whether it answers over IPv6.
    #[serde(rename = "httpProtocolIPv6", skip_serializing_if = "Option::is_none")]
    #[schemars(extend("default" = "disabled"))]
    pub http_protocol_ipv6: Option<Toggle>,
    /// How many network hops a token may travel. Pods off the host's network need 2.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 64), extend("default" = 1))]
    pub http_put_response_hop_limit: Option<i64>,
    /// Whether requests need a token (IMDSv2).
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(extend("default" = "required"))]
    pub http_tokens: Option<HttpTokens>,
}

impl MetadataOptions {
    /// What the API server fills in for a class that gives none.
    pub fn served_by_default() -> Self {
        Self {
            http_endpoint: Some(Toggle::Enabled),
            http_protocol_ipv6: Some(Toggle::Disabled),
            http_put_response_hop_limit: Some(1),
            http_tokens: Some(HttpTokens::Required),
        }
    }
}

words! {
    Toggle { Enabled = "enabled", Disabled = "disabled" }
}

words! {
    HttpTokens { Required = "required", Optional = "optional" }
}

/// How long the network interfaces remember an idle connection.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(transform = class_rules::connection_tracking)]
pub struct ConnectionTracking {
    /// Seconds, for an established TCP connection.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 60, max = 432_000))]
    pub tcp_established_timeout: Option<i32>,
    /// Seconds, for a UDP flow that has seen more than one exchange.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 60, max = 180))]
    pub udp_stream_timeout: Option<i32>,
    /// Seconds, for any other UDP flow.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 30, max = 60))]
    pub udp_timeout: Option<i32>,
}

/// Settings for the processor.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CpuOptions {
    /// Whether instances can run virtual machines. Enabling it rules out the types that cannot.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub nested_virtualization: Option<Toggle>,
}
