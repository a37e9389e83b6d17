//! Tells from the leaders' Leases who, if anyone, is still acting.
//!
//! As in an election, no two clocks are compared: a Lease is left when it has been seen unchanged for
//! long enough.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use kerf_kube::Observation;
use serde_json::Value;

/// A standby takes a free Lease within this time.
const HANDOVER: Duration = Duration::from_secs(5);

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Leader {
    /// A kerf may be acting, or it is too early to say. With the Lease's namespace and holder.
    Unsettled { namespace: String, holder: String },
    /// Such as Karpenter after a hand-back.
    Other,
    /// Nobody, and a kerf has led.
    KerfHasLeft,
    /// Nobody, and nothing shows that a kerf was the last to lead.
    Nobody,
}

struct Seen {
    observation: Observation,
    has_changed: bool,
    writer: Option<String>,
}

impl Seen {
    fn is_left(&self, now: Instant) -> bool {
        self.observation.unchanged_for(now) >= self.observation.duration().saturating_add(HANDOVER)
    }

    fn holder(&self) -> &str {
        self.observation.holder().unwrap_or_default()
    }

    fn is_kerfs(&self) -> bool {
        self.writer.as_deref() == Some("kerf")
    }

    /// When in doubt it is not.
    fn is_renewed_by_another(&self) -> bool {
        self.has_changed && !self.holder().is_empty() && self.writer.is_some() && !self.is_kerfs()
    }
}

/// kerf's and Karpenter's identities look alike, and their pods can have the same names. But the API
/// server notes the program that wrote each field, by its user agent.
fn writer(lease: &Value) -> Option<String> {
    let mut entries = lease["metadata"]["managedFields"].as_array()?.iter();
    let entry = entries.find(|entry| entry["fieldsV1"]["f:spec"].get("f:holderIdentity").is_some())?;
    entry["manager"].as_str().map(str::to_owned)
}

/// By namespace.
#[derive(Default)]
pub struct Leases(BTreeMap<String, Seen>);

impl Leases {
    /// A Lease that was deleted leaves the last observation in force: its holder is still acting.
    pub fn observe(&mut self, leases: &[Value], now: Instant) -> Leader {
        for lease in leases {
            let namespace = lease["metadata"]["namespace"].as_str().unwrap_or_default();
            let seen = self.0.entry(namespace.into()).or_insert_with(|| Seen {
                observation: Observation::new(lease, now),
                has_changed: false,
                writer: writer(lease),
            });
            if seen.observation.update(lease, now) {
                (seen.has_changed, seen.writer) = (true, writer(lease));
            }
        }
        let live = || self.0.iter().filter(|(_, seen)| !seen.is_left(now));
        if let Some((namespace, seen)) = live().find(|(_, seen)| !seen.is_renewed_by_another()) {
            Leader::Unsettled { namespace: namespace.clone(), holder: seen.holder().into() }
        } else if live().next().is_some() {
            Leader::Other
        } else if self.0.values().any(Seen::is_kerfs) {
            Leader::KerfHasLeft
        } else {
            Leader::Nobody
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn lease(namespace: &str, writer: &str, holder: &str, renewal: u64) -> Value {
        let fields = |manager, field: &str| json!({"manager": manager, "fieldsV1": {"f:spec": {field: {}}}});
        let managed = [fields("earlier", "f:leaseDurationSeconds"), fields(writer, "f:holderIdentity")];
        let seconds = if holder.is_empty() { 1 } else { 15 };
        json!({
            "metadata": {"namespace": namespace, "managedFields": managed},
            "spec": {"holderIdentity": holder, "leaseDurationSeconds": seconds, "renewTime": renewal},
        })
    }

    /// Looks once a second for a minute, and returns the first answer that is settled and its second.
    fn settle(at: impl Fn(u64) -> Vec<Value>) -> Option<(u64, Leader)> {
        let (start, mut leases) = (Instant::now(), Leases::default());
        (0..60)
            .map(|second| (second, leases.observe(&at(second), start + Duration::from_secs(second))))
            .find(|(_, leader)| !matches!(leader, Leader::Unsettled { .. }))
    }

    #[test]
    fn a_kerf_that_renews_or_hands_over_to_a_standby_is_never_taken_for_gone() {
        assert_eq!(settle(|second| vec![lease("a", "kerf", "x", second / 2)]), None);
        assert_eq!(
            settle(|at| vec![if at < 4 { lease("a", "kerf", "", 0) } else { lease("a", "kerf", "y", at) }]),
            None
        );
        assert_eq!(settle(|at| vec![lease("a", "karpenter", "x", at), lease("b", "kerf", "y", at)]), None);
        let unsigned =
            |at| json!({"metadata": {"namespace": "a"}, "spec": {"holderIdentity": "x", "renewTime": at}});
        assert_eq!(settle(|at| vec![unsigned(at)]), None);
    }

    #[test]
    fn a_lease_is_left_once_a_standby_would_have_taken_it() {
        assert_eq!(settle(|_| vec![lease("a", "kerf", "x", 0)]), Some((20, Leader::KerfHasLeft)));
        assert_eq!(settle(|_| vec![lease("a", "kerf", "", 0)]), Some((6, Leader::KerfHasLeft)));
        assert_eq!(settle(|_| vec![lease("a", "karpenter", "x", 0)]), Some((20, Leader::Nobody)));
        assert_eq!(settle(|_| vec![]), Some((0, Leader::Nobody)));
        let deleted = |second| if second == 0 { vec![lease("a", "kerf", "x", 0)] } else { vec![] };
        assert_eq!(settle(deleted), Some((20, Leader::KerfHasLeft)));
    }

    #[test]
    fn another_leader_is_known_by_its_first_renewal() {
        assert_eq!(settle(|second| vec![lease("a", "karpenter", "x", second / 2)]), Some((2, Leader::Other)));
        let elsewhere = |second| vec![lease("a", "karpenter", "x", second), lease("b", "kerf", "y", 0)];
        assert_eq!(settle(elsewhere), Some((20, Leader::Other)));
    }
}
