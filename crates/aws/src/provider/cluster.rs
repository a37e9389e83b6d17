//! The checks made at start, and what EKS knows about the cluster.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use jiff::{SignedDuration, Timestamp};
use kerf_engine::CloudError;

use super::access::{Right, Witnessed};
use super::{Provider, lock, unless};
use crate::Settings;
use crate::blueprint::Blueprint;
use crate::calls::{AwsApi, Cluster, DescribeCluster, DescribeInstanceTypes, Filter};
use crate::error::{call_failed, cloud_error, is_denial};
use crate::selectors::given;
use crate::user_data::ClusterAccess;

const VERSION_REFRESH_INTERVAL: SignedDuration = SignedDuration::from_mins(5);
/// Karpenter's reason for an AL2023 class that cannot be set up. Here it means that EKS will not
/// describe the cluster, as opposed to a call that failed and may not fail again.
pub(super) const UNKNOWABLE: &str = "ClusterCIDRResolutionFailed";

/// Why the provider cannot start, and what to do about it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct StartError(String);

impl From<CloudError> for StartError {
    fn from(error: CloudError) -> Self {
        Self(error.message)
    }
}

#[derive(Debug)]
pub(super) struct ClusterFacts {
    /// `major.minor`.
    version: String,
    version_read_at: Timestamp,
    /// What EKS has said. What is read from it cannot change, and is asked for only once it is needed.
    described: Cluster,
}

/// What user data says of the cluster besides the settings.
pub(super) struct Addresses {
    endpoint: String,
    service_cidr: String,
}

impl Addresses {
    pub fn with<'a>(&'a self, settings: &'a Settings) -> ClusterAccess<'a> {
        ClusterAccess { settings, endpoint: &self.endpoint, service_cidr: &self.service_cidr }
    }
}

pub(super) async fn discover(
    api: &Witnessed<impl AwsApi>,
    settings: &Settings,
    now: Timestamp,
) -> Result<ClusterFacts, StartError> {
    check(settings).map_err(|advice| StartError(advice.into()))?;
    let outlasts = |call| settings.outlast_denials && api.lacks(Right::Call(call));
    // The filter keeps the answer short on stand-ins for EC2 that ignore a dry run.
    let filters = vec![Filter::new("instance-type", ["m5.large"])];
    let probe = DescribeInstanceTypes { filters, dry_run: true, ..Default::default() };
    if let Err(error) = unless(&["DryRunOperation"], api.describe_instance_types(probe).await)
        && !outlasts("describe_instance_types")
    {
        let failure = call_failed("Unreachable", "ec2:DescribeInstanceTypes", &error);
        return Err(StartError(format!("cannot use EC2 in {}: {failure}", settings.region)));
    }

    let endpoint = given(&settings.cluster_endpoint);
    let mut described = Cluster::default();
    if settings.eks_control_plane || endpoint.is_none() {
        match describe(api, settings).await {
            Ok(found) if endpoint.or(given(&found.endpoint)).is_some() => described = found,
            Ok(_) => {
                let name = &settings.cluster_name;
                return Err(StartError(format!(
                    "EKS has no endpoint for {name} yet; wait, or set --cluster-endpoint"
                )));
            }
            Err(error) if outlasts("describe_cluster") => {
                tracing::error!(%error, "EKS does not describe the cluster")
            }
            Err(error) if settings.eks_control_plane => {
                return Err(StartError(format!(
                    "cannot read the Kubernetes version, as --eks-control-plane asks: {error}"
                )));
            }
            Err(error) => return Err(StartError(no_endpoint(&error))),
        }
    }
    let version = given(&described.version)
        .filter(|_| settings.eks_control_plane)
        .unwrap_or(&settings.kubernetes_version);
    let version = major_minor(version)
        .ok_or_else(|| StartError(format!("the cluster's version {version:?} is not of the form 1.34")))?;
    Ok(ClusterFacts { version, version_read_at: now, described })
}

fn no_endpoint(error: &CloudError) -> String {
    format!("cannot find the API server's endpoint: {error}; or set --cluster-endpoint")
}

fn check(settings: &Settings) -> Result<(), &'static str> {
    let is_url = |url: &str| {
        url.split_once("://").is_some_and(|(scheme, rest)| !scheme.is_empty() && !rest.is_empty())
    };
    let mut bundle = settings.cluster_ca_bundle.clone();
    bundle.retain(|c| !matches!(c, '\r' | '\n'));
    let minute = SignedDuration::from_mins(1);
    let checks = [
        (
            !settings.cluster_name.is_empty(),
            "the cluster's name is missing; set --cluster-name or CLUSTER_NAME",
        ),
        (!settings.region.is_empty(), "the AWS region is missing; set AWS_REGION"),
        (
            given(&settings.cluster_endpoint).is_none_or(is_url),
            "--cluster-endpoint must be a URL that starts with https://",
        ),
        (
            BASE64_STANDARD.decode(bundle).is_ok(),
            "--cluster-ca-bundle must be the PEM certificate encoded in base64",
        ),
        (
            (0.0..1.0).contains(&settings.vm_memory_overhead_percent),
            "--vm-memory-overhead-percent must be a fraction below 1; write 0.075 for 7.5%",
        ),
        (settings.ami_refresh_interval >= minute, "--ami-refresh-interval must be at least 1m"),
        (settings.subnet_refresh_interval >= minute, "--subnet-refresh-interval must be at least 1m"),
    ];
    checks.into_iter().find(|&(holds, _)| !holds).map_or(Ok(()), |(_, advice)| Err(advice))
}

