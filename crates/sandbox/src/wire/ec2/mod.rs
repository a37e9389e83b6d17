//! EC2's query protocol.

mod answers;
mod requests;

use jiff::Timestamp;
use kerf_aws::calls::{AwsError, AwsResult, Page};
use kerf_fake_aws::Account;
use serde_json::{Value, json};

use super::query::Params;

pub const NAMESPACE: &str = "http://ec2.amazonaws.com/doc/2016-11-15/";

type Handler = fn(&mut Account, &Params, Timestamp) -> AwsResult<Value>;

pub fn handler(action: &str) -> Option<Handler> {
    Some(match action {
        "DescribeInstanceTypes" => |account, params, now| {
            let types = account.describe_instance_types(&requests::instance_types(params)?, now)?;
            Ok(page("instanceTypeSet", &types, answers::instance_type))
        },
        "DescribeInstanceTypeOfferings" => |account, params, now| {
            let offerings = account
                .describe_instance_type_offerings(&requests::offerings(unless_dry_run(params)?)?, now)?;
            Ok(page("instanceTypeOfferingSet", &offerings, answers::offering))
        },
        "DescribeSpotPriceHistory" => |account, params, now| {
            let prices =
                account.describe_spot_price_history(&requests::spot_prices(unless_dry_run(params)?)?, now)?;
            Ok(page("spotPriceHistorySet", &prices, answers::spot_price))
        },
        "DescribeSubnets" => |account, params, now| {
            let subnets = account.describe_subnets(&requests::subnets(unless_dry_run(params)?)?, now)?;
            Ok(page("subnetSet", &subnets, answers::subnet))
        },
        "DescribeSecurityGroups" => |account, params, now| {
            let groups = account
                .describe_security_groups(&requests::security_groups(unless_dry_run(params)?)?, now)?;
            Ok(page("securityGroupInfo", &groups, answers::security_group))
        },
        "DescribeImages" => |account, params, now| {
            let images = account.describe_images(&requests::images(unless_dry_run(params)?)?, now)?;
            Ok(page("imagesSet", &images, answers::image))
        },
        "CreateLaunchTemplate" => |account, params, now| {
            let template = account.create_launch_template(&requests::create_template(params)?, now)?;
            Ok(json!({"launchTemplate": answers::template(&template)}))
        },
        "DescribeLaunchTemplates" => |account, params, now| {
            let templates =
                account.describe_launch_templates(&requests::templates(unless_dry_run(params)?)?, now)?;
            Ok(page("launchTemplates", &templates, answers::template))
        },
        "DeleteLaunchTemplate" => |account, params, now| {
            let template =
                account.delete_launch_template(&requests::delete_template(unless_dry_run(params)?), now)?;
            Ok(json!({"launchTemplate": answers::template(&template)}))
        },
        "CreateFleet" => {
            |account, params, now| Ok(answers::fleet(&account.create_fleet(&requests::fleet(params)?, now)?))
        }
        "RunInstances" => |account, params, now| {
            account.run_instances(&requests::run_instances(params)?, now).map(|()| json!({}))
        },
        "DescribeInstances" => |account, params, now| {
            let instances =
                account.describe_instances(&requests::instances(unless_dry_run(params)?)?, now)?;
            Ok(page("reservationSet", &instances, answers::reservation))
        },
        "DescribeInstanceStatus" => |account, params, now| {
            let instances =
                account.describe_instance_status(&requests::instances(unless_dry_run(params)?)?, now)?;
            Ok(page("instanceStatusSet", &instances, answers::instance_status))
        },
        "TerminateInstances" => |account, params, now| {
            let changes = account.terminate_instances(&requests::terminate(unless_dry_run(params)?), now)?;
            Ok(json!({"instancesSet": answers::list(&changes, answers::state_change)}))
        },
        "CreateTags" => |account, params, now| {
            account
                .create_tags(&requests::create_tags(unless_dry_run(params)?)?, now)
                .map(|()| json!({"return": true}))
        },
        "DescribeCapacityReservations" => |_, params, _| {
            none_exist(
                &unless_dry_run(params)?.texts("CapacityReservationId"),
                "InvalidCapacityReservationId.NotFound",
            )?;
            Ok(json!({"capacityReservationSet": []}))
        },
        "DescribePlacementGroups" => |_, params, _| {
            none_exist(
                &[unless_dry_run(params)?.texts("GroupId"), params.texts("GroupName")].concat(),
                "InvalidPlacementGroup.Unknown",
            )?;
            Ok(json!({"placementGroupSet": []}))
        },
        _ => return None,
    })
}

/// Ends a dry run of a call for which the account has none of its own, before it can take effect.
fn unless_dry_run(params: &Params) -> AwsResult<&Params> {
    if params.flag("DryRun")? == Some(true) {
        return Err(AwsError::service(
            412,
            "DryRunOperation",
            "Request would have succeeded, but DryRun flag is set.",
        ));
    }
    Ok(params)
}

fn none_exist(asked_for: &[String], code: &str) -> AwsResult<()> {
    asked_for
        .first()
        .map_or(Ok(()), |name| Err(AwsError::service(400, code, format!("'{name}' does not exist"))))
}

fn page<T>(name: &str, page: &Page<T>, item: fn(&T) -> Value) -> Value {
    let mut answer = json!({"nextToken": page.next_token});
    answer[name] = answers::list(&page.items, item);
    answer
}
