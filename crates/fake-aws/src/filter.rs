//! EC2's filters: all must match, each by any of its values.

use kerf_aws::calls::{AwsResult, Filter, Tags};

use crate::account::refusal;

const MAX_VALUES: usize = 200;

/// The values of one filter.
pub struct Values<'a>(&'a [String]);

impl Values<'_> {
    pub fn has(&self, text: &str) -> bool {
        self.0.iter().any(|pattern| glob(pattern, text))
    }

    pub fn has_any<'t>(&self, texts: impl IntoIterator<Item = &'t String>) -> bool {
        texts.into_iter().any(|text| self.has(text))
    }

    pub fn has_flag(&self, flag: bool) -> bool {
        self.has(if flag { "true" } else { "false" })
    }
}

type Test<T> = fn(&T, &Values) -> bool;
type TagsOf<T> = fn(&T) -> &Tags;

/// The filters that one call knows.
pub struct Fields<T: 'static> {
    pub named: &'static [(&'static str, Test<T>)],
    /// Present if the resource can be filtered by its tags.
    pub tags: Option<TagsOf<T>>,
}

enum Check<'a, T> {
    Field(Test<T>),
    Tag(TagsOf<T>, &'a str),
    AnyKey(TagsOf<T>),
    AnyValue(TagsOf<T>),
}

impl<T> Fields<T> {
    /// Refuses a filter that it does not know, which would otherwise widen the answer unnoticed.
    pub fn matcher<'a>(&self, filters: &'a [Filter]) -> AwsResult<impl Fn(&T) -> bool + use<'a, T>> {
        if filters.iter().map(|filter| filter.values.len()).sum::<usize>() > MAX_VALUES {
            let message =
                format!("The maximum number of filter values specified on a single call is {MAX_VALUES}");
            return Err(refusal("FilterLimitExceeded", message));
        }
        let checks = filters.iter().map(|filter| Ok((self.check(&filter.name)?, Values(&filter.values))));
        let checks = checks.collect::<AwsResult<Vec<_>>>()?;
        Ok(move |item: &T| {
            checks.iter().all(|(check, values)| match check {
                Check::Field(test) => test(item, values),
                Check::Tag(tags, key) => values.has_any(tags(item).get(*key)),
                Check::AnyKey(tags) => values.has_any(tags(item).keys()),
                Check::AnyValue(tags) => values.has_any(tags(item).values()),
            })
        })
    }

    fn check<'a>(&self, name: &'a str) -> AwsResult<Check<'a, T>> {
        let field = self.named.iter().find(|(known, _)| *known == name).map(|(_, test)| Check::Field(*test));
        let tag = self.tags.and_then(|tags| match name {
            "tag-key" => Some(Check::AnyKey(tags)),
            "tag-value" => Some(Check::AnyValue(tags)),
            _ => name.strip_prefix("tag:").map(|key| Check::Tag(tags, key)),
        });
        field
            .or(tag)
            .ok_or_else(|| refusal("InvalidParameterValue", format!("The filter '{name}' is invalid")))
    }
}

/// `*` matches any run of characters and `?` zero or one. A backslash makes the next character literal.
pub fn glob(pattern: &str, text: &str) -> bool {
    if !pattern.bytes().any(|byte| matches!(byte, b'*' | b'?' | b'\\')) {
        return pattern == text;
    }
    let text: Vec<char> = text.chars().collect();
    // Whether the pattern so far can match the first so many characters.
    let mut reached = vec![false; text.len() + 1];
    reached[0] = true;
    let mut symbols = pattern.chars();
    while let Some(symbol) = symbols.next() {
        match symbol {
            '*' => (1..=text.len()).for_each(|end| reached[end] |= reached[end - 1]),
            '?' => (1..=text.len()).rev().for_each(|end| reached[end] |= reached[end - 1]),
            _ => {
                let literal = if symbol == '\\' { symbols.next().unwrap_or(symbol) } else { symbol };
                (1..=text.len())
                    .rev()
                    .for_each(|end| reached[end] = reached[end - 1] && text[end - 1] == literal);
                reached[0] = false;
            }
        }
    }
    reached[text.len()]
}

#[cfg(test)]
mod tests {
    use super::glob;

    #[test]
    fn wildcards_match_as_in_ec2s_guide() {
        let names = ["prod", "prods", "production"];
        assert_eq!(names.map(|name| glob("prod*", name)), [true, true, true]);
        assert_eq!(names.map(|name| glob("prod?", name)), [true, true, false]);
        assert_eq!(names.map(|name| glob("*d*n", name)), [false, false, true]);
        assert!(glob(r"\*amazon\?\\", r"*amazon?\") && !glob(r"\*", "a") && !glob("Prod", "prod"));
    }
}
