//! Whether a move pays, and the narrowing of its launches so that it still does whatever EC2 picks.

use std::collections::BTreeSet;

use kerf_model::plan::{Launch, Pool};
use kerf_model::{CapacityType, InstanceType, Offering, Price, Requirement, SmolStr, label};

use super::{Candidate, Move, Obstacle, Survey};

/// A lone spot node is replaced only by a choice of this many cheaper types, as in Karpenter. With
/// fewer, it would walk down to the pool that is cheapest because it is interrupted most.
const SPOT_TYPES: usize = 15;

pub fn nanos(price: Price) -> f64 {
    price.nanos_per_hour() as f64
}

fn total(sources: &[&Candidate], part: impl Fn(&Candidate) -> Price) -> f64 {
    nanos(sources.iter().map(|source| part(source)).sum())
}

/// The least saving for which the sources may be replaced by nodes of this cost.
fn needed(survey: &Survey, sources: &[&Candidate], cost: f64) -> f64 {
    let mut needed = total(sources, |source| source.toll) + survey.overlap * cost;
    // Groups share a saving by the price of their nodes.
    for group in sources.iter().filter(|source| source.own_toll > Price::ZERO).map(|source| source.group) {
        let of_group = |part: fn(&Candidate) -> Price| {
            total(sources, |source| if source.group == group { part(source) } else { Price::ZERO })
        };
        let share = of_group(|source| source.price) / total(sources, |source| source.price).max(1.0);
        needed = needed.max(of_group(|source| source.own_toll) / share);
    }
    needed
}

/// What is saved beyond that.
pub fn gain(survey: &Survey, sources: &[&Candidate], cost: f64) -> f64 {
    total(sources, |source| source.price) - cost - needed(survey, sources, cost)
}

pub fn too_little(survey: &Survey, sources: &[&Candidate], cost: f64) -> Obstacle {
    let price = |nanos: f64| Price::from_nanos_per_hour(nanos as i64);
    Obstacle::TooLittle {
        saving: price(total(sources, |source| source.price) - cost),
        needed: price(needed(survey, sources, cost)),
    }
}

pub fn is_forbidden(survey: &Survey, sources: &[&Candidate], launches_spot: bool) -> bool {
    launches_spot && !survey.spot_to_spot && sources.iter().all(|source| source.spot)
}

/// The price of the launches, with their volumes.
pub fn cost(found: &Move) -> Price {
    let overhead = |launch: &Launch| found.problem.pools[launch.pool].instance_types.overhead_price;
    found.plan.launches.iter().map(|launch| launch.price + overhead(launch)).sum()
}

/// Narrows the move's launches, or says why it is not worth making.
pub fn strike(survey: &Survey, found: &mut Move) -> Result<(), Obstacle> {
    let sources: Vec<&Candidate> = found.candidates.iter().map(|&index| &survey.candidates[index]).collect();
    let is_spot = |launch: &Launch| launch.capacity_type == CapacityType::Spot;
    let cost = nanos(cost(found));
    let gain = gain(survey, &sources, cost);
    if is_forbidden(survey, &sources, found.plan.launches.iter().any(is_spot)) {
        return Err(Obstacle::SpotToSpot);
    } else if gain <= 0.0 {
        return Err(too_little(survey, &sources, cost));
    }
    let count = found.plan.launches.len() as f64;
    for launch in &mut found.plan.launches {
        let pool = &found.problem.pools[launch.pool];
        let share = if cost > 0.0 { nanos(launch.price) / cost } else { 1.0 / count };
        let lone_spot = is_spot(launch) && matches!(sources[..], [only] if only.spot);
        // Where a choice of types is required, any that saves something counts.
        let wants_choice = lone_spot || launch.requirements.iter().any(|(_, one)| one.min_values.is_some());
        let slack = if wants_choice { nanos(found.saving) } else { gain / (1.0 + survey.overlap) };
        let slack = (slack - 1.0).max(0.0);
        let share = if count == 1.0 { 1.0 } else { share };
        let mut types =
            affordable(launch, pool, launch.price + Price::from_nanos_per_hour((slack * share) as i64));
        if lone_spot {
            if types.len() < SPOT_TYPES {
                return Err(Obstacle::TooFewSpotTypes { found: types.len(), needed: SPOT_TYPES });
            }
            let enough =
                (SPOT_TYPES..types.len()).find(|&kept| unmet_minimum(launch, &types[..kept]).is_none());
            types.truncate(enough.unwrap_or(types.len()));
        }
        if let Some(key) = unmet_minimum(launch, &types) {
            return Err(Obstacle::MinValues { key });
        }
        launch.instance_type_options = types.iter().map(|kept| kept.name.clone()).collect();
        launch
            .requirements
            .add(label::INSTANCE_TYPE, Requirement::one_of(launch.instance_type_options.clone()));
    }
    Ok(())
}

fn offerings<'a>(launch: &'a Launch, of: &'a InstanceType) -> impl Iterator<Item = &'a Offering> {
    let allowed = |offering: &&Offering| {
        offering.available
            && offering.labels.iter().all(|(key, value)| launch.requirements.admits(key, Some(value)))
    };
    of.offerings.iter().filter(allowed)
}

/// Fixes the launch's capacity type, and returns its types whose every offering is within `ceiling`:
/// the expected type first, and then the others from the cheapest on.
fn affordable<'p>(launch: &mut Launch, pool: &'p Pool, ceiling: Price) -> Vec<&'p InstanceType> {
    launch.requirements.add(label::CAPACITY_TYPE, Requirement::one_of([launch.capacity_type.as_str()]));
    let is_dear = |offering: &Offering| offering.price > ceiling;
    if let Some(expected) = pool.instance_types.get(&launch.instance_type)
        && offerings(launch, expected).any(is_dear)
    {
        let cheap = offerings(launch, expected).filter(|offering| !is_dear(offering));
        let zones = Requirement::one_of(cheap.map(|offering| offering.zone.clone()));
        launch.requirements.add(label::ZONE, zones);
    }
    let mut types: Vec<_> = (launch.instance_type_options.iter())
        .filter_map(|name| pool.instance_types.get(name))
        .filter(|known| known.name == launch.instance_type || !offerings(launch, known).any(is_dear))
        .filter_map(|known| Some((offerings(launch, known).map(|offering| offering.price).min()?, known)))
        .collect();
    types.sort_by_key(|&(price, known)| (known.name != launch.instance_type, price));
    types.into_iter().map(|(_, known)| known).collect()
}

fn unmet_minimum(launch: &Launch, types: &[&InstanceType]) -> Option<SmolStr> {
    let values = |key: &str| {
        let own = types.iter().filter_map(|known| known.labels.get(key));
        let offered =
            types.iter().flat_map(|known| offerings(launch, known)).filter_map(|one| one.labels.get(key));
        own.chain(offered).collect::<BTreeSet<_>>().len()
    };
    let mut minimums = launch.requirements.iter().filter_map(|(key, one)| Some((key, one.min_values?)));
    minimums
        .find(|&(key, least)| least > 1 && values(label::canonical(key)) < least)
        .map(|(key, _)| key.clone())
}
