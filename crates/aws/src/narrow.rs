//! From all that a class can buy to what one launch asks EC2 for.

use std::collections::BTreeSet;

use kerf_api::NodeClaim;
use kerf_engine::CloudError;
use kerf_model::{
    CapacityType, InstanceType, InstanceTypes, Labels, Offering, Price, Requirements, Resources, SmolStr,
    label as core,
};

use crate::error::cloud_error;
use crate::names::{label, resource};
use crate::placement;
use crate::reservations::{self, Kind};

/// Karpenter's limit. It keeps a request well inside the size that CreateFleet takes.
const MAX_TYPES: usize = 60;

/// What a claim asks of the machine. Its other requirements are met by its own labels.
#[derive(Clone, Debug)]
pub(crate) struct Demand {
    requirements: Requirements,
    requests: Resources,
    /// Whether it is for pods that are running elsewhere.
    is_for_move: bool,
}

#[derive(Clone, Debug)]
pub(crate) struct Candidate<'a> {
    pub instance_type: &'a InstanceType,
    pub offerings: Vec<&'a Offering>,
}

/// The offerings of one request, which has a single capacity type.
#[derive(Clone, Debug)]
pub(crate) struct Shortlist<'a> {
    pub capacity_type: CapacityType,
    pub reservation_kind: Option<Kind>,
    /// Of the class's placement group, unless EC2 may choose.
    pub partition: Option<i32>,
    /// Cheapest first, and never empty.
    pub candidates: Vec<Candidate<'a>>,
}

impl Candidate<'_> {
    fn cheapest(&self) -> Option<Price> {
        self.offerings.iter().map(|offering| offering.price_with_risk()).min()
    }
}

fn is_decided_by_cloud(key: &str) -> bool {
    key != core::NODE_POOL && (core::WELL_KNOWN.contains(&key) || label::WELL_KNOWN.contains(&key))
}

impl Demand {
    pub fn new(requirements: &Requirements, requests: Resources) -> Self {
        let canonical =
            requirements.iter().map(|(key, requirement)| (core::canonical(key), requirement.clone()));
        let requirements = canonical.filter(|(key, _)| is_decided_by_cloud(key)).collect();
        Self { requirements, requests, is_for_move: false }
    }

    pub fn of(claim: &NodeClaim) -> Result<Self, CloudError> {
        let invalid = |error| cloud_error("LaunchFailed", format!("NodeClaim {}: {error}", claim.name()));
        let mut requirements = claim.requirements().map_err(invalid)?;
        // A claim's own labels outrank the instance's, so the instance must agree with them.
        requirements.add_all(&Requirements::from_labels(&claim.labels()));
        let is_for_move = claim.annotation(kerf_engine::REPLACEMENT).is_some();
        Ok(Self { is_for_move, ..Self::new(&requirements, claim.requests().map_err(invalid)?) })
    }

    pub fn pods(&self) -> i64 {
        self.requests.pods
    }

    pub fn wants_efa(&self) -> bool {
        self.requests.get(resource::EFA) > 0
    }

    pub fn wants_enclave(&self) -> bool {
        self.requests.get(resource::NIP_SLOTS) > 0
    }

    /// The first allowed value of each label that is free to choose.
    pub fn choices(&self, types: &InstanceTypes) -> Labels {
        let choose = |(key, values): &(SmolStr, Vec<SmolStr>)| {
            let value = values.iter().find(|value| self.requirements.admits(key, Some(value)))?;
            Some((key.clone(), value.clone()))
        };
        types.choices.iter().filter_map(choose).collect()
    }

