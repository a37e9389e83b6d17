//! Finds what blocks a pod in each pool, by narrowing the pool's offers until none is left.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use fixedbitset::FixedBitSet as Bits;
use kerf_model::plan::{Problem, Volume};

use crate::catalog::Catalog;
use crate::census::Place;
use crate::class::Class;
use crate::dimensions::fits;
use crate::ledger::Ledger;
use crate::refusal::{Blocker, PoolBlocker, Refusal};
use crate::spelling::Speller;
use crate::topology::Rule;
use crate::{Refused, purchase, template};

pub fn diagnose(ledger: &Ledger, class: &Class, speller: &Speller) -> Refusal {
    let pools = ledger.scene.problem.pools.iter().enumerate();
    let mut blockers: Vec<_> = pools
        .map(|(index, pool)| {
            let mut blocker = obstacles(ledger, class, index).err().unwrap_or(Blocker::Unavailable);
            let is_one_slip_away = proofread(&mut blocker, speller);
            let is_tainted = class.shape.first_untolerated(&pool.taints).is_some();
            let rank = (Reverse(blocker.nearness()), is_tainted, !is_one_slip_away);
            (rank, PoolBlocker { pool: pool.name.clone(), blocker })
        })
        .collect();
    blockers.sort_by_key(|(rank, _)| *rank);
    let blockers: Vec<_> = blockers.into_iter().map(|(_, blocker)| blocker).collect();
    if blockers.is_empty() { Refusal::NoNodePool } else { Refusal::Blocked(blockers) }
}

/// Gives each pod a refusal of its own where a volume blocks the class. The class is diagnosed once,
/// with the volumes of its first pod, but claims differ from pod to pod.
pub fn with_own_claims(problem: &Problem, class: &Class, refused: Refused) -> Vec<Refused> {
    let is_volume = |pool: &PoolBlocker| matches!(pool.blocker, Blocker::Volume { .. });
    let pools = match &refused.refusal {
        Refusal::Blocked(pools) if pools.iter().any(is_volume) => pools,
        _ => return vec![refused],
    };
    let own = |&pod: &usize| {
        let mut pools = pools.clone();
        for pool in &mut pools {
            if let Blocker::Volume { claim } = &mut pool.blocker
                && let Some(position) = class.volumes.iter().position(|volume| volume.id == *claim)
            {
                claim.clone_from(&problem.pods[pod].volumes[position].id);
            }
        }
        Refused { pods: vec![pod], refusal: Refusal::Blocked(pools) }
    };
    refused.pods.iter().map(own).collect()
}

/// Notes what was probably meant, and says whether the pool may then serve.
fn proofread(blocker: &mut Blocker, speller: &Speller) -> bool {
    match blocker {
        Blocker::Requirement { key, wanted, offered, meant } => {
            *meant = speller.label(key, wanted);
            meant.as_ref().is_some_and(|meant| offered.is_empty() || offered.contains(meant))
        }
        Blocker::Resource { name, most: ..=0, meant, .. } => {
            *meant = speller.resource(name);
            meant.is_some()
        }
        _ => false,
    }
}

fn some(offers: Bits, blocker: impl FnOnce() -> Blocker) -> Result<Bits, Blocker> {
    if offers.is_clear() { Err(blocker()) } else { Ok(offers) }
}

fn obstacles(ledger: &Ledger, class: &Class, pool: usize) -> Result<(), Blocker> {
    let catalog = &ledger.scene.catalog;
    let offers = some(catalog.of_pools(|other| other == pool), || Blocker::EmptyPool)?;
    if let Some(taint) = class.shape.first_untolerated(&ledger.scene.problem.pools[pool].taints) {
        let selected = !offers.is_disjoint(&catalog.matching_any(&template::alternatives(class.shape, &[])));
        return Err(if selected {
            Blocker::Taint(taint.clone())
        } else {
            out_of_reach(catalog, class, offers)
        });
    }
    let offers = some(&offers & &class.required().reach.offers, || out_of_reach(catalog, class, offers))?;
    let large =
        catalog.filter(&(&offers & &catalog.viable), |offer| fits(&class.requests, catalog.room(offer)));
    let offers = some(large, || too_small(catalog, class, offers))?;
    let offers = topology(ledger, class, offers)?;
    let in_stock =
        |offer: usize| catalog.offers[offer].reservation.is_none_or(|account| ledger.balances[account] > 0);
    let offers = some(catalog.filter(&(&offers & &catalog.available), in_stock), || Blocker::Unavailable)?;
    min_values(ledger, class, pool, &offers)?;
    let mut offers = offers;
    for account in catalog.limits[pool].clone() {
        let left = ledger.balances[account];
        let limit =
            |needed| Blocker::Limit { resource: catalog.accounts[account].name.clone(), left, needed };
        let charges = || offers.ones().map(|offer| catalog.charge(offer, account));
        let within = catalog.filter(&offers, |offer| catalog.charge(offer, account) <= left);
        let within = some(within, || limit(charges().min().unwrap_or(0)))?;
        // The larger types that `minValues` calls for count against the limit too.
        min_values(ledger, class, pool, &within)
            .map_err(|_| limit(charges().filter(|&c| c > left).min().unwrap_or(0)))?;
        offers = within;
    }
    // A node could be had, so it is the DaemonSet pods on it that upset the spread.
    let topology = &ledger.scene.topology;
    match class.required().terms.iter().find(|term| topology.groups[term.group].brought.is_some()) {
        Some(term) => Err(Blocker::Spread { key: topology.partition_of(term.group).key.clone() }),
        None => Ok(()),
    }
}

