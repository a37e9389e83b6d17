use std::fmt;

use jiff::Timestamp;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;
use smol_str::SmolStr;

use crate::ObjectMeta;

/// Which object this is, and which version of it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Meta {
    /// Empty for a cluster-scoped object.
    pub namespace: SmolStr,
    pub name: SmolStr,
    pub uid: SmolStr,
    /// Rises with each write, among objects of one kind. Zero if no API server has stored the object.
    pub resource_version: u64,
    pub created: Timestamp,
    /// `deletionTimestamp`. For a pod this is the end of its grace period, not the start.
    pub deleted: Option<Timestamp>,
}

impl Meta {
    /// Whatever can be read of an object's metadata, however malformed the rest is.
    pub fn of_value(object: &Value) -> Self {
        let text = |field: &str| object["metadata"][field].as_str().unwrap_or_default();
        Self {
            namespace: text("namespace").into(),
            name: text("name").into(),
            uid: text("uid").into(),
            resource_version: text("resourceVersion").parse().unwrap_or_default(),
            created: text("creationTimestamp").parse().unwrap_or_default(),
            deleted: text("deletionTimestamp").parse().ok(),
        }
    }
}

impl From<&ObjectMeta> for Meta {
    fn from(metadata: &ObjectMeta) -> Self {
        let text = |field: &Option<String>| SmolStr::new(field.as_deref().unwrap_or_default());
        Self {
            namespace: text(&metadata.namespace),
            name: text(&metadata.name),
            uid: text(&metadata.uid),
            resource_version: text(&metadata.resource_version).parse().unwrap_or_default(),
            created: metadata.creation_timestamp.as_ref().map(|time| time.0).unwrap_or_default(),
            deleted: metadata.deletion_timestamp.as_ref().map(|time| time.0),
        }
    }
}

/// `namespace/name`, or the name alone.
impl fmt::Display for Meta {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.namespace.is_empty() {
            write!(f, "{}/", self.namespace)?;
        }
        f.write_str(&self.name)
    }
}

/// `metadata` on the wire. A kind gives types for the bulky parts that it reads; the others are
/// skipped without being allocated.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct WireMeta<L: Default = IgnoredAny, A: Default = IgnoredAny, O: Default = IgnoredAny> {
    pub namespace: SmolStr,
    pub name: SmolStr,
    uid: SmolStr,
    resource_version: SmolStr,
    creation_timestamp: Option<Timestamp>,
    deletion_timestamp: Option<Timestamp>,
    pub deletion_grace_period_seconds: Option<i64>,
    pub generation: i64,
    pub finalizers: Vec<SmolStr>,
    pub labels: L,
    pub annotations: A,
    pub owner_references: O,
}

impl<L: Default, A: Default, O: Default> WireMeta<L, A, O> {
    pub fn meta(&self) -> Meta {
        Meta {
            namespace: self.namespace.clone(),
            name: self.name.clone(),
            uid: self.uid.clone(),
            resource_version: self.resource_version.parse().unwrap_or_default(),
            created: self.creation_timestamp.unwrap_or_default(),
            deleted: self.deletion_timestamp,
        }
    }
}

/// Kubernetes makes no difference between an empty string and an absent one.
pub(super) fn non_empty(text: SmolStr) -> Option<SmolStr> {
    (!text.is_empty()).then_some(text)
}
