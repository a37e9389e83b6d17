//! A v1beta1 NodePool to v1, and what the pools of both old generations have in common.

use serde_json::{Value, json};

use super::fields::{self, Fields};
use super::markers::{DO_NOT_CONSOLIDATE, INSTANCE_PODS};
use super::{Generation, Notes, Settings};
use crate::error::deserialize;
use crate::manifest::Document;
use crate::names::annotation::DO_NOT_DISRUPT;
use crate::names::aws::label::ACCELERATOR_NAME;
use crate::objects::remove_nulls;
use crate::{Errors, FieldError, NodePool, admit};

/// Where Karpenter 1.0 keeps the kubelet settings of a pool that was written as v1beta1.
pub const PARKED_KUBELET: &str = "compatibility.karpenter.sh/v1beta1-kubelet-conversion";

pub const REFERENCE: [&str; 3] = ["apiVersion", "kind", "name"];

/// Which class a pool means. Each variant has names of its own.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ClassKey {
    NodeClass(String),
    Template(String),
    /// The `provider` of the Provisioner with this name.
    Inline(String),
}

impl ClassKey {
    pub fn name(&self) -> &str {
        let (Self::NodeClass(name) | Self::Template(name) | Self::Inline(name)) = self;
        name
    }
}

/// A pool whose name and class are not settled yet.
pub struct Pool<'a> {
    pub document: &'a Document,
    pub generation: Generation,
    pub metadata: Value,
    pub spec: Value,
    pub class: ClassKey,
    /// Null if it has none.
    pub kubelet: Value,
}

impl<'a> Pool<'a> {
    pub fn convert(
        document: &'a Document,
        generation: Generation,
        settings: &Settings,
        notes: &mut Notes,
    ) -> Result<Self, Errors> {
        let (metadata, spec) = fields::open(document, notes)?;
        if generation == Generation::V1 {
            admit(
                json!({"apiVersion": document.api_version, "kind": "NodePool", "metadata": metadata, "spec": spec}),
            )?;
            let name = spec["template"]["spec"]["nodeClassRef"]["name"].as_str().unwrap_or_default();
            let class = ClassKey::NodeClass(name.to_owned());
            let field = format!("metadata.annotations.{PARKED_KUBELET}");
            let parked = document.value["metadata"]["annotations"][PARKED_KUBELET].as_str();
            let parked = serde_json::from_str(parked.filter(|text| !text.is_empty()).unwrap_or("null"))
                .map_err(|error| FieldError::new(&field, format_args!("is not JSON: {error}")))?;
            let kubelet = kubelet(parked, &field, notes)?;
            return Ok(Self { document, generation, metadata, spec, class, kubelet });
        }

        let mut spec = Fields::new("spec", spec, &["disruption", "limits", "template", "weight"])?;
        let mut template = spec.child("template", &["metadata", "spec"])?;
        let known = ["kubelet", "nodeClassRef", "requirements", "resources", "startupTaints", "taints"];
        let mut node = template.child("spec", &known)?;
        let class = ClassKey::NodeClass(class_name(node.child("nodeClassRef", &REFERENCE)?, "EC2NodeClass")?);
        let kubelet = kubelet(node.take("kubelet"), &node.path("kubelet"), notes)?;
        let requests = node.child("resources", &["requests"])?.take("requests");
        if !requests.is_null() && requests != json!({}) {
            notes.action(
                node.path("resources"),
                "is left out: a v1 pool asks for nothing beyond its pods' needs",
            );
        }

        let mut disruption =
            spec.child("disruption", &["budgets", "consolidateAfter", "consolidationPolicy", "expireAfter"])?;
        let mut node = node.rest();
        node["expireAfter"] = disruption.read("expireAfter")?.unwrap_or(json!("720h"));
        let mut spec = spec.rest();
        spec["template"] = json!({"metadata": template.take("metadata"), "spec": node});
        spec["disruption"] = beta_disruption(disruption)?;
        Ok(Self { document, generation, metadata, spec, class, kubelet }.modernize(settings, notes))
    }

