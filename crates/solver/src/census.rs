//! The counts that topology rules go by. They change as pods are placed, while the groups and
//! partitions that they are kept for do not.

use std::collections::{BTreeMap, BTreeSet};

use crate::topology::{Group, NEW_HOSTS, NO_DOMAIN, Partition, Rule, Term, Topology};

#[derive(Clone, Copy, Default)]
pub struct Tally {
    pub members: u32,
    /// Pods whose required anti-affinity keeps members out.
    pub guards: u32,
    /// The least `maxSkew` of the planned pods that have a required spread over the group.
    pub skew: Option<u32>,
}

/// How many pods of each group are where.
#[derive(Clone)]
pub struct Census {
    /// By group, then domain. Empty for groups by host.
    domains: Vec<Vec<Tally>>,
    /// By host, then group.
    hosts: Vec<BTreeMap<usize, Tally>>,
    totals: Vec<u32>,
    /// By group, the most domains that have a node, where that is known to matter.
    occupied: BTreeMap<usize, u32>,
    /// By group and domain without a node, what it counts for at least in the group's minimum.
    vacant: BTreeMap<(usize, usize), u32>,
    /// The groups whose counts may be too high.
    inflated: BTreeSet<usize>,
}

/// A node as topology sees it.
#[derive(Clone, Copy)]
pub enum Place {
    Existing(usize),
    /// A node to be bought, as one of its offers. It has no host number until it is opened.
    New {
        host: Option<usize>,
        offer: usize,
    },
}

impl Place {
    fn domain(self, partition: &Partition) -> usize {
        match self {
            Self::Existing(node) => partition.of_node[node],
            // Its offer may still change, so it is safest to have it take part.
            Self::New { .. } if partition.by_host => NEW_HOSTS,
            Self::New { offer, .. } => partition.of_offer[offer],
        }
    }

    fn host(self) -> Option<usize> {
        match self {
            Self::Existing(node) => Some(node),
            Self::New { host, .. } => host,
        }
    }
}

impl Census {
    pub fn new(topology: &Topology) -> Self {
        let width =
            |group: &Group| if group.by_host { 0 } else { topology.partitions[group.partition].values.len() };
        Self {
            domains: topology.groups.iter().map(|group| vec![Tally::default(); width(group)]).collect(),
            hosts: Vec::new(),
            totals: vec![0; topology.groups.len()],
            occupied: BTreeMap::new(),
            vacant: BTreeMap::new(),
            inflated: BTreeSet::new(),
        }
    }

    pub fn record(&mut self, topology: &Topology, group: usize, place: Place, more: Tally) {
        let partition = topology.partition_of(group);
        let domain = place.domain(partition);
        if domain == NO_DOMAIN {
            return;
        }
        self.totals[group] += more.members;
        let tally = match place.host() {
            _ if !partition.by_host => &mut self.domains[group][domain],
            None => return,
            Some(host) => {
                if self.hosts.len() <= host {
                    self.hosts.resize_with(host + 1, BTreeMap::new);
                }
                self.hosts[host].entry(group).or_default()
            }
        };
        tally.members += more.members;
        tally.guards += more.guards;
        tally.skew = tally.skew.into_iter().chain(more.skew).min();
    }

    /// Notes that only so many of a group's domains have a node, though all may have members counted.
    pub fn set_occupied(&mut self, group: usize, domains: u32) {
        self.occupied.insert(group, domains);
    }

    /// For a ledger that may still add nodes, and with them domains.
    pub fn forget_occupied(&mut self) {
        self.occupied.clear();
    }

    /// Notes that a domain has no node, and need not hold the group's minimum below `members`.
    pub fn set_vacant(&mut self, group: usize, domain: usize, members: u32) {
        self.vacant.insert((group, domain), members);
    }

    /// Notes that a group's counts may be too high, so that only zero is safe as its minimum.
    pub fn distrust_minimum(&mut self, group: usize) {
        self.inflated.insert(group);
    }

    pub fn total(&self, group: usize) -> u32 {
        self.totals[group]
    }

    pub fn on_host(&self, group: usize, host: usize) -> Tally {
        self.hosts.get(host).and_then(|tallies| tallies.get(&group)).copied().unwrap_or_default()
    }

    pub fn in_domain(&self, group: usize, domain: usize) -> Option<Tally> {
        (domain != NO_DOMAIN).then(|| self.domains[group][domain])
    }

    /// `None` if the place is in no domain of the group.
    pub fn at(&self, topology: &Topology, group: usize, place: Place) -> Option<Tally> {
        let partition = topology.partition_of(group);
        match place.domain(partition) {
            NO_DOMAIN => None,
            _ if partition.by_host => {
                let mut tally = place.host().map(|host| self.on_host(group, host)).unwrap_or_default();
                if let Place::New { .. } = place {
                    tally.members += topology.groups[group].on_every_new_host();
                }
                Some(tally)
            }
            domain => self.in_domain(group, domain),
        }
    }

    /// The count of the emptiest domain, against which a spread measures skew.
    fn minimum(&self, topology: &Topology, group: usize, min_domains: u32) -> u32 {
        let partition = topology.partition_of(group);
        let too_few =
            min_domains > 1 && self.occupied.get(&group).is_some_and(|&domains| domains < min_domains);
        if too_few || self.inflated.contains(&group) {
            return 0;
        }
        let least = |counts: &mut dyn Iterator<Item = u32>| {
            let (mut domains, mut least) = (0_u32, u32::MAX);
            for count in counts {
                // By host there are as many domains as nodes, and an empty one is usually near.
                if count == 0 {
                    return 0;
                }
                (domains, least) = (domains + 1, least.min(count));
            }
            if domains < min_domains.max(1) { 0 } else { least }
        };
        if !partition.by_host {
            let count = |&domain: &usize| {
                let members = self.domains[group][domain].members;
                self.vacant.get(&(group, domain)).map_or(members, |&least| least.max(members))
            };
            return least(&mut partition.real.iter().map(count));
        }
        let nodes = (0..partition.of_node.len()).filter(|&node| partition.of_node[node] != NO_DOMAIN);
        let mut counts = nodes.map(|node| self.on_host(group, node).members);
        match topology.groups[group].on_every_new_host() {
            _ if !partition.may_grow => least(&mut counts),
            0 => 0,
            fresh => counts.fold(fresh, u32::min),
        }
    }

    /// Whether `term`, one of a pod's `terms`, lets the pod into a domain with this tally.
    pub fn allows(&self, topology: &Topology, term: &Term, terms: &[Term], tally: Option<Tally>) -> bool {
        let Some(Tally { members, skew, .. }) = tally else {
            return matches!(term.rule, Rule::AntiAffinity | Rule::Courtesy { .. });
        };
        match term.rule {
            Rule::Spread { max_skew, min_domains } => {
                let after = members + u32::from(term.own);
                after <= max_skew || after - max_skew <= self.minimum(topology, term.group, min_domains)
            }
            Rule::Courtesy { min_domains } => skew.is_none_or(|skew| {
                members < skew || members - skew < self.minimum(topology, term.group, min_domains)
            }),
            Rule::AntiAffinity => members == 0,
            Rule::Affinity => {
                // The first of a set of pods that want each other may go anywhere.
                let together =
                    |other: &&Term| term.required && other.required && other.rule == Rule::Affinity;
                let mut groups = terms.iter().filter(together).chain([term]).map(|term| term.group);
                members > 0 || (term.own && groups.all(|group| self.totals[group] == 0))
            }
        }
    }
}
