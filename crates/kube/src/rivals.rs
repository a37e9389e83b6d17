//! Finds a controller that leads by a Lease in another namespace.
//!
//! A Lease excludes only those who ask for that very Lease, and Karpenter keeps its own in whichever
//! namespace it was installed in. It never looks elsewhere, so it is kerf that must give way.

use std::collections::BTreeMap;
use std::fmt;
use std::time::{Duration, Instant};

use kerf_engine::KubeError;
use serde::Deserialize;
use serde_json::Value;
use tokio::time::sleep;
use tracing::{error, info};

use crate::client::{Call, Client, decode};
use crate::controller_pod::ControllerPod;
use crate::lease::REQUEST_TIMEOUT;
use crate::observation::Observation;
use crate::path::segment;

/// How often a leader looks. A Karpenter that has just started needs longer than this to act.
const INTERVAL: Duration = Duration::from_secs(2);
/// The API server goes through all its pods to answer, so those are asked for less often.
const POD_INTERVAL: Duration = Duration::from_secs(15);
/// Whoever can write a Lease chooses its duration, so none counts for longer without a renewal.
const LONGEST_DURATION: Duration = Duration::from_secs(60);
/// What both charts call their controllers' pods, unless `nameOverride` is set.
const CONTROLLERS: &str = "app.kubernetes.io/name in (karpenter,kerf)";
/// Karpenter's.
pub const DEFAULT_LEASE: &str = "karpenter-leader-election";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rival {
    /// That of its Lease.
    pub namespace: String,
    pub holder: String,
}

impl fmt::Display for Rival {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} leads by a lease in the namespace {}", self.holder, self.namespace)
    }
}

pub struct Rivals {
    client: Client,
    namespace: String,
    name: String,
    cluster: String,
    /// By namespace.
    leases: BTreeMap<String, Observation>,
    /// What the pods last showed, and when. Absent while Leases can be listed.
    by_pods: Option<(Option<Rival>, Instant)>,
}

#[derive(Deserialize)]
struct List {
    items: Vec<Value>,
}

impl Rivals {
    /// Takes this process's own Lease, and the name of its cluster.
    pub fn new(client: Client, namespace: &str, name: &str, cluster: &str) -> Self {
        Self {
            client,
            namespace: namespace.into(),
            name: name.into(),
            cluster: cluster.into(),
            leases: BTreeMap::new(),
            by_pods: None,
        }
    }

    /// A Lease that was left behind counts as held until this has seen it unchanged for its duration.
    pub async fn look(&mut self) -> Result<Option<Rival>, KubeError> {
        if let Some((rival, at)) = &self.by_pods
            && at.elapsed() < POD_INTERVAL
        {
            return Ok(rival.clone());
        }
        match self
            .list("/apis/coordination.k8s.io/v1/leases", "field", &format!("metadata.name={}", self.name))
            .await
        {
            Ok(leases) => {
                self.by_pods = None;
                Ok(self.among_leases(&leases))
            }
            // Karpenter's stock role reads Leases in its own namespace only, but pods in all.
            Err(KubeError::Refused { code: 403, .. }) => {
                let pods = self.list("/api/v1/pods", "label", CONTROLLERS).await?;
                let rival = self.among_pods(&pods);
                if self.by_pods.replace((rival.clone(), Instant::now())).is_none() {
                    info!("may not list leases in other namespaces, so looking for controllers' pods there");
                }
                Ok(rival)
            }
            Err(error) => Err(error),
        }
    }

    /// Returns once there is one.
    pub async fn appear(&mut self) -> Rival {
        loop {
            sleep(INTERVAL).await;
            match self.look().await {
                Ok(Some(rival)) => return rival,
                Ok(None) => {}
                Err(error) => error!(%error, "could not look for a leader in another namespace"),
            }
        }
    }

    /// From the API server's cache, since etcd would read out every Node's Lease to find these.
    async fn list(&self, collection: &str, by: &str, selector: &str) -> Result<Vec<Value>, KubeError> {
        let path = format!("{collection}?resourceVersion=0&{by}Selector={}", segment(selector));
        Ok(decode::<List>(&self.client.call_now(&path, Call::Get, REQUEST_TIMEOUT).await?)?.items)
    }

    fn among_leases(&mut self, leases: &[Value]) -> Option<Rival> {
        let now = Instant::now();
        let mut earlier = std::mem::take(&mut self.leases);
        for lease in leases {
            let namespace = lease["metadata"]["namespace"].as_str().unwrap_or_default();
            if namespace != self.namespace {
                let mut seen = earlier.remove(namespace).unwrap_or_else(|| Observation::new(lease, now));
                seen.update(lease, now);
                self.leases.insert(namespace.into(), seen);
            }
        }
        // A Lease that was deleted is forgotten only when its time is up: its holder is still acting.
        self.leases.extend(earlier.into_iter().filter(|(_, seen)| holder(seen, now).is_some()));
        self.leases.iter().find_map(|(namespace, seen)| {
            Some(Rival { namespace: namespace.clone(), holder: holder(seen, now)?.into() })
        })
    }

    /// A running controller that asks for a Lease like this one's elsewhere has it, or soon will.
    ///
    /// Two kerfs thus give way to each other. Neither could learn from a pod that the other has stopped acting.
    fn among_pods(&self, pods: &[Value]) -> Option<Rival> {
        let mut controllers = pods.iter().filter_map(|pod| ControllerPod::of(pod, &self.cluster, &self.name));
        let pod = controllers.find(|pod| pod.lease_namespace != self.namespace)?;
        Some(Rival { holder: format!("the pod {}", pod.name), namespace: pod.lease_namespace })
    }
}

