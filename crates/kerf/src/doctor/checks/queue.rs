//! The interruption queue, and the EventBridge rules that feed it.

use kerf_aws::calls::{EventRule, QueueAttributes};
use kerf_aws::names::event_type::{ALL as NOTICES, EventType as Notice, RESERVATION, SPOT};
use kerf_sim::text::counted;
use serde_json::{Value, json};

use super::{change, checksum, policy};
use crate::doctor::facts::Facts;
use crate::doctor::gap::{Gap, Seen};
use crate::doctor::needs::is_queue_name;
use crate::doctor::report::{Check, Status};
use crate::doctor::settings::Key;
use crate::live::json::Json;

const EVENTS: &str = "events.amazonaws.com";
const LONGEST_RULE_NAME: usize = 64;
const CHART_VALUE: &str = "settings.interruptionQueue";

pub fn queue(facts: &Facts, check: &mut Check) -> Seen<String> {
    let Some(name) = facts.settings.certain(Key::InterruptionQueue)? else {
        return none_is_set(facts, check);
    };
    let origin = facts.settings.origin(Key::InterruptionQueue);
    if !is_queue_name(name) {
        let last = name.rsplit(['/', ':']).next().filter(|last| is_queue_name(last)).unwrap_or("NAME");
        let (fix, commands) = change(facts, Key::InterruptionQueue, last, CHART_VALUE);
        let message = format!(
            "The interruption queue {name:?}, from {origin}, must be the bare name of a standard queue, not a URL or an ARN"
        );
        check.fail(message, fix, commands);
        return Ok(String::new());
    }
    let Some(queue) = facts.aws.queue.as_ref()? else {
        let scope = facts.aws.scope.as_ref()?;
        let message = format!(
            "SQS has no queue {name} in {}, or none that you may see. Interruptions then go unnoticed, and an older Karpenter crashes at start-up, which Helm shows as a timeout",
            scope.region
        );
        if facts.aws.has_usual_queue {
            let (fix, commands) = change(facts, Key::InterruptionQueue, &scope.cluster, CHART_VALUE);
            check.fail(message, format!("there is a queue {}; {fix}", scope.cluster), commands);
        } else {
            check.fail(
                message,
                "create it with its rules, by the stack in docs/aws-setup.md or by hand",
                create(facts, name)?,
            );
        }
        return Ok(String::new());
    };
    let QueueAttributes { queue_arn, policy, kms_master_key_id } = queue.attributes.as_ref()?;
    let set = |attributes: Value| {
        [facts.shell.aws(&[
            "sqs",
            "set-queue-attributes",
            "--queue-url",
            &queue.url,
            "--attributes",
            &attributes.to_string(),
        ])]
    };
    let policy = policy.as_deref().unwrap_or_default();
    if !policy::allows(policy, ("Service", EVENTS), "sqs:SendMessage", &[]) {
        check.warn(
            format!("The policy of the queue {name} does not let EventBridge send to it. Unless the rules have a role of their own, no notice arrives"),
            "allow it",
            set(json!({"Policy": policy::with(policy, sending(facts, queue_arn)?)})),
        );
    }
    if kms_master_key_id.as_deref().is_some_and(|key| key.ends_with("alias/aws/sqs")) {
        check.fail(
            format!("The queue {name} is encrypted with the key aws/sqs, which EventBridge cannot use, so no notice arrives"),
            "use SQS's own encryption",
            set(json!({"KmsMasterKeyId": "", "SqsManagedSseEnabled": "true"})),
        );
    }
    Ok(queue_arn.clone())
}

fn none_is_set(facts: &Facts, check: &mut Check) -> Seen<String> {
    let fleet = facts.kube.fleet.as_ref()?;
    if !fleet.pools.is_empty() && fleet.spot_pools().is_empty() {
        return check.skip("none is set, and no NodePool allows spot");
    }
    facts.kube.deployments.as_ref()?;
    let cluster = &facts.aws.scope.as_ref()?.cluster;
    let (mut fix, mut commands) = change(facts, Key::InterruptionQueue, cluster, CHART_VALUE);
    if !facts.aws.has_usual_queue {
        commands.splice(..0, create(facts, cluster)?);
        fix = format!("create one with its rules, by the stack in docs/aws-setup.md or by hand; then {fix}");
    }
    check.warn("No interruption queue is set, so a spot node goes without being drained", fix, commands);
    Ok(String::new())
}

