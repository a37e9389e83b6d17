//! The region's instance types and prices.

use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use kerf_engine::CloudError;
use kerf_model::{CapacityType, Price};

use super::access::Right;
use super::{Provider, lock};
use crate::calls::{
    AwsApi, DescribeInstanceTypeOfferings, DescribeInstanceTypes, DescribeSpotPriceHistory, Filter,
    GetProducts, all_pages,
};
use crate::catalog::Catalog;
use crate::error::{call_failed, cloud_error};
use crate::offerings::{RegionalType, regional_types};
use crate::prices::{self, Prices};

const REFRESH_INTERVAL: SignedDuration = SignedDuration::from_hours(12);
const RETRY_INTERVAL: SignedDuration = SignedDuration::from_mins(5);
/// A list of types that differs from the last is read again this soon. Nodes drift once their type has
/// been missing for twice as long, so one faulty list replaces none.
const SECOND_LOOK: SignedDuration = SignedDuration::from_mins(15);
const TYPES_FAILED: &str = "InstanceTypeResolutionFailed";
const PRICES_FAILED: &str = "PriceResolutionFailed";

#[derive(Debug)]
pub(super) struct Market {
    snapshot: Snapshot,
    types_due: Due,
    on_demand_due: Due,
    spot_due: Due,
}

#[derive(Clone, Debug)]
pub(super) struct Snapshot {
    /// Raised with every refresh, so that snapshots can be told apart without being compared.
    pub revision: u64,
    pub types: Arc<[RegionalType]>,
    pub prices: Arc<Prices>,
}

#[derive(Debug, Default)]
struct Due {
    next: Option<Timestamp>,
    succeeded: Option<Timestamp>,
}

impl Due {
    /// Whether a refresh should start. If so it counts as failed until it says otherwise.
    fn begin(&mut self, now: Timestamp) -> bool {
        let is_due = self.next.is_none_or(|due| due <= now);
        if is_due {
            self.next = Some(now + RETRY_INTERVAL);
        }
        is_due
    }

    fn succeed(&mut self, now: Timestamp) {
        (self.next, self.succeeded) = (Some(now + REFRESH_INTERVAL), Some(now));
    }
}

impl Market {
    pub fn with_builtin_prices(region: &str) -> Self {
        let prices = Prices::builtin(region);
        let snapshot = Snapshot { revision: 0, types: Arc::new([]), prices: Arc::new(prices) };
        Self { snapshot, types_due: Due::default(), on_demand_due: Due::default(), spot_due: Due::default() }
    }

    pub fn snapshot(&self) -> Snapshot {
        self.snapshot.clone()
    }

    fn revise(&mut self) -> &mut Snapshot {
        self.snapshot.revision += 1;
        &mut self.snapshot
    }
}

impl<A: AwsApi> Provider<A> {
    /// The region's instance types, at the prices that decisions go by now.
    pub fn catalog(&self) -> Catalog {
        let Snapshot { types, prices, .. } = lock(&self.market).snapshot();
        Catalog::from_entries(types.iter().map(|it| it.catalog_entry(&prices)).collect())
    }

    /// When AWS last gave such prices. Until it has, on-demand ones are built in, and spot costs as much.
    pub fn priced_at(&self, capacity_type: CapacityType) -> Option<Timestamp> {
        let market = lock(&self.market);
        if capacity_type == CapacityType::Spot {
            market.spot_due.succeeded
        } else {
            market.on_demand_due.succeeded
        }
    }

