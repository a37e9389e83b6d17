//! Trying a class's launch without launching, so that a missing right shows on the class and not
//! on every claim.

use jiff::Timestamp;
use kerf_api::{Ec2NodeClass, Ec2NodeClassStatus};
use kerf_engine::CloudError;
use kerf_model::{CapacityType, InstanceTypes, Labels, Requirement, Requirements, Resources, label};

use super::cluster::UNKNOWABLE;
use super::templates::NOT_FOUND;
use super::{Provider, lock, unless};
use crate::blueprint::Blueprint;
use crate::calls::{AwsApi, AwsError, AwsResult, CreateFleet, Placement, RunInstances};
use crate::error::{call_failed, cloud_error, is_denial};
use crate::fleet::Order;
use crate::narrow::{Candidate, Demand};
use crate::tags::{self, specification};
use crate::template::Recipe;

#[derive(Clone, Debug)]
pub(super) enum Verdict {
    Valid,
    Invalid(CloudError),
}

/// Only a denial is a verdict. Throttling, an outage or a profile that EC2 cannot see yet is not.
fn judge(reason: &str, action: &str, error: &AwsError) -> Result<Verdict, CloudError> {
    match is_denial(error) {
        true => Ok(Verdict::Invalid(call_failed(reason, action, error))),
        false => Err(call_failed("ValidationInconclusive", action, error)),
    }
}

fn dry_run<T>(answer: AwsResult<T>) -> AwsResult<()> {
    unless(&["DryRunOperation"], answer).map(drop)
}

/// The types that Karpenter falls back to, which policies that list types have had to allow;
/// failing those, the cheapest that suits the class, or one that lacks only a price.
fn sample(types: &InstanceTypes) -> Option<Candidate<'_>> {
    let unpriced = || {
        types.unpriced.iter().find_map(|(name, indexes)| {
            let instance_type = types.get(name)?;
            let mut offerings = indexes.iter().map(|&index| &instance_type.offerings[index]);
            let offering = offerings.find(|offering| offering.capacity_type == CapacityType::OnDemand)?;
            Some(Candidate { instance_type, offerings: vec![offering] })
        })
    };
    [Some("m5.large"), Some("m6g.large"), None]
        .into_iter()
        .find_map(|name| {
            let on_demand = (label::CAPACITY_TYPE, Requirement::one_of([CapacityType::OnDemand.as_str()]));
            let named = name.map(|name| (label::INSTANCE_TYPE, Requirement::one_of([name])));
            let requirements: Requirements = named.into_iter().chain([on_demand]).collect();
            Demand::new(&requirements, Resources::default())
                .narrow(types, false)
                .ok()?
                .candidates
                .into_iter()
                .next()
        })
        .or_else(unpriced)
}

impl<A: AwsApi> Provider<A> {
    /// An error is no verdict.
    pub(super) async fn validate(
        &self,
        class: &Ec2NodeClass,
        status: &Ec2NodeClassStatus,
        blueprint: &Blueprint,
        types: &InstanceTypes,
        now: Timestamp,
    ) -> Result<Verdict, CloudError> {
        self.check_types_are_known()?;
        let addresses = match self.addresses(blueprint).await {
            Err(error) if error.reason == UNKNOWABLE => return Ok(Verdict::Invalid(error)),
            found => found?,
        };
        if self.settings.disable_dry_run {
            return Ok(Verdict::Valid);
        }
        let candidate = sample(types).ok_or_else(|| {
            cloud_error(
                "ValidationInconclusive",
                "no instance type that suits the class is available on demand in its zones",
            )
        })?;
        let recipe = Recipe {
            cluster: addresses.with(&self.settings),
            class,
            status,
            blueprint,
            capacity_type: CapacityType::OnDemand,
            reservation_kind: None,
            placement: Placement {
                tenancy: Some("default".into()),
                group_id: self.group_of(class, now).map(|group| group.id.into()),
                partition_number: None,
            },
            enclave: false,
            labels: Labels::new(),
            taints: Vec::new(),
            tags: tags::launch_tags(&self.settings.cluster_name, class, ""),
        };
        let subnets = lock(&self.addresses).roomiest(&status.subnets, &Default::default(), now);
        let market = lock(&self.market).snapshot();
        match Order::new(&recipe, &[candidate], &market.types, &subnets, false) {
            Ok(order) => self.rehearse(&recipe, &order.for_dry_run(), now).await,
            Err(error) => Ok(Verdict::Invalid(error)),
        }
    }

    async fn rehearse(
        &self,
        recipe: &Recipe<'_>,
        order: &Order,
        now: Timestamp,
    ) -> Result<Verdict, CloudError> {
        // A real template, since the dry runs must name one.
        let lease = match self.ensure_templates(&order.templates, now).await {
            Ok(lease) => lease,
            Err(error) => {
                return judge("CreateLaunchTemplateAuthCheckFailed", "ec2:CreateLaunchTemplate", &error);
            }
        };
        let fleet = self.api.create_fleet(CreateFleet { dry_run: true, ..order.request.clone() }).await;
        if let Err(error) = dry_run(fleet) {
            if NOT_FOUND.iter().any(|code| error.is(code)) {
                lease.doubt().await;
            }
            return judge("CreateFleetAuthCheckFailed", "ec2:CreateFleet", &error);
        }

        // A fleet's dry run does not check the launches that the fleet would make. A policy may allow
        // those in some subnets only, and one is enough.
        let mut failure = None;
        for request in trial_launches(recipe, order) {
            match dry_run(self.api.run_instances(request).await) {
                Ok(()) => return Ok(Verdict::Valid),
                // The other subnets would only empty the account's bucket further.
                Err(error) if error.is(CloudError::THROTTLED) => {
                    failure = Some(error);
                    break;
                }
                // A subnet that gave no verdict may yet be the one that is allowed.
                Err(error) => failure = failure.filter(|earlier| !is_denial(earlier)).or(Some(error)),
            }
        }
        failure.map_or(Ok(Verdict::Valid), |error| {
            judge("RunInstancesAuthCheckFailed", "ec2:RunInstances (with iam:PassRole)", &error)
        })
    }
}

/// One dry run for each subnet of a zone in which the order would launch, with the tags that its fleet
/// would pass on.
fn trial_launches(recipe: &Recipe, order: &Order) -> Vec<RunInstances> {
    let mut tag_specifications = order.request.tag_specifications.clone();
    tag_specifications.retain(|tagged| tagged.resource_type != "fleet");
    tag_specifications.push(specification("network-interface", &recipe.tags));
    let mut requests = Vec::new();
    for config in &order.request.launch_template_configs {
        for subnet in &recipe.status.subnets {
            let in_zone = config
                .overrides
                .iter()
                .find(|choice| choice.availability_zone.as_ref() == Some(&subnet.zone));
            let Some(choice) = in_zone else { continue };
            let mut network_interfaces = recipe.interfaces(0);
            network_interfaces.iter_mut().for_each(|interface| interface.subnet_id = Some(subnet.id.clone()));
            requests.push(RunInstances {
                launch_template: config.launch_template_specification.clone(),
                instance_type: choice.instance_type.clone(),
                min_count: 1,
                max_count: 1,
                network_interfaces,
                tag_specifications: tag_specifications.clone(),
                dry_run: true,
            });
        }
    }
    requests
}
