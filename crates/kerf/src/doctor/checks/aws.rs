//! The way to AWS: the region, the credentials, the cluster in EKS, and the account's role for spot.

use super::{change, some};
use crate::doctor::facts::{Facts, is_same_authority, is_same_url};
use crate::doctor::gap::{Gap, Seen};
use crate::doctor::region::is_well_formed;
use crate::doctor::report::{Check, Status};
use crate::doctor::settings::{Key, Source, decode_bundle};

pub fn region(facts: &Facts, check: &mut Check) -> Seen<String> {
    facts.settings.certain(Key::Region)?;
    let Some(region) = facts.settings.get(Key::Region) else {
        check.fail(
            "Neither the controller, the cluster nor your AWS configuration names a region",
            "name the cluster's region",
            [facts.shell.doctor(&["--region", "REGION"])],
        );
        return Ok(String::new());
    };
    let origin = facts.settings.origin(Key::Region);
    let fault = if is_well_formed(region) { "is not the cluster's" } else { "is no AWS region" };
    let (truth, right) = match &facts.aws.location {
        Some(location) if location.region == region => {
            return Ok(format!("{region}, going by {}", location.evidence));
        }
        Some(location) => (
            format!(" The cluster is in {}, going by {}.", location.region, location.evidence),
            &*location.region,
        ),
        None if !is_well_formed(region) => (String::new(), "REGION"),
        None => {
            facts.aws.eks.as_ref()?;
            return Err(Gap::blocked(format!("nothing shows whether the cluster is in {region}")));
        }
    };
    let (fix, commands) = change(facts, Key::Region, right, "controller.env as AWS_REGION");
    let message = format!(
        "The region {region:?}, from {origin}, {fault}.{truth} The controller can launch nothing, and Helm may show only a timeout"
    );
    check.fail(message, fix, commands);
    Ok(String::new())
}

pub fn credentials(facts: &Facts, check: &mut Check) -> Seen<String> {
    match &facts.aws.caller {
        Ok(caller) => return Ok(format!("you are {}", caller.arn)),
        // Other services answer, as in a VPC that has no endpoint for STS.
        Err(gap) if facts.aws.eks.is_ok() || facts.shell.region.is_none() => return Err(gap.clone()),
        Err(gap) => check.fail(
            format!("AWS cannot be used with your credentials: {}", gap.message),
            "sign in to the cluster's account, or choose a profile with AWS_PROFILE, until this answers",
            [facts.shell.aws(&["sts", "get-caller-identity"])],
        ),
    }
    Ok(String::new())
}

pub fn cluster(facts: &Facts, check: &mut Check) -> Seen<String> {
    let (settings, list) = (&facts.settings, facts.shell.aws(&["eks", "list-clusters"]));
    let name = settings.certain(Key::ClusterName)?;
    let is_configured = settings.source(Key::ClusterName).is_some_and(|source| source <= Source::Deployment);
    if let Some(deployment) = facts.deployment().filter(|it| it.is_kerf && !is_configured) {
        let name = facts.aws.true_name.as_deref().or(name).unwrap_or("NAME");
        let (fix, commands) = change(facts, Key::ClusterName, name, "settings.clusterName");
        check.fail(
            format!("Deployment {deployment} has no CLUSTER_NAME, and exits at start-up"),
            fix,
            commands,
        );
    }
    let name = settings.require(Key::ClusterName)?;
    if let Some(true_name) = &facts.aws.true_name {
        let (fix, commands) = change(facts, Key::ClusterName, true_name, "settings.clusterName");
        let origin = settings.origin(Key::ClusterName);
        check.fail(
            format!("The cluster's name is {name:?} in {origin}, but EKS knows this cluster as {true_name}"),
            fix,
            commands,
        );
        return Ok(String::new());
    }
    let Some(cluster) = facts.aws.eks.as_ref()? else {
        if facts.kube.is_outside_eks(settings)? {
            return check
                .skip("EKS has no such cluster, and the controller is given the API server's address");
        }
        let region = facts.shell.region.as_deref().unwrap_or("the region");
        let account = facts
            .aws
            .caller
            .as_ref()
            .map_or("your account".into(), |it| format!("the account {}", it.account));
        check.fail(
            format!("EKS has no cluster {name:?} in {region} of {account}"),
            "correct the name or the region, or use credentials of the cluster's account. Outside EKS, set settings.clusterEndpoint",
            [list],
        );
        return Ok(String::new());
    };
    let address = cluster.endpoint.as_deref().unwrap_or_default();
    if !facts.kube.is_this_cluster(cluster)? {
        check.fail(
            format!(
                "EKS's cluster {name} ({}) has neither the address nor the CA of the API server at {}",
                cluster.arn, facts.kube.server
            ),
            "use credentials of the cluster's account, correct the cluster's name, or point your kubeconfig at this cluster",
            [list, facts.shell.aws(&["eks", "update-kubeconfig", "--name", name])],
        );
        return Ok(String::new());
    }
    if let Some(theirs) =
        cluster.certificate_authority.as_deref().filter(|theirs| gives_other_authority(facts, theirs))
    {
        let (fix, commands) = change(facts, Key::ClusterCaBundle, theirs, "settings.clusterCABundle");
        let origin = settings.origin(Key::ClusterCaBundle);
        let message = format!(
            "New nodes are given the CA in {origin}, which is not EKS's. Unless it is a proxy's, they never join"
        );
        check.warn(message, format!("{fix}. That replaces every node as drifted"), commands);
    }
    if let Some(endpoint) =
        settings.certain(Key::ClusterEndpoint)?.filter(|endpoint| !is_same_url(endpoint, address))
    {
        let (fix, commands) = change(facts, Key::ClusterEndpoint, address, "settings.clusterEndpoint");
        let message = format!(
            "New nodes are sent to {endpoint}, but EKS has the API server at {address}. Unless that is a proxy, they never join"
        );
        check.warn(message, fix, commands);
    }
    Ok(cluster.arn.clone())
}

fn gives_other_authority(facts: &Facts, theirs: &str) -> bool {
    let is_configured =
        facts.settings.source(Key::ClusterCaBundle).is_some_and(|it| it <= Source::Deployment);
    let given = facts.settings.get(Key::ClusterCaBundle).filter(|it| is_configured && !it.is_empty());
    let both = given.and_then(decode_bundle).zip(decode_bundle(theirs));
    both.is_some_and(|(given, theirs)| !is_same_authority(&given, &theirs))
}

pub fn spot_role(facts: &Facts, check: &mut Check) -> Seen<String> {
    if facts.aws.has_spot_role == Ok(true) {
        return Ok("AWSServiceRoleForEC2Spot exists".into());
    }
    let fleet = facts.kube.fleet.as_ref()?;
    let pools = fleet.spot_pools();
    if pools.is_empty() && !fleet.pools.is_empty() {
        return check.skip("no NodePool allows spot");
    }
    facts.aws.has_spot_role.as_ref()?;
    let of = if pools.is_empty() { String::new() } else { format!(" of NodePool {}", some(&pools)) };
    check.find(
        Status::fail_if(!pools.is_empty()),
        format!("The account has no service-linked role for spot, so spot launches{of} fail"),
        "create it, once for the account",
        [facts.shell.aws(&["iam", "create-service-linked-role", "--aws-service-name", "spot.amazonaws.com"])],
    );
    Ok(String::new())
}
