use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    BlockDeviceMapping, ConnectionTracking, CpuOptions, Ec2NodeClassStatus, InstanceStorePolicy,
    KubeletConfiguration, MetadataOptions, NetworkInterface, StringMap,
};
use crate::ObjectMeta;
use crate::names::{self, condition};
use crate::schema::{self, Opaque, class_rules, patterns};

/// An EC2NodeClass holds the AWS settings of nodes: their image, network, identity and disks.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
pub struct Ec2NodeClass {
    #[serde(default)]
    #[schemars(with = "Option<Opaque>", !default)]
    pub metadata: ObjectMeta,
    #[serde(default)]
    #[schemars(transform = schema::no_default)]
    pub spec: Ec2NodeClassSpec,
    #[serde(default)]
    #[schemars(transform = schema::no_default)]
    pub status: Ec2NodeClassStatus,
}

custom_resource!(Ec2NodeClass, group = names::AWS_GROUP, kind = "EC2NodeClass", plural = "ec2nodeclasses");

impl Ec2NodeClass {
    /// With reserved capacity on, `CapacityReservationsReady` joins these.
    pub const READY_PREREQUISITES: &'static [&'static str] = &[
        condition::AMIS_READY,
        condition::SUBNETS_READY,
        condition::SECURITY_GROUPS_READY,
        condition::INSTANCE_PROFILE_READY,
        condition::VALIDATION_SUCCEEDED,
        condition::PLACEMENT_GROUP_READY,
    ];

    /// The family that user data is written for: `amiFamily`, else the alias's, else `Custom`.
    pub fn ami_family(&self) -> AmiFamily {
        self.spec.ami_family.or_else(|| Some(self.alias()?.family)).unwrap_or(AmiFamily::Custom)
    }

    /// The alias among the AMI selector terms, if there is one and it names a family.
    pub fn alias(&self) -> Option<AmiAlias<'_>> {
        let alias = self.spec.ami_selector_terms.iter().find_map(|term| term.alias.as_deref())?;
        let (name, version) = alias.split_once('@')?;
        let family = *AmiFamily::ALL.iter().find(|family| family.alias_name() == Some(name))?;
        Some(AmiAlias { family, version })
    }
}

/// An alias such as `al2023@latest`, taken apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct AmiAlias<'a> {
    pub family: AmiFamily,
    pub version: &'a str,
}

words! {
    AmiFamily {
        Al2 = "AL2",
        Al2023 = "AL2023",
        Bottlerocket = "Bottlerocket",
        Custom = "Custom",
        Windows2019 = "Windows2019",
        Windows2022 = "Windows2022",
        Windows2025 = "Windows2025",
    }
}

impl AmiFamily {
    /// The family's name in an alias. `Custom` has none.
    pub fn alias_name(self) -> Option<&'static str> {
        match self {
            Self::Al2 => Some("al2"),
            Self::Al2023 => Some("al2023"),
            Self::Bottlerocket => Some("bottlerocket"),
            Self::Custom => None,
            Self::Windows2019 => Some("windows2019"),
            Self::Windows2022 => Some("windows2022"),
            Self::Windows2025 => Some("windows2025"),
        }
    }

    pub fn is_windows(self) -> bool {
        matches!(self, Self::Windows2019 | Self::Windows2022 | Self::Windows2025)
    }
}

