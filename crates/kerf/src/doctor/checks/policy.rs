//! Resource policies: whom a role trusts, and who may send to a queue. IAM's simulator cannot answer for these.
//!
//! Only what is certain counts against a policy. Denials, and conditions on other keys than those given,
//! are passed over.

use serde_json::{Value, json};

use crate::live::json::Json;

/// Whether a statement lets the principal, of a kind such as `Service`, take the action.
pub fn allows(
    document: &str,
    (kind, principal): (&str, &str),
    action: &str,
    context: &[(&str, &str)],
) -> bool {
    let document: Value = serde_json::from_str(document).unwrap_or_default();
    document["Statement"].one_or_many().iter().any(|statement| {
        let principals = &statement["Principal"];
        let is_anyone = principals == "*" || kind == "Service" && principals["AWS"] == "*";
        // China's service principals have both forms.
        let is_named = principals[kind]
            .one_or_many()
            .iter()
            .any(|it| it.text().trim_end_matches(".cn") == principal.trim_end_matches(".cn"));
        let covers = |pattern: &Value| is_like(&pattern.text().to_lowercase(), &action.to_lowercase());
        statement["Effect"] == "Allow"
            && (is_anyone || is_named)
            && statement["Action"].one_or_many().iter().any(covers)
            && holds(&statement["Condition"], context)
    })
}

fn holds(conditions: &Value, context: &[(&str, &str)]) -> bool {
    conditions.as_object().into_iter().flatten().all(|(operator, tests)| {
        context.iter().all(|&(key, actual)| {
            let Some((_, values)) =
                tests.as_object().into_iter().flatten().find(|(name, _)| name.eq_ignore_ascii_case(key))
            else {
                return true;
            };
            let mut values = values.one_or_many().iter().map(Json::text);
            match operator.rsplit(':').next().map(|name| name.trim_end_matches("IfExists")) {
                Some("StringEquals") => values.any(|value| value == actual),
                Some("StringLike" | "ArnLike" | "ArnEquals") => values.any(|value| is_like(value, actual)),
                _ => true,
            }
        })
    })
}

/// `*` matches any run of characters, and `?` one.
fn is_like(pattern: &str, text: &str) -> bool {
    // For each length of a beginning of the text, whether the pattern so far matches it.
    let text = Vec::from_iter(text.chars());
    let mut matches = Vec::from_iter((0..=text.len()).map(|length| length == 0));
    for symbol in pattern.chars() {
        let before = matches.clone();
        matches[0] &= symbol == '*';
        for (index, &character) in text.iter().enumerate() {
            matches[index + 1] = match symbol {
                '*' => before[index + 1] || matches[index],
                _ => before[index] && (symbol == '?' || symbol == character),
            };
        }
    }
    matches[text.len()]
}

/// The document with one more statement. AWS's calls replace a policy whole, so a fix must keep the rest.
pub fn with(document: &str, statement: Value) -> String {
    let parsed = serde_json::from_str(document).ok().filter(Value::is_object);
    let mut document = parsed.unwrap_or_else(|| json!({"Version": "2012-10-17"}));
    document["Statement"] = document["Statement"].one_or_many().iter().cloned().chain([statement]).collect();
    text(document)
}

/// With `Version` first, since IAM's older parser refuses some documents that have it later.
pub fn text(mut document: Value) -> String {
    match document.as_object_mut().and_then(|members| members.remove("Version")) {
        Some(version) => document.to_string().replacen('{', &format!(r#"{{"Version":{version},"#), 1),
        None => document.to_string(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_fix_keeps_the_statements_that_a_policy_had() {
        let mended = with(r#"{"Statement": {"Sid": "old"}, "Version": "2012-10-17"}"#, json!({"Sid": "new"}));
        assert_eq!(mended, r#"{"Version":"2012-10-17","Statement":[{"Sid":"old"},{"Sid":"new"}]}"#);
    }

    #[test]
    fn wildcards_are_those_of_iam() {
        for (pattern, text) in [("*", ""), ("a*c", "abbc"), ("a?c", "abc"), ("*b*", "abc"), ("", "")] {
            assert!(is_like(pattern, text), "{pattern} {text}");
        }
        for (pattern, text) in [("a*c", "abcd"), ("a?c", "ac"), ("", "a"), ("b*", "ab")] {
            assert!(!is_like(pattern, text), "{pattern} {text}");
        }
    }
}
