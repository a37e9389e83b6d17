//! The controller's settings that bear on decisions, under the names of its flags.

use jiff::SignedDuration;
use kerf_engine::FeatureGates;
use kerf_sim::{MinValuesPolicy, PreferencePolicy};
use serde::{Deserialize, Serialize};

use crate::decisions::{RESERVED_CAPACITY, is_threshold};

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Settings {
    /// Those that are on.
    feature_gates: Vec<String>,
    preference_policy: PreferencePolicy,
    min_values_policy: MinValuesPolicy,
    consolidation_threshold: f64,
    disable_steering: bool,
    steer_scale_down: bool,
    batch_idle_duration: SignedDuration,
    batch_max_duration: SignedDuration,
    vm_memory_overhead_percent: f64,
    reserved_enis: u32,
}

impl Settings {
    pub fn of(engine: &kerf_engine::Settings, aws: &kerf_aws::Settings) -> Self {
        // These name every field, so that a new setting cannot be forgotten here.
        let &kerf_engine::Settings {
            batch_idle,
            batch_max,
            ignore_preferences,
            relax_min_values,
            steer,
            steer_scale_down,
            consolidation_threshold,
            gates:
                FeatureGates {
                    capacity_buffer,
                    node_overlay,
                    node_repair,
                    spot_to_spot_consolidation,
                    static_capacity,
                },
            observe_cluster_state: _,
            interruption_queue: _,
            rates: _,
            seed: _,
        } = engine;
        let gates = [
            ("CapacityBuffer", capacity_buffer),
            ("NodeOverlay", node_overlay),
            ("NodeRepair", node_repair),
            (RESERVED_CAPACITY, aws.reserved_capacity),
            ("SpotToSpotConsolidation", spot_to_spot_consolidation),
            ("StaticCapacity", static_capacity),
        ];
        Self {
            feature_gates: gates
                .into_iter()
                .filter(|&(_, is_on)| is_on)
                .map(|(name, _)| name.into())
                .collect(),
            preference_policy: if ignore_preferences {
                PreferencePolicy::Ignore
            } else {
                PreferencePolicy::Respect
            },
            min_values_policy: if relax_min_values {
                MinValuesPolicy::BestEffort
            } else {
                MinValuesPolicy::Strict
            },
            consolidation_threshold,
            disable_steering: !steer,
            steer_scale_down,
            batch_idle_duration: batch_idle,
            batch_max_duration: batch_max,
            vm_memory_overhead_percent: aws.vm_memory_overhead_percent,
            reserved_enis: aws.reserved_enis,
        }
    }

    /// An error begins with the field.
    pub fn read(self) -> Result<(kerf_engine::Settings, kerf_aws::Settings), String> {
        let mut gates = FeatureGates::default();
        if let Some(name) =
            self.feature_gates.iter().find(|name| *name != RESERVED_CAPACITY && !gates.set(name, true))
        {
            return Err(format!("featureGates: there is no feature gate {name:?}"));
        }
        let checks = [
            (is_threshold(self.consolidation_threshold), "consolidationThreshold: must be 0 or more"),
            (
                (0.0..1.0).contains(&self.vm_memory_overhead_percent),
                "vmMemoryOverheadPercent: must be from 0 to below 1",
            ),
            (!self.batch_idle_duration.is_negative(), "batchIdleDuration: must not be negative"),
            (!self.batch_max_duration.is_negative(), "batchMaxDuration: must not be negative"),
        ];
        if let Some((_, problem)) = checks.into_iter().find(|&(holds, _)| !holds) {
            return Err(problem.into());
        }
        let engine = kerf_engine::Settings {
            batch_idle: self.batch_idle_duration,
            batch_max: self.batch_max_duration,
            ignore_preferences: self.preference_policy == PreferencePolicy::Ignore,
            relax_min_values: self.min_values_policy == MinValuesPolicy::BestEffort,
            steer: !self.disable_steering,
            steer_scale_down: self.steer_scale_down,
            consolidation_threshold: self.consolidation_threshold,
            gates,
            ..Default::default()
        };
        let aws = kerf_aws::Settings {
            vm_memory_overhead_percent: self.vm_memory_overhead_percent,
            reserved_enis: self.reserved_enis,
            reserved_capacity: self.feature_gates.iter().any(|name| name == RESERVED_CAPACITY),
            min_values_best_effort: engine.relax_min_values,
            ..Default::default()
        };
        Ok((engine, aws))
    }
}
