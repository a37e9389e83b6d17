//! Placing pods one at a time: those with a node bought for them, those that must share a node
//! with others, and those that packing left over.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::class::Level;
use crate::dimensions::{add, fits, sum};
use crate::ledger::{Fit, Ledger, Target};

/// Puts pods on the nodes that were bought for them. Preferences were weighed then.
pub fn honour_plans(ledger: &mut Ledger) {
    let scene = ledger.scene;
    if scene.problem.nodes.iter().all(|node| node.planned.is_empty()) {
        return;
    }
    let mut digests = BTreeMap::new();
    let mut waiting: BTreeMap<_, BTreeMap<usize, Vec<usize>>> = BTreeMap::new();
    for (class, pods) in ledger.waiting.iter_mut().enumerate() {
        for pod in std::mem::take(pods) {
            let shape = &scene.problem.pods[pod].shape;
            let digest = *digests.entry(Arc::as_ptr(shape)).or_insert_with(|| shape.digest());
            waiting.entry(digest).or_default().entry(class).or_default().push(pod);
        }
    }
    let nodes = scene.problem.nodes.iter().enumerate();
    let mut slots: Vec<_> = nodes
        .flat_map(|(host, node)| node.planned.iter().map(move |&(digest, n)| (host, digest, n)))
        .collect();
    // A spread fills its domains in turn, so a slot that is refused now may be accepted later.
    let mut progress = true;
    while std::mem::take(&mut progress) {
        slots.retain_mut(|(host, digest, left)| {
            let Some(classes) = waiting.get_mut(digest) else { return false };
            for (&index, pods) in classes.iter_mut() {
                let class = &scene.classes[index];
                while *left > 0
                    && !pods.is_empty()
                    && let Some(fit) = ledger.fit(class, class.required(), Target::Host(*host))
                {
                    ledger.waiting[index].extend(pods.pop());
                    ledger.apply(index, class.required(), fit);
                    *left -= 1;
                    progress = true;
                }
            }
            *left > 0 && classes.values().any(|pods| !pods.is_empty())
        });
    }
    for (class, pods) in waiting.into_values().flatten() {
        ledger.waiting[class].extend(pods);
    }
    ledger.waiting.iter_mut().for_each(|pods| pods.sort_unstable_by(|a, b| b.cmp(a)));
}

/// Places pods that want to share a node with others, each time adding a pod that they wait for.
pub fn place_companions(ledger: &mut Ledger, classes: &[usize]) {
    let scene = ledger.scene;
    let wanted = |class: usize| scene.classes[class].levels[0].wanted_on_host(&scene.topology);
    let followers: Vec<usize> =
        classes.iter().copied().filter(|&class| wanted(class).next().is_some()).collect();
    let follow = |ledger: &mut Ledger, index: usize, most: i64| {
        let class = &scene.classes[index];
        let together =
            class.levels.iter().filter(|level| level.wanted_on_host(&scene.topology).next().is_some());
        for level in together {
            while !ledger.waiting[index].is_empty() {
                // The first of a set that must stay together looks for room for all of it.
                let mut spare = vec![0; class.requests.len()];
                if wanted(index).any(|term| term.own && ledger.census.total(term.group) == 0) {
                    add(&mut spare, &class.requests, ledger.waiting[index].len() as i64 - 1);
                }
                let wish = |spare| Wish { spare, most, ..Wish::NONE };
                if !place(ledger, index, level, wish(&spare)) && !place(ledger, index, level, wish(&[])) {
                    break;
                }
            }
        }
    };
    for &follower in &followers {
        if wanted(follower).all(|term| !term.own || ledger.census.total(term.group) > 0) {
            follow(ledger, follower, 0);
        }
        for term in wanted(follower) {
            let leaders = classes.iter().filter(|&&class| scene.classes[class].leads(term.group));
            for &leader in leaders {
                // While there are leaders left, no host grows by more than a new one for a pair costs.
                let (one, other) = (&scene.classes[leader], &scene.classes[follower]);
                let offers = &one.required().reach.offers & &other.required().reach.offers;
                let pair = scene.first_fit(&offers, &sum(&one.requests, &other.requests));
                let most = pair.map_or(i64::MAX, |offer| scene.catalog.offers[offer].cost);
                while let (waiting @ 1.., leading @ 1..) =
                    (ledger.waiting[follower].len(), ledger.waiting[leader].len())
                {
                    let mut share = vec![0; scene.catalog.dimensions.len()];
                    add(&mut share, &scene.classes[follower].requests, waiting.div_ceil(leading) as i64);
                    let spares = [&share[..], &scene.classes[follower].requests];
                    let led = scene.classes[leader].levels.iter().any(|level| {
                        let wish = |spare| Wish { spare, apart: Some(term.group), ..Wish::NONE };
                        spares.iter().any(|spare| place(ledger, leader, level, wish(spare)))
                    });
                    follow(ledger, follower, most);
                    if !led || ledger.waiting[follower].len() == waiting {
                        break;
                    }
                }
            }
        }
        follow(ledger, follower, i64::MAX);
    }
}