/// How instances are launched. In each list of selector terms, a resource is selected when it meets
/// every field of any one term.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(transform = class_rules::spec)]
pub struct Ec2NodeClassSpec {
    /// The subnets that instances may be launched in.
    #[schemars(length(max = 30), transform = class_rules::subnet_terms)]
    pub subnet_selector_terms: Vec<SubnetSelectorTerm>,
    /// The security groups of each instance. All that are selected are attached.
    #[schemars(length(max = 30), transform = class_rules::security_group_terms)]
    pub security_group_selector_terms: Vec<SecurityGroupSelectorTerm>,
    /// The capacity reservations that instances may be launched into.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 30), transform = class_rules::reservation_terms)]
    pub capacity_reservation_selector_terms: Vec<CapacityReservationSelectorTerm>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub placement_group_selector: Option<PlacementGroupSelector>,
    /// Whether instances get a public IP address. The subnet decides if absent.
    #[serde(rename = "associatePublicIPAddress", skip_serializing_if = "Option::is_none")]
    pub associate_public_ip_address: Option<bool>,
    /// How many IP prefixes are assigned to an instance's network interface at launch.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0))]
    pub ip_prefix_count: Option<i32>,
    /// The images that instances may boot. Each gets the newest that suits its instance type.
    #[schemars(length(min = 1, max = 30), transform = class_rules::ami_terms)]
    pub ami_selector_terms: Vec<AmiSelectorTerm>,
    /// The operating system of the images, which decides the form of the user data and the default
    /// disks. Needed unless an alias implies it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ami_family: Option<AmiFamily>,
    /// User data in the family's format, merged with what the node needs to join the cluster. For
    /// `Custom` it is passed as it is.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub user_data: Option<String>,
    /// The IAM role of the nodes. An instance profile is made for it. Excludes `instanceProfile`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(transform = schema::not_empty)]
    pub role: Option<String>,
    /// An instance profile that you manage yourself. Excludes `role`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(transform = schema::not_empty)]
    pub instance_profile: Option<String>,
    /// Tags for the instances and the other AWS resources made for them.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(transform = class_rules::tags)]
    pub tags: Option<StringMap>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kubelet: Option<KubeletConfiguration>,
    /// The disks of each instance, in place of the family's defaults.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 50), transform = class_rules::block_device_mappings)]
    pub block_device_mappings: Option<Vec<BlockDeviceMapping>>,
    /// `RAID0` joins the local NVMe disks and makes them the node's ephemeral storage.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub instance_store_policy: Option<InstanceStorePolicy>,
    /// The network interfaces of each instance, in place of the default one.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 150), transform = class_rules::network_interfaces)]
    pub network_interfaces: Option<Vec<NetworkInterface>>,
    /// Whether CloudWatch gets an instance's metrics every minute.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub detailed_monitoring: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(extend("default" = MetadataOptions::served_by_default()))]
    pub metadata_options: Option<MetadataOptions>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub connection_tracking: Option<ConnectionTracking>,
    /// Passed to EC2 as the `Context` of each fleet request. AWS reserves its meaning.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub context: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cpu_options: Option<CpuOptions>,
}

/// Selects subnets.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SubnetSelectorTerm {
    /// Tags that the subnet must have. The value `*` matches any.
    #[serde(default, skip_serializing_if = "StringMap::is_empty")]
    #[schemars(transform = class_rules::selector_tags)]
    pub tags: StringMap,
    /// The subnet's ID.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(pattern("subnet-[0-9a-z]+"))]
    pub id: Option<String>,
}

/// Selects security groups.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SecurityGroupSelectorTerm {
    /// Tags that the group must have. The value `*` matches any.
    #[serde(default, skip_serializing_if = "StringMap::is_empty")]
    #[schemars(transform = class_rules::selector_tags)]
    pub tags: StringMap,
    /// The group's ID.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(pattern("sg-[0-9a-z]+"))]
    pub id: Option<String>,
    /// The group's name, which is not its `Name` tag.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
}

/// Selects capacity reservations.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CapacityReservationSelectorTerm {
    /// Tags that the reservation must have. The value `*` matches any.
    #[serde(default, skip_serializing_if = "StringMap::is_empty")]
    #[schemars(transform = class_rules::selector_tags)]
    pub tags: StringMap,
    /// The reservation's ID.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(pattern(patterns::RESERVATION_ID))]
    pub id: Option<String>,
    /// The AWS account that owns the reservation.
    #[serde(rename = "ownerID", skip_serializing_if = "Option::is_none")]
    #[schemars(pattern(patterns::ACCOUNT_ID))]
    pub owner_id: Option<String>,
    /// Whether the reservation takes any matching instance or only those that name it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub instance_match_criteria: Option<InstanceMatchCriteria>,
}

words! {
    InstanceMatchCriteria { Open = "open", Targeted = "targeted" }
}

/// The placement group that instances are launched into, by name or by ID.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(transform = class_rules::placement_group)]
pub struct PlacementGroupSelector {
    /// The group's name.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1))]
    pub name: Option<String>,
    /// The group's ID.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(pattern("^pg-[0-9a-z]+$"))]
    pub id: Option<String>,
}

/// Selects images.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AmiSelectorTerm {
    /// An EKS-optimized image as `family@version`, such as `al2023@v20240807`. With the version
    /// `latest`, each new release drifts the nodes.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 30), transform = class_rules::alias)]
    pub alias: Option<String>,
    /// Tags that the image must have. The value `*` matches any.
    #[serde(default, skip_serializing_if = "StringMap::is_empty")]
    #[schemars(transform = class_rules::selector_tags)]
    pub tags: StringMap,
    /// The image's ID.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(pattern("ami-[0-9a-z]+"))]
    pub id: Option<String>,
    /// The image's name, which is not its `Name` tag. `*` is a wildcard.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// The image's owner: an account ID, `self`, `amazon` or `aws-marketplace`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub owner: Option<String>,
    /// The name or ARN of an SSM parameter that holds the image's ID.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ssm_parameter: Option<String>,
}
