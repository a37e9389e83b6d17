//! What the errors in a fleet's answer teach.

use std::collections::{BTreeMap, BTreeSet};

use kerf_model::SmolStr;

use crate::blocks::Block;
use crate::calls::{FleetError, FleetOverride};
use crate::fleet::Order;

impl Order {
    /// Each shortage with each override that it may be about. Errors count even beside an instance.
    fn shortages<'a>(
        &'a self,
        errors: &'a [FleetError],
    ) -> impl Iterator<Item = (Shortage, &'a FleetOverride)> {
        errors.iter().flat_map(|error| {
            let meant = self.meant_by(&error.launch_template_and_overrides.overrides);
            meant.filter_map(|sent| Some((shortage(error)?, sent)))
        })
    }

    /// What to avoid for a while.
    pub fn blocks(&self, errors: &[FleetError]) -> BTreeSet<Block> {
        let block = |(shortage, sent): (Shortage, &FleetOverride)| {
            let zone = sent.availability_zone.as_ref()?.into();
            let group_id = self.placement.group_id.as_ref().map(SmolStr::from);
            Some(match shortage {
                Shortage::Offering if self.reservation_kind.is_some() => return None,
                Shortage::Offering => {
                    let (instance_type, capacity_type) =
                        (sent.instance_type.as_ref()?.into(), self.capacity_type);
                    let offering = Block::Offering { instance_type, zone, capacity_type };
                    let Some(group_id) = group_id else { return Some(offering) };
                    Block::InGroup {
                        group_id,
                        partition: self.placement.partition_number,
                        offering: offering.into(),
                    }
                }
                Shortage::Spread => Block::GroupFull { group_id: group_id?, zone },
                Shortage::Addresses => Block::Subnet(sent.subnet_id.as_ref()?.into()),
                Shortage::SpotRole => Block::AllSpot,
            })
        };
        self.shortages(errors).filter_map(block).collect()
    }

    /// The reservations that had no place to give.
    pub fn exhausted<'a>(&'a self, errors: &'a [FleetError]) -> impl Iterator<Item = &'a SmolStr> {
        let short = self.shortages(errors).filter(|(shortage, _)| matches!(shortage, Shortage::Offering));
        short.filter_map(|(_, sent)| self.reservation_of(sent))
    }
}

enum Shortage {
    Offering,
    /// A spread placement group is full in the zone.
    Spread,
    Addresses,
    /// The account lacks the service-linked role that spot needs.
    SpotRole,
}

fn shortage(error: &FleetError) -> Option<Shortage> {
    match error.error_code.as_str() {
        _ if error.error_message.contains("limit of instances in this spread placement group") => {
            Some(Shortage::Spread)
        }
        "InsufficientInstanceCapacity"
        | "UnfulfillableCapacity"
        | "Unsupported"
        | "MaxSpotInstanceCountExceeded"
        | "VcpuLimitExceeded"
        | "MaxFleetCountExceeded"
        | "ReservationCapacityExceeded" => Some(Shortage::Offering),
        "InsufficientFreeAddressesInSubnet" => Some(Shortage::Addresses),
        "AuthFailure.ServiceLinkedRoleCreationNotPermitted" => Some(Shortage::SpotRole),
        _ => None,
    }
}

pub(crate) fn is_shortage(error: &FleetError) -> bool {
    shortage(error).is_some()
}

/// One message for each code: EC2 repeats an error for every override that it tried.
pub(crate) fn summarize(errors: &[FleetError]) -> String {
    let mut by_code = BTreeMap::new();
    for error in errors {
        by_code.entry(&error.error_code).or_insert(&error.error_message);
    }
    by_code.into_iter().map(|(code, message)| format!("{code}: {message}")).collect::<Vec<_>>().join("; ")
}

#[cfg(test)]
mod tests {
    use kerf_model::CapacityType;
    use serde_json::json;

    use super::*;
    use crate::calls::LaunchTemplateAndOverrides;
    use crate::fleet::tests::order;

    fn error(code: &str, instance_type: Option<&str>, subnet: Option<&str>) -> FleetError {
        let overrides = FleetOverride {
            instance_type: instance_type.map(Into::into),
            subnet_id: subnet.map(Into::into),
            ..Default::default()
        };
        let launch_template_and_overrides = LaunchTemplateAndOverrides { overrides, ..Default::default() };
        FleetError { error_code: code.into(), launch_template_and_overrides, ..Default::default() }
    }

    #[test]
    fn an_error_blocks_what_it_is_about() {
        let order = order(json!({}));
        let blocks =
            |code, instance_type, subnet| Vec::from_iter(order.blocks(&[error(code, instance_type, subnet)]));
        let pool = Block::Offering {
            instance_type: "m5.large".into(),
            zone: "b".into(),
            capacity_type: CapacityType::Spot,
        };
        assert_eq!(blocks("InsufficientInstanceCapacity", Some("m5.large"), Some("subnet-b")), [pool]);
        assert_eq!(
            blocks("InsufficientFreeAddressesInSubnet", Some("m5.large"), Some("subnet-b")),
            [Block::Subnet("subnet-b".into())]
        );
        assert_eq!(blocks("AuthFailure.ServiceLinkedRoleCreationNotPermitted", None, None), [Block::AllSpot]);
        assert_eq!(blocks("VcpuLimitExceeded", None, None).len(), 4);
        assert_eq!(blocks("InvalidParameterValue", Some("m5.large"), Some("subnet-b")), []);
    }
}
