//! What one class can buy: the region's instance types, seen through the class's subnets, images
//! and sizing.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use kerf_api::{AmiFamily, CapacityReservation, Ec2NodeClass, Ec2NodeClassStatus, ReservationState, Toggle};
use kerf_engine::{Images, Sizes};
use kerf_model::{
    CapacityType, InstanceType, InstanceTypes, Labels, Offering, Price, Reservation, SmolStr, label as core,
};

use crate::blocks::Block;
use crate::blueprint::Blueprint;
use crate::calls::{InstanceTypeInfo, InstanceTypeOffering};
use crate::capacity::{NodeResources, Sizing, architecture};
use crate::catalog::CatalogEntry;
use crate::names::label;
use crate::placement::{Group, partition_of};
use crate::prices::Prices;
use crate::reservations::Kind;
use crate::type_labels::type_labels;
use crate::{amis, family, interfaces};

/// An instance type of the region.
#[derive(Debug, PartialEq)]
pub(crate) struct RegionalType {
    info: InstanceTypeInfo,
    labels: Labels,
    zones: BTreeSet<String>,
}

impl RegionalType {
    pub fn catalog_entry(&self, prices: &Prices) -> CatalogEntry {
        let price = |zone, capacity_type| prices.get(&self.info.instance_type, zone, capacity_type);
        let quotes = self.zones.iter().map(|zone| (zone.clone(), price(zone, CapacityType::Spot)));
        let on_demand = price("", CapacityType::OnDemand).unwrap_or_default();
        CatalogEntry::quoted(self.info.clone(), on_demand, quotes.collect())
    }
}

/// The types that Kubernetes can run on, sorted by name.
pub(crate) fn regional_types(
    infos: Vec<InstanceTypeInfo>,
    offerings: Vec<InstanceTypeOffering>,
    region: &str,
) -> Vec<RegionalType> {
    let mut types = BTreeMap::new();
    for info in infos.into_iter().filter(|info| architecture(info).is_some()) {
        let labels = type_labels(&info, region);
        types.insert(info.instance_type.clone(), RegionalType { info, labels, zones: BTreeSet::new() });
    }
    for offering in offerings {
        if let Some(known) = types.get_mut(&offering.instance_type) {
            known.zones.insert(offering.location);
        }
    }
    types.into_values().collect()
}

/// The `maxPods` to launch a type with. It is never the learned figure: Nodes report what they were given, so
/// that one would confirm itself, and outlive a change of `--reserved-enis`.
pub(crate) fn max_pods(instance_type: &InstanceType, types: &[RegionalType], sizing: &Sizing) -> i64 {
    let found =
        types.binary_search_by(|known| known.info.instance_type.as_str().cmp(instance_type.name.as_str()));
    found.map_or(instance_type.capacity.pods, |index| sizing.pods(&types[index].info))
}

/// What bears on a class's offerings and is not on the class.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Supply {
    pub blocks: BTreeSet<Block>,
    /// Each with its free places.
    pub reservations: Vec<(CapacityReservation, u32)>,
    pub group: Option<Group>,
    pub shifted_zone_ids: BTreeSet<String>,
}

/// All that a class contributes to its instance types. Equal views give equal types.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct ClassView {
    /// False if the class cannot be launched at all. Its existing nodes still need prices.
    launchable: bool,
    sizing: Sizing,
    volumes_price: Price,
    images: Images,
    sizes: Sizes,
    zones: BTreeMap<SmolStr, Zone>,
    supply: Supply,
    connection_tracking: bool,
    nested_virtualization: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
struct Zone {
    id: Option<SmolStr>,
    /// Whether anything can be launched there now.
    is_open: bool,
}

