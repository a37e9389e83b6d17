//! Karpenter's custom resources.
//!
//! The schemas that [`crate::crds`] prints are generated from these types, so the doc comment of a
//! field is what `kubectl explain` shows. A list or map is an `Option` where Karpenter's hashes
//! tell an absent one from an empty one.

/// Makes `{ metadata, spec, status }` a cluster-scoped resource, in version `v1` unless told.
macro_rules! custom_resource {
    ($type:ident, group = $group:expr, kind = $kind:literal, plural = $plural:literal) => {
        custom_resource!($type, group = $group, version = "v1", kind = $kind, plural = $plural);
    };
    ($type:ident, group = $group:expr, version = $version:literal, kind = $kind:literal, plural = $plural:literal) => {
        impl $type {
            pub const GROUP: &'static str = $group;
            pub const KIND: &'static str = $kind;
            pub const PLURAL: &'static str = $plural;

            pub fn name(&self) -> &str {
                self.metadata.name.as_deref().unwrap_or_default()
            }

            pub fn uid(&self) -> &str {
                self.metadata.uid.as_deref().unwrap_or_default()
            }

            pub fn generation(&self) -> i64 {
                self.metadata.generation.unwrap_or_default()
            }

            /// The Unix epoch for an object that no API server has stored.
            pub fn created(&self) -> jiff::Timestamp {
                self.metadata.creation_timestamp.as_ref().map(|time| time.0).unwrap_or_default()
            }

            /// When its deletion was asked for.
            pub fn deleted(&self) -> Option<jiff::Timestamp> {
                self.metadata.deletion_timestamp.as_ref().map(|time| time.0)
            }

            pub fn label(&self, key: &str) -> Option<&str> {
                self.metadata.labels.as_ref()?.get(key).map(String::as_str)
            }

            pub fn annotation(&self, key: &str) -> Option<&str> {
                self.metadata.annotations.as_ref()?.get(key).map(String::as_str)
            }

            pub fn has_finalizer(&self, finalizer: &str) -> bool {
                self.metadata.finalizers.iter().flatten().any(|held| held == finalizer)
            }

            /// A reference for dependents. Like Karpenter's, it blocks deletion and has no
            /// `controller` flag.
            pub fn owner_reference(&self) -> $crate::OwnerReference {
                $crate::OwnerReference {
                    api_version: format!("{}/{}", Self::GROUP, $version),
                    kind: Self::KIND.to_owned(),
                    name: self.name().to_owned(),
                    uid: self.uid().to_owned(),
                    block_owner_deletion: Some(true),
                    controller: None,
                }
            }

            /// Sets a condition for the current generation and derives `Ready` again. Says whether
            /// anything changed.
            pub fn set_condition(
                &mut self,
                type_: &str,
                status: $crate::ConditionStatus,
                reason: &str,
                message: &str,
                now: jiff::Timestamp,
            ) -> bool {
                let generation = self.generation();
                self.status.conditions.set(type_, status, reason, message, generation, now)
                    | self.derive_ready(now)
            }

            /// Sets `Ready` from [`Self::READY_PREREQUISITES`]. Says whether anything changed.
            pub fn derive_ready(&mut self, now: jiff::Timestamp) -> bool {
                let (generation, created) = (self.generation(), self.created());
                self.status.conditions.derive_ready(Self::READY_PREREQUISITES, generation, created, now)
            }
        }

        impl serde::Serialize for $type {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                use serde::ser::SerializeStruct;

                let mut object = serializer.serialize_struct($kind, 5)?;
                object.serialize_field("apiVersion", &format!("{}/{}", Self::GROUP, $version))?;
                object.serialize_field("kind", Self::KIND)?;
                object.serialize_field("metadata", &self.metadata)?;
                object.serialize_field("spec", &self.spec)?;
                object.serialize_field("status", &self.status)?;
                object.end()
            }
        }
    };
}

/// An enum of fixed words, with `as_str`, `ALL` and `Display` giving each as it is written.
macro_rules! words {
    ($(#[$meta:meta])* $type:ident { $($(#[$attribute:meta])* $variant:ident = $word:literal),+ $(,)? }) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
        $(#[$meta])*
        pub enum $type {
            $($(#[$attribute])* #[serde(rename = $word)] $variant),+
        }

        impl $type {
            pub const ALL: &'static [Self] = &[$(Self::$variant),+];

            pub fn as_str(self) -> &'static str {
                match self {
                    $(Self::$variant => $word),+
                }
            }
        }

        impl std::fmt::Display for $type {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.write_str(self.as_str())
            }
        }
    };
}

mod capacity_buffer;
mod node_claim;
mod node_class;
mod node_class_machine;
mod node_class_status;
mod node_overlay;
mod node_pool;

pub use capacity_buffer::*;
pub use node_claim::*;
pub use node_class::*;
pub use node_class_machine::*;
pub use node_class_status::*;
pub use node_overlay::*;
pub use node_pool::*;

/// Labels, annotations or tags.
pub type StringMap = std::collections::BTreeMap<String, String>;
