//! Blocking requests to the API server, cheap enough to poll with, which kubectl is not.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Client, Config};
use tokio::runtime::{Builder, Runtime};

const TIMEOUT: Duration = Duration::from_secs(30);

pub(crate) struct Api {
    client: Client,
    runtime: Runtime,
}

impl Api {
    pub(crate) fn new(kubeconfig: &Path) -> Result<Self> {
        let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
        let client = runtime.block_on(async {
            let file = Kubeconfig::read_from(kubeconfig)?;
            let mut config = Config::from_custom_kubeconfig(file, &KubeConfigOptions::default()).await?;
            config.proxy_url = None;
            config.default_retry = false;
            anyhow::Ok(Client::try_from(config)?)
        })?;
        Ok(Self { client, runtime })
    }

    pub(crate) fn get(&self, path: &str) -> Result<String> {
        self.send("GET", path, "application/json", String::new())
    }

    pub(crate) fn send(&self, method: &str, path: &str, content_type: &str, body: String) -> Result<String> {
        let request = http::Request::builder().method(method).uri(path).header("content-type", content_type);
        let request = request.body(body.into_bytes())?;
        let answer =
            async { anyhow::Ok(tokio::time::timeout(TIMEOUT, self.client.request_text(request)).await??) };
        self.runtime.block_on(answer).with_context(|| format!("{method} {path}"))
    }
}
