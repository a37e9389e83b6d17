//! What a process learns and checks before it asks for the lease, so that one which could not do the
//! job never takes it from one that can. All of this only reads.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use jiff::Timestamp;
use kerf_api::objects::Kind;
use kerf_aws::Provider;
use kerf_aws_client::SdkClient;
use kerf_engine::KubeError;
use kerf_kube::Client;
use tokio::time::sleep;
use tracing::{error, info, warn};

use super::metrics::{Measured, Metrics};
use super::world::World;
use crate::kubernetes;

const RETRY: Duration = Duration::from_secs(5);
const VERSION_INTERVAL: Duration = Duration::from_mins(5);

/// Fills in the provider's settings from the cluster, and has it load instance types and prices.
pub async fn start_provider(
    kube: &Client,
    mut settings: kerf_aws::Settings,
    metrics: &Arc<Metrics>,
) -> Result<Provider<Measured>> {
    settings.kubernetes_version = kube.version().await.context("asking the API server for its version")?;
    settings.cluster_dns = kube.cluster_dns().await.context("reading the Service kube-system/kube-dns")?;
    if settings.cluster_ca_bundle.is_empty() {
        settings.cluster_ca_bundle = BASE64_STANDARD.encode(kube.certificate_authority().unwrap_or_default());
    }
    let sdk = SdkClient::from_env().await?;
    settings.region = sdk.region().to_owned();
    settings.outlast_denials = true;
    let (region, version) = (settings.region.clone(), settings.kubernetes_version.clone());
    let provider = Provider::start(Measured::new(sdk, metrics.clone()), settings, Timestamp::now()).await?;
    info!(region, "kubernetes-version" = version, "connected to the cluster and to AWS");
    if !kubernetes::minor(&version).is_some_and(|minor| kubernetes::SUPPORTED.contains(&minor)) {
        warn!(
            "kubernetes-version" = version,
            "kerf does not support this version of Kubernetes; see kerf doctor"
        );
    }
    Ok(provider)
}

/// Waits until every required kind can be listed. CRDs and roles are often applied just after the pod.
pub async fn wait_for_apis(kube: &Client) {
    for kind in Kind::required() {
        while let Err(error) = kube.check_listable(kind).await {
            let fix = match error {
                KubeError::NotFound => {
                    "install the CRDs: kerf crds | kubectl apply --server-side -f -; if the cluster has older ones, see kerf migrate"
                }
                KubeError::Refused { code: 403, .. } => "grant the rights in deploy/rbac.yaml",
                _ => "",
            };
            error!(kind = kind.as_str(), %error, fix, "cannot list a kind that kerf needs");
            sleep(RETRY).await;
        }
    }
}

/// If the question goes unanswered, the engine finds out by trying.
pub async fn may_steer(kube: &Client) -> bool {
    let allowed = kube.may_patch_pods().await.unwrap_or(true);
    if !allowed {
        warn!(
            "not steering, ranking or surging pods, for lack of the right to patch them; apply deploy/steering.yaml and restart"
        );
    }
    allowed
}

/// AMI aliases follow the Kubernetes version, which changes under a running process.
pub async fn follow_version(world: Arc<World>) {
    loop {
        sleep(VERSION_INTERVAL).await;
        match world.kube.version().await {
            Ok(version) => world.cloud.set_kubernetes_version(&version),
            Err(error) => error!(%error, "could not read the Kubernetes version"),
        }
    }
}
