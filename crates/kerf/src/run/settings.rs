//! From flags and variables to settings, by Karpenter's rules.
//!
//! A flag beats its variable, which beats the default. A number, boolean or duration that cannot be
//! parsed is fatal in a flag, and gives the default in a variable. A value that parses but is not
//! allowed is always fatal.

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::ops::RangeInclusive;

use anyhow::{Error, Result, anyhow};
use axum::http::Uri;
use jiff::SignedDuration;
use kerf_api::go_boolean;
use kerf_engine::{Allowance, FeatureGates, Rates};
use tracing::{Level, warn};

use super::flags::{self, Args, Flag};
use super::{logging, server};
use crate::decisions::{self, RESERVED_CAPACITY};

#[derive(Debug)]
pub struct Settings {
    pub kube: kerf_kube::Options,
    /// Report only.
    pub observe: bool,
    /// Absent if leader election is turned off.
    pub lease: Option<Lease>,
    /// Without its seed.
    pub engine: kerf_engine::Settings,
    /// Without what must be discovered from the cluster and the SDK.
    pub aws: kerf_aws::Settings,
    pub server: server::Settings,
    pub logging: logging::Settings,
    pub notices: Vec<Notice>,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Lease {
    pub name: String,
    pub namespace: Option<String>,
}

/// Something to say about a setting once there is a log.
#[derive(Debug, PartialEq, Eq)]
pub enum Notice {
    Unparsable { variable: String, value: String, default: &'static str },
    NoEffect { setting: String, why: &'static str },
}

impl Notice {
    pub fn log(&self) {
        match self {
            Self::Unparsable { variable, value, default } => {
                warn!(variable, value, default, "using the default for a variable that cannot be parsed");
            }
            Self::NoEffect { setting, why } => warn!(setting, why, "setting has no effect"),
        }
    }
}

impl Settings {
    /// Those of a controller that has no flags.
    pub fn of_variables(variable: &dyn Fn(&str) -> Option<String>) -> Result<Self> {
        Self::resolve(Args { kubeconfig: None, context: None, given: BTreeMap::new() }, variable)
    }

    pub fn resolve(args: Args, variable: &dyn Fn(&str) -> Option<String>) -> Result<Self> {
        let mut read = Reader { given: args.given, variable, notices: Vec::new() };
        let engine = kerf_engine::Settings {
            batch_idle: read.duration(flags::BATCH_IDLE_DURATION, SignedDuration::ZERO)?,
            batch_max: read.duration(flags::BATCH_MAX_DURATION, SignedDuration::ZERO)?,
            ignore_preferences: read
                .choice(flags::PREFERENCE_POLICY, &[("Respect", false), ("Ignore", true)])?,
            relax_min_values: read
                .choice(flags::MIN_VALUES_POLICY, &[("Strict", false), ("BestEffort", true)])?,
            steer: !read.boolean(flags::DISABLE_STEERING)?,
            steer_scale_down: read.boolean(flags::STEER_SCALE_DOWN)?,
            consolidation_threshold: read.threshold()?,
            gates: read.engine_gates()?,
            observe_cluster_state: !read.boolean(flags::DISABLE_CLUSTER_STATE_OBSERVABILITY)?,
            interruption_queue: read.optional(flags::INTERRUPTION_QUEUE).map(Into::into),
            rates: Some(read.rates()?),
            ..kerf_engine::Settings::default()
        };
        let aws = kerf_aws::Settings { min_values_best_effort: engine.relax_min_values, ..read.aws()? };
        let kube = kerf_kube::Options {
            kubeconfig: args.kubeconfig,
            context: args.context,
            qps: read.positive(flags::KUBE_CLIENT_QPS)?,
            burst: read.positive(flags::KUBE_CLIENT_BURST)?,
        };
        let (lease, server, logging) = (read.lease()?, read.server()?, read.logging()?);
        let observe = read.observe()?;
        read.inert()?;
        Ok(Self { kube, observe, lease, engine, aws, server, logging, notices: read.notices })
    }
}

struct Reader<'a> {
    given: BTreeMap<&'static str, String>,
    variable: &'a dyn Fn(&str) -> Option<String>,
    notices: Vec<Notice>,
}

impl Reader<'_> {
    fn aws(&mut self) -> Result<kerf_aws::Settings> {
        let is_url = |text: &str| {
            text.parse::<Uri>()
                .is_ok_and(|url| url.scheme().is_some() && url.host().is_some_and(|h| !h.is_empty()))
        };
        let cluster_endpoint = self.optional(flags::CLUSTER_ENDPOINT);
        if !cluster_endpoint.as_deref().is_none_or(is_url) {
            return Err(self.invalid(flags::CLUSTER_ENDPOINT, "a URL such as https://example.com"));
        }
        let overhead =
            self.parsed(flags::VM_MEMORY_OVERHEAD_PERCENT, "a number", |text| text.parse().ok())?;
        if !(0.0..1.0).contains(&overhead) {
            return Err(self.invalid(flags::VM_MEMORY_OVERHEAD_PERCENT, "from 0 to below 1 (0.075 is 7.5%)"));
        }
        Ok(kerf_aws::Settings {
            cluster_name: self.required(flags::CLUSTER_NAME)?,
            cluster_endpoint,
            cluster_ca_bundle: self.text(flags::CLUSTER_CA_BUNDLE),
            vm_memory_overhead_percent: overhead,
            reserved_enis: self.integer(flags::RESERVED_ENIS, 0..=u32::MAX)?,
            isolated_vpc: self.boolean(flags::ISOLATED_VPC)?,
            zonal_shift: self.boolean(flags::ENABLE_ZONAL_SHIFT)?,
            disable_dry_run: self.boolean(flags::DISABLE_DRY_RUN)?,
            eks_control_plane: self.boolean(flags::EKS_CONTROL_PLANE)?,
            ami_refresh_interval: self.duration(flags::AMI_REFRESH_INTERVAL, SignedDuration::from_mins(1))?,
            subnet_refresh_interval: self
                .duration(flags::SUBNET_REFRESH_INTERVAL, SignedDuration::from_mins(1))?,
            reserved_capacity: self.gates()?.get(RESERVED_CAPACITY).copied().unwrap_or(true),
            ..kerf_aws::Settings::default()
        })
    }

