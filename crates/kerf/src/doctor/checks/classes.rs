//! What the EC2NodeClasses select, and whether the pools and classes themselves are usable.

use std::collections::{BTreeMap, BTreeSet};

use kerf_api::names::condition::{
    AMIS_READY, PLACEMENT_GROUP_READY, SECURITY_GROUPS_READY, SUBNETS_READY, VALIDATION_SUCCEEDED,
};
use kerf_api::{Condition, ConditionStatus, StringMap};
use kerf_sim::text::counted;
use serde_json::json;

use super::some;
use crate::doctor::facts::{Class, Facts};
use crate::doctor::gap::{Gap, Seen};
use crate::doctor::report::{Check, Status};
use crate::doctor::settings::Key;
use crate::live::json::Json;

/// What the VPC CNI takes for an m5.large that is full of pods.
const ADDRESSES_OF_A_NODE: i32 = 30;

/// The condition, if the lookup behind it was answered and found nothing.
fn unmet<'a>(class: &'a Class, type_: &str, check: &mut Check) -> Option<&'a Condition> {
    let condition = check.seen(&class.status)?.conditions.get(type_)?;
    if condition.status == ConditionStatus::Unknown {
        check.lack(&Gap::of_provider(&condition.message));
    }
    (condition.status == ConditionStatus::False).then_some(condition)
}

fn edit(facts: &Facts, class: &Class) -> String {
    facts.shell.kubectl(&["edit", "ec2nodeclass", class.object.name()])
}

pub fn discovery(facts: &Facts, check: &mut Check) -> Seen<String> {
    let cluster = facts.aws.eks.as_ref().ok().and_then(Option::as_ref);
    let (mut subnets, mut groups) = (BTreeSet::new(), BTreeSet::new());
    for class in facts.aws.classes.as_ref()? {
        let (spec, title) = (&class.object.spec, class.title());
        let mut report = |type_, noun: &str, terms: Vec<&StringMap>, mut usual: Vec<&str>| {
            if unmet(class, type_, check).is_none() {
                return;
            }
            let is_plain = |tags: &&StringMap| {
                !tags.is_empty() && tags.values().all(|value| !value.contains(['*', '?']))
            };
            let Some(tags) = terms.into_iter().find(is_plain) else {
                let message = format!("No {noun} in this account and region matches the selector of {title}");
                return check.fail(message, "correct the selector", [edit(facts, class)]);
            };
            let wanted = some(tags.iter().map(|(key, value)| format!("{key}={value}")));
            let list =
                json!(Vec::from_iter(tags.iter().map(|(key, value)| json!({"Key": key, "Value": value}))))
                    .to_string();
            let which = if usual.is_empty() { "" } else { ". The command takes those of the control plane" };
            usual.extend(usual.is_empty().then_some("ID"));
            check.find(
                Status::fail_if(!class.is_assumed),
                format!("No {noun} has the tag {wanted}, by which {title} selects, so it can launch no node"),
                format!("correct the selector, or tag each {noun} that nodes are to use{which}"),
                [facts
                    .shell
                    .aws(&[&["ec2", "create-tags", "--resources"], &usual[..], &["--tags", &list]].concat())],
            );
        };
        let terms = spec.subnet_selector_terms.iter().map(|term| &term.tags).collect();
        report(
            SUBNETS_READY,
            "subnet",
            terms,
            cluster.iter().flat_map(|it| &it.subnet_ids).map(String::as_str).collect(),
        );
        let terms = spec.security_group_selector_terms.iter().map(|term| &term.tags).collect();
        report(
            SECURITY_GROUPS_READY,
            "security group",
            terms,
            cluster.iter().filter_map(|it| it.security_group_id.as_deref()).collect(),
        );
        if unmet(class, PLACEMENT_GROUP_READY, check).is_some() {
            let message = format!("The placement group of {title} does not exist, or is not available");
            check.fail(message, "create it, or correct spec.placementGroupSelector", [edit(facts, class)]);
        }

        let own_subnets =
            check.seen(&class.subnets).into_iter().flatten().map(|it| (&it.vpc_id, &it.subnet_id));
        let own_groups =
            check.seen(&class.security_groups).into_iter().flatten().map(|it| (&it.vpc_id, &it.group_id));
        let by_vpc: BTreeMap<_, _> = own_subnets.clone().chain(own_groups.clone()).collect();
        if by_vpc.len() > 1 {
            let examples = some(by_vpc.iter().map(|(vpc, id)| format!("{id} in {vpc}")));
            check.warn(
                format!("{title} selects from several VPCs: {examples}. EC2 refuses such a launch, unless the group is associated with both"),
                "narrow the selectors to the cluster's VPC",
                [edit(facts, class)],
            );
        }
        subnets.extend(own_subnets);
        groups.extend(own_groups);
    }
    Ok(format!(
        "{} and {} are selected",
        counted(subnets.len(), "subnet"),
        counted(groups.len(), "security group")
    ))
}

