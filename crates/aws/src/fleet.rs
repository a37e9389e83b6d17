//! The CreateFleet request for one instance.

use std::collections::BTreeMap;

use kerf_engine::CloudError;
use kerf_model::{CapacityType, SmolStr};

use crate::amis;
use crate::calls::{
    CreateFleet, CreateLaunchTemplate, FleetInstances, FleetLaunchTemplateConfig, FleetOverride,
    LaunchTemplateSpecification, Placement,
};
use crate::names::resource;
use crate::narrow::Candidate;
use crate::offerings::{RegionalType, max_pods};
use crate::reservations::Kind;
use crate::tags::specification;
use crate::template::{Recipe, Variation};

/// A request, with the templates that must exist before it is sent.
#[derive(Clone, Debug)]
pub(crate) struct Order {
    pub templates: Vec<CreateLaunchTemplate>,
    pub request: CreateFleet,
    pub capacity_type: CapacityType,
    pub reservation_kind: Option<Kind>,
    pub placement: Placement,
    /// The id of the reservation that each override is for, by type and zone.
    reservations: BTreeMap<(SmolStr, SmolStr), SmolStr>,
}

impl Order {
    /// `subnets` gives the id of the subnet to use by zone.
    pub fn new(
        recipe: &Recipe,
        candidates: &[Candidate],
        regional_types: &[RegionalType],
        subnets: &BTreeMap<String, String>,
        with_efa: bool,
    ) -> Result<Self, CloudError> {
        let images = amis::images(&recipe.status.amis);
        let mut overrides = BTreeMap::<Variation, Vec<FleetOverride>>::new();
        let mut reservations = BTreeMap::new();
        for Candidate { instance_type, offerings } in candidates {
            let Some(image_id) = images.for_type(&instance_type.labels) else { continue };
            let variation = Variation {
                image_id,
                max_pods: max_pods(instance_type, regional_types, &recipe.blueprint.sizing),
                efa_interfaces: if with_efa { instance_type.capacity.get(resource::EFA) as i32 } else { 0 },
                reservation_id: None,
            };
            for offering in offerings {
                let Some(subnet_id) = subnets.get(offering.zone.as_str()) else { continue };
                let reservation_id = offering.reservation.as_ref().map(|reservation| reservation.id.as_str());
                let pool = (instance_type.name.clone(), offering.zone.clone());
                reservations.extend(reservation_id.map(|id| (pool, id.into())));
                overrides.entry(Variation { reservation_id, ..variation }).or_default().push(FleetOverride {
                    instance_type: Some(instance_type.name.to_string()),
                    subnet_id: Some(subnet_id.clone()),
                    availability_zone: Some(offering.zone.to_string()),
                    image_id: Some(image_id.into()),
                    priority: Some(offering.price_with_risk().dollars_per_hour()),
                });
            }
        }

        let target = match (recipe.capacity_type, recipe.reservation_kind) {
            (CapacityType::Spot, _) => "spot",
            (_, Some(Kind::Block)) => "capacity-block",
            (_, Some(Kind::Interruptible)) => "reserved-capacity",
            (_, Some(Kind::Ordinary) | None) => "on-demand",
        };
        let interruptible = recipe.reservation_kind.filter(|&kind| kind == Kind::Interruptible);
        let mut request = CreateFleet {
            fleet_type: "instant".into(),
            context: recipe.class.spec.context.clone(),
            total_target_capacity: 1,
            default_target_capacity_type: target.into(),
            spot_allocation_strategy: (target == "spot").then(|| "price-capacity-optimized".into()),
            on_demand_allocation_strategy: (target == "on-demand").then(|| "lowest-price".into()),
            reservation_types: interruptible
                .and_then(Kind::market_type)
                .into_iter()
                .map(Into::into)
                .collect(),
            tag_specifications: ["instance", "volume", "fleet"]
                .map(|kind| specification(kind, &recipe.tags))
                .into(),
            ..Default::default()
        };
        // Where the user data does not depend on the type, variations come to the same template.
        let mut configs = BTreeMap::<String, (CreateLaunchTemplate, Vec<FleetOverride>)>::new();
        for (variation, overrides) in overrides {
            let template = recipe.template(variation)?;
            configs
                .entry(template.launch_template_name.clone())
                .or_insert((template, Vec::new()))
                .1
                .extend(overrides);
        }
        let mut templates = Vec::new();
        for (name, (template, overrides)) in configs {
            let launch_template_specification = LaunchTemplateSpecification {
                launch_template_name: Some(name),
                launch_template_id: None,
                version: Some("$Latest".into()),
            };
            request
                .launch_template_configs
                .push(FleetLaunchTemplateConfig { launch_template_specification, overrides });
            templates.push(template);
        }
        let Recipe { capacity_type, reservation_kind, .. } = *recipe;
        Ok(Self {
            templates,
            request,
            capacity_type,
            reservation_kind,
            placement: recipe.placement.clone(),
            reservations,
        })
    }

