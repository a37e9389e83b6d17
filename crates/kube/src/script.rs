//! For tests: an API server that gives prepared answers in order, and records what it was asked.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use axum::Router;
use http::{Method, StatusCode, Uri};
use serde_json::{Value, json};

use crate::Client;

#[derive(Clone, Debug)]
pub(crate) struct Recorded {
    /// The method, path and query.
    pub(crate) line: String,
    pub(crate) body: Value,
}

#[derive(Clone)]
pub(crate) struct Script {
    answers: Arc<Mutex<VecDeque<(u16, String)>>>,
    requests: Arc<Mutex<Vec<Recorded>>>,
}

impl Script {
    /// Once the answers are used up, requests hang.
    pub(crate) fn new(answers: impl IntoIterator<Item = (u16, String)>) -> Self {
        Self { answers: Arc::new(Mutex::new(answers.into_iter().collect())), requests: Arc::default() }
    }

    pub(crate) fn client(&self) -> Client {
        let script = self.clone();
        Client::to_router(Router::new().fallback(move |method: Method, uri: Uri, body: String| async move {
            let body = serde_json::from_str(&body).unwrap_or_default();
            script.requests.lock().unwrap().push(Recorded { line: format!("{method} {uri}"), body });
            let answer = script.answers.lock().unwrap().pop_front();
            match answer {
                Some((code, body)) => (StatusCode::from_u16(code).unwrap(), body),
                None => std::future::pending().await,
            }
        }))
    }

    pub(crate) fn requests(&self) -> Vec<Recorded> {
        self.requests.lock().unwrap().clone()
    }
}

pub(crate) fn pod(name: &str) -> Value {
    json!({
        "metadata": {"namespace": "default", "name": name, "uid": name, "resourceVersion": "20"},
        "spec": {"containers": [{"name": "main", "resources": {"requests": {"cpu": "1"}}}]},
    })
}

pub(crate) fn malformed_pod(name: &str) -> Value {
    let mut pod = pod(name);
    pod["spec"]["nodeName"] = json!(7);
    pod
}

pub(crate) fn page(items: &[Value], next: &str) -> (u16, String) {
    (200, json!({"metadata": {"resourceVersion": "10", "continue": next}, "items": items}).to_string())
}
