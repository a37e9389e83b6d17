//! What each EC2NodeClass selects, found by the controller's own code, and the drift that follows.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use kerf_api::names::annotation::NODE_CLASS_HASH;
use kerf_api::names::drift;
use kerf_api::{Ec2NodeClass, Ec2NodeClassStatus};
use kerf_aws::Provider;
use kerf_aws::calls::{
    AwsApi, DescribeSecurityGroups, DescribeSubnets, Filter, GetInstanceProfile, SecurityGroup, Subnet,
};
use kerf_aws_client::SdkClient;
use kerf_engine::{CloudAnswer, CloudRequest, ResolvedClass};
use serde_json::json;

use super::{account, all_pages, optional};
use crate::decisions::RESERVED_CAPACITY;
use crate::doctor::facts::{Class, Fleet, Forecast, Kube, NodeRole, Scope, role_name};
use crate::doctor::gap::{Gap, Seen};
use crate::doctor::rehearsal::{self, Cloud};
use crate::doctor::settings::{Key, Settings};
use crate::live::classes::{resolve_class, start_provider};
use crate::live::json::Json;
use crate::live::read_only::ReadOnly;

type ReadOnlyProvider = Provider<ReadOnly<SdkClient>>;

pub async fn read(
    sdk: &SdkClient,
    kube: &Kube,
    scope: &Seen<Scope>,
    settings: &Settings,
    now: Timestamp,
) -> (Seen<Vec<Class>>, Seen<Forecast>) {
    let (fleet, scope) = match (&kube.fleet, scope) {
        (Ok(fleet), Ok(scope)) => (fleet, scope),
        (Err(gap), _) | (_, Err(gap)) => return (Err(gap.clone()), Err(gap.clone())),
    };
    let provider = start(sdk, kube, scope, settings, now).await;
    let is_assumed = fleet.classes.is_empty();
    let objects =
        if is_assumed { vec![Arc::new(usual_class(scope, settings))] } else { fleet.classes.clone() };

    let (mut classes, mut resolutions) = (Vec::new(), BTreeMap::new());
    for object in objects.into_iter().filter(|class| class.deleted().is_none()) {
        let resolved = resolve(&provider, &object, settings, now).await;
        let status = resolved.as_ref().map(|it| it.status.clone()).map_err(Gap::from);
        let (subnets, security_groups, role) = futures::join!(
            subnets(sdk, &status),
            security_groups(sdk, &status),
            node_role(sdk, scope, &object)
        );
        resolutions.extend(resolved.ok().map(|it| (object.name().to_owned(), it)));
        classes.push(Class { object, is_assumed, status, subnets, security_groups, role });
    }
    (Ok(classes), forecast(&provider, kube, fleet, resolutions, settings, now).await)
}

async fn start(
    sdk: &SdkClient,
    kube: &Kube,
    scope: &Scope,
    settings: &Settings,
    now: Timestamp,
) -> Seen<ReadOnlyProvider> {
    let settings = kerf_aws::Settings {
        cluster_name: scope.cluster.clone(),
        region: scope.region.clone(),
        kubernetes_version: kube.version.clone()?,
        cluster_dns: kube
            .dns_service
            .iter()
            .flatten()
            .find_map(|it| it["spec"]["clusterIP"].text().parse().ok()),
        reserved_enis: settings.text(Key::ReservedEnis).parse().unwrap_or(0),
        reserved_capacity: settings.gate(RESERVED_CAPACITY).unwrap_or(true),
        // No check depends on a price, and the Pricing API is the slowest of all.
        isolated_vpc: true,
        outlast_denials: true,
        ..Default::default()
    };
    start_provider(sdk.clone(), settings, now).await.map_err(|error| Gap::of_provider(&error.to_string()))
}

fn usual_class(scope: &Scope, settings: &Settings) -> Ec2NodeClass {
    let terms = json!([{"tags": {"karpenter.sh/discovery": scope.cluster}}]);
    let spec = json!({
        "role": settings.text(Key::NodeRole),
        "amiSelectorTerms": [{"alias": "al2023@latest"}],
        "subnetSelectorTerms": terms,
        "securityGroupSelectorTerms": terms,
    });
    serde_json::from_value(json!({"metadata": {"name": "default", "uid": "0"}, "spec": spec}))
        .expect("the fields are those of the type")
}

async fn resolve(
    provider: &Seen<ReadOnlyProvider>,
    class: &Ec2NodeClass,
    settings: &Settings,
    now: Timestamp,
) -> Seen<ResolvedClass> {
    // Without a status, since a lookup that fails would leave the controller's old answer standing.
    let blank = Ec2NodeClass { status: Default::default(), ..class.clone() };
    let resolved = Box::pin(resolve_class(provider.as_ref()?, blank, now)).await;
    let mut resolved = resolved.map_err(|error| Gap::of_provider(&error.to_string()))?;
    resolved.annotations.insert(NODE_CLASS_HASH.into(), class.hash(settings.text(Key::ClusterCaBundle)));
    Ok(resolved)
}

