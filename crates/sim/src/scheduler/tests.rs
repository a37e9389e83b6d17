use std::sync::Arc;

use kerf_model::{
    HostPort, PodAffinityTerm, PodShape, Protocol, Requirement, Resources, Selector, Taint, TaintEffect,
    TopologySpread, Weighted, label, taint_key,
};

use super::*;

const GI: i64 = 1 << 30;

/// A node of 4 CPUs and 16Gi, in the zone that its name begins with.
fn node(name: &str) -> NodeView {
    NodeView {
        name: name.into(),
        labels: label::from_pairs([(label::HOSTNAME, name), (label::ZONE, &name[..1])]),
        allocatable: Resources::new(4000, 16 * GI, 110),
        ..NodeView::default()
    }
}

fn pod(app: &str, cpu_millis: i64) -> PodShape {
    let labels = label::from_pairs([("app", app)]);
    PodShape { labels, requests: Resources::new(cpu_millis, GI, 1), ..PodShape::default() }
}

fn app(name: &str) -> Selector {
    Selector::from_labels(&label::from_pairs([("app", name)]))
}

fn term(name: &str, key: &str) -> PodAffinityTerm {
    PodAffinityTerm {
        topology_key: key.into(),
        selector: app(name),
        namespaces: vec!["".into()],
        namespace_selector: Selector::Nothing,
    }
}

fn zone_spread(name: &str) -> TopologySpread {
    TopologySpread {
        topology_key: label::ZONE.into(),
        max_skew: 1,
        min_domains: 1,
        required: true,
        selector: app(name),
        honor_node_affinity: true,
        honor_taints: false,
    }
}

fn in_zone(zone: &str) -> NodeTerm {
    NodeTerm {
        labels: [(label::ZONE, Requirement::one_of([zone]))].into_iter().collect(),
        ..NodeTerm::default()
    }
}

struct Bench {
    scheduler: Scheduler,
    pods: Vec<Applicant>,
    seats: Vec<Seat>,
}

impl Bench {
    fn new(nodes: impl IntoIterator<Item = NodeView>) -> Self {
        let mut scheduler = Scheduler::new(1);
        nodes.into_iter().for_each(|node| scheduler.set_node(node));
        Self { scheduler, pods: Vec::new(), seats: Vec::new() }
    }

    fn add_with(&mut self, profile: Profile, change: impl FnOnce(&mut Applicant)) -> &mut Self {
        let profile = self.scheduler.intern(profile);
        let mut applicant = Applicant { profile, gates: Vec::new(), pinned: None, mounts: Vec::new() };
        change(&mut applicant);
        self.scheduler.enqueue(PodId(self.pods.len() as u64), applicant.clone());
        self.pods.push(applicant);
        self
    }

    fn add(&mut self, count: usize, shape: PodShape) -> &mut Self {
        for _ in 0..count {
            self.add_with(profile(shape.clone()), |_| {});
        }
        self
    }

    fn put(&mut self, node: &str, shape: PodShape) -> &mut Self {
        let profile = self.scheduler.intern(profile(shape));
        self.seats.extend(self.scheduler.seat(node, profile, Vec::new()));
        self
    }

    /// The bindings as `app:node`, sorted.
    fn run(&mut self) -> String {
        let mut bound = Vec::new();
        while let Some(verdict) = self.scheduler.next() {
            if let Verdict::Bind(pod, node) = verdict {
                let Applicant { profile, mounts, .. } = self.pods[pod.0 as usize].clone();
                bound.push(format!("{}:{node}", self.scheduler.profile(profile).shape.labels["app"]));
                self.seats.extend(self.scheduler.seat(&node, profile, mounts));
            }
        }
        bound.sort();
        bound.join(" ")
    }
}

fn profile(shape: PodShape) -> Profile {
    Profile { shape: Arc::new(shape), ..Profile::default() }
}

