//! The services of which the controller makes a single call: SSM, Pricing, EKS and zonal shift.

use jiff::Timestamp;

/// Fails with `ParameterNotFound`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct GetParameter {
    pub name: String,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Parameter {
    pub name: String,
    pub value: String,
}

/// Each item of the answer is a JSON document that describes one product and its prices.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct GetProducts {
    pub service_code: String,
    pub filters: Vec<TermMatch>,
    pub max_results: Option<i32>,
    pub next_token: Option<String>,
}

/// A pricing filter of type `TERM_MATCH`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct TermMatch {
    pub field: String,
    pub value: String,
}

/// Fails with `ResourceNotFoundException`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct DescribeCluster {
    pub name: String,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Cluster {
    pub name: String,
    pub arn: String,
    pub endpoint: Option<String>,
    /// `major.minor`.
    pub version: Option<String>,
    /// `certificateAuthority.data`, in base64.
    pub certificate_authority: Option<String>,
    /// `kubernetesNetworkConfig.serviceIpv4Cidr`.
    pub service_ipv4_cidr: Option<String>,
    /// `kubernetesNetworkConfig.serviceIpv6Cidr`.
    pub service_ipv6_cidr: Option<String>,
    /// `accessConfig.authenticationMode`: `API`, `API_AND_CONFIG_MAP` or `CONFIG_MAP`.
    pub authentication_mode: Option<String>,
    /// `identity.oidc.issuer`, a URL.
    pub oidc_issuer: Option<String>,
    /// `resourcesVpcConfig.subnetIds`.
    pub subnet_ids: Vec<String>,
    /// `resourcesVpcConfig.clusterSecurityGroupId`.
    pub security_group_id: Option<String>,
}

/// Fails with `ResourceNotFoundException` unless zonal shift is enabled on the cluster.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct GetManagedResource {
    /// The cluster's ARN.
    pub resource_identifier: String,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ManagedResource {
    pub zonal_shifts: Vec<ZonalShift>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ZonalShift {
    pub zonal_shift_id: String,
    /// A zone's id, such as `use1-az1`.
    pub away_from: String,
    /// `APPLIED` or `NOT_APPLIED`.
    pub applied_status: String,
    pub start_time: Timestamp,
    pub expiry_time: Timestamp,
}