/// Tries every place for every waiting pod, until none can be added.
pub fn place_the_rest(ledger: &mut Ledger, classes: &[usize]) {
    let scene = ledger.scene;
    let mut first_pass = true;
    let mut progress = true;
    while std::mem::take(&mut progress) {
        for &index in classes {
            let class = &scene.classes[index];
            // Only a topology rule can open up as other pods are placed.
            if first_pass || !class.required().terms.is_empty() {
                for level in &class.levels {
                    while !ledger.waiting[index].is_empty() && place(ledger, index, level, Wish::NONE) {
                        progress = true;
                    }
                }
            }
        }
        first_pass = false;
    }
}

/// What a pod's host must meet besides the rules.
#[derive(Clone, Copy)]
struct Wish<'w> {
    /// Room for others.
    spare: &'w [i64],
    /// A group of which it has no member yet.
    apart: Option<usize>,
    /// The most that the pod may add to the cost.
    most: i64,
}

impl Wish<'_> {
    const NONE: Self = Self { spare: &[], apart: None, most: i64::MAX };
}

/// Places one pod where it adds least to the cost.
fn place(ledger: &mut Ledger, index: usize, level: &Level, Wish { spare, apart, most }: Wish) -> bool {
    let (class, catalog) = (&ledger.scene.classes[index], &ledger.scene.catalog);
    let offer_of = |fit: &Fit| fit.purchase.as_ref().map(|(purchase, _)| catalog.offers[purchase.offer()]);
    let mut best: Option<((usize, i64), Fit)> = None;
    for host in 0..ledger.hosts.len() {
        if !ledger.may_fit(class, level, host)
            || apart.is_some_and(|g| ledger.census.on_host(g, host).members > 0)
        {
            continue;
        }
        let Some(fit) = ledger.fit(class, level, Target::Grow { host, spare }) else {
            lower_ceiling(ledger, host);
            continue;
        };
        let before = ledger.hosts[host].purchase.as_ref().map_or(0, |p| catalog.offers[p.offer()].cost);
        let rank =
            offer_of(&fit).filter(|offer| offer.cost > before).map_or((0, 0), |o| (o.tier, o.cost - before));
        if rank == (0, 0) {
            ledger.apply(index, level, fit);
            return true;
        }
        if best.as_ref().is_none_or(|(best, _)| rank < *best) {
            best = Some((rank, fit));
        }
    }
    let opened = ledger.fit(class, level, Target::Open { spare });
    let opened = opened.and_then(|fit| offer_of(&fit).map(|offer| ((offer.tier, offer.cost), fit)));
    let choice = best.into_iter().chain(opened).min_by_key(|(rank, _)| *rank);
    let choice = choice.filter(|&((_, cost), _)| cost <= most);
    choice.map(|(_, fit)| ledger.apply(index, level, fit)).is_some()
}

/// Notes how far a new host can still grow, so that it is quickly passed over once it is full.
fn lower_ceiling(ledger: &mut Ledger, host: usize) {
    let catalog = &ledger.scene.catalog;
    let host = &mut ledger.hosts[host];
    let Some(purchase) = host.purchase.as_mut().filter(|purchase| purchase.ceiling_is_stale) else { return };
    purchase.ceiling_is_stale = false;
    let mut balances = ledger.balances.clone();
    purchase.refund(&mut balances);
    host.room.fill(0);
    for offer in purchase.offers.intersection(&catalog.buyable) {
        if fits(&purchase.load, catalog.room(offer)) && catalog.can_afford(offer, &balances) {
            for ((ceiling, room), load) in host.room.iter_mut().zip(catalog.room(offer)).zip(&purchase.load) {
                *ceiling = (room - load).max(*ceiling);
            }
        }
    }
}
