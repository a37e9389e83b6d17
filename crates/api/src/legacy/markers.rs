//! Labels, annotations and taints that workloads may still name, and that v1 no longer has.

use std::collections::BTreeMap;

use kerf_model::label::NODE_POOL;
use serde_json::{Map, Value};

use super::{Level, Notes};
use crate::manifest::Document;
use crate::names::annotation::DO_NOT_DISRUPT;
use crate::names::aws::label::ACCELERATOR_NAME;

pub const PROVISIONER_NAME: &str = "karpenter.sh/provisioner-name";
pub const INSTANCE_PODS: &str = "karpenter.k8s.aws/instance-pods";
pub const DO_NOT_EVICT: &str = "karpenter.sh/do-not-evict";
pub const DO_NOT_CONSOLIDATE: &str = "karpenter.sh/do-not-consolidate";
const DISRUPTION_TAINT: &str = "karpenter.sh/disruption";

/// Looks through an object of any kind, since operators' own kinds hold pod templates too.
pub fn report(document: &Document, renamed_pools: &BTreeMap<String, String>, notes: &mut Notes) {
    let mut search = Search { renamed_pools, notes };
    for (name, value) in
        document.value.as_object().into_iter().flatten().filter(|(name, _)| *name != "status")
    {
        match document.kind.as_str() {
            // An old Node has the old labels and taints by rights, and is about to be replaced.
            "Node" if name == "metadata" => search.walk(&value["annotations"], "metadata.annotations", false),
            "Node" => {}
            _ => search.walk(value, name, false),
        }
    }
}

struct Search<'a, 'b> {
    renamed_pools: &'a BTreeMap<String, String>,
    notes: &'a mut Notes<'b>,
}

impl Search<'_, '_> {
    /// `names_pool` is whether a node affinity around `value` speaks of the new label as well.
    fn walk(&mut self, value: &Value, path: &str, names_pool: bool) {
        match value {
            Value::Array(items) => {
                for (index, item) in items.iter().enumerate() {
                    self.walk(item, &format!("{path}[{index}]"), names_pool);
                }
            }
            Value::Object(fields) => {
                self.look_at(fields, path, names_pool);
                for (name, field) in fields.iter().filter(|(name, _)| *name != "managedFields") {
                    let names_pool =
                        names_pool || (name == "nodeAffinity" && field.to_string().contains(NODE_POOL));
                    self.walk(field, &format!("{path}.{name}"), names_pool);
                }
            }
            _ => {}
        }
    }

    fn look_at(&mut self, fields: &Map<String, Value>, path: &str, names_pool: bool) {
        // A map of labels or annotations.
        for (key, value) in fields {
            let field = format!("{path}.{key}");
            if [DO_NOT_EVICT, DO_NOT_CONSOLIDATE].contains(&key.as_str()) {
                if (value == "true" || value == true) && !fields.contains_key(DO_NOT_DISRUPT) {
                    self.notes.action(field, format_args!("protects nothing any more: use {DO_NOT_DISRUPT}"));
                }
            } else {
                self.label(key, std::slice::from_ref(value), &field, Level::Action);
            }
        }
        // A match expression, a toleration, a spread constraint or a pod affinity term.
        let text = |name: &str| fields.get(name).and_then(Value::as_str);
        let level = if names_pool { Level::Note } else { Level::Action };
        let excludes = matches!(text("operator"), Some("DoesNotExist" | "NotIn"));
        match text("key").or(text("topologyKey")) {
            Some(DISRUPTION_TAINT) => self.notes.action(path, "this taint is now karpenter.sh/disrupted"),
            Some(PROVISIONER_NAME) if excludes && names_pool => {}
            Some(PROVISIONER_NAME) if excludes => self.notes.action(
                path,
                format_args!(
                    "new nodes lack {PROVISIONER_NAME}, so this no longer keeps pods off them: add the same \
                     rule for {NODE_POOL}"
                ),
            ),
            Some(key) => {
                let values = fields.get("values").and_then(Value::as_array);
                self.label(key, values.map_or(&[], Vec::as_slice), path, level);
            }
            None => {}
        }
    }

    fn label(&mut self, key: &str, values: &[Value], field: &str, level: Level) {
        let has = |word: &str| values.iter().any(|value| value == word);
        match key {
            PROVISIONER_NAME => {
                let renamed = self.renamed_pools.iter().filter(|(old, _)| has(old));
                let renamed: String =
                    renamed.map(|(old, new)| format!(", where {old} is now {new}")).collect();
                let text = format!("new nodes do not have {PROVISIONER_NAME}: use {NODE_POOL}{renamed}");
                self.notes.add(level, field, text);
            }
            INSTANCE_PODS => self.notes.action(field, format_args!("new nodes do not have {INSTANCE_PODS}")),
            ACCELERATOR_NAME if has("inferentia") && !has("inferentia2") && !has("trainium") => self
                .notes
                .note(field, "inferentia now means inf1 alone; the others are inferentia2 and trainium"),
            _ => {}
        }
    }
}
