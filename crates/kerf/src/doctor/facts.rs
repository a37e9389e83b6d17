//! All that was read of the cluster and the account. Checks see nothing else.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use kerf_api::{Ec2NodeClass, Ec2NodeClassStatus, Kind, NodeClaim, NodePool, Object};
use kerf_aws::calls::{
    AccessEntry, CallerIdentity, Cluster, Evaluation, EventRule, PodIdentityAssociation, QueueAttributes,
    Role, SecurityGroup, Subnet,
};
use kerf_model::{CapacityType, label};
use serde_json::Value;

use super::gap::{Gap, Seen};
use super::needs::Need;
use super::region::{Location, eks_host};
use super::settings::{Key, Settings, decode_bundle};
use super::shell::Shell;
use crate::live::deployment::Deployment;
use crate::live::json::Json;

pub struct Facts {
    pub now: Timestamp,
    pub settings: Settings,
    pub shell: Shell,
    pub kube: Kube,
    pub aws: Aws,
}

pub struct Kube {
    pub server: String,
    /// The PEM text by which pods trust the API server.
    pub pods_authority: Seen<Option<Vec<u8>>>,
    /// That by which the kubeconfig does, which may be a proxy's.
    pub own_authority: Option<Vec<u8>>,
    pub version: Seen<String>,
    /// The first is the one whose settings are taken.
    pub deployments: Seen<Vec<Deployment>>,
    /// The pods of that one.
    pub pods: Seen<Vec<Value>>,
    pub service_account: Seen<Option<Value>>,
    /// Those with the controller's Lease's name, in every namespace.
    pub leases: Seen<Vec<Value>>,
    /// Those of kerf's and of the alpha API that exist, by name.
    pub crds: Seen<BTreeMap<String, Value>>,
    /// The objects of the alpha API, as `Kind name`.
    pub alpha_objects: Seen<Vec<String>>,
    /// The data of `karpenter-global-settings`, or null.
    pub global_settings: Seen<Value>,
    /// Each with its resource's name.
    pub webhooks: Seen<Vec<(&'static str, Value)>>,
    pub nodes: Seen<Vec<Value>>,
    pub fleet: Seen<Fleet>,
    /// The data of `kube-system/aws-auth`, or null.
    pub aws_auth: Seen<Value>,
    pub dns_service: Seen<Option<Value>>,
    pub dns_slices: Seen<Vec<Value>>,
}

/// Karpenter's own objects.
#[derive(Default)]
pub struct Fleet {
    pub pools: Vec<Arc<NodePool>>,
    pub classes: Vec<Arc<Ec2NodeClass>>,
    pub claims: Vec<Arc<NodeClaim>>,
    /// Each with its name and what is wrong.
    pub unreadable: Vec<(Kind, String, String)>,
}

pub struct Aws {
    pub location: Option<Location>,
    pub caller: Seen<CallerIdentity>,
    /// A gap, as is all that is read of the account, if EKS shows that the cluster is not there.
    pub scope: Seen<Scope>,
    /// Unlike the rest, this may be of another cluster.
    pub eks: Seen<Option<Cluster>>,
    /// The cluster that EKS has at the API server's address, if the settings name another.
    pub true_name: Option<String>,
    pub association: Seen<Option<PodIdentityAssociation>>,
    /// That of the setting, if it exists.
    pub controller_role: Seen<Option<Role>>,
    pub rights: Seen<Vec<(Need, Seen<Evaluation>)>>,
    /// That of the setting, if it exists.
    pub queue: Seen<Option<Queue>>,
    /// Whether there is a queue with the cluster's name.
    pub has_usual_queue: bool,
    pub has_spot_role: Seen<bool>,
    pub classes: Seen<Vec<Class>>,
    pub forecast: Seen<Forecast>,
}

/// What goes into the ARNs of a cluster's resources.
#[derive(Clone, Debug)]
pub struct Scope {
    pub partition: String,
    pub account: String,
    pub region: String,
    pub cluster: String,
}

pub struct Queue {
    pub url: String,
    pub attributes: Seen<QueueAttributes>,
    /// Those that have it as a target.
    pub rules: Seen<Vec<EventRule>>,
}

pub struct Class {
    pub object: Arc<Ec2NodeClass>,
    /// The cluster has no class, and this is the one that the install guide makes.
    pub is_assumed: bool,
    /// What the controller's own code finds for it now.
    pub status: Seen<Ec2NodeClassStatus>,
    pub subnets: Seen<Vec<Subnet>>,
    pub security_groups: Seen<Vec<SecurityGroup>>,
    pub role: Seen<NodeRole>,
}

pub enum NodeRole {
    NoProfile(String),
    EmptyProfile(String),
    NoRole(String),
    /// Where the role cannot be read, its ARN is taken to have no path.
    Found {
        arn: String,
        trust_policy: Seen<String>,
        entry: Seen<Option<AccessEntry>>,
    },
}

#[derive(Debug, Default)]
pub struct Forecast {
    /// The reason for each claim that kerf would hold to be drifted, by the claim's name.
    pub drifted: BTreeMap<String, String>,
    /// The reasons that could not be judged.
    pub doubts: Vec<Gap>,
}

impl Facts {
    pub fn deployment(&self) -> Option<&Deployment> {
        self.kube.deployments.as_ref().ok()?.first()
    }

