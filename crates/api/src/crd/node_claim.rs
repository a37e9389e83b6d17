use std::fmt;
use std::sync::Arc;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Ec2NodeClass;
use crate::names::{self, condition};
use crate::schema::{self, DateTime, Opaque, patterns, pool_rules};
use crate::{Conditions, Duration, DurationOrNever, ObjectMeta, ResourceList};

/// A NodeClaim asks for one node, and follows it from launch to termination.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, JsonSchema)]
pub struct NodeClaim {
    #[serde(default)]
    #[schemars(with = "Option<Opaque>", !default)]
    pub metadata: ObjectMeta,
    pub spec: NodeClaimSpec,
    #[serde(default)]
    #[schemars(transform = schema::no_default)]
    pub status: NodeClaimStatus,
}

custom_resource!(NodeClaim, group = names::GROUP, kind = "NodeClaim", plural = "nodeclaims");

impl NodeClaim {
    pub const READY_PREREQUISITES: &'static [&'static str] =
        &[condition::LAUNCHED, condition::REGISTERED, condition::INITIALIZED];

    /// `None` until the claim is launched.
    pub fn provider_id(&self) -> Option<&str> {
        self.status.provider_id.as_deref().filter(|id| !id.is_empty())
    }
}

/// The node that is wanted. It cannot be edited.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(transform = pool_rules::claim_spec)]
pub struct NodeClaimSpec {
    /// Taints to put on the node.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(transform = schema::atomic_list)]
    pub taints: Option<Vec<Taint>>,
    /// Taints that the node starts with and that something else, usually a DaemonSet, removes.
    /// The node is not initialized until they are gone.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(transform = schema::atomic_list)]
    pub startup_taints: Option<Vec<Taint>>,
    /// Bounds on the node's labels, and so on its instance type, zone and capacity type.
    #[schemars(transform = pool_rules::claim_requirements)]
    pub requirements: Vec<NodeRequirement>,
    #[serde(default, skip_serializing_if = "ClaimResources::is_empty")]
    pub resources: ClaimResources,
    pub node_class_ref: NodeClassRef,
    /// The longest that the node may take to drain. Its pods are then deleted, in spite of disruption
    /// budgets and `karpenter.sh/do-not-disrupt`. Without it a drain waits for as long as it takes.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(pattern(patterns::DURATION))]
    pub termination_grace_period: Option<Duration>,
    /// The age at which the node is drained and removed, or `Never`.
    #[serde(default = "default_expire_after")]
    pub expire_after: DurationOrNever,
}

impl Default for NodeClaimSpec {
    fn default() -> Self {
        Self {
            taints: None,
            startup_taints: None,
            requirements: Vec::new(),
            resources: ClaimResources::default(),
            node_class_ref: NodeClassRef::default(),
            termination_grace_period: None,
            expire_after: default_expire_after(),
        }
    }
}

pub(super) fn default_expire_after() -> DurationOrNever {
    DurationOrNever::After(Duration::whole(720, "h", 3600))
}

/// The room that the node must have.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ClaimResources {
    /// The least that the node must be able to allocate, by resource.
    #[serde(default, skip_serializing_if = "ResourceList::is_empty")]
    pub requests: ResourceList,
}

impl ClaimResources {
    fn is_empty(&self) -> bool {
        self.requests.is_empty()
    }
}

/// The node class that holds the cloud's own settings for the node.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct NodeClassRef {
    /// The API group of the class, without a version: `karpenter.k8s.aws`.
    #[schemars(pattern(patterns::API_GROUP), transform = schema::not_empty)]
    pub group: String,
    /// The kind of the class: `EC2NodeClass`.
    #[schemars(transform = schema::not_empty)]
    pub kind: String,
    /// The name of the class.
    #[schemars(transform = schema::not_empty)]
    pub name: String,
}

impl NodeClassRef {
    /// A reference to the EC2NodeClass of this name.
    pub fn ec2(name: impl Into<String>) -> Self {
        Self { group: Ec2NodeClass::GROUP.to_owned(), kind: Ec2NodeClass::KIND.to_owned(), name: name.into() }
    }

