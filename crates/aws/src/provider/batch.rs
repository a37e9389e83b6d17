//! Serving many requests about instances with one DescribeInstances and one TerminateInstances.
//!
//! What such a call leaves in doubt is left unanswered, and the engine asks again in smaller batches.

use std::collections::{BTreeMap, BTreeSet};

use futures::future::join_all;
use kerf_engine::{CloudAnswer, CloudError, CloudRequest, CloudResponse, InstanceState};

use super::Provider;
use super::instances::{describe_failed, state, subject, termination_failed};
use crate::calls::{AwsApi, DescribeInstances, Filter, Instance, TerminateInstances, all_pages};
use crate::error::is_refusal;

impl<A: AwsApi> Provider<A> {
    pub(super) async fn serve_batch(
        &self,
        requests: &[CloudRequest],
    ) -> Result<Vec<Option<CloudResponse>>, CloudError> {
        let ids: BTreeSet<_> = requests.iter().filter_map(subject).map(|id| id.instance).collect();
        let instances = self.instances_among(ids).await?;
        let instance_of = |request| instances.get(subject(request)?.instance);
        let mut seen = BTreeSet::new();
        let doomed = (requests.iter().filter(|request| matches!(request, CloudRequest::Terminate { .. })))
            .filter_map(instance_of)
            .filter(|instance| state(&instance.state) == InstanceState::Alive)
            .filter(|instance| self.check_ownership(instance).is_ok() && seen.insert(&instance.instance_id));
        let ended = &self.terminate_all(doomed.map(|instance| instance.instance_id.clone()).collect()).await;

        let answers = requests.iter().map(|request| {
            let instance = instance_of(request);
            async move {
                let instance = instance?;
                Some(match (request, state(&instance.state)) {
                    (CloudRequest::Tag(claim), _) => {
                        self.tag_instance(claim, instance).await.map(CloudAnswer::Annotations)
                    }
                    (CloudRequest::Terminate { .. }, InstanceState::Alive) => {
                        match self.check_ownership(instance) {
                            Ok(()) => ended.get(&instance.instance_id)?.clone().map(CloudAnswer::State),
                            Err(foreign) => Err(foreign),
                        }
                    }
                    (_, state) => Ok(CloudAnswer::State(state)),
                })
            }
        });
        Ok(join_all(answers).await)
    }

    /// By id. The ids go in a filter, where an unknown one does not fail the call.
    async fn instances_among(&self, ids: BTreeSet<&str>) -> Result<BTreeMap<String, Instance>, CloudError> {
        if ids.is_empty() {
            return Ok(BTreeMap::new());
        }
        let filters = vec![Filter::new("instance-id", ids)];
        let query = DescribeInstances { filters, max_results: Some(1000), ..Default::default() };
        let listed = all_pages(|next_token| {
            self.api.describe_instances(DescribeInstances { next_token, ..query.clone() })
        });
        let instances = listed.await.map_err(describe_failed)?;
        Ok(instances.into_iter().map(|instance| (instance.instance_id.clone(), instance)).collect())
    }

    /// What became of each instance, where that is known.
    async fn terminate_all(&self, ids: Vec<String>) -> BTreeMap<String, Result<InstanceState, CloudError>> {
        if ids.is_empty() {
            return BTreeMap::new();
        }
        let request = TerminateInstances { instance_ids: ids.clone() };
        match self.api.terminate_instances(request).await {
            Ok(changes) => changes
                .into_iter()
                .map(|change| (change.instance_id, Ok(state(&change.current_state))))
                .collect(),
            // One instance that is protected, forbidden or unknown has the whole call refused.
            Err(error) if ids.len() > 1 && is_refusal(&error) && !error.is(CloudError::THROTTLED) => {
                BTreeMap::new()
            }
            Err(error) => {
                let error = termination_failed(error);
                ids.into_iter().map(|id| (id, Err(error.clone()))).collect()
            }
        }
    }
}
