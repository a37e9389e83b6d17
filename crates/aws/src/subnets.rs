//! Which subnet of each zone a launch uses.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use kerf_api::Subnet;

use crate::blocks::Block;
use crate::calls;

/// Free addresses by subnet id: EC2's last count, less what launches since then will take.
#[derive(Debug, Default)]
pub(crate) struct FreeAddresses {
    subnets: BTreeMap<String, Count>,
}

#[derive(Debug, Default)]
struct Count {
    free: i64,
    /// Raised whenever `free` is replaced, which cancels the charges made before.
    revision: u64,
}

/// Addresses set aside in every subnet that a launch may land in.
#[derive(Debug)]
pub(crate) struct Charge {
    addresses: i64,
    revisions: BTreeMap<String, u64>,
}

impl FreeAddresses {
    pub fn observe(&mut self, subnets: &[calls::Subnet]) {
        for subnet in subnets {
            self.set(&subnet.subnet_id, subnet.available_ip_address_count.into());
        }
    }

    pub fn set(&mut self, subnet_id: &str, free: i64) {
        let count = self.subnets.entry(subnet_id.into()).or_default();
        *count = Count { free, revision: count.revision + 1 };
    }

    /// The id of the roomiest subnet by zone. A low count alone rules none out: it is an estimate.
    pub fn roomiest(&self, subnets: &[Subnet], blocks: &BTreeSet<Block>) -> BTreeMap<String, String> {
        let mut usable: Vec<_> =
            subnets.iter().filter(|subnet| !blocks.contains(&Block::Subnet((&subnet.id).into()))).collect();
        usable.sort_by_key(|subnet| {
            (self.subnets.get(&subnet.id).map_or(0, |count| count.free), Reverse(&subnet.id))
        });
        usable.into_iter().map(|subnet| (subnet.zone.clone(), subnet.id.clone())).collect()
    }

    pub fn charge(&mut self, subnet_ids: BTreeSet<&str>, addresses: i64) -> Charge {
        let revisions = subnet_ids.into_iter().map(|id| {
            let count = self.subnets.entry(id.into()).or_default();
            count.free -= addresses;
            (id.to_owned(), count.revision)
        });
        Charge { addresses, revisions: revisions.collect() }
    }

    /// Refunds every subnet but the one that the instance landed in.
    pub fn settle(&mut self, charge: Charge, used: Option<&str>) {
        for (id, revision) in charge.revisions {
            match self.subnets.get_mut(&id) {
                Some(count) if count.revision == revision && used != Some(&id) => {
                    count.free += charge.addresses
                }
                _ => {}
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn choice(free: &FreeAddresses, blocks: &[Block]) -> Vec<String> {
        let subnets = [("a1", "a"), ("a2", "a"), ("b1", "b")].map(|(id, zone)| Subnet {
            id: id.into(),
            zone: zone.into(),
            zone_id: None,
        });
        free.roomiest(&subnets, &blocks.iter().cloned().collect()).into_values().collect()
    }

    #[test]
    fn launches_in_flight_spread_over_a_zones_subnets() {
        let mut free = FreeAddresses::default();
        free.set("a1", 100);
        free.set("a2", 90);
        assert_eq!(choice(&free, &[]), ["a1", "b1"]);
        let charge = free.charge(["a1", "b1"].into(), 29);
        assert_eq!(choice(&free, &[]), ["a2", "b1"]);
        free.settle(charge, Some("b1"));
        assert_eq!(choice(&free, &[]), ["a1", "b1"]);
    }

    #[test]
    fn a_fresh_count_is_not_refunded() {
        let mut free = FreeAddresses::default();
        let charge = free.charge(["a1"].into(), 29);
        free.set("a1", 80);
        free.set("a2", 90);
        free.settle(charge, None);
        assert_eq!(choice(&free, &[]), ["a2", "b1"]);
    }

    #[test]
    fn a_zone_is_lost_only_with_its_last_subnet() {
        let blocks = ["a1", "b1"].map(|id| Block::Subnet(id.into()));
        assert_eq!(choice(&FreeAddresses::default(), &blocks), ["a2"]);
    }
}
