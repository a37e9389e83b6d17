//! Paging. A token names the next item, so a list may change between pages without anything being skipped.

use std::fmt::Display;
use std::ops::RangeInclusive;
use std::str::FromStr;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use kerf_aws::calls::{AwsResult, Page};

use crate::account::refusal;

/// How one call pages.
pub struct Paging {
    /// Keeps one call's tokens from being accepted by another.
    pub list: &'static str,
    pub sizes: RangeInclusive<i32>,
    pub default_size: usize,
    pub bad_size_code: &'static str,
    pub bad_token_code: &'static str,
}

impl Paging {
    /// Most of EC2's calls: 5 to 1000 items a page, and everything at once if no size is given.
    pub const fn ec2(list: &'static str) -> Self {
        Self {
            list,
            sizes: 5..=1000,
            default_size: usize::MAX,
            bad_size_code: "InvalidParameterValue",
            bad_token_code: "InvalidPaginationToken",
        }
    }

    /// One page of `items`, which come in the order of their keys.
    pub fn page<K: Ord + Display + FromStr, T, U>(
        &self,
        items: impl Iterator<Item = (K, T)>,
        size: Option<i32>,
        token: Option<&str>,
        answer: impl Fn(T) -> U,
    ) -> AwsResult<Page<U>> {
        let size = match size {
            None => self.default_size,
            Some(size) if self.sizes.contains(&size) => size as usize,
            Some(size) => {
                let (least, most) = (self.sizes.start(), self.sizes.end());
                let message =
                    format!("The page size {size} is invalid. Expecting a value from {least} to {most}.");
                return Err(refusal(self.bad_size_code, message));
            }
        };
        let first: Option<K> =
            token.filter(|token| !token.is_empty()).map(|token| self.key(token)).transpose()?;
        let mut rest = items.skip_while(|(key, _)| first.as_ref().is_some_and(|first| key < first));
        let items = rest.by_ref().take(size).map(|(_, item)| answer(item)).collect();
        let next_token = rest.next().map(|(key, _)| BASE64_STANDARD.encode(format!("{}:{key}", self.list)));
        Ok(Page { items, next_token })
    }

    fn key<K: FromStr>(&self, token: &str) -> AwsResult<K> {
        let text = BASE64_STANDARD.decode(token).ok().and_then(|bytes| String::from_utf8(bytes).ok());
        let key = text.and_then(|text| text.strip_prefix(self.list)?.strip_prefix(':')?.parse().ok());
        key.ok_or_else(|| refusal(self.bad_token_code, "The pagination token is not valid."))
    }
}

/// EC2 pages a search, but not a list of ids.
pub fn forbid_size_with_ids(parameter: &str, ids: &[String], size: Option<i32>) -> AwsResult<()> {
    if !ids.is_empty() && size.is_some() {
        let message = format!("The parameter {parameter} cannot be used with the parameter maxResults");
        return Err(refusal("InvalidParameterCombination", message));
    }
    Ok(())
}

/// An empty list of names or ids selects everything.
pub fn selects(wanted: &[String], name: &String) -> bool {
    wanted.is_empty() || wanted.contains(name)
}
