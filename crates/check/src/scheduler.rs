//! kube-scheduler's filters for topology spread and pod affinity, and a search for an order in
//! which they let every planned pod be bound.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use kerf_model::plan::{ExistingNode, Problem};
use kerf_model::{Labels, PodAffinityTerm, PodShape, Selector, SmolStr, TopologySpread, label};

use crate::{Rule, Violation, require};

/// Up to this many combinations of what the launches turn into are all tried.
const MAX_WORLDS: usize = 64;
/// Other orders are searched for up to this many pods with rules between them.
const MAX_SEARCHED: usize = 64;
const MAX_DEAD_ENDS: usize = 100_000;

/// `nodes` holds, for each node, everything that it could be.
pub fn check(
    problem: &Problem,
    nodes: &[Vec<&ExistingNode>],
    pods_on: &[Vec<usize>],
) -> Result<(), Violation> {
    let cast = Cast::new(problem, pods_on);
    if cast.planned.is_empty() {
        return Ok(());
    }
    let nodes: Vec<Vec<&ExistingNode>> = nodes.iter().map(|outcomes| cast.distinct(outcomes)).collect();
    for world in worlds(&nodes) {
        let mut bound = cast.bound.clone();
        for (node, launched) in world.iter().enumerate().skip(problem.nodes.len()) {
            cast.daemons_on(launched).for_each(|daemon| *bound[daemon].entry(node).or_default() += 1);
        }
        let mut cluster = Cluster { cast: &cast, nodes: world, bound: bound.clone() };
        let stuck = cluster.bind_greedily();
        cluster.bound = bound;
        let searchable = cast.planned.len() <= MAX_SEARCHED;
        let bound = stuck.is_none() || (searchable && cluster.search(0, &mut BTreeSet::new()));
        require(bound, Rule::Topology, || {
            let Planned { pod, node, .. } = stuck.unwrap_or(cast.planned[0]);
            format!("spread or affinity keeps pod {pod} off {}", cluster.nodes[node].name)
        })?;
    }
    Ok(())
}

/// Every combination if there are few. Otherwise all nodes take their first form, then their second, and so on.
fn worlds<'a>(nodes: &[Vec<&'a ExistingNode>]) -> Vec<Vec<&'a ExistingNode>> {
    let count = nodes.iter().fold(1_usize, |count, forms| count.saturating_mul(forms.len()));
    if count > MAX_WORLDS {
        let most = nodes.iter().map(Vec::len).max().unwrap_or(0);
        return (0..most).map(|turn| nodes.iter().map(|forms| forms[turn % forms.len()]).collect()).collect();
    }
    let world = |mut number: usize| {
        let mut world = Vec::new();
        for forms in nodes {
            world.push(forms[number % forms.len()]);
            number /= forms.len();
        }
        world
    };
    (0..count).map(world).collect()
}

#[derive(Clone, Copy)]
struct Planned {
    pod: usize,
    shape: usize,
    node: usize,
}

/// The shapes of all pods, and which of them have to do with which.
struct Cast<'a> {
    problem: &'a Problem,
    shapes: Vec<&'a PodShape>,
    /// For each planned shape, those that its rules select or whose anti-affinity selects it.
    related: BTreeMap<usize, Vec<usize>>,
    /// The planned pods that take part in some rule.
    planned: Vec<Planned>,
    /// By shape, then node: how many pods are there already.
    bound: Vec<BTreeMap<usize, u32>>,
}

