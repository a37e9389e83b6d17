//! Feeds a real engine the objects of a small cluster, and reads `/metrics`.

use jiff::{SignedDuration, Timestamp};
use kerf_api::objects::{Kind, Object};
use kerf_aws::calls::Subnet;
use kerf_engine::{ClaimFacts, Effect, Engine, Outcome, Report, Request, Settings, WatchEvent};
use serde_json::{Value, json};

use super::catalog::SECTIONS;
use super::{Metrics, Scrape, Sweeper, lock, section};

const START: &str = "2030-01-01T00:00:00Z";

struct Rig {
    engine: Engine,
    metrics: Metrics,
    sweeper: Sweeper,
    now: Timestamp,
    /// As `Kind reason`.
    events: Vec<String>,
}

impl Rig {
    fn new(settings: Settings, objects: &[Value]) -> Self {
        let now = START.parse().unwrap();
        let mut rig = Self {
            engine: Engine::new(settings, now),
            metrics: Metrics::new(),
            sweeper: Sweeper::new(now),
            now,
            events: Vec::new(),
        };
        objects.iter().for_each(|object| rig.engine.handle_watch(WatchEvent::Applied(decode(object))));
        Kind::required().for_each(|kind| rig.engine.handle_watch(WatchEvent::Listed(kind)));
        rig.wait(0);
        rig
    }

    /// Only solves are answered, so the engine changes nothing in the cluster.
    fn wait(&mut self, seconds: i64) {
        self.now += SignedDuration::from_secs(seconds);
        loop {
            let effects = self.engine.poll(self.now);
            if effects.is_empty() {
                return self.sweeper.poll(&self.metrics, &self.engine, self.now);
            }
            for effect in effects {
                match effect {
                    Effect::Report(report) => self.metrics.count(&report, self.now),
                    Effect::Event(event) => {
                        self.events.push(format!("{} {}", event.object.kind, event.reason))
                    }
                    Effect::Request(id, Request::Solve(problem)) => {
                        self.engine.handle_outcome(
                            id,
                            Outcome::Solved(Ok(kerf_solver::solve(&problem))),
                            self.now,
                        );
                    }
                    Effect::Request(..) => {}
                }
            }
        }
    }

    /// In steps, so that each sweep comes when it is due.
    fn wait_minutes(&mut self, minutes: usize) {
        (0..minutes / 10).for_each(|_| self.wait(600));
    }

    /// Counts in a counter, a histogram and a summary.
    fn end_node(&self, pool: &str) {
        let claim = ClaimFacts { pool: pool.into(), ..ClaimFacts::default() };
        let took = SignedDuration::from_secs(1);
        self.metrics.count(&Report::NodeDeleted { claim, lifetime: took, took }, self.now);
    }

    /// How many lines of the tallies have this label value. Unlike a scrape, looking touches nothing.
    fn kept(&self, value: &str) -> usize {
        let mut page = String::new();
        self.metrics.write(None, &mut |piece| {
            page.push_str(&piece);
            true
        });
        page.matches(&format!("=\"{value}\"")).count()
    }

    fn apply(&mut self, object: &Value) {
        self.engine.handle_watch(WatchEvent::Applied(decode(object)));
        self.wait(0);
    }

    fn delete(&mut self, object: &Value) {
        let object = decode(object);
        self.engine.handle_watch(WatchEvent::Deleted { kind: object.kind(), meta: object.meta() });
        self.wait(0);
    }

    fn page(&self) -> String {
        let mut page = String::new();
        self.metrics.write(Some(&self.engine.census(self.now)), &mut |piece| {
            page.push_str(&piece);
            true
        });
        page
    }

    #[track_caller]
    fn expect(&self, lines: &[&str]) {
        let page = self.page();
        for line in lines {
            let name = line.split(['{', ' ']).next().unwrap();
            let found: Vec<_> = page
                .lines()
                .filter(|found| found.starts_with(name))
                .map(|found| found.trim_end_matches(".0"))
                .collect();
            assert!(found.contains(line), "{line} is not among {found:#?}");
        }
    }
}

