//! Version 1 of the snapshot file.
//!
//! Every later release must read it whole. So these types, and those of the modules beside this one, are the
//! format's own and share nothing with the model. An unknown field is refused: to add one, raise the version
//! and keep reading this one.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use kerf_api::{Kind, Meta};
use kerf_aws::major_minor;
use kerf_model::{Labels, Price, SmolStr};
use kerf_sim::{Contents, InputError, Premises, Snapshot};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use serde_json::Value;

use super::offerings::Class;
use super::region::Region;
use super::settings::Settings;

pub const KIND: &str = "Snapshot";
pub const VERSION: u64 = 1;

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct File {
    pub kind: String,
    pub version: u64,
    pub taken_at: Timestamp,
    pub taken_by: String,
    /// As the API server gives it.
    pub kubernetes_version: String,
    pub settings: Settings,
    pub assumed: Vec<String>,
    /// What was left out, and which classes were not ready.
    pub warnings: Vec<String>,
    pub objects: Vec<Value>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unreadable: Vec<Unreadable>,
    pub region: Region,
    /// Those that were ready.
    pub node_classes: BTreeMap<SmolStr, Class>,
    /// The classes name these by index, since they repeat so much.
    pub label_sets: Vec<Arc<Labels>>,
}

/// An object that kerf could not read.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Unreadable {
    pub kind: SmolStr,
    pub namespace: SmolStr,
    pub name: SmolStr,
}

/// Where one kind of price came from.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Source {
    Aws,
    /// AWS gave none. On-demand prices are then the built-in ones, and spot costs as much as on-demand.
    Fallback,
}

/// Written as dollars an hour, which give back the same billionths.
#[derive(Clone, Copy)]
pub struct Dollars(pub Price);

impl Serialize for Dollars {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_f64(self.0.dollars_per_hour())
    }
}

impl<'de> Deserialize<'de> for Dollars {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match f64::deserialize(deserializer)? {
            dollars @ 0.0..1e6 => Ok(Self(Price::from_dollars_per_hour(dollars))),
            other => Err(de::Error::custom(format_args!("{other} is not a price in dollars an hour"))),
        }
    }
}

/// Other projects have a kind of this name too, but theirs come with an `apiVersion`.
pub fn is_one(document: &Value) -> bool {
    document.get("apiVersion").is_none() && (document["kind"] == KIND || document.get("takenAt").is_some())
}

/// `name` is the file's, for errors.
pub fn read(name: &str, mut document: Value) -> Result<Snapshot, InputError> {
    let fail = |problem: String| InputError::new(name, problem);
    if document["kind"] != KIND {
        return Err(fail(format!("kind: must be {KIND}")));
    }
    // Nothing else can be trusted to mean what it does here until the version is known.
    match document["version"].as_u64() {
        Some(VERSION) => {}
        Some(newer @ 2..) => {
            let writer = document["takenBy"].as_str().unwrap_or("a newer kerf");
            return Err(fail(format!(
                "is a snapshot of version {newer}, taken by {writer}, and this kerf reads only version {VERSION}; upgrade kerf"
            )));
        }
        _ => return Err(fail(format!("version: must be the number {VERSION}"))),
    }
    // They are most of the file, and need no copying.
    let objects = document.get_mut("objects").and_then(Value::as_array_mut).map(std::mem::take);
    let file: File =
        serde_path_to_error::deserialize(document).map_err(|error| match error.path().to_string() {
            root if root == "." => fail(error.inner().to_string()),
            path => fail(format!("{path}: {}", error.inner())),
        })?;
    let contents = Contents::read(name, objects.unwrap_or_default())?;
    file.into_snapshot(contents).map_err(fail)
}

impl File {
    fn into_snapshot(self, contents: Contents) -> Result<Snapshot, String> {
        let (settings, provider) = self.settings.read().map_err(|problem| format!("settings.{problem}"))?;
        let kubernetes_version = major_minor(&self.kubernetes_version).ok_or_else(|| {
            format!("kubernetesVersion: {:?} is not a version such as v1.34.1", self.kubernetes_version)
        })?;
        let instance_types = self.node_classes.into_iter().map(|(name, class)| {
            let types =
                class.read(&self.label_sets).map_err(|problem| format!("nodeClasses.{name}.{problem}"))?;
            Ok((name, Arc::new(types)))
        });
        let prices = self.region.describe_prices(self.taken_at);
        let unreadable = self.unreadable.into_iter().map(|Unreadable { kind, namespace, name }| {
            let known = Kind::ALL.into_iter().find(|known| known.as_str() == kind);
            let kind = known.ok_or_else(|| format!("unreadable: kerf reads no kind {kind:?}"))?;
            Ok((kind, Meta { namespace, name, ..Meta::default() }))
        });
        Ok(Snapshot {
            taken_at: self.taken_at,
            settings,
            provider: kerf_aws::Settings { region: self.region.name.clone(), kubernetes_version, ..provider },
            instance_types: instance_types.collect::<Result<_, String>>()?,
            catalog: self.region.into_catalog().map_err(|problem| format!("region.{problem}"))?,
            contents,
            unreadable: unreadable.collect::<Result<_, String>>()?,
            warnings: self.warnings,
            premises: Premises { prices, assumed: self.assumed, ..Premises::default() },
        })
    }
}