fn out_of_reach(catalog: &Catalog, class: &Class, mut offers: Bits) -> Blocker {
    let allowed =
        |volumes: &[Volume]| &offers & &catalog.matching_any(&template::alternatives(class.shape, volumes));
    if !allowed(&[]).is_clear() {
        if let Some(last) = (0..class.volumes.len()).find(|&last| allowed(&class.volumes[..=last]).is_clear())
        {
            return Blocker::Volume { claim: class.volumes[last].id.clone() };
        }
        let mut offers = allowed(class.volumes);
        for port in &class.shape.host_ports {
            offers &= &catalog.with_free_ports(&[*port]);
            if offers.is_clear() {
                return Blocker::HostPort(*port);
            }
        }
        return Blocker::DaemonAntiAffinity;
    }
    for (key, wanted) in
        template::alternatives(class.shape, &[]).iter().take(1).flat_map(|first| first.iter())
    {
        let left = &offers & &catalog.meeting(key, wanted);
        if left.is_clear() && key != kerf_model::label::HOSTNAME {
            let column = catalog.column(key);
            let values = column.values.iter().zip(&column.offers_with);
            let offered =
                values.filter(|(_, with)| !with.is_disjoint(&offers)).filter_map(|(value, _)| value.clone());
            let offered = offered.collect::<BTreeSet<_>>().into_iter().collect();
            return Blocker::Requirement {
                key: key.clone(),
                wanted: Box::new(wanted.clone()),
                offered,
                meant: None,
            };
        } else if left.is_clear() {
            break;
        }
        offers = left;
    }
    Blocker::NamedNode
}

fn too_small(catalog: &Catalog, class: &Class, mut offers: Bits) -> Blocker {
    let resources = &catalog.dimensions.resources;
    let most = |offers: &Bits, dimension: usize| {
        offers.ones().map(|o| catalog.room(o)[dimension]).max().unwrap_or(0)
    };
    // A request that no type meets by itself explains more than a combination does.
    let mut dimensions: Vec<usize> = (0..class.requests.len()).collect();
    dimensions.sort_by_cached_key(|&dimension| most(&offers, dimension) >= class.requests[dimension]);
    for dimension in dimensions {
        let (requested, most) = (class.requests[dimension], most(&offers, dimension));
        if most < requested {
            return match dimension.checked_sub(resources.len()) {
                None => {
                    Blocker::Resource { name: resources[dimension].clone(), requested, most, meant: None }
                }
                Some(driver) => Blocker::AttachLimit {
                    driver: catalog.dimensions.drivers[driver].clone(),
                    volumes: requested,
                    most,
                },
            };
        }
        offers = catalog.filter(&offers, |offer| catalog.room(offer)[dimension] >= requested);
    }
    Blocker::EmptyPool
}

fn topology(ledger: &Ledger, class: &Class, mut offers: Bits) -> Result<Bits, Blocker> {
    let (catalog, topology) = (&ledger.scene.catalog, &ledger.scene.topology);
    let terms = &class.required().terms;
    let tally = |group, offer| ledger.census.at(topology, group, Place::New { host: None, offer });
    for term in terms {
        let key = topology.partition_of(term.group).key.clone();
        let open =
            catalog.filter(&offers, |o| ledger.census.allows(topology, term, terms, tally(term.group, o)));
        offers = some(open, || match term.rule {
            Rule::Spread { .. } | Rule::Courtesy { .. } => Blocker::Spread { key },
            Rule::Affinity => Blocker::Affinity { key },
            Rule::AntiAffinity => Blocker::AntiAffinity { key },
        })?;
    }
    for &group in &class.member_of {
        let open = catalog.filter(&offers, |offer| tally(group, offer).is_none_or(|tally| tally.guards == 0));
        offers = some(open, || Blocker::AntiAffinity { key: topology.partition_of(group).key.clone() })?;
    }
    Ok(offers)
}

fn min_values(ledger: &Ledger, class: &Class, pool: usize, offers: &Bits) -> Result<(), Blocker> {
    let catalog = &ledger.scene.catalog;
    let minimums = &catalog.min_values[pool];
    let Some(first) = offers.minimum().filter(|_| !ledger.scene.problem.policy.relax_min_values) else {
        return Ok(());
    };
    let mut cell = offers & &catalog.of_template[catalog.offers[first].template];
    ledger.scene.topology.keep_domains_of(first, &class.required().pins, &mut cell);
    let wanted = catalog.wanted_spans(pool);
    let (_, spans) = purchase::witnesses(catalog, first, &cell, &wanted, |_| true);
    match minimums.iter().zip(spans).find(|((_, wanted), possible)| possible < wanted) {
        Some(((key, wanted), possible)) => {
            Err(Blocker::MinValues { key: key.clone(), wanted: *wanted, possible })
        }
        None => Ok(()),
    }
}