    /// For each field of the result that has moved, where it came from. The first that matches counts.
    pub fn moves(&self) -> &'static [(&'static str, &'static str)] {
        match self.generation {
            Generation::Alpha => &[
                ("spec.kubelet", "spec.kubeletConfiguration"),
                ("spec.template.spec.expireAfter", "spec.ttlSecondsUntilExpired"),
                ("spec.disruption.consolidateAfter", "spec.ttlSecondsAfterEmpty"),
                ("spec.template.spec.nodeClassRef", "spec.providerRef"),
                ("spec.template.metadata", "spec"),
                ("spec.template.spec", "spec"),
                ("spec.limits", "spec.limits.resources"),
            ],
            Generation::Beta => &[
                ("spec.kubelet", "spec.template.spec.kubelet"),
                ("spec.template.spec.expireAfter", "spec.disruption.expireAfter"),
            ],
            Generation::V1 => &[(
                "spec.kubelet",
                "metadata.annotations.compatibility.karpenter.sh/v1beta1-kubelet-conversion",
            )],
        }
    }

    /// The name that a field of the result had in the input.
    pub fn origin(&self, field: &str) -> String {
        fields::trace_back(FieldError::new(field, "").into(), self.moves()).0.remove(0).field
    }

    /// Deals with the labels, annotations and behaviour that have changed since either generation.
    pub fn modernize(mut self, settings: &Settings, notes: &mut Notes) -> Self {
        remove_nulls(&mut self.spec);
        self.update_requirements(notes);
        let field = self.origin(&format!("spec.template.metadata.annotations.{DO_NOT_CONSOLIDATE}"));
        if let Some(Value::Object(annotations)) = self.spec.pointer_mut("/template/metadata/annotations")
            && let Some(value) = annotations.remove(DO_NOT_CONSOLIDATE)
        {
            annotations.entry(DO_NOT_DISRUPT).or_insert(value);
            notes.note(field, format_args!("is now {DO_NOT_DISRUPT}, which holds off drift as well"));
        }
        if let Some(template) = self.spec["template"].as_object_mut() {
            template.retain(|name, value| name != "metadata" || *value != json!({}));
        }

        if self.spec["template"]["spec"]["expireAfter"] != "Never" {
            notes.note(
                self.origin("spec.template.spec.expireAfter"),
                "an expired node is now drained at once, with no replacement first and no budget. The \
                 annotation kerf.dev/replace-before-expiry has it replaced earlier, as if it had drifted",
            );
        }
        let disruption = &mut self.spec["disruption"];
        if disruption.get("budgets").is_none() {
            notes
                .note("", "it names no disruption budget, so at most 10% of its nodes are disrupted at once");
        }
        if settings.had_no_drift(self.generation) {
            if disruption.get("budgets").is_none() {
                disruption["budgets"] = json!([{"nodes": "10%"}]);
            }
            if let Some(budgets) = disruption["budgets"].as_array_mut() {
                budgets.push(json!({"nodes": "0", "reasons": ["Drifted"]}));
            }
            notes.note(
                "",
                "drift was off by default and is now always on, so a budget of 0 for the reason Drifted holds \
                 it. Remove that budget to have nodes replaced when their pool, class or image changes",
            );
        }
        self
    }

    fn update_requirements(&mut self, notes: &mut Notes) {
        let path = self.origin("spec.template.spec.requirements");
        let Some(Value::Array(requirements)) = self.spec.pointer_mut("/template/spec/requirements") else {
            return;
        };
        for (index, mut requirement) in std::mem::take(requirements).into_iter().enumerate() {
            let (field, key) = (format!("{path}[{index}]"), requirement["key"].as_str().unwrap_or_default());
            if key == INSTANCE_PODS {
                notes.action(
                    field,
                    format_args!(
                        "{requirement} is left out, since nodes no longer have that label. The pool now \
                         allows more types: narrow it by instance-cpu or instance-size"
                    ),
                );
                continue;
            }
            // Every Neuron device used to go by this one name.
            if key == ACCELERATOR_NAME
                && let Some(Value::Array(values)) = requirement.get_mut("values")
                && values.contains(&json!("inferentia"))
            {
                for name in [json!("inferentia2"), json!("trainium")] {
                    if !values.contains(&name) {
                        values.push(name);
                    }
                }
                notes.note(field, "inferentia also stood for inferentia2 and trainium, which are added");
            }
            requirements.push(requirement);
        }
    }

    /// The v1 object, if an API server would store it and kerf would use it.
    pub fn finish(&self, name: &str, class: &str) -> Result<Value, Errors> {
        let mut object = json!({
            "apiVersion": "karpenter.sh/v1", "kind": "NodePool", "metadata": self.metadata, "spec": self.spec,
        });
        object["metadata"]["name"] = name.into();
        let reference = &mut object["spec"]["template"]["spec"]["nodeClassRef"];
        match self.generation {
            Generation::V1 => reference["name"] = class.into(),
            _ => *reference = json!(crate::NodeClassRef::ec2(class)),
        }
        (admit(object.clone()))
            .and_then(|admitted| deserialize::<NodePool>(&admitted)?.validate())
            .map_err(|errors| fields::trace_back(errors, self.moves()))?;
        Ok(object)
    }
}

