//! SQS, in its JSON protocol.

use std::ops::RangeInclusive;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use kerf_aws::calls::{AwsError, AwsResult};
use kerf_fake_aws::{ACCOUNT_ID, Message, Queue};
use serde::Deserialize;
use serde_json::{Value, json};

use super::from_json;
use crate::server::Server;

pub const ACTIONS: [&str; 4] = ["GetQueueUrl", "SendMessage", "ReceiveMessage", "DeleteMessage"];
/// How often a long poll looks at the queue.
const POLL_PERIOD: Duration = Duration::from_millis(50);

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Input {
    queue_name: Option<String>,
    queue_url: Option<String>,
    message_body: Option<String>,
    receipt_handle: Option<String>,
    max_number_of_messages: Option<i64>,
    visibility_timeout: Option<i64>,
    wait_time_seconds: Option<i64>,
}

pub async fn carry_out(server: &Server, action: &str, body: &[u8]) -> AwsResult<Value> {
    let input: Input = from_json(body)?;
    if action == "GetQueueUrl" {
        let name = required(&input.queue_name, "QueueName")?;
        return with_queue(
            server,
            name,
            |_| json!({"QueueUrl": format!("{}/{ACCOUNT_ID}/{name}", server.url)}),
        );
    }
    let name = required(&input.queue_url, "QueueUrl")?.rsplit('/').next().unwrap_or_default();
    match action {
        "SendMessage" => {
            let body = required(&input.message_body, "MessageBody")?;
            let id = with_queue(server, name, |queue| queue.send(body.into(), Timestamp::now()))?;
            Ok(json!({"MessageId": id, "MD5OfMessageBody": checksum(body)}))
        }
        "DeleteMessage" => {
            let handle = required(&input.receipt_handle, "ReceiptHandle")?;
            let invalid =
                || AwsError::service(404, "ReceiptHandleIsInvalid", "The receipt handle is not valid.");
            with_queue(server, name, |queue| queue.delete(handle))?.then(|| json!({})).ok_or_else(invalid)
        }
        _ => receive(server, name, &input).await,
    }
}

/// The code that the error had in SQS's older protocol, which clients still report.
pub fn query_code(code: &str) -> &str {
    if code == "QueueDoesNotExist" { "AWS.SimpleQueueService.NonExistentQueue" } else { code }
}

async fn receive(server: &Server, name: &str, input: &Input) -> AwsResult<Value> {
    let most = within(input.max_number_of_messages.unwrap_or(1), 1..=10, "MaxNumberOfMessages")?;
    let visibility = within(input.visibility_timeout.unwrap_or(30), 0..=43_200, "VisibilityTimeout")?;
    let wait = within(input.wait_time_seconds.unwrap_or(0), 0..=20, "WaitTimeSeconds")?;
    let deadline = Timestamp::now() + SignedDuration::from_secs(wait);
    loop {
        let (now, visibility) = (Timestamp::now(), SignedDuration::from_secs(visibility));
        let messages = with_queue(server, name, |queue| queue.receive(most as usize, visibility, now))?;
        if !messages.is_empty() {
            return Ok(json!({"Messages": messages.iter().map(message).collect::<Vec<_>>()}));
        }
        if now >= deadline {
            return Ok(json!({}));
        }
        tokio::time::sleep(POLL_PERIOD).await;
    }
}

fn message(message: &Message) -> Value {
    json!({
        "MessageId": message.id,
        "ReceiptHandle": message.receipt_handle(),
        "Body": message.body,
        "MD5OfBody": checksum(&message.body),
        "Attributes": {
            "SentTimestamp": message.sent_at.as_millisecond().to_string(),
            "ApproximateReceiveCount": message.receive_count.to_string(),
        },
    })
}

/// Several SDKs verify this.
fn checksum(body: &str) -> String {
    format!("{:x}", md5::compute(body))
}

fn with_queue<T>(server: &Server, name: &str, act: impl FnOnce(&mut Queue) -> T) -> AwsResult<T> {
    let missing = || AwsError::service(400, "QueueDoesNotExist", "The specified queue does not exist.");
    server.account.lock().queue(name).map(act).ok_or_else(missing)
}

fn required<'a>(value: &'a Option<String>, name: &str) -> AwsResult<&'a str> {
    let missing = || {
        AwsError::service(400, "MissingParameter", format!("The request must contain the parameter {name}."))
    };
    value.as_deref().filter(|value| !value.is_empty()).ok_or_else(missing)
}

fn within(value: i64, range: RangeInclusive<i64>, name: &str) -> AwsResult<i64> {
    if range.contains(&value) {
        return Ok(value);
    }
    let message = format!(
        "Value {value} for parameter {name} is invalid. Must be from {} to {}.",
        range.start(),
        range.end()
    );
    Err(AwsError::service(400, "InvalidParameterValue", message))
}
