//! One exchange with the API server, and what its result means.

use std::error::Error;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use futures::AsyncBufRead;
use http::header::{ACCEPT, CONTENT_TYPE, USER_AGENT};
use http::{HeaderValue, Method, Request};
use kerf_engine::KubeError;
use serde::Deserialize;
use serde_json::Value;
use tokio::time::timeout;

use crate::config::{self, Options};
use crate::lease::Term;
use crate::pool::Pool;
use crate::throttle::Throttle;

/// The API server gives up on a request after 60 s by default. Waiting a little longer means that a
/// write is no longer under way there when it is reported as unknown here.
const TIMEOUT: Duration = Duration::from_secs(65);
/// A watch is answered before its first change, so only a dead connection takes longer.
const STREAM_TIMEOUT: Duration = Duration::from_secs(10);

const JSON: &str = "application/json";

/// Told the method and status of each request. One that got no answer has no status.
pub type Observer = Arc<dyn Fn(&str, Option<u16>) + Send + Sync>;

/// A connection to one cluster. Clones share it and its rate limit.
#[derive(Clone)]
pub struct Client {
    pool: Arc<Pool>,
    throttle: Arc<Throttle>,
    observer: Observer,
    certificate_authority: Option<Arc<[u8]>>,
    server: Arc<str>,
    namespace: Arc<str>,
    /// Limits how long the API server works on a write.
    term: Term,
}

/// A request, by the form of its body.
pub(crate) enum Call {
    Get,
    Post(Value),
    Put(Value),
    MergePatch(Value),
    StrategicPatch(Value),
    JsonPatch(Value),
    Delete(Value),
}

impl Client {
    /// Reads the configuration. Nothing is sent yet.
    pub async fn new(options: &Options, observer: Observer) -> anyhow::Result<Self> {
        let (mut config, authority) = config::load(options).await?;
        // The engine decides what to repeat: a 429 to an eviction is an answer, not a hiccup.
        config.default_retry = false;
        let agent = HeaderValue::from_static(concat!("kerf/", env!("CARGO_PKG_VERSION")));
        config.headers.push((USER_AGENT, agent));
        let server: Arc<str> = config.cluster_url.to_string().trim_end_matches('/').into();
        let namespace: Arc<str> = config.default_namespace.as_str().into();
        let connect = move || kube::Client::try_from(config.clone()).map_err(config::flatten);
        Ok(Self {
            server,
            namespace,
            term: Term::unlimited(),
            pool: Arc::new(Pool::new(Arc::new(connect)).context("setting up the Kubernetes client")?),
            throttle: Arc::new(Throttle::new(options.qps, options.burst)),
            observer,
            certificate_authority: authority.map(Arc::from),
        })
    }

    #[cfg(test)]
    pub(crate) fn to_router(router: axum::Router) -> Self {
        let unlimited = std::num::NonZeroU32::MAX;
        let connect = move || anyhow::Ok(kube::Client::new(router.clone(), "default"));
        Self {
            pool: Arc::new(Pool::new(Arc::new(connect)).unwrap()),
            throttle: Arc::new(Throttle::new(unlimited, unlimited)),
            observer: Arc::new(|_, _| ()),
            certificate_authority: None,
            server: "".into(),
            namespace: "default".into(),
            term: Term::unlimited(),
        }
    }

    /// A client that shares no connection with this one.
    pub fn with_own_connections(&self) -> anyhow::Result<Self> {
        let pool = self.pool.another().context("setting up the Kubernetes client")?;
        Ok(Self { pool: Arc::new(pool), ..self.clone() })
    }

    /// A client whose writes the API server gives up before the leader after `term` can have begun.
    pub fn during(&self, term: Term) -> Self {
        Self { term, ..self.clone() }
    }

    /// The pod's namespace, or that of the kubeconfig's context.
    pub fn namespace(&self) -> &str {
        &self.namespace
    }

    /// The API server's URL.
    pub fn server(&self) -> &str {
        &self.server
    }

    /// The PEM text by which the API server is trusted.
    pub fn certificate_authority(&self) -> Option<&[u8]> {
        self.certificate_authority.as_deref()
    }

    /// Sends a request when the rate limit allows, and returns the body of a successful answer.
    pub(crate) async fn call(&self, path: &str, call: Call) -> Result<String, KubeError> {
        self.throttle.wait().await;
        // No write has a query of its own.
        let path = match self.term.time_for_a_write().filter(|_| !matches!(call, Call::Get)) {
            Some(time) => format!("{path}?timeout={}ms", time.as_millis()),
            None => path.to_owned(),
        };
        self.call_now(&path, call, TIMEOUT).await
    }

