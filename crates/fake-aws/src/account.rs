//! The account's state, and what it starts with.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::civil::Date;
use jiff::{SignedDuration, Timestamp};
use kerf_aws::calls::{
    AwsError, AwsResult, Cluster, DescribeCluster, Fleet, Image, InstanceProfile, PlacementGroup,
    SecurityGroup, Tags, ZonalShift,
};
use kerf_aws::catalog::Catalog;

use crate::access::regional_arn;
use crate::health::Health;
use crate::inspection::Caller;
use crate::launch_templates::Template;
use crate::machine::Machines;
use crate::market::Market;
use crate::network::Network;
use crate::policy::Policy;
use crate::queue::Queue;
use crate::reservations::Reservation;
use crate::throttle::Throttle;

pub const ACCOUNT_ID: &str = "111122223333";
pub const REGION: &str = "us-east-1";
/// Each zone's name and id.
pub const ZONES: [(&str, &str); 3] =
    [("us-east-1a", "use1-az1"), ("us-east-1b", "use1-az2"), ("us-east-1c", "use1-az4")];

/// A /19, as eksctl makes them, less the five addresses that AWS keeps.
pub const SUBNET_ADDRESSES: u16 = 8187;

#[derive(Clone, Debug)]
pub struct AccountConfig {
    pub cluster_name: String,
    /// `major.minor`.
    pub kubernetes_version: String,
    /// The API server's URL. User data must give the same to join.
    pub cluster_endpoint: String,
    /// The cluster's CA bundle, PEM in base64. If there is one, user data must trust it to join.
    pub certificate_authority: Option<String>,
    pub service_cidr: String,
    /// Decides what is sold and how Nodes are labelled. ARNs and URLs name [`REGION`] all the same.
    pub region: String,
    /// Each zone's name and id.
    pub zones: Vec<(String, String)>,
    pub catalog: Catalog,
    /// From a launch to its Node.
    pub boot_delay: SignedDuration,
    /// How long an instance stays `shutting-down`.
    pub shutdown_delay: SignedDuration,
    /// How long a new instance stays unknown to other calls, as it can on EC2.
    pub visibility_delay: SignedDuration,
    /// Likewise for a new launch template.
    pub template_delay: SignedDuration,
    /// How long a new instance profile, which IAM shows at once, stays unknown to EC2.
    pub profile_delay: SignedDuration,
    /// The caller's rights. Without a policy it may do everything.
    pub policy: Option<Policy>,
    /// Decides ids and addresses. Prices and the choices of a fleet do not depend on it.
    pub seed: u64,
}

impl AccountConfig {
    pub fn new(cluster_name: impl Into<String>, catalog: Catalog) -> Self {
        Self {
            cluster_name: cluster_name.into(),
            kubernetes_version: "1.34".into(),
            cluster_endpoint: "https://cluster.invalid".into(),
            certificate_authority: None,
            service_cidr: "10.100.0.0/16".into(),
            region: REGION.into(),
            zones: ZONES.map(|(name, id)| (name.into(), id.into())).into(),
            catalog,
            boot_delay: SignedDuration::from_secs(40),
            shutdown_delay: SignedDuration::from_secs(5),
            visibility_delay: SignedDuration::ZERO,
            template_delay: SignedDuration::ZERO,
            profile_delay: SignedDuration::ZERO,
            policy: None,
            seed: 0,
        }
    }

    pub fn zone_id(&self, zone: &str) -> Option<String> {
        self.zones.iter().find(|(name, _)| name == zone).map(|(_, id)| id.clone())
    }
}

