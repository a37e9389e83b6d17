//! The rights that the controller's role lacks, and the policy that would grant them.

use std::collections::{BTreeMap, BTreeSet};

use kerf_aws::calls::Evaluation;
use serde_json::{Value, json};

use super::{checksum, policy, some};
use crate::doctor::facts::{Facts, Scope, role_name};
use crate::doctor::gap::{Gap, Seen};
use crate::doctor::needs::{self, Need, PASS_ROLE, is_modelled};
use crate::doctor::report::{Check, Status};
use crate::doctor::settings::Key;
use crate::live::json::Json;

const POLICY: &str = include_str!("../../../../../deploy/iam-policy.json");
/// The stock policy grants these on one resource of the usual name, which a user's need not be.
const NAMED: [&str; 5] =
    [PASS_ROLE, "sqs:GetQueueUrl", "sqs:ReceiveMessage", "sqs:DeleteMessage", "ssm:GetParameter"];

/// Denials of one cause make one finding.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Cause {
    NoPassRole,
    NotGranted,
    Forbidden,
    Boundary,
}

pub fn check(facts: &Facts, check: &mut Check) -> Seen<String> {
    let (answers, scope) = (facts.aws.rights.as_ref()?, facts.aws.scope.as_ref()?);
    let role = role_name(facts.settings.text(Key::ControllerRole));
    for gap in needs::SETTINGS.into_iter().filter_map(|key| facts.settings.certain(key).err()) {
        check.lack(&Gap::blocked(format!("the rights that depend on a setting, as {}", gap.message)));
    }
    let mut denied = BTreeMap::<_, Vec<&Need>>::new();
    let mut unanswered: Vec<(Gap, BTreeSet<&str>)> = Vec::new();
    for (need, answer) in answers {
        match answer.as_ref().map_err(Gap::from).and_then(|evaluation| cause(need, evaluation)) {
            Ok(None) => {}
            Ok(Some(cause)) => denied.entry((need.loss.is_some(), cause)).or_default().push(need),
            Err(gap) => match unanswered.iter_mut().find(|(known, _)| *known == gap) {
                Some((_, actions)) => drop(actions.insert(&need.question.action)),
                None => unanswered.push((gap, [&*need.question.action].into())),
            },
        }
    }
    for (gap, actions) in unanswered {
        check.lack(&Gap { message: format!("{}, as {}", some(actions), gap.message), ..gap });
    }
    for ((is_optional, cause), needs) in denied {
        let losses: BTreeSet<_> = needs.iter().filter_map(|need| need.loss).collect();
        let effect = match cause {
            _ if is_optional => {
                format!("kerf does without {}", Vec::from_iter(losses).join(", and without "))
            }
            Cause::NoPassRole => "No node with that role can be launched".into(),
            _ => "The controller cannot do its job without".into(),
        };
        let (why, fix, commands) = match cause {
            Cause::NoPassRole | Cause::NotGranted => {
                let document = grant(scope, &needs);
                let name = format!("kerf-{}", checksum(&document));
                let words = [
                    "iam",
                    "put-role-policy",
                    "--role-name",
                    role,
                    "--policy-name",
                    &name,
                    "--policy-document",
                    &document,
                ];
                (
                    "is not allowed",
                    "grant it, here or in the stack that made the role",
                    vec![facts.shell.aws(&words)],
                )
            }
            Cause::Forbidden => {
                let lists = ["list-role-policies", "list-attached-role-policies"];
                let commands = lists.map(|list| facts.shell.aws(&["iam", list, "--role-name", role]));
                (
                    "is explicitly denied",
                    "remove or narrow the Deny, which is in one of these policies",
                    commands.into(),
                )
            }
            Cause::Boundary => {
                let words = ["iam", "get-role", "--role-name", role, "--query", "Role.PermissionsBoundary"];
                (
                    "has a permissions boundary that excludes",
                    "widen the policy that this names",
                    vec![facts.shell.aws(&words)],
                )
            }
        };
        check.find(
            Status::fail_if(!is_optional),
            format!("The role {role} {why} {}. {effect}", describe(&needs)),
            fix,
            commands,
        );
    }
    let actions: BTreeSet<_> = answers.iter().map(|(need, _)| &need.question.action).collect();
    Ok(format!("{role} is allowed all {} actions that it needs", actions.len()))
}