fn beta_disruption(mut old: Fields) -> Result<Value, Errors> {
    let after: Option<String> = old.read("consolidateAfter")?;
    let (policy, after) = match (old.read::<String>("consolidationPolicy")?.as_deref(), after) {
        (None | Some("WhenUnderutilized"), after) => {
            ("WhenEmptyOrUnderutilized", after.unwrap_or("0s".into()))
        }
        (Some("WhenEmpty"), Some(after)) => ("WhenEmpty", after),
        (Some("WhenEmpty"), None) => {
            return Err(old.fault("consolidateAfter", "is required with WhenEmpty").into());
        }
        (Some(other), _) => {
            let problem = format!("{other:?} is not one of WhenEmpty, WhenUnderutilized");
            return Err(old.fault("consolidationPolicy", problem).into());
        }
    };
    Ok(json!({"consolidationPolicy": policy, "consolidateAfter": after, "budgets": old.take("budgets")}))
}

/// The name in a reference to an object of `kind`.
pub fn class_name(mut reference: Fields, kind: &str) -> Result<String, FieldError> {
    if let Some(other) = reference.read::<String>("kind")?.filter(|given| !given.is_empty() && given != kind)
    {
        return Err(reference.fault("kind", format_args!("must be {kind}, not {other:?}")));
    }
    let name: Option<String> = reference.read("name")?;
    name.filter(|name| !name.is_empty()).ok_or_else(|| reference.fault("name", "is required"))
}

/// Kubelet settings as a class takes them, or null for none. Admission checks the rest of them.
pub fn kubelet(mut settings: Value, path: &str, notes: &mut Notes) -> Result<Value, FieldError> {
    remove_nulls(&mut settings);
    let mut settings = match settings {
        Value::Object(settings) => settings,
        Value::Null => return Ok(Value::Null),
        _ => return Err(FieldError::new(path, "must be a map")),
    };
    let field = format!("{path}.containerRuntime");
    match settings.remove("containerRuntime") {
        Some(runtime) if runtime == "containerd" => {
            notes.note(field, "is left out: containerd is the only one")
        }
        Some(runtime) => {
            notes.action(field, format_args!("{runtime} has no equivalent: nodes run containerd"))
        }
        None => {}
    }
    // These were quantities, which may be bare numbers, and are now strings.
    for name in ["kubeReserved", "systemReserved"] {
        let amounts = settings.get_mut(name).and_then(Value::as_object_mut);
        for amount in amounts.into_iter().flat_map(|amounts| amounts.values_mut()).filter(|it| it.is_number())
        {
            *amount = amount.to_string().into();
        }
    }
    Ok(if settings.is_empty() { Value::Null } else { settings.into() })
}
