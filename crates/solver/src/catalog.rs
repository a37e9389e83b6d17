//! Everything that could be bought, numbered in order of preference, so that a set of offers is a
//! bit set and its first member the one to take.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;

use fixedbitset::FixedBitSet as Bits;
use kerf_model::plan::{Pool, Problem};
use kerf_model::{
    CapacityType, HostPort, InstanceType, Labels, Offering, Requirement, Requirements, Resources, SmolStr,
    label, resource,
};

use crate::dimensions::Dimensions;
use crate::template::{self, Interests, Template, UNNAMED};

/// A node whose every label is known: one offering of one type, launched from one template.
#[derive(Clone, Copy)]
pub struct Offer<'a> {
    pub pool: usize,
    pub template: usize,
    /// The rank of the pool's weight. Lower goes first.
    pub tier: usize,
    pub instance_type: &'a InstanceType,
    /// Numbers the pair of template and type.
    pub machine: usize,
    pub offering: &'a Offering,
    /// Index into [`Catalog::sites`].
    pub site: usize,
    /// The price with its risk and the node's overhead, in billionths of a dollar an hour.
    pub cost: i64,
    /// The cloud passes over such a type while a plain one would do.
    pub exotic: bool,
    /// Index into [`Catalog::daemon_loads`].
    pub daemons: usize,
    /// The account of its reservation.
    pub reservation: Option<usize>,
}

/// What the DaemonSets take on some offers.
#[derive(Clone, Default)]
pub struct DaemonLoad {
    pub requests: Resources,
    pub ports: Vec<HostPort>,
}

/// The value of one label on every offer. Value 0 is the absent label.
pub struct Column {
    pub values: Vec<Option<SmolStr>>,
    pub of_offer: Vec<usize>,
    pub offers_with: Vec<Bits>,
}

/// Something that launches use up: a pool's limit on a resource, or the room of a reservation.
pub struct Account {
    pub name: SmolStr,
    pub balance: i64,
}

pub struct Catalog<'a> {
    pub dimensions: Dimensions,
    pub templates: Vec<Template>,
    pub offers: Vec<Offer<'a>>,
    pub of_template: Vec<Bits>,
    /// The distinct label sets of offerings.
    pub sites: Vec<&'a Arc<Labels>>,
    pub machines: usize,
    pub daemon_loads: Vec<DaemonLoad>,
    /// For each DaemonSet, the offers that it runs on.
    pub daemon_offers: Vec<Bits>,
    pub accounts: Vec<Account>,
    /// The accounts of each pool's limits.
    pub limits: Vec<std::ops::Range<usize>>,
    /// Each pool's `minValues` above one.
    pub min_values: Vec<Vec<(SmolStr, usize)>>,
    pub available: Bits,
    /// Those with room for their DaemonSets.
    pub viable: Bits,
    /// Available, viable and within the limits.
    pub buyable: Bits,
    rooms: Vec<i64>,
    columns: RefCell<BTreeMap<SmolStr, Rc<Column>>>,
}

impl<'a> Catalog<'a> {
    pub fn new(problem: &'a Problem, interests: &Interests, most_pods: i64) -> Self {
        let mut catalog = Self {
            dimensions: Dimensions::of(problem),
            templates: Vec::new(),
            offers: Vec::new(),
            of_template: Vec::new(),
            sites: Vec::new(),
            machines: 0,
            daemon_loads: vec![DaemonLoad::default()],
            daemon_offers: Vec::new(),
            accounts: Vec::new(),
            limits: Vec::new(),
            min_values: Vec::new(),
            available: Bits::new(),
            viable: Bits::new(),
            buyable: Bits::new(),
            rooms: Vec::new(),
            columns: RefCell::default(),
        };
        for pool in &problem.pools {
            let start = catalog.accounts.len();
            let limits = pool.headroom.iter().map(|(name, &balance)| Account { name: name.clone(), balance });
            catalog.accounts.extend(limits);
            catalog.limits.push(start..catalog.accounts.len());
            let minimums = pool.requirements.iter().filter_map(|(key, requirement)| {
                Some((label::canonical(key).into(), requirement.min_values.filter(|&least| least > 1)?))
            });
            catalog.min_values.push(minimums.collect());
        }
        for (index, pool) in problem.pools.iter().enumerate() {
            let tier = problem.pools.iter().filter(|other| other.weight > pool.weight).count();
            for template in template::templates(index, pool, interests) {
                catalog.add_offers(pool, tier, &template);
                catalog.templates.push(template);
            }
        }
        catalog.sort_offers();
        catalog.charge_daemons(problem);
        catalog.measure_rooms(problem, most_pods);
        catalog
    }