impl<'a> Cast<'a> {
    fn new(problem: &'a Problem, pods_on: &[Vec<usize>]) -> Self {
        let mut cast =
            Self { problem, shapes: vec![], related: BTreeMap::new(), planned: vec![], bound: vec![] };
        let mut numbers = BTreeMap::new();
        let mut number = |cast: &mut Self, shape: &'a Arc<PodShape>| {
            *numbers.entry(Arc::as_ptr(shape)).or_insert_with(|| {
                cast.shapes.push(shape);
                cast.bound.push(BTreeMap::new());
                cast.shapes.len() - 1
            })
        };
        for daemon in &problem.daemons {
            number(&mut cast, daemon);
        }
        for (node, existing) in problem.nodes.iter().enumerate() {
            for (shape, count) in existing.pods.iter().filter(|(_, count)| *count > 0) {
                let shape = number(&mut cast, shape);
                *cast.bound[shape].entry(node).or_default() += count;
            }
        }
        for (node, pods) in pods_on.iter().enumerate() {
            for &pod in pods {
                let shape = number(&mut cast, &problem.pods[pod].shape);
                cast.planned.push(Planned { pod, shape, node });
                cast.related.entry(shape).or_default();
            }
        }
        let every_shape: Vec<usize> = (0..cast.shapes.len()).collect();
        let planned_shapes: Vec<usize> = cast.related.keys().copied().collect();
        let mut involved = BTreeSet::new();
        for (index, &own) in cast.shapes.iter().enumerate().filter(|(_, shape)| has_rules(shape)) {
            involved.insert(index);
            // Rules between two pods that stay where they are decide nothing, and each pod of a
            // StatefulSet is a shape of its own, so there can be very many such pairs.
            let others = if cast.related.contains_key(&index) { &every_shape } else { &planned_shapes };
            for &other_index in others {
                let other = cast.shapes[other_index];
                let repels = own.anti_affinity.iter().any(|term| cast.selects(term, other));
                let attracts = own.affinity.iter().any(|term| cast.selects(term, other));
                if repels || attracts || own.spreads.iter().any(|spread| counts(spread, own, other)) {
                    involved.insert(other_index);
                    cast.related.entry(index).and_modify(|related| related.push(other_index));
                }
                if repels {
                    cast.related.entry(other_index).and_modify(|related| related.push(index));
                }
            }
        }
        for related in cast.related.values_mut() {
            related.sort_unstable();
            related.dedup();
        }
        cast.planned.retain(|planned| involved.contains(&planned.shape));
        cast.planned.sort_by_key(|planned| !has_rules(cast.shapes[planned.shape]));
        cast
    }

    fn selects(&self, term: &PodAffinityTerm, pod: &PodShape) -> bool {
        term.selects(pod, self.problem.namespaces.get(&pod.namespace).unwrap_or(&Labels::new()))
    }

    /// The shapes of the DaemonSet pods on a new node.
    fn daemons_on(&self, node: &ExistingNode) -> impl Iterator<Item = usize> {
        node.pods
            .iter()
            .filter_map(|(pod, _)| self.shapes.iter().position(|&shape| std::ptr::eq(shape, &**pod)))
    }

    /// One of each set of outcomes that no rule tells apart.
    fn distinct<'n>(&self, outcomes: &[&'n ExistingNode]) -> Vec<&'n ExistingNode> {
        let mut seen = BTreeSet::new();
        let view = |node: &'n ExistingNode| {
            let mut view = Vec::new();
            for shape in &self.shapes {
                view.extend(
                    shape.affinity.iter().chain(&shape.anti_affinity).map(|t| domain(node, &t.topology_key)),
                );
                view.extend(required_spreads(shape).map(|spread| spread_domain(spread, shape, node)));
            }
            (view, self.daemons_on(node).collect::<Vec<_>>())
        };
        outcomes.iter().copied().filter(|&node| outcomes.len() == 1 || seen.insert(view(node))).collect()
    }
}

fn has_rules(shape: &PodShape) -> bool {
    required_spreads(shape).next().is_some() || !shape.affinity.is_empty() || !shape.anti_affinity.is_empty()
}

fn required_spreads(shape: &PodShape) -> impl Iterator<Item = &TopologySpread> {
    shape.spreads.iter().filter(|spread| spread.required)
}

fn counts(spread: &TopologySpread, owner: &PodShape, pod: &PodShape) -> bool {
    let empty = spread.selector == Selector::from_labels(&Labels::new());
    !empty && owner.namespace == pod.namespace && spread.selector.matches(&pod.labels)
}

fn domain<'n>(node: &'n ExistingNode, key: &str) -> Option<&'n SmolStr> {
    if key == label::HOSTNAME { Some(&node.name) } else { node.labels.get(key) }
}

/// `None` for a node that the spread leaves out.
fn spread_domain<'n>(
    spread: &TopologySpread,
    owner: &PodShape,
    node: &'n ExistingNode,
) -> Option<&'n SmolStr> {
    let takes_part = required_spreads(owner).all(|any| domain(node, &any.topology_key).is_some())
        && (!spread.honor_node_affinity || owner.selects_node(&node.name, &node.labels))
        && (!spread.honor_taints || owner.first_untolerated(&node.taints).is_none());
    domain(node, &spread.topology_key).filter(|_| takes_part)
}

