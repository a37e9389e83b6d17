//! Reads a collection page by page.
//!
//! Lists are consistent reads, so the picture never goes back in time, and they are paged rather
//! than streamed, which older etcd versions cannot serve.

use kerf_engine::KubeError;
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::client::{Call, Client, decode};
use crate::path::segment;

const PAGE_SIZE: usize = 500;

#[derive(Deserialize)]
pub(crate) struct Page {
    pub(crate) metadata: Position,
    items: Option<Vec<Box<RawValue>>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Position {
    #[serde(rename = "resourceVersion")]
    pub(crate) version: String,
    #[serde(rename = "continue")]
    next: String,
}

impl Page {
    pub(crate) fn items(&self) -> &[Box<RawValue>] {
        self.items.as_deref().unwrap_or_default()
    }
}

pub(crate) struct Pages {
    client: Client,
    /// With all of its query but the token.
    path: String,
    /// Empty before the first page, and absent after the last.
    token: Option<String>,
}

impl Client {
    /// An empty selector selects everything.
    pub(crate) fn pages(&self, collection: &str, labels: &str, fields: &str) -> Pages {
        let mut path = format!("{collection}?limit={PAGE_SIZE}");
        for (key, selector) in [("&labelSelector=", labels), ("&fieldSelector=", fields)] {
            if !selector.is_empty() {
                path.push_str(key);
                path.push_str(&segment(selector));
            }
        }
        Pages { client: self.clone(), path, token: Some(String::new()) }
    }
}

impl Pages {
    /// `None` only once the list is whole.
    pub(crate) async fn next(&mut self) -> Result<Option<Page>, KubeError> {
        let Some(token) = &self.token else { return Ok(None) };
        let path = format!("{}&continue={}", self.path, segment(token));
        let page: Page = decode(&self.client.call(&path, Call::Get).await?)?;
        self.token = (!page.metadata.next.is_empty()).then(|| page.metadata.next.clone());
        Ok(Some(page))
    }
}
