//! kerf's request types to the SDK's.

use aws_sdk_ec2::types as ec2;
use kerf_aws::calls::*;

/// An empty list is left out: the query protocol would send it as a parameter with no value.
pub(crate) fn list<T, U>(items: Vec<T>, convert: impl FnMut(T) -> U) -> Option<Vec<U>> {
    (!items.is_empty()).then(|| items.into_iter().map(convert).collect())
}

pub(crate) fn flag(value: bool) -> Option<bool> {
    value.then_some(true)
}

/// The SDK's enumerations carry values that they do not know, such as a new instance type.
pub(crate) fn enumeration<E: for<'a> From<&'a str>>(value: String) -> E {
    E::from(&value)
}

pub(crate) fn filter(filter: Filter) -> ec2::Filter {
    ec2::Filter::builder().name(filter.name).set_values(Some(filter.values)).build()
}

pub(crate) fn tags(tags: Tags) -> Option<Vec<ec2::Tag>> {
    list(tags.into_iter().collect(), |(key, value)| ec2::Tag::builder().key(key).value(value).build())
}

pub(crate) fn tag_specification(specification: TagSpecification) -> ec2::TagSpecification {
    ec2::TagSpecification::builder()
        .resource_type(enumeration(specification.resource_type))
        .set_tags(tags(specification.tags))
        .build()
}

pub(crate) fn fleet_config(config: FleetLaunchTemplateConfig) -> ec2::FleetLaunchTemplateConfigRequest {
    let template = config.launch_template_specification;
    let template = ec2::FleetLaunchTemplateSpecificationRequest::builder()
        .set_launch_template_name(template.launch_template_name)
        .set_launch_template_id(template.launch_template_id)
        .set_version(template.version);
    ec2::FleetLaunchTemplateConfigRequest::builder()
        .launch_template_specification(template.build())
        .set_overrides(list(config.overrides, |choice| {
            ec2::FleetLaunchTemplateOverridesRequest::builder()
                .set_instance_type(choice.instance_type.map(enumeration))
                .set_subnet_id(choice.subnet_id)
                .set_availability_zone(choice.availability_zone)
                .set_image_id(choice.image_id)
                .set_priority(choice.priority)
                .build()
        }))
        .build()
}

pub(crate) fn launch_template_data(data: LaunchTemplateData) -> ec2::RequestLaunchTemplateData {
    ec2::RequestLaunchTemplateData::builder()
        .set_image_id(data.image_id)
        .set_user_data(data.user_data)
        .set_iam_instance_profile(data.iam_instance_profile_name.map(|name| {
            ec2::LaunchTemplateIamInstanceProfileSpecificationRequest::builder().name(name).build()
        }))
        .set_monitoring(
            data.monitoring.map(|on| ec2::LaunchTemplatesMonitoringRequest::builder().enabled(on).build()),
        )
        .set_enclave_options(
            data.enclave.map(|on| ec2::LaunchTemplateEnclaveOptionsRequest::builder().enabled(on).build()),
        )
        .set_cpu_options(data.nested_virtualization.map(|state| {
            ec2::LaunchTemplateCpuOptionsRequest::builder().nested_virtualization(enumeration(state)).build()
        }))
        .set_placement(data.placement.map(placement))
        .set_metadata_options(data.metadata_options.map(metadata_options))
        .set_block_device_mappings(list(data.block_device_mappings, block_device_mapping))
        .set_network_interfaces(list(data.network_interfaces, template_interface))
        .set_security_group_ids(list(data.security_group_ids, String::from))
        .set_capacity_reservation_specification(capacity_reservation(
            data.capacity_reservation_preference,
            data.capacity_reservation_id,
        ))
        .set_instance_market_options(data.market_type.map(|market| {
            ec2::LaunchTemplateInstanceMarketOptionsRequest::builder()
                .market_type(enumeration(market))
                .build()
        }))
        .set_tag_specifications(list(data.tag_specifications, |specification| {
            ec2::LaunchTemplateTagSpecificationRequest::builder()
                .resource_type(enumeration(specification.resource_type))
                .set_tags(tags(specification.tags))
                .build()
        }))
        .build()
}