struct Cluster<'a> {
    cast: &'a Cast<'a>,
    nodes: Vec<&'a ExistingNode>,
    bound: Vec<BTreeMap<usize, u32>>,
}

impl Cluster<'_> {
    /// Binds whatever can be bound, and retries the rest. Returns a pod that is left.
    fn bind_greedily(&mut self) -> Option<Planned> {
        let mut waiting = self.cast.planned.clone();
        loop {
            let before = waiting.len();
            let mut refused = None;
            waiting.retain(|planned| {
                let allowed = refused != Some((planned.shape, planned.node)) && self.allows(planned);
                refused = (!allowed).then_some((planned.shape, planned.node));
                if allowed {
                    *self.bound[planned.shape].entry(planned.node).or_default() += 1;
                }
                !allowed
            });
            if waiting.len() == before {
                return waiting.first().copied();
            }
        }
    }

    /// Whether the pods that are not in the set `done` can be bound in some order.
    fn search(&mut self, done: u64, dead_ends: &mut BTreeSet<u64>) -> bool {
        let planned = &self.cast.planned;
        if done.count_ones() as usize == planned.len() {
            return true;
        } else if dead_ends.len() > MAX_DEAD_ENDS || !dead_ends.insert(done) {
            return false;
        }
        let mut tried = BTreeSet::new();
        for (index, one) in planned.iter().enumerate().filter(|(index, _)| done & 1 << index == 0) {
            if tried.insert((one.shape, one.node)) && self.allows(one) {
                *self.bound[one.shape].entry(one.node).or_default() += 1;
                if self.search(done | 1 << index, dead_ends) {
                    return true;
                }
                *self.bound[one.shape].entry(one.node).or_default() -= 1;
            }
        }
        false
    }

    fn allows(&self, planned: &Planned) -> bool {
        let (cast, here) = (self.cast, self.nodes[planned.node]);
        let pod = cast.shapes[planned.shape];
        let others = || {
            let related = cast.related[&planned.shape].iter();
            let all = related.flat_map(|&s| {
                self.bound[s].iter().map(move |(&n, &count)| (cast.shapes[s], self.nodes[n], count))
            });
            all.filter(|&(.., count)| count > 0)
        };
        let beside = |term: &PodAffinityTerm, node| {
            domain(here, &term.topology_key).is_some_and(|own| domain(node, &term.topology_key) == Some(own))
        };

        let repelled = others().any(|(other, node, _)| {
            pod.anti_affinity.iter().any(|term| beside(term, node) && cast.selects(term, other))
                || other.anti_affinity.iter().any(|term| beside(term, node) && cast.selects(term, pod))
        });

        let wanted = |other: &PodShape| pod.affinity.iter().all(|term| cast.selects(term, other));
        let friends = || others().filter(|(other, ..)| wanted(other)).map(|(_, node, _)| node);
        let has_key = |node, term: &PodAffinityTerm| domain(node, &term.topology_key).is_some();
        let is_first =
            || wanted(pod) && !friends().any(|node| pod.affinity.iter().any(|term| has_key(node, term)));
        let attracted = pod.affinity.iter().all(|term| has_key(here, term))
            && (pod.affinity.iter().all(|term| friends().any(|node| beside(term, node))) || is_first());

        let even = |spread: &TopologySpread| {
            let domains = self.nodes.iter().filter_map(|node| spread_domain(spread, pod, node));
            let mut tally: BTreeMap<&SmolStr, u32> = domains.map(|domain| (domain, 0)).collect();
            for (_, node, count) in others().filter(|(other, ..)| counts(spread, pod, other)) {
                if let Some(domain) = spread_domain(spread, pod, node) {
                    *tally.entry(domain).or_default() += count;
                }
            }
            let enough = tally.len() >= spread.min_domains as usize;
            let least = tally.values().copied().min().filter(|_| enough).unwrap_or(0);
            let own = u32::from(spread.selector.matches(&pod.labels));
            spread_domain(spread, pod, here)
                .is_some_and(|domain| tally[domain] + own - least <= spread.max_skew)
        };
        !repelled && attracted && required_spreads(pod).all(even)
    }
}
