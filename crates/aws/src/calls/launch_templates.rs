//! Launch templates.

use jiff::Timestamp;

use super::{Filter, TagSpecification, Tags};

/// Fails with `InvalidLaunchTemplateName.AlreadyExistsException` if the name is taken.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct CreateLaunchTemplate {
    pub launch_template_name: String,
    pub launch_template_data: LaunchTemplateData,
    pub tag_specifications: Vec<TagSpecification>,
    pub client_token: Option<String>,
    pub dry_run: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct LaunchTemplateData {
    pub image_id: Option<String>,
    /// In base64.
    pub user_data: Option<String>,
    /// `IamInstanceProfile.Name`.
    pub iam_instance_profile_name: Option<String>,
    /// `Monitoring.Enabled`.
    pub monitoring: Option<bool>,
    /// `EnclaveOptions.Enabled`.
    pub enclave: Option<bool>,
    /// `CpuOptions.NestedVirtualization`.
    pub nested_virtualization: Option<String>,
    pub placement: Option<Placement>,
    pub metadata_options: Option<MetadataOptions>,
    pub block_device_mappings: Vec<BlockDeviceMapping>,
    pub network_interfaces: Vec<NetworkInterface>,
    pub security_group_ids: Vec<String>,
    /// `CapacityReservationSpecification.CapacityReservationPreference`.
    pub capacity_reservation_preference: Option<String>,
    /// `CapacityReservationSpecification.CapacityReservationTarget.CapacityReservationId`.
    pub capacity_reservation_id: Option<String>,
    /// `InstanceMarketOptions.MarketType`.
    pub market_type: Option<String>,
    pub tag_specifications: Vec<TagSpecification>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Placement {
    /// `default` or `dedicated`.
    pub tenancy: Option<String>,
    pub group_id: Option<String>,
    pub partition_number: Option<i32>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct MetadataOptions {
    pub http_endpoint: Option<String>,
    pub http_protocol_ipv6: Option<String>,
    pub http_put_response_hop_limit: Option<i32>,
    pub http_tokens: Option<String>,
    pub instance_metadata_tags: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct BlockDeviceMapping {
    pub device_name: Option<String>,
    pub ebs: Option<EbsBlockDevice>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct EbsBlockDevice {
    pub delete_on_termination: Option<bool>,
    pub encrypted: Option<bool>,
    pub iops: Option<i32>,
    pub kms_key_id: Option<String>,
    pub snapshot_id: Option<String>,
    pub throughput: Option<i32>,
    pub volume_initialization_rate: Option<i32>,
    pub volume_size_gib: Option<i32>,
    pub volume_type: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct NetworkInterface {
    pub network_card_index: Option<i32>,
    pub device_index: Option<i32>,
    /// `interface`, `efa` or `efa-only`.
    pub interface_type: Option<String>,
    /// Security group ids.
    pub groups: Vec<String>,
    pub subnet_id: Option<String>,
    pub associate_public_ip_address: Option<bool>,
    pub ipv4_prefix_count: Option<i32>,
    pub ipv6_prefix_count: Option<i32>,
    pub ipv6_address_count: Option<i32>,
    pub primary_ipv6: Option<bool>,
    pub connection_tracking: Option<ConnectionTracking>,
}

/// Timeouts in seconds.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ConnectionTracking {
    pub tcp_established_timeout: Option<i32>,
    pub udp_stream_timeout: Option<i32>,
    pub udp_timeout: Option<i32>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct LaunchTemplate {
    pub launch_template_id: String,
    pub launch_template_name: String,
    pub create_time: Timestamp,
    pub tags: Tags,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct DescribeLaunchTemplates {
    /// An unknown name here fails with `InvalidLaunchTemplateName.NotFoundException`.
    pub launch_template_names: Vec<String>,
    pub filters: Vec<Filter>,
    pub max_results: Option<i32>,
    pub next_token: Option<String>,
}

/// Takes a name or an id, not both.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct DeleteLaunchTemplate {
    pub launch_template_name: Option<String>,
    pub launch_template_id: Option<String>,
}

/// A reference to a template, by name or by id.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct LaunchTemplateSpecification {
    pub launch_template_name: Option<String>,
    pub launch_template_id: Option<String>,
    /// A number, `$Latest` or `$Default`.
    pub version: Option<String>,
}
