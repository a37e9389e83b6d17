//! The rules that tie pods to each other, reduced to counts of selected pods in domains.

use std::collections::BTreeMap;

use fixedbitset::FixedBitSet as Bits;
use kerf_model::plan::Problem;
use kerf_model::{Labels, NodeTerm, PodShape, SmolStr, Toleration, TopologySpread, label};

use crate::catalog::Catalog;
use crate::template;

/// The domain of a node that lacks the key, or that a spread leaves out.
pub const NO_DOMAIN: usize = 0;
/// In a partition by host, the number of all nodes that take part.
pub const NEW_HOSTS: usize = 1;

/// A division of nodes and offers into domains by one label.
pub struct Partition {
    pub key: SmolStr,
    /// Every node is a domain of its own. The numbers below then only tell whether it takes part.
    pub by_host: bool,
    pub of_node: Vec<usize>,
    pub of_offer: Vec<usize>,
    pub offers_in: Vec<Bits>,
    /// By domain. Empty for [`NO_DOMAIN`].
    pub values: Vec<SmolStr>,
    /// The domains that have a node, or could get one from this plan. A spread's minimum is theirs.
    pub real: Vec<usize>,
    /// Whether this plan could add a node that takes part.
    pub may_grow: bool,
}

/// The pods of one selection, counted over one partition.
pub struct Group {
    pub selection: usize,
    pub partition: usize,
    pub by_host: bool,
    /// Whether a pending pod has a rule about it.
    pub watched: bool,
    /// Whether one such rule is required.
    pub binding: bool,
    /// Whether it also holds a pending pod. Only then do the domains of new nodes have to be fixed.
    pub live: bool,
    /// Set if a required spread counts the pods of a DaemonSet.
    pub brought: Option<Brought>,
}

/// The members of a group that a new node brings with it.
pub struct Brought {
    pub by_offer: Vec<u32>,
    /// By domain, the fewest on any node that this plan could add there.
    pub fewest: Vec<u32>,
}

