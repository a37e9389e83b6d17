//! Each test spoils one thing in a healthy installation. The end-to-end test stages faults for real.

mod account;
mod cluster;
mod identity;
mod rights;
mod settings;

use std::sync::Arc;

use jiff::Timestamp;
use kerf_api::{Ec2NodeClass, Kind};
use kerf_aws::calls::*;
use kerf_sim::text::Palette;
use serde_json::{Value, json};

use crate::doctor::facts::{Aws, Class, Facts, Fleet, Forecast, Kube, NodeRole, Queue, Scope};
use crate::doctor::gap::{Gap, Seen};
use crate::doctor::region::Location;
use crate::doctor::report::Status::{self, Fail, Pass, Skip, Unknown, Warn};
use crate::doctor::settings::{DEFAULT_LEASE, Key, Settings, Source};
use crate::doctor::shell::Shell;
use crate::doctor::view;
use crate::live::deployment::Deployment;
use crate::live::json::Json;

const NOW: Timestamp = Timestamp::constant(1_800_000_000, 0);
const NODE_ROLE: &str = "arn:aws:iam::111122223333:role/KarpenterNodeRole-demo";
const ROLE: &str = "arn:aws:iam::111122223333:role/demo-karpenter";
const SERVER: &str = "https://cluster.invalid";

fn trusting(principal: Value, action: Value, condition: Value) -> String {
    json!({"Statement": {"Effect": "Allow", "Principal": principal, "Action": action, "Condition": condition}}).to_string()
}

fn deployment(namespace: &str, env: Value) -> Deployment {
    let rule = json!({"key": "karpenter.sh/nodepool", "operator": "DoesNotExist"});
    let required = json!({"nodeSelectorTerms": [{"matchExpressions": [rule]}]});
    Deployment::recognise(json!({
        "metadata": {"namespace": namespace, "name": "karpenter"},
        "spec": {"replicas": 2, "template": {"spec": {
            "serviceAccountName": "karpenter",
            "affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": required}},
            "containers": [{"name": "controller", "image": "kerf:1", "command": ["kerf", "run"], "env": env}],
        }}},
        "status": {"readyReplicas": 2},
    }))
    .unwrap()
}

/// Replaces the Deployment, and with it the settings. `variables` beat those of a healthy one.
fn install(facts: &mut Facts, variables: &[(&str, &str)]) {
    let usual = [("CLUSTER_NAME", "demo"), ("AWS_REGION", "us-east-1"), ("INTERRUPTION_QUEUE", "demo")];
    let env = usual.iter().chain(variables).map(|(name, value)| json!({"name": name, "value": value}));
    adopt(facts, deployment("kube-system", env.collect()));
}

fn adopt(facts: &mut Facts, deployment: Deployment) {
    facts.settings = Settings::default();
    facts.settings.take_from(&deployment);
    facts.settings.assume(Key::LeaseName, DEFAULT_LEASE);
    facts.settings.assume(Key::LeaseNamespace, "kube-system");
    facts.settings.discover(Key::ControllerRole, Some(ROLE), "the Pod Identity association");
    facts.kube.deployments = Ok(vec![deployment]);
}

