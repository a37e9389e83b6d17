//! AWS's failures in the words that users and conditions need.

use kerf_engine::CloudError;

use crate::calls::{AwsError, is_denial_code};

pub(crate) const SPOT_ROLE_MISSING: &str = "SpotSLRCreationFailed";
pub(crate) const PROFILE_MISSING: &str = "InstanceProfileNameInvalid";
pub(crate) const SPOT_ROLE_ADVICE: &str = "create the account's role for spot with `aws iam create-service-linked-role --aws-service-name spot.amazonaws.com`";

/// The reason of the one error that sums up all the rights that AWS has denied.
pub const MISSING_PERMISSION: &str = "MissingPermission";

pub(crate) fn cloud_error(reason: &str, message: impl Into<String>) -> CloudError {
    CloudError { reason: reason.into(), message: message.into() }
}

/// `action` is the call as an IAM policy names it, such as `ec2:DescribeSubnets`.
pub(crate) fn call_failed(reason: &str, action: &str, error: &AwsError) -> CloudError {
    let advice = match error.code() {
        None => "; check kerf's credentials and its route to the service's endpoint".to_owned(),
        Some(_) if is_denial(error) => format!("; check that the IAM policy of kerf's role allows {action}"),
        Some("AuthFailure" | "InvalidClientTokenId" | "UnrecognizedClientException" | "ExpiredToken") => {
            "; check kerf's credentials".to_owned()
        }
        Some(_) => String::new(),
    };
    cloud_error(reason, format!("{action} failed: {}{advice}", error.to_string().trim_end_matches('.')))
}

pub(crate) fn is_denial(error: &AwsError) -> bool {
    error.code().is_some_and(is_denial_code)
}

/// Whether AWS turned this very request down without acting on it. A server error may strike
/// after the work is done.
pub(crate) fn is_refusal(error: &AwsError) -> bool {
    match error {
        AwsError::Service { status: 400..500, code, .. } => !code.starts_with("RequestTimeout"),
        // EC2 throttles with status 503.
        AwsError::Service { code, .. } => code == "RequestLimitExceeded",
        AwsError::NoAnswer(_) => false,
    }
}

/// The reason that Karpenter puts on the condition `Launched` for an error with this text.
pub fn launch_reason(text: &str) -> &'static str {
    const REASONS: [(&[&str], &str); 19] = [
        (&["AuthFailure.ServiceLinkedRoleCreationNotPermitted"], SPOT_ROLE_MISSING),
        (&["Not authorized for images"], "AMIAuthorizationFailure"),
        (&["UnauthorizedOperation"], "Unauthorized"),
        (&["AccessDenied"], "Unauthorized"),
        (&["AuthFailure"], "Unauthorized"),
        (&["InvalidParameter", "belong to different networks"], "SecurityGroupSubnetVPCMismatch"),
        (&["iamInstanceProfile.name is invalid"], PROFILE_MISSING),
        (&["InvalidLaunchTemplateId.NotFound"], "LaunchTemplateNotFound"),
        (&["User data is limited to"], "UserDataSizeLimitExceeded"),
        (&["InvalidAMIID.Malformed"], "InvalidAMIID"),
        (&["InvalidAMIID.NotFound"], "AMINotFound"),
        (&["RequestLimitExceeded"], "RequestLimitExceeded"),
        (&["InternalError"], "InternalError"),
        (&["not eligible for Free Tier"], "FreeTierIneligible"),
        (&["MaxFleetCountExceeded"], "FleetQuotaExceeded"),
        (&["PendingVerification"], "AccountPendingVerification"),
        (&["MaxSpotInstanceCountExceeded"], "SpotQuotaExceeded"),
        (&["VcpuLimitExceeded"], "VCPULimitExceeded"),
        (&["InsufficientFreeAddressesInSubnet"], "InsufficientFreeAddressesInSubnet"),
    ];
    let known = REASONS.iter().find(|(signs, _)| signs.iter().all(|sign| text.contains(sign)));
    known.map_or("LaunchFailed", |(_, reason)| reason)
}

/// What the user can do about a launch that failed for this reason.
pub(crate) fn launch_advice(reason: &str) -> Option<&'static str> {
    Some(match reason {
        SPOT_ROLE_MISSING => SPOT_ROLE_ADVICE,
        "Unauthorized" => "check that the IAM policy of kerf's role allows ec2:RunInstances and iam:PassRole",
        "AMIAuthorizationFailure" => "have the image's owner share it with this account",
        "SecurityGroupSubnetVPCMismatch" => "select subnets and security groups of one VPC",
        PROFILE_MISSING => "check that the class's instance profile exists",
        "FleetQuotaExceeded" | "SpotQuotaExceeded" | "VCPULimitExceeded" => "raise the account's EC2 quota",
        _ => return None,
    })
}

pub(crate) fn launch_call_failed(action: &str, error: &AwsError) -> CloudError {
    call_failed(launch_reason(&error.to_string()), action, error)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_more_particular_reason_wins() {
        let cases = [
            ("AuthFailure.ServiceLinkedRoleCreationNotPermitted: no", SPOT_ROLE_MISSING),
            ("AuthFailure: Not authorized for images: [ami-1]", "AMIAuthorizationFailure"),
            ("AuthFailure: no; VcpuLimitExceeded: no", "Unauthorized"),
            (
                "InvalidParameter: sg-1 and subnet-1 belong to different networks.",
                "SecurityGroupSubnetVPCMismatch",
            ),
            (
                "InvalidParameterValue: Value (x) for parameter iamInstanceProfile.name is invalid.",
                "InstanceProfileNameInvalid",
            ),
            ("InvalidParameterValue: no", "LaunchFailed"),
        ];
        for (text, reason) in cases {
            assert_eq!(launch_reason(text), reason, "{text}");
        }
    }
}
