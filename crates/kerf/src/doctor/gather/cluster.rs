//! What the API server has. Secrets are never read.

use std::collections::BTreeMap;

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use futures::future::try_join_all;
use kerf_api::Kind;
use kerf_engine::KubeError;
use kerf_kube::{Client, Query, Reader};
use serde_json::Value;

use crate::doctor::checks::ALPHA_CRDS;
use crate::doctor::facts::{Fleet, Kube};
use crate::doctor::gap::{Gap, Reason, Seen};
use crate::doctor::settings::{DEFAULT_LEASE, Key, Settings};
use crate::live::deployment::Deployment;
use crate::live::json::Json;

const SYSTEM: &str = "kube-system";

/// Once the API server has proved unreachable, nothing more is sent to wait for it.
struct Api(Seen<Reader>);

pub async fn read(client: Client, settings: &mut Settings) -> Kube {
    let version = client.version().await.map_err(|error| Gap::of_kube("ask for its version", &error));
    let (server, own_authority) =
        (client.server().to_owned(), client.certificate_authority().map(<[u8]>::to_vec));
    let api = Api(match &version {
        Err(gap) if gap.reason != Reason::Denied => Err(Gap::blocked("the API server cannot be used")),
        _ => Ok(client.into()),
    });

    let deployments = api.deployments(settings.get(Key::Namespace)).await;
    let deployment = deployments.as_ref().ok().and_then(|all| all.first());
    deployment.inspect(|deployment| settings.take_from(deployment));
    settings.assume(Key::Namespace, SYSTEM);
    settings.assume(Key::ServiceAccount, "karpenter");
    settings.assume(Key::LeaseName, DEFAULT_LEASE);
    let namespace = settings.text(Key::Namespace).to_owned();
    settings.assume(Key::LeaseNamespace, &namespace);

    let home = deployment.map_or(namespace.as_str(), |deployment| &deployment.namespace);
    let (global_settings, root) =
        futures::join!(api.data(home, "karpenter-global-settings"), api.data(SYSTEM, "kube-root-ca.crt"));
    if let Ok(data) = &global_settings {
        settings.discover(
            Key::ClusterName,
            data["aws.clusterName"].as_str(),
            "ConfigMap karpenter-global-settings",
        );
    }
    // These bytes go into each class's hash. A kubeconfig may hold the same CA in other bytes, or a proxy's.
    let pods_authority = root.map(|data| data["ca.crt"].as_str().map(|pem| pem.as_bytes().to_vec()));
    let pods_bundle = pods_authority.iter().flatten().next().map(|pem| BASE64_STANDARD.encode(pem));
    settings.discover(Key::ClusterCaBundle, pods_bundle.as_deref(), "ConfigMap kube-root-ca.crt");
    let own_bundle = own_authority.as_ref().map(|pem| BASE64_STANDARD.encode(pem));
    settings.discover(Key::ClusterCaBundle, own_bundle.as_deref(), "your kubeconfig");

    let lease = format!("metadata.name={}", settings.text(Key::LeaseName));
    let slices = Query::new("discovery.k8s.io/v1", "endpointslices").within(SYSTEM);
    let (
        pods,
        service_account,
        leases,
        crds,
        alpha_objects,
        webhooks,
        nodes,
        fleet,
        aws_auth,
        dns_service,
        dns_slices,
    ) = futures::join!(
        api.pods(deployment),
        api.get(Query::new("v1", "serviceaccounts").within(&namespace), settings.text(Key::ServiceAccount)),
        api.list(Query { fields: &lease, ..Query::new("coordination.k8s.io/v1", "leases") }),
        api.crds(),
        api.alpha_objects(),
        api.webhooks(),
        api.list(Query::new("v1", "nodes")),
        api.fleet(),
        api.data(SYSTEM, "aws-auth"),
        api.get(Query::new("v1", "services").within(SYSTEM), "kube-dns"),
        api.list(Query { labels: "kubernetes.io/service-name=kube-dns", ..slices }),
    );
    Kube {
        server,
        pods_authority,
        own_authority,
        version,
        deployments,
        pods,
        service_account,
        leases,
        crds,
        alpha_objects,
        global_settings,
        webhooks,
        nodes,
        fleet,
        aws_auth,
        dns_service,
        dns_slices,
    }
}

