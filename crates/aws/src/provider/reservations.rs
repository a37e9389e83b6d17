//! Looking up capacity reservations, for classes and for the instances in them.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use kerf_api::CapacityReservationSelectorTerm;
use kerf_engine::{CloudError, Tenure};

use super::{Provider, lock, unless};
use crate::calls::{AwsApi, CapacityReservation, DescribeCapacityReservations, Instance, all_pages};
use crate::error::call_failed;
use crate::names::label;
use crate::reservations::{self, Kind};
use crate::selectors;

impl<A: AwsApi> Provider<A> {
    /// The active ones, by id.
    pub(super) async fn find_reservations(
        &self,
        terms: &[CapacityReservationSelectorTerm],
        now: Timestamp,
    ) -> Result<Vec<CapacityReservation>, CloudError> {
        let mut found = Vec::new();
        for query in selectors::reservation_queries(terms) {
            found.extend(self.reservations(query).await?);
        }
        found.sort_by(|a, b| a.capacity_reservation_id.cmp(&b.capacity_reservation_id));
        found.dedup_by(|a, b| a.capacity_reservation_id == b.capacity_reservation_id);
        lock(&self.rooms).observe(&found, now);
        Ok(found)
    }

    async fn reservations(
        &self,
        query: DescribeCapacityReservations,
    ) -> Result<Vec<CapacityReservation>, CloudError> {
        let pages = all_pages(|next_token| {
            self.api
                .describe_capacity_reservations(DescribeCapacityReservations { next_token, ..query.clone() })
        });
        let found = unless(&["InvalidCapacityReservationId.NotFound"], pages.await).map_err(|error| {
            call_failed("CapacityReservationResolutionFailed", "ec2:DescribeCapacityReservations", &error)
        })?;
        Ok(found.unwrap_or_default())
    }

    /// The reservation that an instance counts as being in.
    pub(super) fn reservation_of<'a>(&self, instance: &'a Instance) -> Option<(&'a str, Kind)> {
        reservations::held_by(instance).filter(|_| self.settings.reserved_capacity)
    }

    /// When each capacity block among these instances' must be left. Blocks are asked for by id, since a
    /// class may have ceased to select one, and each time anew, since one can be extended.
    pub(super) async fn block_ends(&self, instances: &[Instance]) -> BTreeMap<String, Timestamp> {
        let held = instances.iter().filter_map(|instance| self.reservation_of(instance));
        let ids: BTreeSet<_> = held.filter(|&(_, kind)| kind == Kind::Block).map(|(id, _)| id).collect();
        let mut ends = BTreeMap::new();
        for id in ids {
            match self.reservations(selectors::reservation_by_id(id)).await {
                Ok(found) => {
                    ends.extend(found.first().and_then(reservations::vacate_at).map(|at| (id.into(), at)))
                }
                Err(error) => tracing::warn!(%error, "cannot tell when the capacity block {id} ends"),
            }
        }
        ends
    }

    pub(super) fn tenure(&self, instance: &Instance, block_ends: &BTreeMap<String, Timestamp>) -> Tenure {
        match self.reservation_of(instance) {
            Some((id, _)) => block_ends.get(id).map_or(Tenure::AsLaunched, |&time| Tenure::Until(time)),
            // Spot, or what is left of a block that EC2 is taking back.
            None if instance.instance_lifecycle.is_some() => Tenure::AsLaunched,
            None => Tenure::OnDemand { void_labels: &label::OF_RESERVATION },
        }
    }
}