async fn subnets(sdk: &SdkClient, status: &Seen<Ec2NodeClassStatus>) -> Seen<Vec<Subnet>> {
    let mut found = Vec::new();
    for subnets in status.as_ref()?.subnets.chunks(100) {
        let filters = vec![Filter::new("subnet-id", subnets.iter().map(|subnet| &subnet.id))];
        let query = DescribeSubnets { filters, ..Default::default() };
        let page =
            async |next_token| sdk.describe_subnets(DescribeSubnets { next_token, ..query.clone() }).await;
        found.extend(all_pages("ec2:DescribeSubnets", page).await?);
    }
    Ok(found)
}

async fn security_groups(sdk: &SdkClient, status: &Seen<Ec2NodeClassStatus>) -> Seen<Vec<SecurityGroup>> {
    let mut found = Vec::new();
    for groups in status.as_ref()?.security_groups.chunks(100) {
        let filters = vec![Filter::new("group-id", groups.iter().map(|group| &group.id))];
        let query = DescribeSecurityGroups { filters, ..Default::default() };
        let page = async |next_token| {
            sdk.describe_security_groups(DescribeSecurityGroups { next_token, ..query.clone() }).await
        };
        found.extend(all_pages("ec2:DescribeSecurityGroups", page).await?);
    }
    Ok(found)
}

async fn node_role(sdk: &SdkClient, scope: &Scope, class: &Ec2NodeClass) -> Seen<NodeRole> {
    let name = match (&class.spec.instance_profile, &class.spec.role) {
        (Some(name), _) => {
            let answer =
                sdk.get_instance_profile(GetInstanceProfile { instance_profile_name: name.clone() }).await;
            let Some(mut profile) = optional("iam:GetInstanceProfile", "NoSuchEntity", answer)? else {
                return Ok(NodeRole::NoProfile(name.clone()));
            };
            let Some(role) = profile.role_names.pop() else {
                return Ok(NodeRole::EmptyProfile(name.clone()));
            };
            role
        }
        (None, role) => role_name(role.as_deref().unwrap_or_default()).into(),
    };
    let (arn, trust_policy) = match account::role(sdk, &name).await {
        Ok(None) => return Ok(NodeRole::NoRole(name)),
        Ok(Some(role)) => (role.arn, Ok(role.trust_policy)),
        Err(gap) => (scope.arn("iam", &format!("role/{name}")), Err(gap)),
    };
    let entry = sdk.describe_access_entry(&scope.cluster, &arn).await;
    let entry = match (optional("eks:DescribeAccessEntry", "ResourceNotFoundException", entry), &trust_policy)
    {
        // The entry may be under an ARN with a path.
        (Ok(None), Err(gap)) => Err(gap.clone()),
        (entry, _) => entry,
    };
    Ok(NodeRole::Found { arn, trust_policy, entry })
}

async fn forecast(
    provider: &Seen<ReadOnlyProvider>,
    kube: &Kube,
    fleet: &Fleet,
    classes: BTreeMap<String, ResolvedClass>,
    settings: &Settings,
    now: Timestamp,
) -> Seen<Forecast> {
    if fleet.claims.is_empty() {
        return Ok(Forecast::default());
    }
    settings.certain(Key::ClusterCaBundle)?;
    settings.require(Key::ClusterCaBundle)?;
    if fleet.classes.iter().any(|class| !class.spec.capacity_reservation_selector_terms.is_empty()) {
        settings.certain(Key::FeatureGates)?;
    }
    let mut doubts = Vec::new();
    let instances = match provider.as_ref()?.serve(CloudRequest::ListInstances, now).await {
        Ok(CloudAnswer::Instances(instances)) => Some(instances),
        other => {
            doubts.extend(other.err().map(|error| Gap::of_provider(&error.message)));
            None
        }
    };
    for (name, class) in &classes {
        let is_used = fleet.claims.iter().any(|claim| claim.spec.node_class_ref.name == *name);
        let untested =
            class.standard.drift_rules.iter().filter(|rule| rule.test.is_none()).map(|rule| rule.reason);
        let untested = Vec::from_iter(
            untested.chain((!class.standard.lists_every_offering).then_some(drift::INSTANCE_TYPE)),
        );
        if is_used && !untested.is_empty() {
            let reasons = untested.join(", ");
            doubts.push(Gap::blocked(format!(
                "{reasons}, since not all that EC2NodeClass {name} selects was found"
            )));
        }
    }
    let drifted = rehearsal::run(fleet, kube.nodes.as_ref()?, &Cloud { classes, instances }, now)?;
    Ok(Forecast { drifted, doubts })
}
