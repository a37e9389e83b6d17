//! A class's spec, checked and parsed: what kerf would build from it.

use kerf_api::Ec2NodeClass;
use kerf_engine::CloudError;
use kerf_model::Price;

use crate::capacity::{KubeletLimits, Sizing};
use crate::error::cloud_error;
use crate::user_data::Bootstrap;
use crate::volumes::Volumes;
use crate::{Settings, prices, tags};

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Blueprint {
    pub sizing: Sizing,
    pub volumes: Volumes,
    /// In the region's currency.
    pub volumes_price: Price,
    pub bootstrap: Bootstrap,
}

impl Blueprint {
    /// The error names the field that is at fault.
    pub fn of(class: &Ec2NodeClass, settings: &Settings) -> Result<Self, CloudError> {
        if let Some((key, _)) = class.spec.tags.iter().flatten().find(|(key, _)| tags::is_restricted(key)) {
            let message = format!("spec.tags: {key:?} is a tag that kerf sets itself; remove it");
            return Err(cloud_error("TagValidationFailed", message));
        }
        let invalid = |error: String| cloud_error("InvalidField", format!("spec.{error}"));
        let volumes = Volumes::of(class).map_err(invalid)?;
        let kubelet = class.spec.kubelet.as_ref().map(KubeletLimits::parse).transpose().map_err(invalid)?;
        let sizing = Sizing {
            family: class.ami_family(),
            vm_memory_overhead: settings.vm_memory_overhead_percent,
            reserved_enis: settings.reserved_enis,
            volume_bytes: volumes.ephemeral_bytes,
            raid0: class.spec.instance_store_policy.is_some(),
            interfaces: class.spec.network_interfaces.clone().unwrap_or_default(),
            kubelet: kubelet.unwrap_or_default(),
        };
        let volumes_price = prices::localize(volumes.price(), &settings.region);
        Ok(Self { sizing, volumes, volumes_price, bootstrap: Bootstrap::of(class).map_err(invalid)? })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::fixtures::{class, settings};

    #[test]
    fn what_cannot_be_honoured_is_refused_by_name() {
        let refused = [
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
}