    /// For commands that change the cluster in EKS, where the setting may name another one.
    pub fn cluster_name(&self) -> &str {
        match (&self.aws.scope, &self.aws.eks) {
            (Ok(scope), _) => &scope.cluster,
            (Err(_), Ok(_)) => "NAME",
            (Err(_), Err(_)) => self.settings.get(Key::ClusterName).unwrap_or("NAME"),
        }
    }

    /// The Deployment, unless the flags describe an installation somewhere else that is yet to be made.
    pub fn installed(&self) -> Seen<Option<&Deployment>> {
        Ok(self
            .kube
            .deployments
            .as_ref()?
            .first()
            .filter(|it| it.namespace == self.settings.text(Key::Namespace)))
    }
}

impl Kube {
    /// The CA counts too, since a kubeconfig may go through a proxy, and a pod uses the Service's address.
    /// The controller's CA bundle does not: it may have been copied from another cluster.
    ///
    /// A gap if nothing matches, but the address and the CA that were compared may both be a proxy's.
    pub fn is_this_cluster(&self, cluster: &Cluster) -> Seen<bool> {
        let theirs = cluster.certificate_authority.as_deref().and_then(decode_bundle);
        let mut own = self.pods_authority.iter().flatten().chain(&self.own_authority);
        let is_this = cluster.endpoint.as_deref().is_some_and(|endpoint| is_same_url(endpoint, &self.server))
            || theirs.is_some_and(|theirs| own.any(|own| is_same_authority(own, &theirs)));
        if !is_this && eks_host(&self.server).is_none() {
            self.pods_authority.as_ref()?;
        }
        Ok(is_this)
    }

    /// Whether it is in order that EKS has no cluster of the name: the controller then needs an endpoint.
    pub fn is_outside_eks(&self, settings: &Settings) -> Seen<bool> {
        Ok(eks_host(&self.server).is_none() && settings.certain(Key::ClusterEndpoint)?.is_some())
    }

    /// The role that the service account's annotation names.
    pub fn irsa_role(&self) -> Seen<Option<&str>> {
        Ok(self.service_account.as_ref()?.as_ref().and_then(|it| it.annotation("eks.amazonaws.com/role-arn")))
    }
}

impl Aws {
    pub fn unknown(gap: Gap) -> Self {
        Self {
            location: None,
            caller: Err(gap.clone()),
            scope: Err(gap.clone()),
            eks: Err(gap.clone()),
            true_name: None,
            association: Err(gap.clone()),
            controller_role: Err(gap.clone()),
            rights: Err(gap.clone()),
            queue: Err(gap.clone()),
            has_usual_queue: false,
            has_spot_role: Err(gap.clone()),
            classes: Err(gap.clone()),
            forecast: Err(gap),
        }
    }
}

impl Fleet {
    pub fn add(&mut self, kind: Kind, value: &Value) {
        match Object::from_value(kind, value) {
            Ok(Object::NodePool(pool)) => self.pools.push(pool),
            Ok(Object::Ec2NodeClass(class)) => self.classes.push(class),
            Ok(Object::NodeClaim(claim)) => self.claims.push(claim),
            Ok(_) => {}
            Err(error) => self.unreadable.push((kind, value.name().into(), error.fault.to_string())),
        }
    }

    pub fn spot_pools(&self) -> Vec<&str> {
        let spot = Some(CapacityType::Spot.as_str());
        let allows =
            |pool: &&Arc<NodePool>| pool.requirements().is_ok_and(|it| it.admits(label::CAPACITY_TYPE, spot));
        self.pools.iter().filter(allows).map(|pool| pool.name()).collect()
    }
}

impl Scope {
    pub fn arn(&self, service: &str, resource: &str) -> String {
        let region = if service == "iam" { "" } else { &self.region };
        format!("arn:{}:{service}:{region}:{}:{resource}", self.partition, self.account)
    }
}

impl Class {
    /// How findings refer to it.
    pub fn title(&self) -> String {
        match self.is_assumed {
            true => "the usual EC2NodeClass (there is none yet)".into(),
            false => format!("EC2NodeClass {}", self.object.name()),
        }
    }
}

/// The name in a role's ARN, or in a name that is written with its path.
pub fn role_name(role: &str) -> &str {
    role.rsplit('/').next().unwrap_or(role)
}

pub fn is_same_url(a: &str, b: &str) -> bool {
    let [a, b] = [a, b].map(|url| url.trim_end_matches('/').trim_end_matches(":443"));
    a.eq_ignore_ascii_case(b)
}

/// Either may be a bundle that has more certificates beside the other's.
pub fn is_same_authority(one: &[u8], other: &[u8]) -> bool {
    let [one, other] =
        [one, other].map(|pem| String::from_iter(String::from_utf8_lossy(pem).split_whitespace()));
    !one.is_empty() && !other.is_empty() && (one.contains(&other) || other.contains(&one))
}
