//! From bytes to JSON values, as kubectl gets there.

use serde_json::Value;
use serde_saphyr::budget::BudgetBreach;
use serde_saphyr::{DuplicateKeyPolicy, Error};

use super::ManifestError;
use crate::FieldError;

/// In levels of maps and lists. The JSON parser has this limit built in.
const MOST_DEPTH: usize = 128;
/// What a document's aliases may expand to, besides one value for each of its bytes.
const MOST_ALIASED_VALUES: usize = 50_000;
/// Neither the JSON parser nor the YAML scanner has a type for this error.
const TOO_DEEP: &str = "recursion limit exceeded";

/// A line number and what is wrong there.
type SyntaxError = (usize, String);

/// The documents of a file that are not empty, each with the line on which it begins. Only the
/// syntax is checked.
///
/// As for kubectl, YAML is version 1.1: a bare `yes` or `off` is a boolean and `0644` is octal. Of
/// two equal keys the last wins.
pub fn parse(source: &str, bytes: &[u8]) -> Result<Vec<(usize, Value)>, ManifestError> {
    let mut documents = documents(&decode(source, bytes)?).map_err(|error| locate(source, error))?;
    documents.retain(|(_, value)| !value.is_null());
    documents.iter_mut().for_each(|(_, value)| narrow_numbers(value));
    Ok(documents)
}

fn locate(source: &str, (line, problem): SyntaxError) -> ManifestError {
    ManifestError::new(source, line, FieldError::new("", problem))
}

fn documents(text: &str) -> Result<Vec<(usize, Value)>, SyntaxError> {
    match text.trim_start().strip_prefix('{') {
        // YAML's flow style begins with a brace too, but seldom goes on with a quotation mark.
        Some(rest) => json(text).or_else(|json_error| {
            yaml(text).map_err(
                |yaml_error| if rest.trim_start().starts_with('"') { json_error } else { yaml_error },
            )
        }),
        None => yaml(text),
    }
}

/// The text of a file in UTF-8 or UTF-16, without byte-order marks and with Unix's line ends.
pub fn decode(source: &str, bytes: &[u8]) -> Result<String, ManifestError> {
    let refuse = |line: usize, problem: &str| locate(source, (line, problem.to_owned()));
    match utf16_units(bytes) {
        Some(units) => match String::from_utf16(&units) {
            Ok(text) if bytes.len().is_multiple_of(2) => Ok(normalize(&text)),
            _ => Err(refuse(1, "is not valid UTF-16")),
        },
        None => str::from_utf8(bytes).map(normalize).map_err(|error| {
            refuse(1 + newlines(&bytes[..error.valid_up_to()]), "is not UTF-8 or UTF-16 text")
        }),
    }
}

/// As [`decode`], but what is not text becomes U+FFFD.
pub fn decode_lossy(bytes: &[u8]) -> String {
    match utf16_units(bytes) {
        Some(units) => normalize(&String::from_utf16_lossy(&units)),
        None => normalize(&String::from_utf8_lossy(bytes)),
    }
}

/// `None` unless it begins as UTF-16 does, which is what Windows PowerShell and spreadsheets write.
fn utf16_units(bytes: &[u8]) -> Option<Vec<u16>> {
    let unit: fn([u8; 2]) -> u16 = match bytes {
        [0xff, 0xfe, ..] | [1..=0x7f, 0, ..] => u16::from_le_bytes,
        [0xfe, 0xff, ..] | [0, 1..=0x7f, ..] => u16::from_be_bytes,
        _ => return None,
    };
    Some(bytes.as_chunks::<2>().0.iter().copied().map(unit).collect())
}

/// Files joined with `cat` have a byte-order mark where each began.
fn normalize(text: &str) -> String {
    text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n").replace("\n\u{feff}", "\n")
}

fn newlines(bytes: &[u8]) -> usize {
    bytes.iter().filter(|&&byte| byte == b'\n').count()
}

fn json(text: &str) -> Result<Vec<(usize, Value)>, SyntaxError> {
    let mut stream = serde_json::Deserializer::from_str(text).into_iter();
    let (mut documents, mut line, mut counted) = (Vec::new(), 1, 0);
    loop {
        let start = text.len() - text[stream.byte_offset()..].trim_start().len();
        line += newlines(&text.as_bytes()[counted..start]);
        counted = start;
        match stream.next() {
            None => return Ok(documents),
            Some(Ok(value)) => documents.push((line, value)),
            Some(Err(error)) if error.to_string().starts_with(TOO_DEEP) => {
                return Err((error.line(), too_deep()));
            }
            Some(Err(error)) => return Err((error.line(), format!("is not valid JSON: {error}"))),
        }
    }
}

