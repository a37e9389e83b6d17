use jiff::SignedDuration;
use kerf_api::ReservationState;
use kerf_aws::Settings;
use kerf_aws::calls::CapacityReservation;
use kerf_aws::names::label::{RESERVATION_ID, RESERVATION_INTERRUPTIBLE, RESERVATION_TYPE};
use kerf_engine::{DriftTest, Tenure};
use kerf_engine::{LaunchOutcome, Launched};
use kerf_fake_aws::Shortage;
use kerf_model::CapacityType;
use kerf_model::label::{CAPACITY_TYPE, INSTANCE_TYPE, ZONE};
use serde_json::{Value, json};

use crate::world::*;

fn selecting() -> Value {
    json!({"capacityReservationSelectorTerms": [{"tags": {"use": "demo"}}]})
}

fn ordinary(id: &str, count: i32) -> CapacityReservation {
    CapacityReservation {
        capacity_reservation_id: id.into(),
        instance_type: "m5.xlarge".into(),
        availability_zone: "us-east-1b".into(),
        total_instance_count: count,
        tags: [("use".into(), "demo".into())].into(),
        ..Default::default()
    }
}

fn block(id: &str, count: i32) -> CapacityReservation {
    let end_date = Some(START + SignedDuration::from_hours(1));
    CapacityReservation { reservation_type: "capacity-block".into(), end_date, ..ordinary(id, count) }
}

fn with(spec: Value, reservations: impl IntoIterator<Item = CapacityReservation>) -> World {
    let world = World::new(spec);
    for reservation in reservations {
        world.line.account.lock().add_reservation(reservation);
    }
    world.resolved()
}

/// Its reservation, or else its capacity type.
fn bought(launched: &Launched) -> &str {
    launched.labels.get(RESERVATION_ID).unwrap_or(&launched.labels[CAPACITY_TYPE])
}

/// Whether each instance passes the class's rule, if there is a rule to go by.
fn is_in_its_reservations(world: &mut World) -> Option<Vec<bool>> {
    const REASON: &str = "CapacityReservationDrift";
    let rule = world.resolve().standard.drift_rules.into_iter().find(|rule| rule.reason == REASON)?;
    let DriftTest::Trait(allowed) = rule.test? else { panic!() };
    let passes =
        |traits: &[(&str, _)]| traits.iter().any(|(reason, id)| *reason == REASON && allowed.contains(id));
    Some(world.instances().iter().map(|instance| passes(&instance.traits)).collect())
}

#[test]
fn selectors_find_the_active_reservations_that_they_name() {
    let all = || {
        [
            ordinary("cr-2", 1),
            CapacityReservation { instance_match_criteria: "open".into(), ..ordinary("cr-1", 1) },
            CapacityReservation { owner_id: "999999999999".into(), ..ordinary("cr-3", 1) },
            CapacityReservation { state: "scheduled".into(), ..ordinary("cr-4", 1) },
            CapacityReservation { reservation_type: "new-kind".into(), ..ordinary("cr-5", 1) },
        ]
    };
    let cases = [
        (json!([{"tags": {"use": "*"}}, {"id": "cr-2"}]), "cr-1 cr-2 cr-3"),
        (json!([{"tags": {"use": "demo"}, "ownerID": "999999999999"}]), "cr-3"),
        (json!([{"instanceMatchCriteria": "open"}]), "cr-1"),
        (json!([{"id": "cr-0"}, {"id": "cr-4"}, {"id": "cr-2"}]), "cr-2"),
        (json!([{"id": "cr-0"}]), ""),
    ];
    for (terms, expected) in cases {
        let world = with(json!({"capacityReservationSelectorTerms": terms}), all());
        let ids: Vec<_> =
            world.class.status.capacity_reservations.iter().map(|one| one.id.as_str()).collect();
        assert_eq!(ids.join(" "), expected, "{terms}");
        assert_eq!(world.condition("CapacityReservationsReady"), "True CapacityReservationsReady");
    }
}

#[test]
fn launches_fill_the_roomiest_reservation_first_and_then_go_to_spot() {
    let world = with(selecting(), [ordinary("cr-1", 1), ordinary("cr-2", 2)]);
    let all = ["a", "b", "c", "d"].map(|name| world.launched(&claim(name, &[]), 0));
    assert_eq!(all.each_ref().map(bought), ["cr-2", "cr-1", "cr-2", "spot"]);
    let keys = [CAPACITY_TYPE, INSTANCE_TYPE, ZONE, RESERVATION_TYPE, RESERVATION_INTERRUPTIBLE];
    assert_eq!(
        keys.map(|key| &*all[0].labels[key]),
        ["reserved", "m5.xlarge", "us-east-1b", "default", "false"]
    );
    assert!(!world.line.take_calls().contains(&"describe_capacity_reservations"));
}

