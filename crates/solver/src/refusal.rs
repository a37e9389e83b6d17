//! Why a pod gets no node, as data and in words.

use std::fmt;

use kerf_model::{HostPort, Requirement, SmolStr, Taint, resource};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Refusal {
    /// The pod has a rule that could not be read.
    Unsupported(SmolStr),
    /// The pod asks for devices through dynamic resource allocation.
    ResourceClaims,
    NoNodePool,
    /// Every pool with what blocks the pod there, nearest first. Never empty.
    Blocked(Vec<PoolBlocker>),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PoolBlocker {
    pub pool: SmolStr,
    pub blocker: Blocker,
}

/// The first obstacle between a pod and a pool.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Blocker {
    /// The pool's own requirements match no offering.
    EmptyPool,
    /// Each of the pod's affinity terms names particular nodes, or is empty.
    NamedNode,
    /// `offered` holds the values that remain for `key`, given the pod's other requirements.
    Requirement {
        key: SmolStr,
        wanted: Box<Requirement>,
        offered: Vec<SmolStr>,
        /// The key or value that the pod's looks like a slip for.
        meant: Option<SmolStr>,
    },
    Taint(Taint),
    /// The volume of this claim cannot be attached where the pod could otherwise run.
    Volume {
        claim: SmolStr,
    },
    /// A DaemonSet takes the port.
    HostPort(HostPort),
    /// The pod and a DaemonSet's pods must keep apart.
    DaemonAntiAffinity,
    /// `most` is the most that is left beside DaemonSets on a type that meets the other requests.
    /// Below zero, the DaemonSets themselves do not fit, and the pod may request none.
    Resource {
        name: SmolStr,
        requested: i64,
        most: i64,
        /// The resource that `name` looks like a slip for.
        meant: Option<SmolStr>,
    },
    AttachLimit {
        driver: SmolStr,
        volumes: i64,
        most: i64,
    },
    /// Offerings would do, but none can be bought now.
    Unavailable,
    MinValues {
        key: SmolStr,
        wanted: usize,
        possible: usize,
    },
    Spread {
        key: SmolStr,
    },
    Affinity {
        key: SmolStr,
    },
    /// The pod's own, or another pod's against it.
    AntiAffinity {
        key: SmolStr,
    },
    /// `needed` is the capacity of the smallest node that would do.
    Limit {
        resource: SmolStr,
        left: i64,
        needed: i64,
    },
}

impl Refusal {
    /// A stable name for the reason.
    pub fn code(&self) -> &'static str {
        match self {
            Self::Unsupported(_) => "UnsupportedRule",
            Self::ResourceClaims => "ResourceClaimsUnsupported",
            Self::NoNodePool => "NoNodePool",
            Self::Blocked(pools) => pools.first().map_or("NoNodePool", |nearest| nearest.blocker.code()),
        }
    }
}

impl Blocker {
    pub fn code(&self) -> &'static str {
        match self {
            Self::EmptyPool => "NoInstanceTypes",
            Self::Taint(_) => "UntoleratedTaint",
            Self::NamedNode | Self::Requirement { .. } => "IncompatibleRequirements",
            Self::Volume { .. } => "VolumeUnreachable",
            Self::HostPort(_) => "HostPortTaken",
            Self::Resource { .. } | Self::AttachLimit { .. } => "NoInstanceTypeFits",
            Self::Unavailable => "NoOfferingAvailable",
            Self::MinValues { .. } => "MinValuesNotMet",
            Self::Spread { .. } => "TopologySpreadUnsatisfiable",
            Self::Affinity { .. } => "PodAffinityUnsatisfiable",
            Self::AntiAffinity { .. } | Self::DaemonAntiAffinity => "PodAntiAffinityUnsatisfiable",
            Self::Limit { .. } => "LimitReached",
        }
    }

    /// What the pod probably meant to ask for.
    pub fn meant(&self) -> Option<&SmolStr> {
        match self {
            Self::Requirement { meant, .. } | Self::Resource { meant, .. } => meant.as_ref(),
            _ => None,
        }
    }

    /// Higher is nearer to success.
    pub(crate) fn nearness(&self) -> u8 {
        match self {
            Self::EmptyPool => 0,
            Self::NamedNode | Self::Requirement { .. } => 1,
            Self::Taint(_) => 2,
            Self::Volume { .. } => 3,
            Self::HostPort(_) | Self::DaemonAntiAffinity => 4,
            Self::Resource { .. } | Self::AttachLimit { .. } => 5,
            Self::Spread { .. } | Self::Affinity { .. } | Self::AntiAffinity { .. } => 6,
            Self::MinValues { .. } => 7,
            Self::Unavailable => 8,
            Self::Limit { .. } => 9,
        }
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unsupported(rule) => write!(f, "the pod has a rule that kerf cannot read: {rule}"),
            Self::ResourceClaims => f.write_str(
                "the pod has resource claims, for which kerf buys no nodes; request the device as an extended resource",
            ),
            Self::Blocked(pools) if !pools.is_empty() => pools[0].fmt(f),
            Self::NoNodePool | Self::Blocked(_) => {
                f.write_str("no NodePool launches nodes for pods; one must exist, be Ready and have no spec.replicas")
            }
        }
    }
}

