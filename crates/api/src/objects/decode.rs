//! From JSON to [`Object`].
//!
//! What an API server sends is decoded in one pass, straight into structs that name only the fields
//! in use. Only if that fails is the JSON read again, slowly, to forgive nulls or name the fault.

use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_json::value::RawValue;

use super::{Kind, Meta, Object, node, pod, storage, template, workload};
use crate::error::{FieldError, deserialize};
use crate::{CapacityBuffer, Ec2NodeClass, NodeClaim, NodeOverlay, NodePool};

/// An object that could not be read. It says which, so that the rest of a list can still be used.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{kind} {}: {fault}", .meta.to_string().escape_debug())]
pub struct DecodeError {
    pub kind: Kind,
    /// Empty if the bytes were not JSON at all.
    pub meta: Box<Meta>,
    pub fault: FieldError,
}

/// The wire form of one kind.
pub(super) trait Wire: DeserializeOwned {
    fn reduce(self) -> Result<Object, FieldError>;
}

macro_rules! custom_wire {
    ($($type:ident),+) => {
        $(impl Wire for $type {
            fn reduce(mut self) -> Result<Object, FieldError> {
                self.metadata.managed_fields = None;
                Ok(self.into())
            }
        })+
    };
}

custom_wire!(NodePool, NodeClaim, Ec2NodeClass, NodeOverlay, CapacityBuffer);

/// Calls `$function` with the wire type of `$kind`.
macro_rules! with_wire {
    ($kind:expr, $function:ident($input:expr)) => {
        match $kind {
            Kind::Pod => $function::<pod::WirePod>($input),
            Kind::Node => $function::<node::WireNode>($input),
            Kind::DaemonSet => $function::<workload::WireDaemonSet>($input),
            Kind::PodDisruptionBudget => $function::<workload::WireBudget>($input),
            Kind::VolumeAttachment => $function::<storage::WireAttachment>($input),
            Kind::PersistentVolumeClaim => $function::<storage::WireClaim>($input),
            Kind::PersistentVolume => $function::<storage::WireVolume>($input),
            Kind::StorageClass => $function::<storage::WireClass>($input),
            Kind::CsiNode => $function::<storage::WireCsiNode>($input),
            Kind::Namespace => $function::<node::WireNamespace>($input),
            Kind::NodePool => $function::<NodePool>($input),
            Kind::NodeClaim => $function::<NodeClaim>($input),
            Kind::Ec2NodeClass => $function::<Ec2NodeClass>($input),
            Kind::NodeOverlay => $function::<NodeOverlay>($input),
            Kind::CapacityBuffer => $function::<CapacityBuffer>($input),
            Kind::PodTemplate => $function::<template::WireTemplate>($input),
            Kind::Deployment => $function::<template::WireDeployment>($input),
            Kind::StatefulSet => $function::<template::WireStatefulSet>($input),
            Kind::ReplicaSet => $function::<template::WireReplicaSet>($input),
            Kind::Service => $function::<template::WireService>($input),
        }
    };
}

impl Object {
    /// Decodes one object. It need not carry `apiVersion` and `kind`, which the items of a list lack.
    ///
    /// A Pod or Node with a scheduling rule or quantity that cannot be read is not an error, since it
    /// must still be drained or removed: it comes back with `unsupported` set.
    pub fn from_json(kind: Kind, json: &[u8]) -> Result<Self, DecodeError> {
        fn quickly<W: Wire>(json: &[u8]) -> Option<Object> {
            serde_json::from_slice::<W>(json).ok()?.reduce().ok()
        }
        if let Some(object) = with_wire!(kind, quickly(json)) {
            return Ok(object);
        }
        match serde_json::from_slice(json) {
            Ok(value) => Self::from_value(kind, &value),
            Err(error) => Err(DecodeError { kind, meta: Box::default(), fault: FieldError::new("", error) }),
        }
    }

    /// As [`Object::from_json`].
    pub fn from_raw(kind: Kind, json: &RawValue) -> Result<Self, DecodeError> {
        Self::from_json(kind, json.get().as_bytes())
    }

    /// As [`Object::from_json`].
    pub fn from_value(kind: Kind, value: &Value) -> Result<Self, DecodeError> {
        fn quickly<W: Wire>(value: &Value) -> Option<Object> {
            W::deserialize(value).ok()?.reduce().ok()
        }
        match with_wire!(kind, quickly(value)) {
            Some(object) => Ok(object),
            None => carefully(kind, value.clone()).map_err(|fault| DecodeError {
                kind,
                meta: Box::new(Meta::of_value(value)),
                fault,
            }),
        }
    }
}

fn carefully(kind: Kind, mut value: Value) -> Result<Object, FieldError> {
    fn tracked<W: Wire>(value: &Value) -> Result<Object, FieldError> {
        deserialize::<W>(value)?.reduce()
    }
    remove_nulls(&mut value);
    let mut first_fault = None;
    let mut object = loop {
        match with_wire!(kind, tracked(&value)) {
            Ok(object) => break object,
            Err(fault) if remove_expendable(kind, &mut value, &fault.field) => {
                first_fault.get_or_insert(fault)
            }
            Err(fault) => return Err(fault),
        };
    };
    if let Some(fault) = first_fault {
        let reason = Some(fault.to_string().into());
        match &mut object {
            Object::Pod(pod) => Arc::make_mut(&mut Arc::make_mut(pod).shape).unsupported = reason,
            Object::Node(node) => Arc::make_mut(node).unsupported = reason,
            _ => return Err(fault),
        }
    }
    Ok(object)
}

/// Removes the part of an object that holds `field`, if the object is still of use without it.
fn remove_expendable(kind: Kind, object: &mut Value, field: &str) -> bool {
    let mut steps = field.split(['.', '[']);
    let (Some(section), Some(part)) = (steps.next(), steps.next()) else { return false };
    let expendable = match (kind, section) {
        (Kind::Pod, "spec") => !matches!(part, "nodeName" | "volumes" | "terminationGracePeriodSeconds"),
        (Kind::Pod, "status") => part.ends_with("Statuses"),
        (Kind::Node, "status") => matches!(part, "capacity" | "allocatable"),
        _ => false,
    };
    expendable && object[section].as_object_mut().is_some_and(|section| section.remove(part).is_some())
}

/// Kubernetes reads a null field as an absent one.
pub(crate) fn remove_nulls(value: &mut Value) {
    match value {
        Value::Object(fields) => fields.retain(|_, field| {
            remove_nulls(field);
            !field.is_null()
        }),
        Value::Array(items) => items.iter_mut().for_each(remove_nulls),
        _ => {}
    }
}
