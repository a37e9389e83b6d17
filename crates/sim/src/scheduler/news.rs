//! What has changed for topology rules, so that a pod that they keep waiting is not tried again in vain.

use std::collections::BTreeSet;

use kerf_model::{Labels, PodShape, SmolStr};

use super::ProfileId;
use super::census::Census;

#[derive(Default)]
pub(super) struct News {
    /// A node has gone or moved to another domain, or a namespace has other labels.
    pub concerns_all: bool,
    /// A node has come or changed in some other way.
    pub of_nodes: bool,
    pub recounted: BTreeSet<ProfileId>,
}

impl News {
    pub fn is_empty(&self) -> bool {
        !self.concerns_all && !self.of_nodes && self.recounted.is_empty()
    }

    pub fn note_labels(&mut self, old: &Labels, new: &Labels, topology_keys: &BTreeSet<SmolStr>) {
        self.concerns_all |= !old.is_empty() && topology_keys.iter().any(|key| old.get(key) != new.get(key));
    }

    /// Whether a node that this shape's rules ruled out may now be allowed. A yes may be wrong, a no is not.
    pub fn concerns(&self, shape: &PodShape, census: &Census) -> bool {
        // Otherwise a new node can only lower the least count, which allows less.
        let is_choosy = !shape.node_selector.is_empty() || !shape.node_terms.is_empty();
        let counts_nodes =
            || shape.spreads.iter().any(|it| is_choosy || it.honor_taints || it.min_domains > 1);
        let is_tied_to = |other: &PodShape| {
            let terms = shape.affinity.iter().chain(&shape.anti_affinity).map(|term| &term.selector);
            let mut selectors = shape.spreads.iter().map(|spread| &spread.selector).chain(terms);
            selectors.any(|selector| selector.matches(&other.labels))
                || other.anti_affinity.iter().any(|term| term.selector.matches(&shape.labels))
        };
        self.concerns_all
            || self.of_nodes && counts_nodes()
            || self.recounted.iter().any(|&id| is_tied_to(&census.profile(id).shape))
    }
}
