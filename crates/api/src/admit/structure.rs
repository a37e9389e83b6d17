//! Defaults and checks from the OpenAPI keywords that our own schemas use.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::sync::OnceLock;

use jiff::Timestamp;
use regex::Regex;
use serde_json::{Map, Value};

use crate::FieldError;
use crate::error::mismatch;
use crate::schema::patterns;

/// The patterns of a schema, each compiled when it is first needed.
#[derive(Default)]
pub struct Patterns(BTreeMap<String, OnceLock<Option<Regex>>>);

impl Patterns {
    pub fn add(&mut self, pattern: &str) {
        self.0.entry(pattern.to_owned()).or_default();
    }

    fn matches(&self, pattern: &str, text: &str) -> bool {
        // In Go these two classes are ASCII only.
        let compile = || Regex::new(&pattern.replace(r"\d", "[0-9]").replace(r"\s", r"[\t\n\f\r ]")).ok();
        let regex = self.0.get(pattern).and_then(|regex| regex.get_or_init(compile).as_ref());
        regex.is_some_and(|regex| regex.is_match(text))
    }
}

pub fn default_and_check(schema: &Value, patterns: &Patterns, object: &mut Value) -> Vec<FieldError> {
    let mut walk = Walk { patterns, faults: Vec::new() };
    walk.value(schema, object, "");
    walk.faults
}

/// The complaint about a field that is not among `known`, with the nearest one that is.
pub fn unknown<'a>(field: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    match nearest(field, known) {
        Some(nearest) => format!("is not a known field: did you mean {nearest}?"),
        None => "is not a known field".to_owned(),
    }
}

fn nearest<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let word = word.to_lowercase();
    (known.into_iter())
        .map(|known| (strsim::jaro_winkler(&word, &known.to_lowercase()), known))
        .filter(|(similarity, _)| *similarity > 0.8)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, known)| known)
}

struct Walk<'a> {
    patterns: &'a Patterns,
    faults: Vec<FieldError>,
}

impl Walk<'_> {
    fn report(&mut self, path: &str, problem: impl Display) {
        self.faults.push(FieldError::new(path, problem));
    }

    fn value(&mut self, schema: &Value, value: &mut Value, path: &str) {
        let wanted = schema["type"].as_str().unwrap_or("int-or-string");
        match (wanted, value) {
            ("object", Value::Object(fields)) => self.object(schema, fields, path),
            ("array", Value::Array(items)) => self.array(schema, items, path),
            ("string" | "int-or-string", Value::String(text)) => self.string(schema, text, path),
            ("integer" | "int-or-string", Value::Number(number)) if number.is_i64() => {
                self.integer(schema, number.as_i64().unwrap_or_default(), path);
            }
            ("boolean", Value::Bool(_)) => {}
            ("string", found @ (Value::Number(_) | Value::Bool(_)))
            | ("int-or-string", found @ Value::Number(_)) => {
                self.report(path, format_args!("must be a string, not {found}: put it in quotes"));
            }
            (_, found) => self.report(path, mismatch(wanted, found)),
        }
    }

    fn object(&mut self, schema: &Value, fields: &mut Map<String, Value>, path: &str) {
        let child = |name: &str| if path.is_empty() { name.to_owned() } else { format!("{path}.{name}") };
        self.size(schema, "Properties", fields.len(), "entries", path);
        if let Some(each) = schema.get("additionalProperties") {
            fields.iter_mut().for_each(|(key, value)| self.value(each, value, &child(key)));
        }
        let Some(known) = schema["properties"].as_object() else { return };
        for (name, field) in known {
            if let Some(default) = field.get("default") {
                fields.entry(name).or_insert_with(|| default.clone());
            }
        }
        for (name, value) in fields.iter_mut() {
            match known.get(name) {
                Some(field) => self.value(field, value, &child(name)),
                None => self.report(&child(name), unknown(name, known.keys().map(String::as_str))),
            }
        }
        for name in words(&schema["required"]).filter(|name| !fields.contains_key(*name)) {
            self.report(&child(name), "is required");
        }
    }

    fn array(&mut self, schema: &Value, items: &mut [Value], path: &str) {
        self.size(schema, "Items", items.len(), "items", path);
        for (index, item) in items.iter_mut().enumerate() {
            self.value(&schema["items"], item, &format!("{path}[{index}]"));
        }
        let identity = |item: &Value| match schema["x-kubernetes-list-type"].as_str() {
            Some("set") => Some(item.to_string()),
            Some("map") => {
                Some(words(&schema["x-kubernetes-list-map-keys"]).map(|key| item[key].to_string()).collect())
            }
            _ => None,
        };
        let mut seen = std::collections::BTreeSet::new();
        for (index, identity) in items.iter().map_while(identity).enumerate() {
            if let Some(repeated) = seen.replace(identity) {
                self.report(&format!("{path}[{index}]"), format_args!("{repeated} is listed twice"));
            }
        }
    }

    fn string(&mut self, schema: &Value, text: &str, path: &str) {
        self.size(schema, "Length", text.chars().count(), "characters", path);
        let allowed: Vec<_> = words(&schema["enum"]).collect();
        if !allowed.is_empty() && !allowed.contains(&text) {
            self.report(path, format_args!("{text:?} is not one of {}", allowed.join(", ")));
        }
        if let Some(pattern) =
            schema["pattern"].as_str().filter(|pattern| !self.patterns.matches(pattern, text))
        {
            match (text.parse::<kerf_model::Quantity>(), patterns::describe(pattern)) {
                (Err(advice), _) if pattern == patterns::QUANTITY => self.report(path, advice),
                (_, Some(wanted)) => self.report(path, format_args!("{text:?} is not {wanted}")),
                (_, None) => self.report(path, format_args!("{text:?} does not match {pattern}")),
            }
        }
        if schema["format"] == "date-time" && text.parse::<Timestamp>().is_err() {
            self.report(path, format_args!("{text:?} is not a time such as 2030-01-31T12:00:00Z"));
        }
    }

    /// Stricter than the API server, which stores an `int32` that no controller can then read.
    fn integer(&mut self, schema: &Value, number: i64, path: &str) {
        let (least, most) = match schema["format"].as_str() {
            Some("int32") => (i32::MIN.into(), i32::MAX.into()),
            _ => (i64::MIN, i64::MAX),
        };
        let least = schema["minimum"].as_i64().unwrap_or(least);
        let most = schema["maximum"].as_i64().unwrap_or(most);
        if number < least {
            self.report(path, format_args!("must be at least {least}, not {number}"));
        } else if number > most {
            self.report(path, format_args!("must be at most {most}, not {number}"));
        }
    }

    /// Checks the pair of keywords `min<measure>` and `max<measure>`.
    fn size(&mut self, schema: &Value, measure: &str, size: usize, unit: &str, path: &str) {
        let limit = |end: &str| schema[format!("{end}{measure}")].as_u64();
        if let Some(least) = limit("min").filter(|&least| (size as u64) < least) {
            self.report(path, format_args!("has {size} {unit}, and needs at least {least}"));
        }
        if let Some(most) = limit("max").filter(|&most| size as u64 > most) {
            self.report(path, format_args!("has {size} {unit}, and can have at most {most}"));
        }
    }
}

fn words(list: &Value) -> impl Iterator<Item = &str> {
    list.as_array().into_iter().flatten().filter_map(Value::as_str)
}
