use crate::{Labels, Requirements};

/// A label selector. In Kubernetes an absent selector matches nothing and an empty one everything.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Selector {
    #[default]
    Nothing,
    Matching(Requirements),
}

impl Selector {
    pub fn from_labels(labels: &Labels) -> Self {
        Self::Matching(Requirements::from_labels(labels))
    }

    pub fn matches(&self, labels: &Labels) -> bool {
        match self {
            Self::Nothing => false,
            Self::Matching(requirements) => requirements.matches(labels),
        }
    }
}
