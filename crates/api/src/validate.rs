//! The checks on a NodePool or NodeOverlay that its schema cannot make, which decide `ValidationSucceeded`.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use kerf_model::label::is_word;
use kerf_model::{CapacityType, Requirements, label, resource};

use crate::convert::{to_requirements, to_resources};
use crate::names::{AWS_GROUP, GROUP, aws};
use crate::{Errors, FieldError, NodeOverlay, NodePool, NodeRequirement, Operator, Taint};

/// The well-known labels in the domain `karpenter.k8s.aws`, without it, in alphabetical order.
pub(crate) static AWS_LABEL_NAMES: LazyLock<BTreeSet<&'static str>> = LazyLock::new(|| {
    let name = |key: &'static str| key.strip_prefix(AWS_GROUP)?.strip_prefix('/');
    aws::label::WELL_KNOWN.into_iter().filter_map(name).collect()
});

/// Whether a NodePool is forbidden to set or require the label: the hostname, and anything in
/// Karpenter's domains that is not well known.
fn is_restricted_label(key: &str) -> bool {
    let is_within = |domain| label::is_within(key, domain);
    let is_well_known = label::WELL_KNOWN.contains(&key) || aws::label::WELL_KNOWN.contains(&key);
    key == label::HOSTNAME || (!is_well_known && (is_within(GROUP) || is_within(AWS_GROUP)))
}

impl NodePool {
    /// Checks the template's labels, taints and requirements. A pool that fails launches nothing.
    pub fn validate(&self) -> Result<(), Errors> {
        let template = &self.spec.template;
        let mut faults = Vec::new();
        let mut report = |field: String, checked: Result<(), String>| {
            faults
                .extend(checked.err().map(|problem| FieldError::new(field, problem).under("spec.template")));
        };
        for (key, value) in template.metadata.labels.iter().flatten() {
            report(format!("metadata.labels.{key}"), check_key(key).and_then(|()| check_value(value)));
        }
        let mut seen = Vec::new();
        for (list, taints) in
            [("taints", &template.spec.taints), ("startupTaints", &template.spec.startup_taints)]
        {
            for (index, taint) in taints.iter().flatten().enumerate() {
                report(format!("spec.{list}[{index}]"), check_taint(taint, &seen));
                seen.push(taint);
            }
        }
        for (index, requirement) in template.spec.requirements.iter().enumerate() {
            let checked = check_key(&requirement.key).and_then(|()| check_requirement(requirement));
            report(format!("spec.requirements[{index}]"), checked);
        }
        faults.extend(self.limits().err());
        Errors::check(faults)
    }
}

/// Resources that an overlay may not set, since they follow from the instance type or count nodes.
const FIXED_RESOURCES: [&str; 10] = [
    resource::CPU,
    resource::MEMORY,
    resource::EPHEMERAL_STORAGE,
    resource::PODS,
    resource::NODES,
    aws::resource::NEURON,
    aws::resource::NEURON_CORE,
    aws::resource::GAUDI,
    aws::resource::EFA,
    aws::resource::POD_ENI,
];

impl NodeOverlay {
    /// Checks the requirements and the capacity, and returns the former. An overlay that fails
    /// changes nothing.
    pub fn validate(&self) -> Result<Requirements, Errors> {
        let (mut faults, mut entries) = (Vec::new(), Vec::new());
        for (index, given) in self.spec.requirements.iter().enumerate() {
            let (key, values) = (given.key.clone(), given.values.as_slice().into());
            let entry = NodeRequirement { key, operator: given.operator, values, min_values: None };
            let key = if entry.key == label::NODE_POOL { Ok(()) } else { check_key(&entry.key) };
            let problem = key.and_then(|()| check_requirement(&entry)).err();
            faults.extend(
                problem.map(|problem| FieldError::new(format!("spec.requirements[{index}]"), problem)),
            );
            entries.push(entry);
        }
        for amount @ (name, _) in self.spec.capacity.iter().flatten() {
            let fault = match FIXED_RESOURCES.contains(&name.as_str()) {
                true => Some(FieldError::new(name, "cannot be set by an overlay")),
                false => to_resources([amount]).err(),
            };
            faults.extend(fault.map(|fault| fault.under("spec.capacity")));
        }
        Errors::check(faults)?;
        Ok(to_requirements(&entries).map_err(|fault| fault.under("spec.requirements"))?)
    }
}

fn check_key(key: &str) -> Result<(), String> {
    check_name(key)?;
    if key == label::NODE_POOL || is_restricted_label(key) {
        return Err(format!("the label {key} is restricted: use a well-known label or a domain of your own"));
    }
    Ok(())
}

/// A DNS subdomain, which is also what the name of most objects must be.
pub(crate) fn is_subdomain(text: &str) -> bool {
    let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    let is_part = |part: &str| {
        part.starts_with(is_plain)
            && part.ends_with(is_plain)
            && part.chars().all(|c| is_plain(c) || c == '-')
    };
    text.len() <= 253 && text.split('.').all(is_part)
}

