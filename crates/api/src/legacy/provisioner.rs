//! Provisioner to NodePool.

use kerf_model::label;
use serde_json::{Value, json};

use super::fields::{self, Fields};
use super::pool::{self, ClassKey, Pool};
use super::{Class, Generation, Notes, Settings};
use crate::manifest::Document;
use crate::names::aws::label::{CATEGORY, FAMILY, GENERATION};
use crate::{Errors, FieldError};

const SPEC: [&str; 13] = [
    "annotations",
    "consolidation",
    "kubeletConfiguration",
    "labels",
    "limits",
    "provider",
    "providerRef",
    "requirements",
    "startupTaints",
    "taints",
    "ttlSecondsAfterEmpty",
    "ttlSecondsUntilExpired",
    "weight",
];

/// The pool, and the class of its inline `provider` if it has one.
pub fn convert<'a>(
    document: &'a Document,
    settings: &Settings,
    notes: &mut Notes,
) -> Result<(Pool<'a>, Option<Class<'a>>), Errors> {
    let (metadata, spec) = fields::open(document, notes)?;
    let mut spec = Fields::new("spec", spec, &SPEC)?;

    let (class, inline) = match (spec.has("providerRef"), spec.has("provider")) {
        (true, false) => {
            let name = pool::class_name(spec.child("providerRef", &pool::REFERENCE)?, "AWSNodeTemplate")?;
            (ClassKey::Template(name), None)
        }
        (false, true) => {
            let class = Class::inline(document, spec.take("provider"), settings, notes)?;
            (class.key.clone(), Some(class))
        }
        _ => return Err(FieldError::new("spec", "needs either providerRef or provider, and not both").into()),
    };

    let mut requirements: Vec<Value> = spec.read("requirements")?.unwrap_or_default();
    add_default_requirements(&mut requirements, notes);
    let expire_after = match spec.read::<u64>("ttlSecondsUntilExpired")? {
        Some(seconds) => format!("{seconds}s"),
        None => "Never".to_owned(),
    };
    let converted = json!({
        "template": {
            "metadata": {"labels": spec.take("labels"), "annotations": spec.take("annotations")},
            "spec": {
                "requirements": requirements,
                "taints": spec.take("taints"),
                "startupTaints": spec.take("startupTaints"),
                "expireAfter": expire_after,
            },
        },
        "disruption": disruption(&mut spec)?,
        "limits": spec.child("limits", &["resources"])?.take("resources"),
        "weight": spec.take("weight"),
    });
    let kubelet = pool::kubelet(spec.take("kubeletConfiguration"), "spec.kubeletConfiguration", notes)?;
    let pool = Pool { document, generation: Generation::Alpha, metadata, spec: converted, class, kubelet };
    Ok((pool.modernize(settings, notes), inline))
}

/// What Karpenter's webhook added to a Provisioner that left it open. v1 adds nothing, which would let
/// in spot, Arm and every family.
fn add_default_requirements(requirements: &mut Vec<Value>, notes: &mut Notes) {
    let given: Vec<String> =
        requirements.iter().filter_map(|it| Some(label::canonical(it["key"].as_str()?).to_owned())).collect();
    let lacks = |key: &str| !given.iter().any(|given| given == key);
    let is_any_type = [label::INSTANCE_TYPE, FAMILY, CATEGORY, GENERATION].into_iter().all(lacks);
    let defaults: [(bool, &str, &str, &[&str]); 5] = [
        (lacks(label::OS), label::OS, "In", &["linux"]),
        (lacks(label::ARCH), label::ARCH, "In", &["amd64"]),
        (lacks(label::CAPACITY_TYPE), label::CAPACITY_TYPE, "In", &["on-demand"]),
        (is_any_type, CATEGORY, "In", &["c", "m", "r"]),
        (is_any_type, GENERATION, "Gt", &["2"]),
    ];
    let mut added = Vec::new();
    for (_, key, operator, values) in defaults.into_iter().filter(|default| default.0) {
        requirements.push(json!({"key": key, "operator": operator, "values": values}));
        added.push(format!("{key} {operator} {}", values.join(",")));
    }
    if !added.is_empty() {
        notes.note(
            "spec.requirements",
            format_args!("the old defaults are written out: {}", added.join("; ")),
        );
    }
}

fn disruption(spec: &mut Fields) -> Result<Value, Errors> {
    let consolidates = spec.child("consolidation", &["enabled"])?.read("enabled")?.unwrap_or(false);
    let (policy, after) = match (consolidates, spec.read::<u64>("ttlSecondsAfterEmpty")?) {
        (true, Some(_)) => {
            return Err(spec.fault("ttlSecondsAfterEmpty", "cannot go with consolidation.enabled").into());
        }
        (true, None) => ("WhenEmptyOrUnderutilized", "0s".to_owned()),
        (false, Some(seconds)) => ("WhenEmpty", format!("{seconds}s")),
        (false, None) => ("WhenEmpty", "Never".to_owned()),
    };
    Ok(json!({"consolidationPolicy": policy, "consolidateAfter": after}))
}