    /// The error says why nothing can be launched.
    pub fn narrow<'a>(
        &self,
        types: &'a InstanceTypes,
        min_values_best_effort: bool,
    ) -> Result<Shortlist<'a>, String> {
        let choices = self.choices(types);
        let fitting =
            types.types.iter().filter(|instance_type| self.requests.fits_in(&instance_type.allocatable));
        let mut candidates: Vec<_> =
            fitting.map(|instance_type| self.candidate(instance_type, &choices)).collect();
        retain_offerings(&mut candidates, |offering| offering.available);
        if candidates.is_empty() {
            return Err("no instance type that the NodeClaim allows and fits in is available".into());
        }

        // What is paid for already goes first. `minValues` guards against shortages, which it cannot have.
        let reservation_kind = reservations::prefer(&mut candidates);

        // A user who asks for variety gets all of it.
        if self.requirements.iter().all(|(_, requirement)| requirement.min_values.is_none()) {
            if !candidates.iter().all(|candidate| candidate.instance_type.is_exotic()) {
                candidates.retain(|candidate| !candidate.instance_type.is_exotic());
            }
            if let Some(cap) = prices(&candidates, CapacityType::OnDemand).min() {
                retain_offerings(&mut candidates, |offering| {
                    offering.capacity_type != CapacityType::Spot || offering.price_with_risk() <= cap
                });
            }
            let offerings = candidates.iter().flat_map(|candidate| &candidate.offerings);
            let is_calm_enough = crate::risk::calm_enough(offerings.copied(), self.is_for_move);
            retain_offerings(&mut candidates, is_calm_enough);
        }
        candidates.sort_by_cached_key(Candidate::cheapest);
        candidates.truncate(MAX_TYPES);
        if !min_values_best_effort && reservation_kind.is_none() {
            self.check_min_values(&candidates, &choices)?;
        }

        let offerings = candidates.iter().flat_map(|candidate| &candidate.offerings);
        let capacity_type =
            offerings.map(|offering| offering.capacity_type).min().unwrap_or(CapacityType::OnDemand);
        retain_offerings(&mut candidates, |offering| offering.capacity_type == capacity_type);
        let partition = placement::choose_partition(&mut candidates);
        Ok(Shortlist { capacity_type, reservation_kind, partition, candidates })
    }

    fn candidate<'a>(&self, instance_type: &'a InstanceType, choices: &Labels) -> Candidate<'a> {
        let is_allowed = |offering: &&Offering| {
            let value = |key| label_of(key, instance_type, offering, choices);
            self.requirements.iter().all(|(key, requirement)| requirement.admits(value(key)))
        };
        // Most claims list their types, which spares looking at the offerings of all others.
        let is_listed = self.requirements.admits(core::INSTANCE_TYPE, Some(&instance_type.name));
        let offerings =
            if is_listed { instance_type.offerings.iter().filter(is_allowed).collect() } else { Vec::new() };
        Candidate { instance_type, offerings }
    }

    fn check_min_values(&self, candidates: &[Candidate], choices: &Labels) -> Result<(), String> {
        for (key, requirement) in self.requirements.iter() {
            let Some(needed) = requirement.min_values else { continue };
            let mut values = BTreeSet::new();
            for Candidate { instance_type, offerings } in candidates {
                values.extend(
                    offerings.iter().filter_map(|offering| label_of(key, instance_type, offering, choices)),
                );
            }
            if values.len() < needed {
                return Err(format!(
                    "minValues asks for {needed} values of {key}, and {} are available",
                    values.len()
                ));
            }
        }
        Ok(())
    }
}

fn label_of<'a>(
    key: &str,
    instance_type: &'a InstanceType,
    offering: &'a Offering,
    choices: &'a Labels,
) -> Option<&'a str> {
    [&instance_type.labels, &offering.labels, choices]
        .into_iter()
        .find_map(|labels| labels.get(key))
        .map(SmolStr::as_str)
}

fn prices(candidates: &[Candidate], capacity_type: CapacityType) -> impl Iterator<Item = Price> {
    let offerings = candidates.iter().flat_map(|candidate| &candidate.offerings);
    offerings.filter(move |offering| offering.capacity_type == capacity_type).map(|offering| offering.price)
}