pub fn rules(facts: &Facts, check: &mut Check) -> Seen<String> {
    let Some(name) = facts.settings.certain(Key::InterruptionQueue)? else {
        return check.skip("no queue is set");
    };
    let queue = facts.aws.queue.as_ref()?.as_ref().ok_or_else(|| Gap::blocked("the queue was not found"))?;
    let (rules, fleet) = (queue.rules.as_ref()?, facts.kube.fleet.as_ref().ok());
    let reserves = fleet.is_some_and(|it| {
        it.classes.iter().any(|class| !class.spec.capacity_reservation_selector_terms.is_empty())
    });
    let (mut unheard, mut commands) = (Vec::new(), Vec::new());
    // Stacks from before there were interruptible reservations have no rule for them.
    for notice in NOTICES.into_iter().filter(|&notice| notice != RESERVATION || reserves) {
        let matching = Vec::from_iter(rules.iter().filter(|rule| matches(rule, notice)));
        if matching.iter().any(|rule| rule.state.starts_with("ENABLED")) {
            continue;
        }
        unheard.push(notice);
        match matching.first() {
            Some(rule) => commands.push(facts.shell.aws(&["events", "enable-rule", "--name", &rule.name])),
            None => commands.extend(route(facts, name, notice)?),
        }
    }
    if !unheard.is_empty() {
        let types =
            Vec::from_iter(unheard.iter().map(|(.., detail_type)| format!("{detail_type:?}"))).join(", ");
        check.find(
            Status::fail_if(unheard.contains(&SPOT) && fleet.is_some_and(|fleet| !fleet.spot_pools().is_empty())),
            format!("No enabled EventBridge rule sends the queue {name} events of the type {types}, so those nodes go without being drained"),
            "add or enable the rules, here or in the stack that made the queue",
            commands,
        );
    }
    Ok(format!("each kind of notice reaches the queue, by {}", counted(rules.len(), "rule")))
}

/// A form of pattern that is not understood is taken to match.
fn matches(rule: &EventRule, (_, source, detail_type): Notice) -> bool {
    let Some(pattern) =
        rule.event_pattern.as_deref().and_then(|text| serde_json::from_str::<Value>(text).ok())
    else {
        return false;
    };
    [("source", source), ("detail-type", detail_type)].iter().all(|(field, actual)| {
        let fits = |choice: &Value| match (choice.as_str(), choice["prefix"].as_str()) {
            (Some(exact), _) => exact == *actual,
            (_, Some(prefix)) => actual.starts_with(prefix),
            _ => true,
        };
        pattern.get(field).is_none_or(|choices| choices.items().iter().any(fits))
    })
}

/// Only for this account's rules: a notice makes kerf drain a node.
fn sending(facts: &Facts, queue_arn: &str) -> Seen<Value> {
    let rules = facts.aws.scope.as_ref()?.arn("events", "rule/*");
    Ok(json!({
        "Effect": "Allow", "Principal": {"Service": EVENTS}, "Action": "sqs:SendMessage", "Resource": queue_arn,
        "Condition": {"ArnLike": {"aws:SourceArn": rules}},
    }))
}

fn create(facts: &Facts, name: &str) -> Seen<Vec<String>> {
    let policy = policy::with("", sending(facts, &facts.aws.scope.as_ref()?.arn("sqs", name))?);
    let attributes =
        json!({"MessageRetentionPeriod": "300", "SqsManagedSseEnabled": "true", "Policy": policy});
    let mut commands = vec![facts.shell.aws(&[
        "sqs",
        "create-queue",
        "--queue-name",
        name,
        "--attributes",
        &attributes.to_string(),
    ])];
    for notice in NOTICES {
        commands.extend(route(facts, name, notice)?);
    }
    Ok(commands)
}

fn route(facts: &Facts, queue: &str, (word, source, detail_type): Notice) -> Seen<[String; 2]> {
    let name = rule_name(queue, word);
    let pattern = json!({"source": [source], "detail-type": [detail_type]}).to_string();
    let target = format!("Id=queue,Arn={}", facts.aws.scope.as_ref()?.arn("sqs", queue));
    Ok([
        facts.shell.aws(&["events", "put-rule", "--name", &name, "--event-pattern", &pattern]),
        facts.shell.aws(&["events", "put-targets", "--rule", &name, "--targets", &target]),
    ])
}

/// Two queues must not share a rule, since the second's target would replace the first's.
fn rule_name(queue: &str, word: &str) -> String {
    let whole = format!("{queue}-kerf-{word}");
    if whole.len() <= LONGEST_RULE_NAME {
        return whole;
    }
    let end = format!("-kerf-{word}-{}", checksum(queue));
    format!("{queue:.room$}{end}", room = LONGEST_RULE_NAME - end.len())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_notices_are_those_that_the_stacks_route() {
        let shipped = include_str!("../../../../../deploy/aws/event-patterns.json");
        let patterns =
            NOTICES.map(|(word, source, kind)| (word, json!({"source": [source], "detail-type": [kind]})));
        assert_eq!(Value::from_iter(patterns), serde_json::from_str::<Value>(shipped).unwrap());
    }
}