#[test]
fn higher_priority_goes_first_and_the_rest_wait_for_room() {
    let mut bench = Bench::new([node("a1")]);
    bench.add(2, pod("low", 3000)).add(1, PodShape { priority: 1, ..pod("high", 3000) });
    assert_eq!(bench.run(), "high:a1");
    assert!(bench.scheduler.next().is_none(), "nothing changed, so nothing is tried again");
    bench.scheduler.unseat(bench.seats.remove(0));
    assert_eq!(bench.run(), "low:a1");
    bench.scheduler.set_node(node("a2"));
    assert_eq!(bench.run(), "low:a2");
}

#[test]
fn the_emptier_node_wins() {
    let mut bench = Bench::new([node("a1"), node("a2")]);
    assert_eq!(bench.put("a1", pod("old", 1000)).add(1, pod("new", 1000)).run(), "new:a2");
}

#[test]
fn between_equally_empty_nodes_the_better_balance_wins() {
    let sized = |app, cpu, memory| PodShape { requests: Resources::new(cpu, memory * GI, 1), ..pod(app, 0) };
    let mut bench = Bench::new([node("a1"), node("a2")]);
    bench.put("a1", sized("cpu", 2000, 0)).put("a2", sized("memory", 0, 8));
    assert_eq!(bench.add(1, sized("new", 0, 4)).run(), "new:a1");
}

#[test]
fn pods_without_requests_still_fill_a_node_for_scoring() {
    let shape = Arc::new(PodShape { requests: Resources::new(0, 0, 1), ..pod("idle", 0) });
    let idle =
        Profile { shape, containers_without_cpu: 1, containers_without_memory: 1, ..Profile::default() };
    let mut bench = Bench::new([node("a1"), node("a2")]);
    for _ in 0..6 {
        bench.add_with(idle.clone(), |_| {});
    }
    assert_eq!(bench.run(), "idle:a1 idle:a1 idle:a1 idle:a2 idle:a2 idle:a2");
}

#[test]
fn the_default_constraints_spread_replicas_onto_a_fuller_node() {
    for (siblings, expected) in [(Selector::Nothing, "web:a1 web:a1"), (app("web"), "web:a1 web:b1")] {
        let web = Profile { siblings, ..profile(pod("web", 100)) };
        let mut bench = Bench::new([node("a1"), node("b1")]);
        bench.put("b1", pod("other", 1000)).add_with(web.clone(), |_| {}).add_with(web, |_| {});
        assert_eq!(bench.run(), expected);
    }
}

#[test]
fn a_gate_lets_in_only_the_pods_that_name_it() {
    let taints = vec![Taint::new(taint_key::GATE, "one", TaintEffect::NoSchedule)];
    let mut bench = Bench::new([NodeView { taints, ..node("a1") }]);
    for gate in ["one", "two"] {
        bench.add_with(profile(pod(gate, 100)), |applicant| applicant.gates.push(gate.into()));
    }
    assert_eq!(bench.run(), "one:a1");
    bench.scheduler.set_node(node("a1"));
    assert_eq!(bench.run(), "two:a1");
}

#[test]
fn a_soft_taint_outweighs_a_node_preference() {
    let preferred_node_terms = vec![Weighted { weight: 1, term: in_zone("a") }];
    let picky = PodShape { preferred_node_terms, ..pod("web", 100) };
    let mut bench = Bench::new([node("a1"), node("b1")]);
    assert_eq!(bench.put("a1", pod("other", 3000)).add(1, picky.clone()).run(), "web:a1");
    let taints = vec![Taint::new("soft", "", TaintEffect::PreferNoSchedule)];
    bench.scheduler.set_node(NodeView { taints, ..node("a1") });
    assert_eq!(bench.add(1, picky).run(), "web:b1");
}

#[test]
fn a_host_port_is_given_once_a_node() {
    let host_ports = vec![HostPort { port: 80, protocol: Protocol::Tcp, ip: None }];
    assert_eq!(Bench::new([node("a1")]).add(2, PodShape { host_ports, ..pod("web", 100) }).run(), "web:a1");
}