    /// Pools and claims that refer to any other kind of class belong to another controller.
    pub fn is_ec2(&self) -> bool {
        self.group == Ec2NodeClass::GROUP && self.kind == Ec2NodeClass::KIND
    }
}

/// A bound on the value of one node label.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct NodeRequirement {
    /// The label's key.
    #[schemars(length(max = 316), pattern(patterns::QUALIFIED_NAME))]
    pub key: String,
    /// How the label's value relates to `values`.
    pub operator: Operator,
    /// The values for `In` and `NotIn`, or one integer for `Gt`, `Gte`, `Lt` and `Lte`.
    #[serde(default, skip_serializing_if = "<[String]>::is_empty")]
    #[schemars(transform = pool_rules::requirement_values)]
    pub values: Arc<[String]>,
    /// How many different values of the label the instance types on a NodeClaim must have between
    /// them.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<schema::Integer>", range(min = 1, max = 50))]
    pub min_values: Option<u32>,
}

words! {
    Operator {
        Gte = "Gte",
        Lte = "Lte",
        In = "In",
        NotIn = "NotIn",
        Exists = "Exists",
        DoesNotExist = "DoesNotExist",
        Gt = "Gt",
        Lt = "Lt",
    }
}

/// A mark on a node that keeps away the pods that do not tolerate it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Taint {
    /// The taint's key.
    #[schemars(length(min = 1), pattern(patterns::QUALIFIED_NAME))]
    pub key: String,
    /// The taint's value.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(pattern(patterns::QUALIFIED_NAME))]
    pub value: Option<String>,
    /// What becomes of a pod that does not tolerate the taint.
    #[schemars(with = "String", extend("enum" = ["NoSchedule", "PreferNoSchedule", "NoExecute"]))]
    pub effect: TaintEffect,
    /// When the taint was put on the node.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<DateTime>")]
    pub time_added: Option<Timestamp>,
}

impl Taint {
    /// A taint without a value.
    pub fn new(key: impl Into<String>, effect: TaintEffect) -> Self {
        Self { key: key.into(), value: None, effect, time_added: None }
    }

    /// Whether the two have one key and effect, which is what identifies a taint on a node.
    pub fn is_same(&self, other: &Self) -> bool {
        self.key == other.key && self.effect == other.effect
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum TaintEffect {
    NoSchedule,
    PreferNoSchedule,
    NoExecute,
    /// One from a later Kubernetes, kept so that rewriting a Node's taints does not lose it.
    #[serde(untagged)]
    Other(String),
}

impl TaintEffect {
    pub fn as_str(&self) -> &str {
        match self {
            Self::NoSchedule => "NoSchedule",
            Self::PreferNoSchedule => "PreferNoSchedule",
            Self::NoExecute => "NoExecute",
            Self::Other(effect) => effect,
        }
    }
}

impl fmt::Display for TaintEffect {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

/// What was launched for the claim, and how far it has come.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct NodeClaimStatus {
    /// The name of the Node, once it has registered.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub node_name: Option<String>,
    /// The cloud's identifier for the instance. It pairs the claim with its Node.
    #[serde(rename = "providerID", skip_serializing_if = "Option::is_none")]
    pub provider_id: Option<String>,
    /// The image that the instance was launched from.
    #[serde(rename = "imageID", skip_serializing_if = "Option::is_none")]
    pub image_id: Option<String>,
    /// The resources that the node is expected to have.
    #[serde(default, skip_serializing_if = "ResourceList::is_empty")]
    pub capacity: ResourceList,
    /// The part of `capacity` that is expected to be left for pods.
    #[serde(default, skip_serializing_if = "ResourceList::is_empty")]
    pub allocatable: ResourceList,
    /// The stages that the node has reached, and whether it is due for disruption.
    #[serde(default, skip_serializing_if = "Conditions::is_empty")]
    #[schemars(transform = pool_rules::claim_conditions)]
    pub conditions: Conditions,
    /// When a pod last came to the node or left it. `consolidateAfter` counts from here.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<DateTime>")]
    pub last_pod_event_time: Option<Timestamp>,
}
