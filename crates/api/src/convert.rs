//! Between the fields of objects and the model's types.

use kerf_model::{Labels, Requirement, Requirements, Resources, label, resource};

use crate::error::convert_each;
use crate::{
    AmiRequirement, FieldError, NodeClaim, NodePool, NodeRequirement, Operator, Quantity, ResourceList,
    StringMap, Taint, TaintEffect,
};

impl Quantity {
    pub fn parse(&self) -> Result<kerf_model::Quantity, kerf_model::QuantityError> {
        self.as_str().parse()
    }
}

impl From<kerf_model::Quantity> for Quantity {
    fn from(quantity: kerf_model::Quantity) -> Self {
        Self::new(quantity.to_string())
    }
}

/// Reads amounts by resource name. The field of an error is the resource.
///
/// Not for limits, where an explicit zero matters: see [`NodePool::limits`].
pub fn to_resources<'a, K: AsRef<str> + 'a>(
    list: impl IntoIterator<Item = (&'a K, &'a Quantity)>,
) -> Result<Resources, FieldError> {
    let mut resources = Resources::default();
    for (name, quantity) in list {
        let name = name.as_ref();
        match amount(name, quantity)? {
            ..0 => return Err(FieldError::new(name, format_args!("{quantity} is negative"))),
            amount => resources.set(name, amount),
        }
    }
    Ok(resources)
}

fn amount(name: &str, quantity: &Quantity) -> Result<i64, FieldError> {
    Ok(resource::amount(name, quantity.parse().map_err(|error| FieldError::new(name, error))?))
}

/// Every amount that is not zero, in canonical form.
pub fn from_resources(resources: &Resources) -> ResourceList {
    resources.quantities().map(|(name, quantity)| (name.to_owned(), quantity.into())).collect()
}

/// An absent map is an empty one.
fn to_labels(map: Option<&StringMap>) -> Labels {
    label::from_pairs(map.into_iter().flatten())
}

pub fn from_labels(labels: &Labels) -> StringMap {
    labels.iter().map(|(key, value)| (key.to_string(), value.to_string())).collect()
}

/// Intersects the entries, with aliased keys under their canonical names. The field of an error
/// begins with the entry's index.
pub fn to_requirements(entries: &[NodeRequirement]) -> Result<Requirements, FieldError> {
    let read = convert_each("", entries, |entry| {
        let mut requirement = requirement(entry.operator, &entry.values)?;
        requirement.min_values = entry.min_values.map(|count| count as usize);
        Ok((label::canonical(&entry.key), requirement))
    })?;
    Ok(read.into_iter().collect())
}

fn requirement(operator: Operator, values: &[String]) -> Result<Requirement, FieldError> {
    Requirement::new(operator.into(), values).map_err(|error| FieldError::new("values", error))
}

/// Requirements as a NodeClaim carries them: keys and values sorted, bounds as `Gte` and `Lte`, and
/// without the keys that only exist on a node once it is there.
///
/// A key that needs several expressions gets an entry for each, so that nothing is lost.
pub fn from_requirements(requirements: &Requirements) -> Vec<NodeRequirement> {
    let is_written = |key: &str| ![label::HOSTNAME, label::REGISTERED, label::INITIALIZED].contains(&key);
    let mut entries = Vec::new();
    for (key, requirement) in requirements.iter().filter(|(key, _)| is_written(key)) {
        entries.extend(requirement.expressions().into_iter().map(|(operator, values)| NodeRequirement {
            key: key.to_string(),
            operator: operator.into(),
            values: values.into_iter().map(String::from).collect(),
            min_values: requirement.min_values.and_then(|count| count.try_into().ok()),
        }));
    }
    entries
}

impl crate::Ami {
    /// What an instance type must be to boot the image.
    pub fn to_requirements(&self) -> Result<Requirements, FieldError> {
        let read = |it: &AmiRequirement| Ok((it.key.clone(), requirement(it.operator, &it.values)?));
        Ok(convert_each("requirements", &self.requirements, read)?.into_iter().collect())
    }
}

macro_rules! same_operators {
    ($($name:ident),+) => {
        impl From<Operator> for kerf_model::Operator {
            fn from(operator: Operator) -> Self {
                match operator {
                    $(Operator::$name => Self::$name),+
                }
            }
        }

        impl From<kerf_model::Operator> for Operator {
            fn from(operator: kerf_model::Operator) -> Self {
                match operator {
                    $(kerf_model::Operator::$name => Self::$name),+
                }
            }
        }
    };
}

same_operators!(In, NotIn, Exists, DoesNotExist, Gt, Lt, Gte, Lte);

/// An effect that kerf does not know is taken to keep pods away.
impl From<&Taint> for kerf_model::Taint {
    fn from(taint: &Taint) -> Self {
        let effect = match taint.effect {
            TaintEffect::NoSchedule | TaintEffect::Other(_) => kerf_model::TaintEffect::NoSchedule,
            TaintEffect::PreferNoSchedule => kerf_model::TaintEffect::PreferNoSchedule,
            TaintEffect::NoExecute => kerf_model::TaintEffect::NoExecute,
        };
        Self::new(&taint.key, taint.value.as_deref().unwrap_or_default(), effect)
    }
}

