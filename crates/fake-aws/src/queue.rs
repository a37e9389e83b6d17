//! A standard SQS queue, set up as Karpenter's interruption queue is.

use jiff::{SignedDuration, Timestamp};

use crate::account::after;

const RETENTION: SignedDuration = SignedDuration::from_secs(300);

#[derive(Default)]
pub struct Queue {
    messages: Vec<Message>,
    sent: u64,
}

#[derive(Clone, Debug)]
pub struct Message {
    pub id: String,
    pub body: String,
    pub sent_at: Timestamp,
    pub receive_count: u32,
    visible_at: Timestamp,
}

impl Message {
    /// Differs at each delivery.
    pub fn receipt_handle(&self) -> String {
        format!("{}/{}", self.id, self.receive_count)
    }
}

impl Queue {
    /// Returns the message's id.
    pub fn send(&mut self, body: String, now: Timestamp) -> String {
        self.sent += 1;
        let id = format!("00000000-0000-4000-8000-{:012x}", self.sent);
        self.messages.push(Message { id: id.clone(), body, sent_at: now, receive_count: 0, visible_at: now });
        id
    }

    /// Delivers the oldest messages. They come again after `visibility` unless they are deleted.
    pub fn receive(&mut self, most: usize, visibility: SignedDuration, now: Timestamp) -> Vec<Message> {
        self.messages.retain(|message| now < after(message.sent_at, RETENTION));
        let visible = self.messages.iter_mut().filter(|message| message.visible_at <= now);
        let deliver = |message: &mut Message| {
            message.receive_count += 1;
            message.visible_at = after(now, visibility);
            message.clone()
        };
        visible.take(most).map(deliver).collect()
    }

    /// Returns whether this is a receipt handle at all. One from an earlier delivery deletes nothing.
    pub fn delete(&mut self, receipt_handle: &str) -> bool {
        self.messages.retain(|message| message.receipt_handle() != receipt_handle);
        receipt_handle.split_once('/').is_some_and(|(_, count)| count.parse::<u32>().is_ok())
    }
}