    fn add_offers(&mut self, pool: &'a Pool, tier: usize, template: &Template) {
        let first_site = self.sites.len();
        let types = &pool.instance_types.types;
        let mut site_of = Vec::new();
        for offering in types.iter().flat_map(|instance_type| &instance_type.offerings) {
            // Types list their offerings in the same order, so the next site is the likeliest.
            let next = site_of.last().map(|site| site + 1).filter(|&site| site < self.sites.len());
            let next = next.unwrap_or(first_site);
            let site = if self.sites.get(next).is_some_and(|known| Arc::ptr_eq(known, &offering.labels)) {
                next
            } else {
                let known = &self.sites[first_site..];
                let found = known.iter().position(|known| Arc::ptr_eq(known, &offering.labels));
                let found = found.or_else(|| known.iter().position(|known| **known == offering.labels));
                found.map(|index| first_site + index).unwrap_or_else(|| {
                    self.sites.push(&offering.labels);
                    self.sites.len() - 1
                })
            };
            site_of.push(site);
        }
        let sites = &self.sites[first_site..];
        let (of_site, mut of_type): (Vec<_>, Vec<_>) = template
            .requirements
            .iter()
            .partition(|(key, _)| sites.iter().any(|site| site.contains_key(*key)));
        // The pool's own labels nearly always pass, so they are tested last.
        of_type.sort_by_key(|(key, _)| template.labels.contains_key(*key));
        let meets = |requirements: &[(&SmolStr, &Requirement)], labels: &Labels| {
            requirements.iter().all(|(key, requirement)| {
                requirement.admits(labels.get(*key).or_else(|| template.labels.get(*key)).map(|v| v.as_str()))
            })
        };
        let site_allowed: Vec<bool> = sites.iter().map(|site| meets(&of_site, site)).collect();
        let filters_exotic = pool.requirements.iter().all(|(_, one)| one.min_values.is_none());
        let mut position = 0;
        for instance_type in types {
            let sites = &site_of[position..position + instance_type.offerings.len()];
            position += sites.len();
            if !meets(&of_type, &instance_type.labels) {
                continue;
            }
            let exotic = filters_exotic && instance_type.is_exotic();
            for (offering, &site) in instance_type.offerings.iter().zip(sites) {
                if site_allowed[site - first_site] {
                    let reservation = offering.reservation.as_ref().map(|r| self.reserve(&r.id, r.room));
                    self.offers.push(Offer {
                        pool: template.pool,
                        template: self.templates.len(),
                        tier,
                        instance_type,
                        machine: self.machines,
                        offering,
                        site,
                        cost: (offering.price_with_risk() + pool.instance_types.overhead_price)
                            .nanos_per_hour(),
                        exotic: exotic && reservation.is_none(),
                        daemons: 0,
                        reservation,
                    });
                }
            }
            self.machines += 1;
        }
    }

    /// The account of a reservation, which pools share.
    fn reserve(&mut self, id: &SmolStr, room: u32) -> usize {
        let start = self.limits.last().map_or(0, |limits| limits.end);
        (start..self.accounts.len()).find(|&account| self.accounts[account].name == *id).unwrap_or_else(
            || {
                self.accounts.push(Account { name: id.clone(), balance: room.into() });
                self.accounts.len() - 1
            },
        )
    }

    fn sort_offers(&mut self) {
        let key = |(index, offer): (usize, &Offer)| {
            let capacity_type = offer.offering.capacity_type;
            let class =
                if capacity_type == CapacityType::Reserved { 0 } else { 1 + u128::from(offer.exotic) };
            ((offer.tier as u128) << 104 | class << 100)
                | ((offer.cost.max(0) as u128) << 36 | (capacity_type as u128) << 32 | index as u128)
        };
        let mut keys: Vec<u128> = self.offers.iter().enumerate().map(key).collect();
        keys.sort_unstable();
        self.offers = keys.into_iter().map(|key| self.offers[key as u32 as usize]).collect();
        self.available = self.none();
        self.of_template = vec![self.none(); self.templates.len()];
        for (index, offer) in self.offers.iter().enumerate() {
            self.of_template[offer.template].insert(index);
            self.available.set(index, offer.offering.available);
        }
    }

