//! A kerf or Karpenter, as its pod shows it.

use kerf_api::go_boolean;
use serde_json::Value;

use crate::rivals::DEFAULT_LEASE;

pub(crate) struct ControllerPod {
    /// As `namespace/name`.
    pub(crate) name: String,
    pub(crate) lease_namespace: String,
}

impl ControllerPod {
    /// `None` unless the pod runs, acts on `cluster` and asks for a Lease named `lease`.
    pub(crate) fn of(pod: &Value, cluster: &str, lease: &str) -> Option<Self> {
        let value = |name: &str| setting(pod, name).filter(|value| !value.is_empty());
        let is_on = |name: &str| value(name).and_then(go_boolean).unwrap_or(false);
        let runs =
            items(&pod["status"]["containerStatuses"]).iter().any(|it| it["state"]["running"].is_object());
        // A name that the pod does not show may be this cluster's.
        let acts = runs
            && setting(pod, "CLUSTER_NAME").is_some_and(|name| name.is_empty() || name == cluster)
            && !is_on("OBSERVE")
            && value("LEADER_ELECTION_NAME").unwrap_or(DEFAULT_LEASE) == lease;
        let (namespace, name) = (pod["metadata"]["namespace"].as_str()?, pod["metadata"]["name"].as_str()?);
        acts.then(|| Self {
            name: format!("{namespace}/{name}"),
            lease_namespace: value("LEADER_ELECTION_NAMESPACE").unwrap_or(namespace).to_owned(),
        })
    }
}

/// The value of a variable's flag, or else its own. It is empty if the kubelet fills it in.
fn setting<'a>(pod: &'a Value, variable: &str) -> Option<&'a str> {
    let mut entries = items(&pod["spec"]["containers"]).iter().flat_map(|container| items(&container["env"]));
    let entry = entries.rfind(|entry| entry["name"] == variable);
    let own = entry.map(|entry| entry["value"].as_str().unwrap_or_default());
    flag_value(words(pod), variable).or(own).map(|value| if value.contains("$(") { "" } else { value })
}

/// The last value that a controller's command line gives the flag of `variable`.
pub fn flag_value<'a>(words: impl IntoIterator<Item = &'a str>, variable: &str) -> Option<&'a str> {
    let flag = variable.to_lowercase().replace('_', "-");
    let (mut words, mut given) = (words.into_iter().peekable(), None);
    while let Some(word) = words.next() {
        match word.strip_prefix('-').and_then(|word| word.trim_start_matches('-').strip_prefix(&flag)) {
            Some("") => given = words.next_if(|next| !next.starts_with('-')).or(Some("true")),
            Some(rest) => given = rest.strip_prefix('=').or(given),
            None => {}
        }
    }
    given
}

fn words(pod: &Value) -> Vec<&str> {
    let containers = items(&pod["spec"]["containers"]).iter();
    let words = containers.flat_map(|it| items(&it["command"]).iter().chain(items(&it["args"])));
    words.filter_map(Value::as_str).collect()
}

fn items(array: &Value) -> &[Value] {
    array.as_array().map(Vec::as_slice).unwrap_or_default()
}
