//! The ConfigMap `karpenter-global-settings`, part of which has moved into pools and classes.

use std::collections::BTreeMap;

use serde_json::Value;

use super::{Generation, Identity, Note, Notes};
use crate::admit::unknown;
use crate::error::deserialize;
use crate::manifest::{Document, ManifestError};
use crate::{FieldError, StringMap, go_boolean};

pub const NAME: &str = "karpenter-global-settings";

/// Keys that are still settings of the controller, with their names under the chart's `settings`.
const KEPT: [(&str, &str); 9] = [
    ("aws.clusterCABundle", "clusterCABundle"),
    ("aws.clusterEndpoint", "clusterEndpoint"),
    ("aws.clusterName", "clusterName"),
    ("aws.interruptionQueueName", "interruptionQueue"),
    ("aws.isolatedVPC", "isolatedVPC"),
    ("aws.reservedENIs", "reservedENIs"),
    ("aws.vmMemoryOverheadPercent", "vmMemoryOverheadPercent"),
    ("batchIdleDuration", "batchIdleDuration"),
    ("batchMaxDuration", "batchMaxDuration"),
];
const PROFILE: &str = "aws.defaultInstanceProfile";
const TAGS: &str = "aws.tags";
const DENSITY: &str = "aws.enableENILimitedPodDensity";
const DRIFT: &str = "featureGates.driftEnabled";
const POD_ENI: &str = "aws.enablePodENI";
const NODE_NAMES: &str = "aws.nodeNameConvention";
const ROLE: &str = "aws.assumeRoleARN";
const ROLE_DURATION: &str = "aws.assumeRoleDuration";

/// The default is what Karpenter 0.32 did without the ConfigMap.
#[derive(Default)]
pub struct Settings {
    pub is_given: bool,
    pub identity: Option<Identity>,
    pub tags: StringMap,
    /// For nodes whose kubelet settings name no limit.
    pub max_pods: Option<i32>,
    drift: bool,
}

pub fn is_config_map(document: &Document) -> bool {
    (document.api_version.as_str(), document.kind.as_str(), document.name.as_str())
        == ("v1", "ConfigMap", NAME)
}

impl Settings {
    /// `identity` takes the place of the ConfigMap's default instance profile.
    pub fn find(
        documents: &[Document],
        identity: Option<Identity>,
        notes: &mut Vec<Note>,
    ) -> Result<Self, ManifestError> {
        let mut found = documents.iter().filter(|document| is_config_map(document));
        let Some(first) = found.next() else { return Ok(Self { identity, ..Self::default() }) };
        if let Some(other) = found.find(|other| other.value["data"] != first.value["data"]) {
            let problem = format!("is also defined, differently, at {}:{}", first.source, first.line);
            return Err(other.error(FieldError::new("metadata.name", problem)));
        }
        let settings = Self::read(&first.value["data"], &mut Notes::about(first, notes))
            .map_err(|fault| first.error(fault.under("data")))?;
        Ok(Self { identity: identity.or(settings.identity), ..settings })
    }

    fn read(data: &Value, notes: &mut Notes) -> Result<Self, FieldError> {
        let data: Option<BTreeMap<String, Option<String>>> = deserialize(data)?;
        let (mut settings, mut values) = (Self { is_given: true, ..Self::default() }, Vec::new());
        for (key, value) in data.into_iter().flatten() {
            let Some(value) = value.filter(|value| !value.is_empty()) else { continue };
            let field = format!("data.{key}");
            let is_true = || {
                go_boolean(&value).ok_or_else(|| {
                    FieldError::new(&key, format_args!("must be true or false, not {value:?}"))
                })
            };
            match key.as_str() {
                PROFILE => settings.identity = Some(Identity::InstanceProfile(value)),
                TAGS => {
                    settings.tags = serde_json::from_str(&value).map_err(|error| {
                        FieldError::new(TAGS, format_args!("must be a JSON map of strings: {error}"))
                    })?;
                }
                DENSITY => settings.max_pods = (!is_true()?).then_some(110),
                DRIFT => settings.drift = is_true()?,
                POD_ENI if is_true()? => {}
                POD_ENI => notes.note(field, "is gone: nodes are always taken to offer pod ENIs"),
                NODE_NAMES if value == "ip-name" => {}
                NODE_NAMES => notes.action(field, "is gone: a Node has the name that its kubelet gives it"),
                ROLE => notes.action(field, "is gone: give kerf's service account that role instead"),
                ROLE_DURATION => notes.note(field, format_args!("is gone, with {ROLE}")),
                _ => match KEPT.iter().find(|(old, _)| *old == key) {
                    Some((_, new)) => values.push(format!("settings.{new}={value}")),
                    None => {
                        let moved = [PROFILE, TAGS, DENSITY, DRIFT, POD_ENI, NODE_NAMES, ROLE, ROLE_DURATION];
                        let problem = unknown(&key, KEPT.iter().map(|(old, _)| *old).chain(moved));
                        notes.action(
                            field,
                            format_args!("is left out, as Karpenter ignored it. It {problem}"),
                        );
                    }
                },
            }
        }
        if !values.is_empty() {
            notes.note("", format_args!("kerf does not read it. Give its chart {}", values.join(" ")));
        }
        Ok(settings)
    }

    /// Drift was off by default up to 0.32, the last release to serve Provisioners or read the ConfigMap.
    pub fn had_no_drift(&self, generation: Generation) -> bool {
        !self.drift && (generation == Generation::Alpha || (generation == Generation::Beta && self.is_given))
    }
}
