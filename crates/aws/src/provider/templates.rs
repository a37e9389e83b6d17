//! Creating launch templates when a launch needs them, and deleting them when none does.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::future::join_all;
use futures::lock::Mutex as AsyncMutex;
use jiff::{SignedDuration, Timestamp};
use kerf_api::Ec2NodeClass;
use kerf_engine::CloudError;

use super::{Provider, lock, unless};
use crate::calls::{
    AwsApi, AwsResult, CreateLaunchTemplate, DeleteLaunchTemplate, DescribeLaunchTemplates, all_pages,
};
use crate::error::call_failed;
use crate::names::tag;
use crate::tags;
use crate::template::NAME_PREFIX;

/// An account may hold only 5,000 templates in a region, and an instance does not need its own.
const IDLE_LIFETIME: SignedDuration = SignedDuration::from_mins(1);
const FAILED: &str = "LaunchTemplateCleanupFailed";
pub(super) const NOT_FOUND: &[&str] =
    &["InvalidLaunchTemplateName.NotFoundException", "InvalidLaunchTemplateId.NotFound"];

/// Whether a template is known to exist. It is locked while the template is created or deleted, so
/// that a hundred launches make one call, and a launch never races a deletion.
type Existence = Arc<AsyncMutex<bool>>;

#[derive(Debug, Default)]
pub(super) struct Templates {
    /// By name, with the time of last use.
    known: BTreeMap<String, (Existence, Timestamp)>,
    /// Whether those that an earlier process left behind are among them.
    adopted: bool,
}

/// Keeps templates from being deleted as idle while it lives.
pub(super) struct Lease(Vec<Existence>);

impl Lease {
    /// For when EC2 says that one of the templates is missing after all.
    pub async fn doubt(&self) {
        for existence in &self.0 {
            *existence.lock().await = false;
        }
    }
}

impl<A: AwsApi> Provider<A> {
    pub(super) async fn ensure_templates(
        &self,
        templates: &[CreateLaunchTemplate],
        now: Timestamp,
    ) -> AwsResult<Lease> {
        let lease = Lease(
            templates.iter().map(|template| self.use_template(&template.launch_template_name, now)).collect(),
        );
        let created = join_all(
            templates
                .iter()
                .zip(&lease.0)
                .map(|(template, existence)| self.create_template(template, existence)),
        );
        created.await.into_iter().collect::<AwsResult<()>>()?;
        Ok(lease)
    }

    fn use_template(&self, name: &str, now: Timestamp) -> Existence {
        let mut templates = lock(&self.templates);
        let (existence, last_used) = templates.known.entry(name.into()).or_default();
        *last_used = now.max(*last_used);
        existence.clone()
    }

    async fn create_template(&self, template: &CreateLaunchTemplate, existence: &Existence) -> AwsResult<()> {
        let mut exists = existence.lock().await;
        if !*exists {
            // The name is a digest of the content, so a template that has it already will do.
            let created = self.api.create_launch_template(template.clone()).await;
            unless(&["InvalidLaunchTemplateName.AlreadyExistsException"], created)?;
            *exists = true;
        }
        Ok(())
    }

    pub(super) async fn delete_idle_templates(&self, now: Timestamp) -> Result<(), CloudError> {
        let mut outcome = self.adopt_templates(now).await;
        let names: Vec<_> = lock(&self.templates).known.keys().cloned().collect();
        for name in names {
            outcome = outcome.and(self.delete_if_idle(&name, now).await);
        }
        outcome
    }

    async fn adopt_templates(&self, now: Timestamp) -> Result<(), CloudError> {
        if lock(&self.templates).adopted {
            return Ok(());
        }
        let names = self.template_names(None).await?;
        let mut templates = lock(&self.templates);
        for name in names {
            templates.known.entry(name).or_insert((Existence::default(), now));
        }
        templates.adopted = true;
        Ok(())
    }

    async fn delete_if_idle(&self, name: &str, now: Timestamp) -> Result<(), CloudError> {
        let is_idle = |(existence, last_used): &&(Existence, Timestamp)| {
            Arc::strong_count(existence) == 1 && now.duration_since(*last_used) >= IDLE_LIFETIME
        };
        let idle =
            lock(&self.templates).known.get(name).filter(is_idle).map(|(existence, _)| existence.clone());
        let Some(existence) = idle else { return Ok(()) };
        // A launch that has come by in the meantime keeps its template.
        let Some(mut exists) = existence.try_lock().filter(|_| Arc::strong_count(&existence) == 2) else {
            return Ok(());
        };
        *exists = false;
        self.delete_template(name).await?;
        let mut templates = lock(&self.templates);
        if Arc::strong_count(&existence) == 2 {
            templates.known.remove(name);
        }
        Ok(())
    }

    pub(super) async fn delete_class_templates(&self, class: &Ec2NodeClass) -> Result<(), CloudError> {
        for name in self.template_names(Some(class.name())).await? {
            lock(&self.templates).known.remove(&name);
            self.delete_template(&name).await?;
        }
        Ok(())
    }

    /// Those that kerf or Karpenter made for this cluster, or for one class of it.
    async fn template_names(&self, class_name: Option<&str>) -> Result<Vec<String>, CloudError> {
        let cluster_name = &self.settings.cluster_name;
        let mut filters = vec![tags::filter(tag::CLUSTER_NAME, cluster_name)];
        filters.extend(class_name.map(|name| tags::filter(tag::NODE_CLASS, name)));
        let query = DescribeLaunchTemplates { filters, max_results: Some(200), ..Default::default() };
        let listed = all_pages(|next_token| {
            self.api.describe_launch_templates(DescribeLaunchTemplates { next_token, ..query.clone() })
        });
        let listed =
            listed.await.map_err(|error| call_failed(FAILED, "ec2:DescribeLaunchTemplates", &error))?;
        let ours = listed.into_iter().filter(|template| tags::is_launched_for(cluster_name, &template.tags));
        Ok(ours
            .map(|template| template.launch_template_name)
            .filter(|name| name.starts_with(NAME_PREFIX))
            .collect())
    }

    async fn delete_template(&self, name: &str) -> Result<(), CloudError> {
        let request =
            DeleteLaunchTemplate { launch_template_name: Some(name.into()), launch_template_id: None };
        let deleted = unless(NOT_FOUND, self.api.delete_launch_template(request).await);
        deleted.map(drop).map_err(|error| call_failed(FAILED, "ec2:DeleteLaunchTemplate", &error))
    }
}
