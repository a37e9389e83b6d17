//! What new nodes for some pods would cost, by a quick greedy packing on the offers that no cheaper
//! one makes pointless.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use fixedbitset::FixedBitSet as Bits;
use kerf_model::CapacityType;

use crate::class::Class;
use crate::dimensions::fits;
use crate::pack::simplex::Covering;
use crate::scene::Scene;
use crate::topology::Rule;

struct Kind {
    offer: usize,
    cost: f64,
    spot: bool,
    /// By mask.
    accepts: Bits,
}

/// A class as the sketch sees it.
pub struct Article {
    /// No fleet pays less for the pod.
    pub floor: f64,
    /// Between that and its price on nodes that hold only its like.
    pub worth: f64,
    /// How many of it may share a node.
    pub per_node: u32,
    mask: usize,
}

/// Pods that need a new node.
pub struct Lot {
    pub class: usize,
    /// A partition, and the domain of it that they must be in.
    pub domain: Option<(usize, usize)>,
    pub count: u32,
}

#[derive(Clone, Copy, Default)]
pub struct Quote {
    pub cost: f64,
    pub spot: bool,
}

pub struct Tariff<'a> {
    scene: &'a Scene<'a>,
    /// Cheapest first.
    kinds: Vec<Kind>,
    /// By class.
    pub articles: Vec<Article>,
}

impl<'a> Tariff<'a> {
    pub fn new(scene: &'a Scene<'a>) -> Self {
        let (masks, mask_of) = masks(scene);
        let kinds = kinds(scene, &masks);
        let rates = rates(scene, &kinds);
        let article = |(class, mask): (&Class, usize)| {
            let floor: f64 =
                class.requests.iter().zip(&rates).map(|(&amount, rate)| amount as f64 * rate).sum();
            let alone = kinds.iter().filter(|kind| kind.accepts.contains(mask)).filter_map(|kind| {
                let copies = copies(&class.requests, scene.catalog.room(kind.offer), 1 << 20);
                (copies > 0).then(|| kind.cost / f64::from(copies))
            });
            let worth = f64::midpoint(floor, alone.reduce(f64::min).unwrap_or(floor));
            Article { floor, worth: worth.max(1.0), per_node: per_node(scene, class), mask }
        };
        let articles = scene.classes.iter().zip(mask_of).map(article).collect();
        Self { scene, kinds, articles }
    }

    /// Fails with a class that nothing holds.
    pub fn quote(&self, mut lots: Vec<Lot>, work: &mut usize) -> Result<Quote, usize> {
        let mut bought = Quote::default();
        // The cheapest way seen to end with one node for all that is left.
        let mut finished: Option<Quote> = None;
        let (mut room, mut taken, mut best_taken) = (Vec::new(), Vec::new(), Vec::new());
        while let Some(first) = lots.first() {
            let nodes_needed = |lot: &Lot| lot.count.div_ceil(self.articles[lot.class].per_node);
            let crowded = (0..lots.len()).max_by_key(|&lot| nodes_needed(&lots[lot]));
            let crowded = crowded.filter(|&lot| nodes_needed(&lots[lot]) > 1);
            // Pods that need a node each make even the smallest worth its price.
            let bonus = crowded.and(self.kinds.first()).map_or(0.0, |kind| kind.cost);
            let whole: f64 =
                lots.iter().map(|lot| self.articles[lot.class].worth * f64::from(lot.count)).sum();
            let mut best: Option<(f64, &Kind)> = None;
            for kind in &self.kinds {
                let may_finish = finished.is_none_or(|known| bought.cost + kind.cost < known.cost);
                if best.is_some_and(|(yield_, _)| whole + bonus <= yield_ * kind.cost) && !may_finish {
                    break;
                }
                *work += lots.len();
                let mut worth = self.fill(kind, &lots, &mut room, &mut taken);
                if may_finish && taken.iter().zip(&lots).all(|(&taken, lot)| taken == lot.count) {
                    finished = Some(bought.with(kind, 1));
                }
                worth += crowded.filter(|&lot| taken[lot] > 0).map_or(0.0, |_| bonus);
                if worth > 0.0 && best.is_none_or(|(yield_, _)| worth > yield_ * kind.cost) {
                    best = Some((worth / kind.cost, kind));
                    std::mem::swap(&mut taken, &mut best_taken);
                }
            }
            let (_, kind) = best.ok_or(first.class)?;
            let repeats =
                lots.iter().zip(&best_taken).filter_map(|(lot, &taken)| lot.count.checked_div(taken));
            // The last of a run is chosen afresh, since it may hold the rest too.
            let times = repeats.min().map_or(1, |times| (times - 1).max(1));
            bought = bought.with(kind, times);
            lots.iter_mut().zip(&best_taken).for_each(|(lot, taken)| lot.count -= taken * times);
            lots.retain(|lot| lot.count > 0);
        }
        Ok(finished.filter(|finished| finished.cost < bought.cost).unwrap_or(bought))
    }

