use std::fmt;
use std::hash::{Hash, Hasher};
use std::net::IpAddr;
use std::num::ParseIntError;
use std::str::FromStr;

use smol_str::SmolStr;

use crate::{Labels, Requirements, Resources, Selector, Taint, TaintEffect, Toleration, label};

/// All that decides where a pod may run, apart from its volumes. Replicas share one shape.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PodShape {
    pub namespace: SmolStr,
    pub labels: Labels,
    /// The effective request, with init containers, sidecars, overhead and one of `pods`.
    pub requests: Resources,
    pub priority: i32,
    pub node_selector: Labels,
    /// Required node affinity: one term must match. With no terms, every node does.
    pub node_terms: Vec<NodeTerm>,
    pub preferred_node_terms: Vec<Weighted<NodeTerm>>,
    pub tolerations: Vec<Toleration>,
    pub host_ports: Vec<HostPort>,
    pub spreads: Vec<TopologySpread>,
    pub affinity: Vec<PodAffinityTerm>,
    pub anti_affinity: Vec<PodAffinityTerm>,
    pub preferred_affinity: Vec<Weighted<PodAffinityTerm>>,
    pub preferred_anti_affinity: Vec<Weighted<PodAffinityTerm>>,
    /// Whether it asks for devices through dynamic resource allocation.
    pub has_resource_claims: bool,
    /// A rule that could not be read. No node is bought for such a pod, and it keeps the one it has.
    pub unsupported: Option<SmolStr>,
}

impl PodShape {
    pub fn tolerates(&self, taint: &Taint) -> bool {
        self.tolerations.iter().any(|toleration| toleration.tolerates(taint))
    }

    /// The first of `taints` that keeps the pod off a node. `PreferNoSchedule` never does.
    pub fn first_untolerated<'a>(&self, taints: impl IntoIterator<Item = &'a Taint>) -> Option<&'a Taint> {
        taints
            .into_iter()
            .find(|taint| taint.effect != TaintEffect::PreferNoSchedule && !self.tolerates(taint))
    }

    /// Whether the node selector and the required node affinity allow a node.
    pub fn selects_node(&self, name: &str, labels: &Labels) -> bool {
        self.node_selector.iter().all(|(key, value)| labels.get(key) == Some(value))
            && (self.node_terms.is_empty() || self.node_terms.iter().any(|term| term.matches(name, labels)))
    }

    /// The same before and after the pod is bound: from Kubernetes 1.35 on, binding copies the
    /// node's zone and region into the pod's labels.
    pub fn digest(&self) -> ShapeDigest {
        let mut hasher = Fnv(0xcbf2_9ce4_8422_2325);
        let is_set_by_binding = |key: &SmolStr| key == label::ZONE || key == label::REGION;
        if self.labels.keys().any(is_set_by_binding) {
            let mut unbound = self.clone();
            unbound.labels.retain(|key, _| !is_set_by_binding(key));
            unbound.hash(&mut hasher);
        } else {
            self.hash(&mut hasher);
        }
        ShapeDigest(hasher.finish())
    }
}

/// A short name for a shape, the same in every process of one build of kerf. Another build may
/// name the shape differently, so a stored digest is only ever a hint.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ShapeDigest(u64);

impl fmt::Display for ShapeDigest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}", self.0)
    }
}

impl FromStr for ShapeDigest {
    type Err = ParseIntError;

    fn from_str(text: &str) -> Result<Self, ParseIntError> {
        u64::from_str_radix(text, 16).map(Self)
    }
}

struct Fnv(u64);

impl Hasher for Fnv {
    fn finish(&self) -> u64 {
        self.0
    }

    fn write(&mut self, bytes: &[u8]) {
        for &byte in bytes {
            self.0 = (self.0 ^ u64::from(byte)).wrapping_mul(0x0100_0000_01b3);
        }
    }
}

/// One term of a node affinity.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct NodeTerm {
    pub labels: Requirements,
    /// `matchFields`, whose only key is [`NodeTerm::NAME_FIELD`].
    pub fields: Requirements,
}

impl NodeTerm {
    pub const NAME_FIELD: &str = "metadata.name";

