//! Where a pod's own rules let it run, whatever other pods do: on which existing nodes, and on
//! which offers.

use std::collections::BTreeMap;
use std::rc::Rc;

use fixedbitset::FixedBitSet as Bits;
use kerf_model::plan::{ExistingNode, Problem, Volume};
use kerf_model::{HostPort, Labels, NodeTerm, PodShape, Requirements, Taint, TaintEffect, Toleration};

use crate::catalog::Catalog;
use crate::template;

/// One way for a new node to suit a pod.
pub struct Way {
    /// Unique among ways.
    pub id: usize,
    pub requirements: Requirements,
    /// Whether or not they can be bought, or are large enough.
    pub offers: Bits,
}

pub struct Reach {
    /// In the order of the pod's terms, which is taken as its order of preference.
    pub ways: Vec<Rc<Way>>,
    /// The union of the ways.
    pub offers: Bits,
    pub nodes: Bits,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Key<'a> {
    selector: &'a Labels,
    terms: &'a [NodeTerm],
    tolerations: &'a [Toleration],
    ports: &'a [HostPort],
    volumes: Vec<&'a [Requirements]>,
    preferred: Option<&'a NodeTerm>,
    avoids_soft_taints: bool,
}

pub struct Reaches<'a, 'c> {
    problem: &'a Problem,
    catalog: &'c Catalog<'a>,
    known: BTreeMap<Key<'a>, Rc<Reach>>,
    ways: usize,
}

impl<'a, 'c> Reaches<'a, 'c> {
    pub fn new(problem: &'a Problem, catalog: &'c Catalog<'a>) -> Self {
        Self { problem, catalog, known: BTreeMap::new(), ways: 0 }
    }

    pub fn of(
        &mut self,
        shape: &'a PodShape,
        volumes: &'a [Volume],
        preferred: Option<&'a NodeTerm>,
        avoids_soft_taints: bool,
    ) -> Rc<Reach> {
        let key = Key {
            selector: &shape.node_selector,
            terms: &shape.node_terms,
            tolerations: &shape.tolerations,
            ports: &shape.host_ports,
            volumes: volume_terms(volumes),
            preferred,
            avoids_soft_taints,
        };
        if let Some(reach) = self.known.get(&key) {
            return reach.clone();
        }
        let mut open = self.catalog.of_pools(|pool| {
            let taints = &self.problem.pools[pool].taints;
            shape.first_untolerated(taints).is_none() && !(avoids_soft_taints && minds(shape, taints))
        });
        open &= &self.catalog.with_free_ports(&shape.host_ports);
        if preferred.is_some_and(|term| !term.fields.admits(NodeTerm::NAME_FIELD, Some(template::UNNAMED))) {
            open.clear();
        }
        let ways = template::alternatives(shape, volumes).into_iter().map(|mut requirements| {
            if let Some(preferred) = preferred {
                requirements = template::both(&requirements, &preferred.labels);
            }
            (&open & &self.catalog.matching(&requirements), requirements)
        });
        let ways: Vec<_> = ways.collect();
        let nodes = nodes_where(self.problem, |_, node| {
            node.takes_pods
                && shape.first_untolerated(&node.taints).is_none()
                && shape.selects_node(&node.name, &node.labels)
                && preferred.is_none_or(|term| term.matches(&node.name, &node.labels))
                && key.volumes.iter().all(|terms| terms.iter().any(|term| term.matches(&node.labels)))
        });
        let reach = self.assemble(ways, nodes);
        self.known.insert(key, reach.clone());
        reach
    }

    /// `reach` within some offers and nodes.
    pub fn narrowed(&mut self, reach: &Reach, offers: &Bits, nodes: &Bits) -> Rc<Reach> {
        let ways = reach.ways.iter().map(|way| (&way.offers & offers, way.requirements.clone()));
        self.assemble(ways.collect(), &reach.nodes & nodes)
    }

    fn assemble(&mut self, ways: Vec<(Bits, Requirements)>, nodes: Bits) -> Rc<Reach> {
        let mut reach = Reach { ways: Vec::new(), offers: self.catalog.none(), nodes };
        for (offers, requirements) in ways.into_iter().filter(|(offers, _)| !offers.is_clear()) {
            reach.offers |= &offers;
            reach.ways.push(Rc::new(Way { id: self.ways, requirements, offers }));
            self.ways += 1;
        }
        Rc::new(reach)
    }
}

fn volume_terms(volumes: &[Volume]) -> Vec<&[Requirements]> {
    volumes.iter().map(|volume| &volume.node_terms[..]).filter(|terms| !terms.is_empty()).collect()
}

/// Whether one of `taints` is a `PreferNoSchedule` that the pod does not tolerate.
pub fn minds(shape: &PodShape, taints: &[Taint]) -> bool {
    taints.iter().any(|taint| taint.effect == TaintEffect::PreferNoSchedule && !shape.tolerates(taint))
}

pub fn nodes_where(problem: &Problem, keep: impl Fn(usize, &ExistingNode) -> bool) -> Bits {
    let mut nodes = Bits::with_capacity(problem.nodes.len());
    nodes.extend((0..problem.nodes.len()).filter(|&node| keep(node, &problem.nodes[node])));
    nodes
}