    /// Puts the lots on one node in their order, and returns the worth of what fits.
    fn fill(&self, kind: &Kind, lots: &[Lot], room: &mut Vec<i64>, taken: &mut Vec<u32>) -> f64 {
        room.clear();
        room.extend_from_slice(self.scene.catalog.room(kind.offer));
        taken.clear();
        let mut worth = 0.0;
        for lot in lots {
            let (article, requests) = (&self.articles[lot.class], &self.scene.classes[lot.class].requests);
            let inside = |(partition, domain): (usize, usize)| {
                self.scene.topology.partitions[partition].of_offer[kind.offer] == domain
            };
            let mut count = 0;
            if kind.accepts.contains(article.mask) && lot.domain.is_none_or(inside) && fits(requests, room) {
                count = copies(requests, room, lot.count.min(article.per_node));
                room.iter_mut().zip(requests).for_each(|(left, amount)| *left -= amount * i64::from(count));
                worth += article.worth * f64::from(count);
            }
            taken.push(count);
        }
        worth
    }

    /// Whether a new node in this domain could hold a pod of the class.
    pub fn serves(&self, class: usize, partition: usize, domain: usize) -> bool {
        self.kinds.iter().any(|kind| {
            self.scene.topology.partitions[partition].of_offer[kind.offer] == domain
                && kind.accepts.contains(self.articles[class].mask)
        })
    }
}

impl Article {
    /// Pods that may not share a node go before the large ones that would leave them none.
    pub fn precedence(&self) -> impl Ord + use<> {
        (self.per_node == u32::MAX, std::cmp::Reverse(self.worth.to_bits()))
    }
}

impl Quote {
    fn with(self, kind: &Kind, times: u32) -> Self {
        Self { cost: self.cost + kind.cost * f64::from(times), spot: self.spot || kind.spot }
    }
}

/// How many fit the room, up to `most`.
fn copies(requests: &[i64], room: &[i64], most: u32) -> u32 {
    let mut copies = i64::from(most);
    for (&amount, &left) in requests.iter().zip(room) {
        if amount > 0 && amount.saturating_mul(copies) > left {
            copies = (left / amount).max(0);
        }
    }
    copies as u32
}

fn per_node(scene: &Scene, class: &Class) -> u32 {
    let own =
        class.levels[0].terms.iter().filter(|term| term.own && scene.topology.groups[term.group].by_host);
    let caps = own.filter_map(|term| match term.rule {
        Rule::Spread { max_skew, .. } => Some(max_skew.max(1)),
        Rule::AntiAffinity => Some(1),
        Rule::Affinity | Rule::Courtesy { .. } => None,
    });
    caps.chain(class.shape.host_ports.first().map(|_| 1)).min().unwrap_or(u32::MAX)
}

