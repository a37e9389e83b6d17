//! A class's status in the making.

use jiff::{SignedDuration, Timestamp};
use kerf_api::ConditionStatus::{self, False, True, Unknown};
use kerf_api::names::condition;
use kerf_api::{Ec2NodeClass, Ec2NodeClassStatus};
use kerf_engine::CloudError;

use super::memo::Remembered;
use crate::placement::Group;
use crate::standard::Findings;
use crate::{calls, reservations};

const DEPENDENCIES_NOT_READY: &str = "DependenciesNotReady";

pub(super) struct Resolution {
    pub status: Ec2NodeClassStatus,
    pub errors: Vec<CloudError>,
    pub findings: Findings,
    pub refresh_at: Timestamp,
    generation: i64,
    pub now: Timestamp,
}

impl Resolution {
    /// It starts from the status that the class has, and lasts no longer than `lifetime`.
    pub fn new(class: &Ec2NodeClass, lifetime: SignedDuration, now: Timestamp) -> Self {
        Self {
            status: class.status.clone(),
            errors: Vec::new(),
            findings: Findings::default(),
            refresh_at: now + lifetime,
            generation: class.generation(),
            now,
        }
    }

    pub fn set(&mut self, type_: &str, status: ConditionStatus, reason: &str, message: &str) {
        self.status.conditions.set(type_, status, reason, message, self.generation, self.now);
    }

    /// A failed lookup leaves standing what was found for this spec before.
    pub fn take<V>(&mut self, type_: &str, lookup: Remembered<V>) -> Option<V> {
        self.refresh_at = self.refresh_at.min(lookup.until);
        let error = match lookup.result {
            Ok(value) => return Some(value),
            Err(error) => error,
        };
        let stands = self.status.conditions.get(type_).is_some_and(|old| {
            old.observed_generation == self.generation
                && old.status != Unknown
                && old.reason != DEPENDENCIES_NOT_READY
        });
        if !stands {
            self.set(type_, Unknown, &error.reason, &error.message);
        }
        self.errors.push(error);
        None
    }

    /// A selector must match something.
    pub fn take_list<T>(
        &mut self,
        type_: &'static str,
        lookup: Remembered<Vec<T>>,
        reason: &str,
        field: &str,
    ) -> Option<Vec<T>> {
        let list = self.take(type_, lookup)?;
        self.findings.lists.extend((!list.is_empty()).then_some(type_));
        match list.is_empty() {
            true => self.set(
                type_,
                False,
                reason,
                &format!("spec.{field} matches nothing in this account and region"),
            ),
            false => self.set(type_, True, "", ""),
        }
        Some(list)
    }

    /// A selector of reservations may well match nothing.
    pub fn take_reservations(&mut self, lookup: Remembered<Vec<calls::CapacityReservation>>) {
        let Some(found) = self.take(condition::CAPACITY_RESERVATIONS_READY, lookup) else { return };
        self.set(condition::CAPACITY_RESERVATIONS_READY, True, "", "");
        self.findings.reservation_ids =
            Some(found.iter().map(|one| (&one.capacity_reservation_id).into()).collect());
        self.status.capacity_reservations =
            found.iter().filter_map(|one| reservations::status_entry(one, self.now)).collect();
        let turns = found.iter().flat_map(|one| [reservations::vacate_at(one), one.end_date]).flatten();
        self.refresh_at = turns.filter(|&time| self.now < time).fold(self.refresh_at, Timestamp::min);
    }

    /// `lookup` is absent for a class without a placement group.
    pub fn take_group(&mut self, lookup: Option<Remembered<Option<Group>>>) {
        const TYPE: &str = condition::PLACEMENT_GROUP_READY;
        let id = match lookup.map(|lookup| self.take(TYPE, lookup)) {
            None => None,
            Some(Some(Some(group))) => Some(group.id),
            Some(Some(None)) => {
                let message =
                    "spec.placementGroupSelector names no available group in this account and region";
                return self.set(TYPE, False, "PlacementGroupNotFound", message);
            }
            Some(None) => return,
        };
        self.findings.group_id = Some(id);
        self.set(TYPE, True, "", "");
    }

    /// The condition exists only while something is lacking, and has no bearing on `Ready`.
    pub fn take_complaints(&mut self, complaints: Vec<CloudError>) {
        const TYPE: &str = "AccessGranted";
        match complaints.first() {
            Some(first) => {
                let messages: Vec<_> =
                    complaints.iter().map(|complaint| complaint.message.as_str()).collect();
                self.set(TYPE, False, &first.reason, &messages.join("; "));
            }
            None => drop(self.status.conditions.remove(TYPE)),
        }
        self.errors.extend(complaints);
    }

    /// Says whether validation can go ahead, and if not, records why.
    pub fn dependencies_are_ready(&mut self) -> bool {
        let dependencies = [
            condition::AMIS_READY,
            condition::SUBNETS_READY,
            condition::SECURITY_GROUPS_READY,
            condition::INSTANCE_PROFILE_READY,
            condition::PLACEMENT_GROUP_READY,
        ];
        let conditions = &self.status.conditions;
        let unmet: Vec<_> = dependencies.into_iter().filter(|type_| !conditions.is_true(type_)).collect();
        if !unmet.is_empty() {
            let status = if unmet.iter().any(|type_| conditions.is_false(type_)) { False } else { Unknown };
            let message = format!("waiting for {}", unmet.join(", "));
            self.set(condition::VALIDATION_SUCCEEDED, status, DEPENDENCIES_NOT_READY, &message);
        }
        unmet.is_empty()
    }
}
