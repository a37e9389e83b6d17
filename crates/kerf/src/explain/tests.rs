use std::sync::Arc;

use kerf_api::Object;
use kerf_sim::text::Palette;
use kerf_sim::{Options, Scenario};
use serde_json::{Value, json};

use super::fixture::*;
use super::*;

fn ask(words: &str, reading: Reading) -> anyhow::Result<Report> {
    let (first, second) =
        words.split_once(' ').map_or((words, None), |(first, second)| (first, Some(second)));
    Report::new(&Query::parse(first, second, None)?, reading)
}

/// The JSON, having found each of `phrases` in the text.
#[track_caller]
fn check(words: &str, objects: &[Value], phrases: &[&str]) -> Value {
    check_reading(words, reading(objects), phrases)
}

#[track_caller]
fn check_reading(words: &str, reading: Reading, phrases: &[&str]) -> Value {
    let report = ask(words, reading).unwrap();
    let text = line::paint(&report.lines(None, false), Palette::default());
    for phrase in phrases {
        assert!(text.contains(phrase), "{phrase:?} is not in\n{text}");
    }
    json!(report)
}

fn column<'a>(list: &'a Value, field: &str) -> Vec<&'a str> {
    list.as_array().unwrap().iter().map(|entry| entry[field].as_str().unwrap_or_default()).collect()
}

fn budget(app: &str, spec: Value) -> Value {
    let spec = with(spec, json!({"selector": {"matchLabels": {"app": app}}}));
    json!({"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": {"name": app}, "spec": spec})
}

fn office_hours() -> Value {
    let budgets = json!([{"nodes": "0", "schedule": "0 9 * * mon-fri", "duration": "8h"}]);
    with(pool("default"), json!({"spec": {"disruption": {"budgets": budgets}}}))
}

#[test]
fn a_pinned_node_names_the_pod_the_remedy_and_what_that_would_save() {
    let objects = [pool("default"), machine("big", "m5.4xlarge"), pinned(pod("report", "1", Some("big")))];
    let command = "kubectl annotate -n default pod report karpenter.sh/do-not-disrupt-";
    let phrases = [
        "Node big is held\n  Pod default/report has the annotation karpenter.sh/do-not-disrupt.",
        "nothing replaces it if it is evicted",
        command,
        "to a new m5.large saves $0.6720/h",
    ];
    let json = check("node/big", &objects, &phrases);
    assert_eq!((&json["kind"], &json["holds"][0]["pod"]), (&json!("Node"), &json!("default/report")));
    assert_eq!(json["ifReleased"]["savingPerHour"], 0.672);
    check("pod/report", &objects, &["is on big", "It holds its node", command]);
}

#[test]
fn every_hold_is_listed_and_a_budget_with_its_next_opening() {
    let objects = [
        office_hours(),
        machine("big", "m5.4xlarge"),
        pinned(pod("db", "1", Some("big"))),
        budget("db", json!({"maxUnavailable": 0})),
        with(
            pod("job", "1", Some("big")),
            json!({"metadata": {"annotations": {"karpenter.sh/do-not-disrupt": "27h"}}}),
        ),
    ];
    let phrases =
        ["never allows an eviction", "the budgets next open at 2027-01-01T17:00:00Z", "by itself in 3h"];
    let holds = &check("big", &objects, &phrases)["holds"];
    assert_eq!(column(holds, "reason"), ["DoNotDisrupt", "PodDisruptionBudget", "DoNotDisrupt", "Budget"]);
    assert_eq!(column(holds, "until"), ["", "", "2027-01-01T15:00:00Z", "2027-01-01T17:00:00Z"]);
}

#[test]
fn lifting_a_hold_is_not_said_to_help_a_node_that_is_full() {
    let objects = [pool("default"), machine("snug", "m5.large"), pinned(pod("web", "1800m", Some("snug")))];
    check("snug", &objects, &["It would stay in any case: no cheaper place was found"]);
}

#[test]
fn too_small_a_saving_comes_with_both_figures() {
    let fussy = with(
        pool("default"),
        json!({"metadata": {"annotations": {"kerf.dev/consolidation-threshold": "5"}}}),
    );
    let objects = [fussy, machine("roomy", "m5.xlarge"), pod("web", "1", Some("roomy"))];
    let json =
        check("roomy", &objects, &["would save about $0.096", "and must save $0.9", "Lower the annotation"]);
    assert_eq!(json["outlook"]["reason"], "SavingTooSmall");
}

#[test]
fn a_node_that_can_go_says_where_its_pods_would() {
    let objects = [pool("default"), machine("big", "m5.4xlarge"), pod("web", "1", Some("big"))];
    let json =
        check("nodeclaim big", &objects, &["Node big can go now", "default/web  a new on-demand m5.large"]);
    assert_eq!(json["outlook"]["savingPerHour"], 0.672);
    check("web", &objects, &["Its node is underutilized, and it fits on a new on-demand m5.large"]);
}

