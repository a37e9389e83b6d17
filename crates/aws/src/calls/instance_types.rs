//! EC2's instance types, where they are offered, and their spot prices.

use jiff::Timestamp;

use super::Filter;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct DescribeInstanceTypes {
    pub instance_types: Vec<String>,
    pub filters: Vec<Filter>,
    pub max_results: Option<i32>,
    pub next_token: Option<String>,
    pub dry_run: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct InstanceTypeInfo {
    pub instance_type: String,
    pub bare_metal: bool,
    pub burstable_performance_supported: bool,
    /// `nitro` or `xen`; absent on bare metal.
    pub hypervisor: Option<String>,
    /// `on-demand`, `spot`, `capacity-block`.
    pub supported_usage_classes: Vec<String>,
    /// `hvm`, `paravirtual`.
    pub supported_virtualization_types: Vec<String>,
    pub processor_info: ProcessorInfo,
    /// `VCpuInfo.DefaultVCpus`.
    pub default_vcpus: i32,
    /// `MemoryInfo.SizeInMiB`.
    pub memory_mib: i64,
    pub instance_storage_info: Option<InstanceStorageInfo>,
    pub ebs_info: EbsInfo,
    pub network_info: NetworkInfo,
    /// `GpuInfo.Gpus`.
    pub gpus: Vec<GpuDevice>,
    /// `InferenceAcceleratorInfo.Accelerators`.
    pub inference_accelerators: Vec<InferenceDevice>,
    /// `NeuronInfo.NeuronDevices`.
    pub neuron_devices: Vec<NeuronDevice>,
    /// `PlacementGroupInfo.SupportedStrategies`.
    pub placement_strategies: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ProcessorInfo {
    /// `x86_64`, `arm64`, `i386`, `x86_64_mac`, `arm64_mac`.
    pub supported_architectures: Vec<String>,
    pub manufacturer: Option<String>,
    pub sustained_clock_speed_ghz: Option<f64>,
    pub supported_features: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct InstanceStorageInfo {
    pub total_size_gb: i64,
    /// `unsupported`, `supported` or `required`.
    pub nvme_support: String,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct EbsInfo {
    /// `unsupported`, `supported` or `default`.
    pub ebs_optimized_support: String,
    /// `EbsOptimizedInfo.MaximumBandwidthInMbps`.
    pub maximum_bandwidth_mbps: Option<i32>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct NetworkInfo {
    /// Over all cards.
    pub maximum_network_interfaces: i32,
    pub default_network_card_index: i32,
    pub network_cards: Vec<NetworkCard>,
    pub ipv4_addresses_per_interface: i32,
    pub encryption_in_transit_supported: bool,
    /// `unsupported`, `supported` or `required`.
    pub ena_support: String,
    /// `EfaInfo.MaximumEfaInterfaces`; absent if the type has no EFA.
    pub maximum_efa_interfaces: Option<i32>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct NetworkCard {
    pub network_card_index: i32,
    pub maximum_network_interfaces: i32,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct GpuDevice {
    pub name: String,
    /// `NVIDIA`, `AMD`, `Habana`.
    pub manufacturer: String,
    pub count: i32,
    /// Of one GPU.
    pub memory_mib: i32,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct InferenceDevice {
    pub name: String,
    pub manufacturer: String,
    pub count: i32,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct NeuronDevice {
    pub name: String,
    pub count: i32,
    /// `CoreInfo.Count`, of one device.
    pub cores: i32,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct DescribeInstanceTypeOfferings {
    /// `region` (the default), `availability-zone` or `availability-zone-id`.
    pub location_type: Option<String>,
    pub filters: Vec<Filter>,
    pub max_results: Option<i32>,
    pub next_token: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct InstanceTypeOffering {
    pub instance_type: String,
    pub location_type: String,
    pub location: String,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct DescribeSpotPriceHistory {
    pub instance_types: Vec<String>,
    pub product_descriptions: Vec<String>,
    pub start_time: Option<Timestamp>,
    pub max_results: Option<i32>,
    pub next_token: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct SpotPrice {
    pub instance_type: String,
    pub availability_zone: String,
    pub product_description: String,
    /// A decimal number, for one hour.
    pub spot_price: String,
    pub timestamp: Timestamp,
}
