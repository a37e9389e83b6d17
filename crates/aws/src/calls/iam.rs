//! Instance profiles. A missing profile or role is the error `NoSuchEntity`, a name already taken
//! `EntityAlreadyExists`, and a second role on one profile `LimitExceeded`.

use jiff::Timestamp;

use super::Tags;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct InstanceProfile {
    pub instance_profile_name: String,
    pub instance_profile_id: String,
    pub arn: String,
    pub path: String,
    pub create_date: Timestamp,
    /// `Roles[].RoleName`: none or one.
    pub role_names: Vec<String>,
    /// [`ListInstanceProfiles`] leaves them out.
    pub tags: Tags,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct GetInstanceProfile {
    pub instance_profile_name: String,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct CreateInstanceProfile {
    pub instance_profile_name: String,
    pub path: Option<String>,
    pub tags: Tags,
}

/// Fails with `DeleteConflict` while the profile holds a role.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct DeleteInstanceProfile {
    pub instance_profile_name: String,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct AddRoleToInstanceProfile {
    pub instance_profile_name: String,
    pub role_name: String,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct RemoveRoleFromInstanceProfile {
    pub instance_profile_name: String,
    pub role_name: String,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ListInstanceProfiles {
    pub path_prefix: Option<String>,
    pub max_items: Option<i32>,
    pub marker: Option<String>,
}
