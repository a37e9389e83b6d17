//! The rights that the controller needs for this cluster's classes, as questions for IAM's simulator.
//!
//! Each carries the condition keys of the real call, since Karpenter's policy grants little without them.

use std::collections::{BTreeMap, BTreeSet};

use kerf_api::AmiFamily;
use kerf_aws::calls::{Simulation, Tags};
use kerf_aws::names::profiles_path;
use kerf_aws::names::tag;

use super::facts::{Class, Fleet, NodeRole, Scope};
use super::settings::{Key, Settings};

pub const PASS_ROLE: &str = "iam:PassRole";
/// The settings that decide whether a right is needed. One that is hidden adds no question.
pub const SETTINGS: [Key; 4] =
    [Key::InterruptionQueue, Key::ClusterEndpoint, Key::IsolatedVpc, Key::ZonalShift];

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Need {
    pub question: Simulation,
    /// What kerf does without if this is denied. Absent for a right that it cannot do without.
    pub loss: Option<&'static str>,
}

pub fn all(scope: &Scope, settings: &Settings, fleet: &Fleet, classes: &[Class]) -> Vec<Need> {
    let mut needs = Needs { scope, all: BTreeSet::new() };
    let reads = [
        "InstanceTypes",
        "InstanceTypeOfferings",
        "Subnets",
        "SecurityGroups",
        "Images",
        "LaunchTemplates",
        "Instances",
    ];
    for noun in reads {
        needs.add(&format!("ec2:Describe{noun}"), "*", []);
    }
    needs.wish("ec2:DescribeSpotPriceHistory", "*", "current spot prices");
    needs.wish("ec2:DescribeInstanceStatus", "*", "EC2's status checks");
    if settings.certain(Key::IsolatedVpc).is_ok() && !settings.is_on(Key::IsolatedVpc) {
        needs.wish("pricing:GetProducts", "*", "current on-demand prices");
        if classes.iter().any(|class| class.object.spec.role.is_some()) {
            let path = format!("instance-profile{}", profiles_path(&scope.region, &scope.cluster));
            needs.wish(
                "iam:ListInstanceProfiles",
                &scope.arn("iam", &path),
                "deleting unused instance profiles",
            );
        }
    }
    let cluster = scope.arn("eks", &format!("cluster/{}", scope.cluster));
    let needs_cidr = classes.iter().any(|class| class.object.ami_family() == AmiFamily::Al2023);
    if needs_cidr || settings.certain(Key::ClusterEndpoint) == Ok(None) || settings.is_on(Key::ZonalShift) {
        needs.add("eks:DescribeCluster", &cluster, []);
    }
    if settings.is_on(Key::ZonalShift) {
        let context = [entry("arc-zonal-shift:ResourceIdentifier", &cluster)];
        needs.add("arc-zonal-shift:GetManagedResource", "*", context);
    }
    if let Some(queue) = settings.get(Key::InterruptionQueue).filter(|name| is_queue_name(name)) {
        for action in ["sqs:GetQueueUrl", "sqs:ReceiveMessage", "sqs:DeleteMessage"] {
            needs.add(action, &scope.arn("sqs", queue), []);
        }
    }
    for class in classes {
        let pool = fleet
            .pools
            .iter()
            .find(|pool| pool.spec.template.spec.node_class_ref.name == class.object.name());
        let pool = pool.map_or("default", |pool| pool.name());
        let tags = kerf_aws::launch_tags(&scope.cluster, &class.object, pool);
        needs.look_up(class);
        needs.launch(class, &tags, fleet.pools.is_empty() || !fleet.spot_pools().is_empty());
        needs.manage(&tags);
        needs.give_role(class);
    }
    needs.all.into_iter().collect()
}

pub fn is_queue_name(name: &str) -> bool {
    (1..=80).contains(&name.len()) && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c))
}