fn holder(seen: &Observation, now: Instant) -> Option<&str> {
    seen.live_holder(now).filter(|_| seen.unchanged_for(now) < LONGEST_DURATION)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::script::{Script, page};

    fn rivals(answers: impl IntoIterator<Item = (u16, String)>) -> Rivals {
        Rivals::new(Script::new(answers).client(), "kube-system", DEFAULT_LEASE, "demo")
    }

    fn leases(all: &[(&str, &str, u8)]) -> (u16, String) {
        let lease = |(namespace, holder, renewed): &(&str, &str, u8)| {
            let spec = json!({"holderIdentity": holder, "leaseDurationSeconds": 15, "renewTime": renewed.to_string()});
            json!({"metadata": {"namespace": namespace}, "spec": spec})
        };
        page(&Vec::from_iter(all.iter().map(lease)), "")
    }

    async fn holder_after(seconds: u64, rivals: &mut Rivals) -> Option<String> {
        rivals.leases.values_mut().for_each(|seen| seen.since -= Duration::from_secs(seconds));
        rivals.look().await.unwrap().map(|rival| rival.holder)
    }

    #[tokio::test]
    async fn a_lease_elsewhere_counts_until_it_has_stood_still_for_its_duration() {
        let ours = ("kube-system", "me", 1);
        let mut rivals = rivals([
            leases(&[ours, ("released", "", 1)]),
            leases(&[ours, ("karpenter", "old", 1)]),
            leases(&[("karpenter", "old", 2)]),
            leases(&[]),
            leases(&[("karpenter", "old", 2)]),
        ]);
        assert_eq!(holder_after(0, &mut rivals).await, None);
        for seconds in [0, 15, 5] {
            assert_eq!(holder_after(seconds, &mut rivals).await.as_deref(), Some("old"));
        }
        assert_eq!(holder_after(10, &mut rivals).await, None);
    }

    #[tokio::test]
    async fn a_lease_counts_for_a_minute_at_most_and_is_forgotten_once_it_is_deleted_too() {
        let spec = json!({"holderIdentity": "tenant", "leaseDurationSeconds": 2_000_000_000});
        let endless = page(&[json!({"metadata": {"namespace": "shop"}, "spec": spec})], "");
        let mut rivals = rivals([endless.clone(), endless.clone(), endless, leases(&[])]);
        assert_eq!(holder_after(0, &mut rivals).await.as_deref(), Some("tenant"));
        for seconds in [60, 0, 0] {
            assert_eq!(holder_after(seconds, &mut rivals).await, None);
        }
        assert!(rivals.leases.is_empty());
    }

    #[tokio::test]
    async fn no_answer_is_not_taken_for_no_rival() {
        assert!(rivals([(500, String::new())]).look().await.is_err());
        assert!(rivals([(403, String::new()), (403, String::new())]).look().await.is_err());
    }

    /// `words` are arguments and `NAME=value` variables, as on a shell's command line.
    fn controller(namespace: &str, state: &str, words: &str) -> Value {
        let (variables, args): (Vec<&str>, Vec<&str>) =
            words.split_whitespace().partition(|word| word.starts_with(char::is_uppercase));
        let variables = variables.iter().filter_map(|word| word.split_once('='));
        let env = Vec::from_iter(variables.map(|(name, value)| json!({"name": name, "value": value})));
        json!({
            "metadata": {"namespace": namespace, "name": "a"},
            "spec": {"containers": [{"env": env, "args": args}]},
            "status": {"containerStatuses": [{"state": {state: {}}}]},
        })
    }

    /// The rival's namespace, for a process that may not list Leases and has run for `age`.
    async fn rival_among(pods: &[Value]) -> Option<String> {
        let mut rivals = rivals([(403, String::new()), page(pods, "")]);
        rivals.look().await.unwrap().map(|rival| rival.namespace)
    }

    #[tokio::test]
    async fn under_stock_rights_only_a_running_controller_with_a_lease_elsewhere_counts() {
        for (namespace, state, words, expected) in [
            ("karpenter", "running", "CLUSTER_NAME=demo", Some("karpenter")),
            ("karpenter", "running", "CLUSTER_NAME=other --cluster-name demo", Some("karpenter")),
            ("karpenter", "running", "CLUSTER_NAME=$(NAME)", Some("karpenter")),
            ("karpenter", "running", "CLUSTER_NAME=demo OBSERVE=true --observe=false", Some("karpenter")),
            ("kube-system", "running", "CLUSTER_NAME=demo LEADER_ELECTION_NAMESPACE=locks", Some("locks")),
            ("kube-system", "running", "CLUSTER_NAME=demo", None),
            ("karpenter", "terminated", "CLUSTER_NAME=demo", None),
            ("karpenter", "running", "", None),
            ("karpenter", "running", "CLUSTER_NAME=other", None),
            ("karpenter", "running", "CLUSTER_NAME=demo OBSERVE=1", None),
            ("karpenter", "running", "CLUSTER_NAME=demo run --observe", None),
            ("karpenter", "running", "CLUSTER_NAME=demo LEADER_ELECTION_NAME=another-cloud", None),
            ("karpenter", "running", "CLUSTER_NAME=demo LEADER_ELECTION_NAMESPACE=kube-system", None),
        ] {
            let found = rival_among(&[controller(namespace, state, words)]).await;
            assert_eq!(found.as_deref(), expected, "{namespace} {state} {words}");
        }
    }
}