    /// Unlike other variables, a mistyped one is fatal: its default would have an observer act.
    fn observe(&self) -> Result<bool> {
        match self.optional(flags::OBSERVE) {
            Some(text) => go_boolean(&text).ok_or_else(|| self.invalid(flags::OBSERVE, "true or false")),
            None => Ok(false),
        }
    }

    /// EC2's buckets hold ten seconds of launches.
    fn rates(&mut self) -> Result<Rates> {
        let per_second = self.parsed(flags::LAUNCH_RATE, "a number", |text| text.parse().ok())?;
        if !(0.1..=1000.0).contains(&per_second) {
            return Err(self.invalid(flags::LAUNCH_RATE, "from 0.1 to 1000"));
        }
        let mut rates = kerf_aws::RATES;
        rates.launch.calls = Allowance { burst: 10.0 * per_second, per_second };
        Ok(rates)
    }

    fn gates(&self) -> Result<BTreeMap<String, bool>> {
        decisions::parse_gates(&self.text(flags::FEATURE_GATES))
            .ok_or_else(|| self.invalid(flags::FEATURE_GATES, "of the form A=true,B=false"))
    }

    fn engine_gates(&mut self) -> Result<FeatureGates> {
        let mut gates = FeatureGates::default();
        for (name, on) in self.gates()? {
            if !gates.set(&name, on) && name != RESERVED_CAPACITY {
                let setting = format!("feature gate {name}");
                self.notices.push(Notice::NoEffect { setting, why: "There is no gate of this name" });
            }
        }
        Ok(gates)
    }

