use jiff::Timestamp;
use kerf_model::{Labels, Resources};
use serde::Deserialize;
use smol_str::{SmolStr, format_smolstr};

use super::decode::Wire;
use super::meta::{WireMeta, non_empty};
use super::requests::Amounts;
use super::{Meta, Object};
use crate::convert::to_resources;
use crate::{ConditionStatus, FieldError, OwnerReference, Taint};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Node {
    pub meta: Meta,
    pub labels: Labels,
    pub annotations: Labels,
    pub finalizers: Vec<SmolStr>,
    pub owner_references: Vec<OwnerReference>,
    pub provider_id: Option<SmolStr>,
    /// Exactly as served, since a change to one taint rewrites the whole list.
    pub taints: Vec<Taint>,
    /// Whether it is cordoned.
    pub unschedulable: bool,
    pub capacity: Resources,
    pub allocatable: Resources,
    pub conditions: Vec<NodeCondition>,
    /// A quantity that could not be read. The list that held it is taken as empty.
    pub unsupported: Option<SmolStr>,
}

/// Without its heartbeat time, so that a heartbeat is no change.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NodeCondition {
    pub type_: SmolStr,
    pub status: ConditionStatus,
    pub reason: SmolStr,
    pub last_transition_time: Option<Timestamp>,
}

impl Node {
    pub fn condition(&self, type_: &str) -> Option<&NodeCondition> {
        self.conditions.iter().find(|condition| condition.type_ == type_)
    }

    pub fn is_ready(&self) -> bool {
        self.condition("Ready").is_some_and(|ready| ready.status == ConditionStatus::True)
    }

    pub fn label(&self, key: &str) -> Option<&str> {
        self.labels.get(key).map(SmolStr::as_str)
    }

    pub fn annotation(&self, key: &str) -> Option<&str> {
        self.annotations.get(key).map(SmolStr::as_str)
    }

    pub fn has_finalizer(&self, finalizer: &str) -> bool {
        self.finalizers.iter().any(|held| held == finalizer)
    }

    /// What a pod must tolerate to come here: the taints, and the cordon even before the node
    /// controller has turned it into one.
    pub fn scheduling_taints(&self) -> Vec<kerf_model::Taint> {
        let mut taints: Vec<kerf_model::Taint> = self.taints.iter().map(Into::into).collect();
        let cordon = kerf_model::Taint::cordon();
        if self.unschedulable && !taints.iter().any(|taint| taint.is_same_as(&cordon)) {
            taints.push(cordon);
        }
        taints
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct WireNode {
    metadata: WireMeta<Labels, Labels, Vec<OwnerReference>>,
    spec: WireSpec,
    status: WireStatus,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct WireSpec {
    #[serde(rename = "providerID")]
    provider_id: SmolStr,
    taints: Vec<Taint>,
    unschedulable: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct WireStatus {
    capacity: Amounts,
    allocatable: Option<Amounts>,
    conditions: Vec<WireCondition>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WireCondition {
    #[serde(rename = "type")]
    type_: SmolStr,
    status: SmolStr,
    reason: SmolStr,
    last_transition_time: Option<Timestamp>,
}

impl From<WireCondition> for NodeCondition {
    fn from(WireCondition { type_, status, reason, last_transition_time }: WireCondition) -> Self {
        let status = match status.as_str() {
            "True" => ConditionStatus::True,
            "False" => ConditionStatus::False,
            _ => ConditionStatus::Unknown,
        };
        Self { type_, status, reason, last_transition_time }
    }
}

impl Wire for WireNode {
    fn reduce(self) -> Result<Object, FieldError> {
        let Self { metadata, spec, status } = self;
        let mut unsupported = None;
        let mut read = |field, amounts: &Amounts| {
            to_resources(amounts).unwrap_or_else(|fault| {
                unsupported.get_or_insert(format_smolstr!("{}", fault.under(field)));
                Resources::default()
            })
        };
        let node = Node {
            meta: metadata.meta(),
            labels: metadata.labels,
            annotations: metadata.annotations,
            finalizers: metadata.finalizers,
            owner_references: metadata.owner_references,
            provider_id: non_empty(spec.provider_id),
            taints: spec.taints,
            unschedulable: spec.unschedulable,
            capacity: read("status.capacity", &status.capacity),
            // The API server's own default.
            allocatable: read("status.allocatable", status.allocatable.as_ref().unwrap_or(&status.capacity)),
            conditions: status.conditions.into_iter().map(Into::into).collect(),
            unsupported,
        };
        Ok(node.into())
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Namespace {
    pub meta: Meta,
    pub labels: Labels,
}

#[derive(Deserialize)]
pub(super) struct WireNamespace {
    metadata: WireMeta<Labels>,
}

impl Wire for WireNamespace {
    fn reduce(self) -> Result<Object, FieldError> {
        let (meta, mut labels) = (self.metadata.meta(), self.metadata.labels);
        // The API server adds this label, and namespace selectors lean on it.
        labels.insert("kubernetes.io/metadata.name".into(), meta.name.clone());
        Ok(Namespace { meta, labels }.into())
    }
}
