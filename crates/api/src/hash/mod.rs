//! The hashes by which Karpenter detects static drift.
//!
//! They must match Karpenter's to the bit: under the same version, any difference replaces every
//! node at a takeover. Karpenter hashes its Go structs by reflection, so the names of their types
//! and fields, their order and the width of each integer are all inputs. What Go would hold as a
//! nil pointer, a nil collection or a zero in a plain field is left out.

#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use jiff::Timestamp;
use kerf_model::fnv1;

use crate::crd::*;
use crate::{Duration, DurationOrNever, Quantity};

impl NodePool {
    /// The value of `karpenter.sh/nodepool-hash-version` that [`NodePool::hash`] implements.
    pub const HASH_VERSION: &'static str = "v3";

    /// The value of `karpenter.sh/nodepool-hash`: the template, without its requirements.
    pub fn hash(&self) -> String {
        self.spec.template.digest().to_string()
    }
}

impl Ec2NodeClass {
    /// The value of `karpenter.k8s.aws/ec2nodeclass-hash-version` that [`Ec2NodeClass::hash`] implements.
    pub const HASH_VERSION: &'static str = "v5";

    /// The value of `karpenter.k8s.aws/ec2nodeclass-hash`, for the class as the API server serves it.
    /// `ca_bundle` is the cluster's CA bundle as it goes into user data, or empty if there is none.
    pub fn hash(&self, ca_bundle: &str) -> String {
        (self.spec.digest() ^ self.ami_family().as_str().digest() ^ ca_bundle.digest()).to_string()
    }
}

fn pair(first: u64, second: u64) -> u64 {
    fnv1([first.to_le_bytes(), second.to_le_bytes()].as_flattened())
}

fn mix(hash: u64) -> u64 {
    fnv1(&hash.to_le_bytes())
}

trait Digest {
    fn digest(&self) -> u64;
}

/// The hash of a Go struct, built field by field.
struct Record(u64);

impl Record {
    fn new(go_type: &str) -> Self {
        Self(go_type.digest())
    }

    fn field(self, go_name: &str, value: Option<&impl Digest>) -> Self {
        match value {
            Some(value) => Self(mix(self.0 ^ pair(go_name.digest(), value.digest()))),
            None => self,
        }
    }

    /// A field that is not a pointer in Go, and so cannot tell zero from absent.
    fn plain<T: Digest + Default + PartialEq>(self, go_name: &str, value: &T) -> Self {
        self.field(go_name, Some(value).filter(|value| **value != T::default()))
    }
}

impl Digest for Record {
    fn digest(&self) -> u64 {
        self.0
    }
}

impl Digest for &str {
    fn digest(&self) -> u64 {
        fnv1(self.as_bytes())
    }
}

impl Digest for bool {
    fn digest(&self) -> u64 {
        fnv1(&[u8::from(*self)])
    }
}

impl Digest for i32 {
    fn digest(&self) -> u64 {
        fnv1(&self.to_le_bytes())
    }
}

impl Digest for i64 {
    fn digest(&self) -> u64 {
        fnv1(&self.to_le_bytes())
    }
}

/// Lists are sets, in which two equal items cancel out.
impl<T: Digest> Digest for Vec<T> {
    fn digest(&self) -> u64 {
        self.iter().fold(0, |hash, item| hash ^ item.digest())
    }
}

impl<T: Digest> Digest for BTreeMap<String, T> {
    fn digest(&self) -> u64 {
        mix(self.iter().fold(0, |hash, (key, value)| hash ^ pair(key.digest(), value.digest())))
    }
}

macro_rules! digest_as_text {
    ($($type:ty),+) => {
        $(impl Digest for $type {
            fn digest(&self) -> u64 {
                self.as_str().digest()
            }
        })+
    };
}

digest_as_text!(String, TaintEffect, Toggle, HttpTokens, VolumeType, InstanceStorePolicy, InterfaceType);

/// In canonical form. The only text that the schema admits and that does not parse is a bare
/// suffix, which Go reads as zero.
impl Digest for Quantity {
    fn digest(&self) -> u64 {
        self.parse().map_or_else(|_| "0".to_owned(), |quantity| quantity.to_string()).digest()
    }
}

impl Digest for Duration {
    fn digest(&self) -> u64 {
        Record::new("Duration").plain("Duration", &self.nanoseconds()).0
    }
}

/// Go's binary form of a time, in the zone of Karpenter's container: a local one with no offset.
impl Digest for Timestamp {
    fn digest(&self) -> u64 {
        const SECONDS_FROM_YEAR_1_TO_1970: i64 = 62_135_596_800;
        let seconds = self.as_nanosecond().div_euclid(1_000_000_000) as i64 + SECONDS_FROM_YEAR_1_TO_1970;
        let nanoseconds = self.as_nanosecond().rem_euclid(1_000_000_000) as i32;
        let parts: [&[u8]; 4] = [&[1], &seconds.to_be_bytes(), &nanoseconds.to_be_bytes(), &[0, 0]];
        fnv1(&parts.concat())
    }
}

impl Digest for NodeClaimTemplate {
    fn digest(&self) -> u64 {
        let metadata = Record::new("ObjectMeta")
            .field("Labels", self.metadata.labels.as_ref())
            .field("Annotations", self.metadata.annotations.as_ref());
        Record::new("NodeClaimTemplate")
            .field("ObjectMeta", (!self.metadata.is_absent()).then_some(&metadata))
            .field("Spec", Some(&self.spec))
            .0
    }
}

