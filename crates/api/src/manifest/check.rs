//! The checks on an object that keep a mistake in it from quietly changing a plan.

use serde_json::Value;

use super::{Document, check_outline, pod_from_template};
use crate::convert::to_resources;
use crate::error::deserialize;
use crate::{Errors, FieldError, Kind, Object, ResourceList, admit, legacy};

/// Where each kind of workload keeps its pod template.
const WORKLOADS: [(&str, &str, &str); 8] = [
    ("apps/v1", "Deployment", "spec.template"),
    ("apps/v1", "ReplicaSet", "spec.template"),
    ("apps/v1", "StatefulSet", "spec.template"),
    ("apps/v1", "DaemonSet", "spec.template"),
    ("batch/v1", "Job", "spec.template"),
    ("batch/v1", "CronJob", "spec.jobTemplate.spec.template"),
    ("v1", "ReplicationController", "spec.template"),
    ("v1", "PodTemplate", "template"),
];

pub fn check(document: &mut Document) -> Result<(), Errors> {
    check_version(document)?;
    let kind = document.known_kind();
    let template = (WORKLOADS.iter())
        .find(|(api_version, kind, _)| document.api_version == *api_version && document.kind == *kind)
        .map(|(.., path)| *path);

    if kind.is_some_and(Kind::is_custom) {
        document.value = admit(document.value.take())?;
    } else if (kind.is_some() || template.is_some()) && document.name.is_empty() {
        return Err(FieldError::new("metadata.name", "is required, and must be a string").into());
    } else {
        check_outline(&document.value)?;
    }
    let value = &document.value;
    if let Some(path) = template {
        check_template(at(value, path)).map_err(|fault| fault.under(path))?;
    }
    match (document.api_version.as_str(), document.kind.as_str()) {
        ("v1", "Pod") => check_pod_amounts(value)?,
        ("v1", "LimitRange") => each_item(value, "spec.limits", |limit| {
            ["default", "defaultRequest", "max", "min"].iter().try_for_each(|path| check_amounts(limit, path))
        })?,
        ("node.k8s.io/v1", "RuntimeClass") => check_amounts(value, "overhead.podFixed")?,
        _ => {}
    }
    Ok(kind.map_or(Ok(()), |kind| check_readable(kind, value))?)
}

/// A known kind in the wrong case, or in a version that is no longer served, would otherwise be
/// skipped as an unknown one.
fn check_version(document: &Document) -> Result<(), FieldError> {
    if legacy::is_old(&document.api_version, &document.kind) {
        let advice = if matches!(document.kind.as_str(), "Machine" | "NodeClaim") {
            "`kerf migrate` gives the steps that replace its node"
        } else {
            "convert it with `kerf migrate -f FILE`"
        };
        let version = &document.api_version;
        return Err(FieldError::new("apiVersion", format_args!("{version:?} is not served: {advice}")));
    }
    let group = |api_version: &str| match api_version.rsplit_once('/') {
        Some(("extensions", _)) => "apps".to_owned(),
        Some((group, _)) => group.to_owned(),
        None => String::new(),
    };
    let watched = Kind::ALL.iter().map(|kind| (kind.api_version(), kind.as_str()));
    let workloads = WORKLOADS.iter().map(|(api_version, kind, _)| ((*api_version).to_owned(), *kind));
    let served = watched.chain(workloads).find(|(served, kind)| {
        kind.eq_ignore_ascii_case(&document.kind) && group(served) == group(&document.api_version)
    });
    match served {
        Some((_, kind)) if kind != document.kind => {
            Err(FieldError::new("kind", format_args!("must be spelt {kind}")))
        }
        Some((served, _)) if served != document.api_version => Err(FieldError::new(
            "apiVersion",
            format_args!("{:?} is not served: use {served}", document.api_version),
        )),
        _ => Ok(()),
    }
}

fn check_template(template: &Value) -> Result<(), FieldError> {
    if !template["spec"].is_object() {
        return Err(FieldError::new("spec", "is required"));
    }
    check_pod_amounts(template)?;
    check_readable(Kind::Pod, &pod_from_template(template, "", ""))
}

/// A running controller works around a rule that it cannot read. In a file it is a mistake.
fn check_readable(kind: Kind, value: &Value) -> Result<(), FieldError> {
    let unsupported = match Object::from_value(kind, value).map_err(|error| error.fault)? {
        Object::Pod(pod) => pod.shape.unsupported.clone(),
        Object::Node(node) => node.unsupported.clone(),
        _ => None,
    };
    let Some(reason) = unsupported else { return Ok(()) };
    let (field, problem) = reason.split_once(": ").unwrap_or(("", &reason));
    Err(FieldError::new(field, problem))
}

/// Limits are checked where they are written, before any is copied to a request.
fn check_pod_amounts(pod: &Value) -> Result<(), FieldError> {
    let resources = |owner: &Value| {
        check_amounts(owner, "resources.requests").and_then(|()| check_amounts(owner, "resources.limits"))
    };
    each_item(pod, "spec.containers", resources)?;
    each_item(pod, "spec.initContainers", resources)?;
    resources(&pod["spec"]).map_err(|fault| fault.under("spec"))
}

fn check_amounts(owner: &Value, path: &str) -> Result<(), FieldError> {
    let amounts = deserialize::<Option<ResourceList>>(at(owner, path));
    amounts.and_then(|list| to_resources(list.iter().flatten())).map(drop).map_err(|fault| fault.under(path))
}

fn each_item(
    owner: &Value,
    path: &str,
    check: impl Fn(&Value) -> Result<(), FieldError>,
) -> Result<(), FieldError> {
    crate::error::convert_each(path, at(owner, path).as_array().into_iter().flatten(), check).map(drop)
}

/// Null if there is nothing at `path`.
fn at<'a>(value: &'a Value, path: &str) -> &'a Value {
    path.split('.').fold(value, |value, field| &value[field])
}