    fn charge_daemons(&mut self, problem: &Problem) {
        let mut alike: Vec<(Bits, DaemonLoad)> = Vec::new();
        for daemon in &problem.daemons {
            let mut runs_on = self.matching_any(&template::alternatives(daemon, &[]));
            runs_on &= &self.of_pools(|pool| daemon.first_untolerated(&problem.pools[pool].taints).is_none());
            self.daemon_offers.push(runs_on.clone());
            // A claim under `minValues` cannot give up a zone or a type for one DaemonSet's sake.
            let diverse = &runs_on & &self.of_pools(|pool| !self.min_values[pool].is_empty());
            if !diverse.is_clear() {
                let mut machines = Bits::with_capacity(self.machines);
                machines.extend(diverse.ones().map(|offer| self.offers[offer].machine));
                runs_on |= &self.filter(&self.all(), |offer| machines.contains(self.offers[offer].machine));
            }
            let index = alike.iter().position(|(known, _)| *known == runs_on).unwrap_or_else(|| {
                alike.push((runs_on, DaemonLoad::default()));
                alike.len() - 1
            });
            alike[index].1.requests += &daemon.requests;
            alike[index].1.ports.extend(&daemon.host_ports);
        }
        for (runs_on, load) in alike {
            let mut successor = vec![None; self.daemon_loads.len()];
            for offer in runs_on.ones() {
                let before = self.offers[offer].daemons;
                self.offers[offer].daemons = *successor[before].get_or_insert_with(|| {
                    let mut both = self.daemon_loads[before].clone();
                    both.requests += &load.requests;
                    both.ports.extend(&load.ports);
                    self.daemon_loads.push(both);
                    self.daemon_loads.len() - 1
                });
            }
        }
    }

    fn measure_rooms(&mut self, problem: &Problem, most_pods: i64) {
        let pods = self.dimensions.resources.iter().position(|name| name == resource::PODS);
        let loads: Vec<_> = self.daemon_loads.iter().map(|l| self.dimensions.requests(&l.requests)).collect();
        let mut known: Vec<Option<(usize, Vec<i64>, bool)>> = vec![None; self.machines];
        self.viable = self.none();
        for (index, offer) in self.offers.iter().enumerate() {
            let known = &mut known[offer.machine];
            known.take_if(|(daemons, ..)| *daemons != offer.daemons);
            let (_, room, viable) = known.get_or_insert_with(|| {
                let limits = problem.known_attach_limits.get(&offer.instance_type.name);
                let attachments = |driver: &SmolStr| Some(i64::from(*limits?.get(driver)?));
                let mut room = self.dimensions.room(&offer.instance_type.allocatable, attachments);
                if let Some(pods) = pods {
                    room[pods] = room[pods].min(most_pods);
                }
                crate::dimensions::add(&mut room, &loads[offer.daemons], -1);
                let viable = room.iter().all(|&left| left >= 0);
                (offer.daemons, room, viable)
            });
            self.rooms.extend_from_slice(room);
            self.viable.set(index, *viable);
        }
        self.buyable = self.affordable(&self.balances());
        self.buyable &= &self.available;
        self.buyable &= &self.viable;
    }

    /// What an offer has for pods once its DaemonSets run.
    pub fn room(&self, offer: usize) -> &[i64] {
        let width = self.dimensions.len();
        &self.rooms[offer * width..(offer + 1) * width]
    }

    /// How many values each `minValues` of a pool asks for.
    pub fn wanted_spans(&self, pool: usize) -> Vec<usize> {
        self.min_values[pool].iter().map(|&(_, least)| least).collect()
    }

    pub fn balances(&self) -> Vec<i64> {
        self.accounts.iter().map(|account| account.balance).collect()
    }

    /// What launching an offer takes from a limit of its pool.
    pub fn charge(&self, offer: usize, account: usize) -> i64 {
        against_limit(&self.accounts[account].name, &self.offers[offer].instance_type.capacity)
    }