#[test]
fn a_closed_node_still_makes_its_zone_count_for_spread() {
    let closed = NodeView { taints: vec![Taint::cordon()], ..node("b1") };
    let spread = |honor_taints| PodShape {
        spreads: vec![TopologySpread { honor_taints, ..zone_spread("web") }],
        ..pod("web", 100)
    };
    assert_eq!(Bench::new([node("a1"), closed.clone()]).add(2, spread(false)).run(), "web:a1");
    assert_eq!(Bench::new([node("a1"), closed]).add(2, spread(true)).run(), "web:a1 web:a1");
}

#[test]
fn too_few_domains_hold_each_to_the_skew_and_terminating_pods_do_not_count() {
    let spreads = vec![TopologySpread { min_domains: 3, ..zone_spread("web") }];
    let mut bench = Bench::new([node("a1"), node("b1")]);
    bench.put("a1", pod("web", 100)).add(3, PodShape { spreads, ..pod("web", 100) });
    assert_eq!(bench.run(), "web:b1");
    bench.scheduler.mark_terminating(&mut bench.seats[0]);
    assert_eq!(bench.run(), "web:a1");
}

#[test]
fn affinity_waits_for_its_target_unless_it_seeks_itself() {
    let seeking = |target| PodShape { affinity: vec![term(target, label::HOSTNAME)], ..pod("web", 100) };
    let mut bench = Bench::new([node("a1"), node("b1")]);
    assert_eq!(bench.add(1, seeking("db")).run(), "");
    assert_eq!(bench.put("b1", pod("db", 100)).run(), "web:b1");

    let mut bench = Bench::new([node("a1"), node("b1")]);
    assert_eq!(bench.put("a1", pod("other", 50)).add(3, seeking("web")).run(), "web:b1 web:b1 web:b1");
}

#[test]
fn anti_affinity_binds_both_sides() {
    let loner = PodShape { anti_affinity: vec![term("web", label::ZONE)], ..pod("loner", 100) };
    assert_eq!(Bench::new([node("a1"), node("a2")]).put("a1", loner.clone()).add(1, pod("web", 1)).run(), "");
    assert_eq!(Bench::new([node("a1"), node("a2")]).put("a1", pod("web", 1)).add(1, loner).run(), "");
}

#[test]
fn a_running_pods_preference_draws_a_newcomer() {
    let preferred_affinity = vec![Weighted { weight: 1, term: term("web", label::HOSTNAME) }];
    let mut bench = Bench::new([node("a1"), node("a2")]);
    bench.put("a1", PodShape { preferred_affinity, ..pod("cache", 3000) });
    assert_eq!(bench.add(1, pod("web", 100)).run(), "web:a1");
}

#[test]
fn volumes_keep_to_their_zone_and_the_attach_limit() {
    let limited = NodeView { attach_limits: [("ebs".into(), 1)].into(), ..node("b1") };
    let mut bench = Bench::new([node("a1"), limited]);
    for claim in ["one", "two", "one"] {
        let mount = Mount { claim: claim.into(), driver: Some("ebs".into()), node_terms: vec![in_zone("b")] };
        bench.add_with(profile(pod(claim, 100)), |applicant| applicant.mounts.push(mount));
    }
    assert_eq!(bench.run(), "one:b1 one:b1");
}

#[test]
fn a_large_cluster_is_sampled_in_turn() {
    assert_eq!([50, 150, 1000, 5000, 9000].map(nodes_to_score), [100, 100, 420, 500, 450]);
    let mut bench = Bench::new((0..149).map(|index| node(&format!("a{index}"))).chain([node("b1")]));
    let preferred_node_terms = vec![Weighted { weight: 1, term: in_zone("b") }];
    let picky = PodShape { preferred_node_terms, ..pod("web", 100) };
    assert_ne!(bench.add(1, picky.clone()).run(), "web:b1");
    assert_eq!(bench.add(1, picky).run(), "web:b1");
}
