//! What a class can launch now: its reservations, its placement group and its instance types, kept from one
//! launch to the next.

use std::sync::{Arc, Mutex};

use jiff::{SignedDuration, Timestamp};
use kerf_api::{CapacityReservationSelectorTerm, Ec2NodeClass, Ec2NodeClassStatus, PlacementGroupSelector};
use kerf_engine::PoolOverlays;
use kerf_model::InstanceTypes;

use super::memo::{Memo, Remembered, every};
use super::{Provider, lock};
use crate::blueprint::Blueprint;
use crate::calls::{AwsApi, CapacityReservation};
use crate::offerings::{ClassView, Supply};
use crate::placement::Group;
use crate::risk::Risks;

const LOOKUP_INTERVAL: SignedDuration = SignedDuration::from_mins(1);
/// Each may be a copy of all the class's types.
const MOST_OVERLAID: usize = 8;

#[derive(Debug, Default)]
pub(super) struct SupplyMemory {
    reservations: Memo<Vec<CapacityReservationSelectorTerm>, Vec<CapacityReservation>>,
    group: Memo<PlacementGroupSelector, Option<Group>>,
    /// What the last lookup that was answered found. No status holds it.
    known_group: Mutex<Option<(PlacementGroupSelector, Group)>>,
    /// The types last built, with the view and the edition that they were built from.
    built: Mutex<Option<(ClassView, Edition, Arc<InstanceTypes>)>>,
    overlaid: Mutex<Overlaid>,
}

/// The market's revision, and the risks of its spot pools.
type Edition = (u64, Risks);

/// What the overlays of the pools that launched last make of `plain`, oldest first.
#[derive(Debug, Default)]
struct Overlaid {
    plain: Arc<InstanceTypes>,
    by_pool: Vec<(PoolOverlays, Arc<InstanceTypes>)>,
}

impl Overlaid {
    fn get(&mut self, plain: Arc<InstanceTypes>, overlays: &PoolOverlays) -> Arc<InstanceTypes> {
        if !Arc::ptr_eq(&self.plain, &plain) {
            *self = Self { plain, by_pool: Vec::new() };
        }
        if let Some((_, types)) = self.by_pool.iter().find(|(known, _)| known == overlays) {
            return types.clone();
        }
        if self.by_pool.len() == MOST_OVERLAID {
            self.by_pool.remove(0);
        }
        let types = overlays.apply(&self.plain).types;
        self.by_pool.push((overlays.clone(), types.clone()));
        types
    }
}

impl<A: AwsApi> Provider<A> {
    /// Absent while their gate is off.
    pub(super) async fn refresh_reservations(
        &self,
        class: &Ec2NodeClass,
        now: Timestamp,
    ) -> Option<Remembered<Vec<CapacityReservation>>> {
        let terms =
            self.settings.reserved_capacity.then_some(&class.spec.capacity_reservation_selector_terms)?;
        let memory = self.memory_of(class, now);
        Some(
            memory
                .supply
                .reservations
                .get(terms.clone(), now, every(LOOKUP_INTERVAL), self.find_reservations(terms, now))
                .await,
        )
    }

    /// Absent for a class without a placement group.
    pub(super) async fn refresh_group(
        &self,
        class: &Ec2NodeClass,
        now: Timestamp,
    ) -> Option<Remembered<Option<Group>>> {
        let (selector, memory) = (class.spec.placement_group_selector.as_ref()?, self.memory_of(class, now));
        let lookup = memory
            .supply
            .group
            .get(selector.clone(), now, every(LOOKUP_INTERVAL), self.find_group(selector))
            .await;
        if let Ok(found) = &lookup.result {
            *lock(&memory.supply.known_group) = found.clone().map(|group| (selector.clone(), group));
        }
        Some(lookup)
    }

    pub(super) fn group_of(&self, class: &Ec2NodeClass, now: Timestamp) -> Option<Group> {
        let (selector, group) = lock(&self.memory_of(class, now).supply.known_group).clone()?;
        (class.spec.placement_group_selector == Some(selector)).then_some(group)
    }

    fn supply(&self, class: &Ec2NodeClass, status: &Ec2NodeClassStatus, now: Timestamp) -> Supply {
        let reservations = status.capacity_reservations.iter().filter(|_| self.settings.reserved_capacity);
        let reservations =
            reservations.map(|entry| (entry.clone(), lock(&self.rooms).get(&entry.id))).collect();
        let (group, blocks) = (self.group_of(class, now), lock(&self.blocks).active(now));
        Supply { blocks, reservations, group, shifted_zone_ids: lock(&self.shifts).zone_ids(now) }
    }

    pub(super) fn instance_types(
        &self,
        class: &Ec2NodeClass,
        status: &Ec2NodeClassStatus,
        blueprint: Option<&Blueprint>,
        now: Timestamp,
    ) -> Arc<InstanceTypes> {
        let view = ClassView::new(class, status, blueprint, self.supply(class, status, now));
        let market = lock(&self.market).snapshot();
        let memory = self.memory_of(class, now);
        let edition = (market.revision, lock(&self.incidents).risks(now));
        let mut built = lock(&memory.supply.built);
        match &*built {
            Some((known, of, types)) if *known == view && *of == edition => types.clone(),
            _ => {
                let types =
                    Arc::new(edition.1.applied_to(view.instance_types(&market.types, &market.prices)));
                *built = Some((view, edition, types.clone()));
                types
            }
        }
    }

    /// The class's types as a claim's pool sees them.
    pub(super) fn launchable_types(
        &self,
        class: &Ec2NodeClass,
        blueprint: &Blueprint,
        overlays: &PoolOverlays,
        now: Timestamp,
    ) -> Arc<InstanceTypes> {
        let plain = self.instance_types(class, &class.status, Some(blueprint), now);
        let memory = self.memory_of(class, now);
        lock(&memory.supply.overlaid).get(plain, overlays)
    }
}