pub fn addresses(facts: &Facts, check: &mut Check) -> Seen<String> {
    let is_ipv6 = facts
        .kube
        .dns_service
        .iter()
        .flatten()
        .any(|service| service["spec"]["clusterIP"].text().contains(':'));
    // With either, pods take their addresses from elsewhere.
    let reserved = facts.settings.certain(Key::ReservedEnis);
    let doubt = reserved.as_ref().err().filter(|_| !is_ipv6);
    let reserves = |count: &str| count.parse::<u32>().is_ok_and(|count| count > 0);
    let is_frugal = is_ipv6 || doubt.is_some() || reserved.iter().flatten().any(|count| reserves(count));
    let needed = if is_frugal { 1 } else { ADDRESSES_OF_A_NODE };
    let mut least = None::<i32>;
    for class in facts.aws.classes.as_ref()? {
        unmet(class, SUBNETS_READY, check);
        // A launch takes the roomiest subnet of its zone.
        let mut zones = BTreeMap::new();
        for subnet in check.seen(&class.subnets).into_iter().flatten() {
            let best = zones.entry(&subnet.availability_zone).or_insert(subnet);
            if best.available_ip_address_count < subnet.available_ip_address_count {
                *best = subnet;
            }
        }
        least = zones.values().map(|subnet| subnet.available_ip_address_count).chain(least).min();
        let full = Vec::from_iter(zones.values().filter(|subnet| subnet.available_ip_address_count < needed));
        let Some(first) = full.first() else { continue };
        let counts = full.iter().map(|it| {
            format!("{} in {} has {}", it.subnet_id, it.availability_zone, it.available_ip_address_count)
        });
        let words = [
            "ec2",
            "create-subnet",
            "--vpc-id",
            &first.vpc_id,
            "--availability-zone",
            &first.availability_zone,
            "--cidr-block",
            "CIDR",
        ];
        check.find(
            Status::fail_if(full.len() == zones.len()),
            format!(
                "Subnets of {} are running out of free addresses, of which a small node and its pods take {needed}: {}",
                class.title(),
                some(counts)
            ),
            "add a subnet in each such zone, with the same routes and tags",
            [facts.shell.aws(&words)],
        );
    }
    if let Some(gap) = doubt.filter(|_| least.is_some_and(|least| least < ADDRESSES_OF_A_NODE)) {
        check.lack(gap);
    }
    match least {
        Some(least) => Ok(format!("each zone has a subnet with at least {least} free")),
        None => check.skip("no subnet is selected"),
    }
}

