//! The ways in which a claim can differ from what its pool and class would launch now.

use std::sync::Arc;

use kerf_api::names::annotation::{
    NODE_CLASS_HASH, NODE_CLASS_HASH_VERSION, NODE_POOL_HASH, NODE_POOL_HASH_VERSION,
};
use kerf_api::names::drift;
use kerf_api::objects::{Kind, Node};
use kerf_api::{Ec2NodeClass, NodeClaim, NodePool};
use kerf_model::{
    CapacityType, InstanceType, InstanceTypes, Offering, Requirement, Requirements, SmolStr, label,
};

use super::{Drift, Resolution};
use crate::contract::DriftTest;
use crate::controllers::Shared;
use crate::store::Store;

/// Ordered so that the greatest of several verdicts is the verdict on them all.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Verdict {
    Current,
    CannotTell,
    /// The cloud's lists lack something that the claim needs, which is drift only if it lasts.
    Missing,
    Drifted,
}

impl Verdict {
    fn of(is_current: Option<bool>) -> Self {
        is_current.map_or(Self::CannotTell, |is| if is { Self::Current } else { Self::Drifted })
    }
}

/// What one version of a pool asks of its claims.
pub(super) struct Template {
    pub pool: Arc<NodePool>,
    is_valid: bool,
    hash: String,
    requirements: Option<Requirements>,
}

impl Template {
    pub fn of(pool: &Arc<NodePool>) -> Self {
        Self {
            pool: Arc::clone(pool),
            is_valid: pool.validate().is_ok(),
            hash: NodePool::hash(pool),
            requirements: pool.requirements().ok(),
        }
    }
}

/// The verdict for each reason, in Karpenter's order of precedence.
pub(super) fn all(
    claim: &NodeClaim,
    template: &Template,
    store: &Store,
    shared: &Shared,
) -> Vec<(&'static str, Verdict)> {
    let class_name = &claim.spec.node_class_ref.name;
    let is_readable = !store.malformed(Kind::Ec2NodeClass).any(|unreadable| unreadable.name == *class_name);
    let class = store.get::<Ec2NodeClass>(class_name).filter(|_| is_readable);
    let resolution = class.and_then(|class| shared.drift.resolution(class));
    let types = shared.instance_types(class_name).filter(|_| resolution.is_some()).map(|types| &**types);
    let machine = Machine { claim, node: store.node_of(claim).map(|node| &**node), types };

    let mut verdicts = Vec::new();
    // A pool that is invalid launches nothing, so it is no standard for anything.
    if template.is_valid {
        let own = claim.annotation(NODE_POOL_HASH);
        let comparable =
            own.filter(|_| claim.annotation(NODE_POOL_HASH_VERSION) == Some(NodePool::HASH_VERSION));
        // Not the pool's annotation, which lags: a claim made from a new template would differ from it.
        verdicts.push((drift::NODE_POOL, Verdict::of(comparable.map(|own| own == template.hash))));
        verdicts.push((drift::REQUIREMENTS, machine.meets_all(template)));
    }
    if let Some(resolution) = resolution {
        if resolution.standard.lists_every_offering {
            verdicts.push((drift::INSTANCE_TYPE, machine.is_offered()));
        }
        for rule in &resolution.standard.drift_rules {
            let verdict = match &rule.test {
                None => Verdict::CannotTell,
                Some(DriftTest::Hash) => Verdict::of(resolution.has_hash(claim)),
                Some(DriftTest::Image) => machine.runs_image(resolution),
                Some(DriftTest::Label(key, value)) => Verdict::of(Some(claim.label(key) == value.as_deref())),
                Some(DriftTest::Trait(allowed)) => {
                    let value = shared.drift.trait_of(claim, rule.reason, resolution);
                    Verdict::of(value.map(|value| allowed.contains(value)))
                }
            };
            verdicts.push((rule.reason, verdict));
        }
    }
    verdicts
}

impl Resolution {
    /// Whether the claim was launched from the class as it is, if their hashes can be compared.
    pub fn has_hash(&self, claim: &NodeClaim) -> Option<bool> {
        let agrees = |key| Some(claim.annotation(key)? == self.annotations.get(key)?);
        agrees(NODE_CLASS_HASH).filter(|_| agrees(NODE_CLASS_HASH_VERSION) == Some(true))
    }
}

