//! Damage to an example: to its bytes, or to the values that it holds.

use fastrand::Rng;
use kerf_api::manifest;
use serde_json::{Value, json};

/// Numbers are tiny or past any limit on replicas, so that no mutant is merely slow.
const NUMBERS: [&str; 12] = [
    "0",
    "-1",
    "0.5",
    "1e-300",
    "1e308",
    "2147483647",
    "2147483648",
    "4294967296",
    "9223372036854775807",
    "-9223372036854775808",
    "18446744073709551615",
    "99999999999999999999999",
];
const WORDS: [&str; 18] = [
    "",
    "a",
    "*",
    "NaN",
    "Never",
    "101%",
    "8Ei",
    "1e999",
    "0s",
    "-1h",
    "1ns",
    "2562047h",
    "2562048h",
    "0000-01-01T00:00:00Z",
    "9999-12-30T22:00:00Z",
    "-009999-01-02T01:59:59Z",
    "日本語",
    "\x1b[2J\n",
];
/// Some change their length with their case, and some are digits or spaces only to Unicode.
const CHARACTERS: [&str; 12] =
    ["é", "İ", "ß", "日", "🦀", "٣", "\u{a0}", "\u{85}", "\u{202e}", "\u{feff}", "\0", "\r"];
/// In bytes, and past EC2's limit on user data.
const HUGE: usize = 20_000;

pub struct Original {
    bytes: Vec<u8>,
    /// Empty unless it is JSON or YAML that holds only maps.
    documents: Vec<Value>,
}

impl Original {
    pub fn new(text: &str) -> Self {
        let parsed = manifest::parse("", text.as_bytes()).unwrap_or_default();
        let documents = parsed.into_iter().map(|(_, value)| value.is_object().then_some(value));
        Self { bytes: text.into(), documents: documents.collect::<Option<_>>().unwrap_or_default() }
    }
}

/// It always differs from its original.
pub fn mutant(originals: &[Original], seed: u64) -> Vec<u8> {
    let rng = &mut Rng::with_seed(seed);
    let original = pick(rng, originals);
    let is_structural = !original.documents.is_empty() && rng.bool();
    loop {
        let changes = *pick(rng, &[1, 1, 1, 2, 3]);
        if is_structural {
            let mut documents = original.documents.clone();
            for _ in 0..changes {
                let index = rng.usize(..documents.len());
                change_value(rng, &mut documents[index]);
            }
            if documents != original.documents {
                return Vec::from_iter(documents.iter().map(Value::to_string)).join("\n").into_bytes();
            }
        } else {
            let mut bytes = original.bytes.clone();
            for _ in 0..changes {
                let donor = pick(rng, originals);
                change_bytes(rng, &mut bytes, &donor.bytes);
            }
            if bytes != original.bytes {
                return bytes;
            }
        }
    }
}

fn pick<'a, T>(rng: &mut Rng, items: &'a [T]) -> &'a T {
    &items[rng.usize(..items.len())]
}

fn change_bytes(rng: &mut Rng, bytes: &mut Vec<u8>, donor: &[u8]) {
    let at = rng.usize(..=bytes.len());
    let (range, new) = match rng.u8(..8) {
        0 | 1 if at < bytes.len() => (at..at + 1, vec![bytes[at] ^ (1_u8 << rng.u8(..8))]),
        2 => (at..bytes.len().min(at + rng.usize(1..16)), Vec::new()),
        3 => (at..bytes.len(), Vec::new()),
        4 => {
            let from = rng.usize(..=donor.len());
            (at..at, donor[from..donor.len().min(from + rng.usize(1..40))].to_vec())
        }
        5 => (at..at, pick(rng, &CHARACTERS).as_bytes().to_vec()),
        _ => {
            let is_edge = |byte: &u8| !byte.is_ascii_alphanumeric();
            let start = bytes[..at].iter().rposition(is_edge).map_or(0, |edge| edge + 1);
            let end = bytes[at..].iter().position(is_edge).map_or(bytes.len(), |edge| at + edge);
            (start..end, extreme_text(rng).into_bytes())
        }
    };
    *bytes = [&bytes[..range.start], &new[..], &bytes[range.end..]].concat();
}

fn extreme_text(rng: &mut Rng) -> String {
    match rng.u8(..12) {
        0 => pick(rng, &["9", "x"]).repeat(HUGE),
        1..=4 => (*pick(rng, &NUMBERS)).to_owned(),
        _ => (*pick(rng, &WORDS)).to_owned(),
    }
}

/// Every value within the document is as likely to be chosen, however deep it lies.
fn change_value(rng: &mut Rng, document: &mut Value) {
    let mut places = Vec::new();
    list_places(document, "", &mut places);
    if places.is_empty() {
        return;
    }
    let (parent, key) = pick(rng, &places);
    let new: Option<Value> = match rng.u8(..8) {
        0 | 1 => None,
        2 => Some(pick(rng, &[Value::Null, json!(true), json!([]), json!({}), json!([null])]).clone()),
        3 | 4 => Some(pick(rng, &NUMBERS).parse().unwrap()),
        _ => Some(extreme_text(rng).into()),
    };
    match (document.pointer_mut(parent).unwrap(), new) {
        (Value::Object(fields), Some(new)) => _ = fields.insert(key.clone(), new),
        (Value::Object(fields), None) => _ = fields.remove(key),
        (Value::Array(items), Some(new)) => items[key.parse::<usize>().unwrap()] = new,
        (Value::Array(items), None) => _ = items.remove(key.parse().unwrap()),
        _ => unreachable!("{parent} holds {key}"),
    }
}

/// Each place is the JSON pointer of a map or list, and a key or index in it.
fn list_places(value: &Value, pointer: &str, places: &mut Vec<(String, String)>) {
    let children: Vec<(String, &Value)> = match value {
        Value::Object(fields) => fields.iter().map(|(key, child)| (key.clone(), child)).collect(),
        Value::Array(items) => {
            items.iter().enumerate().map(|(index, child)| (index.to_string(), child)).collect()
        }
        _ => return,
    };
    for (key, child) in children {
        list_places(child, &format!("{pointer}/{}", key.replace('~', "~0").replace('/', "~1")), places);
        places.push((pointer.to_owned(), key));
    }
}
