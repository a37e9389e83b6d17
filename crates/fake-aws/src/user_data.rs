//! What an AL2023 machine makes of its user data: nodeadm's part, and the kubelet's checks at start-up.

use std::collections::BTreeMap;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use k8s_openapi::api::core::v1::Taint;
use kerf_api::KubeletConfiguration;
use kerf_aws::capacity::KubeletLimits;
use mail_parser::{MessageParser, MimeHeaders};
use serde::Deserialize;
use serde_json::Value;

use crate::AccountConfig;

/// Why a machine that boots registers no Node.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum JoinError {
    #[error("the user data holds no NodeConfig")]
    NoNodeConfig,
    #[error("the user data's NodeConfig is invalid: {0}")]
    InvalidNodeConfig(String),
    #[error("spec.cluster.{0} in the user data is not this cluster's")]
    OtherCluster(&'static str),
    #[error("the kubelet does not start: {0}")]
    Kubelet(String),
    #[error("the instance has no profile with a role")]
    NoRole,
}

/// The settings that shape a Node.
#[derive(Clone, Debug)]
pub struct Bootstrap {
    pub labels: BTreeMap<String, String>,
    pub taints: Vec<Taint>,
    pub limits: KubeletLimits,
    /// Whether the kubelet's directory is on the instance's own disks, joined as one.
    pub raid0: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct KubeletConfig {
    /// Only a flag sets these.
    #[serde(skip)]
    node_labels: BTreeMap<String, String>,
    register_with_taints: Vec<Taint>,
    max_pods: Option<i32>,
    pods_per_core: Option<i32>,
    kube_reserved: Option<BTreeMap<String, String>>,
    system_reserved: Option<BTreeMap<String, String>>,
    eviction_hard: Option<BTreeMap<String, String>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Spec {
    cluster: Cluster,
    kubelet: Kubelet,
    instance: Value,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Cluster {
    name: String,
    api_server_endpoint: String,
    certificate_authority: String,
    cidr: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Kubelet {
    config: KubeletConfig,
}

pub fn read(user_data: &[u8], account: &AccountConfig) -> Result<Bootstrap, JoinError> {
    let (spec, flags) = merge(node_configs(user_data)?)?;
    check_cluster(&spec.cluster, account)?;
    let mut kubelet = spec.kubelet.config;
    apply_flags(&mut kubelet, &flags).map_err(JoinError::Kubelet)?;
    check_labels_and_taints(&kubelet).map_err(JoinError::Kubelet)?;
    let limits = KubeletLimits::parse(&KubeletConfiguration {
        max_pods: kubelet.max_pods,
        pods_per_core: kubelet.pods_per_core,
        kube_reserved: kubelet.kube_reserved,
        system_reserved: kubelet.system_reserved,
        eviction_hard: kubelet.eviction_hard,
        ..KubeletConfiguration::default()
    });
    Ok(Bootstrap {
        labels: kubelet.node_labels,
        taints: kubelet.register_with_taints,
        limits: limits.map_err(JoinError::Kubelet)?,
        raid0: spec.instance["localStorage"]["strategy"] == "RAID0",
    })
}

/// The parts of a MIME document that are meant for nodeadm, or else the whole as one NodeConfig.
fn node_configs(user_data: &[u8]) -> Result<Vec<Value>, JoinError> {
    let parse = |bytes: &[u8]| serde_saphyr::from_slice::<Value>(bytes);
    let message = MessageParser::default().parse(user_data);
    let Some(message) = message.filter(|message| message.root_part().is_multipart()) else {
        let whole = parse(user_data).ok().filter(|document| document["kind"] == "NodeConfig");
        return Ok(whole.into_iter().collect());
    };
    let parts = message.parts.iter().filter(|part| part.is_content_type("application", "node.eks.aws"));
    parts
        .map(|part| parse(part.contents()).map_err(|error| JoinError::InvalidNodeConfig(error.to_string())))
        .collect()
}

/// Later documents win key by key, except that kubelet flags accumulate.
fn merge(documents: Vec<Value>) -> Result<(Spec, Vec<String>), JoinError> {
    if documents.is_empty() {
        return Err(JoinError::NoNodeConfig);
    }
    let (mut merged, mut flags) = (serde_json::json!({}), Vec::new());
    for document in documents {
        if document["apiVersion"] != "node.eks.aws/v1alpha1" || document["kind"] != "NodeConfig" {
            return Err(JoinError::InvalidNodeConfig("expected a node.eks.aws/v1alpha1 NodeConfig".into()));
        }
        let more = Option::<Vec<String>>::deserialize(&document["spec"]["kubelet"]["flags"]);
        flags.extend(
            more.map_err(|error| JoinError::InvalidNodeConfig(format!("spec.kubelet.flags: {error}")))?
                .unwrap_or_default(),
        );
        if !document["spec"].is_null() {
            json_patch::merge(&mut merged, &document["spec"]);
        }
    }
    let spec = serde_path_to_error::deserialize(merged)
        .map_err(|error| JoinError::InvalidNodeConfig(format!("spec.{error}")))?;
    Ok((spec, flags))
}

fn check_cluster(cluster: &Cluster, account: &AccountConfig) -> Result<(), JoinError> {
    let trusts = |ours: &String| {
        let theirs = certificates(&cluster.certificate_authority);
        *ours == cluster.certificate_authority || certificates(ours).iter().any(|ours| theirs.contains(ours))
    };
    if cluster.name != account.cluster_name {
        Err(JoinError::OtherCluster("name"))
    } else if cluster.api_server_endpoint.trim_end_matches('/')
        != account.cluster_endpoint.trim_end_matches('/')
    {
        Err(JoinError::OtherCluster("apiServerEndpoint"))
    } else if !account.certificate_authority.as_ref().is_none_or(trusts) {
        Err(JoinError::OtherCluster("certificateAuthority"))
    } else if cluster.cidr.is_empty() {
        Err(JoinError::InvalidNodeConfig("spec.cluster.cidr is missing".into()))
    } else {
        Ok(())
    }
}

/// The certificates in a base64 PEM bundle, freed of how their lines were wrapped.
fn certificates(bundle: &str) -> Vec<String> {
    let pem = BASE64_STANDARD.decode(bundle).unwrap_or_default();
    let pem = String::from_utf8_lossy(&pem);
    let blocks = pem.split("-----BEGIN CERTIFICATE-----").skip(1);
    blocks.filter_map(|block| Some(block.split_once("-----END")?.0.split_whitespace().collect())).collect()
}

/// Flags override the configuration file. Those that do not shape a Node are passed over.
fn apply_flags(kubelet: &mut KubeletConfig, flags: &[String]) -> Result<(), String> {
    // The flags reach the kubelet as one line, split at spaces and stripped of quotes.
    let line = flags.join(" ").replace(['"', '\''], "");
    let mut words = line.split_whitespace().peekable();
    while let Some(word) = words.next() {
        let (flag, value) = word
            .split_once('=')
            .unwrap_or_else(|| (word, words.next_if(|next| !next.starts_with('-')).unwrap_or("")));
        let items = value.split(',').filter(|item| !item.is_empty());
        let malformed = |item: &str| format!("{flag}: {item:?} is malformed");
        let pairs = |separator| {
            let pair = |item: &str| {
                item.split_once(separator)
                    .map(|(k, v)| (k.to_owned(), v.to_owned()))
                    .ok_or_else(|| malformed(item))
            };
            items.clone().map(pair).collect::<Result<BTreeMap<_, _>, _>>()
        };
        match flag {
            "--node-labels" => kubelet.node_labels.extend(pairs('=')?),
            "--kube-reserved" => kubelet.kube_reserved = Some(pairs('=')?),
            "--system-reserved" => kubelet.system_reserved = Some(pairs('=')?),
            "--eviction-hard" => kubelet.eviction_hard = Some(pairs('<')?),
            "--max-pods" => kubelet.max_pods = Some(value.parse().map_err(|_| malformed(value))?),
            "--pods-per-core" => kubelet.pods_per_core = Some(value.parse().map_err(|_| malformed(value))?),
            "--register-with-taints" => {
                kubelet.register_with_taints =
                    items.map(|item| taint(item).ok_or_else(|| malformed(item))).collect::<Result<_, _>>()?;
            }
            _ => {}
        }
    }
    Ok(())
}

/// Reads `key=value:Effect` or `key:Effect`.
fn taint(text: &str) -> Option<Taint> {
    let (pair, effect) = text.split_once(':')?;
    let (key, value) = pair.split_once('=').unwrap_or((pair, ""));
    Some(Taint {
        key: key.into(),
        value: (!value.is_empty()).then(|| value.into()),
        effect: effect.into(),
        time_added: None,
    })
}

fn check_labels_and_taints(kubelet: &KubeletConfig) -> Result<(), String> {
    for (key, value) in &kubelet.node_labels {
        if !is_key(key) || !(value.is_empty() || is_name(value)) {
            return Err(format!("--node-labels: {:?} is not a valid label", format!("{key}={value}")));
        }
        if !may_set(key) {
            return Err(format!("--node-labels: a kubelet may not set {key}"));
        }
    }
    let taints = &kubelet.register_with_taints;
    for (index, Taint { key, effect, .. }) in taints.iter().enumerate() {
        if !is_key(key) || !["NoSchedule", "PreferNoSchedule", "NoExecute"].contains(&effect.as_str()) {
            return Err(format!("{:?} is not a valid taint", format!("{key}:{effect}")));
        }
        if taints[..index].iter().any(|earlier| earlier.key == *key && earlier.effect == *effect) {
            return Err(format!("the taint {key}:{effect} is given twice"));
        }
    }
    Ok(())
}

fn is_name(text: &str) -> bool {
    let alphanumeric = |c: char| c.is_ascii_alphanumeric();
    text.len() <= 63
        && text.starts_with(alphanumeric)
        && text.ends_with(alphanumeric)
        && text.chars().all(|c| alphanumeric(c) || "-_.".contains(c))
}

fn is_key(key: &str) -> bool {
    key.split_once('/')
        .map_or_else(|| is_name(key), |(domain, name)| domain.split('.').all(is_name) && is_name(name))
}

/// Kubernetes' own domains are closed to a kubelet, but for two subdomains and a few keys.
fn may_set(key: &str) -> bool {
    let domain = key.split_once('/').map_or("", |(domain, _)| domain);
    let within =
        |parent: &str| domain.strip_suffix(parent).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'));
    !(within("kubernetes.io") || within("k8s.io"))
        || within("kubelet.kubernetes.io")
        || within("node.kubernetes.io")
        || crate::node::STANDARD_LABELS.contains(&key)
}