fn decode(object: &Value) -> Object {
    let kind = Kind::ALL.into_iter().find(|kind| object["kind"] == kind.as_str()).unwrap();
    Object::from_value(kind, object).unwrap()
}

fn metadata(name: &str) -> Value {
    json!({"name": name, "uid": format!("uid-{name}"), "creationTimestamp": START})
}

fn node(ready: &str, since: &str) -> Value {
    let mut metadata = metadata("n1");
    metadata["labels"] =
        json!({"karpenter.sh/nodepool": "a", "karpenter.k8s.aws/instance-family": "m5", "team": "x"});
    json!({"kind": "Node", "metadata": metadata, "status": {
        "capacity": {"cpu": "4", "ephemeral-storage": "10", "pods": "10"},
        "allocatable": {"cpu": "3500m", "ephemeral-storage": "10", "pods": "10"},
        "conditions": [{"type": "Ready", "status": ready, "reason": "Kubelet", "lastTransitionTime": since}],
    }})
}

fn pod(name: &str, owner: &str, phase: &str) -> Value {
    let mut metadata = metadata(name);
    metadata["namespace"] = json!("shop");
    metadata["ownerReferences"] = json!([{"apiVersion": "apps/v1", "kind": owner, "name": "web"}]);
    let resources = json!({"requests": {"cpu": "700m"}, "limits": {"cpu": "1"}});
    let ready = if phase == "Running" { "True" } else { "False" };
    json!({"kind": "Pod", "metadata": metadata, "spec": {"nodeName": "n1", "containers": [{"resources": resources}]},
        "status": {"phase": phase, "conditions": [{"type": "Ready", "status": ready}]}})
}