    fn threshold(&mut self) -> Result<f64> {
        let flag = flags::CONSOLIDATION_THRESHOLD;
        let value = self.parsed(flag, "a number", |text| text.parse().ok())?;
        if decisions::is_threshold(value) {
            Ok(value)
        } else {
            Err(self.invalid(flag, "a number of 0 or more"))
        }
    }

    fn lease(&mut self) -> Result<Option<Lease>> {
        if self.boolean(flags::DISABLE_LEADER_ELECTION)? {
            return Ok(None);
        }
        let name = self.required(flags::LEADER_ELECTION_NAME)?;
        Ok(Some(Lease { name, namespace: self.optional(flags::LEADER_ELECTION_NAMESPACE) }))
    }

    fn server(&mut self) -> Result<server::Settings> {
        let address = self.optional(flags::BIND_ADDRESS).map(|text| text.parse()).transpose();
        Ok(server::Settings {
            address: address.map_err(|_| self.invalid(flags::BIND_ADDRESS, "an IP address"))?,
            health_port: self.integer(flags::HEALTH_PROBE_PORT, 0..=u16::MAX)?,
            metrics_port: self.integer(flags::METRICS_PORT, 0..=u16::MAX)?,
        })
    }

    fn logging(&self) -> Result<logging::Settings> {
        let paths = |flag: Flag| {
            let text = self.optional(flag).unwrap_or_else(|| flag.default.to_owned());
            text.split(',').map(str::trim).filter(|path| !path.is_empty()).map(str::to_owned).collect()
        };
        let levels = [("debug", Level::DEBUG), ("info", Level::INFO), ("error", Level::ERROR)];
        Ok(logging::Settings {
            level: match self.optional(flags::LOG_LEVEL) {
                Some(_) => self.choice(flags::LOG_LEVEL, &levels)?,
                None => Level::INFO,
            },
            outputs: paths(flags::LOG_OUTPUT_PATHS),
            error_outputs: paths(flags::LOG_ERROR_OUTPUT_PATHS),
        })
    }

    /// Notes each setting without effect that differs from its default.
    fn inert(&mut self) -> Result<()> {
        for &flag in flags::ALL.iter().filter(|flag| flag.is_inert()) {
            let value = if go_boolean(flag.default).is_some() {
                self.boolean(flag)?.to_string()
            } else if flag.default.parse::<i64>().is_ok() {
                self.integer(flag, i64::MIN..=i64::MAX)?.to_string()
            } else {
                self.text(flag)
            };
            if value != flag.default {
                self.notices.push(Notice::NoEffect { setting: self.source(flag), why: flag.help });
            }
        }
        Ok(())
    }

    /// A variable that is set but empty is empty text, not the default.
    fn text(&self, flag: Flag) -> String {
        let set = self.given.get(flag.name).cloned().or_else(|| (self.variable)(&flag.variable()));
        set.unwrap_or_else(|| flag.default.to_owned())
    }

    fn optional(&self, flag: Flag) -> Option<String> {
        Some(self.text(flag)).filter(|text| !text.is_empty())
    }

    fn required(&self, flag: Flag) -> Result<String> {
        self.optional(flag).ok_or_else(|| anyhow!("--{} or {} is required", flag.name, flag.variable()))
    }

    fn choice<T: Copy>(&self, flag: Flag, choices: &[(&str, T)]) -> Result<T> {
        let text = self.text(flag);
        choices.iter().find(|(name, _)| *name == text).map(|(_, value)| *value).ok_or_else(|| {
            let names: Vec<&str> = choices.iter().map(|(name, _)| *name).collect();
            self.invalid(flag, &format!("one of {}", names.join(", ")))
        })
    }

    fn parsed<T>(&mut self, flag: Flag, expected: &str, parse: impl Fn(&str) -> Option<T>) -> Result<T> {
        let text = self.text(flag);
        let mut value = parse(&text);
        if value.is_none() && !self.given.contains_key(flag.name) {
            value = parse(flag.default);
            if !text.is_empty() {
                let notice =
                    Notice::Unparsable { variable: flag.variable(), value: text, default: flag.default };
                self.notices.push(notice);
            }
        }
        value.ok_or_else(|| self.invalid(flag, expected))
    }

