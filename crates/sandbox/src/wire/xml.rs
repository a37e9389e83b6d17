//! Answers of the query protocols, written from JSON values: members become elements, and null is left out.

use quick_xml::escape::escape;
use serde_json::Value;

/// `list_item` names the element around each item of a list.
pub fn document<'a>(
    root: &str,
    namespace: Option<&str>,
    list_item: &str,
    children: impl IntoIterator<Item = (&'a str, &'a Value)>,
) -> String {
    let attribute = namespace.map(|namespace| format!(" xmlns=\"{namespace}\"")).unwrap_or_default();
    let mut out = format!("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<{root}{attribute}>");
    for (name, value) in children {
        write_element(&mut out, name, value, list_item);
    }
    out.extend(["</", root, ">"]);
    out
}

pub fn members(value: &Value) -> impl Iterator<Item = (&str, &Value)> {
    value.as_object().into_iter().flatten().map(|(name, value)| (name.as_str(), value))
}

fn write_element(out: &mut String, name: &str, value: &Value, list_item: &str) {
    if value.is_null() {
        return;
    }
    out.extend(["<", name, ">"]);
    match value {
        Value::Object(_) => {
            members(value).for_each(|(name, value)| write_element(out, name, value, list_item))
        }
        Value::Array(items) => items.iter().for_each(|item| write_element(out, list_item, item, list_item)),
        Value::String(text) => write_text(out, text),
        other => out.push_str(&other.to_string()),
    }
    out.extend(["</", name, ">"]);
}

fn write_text(out: &mut String, text: &str) {
    for character in escape(text).chars() {
        match character {
            '\r' => out.push_str("&#13;"),
            '\t' | '\n' => out.push(character),
            // XML cannot hold these in any form, and one of them would spoil a whole page of answers.
            '\0'..='\u{1f}' | '\u{fffe}' | '\u{ffff}' => out.push(char::REPLACEMENT_CHARACTER),
            _ => out.push(character),
        }
    }
}
