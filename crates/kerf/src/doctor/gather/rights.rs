//! What the controller's role may do: from IAM's simulator, or by trying if the caller is that role.

use futures::{StreamExt, stream};
use kerf_aws::calls::*;
use kerf_aws::names::tag;
use kerf_aws_client::SdkClient;

use super::seen;
use crate::doctor::facts::{Aws, Class, Kube, NodeRole, Scope, role_name};
use crate::doctor::gap::{Gap, Reason, Seen};
use crate::doctor::needs::{self, Need, PASS_ROLE};
use crate::doctor::settings::{Key, Settings};

/// IAM throttles its simulator early.
const AT_ONCE: usize = 3;
const FEW: Option<i32> = Some(5);

pub async fn read(
    sdk: &SdkClient,
    kube: &Kube,
    aws: &Aws,
    settings: &Settings,
) -> Seen<Vec<(Need, Seen<Evaluation>)>> {
    let (scope, classes) = (aws.scope.as_ref()?, aws.classes.as_ref()?);
    let given = settings.require(Key::ControllerRole)?;
    let arn = match &aws.controller_role {
        Ok(Some(role)) => role.arn.clone(),
        Ok(None) => return Err(Gap::blocked(format!("IAM has no role {}", role_name(given)))),
        Err(gap) if gap.reason == Reason::Blocked => return Err(gap.clone()),
        Err(_) if given.starts_with("arn:") => given.into(),
        Err(_) => scope.arn("iam", &format!("role/{given}")),
    };
    let needs = needs::all(scope, settings, kube.fleet.as_ref()?, classes);
    let simulate = async |need: &Need| {
        seen("iam:SimulatePrincipalPolicy", sdk.simulate_principal_policy(&arn, &need.question).await)
    };
    let Some(first) = needs.first() else { return Ok(Vec::new()) };
    let answers: Vec<_> = match simulate(first).await {
        Ok(_) => stream::iter(&needs).map(simulate).buffered(AT_ONCE).collect().await,
        Err(gap) if aws.caller.as_ref().is_ok_and(|caller| is_session_of(caller, &arn)) => {
            let attempt = async |need: &Need| {
                Box::pin(attempt(sdk, scope, classes, &need.question)).await.ok_or_else(|| gap.clone())
            };
            stream::iter(&needs).map(attempt).buffered(AT_ONCE).collect().await
        }
        Err(gap) => return Err(gap),
    };
    Ok(needs.into_iter().zip(answers).collect())
}

fn is_session_of(caller: &CallerIdentity, role_arn: &str) -> bool {
    role_arn.split(':').nth(4) == Some(&caller.account)
        && caller.arn.contains(&format!(":assumed-role/{}/", role_name(role_arn)))
}

