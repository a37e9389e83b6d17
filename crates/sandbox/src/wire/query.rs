//! Requests of the query protocols, where `A.1.B=x` is field B of the first item of list A.

use std::collections::BTreeMap;
use std::str::FromStr;

use kerf_aws::calls::{AwsError, AwsResult, Tags};

/// No request of AWS's nests this deep. The rest of a longer name stays one segment.
const MAX_DEPTH: usize = 12;

#[derive(Debug, Default)]
pub struct Params {
    value: Option<String>,
    children: BTreeMap<String, Params>,
}

static ABSENT: Params = Params { value: None, children: BTreeMap::new() };

impl Params {
    pub fn parse(form: &[u8]) -> Self {
        let mut root = Self::default();
        for (name, value) in form_urlencoded::parse(form) {
            let leaf = name
                .splitn(MAX_DEPTH, '.')
                .fold(&mut root, |params, segment| params.children.entry(segment.into()).or_default());
            leaf.value = Some(value.into_owned());
        }
        root
    }

    fn at(&self, path: &str) -> &Self {
        path.split('.').fold(self, |params, segment| params.children.get(segment).unwrap_or(&ABSENT))
    }

    pub fn has(&self, name: &str) -> bool {
        self.children.contains_key(name)
    }

    pub fn text(&self, path: &str) -> Option<String> {
        self.at(path).value.clone()
    }

    pub fn required(&self, path: &str) -> AwsResult<String> {
        let missing = || {
            AwsError::service(
                400,
                "MissingParameter",
                format!("The request must contain the parameter {path}"),
            )
        };
        self.text(path).ok_or_else(missing)
    }

    pub fn parsed<T: FromStr>(&self, path: &str) -> AwsResult<Option<T>> {
        let invalid = |text| {
            AwsError::service(400, "InvalidParameterValue", format!("Invalid value '{text}' for {path}"))
        };
        self.at(path).value.as_deref().map(|text| text.parse().map_err(|_| invalid(text))).transpose()
    }

    pub fn flag(&self, path: &str) -> AwsResult<Option<bool>> {
        self.parsed(path)
    }

    /// Reads a structure, if any of its fields was sent.
    pub fn structure<T>(&self, path: &str, read: impl Fn(&Self) -> AwsResult<T>) -> AwsResult<Option<T>> {
        Some(self.at(path)).filter(|params| !params.children.is_empty()).map(read).transpose()
    }

    pub fn list<T>(&self, path: &str, read: impl Fn(&Self) -> AwsResult<T>) -> AwsResult<Vec<T>> {
        self.items(path).map(read).collect()
    }

    pub fn texts(&self, path: &str) -> Vec<String> {
        self.items(path).filter_map(|item| item.value.clone()).collect()
    }

    pub fn tags(&self, path: &str) -> AwsResult<Tags> {
        let mut tags = Tags::new();
        for tag in self.items(path) {
            let key = tag.required("Key")?;
            if tags.insert(key.clone(), tag.text("Value").unwrap_or_default()).is_some() {
                return Err(AwsError::service(
                    400,
                    "InvalidParameterValue",
                    format!("Duplicate tag key '{key}' specified."),
                ));
            }
        }
        Ok(tags)
    }

    fn items(&self, path: &str) -> impl Iterator<Item = &Self> {
        let numbered = self
            .at(path)
            .children
            .iter()
            .filter_map(|(index, item)| Some((index.parse::<u32>().ok()?, item)));
        numbered.collect::<BTreeMap<_, _>>().into_values()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn items_keep_their_numeric_order_and_their_text() {
        let params = Params::parse(b"Id.10=c&Id.2=b+%26&Id.1=a&Size=x");
        assert_eq!(params.texts("Id"), ["a", "b &", "c"]);
        assert!(params.parsed::<i32>("Size").unwrap_err().is("InvalidParameterValue"));
        assert_eq!(params.parsed::<i32>("Absent.Size"), Ok(None));
    }
}
