//! The API server that instances join, and the facts that EKS would give about it.

use std::path::Path;
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use k8s_openapi::api::networking::v1::ServiceCIDR;
use kerf_fake_aws::AccountConfig;
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Api, Client, Config};
use tokio::time::timeout;

use crate::Error;

const PATIENCE: Duration = Duration::from_secs(20);

pub async fn connect(kubeconfig: &Path, account: &mut AccountConfig) -> Result<Client, Error> {
    let unusable = |error| Error::Kubeconfig(kubeconfig.into(), Box::new(error));
    let file = Kubeconfig::read_from(kubeconfig).map_err(unusable)?;
    let config =
        Config::from_custom_kubeconfig(file, &KubeConfigOptions::default()).await.map_err(unusable)?;
    account.cluster_endpoint = config.cluster_url.to_string().trim_end_matches('/').into();
    account.certificate_authority = config.root_cert.as_deref().map(bundle);

    let ask = async {
        let client = Client::try_from(config)?;
        let version = timeout(PATIENCE, client.apiserver_version()).await??;
        Ok((client, version))
    };
    let (client, version) =
        ask.await.map_err(|error| Error::ApiServer(account.cluster_endpoint.clone(), error))?;
    account.kubernetes_version = format!("{}.{}", version.major, version.minor.trim_end_matches('+'));

    // Before Kubernetes 1.33 the range cannot be read, and EKS's default stands in for it.
    let range = Api::<ServiceCIDR>::all(client.clone()).get("kubernetes").await.ok();
    if let Some(cidr) = range.and_then(|range| range.spec?.cidrs?.into_iter().next()) {
        account.service_cidr = cidr;
    }
    Ok(client)
}

/// DER certificates as PEM, in base64.
fn bundle(certificates: &[Vec<u8>]) -> String {
    const BYTES_PER_LINE: usize = 48;
    let mut pem = String::new();
    for certificate in certificates {
        pem += "-----BEGIN CERTIFICATE-----\n";
        pem.extend(certificate.chunks(BYTES_PER_LINE).map(|line| BASE64_STANDARD.encode(line) + "\n"));
        pem += "-----END CERTIFICATE-----\n";
    }
    BASE64_STANDARD.encode(pem)
}