impl Drift {
    /// Only from a list that is newer than the rule, since someone may have changed both together.
    fn trait_of(&self, claim: &NodeClaim, reason: &str, resolution: &Resolution) -> Option<&SmolStr> {
        let instance =
            self.instances.get(claim.provider_id()?).filter(|_| self.listed >= resolution.since)?;
        instance.traits.iter().find(|(known, _)| *known == reason).map(|(_, value)| value)
    }
}

/// All that is known of what a claim launched.
struct Machine<'a> {
    claim: &'a NodeClaim,
    node: Option<&'a Node>,
    types: Option<&'a InstanceTypes>,
}

impl Machine<'_> {
    fn label(&self, key: &str) -> Option<&str> {
        self.claim.label(key).or_else(|| self.node?.label(key))
    }

    fn instance_type(&self) -> Option<&InstanceType> {
        self.types?.get(self.label(label::INSTANCE_TYPE)?)
    }

    /// A reserved instance runs on as an on-demand one when its reservation ends.
    fn offering(&self) -> Option<&Offering> {
        let (zone, capacity_type) = (self.label(label::ZONE), self.label(label::CAPACITY_TYPE));
        let is_bought_as = |offered: CapacityType| match capacity_type.and_then(|name| name.parse().ok()) {
            Some(CapacityType::Reserved) => offered != CapacityType::Spot,
            own => own.is_none_or(|own| own == offered),
        };
        let mut offerings = self.instance_type()?.offerings.iter();
        offerings.find(|it| zone.is_none_or(|zone| it.zone == zone) && is_bought_as(it.capacity_type))
    }

    fn meets_all(&self, template: &Template) -> Verdict {
        let Some(requirements) = &template.requirements else { return Verdict::CannotTell };
        let verdicts =
            requirements.iter().map(|(key, requirement)| Verdict::of(self.meets(key, requirement)));
        verdicts.max().unwrap_or(Verdict::Current)
    }

    /// A claim has only the labels that were known when it was launched. Where that lack alone would
    /// drift it, the cloud's own labels are taken from what the machine is.
    fn meets(&self, key: &str, requirement: &Requirement) -> Option<bool> {
        let own = self.claim.label(key).or_else(|| self.claim.label(label::canonical(key)));
        if own.is_some() || requirement.admits(None) {
            return Some(requirement.admits(own));
        }
        let (key, types) = (label::canonical(key), self.types?);
        if !types.is_well_known(key) {
            return Some(false);
        }
        if let Some(value) = self.label(key) {
            return Some(requirement.admits(Some(value)));
        }
        if let Some((_, values)) = types.choices.iter().find(|(choice, _)| choice == key) {
            let asked = self.claim.requirements().ok()?;
            let chosen = values.iter().find(|value| asked.admits(key, Some(value)))?;
            return Some(requirement.admits(Some(chosen)));
        }
        if let Some(value) = self.instance_type()?.labels.get(key) {
            return Some(requirement.admits(Some(value)));
        }
        // Without both of these, the offering is a guess.
        self.label(label::ZONE).and(self.label(label::CAPACITY_TYPE))?;
        Some(requirement.admits(self.offering()?.labels.get(key).map(SmolStr::as_str)))
    }

    /// One that is sold out is still listed.
    fn is_offered(&self) -> Verdict {
        match self.offering() {
            Some(_) => Verdict::Current,
            None if self.label(label::INSTANCE_TYPE).is_some() => Verdict::Missing,
            None => Verdict::CannotTell,
        }
    }

    fn runs_image(&self, resolution: &Resolution) -> Verdict {
        let own = self.claim.status.image_id.as_deref().filter(|id| !id.is_empty());
        let Some((own, instance_type)) = own.zip(self.instance_type()) else { return Verdict::CannotTell };
        match resolution.standard.images.for_type(&instance_type.labels) {
            Some(wanted) => Verdict::of(Some(own == wanted)),
            None => Verdict::Missing,
        }
    }
}
