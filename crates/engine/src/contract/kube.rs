use std::fmt;

use kerf_api::NodeClaim;
use kerf_api::objects::{Kind, Meta, Object};
use kerf_model::SmolStr;
use serde_json::Value;

/// News from the watch on one kind. Every kind in [`Kind::required`] must be listed before the engine
/// acts. It asks for the others as it needs them, through [`crate::Engine::awaited_kinds`].
#[derive(Clone, Debug)]
pub enum WatchEvent {
    /// A complete list is about to be requested. Its objects follow as `Applied` or `Malformed`.
    Listing(Kind),
    /// The list is whole: what it did not hold is gone.
    Listed(Kind),
    /// An optional kind cannot be listed, for lack of its CRD or of a right. `why` names the fix.
    Unavailable {
        kind: Kind,
        why: String,
    },
    Applied(Object),
    /// An object that exists but could not be read.
    Malformed {
        kind: Kind,
        meta: Meta,
        error: String,
    },
    Deleted {
        kind: Kind,
        meta: Meta,
    },
}

impl From<Object> for WatchEvent {
    fn from(object: Object) -> Self {
        Self::Applied(object)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ObjectRef {
    pub kind: Kind,
    /// Empty for a kind that has none.
    pub namespace: SmolStr,
    pub name: SmolStr,
    pub uid: SmolStr,
}

impl ObjectRef {
    pub fn new(kind: Kind, meta: &Meta) -> Self {
        Self { kind, namespace: meta.namespace.clone(), name: meta.name.clone(), uid: meta.uid.clone() }
    }
}

impl fmt::Display for ObjectRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let slash = if self.namespace.is_empty() { "" } else { "/" };
        write!(f, "{} {}{slash}{}", self.kind, self.namespace, self.name)
    }
}

#[derive(Clone, Debug)]
pub enum KubeRequest {
    /// Answered with the object. A name that is taken gives [`KubeError::Conflict`].
    CreateClaim(Box<NodeClaim>),
    /// A JSON merge patch, answered with the object. Where `metadata.resourceVersion` is in the
    /// patch, the API server refuses it with a conflict unless that is the current version.
    Patch { object: ObjectRef, patch: Value },
    /// A strategic merge patch of a pod, which merges owner references by their UID. Answered with the pod.
    MergePod { pod: ObjectRef, patch: Value },
    /// A JSON merge patch on the status subresource.
    PatchStatus { object: ObjectRef, patch: Value },
    /// A JSON patch that tests the pod's UID and appends a toleration of the steering gate with this
    /// value (operator `Equal`, effect `NoSchedule`). Answered with the pod.
    TolerateGate { pod: ObjectRef, gate: SmolStr, has_tolerations: bool },
    /// With the UID as a precondition. Answered with `Done`.
    Delete { object: ObjectRef, grace_seconds: Option<u32> },
    /// Through the eviction subresource, with the UID as a precondition. Answered with `Done`.
    Evict { pod: ObjectRef },
    /// A consistent read of all pods bound to a node: the last look before it is removed. A pod
    /// that cannot be read fails the request.
    ListPods { node: SmolStr },
}

impl fmt::Display for KubeRequest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::CreateClaim(claim) => write!(f, "creating NodeClaim {}", claim.name()),
            Self::Patch { object, .. } | Self::MergePod { pod: object, .. } => write!(f, "patching {object}"),
            Self::PatchStatus { object, .. } => write!(f, "patching the status of {object}"),
            Self::TolerateGate { pod, .. } => write!(f, "adding a toleration to {pod}"),
            Self::Delete { object, .. } => write!(f, "deleting {object}"),
            Self::Evict { pod } => write!(f, "evicting {pod}"),
            Self::ListPods { node } => write!(f, "listing the pods of Node {node}"),
        }
    }
}

pub type KubeResponse = Result<KubeAnswer, KubeError>;

#[derive(Clone, Debug)]
pub enum KubeAnswer {
    Object(Object),
    Pods(Vec<Object>),
    Done,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum KubeError {
    #[error("not found")]
    NotFound,
    /// Status 409.
    #[error("conflict: {0}")]
    Conflict(String),
    /// Any other answer of the API server, such as 429 from a PodDisruptionBudget.
    #[error("{message} (status {code})")]
    Refused { code: u16, message: String },
    /// No usable answer came. The request may have been carried out.
    #[error("no answer: {0}")]
    Unknown(String),
}

impl KubeError {
    /// For a message that is stored. RBAC's refusals name the user.
    pub fn anonymous(&self) -> String {
        if matches!(self, Self::Refused { code: 403, .. }) {
            "forbidden (status 403)".into()
        } else {
            self.to_string()
        }
    }

    /// The message, if the same request would be refused again.
    pub(crate) fn rejection(&self) -> Option<&str> {
        if let Self::Refused { code: 400..429, message } = self { Some(message) } else { None }
    }

    /// RBAC refuses with 403. Admission policies and webhooks choose their own status, but the API
    /// server says "denied" of them all, and does not of a patch that has only met a replaced pod.
    pub fn is_denial(&self) -> bool {
        matches!(self, Self::Refused { code, message } if *code == 403 || message.contains("denied"))
    }
}

/// A Kubernetes event.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Event {
    pub object: ObjectRef,
    pub warning: bool,
    pub reason: SmolStr,
    pub message: String,
}
