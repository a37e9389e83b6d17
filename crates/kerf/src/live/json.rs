//! Reading JSON in which anything may be absent.

use serde_json::Value;

pub trait Json {
    fn text(&self) -> &str;
    fn items(&self) -> &[Value];
    /// A list, or a single value in its place, as policies allow.
    fn one_or_many(&self) -> &[Value];
    fn name(&self) -> &str;
    fn label(&self, key: &str) -> Option<&str>;
    fn annotation(&self, key: &str) -> Option<&str>;
}

impl Json for Value {
    fn text(&self) -> &str {
        self.as_str().unwrap_or_default()
    }

    fn items(&self) -> &[Value] {
        self.as_array().map_or(&[], Vec::as_slice)
    }

    fn one_or_many(&self) -> &[Value] {
        if self.is_array() || self.is_null() { self.items() } else { std::slice::from_ref(self) }
    }

    fn name(&self) -> &str {
        self["metadata"]["name"].text()
    }

    fn label(&self, key: &str) -> Option<&str> {
        self["metadata"]["labels"][key].as_str()
    }

    fn annotation(&self, key: &str) -> Option<&str> {
        self["metadata"]["annotations"][key].as_str()
    }
}
