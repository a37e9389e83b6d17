//! The checks made at start, and what EKS knows about the cluster.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use jiff::{SignedDuration, Timestamp};
use kerf_engine::contract::CloudError;

use super::{Provider, lock, unless};
use crate::Settings;
use crate::blueprint::Blueprint;
use crate::calls::{AwsApi, Cluster, DescribeCluster, DescribeInstanceTypes, Filter};
use crate::error::{call_failed, cloud_error, is_denial};
use crate::selectors::given;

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
    /// It cannot change, and is asked for only once a class needs it.
    service_cidr: Option<String>,
}

/// Gives the API server's endpoint too.
pub(super) async fn discover(
    api: &impl AwsApi,
    settings: &Settings,
    now: Timestamp,
) -> Result<(String, ClusterFacts), StartError> {
    check(settings).map_err(|advice| StartError(advice.into()))?;
    // The filter keeps the answer short on stand-ins for EC2 that ignore a dry run.
    let filters = vec![Filter::new("instance-type", ["m5.large"])];
    let probe = DescribeInstanceTypes { filters, dry_run: true, ..Default::default() };
    unless(&["DryRunOperation"], api.describe_instance_types(probe).await).map_err(|error| {
        let failure = call_failed("Unreachable", "ec2:DescribeInstanceTypes", &error);
        StartError(format!("cannot use EC2 in {}: {failure}", settings.region))
    })?;

    let endpoint = given(&settings.cluster_endpoint);
    let described = if settings.eks_control_plane {
        let failed =
            |error| format!("cannot read the Kubernetes version, as --eks-control-plane asks: {error}");
        describe(api, settings).await.map_err(|error| StartError(failed(error)))?
    } else if endpoint.is_none() {
        let failed =
            |error| format!("cannot find the API server's endpoint: {error}; or set --cluster-endpoint");
        describe(api, settings).await.map_err(|error| StartError(failed(error)))?
    } else {
        Cluster::default()
    };
    let endpoint = endpoint.or(given(&described.endpoint)).ok_or_else(|| {
        StartError(format!(
            "EKS has no endpoint for {} yet; wait, or set --cluster-endpoint",
            settings.cluster_name
        ))
    })?;
    let version = match settings.eks_control_plane {
        true => described.version.as_deref().unwrap_or_default(),
        false => &settings.kubernetes_version,
    };
    let version = major_minor(version)
        .ok_or_else(|| StartError(format!("the cluster's version {version:?} is not of the form 1.34")))?;
    Ok((
        endpoint.into(),
        ClusterFacts { version, version_read_at: now, service_cidr: service_cidr(&described) },
    ))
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

fn major_minor(version: &str) -> Option<String> {
    let (major, rest) = version.trim_start_matches('v').split_once('.')?;
    let minor = rest.split(|c: char| !c.is_ascii_digit()).next()?;
    Some(format!("{}.{}", major.parse::<u32>().ok()?, minor.parse::<u32>().ok()?))
}

fn service_cidr(cluster: &Cluster) -> Option<String> {
    given(&cluster.service_ipv4_cidr).or(given(&cluster.service_ipv6_cidr)).map(Into::into)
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
            "eks:DescribeCluster",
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

    /// Empty for a class that has no use for it, which may well be in a cluster that EKS does not know.
    pub(super) async fn service_cidr(&self, blueprint: &Blueprint) -> Result<String, CloudError> {
        if !blueprint.bootstrap.needs_service_cidr() {
            return Ok(String::new());
        }
        if let Some(known) = lock(&self.cluster).service_cidr.clone() {
            return Ok(known);
        }
        let explain = |CloudError { reason, message }| CloudError {
            reason,
            message: format!("AL2023 nodes need the cluster's service CIDR: {message}"),
        };
        let described = describe(&self.api, &self.settings).await.map_err(explain)?;
        let cidr =
            service_cidr(&described).ok_or_else(|| explain(cloud_error(UNKNOWABLE, "EKS gave none")))?;
        lock(&self.cluster).service_cidr = Some(cidr.clone());
        Ok(cidr)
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
