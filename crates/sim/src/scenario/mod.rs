//! Scenario files: what they can say, and how they are read.

mod changes;
mod deploy;
mod expect;
mod parse;
mod steps;

use jiff::Timestamp;
use kerf_engine::{FeatureGates, Settings};
use serde::{Deserialize, Deserializer, Serialize, de};

pub(crate) use self::changes::{Chance, Change, Flakiness, NodeCondition, NodeSize, Reservation, Shift};
pub(crate) use self::expect::{Bound, Expectation};
pub use self::parse::Loader;
pub use self::steps::Span;
pub(crate) use self::steps::{FailCalls, InFlight, Moment, Shortage, Step, Stop, Tally, Target};
use crate::Manifest;
use crate::cloud::CLUSTER_NAME;

/// Steps to play in order, with every file that they name already read.
#[derive(Clone, Debug, Default)]
pub struct Scenario {
    pub(crate) origin: String,
    /// For steps that go by the time of day. A starting state with a time of its own overrules it.
    pub(crate) start: Option<Timestamp>,
    pub(crate) settings: ScenarioSettings,
    pub(crate) steps: Vec<Step>,
}

impl Scenario {
    /// Lets the starting state run until nothing more changes.
    pub fn settle() -> Self {
        Self { origin: "the starting state".into(), steps: vec![Step::Settle], ..Self::default() }
    }

    /// Lets flags overrule the scenario's own gates, threshold and steering of scale-downs, and those of
    /// `base` where it has none. Returns whether they made a difference.
    pub fn change_settings(&mut self, base: &Settings, change: impl FnOnce(&mut Settings)) -> bool {
        let before = self.settings.engine(base);
        let mut engine = before.clone();
        change(&mut engine);
        self.settings.feature_gates = Some(engine.gates);
        self.settings.consolidation_threshold = Some(engine.consolidation_threshold);
        self.settings.steer_scale_down = Some(engine.steer_scale_down);
        engine != before
    }

    /// Every object that some step applies.
    pub(crate) fn manifests(&self) -> impl Iterator<Item = &Manifest> {
        self.steps.iter().flat_map(|step| match step {
            Step::Apply(manifests) => manifests.as_slice(),
            _ => &[],
        })
    }
}

/// The flags of `kerf run` that change decisions, and how this cluster's machines behave.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub(crate) struct ScenarioSettings {
    disable_steering: Option<bool>,
    min_values_policy: Option<MinValuesPolicy>,
    preference_policy: Option<PreferencePolicy>,
    steer_scale_down: Option<bool>,
    /// Whether kerf reads it. By default it does if a step is about interruptions.
    interruption_queue: Option<bool>,
    #[serde(deserialize_with = "threshold")]
    consolidation_threshold: Option<f64>,
    #[serde(deserialize_with = "feature_gates")]
    feature_gates: Option<FeatureGates>,
    pub enable_zonal_shift: bool,
    /// Whether each removal is held against the real cluster.
    pub audit: bool,
    /// How many EBS volumes each new node's CSINode allows.
    pub attach_limit: Option<u32>,
    /// From a node's being ready to its advertising GPUs and other devices.
    pub device_delay: Span,
    /// From a Node's registering to its being ready.
    pub ready_delay: Option<Span>,
    /// From a pod's binding to its running.
    pub start_delay: Option<Span>,
    /// From a pod's deletion to its end, unless its grace period is over first.
    pub stop_delay: Option<Span>,
}

/// `--min-values-policy`, as scenarios and snapshots write it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum MinValuesPolicy {
    Strict,
    BestEffort,
}

/// `--preference-policy`, as scenarios and snapshots write it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum PreferencePolicy {
    Respect,
    Ignore,
}

impl ScenarioSettings {
    /// What the scenario does not set is as in `base`.
    pub fn engine(&self, base: &Settings) -> Settings {
        Settings {
            steer_scale_down: self.steer_scale_down.unwrap_or(base.steer_scale_down),
            consolidation_threshold: self.consolidation_threshold.unwrap_or(base.consolidation_threshold),
            gates: self.feature_gates.unwrap_or(base.gates),
            interruption_queue: (self.interruption_queue == Some(true)).then(|| CLUSTER_NAME.into()),
            rates: Some(kerf_aws::RATES),
            steer: self.disable_steering.map_or(base.steer, |disabled| !disabled),
            relax_min_values: self
                .min_values_policy
                .map_or(base.relax_min_values, |it| it == MinValuesPolicy::BestEffort),
            ignore_preferences: self
                .preference_policy
                .map_or(base.ignore_preferences, |it| it == PreferencePolicy::Ignore),
            ..base.clone()
        }
    }
}

fn threshold<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<f64>, D::Error> {
    match f64::deserialize(deserializer)? {
        value @ 0.0..=f64::MAX => Ok(Some(value)),
        value => Err(de::Error::custom(format_args!("must be a number of 0 or more, not {value}"))),
    }
}

/// A list of the gates that are on.
fn feature_gates<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<FeatureGates>, D::Error> {
    let mut gates = FeatureGates::default();
    match Vec::<String>::deserialize(deserializer)?.into_iter().find(|name| !gates.set(name, true)) {
        Some(name) => Err(de::Error::custom(format_args!("there is no feature gate {name:?}"))),
        None => Ok(Some(gates)),
    }
}
