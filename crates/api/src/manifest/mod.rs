//! Manifests as people write them.

mod template;

pub use template::{default_pod, pod_from_template};
