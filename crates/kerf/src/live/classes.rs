//! Resolving EC2NodeClasses with the controller's own code, without making anything for them.

use std::sync::Arc;

use anyhow::Result;
use jiff::Timestamp;
use kerf_api::names::condition::VALIDATION_SUCCEEDED;
use kerf_api::{ConditionStatus, Ec2NodeClass, Object};
use kerf_aws::calls::AwsApi;
use kerf_aws::{MISSING_PERMISSION, Provider};
use kerf_engine::{CloudAnswer, CloudRequest, ResolvedClass, Sizes};
use kerf_sim::Still;

use super::read_only::{REFUSAL, ReadOnly};

/// Stands for what goes only into user data, instance profiles and tags, none of which is made.
const UNUSED: &str = "kerf-plan";

/// The cluster's name may be left out, unless its instances are to be listed. EKS is never asked, so
/// the Kubernetes version must be given.
pub async fn start_provider<A: AwsApi>(
    api: A,
    mut settings: kerf_aws::Settings,
    now: Timestamp,
) -> Result<Provider<ReadOnly<A>>> {
    if settings.cluster_name.is_empty() {
        settings.cluster_name = UNUSED.into();
    }
    let settings = kerf_aws::Settings {
        cluster_endpoint: Some(format!("https://{UNUSED}.invalid")),
        eks_control_plane: false,
        disable_dry_run: true,
        ..settings
    };
    Ok(Provider::start(ReadOnly(api), settings, now).await?)
}

/// Looks up a class's subnets, images and instance types. The hash and the instance profile in the
/// answer are not the class's own.
pub async fn resolve_class(
    provider: &Provider<ReadOnly<impl AwsApi>>,
    mut class: Ec2NodeClass,
    now: Timestamp,
) -> Result<ResolvedClass> {
    let sizes = Sizes::of(&class);
    // A named profile is taken on trust, where a role would have one made for it.
    (class.spec.role, class.spec.instance_profile) = (None, Some(UNUSED.into()));
    // Learned sizes are tied to the class's hash, which that has changed.
    if let Some(sizes) = sizes.annotation(&class) {
        class.metadata.annotations.get_or_insert_default().insert(Sizes::ANNOTATION.into(), sizes);
    }
    match provider.serve(CloudRequest::ResolveClass(Arc::new(class)), now).await? {
        CloudAnswer::Class(mut resolved) => {
            // The summary of missing rights is advice for the controller, and repeats the other errors.
            resolved
                .errors
                .retain(|error| error.reason != MISSING_PERMISSION && !error.message.contains(REFUSAL));
            Ok(*resolved)
        }
        other => anyhow::bail!("a class was answered with {other:?}"),
    }
}

/// Adds the instance types of each class that is ready.
pub async fn resolve_classes(
    provider: &Provider<ReadOnly<impl AwsApi>>,
    still: &mut Still,
    now: Timestamp,
) -> Result<()> {
    let classes = still.objects.iter().filter_map(|object| match object {
        Object::Ec2NodeClass(class) if class.deleted().is_none() => Some(class.clone()),
        _ => None,
    });
    for class in classes.collect::<Vec<_>>() {
        let mut resolved = resolve_class(provider, Ec2NodeClass::clone(&class), now).await?;
        // Validation takes a launch template, so the controller's verdict stands.
        let verdict = class
            .status
            .conditions
            .get(VALIDATION_SUCCEEDED)
            .filter(|it| it.status == ConditionStatus::False);
        let (status, message) = verdict.map_or((ConditionStatus::True, ""), |it| (it.status, &it.message));
        resolved.status.conditions.set(VALIDATION_SUCCEEDED, status, "", message, class.generation(), now);
        still.add_class(class.name(), resolved);
    }
    Ok(())
}
