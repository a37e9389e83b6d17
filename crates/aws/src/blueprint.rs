//! A class's spec, checked and parsed: what kerf would build from it.

use kerf_api::{AmiFamily, Ec2NodeClass};
use kerf_engine::contract::CloudError;

use crate::capacity::{KubeletLimits, Sizing};
use crate::error::cloud_error;
use crate::user_data::Bootstrap;
use crate::volumes::Volumes;
use crate::{Settings, tags};

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Blueprint {
    pub sizing: Sizing,
    pub volumes: Volumes,
    pub bootstrap: Bootstrap,
}

impl Blueprint {
    /// Refuses a class that kerf could launch only by ignoring part of it.
    pub fn of(class: &Ec2NodeClass, settings: &Settings) -> Result<Self, CloudError> {
        if let Some(field) = unsupported_field(class, settings) {
            return Err(cloud_error("UnsupportedField", format!("kerf does not support spec.{field}")));
        }
        if let Some((key, _)) = class.spec.tags.iter().flatten().find(|(key, _)| tags::is_restricted(key)) {
            let message = format!("spec.tags: {key:?} is a tag that kerf sets itself; remove it");
            return Err(cloud_error("TagValidationFailed", message));
        }
        let invalid = |error: String| cloud_error("InvalidField", format!("spec.{error}"));
        let volumes = Volumes::of(class).map_err(invalid)?;
        let kubelet = class.spec.kubelet.as_ref().map(KubeletLimits::parse).transpose().map_err(invalid)?;
        let sizing = Sizing {
            vm_memory_overhead: settings.vm_memory_overhead_percent,
            reserved_enis: settings.reserved_enis,
            volume_bytes: volumes.ephemeral_bytes,
            raid0: class.spec.instance_store_policy.is_some(),
            kubelet: kubelet.unwrap_or_default(),
        };
        Ok(Self { sizing, volumes, bootstrap: Bootstrap::of(class).map_err(invalid)? })
    }
}

fn unsupported_field(class: &Ec2NodeClass, settings: &Settings) -> Option<String> {
    let spec = &class.spec;
    if let Some(family) =
        spec.ami_family.filter(|family| !matches!(family, AmiFamily::Al2023 | AmiFamily::Custom))
    {
        return Some(format!("amiFamily {family}; use AL2023 or Custom"));
    }
    if let Some(alias) = unsupported_alias(class) {
        return Some(format!("amiSelectorTerms alias {alias:?}; use al2023"));
    }
    let fields = [
        // Karpenter too ignores reservations while the gate is off.
        (
            "capacityReservationSelectorTerms",
            settings.reserved_capacity && !spec.capacity_reservation_selector_terms.is_empty(),
        ),
        ("placementGroupSelector", spec.placement_group_selector.is_some()),
        ("networkInterfaces", spec.network_interfaces.iter().flatten().next().is_some()),
    ];
    fields.into_iter().find(|&(_, used)| used).map(|(field, _)| format!("{field}; remove it"))
}

pub(crate) fn unsupported_alias(class: &Ec2NodeClass) -> Option<&str> {
    let mut aliases = class.spec.ami_selector_terms.iter().filter_map(|term| term.alias.as_deref());
    aliases.find(|alias| !alias.starts_with("al2023@"))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::fixtures::{class, settings};

    #[test]
    fn what_cannot_be_honoured_is_refused_by_name() {
        let interface = json!({"networkCardIndex": 0, "deviceIndex": 0, "interfaceType": "interface"});
        let refused = [
            (json!({"amiFamily": "Bottlerocket"}), "UnsupportedField", "spec.amiFamily Bottlerocket"),
            (json!({"amiSelectorTerms": [{"alias": "al2@latest"}]}), "UnsupportedField", "al2@latest"),
            (
                json!({"capacityReservationSelectorTerms": [{"id": "cr-1"}]}),
                "UnsupportedField",
                "spec.capacityReservationSelectorTerms",
            ),
            (
                json!({"placementGroupSelector": {"name": "a"}}),
                "UnsupportedField",
                "spec.placementGroupSelector",
            ),
            (json!({"networkInterfaces": [interface]}), "UnsupportedField", "spec.networkInterfaces"),
            (
                json!({"tags": {"karpenter.sh/nodeclaim": "a"}}),
                "TagValidationFailed",
                "karpenter.sh/nodeclaim",
            ),
            (
                json!({"kubelet": {"kubeReserved": {"cpu": "x"}}}),
                "InvalidField",
                "spec.kubelet.kubeReserved[cpu]",
            ),
            (json!({"userData": "Content-Type: text/plain\n\nhi"}), "InvalidField", "spec.userData"),
        ];
        for (spec, reason, field) in refused {
            let error = Blueprint::of(&class(spec), &settings()).unwrap_err();
            assert_eq!(error.reason, reason);
            assert!(error.message.contains(field), "{error}");
        }
    }

    #[test]
    fn reservations_are_ignored_while_their_gate_is_off() {
        let class = class(json!({"capacityReservationSelectorTerms": [{"id": "cr-1"}]}));
        assert!(Blueprint::of(&class, &Settings { reserved_capacity: false, ..settings() }).is_ok());
    }
}
