//! Measures each call to AWS, and notes the few facts that only the calls show.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;
use kerf_aws::calls::{
    AwsApi, AwsResult, CreateFleet, CreateLaunchTemplate, DescribeSubnets, Fleet, LaunchTemplate, Page,
    Subnet,
};
use kerf_aws::names::tag;
use kerf_aws_client::{Attempt, SdkClient};
use kerf_engine::Inventory;

use super::catalog::cloud;
use super::reports::camel_case;
use super::scrape::keep_live_classes;
use super::sweep::{Idle, UNSEEN_PATIENCE};
use super::{Metrics, Stopwatch, lock};

tokio::task_local! {
    /// Of the call that is being polled. The SDK tells of an attempt from inside that call's future.
    static ATTEMPTS: RefCell<Vec<(Stopwatch, Option<Ended>)>>;
}

/// An attempt's status, or 0 if it got no answer, and how long it took.
type Ended = (u16, jiff::SignedDuration);

#[derive(Default)]
pub struct Sightings {
    /// By subnet.
    zones: BTreeMap<String, Zone>,
    /// By class.
    pub user_data_bytes: BTreeMap<String, usize>,
}

struct Zone {
    name: String,
    id: String,
    /// A subnet that a class selects is seen again whenever the class is resolved.
    unseen: Idle,
}

impl Sightings {
    pub fn note_subnet(&mut self, subnet: &Subnet) {
        let (name, id) = (subnet.availability_zone.clone(), subnet.availability_zone_id.clone());
        self.zones.insert(subnet.subnet_id.clone(), Zone { name, id, unseen: Idle::default() });
    }

    pub fn zone_id(&self, zone: &str) -> String {
        self.zones.values().find(|it| it.name == zone).map(|it| it.id.clone()).unwrap_or_default()
    }

    /// The name and id of the subnet's zone.
    fn zone_of(&self, subnet_id: &str) -> Option<(String, String)> {
        self.zones.get(subnet_id).map(|zone| (zone.name.clone(), zone.id.clone()))
    }

    pub fn sweep(&mut self, inventory: &Inventory, now: Timestamp) {
        self.zones.retain(|_, zone| zone.unseen.measure(now) < UNSEEN_PATIENCE);
        keep_live_classes(inventory, &mut self.user_data_bytes);
    }
}

/// AWS, behind a record of its calls.
pub struct Measured {
    sdk: SdkClient,
    metrics: Arc<Metrics>,
}

fn note_attempt(attempt: Attempt) {
    let _ = ATTEMPTS.try_with(|attempts| match (attempt, &mut *attempts.borrow_mut()) {
        (Attempt::Began, attempts) => attempts.push((Stopwatch::start(), None)),
        (Attempt::Ended { status }, attempts) => {
            if let Some((stopwatch, ended)) = attempts.last_mut() {
                *ended = Some((status.unwrap_or(0), stopwatch.read()));
            }
        }
    });
}

impl Measured {
    pub fn new(sdk: SdkClient, metrics: Arc<Metrics>) -> Self {
        Self { sdk: sdk.telling(note_attempt), metrics }
    }

    async fn measure<T>(&self, method: &str, call: impl Future<Output = T>) -> T {
        let stopwatch = Stopwatch::start();
        // The SDK's futures are too large to be copied into two more.
        let call = Box::pin(call);
        let (result, attempts) =
            ATTEMPTS.scope(RefCell::default(), async { (call.await, ATTEMPTS.with(RefCell::take)) }).await;

        let (service, action, mut code) = (service(method), camel_case(method), "0".to_owned());
        let mut tallies = self.metrics.tallies();
        for (stopwatch, ended) in &attempts {
            // The call's own timeout ends an attempt without a word.
            let (status, took) = ended.unwrap_or_else(|| (0, stopwatch.read()));
            code = status.to_string();
            tallies.count(&cloud::AWS_ATTEMPTS, [service, &action, &code]);
            tallies.time(&cloud::AWS_ATTEMPT_TIME, [service, &action, &code], took);
        }
        let labels = [service, &action, &code];
        tallies.count(&cloud::AWS_CALLS, labels);
        tallies.time(&cloud::AWS_CALL_TIME, labels, stopwatch.read());
        tallies.observe(&cloud::AWS_RETRIES.0, &labels, attempts.len().saturating_sub(1) as f64);
        result
    }

    async fn learn_zones(&self, request: DescribeSubnets) -> AwsResult<Page<Subnet>> {
        let page = self.sdk.describe_subnets(request).await?;
        let mut sightings = lock(&self.metrics.sightings);
        page.items.iter().for_each(|subnet| sightings.note_subnet(subnet));
        Ok(page)
    }

    /// The size is wanted most when EC2 refuses it.
    async fn learn_user_data(&self, request: CreateLaunchTemplate) -> AwsResult<LaunchTemplate> {
        let class = request.tag_specifications.iter().find_map(|it| it.tags.get(tag::NODE_CLASS));
        if let Some(class) = class {
            let base64 = request.launch_template_data.user_data.as_deref().unwrap_or_default();
            let bytes = base64.trim_end_matches('=').len() * 3 / 4;
            lock(&self.metrics.sightings).user_data_bytes.insert(class.clone(), bytes);
        }
        self.sdk.create_launch_template(request).await
    }

    async fn count_launch_failures(&self, request: CreateFleet) -> AwsResult<Fleet> {
        let capacity_type = match request.default_target_capacity_type.as_str() {
            "on-demand" => "on-demand",
            "spot" => "spot",
            _ => "reserved",
        };
        let fleet = self.sdk.create_fleet(request).await?;
        for error in &fleet.errors {
            let choice = &error.launch_template_and_overrides.overrides;
            let known = choice.subnet_id.as_ref().and_then(|id| lock(&self.metrics.sightings).zone_of(id));
            let (zone, zone_id) =
                known.unwrap_or((choice.availability_zone.clone().unwrap_or_default(), String::new()));
            let reason = kerf_aws::launch_reason(&format!("{}: {}", error.error_code, error.error_message));
            self.metrics.tallies().count(&cloud::LAUNCH_FAILURES, [&zone, &zone_id, capacity_type, reason]);
        }
        Ok(fleet)
    }
}

/// The service's id in AWS's models.
fn service(method: &str) -> &'static str {
    match method {
        "get_parameter" => "SSM",
        "get_products" => "Pricing",
        "describe_cluster" => "EKS",
        "get_managed_resource" => "ARC Zonal Shift",
        _ if method.contains("instance_profile") => "IAM",
        _ if method.contains("queue") || method.contains("message") => "SQS",
        _ => "EC2",
    }
}

macro_rules! send {
    ($this:ident.describe_subnets($request:ident)) => {
        $this.learn_zones($request)
    };
    ($this:ident.create_launch_template($request:ident)) => {
        $this.learn_user_data($request)
    };
    ($this:ident.create_fleet($request:ident)) => {
        $this.count_launch_failures($request)
    };
    ($this:ident.$method:ident($request:ident)) => {
        $this.sdk.$method($request)
    };
}

macro_rules! measured {
    ($($method:ident($request:ty) -> $response:ty;)*) => {
        impl AwsApi for Measured {
            $(async fn $method(&self, request: $request) -> AwsResult<$response> {
                self.measure(stringify!($method), send!(self.$method(request))).await
            })*
        }
    };
}

kerf_aws::with_aws_calls!(measured);