pub(crate) fn check_name(text: &str) -> Result<(), String> {
    match text.split_once('/') {
        Some((domain, name)) if is_subdomain(domain) && is_word(name) => Ok(()),
        None if is_word(text) => Ok(()),
        _ => {
            Err(format!("{text:?} is not a name such as team or example.com/team, of at most 63 characters"))
        }
    }
}

pub(crate) fn check_value(text: &str) -> Result<(), String> {
    if text.is_empty() || is_word(text) {
        return Ok(());
    }
    Err(format!("{text:?} is not a label value: at most 63 letters and digits, with -, _ or . between them"))
}

fn check_taint(taint: &Taint, earlier: &[&Taint]) -> Result<(), String> {
    check_name(&taint.key)?;
    taint.value.as_deref().filter(|value| !value.is_empty()).map_or(Ok(()), check_name)?;
    if earlier.iter().any(|other| other.is_same(taint)) {
        return Err(format!("{}:{} is already among the taints or startup taints", taint.key, taint.effect));
    }
    Ok(())
}

fn check_requirement(requirement: &NodeRequirement) -> Result<(), String> {
    let NodeRequirement { key, operator, values, min_values } = requirement;
    values.iter().try_for_each(|value| check_value(value))?;
    match operator {
        Operator::In => {
            let capacity_types = CapacityType::ALL.map(CapacityType::as_str);
            let known: Option<&[&str]> = match key.as_str() {
                label::CAPACITY_TYPE => Some(&capacity_types),
                aws::label::TENANCY => Some(&["default", "dedicated"]),
                _ => None,
            };
            let usable =
                values.iter().filter(|value| known.is_none_or(|known| known.contains(&value.as_str())));
            let needed = min_values.unwrap_or(1).max(1);
            if usable.count() < needed as usize {
                let of =
                    known.map_or("values".to_owned(), |known| format!("of the values {}", known.join(", ")));
                return Err(format!("{key} needs at least {needed} {of}"));
            }
        }
        Operator::Gt | Operator::Gte | Operator::Lt | Operator::Lte => {
            if !matches!(&values[..], [bound] if bound.parse::<i64>().is_ok()) {
                return Err(format!("{operator} needs one integer that is not negative"));
            }
        }
        Operator::NotIn | Operator::Exists | Operator::DoesNotExist => {}
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn faulty_fields(labels: Value, spec: Value) -> Vec<String> {
        let mut template = json!({"metadata": {"labels": labels}, "spec": spec});
        template["spec"]["nodeClassRef"] = json!(crate::NodeClassRef::ec2("default"));
        let pool: NodePool = serde_json::from_value(json!({"spec": {"template": template}})).unwrap();
        let faults = pool.validate().err().map_or(Vec::new(), |errors| errors.0);
        faults.into_iter().map(|fault| fault.field.replace("spec.template.", "")).collect()
    }

    #[test]
    fn only_karpenters_own_domains_and_the_hostname_are_restricted() {
        for key in ["kubernetes.io/hostname", "karpenter.sh/x", "a.karpenter.sh/x", "karpenter.k8s.aws/x"] {
            assert!(is_restricted_label(key), "{key}");
        }
        for key in ["team", "node-role.kubernetes.io/x", "karpenter.sh/capacity-type", "notkarpenter.sh/x"] {
            assert!(!is_restricted_label(key), "{key}");
        }
    }

    #[test]
    fn every_fault_of_a_template_is_named() {
        let labels = json!({"fine": "", "karpenter.sh/nodepool": "a", "long": "x".repeat(64), "a/b/c": "d"});
        let spec = json!({
            "taints": [{"key": "a", "effect": "NoSchedule"}, {"key": "a", "effect": "NoExecute"}],
            "startupTaints": [{"key": "a", "value": "other", "effect": "NoSchedule"}],
            "requirements": [
                {"key": "karpenter.sh/capacity-type", "operator": "In", "values": ["spot", "cheap"]},
                {"key": "karpenter.sh/capacity-type", "operator": "In", "values": ["ondemand"]},
                {"key": "karpenter.sh/capacity-type", "operator": "In", "values": ["spot", "x"], "minValues": 2},
                {"key": "karpenter.k8s.aws/instance-tenancy", "operator": "In", "values": ["host"]},
                {"key": "karpenter.k8s.aws/instance-cpu", "operator": "Gt", "values": ["4"]},
                {"key": "size", "operator": "Lt", "values": ["-1"]},
                {"key": "team", "operator": "NotIn", "values": ["a b"]},
            ],
        });
        assert_eq!(
            faulty_fields(labels, spec),
            [
                "metadata.labels.a/b/c",
                "metadata.labels.karpenter.sh/nodepool",
                "metadata.labels.long",
                "spec.startupTaints[0]",
                "spec.requirements[1]",
                "spec.requirements[2]",
                "spec.requirements[3]",
                "spec.requirements[5]",
                "spec.requirements[6]",
            ]
        );
    }
}
