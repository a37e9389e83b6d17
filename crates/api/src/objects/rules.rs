//! Selectors, affinities, spreads and tolerations, from the wire to the model.

use kerf_model::{
    Labels, NodeTerm, Operator, PodAffinityTerm, Requirement, Requirements, Selector, Toleration,
    TolerationOperator, TopologySpread, Weighted,
};
use serde::Deserialize;
use smol_str::SmolStr;

use crate::FieldError;
use crate::error::convert_each;

const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
const PREFERRED: &str = "preferredDuringSchedulingIgnoredDuringExecution";

/// The required terms of an affinity, and the preferred ones.
type Terms<T> = Result<(Vec<T>, Vec<Weighted<T>>), FieldError>;

/// The pod whose rule is being read.
#[derive(Clone, Copy)]
pub(super) struct Subject<'a> {
    pub namespace: &'a SmolStr,
    pub labels: &'a Labels,
}

fn not_one_of(field: &str, found: &str, known: &str) -> FieldError {
    FieldError::new(field, format_args!("{found:?} is not {known}"))
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct WireExpression {
    key: SmolStr,
    operator: SmolStr,
    values: Vec<SmolStr>,
}

impl WireExpression {
    fn read(&self, allows_bounds: bool) -> Result<(SmolStr, Requirement), FieldError> {
        let operator = match self.operator.parse() {
            Ok(operator @ (Operator::In | Operator::NotIn)) if self.values.is_empty() => {
                return Err(FieldError::new("values", format_args!("{operator} needs at least one value")));
            }
            Ok(operator @ (Operator::In | Operator::NotIn | Operator::Exists | Operator::DoesNotExist)) => {
                operator
            }
            Ok(operator @ (Operator::Gt | Operator::Lt)) if allows_bounds => operator,
            _ if allows_bounds => {
                return Err(not_one_of(
                    "operator",
                    &self.operator,
                    "In, NotIn, Exists, DoesNotExist, Gt or Lt",
                ));
            }
            _ => return Err(not_one_of("operator", &self.operator, "In, NotIn, Exists or DoesNotExist")),
        };
        let requirement = Requirement::new(operator, self.values.iter().cloned());
        Ok((self.key.clone(), requirement.map_err(|error| FieldError::new("values", error))?))
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct WireSelector {
    match_labels: Labels,
    match_expressions: Vec<WireExpression>,
}

pub(super) fn selector(field: &str, wire: Option<&WireSelector>) -> Result<Selector, FieldError> {
    let Some(wire) = wire else { return Ok(Selector::Nothing) };
    let mut requirements = Requirements::from_labels(&wire.match_labels);
    let expressions = convert_each("matchExpressions", &wire.match_expressions, |it| it.read(false));
    for (key, requirement) in expressions.map_err(|fault| fault.under(field))? {
        requirements.add(key, requirement);
    }
    Ok(Selector::Matching(requirements))
}

/// Narrows a selector by the pod's own value for each of `keys` that it has. Newer API servers have
/// done so already, and doing it twice changes nothing.
fn add_own_values(selector: &mut Selector, pod: Subject, keys: &[SmolStr], operator: Operator) {
    let Selector::Matching(requirements) = selector else { return };
    for (key, value) in keys.iter().filter_map(|key| pod.labels.get_key_value(key)) {
        if let Ok(requirement) = Requirement::new(operator, [value.clone()]) {
            requirements.add(key.clone(), requirement);
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct WireNodeSelector {
    node_selector_terms: Vec<WireNodeTerm>,
}

impl WireNodeSelector {
    /// Never empty: a selector without terms matches no node, as one empty term does.
    pub fn read(&self) -> Result<Vec<NodeTerm>, FieldError> {
        if self.node_selector_terms.is_empty() {
            return Ok(vec![NodeTerm::default()]);
        }
        convert_each("nodeSelectorTerms", &self.node_selector_terms, WireNodeTerm::read)
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WireNodeTerm {
    match_expressions: Vec<WireExpression>,
    match_fields: Vec<WireExpression>,
}

impl WireNodeTerm {
    fn read(&self) -> Result<NodeTerm, FieldError> {
        let labels = convert_each("matchExpressions", &self.match_expressions, |it| it.read(true))?;
        let fields = convert_each("matchFields", &self.match_fields, |it| match it.key.as_str() {
            NodeTerm::NAME_FIELD => it.read(false),
            other => Err(not_one_of("key", other, NodeTerm::NAME_FIELD)),
        })?;
        Ok(NodeTerm { labels: labels.into_iter().collect(), fields: fields.into_iter().collect() })
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct WireAffinity {
    node_affinity: WireNodeAffinity,
    pod_affinity: WirePodAffinity,
    pod_anti_affinity: WirePodAffinity,
}

impl WireAffinity {
    pub fn node_terms(&self) -> Terms<NodeTerm> {
        self.node_affinity.read().map_err(|fault| fault.under("spec.affinity.nodeAffinity"))
    }

    pub fn pod_terms(&self, pod: Subject) -> Terms<PodAffinityTerm> {
        self.pod_affinity.read(pod).map_err(|fault| fault.under("spec.affinity.podAffinity"))
    }

    pub fn pod_anti_terms(&self, pod: Subject) -> Terms<PodAffinityTerm> {
        self.pod_anti_affinity.read(pod).map_err(|fault| fault.under("spec.affinity.podAntiAffinity"))
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct WireNodeAffinity {
    #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution")]
    required: Option<WireNodeSelector>,
    #[serde(rename = "preferredDuringSchedulingIgnoredDuringExecution")]
    preferred: Vec<WirePreferredNodeTerm>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct WirePreferredNodeTerm {
    weight: i32,
    preference: WireNodeTerm,
}

impl WireNodeAffinity {
    fn read(&self) -> Terms<NodeTerm> {
        let required = self.required.as_ref().map(WireNodeSelector::read).transpose();
        let required = required.map_err(|fault| fault.under(REQUIRED))?.unwrap_or_default();
        let preferred = convert_each(PREFERRED, &self.preferred, |it| {
            Ok(Weighted {
                weight: it.weight,
                term: it.preference.read().map_err(|it| it.under("preference"))?,
            })
        })?;
        Ok((required, preferred))
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct WirePodAffinity {
    #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution")]
    required: Vec<WirePodTerm>,
    #[serde(rename = "preferredDuringSchedulingIgnoredDuringExecution")]
    preferred: Vec<WirePreferredPodTerm>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WirePreferredPodTerm {
    weight: i32,
    pod_affinity_term: WirePodTerm,
}

impl WirePodAffinity {
    fn read(&self, pod: Subject) -> Terms<PodAffinityTerm> {
        let required = convert_each(REQUIRED, &self.required, |term| term.read(pod))?;
        let preferred = convert_each(PREFERRED, &self.preferred, |it| {
            let term = it.pod_affinity_term.read(pod).map_err(|fault| fault.under("podAffinityTerm"))?;
            Ok(Weighted { weight: it.weight, term })
        })?;
        Ok((required, preferred))
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WirePodTerm {
    topology_key: SmolStr,
    label_selector: Option<WireSelector>,
    match_label_keys: Vec<SmolStr>,
    mismatch_label_keys: Vec<SmolStr>,
    namespaces: Vec<SmolStr>,
    namespace_selector: Option<WireSelector>,
}

impl WirePodTerm {
    fn read(&self, pod: Subject) -> Result<PodAffinityTerm, FieldError> {
        let mut pods = selector("labelSelector", self.label_selector.as_ref())?;
        add_own_values(&mut pods, pod, &self.match_label_keys, Operator::In);
        add_own_values(&mut pods, pod, &self.mismatch_label_keys, Operator::NotIn);
        let own_namespace = self.namespaces.is_empty() && self.namespace_selector.is_none();
        Ok(PodAffinityTerm {
            topology_key: topology_key(&self.topology_key)?,
            selector: pods,
            namespaces: if own_namespace { vec![pod.namespace.clone()] } else { self.namespaces.clone() },
            namespace_selector: selector("namespaceSelector", self.namespace_selector.as_ref())?,
        })
    }
}

fn topology_key(key: &SmolStr) -> Result<SmolStr, FieldError> {
    if key.is_empty() { Err(FieldError::new("topologyKey", "is required")) } else { Ok(key.clone()) }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct WireSpread {
    topology_key: SmolStr,
    max_skew: u32,
    min_domains: Option<u32>,
    when_unsatisfiable: SmolStr,
    label_selector: Option<WireSelector>,
    match_label_keys: Vec<SmolStr>,
    node_affinity_policy: Option<SmolStr>,
    node_taints_policy: Option<SmolStr>,
}

impl WireSpread {
    pub fn read(&self, pod: Subject) -> Result<TopologySpread, FieldError> {
        let honors = |field, policy: &Option<SmolStr>, by_default| match policy.as_deref() {
            None => Ok(by_default),
            Some("Honor") => Ok(true),
            Some("Ignore") => Ok(false),
            Some(other) => Err(not_one_of(field, other, "Honor or Ignore")),
        };
        let positive = |field, number| match number {
            0 => Err(FieldError::new(field, "must be at least 1")),
            _ => Ok(number),
        };
        let mut pods = selector("labelSelector", self.label_selector.as_ref())?;
        add_own_values(&mut pods, pod, &self.match_label_keys, Operator::In);
        Ok(TopologySpread {
            topology_key: topology_key(&self.topology_key)?,
            max_skew: positive("maxSkew", self.max_skew)?,
            min_domains: positive("minDomains", self.min_domains.unwrap_or(1))?,
            required: match self.when_unsatisfiable.as_str() {
                "DoNotSchedule" => true,
                "ScheduleAnyway" => false,
                other => {
                    return Err(not_one_of("whenUnsatisfiable", other, "DoNotSchedule or ScheduleAnyway"));
                }
            },
            selector: pods,
            honor_node_affinity: honors("nodeAffinityPolicy", &self.node_affinity_policy, true)?,
            honor_taints: honors("nodeTaintsPolicy", &self.node_taints_policy, false)?,
        })
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct WireToleration {
    key: SmolStr,
    operator: SmolStr,
    value: SmolStr,
    effect: SmolStr,
}

impl WireToleration {
    pub fn read(&self) -> Result<Toleration, FieldError> {
        let operator = match self.operator.as_str() {
            "" | "Equal" => TolerationOperator::Equal,
            "Exists" => TolerationOperator::Exists,
            "Gt" => TolerationOperator::Gt,
            "Lt" => TolerationOperator::Lt,
            other => return Err(not_one_of("operator", other, "Equal, Exists, Gt or Lt")),
        };
        let effect = match self.effect.as_str() {
            "" => None,
            effect => Some(effect.parse().map_err(|error| FieldError::new("effect", error))?),
        };
        Ok(Toleration { key: self.key.clone(), operator, value: self.value.clone(), effect })
    }
}
