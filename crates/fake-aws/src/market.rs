//! What capacity costs, where it is short, and how much of it the account may have.
//!
//! Spot prices and depths are a model, not data. Unless a price is set, or quoted in the catalog, they are fixed
//! functions of the type and zone, so that two accounts buy alike whatever their seeds.

use std::collections::BTreeMap;

use jiff::Timestamp;
use kerf_aws::calls::{AwsError, AwsResult, DescribeSpotPriceHistory, Page, SpotPrice};
use kerf_aws::catalog::CatalogEntry;
use kerf_model::{CapacityType, Price};
use serde::{Deserialize, Serialize};

use crate::account::{digest, refusal};
use crate::filter::glob;
use crate::paging::{Paging, selects};
use crate::{Account, AccountConfig};

const PRODUCT: &str = "Linux/UNIX";
/// The call sets no limit on the size asked for, but never gives more than this.
const MAX_PAGE: i32 = 1000;
const PAGING: Paging = Paging { sizes: 1..=MAX_PAGE, default_size: MAX_PAGE as usize, ..Paging::ec2("spot") };

/// Offerings that cannot be launched. A field left out matches everything; names take `*` and `?`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Shortage {
    pub instance_type: Option<String>,
    pub zone: Option<String>,
    pub capacity_type: Option<CapacityType>,
}

/// The most vCPUs that may run at once. EC2 has a quota for each group of families; here all count together,
/// and instances in reservations do not count.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Quotas {
    pub on_demand_vcpus: Option<u32>,
    pub spot_vcpus: Option<u32>,
}

#[derive(Default)]
pub struct Market {
    shortages: Vec<Shortage>,
    quotas: Quotas,
    /// Spot prices that were set, and when, by type and zone.
    spot_prices: BTreeMap<String, BTreeMap<String, (Price, Timestamp)>>,
}

impl Account {
    /// Replaces the shortages in force. Running instances and reservations are not affected.
    pub fn set_shortages(&mut self, shortages: Vec<Shortage>) {
        self.market.shortages = shortages;
    }

    /// Running instances are not affected.
    pub fn set_quotas(&mut self, quotas: Quotas) {
        self.market.quotas = quotas;
    }

    /// Sets the price of the spot pools whose type and zone match these patterns, and returns their number. An
    /// instance keeps the price at which it was launched.
    pub fn set_spot_price(&mut self, instance_type: &str, zone: &str, price: Price, now: Timestamp) -> usize {
        let mut count = 0;
        for (entry, pool_zone) in spot_pools(&self.config) {
            let name = &entry.info.instance_type;
            if glob(instance_type, name) && glob(zone, pool_zone) {
                self.market
                    .spot_prices
                    .entry(name.clone())
                    .or_default()
                    .insert(pool_zone.into(), (price, now));
                count += 1;
            }
        }
        count
    }

    fn spot_quote(&self, entry: &CatalogEntry, zone: &str) -> (Price, Timestamp) {
        let set = self.market.spot_prices.get(&entry.info.instance_type).and_then(|zones| zones.get(zone));
        set.copied().unwrap_or_else(|| (price(entry, zone, CapacityType::Spot), self.created_at))
    }

    pub(crate) fn current_price(
        &self,
        entry: &CatalogEntry,
        zone: &str,
        capacity_type: CapacityType,
    ) -> Price {
        if capacity_type == CapacityType::Spot { self.spot_quote(entry, zone).0 } else { entry.price }
    }

    /// Whether one more instance can be had outside any reservation.
    pub(crate) fn check_supply(
        &self,
        entry: &CatalogEntry,
        zone: &str,
        capacity_type: CapacityType,
    ) -> AwsResult<()> {
        let (name, quotas) = (&entry.info.instance_type, self.market.quotas);
        let is_spot = capacity_type == CapacityType::Spot;
        if is_spot && self.lacks_spot_role {
            return Err(refusal(
                "AuthFailure.ServiceLinkedRoleCreationNotPermitted",
                "The provided credentials do not have permission to create the service-linked role for EC2 Spot \
                 Instances.",
            ));
        }
        let quota = if is_spot { quotas.spot_vcpus } else { quotas.on_demand_vcpus };
        let wanted = || self.vcpus_in_use(capacity_type) + i64::from(entry.info.default_vcpus);
        match quota.filter(|quota| wanted() > i64::from(*quota)) {
            Some(_) if is_spot => {
                Err(refusal("MaxSpotInstanceCountExceeded", "Max spot instance count exceeded"))
            }
            Some(quota) => Err(refusal(
                "VcpuLimitExceeded",
                format!(
                    "You have requested more vCPU capacity than your current vCPU limit of {quota} allows."
                ),
            )),
            None if self.is_short(name, zone, capacity_type) => {
                let message = format!(
                    "We currently do not have sufficient {name} capacity in the Availability Zone you requested ({zone})."
                );
                Err(AwsError::service(500, "InsufficientInstanceCapacity", message))
            }
            None => Ok(()),
        }
    }