fn healthy() -> Facts {
    let terms = json!([{"tags": {"karpenter.sh/discovery": "demo"}}]);
    let mut fleet = Fleet::default();
    let spec = json!({
        "role": "KarpenterNodeRole-demo",
        "amiSelectorTerms": [{"alias": "al2023@latest"}],
        "subnetSelectorTerms": terms,
        "securityGroupSelectorTerms": terms,
    });
    fleet.add(Kind::Ec2NodeClass, &json!({"metadata": {"name": "default", "uid": "u"}, "spec": spec}));
    let class = json!({"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": "default"});
    let template = json!({"spec": {"nodeClassRef": class, "requirements": []}});
    fleet.add(Kind::NodePool, &json!({"metadata": {"name": "default"}, "spec": {"template": template}}));

    let subnet = |zone: &str| Subnet {
        subnet_id: format!("subnet-{zone}"),
        vpc_id: "vpc-1".into(),
        availability_zone: format!("us-east-1{zone}"),
        available_ip_address_count: 500,
        ..Default::default()
    };
    let class = Class {
        object: fleet.classes[0].clone(),
        is_assumed: false,
        status: Ok(serde_json::from_value(json!({"amis": [{"id": "ami-1", "requirements": []}]})).unwrap()),
        subnets: Ok(vec![subnet("a"), subnet("b")]),
        security_groups: Ok(vec![SecurityGroup {
            group_id: "sg-1".into(),
            vpc_id: "vpc-1".into(),
            ..Default::default()
        }]),
        role: Ok(NodeRole::Found {
            arn: NODE_ROLE.into(),
            trust_policy: Ok(trusting(
                json!({"Service": "ec2.amazonaws.com"}),
                json!("sts:AssumeRole"),
                json!({}),
            )),
            entry: Ok(Some(AccessEntry { principal_arn: NODE_ROLE.into(), entry_type: "EC2_LINUX".into() })),
        }),
    };
    let scope = Scope {
        partition: "aws".into(),
        account: "111122223333".into(),
        region: "us-east-1".into(),
        cluster: "demo".into(),
    };
    let pattern = json!({"source": [{"prefix": "aws."}]}).to_string();
    let queue = Queue {
        url: "https://queue.invalid/demo".into(),
        attributes: Ok(QueueAttributes {
            queue_arn: scope.arn("sqs", "demo"),
            policy: Some(trusting(
                json!({"Service": ["events.amazonaws.com"]}),
                json!("SQS:Send*"),
                json!({}),
            )),
            kms_master_key_id: None,
        }),
        rules: Ok(vec![EventRule {
            name: "all".into(),
            event_pattern: Some(pattern),
            state: "ENABLED".into(),
        }]),
    };
    let trust_policy = trusting(
        json!({"Service": "pods.eks.amazonaws.com"}),
        json!(["sts:AssumeRole", "sts:TagSession"]),
        json!({}),
    );
    let aws = Aws {
        location: Some(Location { region: "us-east-1".into(), evidence: "EKS" }),
        caller: Ok(CallerIdentity::default()),
        scope: Ok(scope),
        eks: Ok(Some(Cluster {
            endpoint: Some(SERVER.into()),
            authentication_mode: Some("API_AND_CONFIG_MAP".into()),
            oidc_issuer: Some("https://oidc.invalid/id/1".into()),
            subnet_ids: vec!["subnet-a".into(), "subnet-b".into()],
            ..Default::default()
        })),
        true_name: None,
        association: Ok(Some(PodIdentityAssociation { role_arn: ROLE.into(), target_role_arn: None })),
        controller_role: Ok(Some(Role {
            role_name: "demo-karpenter".into(),
            arn: ROLE.into(),
            trust_policy,
        })),
        rights: Ok(Vec::new()),
        queue: Ok(Some(queue)),
        has_usual_queue: true,
        has_spot_role: Ok(true),
        classes: Ok(vec![class]),
        forecast: Ok(Forecast::default()),
    };
    let kube = Kube {
        server: SERVER.into(),
        pods_authority: Ok(Some(b"green\n".into())),
        own_authority: None,
        version: Ok("1.34".into()),
        deployments: Ok(Vec::new()),
        pods: Ok(vec![json!({"spec": {"nodeName": "a"}}), json!({"spec": {"nodeName": "b"}})]),
        service_account: Ok(Some(json!({}))),
        leases: Ok(Vec::new()),
        crds: Ok(kerf_api::crds().into_iter().map(|crd| (crd.name().to_owned(), crd)).collect()),
        alpha_objects: Ok(Vec::new()),
        global_settings: Ok(Value::Null),
        webhooks: Ok(Vec::new()),
        nodes: Ok(vec![json!({"metadata": {"name": "a"}}), json!({"metadata": {"name": "b"}})]),
        fleet: Ok(fleet),
        aws_auth: Ok(Value::Null),
        dns_service: Ok(Some(json!({"spec": {"clusterIP": "10.100.0.10"}}))),
        dns_slices: Ok(vec![json!({"endpoints": [{"nodeName": "a"}]})]),
    };
    let mut facts = Facts { now: NOW, settings: Settings::default(), shell: Shell::default(), kube, aws };
    facts.shell.region = Some("us-east-1".into());
    install(&mut facts, &[]);
    facts
}

