//! Manifests as people have them: YAML or JSON, many documents to a file, `List`s, saved on any system.

mod check;
mod outline;
mod syntax;
mod template;
#[cfg(test)]
pub(crate) mod tests;

use std::fmt;

pub use outline::check_outline;
use serde_json::Value;
pub use syntax::{decode, decode_lossy, parse};
pub use template::{default_pod, pod_from_template};

use crate::{Errors, FieldError, Kind};

/// One object of a manifest.
#[derive(Clone, Debug, PartialEq)]
pub struct Document {
    /// The name of the file.
    pub source: String,
    /// Where its document begins, from 1. The items of a `List` share the list's line.
    pub line: usize,
    pub api_version: String,
    pub kind: String,
    /// Empty if none is written.
    pub namespace: String,
    /// `generateName` if there is no name. It is empty only for a kind that has no bearing on scheduling.
    pub name: String,
    /// For Karpenter's kinds, with the defaults filled in. Otherwise as written.
    pub value: Value,
}

/// What is wrong with a manifest, and where.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ManifestError {
    /// The name of the file.
    pub source: String,
    pub line: usize,
    /// Such as `Deployment shop/web`, once that much could be read.
    pub object: Option<String>,
    pub faults: Errors,
}

/// Reads one document that [`parse`] returned, and stops at the first object that is wrong. A `List` gives
/// several objects.
///
/// Karpenter's kinds go through [`crate::admit`]. Of the other kinds that bear on scheduling, the
/// quantities and scheduling rules are checked. Any other kind is passed on as it is.
pub fn read_value(source: &str, line: usize, value: Value) -> Result<Vec<Document>, ManifestError> {
    let mut documents = objects_in(source, line, value)?;
    for document in &mut documents {
        check::check(document).map_err(|faults| document.error(faults))?;
    }
    Ok(documents)
}

/// The objects in one document that [`parse`] returned, as they are written and whatever their version.
pub fn objects_in(source: &str, line: usize, value: Value) -> Result<Vec<Document>, ManifestError> {
    let mut documents = Vec::new();
    collect(value, &mut documents, source, line, "")?;
    Ok(documents)
}

/// `path` is where `value` lies within the lists of its document.
fn collect(
    mut value: Value,
    documents: &mut Vec<Document>,
    source: &str,
    line: usize,
    path: &str,
) -> Result<(), ManifestError> {
    let refuse = |fault| ManifestError::new(source, line, fault);
    if !value.is_object() {
        let problem = "is not a Kubernetes object: expected a map with apiVersion and kind";
        return Err(refuse(FieldError::new(path.trim_end_matches('.'), problem)));
    }
    let required = |field: &str| match value[field].as_str() {
        Some(text) if !text.is_empty() => Ok(text.to_owned()),
        _ => Err(refuse(FieldError::new(format!("{path}{field}"), "is required"))),
    };
    let (kind, api_version) = (required("kind")?, required("apiVersion")?);
    // No API server has such a kind, so it must not be skipped as somebody else's.
    if !kind.chars().all(|c| c.is_ascii_alphanumeric() || c == '-') {
        return Err(refuse(FieldError::new(
            format!("{path}kind"),
            format_args!("{kind:?} is not the name of a kind"),
        )));
    }

    if let Some(item_kind) =
        kind.strip_suffix("List").filter(|_| kind == "List" || value.get("items").is_some())
    {
        let items = match value["items"].take() {
            Value::Array(items) => items,
            Value::Null => Vec::new(),
            _ => return Err(refuse(FieldError::new(format!("{path}items"), "must be a list"))),
        };
        for (index, mut item) in items.into_iter().enumerate() {
            // The items of a typed list, such as a PodList, do not repeat their kind.
            if let Some(fields) = item.as_object_mut().filter(|_| !item_kind.is_empty()) {
                fields.entry("kind").or_insert(item_kind.into());
                fields.entry("apiVersion").or_insert(api_version.as_str().into());
            }
            collect(item, documents, source, line, &format!("{path}items[{index}]."))?;
        }
        return Ok(());
    }

    let metadata = |field: &str| value["metadata"][field].as_str().map(str::to_owned);
    let document = Document {
        source: source.to_owned(),
        line,
        api_version,
        kind,
        namespace: metadata("namespace").unwrap_or_default(),
        name: metadata("name").or_else(|| metadata("generateName")).unwrap_or_default(),
        value,
    };
    documents.push(document);
    Ok(())
}

impl Document {
    /// Its kind, if that is one that kerf watches.
    pub fn known_kind(&self) -> Option<Kind> {
        Kind::find(&self.api_version, &self.kind)
    }

    /// Such as `Deployment shop/web`, fit for a terminal.
    pub fn title(&self) -> String {
        let slash = if self.namespace.is_empty() { "" } else { "/" };
        format!("{} {}{slash}{}", self.kind, self.namespace, self.name).trim_end().escape_debug().to_string()
    }

    /// An error about this object.
    pub fn error(&self, faults: impl Into<Errors>) -> ManifestError {
        let object = Some(self.title());
        ManifestError { source: self.source.clone(), line: self.line, object, faults: faults.into() }
    }
}

impl ManifestError {
    fn new(source: &str, line: usize, fault: FieldError) -> Self {
        Self { source: source.to_owned(), line, object: None, faults: fault.into() }
    }
}

impl fmt::Display for ManifestError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}:", self.source, self.line)?;
        if let Some(object) = &self.object {
            write!(f, " {object}:")?;
        }
        match self.faults.0.as_slice() {
            [only] => write!(f, " {only}"),
            several => several.iter().try_for_each(|fault| write!(f, "\n  {fault}")),
        }
    }
}

impl std::error::Error for ManifestError {}
