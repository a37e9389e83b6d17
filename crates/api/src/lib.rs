//! Kubernetes as kerf sees it: Karpenter's custom resources with their schemas and hashes, the
//! built-in objects cut down to what decisions need, and manifests as people write them.
//!
//! This crate turns bytes into values and back. It does no I/O and reads no clock.

mod admit;
mod boolean;
mod conditions;
pub mod convert;
mod crd;
mod duration;
mod error;
mod hash;
pub mod legacy;
pub mod manifest;
pub mod names;
pub mod objects;
mod quantity;
mod schema;
mod time;
mod validate;

pub use admit::{admit, admit_update};
pub use boolean::go_boolean;
pub use conditions::{Condition, ConditionStatus, Conditions};
pub use crd::*;
pub use duration::{Duration, DurationError, DurationOrNever};
pub use error::{Errors, FieldError};
pub use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference};
pub use objects::{Kind, Meta, Object};
pub use quantity::{Quantity, ResourceList};
pub use schema::crds;
pub use time::whole_seconds;