/// An account, by default in us-east-1, as Karpenter's getting-started guide leaves it for a cluster `C`: a subnet in
/// each zone and a security group tagged `karpenter.sh/discovery=C`, role `KarpenterNodeRole-C`, queue `C`,
/// and the AL2023 images.
///
/// Each call takes the time, and first lets happen whatever was due by then.
pub struct Account {
    pub(crate) config: AccountConfig,
    pub(crate) created_at: Timestamp,
    pub(crate) rng: fastrand::Rng,
    pub(crate) vpc_id: String,
    pub(crate) subnets: Vec<Network>,
    pub(crate) security_groups: Vec<SecurityGroup>,
    /// By id.
    pub(crate) images: BTreeMap<String, Image>,
    /// The SSM parameters that were added, by name.
    pub(crate) parameters: BTreeMap<String, String>,
    /// The release that the `recommended` parameters name.
    pub(crate) recommended: Date,
    /// Instance types that are offered in no zone any more. Their instances run on.
    pub unlisted_types: BTreeSet<String>,
    /// By name.
    pub(crate) templates: BTreeMap<String, Arc<Template>>,
    pub(crate) roles: Vec<String>,
    /// By name in lower case, since IAM ignores case.
    pub(crate) profiles: BTreeMap<String, InstanceProfile>,
    pub(crate) machines: Machines,
    /// By client token: a digest of the request, and its answer.
    pub(crate) fleet_answers: BTreeMap<String, (u64, Fleet)>,
    pub(crate) template_answers: BTreeMap<String, (u64, kerf_aws::calls::LaunchTemplate)>,
    pub(crate) market: Market,
    pub(crate) reservations: Vec<Reservation>,
    pub(crate) placement_groups: Vec<PlacementGroup>,
    /// By the machine's index. One that is absent is healthy.
    pub(crate) health: BTreeMap<usize, Health>,
    /// Ids of instances with termination protection, which does not keep EC2 from taking one back.
    pub protected_instances: BTreeSet<String>,
    pub(crate) queue: Option<Queue>,
    pub(crate) events_published: u64,
    pub(crate) zonal_shift: Option<ZonalShift>,
    /// Zonal shift is not enabled on the cluster.
    pub lacks_zonal_shift: bool,
    /// Spot's service-linked role does not exist, and the caller may not create it.
    pub lacks_spot_role: bool,
    /// No role has an access entry, so no new instance can join.
    pub lacks_access_entries: bool,
    /// The controller's service account has no Pod Identity association.
    pub lacks_pod_identity: bool,
    /// No EventBridge rule sends events to the queue.
    pub lacks_rules: bool,
    pub caller: Caller,
    pub(crate) throttle: Throttle,
    /// Counts by action and resource.
    pub(crate) denials: BTreeMap<(&'static str, String), u64>,
}

impl Account {
    pub fn new(config: AccountConfig, now: Timestamp) -> Self {
        let name = config.cluster_name.clone();
        let mut account = Self {
            created_at: now,
            rng: fastrand::Rng::with_seed(config.seed),
            vpc_id: String::new(),
            subnets: Vec::new(),
            security_groups: Vec::new(),
            images: BTreeMap::new(),
            parameters: BTreeMap::new(),
            recommended: crate::images::FIRST_RELEASE,
            unlisted_types: BTreeSet::new(),
            templates: BTreeMap::new(),
            roles: vec![format!("KarpenterNodeRole-{name}")],
            profiles: BTreeMap::new(),
            machines: Machines::default(),
            fleet_answers: BTreeMap::new(),
            template_answers: BTreeMap::new(),
            market: Market::default(),
            reservations: Vec::new(),
            placement_groups: Vec::new(),
            health: BTreeMap::new(),
            protected_instances: BTreeSet::new(),
            queue: Some(Queue::default()),
            events_published: 0,
            zonal_shift: None,
            lacks_zonal_shift: false,
            lacks_spot_role: false,
            lacks_access_entries: false,
            lacks_pod_identity: false,
            lacks_rules: false,
            caller: Caller::default(),
            throttle: Throttle::default(),
            denials: BTreeMap::new(),
            config,
        };
        account.vpc_id = account.new_id("vpc");
        let discovery = Tags::from([("karpenter.sh/discovery".to_owned(), name.clone())]);
        for (zone, id) in account.config.zones.clone() {
            account.add_subnet((&zone, &id), SUBNET_ADDRESSES, discovery.clone());
        }
        account.add_security_group(&format!("eks-cluster-sg-{name}"), discovery);
        account.publish_recommended_images();
        account
    }

    pub fn config(&self) -> &AccountConfig {
        &self.config
    }

    /// Changes how long new instances, templates and profiles stay unknown; see [`AccountConfig`].
    pub fn set_delays(
        &mut self,
        instances: SignedDuration,
        templates: SignedDuration,
        profiles: SignedDuration,
    ) {
        let config = &mut self.config;
        (config.visibility_delay, config.template_delay, config.profile_delay) =
            (instances, templates, profiles);
    }

    pub fn cluster_arn(&self) -> String {
        regional_arn("eks", &format!("cluster/{}", self.config.cluster_name))
    }