#[test]
fn a_claim_falls_from_reserved_to_spot_to_on_demand_with_one_instance() {
    let mut world = with(selecting(), [ordinary("cr-1", 1)]);
    let (stranger, ours) = (claim("stranger", &[]), claim("a", &[(INSTANCE_TYPE, &["m5.xlarge"])]));
    // Another cluster takes the last place, and this one's count is stale.
    let stale = world.restart();
    world.launched(&stranger, 0);
    world.provider = stale;
    let no_spot = Shortage { capacity_type: Some(CapacityType::Spot), ..Default::default() };
    world.line.account.lock().set_shortages(vec![no_spot]);

    for (attempt, code) in [(0, "ReservationCapacityExceeded"), (1, "InsufficientInstanceCapacity")] {
        let Ok(LaunchOutcome::Failed(error)) = world.launch(&ours, attempt) else { panic!() };
        assert!(error.message.contains(code), "{error}");
    }
    assert_eq!((bought(&world.launched(&ours, 2)), world.machines().len()), ("on-demand", 2));
}

#[test]
fn each_kind_is_bought_its_own_way_and_the_most_lasting_first() {
    let interruptible = CapacityReservation { interruptible: true, ..ordinary("cr-1", 1) };
    let elsewhere = CapacityReservation { availability_zone: "us-east-1a".into(), ..block("cr-3", 1) };
    let world = with(selecting(), [interruptible, block("cr-2", 1), elsewhere, ordinary("cr-4", 1)]);
    let kinds = ["a", "b", "c", "d"].map(|name| {
        let labels = world.launched(&claim(name, &[]), 0).labels;
        [RESERVATION_ID, RESERVATION_TYPE, RESERVATION_INTERRUPTIBLE]
            .map(|key| labels[key].as_str())
            .join(" ")
    });
    assert_eq!(
        kinds,
        ["cr-4 default false", "cr-2 capacity-block false", "cr-3 capacity-block false", "cr-1 default true"]
    );
}

#[test]
fn a_reserved_instance_whose_answer_was_lost_is_found_with_its_labels() {
    let (mut world, claim) = (with(selecting(), [block("cr-1", 1)]), claim("a", &[]));
    let first = world.launched(&claim, 0);
    world.restart();
    assert_eq!((world.launched(&claim, 0), world.machines().len()), (first, 1));
}

#[test]
fn a_capacity_block_takes_no_launch_in_its_last_forty_minutes() {
    let mut world = with(selecting(), [block("cr-1", 2)]);
    world.launched(&claim("a", &[]), 0);
    world.wait(19 * 60 + 45);
    assert_eq!(world.resolve().refresh_after.as_secs(), 15);
    world.wait(15);
    assert_eq!(world.resolve().status.capacity_reservations[0].state, ReservationState::Expiring);
    assert_eq!(bought(&world.launched(&claim("b", &[]), 0)), "spot");

    world.edit(json!({}));
    world.resolve();
    assert_eq!(world.instances()[0].tenure, Tenure::Until(START + SignedDuration::from_mins(20)));
}

#[test]
fn an_instance_drifts_if_its_reservation_is_deselected_but_not_if_it_ends() {
    let mut world = with(selecting(), [ordinary("cr-1", 1), ordinary("cr-2", 1)]);
    for name in ["a", "b"] {
        world.launched(&claim(name, &[]), 0);
        world.wait(60);
    }
    assert_eq!(is_in_its_reservations(&mut world), Some(vec![true, true]));
    let now = world.now();
    world.line.account.lock().cancel_reservation("cr-1", now).unwrap();
    world.wait(60);
    world.line.plan("describe_capacity_reservations", [throttled()]);
    assert_eq!(is_in_its_reservations(&mut world), None);

    world.edit(json!({}));
    assert_eq!(is_in_its_reservations(&mut world), Some(vec![true, false]));
    let tenures: Vec<_> = world.instances().iter().map(|instance| instance.tenure).collect();
    assert!(matches!(tenures[..], [Tenure::OnDemand { .. }, Tenure::AsLaunched]), "{tenures:?}");
}

#[test]
fn reservations_are_ignored_while_their_gate_is_off() {
    let world = World::with(
        account_config(),
        Settings { reserved_capacity: false, ..settings() },
        class(selecting()),
    );
    world.line.account.lock().add_reservation(ordinary("cr-1", 1));
    let world = world.resolved();
    assert!(world.class.status.conditions.get("CapacityReservationsReady").is_none());
    assert_eq!(bought(&world.launched(&claim("a", &[]), 0)), "spot");
}
