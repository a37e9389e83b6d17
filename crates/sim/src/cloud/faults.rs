//! The faults that a scenario lays on the account's calls.

use std::collections::BTreeMap;
use std::sync::{MutexGuard, PoisonError};

use jiff::SignedDuration;
use kerf_aws::calls::{AwsApi, AwsError, AwsResult};
use kerf_fake_aws::{Account, AccountConfig, RateLimit, status_of};

use super::Cloud;
use crate::scenario::{Chance, FailCalls, Flakiness, Shortage};

#[derive(Default)]
pub(super) struct Faults {
    shortages: Vec<kerf_fake_aws::Shortage>,
    /// Error codes, by the name of the method.
    failing: BTreeMap<&'static str, String>,
    flaky: Option<(Chance, fastrand::Rng)>,
}

macro_rules! fallible {
    ($($method:ident($request:ty) -> $response:ty;)*) => {
        const METHODS: &[&str] = &[$(stringify!($method)),*];

        impl AwsApi for Cloud {
            $(async fn $method(&self, request: $request) -> AwsResult<$response> {
                self.injected_failure(stringify!($method))?;
                let loses_answer = self.random_failure()?;
                let answer = self.account.$method(request).await;
                if loses_answer { Err(AwsError::service(500, "InternalError", "the answer was lost")) } else { answer }
            })*
        }
    };
}

kerf_aws::with_aws_calls!(fallible);

fn set_visibility_delay(account: &mut Account, delay: SignedDuration) {
    let AccountConfig { template_delay, profile_delay, .. } = *account.config();
    account.set_delays(delay, template_delay, profile_delay);
}

fn method_of(action: &str) -> Option<&'static str> {
    METHODS.iter().copied().find(|method| method.replace('_', "").eq_ignore_ascii_case(action))
}

impl Cloud {
    pub fn add_shortage(&self, shortage: &Shortage) {
        let Shortage { instance_type, zone, capacity_type } = shortage.clone();
        let mut faults = self.faults();
        faults.shortages.push(kerf_fake_aws::Shortage { instance_type, zone, capacity_type });
        self.account().set_shortages(faults.shortages.clone());
    }

    pub fn fail_calls(&self, FailCalls { action, code }: &FailCalls) -> Result<(), String> {
        let method =
            method_of(action).ok_or_else(|| format!("failCalls.action: kerf never calls {action:?}"))?;
        self.faults().failing.insert(method, code.clone());
        Ok(())
    }

    pub fn throttle(&self, limits: &BTreeMap<String, RateLimit>) -> Result<(), String> {
        const ACTIONS: [&str; 4] = ["CreateFleet", "CreateTags", "DescribeInstances", "TerminateInstances"];
        if let Some(action) = limits.keys().find(|action| !ACTIONS.contains(&action.as_str())) {
            return Err(format!("throttle: {action:?} is not one of {}", ACTIONS.join(", ")));
        }
        let mut account = self.account();
        account.set_throttling(true);
        account.set_rate_limits(limits.clone());
        Ok(())
    }

    pub fn recover(&self) {
        *self.faults() = Faults::default();
        let mut account = self.account();
        account.set_shortages(Vec::new());
        account.set_throttling(false);
        set_visibility_delay(&mut account, SignedDuration::ZERO);
        account.create_queue();
    }

    pub fn make_flaky(&self, odds: &Flakiness) {
        self.faults().flaky = Some((odds.aws_errors, fastrand::Rng::with_seed(!odds.seed)));
        set_visibility_delay(&mut self.account(), odds.visibility_delay.0);
    }

    /// Fails the call before it is carried out, or says whether to fail it afterwards.
    fn random_failure(&self) -> AwsResult<bool> {
        let mut faults = self.faults();
        let Some((chance, rng)) = &mut faults.flaky else { return Ok(false) };
        match chance.hits(rng).then(|| rng.u8(..4)) {
            Some(0) => {
                Err(AwsError::service(503, "RequestLimitExceeded", "the scenario throttles this call"))
            }
            Some(1) => Err(AwsError::service(500, "InternalError", "the scenario fails this call")),
            mishap => Ok(mishap.is_some()),
        }
    }

    pub(super) fn is_failing(&self, method: &str) -> bool {
        self.faults().failing.contains_key(method)
    }

    fn injected_failure(&self, method: &str) -> AwsResult<()> {
        let Some(code) = self.faults().failing.get(method).cloned() else { return Ok(()) };
        Err(AwsError::service(status_of(&code), code, "the scenario fails this call"))
    }

    fn faults(&self) -> MutexGuard<'_, Faults> {
        self.faults.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
