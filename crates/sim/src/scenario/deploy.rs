//! The `deploy` step: a Deployment in one line.

use kerf_model::{Labels, SmolStr};
use serde::Deserialize;
use serde_json::{Map, Value, json};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Deploy {
    name: SmolStr,
    namespace: Option<SmolStr>,
    replicas: Option<u32>,
    #[serde(default)]
    requests: Map<String, Value>,
    #[serde(default)]
    annotations: Labels,
    /// Merged over the pod's spec.
    #[serde(default)]
    spec: Map<String, Value>,
}

impl Deploy {
    pub fn into_manifest(self) -> Value {
        let Self { name, namespace, replicas, requests, annotations, spec } = self;
        let mut all_requests = json!({"cpu": "100m", "memory": "128Mi"});
        json_patch::merge(&mut all_requests, &requests.into());
        let mut pod = json!({"containers": [{"name": name, "resources": {"requests": all_requests}}]});
        json_patch::merge(&mut pod, &spec.into());
        json!({
            "apiVersion": "apps/v1",
            "kind": "Deployment",
            "metadata": {"name": name, "namespace": namespace.as_deref().unwrap_or("default")},
            "spec": {
                "replicas": replicas.unwrap_or(1),
                "selector": {"matchLabels": {"app": name}},
                "template": {"metadata": {"labels": {"app": name}, "annotations": annotations}, "spec": pod},
            },
        })
    }
}
