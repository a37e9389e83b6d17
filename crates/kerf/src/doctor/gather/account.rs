//! What AWS has, read with the credentials of whoever runs the doctor.

use futures::future::try_join_all;
use jiff::Timestamp;
use kerf_aws::calls::{AwsApi, GetQueueUrl, PodIdentityAssociation, QUEUE_NOT_FOUND, Role};
use kerf_aws_client::SdkClient;

use super::eks::{self, Site};
use super::{all_pages, classes, optional, rights, seen};
use crate::doctor::facts::{Aws, Kube, Queue, Scope, role_name};
use crate::doctor::gap::{Gap, Seen};
use crate::doctor::needs::is_queue_name;
use crate::doctor::settings::{Key, Settings};

/// Also returns the region that was asked.
pub async fn read(kube: &Kube, settings: &mut Settings, now: Timestamp) -> (Aws, Option<String>) {
    let Site { sdk, location, cluster: eks, true_name } = match eks::find(kube, settings).await {
        Ok(site) => site,
        Err(gap) => return (Aws::unknown(gap), None),
    };
    let region = Some(sdk.region().to_owned());
    let caller = sdk.get_caller_identity().await.map_err(|error| Gap::failed(error.to_string()));
    if let Some(gap) = eks::mismatch(kube, settings, &eks) {
        return (Aws { location, caller, eks, ..Aws::unknown(gap) }, region);
    }
    let arn = eks.iter().flatten().map(|cluster| &cluster.arn).chain(caller.iter().map(|it| &it.arn)).next();
    let Some(["arn", partition, _, _, account, ..]) =
        arn.and_then(|arn| <[&str; 6]>::try_from(Vec::from_iter(arn.splitn(6, ':'))).ok())
    else {
        return (
            Aws {
                location,
                caller,
                ..Aws::unknown(Gap::blocked("AWS cannot be used with your credentials"))
            },
            region,
        );
    };
    let scope = settings.require(Key::ClusterName).map(|cluster| Scope {
        partition: partition.into(),
        account: account.into(),
        region: sdk.region().into(),
        // What is named after the cluster is looked for under its true name, since the setting will be corrected.
        cluster: true_name.as_deref().unwrap_or(cluster).into(),
    });

    let association = match (&scope, &eks) {
        (Ok(_), Ok(None)) => Ok(None),
        (Ok(scope), _) => association(&sdk, scope, settings).await,
        (Err(gap), _) => Err(gap.clone()),
    };
    let controller_role = controller_role(&sdk, kube, &scope, &association, settings).await;
    let usual_queue = match &scope {
        Ok(scope) => queue_url(&sdk, &scope.cluster).await.ok().flatten().map(|_| scope.cluster.as_str()),
        Err(_) => None,
    };
    if kube.deployments.as_ref().is_ok_and(Vec::is_empty) {
        settings.discover(Key::InterruptionQueue, usual_queue, "SQS, by the cluster's name");
    }
    let has_usual_queue = usual_queue.is_some();
    if let (Ok(scope), Ok(fleet)) = (&scope, &kube.fleet)
        && fleet.classes.is_empty()
    {
        settings.assume(Key::NodeRole, &format!("KarpenterNodeRole-{}", scope.cluster));
    }

    let settings = &*settings;
    let (queue, spot_role, (classes, forecast)) = futures::join!(
        queue(&sdk, &scope, settings),
        role(&sdk, "AWSServiceRoleForEC2Spot"),
        Box::pin(classes::read(&sdk, kube, &scope, settings, now)),
    );
    let mut aws = Aws {
        location,
        caller,
        scope,
        eks,
        true_name,
        association,
        controller_role,
        rights: Ok(Vec::new()),
        queue,
        has_usual_queue,
        has_spot_role: spot_role.map(|role| role.is_some()),
        classes,
        forecast,
    };
    aws.rights = Box::pin(rights::read(&sdk, kube, &aws, settings)).await;
    (aws, region)
}

pub async fn role(sdk: &SdkClient, name: &str) -> Seen<Option<Role>> {
    optional("iam:GetRole", "NoSuchEntity", sdk.get_role(name).await)
}

async fn association(
    sdk: &SdkClient,
    scope: &Scope,
    settings: &Settings,
) -> Seen<Option<PodIdentityAssociation>> {
    let account = (settings.text(Key::Namespace), settings.text(Key::ServiceAccount));
    let page = async |token| sdk.list_pod_identity_associations(&scope.cluster, account, token).await;
    let Some(id) = all_pages("eks:ListPodIdentityAssociations", page).await?.pop() else { return Ok(None) };
    let found = sdk.describe_pod_identity_association(&scope.cluster, &id).await;
    seen("eks:DescribePodIdentityAssociation", found).map(Some)
}

async fn controller_role(
    sdk: &SdkClient,
    kube: &Kube,
    scope: &Seen<Scope>,
    association: &Seen<Option<PodIdentityAssociation>>,
    settings: &mut Settings,
) -> Seen<Option<Role>> {
    // In this order, since EKS's webhook ignores the annotation of an account that has an association.
    let associated =
        association.iter().flatten().map(|it| it.target_role_arn.as_ref().unwrap_or(&it.role_arn)).next();
    settings.discover(Key::ControllerRole, associated.map(String::as_str), "the Pod Identity association");
    settings.discover(
        Key::ControllerRole,
        kube.irsa_role().unwrap_or_default(),
        "the service account's annotation",
    );
    if let Some(given) = settings.get(Key::ControllerRole) {
        if let (Some(account), Ok(scope)) = (given.split(':').nth(4), scope)
            && account != scope.account
        {
            return Err(Gap::blocked(format!(
                "the role {given} is not in the cluster's account, {}",
                scope.account
            )));
        }
        return role(sdk, role_name(given)).await;
    }
    let cluster = &scope.as_ref()?.cluster;
    for name in [format!("{cluster}-karpenter"), format!("KarpenterControllerRole-{cluster}")] {
        if let Some(role) = role(sdk, &name).await? {
            settings.discover(Key::ControllerRole, Some(&role.arn), "IAM, by its usual name");
            return Ok(Some(role));
        }
    }
    Ok(None)
}

async fn queue_url(sdk: &SdkClient, name: &str) -> Seen<Option<String>> {
    optional(
        "sqs:GetQueueUrl",
        QUEUE_NOT_FOUND,
        sdk.get_queue_url(GetQueueUrl { queue_name: name.into() }).await,
    )
}

async fn queue(sdk: &SdkClient, scope: &Seen<Scope>, settings: &Settings) -> Seen<Option<Queue>> {
    let Some(name) = settings.get(Key::InterruptionQueue).filter(|name| is_queue_name(name)) else {
        return Ok(None);
    };
    let Some(url) = queue_url(sdk, name).await? else { return Ok(None) };
    let attributes = seen("sqs:GetQueueAttributes", sdk.get_queue_attributes(&url).await);
    let rules = async {
        let arn = match &attributes {
            Ok(attributes) => attributes.queue_arn.clone(),
            Err(_) => scope.as_ref()?.arn("sqs", name),
        };
        let page = async |token| sdk.list_rule_names_by_target(&arn, token).await;
        let names = all_pages("events:ListRuleNamesByTarget", page).await?;
        seen("events:DescribeRule", try_join_all(names.iter().map(|name| sdk.describe_rule(name))).await)
    };
    let rules = rules.await;
    Ok(Some(Queue { url, attributes, rules }))
}
