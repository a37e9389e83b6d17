//! Faults that a test or a person has asked for.

use kerf_aws::calls::AwsError;
use kerf_fake_aws::Shortage;
use serde::{Deserialize, Serialize};

use crate::wire;

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Faults {
    calls: Vec<Rule>,
    shortages: Vec<ShortageRule>,
    /// Reported, and ignored when put, so that an answer can be edited and sent back.
    pub held: usize,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
struct Rule {
    action: String,
    effect: Effect,
    #[serde(skip_serializing_if = "Option::is_none")]
    code: Option<String>,
    /// Calls still to be affected.
    #[serde(skip_serializing_if = "Option::is_none")]
    times: Option<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
enum Effect {
    Hold,
    Drop,
    Fail,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct ShortageRule {
    #[serde(skip_serializing_if = "Option::is_none")]
    instance_type: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    zone: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    capacity_type: Option<String>,
}

/// What is to happen to one call.
pub enum Fault {
    HoldAnswer,
    DropAnswer,
    Fail(AwsError),
}

impl Faults {
    /// Refuses a rule that could never apply, since a test that relied on it would pass for nothing.
    pub fn parse(json: &[u8]) -> Result<(Self, Vec<Shortage>), String> {
        let faults: Self = serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_slice(json))
            .map_err(|error| error.to_string())?;
        for (index, Rule { action, effect, code, .. }) in faults.calls.iter().enumerate() {
            if !wire::serves(action) {
                return Err(format!("calls[{index}].action: the sandbox does not serve {action:?}"));
            }
            let is_code = |code: &String| {
                !code.is_empty() && code.chars().all(|c| c.is_ascii_alphanumeric() || c == '.')
            };
            if (*effect == Effect::Fail) != code.is_some() || !code.iter().all(is_code) {
                return Err(format!(
                    "calls[{index}].code: the effect fail, and no other, needs a code such as InternalError"
                ));
            }
        }
        let shortage = |(index, rule): (usize, &ShortageRule)| {
            let capacity_type = rule.capacity_type.as_deref().map(str::parse).transpose();
            Ok(Shortage {
                instance_type: rule.instance_type.clone(),
                zone: rule.zone.clone(),
                capacity_type: capacity_type
                    .map_err(|error| format!("shortages[{index}].capacityType: {error}"))?,
            })
        };
        let shortages = faults.shortages.iter().enumerate().map(shortage).collect::<Result<_, String>>()?;
        Ok((faults, shortages))
    }

    /// Uses up one turn of the first rule that applies.
    pub fn take(&mut self, action: &str, dry_run: bool) -> Option<Fault> {
        let rule = self.calls.iter_mut().find(|rule| {
            rule.action == action && rule.times != Some(0) && (!dry_run || rule.effect == Effect::Fail)
        })?;
        rule.times = rule.times.map(|times| times - 1);
        Some(match rule.effect {
            Effect::Hold => Fault::HoldAnswer,
            Effect::Drop => Fault::DropAnswer,
            Effect::Fail => {
                let code = rule.code.as_deref().unwrap_or_default();
                Fault::Fail(AwsError::service(
                    status_of(code),
                    code,
                    "The sandbox was told to fail this call.",
                ))
            }
        })
    }
}

fn status_of(code: &str) -> u16 {
    match code {
        "AuthFailure" => 401,
        "UnauthorizedOperation" | "AccessDenied" => 403,
        "NoSuchEntity" | "ResourceNotFoundException" => 404,
        "EntityAlreadyExists" | "DeleteConflict" | "LimitExceeded" => 409,
        "InsufficientInstanceCapacity" | "ServerException" | "ServerInternal" | "ServiceFailure" => 500,
        "RequestLimitExceeded" | "ServiceUnavailable" | "ServiceUnavailableException" | "Unavailable" => 503,
        _ if code.starts_with("Internal") => 500,
        _ => 400,
    }
}
