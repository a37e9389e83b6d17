//! Finding, tagging and terminating instances.

use std::collections::BTreeMap;

use kerf_api::NodeClaim;
use kerf_api::names::annotation;
use kerf_engine::{CloudError, CloudRequest, Instance, InstanceState};
use kerf_model::SmolStr;

use super::{Provider, unless};
use crate::calls::{
    self, AwsApi, AwsError, CreateTags, DescribeInstances, Filter, Tags, TerminateInstances, all_pages,
};
use crate::error::{call_failed, cloud_error};
use crate::names::tag;
use crate::selectors::given;
use crate::{ProviderId, standard, tags};

const NOT_FOUND: &[&str] = &["InvalidInstanceID.NotFound"];
const TAGGING_FAILED: &str = "TaggingFailed";
/// The annotations of a claim whose instance has its tags.
const TAGGED: [&str; 2] = [annotation::INSTANCE_TAGGED, annotation::CLUSTER_NAME_TAGGED];

pub(super) fn provider_id(zone: &str, instance_id: &str) -> SmolStr {
    ProviderId { zone, instance: instance_id }.to_string().into()
}

fn instance_id(provider_id: &str) -> Result<&str, CloudError> {
    ProviderId::parse(provider_id).map(|id| id.instance).ok_or_else(|| {
        cloud_error(
            "InvalidProviderID",
            format!("the provider ID {provider_id:?} is not of the form aws:///<zone>/i-<id>"),
        )
    })
}

/// The one instance that a request is about.
pub(super) fn subject(request: &CloudRequest) -> Option<ProviderId<'_>> {
    match request {
        CloudRequest::Describe { provider_id } | CloudRequest::Terminate { provider_id } => {
            ProviderId::parse(provider_id)
        }
        CloudRequest::Tag(claim) => ProviderId::parse(claim.provider_id()?),
        _ => None,
    }
}

pub(super) fn state(name: &str) -> InstanceState {
    match name {
        "shutting-down" => InstanceState::Terminating,
        "terminated" => InstanceState::Terminated,
        _ => InstanceState::Alive,
    }
}

fn failed(reason: &str, action: &str, error: &AwsError) -> CloudError {
    call_failed(if error.is(CloudError::THROTTLED) { CloudError::THROTTLED } else { reason }, action, error)
}

pub(super) fn describe_failed(error: AwsError) -> CloudError {
    failed("InstanceLookupFailed", "ec2:DescribeInstances", &error)
}

pub(super) fn termination_failed(error: AwsError) -> CloudError {
    failed("TerminationFailed", "ec2:TerminateInstances", &error)
}

impl<A: AwsApi> Provider<A> {
    pub(super) async fn list_instances(&self) -> Result<Vec<Instance>, CloudError> {
        Ok(self.summaries(self.cluster_instances(None).await?).await)
    }

    pub(super) async fn find_instances(&self, claim: &NodeClaim) -> Result<Vec<Instance>, CloudError> {
        Ok(self.summaries(self.cluster_instances(Some(claim.name())).await?).await)
    }

    async fn summaries(&self, instances: Vec<calls::Instance>) -> Vec<Instance> {
        let block_ends = self.block_ends(&instances).await;
        let summary = |instance: &calls::Instance| Instance {
            provider_id: provider_id(&instance.availability_zone, &instance.instance_id),
            state: state(&instance.state),
            launched_at: instance.launch_time,
            claim: instance.tags.get(tag::NODE_CLAIM).map(Into::into),
            traits: standard::traits(instance, self.reservation_of(instance).map(|(id, _)| id)),
            tenure: self.tenure(instance, &block_ends),
            notice: crate::notices::of_state(&instance.state)
                .filter(|_| state(&instance.state) == InstanceState::Alive),
        };
        instances.iter().map(summary).collect()
    }

    /// Those that are not terminated, of all claims or of one, oldest first.
    pub(super) async fn cluster_instances(
        &self,
        claim_name: Option<&str>,
    ) -> Result<Vec<calls::Instance>, CloudError> {
        let cluster_name = &self.settings.cluster_name;
        let mut filters = vec![
            tags::filter(tag::CLUSTER_NAME, cluster_name),
            Filter::new("tag-key", [tag::NODE_POOL]),
            Filter::new(
                "instance-state-name",
                ["pending", "running", "stopping", "stopped", "shutting-down"],
            ),
        ];
        filters.extend(claim_name.map(|name| tags::filter(tag::NODE_CLAIM, name)));
        let query = DescribeInstances { filters, max_results: Some(1000), ..Default::default() };
        let listed = all_pages(|next_token| {
            self.api.describe_instances(DescribeInstances { next_token, ..query.clone() })
        });
        let mut instances = listed.await.map_err(describe_failed)?;
        // These may be terminated on the strength of this list, so the filters are not taken on trust.
        instances.retain(|instance| {
            tags::is_launched_for(cluster_name, &instance.tags)
                && instance.tags.contains_key(tag::NODE_CLASS)
                && claim_name.is_none_or(|name| {
                    instance.tags.get(tag::NODE_CLAIM).is_some_and(|tagged| tagged == name)
                })
        });
        instances.sort_by(|a, b| (a.launch_time, &a.instance_id).cmp(&(b.launch_time, &b.instance_id)));
        Ok(instances)
    }