    /// Has EC2 go by the overrides' priorities, which are kerf's prices, instead of by its own prices.
    pub fn prioritize(&mut self) {
        let CreateFleet { spot_allocation_strategy: spot, on_demand_allocation_strategy: on_demand, .. } =
            &mut self.request;
        *spot = spot.as_ref().map(|_| "capacity-optimized-prioritized".into());
        *on_demand = on_demand.as_ref().map(|_| "prioritized".into());
    }

    /// Names the claim on the instance from its first moment, so that it can always be found, and notes the
    /// class's hash there, which may have changed by then.
    pub fn for_claim(mut self, claim_name: &str, class_hash: &str, client_token: String) -> Self {
        self.request.client_token = Some(client_token);
        self.tagged(claim_name, class_hash)
    }

    /// With the same tag keys as a launch, since a policy may allow only some.
    pub fn for_dry_run(self) -> Self {
        self.tagged("", "")
    }

    fn tagged(mut self, claim_name: &str, class_hash: &str) -> Self {
        for specification in &mut self.request.tag_specifications {
            if specification.resource_type == "instance" {
                specification.tags.extend(crate::claim_tags(claim_name, class_hash));
            }
        }
        self
    }

    pub fn overrides(&self) -> impl Iterator<Item = &FleetOverride> {
        self.request.launch_template_configs.iter().flat_map(|config| &config.overrides)
    }

    /// The overrides that EC2 may mean by one in its answer, where it leaves fields out.
    pub fn meant_by(&self, echo: &FleetOverride) -> impl Iterator<Item = &FleetOverride> {
        let agrees = |echoed: &Option<String>, sent: &Option<String>| echoed.is_none() || echoed == sent;
        self.overrides().filter(move |sent| {
            agrees(&echo.instance_type, &sent.instance_type)
                && agrees(&echo.subnet_id, &sent.subnet_id)
                && agrees(&echo.availability_zone, &sent.availability_zone)
        })
    }

    /// The override that these instances came from, if EC2's answer leaves no doubt.
    pub fn origin_of(&self, group: &FleetInstances) -> Option<&FleetOverride> {
        let mut echo = group.launch_template_and_overrides.overrides.clone();
        echo.instance_type = Some(group.instance_type.clone());
        let meant: Vec<_> = self.meant_by(&echo).collect();
        meant.first().copied().filter(|_| meant.len() == 1)
    }

    pub fn reservation_of(&self, sent: &FleetOverride) -> Option<&SmolStr> {
        self.reservations.get(&(sent.instance_type.as_ref()?.into(), sent.availability_zone.as_ref()?.into()))
    }
}

#[cfg(test)]
pub(crate) mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::fixtures::{claim, class, instance_types, settings, with_recipe};
    use crate::names::tag;
    use crate::narrow::Demand;

    /// A spot order for m5.large and m6g.xlarge, in two zones.
    pub(crate) fn order(spec: Value) -> Order {
        let class = class(spec);
        let types = instance_types(&class, &[]);
        let demand = Demand::of(&claim(&[], json!({"memory": "3Gi"}))).unwrap();
        let mut candidates = demand.narrow(&types, false).unwrap().candidates;
        candidates.retain(|candidate| candidate.instance_type.name.starts_with('m'));
        let subnets = ["a", "b"].map(|zone| (zone.to_owned(), format!("subnet-{zone}"))).into();
        with_recipe(&settings(), &class, |recipe| {
            Order::new(recipe, &candidates, &[], &subnets, false).unwrap()
        })
    }

    #[test]
    fn types_share_a_template_only_if_they_boot_alike() {
        assert_eq!(order(json!({})).templates.len(), 2);
        assert_eq!(order(json!({"kubelet": {"maxPods": 20}})).templates.len(), 1);
        let custom = order(json!({"amiFamily": "Custom"}));
        assert_eq!((custom.templates.len(), custom.overrides().count()), (1, 4));
    }

    #[test]
    fn all_that_is_created_has_the_tags_that_the_policy_demands() {
        let order = order(json!({"tags": {"team": "a"}})).for_claim("claim-1", "1", "token".into());
        let template = &order.templates[0];
        let all = [
            &order.request.tag_specifications,
            &template.tag_specifications,
            &template.launch_template_data.tag_specifications,
        ];
        let mut tagged = Vec::new();
        for specification in all.into_iter().flatten() {
            let keys =
                ["kubernetes.io/cluster/demo", tag::CLUSTER_NAME, tag::NODE_POOL, tag::NODE_CLASS, "team"];
            assert_eq!(
                keys.map(|key| specification.tags[key].as_str()),
                ["owned", "demo", "pool", "default", "a"]
            );
            assert_eq!(
                specification.tags.contains_key(tag::NODE_CLAIM),
                specification.resource_type == "instance"
            );
            tagged.push(specification.resource_type.as_str());
        }
        assert_eq!(
            tagged,
            ["instance", "volume", "fleet", "launch-template", "network-interface", "spot-instances-request"]
        );
    }
}