impl From<&kerf_model::Taint> for Taint {
    fn from(taint: &kerf_model::Taint) -> Self {
        let effect = match taint.effect {
            kerf_model::TaintEffect::NoSchedule => TaintEffect::NoSchedule,
            kerf_model::TaintEffect::PreferNoSchedule => TaintEffect::PreferNoSchedule,
            kerf_model::TaintEffect::NoExecute => TaintEffect::NoExecute,
        };
        let value = (!taint.value.is_empty()).then(|| taint.value.to_string());
        Self { value, ..Self::new(taint.key.as_str(), effect) }
    }
}

/// An absent list is an empty one.
pub fn to_taints(taints: Option<&[Taint]>) -> Vec<kerf_model::Taint> {
    taints.into_iter().flatten().map(Into::into).collect()
}

impl NodePool {
    /// The template's requirements, without its labels.
    pub fn requirements(&self) -> Result<Requirements, FieldError> {
        to_requirements(&self.spec.template.spec.requirements)
            .map_err(|fault| fault.under("spec.template.spec.requirements"))
    }

    pub fn template_labels(&self) -> Labels {
        to_labels(self.spec.template.metadata.labels.as_ref())
    }

    pub fn taints(&self) -> Vec<kerf_model::Taint> {
        to_taints(self.spec.template.spec.taints.as_deref())
    }

    pub fn startup_taints(&self) -> Vec<kerf_model::Taint> {
        to_taints(self.spec.template.spec.startup_taints.as_deref())
    }

    /// Each limited resource, `nodes` among them, in the unit of [`resource::amount`]. A limit of zero
    /// forbids the resource, while one that is not listed is unlimited.
    pub fn limits(&self) -> Result<Vec<(kerf_model::SmolStr, i64)>, FieldError> {
        let limits = self.spec.limits.iter().flatten();
        limits
            .map(|(name, limit)| {
                Ok((name.into(), amount(name, limit).map_err(|it| it.under("spec.limits"))?))
            })
            .collect()
    }
}

impl NodeClaim {
    pub fn requirements(&self) -> Result<Requirements, FieldError> {
        to_requirements(&self.spec.requirements).map_err(|fault| fault.under("spec.requirements"))
    }

    pub fn labels(&self) -> Labels {
        to_labels(self.metadata.labels.as_ref())
    }

    pub fn taints(&self) -> Vec<kerf_model::Taint> {
        to_taints(self.spec.taints.as_deref())
    }

    pub fn startup_taints(&self) -> Vec<kerf_model::Taint> {
        to_taints(self.spec.startup_taints.as_deref())
    }

    pub fn requests(&self) -> Result<Resources, FieldError> {
        to_resources(&self.spec.resources.requests).map_err(|fault| fault.under("spec.resources.requests"))
    }

    pub fn capacity(&self) -> Result<Resources, FieldError> {
        to_resources(&self.status.capacity).map_err(|fault| fault.under("status.capacity"))
    }

    pub fn allocatable(&self) -> Result<Resources, FieldError> {
        to_resources(&self.status.allocatable).map_err(|fault| fault.under("status.allocatable"))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn requirements_are_written_sorted_with_inclusive_bounds_and_nothing_lost() {
        let entries: Vec<NodeRequirement> = serde_json::from_value(json!([
            {"key": "size", "operator": "Gt", "values": ["2"]},
            {"key": "size", "operator": "Lt", "values": ["9"]},
            {"key": "size", "operator": "NotIn", "values": ["4"]},
            {"key": "beta.kubernetes.io/arch", "operator": "In", "values": ["c", "b", "a"], "minValues": 2},
            {"key": "kubernetes.io/arch", "operator": "NotIn", "values": ["c"]},
            {"key": "karpenter.sh/initialized", "operator": "Exists"},
        ]))
        .unwrap();
        let written = from_requirements(&to_requirements(&entries).unwrap());
        assert_eq!(
            json!(written),
            json!([
                {"key": "kubernetes.io/arch", "operator": "In", "values": ["a", "b"], "minValues": 2},
                {"key": "size", "operator": "Gte", "values": ["3"]},
                {"key": "size", "operator": "Lte", "values": ["8"]},
                {"key": "size", "operator": "NotIn", "values": ["4"]},
            ])
        );
    }

    #[test]
    fn a_limit_of_zero_is_kept() {
        let mut pool = NodePool::default();
        pool.spec.limits = serde_json::from_value(json!({"cpu": 2, "nvidia.com/gpu": "0"})).unwrap();
        assert_eq!(pool.limits().unwrap(), [("cpu".into(), 2000), ("nvidia.com/gpu".into(), 0)]);
    }

    #[test]
    fn resources_are_written_in_canonical_form() {
        let list: ResourceList = serde_json::from_value(json!({"cpu": 1.5, "memory": "2048Mi"})).unwrap();
        let written = from_resources(&to_resources(&list).unwrap());
        assert_eq!(json!(written), json!({"cpu": "1500m", "memory": "2Gi"}));
    }
}
