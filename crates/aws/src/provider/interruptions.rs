//! The interruption queue and the status checks.

use std::collections::BTreeMap;

use jiff::Timestamp;
use kerf_api::NodeClaim;
use kerf_engine::{CloudError, Message, Notice};
use kerf_model::{CapacityType, label};

use super::{Provider, lock};
use crate::blocks::Block;
use crate::calls::{
    AwsApi, AwsError, DeleteMessage, DescribeInstanceStatus, Filter, GetQueueUrl, QUEUE_NOT_FOUND,
    ReceiveMessage, all_pages,
};
use crate::error::{call_failed, cloud_error, is_denial};
use crate::{names, notices, risk};

/// Both are Karpenter's. The second is how long a crash can delay a warning.
const WAIT_SECONDS: i32 = 20;
const VISIBILITY_SECONDS: i32 = 20;

#[derive(Debug, Default)]
pub(super) struct Memory {
    /// By the queue's name.
    urls: BTreeMap<String, String>,
    /// By instance: since when it has been listed as impaired.
    impaired_since: BTreeMap<String, Timestamp>,
}

impl<A: AwsApi> Provider<A> {
    pub(super) async fn receive(&self, queue: &str, now: Timestamp) -> Result<Vec<Message>, CloudError> {
        let request = ReceiveMessage {
            queue_url: self.queue_url(queue).await?,
            max_number_of_messages: Some(10),
            visibility_timeout: Some(VISIBILITY_SECONDS),
            wait_time_seconds: Some(WAIT_SECONDS),
        };
        let received = self.api.receive_message(request).await;
        let messages = received.map_err(|error| self.queue_failed(queue, "sqs:ReceiveMessage", &error))?;
        let read = messages.into_iter().map(|message| Message {
            content: notices::read_message(&message.body, message.sent_at.unwrap_or(now)),
            id: message.message_id.into(),
            receipt: message.receipt_handle.into(),
        });
        Ok(read.collect())
    }

    pub(super) async fn acknowledge(&self, queue: &str, receipt: &str) -> Result<(), CloudError> {
        let request =
            DeleteMessage { queue_url: self.queue_url(queue).await?, receipt_handle: receipt.into() };
        self.api
            .delete_message(request)
            .await
            .map_err(|error| self.queue_failed(queue, "sqs:DeleteMessage", &error))
    }

    async fn queue_url(&self, queue: &str) -> Result<String, CloudError> {
        if let Some(url) = lock(&self.interruptions).urls.get(queue) {
            return Ok(url.clone());
        }
        let answer = self.api.get_queue_url(GetQueueUrl { queue_name: queue.into() }).await;
        let url = answer.map_err(|error| self.queue_failed(queue, "sqs:GetQueueUrl", &error))?;
        lock(&self.interruptions).urls.insert(queue.into(), url.clone());
        Ok(url)
    }

    fn queue_failed(&self, queue: &str, action: &str, error: &AwsError) -> CloudError {
        if !error.is(QUEUE_NOT_FOUND) && !error.is("QueueDoesNotExist") {
            let reason = if is_denial(error) { "InterruptionQueueDenied" } else { "InterruptionQueueFailed" };
            return call_failed(reason, action, error);
        }
        // SQS gives the same answer to a caller who may not see the queue.
        let message = format!(
            "interruptions go unnoticed, for SQS finds no queue {queue:?} in {}; create it, set \
             --interruption-queue to its name and not its URL or ARN, and check that the IAM policy of \
             kerf's role allows {action} on it",
            self.settings.region
        );
        cloud_error("InterruptionQueueNotFound", message)
    }

    /// No filter selects by tag, so these are of the whole account in the region.
    pub(super) async fn check_health(&self, now: Timestamp) -> Result<Vec<Notice>, CloudError> {
        let mut statuses = BTreeMap::new();
        // Filters of different names must all match, so each takes a query of its own.
        for filter in [
            Filter::new("instance-status.status", ["impaired"]),
            Filter::new("system-status.status", ["impaired"]),
            Filter::new("event.code", notices::EVENT_CODES),
        ] {
            let query = DescribeInstanceStatus { filters: vec![filter], ..Default::default() };
            let listed = all_pages(|next_token| {
                self.api.describe_instance_status(DescribeInstanceStatus { next_token, ..query.clone() })
            });
            let listed = listed.await.map_err(|error| {
                let reason = if is_denial(&error) { "StatusChecksDenied" } else { "StatusChecksFailed" };
                call_failed(reason, "ec2:DescribeInstanceStatus", &error)
            })?;
            statuses.extend(listed.into_iter().map(|status| (status.instance_id.clone(), status)));
        }
        let mut memory = lock(&self.interruptions);
        let (known, mut found) = (std::mem::take(&mut memory.impaired_since), Vec::new());
        for (id, status) in statuses {
            let first_seen = known.get(&id).copied().unwrap_or(now);
            found.extend(notices::read_status(&status, first_seen, now));
            if [&status.instance_status, &status.system_status].iter().any(|check| check.status == "impaired")
            {
                memory.impaired_since.insert(id, first_seen);
            }
        }
        Ok(found)
    }

    pub(super) fn avoid(&self, claim: &NodeClaim, now: Timestamp) {
        if let Some(id) = claim.label(names::label::RESERVATION_ID) {
            lock(&self.rooms).exhaust(id);
        }
        let capacity_type = CapacityType::Spot;
        if claim.label(label::CAPACITY_TYPE) == Some(capacity_type.as_str())
            && let (Some(instance_type), Some(zone)) =
                (claim.label(label::INSTANCE_TYPE), claim.label(label::ZONE))
        {
            let pool =
                Block::Offering { instance_type: instance_type.into(), zone: zone.into(), capacity_type };
            lock(&self.blocks).add([pool.clone()], now);
            lock(&self.incidents).note([pool], risk::INTERRUPTION_PERCENT, now);
        }
    }
}
