//! The engine's requests, as calls to the API server.

use kerf_api::objects::{Kind, Object};
use kerf_engine::{KubeAnswer, KubeError, KubeRequest, KubeResponse, ObjectRef};
use kerf_model::taint_key;
use serde_json::{Value, json};

use crate::client::{Call, Client, unreadable};
use crate::path;

impl Client {
    /// Sends the request once. [`KubeError::Unknown`] means that it may have been carried out.
    pub async fn execute(&self, request: KubeRequest) -> KubeResponse {
        match request {
            KubeRequest::CreateClaim(claim) => {
                let body = serde_json::to_value(&claim)
                    .map_err(|error| KubeError::Refused { code: 400, message: error.to_string() })?;
                self.write(Kind::NodeClaim, &path::collection(Kind::NodeClaim), Call::Post(body)).await
            }
            KubeRequest::Patch { object, patch } => {
                self.write(object.kind, &path::object(&object), Call::MergePatch(patch)).await
            }
            KubeRequest::MergePod { pod, patch } => {
                self.write(Kind::Pod, &path::object(&pod), Call::StrategicPatch(patch)).await
            }
            KubeRequest::PatchStatus { object, patch } => {
                self.write(object.kind, &(path::object(&object) + "/status"), Call::MergePatch(patch)).await
            }
            KubeRequest::TolerateGate { pod, gate, has_tolerations } => {
                let patch = toleration_patch(&pod, &gate, has_tolerations);
                self.write(Kind::Pod, &path::object(&pod), Call::JsonPatch(patch)).await
            }
            KubeRequest::Delete { object, grace_seconds } => {
                let options = json!({
                    "apiVersion": "v1",
                    "kind": "DeleteOptions",
                    "preconditions": {"uid": object.uid},
                    "gracePeriodSeconds": grace_seconds,
                });
                self.call(&path::object(&object), Call::Delete(options)).await.map(|_| KubeAnswer::Done)
            }
            KubeRequest::Evict { pod } => {
                let eviction = json!({
                    "apiVersion": "policy/v1",
                    "kind": "Eviction",
                    "metadata": {"namespace": pod.namespace, "name": pod.name},
                    "deleteOptions": {"preconditions": {"uid": pod.uid}},
                });
                self.call(&(path::object(&pod) + "/eviction"), Call::Post(eviction))
                    .await
                    .map(|_| KubeAnswer::Done)
            }
            KubeRequest::ListPods { node } => self.pods_on(&node).await.map(KubeAnswer::Pods),
        }
    }

    async fn write(&self, kind: Kind, path: &str, call: Call) -> KubeResponse {
        let body = self.call(path, call).await?;
        Object::from_json(kind, body.as_bytes()).map(KubeAnswer::Object).map_err(unreadable)
    }

    async fn pods_on(&self, node: &str) -> Result<Vec<Object>, KubeError> {
        let mut pages = self.pages(&path::collection(Kind::Pod), "", &format!("spec.nodeName={node}"));
        let mut pods = Vec::new();
        while let Some(page) = pages.next().await? {
            for pod in page.items() {
                pods.push(Object::from_raw(Kind::Pod, pod).map_err(unreadable)?);
            }
        }
        Ok(pods)
    }
}

fn toleration_patch(pod: &ObjectRef, gate: &str, has_tolerations: bool) -> Value {
    let toleration =
        json!({"key": taint_key::GATE, "operator": "Equal", "value": gate, "effect": "NoSchedule"});
    // The API server refuses to drop a toleration, so a list that appeared meanwhile is not lost.
    let add = if has_tolerations {
        json!({"op": "add", "path": "/spec/tolerations/-", "value": toleration})
    } else {
        json!({"op": "add", "path": "/spec/tolerations", "value": [toleration]})
    };
    json!([{"op": "test", "path": "/metadata/uid", "value": pod.uid}, add])
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::script::{Script, malformed_pod, page, pod};

    fn web() -> ObjectRef {
        ObjectRef { kind: Kind::Pod, namespace: "shop".into(), name: "web".into(), uid: "u1".into() }
    }

    async fn evict(code: u16, body: &str) -> KubeError {
        let script = Script::new([(code, body.to_owned())]);
        script.client().execute(KubeRequest::Evict { pod: web() }).await.unwrap_err()
    }

    #[tokio::test]
    async fn whatever_removes_a_pod_names_its_uid() {
        let script = Script::new([(201, String::new()), (200, String::new())]);
        script.client().execute(KubeRequest::Evict { pod: web() }).await.unwrap();
        script.client().execute(KubeRequest::Delete { object: web(), grace_seconds: Some(3) }).await.unwrap();
        let [eviction, deletion] = script.requests().try_into().unwrap();
        assert_eq!(eviction.line, "POST /api/v1/namespaces/shop/pods/web/eviction");
        assert_eq!(eviction.body["deleteOptions"]["preconditions"]["uid"], "u1");
        assert_eq!(deletion.line, "DELETE /api/v1/namespaces/shop/pods/web");
        assert_eq!(deletion.body["preconditions"]["uid"], "u1");
        assert_eq!(deletion.body["gracePeriodSeconds"], 3);
    }

    #[tokio::test]
    async fn only_a_definite_answer_counts_as_a_refusal() {
        let refused = KubeError::Refused { code: 429, message: "budget".into() };
        assert_eq!(evict(429, r#"{"kind": "Status", "message": "budget"}"#).await, refused);
        assert_eq!(evict(404, "").await, KubeError::NotFound);
        assert!(matches!(
            evict(500, r#"{"message": "etcdserver: request timed out"}"#).await,
            KubeError::Unknown(_)
        ));
        assert!(matches!(evict(504, "<html>").await, KubeError::Unknown(_)));

        let silence =
            Script::new([]).client().call_now("/version", Call::Get, Duration::from_millis(1)).await;
        assert!(matches!(silence, Err(KubeError::Unknown(_))));
    }

    #[tokio::test]
    async fn the_last_look_at_a_node_holds_every_page_or_fails() {
        let look = async |second| {
            let script = Script::new([page(&[pod("a")], "more"), second]);
            script.client().execute(KubeRequest::ListPods { node: "n".into() }).await
        };
        assert!(matches!(look(page(&[pod("b")], "")).await, Ok(KubeAnswer::Pods(pods)) if pods.len() == 2));
        assert!(look(page(&[malformed_pod("b")], "")).await.is_err());
        assert!(look((410, String::new())).await.is_err());
    }
}