    pub(super) async fn refresh_types(&self, now: Timestamp) -> Result<(), CloudError> {
        if !lock(&self.market).types_due.begin(now) {
            return Ok(());
        }
        let infos = all_pages(|next_token| {
            let filters = vec![
                Filter::new("supported-virtualization-type", ["hvm"]),
                Filter::new("processor-info.supported-architecture", ["x86_64", "arm64"]),
            ];
            let request =
                DescribeInstanceTypes { filters, max_results: Some(100), next_token, ..Default::default() };
            self.api.describe_instance_types(request)
        });
        let offerings = all_pages(|next_token| {
            self.api.describe_instance_type_offerings(DescribeInstanceTypeOfferings {
                location_type: Some("availability-zone".into()),
                filters: Vec::new(),
                max_results: Some(1000),
                next_token,
            })
        });
        let (infos, offerings) = futures::join!(infos, offerings);
        let infos = infos.map_err(|error| call_failed(TYPES_FAILED, "ec2:DescribeInstanceTypes", &error))?;
        let offerings = offerings
            .map_err(|error| call_failed(TYPES_FAILED, "ec2:DescribeInstanceTypeOfferings", &error))?;
        let region = &self.settings.region;
        if infos.is_empty() || offerings.is_empty() {
            return Err(cloud_error(
                TYPES_FAILED,
                format!("EC2 offers no instance types in {region}; check AWS_REGION"),
            ));
        }
        let types = regional_types(infos, offerings, region);
        let mut market = lock(&self.market);
        if *market.snapshot.types == types {
            market.types_due.succeed(now);
        } else {
            market.revise().types = types.into();
            market.types_due.next = Some(now + SECOND_LOOK);
        }
        Ok(())
    }

    pub(super) fn is_denied_types(&self) -> bool {
        ["describe_instance_types", "describe_instance_type_offerings"]
            .into_iter()
            .any(|call| self.api.lacks(Right::Call(call)))
    }

    /// An error for as long as EC2 has never listed them.
    pub(super) fn check_types_are_known(&self) -> Result<(), CloudError> {
        match lock(&self.market).snapshot.types.is_empty() {
            true => Err(cloud_error(
                TYPES_FAILED,
                "EC2 has not listed its instance types yet; see the condition AccessGranted",
            )),
            false => Ok(()),
        }
    }

    pub(super) async fn refresh_prices(&self, now: Timestamp) -> Result<(), CloudError> {
        let (on_demand, spot) =
            futures::join!(self.refresh_on_demand_prices(now), self.refresh_spot_prices(now));
        on_demand.and(spot)
    }

    async fn refresh_on_demand_prices(&self, now: Timestamp) -> Result<(), CloudError> {
        // The Pricing API has no endpoint in GovCloud.
        let unreachable = self.settings.isolated_vpc || prices::is_govcloud(&self.settings.region);
        if unreachable || !lock(&self.market).on_demand_due.begin(now) {
            return Ok(());
        }
        let [machines, metal] = prices::product_queries(&self.settings.region);
        let (machines, metal) = futures::join!(self.products(machines), self.products(metal));
        let (machines, metal) = (machines?, metal?);
        if machines.is_empty() {
            return Err(cloud_error(
                PRICES_FAILED,
                format!("AWS lists no on-demand prices for {}", self.settings.region),
            ));
        }
        let mut market = lock(&self.market);
        Arc::make_mut(&mut market.revise().prices).add_on_demand(machines.into_iter().chain(metal));
        market.on_demand_due.succeed(now);
        Ok(())
    }

    async fn products(&self, query: GetProducts) -> Result<Vec<(String, Price)>, CloudError> {
        let documents =
            all_pages(|next_token| self.api.get_products(GetProducts { next_token, ..query.clone() })).await;
        let documents =
            documents.map_err(|error| call_failed(PRICES_FAILED, "pricing:GetProducts", &error))?;
        Ok(documents
            .iter()
            .filter_map(|document| prices::read_product(document, &self.settings.region))
            .collect())
    }

    async fn refresh_spot_prices(&self, now: Timestamp) -> Result<(), CloudError> {
        if !lock(&self.market).spot_due.begin(now) {
            return Ok(());
        }
        let history = all_pages(|next_token| {
            self.api.describe_spot_price_history(DescribeSpotPriceHistory {
                instance_types: Vec::new(),
                product_descriptions: vec!["Linux/UNIX".into(), "Linux/UNIX (Amazon VPC)".into()],
                // A history that starts now holds just the prices in force.
                start_time: Some(now),
                max_results: Some(2000),
                next_token,
            })
        });
        let history = history
            .await
            .map_err(|error| call_failed(PRICES_FAILED, "ec2:DescribeSpotPriceHistory", &error))?;
        if history.is_empty() {
            return Err(cloud_error(
                PRICES_FAILED,
                format!("EC2 lists no spot prices for {}", self.settings.region),
            ));
        }
        let mut market = lock(&self.market);
        Arc::make_mut(&mut market.revise().prices).add_spot(history);
        market.spot_due.succeed(now);
        Ok(())
    }
}