fn placement(placement: Placement) -> ec2::LaunchTemplatePlacementRequest {
    ec2::LaunchTemplatePlacementRequest::builder()
        .set_tenancy(placement.tenancy.map(enumeration))
        .set_group_id(placement.group_id)
        .set_partition_number(placement.partition_number)
        .build()
}

fn metadata_options(options: MetadataOptions) -> ec2::LaunchTemplateInstanceMetadataOptionsRequest {
    ec2::LaunchTemplateInstanceMetadataOptionsRequest::builder()
        .set_http_endpoint(options.http_endpoint.map(enumeration))
        .set_http_protocol_ipv6(options.http_protocol_ipv6.map(enumeration))
        .set_http_put_response_hop_limit(options.http_put_response_hop_limit)
        .set_http_tokens(options.http_tokens.map(enumeration))
        .set_instance_metadata_tags(options.instance_metadata_tags.map(enumeration))
        .build()
}

fn block_device_mapping(mapping: BlockDeviceMapping) -> ec2::LaunchTemplateBlockDeviceMappingRequest {
    ec2::LaunchTemplateBlockDeviceMappingRequest::builder()
        .set_device_name(mapping.device_name)
        .set_ebs(mapping.ebs.map(|ebs| {
            ec2::LaunchTemplateEbsBlockDeviceRequest::builder()
                .set_delete_on_termination(ebs.delete_on_termination)
                .set_encrypted(ebs.encrypted)
                .set_iops(ebs.iops)
                .set_kms_key_id(ebs.kms_key_id)
                .set_snapshot_id(ebs.snapshot_id)
                .set_throughput(ebs.throughput)
                .set_volume_initialization_rate(ebs.volume_initialization_rate)
                .set_volume_size(ebs.volume_size_gib)
                .set_volume_type(ebs.volume_type.map(enumeration))
                .build()
        }))
        .build()
}

fn capacity_reservation(
    preference: Option<String>,
    id: Option<String>,
) -> Option<ec2::LaunchTemplateCapacityReservationSpecificationRequest> {
    (preference.is_some() || id.is_some()).then(|| {
        ec2::LaunchTemplateCapacityReservationSpecificationRequest::builder()
            .set_capacity_reservation_preference(preference.map(enumeration))
            .set_capacity_reservation_target(
                id.map(|id| ec2::CapacityReservationTarget::builder().capacity_reservation_id(id).build()),
            )
            .build()
    })
}

/// EC2 has two unrelated types, with the same fields, for an interface in a template and in a launch.
macro_rules! interface_conversion {
    ($visibility:vis fn $name:ident -> $target:ty) => {
        $visibility fn $name(interface: NetworkInterface) -> $target {
            <$target>::builder()
                .set_network_card_index(interface.network_card_index)
                .set_device_index(interface.device_index)
                .set_interface_type(interface.interface_type)
                .set_groups(list(interface.groups, String::from))
                .set_subnet_id(interface.subnet_id)
                .set_associate_public_ip_address(interface.associate_public_ip_address)
                .set_ipv4_prefix_count(interface.ipv4_prefix_count)
                .set_ipv6_prefix_count(interface.ipv6_prefix_count)
                .set_ipv6_address_count(interface.ipv6_address_count)
                .set_primary_ipv6(interface.primary_ipv6)
                .set_connection_tracking_specification(interface.connection_tracking.map(connection_tracking))
                .build()
        }
    };
}

interface_conversion!(fn template_interface -> ec2::LaunchTemplateInstanceNetworkInterfaceSpecificationRequest);
interface_conversion!(pub(crate) fn instance_interface -> ec2::InstanceNetworkInterfaceSpecification);

fn connection_tracking(timeouts: ConnectionTracking) -> ec2::ConnectionTrackingSpecificationRequest {
    ec2::ConnectionTrackingSpecificationRequest::builder()
        .set_tcp_established_timeout(timeouts.tcp_established_timeout)
        .set_udp_stream_timeout(timeouts.udp_stream_timeout)
        .set_udp_timeout(timeouts.udp_timeout)
        .build()
}