impl Api {
    async fn get(&self, query: Query<'_>, name: &str) -> Seen<Option<Value>> {
        let attempt = format!("get {}{}", query.plural, place(query));
        self.0.as_ref()?.get(query, name).await.map_err(|error| Gap::of_kube(&attempt, &error))
    }

    /// A kind that is not served has no objects.
    async fn list(&self, query: Query<'_>) -> Seen<Vec<Value>> {
        match self.0.as_ref()?.list(query).await {
            Err(KubeError::NotFound) => Ok(Vec::new()),
            listed => listed
                .map_err(|error| Gap::of_kube(&format!("list {}{}", query.plural, place(query)), &error)),
        }
    }

    /// Null for a ConfigMap that does not exist.
    async fn data(&self, namespace: &str, name: &str) -> Seen<Value> {
        let map = self.get(Query::new("v1", "configmaps").within(namespace), name).await?;
        Ok(map.map(|mut map| map["data"].take()).unwrap_or_default())
    }

    async fn deployments(&self, namespace: Option<&str>) -> Seen<Vec<Deployment>> {
        match Deployment::find(self.0.as_ref()?, namespace).await {
            Err(KubeError::NotFound) => Ok(Vec::new()),
            found => found.map_err(|error| Gap::of_kube("list deployments", &error)),
        }
    }

    async fn pods(&self, deployment: Option<&Deployment>) -> Seen<Vec<Value>> {
        let Some(deployment) = deployment.filter(|it| !it.selector().is_empty()) else {
            return Ok(Vec::new());
        };
        self.list(Query {
            labels: &deployment.selector(),
            ..Query::new("v1", "pods").within(&deployment.namespace)
        })
        .await
    }

    /// By name, since a list of all that a cluster has is tens of megabytes.
    async fn crds(&self) -> Seen<BTreeMap<String, Value>> {
        let own = kerf_api::crds().into_iter().map(|crd| crd.name().to_owned());
        let names = own.chain(ALPHA_CRDS.map(|(_, plural, api_version)| {
            format!("{plural}.{}", api_version.split('/').next().unwrap_or_default())
        }));
        let query = Query::new("apiextensions.k8s.io/v1", "customresourcedefinitions");
        let found = try_join_all(names.map(async |name| self.get(query, &name).await)).await?;
        Ok(found.into_iter().flatten().map(|crd| (crd.name().to_owned(), crd)).collect())
    }

    async fn alpha_objects(&self) -> Seen<Vec<String>> {
        let mut names = Vec::new();
        for (kind, plural, api_version) in ALPHA_CRDS {
            let objects = self.list(Query::new(api_version, plural)).await?;
            names.extend(objects.iter().map(|object| format!("{kind} {}", object.name())));
        }
        Ok(names)
    }

    async fn webhooks(&self) -> Seen<Vec<(&'static str, Value)>> {
        let mut all = Vec::new();
        for plural in ["mutatingwebhookconfigurations", "validatingwebhookconfigurations"] {
            let found = self.list(Query::new("admissionregistration.k8s.io/v1", plural)).await?;
            all.extend(found.into_iter().map(|configuration| (plural, configuration)));
        }
        Ok(all)
    }

    async fn fleet(&self) -> Seen<Fleet> {
        let mut fleet = Fleet::default();
        for kind in [Kind::NodePool, Kind::Ec2NodeClass, Kind::NodeClaim] {
            let objects = self.list(Query::new(&kind.api_version(), kind.plural())).await?;
            // EKS Auto Mode keeps its own pools and claims in the same kinds.
            let is_ours = |object: &&Value| {
                let spec = object["spec"]["template"].get("spec").unwrap_or(&object["spec"]);
                spec["nodeClassRef"]["group"].as_str().is_none_or(|group| group == kerf_api::names::AWS_GROUP)
            };
            objects.iter().filter(is_ours).for_each(|object| fleet.add(kind, object));
        }
        Ok(fleet)
    }
}

fn place(query: Query) -> String {
    query.namespace.map(|namespace| format!(" in {namespace}")).unwrap_or_default()
}
