//! Karpenter's APIs before v1, rewritten as v1 with the same meaning.
//!
//! Each object is first converted by itself, with the defaults of its time written out. Pools are then
//! joined to their classes, which is where kubelet settings move and names are settled. Nothing is
//! dropped without a [`Note`], and nothing is returned that [`crate::admit`] refuses.

mod class;
mod fields;
mod link;
mod markers;
mod notes;
mod pool;
mod provisioner;
mod selectors;
mod settings;
mod stand_in;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use serde_json::Value;

use self::class::Class;
pub use self::markers::PROVISIONER_NAME;
use self::notes::Notes;
pub use self::notes::{Level, Note};
pub use self::pool::PARKED_KUBELET;
use self::pool::Pool;
use self::settings::Settings;
pub use self::stand_in::stand_ins;
use crate::manifest::{Document, ManifestError};
use crate::{Errors, FieldError};

/// Stands where v1 requires a value that the input does not hold. It names nothing in an account, so
/// a class that is applied with it never becomes ready.
const PLACEHOLDER: &str = "REPLACE-ME";

/// Oldest first. Of two objects with one name, the newer keeps it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Generation {
    Alpha,
    Beta,
    V1,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Role {
    Pool,
    Class,
    Claim,
}

const KINDS: [(&str, &str, Role, Generation); 9] = [
    ("karpenter.sh/v1alpha5", "Provisioner", Role::Pool, Generation::Alpha),
    ("karpenter.sh/v1alpha5", "Machine", Role::Claim, Generation::Alpha),
    ("karpenter.k8s.aws/v1alpha1", "AWSNodeTemplate", Role::Class, Generation::Alpha),
    ("karpenter.sh/v1beta1", "NodePool", Role::Pool, Generation::Beta),
    ("karpenter.sh/v1beta1", "NodeClaim", Role::Claim, Generation::Beta),
    ("karpenter.k8s.aws/v1beta1", "EC2NodeClass", Role::Class, Generation::Beta),
    ("karpenter.sh/v1", "NodePool", Role::Pool, Generation::V1),
    ("karpenter.sh/v1", "NodeClaim", Role::Claim, Generation::V1),
    ("karpenter.k8s.aws/v1", "EC2NodeClass", Role::Class, Generation::V1),
];

fn identify(api_version: &str, kind: &str) -> Option<(Role, Generation)> {
    KINDS.iter().find(|known| (known.0, known.1) == (api_version, kind)).map(|known| (known.2, known.3))
}

/// Whether this is one of Karpenter's kinds in a version before v1.
pub fn is_old(api_version: &str, kind: &str) -> bool {
    identify(api_version, kind).is_some_and(|(_, generation)| generation != Generation::V1)
}

/// The nodes' identity, for an AWSNodeTemplate that names no instance profile.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Identity {
    Role(String),
    InstanceProfile(String),
}

#[derive(Debug, Default, PartialEq)]
pub struct Migration {
    /// EC2NodeClasses and then NodePools, in v1 and without the defaults of v1.
    pub objects: Vec<Value>,
    pub notes: Vec<Note>,
    /// By kind, how many objects have no counterpart among `objects`.
    pub skipped: BTreeMap<String, usize>,
    /// Whether the input shows signs of a cluster that still runs an older API.
    pub is_from_old_cluster: bool,
}

/// Converts the pools and classes among `documents`, and looks through the rest for old labels and
/// annotations. Those already in v1 are kept. The errors are those of every object that has any.
pub fn migrate(documents: &[Document], identity: Option<Identity>) -> Result<Migration, Vec<ManifestError>> {
    let (mut migration, mut errors) = (Migration::default(), Vec::new());
    let settings = Settings::find(documents, identity, &mut migration.notes).map_err(|error| vec![error])?;
    let (mut pools, mut classes, mut others) = (Vec::new(), Vec::new(), Vec::new());
    let mut seen = BTreeMap::new();

    for document in documents.iter().filter(|document| !settings::is_config_map(document)) {
        let identity = identify(&document.api_version, &document.kind);
        migration.is_from_old_cluster |=
            is_old(&document.api_version, &document.kind) || fields::was_served_by_webhook(&document.value);
        let Some((role @ (Role::Pool | Role::Class), generation)) = identity else {
            if identity.is_none() {
                errors.extend(check_foreign(document).err().map(|fault| document.error(fault)));
                others.push(document);
            }
            *migration.skipped.entry(document.kind.clone()).or_default() += 1;
            continue;
        };
        // A v1beta1 and a v1 object of one name are the same object to an API server.
        if let Some(first) = seen.insert((role, generation == Generation::Alpha, &document.name), document) {
            if first.value != document.value {
                let problem = format!("is also defined, differently, at {}:{}", first.source, first.line);
                errors.push(document.error(FieldError::new("metadata.name", problem)));
            }
            continue;
        }
        let notes = &mut Notes::about(document, &mut migration.notes);
        let converted: Result<(), Errors> = match (role, generation) {
            (Role::Pool, Generation::Alpha) => {
                provisioner::convert(document, &settings, notes).map(|(pool, inline)| {
                    pools.push(pool);
                    classes.extend(inline);
                })
            }
            (Role::Pool, _) => Pool::convert(document, generation, &settings, notes).map(|it| pools.push(it)),
            _ => Class::convert(document, generation, &settings, notes).map(|it| classes.push(it)),
        };
        errors.extend(converted.err().map(|faults| document.error(faults)));
    }
    if !errors.is_empty() {
        return Err(errors);
    }
    let linked = link::link(pools, classes, &settings, &mut migration.notes)?;
    for document in others {
        markers::report(document, &linked.renamed_pools, &mut Notes::about(document, &mut migration.notes));
    }
    migration.objects = linked.objects;
    Ok(migration)
}

/// A misspelt kind or version of Karpenter's must not pass for somebody else's object.
fn check_foreign(document: &Document) -> Result<(), FieldError> {
    let is_karpenters = document.api_version.to_lowercase().starts_with("karpenter");
    if document.known_kind().is_some() {
        return Ok(());
    }
    let namesakes: Vec<_> =
        KINDS.iter().filter(|known| known.1.eq_ignore_ascii_case(&document.kind)).collect();
    // Other projects have Provisioners, Machines and NodePools too, but in groups of their own.
    let is_ours = is_karpenters
        || !document.api_version.contains('/')
        || namesakes.iter().any(|known| known.2 == Role::Class);
    match namesakes.first() {
        Some(known) if is_ours && known.1 != document.kind => {
            Err(FieldError::new("kind", format_args!("must be spelt {}", known.1)))
        }
        Some(_) if is_ours => {
            let versions: Vec<_> = namesakes.iter().map(|known| known.0).collect();
            let problem = format!("{:?} is not one of {}", document.api_version, versions.join(", "));
            Err(FieldError::new("apiVersion", problem))
        }
        None if is_karpenters => Err(FieldError::new(
            "kind",
            "is not Provisioner, AWSNodeTemplate, NodePool or EC2NodeClass, and cannot be converted",
        )),
        _ => Ok(()),
    }
}
