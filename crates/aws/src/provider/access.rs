//! Noting the rights that kerf turns out to lack, whichever call meets the denial, so that classes
//! can show them.

use std::collections::BTreeMap;
use std::sync::Mutex;

use jiff::{SignedDuration, Timestamp};
use kerf_engine::CloudError;

use super::lock;
use crate::calls::{AwsApi, AwsResult};
use crate::error::{SPOT_ROLE_ADVICE, SPOT_ROLE_MISSING, cloud_error, is_denial};

/// A denial that is not met again for this long is forgotten. The rarest regular call comes every
/// half hour.
const MEMORY: SignedDuration = SignedDuration::from_mins(35);
/// The calls of the interruption queue and the status checks, which have conditions of their own.
const SHOWN_ELSEWHERE: [&str; 4] =
    ["get_queue_url", "receive_message", "delete_message", "describe_instance_status"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Right {
    /// By the name of its method.
    Call(&'static str),
    /// What a fleet does in kerf's name. Its denial is an error inside a successful call.
    Launch,
    SpotRole,
}

/// AWS, behind a record of what it has denied.
pub(super) struct Witnessed<A> {
    pub unrecorded: A,
    /// Since when, which is filled in at the next look because a call knows no time.
    lacking: Mutex<BTreeMap<Right, Option<Timestamp>>>,
}

impl<A> Witnessed<A> {
    pub fn new(api: A) -> Self {
        Self { unrecorded: api, lacking: Mutex::default() }
    }

    pub fn note(&self, right: Right, is_granted: bool) {
        let mut lacking = lock(&self.lacking);
        if is_granted {
            lacking.remove(&right);
        } else {
            lacking.insert(right, None);
        }
    }

    pub fn lacks(&self, right: Right) -> bool {
        lock(&self.lacking).contains_key(&right)
    }

    /// What is lacking now, each with its fix.
    pub fn complaints(&self, now: Timestamp) -> Vec<CloudError> {
        let mut lacking = lock(&self.lacking);
        lacking.retain(|_, since| now.duration_since(*since.get_or_insert(now)) < MEMORY);
        let action = |right: &Right| match right {
            Right::Call(method) => Some(action(method)),
            Right::Launch => Some("ec2:RunInstances or iam:PassRole".into()),
            Right::SpotRole => None,
        };
        let actions = Vec::from_iter(lacking.keys().filter_map(action)).join(", ");
        let denied = (!actions.is_empty()).then(|| {
            cloud_error(
                crate::MISSING_PERMISSION,
                format!("AWS denies kerf {actions}; allow that in the IAM policy of its role"),
            )
        });
        let spot = lacking.contains_key(&Right::SpotRole).then(|| {
            cloud_error(SPOT_ROLE_MISSING, format!("spot instances cannot be launched: {SPOT_ROLE_ADVICE}"))
        });
        denied.into_iter().chain(spot).collect()
    }

    fn witness<T>(&self, method: &'static str, result: AwsResult<T>) -> AwsResult<T> {
        match &result {
            _ if SHOWN_ELSEWHERE.contains(&method) => {}
            Err(error) if is_denial(error) => self.note(Right::Call(method), false),
            Err(error) if !error.is("DryRunOperation") => {}
            _ => self.note(Right::Call(method), true),
        }
        result
    }
}

/// A method's name as an IAM policy has it.
fn action(method: &str) -> String {
    let service = match method {
        "get_parameter" => "ssm",
        "get_products" => "pricing",
        "describe_cluster" => "eks",
        "get_managed_resource" => "arc-zonal-shift",
        _ if method.contains("instance_profile") => "iam",
        _ if method.contains("queue") || method.contains("message") => "sqs",
        _ => "ec2",
    };
    let words = method.split('_').map(|word| word[..1].to_uppercase() + &word[1..]);
    format!("{service}:{}", words.collect::<String>())
}

macro_rules! witnessed {
    ($($method:ident($request:ty) -> $response:ty;)*) => {
        impl<A: AwsApi> AwsApi for Witnessed<A> {
            $(async fn $method(&self, request: $request) -> AwsResult<$response> {
                self.witness(stringify!($method), self.unrecorded.$method(request).await)
            })*
        }
    };
}

crate::with_aws_calls!(witnessed);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_call_is_named_as_in_the_shipped_policy() {
        macro_rules! methods {
            ($($method:ident($request:ty) -> $response:ty;)*) => { [$(stringify!($method)),*] };
        }
        let policy = include_str!("../../../../deploy/iam-policy.json");
        for method in crate::with_aws_calls!(methods) {
            assert!(policy.contains(&format!("\"{}\"", action(method))), "{}", action(method));
        }
    }
}
