//! What a new instance is told so that it joins the cluster as the right node.

mod mime;

use kerf_api::{AmiFamily, Ec2NodeClass, Taint, TaintEffect};
use kerf_engine::contract::CloudError;
use kerf_model::{Labels, label, taint_key};
use serde_json::{Value, json};

use self::mime::Part;
use crate::Settings;
use crate::error::cloud_error;

/// EC2's limit, before base64.
const MAX_BYTES: usize = 16 * 1024;
const NODE_CONFIG: &str = "application/node.eks.aws";
const SHELL_SCRIPT: &str = "text/x-shellscript; charset=\"us-ascii\"";

/// How a class's image joins a cluster, with the user's own share of that.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Bootstrap {
    /// AL2023's nodeadm merges all NodeConfigs in order, so kerf's goes after these parts.
    Nodeadm(Vec<Part>),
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
}

impl Bootstrap {
    /// The error names the field, counting from `spec`.
    pub fn of(class: &Ec2NodeClass) -> Result<Self, String> {
        let given = class.spec.user_data.as_deref().unwrap_or_default();
        if class.ami_family() == AmiFamily::Custom {
            return Ok(Self::Verbatim(given.into()));
        }
        user_parts(&given.replace('\r', "")).map(Self::Nodeadm).map_err(|error| format!("userData: {error}"))
    }

    pub fn needs_service_cidr(&self) -> bool {
        matches!(self, Self::Nodeadm(_))
    }