/// Makes the call if it only reads, or a dry run of it. Absent where neither can be made, or tells nothing.
async fn attempt(
    sdk: &SdkClient,
    scope: &Scope,
    classes: &[Class],
    question: &Simulation,
) -> Option<Evaluation> {
    macro_rules! few {
        ($method:ident, $request:ident $(, $field:ident: $value:expr)*) => {
            sdk.$method($request { max_results: FEW, $($field: $value,)* ..Default::default() }).await.map(drop)
        };
    }
    let answer = match question.action.as_str() {
        "ec2:DescribeInstanceTypes" => few!(describe_instance_types, DescribeInstanceTypes),
        "ec2:DescribeInstanceTypeOfferings" => {
            few!(describe_instance_type_offerings, DescribeInstanceTypeOfferings)
        }
        "ec2:DescribeSpotPriceHistory" => few!(describe_spot_price_history, DescribeSpotPriceHistory),
        "ec2:DescribeSubnets" => few!(describe_subnets, DescribeSubnets),
        "ec2:DescribeSecurityGroups" => few!(describe_security_groups, DescribeSecurityGroups),
        "ec2:DescribeImages" => few!(describe_images, DescribeImages, owners: vec!["self".into()]),
        "ec2:DescribeLaunchTemplates" => few!(describe_launch_templates, DescribeLaunchTemplates),
        "ec2:DescribeInstances" => few!(describe_instances, DescribeInstances),
        "ec2:DescribeInstanceStatus" => few!(describe_instance_status, DescribeInstanceStatus),
        "ec2:DescribeCapacityReservations" => {
            few!(describe_capacity_reservations, DescribeCapacityReservations)
        }
        "ec2:DescribePlacementGroups" => sdk.describe_placement_groups(Default::default()).await.map(drop),
        "pricing:GetProducts" => few!(get_products, GetProducts, service_code: "AmazonEC2".into()),
        "eks:DescribeCluster" => {
            sdk.describe_cluster(DescribeCluster { name: scope.cluster.clone() }).await.map(drop)
        }
        "iam:ListInstanceProfiles" => {
            let path_prefix = question.resource.split_once(":instance-profile").map(|(_, path)| path.into());
            sdk.list_instance_profiles(ListInstanceProfiles { path_prefix, max_items: FEW, marker: None })
                .await
                .map(drop)
        }
        "ec2:CreateLaunchTemplate" => {
            let tags = (question.context.iter()).filter_map(|(key, values)| {
                Some((key.strip_prefix("aws:RequestTag/")?.into(), values.first()?.clone()))
            });
            let request = CreateLaunchTemplate {
                launch_template_name: "kerf-doctor".into(),
                launch_template_data: LaunchTemplateData {
                    image_id: any_image(classes),
                    ..Default::default()
                },
                tag_specifications: vec![TagSpecification {
                    resource_type: "launch-template".into(),
                    tags: tags.collect(),
                }],
                dry_run: true,
                ..Default::default()
            };
            sdk.create_launch_template(request).await.map(drop)
        }
        PASS_ROLE => {
            let has_role = |class: &&Class| matches!(&class.role, Ok(NodeRole::Found { arn, .. }) if *arn == question.resource);
            let answer = launch_dry(sdk, scope, classes.iter().find(has_role)?).await?;
            // A launch takes many rights, and only the message tells which one it lacked.
            if answer
                .as_ref()
                .is_err_and(|error| !error.is("DryRunOperation") && !error.to_string().contains(PASS_ROLE))
            {
                return None;
            }
            answer
        }
        _ => return None,
    };
    let decision = match answer {
        Err(error) if error.code().is_some_and(kerf_aws::calls::is_denial_code) => {
            if error.to_string().contains("explicit deny") { "explicitDeny" } else { "implicitDeny" }
        }
        Err(error) if !error.is("DryRunOperation") => return None,
        _ => "allowed",
    };
    Some(Evaluation { decision: decision.into(), ..Default::default() })
}

fn any_image(classes: &[Class]) -> Option<String> {
    classes.iter().find_map(|class| Some(class.status.as_ref().ok()?.amis.first()?.id.clone()))
}

/// A dry run must name a launch template, so this takes one that the controller has made for the class.
async fn launch_dry(sdk: &SdkClient, scope: &Scope, class: &Class) -> Option<AwsResult<()>> {
    let owners = [(tag::CLUSTER_NAME, scope.cluster.as_str()), (tag::NODE_CLASS, class.object.name())];
    let filters = owners.map(|(key, value)| Filter::new(format!("tag:{key}"), [value])).into();
    let template = sdk
        .describe_launch_templates(DescribeLaunchTemplates { filters, ..Default::default() })
        .await
        .ok()?
        .items
        .pop()?;
    let tags = kerf_aws::launch_tags(&scope.cluster, &class.object, "");
    let tagging =
        |kind: &str| TagSpecification { resource_type: kind.into(), tags: needs::tags_on(kind, &tags) };
    let request = RunInstances {
        launch_template: LaunchTemplateSpecification {
            launch_template_id: Some(template.launch_template_id),
            ..Default::default()
        },
        instance_type: Some("m5.large".into()),
        min_count: 1,
        max_count: 1,
        network_interfaces: vec![NetworkInterface {
            device_index: Some(0),
            subnet_id: Some(class.subnets.as_ref().ok()?.first()?.subnet_id.clone()),
            ..Default::default()
        }],
        tag_specifications: ["instance", "volume", "network-interface"].map(tagging).into(),
        dry_run: true,
    };
    Some(sdk.run_instances(request).await)
}
