//! Reads EventBridge's messages and EC2's status checks.

use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp};
use kerf_engine::{Content, Notice, NoticeKind, Response};
use serde_json::Value;

use crate::calls::{InstanceStatus, StatusSummary};
use crate::names::event_type;

/// What EC2 gives between a warning and the interruption.
const WARNING: Response = Response::Evacuate { within: SignedDuration::from_mins(2), avoid: true };
const STOPPED: Response = Response::Evacuate { within: SignedDuration::ZERO, avoid: false };
/// Karpenter's figure. An instance that reboots fails its check for less.
const IMPAIRED_FOR: SignedDuration = SignedDuration::from_secs(120);
pub(crate) const EVENT_CODES: [&str; 5] =
    ["instance-reboot", "system-reboot", "system-maintenance", "instance-retirement", "instance-stop"];

// Labels and events' reasons are Karpenter's.
const fn kind(
    label: &'static str,
    event: &'static str,
    response: Response,
    text: &'static str,
) -> NoticeKind {
    NoticeKind { label, event, text, response }
}

const UNHEALTHY: &str = "InstanceUnhealthy";
static SPOT: NoticeKind =
    kind("spot_interrupted", "SpotInterrupted", WARNING, "EC2 is taking the spot instance back");
static RESERVATION: NoticeKind = kind(
    "capacity_reservation_interrupted",
    "CapacityReservationInstanceInterrupted",
    WARNING,
    "The owner of the instance's capacity reservation is taking it back",
);
static REBALANCE: NoticeKind = kind(
    "rebalance_recommendation",
    "SpotRebalanceRecommendation",
    Response::Inform,
    "EC2 says that the spot instance is at a raised risk of interruption",
);
static STOPPING: NoticeKind =
    kind("instance_stopped", "InstanceStopping", STOPPED, "The instance is being stopped");
static TERMINATING: NoticeKind =
    kind("instance_terminated", "InstanceTerminating", STOPPED, "The instance is being terminated");
static SCHEDULED_CHANGE: NoticeKind =
    kind("scheduled_change", UNHEALTHY, Response::Drain, "AWS Health has scheduled a change to the instance");
static SCHEDULED_EVENT: NoticeKind =
    kind("event_status", UNHEALTHY, Response::Drain, "EC2 has scheduled maintenance for the instance");
static INSTANCE_CHECK: NoticeKind =
    kind("instance_status", UNHEALTHY, Response::Force, "The instance fails its status check");
static SYSTEM_CHECK: NoticeKind =
    kind("system_status", UNHEALTHY, Response::Force, "The instance's host fails its status check");

/// `queued` is when the message entered the queue. The event is no later, whatever it says or fails to.
pub(crate) fn read_message(body: &str, queued: Timestamp) -> Result<Content, String> {
    let event: Value = serde_json::from_str(body).map_err(|error| format!("it is not JSON: {error}"))?;
    if !event.is_object() {
        return Err("it is not an EventBridge event".into());
    }
    let sent = event["time"].as_str().and_then(|time| time.parse().ok()).unwrap_or(queued).min(queued);
    let Some(kind) = kind_of(&event) else {
        return Ok(Content { label: "no_op", sent, notices: Vec::new() });
    };
    let detail = &event["detail"];
    let (ids, field): (Option<BTreeSet<_>>, _) = if *kind == SCHEDULED_CHANGE {
        let entities = detail["affectedEntities"].as_array();
        let ids =
            entities.map(|all| all.iter().filter_map(|entity| entity["entityValue"].as_str()).collect());
        (ids, "detail.affectedEntities")
    } else {
        (
            detail["instance-id"].as_str().filter(|id| !id.is_empty()).map(|id| [id].into()),
            "detail.instance-id",
        )
    };
    let ids = ids.ok_or_else(|| format!("it is of the type {} and has no {field}", event["detail-type"]))?;
    let notices = ids.into_iter().map(|id| Notice { instance: id.into(), kind, at: sent }).collect();
    Ok(Content { label: kind.label, sent, notices })
}

pub(crate) fn of_state(state: &str) -> Option<&'static NoticeKind> {
    match &*state.to_ascii_lowercase() {
        "stopping" | "stopped" => Some(&STOPPING),
        "shutting-down" | "terminated" => Some(&TERMINATING),
        _ => None,
    }
}

fn kind_of(event: &Value) -> Option<&'static NoticeKind> {
    let detail = &event["detail"];
    let is_named = |(_, source, detail_type): &event_type::EventType| {
        event["version"] == "0" && event["source"] == *source && event["detail-type"] == *detail_type
    };
    Some(match event_type::ALL.into_iter().find(is_named)? {
        event_type::SPOT => &SPOT,
        event_type::RESERVATION => &RESERVATION,
        event_type::REBALANCE => &REBALANCE,
        event_type::STATE => of_state(detail["state"].as_str()?)?,
        event_type::HEALTH
            if detail["service"] == "EC2" && detail["eventTypeCategory"] == "scheduledChange" =>
        {
            &SCHEDULED_CHANGE
        }
        _ => return None,
    })
}

