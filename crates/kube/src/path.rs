//! Where objects are on the API server.

use std::fmt::Write;

use kerf_api::objects::Kind;
use kerf_engine::ObjectRef;

/// The objects of one resource in a namespace, or in all.
pub(crate) fn resource(api_version: &str, namespace: Option<&str>, plural: &str) -> String {
    let root = if api_version.contains('/') { "apis" } else { "api" };
    let scope = namespace.map(|name| format!("/namespaces/{}", segment(name))).unwrap_or_default();
    format!("/{root}/{api_version}{scope}/{plural}")
}

/// All objects of a kind, in every namespace.
pub(crate) fn collection(kind: Kind) -> String {
    resource(&kind.api_version(), None, kind.plural())
}

pub(crate) fn object(object: &ObjectRef) -> String {
    let namespace = (!object.namespace.is_empty()).then_some(object.namespace.as_str());
    let collection = resource(&object.kind.api_version(), namespace, object.kind.plural());
    format!("{collection}/{}", segment(&object.name))
}

/// Text as one segment of a path, or one value of a query.
pub(crate) fn segment(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for byte in text.bytes() {
        if byte.is_ascii_alphanumeric() || b"-._~".contains(&byte) {
            escaped.push(byte.into());
        } else {
            let _ = write!(escaped, "%{byte:02X}");
        }
    }
    escaped
}
