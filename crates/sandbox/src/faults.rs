//! Faults that a test or a person has asked for.

use std::collections::{BTreeMap, BTreeSet};

use jiff::SignedDuration;
use kerf_aws::calls::AwsError;
use kerf_fake_aws::{Account, Quotas, RateLimit, Shortage, status_of};
use serde::{Deserialize, Serialize};

use crate::wire;

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Faults {
    calls: Vec<Rule>,
    shortages: Vec<ShortageRule>,
    quotas: Quotas,
    throttling: bool,
    rate_limits: BTreeMap<String, RateLimit>,
    delays: Delays,
    missing: BTreeSet<Missing>,
    protected_instances: BTreeSet<String>,
    /// These two are reported, and ignored when put, so that an answer can be edited and sent back.
    pub held: usize,
    pub throttled: u64,
}

/// How long each kind of new resource stays unknown to EC2.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
struct Delays {
    instances: SignedDuration,
    templates: SignedDuration,
    profiles: SignedDuration,
}

/// A step of the set-up that was left out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
enum Missing {
    AccessEntries,
    PodIdentity,
    Queue,
    Rules,
    SpotRole,
    ZonalShift,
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
    /// Replaces the faults that the account itself knows, or changes nothing.
    pub fn impose(&self, account: &mut Account) -> Result<(), String> {
        self.check(account)?;
        account.set_shortages(self.shortages()?);
        account.set_quotas(self.quotas);
        account.set_throttling(self.throttling);
        account.set_rate_limits(self.rate_limits.clone());
        account.set_delays(self.delays.instances, self.delays.templates, self.delays.profiles);
        account.protected_instances.clone_from(&self.protected_instances);
        account.lacks_access_entries = self.missing.contains(&Missing::AccessEntries);
        account.lacks_pod_identity = self.missing.contains(&Missing::PodIdentity);
        account.lacks_rules = self.missing.contains(&Missing::Rules);
        account.lacks_spot_role = self.missing.contains(&Missing::SpotRole);
        account.lacks_zonal_shift = self.missing.contains(&Missing::ZonalShift);
        if self.missing.contains(&Missing::Queue) {
            account.delete_queue();
        } else {
            account.create_queue();
        }
        Ok(())
    }

    /// Refuses a fault that could never apply, since a test that relied on it would pass for nothing.
    fn check(&self, account: &Account) -> Result<(), String> {
        for (index, Rule { action, effect, code, .. }) in self.calls.iter().enumerate() {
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
        if let Some(action) = self.rate_limits.keys().find(|action| !wire::is_ec2s(action)) {
            return Err(format!("rateLimits.{action}: the sandbox serves no such action of EC2's"));
        }
        if !self.rate_limits.is_empty() && !self.throttling {
            return Err("rateLimits: they apply only with \"throttling\": true".into());
        }
        let Delays { instances, templates, profiles } = self.delays;
        if [instances, templates, profiles].iter().any(SignedDuration::is_negative) {
            return Err("delays: none may be negative".into());
        }
        match self.protected_instances.iter().find(|id| account.machine(id).is_none()) {
            Some(id) => Err(format!("protectedInstances: there is no instance {id:?}")),
            None => Ok(()),
        }
    }

    fn shortages(&self) -> Result<Vec<Shortage>, String> {
        let shortage = |(index, rule): (usize, &ShortageRule)| {
            let capacity_type = rule.capacity_type.as_deref().map(str::parse).transpose();
            Ok(Shortage {
                instance_type: rule.instance_type.clone(),
                zone: rule.zone.clone(),
                capacity_type: capacity_type
                    .map_err(|error| format!("shortages[{index}].capacityType: {error}"))?,
            })
        };
        self.shortages.iter().enumerate().map(shortage).collect()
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