/// Absent if the right is granted. A denial that the real call may not meet is a gap.
fn cause(need: &Need, evaluation: &Evaluation) -> Seen<Option<Cause>> {
    if evaluation.decision == "allowed" {
        return Ok(None);
    }
    // The simulator is known to report denials by service control policies that real calls do not meet.
    if evaluation.denied_by_organization {
        return Err(Gap::blocked(
            "IAM's simulator reports a denial by a service control policy, which it often misjudges",
        ));
    }
    let foreign: BTreeSet<_> =
        evaluation.missing_context_values.iter().filter(|key| !is_modelled(key)).collect();
    if !foreign.is_empty() {
        return Err(Gap::blocked(format!(
            "the role's policies test {}, which only a real call has",
            some(foreign)
        )));
    }
    Ok(Some(match need.question.action.as_str() {
        _ if evaluation.denied_by_boundary => Cause::Boundary,
        _ if evaluation.decision == "explicitDeny" => Cause::Forbidden,
        PASS_ROLE => Cause::NoPassRole,
        _ => Cause::NotGranted,
    }))
}

/// Each action with the resources, or for EC2 the kinds of resource, on which it is denied.
fn describe(needs: &[&Need]) -> String {
    let mut resources = BTreeMap::<_, BTreeSet<_>>::new();
    for Need { question, .. } in needs {
        let resource = match question.resource.splitn(6, ':').nth(5) {
            _ if NAMED.contains(&&*question.action) => Some(&*question.resource),
            Some(resource) if question.action.starts_with("ec2:") => resource.split('/').next(),
            _ => None,
        };
        resources.entry(&question.action).or_default().extend(resource);
    }
    let part = |(action, resources): (&String, BTreeSet<&str>)| match resources.is_empty() {
        true => action.clone(),
        false => format!("{action} on {}", Vec::from_iter(resources).join(", ")),
    };
    Vec::from_iter(resources.into_iter().map(part)).join("; ")
}

/// The stock policy, cut down to the actions that are denied. Its conditions keep the grant narrow.
fn grant(scope: &Scope, needs: &[&Need]) -> String {
    let variables = [
        ("CLUSTER_NAME", &scope.cluster),
        ("AWS_REGION", &scope.region),
        ("AWS_ACCOUNT_ID", &scope.account),
        ("AWS_PARTITION", &scope.partition),
    ];
    let text = variables.iter().fold(POLICY.to_owned(), |text, (name, value)| {
        let quoted = json!(value).to_string();
        text.replace(&format!("${{{name}}}"), &quoted[1..quoted.len() - 1])
    });
    let stock: Value = serde_json::from_str(&text).unwrap_or_default();
    let mut statements = Vec::new();
    for statement in stock["Statement"].items() {
        let mut add = |actions: Vec<&str>, resources: Value| {
            let mut narrowed = json!({"Effect": "Allow", "Action": actions, "Resource": resources});
            if let Some(condition) = statement.get("Condition") {
                narrowed["Condition"] = condition.clone();
            }
            statements.extend((!actions.is_empty()).then_some(narrowed));
        };
        let is_denied = |action: &&str| needs.iter().any(|need| need.question.action == *action);
        let actions = statement["Action"].one_or_many().iter().map(Json::text).filter(is_denied);
        let (named, general): (Vec<_>, Vec<_>) = actions.partition(|action| NAMED.contains(action));
        let resources = needs.iter().filter(|need| named.contains(&&*need.question.action)).map(|need| {
            let resource = &need.question.resource;
            let public = resource.split_once("::parameter/aws/service/");
            public.map_or_else(|| resource.clone(), |(start, _)| format!("{start}::parameter/aws/service/*"))
        });
        let resources = json!(resources.collect::<BTreeSet<_>>());
        add(named, resources);
        add(general, statement["Resource"].clone());
    }
    policy::text(json!({"Version": "2012-10-17", "Statement": statements}))
}