/// Whether the questions give this key wherever AWS would, so that its absence from one is no doubt.
pub fn is_modelled(key: &str) -> bool {
    let key = key.to_lowercase();
    let whole = [
        "aws:requestedregion",
        "aws:tagkeys",
        "ec2:createaction",
        "iam:passedtoservice",
        "arc-zonal-shift:resourceidentifier",
    ];
    whole.contains(&key.as_str()) || key.contains(":requesttag/") || key.contains(":resourcetag/")
}

/// Those of a launch's tags that go on a resource of this kind.
pub fn tags_on(kind: &str, launch: &Tags) -> Tags {
    let of_claim = (kind == "instance").then(|| kerf_aws::claim_tags("claim", "hash"));
    launch.clone().into_iter().chain(of_claim.into_iter().flatten()).collect()
}

type Entry = (String, Vec<String>);

fn entry(key: &str, value: &str) -> Entry {
    (key.into(), vec![value.into()])
}

/// The keys of a call that sets these tags.
fn setting(tags: &Tags) -> Vec<Entry> {
    let values = tags.iter().map(|(key, value)| entry(&format!("aws:RequestTag/{key}"), value));
    values.chain([("aws:TagKeys".into(), tags.keys().cloned().collect())]).collect()
}

/// The keys of a call on a resource that has these tags.
fn tagged(service: &str, tags: &Tags) -> Vec<Entry> {
    let both = |(key, value): (&String, &String)| {
        ["aws", service].map(|it| entry(&format!("{it}:ResourceTag/{key}"), value))
    };
    tags.iter().flat_map(both).collect()
}

struct Needs<'a> {
    scope: &'a Scope,
    all: BTreeSet<Need>,
}

