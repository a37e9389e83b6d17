//! Instance types and on-demand prices that need no AWS account: built in, or from a user's CSV file.

mod csv;

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use jiff::civil::Date;
use kerf_model::Price;

use self::csv::parse;
use crate::calls::InstanceTypeInfo;

/// Written by `scripts/catalog.py`.
const BUILTIN: &str = include_str!("../../data/catalog.csv");

/// Cheap to clone.
#[derive(Clone, Debug)]
pub struct Catalog {
    entries: Arc<[CatalogEntry]>,
    date: Option<Date>,
}

#[derive(Clone, Debug)]
pub struct CatalogEntry {
    pub info: InstanceTypeInfo,
    /// Linux, on demand.
    pub price: Price,
    zones: Zones,
}

/// Each zone that offers a type, with its spot price there if it has one.
pub type Quotes = BTreeMap<String, Option<Price>>;

#[derive(Clone, Debug)]
enum Zones {
    All,
    /// Those whose names end in one of these letters.
    Lettered(String),
    Quoted(Quotes),
}

impl CatalogEntry {
    /// A type as a real region sold it. A price of zero is one that AWS did not give.
    pub fn quoted(info: InstanceTypeInfo, price: Price, quotes: Quotes) -> Self {
        Self { info, price, zones: Zones::Quoted(quotes) }
    }

    /// Absent for a type from a CSV file, which has no spot prices.
    pub fn quotes(&self) -> Option<&Quotes> {
        match &self.zones {
            Zones::Quoted(quotes) => Some(quotes),
            Zones::All | Zones::Lettered(_) => None,
        }
    }

    pub fn is_offered_in(&self, zone: &str) -> bool {
        match &self.zones {
            Zones::All => true,
            Zones::Lettered(letters) => letters.chars().any(|letter| zone.ends_with(letter)),
            Zones::Quoted(quotes) => quotes.contains_key(zone),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{file}, line {line}: {problem}")]
pub struct CatalogError {
    file: String,
    line: usize,
    problem: String,
}

impl Catalog {
    /// Types and prices of us-east-1, as of [`Catalog::date`].
    pub fn builtin() -> Self {
        static PARSED: LazyLock<Catalog> = LazyLock::new(|| {
            parse("the built-in catalog", BUILTIN, true).expect("a test parses the built-in catalog")
        });
        PARSED.clone()
    }

    /// Reads a user's catalog, whose types are offered in every zone. `file` names it in errors.
    ///
    /// It needs the columns `name`, `arch`, `vcpu`, `memory_mib`, `enis`, `ipv4_per_eni` and `price`. The
    /// built-in catalog's other columns are optional, and any more are ignored.
    pub fn from_csv(file: &str, text: &str) -> Result<Self, CatalogError> {
        parse(file, text, false)
    }

    /// Of two entries with one name, the first is kept.
    pub fn from_entries(mut entries: Vec<CatalogEntry>) -> Self {
        entries.sort_by(|a, b| a.info.instance_type.cmp(&b.info.instance_type));
        entries.dedup_by(|a, b| a.info.instance_type == b.info.instance_type);
        Self { entries: entries.into(), date: None }
    }

    /// The day of the prices, if the file gives it in a first line of the form `# date: 2025-03-02`.
    pub fn date(&self) -> Option<Date> {
        self.date
    }

    /// In order of name.
    pub fn entries(&self) -> &[CatalogEntry] {
        &self.entries
    }

    pub fn get(&self, name: &str) -> Option<&CatalogEntry> {
        let index =
            self.entries.binary_search_by(|entry| entry.info.instance_type.as_str().cmp(name)).ok()?;
        Some(&self.entries[index])
    }

    /// Each type's name and on-demand price.
    pub fn prices(&self) -> impl Iterator<Item = (&str, Price)> {
        self.entries.iter().map(|entry| (entry.info.instance_type.as_str(), entry.price))
    }
}