    /// An empty term matches no node.
    pub fn matches(&self, name: &str, labels: &Labels) -> bool {
        !(self.labels.is_empty() && self.fields.is_empty())
            && self.labels.matches(labels)
            && self.fields.admits(Self::NAME_FIELD, Some(name))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Weighted<T> {
    pub weight: i32,
    pub term: T,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Protocol {
    #[default]
    Tcp,
    Udp,
    Sctp,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct HostPort {
    pub port: u16,
    pub protocol: Protocol,
    /// `None` for every address of the node.
    pub ip: Option<IpAddr>,
}

impl HostPort {
    pub fn clashes_with(&self, other: &Self) -> bool {
        (self.port, self.protocol) == (other.port, other.protocol)
            && (self.ip.is_none() || other.ip.is_none() || self.ip == other.ip)
    }
}

/// A topology spread constraint. It counts pods of the pod's own namespace.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TopologySpread {
    pub topology_key: SmolStr,
    pub max_skew: u32,
    /// 1 if not given.
    pub min_domains: u32,
    /// True for `DoNotSchedule`, false for `ScheduleAnyway`.
    pub required: bool,
    /// With the pod's own values for `matchLabelKeys` merged in.
    pub selector: Selector,
    pub honor_node_affinity: bool,
    pub honor_taints: bool,
}

/// A term of a pod affinity or anti-affinity.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PodAffinityTerm {
    pub topology_key: SmolStr,
    /// With the pod's own values for `matchLabelKeys` and `mismatchLabelKeys` merged in.
    pub selector: Selector,
    /// Holds the pod's own namespace if the term gives neither a list nor a selector.
    pub namespaces: Vec<SmolStr>,
    pub namespace_selector: Selector,
}

impl PodAffinityTerm {
    /// Whether the term is about `pod`, whose namespace has `namespace_labels`.
    pub fn selects(&self, pod: &PodShape, namespace_labels: &Labels) -> bool {
        (self.namespaces.contains(&pod.namespace) || self.namespace_selector.matches(namespace_labels))
            && self.selector.matches(&pod.labels)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Requirement;

    #[test]
    fn the_selector_and_one_affinity_term_must_both_match() {
        let zone = |name| NodeTerm {
            labels: [(label::ZONE, Requirement::one_of([name]))].into_iter().collect(),
            ..NodeTerm::default()
        };
        let pod = PodShape {
            node_selector: label::from_pairs([("disk", "ssd")]),
            node_terms: vec![NodeTerm::default(), zone("a"), zone("b")],
            ..PodShape::default()
        };
        let on =
            |zone, disk| pod.selects_node("n", &label::from_pairs([(label::ZONE, zone), ("disk", disk)]));
        assert_eq!([on("b", "ssd"), on("c", "ssd"), on("a", "hdd")], [true, false, false]);
    }

    #[test]
    fn ports_clash_unless_protocol_or_both_addresses_differ() {
        let on = |ip: Option<&str>, protocol| HostPort {
            port: 80,
            protocol,
            ip: ip.map(|ip| ip.parse().unwrap()),
        };
        let first = on(Some("127.0.0.1"), Protocol::Tcp);
        assert!(first.clashes_with(&on(None, Protocol::Tcp)));
        assert!(!first.clashes_with(&on(None, Protocol::Udp)));
        assert!(!first.clashes_with(&on(Some("127.0.0.2"), Protocol::Tcp)));
    }

    #[test]
    fn a_digest_tells_shapes_apart_and_reads_back() {
        let digest = PodShape::default().digest();
        assert_ne!(digest, PodShape { priority: 1, ..PodShape::default() }.digest());
        assert_eq!(digest.to_string().parse(), Ok(digest));
    }

    #[test]
    fn the_labels_that_binding_adds_leave_the_digest_alone() {
        let labelled = |pairs: &[(&str, &str)]| {
            PodShape { labels: label::from_pairs(pairs.iter().copied()), ..PodShape::default() }.digest()
        };
        let pending = labelled(&[("app", "web")]);
        assert_eq!(labelled(&[("app", "web"), (label::ZONE, "a"), (label::REGION, "r")]), pending);
        assert_ne!(labelled(&[("app", "api"), (label::ZONE, "a")]), pending);
    }
}