    fn boolean(&mut self, flag: Flag) -> Result<bool> {
        self.parsed(flag, "true or false", go_boolean)
    }

    fn integer<T>(&mut self, flag: Flag, allowed: RangeInclusive<T>) -> Result<T>
    where
        T: TryFrom<i64> + PartialOrd + std::fmt::Display,
    {
        let value: i64 = self.parsed(flag, "a whole number", |text| text.parse().ok())?;
        let value = T::try_from(value).ok().filter(|value| allowed.contains(value));
        value.ok_or_else(|| self.invalid(flag, &format!("from {} to {}", allowed.start(), allowed.end())))
    }

    fn positive(&mut self, flag: Flag) -> Result<NonZeroU32> {
        Ok(self.integer(flag, 1..=u32::MAX)?.try_into()?)
    }

    fn duration(&mut self, flag: Flag, least: SignedDuration) -> Result<SignedDuration> {
        let parse = |text: &str| text.parse::<kerf_api::Duration>().ok();
        let value = self.parsed(flag, "a duration such as 30s or 1h30m", parse)?.get();
        if value < least { Err(self.invalid(flag, &format!("at least {least:#}"))) } else { Ok(value) }
    }

    /// The flag or the variable, whichever the user wrote.
    fn source(&self, flag: Flag) -> String {
        if self.given.contains_key(flag.name) { format!("--{}", flag.name) } else { flag.variable() }
    }

    fn invalid(&self, flag: Flag, expected: &str) -> Error {
        anyhow!("{} must be {expected}, not {:?}", self.source(flag), self.text(flag))
    }
}

#[cfg(test)]
mod tests {
    use clap::{Args as _, Command, FromArgMatches};

    use super::*;

    /// `words` are flags and `NAME=value` variables, as on a shell's command line.
    fn resolve(words: &str) -> Result<Settings> {
        let is_variable = |word: &&str| word.starts_with(char::is_uppercase);
        let (variables, flags): (Vec<&str>, Vec<&str>) = words.split_whitespace().partition(is_variable);
        let variables: BTreeMap<&str, &str> =
            ["CLUSTER_NAME=c"].iter().chain(&variables).filter_map(|word| word.split_once('=')).collect();
        let matches =
            Args::augment_args(Command::new("run").no_binary_name(true)).try_get_matches_from(flags)?;
        Settings::resolve(Args::from_arg_matches(&matches)?, &|name| {
            variables.get(name).map(|v| v.to_string())
        })
    }

    #[test]
    fn the_defaults_are_those_of_the_engine_and_the_provider() {
        let settings = resolve("").unwrap();
        assert_eq!(
            settings.engine,
            kerf_engine::Settings { rates: Some(kerf_aws::RATES), ..Default::default() }
        );
        assert_eq!(settings.aws, kerf_aws::Settings { cluster_name: "c".into(), ..Default::default() });
        assert_eq!(settings.lease, Some(Lease { name: "karpenter-leader-election".into(), namespace: None }));
        assert_eq!(
            settings.server,
            server::Settings { address: None, health_port: 8081, metrics_port: 8080 }
        );
        assert_eq!(settings.notices, []);
    }

    #[test]
    fn a_flag_beats_a_variable_and_an_earlier_flag() {
        let settings = resolve(
            "ISOLATED_VPC=true --isolated-vpc=false DISABLE_DRY_RUN=T --eks-control-plane \
             METRICS_PORT=1 --metrics-port 2 --metrics-port=3 BATCH_MAX_DURATION=1m1.5s --memory-limit -1",
        )
        .unwrap();
        assert!(!settings.aws.isolated_vpc && settings.aws.disable_dry_run && settings.aws.eks_control_plane);
        assert_eq!(settings.server.metrics_port, 3);
        assert_eq!(settings.engine.batch_max, SignedDuration::from_millis(61_500));
    }

