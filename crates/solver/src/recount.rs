//! Spreads that count the pods of a DaemonSet. Every node of a plan brings such pods, and they are
//! bound before the planned ones, so the counts depend on the whole fleet. A plan is therefore made
//! on the least that they can be, and its pods are then entered again, beside the true counts.

use std::collections::{BTreeMap, BTreeSet};

use fixedbitset::FixedBitSet as Bits;

use crate::census::{Census, Place, Tally};
use crate::ledger::{Host, Ledger, Target};
use crate::purchase::{Purchase, Reshape};
use crate::singly;
use crate::topology::{Brought, NO_DOMAIN, Partition, Topology};

/// How many fleets are tried for the pods that the true counts leave out. Each costs a recount.
const MAX_TRIALS: usize = 40;

/// The groups of such spreads.
fn groups<'t>(topology: &'t Topology) -> impl Iterator<Item = (usize, &'t Brought, &'t Partition)> {
    let groups = topology.groups.iter().enumerate();
    groups.filter_map(|(index, group)| Some((index, group.brought.as_ref()?, topology.partition_of(index))))
}

/// A domain without a node either stays out of the spread, or gets at least what one node brings.
pub fn foresee(topology: &Topology, census: &mut Census) {
    for (group, brought, partition) in groups(topology).filter(|(.., partition)| !partition.by_host) {
        for &domain in partition.real.iter().filter(|domain| !partition.of_node.contains(domain)) {
            add(topology, census, group, domain, brought.fewest[domain]);
        }
    }
}

fn add(topology: &Topology, census: &mut Census, group: usize, domain: usize, members: u32) {
    if let Some(offer) = topology.partition_of(group).offers_in[domain].minimum() {
        census.record(
            topology,
            group,
            Place::New { host: None, offer },
            Tally { members, ..Tally::default() },
        );
    }
}

