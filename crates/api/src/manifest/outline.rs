//! Whether an object has maps and lists where its schema has them.
//!
//! Decoding reads only some fields, and takes a list for a struct. What passes here can be edited at
//! any known path. Unknown fields pass, since a newer Kubernetes may have them.

use std::sync::LazyLock;

use k8s_openapi::Resource;
use k8s_openapi::api::{apps, batch, core, node, policy, scheduling, storage};
use schemars::{JsonSchema, SchemaGenerator};
use serde_json::{Map, Value};

use crate::FieldError;
use crate::error::mismatch;

struct Schemas {
    /// By API version and kind.
    roots: Vec<(&'static str, &'static str, Value)>,
    definitions: Map<String, Value>,
}

static SCHEMAS: LazyLock<Schemas> = LazyLock::new(|| {
    fn root<T: Resource + JsonSchema>(
        generator: &mut SchemaGenerator,
    ) -> (&'static str, &'static str, Value) {
        (T::API_VERSION, T::KIND, generator.subschema_for::<T>().to_value())
    }
    let generator = &mut SchemaGenerator::default();
    let roots = vec![
        root::<apps::v1::DaemonSet>(generator),
        root::<apps::v1::Deployment>(generator),
        root::<apps::v1::ReplicaSet>(generator),
        root::<apps::v1::StatefulSet>(generator),
        root::<batch::v1::CronJob>(generator),
        root::<batch::v1::Job>(generator),
        root::<core::v1::LimitRange>(generator),
        root::<core::v1::Namespace>(generator),
        root::<core::v1::Node>(generator),
        root::<core::v1::PersistentVolume>(generator),
        root::<core::v1::PersistentVolumeClaim>(generator),
        root::<core::v1::Pod>(generator),
        root::<core::v1::PodTemplate>(generator),
        root::<core::v1::ReplicationController>(generator),
        root::<core::v1::Service>(generator),
        root::<node::v1::RuntimeClass>(generator),
        root::<policy::v1::PodDisruptionBudget>(generator),
        root::<scheduling::v1::PriorityClass>(generator),
        root::<storage::v1::CSINode>(generator),
        root::<storage::v1::StorageClass>(generator),
        root::<storage::v1::VolumeAttachment>(generator),
    ];
    Schemas { roots, definitions: generator.take_definitions(false) }
});

/// A kind that has no bearing on scheduling passes.
pub fn check_outline(object: &Value) -> Result<(), FieldError> {
    let Schemas { roots, definitions } = &*SCHEMAS;
    let root =
        roots.iter().find(|(version, kind, _)| object["apiVersion"] == *version && object["kind"] == *kind);
    match root.map(|(.., schema)| schema).or_else(|| crate::admit::schema_of(object)) {
        Some(schema) => check(definitions, schema, object),
        None => Ok(()),
    }
}

fn check(definitions: &Map<String, Value>, schema: &Value, value: &Value) -> Result<(), FieldError> {
    let referred = schema["$ref"].as_str().and_then(|path| definitions.get(path.rsplit('/').next()?));
    let schema = referred.unwrap_or(schema);
    match (schema["type"].as_str(), value) {
        (_, Value::Null) => Ok(()),
        (Some("object"), Value::Object(fields)) => fields.iter().try_for_each(|(name, field)| {
            let schema = schema["properties"].get(name).unwrap_or(&schema["additionalProperties"]);
            check(definitions, schema, field).map_err(|fault| fault.under(name))
        }),
        (Some("array"), Value::Array(items)) => items.iter().enumerate().try_for_each(|(index, item)| {
            check(definitions, &schema["items"], item).map_err(|fault| fault.under(format_args!("[{index}]")))
        }),
        (Some(wanted @ ("object" | "array")), found) => Err(FieldError::new("", mismatch(wanted, found))),
        _ => Ok(()),
    }
}
