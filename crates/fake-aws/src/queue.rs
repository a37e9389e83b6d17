//! A standard SQS queue, set up as Karpenter's interruption queue is.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

use jiff::{SignedDuration, Timestamp};
use kerf_aws::calls::{
    AwsError, AwsResult, DeleteMessage, GetQueueUrl, Message, QUEUE_NOT_FOUND, ReceiveMessage,
};

use crate::account::{after, refusal};
use crate::{ACCOUNT_ID, Account, REGION};

const RETENTION: SignedDuration = SignedDuration::from_secs(300);

#[derive(Default)]
pub struct Queue {
    /// By their number, which counts from 1.
    messages: BTreeMap<u64, Entry>,
    /// Each message's `visible_at` and number.
    by_visibility: BTreeSet<(Timestamp, u64)>,
    sent: u64,
    expired: u64,
}

struct Entry {
    body: String,
    sent_at: Timestamp,
    deliveries: u32,
    visible_at: Timestamp,
}

impl Queue {
    /// Returns the message's id.
    pub fn send(&mut self, body: String, now: Timestamp) -> String {
        self.expire(now);
        self.sent += 1;
        self.messages.insert(self.sent, Entry { body, sent_at: now, deliveries: 0, visible_at: now });
        self.by_visibility.insert((now, self.sent));
        message_id(self.sent)
    }

    /// The messages that wait, or were delivered and not yet deleted.
    pub fn len(&self) -> usize {
        self.messages.len()
    }

    pub fn is_empty(&self) -> bool {
        self.messages.is_empty()
    }

    /// How many messages were lost because nobody deleted them within five minutes.
    pub fn expired(&self) -> u64 {
        self.expired
    }

    /// When a long poll would end. A time in the past means at once.
    pub fn next_visible(&self) -> Option<Timestamp> {
        self.by_visibility.first().map(|&(at, _)| at)
    }

    fn expire(&mut self, now: Timestamp) {
        while let Some(oldest) = self.messages.first_entry()
            && after(oldest.get().sent_at, RETENTION) <= now
        {
            let (number, entry) = oldest.remove_entry();
            self.by_visibility.remove(&(entry.visible_at, number));
            self.expired += 1;
        }
    }

    /// Delivers the oldest messages. They come again after `visibility` unless they are deleted.
    fn receive(&mut self, most: usize, visibility: SignedDuration, now: Timestamp) -> Vec<Message> {
        self.expire(now);
        let visible = self.messages.iter_mut().filter(|(_, entry)| entry.visible_at <= now);
        let deliver = |(number, entry): (&u64, &mut Entry)| {
            entry.deliveries += 1;
            self.by_visibility.remove(&(entry.visible_at, *number));
            entry.visible_at = after(now, visibility);
            self.by_visibility.insert((entry.visible_at, *number));
            Message {
                message_id: message_id(*number),
                receipt_handle: format!("{number}/{}", entry.deliveries),
                body: entry.body.clone(),
                sent_at: Some(entry.sent_at),
            }
        };
        visible.take(most).map(deliver).collect()
    }

    /// `None` if this is no receipt handle at all. One from an earlier delivery deletes nothing.
    fn delete(&mut self, receipt_handle: &str) -> Option<()> {
        let (number, delivery) = receipt_handle.split_once('/')?;
        let (number, delivery) = (number.parse::<u64>().ok()?, delivery.parse::<u32>().ok()?);
        if self.messages.get(&number).is_some_and(|entry| entry.deliveries == delivery)
            && let Some(entry) = self.messages.remove(&number)
        {
            self.by_visibility.remove(&(entry.visible_at, number));
        }
        Some(())
    }
}

impl Account {
    /// The queue that bears the cluster's name, if that is `name` and the queue has not been deleted.
    pub fn queue(&mut self, name: &str) -> Option<&mut Queue> {
        self.queue.as_mut().filter(|_| name == self.config.cluster_name)
    }

    /// Its messages go with it, and events are lost until it is created again.
    pub fn delete_queue(&mut self) {
        self.queue = None;
    }

    /// Does nothing if the queue exists.
    pub fn create_queue(&mut self) {
        self.queue.get_or_insert_default();
    }

    pub fn get_queue_url(&mut self, request: &GetQueueUrl, _now: Timestamp) -> AwsResult<String> {
        let name = &request.queue_name;
        self.queue(name).ok_or_else(queue_not_found)?;
        Ok(format!("https://sqs.{REGION}.amazonaws.invalid/{ACCOUNT_ID}/{name}"))
    }

    /// Returns the message's id.
    pub fn send_message(&mut self, request: &SendMessage, now: Timestamp) -> AwsResult<String> {
        self.advance(now);
        Ok(self.queue_at(&request.queue_url)?.send(request.body.clone(), now))
    }

    /// Never waits: a long poll is the driver's to repeat.
    pub fn receive_message(&mut self, request: &ReceiveMessage, now: Timestamp) -> AwsResult<Vec<Message>> {
        self.advance(now);
        let most = within(request.max_number_of_messages.unwrap_or(1), 1..=10, "MaxNumberOfMessages")?;
        let visibility = within(request.visibility_timeout.unwrap_or(30), 0..=43_200, "VisibilityTimeout")?;
        within(request.wait_time_seconds.unwrap_or(0), 0..=20, "WaitTimeSeconds")?;
        let visibility = SignedDuration::from_secs(visibility.into());
        Ok(self.queue_at(&request.queue_url)?.receive(most as usize, visibility, now))
    }

    pub fn delete_message(&mut self, request: &DeleteMessage, _now: Timestamp) -> AwsResult<()> {
        let invalid = || AwsError::service(404, "ReceiptHandleIsInvalid", "The receipt handle is not valid.");
        self.queue_at(&request.queue_url)?.delete(&request.receipt_handle).ok_or_else(invalid)
    }

    pub(crate) fn queue_at(&mut self, url: &str) -> AwsResult<&mut Queue> {
        self.queue(queue_name(url)).ok_or_else(queue_not_found)
    }
}

/// A call that no controller makes, but people who try one out do.
pub struct SendMessage {
    pub queue_url: String,
    pub body: String,
}

pub(crate) fn queue_name(url: &str) -> &str {
    url.rsplit('/').next().unwrap_or_default()
}

fn message_id(number: u64) -> String {
    format!("00000000-0000-4000-8000-{number:012x}")
}

fn queue_not_found() -> AwsError {
    refusal(QUEUE_NOT_FOUND, "The specified queue does not exist.")
}

fn within(value: i32, range: RangeInclusive<i32>, name: &str) -> AwsResult<i32> {
    if range.contains(&value) {
        return Ok(value);
    }
    let (least, most) = range.into_inner();
    let message = format!("Value {value} for parameter {name} is invalid. Must be from {least} to {most}.");
    Err(refusal("InvalidParameterValue", message))
}