/// `1.34` for a Kubernetes version such as `v1.34.3-eks-1a2b`.
pub fn major_minor(version: &str) -> Option<String> {
    let (major, rest) = version.trim_start_matches('v').split_once('.')?;
    let minor = rest.split(|c: char| !c.is_ascii_digit()).next()?;
    Some(format!("{}.{}", major.parse::<u32>().ok()?, minor.parse::<u32>().ok()?))
}

fn service_cidr(cluster: &Cluster) -> Option<&str> {
    given(&cluster.service_ipv4_cidr).or(given(&cluster.service_ipv6_cidr))
}

async fn describe(api: &impl AwsApi, settings: &Settings) -> Result<Cluster, CloudError> {
    let Settings { cluster_name, region, .. } = settings;
    api.describe_cluster(DescribeCluster { name: cluster_name.clone() }).await.map_err(|error| {
        if error.is("ResourceNotFoundException") {
            let message = format!(
                "EKS has no cluster {cluster_name:?} in {region}; check --cluster-name and AWS_REGION"
            );
            return cloud_error(UNKNOWABLE, message);
        }
        call_failed(
            if is_denial(&error) { UNKNOWABLE } else { "ClusterLookupFailed" },
            // A policy that is limited to one cluster denies a misspelt name.
            &format!("eks:DescribeCluster on the cluster {cluster_name:?}"),
            &error,
        )
    })
}

impl<A: AwsApi> Provider<A> {
    /// Follows an upgrade of the API server, so that aliases give the images of its version. Has no
    /// effect if the version is taken from EKS, or makes no sense.
    pub fn set_kubernetes_version(&self, version: &str) {
        if let Some(version) = major_minor(version).filter(|_| !self.settings.eks_control_plane) {
            lock(&self.cluster).version = version;
        }
    }

    pub(super) fn kubernetes_version(&self) -> String {
        lock(&self.cluster).version.clone()
    }

    pub(super) async fn refresh_version(&self, now: Timestamp) -> Result<(), CloudError> {
        let age = now.duration_since(lock(&self.cluster).version_read_at);
        if !self.settings.eks_control_plane || age < VERSION_REFRESH_INTERVAL {
            return Ok(());
        }
        let described = describe(&self.api, &self.settings).await?;
        if let Some(version) = described.version.as_deref().and_then(major_minor) {
            let mut facts = lock(&self.cluster);
            (facts.version, facts.version_read_at) = (version, now);
        }
        Ok(())
    }

    /// The service CIDR is left empty for a class that has no use for it, which may well be in a cluster
    /// that EKS does not know.
    pub(super) async fn addresses(&self, blueprint: &Blueprint) -> Result<Addresses, CloudError> {
        let endpoint = match given(&self.settings.cluster_endpoint) {
            Some(endpoint) => endpoint.into(),
            None => (self.described(|cluster| given(&cluster.endpoint)).await)
                .map_err(|error| cloud_error("ClusterLookupFailed", no_endpoint(&error)))?,
        };
        let service_cidr = match blueprint.bootstrap.needs_service_cidr() {
            true => self.described(service_cidr).await.map_err(|error| {
                cloud_error(&error.reason, format!("AL2023 nodes need the cluster's service CIDR: {error}"))
            })?,
            false => String::new(),
        };
        Ok(Addresses { endpoint, service_cidr })
    }

    pub(super) async fn cluster_arn(&self) -> Result<String, CloudError> {
        self.described(|cluster| Some(cluster.arn.as_str()).filter(|arn| !arn.is_empty())).await
    }

    async fn described(&self, field: fn(&Cluster) -> Option<&str>) -> Result<String, CloudError> {
        if let Some(known) = field(&lock(&self.cluster).described) {
            return Ok(known.into());
        }
        let described = describe(&self.api, &self.settings).await?;
        let value = field(&described).map(Into::into);
        lock(&self.cluster).described = described;
        value.ok_or_else(|| cloud_error(UNKNOWABLE, "EKS gave none"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::settings;

    #[test]
    fn a_version_is_cut_to_major_and_minor() {
        for version in ["1.34", "1.34+", "v1.34.3-eks-1a2b"] {
            assert_eq!(major_minor(version).unwrap(), "1.34");
        }
        assert_eq!(["", "1", "1.x", "latest.1"].map(major_minor), [None, None, None, None]);
    }

    #[test]
    fn a_bad_setting_is_named_by_its_flag() {
        assert_eq!(check(&settings()), Ok(()));
        let bad = [
            (Settings { cluster_name: String::new(), ..settings() }, "--cluster-name"),
            (
                Settings { cluster_endpoint: Some("api.example.com".into()), ..settings() },
                "--cluster-endpoint",
            ),
            (Settings { cluster_ca_bundle: "-----BEGIN".into(), ..settings() }, "--cluster-ca-bundle"),
            (Settings { vm_memory_overhead_percent: 7.5, ..settings() }, "--vm-memory-overhead-percent"),
        ];
        for (settings, flag) in bad {
            assert!(check(&settings).unwrap_err().contains(flag), "{flag}");
        }
    }
}
