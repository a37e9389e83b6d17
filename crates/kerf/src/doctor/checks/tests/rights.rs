use std::collections::BTreeSet;

use kerf_aws::catalog::Catalog;
use kerf_fake_aws::{Account, AccountConfig, Caller, Policy};

use super::*;
use crate::doctor::report::Check;
use crate::doctor::{checks, needs};

fn stock() -> Value {
    serde_json::from_str(include_str!("../../../../../../deploy/iam-policy.json")).unwrap()
}

/// An installation that uses every feature which takes a right of its own.
fn demanding() -> Facts {
    let mut facts = healthy();
    install(&mut facts, &[("ENABLE_ZONAL_SHIFT", "true")]);
    edit_class(&mut facts, |class| {
        class.spec.capacity_reservation_selector_terms = vec![Default::default()];
        class.spec.placement_group_selector = Some(Default::default());
    });
    facts
}

fn simulate(facts: &mut Facts, policy: &Value) {
    let catalog = "name,arch,vcpu,memory_mib,enis,ipv4_per_eni,price\nm5.large,amd64,2,8192,3,10,0.1\n";
    let mut account = Account::new(AccountConfig::new("demo", Catalog::from_csv("", catalog).unwrap()), NOW);
    account.set_policy(Some(Policy::parse(&policy.to_string(), "demo").unwrap()));
    account.caller = Caller::Administrator;
    let (scope, classes) = (facts.aws.scope.as_ref().unwrap(), facts.aws.classes.as_ref().unwrap());
    let needs = needs::all(scope, &facts.settings, facts.kube.fleet.as_ref().unwrap(), classes);
    let answers = needs.into_iter().map(|need| {
        let answer = account.simulate_principal_policy(ROLE, &need.question).unwrap();
        (need, Ok(answer))
    });
    facts.aws.rights = Ok(answers.collect());
}

fn judge(facts: &mut Facts, policy: &Value) -> Check {
    simulate(facts, policy);
    Check::run("rights", |check| checks::rights::check(facts, check))
}

#[test]
fn the_stock_policy_grants_exactly_the_actions_that_are_asked_about() {
    let (mut facts, stock) = (demanding(), stock());
    let check = judge(&mut facts, &stock);
    assert_eq!(check.status, Pass, "{check:#?}");
    let granted = stock["Statement"].items().iter().flat_map(|it| it["Action"].one_or_many()).map(Json::text);
    let asked = facts.aws.rights.iter().flatten().map(|(need, _)| need.question.action.as_str());
    assert_eq!(asked.collect::<BTreeSet<_>>(), granted.collect());
}

#[test]
fn a_ban_on_a_tag_that_only_instances_get_is_found() {
    let mut policy = stock();
    policy["Statement"].as_array_mut().unwrap().push(json!({
        "Effect": "Deny", "Action": "ec2:RunInstances", "Resource": "*",
        "Condition": {"Null": {"aws:RequestTag/kerf.dev/ec2nodeclass-hash": "false"}},
    }));
    assert_eq!(judge(&mut demanding(), &policy).status, Fail);
}

#[test]
fn the_loss_of_any_statement_is_found_and_its_fix_mends_it() {
    let mut facts = demanding();
    for index in 0..stock()["Statement"].items().len() {
        let mut policy = stock();
        let statements = policy["Statement"].as_array_mut().unwrap();
        let lost = statements.remove(index);
        let check = judge(&mut facts, &json!({"Statement": statements}));
        assert!(check.status >= Warn, "{} is not missed", lost["Sid"]);
        for command in check.findings.iter().flat_map(|finding| &finding.commands) {
            let document: Value = serde_json::from_str(command.split('\'').nth(1).unwrap()).unwrap();
            statements.extend_from_slice(document["Statement"].items());
        }
        let check = judge(&mut facts, &policy);
        assert_eq!(check.status, Pass, "{}: {check:#?}", lost["Sid"]);
    }
}

#[test]
fn a_denial_is_told_from_one_that_the_simulator_may_have_misjudged() {
    let answering = |evaluation: Evaluation| {
        move |facts: &mut Facts| {
            simulate(facts, &stock());
            let mut answers = facts.aws.rights.iter_mut().flatten();
            answers.find(|(need, _)| need.question.action == needs::PASS_ROLE).unwrap().1 = Ok(evaluation);
        }
    };
    let denial = || Evaluation { decision: "implicitDeny".into(), ..Default::default() };
    let missing = |key: &str| Evaluation { missing_context_values: vec![key.into()], ..denial() };
    expect("rights", Fail, &[NODE_ROLE, "put-role-policy"], answering(missing("aws:ResourceTag/team")));
    expect("rights", Unknown, &["aws:SourceVpc"], answering(missing("aws:SourceVpc")));
    expect(
        "rights",
        Unknown,
        &["service control"],
        answering(Evaluation { denied_by_organization: true, ..denial() }),
    );
    expect(
        "rights",
        Fail,
        &["PermissionsBoundary"],
        answering(Evaluation { denied_by_boundary: true, ..denial() }),
    );
    expect(
        "rights",
        Fail,
        &["narrow the Deny"],
        answering(Evaluation { decision: "explicitDeny".into(), ..denial() }),
    );
}
