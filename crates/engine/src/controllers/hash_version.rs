//! Keeps the hash annotations of a pool or class current.

use kerf_api::NodeClaim;
use kerf_api::names::condition::DRIFTED;

use super::Step;
use super::writes::{self, Custom};

/// A hash and the version of its recipe, each as an annotation's key and value.
pub(super) struct Stamp<'a> {
    pub hash: (&'a str, &'a str),
    pub version: (&'a str, &'a str),
}

/// Hashes of different recipes cannot be compared. So before an owner gets a new version, its claims
/// get that version and the owner's present hash, and a change of recipe drifts nothing. A claim
/// that has already drifted keeps its hash, and so stays drifted.
///
/// The owner is written last: if the process dies before that, the next one resumes here.
pub(super) fn stamp<'a>(
    owner: &impl Custom,
    claims: impl Iterator<Item = &'a NodeClaim>,
    Stamp { hash, version }: Stamp,
) -> Option<Step> {
    let owner_version = owner.metadata().annotations.as_ref().and_then(|all| all.get(version.0));
    if owner_version.is_none_or(|found| found != version.1) {
        for claim in claims.filter(|claim| claim.annotation(version.0) != Some(version.1)) {
            let new_hash = claim.status.conditions.get(DRIFTED).is_none().then_some(hash);
            if let Some(step) = writes::annotations(claim, new_hash.into_iter().chain([version])) {
                return Some(step);
            }
        }
    }
    writes::annotations(owner, [hash, version])
}
