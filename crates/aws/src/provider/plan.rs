//! From a claim and its class to the request that would launch its instance.

use jiff::Timestamp;
use kerf_api::names::{annotation, condition};
use kerf_api::{ConditionStatus, Ec2NodeClass, NodeClaim};
use kerf_engine::{CloudError, LaunchOutcome, PoolOverlays};
use kerf_model::label as core;

use super::landing::Context;
use super::{Provider, lock};
use crate::blueprint::Blueprint;
use crate::calls::{AwsApi, Placement};
use crate::error::cloud_error;
use crate::fleet::Order;
use crate::names::label;
use crate::narrow::{Demand, Shortlist};
use crate::placement::Group;
use crate::template::Recipe;
use crate::{subnets, tags};

#[derive(Debug)]
pub(super) struct Plan {
    pub order: Order,
    pub context: Context,
    /// How many the node and its pods will take from their subnet.
    pub addresses: i64,
}

fn check_ready(class: &Ec2NodeClass) -> Result<(), CloudError> {
    let ready = class.status.conditions.get(condition::READY);
    let reason = match ready.map(|ready| (ready.status, ready.observed_generation == class.generation())) {
        Some((ConditionStatus::True, true)) => return Ok(()),
        None | Some((ConditionStatus::Unknown, _)) => "NodeClassReadinessUnknown",
        Some(_) => "NodeClassNotReady",
    };
    Err(cloud_error(reason, format!("EC2NodeClass {} is not Ready; see its conditions", class.name())))
}

impl<A: AwsApi> Provider<A> {
    /// The request to send, or the outcome if there is nothing to ask for.
    pub(super) async fn plan(
        &self,
        claim: &NodeClaim,
        class: &Ec2NodeClass,
        overlays: &PoolOverlays,
        token: &str,
        now: Timestamp,
    ) -> Result<Result<Plan, LaunchOutcome>, CloudError> {
        let blueprint = Blueprint::of(class, &self.settings)?;
        if class.deleted().is_none() {
            check_ready(class)?;
        }
        let addresses = self.addresses(&blueprint).await?;
        let context = self.context(claim, class, &blueprint, overlays, now).await?;
        let shortlist = match class.deleted() {
            Some(_) => Err(format!("EC2NodeClass {} is being deleted", class.name())),
            None => context.demand.narrow(&context.types, self.settings.min_values_best_effort),
        };
        let Shortlist { capacity_type, reservation_kind, partition, candidates } = match shortlist {
            Ok(shortlist) => shortlist,
            // An earlier process may have launched while there was still something to be had.
            Err(why) => {
                let adopted = self.adopt(claim, &context).await?;
                return Ok(Err(adopted.unwrap_or(LaunchOutcome::InsufficientCapacity(why))));
            }
        };

        let mut labels = claim.labels();
        labels.insert(core::CAPACITY_TYPE.into(), capacity_type.as_str().into());
        let recipe = Recipe {
            cluster: addresses.with(&self.settings),
            class,
            status: &class.status,
            blueprint: &blueprint,
            capacity_type,
            reservation_kind,
            placement: Placement {
                tenancy: context.demand.choices(&context.types).remove(label::TENANCY).map(Into::into),
                group_id: context.group.as_ref().map(|group| group.id.to_string()),
                partition_number: partition,
            },
            enclave: context.demand.wants_enclave(),
            labels,
            taints: claim.spec.taints.iter().chain(&claim.spec.startup_taints).flatten().cloned().collect(),
            tags: tags::launch_tags(
                &self.settings.cluster_name,
                class,
                claim.label(core::NODE_POOL).unwrap_or_default(),
            ),
        };

        let needed = subnets::addresses_needed(&self.settings, class, context.demand.pods());
        let blocks = lock(&self.blocks).active(now);
        let mut subnets = lock(&self.addresses).roomiest(&class.status.subnets, &blocks, now);
        subnets
            .retain(|zone, _| candidates.iter().flat_map(|one| &one.offerings).any(|one| one.zone == *zone));
        if !context.group.as_ref().is_some_and(Group::is_tied_to_a_zone) {
            lock(&self.addresses).prefer_roomy(&mut subnets, needed);
        }
        let market = lock(&self.market).snapshot();
        let mut order =
            Order::new(&recipe, &candidates, &market.types, &subnets, context.demand.wants_efa())?;
        if order.templates.is_empty() {
            let message = "the last usable subnet has just run out of addresses";
            return Err(cloud_error("SubnetResolutionFailed", message));
        }
        // A context is an agreement with AWS, which counts on the variety that minValues asks for.
        if claim.annotation(annotation::MIN_VALUES_RELAXED) == Some("true") {
            order.request.context = None;
        }
        if claim.annotation(annotation::PRICE_OVERLAY_APPLIED).is_some() {
            order.prioritize();
        }
        let order =
            order.for_claim(claim.name(), &context.annotations[annotation::NODE_CLASS_HASH], token.into());
        Ok(Ok(Plan { order, context, addresses: needed }))
    }

    async fn context(
        &self,
        claim: &NodeClaim,
        class: &Ec2NodeClass,
        blueprint: &Blueprint,
        overlays: &PoolOverlays,
        now: Timestamp,
    ) -> Result<Context, CloudError> {
        self.check_types_are_known()?;
        if !self.has_resolved(class) {
            // The status is an earlier process's, and these are not in it.
            futures::join!(
                self.refresh_reservations(class, now),
                self.refresh_group(class, now),
                self.refresh_shifts(now)
            );
        }
        let group = self.group_of(class, now);
        if group.is_none() && class.spec.placement_group_selector.is_some() {
            let message = format!("the placement group of EC2NodeClass {} cannot be found", class.name());
            return Err(cloud_error("PlacementGroupResolutionFailed", message));
        }
        let mut annotations = self.hash_annotations(class);
        annotations.extend(
            class.status.instance_profile.clone().map(|name| (annotation::INSTANCE_PROFILE.into(), name)),
        );
        let types = self.launchable_types(class, blueprint, overlays, now);
        let demand = Demand::of(claim)?;
        let has_efa = demand.wants_efa() || !blueprint.sizing.interfaces.is_empty();
        Ok(Context { demand, has_efa, group, types, annotations })
    }
}