impl Needs<'_> {
    fn add(&mut self, action: &str, resource: &str, context: impl IntoIterator<Item = Entry>) {
        self.all.insert(Need { question: self.question(action, resource, context), loss: None });
    }

    fn wish(&mut self, action: &str, resource: &str, loss: &'static str) {
        self.all.insert(Need { question: self.question(action, resource, []), loss: Some(loss) });
    }

    fn question(&self, action: &str, resource: &str, context: impl IntoIterator<Item = Entry>) -> Simulation {
        let region = match action.split(':').next() {
            Some("iam") if self.scope.partition == "aws" => "us-east-1",
            Some("pricing") => kerf_aws_client::pricing_region(&self.scope.region),
            _ => &self.scope.region,
        };
        let context: BTreeMap<_, _> =
            context.into_iter().chain([entry("aws:RequestedRegion", region)]).collect();
        Simulation { action: action.into(), resource: resource.into(), context }
    }

    fn ec2(&self, resource: &str) -> String {
        self.scope.arn("ec2", resource)
    }

    /// The ARN of something that belongs to no account.
    fn public(&self, service: &str, resource: &str) -> String {
        format!("arn:{}:{service}:{}::{resource}", self.scope.partition, self.scope.region)
    }

    fn look_up(&mut self, class: &Class) {
        let spec = &class.object.spec;
        if !spec.capacity_reservation_selector_terms.is_empty() {
            self.add("ec2:DescribeCapacityReservations", "*", []);
        }
        if spec.placement_group_selector.is_some() {
            self.add("ec2:DescribePlacementGroups", "*", []);
        }
        // A policy is not expected to tell one of a family's public parameters from another.
        let public = class.object.alias().map(|alias| match alias.family {
            AmiFamily::Bottlerocket => "/aws/service/bottlerocket/image_id",
            family if family.is_windows() => "/aws/service/ami-windows-latest/image_id",
            _ => "/aws/service/eks/optimized-ami/image_id",
        });
        for name in
            spec.ami_selector_terms.iter().filter_map(|term| term.ssm_parameter.as_deref()).chain(public)
        {
            let resource = format!("parameter/{}", name.trim_start_matches('/'));
            let arn = match name {
                _ if name.starts_with("arn:") => name.into(),
                _ if name.starts_with("/aws/service/") => self.public("ssm", &resource),
                _ => self.scope.arn("ssm", &resource),
            };
            self.add("ssm:GetParameter", &arn, []);
        }
    }

    fn launch(&mut self, class: &Class, tags: &Tags, with_spot: bool) {
        let mut created = vec![
            ("CreateLaunchTemplate", "launch-template"),
            ("CreateFleet", "fleet"),
            ("CreateFleet", "instance"),
            ("CreateFleet", "volume"),
            ("RunInstances", "instance"),
            ("RunInstances", "volume"),
            ("RunInstances", "network-interface"),
        ];
        created.extend(with_spot.then_some(("RunInstances", "spot-instances-request")));
        for (call, kind) in created {
            let (arn, tags) = (self.ec2(&format!("{kind}/*")), &tags_on(kind, tags));
            self.add(&format!("ec2:{call}"), &arn, setting(tags));
            self.add(
                "ec2:CreateTags",
                &arn,
                setting(tags).into_iter().chain([entry("ec2:CreateAction", call)]),
            );
        }

        let mut used = vec![(self.ec2("launch-template/*"), tagged("ec2", tags))];
        for subnet in class.subnets.iter().flatten() {
            used.push((self.ec2(&format!("subnet/{}", subnet.subnet_id)), tagged("ec2", &subnet.tags)));
        }
        let image = class.status.iter().flat_map(|status| &status.amis).next();
        used.extend(image.map(|image| (self.public("ec2", &format!("image/{}", image.id)), Vec::new())));
        for (arn, context) in used {
            self.add("ec2:CreateFleet", &arn, context.clone());
            self.add("ec2:RunInstances", &arn, context);
        }
        for group in class.security_groups.iter().flatten() {
            let arn = self.ec2(&format!("security-group/{}", group.group_id));
            self.add("ec2:RunInstances", &arn, tagged("ec2", &group.tags));
        }
        for reservation in class.status.iter().flat_map(|status| &status.capacity_reservations).take(1) {
            self.add("ec2:RunInstances", &self.ec2(&format!("capacity-reservation/{}", reservation.id)), []);
        }
        if let Some(selector) = &class.object.spec.placement_group_selector {
            let arn = self.ec2(&format!("placement-group/{}", selector.name.as_deref().unwrap_or("*")));
            self.add("ec2:RunInstances", &arn, []);
        }
    }

    fn manage(&mut self, tags: &Tags) {
        let (instance, owned) = (self.ec2("instance/*"), tagged("ec2", tags));
        let names =
            [(tag::NAME, "node"), (tag::NODE_CLAIM, "claim"), (tag::CLUSTER_NAME, &self.scope.cluster)];
        let names = names.into_iter().map(|(key, value)| (key.into(), value.into())).collect();
        self.add("ec2:CreateTags", &instance, [owned.clone(), setting(&names)].concat());
        self.add("ec2:TerminateInstances", &instance, owned.clone());
        self.add("ec2:DeleteLaunchTemplate", &self.ec2("launch-template/*"), owned);
    }

    fn give_role(&mut self, class: &Class) {
        if let Ok(NodeRole::Found { arn, .. }) = &class.role {
            let service =
                if self.scope.partition == "aws-cn" { "ec2.amazonaws.com.cn" } else { "ec2.amazonaws.com" };
            self.add(PASS_ROLE, arn, [entry("iam:PassedToService", service)]);
        }
        if class.object.spec.role.is_none() {
            return;
        }
        let Scope { region, cluster, .. } = self.scope;
        let tags = kerf_aws::profile_tags(cluster, region, &class.object);
        let path =
            format!("instance-profile{}{}/{cluster}_0", profiles_path(region, cluster), class.object.uid());
        let (arn, owned) = (self.scope.arn("iam", &path), tagged("iam", &tags));
        for action in ["iam:CreateInstanceProfile", "iam:TagInstanceProfile"] {
            self.add(action, &arn, [owned.clone(), setting(&tags)].concat());
        }
        for verb in ["Get", "AddRoleTo", "RemoveRoleFrom", "Delete"] {
            self.add(&format!("iam:{verb}InstanceProfile"), &arn, owned.clone());
        }
    }
}