impl Digest for NodeClaimTemplateSpec {
    fn digest(&self) -> u64 {
        let class = Record::new("NodeClassReference")
            .plain("Kind", &self.node_class_ref.kind)
            .plain("Name", &self.node_class_ref.name)
            .plain("Group", &self.node_class_ref.group);
        let expire_after = match &self.expire_after {
            DurationOrNever::Never => None,
            DurationOrNever::After(age) => {
                Some(Record::new("NillableDuration").field("Duration", Some(&age.nanoseconds())))
            }
        };
        Record::new("NodeClaimTemplateSpec")
            .field("Taints", self.taints.as_ref())
            .field("StartupTaints", self.startup_taints.as_ref())
            .field("NodeClassRef", Some(&class))
            .field("TerminationGracePeriod", self.termination_grace_period.as_ref())
            .field("ExpireAfter", expire_after.as_ref())
            .0
    }
}

impl Digest for Taint {
    fn digest(&self) -> u64 {
        let time_added = self.time_added.map(|time| Record::new("Time").field("Time", Some(&time)));
        Record::new("Taint")
            .plain("Key", &self.key)
            .plain("Value", &self.value.as_deref().unwrap_or_default())
            .field("Effect", Some(&self.effect))
            .field("TimeAdded", time_added.as_ref())
            .0
    }
}

impl Digest for Ec2NodeClassSpec {
    fn digest(&self) -> u64 {
        Record::new("EC2NodeClassSpec")
            .field("PlacementGroupSelector", self.placement_group_selector.as_ref())
            .field("AssociatePublicIPAddress", self.associate_public_ip_address.as_ref())
            .field("UserData", self.user_data.as_ref())
            .plain("Role", &self.role.as_deref().unwrap_or_default())
            .field("InstanceProfile", self.instance_profile.as_ref())
            .field("Tags", self.tags.as_ref())
            .field("Kubelet", self.kubelet.as_ref())
            .field("BlockDeviceMappings", self.block_device_mappings.as_ref())
            .field("InstanceStorePolicy", self.instance_store_policy.as_ref())
            .field("NetworkInterfaces", self.network_interfaces.as_ref())
            .field("DetailedMonitoring", self.detailed_monitoring.as_ref())
            .field("MetadataOptions", self.metadata_options.as_ref())
            .field("ConnectionTracking", self.connection_tracking.as_ref())
            .field("Context", self.context.as_ref())
            .field("CPUOptions", self.cpu_options.as_ref())
            .0
    }
}

impl Digest for BlockDeviceMapping {
    fn digest(&self) -> u64 {
        Record::new("BlockDeviceMapping")
            .field("DeviceName", self.device_name.as_ref())
            .field("EBS", self.ebs.as_ref())
            .plain("RootVolume", &self.root_volume)
            .0
    }
}

impl Digest for NetworkInterface {
    fn digest(&self) -> u64 {
        Record::new("NetworkInterface")
            .plain("NetworkCardIndex", &self.network_card_index)
            .plain("DeviceIndex", &self.device_index)
            .field("InterfaceType", Some(&self.interface_type))
            .0
    }
}

/// For a struct whose every field is optional.
macro_rules! digest_as_record {
    ($type:ty, $go_type:literal, { $($go_name:literal: $field:ident),+ $(,)? }) => {
        impl Digest for $type {
            fn digest(&self) -> u64 {
                let Self { $($field),+ } = self;
                Record::new($go_type)$(.field($go_name, $field.as_ref()))+.0
            }
        }
    };
}

digest_as_record!(PlacementGroupSelector, "PlacementGroupSelector", { "Name": name, "ID": id });
digest_as_record!(CpuOptions, "CPUOptions", { "NestedVirtualization": nested_virtualization });
digest_as_record!(KubeletConfiguration, "KubeletConfiguration", {
    "ClusterDNS": cluster_dns,
    "MaxPods": max_pods,
    "PodsPerCore": pods_per_core,
    "SystemReserved": system_reserved,
    "KubeReserved": kube_reserved,
    "EvictionHard": eviction_hard,
    "EvictionSoft": eviction_soft,
    "EvictionSoftGracePeriod": eviction_soft_grace_period,
    "EvictionMaxPodGracePeriod": eviction_max_pod_grace_period,
    "ImageGCHighThresholdPercent": image_gc_high_threshold_percent,
    "ImageGCLowThresholdPercent": image_gc_low_threshold_percent,
    "CPUCFSQuota": cpu_cfs_quota,
});
digest_as_record!(BlockDevice, "BlockDevice", {
    "DeleteOnTermination": delete_on_termination,
    "Encrypted": encrypted,
    "IOPS": iops,
    "KMSKeyID": kms_key_id,
    "SnapshotID": snapshot_id,
    "Throughput": throughput,
    "VolumeInitializationRate": volume_initialization_rate,
    "VolumeSize": volume_size,
    "VolumeType": volume_type,
});
digest_as_record!(MetadataOptions, "MetadataOptions", {
    "HTTPEndpoint": http_endpoint,
    "HTTPProtocolIPv6": http_protocol_ipv6,
    "HTTPPutResponseHopLimit": http_put_response_hop_limit,
    "HTTPTokens": http_tokens,
});
digest_as_record!(ConnectionTracking, "ConnectionTracking", {
    "TCPEstablishedTimeout": tcp_established_timeout,
    "UDPStreamTimeout": udp_stream_timeout,
    "UDPTimeout": udp_timeout,
});
