//! Finds the API server and the credentials for it.

use std::num::NonZeroU32;
use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Context, Result};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use kube::config::{KubeConfigOptions, Kubeconfig};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Options {
    pub kubeconfig: Option<PathBuf>,
    pub context: Option<String>,
    /// Requests a second, on average. Those for the lease are not counted.
    pub qps: NonZeroU32,
    pub burst: NonZeroU32,
}

/// Tries `--kubeconfig`, `KUBECONFIG`, the pod's own account and `~/.kube/config`, in Karpenter's
/// order. Also returns the cluster's CA as it was read: its exact bytes go into a hash, so encoding
/// the parsed certificates again could make every node look drifted.
pub(crate) async fn load(options: &Options) -> Result<(kube::Config, Option<Vec<u8>>)> {
    let is_set = |name| env::var_os(name).is_some_and(|value| !value.is_empty());
    let file = match &options.kubeconfig {
        Some(path) => Kubeconfig::read_from(path).map_err(flatten)?,
        None if !is_set("KUBECONFIG") && options.context.is_none() && is_set("KUBERNETES_SERVICE_HOST") => {
            let config =
                kube::Config::incluster().map_err(flatten).context("reading the pod's service account")?;
            let authority = config.root_cert_file.as_deref().map(read).transpose()?;
            return Ok((config, authority));
        }
        None => Kubeconfig::read()
            .map_err(flatten)
            .context("no cluster is configured; pass --kubeconfig or set KUBECONFIG")?,
    };
    let authority = certificate_authority(&file, options.context.as_ref())?;
    let choice = KubeConfigOptions { context: options.context.clone(), ..KubeConfigOptions::default() };
    let config = kube::Config::from_custom_kubeconfig(file, &choice)
        .await
        .map_err(flatten)
        .context("using the kubeconfig")?;
    Ok((config, authority))
}

/// The library's messages already include their causes, which would otherwise be printed twice.
pub(crate) fn flatten(error: impl std::error::Error) -> anyhow::Error {
    anyhow::anyhow!("{error}")
}

fn certificate_authority(file: &Kubeconfig, context: Option<&String>) -> Result<Option<Vec<u8>>> {
    let name = context.or(file.current_context.as_ref());
    let cluster = (file.contexts.iter().find(|entry| Some(&entry.name) == name))
        .and_then(|entry| entry.context.as_ref())
        .and_then(|context| file.clusters.iter().find(|entry| entry.name == context.cluster))
        .and_then(|entry| entry.cluster.as_ref());
    let Some(cluster) = cluster else { return Ok(None) };
    match (&cluster.certificate_authority_data, &cluster.certificate_authority) {
        (Some(data), _) if !data.is_empty() => {
            let data: String = data.split_whitespace().collect();
            Ok(Some(BASE64_STANDARD.decode(data).context("certificate-authority-data is not base64")?))
        }
        (_, Some(path)) if !path.is_empty() => read(Path::new(path)).map(Some),
        _ => Ok(None),
    }
}

fn read(path: &Path) -> Result<Vec<u8>> {
    fs::read(path).with_context(|| format!("reading {}", path.display()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_authority_of_the_chosen_context_is_kept_byte_for_byte() {
        let file = Kubeconfig::from_yaml(
            "current-context: a
contexts: [{name: a, context: {cluster: one}}, {name: b, context: {cluster: two}}]
clusters:
  - {name: one, cluster: {certificate-authority-data: b25lDQoK}}
  - {name: two, cluster: {certificate-authority-data: dHdv}}",
        )
        .unwrap();
        assert_eq!(certificate_authority(&file, None).unwrap().unwrap(), b"one\r\n\n");
        assert_eq!(certificate_authority(&file, Some(&"b".to_owned())).unwrap().unwrap(), b"two");
    }
}
