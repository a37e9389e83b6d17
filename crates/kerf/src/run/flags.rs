//! The flags of `kerf run`, each with a variable of the same name in upper snake case.

use std::collections::BTreeMap;
use std::path::PathBuf;

use clap::{Arg, ArgMatches, Command, FromArgMatches, value_parser};

/// One setting. Its value stays text until [`super::settings`] knows where it came from, because a
/// bad flag is fatal and a bad variable often is not.
#[derive(Clone, Copy, Debug)]
pub struct Flag {
    pub name: &'static str,
    value_name: &'static str,
    pub default: &'static str,
    heading: &'static str,
    pub help: &'static str,
}

impl Flag {
    pub fn variable(&self) -> String {
        self.name.to_uppercase().replace('-', "_")
    }

    /// Whether it is accepted only so that Karpenter's configuration can stay as it is.
    pub fn is_inert(&self) -> bool {
        self.heading == INERT
    }

    fn arg(&self) -> Arg {
        let default =
            if self.default.is_empty() { String::new() } else { format!(" [default: {}]", self.default) };
        let arg = Arg::new(self.name)
            .long(self.name)
            .value_name(self.value_name)
            .help_heading(self.heading)
            .help(format!("{} [env: {}]{default}", self.help, self.variable()));
        if self.value_name == BOOL {
            arg.num_args(0..=1).require_equals(true).default_missing_value("true")
        } else {
            arg.allow_negative_numbers(true)
        }
    }
}

const BOOL: &str = "BOOL";
const INERT: &str = "Accepted for Karpenter's sake, without effect";

macro_rules! flags {
    ($($heading:expr => { $($constant:ident($name:literal, $value:expr, $default:expr, $help:literal);)* })*) => {
        $($(pub const $constant: Flag =
            Flag { name: $name, value_name: $value, default: $default, heading: $heading, help: $help };)*)*
        pub const ALL: &[Flag] = &[$($($constant),*),*];
    };
}