/// `first_seen` stands in for the start of a failure that EC2 does not date.
pub(crate) fn read_status(status: &InstanceStatus, first_seen: Timestamp, now: Timestamp) -> Vec<Notice> {
    let has_failed = |summary: &StatusSummary| {
        summary.details.iter().any(|detail| {
            detail.status == "failed"
                && now.duration_since(detail.impaired_since.unwrap_or(first_seen)) >= IMPAIRED_FOR
        })
    };
    let has_event = status.events.iter().any(|event| {
        let is_over = ["[Completed]", "[Canceled]"].iter().any(|mark| event.description.starts_with(mark));
        EVENT_CODES.contains(&event.code.as_str()) && !is_over
    });
    let found = [
        (has_failed(&status.instance_status), &INSTANCE_CHECK),
        (has_failed(&status.system_status), &SYSTEM_CHECK),
        (has_event, &SCHEDULED_EVENT),
    ];
    let notice = |(_, kind)| Notice { instance: status.instance_id.as_str().into(), kind, at: now };
    found.into_iter().filter(|&(holds, _)| holds).map(notice).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::calls::{StatusDetail, StatusEvent};

    const NOW: Timestamp = Timestamp::constant(1_750_000_000, 0);
    const SPOT_WARNING: &str = "EC2 Spot Instance Interruption Warning";

    fn event(source: &str, detail_type: &str, detail: Value) -> Value {
        json!({"version": "0", "source": source, "detail-type": detail_type, "detail": detail})
    }

    fn read(event: &Value) -> String {
        let Content { label, notices, .. } = read_message(&event.to_string(), NOW).unwrap();
        notices.iter().fold(label.into(), |text, notice| format!("{text} {}", notice.instance))
    }

    #[test]
    fn each_kind_of_message_names_its_instances() {
        let ec2 =
            |detail_type, state| event("aws.ec2", detail_type, json!({"instance-id": "i-1", "state": state}));
        let state = |state| ec2("EC2 Instance State-change Notification", state);
        let health = |service, category| {
            let entities =
                json!([{"entityValue": "i-2"}, {"entityValue": "i-1"}, {}, {"entityValue": "i-2"}]);
            let detail =
                json!({"service": service, "eventTypeCategory": category, "affectedEntities": entities});
            event("aws.health", "AWS Health Event", detail)
        };
        for (event, expected) in [
            (ec2(SPOT_WARNING, ""), "spot_interrupted i-1"),
            (ec2("EC2 Instance Rebalance Recommendation", ""), "rebalance_recommendation i-1"),
            (
                ec2("EC2 Capacity Reservation Instance Interruption Warning", ""),
                "capacity_reservation_interrupted i-1",
            ),
            (state("stopping"), "instance_stopped i-1"),
            (state("Stopped"), "instance_stopped i-1"),
            (state("shutting-down"), "instance_terminated i-1"),
            (state("terminated"), "instance_terminated i-1"),
            (state("running"), "no_op"),
            (health("EC2", "scheduledChange"), "scheduled_change i-1 i-2"),
            (health("EC2", "issue"), "no_op"),
            (health("RDS", "scheduledChange"), "no_op"),
            (event("my.app", SPOT_WARNING, json!({"instance-id": "i-1"})), "no_op"),
            (json!({}), "no_op"),
        ] {
            assert_eq!(read(&event), expected, "{event}");
        }
    }

    #[test]
    fn a_message_that_cannot_be_acted_on_says_why() {
        let nameless = event("aws.ec2", SPOT_WARNING, json!({"instanceId": "i-1"})).to_string();
        for (body, why) in
            [("hello", "not JSON"), ("[]", "not an EventBridge"), (&nameless, "no detail.instance-id")]
        {
            assert!(read_message(body, NOW).unwrap_err().contains(why), "{body}");
        }
    }

    #[test]
    fn a_warning_is_never_lost_or_put_off_for_its_time() {
        for (time, age) in [
            (json!("2025-06-15T15:06:10Z"), 30),
            (json!("2025-06-15T17:06:10.000+02:00"), 30),
            (json!("2099-01-01T00:00:00Z"), 0),
            (json!("yyyy-mm-ddThh:mm:ssZ"), 0),
            (Value::Null, 0),
        ] {
            let mut warning = event("aws.ec2", SPOT_WARNING, json!({"instance-id": "i-1"}));
            warning["time"] = time;
            let content = read_message(&warning.to_string(), NOW).unwrap();
            assert_eq!(NOW.duration_since(content.notices[0].at).as_secs(), age, "{warning}");
        }
    }

    #[test]
    fn a_check_must_fail_for_two_minutes_and_an_event_must_be_ahead() {
        let ago = |seconds| NOW - SignedDuration::from_secs(seconds);
        let check = |status: &str, impaired_since| StatusSummary {
            details: vec![StatusDetail { status: status.into(), impaired_since, ..Default::default() }],
            ..Default::default()
        };
        let host = |system_status| InstanceStatus { system_status, ..Default::default() };
        let scheduled = |description: &str| {
            let event = StatusEvent {
                code: "system-reboot".into(),
                description: description.into(),
                not_before: None,
            };
            InstanceStatus { events: vec![event], ..Default::default() }
        };
        for (status, seen_for, expected) in [
            (host(check("failed", Some(ago(119)))), 600, ""),
            (host(check("failed", Some(ago(120)))), 0, "system_status"),
            (host(check("failed", None)), 60, ""),
            (host(check("failed", None)), 120, "system_status"),
            (host(check("insufficient-data", Some(ago(600)))), 600, ""),
            (
                InstanceStatus { instance_status: check("failed", Some(ago(600))), ..Default::default() },
                0,
                "instance_status",
            ),
            (scheduled("scheduled reboot"), 0, "event_status"),
            (scheduled("[Completed] scheduled reboot"), 0, ""),
        ] {
            let labels: String =
                read_status(&status, ago(seen_for), NOW).iter().map(|notice| notice.kind.label).collect();
            assert_eq!(labels, expected, "{status:?}");
        }
    }
}
