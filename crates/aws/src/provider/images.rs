//! Looking up a class's images.

use std::collections::BTreeMap;

use futures::future::join_all;
use jiff::{SignedDuration, Timestamp};
use kerf_api::{Ami, AmiAlias, Ec2NodeClass};
use kerf_engine::CloudError;

use super::{Provider, lock, unless};
use crate::aliases;
use crate::amis::{self, Variant};
use crate::calls::{AwsApi, DescribeImages, GetParameter, Image, all_pages};
use crate::error::call_failed;
use crate::selectors::{self, given};

/// As in Karpenter, which spreads the uptake of a new release by all clusters over a day.
const ALIAS_LIFETIME: SignedDuration = SignedDuration::from_hours(24);
const PARAMETER_LIFETIME: SignedDuration = SignedDuration::from_mins(5);
const FAILED: &str = "AMIResolutionFailed";

/// The image id in each SSM parameter, if it exists and holds one, and until when that is believed.
pub(super) type Parameters = BTreeMap<String, (Option<String>, Timestamp)>;

impl<A: AwsApi> Provider<A> {
    /// Any failed call fails the whole. With one image missing from the list, healthy nodes would
    /// look drifted.
    pub(super) async fn find_amis(
        &self,
        class: &Ec2NodeClass,
        kubernetes_version: &str,
        now: Timestamp,
    ) -> Result<Vec<Ami>, CloudError> {
        let images = match class.alias() {
            Some(alias) => self.alias_images(alias, kubernetes_version, now).await?,
            None => self.selected_images(class, now).await?,
        };
        Ok(amis::choose(&images, now))
    }

    async fn alias_images(
        &self,
        alias: AmiAlias<'_>,
        kubernetes: &str,
        now: Timestamp,
    ) -> Result<Vec<(Image, Variant)>, CloudError> {
        let parameters = aliases::sources(alias, kubernetes);
        let ids =
            join_all(parameters.iter().map(|(name, _)| self.image_id_in(name, ALIAS_LIFETIME, now))).await;
        let ids = ids.into_iter().collect::<Result<Vec<_>, _>>()?;
        let described =
            self.images(selectors::image_queries(&[], ids.iter().flatten().map(String::as_str))).await?;

        let mut images = Vec::new();
        for ((name, variants), id) in parameters.into_iter().zip(ids) {
            // Not every release has every variant.
            let Some(id) = id else { continue };
            let image = described.iter().find(|image| image.image_id == id);
            let is_withdrawn =
                image.is_none_or(|image| alias.version == "latest" && amis::is_deprecated(image, now));
            if is_withdrawn && let Some((_, until)) = lock(&self.parameters).get_mut(&name) {
                *until = (*until).min(now + PARAMETER_LIFETIME);
            }
            images.extend(variants.into_iter().filter_map(|variant| Some((image?.clone(), variant))));
        }
        Ok(images)
    }

    async fn selected_images(
        &self,
        class: &Ec2NodeClass,
        now: Timestamp,
    ) -> Result<Vec<(Image, Variant)>, CloudError> {
        let terms = &class.spec.ami_selector_terms;
        let mut ids = Vec::new();
        for term in terms {
            if let Some(name) = given(&term.ssm_parameter) {
                ids.extend(self.image_id_in(name, PARAMETER_LIFETIME, now).await?);
            }
        }
        let queries = selectors::image_queries(terms, ids.iter().map(String::as_str));
        Ok(self.images(queries).await?.into_iter().map(|image| (image, Variant::Any)).collect())
    }

    async fn images(&self, queries: Vec<DescribeImages>) -> Result<Vec<Image>, CloudError> {
        let mut images = Vec::new();
        for query in queries {
            let pages = all_pages(|next_token| {
                self.api.describe_images(DescribeImages { next_token, ..query.clone() })
            });
            images.extend(pages.await.map_err(|error| call_failed(FAILED, "ec2:DescribeImages", &error))?);
        }
        Ok(images)
    }

    async fn image_id_in(
        &self,
        name: &str,
        lifetime: SignedDuration,
        now: Timestamp,
    ) -> Result<Option<String>, CloudError> {
        if let Some((id, _)) = lock(&self.parameters).get(name).filter(|&&(_, until)| now < until) {
            return Ok(id.clone());
        }
        let answer =
            unless(&["ParameterNotFound"], self.api.get_parameter(GetParameter { name: name.into() }).await);
        let parameter =
            answer.map_err(|error| call_failed(FAILED, &format!("ssm:GetParameter on {name}"), &error))?;
        let id = parameter.map(|parameter| parameter.value).filter(|value| value.starts_with("ami-"));
        let until = now + if id.is_some() { lifetime } else { PARAMETER_LIFETIME };
        let mut parameters = lock(&self.parameters);
        parameters.retain(|_, &mut (_, until)| now < until);
        parameters.insert(name.into(), (id.clone(), until));
        Ok(id)
    }
}