/// The distinct sets of offers that the classes would be bought from, and each class's. Limits are
/// left to the trial, since a move frees some.
fn masks(scene: &Scene) -> (Vec<Bits>, Vec<usize>) {
    let catalog = &scene.catalog;
    let on_sale = &catalog.available & &catalog.viable;
    let (mut masks, mut ids) = (Vec::new(), BTreeMap::new());
    let mask_of = scene.classes.iter().map(|class| {
        let first = class.levels.iter().find_map(|level| {
            let mut offers = level.reach.offers.intersection(&on_sale);
            let holds = |&offer: &usize| fits(&class.requests, catalog.room(offer));
            Some((level, &catalog.offers[offers.find(holds)?]))
        });
        let key = first.map(|(level, offer)| (Rc::as_ptr(&level.reach), offer.tier, offer.exotic));
        *ids.entry(key).or_insert_with(|| {
            masks.push(first.map_or(catalog.none(), |(level, first)| {
                catalog.filter(&(&level.reach.offers & &on_sale), |offer| {
                    let offer = &catalog.offers[offer];
                    offer.tier == first.tier && (first.exotic || !offer.exotic)
                })
            }));
            masks.len() - 1
        })
    });
    let mask_of = mask_of.collect();
    (masks, mask_of)
}

fn kinds(scene: &Scene, masks: &[Bits]) -> Vec<Kind> {
    let (catalog, topology) = (&scene.catalog, &scene.topology);
    let terms = scene.classes.iter().flat_map(|class| &class.levels[0].terms);
    let groups = terms.map(|term| &topology.groups[term.group]).filter(|group| !group.by_host);
    let partitions: BTreeSet<usize> = groups.map(|group| group.partition).collect();
    let mut offers: Vec<usize> = masks.iter().fold(catalog.none(), |all, mask| &all | mask).ones().collect();
    offers.sort_by_key(|&offer| catalog.offers[offer].cost);
    let mut kinds: Vec<Kind> = Vec::new();
    let mut by_domains: BTreeMap<Vec<usize>, Vec<usize>> = BTreeMap::new();
    for offer in offers {
        let mut accepts = Bits::with_capacity(masks.len());
        accepts.extend((0..masks.len()).filter(|&mask| masks[mask].contains(offer)));
        let domains = partitions.iter().map(|&partition| topology.partitions[partition].of_offer[offer]);
        let rivals = by_domains.entry(domains.collect()).or_default();
        let beats = |rival: &Kind| {
            fits(catalog.room(offer), catalog.room(rival.offer)) && accepts.is_subset(&rival.accepts)
        };
        if !rivals.iter().rev().any(|&rival| beats(&kinds[rival])) {
            rivals.push(kinds.len());
            let spot = catalog.offers[offer].offering.capacity_type == CapacityType::Spot;
            kinds.push(Kind { offer, cost: catalog.offers[offer].cost.max(1) as f64, spot, accepts });
        }
    }
    kinds
}

/// A price for one of each dimension, at which no kind's room is worth more than it costs.
fn rates(scene: &Scene, kinds: &[Kind]) -> Vec<f64> {
    let demand = scene.demand();
    let room = |kind: &Kind, dimension: usize| scene.catalog.room(kind.offer)[dimension] as f64;
    let rate =
        |dimension| kinds.iter().map(|kind| kind.cost / room(kind, dimension)).fold(f64::MAX, f64::min);
    let rows: Vec<usize> =
        (0..demand.len()).filter(|&row| demand[row] > 0.0 && rate(row) < f64::MAX).collect();
    let mut rates = vec![0.0; demand.len()];
    if !rows.is_empty() {
        let mut covering =
            Covering::new(&rows.iter().map(|&row| rate(row) * demand[row]).collect::<Vec<_>>());
        for kind in kinds {
            covering
                .add(kind.cost, rows.iter().map(|&row| room(kind, row) / demand[row]).enumerate().collect());
        }
        covering.optimise();
        rows.iter().zip(covering.prices()).for_each(|(&row, price)| rates[row] = price / demand[row]);
    }
    rates
}
