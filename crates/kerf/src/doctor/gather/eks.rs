//! Finding the region in which to ask, and the cluster there.

use kerf_aws::calls::{AwsApi, Cluster, DescribeCluster};
use kerf_aws_client::SdkClient;

use super::{all_pages, optional};
use crate::doctor::checks::is_this_cluster;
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
    let mut cluster = match settings.require(Key::ClusterName) {
        Ok(name) => describe(&sdk, name).await,
        Err(gap) => Err(gap),
    };
    let is_this = |found: &Seen<Option<Cluster>>| matches!(found, Ok(Some(it)) if is_this_cluster(it, &kube.server, settings));
    let mut true_name = None;
    if !is_this(&cluster) {
        let names = all_pages("eks:ListClusters", async |token| sdk.list_clusters(token).await).await;
        for name in names.unwrap_or_default() {
            let found = describe(&sdk, &name).await;
            if is_this(&found) {
                (cluster, true_name) = (found, Some(name));
                break;
            }
        }
    }
    let is_here = is_this(&cluster);
    let location = evident.or(is_here.then(|| Location { region: sdk.region().into(), evidence: "EKS" }));
    Site { sdk, location, cluster, true_name }
}

async fn describe(sdk: &SdkClient, name: &str) -> Seen<Option<Cluster>> {
    let answer = sdk.describe_cluster(DescribeCluster { name: name.into() }).await;
    optional("eks:DescribeCluster", "ResourceNotFoundException", answer)
}
