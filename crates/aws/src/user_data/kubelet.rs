//! The kubelet's settings, whichever format carries them.

use kerf_api::{Ec2NodeClass, KubeletConfiguration, StringMap, Taint, TaintEffect};
use kerf_model::{label, taint_key};

use super::Registration;
use crate::Settings;

pub(super) struct Kubelet {
    /// Has only the user's reservations: the image works out the others for itself.
    pub config: KubeletConfiguration,
    pub labels: StringMap,
    pub taints: Vec<Taint>,
}

impl Kubelet {
    pub fn of(class: &Ec2NodeClass, settings: &Settings, node: Registration) -> Self {
        let mut config = class.spec.kubelet.clone().unwrap_or_default();
        config.max_pods = config.max_pods.or(i32::try_from(node.max_pods).ok());
        let named = config.cluster_dns.filter(|addresses| !addresses.is_empty());
        config.cluster_dns = named.or_else(|| settings.cluster_dns.map(|address| vec![address.to_string()]));
        for period in config.eviction_soft_grace_period.iter_mut().flat_map(|periods| periods.values_mut()) {
            *period = period.canonical();
        }

        let allowed = node.labels.iter().filter(|(key, _)| kubelet_may_set(key));
        let mut labels: StringMap =
            allowed.map(|(key, value)| (key.to_string(), value.to_string())).collect();
        // The kubelet has the claim's taints from the start. Copying them again on registration would
        // put back a startup taint that was already lifted.
        labels.insert(label::DO_NOT_SYNC_TAINTS.into(), "true".into());
        Self { config, labels, taints: boot_taints(node.taints) }
    }

    /// The first DNS server, which is all that most families take.
    pub fn dns(&self) -> Option<&str> {
        self.config.cluster_dns.as_ref()?.first().map(String::as_str)
    }

    pub fn grace_periods(&self) -> Option<StringMap> {
        let periods = self.config.eviction_soft_grace_period.as_ref()?;
        Some(periods.iter().map(|(signal, period)| (signal.clone(), period.to_string())).collect())
    }

    pub fn labels_flag(&self) -> Result<String, String> {
        Ok(format!("--node-labels={}", list("label", '=', &self.labels)?))
    }

    /// All settings as one command line.
    pub fn flags(&self) -> Result<String, String> {
        let taint = |taint: &Taint| {
            let (key, value) = (&taint.key, taint.value.as_deref().unwrap_or_default());
            check_plain("taint", key, value)?;
            Ok(format!("{key}{}{value}:{}", if value.is_empty() { "" } else { "=" }, taint.effect))
        };
        let taints = self.taints.iter().map(taint).collect::<Result<Vec<_>, String>>()?;
        let map = |field, separator, pairs: &Option<StringMap>| {
            let what = format!("entry of spec.kubelet.{field}");
            let given = pairs.as_ref().filter(|pairs| !pairs.is_empty());
            given.map(|pairs| list(&what, separator, pairs)).transpose()
        };
        let number = |value: Option<i32>| value.map(|value| value.to_string());
        let config = &self.config;
        let flags = [
            ("register-with-taints", Some(format!("\"{}\"", taints.join(",")))),
            ("max-pods", number(config.max_pods)),
            ("pods-per-core", number(config.pods_per_core)),
            ("system-reserved", map("systemReserved", '=', &config.system_reserved)?),
            ("kube-reserved", map("kubeReserved", '=', &config.kube_reserved)?),
            ("eviction-hard", map("evictionHard", '<', &config.eviction_hard)?),
            ("eviction-soft", map("evictionSoft", '<', &config.eviction_soft)?),
            ("eviction-soft-grace-period", map("evictionSoftGracePeriod", '=', &self.grace_periods())?),
            ("eviction-max-pod-grace-period", number(config.eviction_max_pod_grace_period)),
            ("image-gc-high-threshold", number(config.image_gc_high_threshold_percent)),
            ("image-gc-low-threshold", number(config.image_gc_low_threshold_percent)),
            ("cpu-cfs-quota", config.cpu_cfs_quota.map(|enforced| enforced.to_string())),
        ];
        let given = flags.into_iter().filter_map(|(name, value)| Some(format!(" --{name}={}", value?)));
        Ok(self.labels_flag()? + &given.collect::<String>())
    }
}

fn list(what: &str, separator: char, pairs: &StringMap) -> Result<String, String> {
    let item = |(key, value): (&String, &String)| {
        check_plain(what, key, value).map(|()| format!("{key}{separator}{value}"))
    };
    Ok(format!("\"{}\"", pairs.iter().map(item).collect::<Result<Vec<_>, _>>()?.join(",")))
}

/// The image pastes flags into a service definition and has them split into words again, so no
/// quoting of ours would last. Kubernetes allows no other characters in any of these.
fn check_plain(what: &str, key: &str, value: &str) -> Result<(), String> {
    match key.chars().chain(value.chars()).all(|c| c.is_alphanumeric() || "-_./%+".contains(c)) {
        true => Ok(()),
        false => Err(format!("{key:?}: {value:?} is not a valid {what}")),
    }
}

/// The kubelet refuses to start with two taints of one key and effect.
fn boot_taints(taints: &[Taint]) -> Vec<Taint> {
    let unregistered = Taint::new(taint_key::UNREGISTERED, TaintEffect::NoExecute);
    let mut distinct: Vec<Taint> = Vec::new();
    for taint in taints.iter().chain([&unregistered]) {
        if !distinct.iter().any(|known| known.is_same(taint)) {
            distinct.push(Taint { time_added: None, ..taint.clone() });
        }
    }
    distinct
}

/// A kubelet that gives itself an unknown label of Kubernetes' own domains does not start.
fn kubelet_may_set(key: &str) -> bool {
    !label::is_within(key, "kubernetes.io") && !label::is_within(key, "k8s.io")
}
