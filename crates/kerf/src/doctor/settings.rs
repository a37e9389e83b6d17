//! The settings that the installation has or will have, each with where it came from.
//!
//! A flag beats the installed Deployment, which beats what is discovered, which beats the default. They are
//! offered in that order, and the first offer stands.

use std::collections::BTreeMap;

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use clap::builder::NonEmptyStringValueParser;
use kerf_api::go_boolean;
use serde::Serialize;

use super::gap::{Gap, Seen};
use crate::decisions::parse_gates;
use crate::live::deployment::Deployment;

macro_rules! settings {
    ($($(#[$attribute:meta])* $field:ident: $key:ident = $name:literal;)*) => {
        #[derive(clap::Args)]
        #[command(next_help_heading = "Settings, if not those of the installed kerf or Karpenter")]
        pub struct Flags {
            $($(#[$attribute])* #[arg(long = $name)] $field: Option<String>,)*
        }

        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub enum Key {
            $($key,)*
        }

        impl Key {
            /// That of its flag.
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$key => $name,)*
                }
            }
        }

        impl From<Flags> for Settings {
            fn from(flags: Flags) -> Self {
                let mut settings = Self::default();
                $(settings.offer(Key::$key, flags.$field.as_deref(), Source::Flag, concat!("--", $name));)*
                settings
            }
        }
    };
}

settings! {
    /// The cluster's name in EKS
    #[arg(value_name = "NAME", value_parser = NonEmptyStringValueParser::new())]
    cluster_name: ClusterName = "cluster-name";
    /// The AWS region that the controller is set to
    #[arg(value_name = "REGION", value_parser = NonEmptyStringValueParser::new())]
    region: Region = "region";
    /// The controller's namespace
    #[arg(short, value_name = "NAME", value_parser = NonEmptyStringValueParser::new())]
    namespace: Namespace = "namespace";
    /// The controller's service account
    #[arg(value_name = "NAME", value_parser = NonEmptyStringValueParser::new())]
    service_account: ServiceAccount = "service-account";
    /// The name or ARN of the controller's IAM role
    #[arg(value_name = "ROLE", value_parser = NonEmptyStringValueParser::new())]
    controller_role: ControllerRole = "controller-role";
    /// The name of the nodes' IAM role, while there is no EC2NodeClass
    #[arg(value_name = "ROLE", value_parser = NonEmptyStringValueParser::new())]
    node_role: NodeRole = "node-role";
    /// The name of the SQS queue, or '' for none
    #[arg(value_name = "NAME")]
    interruption_queue: InterruptionQueue = "interruption-queue";
    /// The API server's address for new nodes, or '' for EKS's
    #[arg(value_name = "URL")]
    cluster_endpoint: ClusterEndpoint = "cluster-endpoint";
    /// The CA for new nodes, or '' for the one that pods are given
    #[arg(value_name = "BASE64", value_parser = bundle)]
    cluster_ca_bundle: ClusterCaBundle = "cluster-ca-bundle";
    /// Name=true or Name=false, with commas
    #[arg(value_name = "GATES", value_parser = gates)]
    feature_gates: FeatureGates = "feature-gates";
    /// The controller avoids the AWS services that have no VPC endpoint
    #[arg(value_name = "BOOL", value_parser = boolean, num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    isolated_vpc: IsolatedVpc = "isolated-vpc";
    /// The controller follows zonal shifts
    #[arg(value_name = "BOOL", value_parser = boolean, num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    enable_zonal_shift: ZonalShift = "enable-zonal-shift";
    /// Network interfaces that hold no pods
    #[arg(value_name = "COUNT", value_parser = count)]
    reserved_enis: ReservedEnis = "reserved-enis";
    /// The Lease's name
    #[arg(value_name = "NAME", value_parser = NonEmptyStringValueParser::new())]
    leader_election_name: LeaseName = "leader-election-name";
    /// The Lease's namespace
    #[arg(value_name = "NAME", value_parser = NonEmptyStringValueParser::new())]
    leader_election_namespace: LeaseNamespace = "leader-election-namespace";
    /// The Helm release that is to own the CRDs, in the controller's namespace
    #[arg(value_name = "NAME", value_parser = NonEmptyStringValueParser::new())]
    crd_release: CrdRelease = "crd-release";
}

pub use kerf_kube::DEFAULT_LEASE;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Source {
    Flag,
    Deployment,
    Discovered,
    Default,
}

#[derive(Clone, Debug, Serialize)]
pub struct Setting {
    pub name: &'static str,
    pub value: String,
    pub source: Source,
    /// The source in words.
    pub origin: String,
}

#[derive(Clone, Debug, Default)]
pub struct Settings {
    known: BTreeMap<Key, Setting>,
    /// Those that the Deployment may take from somewhere that was not read.
    hidden: BTreeMap<Key, Gap>,
}

impl Key {
    /// The controller's variable.
    pub fn variable(self) -> String {
        match self {
            Self::Region => "AWS_REGION".into(),
            _ => self.name().to_uppercase().replace('-', "_"),
        }
    }
}

impl Settings {
    /// An empty flag stands too, and means that the setting is to have no value.
    pub fn offer(&mut self, key: Key, value: Option<&str>, source: Source, origin: &str) {
        if let Some(value) = value.filter(|value| source == Source::Flag || !value.is_empty()) {
            let setting = Setting { name: key.name(), value: value.into(), source, origin: origin.into() };
            let known = self.known.entry(key).or_insert(setting.clone());
            if key == Key::ClusterCaBundle && known.value.is_empty() && source == Source::Discovered {
                *known = setting;
            }
        }
    }

    pub fn discover(&mut self, key: Key, value: Option<&str>, origin: &str) {
        self.offer(key, value, Source::Discovered, origin);
    }

    pub fn assume(&mut self, key: Key, value: &str) {
        self.offer(key, Some(value), Source::Default, "the default");
    }

    pub fn take_from(&mut self, deployment: &Deployment) {
        let origin = format!("Deployment {deployment}");
        let keys = [
            Key::ClusterName,
            Key::Region,
            Key::InterruptionQueue,
            Key::ClusterEndpoint,
            Key::ClusterCaBundle,
            Key::FeatureGates,
            Key::IsolatedVpc,
            Key::ZonalShift,
            Key::ReservedEnis,
            Key::LeaseName,
            Key::LeaseNamespace,
        ];
        let variables = keys.map(|key| (key, key.variable()));
        for (key, variable) in variables.into_iter().chain([(Key::Region, "AWS_DEFAULT_REGION".into())]) {
            match deployment.setting(&variable) {
                Ok(value) => self.offer(key, value, Source::Deployment, &origin),
                Err(_) if self.known.contains_key(&key) || self.hidden.contains_key(&key) => {}
                Err(why) => {
                    self.hidden.insert(key, Gap::blocked(format!("{why}; give it with --{}", key.name())));
                }
            }
        }
        self.offer(Key::Namespace, Some(&deployment.namespace), Source::Deployment, &origin);
        self.offer(Key::ServiceAccount, Some(deployment.service_account()), Source::Deployment, &origin);
    }

    pub fn get(&self, key: Key) -> Option<&str> {
        self.known.get(&key).map(|setting| setting.value.as_str()).filter(|value| !value.is_empty())
    }

    /// For a setting that has a default.
    pub fn text(&self, key: Key) -> &str {
        self.get(key).unwrap_or_default()
    }

    /// For a setting whose absence would be a finding, or whose guessed value could make one.
    pub fn certain(&self, key: Key) -> Seen<Option<&str>> {
        self.hidden.get(&key).map_or(Ok(self.get(key)), |gap| Err(gap.clone()))
    }

    pub fn require(&self, key: Key) -> Seen<&str> {
        let words = key.name().replace('-', " ");
        self.get(key)
            .ok_or_else(|| Gap::blocked(format!("the {words} is not known; give it with --{}", key.name())))
    }

    pub fn source(&self, key: Key) -> Option<Source> {
        self.known.get(&key).map(|setting| setting.source)
    }

    pub fn origin(&self, key: Key) -> &str {
        self.known.get(&key).map_or("", |setting| &setting.origin)
    }

    pub fn is_on(&self, key: Key) -> bool {
        go_boolean(self.text(key)).unwrap_or(false)
    }

    pub fn gate(&self, name: &str) -> Option<bool> {
        parse_gates(self.text(Key::FeatureGates))?.get(name).copied()
    }

    pub fn all(&self) -> Vec<Setting> {
        self.known.values().cloned().collect()
    }
}

fn checked(text: &str, is_valid: bool, expected: &'static str) -> Result<String, &'static str> {
    is_valid.then(|| text.into()).ok_or(expected)
}

/// A CA bundle is PEM text in base64, which may be broken into lines.
pub fn decode_bundle(text: &str) -> Option<Vec<u8>> {
    BASE64_STANDARD.decode(text.replace(['\r', '\n'], "")).ok()
}

fn bundle(text: &str) -> Result<String, &'static str> {
    checked(text, decode_bundle(text).is_some(), "expected the PEM certificate encoded in base64")
}

fn gates(text: &str) -> Result<String, &'static str> {
    checked(text, parse_gates(text).is_some(), "expected the form A=true,B=false")
}

fn boolean(text: &str) -> Result<String, &'static str> {
    checked(text, go_boolean(text).is_some(), "expected true or false")
}

fn count(text: &str) -> Result<String, &'static str> {
    checked(text, text.parse::<u32>().is_ok(), "expected a whole number")
}
