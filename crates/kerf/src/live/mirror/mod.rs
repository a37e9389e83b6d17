//! A live cluster and its AWS account, followed without a write to either.

mod objects;

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Context, Result};
use jiff::{SignedDuration, Timestamp};
use kerf_api::Object;
use kerf_aws::Provider;
use kerf_aws_client::SdkClient;
use kerf_kube::Client;
use kerf_model::{CapacityType, InstanceTypes, SmolStr};
use kerf_sim::Still;

use self::objects::Objects;
use super::classes::{resolve_classes, start_provider};
use super::read_only::ReadOnly;

/// How long the instance types of an unchanged class are kept. The controller's is the same.
const CLASS_LIFE: SignedDuration = SignedDuration::from_mins(1);

pub struct Mirror {
    kube: Client,
    objects: Objects,
    provider: Provider<ReadOnly<SdkClient>>,
    region: String,
    classes: Classes,
}

/// What AWS last said of the classes.
#[derive(Default)]
struct Classes {
    versions: Vec<u64>,
    asked: Option<Timestamp>,
    instance_types: BTreeMap<SmolStr, Arc<InstanceTypes>>,
    warnings: Vec<String>,
}

impl Mirror {
    /// Fills in the region and the Kubernetes version of `settings`, and leaves the cluster's name out:
    /// its instances are not looked at.
    pub async fn start(kube: Client, settings: kerf_aws::Settings, now: Timestamp) -> Result<Self> {
        let kubernetes_version = kube.version().await.context("cannot reach the cluster")?;
        let sdk = SdkClient::from_env().await?;
        let region = sdk.region().to_owned();
        let settings = kerf_aws::Settings {
            region: region.clone(),
            kubernetes_version,
            cluster_name: String::new(),
            zonal_shift: false,
            ..settings
        };
        let provider = start_provider(sdk, settings, now).await?;
        Ok(Self { objects: Objects::new(kube.clone()), kube, provider, region, classes: Classes::default() })
    }

    /// The cluster as it is now. The first call waits for it to be listed; later ones copy pointers,
    /// and now and then ask AWS.
    pub async fn still(&mut self, now: Timestamp) -> Result<Still> {
        let mut still = Still::default();
        self.objects.copy_into(&mut still, now).await?;
        self.refresh_classes(&still.objects, now).await;
        still.premises.prices = self.describe_prices();
        still.instance_types.clone_from(&self.classes.instance_types);
        still.warnings.extend_from_slice(&self.classes.warnings);
        Ok(still)
    }

    fn describe_prices(&self) -> String {
        let [on_demand, spot] =
            [CapacityType::OnDemand, CapacityType::Spot].map(|it| self.provider.priced_at(it));
        let date = on_demand.is_none().then(crate::prices::builtin_date).flatten();
        crate::prices::describe(&self.region, on_demand, spot, date.as_deref())
    }

    /// A class that AWS fails to answer for keeps what it had.
    async fn refresh_classes(&mut self, objects: &[Object], now: Timestamp) {
        let classes: Vec<_> = objects.iter().filter(|it| matches!(it, Object::Ec2NodeClass(_))).collect();
        let versions: Vec<_> = classes.iter().map(|class| class.meta().resource_version).collect();
        if versions == self.classes.versions && self.classes.asked.is_some_and(|at| now < at + CLASS_LIFE) {
            return;
        }
        if let Ok(version) = self.kube.version().await {
            self.provider.set_kubernetes_version(&version);
        }
        // The date of the prices shows if this keeps failing.
        if let Err(error) = self.provider.refresh(now).await {
            tracing::debug!(%error, "keeping the instance types and prices that were known");
        }
        let mut fresh = Classes { versions, asked: Some(now), ..Classes::default() };
        for class in classes {
            let mut one = Still { objects: vec![class.clone()], ..Still::default() };
            if let Err(error) = resolve_classes(&self.provider, &mut one, now).await {
                let name = class.meta().name;
                one.warnings.push(format!("EC2NodeClass {name} cannot be looked up: {error:#}"));
                one.instance_types.extend(self.classes.instance_types.remove_entry(&name));
            }
            fresh.instance_types.extend(one.instance_types);
            fresh.warnings.extend(one.warnings);
        }
        self.classes = fresh;
    }
}