flags! {
    "AWS" => {
        CLUSTER_NAME("cluster-name", "NAME", "", "The cluster's name, which is required");
        CLUSTER_ENDPOINT("cluster-endpoint", "URL", "", "The API server's address for new nodes, if not EKS's");
        CLUSTER_CA_BUNDLE("cluster-ca-bundle", "BASE64", "", "The CA for new nodes, if not the one kerf trusts");
        EKS_CONTROL_PLANE("eks-control-plane", BOOL, "false", "Ask EKS for the Kubernetes version");
        ISOLATED_VPC("isolated-vpc", BOOL, "false", "Avoid the AWS services that have no VPC endpoint");
        ENABLE_ZONAL_SHIFT("enable-zonal-shift", BOOL, "false", "Keep out of a zone that the cluster is shifted from");
        VM_MEMORY_OVERHEAD_PERCENT("vm-memory-overhead-percent", "FRACTION", "0.075",
            "The share of an instance's memory that its Node will not see; below 1");
        RESERVED_ENIS("reserved-enis", "COUNT", "0", "Network interfaces that hold no pods");
        AMI_REFRESH_INTERVAL("ami-refresh-interval", "DURATION", "1m", "How often AMIs are looked up; at least 1m");
        SUBNET_REFRESH_INTERVAL("subnet-refresh-interval", "DURATION", "1m",
            "How often subnets are looked up; at least 1m");
        DISABLE_DRY_RUN("disable-dry-run", BOOL, "false", "Do not test each EC2NodeClass with dry runs");
        INTERRUPTION_QUEUE("interruption-queue", "NAME", "", "The SQS queue with spot warnings and other notices");
        LAUNCH_RATE("launch-rate", "NUMBER", "4.5",
            "CreateFleet calls a second, with a burst of ten times that; 0.1 to 1000. EC2 allows an account 5 by \
             default. Not in Karpenter");
    }
    "Provisioning" => {
        BATCH_IDLE_DURATION("batch-idle-duration", "DURATION", "1s",
            "A batch of pending pods closes this long after its last pod");
        BATCH_MAX_DURATION("batch-max-duration", "DURATION", "10s",
            "A batch closes at most this long after its first pod");
        PREFERENCE_POLICY("preference-policy", "POLICY", "Respect", "Respect or Ignore the preferences of pods");
        MIN_VALUES_POLICY("min-values-policy", "POLICY", "Strict", "Keep to minValues: Strict or BestEffort");
        FEATURE_GATES("feature-gates", "GATES", "",
            "Name=true or Name=false, with commas. On by default: ReservedCapacity. Off: CapacityBuffer, NodeOverlay, \
             NodeRepair, SpotToSpotConsolidation, StaticCapacity");
        DISABLE_STEERING("disable-steering", BOOL, "false",
            "Leave it to kube-scheduler which new node a pod gets. Not in Karpenter");
    }
    "Disruption" => {
        CONSOLIDATION_THRESHOLD("consolidation-threshold", "NUMBER", "0.15",
            "The share of its pool's price that a move must save for each share of the pool's pods that it evicts; \
             0 or more. Not in Karpenter");
        STEER_SCALE_DOWN("steer-scale-down", BOOL, "false",
            "Rank pods so that a shrinking Deployment empties whole nodes. Not in Karpenter");
    }
    "Kubernetes" => {
        OBSERVE("observe", BOOL, "false",
            "Only report what kerf would do and save. Takes no lease and writes nothing, so it can run beside Karpenter. \
             Not in Karpenter");
        KUBE_CLIENT_QPS("kube-client-qps", "COUNT", "200",
            "Requests a second to the API server, on average. The lease is exempt");
        KUBE_CLIENT_BURST("kube-client-burst", "COUNT", "300", "Requests that may exceed that rate at once");
        DISABLE_LEADER_ELECTION("disable-leader-election", BOOL, "false",
            "Act without the lease, which is safe only if no other replica runs, and no Karpenter");
        LEADER_ELECTION_NAME("leader-election-name", "NAME", kerf_kube::DEFAULT_LEASE, "The lease's name");
        LEADER_ELECTION_NAMESPACE("leader-election-namespace", "NAME", "",
            "The lease's namespace, if not the pod's or the context's");
    }
    "Ports and logs" => {
        BIND_ADDRESS("bind-address", "IP", "", "The address of both ports, if not every interface. Not in Karpenter");
        METRICS_PORT("metrics-port", "PORT", "8080", "Serves /metrics");
        DISABLE_CLUSTER_STATE_OBSERVABILITY("disable-cluster-state-observability", BOOL, "false",
            "Leave out the metrics of single pods, nodes, claims and pools, and the events of their conditions");
        HEALTH_PROBE_PORT("health-probe-port", "PORT", "8081", "Serves /healthz and /readyz");
        LOG_LEVEL("log-level", "LEVEL", "info", "debug, info or error");
        LOG_OUTPUT_PATHS("log-output-paths", "PATHS", "stdout", "Where logs go: stdout, stderr or files, with commas");
        LOG_ERROR_OUTPUT_PATHS("log-error-output-paths", "PATHS", "stderr", "Where a failure to log is reported");
    }
    INERT => {
        IGNORE_DRA_REQUESTS("ignore-dra-requests", BOOL, "true", "Nodes are never bought for device claims");
        DISABLE_CONTROLLER_WARMUP("disable-controller-warmup", BOOL, "true", "A standby never keeps a cache");
        ENABLE_PROFILING("enable-profiling", BOOL, "false", "There is no Go profiler");
        MEMORY_LIMIT("memory-limit", "BYTES", "-1", "There is no garbage collector to tune");
        CPU_REQUESTS("cpu-requests", "MILLICORES", "1000", "Concurrency does not depend on it");
        KARPENTER_SERVICE("karpenter-service", "NAME", "", "There are no webhooks");
    }
}

#[derive(Debug)]
pub struct Args {
    pub(super) kubeconfig: Option<PathBuf>,
    pub(super) context: Option<String>,
    /// The flags that were given, by name.
    pub(super) given: BTreeMap<&'static str, String>,
}

impl clap::Args for Args {
    fn augment_args(command: Command) -> Command {
        let kubeconfig = Arg::new("kubeconfig")
            .long("kubeconfig")
            .value_name("FILE")
            .value_parser(value_parser!(PathBuf))
            .help("The cluster, if not that of KUBECONFIG, of the pod or of ~/.kube/config");
        let context = Arg::new("context").long("context").value_name("NAME").help("The kubeconfig's context");
        // As in Go, the last of a repeated flag wins.
        command.args_override_self(true).args([kubeconfig, context]).args(ALL.iter().map(Flag::arg))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl FromArgMatches for Args {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let given =
            ALL.iter().filter_map(|flag| Some((flag.name, matches.get_one::<String>(flag.name)?.clone())));
        Ok(Self {
            kubeconfig: matches.get_one("kubeconfig").cloned(),
            context: matches.get_one("context").cloned(),
            given: given.collect(),
        })
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        *self = Self::from_arg_matches(matches)?;
        Ok(())
    }
}
