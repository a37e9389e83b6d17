//! A live cluster and its AWS account, as the commands that change nothing see them.

pub mod classes;
pub mod controller;
pub mod deployment;
pub mod json;
pub mod mirror;
pub mod read_only;

use std::num::NonZeroU32;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result};
use jiff::Timestamp;
use kerf_kube::Client;

use self::mirror::Mirror;
use crate::source::Reading;

#[derive(clap::Args)]
#[group(id = "cluster")]
pub struct Cluster {
    /// The cluster, if not that of KUBECONFIG, of the pod or of ~/.kube/config
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig's context
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
}

impl Cluster {
    pub fn options(&self) -> kerf_kube::Options {
        let rate = const { NonZeroU32::new(200).unwrap() };
        let (kubeconfig, context) = (self.kubeconfig.clone(), self.context.clone());
        kerf_kube::Options { kubeconfig, context, qps: rate, burst: rate }
    }

    /// Finds the cluster and its credentials. Nothing is sent yet.
    pub async fn connect(&self) -> Result<Client> {
        Client::new(&self.options(), Arc::new(|_, _| {})).await
    }
}

pub fn read(cluster: &Cluster, now: Timestamp) -> Result<Reading> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let kube = cluster.connect().await.context("no -f was given, so a cluster is needed")?;
        kube.version().await.context("cannot reach the cluster; -f plans for manifests")?;
        let controller = controller::configuration(&kube.clone().into()).await;
        let mut still = Mirror::start(kube, controller.aws, now).await?.still(now).await?;
        still.premises.assumed = controller.assumed;
        Ok(Reading { still, settings: controller.engine, now })
    })
}

/// Starts to watch the live cluster, and returns a way to read it as it then is.
#[expect(clippy::disallowed_methods, reason = "the time enters here, and is passed on")]
pub fn follow(cluster: &Cluster) -> Result<impl FnMut() -> Result<Reading> + Send + use<>> {
    // The watches run on its worker while the caller is busy.
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
    let (mut mirror, settings, assumed) = runtime.block_on(async {
        let kube = cluster.connect().await?;
        let controller = controller::configuration(&kube.clone().into()).await;
        let mirror = Mirror::start(kube, controller.aws, Timestamp::now()).await?;
        anyhow::Ok((mirror, controller.engine, controller.assumed))
    })?;
    Ok(move || {
        let mut still = runtime.block_on(mirror.still(Timestamp::now()))?;
        still.premises.assumed.clone_from(&assumed);
        Ok(Reading { still, settings: settings.clone(), now: Timestamp::now() })
    })
}
