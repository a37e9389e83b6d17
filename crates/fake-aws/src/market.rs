//! What capacity costs, and where it is short.
//!
//! Spot prices and depths are a model, not data. They are fixed functions of the type and zone, so that
//! two accounts buy alike whatever their seeds.

use jiff::Timestamp;
use kerf_aws::calls::{AwsResult, DescribeSpotPriceHistory, Page, SpotPrice};
use kerf_aws::catalog::CatalogEntry;
use kerf_model::{CapacityType, Price};

use crate::account::digest;
use crate::filter::glob;
use crate::paging::{Paging, selects};
use crate::{Account, ZONES};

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

impl Account {
    /// Replaces the shortages in force. Running instances are not affected.
    pub fn set_shortages(&mut self, shortages: Vec<Shortage>) {
        self.shortages = shortages;
    }

    pub(crate) fn is_short(&self, instance_type: &str, zone: &str, capacity_type: CapacityType) -> bool {
        self.shortages.iter().any(|shortage| {
            shortage.instance_type.as_ref().is_none_or(|pattern| glob(pattern, instance_type))
                && shortage.zone.as_ref().is_none_or(|pattern| glob(pattern, zone))
                && shortage.capacity_type.is_none_or(|short| short == capacity_type)
        })
    }

    /// Each pool has had one price since the account began.
    pub fn describe_spot_price_history(
        &mut self,
        request: &DescribeSpotPriceHistory,
        _now: Timestamp,
    ) -> AwsResult<Page<SpotPrice>> {
        let products = &request.product_descriptions;
        let is_linux = products.is_empty() || products.iter().any(|product| product.starts_with(PRODUCT));
        let entries = self.config.catalog.entries().iter();
        let pools = entries
            .filter(|entry| {
                is_linux && has_spot(entry) && selects(&request.instance_types, &entry.info.instance_type)
            })
            .flat_map(|entry| ZONES.map(|(zone, _)| (entry, zone)))
            .filter(|(entry, zone)| entry.is_offered_in(zone));
        let size = request.max_results.map(|size| size.min(MAX_PAGE));
        PAGING.page(pools.enumerate(), size, request.next_token.as_deref(), |(entry, zone)| SpotPrice {
            instance_type: entry.info.instance_type.clone(),
            availability_zone: zone.into(),
            product_description: PRODUCT.into(),
            spot_price: format!("{:.6}", price(entry, zone, CapacityType::Spot).dollars_per_hour()),
            timestamp: self.created_at,
        })
    }
}

pub fn has_spot(entry: &CatalogEntry) -> bool {
    entry.info.supported_usage_classes.iter().any(|class| class == "spot")
}

/// Spot costs 30 to 55% of on-demand: most of that range is the family's, the rest the pool's own.
pub fn price(entry: &CatalogEntry, zone: &str, capacity_type: CapacityType) -> Price {
    if capacity_type != CapacityType::Spot {
        return entry.price;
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
