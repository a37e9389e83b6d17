//! What the API server does to one of Karpenter's objects before storing it, without an API server.

mod structure;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::sync::LazyLock;

use kube_cel::{CompiledSchema, Validator};
use schemars::JsonSchema;
use serde_json::Value;

use self::structure::Patterns;
pub(crate) use self::structure::unknown;
use crate::error::deserialize;
use crate::objects::remove_nulls;
use crate::validate::{check_name, check_value, is_subdomain};
use crate::{
    CapacityBuffer, Ec2NodeClass, Errors, FieldError, Kind, NodeClaim, NodeOverlay, NodePool, ObjectMeta,
    schema,
};

/// Fills in the defaults of one of the custom resources and checks it against its schema
/// and rules, as `kubectl create` would have it checked. An unknown field is an error.
///
/// A status is checked and kept, where the API server would drop it.
pub fn admit(object: Value) -> Result<Value, Errors> {
    admit_over(object, None)
}

/// As [`admit`], for an object that replaces `old`: what may not change is checked too.
pub fn admit_update(object: Value, old: &Value) -> Result<Value, Errors> {
    admit_over(object, Some(old))
}

fn admit_over(mut object: Value, old: Option<&Value>) -> Result<Value, Errors> {
    let admission = Admission::find(&object)
        .ok_or_else(|| FieldError::new("kind", "must be one of Karpenter's custom resources"))?;
    remove_nulls(&mut object);
    let mut faults: Vec<_> =
        check_metadata(&object["metadata"]).into_iter().map(|it| it.under("metadata")).collect();
    faults.extend(structure::default_and_check(&admission.schema, &admission.patterns, &mut object));
    // The rules take the types and required fields for granted.
    Errors::check(faults)?;
    // They are all about the spec, and cost far more than the rest. Most writes leave the spec alone.
    if old.is_none_or(|old| old["spec"] != object["spec"]) {
        Errors::check(admission.broken_rules(&object, old))?;
    }
    Ok(object)
}

pub(crate) fn schema_of(object: &Value) -> Option<&'static Value> {
    Admission::find(object).map(|admission| &admission.schema)
}

/// The schema of one kind, ready for use.
struct Admission {
    schema: Value,
    patterns: Patterns,
    rules: CompiledSchema,
    /// By the text of the rule.
    messages: BTreeMap<String, String>,
}

impl Admission {
    fn find(object: &Value) -> Option<&'static Self> {
        static POOL: LazyLock<Admission> = LazyLock::new(Admission::of::<NodePool>);
        static CLAIM: LazyLock<Admission> = LazyLock::new(Admission::of::<NodeClaim>);
        static CLASS: LazyLock<Admission> = LazyLock::new(Admission::of::<Ec2NodeClass>);
        static OVERLAY: LazyLock<Admission> = LazyLock::new(Admission::of::<NodeOverlay>);
        static BUFFER: LazyLock<Admission> = LazyLock::new(Admission::of::<CapacityBuffer>);

        match Kind::find(object["apiVersion"].as_str()?, object["kind"].as_str()?)? {
            Kind::NodePool => Some(&POOL),
            Kind::NodeClaim => Some(&CLAIM),
            Kind::Ec2NodeClass => Some(&CLASS),
            Kind::NodeOverlay => Some(&OVERLAY),
            Kind::CapacityBuffer => Some(&BUFFER),
            _ => None,
        }
    }

    fn of<T: JsonSchema>() -> Self {
        let schema = schema::structural::<T>();
        let (mut patterns, mut messages) = (Patterns::default(), BTreeMap::new());
        let mut pending = vec![&schema];
        while let Some(part) = pending.pop() {
            if let Some(pattern) = part["pattern"].as_str() {
                patterns.add(pattern);
            }
            for rule in part["x-kubernetes-validations"].as_array().into_iter().flatten() {
                let text = |field: &str| rule[field].as_str().unwrap_or_default().to_owned();
                messages.insert(text("rule"), text("message"));
            }
            pending.extend(part["properties"].as_object().into_iter().flat_map(|fields| fields.values()));
            pending.extend(["items", "additionalProperties"].iter().filter_map(|keyword| part.get(keyword)));
        }
        Self { rules: kube_cel::compile_schema(&schema), schema, patterns, messages }
    }

    /// A rule that cannot be evaluated, say on a bound that is not a number, is a broken one.
    fn broken_rules(&self, object: &Value, old: Option<&Value>) -> Vec<FieldError> {
        let Err(broken) = Validator::new().validate_compiled(&self.rules, object, old) else {
            return Vec::new();
        };
        let mut faults: Vec<_> = (broken.into_vec().into_iter())
            .map(|it| FieldError::new(it.field_path, self.messages.get(&it.rule).unwrap_or(&it.message)))
            .collect();
        // They come in the order of a hash map.
        faults.sort_by(|a, b| (&a.field, &a.problem).cmp(&(&b.field, &b.problem)));
        faults
    }
}

fn check_metadata(metadata: &Value) -> Vec<FieldError> {
    const FIELDS: [&str; 15] = [
        "annotations",
        "creationTimestamp",
        "deletionGracePeriodSeconds",
        "deletionTimestamp",
        "finalizers",
        "generateName",
        "generation",
        "labels",
        "managedFields",
        "name",
        "namespace",
        "ownerReferences",
        "resourceVersion",
        "selfLink",
        "uid",
    ];
    let Some(fields) = metadata.as_object() else { return vec![FieldError::new("name", "is required")] };
    let typed: ObjectMeta = match deserialize(metadata) {
        Ok(typed) => typed,
        Err(fault) => return vec![fault],
    };
    let unknown = fields.keys().filter(|field| !FIELDS.contains(&field.as_str()));
    let mut faults: Vec<_> =
        unknown.map(|field| FieldError::new(field, structure::unknown(field, FIELDS))).collect();
    match typed.name {
        None if typed.generate_name.is_none() => faults.push(FieldError::new("name", "is required")),
        Some(name) if !is_subdomain(&name) => {
            let problem =
                format!("{name:?} is not a name: lower-case letters and digits, with - or . between them");
            faults.push(FieldError::new("name", problem));
        }
        _ => {}
    }
    for (key, value) in typed.labels.iter().flatten() {
        let checked = check_name(key).and_then(|()| check_value(value));
        faults.extend(checked.err().map(|problem| FieldError::new(key, problem).under("labels")));
    }
    faults
}
