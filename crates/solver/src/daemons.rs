//! The DaemonSet pods that a new node will run take part in pod affinity and anti-affinity too.

use fixedbitset::FixedBitSet as Bits;
use kerf_model::{Labels, PodAffinityTerm, PodShape, label};

use crate::class::{Builder, Class, Level};
use crate::reach;
use crate::topology::{Census, Place, Rule, Term};

pub fn account_for(builder: &mut Builder, census: &Census, class: &mut Class) {
    let (problem, catalog, shape) = (builder.problem, builder.catalog, class.shape);
    let no_labels = Labels::new();
    let selects = |term: &PodAffinityTerm, pod: &PodShape| {
        term.selects(pod, problem.namespaces.get(&pod.namespace).unwrap_or(&no_labels))
    };
    let (mut hostile, mut friendly) = (Bits::new(), Bits::new());
    let mut closed = Vec::new();
    for (daemon, runs_on) in problem.daemons.iter().zip(&catalog.daemon_offers) {
        let own = shape.anti_affinity.iter().filter(|term| selects(term, daemon));
        for term in own.chain(daemon.anti_affinity.iter().filter(|term| selects(term, shape))) {
            if term.topology_key == label::HOSTNAME {
                hostile.union_with(runs_on);
            } else {
                // Any node of the plan may bring the DaemonSet into the domain.
                let column = catalog.column(label::canonical(&term.topology_key));
                for (value, domain) in column.values.iter().zip(&column.offers_with).skip(1) {
                    if !domain.is_disjoint(runs_on) {
                        hostile.union_with(domain);
                        closed.push((&term.topology_key, value.clone()));
                    }
                }
            }
        }
        if !shape.affinity.is_empty() && shape.affinity.iter().all(|term| selects(term, daemon)) {
            friendly.union_with(runs_on);
        }
    }

    if !hostile.is_clear() {
        hostile.toggle_range(..);
        let open = reach::nodes_where(problem, |_, node| {
            closed.iter().all(|(key, value)| node.labels.get(*key) != value.as_ref())
        });
        for level in &mut class.levels {
            level.reach = builder.reaches.narrowed(&level.reach, &hostile, &open);
        }
    }
    if !friendly.is_clear() {
        for term in &shape.affinity {
            friendly.difference_with(&catalog.column(label::canonical(&term.topology_key)).offers_with[0]);
        }
        // A level on which the node itself meets the affinity, tried before the one that needs a pod.
        let last = class.required();
        let (affinity, terms): (Vec<Term>, _) =
            last.terms.iter().partition(|term| term.rule == Rule::Affinity);
        let nodes = reach::nodes_where(problem, |node, _| {
            let tally = |group| census.at(&builder.topology, group, Place::Existing(node));
            affinity.iter().all(|term| tally(term.group).is_some_and(|tally| tally.members > 0))
        });
        let reach = builder.reaches.narrowed(&last.reach, &friendly, &nodes);
        class.levels.insert(class.levels.len() - 1, Level { reach, terms, pins: last.pins.clone() });
    }
}