    /// What launching an offer takes from each account.
    pub fn charges(&self, offer: usize) -> impl Iterator<Item = (usize, i64)> {
        let Offer { pool, reservation, .. } = self.offers[offer];
        let limits = self.limits[pool].clone().map(move |account| (account, self.charge(offer, account)));
        limits.chain(reservation.map(|account| (account, 1)))
    }

    /// A pool that is over any of its limits launches nothing.
    pub fn can_afford(&self, offer: usize, balances: &[i64]) -> bool {
        balances.is_empty() || self.charges(offer).all(|(account, amount)| amount <= balances[account])
    }

    pub fn affordable(&self, balances: &[i64]) -> Bits {
        if balances.is_empty() {
            return self.all();
        }
        self.filter(&self.all(), |offer| self.can_afford(offer, balances))
    }

    pub fn none(&self) -> Bits {
        Bits::with_capacity(self.offers.len())
    }

    pub fn all(&self) -> Bits {
        let mut all = self.none();
        all.insert_range(..);
        all
    }

    pub fn filter(&self, offers: &Bits, keep: impl Fn(usize) -> bool) -> Bits {
        let mut kept = self.none();
        kept.extend(offers.ones().filter(|&offer| keep(offer)));
        kept
    }

    pub fn of_pools(&self, keep: impl Fn(usize) -> bool) -> Bits {
        let mut offers = self.none();
        for (template, own) in self.templates.iter().zip(&self.of_template) {
            if keep(template.pool) {
                offers |= own;
            }
        }
        offers
    }

    /// The offers on which no DaemonSet takes one of these ports.
    pub fn with_free_ports(&self, ports: &[HostPort]) -> Bits {
        if ports.is_empty() {
            return self.all();
        }
        let free: Vec<_> = self.daemon_loads.iter().map(|load| !clash(ports, &load.ports)).collect();
        self.filter(&self.all(), |offer| free[self.offers[offer].daemons])
    }

    /// `key` must be canonical.
    pub fn column(&self, key: &str) -> Rc<Column> {
        if let Some(column) = self.columns.borrow().get(key) {
            return column.clone();
        }
        let by_site = self.sites.iter().any(|site| site.contains_key(key));
        let mut column = Column { values: vec![None], of_offer: Vec::new(), offers_with: vec![self.none()] };
        let mut ids = BTreeMap::new();
        let mut known = vec![None; if by_site { self.sites.len() } else { self.machines }];
        for (index, offer) in self.offers.iter().enumerate() {
            let id = *known[if by_site { offer.site } else { offer.machine }].get_or_insert_with(|| {
                let own = if by_site { &offer.offering.labels } else { &offer.instance_type.labels };
                let value = own.get(key).or_else(|| self.templates[offer.template].labels.get(key));
                let value = value.map(SmolStr::as_str).or((key == label::HOSTNAME).then_some(UNNAMED));
                value.map_or(0, |value| {
                    *ids.entry(value).or_insert_with(|| {
                        column.values.push(Some(value.into()));
                        column.offers_with.push(self.none());
                        column.values.len() - 1
                    })
                })
            });
            column.of_offer.push(id);
            column.offers_with[id].insert(index);
        }
        self.columns.borrow_mut().entry(key.into()).or_insert(Rc::new(column)).clone()
    }

    pub fn meeting(&self, key: &str, requirement: &Requirement) -> Bits {
        let column = self.column(key);
        let mut offers = self.none();
        for (value, with_value) in column.values.iter().zip(&column.offers_with) {
            if requirement.admits(value.as_deref()) {
                offers |= with_value;
            }
        }
        offers
    }

    pub fn matching(&self, requirements: &Requirements) -> Bits {
        let mut offers = self.all();
        for (key, requirement) in requirements.iter() {
            offers &= &self.meeting(key, requirement);
        }
        offers
    }

    pub fn matching_any(&self, alternatives: &[Requirements]) -> Bits {
        alternatives.iter().fold(self.none(), |offers, one| &offers | &self.matching(one))
    }
}

/// What a node of this capacity counts against its pool's limit on `name`.
#[inline]
pub fn against_limit(name: &str, capacity: &Resources) -> i64 {
    if name == resource::NODES { 1 } else { capacity.get(name) }
}

pub fn clash(first: &[HostPort], second: &[HostPort]) -> bool {
    first.iter().any(|port| second.iter().any(|other| port.clashes_with(other)))
}
