//! Deleting the instance profiles that nothing uses any more, such as those of a class's earlier roles.

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};
use kerf_engine::CloudError;

use super::profiles::list_under;
use super::{Provider, lock};
use crate::calls::AwsApi;
use crate::error::call_failed;

const INTERVAL: SignedDuration = SignedDuration::from_mins(30);
/// Ample for a profile that was just made to reach its class, and for a launch that has an old one to
/// become an instance.
const GRACE: SignedDuration = SignedDuration::from_hours(1);

#[derive(Debug, Default)]
pub(super) struct StaleProfiles {
    next_look: Option<Timestamp>,
    /// By name: since when every look has found it unused.
    unused_since: BTreeMap<String, Timestamp>,
}

impl<A: AwsApi> Provider<A> {
    /// A node whose profile is deleted loses its credentials, so this goes by what the instances have
    /// and not by what their claims say.
    pub(super) async fn delete_stale_profiles(&self, now: Timestamp) -> Result<(), CloudError> {
        // Users who bring their own profiles may grant no right on IAM.
        if self.settings.isolated_vpc || !self.some_class_has_a_role() {
            return Ok(());
        }
        {
            let next_look = &mut lock(&self.stale_profiles).next_look;
            if now < *next_look.get_or_insert(now + INTERVAL) {
                return Ok(());
            }
            *next_look = Some(now + INTERVAL);
        }
        let path = self.cluster_path();
        let mut profiles = (list_under(&self.api, &path).await).map_err(|error| {
            call_failed("InstanceProfileCleanupFailed", "iam:ListInstanceProfiles", &error)
        })?;
        let instances = self.cluster_instances(None).await?;
        let arns: BTreeSet<_> =
            instances.iter().filter_map(|one| one.iam_instance_profile_arn.as_ref()).collect();
        let current = self.profiles_of_classes();
        profiles.retain(|profile| {
            profile.path.starts_with(&path)
                && !arns.contains(&profile.arn)
                && !current.contains(&profile.instance_profile_name)
        });
        {
            let unused_since = &mut lock(&self.stale_profiles).unused_since;
            let since = |name: &String| (name.clone(), unused_since.get(name).copied().unwrap_or(now));
            *unused_since = profiles.iter().map(|profile| since(&profile.instance_profile_name)).collect();
            profiles
                .retain(|profile| now.duration_since(unused_since[&profile.instance_profile_name]) >= GRACE);
        }
        let mut outcome = Ok(());
        for profile in &profiles {
            outcome = outcome.and(self.delete_profile(profile).await);
        }
        outcome
    }
}
