//! Subnets and security groups.

use super::{Filter, Tags};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct DescribeSubnets {
    /// An unknown id here is an error, unlike one in the filter `subnet-id`.
    pub subnet_ids: Vec<String>,
    pub filters: Vec<Filter>,
    pub max_results: Option<i32>,
    pub next_token: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Subnet {
    pub subnet_id: String,
    pub vpc_id: String,
    pub availability_zone: String,
    pub availability_zone_id: String,
    pub available_ip_address_count: i32,
    pub tags: Tags,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct DescribeSecurityGroups {
    /// An unknown id here is an error, unlike one in the filter `group-id`.
    pub group_ids: Vec<String>,
    pub filters: Vec<Filter>,
    pub max_results: Option<i32>,
    pub next_token: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct SecurityGroup {
    pub group_id: String,
    pub group_name: String,
    pub vpc_id: String,
    pub tags: Tags,
}
