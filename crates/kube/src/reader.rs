//! Reading any object as JSON, for tools that must not be able to write.

use kerf_engine::KubeError;
use serde_json::Value;

use crate::client::{Call, Client, decode};
use crate::path::{resource, segment};

/// A connection that can send nothing but GET.
#[derive(Clone)]
pub struct Reader(Client);

/// The objects of one kind, or those of them that a namespace and selectors leave.
#[derive(Clone, Copy, Debug, Default)]
pub struct Query<'a> {
    /// Such as `v1` or `apps/v1`.
    pub api_version: &'a str,
    pub plural: &'a str,
    pub namespace: Option<&'a str>,
    pub labels: &'a str,
    pub fields: &'a str,
}

impl<'a> Query<'a> {
    pub fn new(api_version: &'a str, plural: &'a str) -> Self {
        Self { api_version, plural, ..Self::default() }
    }

    pub fn within(self, namespace: &'a str) -> Self {
        Self { namespace: Some(namespace), ..self }
    }

    fn path(&self) -> String {
        resource(self.api_version, self.namespace, self.plural)
    }
}

impl From<Client> for Reader {
    fn from(client: Client) -> Self {
        Self(client)
    }
}

impl Reader {
    pub async fn get(&self, query: Query<'_>, name: &str) -> Result<Option<Value>, KubeError> {
        match self.0.call(&format!("{}/{}", query.path(), segment(name)), Call::Get).await {
            Err(KubeError::NotFound) => Ok(None),
            body => decode(&body?).map(Some),
        }
    }

    /// Every page, or an error. A kind that the API server does not serve is [`KubeError::NotFound`].
    pub async fn list(&self, query: Query<'_>) -> Result<Vec<Value>, KubeError> {
        self.list_cut(query, Some).await
    }

    /// As [`Self::list`], but only what `cut` leaves of each object outlasts its page.
    pub async fn list_cut<T>(
        &self,
        query: Query<'_>,
        mut cut: impl FnMut(Value) -> Option<T>,
    ) -> Result<Vec<T>, KubeError> {
        let (mut pages, mut items) = (self.0.pages(&query.path(), query.labels, query.fields), Vec::new());
        while let Some(page) = pages.next().await? {
            for item in page.items() {
                items.extend(cut(decode(item.get())?));
            }
        }
        Ok(items)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::script::{Script, page, pod};

    #[tokio::test]
    async fn a_list_has_every_page_and_names_stay_within_their_segment() {
        let script = Script::new([page(&[pod("a")], "x/y"), page(&[pod("b")], ""), (404, String::new())]);
        let (reader, pods) = (Reader::from(script.client()), Query::new("v1", "pods").within("a/b"));
        assert_eq!(reader.list(Query { labels: "app=web", ..pods }).await.unwrap().len(), 2);
        assert_eq!(reader.get(pods, "../c").await, Ok(None));
        let lines: Vec<_> = script.requests().into_iter().map(|request| request.line).collect();
        assert_eq!(
            lines[1..],
            [
                "GET /api/v1/namespaces/a%2Fb/pods?limit=500&labelSelector=app%3Dweb&continue=x%2Fy",
                "GET /api/v1/namespaces/a%2Fb/pods/..%2Fc",
            ]
        );
    }
}
