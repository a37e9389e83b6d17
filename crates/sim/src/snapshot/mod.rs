//! A real cluster and its AWS region at one moment, as a starting state. How it is stored is not known here.

mod site;
mod transplant;
mod user_data;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;
use kerf_api::manifest::check_outline;
use kerf_api::{Kind, Meta, Object};
use kerf_aws::catalog::Catalog;
use kerf_engine::Settings;
use kerf_model::{InstanceTypes, SmolStr};
use serde_json::Value;

pub(crate) use self::site::{Reach, Site};
pub(crate) use self::transplant::{RealSizes, transplant};
pub(crate) use self::user_data::is_withheld;
pub use self::user_data::withhold_user_data;
use crate::cluster::{Key, is_simulated};
use crate::{InputError, Manifest, Premises};

#[derive(Debug)]
pub struct Snapshot {
    pub taken_at: Timestamp,
    /// The controller's.
    pub settings: Settings,
    /// The region, the Kubernetes version, and what bears on the sizes of nodes.
    pub provider: kerf_aws::Settings,
    /// What the region sold.
    pub catalog: Catalog,
    /// What each node class that was ready could launch.
    pub instance_types: BTreeMap<SmolStr, Arc<InstanceTypes>>,
    pub contents: Contents,
    /// Objects that kerf could not read. A simulation does without them.
    pub unreadable: Vec<(Kind, Meta)>,
    pub warnings: Vec<String>,
    pub premises: Premises,
}

/// A cluster's objects, both as JSON and as kerf reads them.
#[derive(Debug, Default)]
pub struct Contents {
    pub(crate) manifests: Vec<Manifest>,
    /// Of the kinds that kerf watches.
    pub(crate) objects: Vec<Object>,
}

impl Contents {
    /// An API server has admitted these, so unlike a user's manifests they need only be readable: a pod
    /// with a rule that kerf does not understand may be just what the snapshot was taken to show.
    pub fn read(file: &str, values: Vec<Value>) -> Result<Self, InputError> {
        let (mut contents, mut keys) = (Self::default(), BTreeSet::new());
        for (index, json) in values.into_iter().enumerate() {
            let place = format!("{file}: objects[{index}]");
            let fields = [
                ("apiVersion", &json["apiVersion"]),
                ("kind", &json["kind"]),
                ("metadata.name", &json["metadata"]["name"]),
            ];
            if let Some((field, _)) = fields.iter().find(|(_, it)| it.as_str().is_none_or(str::is_empty)) {
                return Err(InputError::new(
                    &place,
                    format_args!("{field}: is required, and must be a string"),
                ));
            }
            let manifest = Manifest::new(&place, json);
            if !is_simulated(&manifest) {
                return Err(manifest.error("a snapshot holds no objects of this kind and apiVersion"));
            }
            if !keys.insert(Key::of(&manifest.json)) {
                return Err(manifest.error("is listed twice"));
            }
            check_outline(&manifest.json).map_err(|fault| manifest.error(fault))?;
            if let Some(kind) = Kind::ALL.into_iter().find(|&kind| manifest.is(kind)) {
                let object = Object::from_value(kind, &manifest.json);
                contents.objects.push(object.map_err(|error| InputError::new(&place, error))?);
            }
            contents.manifests.push(manifest);
        }
        Ok(contents)
    }
}
