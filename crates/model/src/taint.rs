use std::fmt;
use std::str::FromStr;

use smol_str::SmolStr;

/// Keys of taints that have a fixed meaning.
pub mod taint_key {
    /// On a node that is being removed.
    pub const DISRUPTED: &str = "karpenter.sh/disrupted";
    /// On a node from its boot until it has its claim's labels and taints.
    pub const UNREGISTERED: &str = "karpenter.sh/unregistered";
    pub const NOT_READY: &str = "node.kubernetes.io/not-ready";
    pub const UNREACHABLE: &str = "node.kubernetes.io/unreachable";
    /// How a cordon looks to tolerations.
    pub const UNSCHEDULABLE: &str = "node.kubernetes.io/unschedulable";
    pub const CLOUD_UNINITIALIZED: &str = "node.cloudprovider.kubernetes.io/uninitialized";
    pub const READINESS_PREFIX: &str = "readiness.k8s.io/";
    /// On a node while the pods that are planned for it are steered onto it. The value is its
    /// claim's name.
    pub const GATE: &str = "kerf.dev/gate";
    /// `PreferNoSchedule`, on a node that waits for its turn to be drained.
    pub const DEPARTING: &str = "kerf.dev/departing";
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum TaintEffect {
    NoSchedule,
    PreferNoSchedule,
    NoExecute,
}

impl TaintEffect {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::NoSchedule => "NoSchedule",
            Self::PreferNoSchedule => "PreferNoSchedule",
            Self::NoExecute => "NoExecute",
        }
    }
}

impl FromStr for TaintEffect {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        [Self::NoSchedule, Self::PreferNoSchedule, Self::NoExecute]
            .into_iter()
            .find(|effect| effect.as_str() == text)
            .ok_or_else(|| {
                format!("{text:?} is not an effect: use NoSchedule, PreferNoSchedule or NoExecute")
            })
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Taint {
    pub key: SmolStr,
    pub value: SmolStr,
    pub effect: TaintEffect,
}

impl Taint {
    pub fn new(key: &str, value: &str, effect: TaintEffect) -> Self {
        Self { key: key.into(), value: value.into(), effect }
    }

    pub fn disrupted() -> Self {
        Self::new(taint_key::DISRUPTED, "", TaintEffect::NoSchedule)
    }

    pub fn cordon() -> Self {
        Self::new(taint_key::UNSCHEDULABLE, "", TaintEffect::NoSchedule)
    }

    /// A node has at most one taint for each key and effect, whatever its value.
    pub fn is_same_as(&self, other: &Self) -> bool {
        self.key == other.key && self.effect == other.effect
    }

    /// Whether a new node is expected to lose this taint by itself as it starts.
    pub fn is_ephemeral(&self) -> bool {
        use TaintEffect::{NoExecute, NoSchedule};
        matches!(
            (self.key.as_str(), self.effect),
            (taint_key::NOT_READY, NoSchedule | NoExecute)
                | (taint_key::UNREACHABLE | taint_key::CLOUD_UNINITIALIZED, NoSchedule)
                | (taint_key::UNREGISTERED, NoExecute)
        ) || self.key.starts_with(taint_key::READINESS_PREFIX)
    }
}

impl fmt::Display for Taint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let equals = if self.value.is_empty() { "" } else { "=" };
        write!(f, "{}{equals}{}:{}", self.key, self.value, self.effect.as_str())
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum TolerationOperator {
    #[default]
    Equal,
    Exists,
    /// Tolerates a taint whose value is a greater integer than the toleration's.
    Gt,
    /// Tolerates a taint whose value is a lesser integer than the toleration's.
    Lt,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Toleration {
    /// Empty for every key.
    pub key: SmolStr,
    pub operator: TolerationOperator,
    pub value: SmolStr,
    /// `None` for every effect.
    pub effect: Option<TaintEffect>,
}

impl Toleration {
    pub fn tolerates(&self, taint: &Taint) -> bool {
        let numbers = || Some((taint.value.parse::<i64>().ok()?, self.value.parse::<i64>().ok()?));
        self.effect.is_none_or(|effect| effect == taint.effect)
            && (self.key.is_empty() || self.key == taint.key)
            && match self.operator {
                TolerationOperator::Equal => self.value == taint.value,
                TolerationOperator::Exists => true,
                TolerationOperator::Gt => numbers().is_some_and(|(found, limit)| found > limit),
                TolerationOperator::Lt => numbers().is_some_and(|(found, limit)| found < limit),
            }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_toleration_matches_on_key_value_and_effect() {
        use TolerationOperator::{Equal, Exists, Gt, Lt};
        let taint = Taint::new("tier", "5", TaintEffect::NoSchedule);
        for (key, operator, value, effect, expected) in [
            ("tier", Equal, "5", None, true),
            ("tier", Equal, "6", None, false),
            ("tier", Equal, "5", Some(TaintEffect::NoExecute), false),
            ("other", Exists, "", None, false),
            ("", Exists, "", None, true),
            ("tier", Gt, "4", None, true),
            ("tier", Gt, "5", None, false),
            ("tier", Lt, "6", None, true),
            ("tier", Lt, "x", None, false),
        ] {
            let toleration = Toleration { key: key.into(), operator, value: value.into(), effect };
            assert_eq!(toleration.tolerates(&taint), expected, "{toleration:?}");
        }
    }
}
