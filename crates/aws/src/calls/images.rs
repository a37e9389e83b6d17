//! Machine images.

use super::{Filter, Tags};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct DescribeImages {
    pub image_ids: Vec<String>,
    /// Account ids, `self`, `amazon` or `aws-marketplace`.
    pub owners: Vec<String>,
    pub filters: Vec<Filter>,
    pub include_deprecated: bool,
    pub max_results: Option<i32>,
    pub next_token: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Image {
    pub image_id: String,
    pub name: String,
    /// `x86_64`, `arm64`, and others that kerf cannot use.
    pub architecture: String,
    pub state: String,
    pub owner_id: String,
    pub image_owner_alias: Option<String>,
    /// RFC 3339; EC2 types it as a string.
    pub creation_date: String,
    /// RFC 3339. It may lie in the future.
    pub deprecation_time: Option<String>,
    pub tags: Tags,
}
