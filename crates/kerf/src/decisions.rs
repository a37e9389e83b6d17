//! The values of the flags that `run` shares with the commands that show what it would do.

use std::collections::BTreeMap;

use kerf_api::go_boolean;
use kerf_engine::{FeatureGates, Settings};

/// The one gate that the provider reads. It is on by default.
pub const RESERVED_CAPACITY: &str = "ReservedCapacity";

/// Karpenter's form: `A=true,B=false`.
pub fn parse_gates(text: &str) -> Option<BTreeMap<String, bool>> {
    let gate = |entry: &str| {
        let (name, value) = entry.split_once('=')?;
        Some((name.trim().to_owned(), go_boolean(value.trim())?))
    };
    text.split(',').filter(|entry| !entry.is_empty()).map(gate).collect()
}

pub fn is_threshold(value: f64) -> bool {
    value.is_finite() && value >= 0.0
}

// The flags of `kerf run` that a what-if takes too. A misspelt gate is an error here, since the answer
// would be to another question.
#[derive(clap::Args)]
pub struct Decisions {
    /// As for `kerf run`: Name=true or Name=false, with commas
    #[arg(long, value_name = "GATES", value_parser = known_gates)]
    feature_gates: Option<BTreeMap<String, bool>>,
    /// As for `kerf run`: what a move must save for the pods that it evicts
    #[arg(long, value_name = "NUMBER", value_parser = threshold, allow_negative_numbers = true)]
    consolidation_threshold: Option<f64>,
    /// As for `kerf run`: rank pods so that a shrinking Deployment empties whole nodes
    #[arg(long)]
    steer_scale_down: bool,
}

impl Decisions {
    /// Changes only what was given.
    pub fn apply(&self, settings: &mut Settings) {
        self.feature_gates.iter().flatten().for_each(|(name, &on)| _ = settings.gates.set(name, on));
        settings.steer_scale_down |= self.steer_scale_down;
        if let Some(threshold) = self.consolidation_threshold {
            settings.consolidation_threshold = threshold;
        }
    }
}

fn known_gates(text: &str) -> Result<BTreeMap<String, bool>, String> {
    let gates = parse_gates(text).ok_or("must be of the form A=true,B=false")?;
    if gates.get(RESERVED_CAPACITY) == Some(&false) {
        return Err(format!(
            "{RESERVED_CAPACITY} cannot be turned off here; take the selector off the EC2NodeClass"
        ));
    }
    match gates.keys().find(|name| *name != RESERVED_CAPACITY && !FeatureGates::default().set(name, true)) {
        Some(name) => Err(format!("there is no feature gate {name:?}")),
        None => Ok(gates),
    }
}

fn threshold(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|&value| is_threshold(value)).ok_or("must be a number of 0 or more")
}

#[cfg(test)]
mod tests {
    use clap::{Args, Command, FromArgMatches};

    use super::*;

    fn decide(words: &str, mut settings: Settings) -> Result<Settings, clap::Error> {
        let command = Decisions::augment_args(Command::new("plan").no_binary_name(true));
        Decisions::from_arg_matches(&command.try_get_matches_from(words.split_whitespace())?)?
            .apply(&mut settings);
        Ok(settings)
    }

    #[test]
    fn a_what_if_changes_only_the_settings_that_it_is_given() {
        let gates = FeatureGates { node_repair: true, node_overlay: true, ..FeatureGates::default() };
        let before = Settings { gates, consolidation_threshold: 2.0, ..Settings::default() };
        assert_eq!(decide("", before.clone()).unwrap(), before);
        let words = "--feature-gates StaticCapacity=true,NodeRepair=false --consolidation-threshold 0 --steer-scale-down";
        let gates = FeatureGates { static_capacity: true, node_repair: false, ..gates };
        assert_eq!(
            decide(words, before.clone()).unwrap(),
            Settings { gates, consolidation_threshold: 0.0, steer_scale_down: true, ..before }
        );
    }

    #[test]
    fn a_misspelt_gate_or_a_negative_threshold_is_refused() {
        for (words, message) in [
            ("--feature-gates NodeRepiar=true", "no feature gate \"NodeRepiar\""),
            ("--feature-gates NodeRepair", "of the form A=true"),
            ("--feature-gates ReservedCapacity=false", "cannot be turned off"),
            ("--consolidation-threshold -1", "0 or more"),
            ("--consolidation-threshold NaN", "0 or more"),
        ] {
            assert!(decide(words, Settings::default()).unwrap_err().to_string().contains(message), "{words}");
        }
    }
}