    pub(crate) async fn call_now(
        &self,
        path: &str,
        call: Call,
        limit: Duration,
    ) -> Result<String, KubeError> {
        let request = build(path, call)?;
        let method = request.method().clone();
        let inner = self.pool.current();
        let exchange = async {
            let (head, body) = inner.send(request.map(Into::into)).await?.into_parts();
            Ok((head.status, body.collect_bytes().await?))
        };
        let answer = self.within(limit, &inner, exchange).await;
        (self.observer)(method.as_str(), answer.as_ref().ok().map(|(status, _)| status.as_u16()));

        let (status, body) = answer?;
        // The strict check is several times faster than the lossy one, and a list is megabytes.
        let body = String::from_utf8(body.into())
            .unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into_owned());
        if status.is_success() {
            return Ok(body);
        }
        // A proxy's answer need not be a Status.
        let explained =
            decode::<Value>(&body).ok().and_then(|status| Some(status["message"].as_str()?.to_owned()));
        Err(failure(status.as_u16(), explained.unwrap_or_else(|| body.trim().chars().take(200).collect())))
    }

    /// Starts a GET whose answer goes on, as a watch's does.
    pub(crate) async fn stream(&self, path: &str) -> Result<impl AsyncBufRead + use<>, KubeError> {
        self.throttle.wait().await;
        let (inner, request) = (self.pool.current(), build(path, Call::Get)?);
        self.within(STREAM_TIMEOUT, &inner, inner.request_stream(request)).await
    }

    /// For when a stream has gone silent.
    pub(crate) fn give_up_connections(&self) {
        self.pool.give_up(&self.pool.current());
    }

    async fn within<T>(
        &self,
        limit: Duration,
        inner: &Arc<kube::Client>,
        exchange: impl Future<Output = kube::Result<T>>,
    ) -> Result<T, KubeError> {
        match timeout(limit, exchange).await {
            Ok(Ok(answer)) => Ok(answer),
            Ok(Err(kube::Error::Api(status))) => Err(failure(status.code, status.message)),
            Ok(Err(error)) => Err(KubeError::Unknown(root_cause(&error).to_string())),
            Err(_) => {
                self.pool.give_up(inner);
                Err(KubeError::Unknown(format!("timed out after {limit:?}")))
            }
        }
    }
}

fn build(path: &str, call: Call) -> Result<Request<Vec<u8>>, KubeError> {
    let (method, content_type, body) = match call {
        Call::Get => (Method::GET, JSON, None),
        Call::Post(body) => (Method::POST, JSON, Some(body)),
        Call::Put(body) => (Method::PUT, JSON, Some(body)),
        Call::MergePatch(body) => (Method::PATCH, "application/merge-patch+json", Some(body)),
        Call::StrategicPatch(body) => (Method::PATCH, "application/strategic-merge-patch+json", Some(body)),
        Call::JsonPatch(body) => (Method::PATCH, "application/json-patch+json", Some(body)),
        Call::Delete(body) => (Method::DELETE, JSON, Some(body)),
    };
    Request::builder()
        .method(method)
        .uri(path)
        .header(ACCEPT, JSON)
        .header(CONTENT_TYPE, content_type)
        .body(body.map(|body| body.to_string().into_bytes()).unwrap_or_default())
        .map_err(|error| KubeError::Refused { code: 400, message: format!("{path}: {error}") })
}

/// The outer layers of the client's errors only name the libraries that it passed through.
fn root_cause(error: &dyn Error) -> &dyn Error {
    error.source().map_or(error, |source| root_cause(source))
}

pub(crate) fn failure(code: u16, message: String) -> KubeError {
    match code {
        404 => KubeError::NotFound,
        409 => KubeError::Conflict(message),
        // Two PodDisruptionBudgets on one pod are the one certain refusal that comes as a 500.
        500 if message.contains("more than one PodDisruptionBudget") => KubeError::Refused { code, message },
        // Any other may follow a write that etcd has committed, or still will.
        500.. => KubeError::Unknown(format!("{message} (status {code})")),
        _ => KubeError::Refused { code, message },
    }
}

pub(crate) fn decode<'a, T: Deserialize<'a>>(body: &'a str) -> Result<T, KubeError> {
    serde_json::from_str(body).map_err(unreadable)
}

pub(crate) fn unreadable(error: impl std::fmt::Display) -> KubeError {
    KubeError::Unknown(format!("the answer could not be read: {error}"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::script::Script;

    #[tokio::test]
    async fn a_timeout_gives_up_the_connections_of_its_own_client() {
        let client = Script::new([(500, String::new())]).client();
        let apart = client.with_own_connections().unwrap();
        let (first, aparts) = (client.pool.current(), apart.pool.current());
        assert!(!Arc::ptr_eq(&first, &aparts));
        apart.call("/version", Call::Get).await.unwrap_err();

        client.call_now("/version", Call::Get, Duration::from_millis(1)).await.unwrap_err();
        let replaced = async {
            while Arc::ptr_eq(&first, &client.pool.current()) {
                tokio::task::yield_now().await;
            }
        };
        timeout(TIMEOUT, replaced).await.unwrap();
        assert!(apart.pool.give_up(&aparts).is_some(), "it has had an answer, and no timeout of its own");
    }
}