/// Each document is parsed on its own, which gives its line and keeps anchors within it.
fn yaml(text: &str) -> Result<Vec<(usize, Value)>, SyntaxError> {
    let is_separator = |line: &str| {
        line.strip_prefix("---").is_some_and(|rest| rest.chars().next().is_none_or(char::is_whitespace))
    };
    let is_content = |line: &str| {
        let rest = if is_separator(line) { &line[3..] } else { line }.trim_start();
        !rest.is_empty() && !rest.starts_with('#')
    };
    let lines: Vec<&str> = text.split_inclusive('\n').collect();
    let (mut documents, mut lines_before) = (Vec::new(), 0);
    for chunk in lines.chunk_by(|_, next| !is_separator(next)) {
        if let Some(first) = chunk.iter().position(|line| is_content(line)) {
            let (line, text) = (lines_before + first + 1, chunk.concat());
            let values = yaml_values(&text).map_err(|error| {
                // Parsed again at its place in the file, so that the parser's own words have the right line.
                let error = yaml_values(&("\n".repeat(lines_before) + &text)).err().unwrap_or(error);
                let line = error.location().map_or(line, |location| location.line() as usize);
                (line, passed_limit(&error).unwrap_or_else(|| format!("is not valid YAML: {error}")))
            })?;
            documents.extend(values.into_iter().map(|value| (line, value)));
        }
        lines_before += chunk.len();
    }
    Ok(documents)
}

fn yaml_values(text: &str) -> Result<Vec<Value>, Box<Error>> {
    // The default limits refuse a dump of a large cluster. These grow with the input instead, and
    // still stop aliases from expanding it without end.
    let allowance = 1_000_000 + 2 * text.len();
    let options = serde_saphyr::options! {
        budget: serde_saphyr::budget! {
            max_events: allowance,
            max_nodes: allowance,
            max_total_scalar_bytes: 64 * allowance,
            max_aliases: allowance,
            max_anchors: allowance,
            max_merge_keys: allowance,
            max_recorded_anchor_events: allowance,
            max_recorded_anchor_bytes: 64 * allowance,
            max_depth: MOST_DEPTH,
            enforce_alias_anchor_ratio: false,
        },
        alias_limits: serde_saphyr::alias_limits! { max_total_replayed_events: MOST_ALIASED_VALUES + text.len() },
        duplicate_keys: DuplicateKeyPolicy::LastWins,
        legacy_octal_numbers: true,
        with_snippet: false,
    };
    serde_saphyr::from_multiple_with_options(text, options).map_err(Box::new)
}

/// The limit that a document has passed, if that is its fault. All but the depth grow faster than a document
/// without anchors can.
fn passed_limit(error: &Error) -> Option<String> {
    let expands =
        |limit: &str| Some(format!("has aliases that expand past the limit of {limit} of the document"));
    match error {
        Error::AliasError { error, .. } => passed_limit(error),
        Error::Budget { breach: BudgetBreach::Depth { .. }, .. } => Some(too_deep()),
        Error::Budget {
            breach: BudgetBreach::ScalarBytes { .. } | BudgetBreach::RecordedAnchorBytes { .. },
            ..
        } => expands("64 MB of text, plus 128 bytes for each byte"),
        Error::Budget {
            breach:
                BudgetBreach::Events { .. }
                | BudgetBreach::Nodes { .. }
                | BudgetBreach::RecordedAnchorEvents { .. },
            ..
        }
        | Error::AliasReplayLimitExceeded { .. } => {
            expands(&format!("{MOST_ALIASED_VALUES} values, plus one for each byte"))
        }
        _ => error.to_string().contains(TOO_DEEP).then(too_deep),
    }
}

fn too_deep() -> String {
    format!("is nested deeper than the limit of {MOST_DEPTH} levels")
}

/// Go writes `2.0` as `2`, so the API server takes it where an integer is wanted.
fn narrow_numbers(value: &mut Value) {
    const EXACT_BELOW: f64 = (1_u64 << 53) as f64;
    match value {
        Value::Number(number) if number.is_f64() => {
            if let Some(whole) =
                number.as_f64().filter(|float| float.fract() == 0.0 && float.abs() < EXACT_BELOW)
            {
                *value = (whole as i64).into();
            }
        }
        Value::Array(items) => items.iter_mut().for_each(narrow_numbers),
        Value::Object(fields) => fields.values_mut().for_each(narrow_numbers),
        _ => {}
    }
}
