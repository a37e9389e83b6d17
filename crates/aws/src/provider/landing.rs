//! Describing the instance that a launch gave.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::SignedDuration;
use kerf_api::NodeClaim;
use kerf_api::names::annotation;
use kerf_engine::{CloudError, InstanceState, LaunchOutcome, Launched};
use kerf_model::{CapacityType, InstanceTypes, label as core};

use super::Provider;
use super::instances::{provider_id, state};
use super::plan::Plan;
use crate::calls::{self, AwsApi, FleetInstances, Placement};
use crate::error::cloud_error;
use crate::names::{label, resource, tag};
use crate::narrow::Demand;
use crate::placement::{self, Group};
use crate::reservations::Kind;

/// How far EC2's clock may be behind the API server's.
const CLOCK_SKEW: SignedDuration = SignedDuration::from_mins(1);

/// What it takes to describe a claim's instance, as things stood when it was ordered.
#[derive(Debug)]
pub(super) struct Context {
    pub demand: Demand,
    /// Whether the instance gets the adapters that its type offers.
    pub has_efa: bool,
    pub group: Option<Group>,
    pub types: Arc<InstanceTypes>,
    pub annotations: BTreeMap<String, String>,
}

/// Where a launch landed.
struct Landing<'a> {
    instance_id: &'a str,
    instance_type: &'a str,
    zone: &'a str,
    image_id: &'a str,
    capacity_type: CapacityType,
    reservation: Option<(&'a str, Kind)>,
    placement: &'a Placement,
}

impl Context {
    fn launched(&self, landing: Landing) -> Result<LaunchOutcome, CloudError> {
        let Landing { instance_id, zone, capacity_type, placement, .. } = landing;
        let instance_type = self.types.get(landing.instance_type).ok_or_else(|| {
            cloud_error(
                "LaunchFailed",
                format!("instance {instance_id} is of the unknown type {}", landing.instance_type),
            )
        })?;
        let mut labels = instance_type.labels.clone();
        labels.extend(self.demand.choices(&self.types));
        labels.extend(core::from_pairs([(core::ZONE, zone), (core::CAPACITY_TYPE, capacity_type.as_str())]));
        let in_zone = instance_type.offerings.iter().find(|offering| offering.zone == zone);
        let zone_id = in_zone.and_then(|offering| offering.labels.get(label::ZONE_ID));
        labels.extend(zone_id.map(|id| (label::ZONE_ID.into(), id.clone())));
        labels.extend(landing.reservation.into_iter().flat_map(|(id, kind)| kind.labels(id)));
        if let Some(id) = placement.group_id.as_deref().or(self.group.as_ref().map(|group| group.id.as_str()))
        {
            labels.extend(placement::labels(id, placement.partition_number));
        }
        let (mut capacity, mut allocatable) =
            (instance_type.capacity.clone(), instance_type.allocatable.clone());
        if !self.has_efa {
            capacity.set(resource::EFA, 0);
            allocatable.set(resource::EFA, 0);
        }
        Ok(LaunchOutcome::Launched(Box::new(Launched {
            provider_id: provider_id(zone, instance_id),
            image_id: landing.image_id.into(),
            capacity,
            allocatable,
            labels,
            annotations: self.annotations.clone(),
        })))
    }

    fn lacks_partition(&self, placement: &Placement) -> bool {
        self.group.as_ref().is_some_and(Group::has_partitions) && placement.partition_number.is_none()
    }
}

impl<A: AwsApi> Provider<A> {
    fn landing_of<'a>(&self, instance: &'a calls::Instance) -> Landing<'a> {
        let is_spot = instance.spot_instance_request_id.is_some()
            || instance.instance_lifecycle.as_deref() == Some("spot");
        let reservation = self.reservation_of(instance);
        Landing {
            instance_id: &instance.instance_id,
            instance_type: &instance.instance_type,
            zone: &instance.availability_zone,
            image_id: &instance.image_id,
            capacity_type: match reservation {
                Some(_) => CapacityType::Reserved,
                None if is_spot => CapacityType::Spot,
                None => CapacityType::OnDemand,
            },
            reservation,
            placement: &instance.placement,
        }
    }

    /// From the fleet's answer where that says enough, since DescribeInstances lags behind it. It does
    /// not say which partition EC2 chose, and pods that spread over partitions must know from the start.
    pub(super) async fn describe_launch(
        &self,
        Plan { order, context, .. }: &Plan,
        group: &FleetInstances,
    ) -> Result<LaunchOutcome, CloudError> {
        let instance_id = &group.instance_ids[0];
        if let Some(sent) = order.origin_of(group).filter(|_| !context.lacks_partition(&order.placement))
            && let (Some(zone), Some(image_id)) = (&sent.availability_zone, &sent.image_id)
        {
            return context.launched(Landing {
                instance_id,
                instance_type: &group.instance_type,
                zone,
                image_id,
                capacity_type: order.capacity_type,
                reservation: order.reservation_of(sent).map(|id| id.as_str()).zip(order.reservation_kind),
                placement: &order.placement,
            });
        }
        let instance = self.instance(instance_id).await?;
        let unseen = || {
            cloud_error("PlacementPending", format!("EC2 launched {instance_id} but does not say where yet"))
        };
        let placed = instance.filter(|instance| !context.lacks_partition(&instance.placement));
        context.launched(self.landing_of(&placed.ok_or_else(unseen)?))
    }

    /// The instance that an earlier request launched for this claim, if one can be seen.
    pub(super) async fn adopt(
        &self,
        claim: &NodeClaim,
        context: &Context,
    ) -> Result<Option<LaunchOutcome>, CloudError> {
        let instances = self.cluster_instances(Some(claim.name())).await?;
        // An older one belongs to an earlier claim of the same name.
        let own = instances.iter().find(|instance| {
            state(&instance.state) == InstanceState::Alive
                && claim.created().duration_since(instance.launch_time) <= CLOCK_SKEW
        });
        let Some(instance) = own else { return Ok(None) };
        let mut outcome = context.launched(self.landing_of(instance))?;
        // The class may have changed since that request, and the claim must then drift.
        if let LaunchOutcome::Launched(launched) = &mut outcome {
            let hash = instance.tags.get(tag::NODE_CLASS_HASH).map(String::as_str);
            let profile = instance.iam_instance_profile_arn.as_deref().and_then(|arn| arn.rsplit('/').next());
            for (key, value) in [(annotation::NODE_CLASS_HASH, hash), (annotation::INSTANCE_PROFILE, profile)]
            {
                launched.annotations.extend(value.map(|value| (key.to_owned(), value.to_owned())));
            }
        }
        Ok(Some(outcome))
    }
}