/// Makes a plan hold under the true counts. `place` adds waiting pods to a ledger.
pub fn settle<'a>(ledger: Ledger<'a>, place: impl Fn(&mut Ledger<'a>)) -> Ledger<'a> {
    if groups(&ledger.scene.topology).next().is_none() {
        return ledger;
    }
    let mut best = recounted(ledger);
    let mut trials = 0..MAX_TRIALS;
    loop {
        let mut open = best.clone();
        open.census.forget_occupied();
        let mut all = open.clone();
        place(&mut all);
        let candidates = [all].into_iter().chain(with_one_more_host(&open));
        let candidates = candidates.filter(|trial| trial.entries.len() > best.entries.len());
        let mut fleets = trials.by_ref().zip(candidates).map(|(_, trial)| recounted(trial));
        let better = fleets.find(|trial| trial.left_out() < best.left_out());
        drop(fleets);
        let Some(better) = better else { return best };
        best = better;
    }
}

/// For each waiting class with such a spread, a pod on each kind of new node that the counts tell apart.
fn with_one_more_host<'l, 'a>(ledger: &'l Ledger<'a>) -> impl Iterator<Item = Ledger<'a>> + 'l {
    let scene = ledger.scene;
    let counts_daemons = move |&index: &usize| {
        let mut terms = scene.classes[index].required().terms.iter();
        !ledger.waiting[index].is_empty()
            && terms.any(|term| scene.topology.groups[term.group].brought.is_some())
    };
    (0..scene.classes.len()).filter(counts_daemons).flat_map(move |index| {
        let class = &scene.classes[index];
        let padding = vec![0; class.requests.len()];
        let mut rest = &class.required().reach.offers & &scene.catalog.affordable(&ledger.balances);
        ledger.keep_open_domains(class, class.required(), &mut rest, false);
        let offers = std::iter::from_fn(move || {
            let offer = scene.first_fit(&rest, &class.requests)?;
            rest.difference_with(&alike(ledger, &rest, offer));
            Some(offer)
        });
        offers.filter_map(move |offer| {
            let mut trial = ledger.clone();
            let buy = Target::Buy { offer, padding: &padding };
            class.levels.iter().find_map(|level| trial.place(index, level, buy))?;
            Some(trial)
        })
    })
}

/// Those of `offers` that add to the same counts as `offer` does.
fn alike(ledger: &Ledger, offers: &Bits, offer: usize) -> Bits {
    ledger.scene.catalog.filter(offers, |other| {
        groups(&ledger.scene.topology).all(|(_, brought, partition)| {
            brought.by_offer[other] == brought.by_offer[offer]
                && partition.of_offer[other] == partition.of_offer[offer]
        })
    })
}

/// Enters the pods again, on the same hosts if they can. A host that is left empty is not bought,
/// which changes the counts once more.
fn recounted(mut ledger: Ledger) -> Ledger {
    let scene = ledger.scene;
    let existing = scene.problem.nodes.len();
    (existing..ledger.hosts.len()).for_each(|host| pin(&mut ledger, host));
    loop {
        let mut fresh = Ledger { waiting: ledger.waiting.clone(), closed: true, ..Ledger::new(scene) };
        let mut numbers: Vec<usize> = (0..existing).collect();
        for host in &ledger.hosts[existing..] {
            numbers.push(fresh.hosts.len());
            if let Some(purchase) = host.purchase.as_ref().filter(|_| !host.pods.is_empty()) {
                purchase.pay(&mut fresh.balances);
                fresh.hosts.push(host.emptied(scene));
            }
        }
        fresh.census = true_census(&fresh);

        let mut pods: Vec<_> = ledger.hosts.iter().map(|host| host.pods.iter()).collect();
        let entries = ledger.entries.iter().filter_map(|&host| Some((*pods[host].next()?, numbers[host])));
        let mut entries: Vec<_> = entries.collect();
        let mut before = usize::MAX;
        while entries.len() < std::mem::replace(&mut before, entries.len()) {
            entries.retain(|&((pod, index), host)| {
                let class = &scene.classes[index];
                let fit = |level| Some((level, fresh.fit(class, level, Target::Host(host))?));
                let Some((level, fit)) = class.levels.iter().find_map(fit) else { return true };
                fresh.waiting[index].push(pod);
                fresh.apply(index, level, fit);
                false
            });
        }
        entries.into_iter().for_each(|((pod, index), _)| fresh.waiting[index].push(pod));
        fresh.waiting.iter_mut().for_each(|pods| pods.sort_unstable_by(|a, b| b.cmp(a)));
        singly::place_the_rest(&mut fresh, &(0..scene.classes.len()).collect::<Vec<_>>());

        if fresh.hosts[existing..].iter().all(|host| !host.pods.is_empty()) {
            return Ledger { closed: false, ..fresh };
        }
        ledger = fresh;
    }
}

/// Settles what a new host adds to the counts, unless its pool's `minValues` forbids that.
fn pin(ledger: &mut Ledger, host: usize) {
    let topology = &ledger.scene.topology;
    let Some(before) = ledger.hosts[host].purchase.clone() else { return };
    let brings = |brought: &Brought| before.offers.ones().any(|offer| brought.by_offer[offer] > 0);
    let pins = groups(topology).filter(|(_, brought, _)| brings(brought));
    let pins: Vec<usize> = pins.map(|(group, ..)| topology.groups[group].partition).collect();
    if pins.is_empty() {
        return;
    }
    let (offers, nothing) = (alike(ledger, &before.offers, before.offer()), vec![0; before.load.len()]);
    if let Some(pinned) = Purchase::extend(ledger, Some(&before), offers, &nothing, &pins, Reshape::Keep) {
        before.refund(&mut ledger.balances);
        pinned.pay(&mut ledger.balances);
        ledger.hosts[host].purchase = Some(pinned);
        ledger.hosts[host].pins.extend(pins);
    }
}

/// The pods that are bound before any planned one is. Where a host could turn out in several ways,
/// each is counted, and the spread's minimum is taken to be zero.
fn true_census(ledger: &Ledger) -> Census {
    let (scene, topology) = (ledger.scene, &ledger.scene.topology);
    let mut census = scene.census.clone();
    for (group, brought, partition) in groups(topology) {
        let nodes = partition.of_node.iter().copied().filter(|&domain| domain != NO_DOMAIN);
        let (mut hosts, mut occupied) = (nodes.clone().count(), nodes.collect::<BTreeSet<_>>());
        let mut added = BTreeMap::new();
        for (number, Host { purchase, .. }) in ledger.hosts.iter().enumerate() {
            let Some(purchase) = purchase else { continue };
            let mut ranges: BTreeMap<usize, (u32, u32)> = BTreeMap::new();
            for offer in purchase.offers.intersection(&scene.catalog.viable) {
                let count = brought.by_offer[offer];
                let range = ranges.entry(partition.of_offer[offer]).or_insert((count, count));
                *range = (range.0.min(count), range.1.max(count));
            }
            let is_certain = ranges.len() == 1;
            for (domain, (least, most)) in ranges.into_iter().filter(|&(domain, _)| domain != NO_DOMAIN) {
                if is_certain {
                    hosts += 1;
                    occupied.insert(domain);
                }
                if partition.by_host {
                    let members = most.saturating_sub(topology.groups[group].on_every_new_host());
                    let place = Place::New { host: Some(number), offer: purchase.offer() };
                    census.record(topology, group, place, Tally { members, ..Tally::default() });
                } else {
                    *added.entry(domain).or_insert(0) += most;
                    if most > 0 && !(is_certain && least == most) {
                        census.distrust_minimum(group);
                    }
                }
            }
        }
        for &domain in partition.real.iter().filter(|_| !partition.by_host) {
            if let Some(&members) = added.get(&domain) {
                add(topology, &mut census, group, domain, members);
            } else if !occupied.contains(&domain) {
                add(topology, &mut census, group, domain, brought.fewest[domain]);
                let most = partition.offers_in[domain].ones().map(|offer| brought.by_offer[offer]).max();
                census.set_vacant(group, domain, most.unwrap_or(0));
            }
        }
        census.set_occupied(group, if partition.by_host { hosts } else { occupied.len() } as u32);
    }
    census
}
