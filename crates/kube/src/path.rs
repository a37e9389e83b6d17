//! Where objects are on the API server.

use std::fmt::Write;

use kerf_api::objects::Kind;
use kerf_engine::ObjectRef;

fn root(kind: Kind) -> String {
    let version = kind.api_version();
    format!("/{}/{version}", if version.contains('/') { "apis" } else { "api" })
}

/// All objects of a kind, in every namespace.
pub(crate) fn collection(kind: Kind) -> String {
    format!("{}/{}", root(kind), kind.plural())
}

pub(crate) fn object(object: &ObjectRef) -> String {
    let (root, plural, name) = (root(object.kind), object.kind.plural(), segment(&object.name));
    match object.namespace.as_str() {
        "" => format!("{root}/{plural}/{name}"),
        namespace => format!("{root}/namespaces/{}/{plural}/{name}", segment(namespace)),
    }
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