#[test]
fn a_purchase_is_told_from_kerfs_note_and_its_type_from_the_claim_alone() {
    let types = json!([{"key": "node.kubernetes.io/instance-type", "operator": "In", "values": ["m5.xlarge", "m5.2xlarge"]}]);
    let spec = json!({"requirements": types, "resources": {"requests": {"cpu": "3", "pods": "2"}}});
    let karpenters = with(machine("a", "m5.2xlarge"), json!({"spec": spec}));
    let note = json!([{"workload": "default/web", "shape": "0", "count": 2}]).to_string();
    let kerfs =
        with(karpenters.clone(), json!({"metadata": {"annotations": {"kerf.dev/planned-pods": note}}}));
    let why = ["asked for room for 2 pods with 3 cpu, and allowed 2 types", "m5.xlarge ($0.1920/h): allowed"];
    for (claim, origin) in
        [(kerfs, "2 pods of default/web, which has 1 here now"), (karpenters, "does not say")]
    {
        let json =
            check("a", &[pool("default"), claim, pod("web", "1", Some("a"))], &[origin, why[0], why[1]]);
        assert_eq!(
            column(&json["purchase"]["cheaper"], "reason"),
            ["Allowed", "NodePoolRequirement", "TooSmall"]
        );
    }
}

#[test]
fn a_drain_names_what_it_waits_for_and_a_launch_its_error() {
    let mut reading =
        reading(&[pool("default"), machine("old", "m5.large"), pinned(pod("db", "1", Some("old")))]);
    for object in &mut reading.still.objects {
        if let Object::Node(node) = object {
            Arc::make_mut(node).meta.deleted = Some(NOW);
        }
    }
    check_reading(
        "old",
        reading,
        &["on its way out", "waits for 1 of its pods", "pod db karpenter.sh/do-not-disrupt-"],
    );

    let launched = json!({
        "type": "Launched", "status": "Unknown", "reason": "LaunchFailed",
        "message": "vCPU \u{1b}[31mquota", "lastTransitionTime": NOW,
    });
    let mut claim = with(machine("new", ""), json!({"status": {"conditions": [launched]}}));
    claim["metadata"]["labels"] = json!({"karpenter.sh/nodepool": "default"});
    check("new", &[pool("default"), claim], &["is starting", "not launched yet: vCPU \\u{1b}[31mquota"]);
}

#[test]
fn a_pending_pod_gets_every_pool_nearest_first() {
    let taints =
        json!({"spec": {"template": {"spec": {"taints": [{"key": "batch", "effect": "NoSchedule"}]}}}});
    let objects = [
        with(pool("a-static"), json!({"spec": {"replicas": 0}})),
        with(pool("b-tainted"), taints),
        with(pool("c-full"), json!({"spec": {"limits": {"cpu": "1"}}})),
        pod("web", "1", None),
    ];
    let json = check("pod/default/web", &objects, &["fits nowhere", "raise spec.limits"]);
    assert_eq!(column(&json["nodePools"], "reason"), ["LimitReached", "UntoleratedTaint", "StaticPool"]);
    assert!(ask("web", reading(&objects)).unwrap().explanation.is_finding());
}

#[test]
fn a_slip_in_a_pod_or_a_pool_is_named() {
    let selecting =
        |key: &str, value: &str| with(pod("web", "1", None), json!({"spec": {"nodeSelector": {key: value}}}));
    for (key, value, meant) in [
        ("topology.kubernetes.io/zone", "us-east1b", json!("us-east-1b")),
        ("topology.kubernetes.io/zones", "us-east-1b", json!("topology.kubernetes.io/zone")),
        ("kubernetes.io/arch", "arm64", Value::Null),
    ] {
        let json = check("web", &[pool("default"), selecting(key, value)], &[]);
        assert_eq!(json["nodePools"][0]["didYouMean"], meant, "{key}={value}");
    }
    let mut slipped = pool("default");
    slipped["spec"]["template"]["spec"]["requirements"][1] =
        json!({"key": "topology.kubernetes.io/zone", "operator": "In", "values": ["us-esat-1a"]});
    for words in ["pool/default", "web"] {
        check(words, &[slipped.clone(), pod("web", "1", None)], &["(did you mean us-east-1a?)"]);
    }
}

