//! Launch templates. One is named after its content and never changed, so equal launches share it.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use kerf_api::{Ec2NodeClass, Ec2NodeClassStatus, Taint};
use kerf_engine::CloudError;
use kerf_model::{CapacityType, Labels, fnv1};

use crate::blueprint::Blueprint;
use crate::calls::{
    CreateLaunchTemplate, LaunchTemplateData, MetadataOptions, NetworkInterface, Placement, Tags,
};
use crate::interfaces;
use crate::reservations::Kind;
use crate::tags::specification;
use crate::user_data::{ClusterAccess, Registration};

pub(crate) const NAME_PREFIX: &str = "karpenter.k8s.aws/";

/// What all templates of one launch have in common.
pub(crate) struct Recipe<'a> {
    pub cluster: ClusterAccess<'a>,
    pub class: &'a Ec2NodeClass,
    pub status: &'a Ec2NodeClassStatus,
    pub blueprint: &'a Blueprint,
    pub capacity_type: CapacityType,
    pub reservation_kind: Option<Kind>,
    pub placement: Placement,
    pub enclave: bool,
    pub labels: Labels,
    pub taints: Vec<Taint>,
    pub tags: Tags,
}

/// What differs between the instance types of one launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Variation<'a> {
    pub image_id: &'a str,
    pub max_pods: i64,
    pub efa_interfaces: i32,
    pub reservation_id: Option<&'a str>,
}

impl Recipe<'_> {
    pub fn template(&self, variation: Variation) -> Result<CreateLaunchTemplate, CloudError> {
        let spec = &self.class.spec;
        let image = self.status.amis.iter().find(|ami| ami.id == variation.image_id);
        let node = Registration {
            labels: &self.labels,
            taints: &self.taints,
            max_pods: variation.max_pods,
            image_name: image.and_then(|ami| ami.name.as_deref()).unwrap_or_default(),
        };
        let user_data = self.blueprint.bootstrap.user_data(self.class, self.cluster, node)?;
        // CreateFleet cannot tag these two, and the IAM policy wants tags on all that it creates.
        let mut tag_specifications = vec![specification("network-interface", &self.tags)];
        if self.capacity_type == CapacityType::Spot {
            tag_specifications.push(specification("spot-instances-request", &self.tags));
        }
        let nested = spec.cpu_options.as_ref().and_then(|options| options.nested_virtualization);
        let preference = match variation.reservation_id {
            Some(_) => Some("capacity-reservations-only"),
            // Otherwise the instance could use up an open reservation that was bought for something else.
            None => self.cluster.settings.reserved_capacity.then_some("none"),
        };
        let data = LaunchTemplateData {
            image_id: Some(variation.image_id.into()),
            user_data: (!user_data.is_empty()).then(|| BASE64_STANDARD.encode(user_data)),
            iam_instance_profile_name: self.status.instance_profile.clone(),
            monitoring: Some(spec.detailed_monitoring.unwrap_or(false)),
            enclave: Some(self.enclave),
            nested_virtualization: nested.map(|toggle| toggle.to_string()),
            placement: Some(self.placement.clone()),
            metadata_options: Some(self.metadata_options()),
            block_device_mappings: self.blueprint.volumes.mappings.clone(),
            network_interfaces: self.interfaces(variation.efa_interfaces),
            capacity_reservation_preference: preference.map(Into::into),
            capacity_reservation_id: variation.reservation_id.map(Into::into),
            market_type: self.reservation_kind.and_then(Kind::market_type).map(Into::into),
            tag_specifications,
            ..Default::default()
        };
        Ok(CreateLaunchTemplate {
            launch_template_name: format!("{NAME_PREFIX}{}", fnv1(format!("{data:?}").as_bytes())),
            launch_template_data: data,
            tag_specifications: vec![specification("launch-template", &self.tags)],
            ..Default::default()
        })
    }

    fn metadata_options(&self) -> MetadataOptions {
        let given = self.class.spec.metadata_options.clone().unwrap_or_default();
        let default = kerf_api::MetadataOptions::served_by_default();
        // The isolated regions reject the IPv6 option, whatever its value.
        let has_ipv6 = !self.cluster.settings.region.starts_with("us-iso");
        let ipv6 = given.http_protocol_ipv6.or(default.http_protocol_ipv6).filter(|_| has_ipv6);
        let hop_limit = given.http_put_response_hop_limit.or(default.http_put_response_hop_limit);
        MetadataOptions {
            http_endpoint: given.http_endpoint.or(default.http_endpoint).map(|toggle| toggle.to_string()),
            http_protocol_ipv6: ipv6.map(|toggle| toggle.to_string()),
            http_put_response_hop_limit: hop_limit.and_then(|hops| hops.try_into().ok()),
            http_tokens: given.http_tokens.or(default.http_tokens).map(|tokens| tokens.to_string()),
            // With tags in the metadata, EC2 refuses keys with a slash, and most of ours have one.
            instance_metadata_tags: Some("disabled".into()),
        }
    }

    pub fn interfaces(&self, efa_interfaces: i32) -> Vec<NetworkInterface> {
        interfaces::for_launch(self.cluster.settings, self.class, self.status, efa_interfaces)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::Settings;
    use crate::fixtures::{class, settings, with_recipe};

    const PLAIN: Variation =
        Variation { image_id: "ami-1", max_pods: 29, efa_interfaces: 0, reservation_id: None };

    fn template(settings: Settings, spec: serde_json::Value, variation: Variation) -> CreateLaunchTemplate {
        with_recipe(&settings, &class(spec), |recipe| recipe.template(variation).unwrap())
    }

    #[test]
    fn the_name_follows_the_content() {
        let name = |spec, variation| template(settings(), spec, variation).launch_template_name;
        assert_eq!(name(json!({}), PLAIN), name(json!({}), PLAIN));
        assert_ne!(name(json!({}), PLAIN), name(json!({}), Variation { max_pods: 58, ..PLAIN }));
        assert_ne!(name(json!({}), PLAIN), name(json!({"tags": {"team": "a"}}), PLAIN));
    }

    #[test]
    fn metadata_needs_tokens_and_is_out_of_pods_reach_by_default() {
        let options =
            |settings, spec| template(settings, spec, PLAIN).launch_template_data.metadata_options.unwrap();
        let default = options(settings(), json!({}));
        assert_eq!(
            (default.http_tokens.as_deref(), default.http_put_response_hop_limit),
            (Some("required"), Some(1))
        );
        let two_hops = options(settings(), json!({"metadataOptions": {"httpPutResponseHopLimit": 2}}));
        assert_eq!(two_hops, MetadataOptions { http_put_response_hop_limit: Some(2), ..default.clone() });
        let isolated = options(Settings { region: "us-iso-east-1".into(), ..settings() }, json!({}));
        assert_eq!(isolated, MetadataOptions { http_protocol_ipv6: None, ..default });
    }
}
