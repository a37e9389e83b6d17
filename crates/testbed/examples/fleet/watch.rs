//! A blocking watch. Polling would blur the moment of the first NodeClaim, and listing thousands of
//! pods again and again would slow down the cluster that is being timed.

use std::io;
use std::time::Duration;

use anyhow::{Context, Result};
use futures::stream::BoxStream;
use futures::{AsyncBufReadExt, StreamExt};
use kerf_testbed::Cluster;
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Client, Config};
use serde::Deserialize;
use tokio::runtime::{Builder, Runtime};

pub struct Watch {
    lines: BoxStream<'static, io::Result<String>>,
    uri: String,
    client: Client,
    runtime: Runtime,
}

#[derive(Deserialize)]
pub struct Event {
    pub r#type: EventType,
    pub object: Object,
}

#[derive(PartialEq, Eq, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum EventType {
    Added,
    Modified,
    Deleted,
}

#[derive(Deserialize)]
pub struct Object {
    pub metadata: Metadata,
    #[serde(default)]
    pub status: Status,
}

#[derive(Deserialize)]
pub struct Metadata {
    pub name: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Status {
    pub conditions: Vec<Condition>,
}

#[derive(Deserialize)]
pub struct Condition {
    pub reason: Option<String>,
}

impl Watch {
    /// Watches the objects at `path` that match `fields`. Those that exist come first, as added.
    pub fn start(cluster: &Cluster, path: &str, fields: &str) -> Result<Self> {
        let runtime = Builder::new_current_thread().enable_all().build()?;
        let client = runtime.block_on(async {
            let file = Kubeconfig::read_from(cluster.kubeconfig())?;
            let mut config = Config::from_custom_kubeconfig(file, &KubeConfigOptions::default()).await?;
            config.proxy_url = None;
            anyhow::Ok(Client::try_from(config)?)
        })?;
        let uri = format!("{path}?watch=true&resourceVersion=0&fieldSelector={fields}");
        let lines = runtime.block_on(open(&client, &uri))?;
        Ok(Self { lines, uri, client, runtime })
    }

    /// The next event, unless `limit` passes first.
    pub fn next(&mut self, limit: Duration) -> Result<Option<Event>> {
        self.runtime.block_on(async {
            loop {
                let Ok(line) = tokio::time::timeout(limit, self.lines.next()).await else { return Ok(None) };
                match line {
                    Some(Ok(line)) => {
                        return serde_json::from_str(&line).with_context(|| format!("{}: {line}", self.uri));
                    }
                    // The API server hangs up on a watcher that falls behind.
                    _ => self.lines = open(&self.client, &self.uri).await?,
                }
            }
        })
    }
}

async fn open(client: &Client, uri: &str) -> Result<BoxStream<'static, io::Result<String>>> {
    let body = client.request_stream(http::Request::get(uri).body(Vec::new())?).await;
    Ok(body.with_context(|| format!("GET {uri}"))?.lines().boxed())
}