fn class(facts: &mut Facts) -> &mut Class {
    &mut facts.aws.classes.as_mut().unwrap()[0]
}

fn edit_class(facts: &mut Facts, edit: impl FnOnce(&mut Ec2NodeClass)) {
    edit(Arc::make_mut(&mut class(facts).object));
    facts.kube.fleet.as_mut().unwrap().classes[0] = class(facts).object.clone();
}

fn controller(facts: &mut Facts) -> &mut Deployment {
    &mut facts.kube.deployments.as_mut().unwrap()[0]
}

/// Edits the controller's container, and takes the settings anew.
fn reinstall(facts: &mut Facts, edit: impl FnOnce(&mut Value)) {
    edit(&mut controller(facts).container);
    let deployment = controller(facts).clone();
    adopt(facts, deployment);
}

/// Has the controller take a variable from a Secret.
fn hide(facts: &mut Facts, variable: &str) {
    let entry = json!({"name": variable, "valueFrom": {"secretKeyRef": {"name": "keys", "key": "it"}}});
    reinstall(facts, |container| container["env"].as_array_mut().unwrap().push(entry));
}

/// All that the checks whose names pass the filter would have pasted.
fn commands(facts: &Facts, filter: impl Fn(&str) -> bool) -> Vec<String> {
    let checks = super::all(facts).checks.into_iter().filter(|check| filter(check.name));
    checks.flat_map(|check| check.findings).flat_map(|finding| finding.commands).collect()
}

fn denied<T>() -> Seen<T> {
    Err(Gap::of_aws("service:Read", &AwsError::service(403, "AccessDenied", "")))
}

/// Spoils a healthy installation, and expects the check's status, and words among what it says.
#[track_caller]
fn expect(name: &str, status: Status, words: &[&str], spoil: impl FnOnce(&mut Facts)) {
    let mut facts = healthy();
    spoil(&mut facts);
    let check = super::all(&facts).checks.into_iter().find(|check| check.name == name).unwrap();
    assert!(check.findings.iter().all(|finding| !finding.commands.is_empty()), "{check:#?}");
    let findings =
        check.findings.iter().flat_map(|it| [&it.message, &it.fix].into_iter().chain(&it.commands));
    let said = Vec::from_iter(
        findings.chain(check.unchecked.iter().map(|gap| &gap.message)).chain([&check.summary]).cloned(),
    );
    assert_eq!(check.status, status, "{said:#?}");
    for word in words {
        assert!(said.iter().any(|text| text.contains(word)), "no {word:?} in {said:#?}");
    }
}

#[test]
fn a_healthy_installation_has_no_finding() {
    let report = super::all(&healthy());
    assert!(report.checks.iter().all(|check| check.status <= Skip), "{report:#?}");
}

#[test]
fn a_name_from_the_cluster_cannot_act_on_a_terminal() {
    let mut facts = healthy();
    install(&mut facts, &[("AWS_REGION", "x\x1b[2J\nok"), ("INTERRUPTION_QUEUE", "\u{202e}\x07")]);
    class(&mut facts).role = Ok(NodeRole::EmptyProfile("a\rb'; rm x".into()));
    let text = view::render(&super::all(&facts), Palette { color: false }, true);
    assert!(!text.contains(|c: char| c != '\n' && c.is_control() || c == '\u{202e}'), "{text:?}");
    assert!(text.contains(r"--instance-profile-name 'a\rb'\''; rm x' "), "{text}");
}

#[test]
fn every_check_is_documented() {
    let page = include_str!("../../../../../../docs/doctor.md");
    for (name, _) in super::CHECKS {
        assert!(page.contains(&format!("| `{name}` |")), "{name}");
    }
}
