//! Labels, and the keys that have a fixed meaning.

use std::collections::BTreeMap;

use smol_str::SmolStr;

pub type Labels = BTreeMap<SmolStr, SmolStr>;

pub const NODE_POOL: &str = "karpenter.sh/nodepool";
pub const CAPACITY_TYPE: &str = "karpenter.sh/capacity-type";
pub const REGISTERED: &str = "karpenter.sh/registered";
pub const INITIALIZED: &str = "karpenter.sh/initialized";
pub const DO_NOT_SYNC_TAINTS: &str = "karpenter.sh/do-not-sync-taints";
pub const HOSTNAME: &str = "kubernetes.io/hostname";
pub const ARCH: &str = "kubernetes.io/arch";
pub const OS: &str = "kubernetes.io/os";
pub const ZONE: &str = "topology.kubernetes.io/zone";
pub const REGION: &str = "topology.kubernetes.io/region";
pub const INSTANCE_TYPE: &str = "node.kubernetes.io/instance-type";
pub const WINDOWS_BUILD: &str = "node.kubernetes.io/windows-build";
pub const EXCLUDE_FROM_LOAD_BALANCERS: &str = "node.kubernetes.io/exclude-from-external-load-balancers";
/// What the nodes of an EKS managed node group have in place of [`CAPACITY_TYPE`].
pub const EKS_CAPACITY_TYPE: &str = "eks.amazonaws.com/capacityType";
/// How EKS labels the nodes of Fargate.
pub const EKS_COMPUTE_TYPE: &str = "eks.amazonaws.com/compute-type";

/// The keys that are well known on every cloud. A cloud adds its own in
/// [`InstanceTypes::well_known`](crate::InstanceTypes::well_known).
pub const WELL_KNOWN: [&str; 8] =
    [NODE_POOL, CAPACITY_TYPE, ZONE, REGION, INSTANCE_TYPE, WINDOWS_BUILD, ARCH, OS];

/// Labels that the kubelet and the cloud's controllers copy from another key, and that key.
const ALIASES: [(&str, &str); 6] = [
    ("failure-domain.beta.kubernetes.io/zone", ZONE),
    ("topology.ebs.csi.aws.com/zone", ZONE),
    ("failure-domain.beta.kubernetes.io/region", REGION),
    ("beta.kubernetes.io/arch", ARCH),
    ("beta.kubernetes.io/os", OS),
    ("beta.kubernetes.io/instance-type", INSTANCE_TYPE),
];

/// The key under which a node that does not exist yet carries the value of `key`.
pub fn canonical(key: &str) -> &str {
    ALIASES.iter().find(|(alias, _)| *alias == key).map_or(key, |(_, original)| original)
}

/// Adds the copies that a node has once it has fully started.
pub fn add_aliases(labels: &mut Labels) {
    for (alias, original) in ALIASES {
        if let Some(value) = labels.get(original).cloned() {
            labels.entry(SmolStr::new_static(alias)).or_insert(value);
        }
    }
}

/// Whether the key's prefix is `domain`, or a subdomain of it.
pub fn is_within(key: &str, domain: &str) -> bool {
    let rest = key.split_once('/').and_then(|(prefix, _)| prefix.strip_suffix(domain));
    rest.is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
}

/// What a label's name must be, and its value unless empty: at most 63 letters, digits, `-`, `_` and `.`,
/// beginning and ending with a letter or digit.
pub fn is_word(text: &str) -> bool {
    let alphanumeric = |c: char| c.is_ascii_alphanumeric();
    text.len() <= 63
        && text.starts_with(alphanumeric)
        && text.ends_with(alphanumeric)
        && text.chars().all(|c| alphanumeric(c) || "-_.".contains(c))
}

/// Builds labels from pairs of text.
pub fn from_pairs<K: AsRef<str>, V: AsRef<str>>(pairs: impl IntoIterator<Item = (K, V)>) -> Labels {
    pairs.into_iter().map(|(key, value)| (SmolStr::new(key), SmolStr::new(value))).collect()
}
