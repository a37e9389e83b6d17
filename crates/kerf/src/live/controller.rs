//! The settings of the kerf or Karpenter that a live cluster runs, as its Deployment shows them.

use std::collections::BTreeMap;

use kerf_kube::Reader;

use super::deployment::Deployment;
use crate::run;

/// The variables that bear on decisions. No other is looked at.
const VARIABLES: [&str; 10] = [
    "FEATURE_GATES",
    "PREFERENCE_POLICY",
    "MIN_VALUES_POLICY",
    "CONSOLIDATION_THRESHOLD",
    "DISABLE_STEERING",
    "STEER_SCALE_DOWN",
    "BATCH_IDLE_DURATION",
    "BATCH_MAX_DURATION",
    "VM_MEMORY_OVERHEAD_PERCENT",
    "RESERVED_ENIS",
];

#[derive(Default)]
pub struct Configuration {
    pub engine: kerf_engine::Settings,
    /// Without the cluster's name, region and version.
    pub aws: kerf_aws::Settings,
    /// Each default that stands for something unknown, in words that follow "Assumed".
    pub assumed: Vec<String>,
}

/// It never fails: what cannot be read has its default.
pub async fn configuration(reader: &Reader) -> Configuration {
    match Deployment::find(reader, None).await.map(|found| found.into_iter().next()) {
        Ok(Some(deployment)) => Configuration::of(&deployment),
        Ok(None) => Configuration::default_since("no Deployment runs kerf or Karpenter"),
        Err(error) => {
            Configuration::default_since(&format!("Deployments cannot be listed: {}", error.anonymous()))
        }
    }
}

impl Configuration {
    fn default_since(cause: &str) -> Self {
        Self { assumed: vec![format!("the default settings, since {cause}")], ..Self::default() }
    }

    fn of(deployment: &Deployment) -> Self {
        let (mut given, mut hidden) = (BTreeMap::from([("CLUSTER_NAME", "unused")]), Vec::new());
        for name in VARIABLES {
            match deployment.setting(name) {
                Ok(value) => given.extend(value.map(|value| (name, value))),
                Err(_) => hidden.push(name),
            }
        }
        let settings = match run::Settings::of_variables(&|name| given.get(name).map(|&value| value.into())) {
            Ok(settings) => settings,
            Err(error) => {
                return Self::default_since(&format!(
                    "those of Deployment {deployment} are invalid: {error}"
                ));
            }
        };
        let assumed = (!hidden.is_empty()).then(|| {
            format!(
                "the default of {}, which Deployment {deployment} may set out of sight",
                hidden.join(", ")
            )
        });
        let aws = kerf_aws::Settings { cluster_name: String::new(), ..settings.aws };
        Self { engine: settings.engine, aws, assumed: assumed.into_iter().collect() }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn of_karpenter(env: Value) -> Configuration {
        let container = json!({"image": "public.ecr.aws/karpenter/controller:1.14.1", "env": env});
        let metadata = json!({"namespace": "kube-system", "name": "karpenter"});
        let object =
            json!({"metadata": metadata, "spec": {"template": {"spec": {"containers": [container]}}}});
        Configuration::of(&Deployment::recognise(object).unwrap())
    }

    #[test]
    fn karpenters_settings_are_taken_and_what_cannot_be_is_said() {
        let found = of_karpenter(json!([
            {"name": "FEATURE_GATES", "value": "SpotToSpotConsolidation=true,ReservedCapacity=false"},
            {"name": "RESERVED_ENIS", "value": "1"},
            {"name": "PREFERENCE_POLICY", "valueFrom": {"secretKeyRef": {"name": "a", "key": "b"}}},
        ]));
        assert!(found.engine.gates.spot_to_spot_consolidation && !found.aws.reserved_capacity);
        assert_eq!(found.aws.reserved_enis, 1);
        assert!(
            matches!(&found.assumed[..], [only] if only.starts_with("the default of PREFERENCE_POLICY,"))
        );

        let invalid = of_karpenter(json!([{"name": "MIN_VALUES_POLICY", "value": "Lax"}]));
        assert!(invalid.assumed[0].contains("MIN_VALUES_POLICY"), "{:?}", invalid.assumed);
    }

    #[test]
    fn every_variable_is_one_of_the_controllers() {
        let help = <run::Args as clap::Args>::augment_args(clap::Command::new("run"))
            .term_width(0)
            .render_long_help();
        for name in VARIABLES {
            assert!(help.to_string().contains(&format!("[env: {name}]")), "{name}");
        }
    }
}
