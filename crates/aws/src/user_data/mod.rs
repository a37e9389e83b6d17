//! What a new instance is told so that it joins the cluster as the right node.

mod bottlerocket;
mod kubelet;
mod mime;
mod nodeadm;
mod scripts;
#[cfg(test)]
mod tests;

use kerf_api::{AmiFamily, Ec2NodeClass, Taint};
use kerf_engine::CloudError;
use kerf_model::Labels;

use self::kubelet::Kubelet;
use self::mime::Part;
use crate::Settings;
use crate::error::cloud_error;

/// EC2's limit, before base64.
const MAX_BYTES: usize = 16 * 1024;

/// How a class's image joins a cluster, with the user's own share of that, which always comes first.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Bootstrap {
    /// AL2023's nodeadm merges all NodeConfigs in order.
    Nodeadm(Vec<Part>),
    /// On AL2, cloud-init runs the parts, the last of which calls `bootstrap.sh`.
    CloudInit(Vec<Part>),
    Bottlerocket(bottlerocket::UserSettings),
    PowerShell(String),
    Verbatim(String),
}

/// The cluster that a node joins.
#[derive(Clone, Copy)]
pub(crate) struct ClusterAccess<'a> {
    pub settings: &'a Settings,
    pub endpoint: &'a str,
    /// Needed by nodeadm only.
    pub service_cidr: &'a str,
}

/// What the kubelet registers with.
#[derive(Clone, Copy)]
pub(crate) struct Registration<'a> {
    pub labels: &'a Labels,
    pub taints: &'a [Taint],
    pub max_pods: i64,
    /// Of the image that it boots.
    pub image_name: &'a str,
}

/// What an editor on Windows adds would hide a script's `#!`.
fn for_linux(text: &str) -> String {
    text.trim_start_matches('\u{feff}').replace('\r', "")
}

impl Bootstrap {
    /// The error names the field, counting from `spec`.
    pub fn of(class: &Ec2NodeClass) -> Result<Self, String> {
        let given = class.spec.user_data.as_deref().unwrap_or_default();
        let parsed = match class.ami_family() {
            AmiFamily::Al2023 => nodeadm::user_parts(&for_linux(given)).map(Self::Nodeadm),
            AmiFamily::Al2 => {
                mime::user_parts(&for_linux(given), |_| mime::SHELL_SCRIPT).map(Self::CloudInit)
            }
            AmiFamily::Bottlerocket => bottlerocket::UserSettings::parse(given).map(Self::Bottlerocket),
            AmiFamily::Windows2019 | AmiFamily::Windows2022 | AmiFamily::Windows2025 => {
                Ok(Self::PowerShell(given.trim_start_matches('\u{feff}').into()))
            }
            AmiFamily::Custom => Ok(Self::Verbatim(given.into())),
        };
        parsed.map_err(|error| format!("userData: {error}"))
    }

    pub fn needs_service_cidr(&self) -> bool {
        matches!(self, Self::Nodeadm(_))
    }

    /// Names what of `spec.userData` no node will get.
    pub fn warning(&self, class: &Ec2NodeClass) -> Option<CloudError> {
        let problem = match self {
            Self::Nodeadm(_) => nodeadm::misreading(&for_linux(class.spec.user_data.as_ref()?))?,
            Self::Bottlerocket(settings) if !settings.dropped.is_empty() => format!(
                "nodes do not get {}; correct the name, or use amiFamily Custom to set it",
                settings.dropped.join(", ")
            ),
            _ => return None,
        };
        Some(cloud_error("UserDataIgnored", format!("spec.userData: {problem}")))
    }

    pub fn user_data(
        &self,
        class: &Ec2NodeClass,
        cluster: ClusterAccess,
        node: Registration,
    ) -> Result<String, CloudError> {
        let kubelet = Kubelet::of(class, cluster.settings, node);
        let raid0 = class.spec.instance_store_policy.is_some();
        let after = |parts: &[Part], content_type, own: String| {
            mime::join(parts.iter().chain([&Part::new(content_type, &own)]))
        };
        let written = match self {
            Self::Nodeadm(parts) => nodeadm::node_config(cluster, &kubelet, raid0)
                .map(|own| after(parts, nodeadm::CONTENT_TYPE, own)),
            Self::CloudInit(parts) => kubelet.flags().map(|flags| {
                after(parts, mime::SHELL_SCRIPT, scripts::bash(cluster, kubelet.dns(), &flags, raid0))
            }),
            Self::Bottlerocket(settings) => {
                let release = class.alias().map_or(node.image_name, |alias| alias.version);
                Ok(settings.merged(cluster, &kubelet, raid0.then_some(release)))
            }
            Self::PowerShell(given) => {
                kubelet.flags().and_then(|flags| scripts::powershell(given, cluster, kubelet.dns(), &flags))
            }
            Self::Verbatim(text) => Ok(text.clone()),
        };
        let text = written.map_err(|error| cloud_error("LaunchFailed", error))?;
        if text.len() > MAX_BYTES {
            let message = format!(
                "the user data would be {} bytes and EC2 takes {MAX_BYTES}; shorten spec.userData",
                text.len()
            );
            return Err(cloud_error("UserDataSizeLimitExceeded", message));
        }
        Ok(text)
    }
}
