//! What the API server checks and fills in before it stores an object.

use std::sync::Arc;

use kerf_api::manifest::default_pod;
use kerf_api::names::CRITICAL_PRIORITY_CLASSES;
use kerf_api::{Kind, Object};
use kerf_model::{Selector, Taint, TaintEffect, taint_key};
use serde_json::{Map, Value, json};

use super::pods::Draft;
use super::store::{items, text};
use super::{Cluster, Key};
use crate::scheduler::Profile;

/// The values of [`CRITICAL_PRIORITY_CLASSES`].
const CRITICAL_PRIORITIES: [i64; 2] = [2_000_000_000, 2_000_001_000];

fn kind_of(json: &Value) -> Option<Kind> {
    Kind::find(text(&json["apiVersion"]), text(&json["kind"]))
}

/// Applies the schemas of kerf's own kinds, whoever writes them.
pub(super) fn admit(json: &mut Value, old: Option<&Value>) -> Result<(), kerf_api::Errors> {
    if kind_of(json).is_some_and(Kind::is_custom) {
        *json = match old {
            Some(old) => kerf_api::admit_update(json.take(), old)?,
            None => kerf_api::admit(json.take())?,
        };
    }
    Ok(())
}

/// The object as a watch would give it to kerf, if kerf watches its kind.
pub(super) fn reduce(json: &Value) -> Result<Option<Object>, kerf_api::FieldError> {
    kind_of(json).map(|kind| Object::from_value(kind, json).map_err(|error| error.fault)).transpose()
}

impl Cluster {
    /// Admits a pod. `siblings` is the selector of its ReplicaSet or StatefulSet.
    pub(super) fn draft(&mut self, mut json: Value, siblings: Selector) -> Result<Draft, String> {
        default_pod(&mut json);
        if items(&json["spec"]["containers"]).is_empty() {
            return Err("spec.containers: a pod needs at least one".into());
        }
        // A pod with a UID comes from a real API server, which has done all this.
        if json["metadata"]["uid"].is_null() {
            let namespace = text(&json["metadata"]["namespace"]).to_owned();
            self.apply_limit_ranges(&namespace, &mut json["spec"]);
            self.apply_priority(&mut json["spec"]);
            self.apply_runtime_class(&mut json["spec"]);
        }
        let Some(Object::Pod(mut pod)) = reduce(&json).map_err(|fault| fault.to_string())? else {
            return Err("is not a v1 Pod".into());
        };
        let outages = [taint_key::NOT_READY, taint_key::UNREACHABLE];
        let exposed = outages
            .into_iter()
            .filter(|key| !pod.shape.tolerates(&Taint::new(key, "", TaintEffect::NoExecute)));
        let defaults: Vec<_> =
            exposed.map(|key| json!({"key": key, "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 300})).collect();
        if !defaults.is_empty() {
            json["spec"]["tolerations"] = [items(&json["spec"]["tolerations"]), &defaults].concat().into();
            if let Ok(Some(Object::Pod(tolerant))) = reduce(&json) {
                pod = tolerant;
            }
        }

        let without = |resource: &str| {
            let containers = items(&json["spec"]["containers"]).iter();
            containers.filter(|container| container["resources"]["requests"][resource].is_null()).count()
                as i64
        };
        let profile = self.scheduler.intern(Profile {
            shape: pod.shape.clone(),
            siblings,
            containers_without_cpu: without("cpu"),
            containers_without_memory: without("memory"),
        });
        let mut pod = Arc::unwrap_or_clone(pod);
        pod.shape = self.scheduler.profile(profile).shape.clone();
        Ok(Draft { pod, profile })
    }

    fn apply_limit_ranges(&self, namespace: &str, spec: &mut Value) {
        let ranges = self.store.of_kind("LimitRange").filter(|(key, _)| key.namespace == namespace);
        let limits = ranges.flat_map(|(_, range)| items(&range.json["spec"]["limits"]));
        // A LimitRange's own defaults: the request falls back on the limit, that on the maximum, and the
        // request at last on the minimum.
        let mut defaults = Map::new();
        for limit in limits.filter(|limit| limit["type"] == "Container") {
            for field in ["defaultRequest", "default", "max", "min"] {
                add_missing(&mut defaults, &limit[field]);
            }
        }
        for list in ["containers", "initContainers"] {
            for container in spec.get_mut(list).and_then(Value::as_array_mut).into_iter().flatten() {
                let mut requests =
                    container["resources"]["requests"].as_object().cloned().unwrap_or_default();
                add_missing(&mut requests, &Value::Object(defaults.clone()));
                json_patch::merge(container, &json!({"resources": {"requests": requests}}));
            }
        }
    }

    fn apply_priority(&mut self, spec: &mut Value) {
        let name = text(&spec["priorityClassName"]).to_owned();
        let classes = self.store.of_kind("PriorityClass").map(|(_, class)| &class.json);
        let class = match name.as_str() {
            "" => classes
                .filter(|class| class["globalDefault"] == true)
                .min_by_key(|class| class["value"].as_i64()),
            _ => self.store.get(&Key::new("PriorityClass", "", &name)).map(|class| &class.json),
        };
        let built_in = CRITICAL_PRIORITY_CLASSES.iter().position(|critical| *critical == name);
        match (class, built_in) {
            _ if !spec["priority"].is_null() => {}
            (_, Some(index)) => spec["priority"] = CRITICAL_PRIORITIES[index].into(),
            (Some(class), _) => {
                let (name, policy) = (&class["metadata"]["name"], &class["preemptionPolicy"]);
                json_patch::merge(spec, &json!({"priority": class["value"], "priorityClassName": name}));
                if !policy.is_null() {
                    spec["preemptionPolicy"] = policy.clone();
                }
            }
            (None, None) if name.is_empty() => {}
            (None, None) => self.assumed.extend([format!("priority 0 for the missing PriorityClass {name}")]),
        }
    }

    fn apply_runtime_class(&mut self, spec: &mut Value) {
        let Some(name) = spec["runtimeClassName"].as_str() else { return };
        let Some(class) = self.store.get(&Key::new("RuntimeClass", "", name)).map(|class| &class.json) else {
            self.assumed.insert(format!("no overhead for the missing RuntimeClass {name}"));
            return;
        };
        let scheduling = &class["scheduling"];
        for (field, added) in
            [("overhead", &class["overhead"]["podFixed"]), ("nodeSelector", &scheduling["nodeSelector"])]
        {
            if added.is_object() {
                json_patch::merge(spec, &json!({field: added}));
            }
        }
        spec["tolerations"] =
            [items(&spec["tolerations"]), items(&scheduling["tolerations"])].concat().into();
    }
}

fn add_missing(amounts: &mut Map<String, Value>, more: &Value) {
    for (name, amount) in more.as_object().into_iter().flatten() {
        amounts.entry(name).or_insert_with(|| amount.clone());
    }
}
