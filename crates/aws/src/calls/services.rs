//! The services of which kerf makes a single call: SSM, Pricing and EKS.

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
}