impl ClassView {
    pub fn new(
        class: &Ec2NodeClass,
        status: &Ec2NodeClassStatus,
        blueprint: Option<&Blueprint>,
        supply: Supply,
    ) -> Self {
        let mut zones = BTreeMap::<SmolStr, Zone>::new();
        for subnet in &status.subnets {
            let zone = zones.entry((&subnet.zone).into()).or_default();
            zone.id = zone.id.take().or(subnet.zone_id.as_ref().map(Into::into));
            zone.is_open |= !supply.blocks.contains(&Block::Subnet((&subnet.id).into()));
        }
        for (name, zone) in &mut zones {
            let full = |group: &Group| Block::GroupFull { group_id: group.id.clone(), zone: name.clone() };
            zone.is_open &= supply.group.as_ref().is_none_or(|group| !supply.blocks.contains(&full(group)))
                && zone.id.as_ref().is_none_or(|id| !supply.shifted_zone_ids.contains(id.as_str()));
        }
        let nested = class.spec.cpu_options.as_ref().and_then(|options| options.nested_virtualization);
        Self {
            launchable: blueprint.is_some()
                && class.spec.placement_group_selector.is_some() == supply.group.is_some(),
            sizing: blueprint.map_or_else(
                || Sizing { family: class.ami_family(), ..Sizing::default() },
                |it| it.sizing.clone(),
            ),
            volumes_price: blueprint.map_or(Price::ZERO, |blueprint| blueprint.volumes_price),
            images: amis::images(&status.amis),
            sizes: Sizes::of(class),
            zones,
            supply,
            connection_tracking: class.spec.connection_tracking.is_some(),
            nested_virtualization: nested == Some(Toggle::Enabled),
        }
    }

    pub fn instance_types(&self, types: &[RegionalType], prices: &Prices) -> InstanceTypes {
        let kinds = |zone| {
            [CapacityType::Spot, CapacityType::OnDemand].map(|kind| self.places(zone, kind, Labels::new()))
        };
        let places: Vec<_> = self.zones.keys().flat_map(|zone| kinds(zone.as_str())).flatten().collect();
        let mut built = InstanceTypes {
            well_known: label::WELL_KNOWN.into_iter().map(SmolStr::new_static).collect(),
            choices: vec![(label::TENANCY.into(), vec!["default".into(), "dedicated".into()])],
            overhead_price: self.volumes_price,
            ..InstanceTypes::default()
        };
        for regional in types {
            let mut instance_type = self.instance_type(regional, &places);
            for (index, offering) in instance_type.offerings.iter_mut().enumerate() {
                match prices.get(&instance_type.name, &offering.zone, offering.capacity_type) {
                    Some(price) => offering.price = price,
                    None if std::mem::take(&mut offering.available) => {
                        built.unpriced.entry(instance_type.name.clone()).or_default().push(index);
                    }
                    None => {}
                }
            }
            built.types.push(instance_type);
        }
        built
    }

    /// The offerings in a zone of a type that is sold there, without their prices: one for each
    /// partition of the placement group.
    fn places(&self, zone_name: &str, capacity_type: CapacityType, mut labels: Labels) -> Vec<Offering> {
        let Some(zone) = self.zones.get(zone_name) else { return Vec::new() };
        labels.extend(core::from_pairs([
            (core::ZONE, zone_name),
            (core::CAPACITY_TYPE, capacity_type.as_str()),
        ]));
        labels.extend(zone.id.clone().map(|id| (label::ZONE_ID.into(), id)));
        let blocked = capacity_type == CapacityType::Spot && self.supply.blocks.contains(&Block::AllSpot);
        let offering = |placement: Labels| Offering {
            zone: zone_name.into(),
            capacity_type,
            price: Price::ZERO,
            risk_percent: 0,
            available: self.launchable && zone.is_open && !blocked,
            labels: Arc::new(labels.clone().into_iter().chain(placement).collect()),
            reservation: None,
        };
        self.supply
            .group
            .as_ref()
            .map_or(vec![Labels::new()], Group::places)
            .into_iter()
            .map(offering)
            .collect()
    }

    fn reserved_places(&self, (entry, room): &(CapacityReservation, u32)) -> Vec<Offering> {
        let labels = Kind::of_entry(entry).labels(&entry.id);
        let mut places = self.places(&entry.availability_zone, CapacityType::Reserved, labels);
        for place in &mut places {
            place.available &= *room > 0 && entry.state == ReservationState::Active;
            place.reservation = Some(Reservation { id: (&entry.id).into(), room: *room });
        }
        places
    }

