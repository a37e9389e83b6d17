//! Questions about the cluster itself, and about what kerf may do in it.

use std::net::IpAddr;

use kerf_api::objects::Kind;
use kerf_engine::KubeError;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::client::{Call, Client, decode};
use crate::path;

impl Client {
    /// The API server's version as `major.minor`.
    pub async fn version(&self) -> Result<String, KubeError> {
        #[derive(Deserialize)]
        struct Version {
            major: String,
            minor: String,
        }
        let Version { major, minor } = decode(&self.call("/version", Call::Get).await?)?;
        // EKS reports a minor such as `34+`.
        Ok(format!("{major}.{}", minor.trim_end_matches('+')))
    }

    /// The address of the Service `kube-system/kube-dns`. A cluster need not have it, nor let kerf
    /// read it.
    pub async fn cluster_dns(&self) -> Result<Option<IpAddr>, KubeError> {
        match self.call("/api/v1/namespaces/kube-system/services/kube-dns", Call::Get).await {
            Ok(body) => {
                Ok(decode::<Value>(&body)?["spec"]["clusterIP"].as_str().and_then(|ip| ip.parse().ok()))
            }
            Err(KubeError::NotFound | KubeError::Refused { code: 403, .. }) => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// Fails unless the API server has this kind and lets kerf list it.
    pub async fn check_listable(&self, kind: Kind) -> Result<(), KubeError> {
        self.call(&(path::collection(kind) + "?limit=1"), Call::Get).await.map(drop)
    }

    /// Whether RBAC lets kerf patch pods in every namespace, as steering must.
    pub async fn may_patch_pods(&self) -> Result<bool, KubeError> {
        let review = json!({
            "apiVersion": "authorization.k8s.io/v1",
            "kind": "SelfSubjectAccessReview",
            "spec": {"resourceAttributes": {"verb": "patch", "resource": "pods"}},
        });
        let answer =
            self.call("/apis/authorization.k8s.io/v1/selfsubjectaccessreviews", Call::Post(review)).await?;
        Ok(decode::<Value>(&answer)?["status"]["allowed"] == true)
    }
}
