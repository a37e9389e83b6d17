//! Faults in an object, each tied to a field.

use std::fmt;

use serde::de::DeserializeOwned;
use serde_json::Value;

/// What is wrong with one field.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FieldError {
    /// A path such as `spec.containers[0].resources`. Empty for the object as a whole.
    pub field: String,
    pub problem: String,
}

impl FieldError {
    pub fn new(field: impl Into<String>, problem: impl fmt::Display) -> Self {
        Self { field: field.into(), problem: problem.to_string() }
    }

    /// The same fault, seen from the object that holds this one at `parent`.
    #[must_use]
    pub fn under(self, parent: impl fmt::Display) -> Self {
        let dot = if self.field.is_empty() || self.field.starts_with('[') { "" } else { "." };
        Self { field: format!("{parent}{dot}{}", self.field), ..self }
    }
}

impl fmt::Display for FieldError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let colon = if self.field.is_empty() { "" } else { ": " };
        // Both parts quote the user's text, and this may reach a terminal.
        for c in self.field.chars().chain(colon.chars()).chain(self.problem.chars()) {
            if c.is_control() { write!(f, "{}", c.escape_default()) } else { write!(f, "{c}") }?;
        }
        Ok(())
    }
}

impl std::error::Error for FieldError {}

/// Everything that is wrong with one object. Never empty.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Errors(pub Vec<FieldError>);

impl Errors {
    pub(crate) fn check(faults: Vec<FieldError>) -> Result<(), Self> {
        if faults.is_empty() { Ok(()) } else { Err(Self(faults)) }
    }
}

impl From<FieldError> for Errors {
    fn from(fault: FieldError) -> Self {
        Self(vec![fault])
    }
}

impl fmt::Display for Errors {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.iter().map(FieldError::to_string).collect::<Vec<_>>().join("; "))
    }
}

impl std::error::Error for Errors {}

/// The complaint about a value that is not of the OpenAPI type `wanted`.
pub(crate) fn mismatch(wanted: &str, found: &Value) -> String {
    let wanted = match wanted {
        "object" => "a map",
        "array" => "a list",
        "string" => "a string",
        "integer" => "an integer",
        "boolean" => "true or false",
        _ => "an integer or a string",
    };
    match found {
        Value::Object(_) => format!("must be {wanted}, not a map"),
        Value::Array(_) => format!("must be {wanted}, not a list"),
        scalar => format!("must be {wanted}, not {scalar}"),
    }
}

/// Deserializes a value, and names the field if that fails.
pub(crate) fn deserialize<T: DeserializeOwned>(value: &Value) -> Result<T, FieldError> {
    serde_path_to_error::deserialize(value).map_err(|error| {
        let path = error.path().to_string();
        FieldError::new(if path == "." { String::new() } else { path }, error.inner())
    })
}

/// Converts each item of the list at `field`, and names the index of the first that fails.
pub(crate) fn convert_each<T, U>(
    field: &str,
    items: impl IntoIterator<Item = T>,
    mut convert: impl FnMut(T) -> Result<U, FieldError>,
) -> Result<Vec<U>, FieldError> {
    let located =
        |(index, item)| convert(item).map_err(|fault| fault.under(format_args!("{field}[{index}]")));
    items.into_iter().enumerate().map(located).collect()
}
