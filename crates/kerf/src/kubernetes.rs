//! The versions of Kubernetes that kerf is made for.

use std::ops::RangeInclusive;

/// Minor versions. Up to 1.29 there are no admission policies, which steering needs. The newest is the last
/// that Karpenter v1.14.1 supports.
pub const SUPPORTED: RangeInclusive<u32> = 30..=36;

/// Of a version such as `1.34`.
pub fn minor(version: &str) -> Option<u32> {
    version.strip_prefix("1.")?.parse().ok()
}