    pub fn user_data(
        &self,
        class: &Ec2NodeClass,
        cluster: ClusterAccess,
        node: Registration,
    ) -> Result<String, CloudError> {
        let text = match self {
            Self::Verbatim(text) => text.clone(),
            Self::Nodeadm(parts) => {
                let own = Part::new(NODE_CONFIG, &node_config(class, cluster, node)?);
                mime::join(parts.iter().chain([&own]))
            }
        };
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

fn user_parts(given: &str) -> Result<Vec<Part>, String> {
    let trimmed = given.trim_start();
    if trimmed.is_empty() {
        return Ok(Vec::new());
    }
    if trimmed.starts_with("MIME-Version:") || trimmed.starts_with("Content-Type:") {
        return mime::split(trimmed);
    }
    // To YAML, `#!/bin/sh` is a comment and `echo note: hi` a mapping.
    let is_mapping = !trimmed.starts_with("#!")
        && serde_saphyr::from_multiple::<Value>(given)
            .is_ok_and(|documents| documents.first().is_some_and(Value::is_object));
    Ok(vec![Part::new(if is_mapping { NODE_CONFIG } else { SHELL_SCRIPT }, given)])
}

fn node_config(
    class: &Ec2NodeClass,
    cluster: ClusterAccess,
    node: Registration,
) -> Result<String, CloudError> {
    let settings = cluster.settings;
    // Only the user's reservations are written: the image works out the others for itself.
    let mut kubelet = class.spec.kubelet.clone().unwrap_or_default();
    kubelet.max_pods = kubelet.max_pods.or(i32::try_from(node.max_pods).ok());
    let named = kubelet.cluster_dns.filter(|addresses| !addresses.is_empty());
    kubelet.cluster_dns = named.or_else(|| settings.cluster_dns.map(|address| vec![address.to_string()]));
    let mut config = json!(kubelet);
    config["registerWithTaints"] = json!(boot_taints(node.taints));

    let mut spec = json!({
        "cluster": {"name": settings.cluster_name, "apiServerEndpoint": cluster.endpoint, "cidr": cluster.service_cidr},
        "kubelet": {"config": config, "flags": [node_labels_flag(node.labels)?]},
    });
    if !settings.cluster_ca_bundle.is_empty() {
        spec["cluster"]["certificateAuthority"] = json!(settings.cluster_ca_bundle);
    }
    if let Some(policy) = class.spec.instance_store_policy {
        spec["instance"] = json!({"localStorage": {"strategy": policy}});
    }
    let document = json!({"apiVersion": "node.eks.aws/v1alpha1", "kind": "NodeConfig", "spec": spec});
    // nodeadm reads YAML 1.1, in which a bare `on` or `010` is not a string.
    let options = serde_saphyr::ser_options! { quote_all: true, prefer_block_scalars: false };
    serde_saphyr::to_string_with_options(&document, options)
        .map_err(|error| cloud_error("LaunchFailed", format!("the NodeConfig could not be written: {error}")))
}

/// The kubelet refuses to start with two taints of one key and effect.
fn boot_taints(taints: &[Taint]) -> Vec<Taint> {
    let unregistered = Taint::new(taint_key::UNREGISTERED, TaintEffect::NoExecute);
    let mut distinct: Vec<Taint> = Vec::new();
    for taint in taints.iter().chain([&unregistered]) {
        if !distinct.iter().any(|known| known.is_same(taint)) {
            distinct.push(Taint { time_added: None, ..taint.clone() });
        }
    }
    distinct
}

fn node_labels_flag(labels: &Labels) -> Result<String, CloudError> {
    let mut labels = labels.clone();
    // The kubelet has the claim's taints from the start. Copying them again on registration would
    // put back a startup taint that was already lifted.
    labels.insert(label::DO_NOT_SYNC_TAINTS.into(), "true".into());
    labels.retain(|key, _| kubelet_may_set(key));
    let pairs: Vec<_> = labels.iter().map(|(key, value)| format!("{key}={value}")).collect();
    // The flag passes through systemd's word splitting, which offers no way to escape it.
    let is_plain = |text: &str| text.chars().all(|c| c.is_ascii_alphanumeric() || "-_./".contains(c));
    match labels.iter().find(|(key, value)| !is_plain(key) || !is_plain(value)) {
        Some((key, value)) => {
            Err(cloud_error("LaunchFailed", format!("{key:?}: {value:?} is not a valid label")))
        }
        None => Ok(format!("--node-labels=\"{}\"", pairs.join(","))),
    }
}

/// A kubelet that gives itself an unknown label of Kubernetes' own domains does not start.
fn kubelet_may_set(key: &str) -> bool {
    let domain = key.split_once('/').map_or("", |(domain, _)| domain);
    let is_under =
        |reserved| domain.strip_suffix(reserved).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'));
    !is_under("kubernetes.io") && !is_under("k8s.io")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::{class, settings};

    fn render(spec: Value, labels: &[(&str, &str)], taints: &[Taint]) -> Result<String, CloudError> {
        let (class, settings, labels) = (class(spec), settings(), label::from_pairs(labels.iter().copied()));
        let cluster =
            ClusterAccess { settings: &settings, endpoint: "https://api", service_cidr: "10.100.0.0/16" };
        Bootstrap::of(&class).unwrap().user_data(
            &class,
            cluster,
            Registration { labels: &labels, taints, max_pods: 29 },
        )
    }

    fn generated_spec(user_data: &str) -> Value {
        let (_, last) = user_data.rsplit_once("Content-Type: application/node.eks.aws\n\n").unwrap();
        serde_saphyr::from_str::<Value>(last.strip_suffix("--//--\n").unwrap()).unwrap()["spec"].take()
    }

    #[test]
    fn a_plain_class_gets_one_node_config() {
        let labels =
            [("team", "a"), ("node-role.kubernetes.io/x", ""), ("k8s.io/y", "1"), ("notk8s.io/z", "1")];
        let user_data = render(json!({}), &labels, &[]).unwrap();
        assert!(
            user_data
                .starts_with("MIME-Version: 1.0\nContent-Type: multipart/mixed; boundary=\"//\"\n\n--//\n")
        );
        let expected = json!({
            "cluster": {"name": "demo", "apiServerEndpoint": "https://api", "certificateAuthority": "Y2E=", "cidr": "10.100.0.0/16"},
            "kubelet": {
                "config": {
                    "clusterDNS": ["10.100.0.10"],
                    "maxPods": 29,
                    "registerWithTaints": [{"key": "karpenter.sh/unregistered", "effect": "NoExecute"}],
                },
                "flags": ["--node-labels=\"karpenter.sh/do-not-sync-taints=true,notk8s.io/z=1,team=a\""],
            },
        });
        assert_eq!(generated_spec(&user_data), expected);
    }

    #[test]
    fn kubelet_settings_pass_through_under_their_own_names() {
        let mut kubelet = json!({
            "clusterDNS": ["169.254.20.10"], "maxPods": 50, "podsPerCore": 9, "cpuCFSQuota": false,
            "kubeReserved": {"cpu": "1"}, "evictionSoft": {"memory.available": "5%"},
            "evictionSoftGracePeriod": {"memory.available": "1m0s"}, "imageGCHighThresholdPercent": 80,
        });
        let spec = generated_spec(
            &render(json!({"kubelet": kubelet, "instanceStorePolicy": "RAID0"}), &[], &[]).unwrap(),
        );
        kubelet["registerWithTaints"] = json!([{"key": "karpenter.sh/unregistered", "effect": "NoExecute"}]);
        assert_eq!(spec["kubelet"]["config"], kubelet);
        assert_eq!(spec["instance"]["localStorage"]["strategy"], "RAID0");
    }

    #[test]
    fn taint_values_stay_text_and_repeats_are_dropped() {
        let taint = |key, value: &str| Taint {
            value: Some(value.into()),
            ..Taint::new(key, TaintEffect::NoSchedule)
        };
        let taints = [taint("a", "on"), taint("b", "x'\n  y: \"z"), taint("a", "again")];
        let user_data = render(json!({}), &[], &taints).unwrap();
        assert!(!user_data.contains(": on"), "{user_data}");
        let written = generated_spec(&user_data)["kubelet"]["config"]["registerWithTaints"].take();
        assert_eq!(
            serde_json::from_value::<Vec<Taint>>(written).unwrap().split_last().unwrap().1,
            &taints[..2]
        );
    }

    #[test]
    fn the_users_part_comes_first_with_the_right_type() {
        let cases = [
            ("#!/bin/bash\r\necho note: hi\r\n", SHELL_SCRIPT, "#!/bin/bash\necho note: hi\n"),
            ("echo hi", SHELL_SCRIPT, "echo hi"),
            ("---\nkind: NodeConfig\n", NODE_CONFIG, "---\nkind: NodeConfig\n"),
            (
                "\nMIME-Version: 1.0\nContent-Type: multipart/mixed; boundary=\"X\"\n\n--X\nContent-Type: a/b\n\nbody\n--X--",
                "a/b",
                "body",
            ),
        ];
        for (given, content_type, body) in cases {
            let parts = mime::split(&render(json!({"userData": given}), &[], &[]).unwrap()).unwrap();
            assert_eq!((parts.len(), &parts[0]), (2, &Part::new(content_type, body)), "{given}");
        }
    }

    #[test]
    fn custom_user_data_is_untouched() {
        assert_eq!(
            render(json!({"amiFamily": "Custom", "userData": "a\r\nb"}), &[("x", "y")], &[]).unwrap(),
            "a\r\nb"
        );
    }

    #[test]
    fn what_would_break_the_boot_is_refused() {
        let too_long = render(json!({"userData": "#!/bin/sh\n".repeat(1700)}), &[], &[]);
        assert_eq!(too_long.unwrap_err().reason, "UserDataSizeLimitExceeded");
        let smuggled = render(json!({}), &[("team", "a\" --anonymous-auth=\"true")], &[]);
        assert!(smuggled.unwrap_err().message.contains("not a valid label"));
    }
}
