//! Capacity reservations: their kinds, their room, and which of them a launch uses.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use kerf_api::{CapacityReservation, InstanceMatchCriteria, ReservationState, ReservationType};
use kerf_model::{Labels, Offering, Price, SmolStr};

use crate::calls;
use crate::names::label;
use crate::narrow::{Candidate, retain_offerings};

/// EC2 starts to terminate a capacity block's instances 30 minutes before its end. This leaves ten
/// for their drains.
const BLOCK_NOTICE: SignedDuration = SignedDuration::from_mins(40);

/// One request can buy only one kind. Of equal prices, the kind that lasts longest goes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Kind {
    Ordinary,
    Block,
    Interruptible,
}

impl Kind {
    pub fn of_entry(entry: &CapacityReservation) -> Self {
        match (entry.reservation_type, entry.interruptible) {
            (ReservationType::CapacityBlock, _) => Self::Block,
            (ReservationType::Default, true) => Self::Interruptible,
            (ReservationType::Default, false) => Self::Ordinary,
        }
    }

    pub fn of_offering(offering: &Offering) -> Option<Self> {
        let id = &offering.reservation.as_ref()?.id;
        let is_labelled =
            |kind: &Self| kind.labels(id).iter().all(|(key, value)| offering.labels.get(key) == Some(value));
        [Self::Ordinary, Self::Block, Self::Interruptible].into_iter().find(is_labelled)
    }

    /// EC2's word for it in templates and on instances.
    pub fn market_type(self) -> Option<&'static str> {
        match self {
            Self::Ordinary => None,
            Self::Block => Some("capacity-block"),
            Self::Interruptible => Some("interruptible-capacity-reservation"),
        }
    }

    pub fn labels(self, id: &str) -> Labels {
        let type_ =
            if self == Self::Block { ReservationType::CapacityBlock } else { ReservationType::Default };
        kerf_model::label::from_pairs([
            (label::RESERVATION_ID, id),
            (label::RESERVATION_TYPE, type_.as_str()),
            (label::RESERVATION_INTERRUPTIBLE, if self == Self::Interruptible { "true" } else { "false" }),
        ])
    }
}

/// The reservation that an instance was launched into and still holds. One that merely fell into an
/// open reservation does not count: EC2 may give that place to another instance.
pub(crate) fn held_by(instance: &calls::Instance) -> Option<(&str, Kind)> {
    let is_targeted =
        instance.capacity_reservation_preference.as_deref() == Some("capacity-reservations-only");
    let id = instance.capacity_reservation_id.as_deref().filter(|_| is_targeted)?;
    let mut special = [Kind::Block, Kind::Interruptible].into_iter();
    let kind = special.find(|kind| kind.market_type() == instance.instance_lifecycle.as_deref());
    Some((id, kind.unwrap_or(Kind::Ordinary)))
}

/// Paid for already, so next to nothing, but in the order of the on-demand prices.
pub(crate) fn price(on_demand: Option<Price>) -> Price {
    Price::from_nanos_per_hour(on_demand.map_or(0, Price::nanos_per_hour) / 10_000_000)
}

/// When a capacity block's nodes must start to go.
pub(crate) fn vacate_at(reservation: &calls::CapacityReservation) -> Option<Timestamp> {
    let is_block = reservation.reservation_type == ReservationType::CapacityBlock.as_str();
    reservation.end_date.filter(|_| is_block)?.checked_sub(BLOCK_NOTICE).ok()
}

/// Absent once it has ended, and for a kind that AWS has added since.
pub(crate) fn status_entry(
    found: &calls::CapacityReservation,
    now: Timestamp,
) -> Option<CapacityReservation> {
    if found.end_date.is_some_and(|end| end <= now) {
        return None;
    }
    let criteria =
        InstanceMatchCriteria::ALL.iter().find(|known| known.as_str() == found.instance_match_criteria);
    let reservation_type = match found.reservation_type.as_str() {
        "" => ReservationType::Default,
        name => *ReservationType::ALL.iter().find(|known| known.as_str() == name)?,
    };
    let is_expiring = vacate_at(found).is_some_and(|time| time <= now);
    Some(CapacityReservation {
        availability_zone: found.availability_zone.clone(),
        // The API server keeps whole seconds.
        end_time: found.end_date.and_then(|end| Timestamp::from_second(end.as_second()).ok()),
        id: found.capacity_reservation_id.clone(),
        instance_match_criteria: *criteria?,
        instance_type: found.instance_type.clone(),
        owner_id: found.owner_id.clone(),
        reservation_type,
        interruptible: found.interruptible,
        state: if is_expiring { ReservationState::Expiring } else { ReservationState::Active },
    })
}

/// Keeps only reserved offerings, if there are any, and of those what one request can hold: a single
/// kind, a single capacity block, and one reservation for each type and zone.
pub(crate) fn prefer(candidates: &mut Vec<Candidate>) -> Option<Kind> {
    let roomiest_first = |offering: &Offering| {
        let reservation = offering.reservation.as_ref()?;
        Some((Reverse(reservation.room), reservation.id.clone()))
    };
    let offerings = candidates.iter().flat_map(|candidate| &candidate.offerings);
    let (_, kind, best) =
        offerings.filter_map(|one| Some((one.price, Kind::of_offering(one)?, roomiest_first(one)))).min()?;
    retain_offerings(candidates, |offering| {
        Kind::of_offering(offering) == Some(kind) && (kind != Kind::Block || roomiest_first(offering) == best)
    });
    for Candidate { offerings, .. } in candidates {
        let all = offerings.clone();
        offerings.retain(|one| {
            all.iter().all(|other| other.zone != one.zone || roomiest_first(one) <= roomiest_first(other))
        });
    }
    Some(kind)
}

/// Free places by reservation id: EC2's last count, less the launches since. Where in doubt it counts
/// high, since EC2 then refuses a launch, while a low count buys what is paid for already.
#[derive(Debug, Default)]
pub(crate) struct Rooms(BTreeMap<SmolStr, (u32, Timestamp)>);

impl Rooms {
    /// A reservation that a class selects is counted every minute.
    const LIFETIME: SignedDuration = SignedDuration::from_hours(24);

    pub fn observe(&mut self, found: &[calls::CapacityReservation], now: Timestamp) {
        self.0.retain(|_, (_, read_at)| now.duration_since(*read_at) < Self::LIFETIME);
        let entry = |one: &calls::CapacityReservation| {
            ((&one.capacity_reservation_id).into(), (one.available_instance_count.max(0).unsigned_abs(), now))
        };
        self.0.extend(found.iter().map(entry));
    }

    pub fn get(&self, id: &str) -> u32 {
        self.0.get(id).map_or(0, |&(room, _)| room)
    }

    /// A count that was read after the launch was `sent` may include it already.
    pub fn take(&mut self, id: &str, sent: Timestamp) {
        if let Some((room, _)) = self.0.get_mut(id).filter(|(_, read_at)| *read_at <= sent) {
            *room = room.saturating_sub(1);
        }
    }

    /// Until EC2 is next asked.
    pub fn exhaust(&mut self, id: &str) {
        self.0.remove(id);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::NOW;

    #[test]
    fn a_reservation_that_is_no_longer_counted_is_forgotten() {
        let mut rooms =
            Rooms([("old".into(), (1, NOW)), ("new".into(), (2, NOW + Rooms::LIFETIME / 2))].into());
        rooms.observe(&[], NOW + Rooms::LIFETIME);
        assert_eq!([rooms.get("old"), rooms.get("new")], [0, 2]);
    }
}
