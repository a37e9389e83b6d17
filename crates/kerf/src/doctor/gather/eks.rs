//! Finding the region in which to ask, and the cluster there.

use kerf_aws::calls::{AwsApi, Cluster, DescribeCluster};
use kerf_aws_client::SdkClient;

use super::{all_pages, optional};
use crate::doctor::facts::Kube;
use crate::doctor::gap::{Gap, Seen};
use crate::doctor::region::{self, Location};
use crate::doctor::settings::{Key, Settings};

pub struct Site {
    pub sdk: SdkClient,
    pub location: Option<Location>,
    /// The one that is this API server, or else that of the setting.
    pub cluster: Seen<Option<Cluster>>,
    /// The name of the one that is this API server, if the setting is wrong or absent.
    pub true_name: Option<String>,
}

/// The controller's region is only a candidate, so that the other checks go on when it is wrong.
pub async fn find(kube: &Kube, settings: &mut Settings) -> Seen<Site> {
    let evident = region::locate(&kube.server, kube.nodes.as_deref().unwrap_or_default());
    let first = evident.as_ref().map(|it| it.region.as_str()).or(settings.get(Key::Region));
    let mut site = None;
    if let Some(name) = first.filter(|name| region::is_well_formed(name))
        && let Ok(sdk) = SdkClient::in_region(name).await
    {
        site = Some(visit(sdk, evident, kube, settings).await);
    }
    if site.as_ref().is_none_or(|site| site.location.is_none())
        && let Ok(sdk) = SdkClient::from_env().await
        && region::is_well_formed(sdk.region())
        && site.as_ref().is_none_or(|site| site.sdk.region() != sdk.region())
    {
        let own = visit(sdk, None, kube, settings).await;
        site = site.filter(|_| own.location.is_none()).or(Some(own));
    }
    let mut site = site.ok_or_else(|| Gap::blocked("the region is not known; give it with --region"))?;

    let origin = site.location.as_ref().map_or("your AWS configuration", |location| location.evidence);
    settings.discover(Key::Region, Some(site.sdk.region()), origin);
    if settings.get(Key::ClusterName).is_none()
        && let Some(name) = site.true_name.take()
    {
        settings.discover(Key::ClusterName, Some(&name), "EKS, by the API server's address or CA");
    }
    Ok(site)
}

async fn visit(sdk: SdkClient, evident: Option<Location>, kube: &Kube, settings: &Settings) -> Site {
    let list = async || all_pages("eks:ListClusters", async |token| sdk.list_clusters(token).await).await;
    let (cluster, true_name) = identify(kube, settings, async |name| describe(&sdk, name).await, list).await;
    let is_here = is_this(kube, &cluster);
    let location = evident.or(is_here.then(|| Location { region: sdk.region().into(), evidence: "EKS" }));
    Site { sdk, location, cluster, true_name }
}

/// Returns [`Site::cluster`] and [`Site::true_name`].
pub async fn identify(
    kube: &Kube,
    settings: &Settings,
    describe: impl AsyncFn(&str) -> Seen<Option<Cluster>>,
    list: impl AsyncFn() -> Seen<Vec<String>>,
) -> (Seen<Option<Cluster>>, Option<String>) {
    let named = match settings.require(Key::ClusterName) {
        Ok(name) => describe(name).await,
        Err(gap) => Err(gap),
    };
    if !is_this(kube, &named) {
        for name in list().await.unwrap_or_default() {
            let found = describe(&name).await;
            if is_this(kube, &found) {
                // It has the setting's name if the first call failed in passing.
                return (found, Some(name).filter(|name| name != settings.text(Key::ClusterName)));
            }
        }
    }
    (named, None)
}

fn is_this(kube: &Kube, found: &Seen<Option<Cluster>>) -> bool {
    matches!(found, Ok(Some(cluster)) if kube.is_this_cluster(cluster) == Ok(true))
}

/// Why nothing more may be read, if EKS's answer shows that the name or the account is not the cluster's.
/// Fixes made from such facts would change what another cluster depends on.
pub fn mismatch(kube: &Kube, settings: &Settings, found: &Seen<Option<Cluster>>) -> Option<Gap> {
    let name = settings.text(Key::ClusterName);
    let fault = match found.as_ref().ok()? {
        Some(cluster) if kube.is_this_cluster(cluster) == Ok(false) => {
            format!("EKS's cluster {name} is not that of your kubeconfig")
        }
        None if kube.is_outside_eks(settings) == Ok(false) => format!("EKS has no cluster {name}"),
        _ => return None,
    };
    Some(Gap::blocked(format!("{fault}, so your AWS credentials may be for another account")))
}

async fn describe(sdk: &SdkClient, name: &str) -> Seen<Option<Cluster>> {
    let answer = sdk.describe_cluster(DescribeCluster { name: name.into() }).await;
    optional("eks:DescribeCluster", "ResourceNotFoundException", answer)
}