fn unschedulable(name: &str, spec: Value) -> Value {
    let mut pod = pod(name, "ReplicaSet", "Pending");
    pod["spec"] = spec;
    pod["status"]["conditions"] =
        json!([{"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}]);
    pod
}

fn pool() -> Value {
    let class = json!({"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": "c"});
    json!({"kind": "NodePool", "metadata": metadata("a"), "spec": {
        "template": {"spec": {"nodeClassRef": class, "requirements": []}},
        "limits": {"cpu": "2500m", "nvidia.com/gpu": "1"},
        "disruption": {"consolidateAfter": "0s", "budgets": [{"nodes": "3", "reasons": ["Drifted"]}]},
    }})
}

fn class() -> Value {
    let ready = json!({"type": "Ready", "status": "False", "reason": "Broken", "lastTransitionTime": START});
    let spec = json!({"amiSelectorTerms": [], "subnetSelectorTerms": [], "securityGroupSelectorTerms": []});
    json!({"kind": "EC2NodeClass", "metadata": metadata("c"), "spec": spec, "status": {"conditions": [ready]}})
}

fn cluster() -> Vec<Value> {
    let pods = [
        pod("web-0", "ReplicaSet", "Running"),
        pod("agent", "DaemonSet", "Running"),
        pod("done", "Job", "Succeeded"),
    ];
    [node("True", START), pool(), class()].into_iter().chain(pods).collect()
}

#[test]
fn objects_have_series_until_they_are_deleted() {
    let mut rig = Rig::new(Settings::default(), &cluster());
    rig.wait(60);
    let of_node = |name: &str, resource: &str, value: &str| {
        let labels = r#"node_name="n1",managed="false",instance_family="m5",nodepool="a""#;
        format!(r#"karpenter_nodes_{name}{{{labels},resource_type="{resource}"}} {value}"#)
    };
    rig.expect(&[
        &of_node("allocatable", "cpu", "3.5"),
        &of_node("system_overhead", "cpu", "0.5"),
        &of_node("system_overhead", "ephemeral_storage", "0"),
        &of_node("total_pod_requests", "cpu", "1.4"),
        &of_node("total_pod_limits", "cpu", "2"),
        &of_node("total_pod_limits", "pods", "2"),
        &of_node("total_daemon_requests", "cpu", "0.7"),
        &of_node("total_daemon_limits", "cpu", "1"),
        r#"karpenter_cluster_utilization_percent{resource_type="cpu"} 40"#,
        r#"karpenter_pods_state{name="web-0",namespace="shop",owner="/apis/apps/v1/namespaces/shop/replicasets/web",node="n1",scheduled="true",nodepool="a",phase="Running",ready="true",managed="true"} 1"#,
        r#"karpenter_nodepools_limit{resource_type="cpu",nodepool="a"} 2.5"#,
        r#"karpenter_nodepools_usage{resource_type="nvidia.com/gpu",nodepool="a"} 0"#,
        r#"karpenter_nodepools_allowed_disruptions{nodepool="a",reason="Drifted"} 3"#,
        r#"karpenter_nodepools_allowed_disruptions{nodepool="a",reason="Empty"} 2147483647"#,
        r#"operator_node_status_condition_current_status_seconds{name="n1",type="Ready",status="True",reason="Kubelet",karpenter_sh_nodepool="a"} 60"#,
        r#"operator_status_condition_count{name="c",type="Ready",status="False",reason="Broken",group="karpenter.k8s.aws",kind="EC2NodeClass"} 1"#,
    ]);

    cluster().iter().for_each(|object| rig.delete(object));
    let page = rig.page();
    let names_one =
        |line: &&str| ["\"n1\"", "\"a\"", "\"c\"", "\"shop\""].iter().any(|name| line.contains(name));
    // The last increments of a counter have yet to be scraped.
    let left: Vec<_> = page.lines().filter(names_one).filter(|line| !line.starts_with("kerf_")).collect();
    assert_eq!(left, [""; 0]);
    assert!(!page.contains("kerf_volume_cost"));
}

#[test]
fn the_tallies_of_a_deleted_pool_go_an_hour_after_their_last_event() {
    let mut rig = Rig::new(Settings::default(), &[pool(), class()]);
    // This starts the pool's evictions at 0.
    rig.page();
    rig.delete(&pool());
    rig.end_node("a");
    rig.end_node("late");
    let (all, of_a_node) = (rig.kept("a"), rig.kept("late"));
    rig.wait_minutes(60);
    assert_eq!(rig.kept("a"), all);
    rig.end_node("late");
    rig.wait_minutes(10);
    assert_eq!((rig.kept("a"), rig.kept("late")), (0, of_a_node));
    rig.wait_minutes(60);
    assert_eq!(rig.kept("late"), 0);

    rig.end_node("a");
    rig.expect(&[r#"karpenter_nodes_terminated_total{nodepool="a"} 1"#]);
}

#[test]
fn a_living_pool_loses_only_the_series_of_an_image_that_is_idle_for_a_day() {
    for observe_cluster_state in [true, false] {
        let mut rig = Rig::new(Settings { observe_cluster_state, ..Settings::default() }, &[pool()]);
        rig.end_node("a");
        let before = rig.kept("a");
        let claim = ClaimFacts { pool: "a".into(), ..ClaimFacts::default() };
        let repaired = Report::Repaired { claim, condition: "Ready".into(), image_id: "ami-1".into() };
        rig.metrics.count(&repaired, rig.now);
        rig.wait_minutes(24 * 60);
        assert_eq!(rig.kept("ami-1"), 1);
        rig.wait_minutes(10);
        assert_eq!((rig.kept("ami-1"), rig.kept("a")), (0, before));
    }
}

#[test]
fn the_tallies_of_conditions_go_with_their_class_or_pool_but_not_before_its_nodes() {
    let mut rig = Rig::new(Settings::default(), &[pool(), class()]);
    let mut node = node("True", START);
    node["metadata"]["labels"]["karpenter.k8s.aws/ec2nodeclass"] = json!("c");
    rig.apply(&node);
    rig.delete(&node);
    rig.wait_minutes(120);
    assert_eq!(rig.kept("c"), 1);
    rig.delete(&class());
    rig.wait_minutes(10);
    assert_eq!(rig.kept("c"), 0);

    node["metadata"]["labels"] = json!({"karpenter.sh/nodepool": "foreign"});
    rig.apply(&node);
    rig.wait_minutes(120);
    assert_eq!(rig.kept("foreign"), 1);
    rig.delete(&node);
    rig.wait_minutes(10);
    assert_eq!(rig.kept("foreign"), 0);
}

#[test]
fn the_user_data_of_a_deleted_class_is_forgotten_without_a_scrape() {
    let mut rig = Rig::new(Settings::default(), &[class()]);
    lock(&rig.metrics.sightings).user_data_bytes.extend([("c".into(), 1), ("gone".into(), 2)]);
    rig.wait_minutes(10);
    assert_eq!(Vec::from_iter(lock(&rig.metrics.sightings).user_data_bytes.keys()), ["c"]);
}

#[test]
fn a_subnet_that_is_not_seen_for_a_day_is_forgotten() {
    let mut rig = Rig::new(Settings::default(), &[]);
    let see = |rig: &Rig, zone: &str| {
        lock(&rig.metrics.sightings).note_subnet(&Subnet {
            subnet_id: format!("subnet-{zone}"),
            availability_zone: zone.into(),
            availability_zone_id: format!("id-{zone}"),
            ..Subnet::default()
        });
    };
    let ids = |rig: &Rig| ["a", "b"].map(|zone| lock(&rig.metrics.sightings).zone_id(zone));
    see(&rig, "a");
    see(&rig, "b");
    rig.wait_minutes(24 * 60);
    assert_eq!(ids(&rig), ["id-a", "id-b"]);
    see(&rig, "b");
    rig.wait_minutes(10);
    assert_eq!(ids(&rig), ["", "id-b"]);
}

#[test]
fn all_that_is_served_is_in_the_reference() {
    for line in Rig::new(Settings::default(), &cluster()).page().lines() {
        let Some((name, form)) = line.strip_prefix("# TYPE ").and_then(|rest| rest.split_once(' ')) else {
            continue;
        };
        let mut all = SECTIONS.iter().flat_map(|section| section.metrics);
        assert!(all.any(|metric| metric.name == name && metric.form.as_str() == form), "{line}");
    }
}

#[test]
fn without_observability_only_classes_are_shown_singly() {
    let mut rig = Rig::new(Settings { observe_cluster_state: false, ..Settings::default() }, &cluster());
    rig.apply(&node("False", "2030-01-01T00:00:05Z"));
    rig.apply(&pod("web-1", "ReplicaSet", "Pending"));
    rig.apply(&pod("web-1", "ReplicaSet", "Running"));
    let page = rig.page();
    for prefix in [
        "karpenter_nodes_",
        "karpenter_pods_",
        "karpenter_nodepools_limit",
        "karpenter_cluster_util",
        "operator_node",
    ] {
        assert!(!page.contains(prefix), "{prefix}");
    }
    assert_eq!(rig.events, [""; 0]);
    rig.expect(&[
        "karpenter_cluster_state_node_count 1",
        r#"karpenter_nodepools_allowed_disruptions{nodepool="a",reason="Drifted"} 3"#,
        r#"operator_ec2nodeclass_status_condition_count{name="c",type="Ready",status="False",reason="Broken"} 1"#,
    ]);
}

#[test]
fn a_scrape_finds_the_bound_unless_it_is_unwanted_or_in_the_way() {
    let finds_bound = |rig: Rig, is_awaited: bool| {
        let (reply, mut census) = tokio::sync::oneshot::channel();
        if !is_awaited {
            census.close();
        }
        rig.metrics.answer(Scrape(reply), &rig.engine, rig.now);
        rig.page().contains("kerf_cost_lower_bound")
    };
    let rig =
        |observe_cluster_state| Rig::new(Settings { observe_cluster_state, ..Settings::default() }, &[]);
    assert!(finds_bound(rig(true), true));
    assert!(!finds_bound(rig(true), false));
    assert!(!finds_bound(rig(false), true));

    let mut solving = rig(true);
    solving.apply(&unschedulable("web-0", json!({})));
    solving.now += SignedDuration::from_secs(2);
    solving.engine.poll(solving.now);
    assert!(!finds_bound(solving, true));
}

#[test]
fn a_condition_that_turns_is_counted_and_published_and_so_is_the_end() {
    let mut rig = Rig::new(Settings::default(), &cluster());
    assert!(!rig.page().contains("transitions_total"), "what the first list brings is no news");
    let mut node = node("False", "2030-01-01T00:00:40Z");
    node["metadata"]["finalizers"] = json!(["example.com/hold"]);
    node["metadata"]["deletionTimestamp"] = json!(START);
    rig.apply(&node);
    rig.wait(50);
    rig.expect(&[
        r#"operator_node_status_condition_transitions_total{type="Ready",status="False",reason="Kubelet",karpenter_sh_nodepool="a"} 1"#,
        r#"operator_node_status_condition_transition_seconds_sum{type="Ready",status="True",karpenter_sh_nodepool="a"} 40"#,
        r#"operator_node_termination_current_time_seconds{name="n1",karpenter_sh_nodepool="a"} 50"#,
    ]);
    rig.delete(&node);
    rig.expect(&[r#"operator_node_termination_duration_seconds_sum{karpenter_sh_nodepool="a"} 50"#]);
    rig.events.retain(|event| event.starts_with("Node "));
    assert_eq!(rig.events, ["Node Ready", "Node Finalized"]);
}

#[test]
fn a_pod_is_timed_from_pending_to_ready() {
    let mut rig = Rig::new(Settings::default(), &[node("True", START)]);
    rig.apply(&unschedulable("web-0", json!({})));
    let clock = |name: &str, seconds| {
        format!(r#"karpenter_pods_{name}_time_seconds{{name="web-0",namespace="shop"}} {seconds}"#)
    };
    rig.expect(&[&clock("provisioning_scheduling_undecided", 0)]);
    rig.wait(2);
    rig.wait(3);
    assert!(!rig.page().contains("undecided"));
    rig.expect(&[
        &clock("unbound", 5),
        &clock("provisioning_unbound", 3),
        "karpenter_pods_scheduling_decision_duration_seconds_sum 2",
    ]);

    rig.apply(&pod("web-0", "ReplicaSet", "Pending"));
    rig.wait(4);
    assert!(!rig.page().contains("unbound_time"));
    rig.expect(&[&clock("unstarted", 9), "karpenter_pods_bound_duration_seconds_sum 5"]);

    rig.apply(&pod("web-0", "ReplicaSet", "Running"));
    rig.apply(&pod("web-0", "ReplicaSet", "Running"));
    assert!(!rig.page().contains("unstarted_time"));
    rig.expect(&[
        r#"karpenter_pods_startup_duration_seconds{quantile="0.5"} 9"#,
        "karpenter_pods_startup_duration_seconds_count 1",
        "karpenter_pods_provisioning_startup_duration_seconds_sum 7",
    ]);
}

#[test]
fn pending_pods_are_counted_by_zone_or_as_ignored() {
    let terms = |terms: &[(&str, &str, &[&str])]| {
        let term = |(key, operator, values): &(&str, &str, &[&str])| json!({"matchExpressions": [{"key": key, "operator": operator, "values": values}]});
        let terms: Vec<_> = terms.iter().map(term).collect();
        json!({"affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}}})
    };
    let zone = "topology.kubernetes.io/zone";
    let in_a = |mut spec: Value| {
        spec["nodeSelector"] = json!({"topology.ebs.csi.aws.com/zone": "a"});
        spec
    };
    let specs = [
        in_a(terms(&[(zone, "In", &["a", "b"])])),
        in_a(terms(&[(zone, "NotIn", &["a"])])),
        terms(&[(zone, "In", &["a"]), (zone, "In", &["b"])]),
        terms(&[(zone, "In", &["a"]), ("team", "In", &["x"])]),
        terms(&[("karpenter.sh/nodepool", "DoesNotExist", &[])]),
        json!({"volumes": [{"persistentVolumeClaim": {"claimName": "missing"}}]}),
    ];
    let pods: Vec<_> = specs
        .into_iter()
        .enumerate()
        .map(|(index, spec)| unschedulable(&format!("p{index}"), spec))
        .collect();
    let mut rig = Rig::new(Settings::default(), &pods);
    rig.wait(2);
    let by_zone = |zone: &str, count| {
        format!(
            r#"karpenter_scheduler_pending_pods_by_effective_zone_count{{controller="provisioner",zone="{zone}"}} {count}"#
        )
    };
    rig.expect(&[
        &by_zone("a", 1),
        &by_zone("none", 1),
        &by_zone("flexible", 2),
        "karpenter_scheduler_ignored_pods_count 2",
        r#"karpenter_scheduler_unschedulable_pods_count{controller="provisioner"} 4"#,
        r#"kerf_unschedulable_pods{reason="NoNodePool"} 4"#,
        r#"kerf_unschedulable_pods{reason="VolumeNotUsable"} 1"#,
    ]);
}

#[test]
fn users_text_stays_within_its_label() {
    let mut rig = Rig::new(Settings::default(), &[node("True", START)]);
    let mut node = node("False", START);
    node["status"]["conditions"][0]["reason"] = json!("a\\\"} 1\nup 0");
    rig.apply(&node);
    let labels = r#"type="Ready",status="False",reason="a\\\"} 1\nup 0",karpenter_sh_nodepool="a"}"#;
    rig.expect(&[
        &format!(r#"operator_node_status_condition_count{{name="n1",{labels} 1"#),
        &format!("operator_node_status_condition_transitions_total{{{labels} 1"),
    ]);
}

#[test]
fn a_summary_has_the_quantiles_of_the_last_ten_minutes() {
    let mut rig = Rig::new(Settings::default(), &[]);
    let claim = ClaimFacts { pool: "a".into(), ..ClaimFacts::default() };
    for took in (1..=100).rev().map(SignedDuration::from_secs) {
        rig.metrics.count(&Report::NodeDeleted { claim: claim.clone(), lifetime: took, took }, rig.now);
    }
    let line = |quantile, value| {
        format!(
            r#"karpenter_nodes_termination_duration_seconds{{nodepool="a",quantile="{quantile}"}} {value}"#
        )
    };
    rig.wait(600);
    rig.expect(&[&line("0", "1"), &line("0.5", "50"), &line("0.99", "99"), &line("1", "100")]);
    rig.wait(1);
    rig.expect(&[
        &line("0.5", "NaN"),
        r#"karpenter_nodes_termination_duration_seconds_sum{nodepool="a"} 5050"#,
    ]);
}

#[test]
fn an_unhealthy_instance_is_counted_under_karpenters_category() {
    let rig = Rig::new(Settings::default(), &[]);
    rig.metrics.count(&Report::Unhealthy { claim: ClaimFacts::default(), label: "system_status" }, rig.now);
    rig.expect(&[r#"karpenter_interruption_instance_status_unhealthy_total{category="SystemStatus"} 1"#]);
}

#[test]
fn a_list_that_is_under_way_shows_as_unsynced_time() {
    let mut rig = Rig::new(Settings::default(), &cluster());
    rig.engine.handle_watch(WatchEvent::Listing(Kind::Pod));
    rig.wait(0);
    rig.wait(7);
    rig.expect(&["karpenter_cluster_state_synced 0", "karpenter_cluster_state_unsynced_time_seconds 7"]);
    assert!(rig.page().contains("karpenter_pods_state"));
}

#[test]
fn a_long_page_goes_out_in_pieces_until_its_reader_leaves() {
    section! { EXTRA: "", ""; WIDGETS: Gauge = "widgets" ["number"] "Widgets"; }
    let metrics = Metrics::new();
    metrics.also(|page| {
        let mut series = page.series(&WIDGETS);
        (0..20_000).for_each(|number| series.add([&number.to_string()], 1.0));
    });
    let mut pieces = Vec::new();
    assert!(metrics.write(None, &mut |piece| {
        pieces.push(piece);
        true
    }));
    assert!(pieces.iter().all(|piece| piece.len() < 70_000));
    assert_eq!(pieces.concat().matches(&format!("\n{}{{", EXTRA.metrics[0].name)).count(), 20_000);

    let mut sent = 0;
    assert!(!metrics.write(None, &mut |_| {
        sent += 1;
        false
    }));
    assert_eq!(sent, 1);
}