    #[test]
    fn the_settings_of_disruption_reach_the_engine() {
        let engine = resolve("STEER_SCALE_DOWN=true --consolidation-threshold 0").unwrap().engine;
        assert_eq!((engine.steer_scale_down, engine.consolidation_threshold), (true, 0.0));
    }

    #[test]
    fn an_unparsable_variable_gives_the_default_with_a_notice_unless_it_is_empty() {
        let settings = resolve("BATCH_IDLE_DURATION=5 METRICS_PORT= LOG_LEVEL= FEATURE_GATES=").unwrap();
        assert_eq!(settings.engine.batch_idle, SignedDuration::from_secs(1));
        assert_eq!((settings.server.metrics_port, settings.logging.level), (8080, Level::INFO));
        let notice =
            Notice::Unparsable { variable: "BATCH_IDLE_DURATION".into(), value: "5".into(), default: "1s" };
        assert_eq!(settings.notices, [notice]);
    }

    #[test]
    fn a_bad_value_is_refused_by_the_name_that_the_user_wrote() {
        for (words, message) in [
            ("CLUSTER_NAME=", "--cluster-name or CLUSTER_NAME is required"),
            ("--isolated-vpc=yes", r#"--isolated-vpc must be true or false, not "yes""#),
            ("--memory-limit=1Gi", r#"--memory-limit must be a whole number, not "1Gi""#),
            ("METRICS_PORT=70000", r#"METRICS_PORT must be from 0 to 65535, not "70000""#),
            ("AMI_REFRESH_INTERVAL=30s", r#"AMI_REFRESH_INTERVAL must be at least 1m, not "30s""#),
            (
                "CONSOLIDATION_THRESHOLD=-1",
                r#"CONSOLIDATION_THRESHOLD must be a number of 0 or more, not "-1""#,
            ),
            (
                "--consolidation-threshold=inf",
                r#"--consolidation-threshold must be a number of 0 or more, not "inf""#,
            ),
            ("PREFERENCE_POLICY=", r#"PREFERENCE_POLICY must be one of Respect, Ignore, not """#),
            (
                "FEATURE_GATES=NodeRepair",
                r#"FEATURE_GATES must be of the form A=true,B=false, not "NodeRepair""#,
            ),
            (
                "CLUSTER_ENDPOINT=host",
                r#"CLUSTER_ENDPOINT must be a URL such as https://example.com, not "host""#,
            ),
        ] {
            assert_eq!(resolve(words).unwrap_err().to_string(), message);
        }
        for words in
            ["RESERVED_ENIS=-1", "KUBE_CLIENT_QPS=0", "VM_MEMORY_OVERHEAD_PERCENT=NaN", "LOG_LEVEL=warn"]
        {
            assert!(resolve(words).is_err(), "{words}");
        }
    }

    #[test]
    fn a_setting_without_effect_is_noted_when_it_asks_for_something() {
        let settings = resolve(
            "FEATURE_GATES=NodeRepair=true,NodeOverlay=false,ReservedCapacity=false,Drift=true, \
             INTERRUPTION_QUEUE=q --enable-zonal-shift --enable-profiling DISABLE_CONTROLLER_WARMUP=1",
        )
        .unwrap();
        assert!(!settings.aws.reserved_capacity && settings.aws.zonal_shift);
        assert_eq!(settings.engine.interruption_queue.as_deref(), Some("q"));
        assert_eq!(settings.engine.gates, FeatureGates { node_repair: true, ..FeatureGates::default() });
        let noted = settings.notices.iter().map(|notice| match notice {
            Notice::NoEffect { setting, .. } => setting.as_str(),
            Notice::Unparsable { variable, .. } => variable,
        });
        let expected = ["feature gate Drift", "--enable-profiling"];
        assert_eq!(noted.collect::<Vec<_>>(), expected);
    }
}