    /// Still without prices.
    fn instance_type(&self, regional: &RegionalType, places: &[Offering]) -> InstanceType {
        let RegionalType { info, zones, .. } = regional;
        let (name, labels) =
            (SmolStr::new(&info.instance_type), family::labels(self.sizing.family, &regional.labels));
        let is_sold = |place: &&Offering| {
            info.supported_usage_classes.iter().any(|class| class == place.capacity_type.as_str())
        };
        let reserved = self.supply.reservations.iter().filter(|(entry, _)| entry.instance_type == name);
        let mut offerings: Vec<_> = (places.iter().filter(is_sold).cloned())
            .chain(reserved.flat_map(|reservation| self.reserved_places(reservation)))
            .filter(|offering| zones.contains(offering.zone.as_str()))
            .collect();
        let suits = self.suits(info, &labels);
        for offering in &mut offerings {
            offering.available &= suits && !self.is_blocked(&name, offering);
        }
        let NodeResources { capacity, allocatable } = self.sizing.resources(info);
        let most_pods = capacity.pods;
        let mut instance_type = InstanceType { name, labels, capacity, allocatable, offerings };
        self.sizes.correct(&mut instance_type, &self.images);
        // The next node is given this limit, whatever earlier ones had.
        if self.sizing.family != AmiFamily::Custom {
            for resources in [&mut instance_type.capacity, &mut instance_type.allocatable] {
                resources.pods = resources.pods.min(most_pods);
            }
        }
        instance_type
    }

    fn is_blocked(&self, instance_type: &SmolStr, offering: &Offering) -> bool {
        let Supply { blocks, group, .. } = &self.supply;
        let (instance_type, zone) = (instance_type.clone(), offering.zone.clone());
        let anywhere = Block::Offering { instance_type, zone, capacity_type: offering.capacity_type };
        let within = |group: &Group, partition| {
            blocks.contains(&Block::InGroup {
                group_id: group.id.clone(),
                partition,
                offering: anywhere.clone().into(),
            })
        };
        blocks.contains(&anywhere)
            || group
                .as_ref()
                .is_some_and(|group| within(group, None) || within(group, partition_of(offering)))
    }

    fn suits(&self, info: &InstanceTypeInfo, labels: &Labels) -> bool {
        let can_nest = || {
            info.processor_info.supported_features.iter().any(|feature| feature == "nested-virtualization")
        };
        self.images.for_type(labels).is_some()
            && labels.contains_key(core::OS)
            && self.supply.group.as_ref().is_none_or(|group| group.admits(info))
            && interfaces::fit(&self.sizing.interfaces, info)
            // AL2023 needs a later Arm architecture than the first Graviton's.
            && !(self.sizing.family == AmiFamily::Al2023 && info.instance_type.starts_with("a1."))
            && (!self.connection_tracking || info.hypervisor.as_deref() == Some("nitro"))
            && (!self.nested_virtualization || can_nest())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::fixtures::{class, instance_types};

    fn available(spec: serde_json::Value, blocks: &[Block], name: &str) -> Vec<String> {
        let types = instance_types(&class(spec), blocks);
        let offerings = types.get(name).unwrap().offerings.iter().filter(|offering| offering.available);
        offerings.map(|offering| format!("{} {}", offering.zone, offering.capacity_type)).collect()
    }

    #[test]
    fn each_kind_of_block_takes_only_its_own_offerings() {
        let one = Block::Offering {
            instance_type: "m5.large".into(),
            zone: "a".into(),
            capacity_type: CapacityType::Spot,
        };
        let left = |blocks: &[Block]| available(json!({}), blocks, "m5.large");
        assert_eq!(left(&[]), ["a spot", "a on-demand", "b spot", "b on-demand"]);
        assert_eq!(left(&[one]), ["a on-demand", "b spot", "b on-demand"]);
        assert_eq!(left(&[Block::AllSpot]), ["a on-demand", "b on-demand"]);
        assert_eq!(left(&[Block::Subnet("subnet-a".into())]), ["b spot", "b on-demand"]);
    }

    #[test]
    fn a_type_that_does_not_suit_the_class_is_listed_but_unavailable() {
        let unsuitable = [
            (json!({}), "a1.large"),
            (json!({"connectionTracking": {"udpTimeout": 30}}), "m5.metal"),
            (json!({"cpuOptions": {"nestedVirtualization": "enabled"}}), "m5.large"),
            (json!({"amiFamily": "Windows2022"}), "m6g.xlarge"),
            (json!({"kubelet": {"kubeReserved": {"cpu": "x"}}}), "m5.large"),
        ];
        for (spec, name) in unsuitable {
            assert_eq!(available(spec, &[], name), [""; 0], "{name}");
        }
        assert_eq!(available(json!({"amiFamily": "Custom"}), &[], "a1.large").len(), 4);
    }

    #[test]
    fn a_type_without_a_price_is_unavailable() {
        assert_eq!(available(json!({}), &[], "p5.48xlarge"), [""; 0]);
    }
}