pub fn images(facts: &Facts, check: &mut Check) -> Seen<String> {
    let mut ids = BTreeSet::new();
    for class in facts.aws.classes.as_ref()? {
        let title = class.title();
        let latest = |family: &str| {
            let patch = json!({"spec": {"amiSelectorTerms": [{"alias": format!("{family}@latest")}]}});
            facts.shell.kubectl(&[
                "patch",
                "ec2nodeclass",
                class.object.name(),
                "--type=merge",
                "-p",
                &patch.to_string(),
            ])
        };
        if let Some(condition) = unmet(class, AMIS_READY, check) {
            let message = format!("No AMI can be found for {title}: {}", condition.message);
            // User data is written for one family, so a change of family is not for pasting.
            let alias = class.object.alias().filter(|_| condition.reason != "UnsupportedAlias");
            let command = match class.is_assumed {
                true => facts.shell.aws(&[
                    "ssm",
                    "get-parameters-by-path",
                    "--path",
                    "/aws/service/eks/optimized-ami",
                    "--recursive",
                    "--max-items",
                    "5",
                ]),
                false => {
                    alias.and_then(|it| it.family.alias_name()).map_or_else(|| edit(facts, class), latest)
                }
            };
            let fix = "select a release that exists for this Kubernetes version and region. The class's nodes then drift to it";
            check.find(Status::fail_if(!class.is_assumed), message, fix, [command]);
        }
        let amis = class.status.iter().flat_map(|status| &status.amis);
        let deprecated: BTreeSet<_> = amis.clone().filter(|ami| ami.deprecated).map(|ami| &ami.id).collect();
        if !deprecated.is_empty() {
            let message = format!("{title} launches deprecated AMIs: {}", some(deprecated));
            check.warn(
                message,
                "select newer ones. The class's nodes then drift to them",
                [edit(facts, class)],
            );
        }
        ids.extend(amis.map(|ami| &ami.id));
    }
    Ok(format!("{} found", counted(ids.len(), "AMI")))
}

pub fn configuration(facts: &Facts, check: &mut Check) -> Seen<String> {
    let fleet = facts.kube.fleet.as_ref()?;
    let edit_object = |kind: &str, name: &str| [facts.shell.kubectl(&["edit", &kind.to_lowercase(), name])];
    for (kind, name, fault) in &fleet.unreadable {
        check.fail(
            format!("{kind} {name} cannot be read: {fault}"),
            "correct the field",
            edit_object(kind.as_str(), name),
        );
    }
    for pool in &fleet.pools {
        let (name, class) = (pool.name(), &pool.spec.template.spec.node_class_ref.name);
        if let Err(faults) = pool.validate() {
            check.fail(
                format!("NodePool {name} is invalid, and launches nothing: {faults}"),
                "correct it",
                edit_object("nodepool", name),
            );
        }
        if !fleet.classes.iter().any(|it| it.name() == class)
            && !fleet.unreadable.iter().any(|(_, name, _)| name == class)
        {
            let message = format!("NodePool {name} launches nothing, since there is no EC2NodeClass {class}");
            check.fail(
                message,
                "create the class, or correct spec.template.spec.nodeClassRef.name",
                edit_object("nodepool", name),
            );
        }
    }
    let is_verdict =
        |it: &&Condition| it.status == ConditionStatus::False && it.reason != "DependenciesNotReady";
    for class in check.seen(&facts.aws.classes).into_iter().flatten().filter(|class| !class.is_assumed) {
        let own = class
            .status
            .iter()
            .find_map(|status| status.conditions.get(VALIDATION_SUCCEEDED))
            .filter(is_verdict);
        if let Some(condition) = own {
            let message =
                format!("{} is invalid, and launches nothing: {}", class.title(), condition.message);
            check.fail(message, "correct it", [edit(facts, class)]);
        // The controller's dry runs meet the real policies, which a simulation may not.
        } else if let Some(condition) =
            class.object.status.conditions.get(VALIDATION_SUCCEEDED).filter(is_verdict)
        {
            let stamp = format!("kerf.dev/revalidate={}", facts.now.as_second());
            check.fail(
                format!(
                    "The controller has found that {} cannot launch ({}): {}",
                    class.title(),
                    condition.reason,
                    condition.message.trim_end_matches('.')
                ),
                "mend that, and then have the class validated again",
                [facts.shell.kubectl(&[
                    "annotate",
                    "ec2nodeclass",
                    class.object.name(),
                    &stamp,
                    "--overwrite",
                ])],
            );
        }
    }
    if fleet.pools.is_empty() && fleet.classes.is_empty() {
        return check.skip("there is no NodePool or EC2NodeClass yet, so no node is launched");
    }
    let classes =
        format!("{} EC2NodeClass{}", fleet.classes.len(), if fleet.classes.len() == 1 { "" } else { "es" });
    Ok(format!("{} and {classes} are valid", counted(fleet.pools.len(), "NodePool")))
}