impl fmt::Display for PoolBlocker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "NodePool {} {}", self.pool, self.blocker)
    }
}

/// Reads as the rest of a sentence that starts with the pool's name.
impl fmt::Display for Blocker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let hint = self.meant().map(|meant| format!(" (did you mean {meant}?)")).unwrap_or_default();
        match self {
            Self::EmptyPool => f.write_str("has requirements that no offering of its node class meets; widen them"),
            Self::Taint(taint) => write!(f, "has the taint {taint}; add a toleration to the pod"),
            Self::NamedNode => f.write_str("cannot launch a node that the pod's node affinity names; select by label"),
            Self::Requirement { key, wanted, offered, .. } => {
                const SHOWN: usize = 6;
                match offered.len() {
                    0 => write!(f, "does not set {key}")?,
                    1..=SHOWN => write!(f, "offers only {key} [{}]", offered.join(", "))?,
                    all => write!(f, "offers only {key} [{} and {} more]", offered[..SHOWN].join(", "), all - SHOWN)?,
                }
                write!(f, ", and the pod needs {wanted}{hint}; allow that in the pool, or change the pod's node selection")
            }
            Self::Volume { claim } => write!(
                f,
                "has no node for the pod that can reach the volume of {claim}; allow the volume's zone in the pool and the pod"
            ),
            Self::HostPort(port) => {
                write!(f, "runs a DaemonSet on host port {}; give the pod another port", port.port)
            }
            Self::DaemonAntiAffinity => {
                f.write_str("runs a DaemonSet that pod anti-affinity keeps the pod away from; narrow the rule's selector")
            }
            Self::Resource { name, requested, most: most @ ..0, .. } => {
                let excess = resource::quantity(name, most.saturating_neg());
                write!(f, "runs DaemonSets that request {excess} more of {name}{hint} than a node for the pod has")?;
                if *requested > 0 {
                    write!(f, ", and the pod requests {}", resource::quantity(name, *requested))?;
                }
                f.write_str("; allow a type with more, lower their requests or keep them off the pool")
            }
            Self::Resource { name, requested, most: 0, .. } => write!(
                f,
                "has no instance type with {name} to spare, and the pod requests {}{hint}; allow a type that has it",
                resource::quantity(name, *requested)
            ),
            Self::Resource { name, requested, most, .. } => write!(
                f,
                "has at most {} of {name} on a node after DaemonSets, and the pod requests {}; allow larger instance \
                 types or lower the request",
                resource::quantity(name, *most),
                resource::quantity(name, *requested)
            ),
            Self::AttachLimit { driver, volumes, most } => write!(
                f,
                "can attach at most {most} volumes of {driver} to a node, and the pod has {volumes}; allow other instance types"
            ),
            Self::Unavailable => f.write_str(
                "has no offering for the pod that is available now; wait, or allow more instance types, zones or capacity types",
            ),
            Self::MinValues { key, wanted, possible } => write!(
                f,
                "has minValues {wanted} for {key}, and the pod leaves {possible}; lower it, or set the minValues policy to BestEffort"
            ),
            Self::Spread { key } => write!(
                f,
                "has no node in a domain of {key} that the pod's topology spread allows; allow more domains or raise maxSkew"
            ),
            Self::Affinity { key } => write!(
                f,
                "has no node in a domain of {key} with a pod that the pod's affinity selects; start such a pod where this one can run"
            ),
            Self::AntiAffinity { key } => write!(
                f,
                "has no node in a domain of {key} that pod anti-affinity leaves free; allow more domains or make the rule preferred"
            ),
            Self::Limit { resource: name, left, needed } => write!(
                f,
                "has {} left of its limit on {name}, and the pod needs {}; raise spec.limits",
                resource::quantity(name, (*left).max(0)),
                resource::quantity(name, *needed)
            ),
        }
    }
}