    pub fn describe_cluster(&mut self, request: &DescribeCluster, _now: Timestamp) -> AwsResult<Cluster> {
        let (config, name) = (&self.config, &request.name);
        if *name != config.cluster_name {
            let message = format!("No cluster found for name: {name}.");
            return Err(AwsError::service(404, "ResourceNotFoundException", message));
        }
        let is_ipv6 = config.service_cidr.contains(':');
        Ok(Cluster {
            name: name.clone(),
            arn: self.cluster_arn(),
            endpoint: Some(config.cluster_endpoint.clone()),
            version: Some(config.kubernetes_version.clone()),
            certificate_authority: config.certificate_authority.clone(),
            service_ipv4_cidr: (!is_ipv6).then(|| config.service_cidr.clone()),
            service_ipv6_cidr: is_ipv6.then(|| config.service_cidr.clone()),
            authentication_mode: Some("API_AND_CONFIG_MAP".into()),
            oidc_issuer: Some(format!(
                "https://oidc.eks.{REGION}.amazonaws.invalid/id/{:016X}",
                digest(name)
            )),
            subnet_ids: self
                .subnets
                .iter()
                .take(config.zones.len())
                .map(|it| it.subnet.subnet_id.clone())
                .collect(),
            security_group_id: self.security_groups.first().map(|group| group.group_id.clone()),
        })
    }

    /// Whether a subnet, security group, image, reservation or placement group has this id.
    pub fn has_resource(&self, id: &str) -> bool {
        self.subnet_index(id).is_ok()
            || self.check_groups(&[id.into()]).is_ok()
            || self.image(id).is_ok()
            || self.reservation_index(id).is_ok()
            || self.placement_group(id).is_ok()
    }

    /// An id for a resource of EC2's, given what comes before its hyphen.
    pub fn new_id(&mut self, prefix: &str) -> String {
        format!("{prefix}-0{:016x}", self.rng.u64(..))
    }
}

/// A client's mistake, which nearly every AWS service answers with status 400.
pub(crate) fn refusal(code: &str, message: impl Into<String>) -> AwsError {
    AwsError::service(400, code, message)
}

/// The HTTP status with which AWS sends an error of this code, for drivers that inject one.
pub fn status_of(code: &str) -> u16 {
    match code {
        "AuthFailure" => 401,
        "UnauthorizedOperation" | "AccessDenied" => 403,
        "NoSuchEntity" | "ResourceNotFoundException" => 404,
        "EntityAlreadyExists" | "DeleteConflict" | "LimitExceeded" => 409,
        "InsufficientInstanceCapacity" | "ServerException" | "ServerInternal" | "ServiceFailure" => 500,
        "RequestLimitExceeded" | "ServiceUnavailable" | "ServiceUnavailableException" | "Unavailable" => 503,
        _ if code.starts_with("Internal") => 500,
        _ => 400,
    }
}

pub(crate) fn stop_if_dry_run(dry_run: bool) -> AwsResult<()> {
    if dry_run {
        let message = "Request would have succeeded, but DryRun flag is set.";
        return Err(AwsError::service(412, "DryRunOperation", message));
    }
    Ok(())
}

/// The first answer given under a client token, if the token is not new.
pub(crate) fn replay<T: Clone>(
    answers: &BTreeMap<String, (u64, T)>,
    token: &str,
    digest: u64,
) -> AwsResult<Option<T>> {
    if token.len() > 64 || !token.is_ascii() {
        return Err(refusal(
            "InvalidParameterValue",
            "The client token must be at most 64 ASCII characters.",
        ));
    }
    match answers.get(token) {
        Some((first, _)) if *first != digest => Err(refusal(
            "IdempotentParameterMismatch",
            "The request uses the same client token as a previous, but non-identical request.",
        )),
        found => Ok(found.map(|(_, answer)| answer.clone())),
    }
}

/// A number that depends on `text` alone, on every platform and release: FNV-1a, then mixed.
pub(crate) fn digest(text: &str) -> u64 {
    let hash = text
        .bytes()
        .fold(0xcbf2_9ce4_8422_2325_u64, |hash, byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3));
    let hash = (hash ^ (hash >> 32)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    hash ^ (hash >> 29)
}

/// `now + delay`, or the end of time.
pub(crate) fn after(now: Timestamp, delay: SignedDuration) -> Timestamp {
    now.checked_add(delay).unwrap_or(Timestamp::MAX)
}

/// Whether all of AWS knows by `now` of something made at `created`.
pub(crate) fn has_spread(created: Timestamp, delay: SignedDuration, now: Timestamp) -> bool {
    delay.is_zero() || after(created, delay) <= now
}