    pub(super) async fn instance(&self, id: &str) -> Result<Option<calls::Instance>, CloudError> {
        let query = DescribeInstances { instance_ids: vec![id.into()], ..Default::default() };
        let listed = all_pages(|next_token| {
            self.api.describe_instances(DescribeInstances { next_token, ..query.clone() })
        });
        let instances = unless(NOT_FOUND, listed.await).map_err(describe_failed)?;
        Ok(instances.into_iter().flatten().find(|instance| instance.instance_id == id))
    }

    pub(super) async fn instance_state(&self, provider_id: &str) -> Result<InstanceState, CloudError> {
        let instance = self.instance(instance_id(provider_id)?).await?;
        Ok(instance.map_or(InstanceState::NotFound, |instance| state(&instance.state)))
    }

    pub(super) async fn terminate(&self, provider_id: &str) -> Result<InstanceState, CloudError> {
        let id = instance_id(provider_id)?;
        let Some(instance) = self.instance(id).await? else { return Ok(InstanceState::NotFound) };
        if state(&instance.state) != InstanceState::Alive {
            return Ok(state(&instance.state));
        }
        self.check_ownership(&instance)?;
        let answer = self.api.terminate_instances(TerminateInstances { instance_ids: vec![id.into()] }).await;
        // The instance was alive a moment ago, so "not found" here is lag, and a failure like any other.
        let changes = answer.map_err(termination_failed)?;
        let change = changes.iter().find(|change| change.instance_id == id);
        Ok(change.map_or(InstanceState::Alive, |change| state(&change.current_state)))
    }

    /// Karpenter's IAM policy enforces the same, but kerf may be run with broader rights.
    pub(super) fn check_ownership(&self, instance: &calls::Instance) -> Result<(), CloudError> {
        let cluster_name = &self.settings.cluster_name;
        if tags::is_launched_for(cluster_name, &instance.tags) {
            return Ok(());
        }
        let message = format!(
            "instance {} lacks the tags {}{cluster_name}=owned and {}, so kerf leaves it alone",
            instance.instance_id,
            tag::CLUSTER_PREFIX,
            tag::NODE_POOL
        );
        Err(cloud_error("ForeignInstance", message))
    }

    pub(super) async fn tag(&self, claim: &NodeClaim) -> Result<BTreeMap<String, String>, CloudError> {
        if TAGGED.iter().all(|key| claim.annotation(key) == Some("true")) {
            return Ok(tagged());
        }
        let id = instance_id(claim.provider_id().ok_or_else(|| has_no_node(claim))?)?;
        let unseen = || cloud_error(TAGGING_FAILED, format!("EC2 does not show instance {id}"));
        self.tag_instance(claim, &self.instance(id).await?.ok_or_else(unseen)?).await
    }

    pub(super) async fn tag_instance(
        &self,
        claim: &NodeClaim,
        instance: &calls::Instance,
    ) -> Result<BTreeMap<String, String>, CloudError> {
        let node_name = given(&claim.status.node_name).ok_or_else(|| has_no_node(claim))?;
        self.check_ownership(instance)?;

        // The only keys that the IAM policy allows after launch. A Name from spec.tags is kept.
        let wanted = [
            (tag::NAME, node_name),
            (tag::NODE_CLAIM, claim.name()),
            (tag::CLUSTER_NAME, &self.settings.cluster_name),
        ];
        let missing = wanted.into_iter().filter(|(key, _)| !instance.tags.contains_key(*key));
        let tags: Tags = missing.map(|(key, value)| (key.into(), value.into())).collect();
        if !tags.is_empty() {
            let request = CreateTags { resources: vec![instance.instance_id.clone()], tags };
            let answer = self.api.create_tags(request).await;
            answer.map_err(|error| failed(TAGGING_FAILED, "ec2:CreateTags", &error))?;
        }
        Ok(tagged())
    }
}

fn tagged() -> BTreeMap<String, String> {
    TAGGED.map(|key| (key.to_owned(), "true".to_owned())).into()
}

fn has_no_node(claim: &NodeClaim) -> CloudError {
    cloud_error(TAGGING_FAILED, format!("NodeClaim {} has no Node yet", claim.name()))
}
