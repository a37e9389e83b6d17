use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{InstanceMatchCriteria, Operator};
use crate::Conditions;
use crate::schema::{self, DateTime, patterns};

/// What the class's selectors found in AWS.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Ec2NodeClassStatus {
    /// The selected subnets.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub subnets: Vec<Subnet>,
    /// The selected security groups.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub security_groups: Vec<SecurityGroup>,
    /// The selected capacity reservations.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub capacity_reservations: Vec<CapacityReservation>,
    /// The selected images, newest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub amis: Vec<Ami>,
    /// The instance profile that instances are launched with.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub instance_profile: Option<String>,
    /// Whether the class is fit to launch instances, and if not, why.
    #[serde(default, skip_serializing_if = "Conditions::is_empty")]
    pub conditions: Conditions,
}

/// A subnet that instances may be launched in.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Subnet {
    /// The subnet's ID.
    pub id: String,
    /// The name of its availability zone.
    pub zone: String,
    /// The ID of that zone, which is the same in every account.
    #[serde(rename = "zoneID", skip_serializing_if = "Option::is_none")]
    pub zone_id: Option<String>,
}

/// A security group that is attached to each instance.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SecurityGroup {
    /// The group's ID.
    pub id: String,
    /// The group's name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
}

/// An image that instances may boot.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Ami {
    /// The image's ID.
    pub id: String,
    /// Whether its owner has deprecated it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub deprecated: bool,
    /// The image's name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// The labels that an instance type must have to boot it.
    pub requirements: Vec<AmiRequirement>,
}

/// A bound on one label of an instance type.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AmiRequirement {
    /// The label's key.
    pub key: String,
    /// How the label's value relates to `values`.
    #[schemars(with = "String")]
    pub operator: Operator,
    /// The values that the operator takes.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(transform = schema::atomic_list)]
    pub values: Vec<String>,
}

/// A capacity reservation that instances may be launched into.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CapacityReservation {
    /// The zone that the capacity is in.
    pub availability_zone: String,
    /// When the reservation ends, if it does.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<DateTime>")]
    pub end_time: Option<Timestamp>,
    /// The reservation's ID.
    #[schemars(pattern(patterns::RESERVATION_ID))]
    pub id: String,
    /// Whether it takes any matching instance or only those that name it.
    pub instance_match_criteria: InstanceMatchCriteria,
    /// The instance type that is reserved.
    pub instance_type: String,
    /// The AWS account that owns it.
    #[serde(rename = "ownerID")]
    #[schemars(pattern(patterns::ACCOUNT_ID))]
    pub owner_id: String,
    /// An ordinary reservation or a capacity block.
    #[serde(default)]
    pub reservation_type: ReservationType,
    /// Whether its owner can take the capacity back.
    #[serde(default)]
    #[schemars(transform = schema::no_default)]
    pub interruptible: bool,
    /// `expiring` once a capacity block is about to end and takes no more instances.
    #[serde(default)]
    pub state: ReservationState,
}

words! {
    #[derive(Default)]
    ReservationType {
        #[default]
        Default = "default",
        CapacityBlock = "capacity-block",
    }
}

words! {
    #[derive(Default)]
    ReservationState {
        #[default]
        Active = "active",
        Expiring = "expiring",
    }
}
