//! The instance profiles that kerf makes for classes that name a role.

use kerf_api::Ec2NodeClass;
use kerf_engine::CloudError;
use kerf_model::fnv1;

use super::{Provider, unless};
use crate::calls::{
    AddRoleToInstanceProfile, AwsApi, AwsError, AwsResult, CreateInstanceProfile, DeleteInstanceProfile,
    GetInstanceProfile, InstanceProfile, ListInstanceProfiles, RemoveRoleFromInstanceProfile, all_pages,
};
use crate::error::{call_failed, cloud_error, is_denial};
use crate::names::{profiles_path, tag};
use crate::selectors::given;
use crate::tags;

const ABSENT: &[&str] = &["NoSuchEntity"];
const FAILED: &str = "InstanceProfileResolutionFailed";

fn failed(action: &'static str) -> impl Fn(AwsError) -> CloudError {
    move |error| call_failed(FAILED, action, &error)
}

pub(super) async fn list_under(api: &impl AwsApi, path: &str) -> AwsResult<Vec<InstanceProfile>> {
    let page = |marker| ListInstanceProfiles { path_prefix: Some(path.into()), max_items: None, marker };
    all_pages(|marker| api.list_instance_profiles(page(marker))).await
}

/// A role may be written with its path, which IAM does not take here.
fn role_name(class: &Ec2NodeClass) -> Option<&str> {
    given(&class.spec.role)?.rsplit('/').next()
}

impl<A: AwsApi> Provider<A> {
    /// The name of the profile that the class's instances get.
    ///
    /// A changed role gets a new profile, since running nodes still depend on the old one.
    pub(super) async fn ensure_profile(&self, class: &Ec2NodeClass) -> Result<String, CloudError> {
        if let Some(name) = given(&class.spec.instance_profile) {
            return Ok(name.into());
        }
        let role = role_name(class)
            .ok_or_else(|| cloud_error("InvalidField", "set spec.role or spec.instanceProfile"))?;
        let holds_role = |profile: &InstanceProfile| profile.role_names.iter().any(|held| held == role);
        let name = self.profile_name(class, role);
        if let Some(current) = given(&class.status.instance_profile).filter(|&current| current != name)
            && self.profile(current).await?.as_ref().is_some_and(holds_role)
        {
            return Ok(current.into());
        }

        match self.profile(&name).await? {
            Some(profile) if holds_role(&profile) => return Ok(name),
            Some(profile) => self.remove_roles(&profile).await?,
            None => {
                let request = CreateInstanceProfile {
                    instance_profile_name: name.clone(),
                    path: Some(self.profile_path(class)),
                    tags: tags::profile_tags(&self.settings.cluster_name, &self.settings.region, class),
                };
                let created = self.api.create_instance_profile(request).await;
                unless(&["EntityAlreadyExists"], created).map_err(failed("iam:CreateInstanceProfile"))?;
            }
        }
        // If this fails, or the process dies first, the next try finds the empty profile by its name.
        let request =
            AddRoleToInstanceProfile { instance_profile_name: name.clone(), role_name: role.into() };
        match self.api.add_role_to_instance_profile(request).await {
            Ok(()) => Ok(name),
            Err(error) if error.is("NoSuchEntity") => Err(cloud_error(
                FAILED,
                format!("IAM has no role {role:?}; create it, or correct spec.role ({error})"),
            )),
            Err(error) => Err(failed("iam:AddRoleToInstanceProfile (with iam:PassRole)")(error)),
        }
    }

    /// Of Karpenter's form, but not random, so that a retry cannot leave a second profile behind.
    fn profile_name(&self, class: &Ec2NodeClass, role: &str) -> String {
        format!(
            "{}_{}",
            self.settings.cluster_name,
            fnv1(format!("{}{role}", self.profile_path(class)).as_bytes())
        )
    }

    fn profile_path(&self, class: &Ec2NodeClass) -> String {
        format!("{}{}/", self.cluster_path(), class.uid())
    }

    pub(super) fn cluster_path(&self) -> String {
        profiles_path(&self.settings.region, &self.settings.cluster_name)
    }

    async fn profile(&self, name: &str) -> Result<Option<InstanceProfile>, CloudError> {
        let answer =
            self.api.get_instance_profile(GetInstanceProfile { instance_profile_name: name.into() }).await;
        unless(ABSENT, answer).map_err(failed("iam:GetInstanceProfile"))
    }

    /// Deletes every profile that kerf or Karpenter made for the class, and no other.
    pub(super) async fn delete_profiles(&self, class: &Ec2NodeClass) -> Result<(), CloudError> {
        if self.settings.isolated_vpc {
            return Ok(());
        }
        let path = self.profile_path(class);
        let mut profiles = match list_under(&self.api.unrecorded, &path).await {
            // Older policies lack this right, and users who bring their own profiles grant none on IAM.
            Err(error) if is_denial(&error) => Vec::new(),
            listed => listed.map_err(failed("iam:ListInstanceProfiles"))?,
        };
        profiles.retain(|profile| profile.path == path);

        if let Some(role) = role_name(class) {
            // Before 1.7, Karpenter named the profile after the class and gave it no path.
            let legacy = format!(
                "{}_{}",
                self.settings.cluster_name,
                fnv1(format!("{}{}", self.settings.region, class.name()).as_bytes())
            );
            let is_classes_own = |profile: &InstanceProfile| {
                let is_tagged = profile.tags.get(tag::NODE_CLASS).is_some_and(|name| name == class.name());
                profile.path == path || (profile.instance_profile_name == legacy && is_tagged)
            };
            for name in [self.profile_name(class, role), legacy.clone()]
                .into_iter()
                .chain(class.status.instance_profile.clone())
            {
                if profiles.iter().all(|known| known.instance_profile_name != name) {
                    profiles.extend(self.profile(&name).await?.filter(is_classes_own));
                }
            }
        }
        for profile in &profiles {
            self.delete_profile(profile).await?;
        }
        Ok(())
    }

    pub(super) async fn delete_profile(&self, profile: &InstanceProfile) -> Result<(), CloudError> {
        self.remove_roles(profile).await?;
        let request = DeleteInstanceProfile { instance_profile_name: profile.instance_profile_name.clone() };
        let deleted = unless(ABSENT, self.api.delete_instance_profile(request).await);
        deleted.map(drop).map_err(failed("iam:DeleteInstanceProfile"))
    }

    async fn remove_roles(&self, profile: &InstanceProfile) -> Result<(), CloudError> {
        for role_name in &profile.role_names {
            let request = RemoveRoleFromInstanceProfile {
                instance_profile_name: profile.instance_profile_name.clone(),
                role_name: role_name.clone(),
            };
            let answer = self.api.remove_role_from_instance_profile(request).await;
            unless(ABSENT, answer).map_err(failed("iam:RemoveRoleFromInstanceProfile"))?;
        }
        Ok(())
    }
}
