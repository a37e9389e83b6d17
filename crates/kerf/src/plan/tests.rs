use jiff::Timestamp;
use kerf_engine::Settings;
use kerf_sim::text::Palette;
use kerf_sim::{Manifest, Options, Still};
use serde_json::json;

use super::*;

const NOW: Timestamp = Timestamp::constant(1_800_000_000, 0);
const POOL: &str = include_str!("../../../sim/scenarios/shared/m5.yaml");
const FLEET: &str = include_str!("../../../sim/scenarios/shared/fleet.yaml");

fn still_of(files: &[&str]) -> Still {
    let manifests = files.iter().flat_map(|text| Manifest::read("test.yaml", text.as_bytes()).unwrap());
    Still::of(manifests.collect(), &Options::default(), NOW).unwrap()
}

fn deployment(name: &str, replicas: u32, cpu: &str) -> String {
    let containers = json!([{"name": "main", "resources": {"limits": {"cpu": cpu}}}]);
    let template = json!({"metadata": {"labels": {"app": name}}, "spec": {"containers": containers}});
    let spec =
        json!({"replicas": replicas, "selector": {"matchLabels": {"app": name}}, "template": template});
    json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": name}, "spec": spec})
        .to_string()
}

#[test]
fn pending_pods_get_a_priced_launch_and_one_that_fits_nowhere_a_reason() {
    let settings = "{apiVersion: v1, kind: ConfigMap, metadata: {name: api}}";
    let report = Report::new(
        still_of(&[POOL, &deployment("api", 1, "3"), &deployment("big", 1, "99"), settings]),
        &Settings::default(),
        NOW,
    );
    let json = json!(report);
    let launch = &json["launches"][0];
    assert_eq!([&launch["name"], &launch["instanceType"]], ["default-1", "m5.xlarge"]);
    assert_eq!((&launch["pods"], &json["pricePerHour"]), (&json!(["default/api-0"]), &json!(0.192)));
    assert_eq!(json["unschedulable"][0]["pod"], "default/big-0");
    let text = view::render(&report, Palette::default(), false);
    for expected in [
        "Skipped 1 ConfigMap.",
        "Buy 1 node for 1 pod at $0.1920/h ($140.16/month)",
        " 77%",
        "No node for 1 pod",
    ] {
        assert!(text.contains(expected), "{expected} is not in\n{text}");
    }
}

#[test]
fn a_static_pool_that_would_change_is_warned_of() {
    let pool = include_str!("../../../sim/scenarios/shared/static.yaml");
    for (is_on, warning) in [(false, "StaticCapacity is off"), (true, "0 NodeClaims for its 3 replicas")] {
        let mut settings = Settings::default();
        settings.gates.static_capacity = is_on;
        let warnings = Report::new(still_of(&[pool]), &settings, NOW).warnings;
        assert!(matches!(&warnings[..], [only] if only.contains(warning)), "{warnings:?}");
    }
}

#[test]
fn an_existing_fleet_takes_the_missing_pod_and_loses_its_empty_node() {
    let json = json!(Report::new(still_of(&[POOL, FLEET]), &Settings::default(), NOW));
    assert_eq!(json["launches"], json!([]));
    assert_eq!(json["placements"], json!([{"pod": "default/web-0", "node": "unmanaged"}]));
    let removal =
        json!({"reason": "Empty", "nodes": ["idle"], "launches": [], "savingPerHour": 0.096, "moves": []});
    assert_eq!(json["disruptions"], json!([removal]));
    assert_eq!(json["blocked"][0]["node"], "busy");
}

/// A claim of this type, running one bare pod.
fn machine(name: &str, instance_type: &str, cpu: &str, annotations: &str) -> String {
    format!(
        "apiVersion: karpenter.sh/v1
kind: NodeClaim
metadata:
  name: {name}
  labels:
    karpenter.sh/nodepool: default
    node.kubernetes.io/instance-type: {instance_type}
    topology.kubernetes.io/zone: us-east-1a
spec: {{nodeClassRef: {{group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}}, requirements: []}}
---
apiVersion: v1
kind: Pod
metadata: {{name: on-{name}, annotations: {{{annotations}}}}}
spec: {{nodeName: {name}, containers: [{{name: main, resources: {{requests: {{cpu: {cpu}}}}}}}]}}"
    )
}

#[test]
fn an_oversized_node_is_shown_with_its_replacement_and_the_others_with_what_keeps_them() {
    let machines = [
        machine("roomy", "m5.4xlarge", "1500m", ""),
        machine("snug", "m5.large", "1800m", ""),
        machine("guarded", "m5.large", "1800m", "karpenter.sh/do-not-disrupt: 'true'"),
    ];
    let report = Report::new(still_of(&[POOL, &machines.join("\n---\n")]), &Settings::default(), NOW);
    let json = json!(report);
    let [action] = &json["disruptions"].as_array().unwrap()[..] else { panic!("{json:#}") };
    assert_eq!((&action["reason"], &action["nodes"]), (&json!("Underutilized"), &json!(["roomy"])));
    assert_eq!(action["moves"], json!([{"pod": "default/on-roomy", "node": action["launches"][0]["name"]}]));
    let reasons: Vec<_> = report.blocked.iter().map(|it| (&*it.node, it.reason)).collect();
    assert_eq!(reasons, [("guarded", "DoNotDisrupt"), ("snug", "NothingCheaper")]);
    let text = view::render(&report, Palette::default(), false);
    for expected in [
        "roomy: underutilized, replaced by m5.large, moving 1 pod, saving $0.6720/h",
        "guarded: pod default/on-guarded has the annotation karpenter.sh/do-not-disrupt",
        "snug: no cheaper place was found for its pods",
    ] {
        assert!(text.contains(expected), "{expected} is not in\n{text}");
    }
}

#[cfg(feature = "aws")]
#[test]
fn resolving_a_live_class_makes_nothing_in_the_account() {
    use kerf_fake_aws::{Account, AccountConfig, REGION, SharedAccount};

    let account =
        SharedAccount::new(Account::new(AccountConfig::new("demo", Options::default().catalog), NOW));
    let mut still =
        Still { objects: still_of(&[POOL, &deployment("api", 1, "3")]).objects, ..Still::default() };
    let settings =
        kerf_aws::Settings { region: REGION.into(), kubernetes_version: "1.34".into(), ..Default::default() };
    let provider =
        futures::executor::block_on(crate::live::classes::start_provider(account.clone(), settings, NOW))
            .unwrap();
    futures::executor::block_on(crate::live::classes::resolve_classes(&provider, &mut still, NOW)).unwrap();

    assert_eq!(still.warnings, [""; 0]);
    assert_eq!(Report::new(still, &Settings::default(), NOW).launches[0].instance_type, "m5.xlarge");
    assert_eq!(account.lock().list_instance_profiles(&Default::default(), NOW).unwrap().items, []);
    assert_eq!(account.lock().describe_launch_templates(&Default::default(), NOW).unwrap().items, []);
}