pub(crate) fn retain_offerings(candidates: &mut Vec<Candidate>, keep: impl Fn(&Offering) -> bool) {
    candidates.retain_mut(|candidate| {
        candidate.offerings.retain(|offering| keep(offering));
        !candidate.offerings.is_empty()
    });
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::blocks::Block;
    use crate::fixtures::{claim, class, instance_types};

    fn one_of(key: &str, values: &[&str]) -> Value {
        json!({"key": key, "operator": "In", "values": values})
    }

    fn narrow(requirements: &[Value], requests: Value, blocks: &[Block]) -> Result<String, String> {
        let types = instance_types(&class(json!({})), blocks);
        let shortlist = Demand::of(&claim(requirements, requests)).unwrap().narrow(&types, false)?;
        let names: Vec<_> =
            shortlist.candidates.iter().map(|candidate| candidate.instance_type.name.clone()).collect();
        Ok(format!("{}: {}", shortlist.capacity_type, names.join(" ")))
    }

    #[test]
    fn exotic_types_are_a_last_resort() {
        let on_demand = [one_of(core::CAPACITY_TYPE, &["on-demand"])];
        assert_eq!(
            narrow(&on_demand, json!({"memory": "1Gi"}), &[]).unwrap(),
            "on-demand: m5.large m6g.xlarge"
        );
        assert_eq!(narrow(&on_demand, json!({"cpu": "8"}), &[]).unwrap(), "on-demand: m5.metal g5.12xlarge");
    }

    #[test]
    fn spot_is_preferred_unless_it_is_dearer_than_on_demand() {
        assert_eq!(narrow(&[], json!({}), &[]).unwrap(), "spot: t3.micro");
        assert_eq!(narrow(&[], json!({"memory": "1Gi"}), &[]).unwrap(), "spot: m5.large m6g.xlarge");
        let sold_out = ["a", "b"].map(|zone| Block::Offering {
            instance_type: "t3.micro".into(),
            zone: zone.into(),
            capacity_type: CapacityType::Spot,
        });
        assert_eq!(narrow(&[], json!({}), &sold_out).unwrap(), "on-demand: t3.micro m5.large m6g.xlarge");
    }

    #[test]
    fn a_move_shuns_a_restless_pool_however_cheap() {
        let mut types = instance_types(&class(json!({})), &[]);
        let cheapest = types.types.iter_mut().find(|known| known.name == "t3.micro").unwrap();
        for offering in cheapest.offerings.iter_mut().filter(|it| it.capacity_type == CapacityType::Spot) {
            offering.risk_percent = 25;
        }
        let first = |is_for_move, requirements: &[Value]| {
            let mut claim = claim(requirements, json!({}));
            if is_for_move {
                claim.metadata.annotations = Some([(kerf_engine::REPLACEMENT.into(), "true".into())].into());
            }
            Demand::of(&claim).unwrap().narrow(&types, false).unwrap().candidates[0]
                .instance_type
                .name
                .clone()
        };
        let spot = [one_of(core::CAPACITY_TYPE, &["spot"]), one_of(core::INSTANCE_TYPE, &["t3.micro"])];
        assert_eq!([first(false, &spot[..1]), first(true, &spot[..1])], ["t3.micro", "m5.large"]);
        assert_eq!(first(true, &spot), "t3.micro");
    }

    #[test]
    fn aliases_count_and_custom_labels_do_not() {
        let requirements = [one_of("beta.kubernetes.io/arch", &["arm64"]), one_of("team", &["a"])];
        assert_eq!(narrow(&requirements, json!({}), &[]).unwrap(), "spot: m6g.xlarge");
    }

    #[test]
    fn a_well_known_label_that_nothing_has_cannot_be_met() {
        for (key, value) in [(label::LOCAL_NVME, "75"), (label::TENANCY, "host"), (label::ZONE_ID, "id-c")] {
            assert!(narrow(&[one_of(key, &[value])], json!({}), &[]).is_err(), "{key}");
        }
    }

    #[test]
    fn min_values_keeps_variety_or_fails() {
        let families = |count| [json!({"key": label::FAMILY, "operator": "Exists", "minValues": count})];
        let all = "spot: t3.micro m5.large m6g.xlarge inf2.xlarge m5.metal g5.12xlarge";
        assert_eq!(narrow(&families(5), json!({}), &[]).unwrap(), all);
        assert!(narrow(&families(6), json!({}), &[]).unwrap_err().contains("6 values"));
    }

    #[test]
    fn only_the_sixty_cheapest_types_are_sent() {
        let mut types = instance_types(&class(json!({})), &[]);
        let model = types.get("m5.large").unwrap().clone();
        let priced = |rank: i64| {
            let mut copy = InstanceType { name: format!("t{rank}").into(), ..model.clone() };
            copy.offerings.retain(|offering| offering.capacity_type == CapacityType::OnDemand);
            copy.offerings.iter_mut().for_each(|offering| offering.price = Price::from_nanos_per_hour(rank));
            copy
        };
        types.types = (1..=100).rev().map(priced).collect();
        let shortlist = Demand::of(&claim(&[], json!({}))).unwrap().narrow(&types, false).unwrap();
        assert_eq!(
            (shortlist.candidates.len(), shortlist.candidates[59].instance_type.name.as_str()),
            (60, "t60")
        );
    }
}