    fn vcpus_in_use(&self, capacity_type: CapacityType) -> i64 {
        let counted = self.machines.live().filter(|machine| {
            machine.capacity_type == capacity_type && machine.instance.capacity_reservation_id.is_none()
        });
        let entries = counted.filter_map(|machine| self.config.catalog.get(&machine.instance.instance_type));
        entries.map(|entry| i64::from(entry.info.default_vcpus)).sum()
    }

    fn is_short(&self, instance_type: &str, zone: &str, capacity_type: CapacityType) -> bool {
        self.market.shortages.iter().any(|shortage| {
            shortage.instance_type.as_ref().is_none_or(|pattern| glob(pattern, instance_type))
                && shortage.zone.as_ref().is_none_or(|pattern| glob(pattern, zone))
                && shortage.capacity_type.is_none_or(|short| short == capacity_type)
        })
    }

    /// Gives each pool's current price, and no older one.
    pub fn describe_spot_price_history(
        &mut self,
        request: &DescribeSpotPriceHistory,
        _now: Timestamp,
    ) -> AwsResult<Page<SpotPrice>> {
        let products = &request.product_descriptions;
        let is_linux = products.is_empty() || products.iter().any(|product| product.starts_with(PRODUCT));
        let pools = spot_pools(&self.config)
            .filter(|(entry, _)| is_linux && selects(&request.instance_types, &entry.info.instance_type));
        let size = request.max_results.map(|size| size.min(MAX_PAGE));
        PAGING.page(pools.enumerate(), size, request.next_token.as_deref(), |(entry, zone)| {
            let (price, timestamp) = self.spot_quote(entry, zone);
            SpotPrice {
                instance_type: entry.info.instance_type.clone(),
                availability_zone: zone.into(),
                product_description: PRODUCT.into(),
                spot_price: format!("{:.6}", price.dollars_per_hour()),
                timestamp,
            }
        })
    }
}

fn spot_pools(config: &AccountConfig) -> impl Iterator<Item = (&CatalogEntry, &str)> {
    let entries = config.catalog.entries().iter().filter(|entry| has_spot(entry));
    let pools = entries.flat_map(|entry| config.zones.iter().map(move |(zone, _)| (entry, zone.as_str())));
    pools.filter(|(entry, zone)| match entry.quotes() {
        Some(quotes) => quotes.get(*zone).is_some_and(Option::is_some),
        None => entry.is_offered_in(zone),
    })
}

pub fn has_spot(entry: &CatalogEntry) -> bool {
    entry.info.supported_usage_classes.iter().any(|class| class == "spot")
}

/// Unless it is quoted, spot costs 30 to 55% of on-demand: most of that range is the family's, the rest the pool's own.
pub fn price(entry: &CatalogEntry, zone: &str, capacity_type: CapacityType) -> Price {
    if capacity_type != CapacityType::Spot {
        return entry.price;
    }
    if let Some(quotes) = entry.quotes() {
        return quotes.get(zone).copied().flatten().unwrap_or(entry.price);
    }
    let name = &entry.info.instance_type;
    let family = name.split('.').next().unwrap_or(name);
    let per_mille = 300 + digest(family) % 151 + digest(&format!("{name} {zone}")) % 101;
    let micro_dollars = entry.price.nanos_per_hour() / 1000 * per_mille as i64 / 1000;
    Price::from_nanos_per_hour(micro_dollars.max(1) * 1000)
}

/// How much spare capacity a spot pool has, from 0 to 3. A quarter of the pools have each depth.
pub fn depth(entry: &CatalogEntry, zone: &str) -> u64 {
    digest(&format!("{zone} {}", entry.info.instance_type)) % 4
}