#[test]
fn a_pending_pod_that_needs_no_help_says_what_it_waits_for() {
    let gated = with(pod("gated", "1", None), json!({"spec": {"schedulingGates": [{"name": "quota"}]}}));
    let objects =
        [pool("default"), machine("a", "m5.large"), pod("small", "1", None), pod("big", "3", None), gated];
    check("small", &objects, &["a has room for it"]);
    check("big", &objects, &["NodePool default would launch a new on-demand m5.xlarge"]);
    check("gated", &objects, &["scheduling gates quota"]);
}

#[test]
fn a_pool_sums_up_its_offer_its_budgets_and_its_nodes() {
    let limited = with(office_hours(), json!({"spec": {"limits": {"cpu": "4"}}}));
    let objects = [limited, machine("a", "m5.large"), machine("b", "m5.large"), pod("big", "3", None)];
    let phrases = [
        "reached its limit on cpu",
        "The cheapest is m5.large",
        "in 5h",
        "2 nodes at $0.1920/h",
        "default/big",
    ];
    let json = check("nodepool.karpenter.sh/default", &objects, &phrases);
    assert_eq!(
        (&json["outlooks"][0]["reason"], &json["outlooks"][0]["nodes"]),
        (&json!("Budget"), &json!(["a", "b"]))
    );
}

#[test]
fn a_name_is_found_however_it_is_given_or_the_error_says_what_there_is() {
    let elsewhere = with(pod("web-0", "1", None), json!({"metadata": {"namespace": "shop"}}));
    let objects =
        [pool("default"), machine("ip-1.ec2.internal", "m5.large"), pod("web-0", "1", None), elsewhere];
    let Reading { still, settings, now } = reading(&objects);
    let moment = Moment::new(still.objects, still.instance_types, &settings, now);
    for (word, namespace, answer) in [
        ("ip-1", None, "node/ip-1.ec2.internal"),
        ("shop/web-0", None, "pod/shop/web-0"),
        ("Pods/web-0", Some("shop"), "pod/shop/web-0"),
        ("web-0", None, "web-0 could be pod/default/web-0 or pod/shop/web-0"),
        ("pool/defualt", None, "there is no nodepool named defualt; did you mean nodepool/default?"),
        ("pod/web", None, "there is no pod named web; did you mean pod/default/web-0 or pod/shop/web-0?"),
        (
            "secret/x",
            None,
            "there is no pod named x in namespace secret; the kinds are pod, node, nodeclaim, nodepool",
        ),
        ("node/a/b", None, "\"node/a/b\" is not KIND/NAME, or pod/NAMESPACE/NAME"),
        ("pod/", None, "\"pod/\" has no name"),
        ("node/\x1b[2J", None, "there is no node named \\u{1b}[2J"),
    ] {
        let found = Query::parse(word, None, namespace.map(Into::into)).and_then(|query| query.find(&moment));
        assert_eq!(found.map_or_else(|error| error.to_string(), |subject| subject.to_string()), answer);
    }
}

#[test]
fn a_name_with_markup_stays_text_and_is_put_in_no_command() {
    let mut reading =
        reading(&[pool("default"), machine("a", "m5.large"), pinned(pod("db", "1", Some("a")))]);
    for object in &mut reading.still.objects {
        if let Object::Pod(pod) = object {
            Arc::make_mut(pod).meta.name = "\x1b]0;x\x07$(id)".into();
        }
    }
    let text = line::paint(&ask("a", reading).unwrap().lines(Some(80), false), Palette::default());
    assert!(
        text.contains("\\u{1b}]0;x\\u{7}$(id)") && !text.contains('\x1b') && !text.contains("kubectl"),
        "{text}"
    );
}

#[test]
fn the_controllers_events_give_the_same_reasons() {
    let slipped = with(
        pod("web", "1", None),
        json!({"spec": {"nodeSelector": {"topology.kubernetes.io/zone": "us-east1b"}}}),
    );
    let objects = [office_hours(), machine("empty", "m5.large"), slipped];
    let mut steps = vec![json!({"wait": "30s"})];
    for (words, phrase, reason) in [
        ("web", "did you mean us-east-1b?", "FailedScheduling"),
        ("empty", "next open at", "DisruptionBlocked"),
    ] {
        let message = check(words, &objects, &[phrase])["outlook"]["message"].take();
        assert!(message.as_str().unwrap().contains(phrase), "{message}");
        steps.push(json!({"expect": {"event": {"reason": reason, "contains": message}}}));
    }
    let script = json!({"kind": "Scenario", "version": 1, "steps": steps}).to_string();
    let scenario = Scenario::parse("test.json", script.as_bytes(), &|_| Ok(Vec::new())).unwrap();
    let options = Options { now: Some(NOW), ..Options::default() };
    let record = kerf_sim::simulate(manifests(&objects), &scenario, &options).unwrap();
    assert_eq!(record.findings().collect::<Vec<_>>(), [""; 0]);
}