impl Group {
    /// For a group by host, the members that every new node starts with.
    pub fn on_every_new_host(&self) -> u32 {
        self.brought.as_ref().map_or(0, |brought| brought.fewest[NEW_HOSTS])
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rule {
    Spread {
        max_skew: u32,
        min_domains: u32,
    },
    Affinity,
    AntiAffinity,
    /// Keep the spreads of the planned pods in the domain, which count this pod. They can then be
    /// bound after it as well as before.
    Courtesy {
        min_domains: u32,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Term {
    pub group: usize,
    pub rule: Rule,
    pub required: bool,
    /// Whether the pod counts itself.
    pub own: bool,
}

/// The nodes that take part in a spread.
#[derive(Default, PartialEq, Eq, PartialOrd, Ord)]
struct Eligibility<'a> {
    affinity: Option<(&'a Labels, &'a [NodeTerm])>,
    tolerations: Option<&'a [Toleration]>,
    other_keys: Vec<&'a str>,
}

#[derive(Default)]
pub struct Topology<'a> {
    pub partitions: Vec<Partition>,
    pub groups: Vec<Group>,
    partition_ids: BTreeMap<(&'a str, Eligibility<'a>), usize>,
    group_ids: BTreeMap<(usize, usize), usize>,
}

impl<'a> Topology<'a> {
    /// `spread` is the constraint with its owner, if the group is a spread's.
    pub fn group(
        &mut self,
        problem: &Problem,
        catalog: &Catalog,
        selection: usize,
        key: &'a str,
        spread: Option<(&'a TopologySpread, &'a PodShape)>,
    ) -> usize {
        let eligibility = spread.map_or_else(Eligibility::default, |(spread, owner)| {
            let selects_all = owner.node_selector.is_empty() && owner.node_terms.is_empty();
            let siblings = owner.spreads.iter().filter(|other| other.required && spread.required);
            Eligibility {
                affinity: (spread.honor_node_affinity && !selects_all)
                    .then_some((&owner.node_selector, &owner.node_terms)),
                tolerations: spread.honor_taints.then_some(&owner.tolerations),
                other_keys: (siblings.map(|other| other.topology_key.as_str()))
                    .filter(|&other| other != key && other != label::HOSTNAME)
                    .collect(),
            }
        });
        let partition =
            *self.partition_ids.entry((key, eligibility)).or_insert_with_key(|(_, eligibility)| {
                let owner = spread.map(|(_, owner)| owner);
                self.partitions.push(Partition::new(problem, catalog, key, eligibility, owner));
                self.partitions.len() - 1
            });
        *self.group_ids.entry((selection, partition)).or_insert_with(|| {
            let by_host = self.partitions[partition].by_host;
            self.groups.push(Group {
                selection,
                partition,
                by_host,
                watched: false,
                binding: false,
                live: false,
                brought: None,
            });
            self.groups.len() - 1
        })
    }

    pub fn partition_of(&self, group: usize) -> &Partition {
        &self.partitions[self.groups[group].partition]
    }

    /// Narrows `offers` to those that share the domain of `offer` in each of the partitions `pins`.
    pub fn keep_domains_of(&self, offer: usize, pins: &[usize], offers: &mut Bits) {
        for partition in pins.iter().map(|&pin| &self.partitions[pin]) {
            *offers &= &partition.offers_in[partition.of_offer[offer]];
        }
    }

    /// `could_buy` tells whether some pending pod could run on one of the given offers.
    pub fn find_real_domains(&mut self, could_buy: impl Fn(&Bits) -> bool) {
        for partition in &mut self.partitions {
            for domain in 1..partition.values.len() {
                let buyable = could_buy(&partition.offers_in[domain]);
                partition.may_grow |= buyable;
                if buyable || partition.of_node.contains(&domain) {
                    partition.real.push(domain);
                }
            }
        }
    }
}

impl Partition {
    fn new(
        problem: &Problem,
        catalog: &Catalog,
        key: &str,
        eligibility: &Eligibility,
        owner: Option<&PodShape>,
    ) -> Self {
        let selecting = owner.filter(|_| eligibility.affinity.is_some());
        let tolerating = owner.filter(|_| eligibility.tolerations.is_some());
        let mut eligible = catalog.of_pools(|pool| {
            tolerating.is_none_or(|owner| owner.first_untolerated(&problem.pools[pool].taints).is_none())
        });
        if let Some(owner) = selecting {
            eligible &= &catalog.matching_any(&template::alternatives(owner, &[]));
        }
        for other in &eligibility.other_keys {
            eligible.difference_with(&catalog.column(label::canonical(other)).offers_with[0]);
        }

        let by_host = key == label::HOSTNAME;
        let column = catalog.column(label::canonical(key));
        let mut values: Vec<_> =
            column.values.iter().map(|value| value.clone().unwrap_or_default()).collect();
        let mut offers_in: Vec<_> = column.offers_with.iter().map(|offers| offers & &eligible).collect();
        let mut of_offer = column.of_offer.clone();
        for offer in eligible.zeroes() {
            offers_in[NO_DOMAIN].insert(offer);
            of_offer[offer] = NO_DOMAIN;
        }

        let mut ids: BTreeMap<_, _> = values.iter().cloned().zip(0..).skip(1).collect();
        let of_node = problem.nodes.iter().map(|node| {
            let takes_part = selecting.is_none_or(|owner| owner.selects_node(&node.name, &node.labels))
                && tolerating.is_none_or(|owner| owner.first_untolerated(&node.taints).is_none())
                && eligibility.other_keys.iter().all(|other| node.labels.contains_key(*other));
            let value = if by_host { Some(template::UNNAMED.into()) } else { node.labels.get(key).cloned() };
            let Some(value) = value.filter(|_| takes_part) else { return NO_DOMAIN };
            *ids.entry(value).or_insert_with_key(|value| {
                values.push(value.clone());
                offers_in.push(catalog.none());
                values.len() - 1
            })
        });
        let of_node = of_node.collect();
        Self { key: key.into(), by_host, of_node, of_offer, offers_in, values, real: vec![], may_grow: false }
    }
}
