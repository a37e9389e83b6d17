//! Leader election on a Lease, by client-go's rules, so that kerf and Karpenter exclude each other.
//!
//! No two clocks are ever compared. A candidate waits until it has itself seen the Lease unchanged
//! for its whole duration, and a leader stops acting well before that can have happened.

use std::future::{pending, poll_fn};
use std::pin::pin;
use std::sync::{Arc, Mutex, PoisonError};
use std::task::Poll;
use std::time::{Duration, Instant};

use jiff::Timestamp;
use kerf_engine::KubeError;
use serde_json::{Value, json};
use tokio::time::{sleep, sleep_until};
use tracing::{error, info, warn};

use crate::client::{Call, Client, decode};
use crate::observation::Observation;
use crate::path::segment;
use crate::rivals::{Rival, Rivals};

/// What others must wait. These three are Karpenter's values.
pub(crate) const DURATION: Duration = Duration::from_secs(15);
/// How long a leader acts after sending its last successful renewal.
const RENEW_DEADLINE: Duration = Duration::from_secs(10);
const RETRY: Duration = Duration::from_secs(2);
/// Short enough that one hung request leaves time for another before the deadline.
pub(crate) const REQUEST_TIMEOUT: Duration = Duration::from_secs(4);
/// How far a write may outlast the term. A successor starts no sooner than `DURATION` after the last
/// renewal, which leaves a second for the write to reach the API server.
const OVERHANG: Duration = Duration::from_secs(4);

/// The right to act. Once it has ended it never holds again.
#[derive(Clone, Debug)]
pub struct Term {
    /// Absent without leader election.
    ends: Option<Arc<Mutex<Instant>>>,
}

impl Term {
    pub fn unlimited() -> Self {
        Self { ends: None }
    }

    fn until(end: Instant) -> Self {
        Self { ends: Some(Arc::new(Mutex::new(end))) }
    }

    fn end(&self) -> Option<Instant> {
        self.ends.as_ref().map(|end| *end.lock().unwrap_or_else(PoisonError::into_inner))
    }

    fn set_end(&self, new_end: Instant) {
        if let Some(end) = &self.ends {
            let mut end = end.lock().unwrap_or_else(PoisonError::into_inner);
            if Instant::now() < *end {
                *end = new_end;
            }
        }
    }

    pub fn holds(&self) -> bool {
        self.end().is_none_or(|end| Instant::now() < end)
    }

    /// How long the API server may work on a write that is sent now, if there is a limit.
    pub(crate) fn time_for_a_write(&self) -> Option<Duration> {
        self.end().map(|end| end.saturating_duration_since(Instant::now()) + OVERHANG)
    }

    /// Runs `work` while the term holds, and freezes it afterwards. A process that wakes from a long
    /// pause thus starts no further request, whichever of its tasks runs first.
    pub async fn guard<T>(&self, work: impl Future<Output = T>) -> T {
        let mut work = pin!(work);
        poll_fn(|context| if self.holds() { work.as_mut().poll(context) } else { Poll::Pending }).await
    }
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Lost {
    #[error("the lease is now held by {0}")]
    Taken(String),
    #[error("the lease could not be renewed for {RENEW_DEADLINE:?}")]
    NotRenewed,
    #[error("{0}")]
    Rivalled(Rival),
}

#[derive(Debug, PartialEq, Eq)]
enum Attempt {
    Held { until: Instant },
    HeldBy(String),
}

pub struct Elector {
    client: Client,
    collection: String,
    name: String,
    identity: String,
    observed: Option<Observation>,
}

impl Elector {
    /// `identity` must be unique to this process.
    pub fn new(client: Client, namespace: &str, name: &str, identity: String) -> Self {
        let collection = format!("/apis/coordination.k8s.io/v1/namespaces/{}/leases", segment(namespace));
        Self { client, collection, name: name.to_owned(), identity, observed: None }
    }

    /// Waits until this process leads, and none of `rivals` does. The term lasts only while
    /// [`Self::keep`] runs.
    pub async fn acquire(&mut self, rivals: &mut Rivals) -> Term {
        let (mut announced, mut warned_of) = (String::new(), None);
        loop {
            match rivals.look().await {
                Ok(None) => match self.attempt().await {
                    Ok(Attempt::Held { until }) => return Term::until(until),
                    Ok(Attempt::HeldBy(holder)) if holder != announced => {
                        info!(lease = self.name, holder, "standing by");
                        announced = holder;
                    }
                    Ok(Attempt::HeldBy(_)) | Err(KubeError::Conflict(_)) => {}
                    Err(error) => error!(lease = self.name, %error, "could not acquire the lease"),
                },
                Ok(rival) if rival == warned_of => {}
                Ok(rival) => {
                    if let Some(Rival { namespace, holder }) = &rival {
                        let fix = "scale that controller to zero; kerf then takes over";
                        warn!(
                            lease = self.name,
                            namespace, holder, fix, "standing by for a leader in another namespace"
                        );
                    }
                    warned_of = rival;
                }
                Err(error) => error!(%error, "could not look for a leader in another namespace"),
            }
            sleep(RETRY.mul_f64(0.75 + fastrand::f64() / 2.0)).await;
        }
    }

    /// Renews the lease, and returns only when it is lost or one of `rivals` leads too.
    pub async fn keep(&mut self, term: &Term, rivals: &mut Rivals) -> Lost {
        let lost = tokio::select! {
            biased;
            lost = self.renew(term) => lost,
            rival = rivals.appear() => Lost::Rivalled(rival),
        };
        term.set_end(Instant::now());
        lost
    }

    async fn renew(&mut self, term: &Term) -> Lost {
        while let Some(end) = term.end() {
            let renewal = async {
                sleep(RETRY).await;
                self.attempt().await
            };
            tokio::select! {
                biased;
                () = sleep_until(end.into()) => return Lost::NotRenewed,
                attempt = term.guard(renewal) => match attempt {
                    Ok(Attempt::Held { until }) => term.set_end(until),
                    Ok(Attempt::HeldBy(holder)) => return Lost::Taken(holder),
                    Err(error) => error!(lease = self.name, %error, "could not renew the lease"),
                },
            }
        }
        pending().await
    }

    /// Lets a successor start at once, and says whether this process held the lease. Call it only
    /// when none of this process's writes is under way.
    pub async fn release(&mut self) -> Result<bool, KubeError> {
        match self.try_release().await {
            // A renewal that was cancelled on its way may have landed between the read and the write.
            Err(KubeError::Conflict(_)) => self.try_release().await,
            result => result,
        }
    }

    async fn try_release(&self) -> Result<bool, KubeError> {
        let ours = |lease: &Value| lease["spec"]["holderIdentity"] == self.identity;
        let Some(mut lease) = self.read().await?.filter(ours) else { return Ok(false) };
        lease["spec"]["holderIdentity"] = json!("");
        lease["spec"]["leaseDurationSeconds"] = json!(1);
        self.client.call_now(&self.path(), Call::Put(lease), REQUEST_TIMEOUT).await?;
        Ok(true)
    }

    /// Takes or renews the lease unless another holds it. The write names the version that was read,
    /// so of two candidates only one succeeds.
    async fn attempt(&mut self) -> Result<Attempt, KubeError> {
        let current = self.read().await?;
        // A Lease that was deleted leaves the last observation in force: its holder is still acting.
        let now = Instant::now();
        if let Some(lease) = &current {
            self.observed.get_or_insert_with(|| Observation::new(lease, now)).update(lease, now);
        }
        let holder = self.observed.as_ref().and_then(|observed| observed.live_holder(now));
        if let Some(holder) = holder.filter(|holder| *holder != self.identity) {
            return Ok(Attempt::HeldBy(holder.to_owned()));
        }

        let (path, call) = match current {
            Some(lease) => (self.path(), Call::Put(self.claim(lease))),
            None => {
                let metadata = json!({"name": self.name});
                let lease =
                    json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": metadata});
                (self.collection.clone(), Call::Post(self.claim(lease)))
            }
        };
        let sent = Instant::now();
        self.client.call_now(&path, call, REQUEST_TIMEOUT).await?;
        Ok(Attempt::Held { until: sent + RENEW_DEADLINE })
    }

    fn claim(&self, mut lease: Value) -> Value {
        // The API server insists on six decimals.
        let now = json!(format!("{:.6}", Timestamp::now()));
        let spec = &mut lease["spec"];
        if spec["holderIdentity"] != self.identity {
            let before = spec["leaseTransitions"].as_i64();
            spec["leaseTransitions"] = json!(before.map_or(0, |count| count + 1));
            spec["holderIdentity"] = json!(self.identity);
            spec["acquireTime"] = now.clone();
        }
        spec["leaseDurationSeconds"] = json!(DURATION.as_secs());
        spec["renewTime"] = now;
        lease
    }

    async fn read(&self) -> Result<Option<Value>, KubeError> {
        match self.client.call_now(&self.path(), Call::Get, REQUEST_TIMEOUT).await {
            Ok(body) => Ok(Some(Value::Object(decode(&body)?))),
            Err(KubeError::NotFound) => Ok(None),
            Err(error) => Err(error),
        }
    }

    fn path(&self) -> String {
        format!("{}/{}", self.collection, segment(&self.name))
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;
    use crate::script::Script;

    fn elector(script: &Script) -> Elector {
        Elector::new(script.client(), "kube-system", "lock", "me".to_owned())
    }

    fn lease(holder: &str, renewed: &str) -> (u16, String) {
        let spec = json!({"holderIdentity": holder, "leaseDurationSeconds": 15, "leaseTransitions": 4, "renewTime": renewed});
        (200, json!({"metadata": {"name": "lock", "resourceVersion": "7"}, "spec": spec}).to_string())
    }

    fn pass_time(elector: &mut Elector, time: Duration) {
        elector.observed.as_mut().unwrap().since -= time;
    }

    fn held_by_other() -> Result<Attempt, KubeError> {
        Ok(Attempt::HeldBy("other".to_owned()))
    }

    const LONG_AGO: &str = "2001-01-01T00:00:00.000000Z";

    #[tokio::test]
    async fn a_lease_expires_by_this_clock_whatever_times_it_holds() {
        let script = Script::new([lease("other", LONG_AGO), lease("other", LONG_AGO), lease("me", LONG_AGO)]);
        let mut elector = elector(&script);
        assert_eq!(elector.attempt().await, held_by_other());
        pass_time(&mut elector, DURATION);
        assert!(matches!(elector.attempt().await, Ok(Attempt::Held { .. })));

        let written = &script.requests()[2];
        assert_eq!(written.line, "PUT /apis/coordination.k8s.io/v1/namespaces/kube-system/leases/lock");
        assert_eq!(written.body["metadata"]["resourceVersion"], "7");
        assert_eq!(written.body["spec"]["holderIdentity"], "me");
        assert_eq!(written.body["spec"]["leaseTransitions"], 5);
    }

    #[tokio::test]
    async fn each_renewal_starts_the_wait_again() {
        let script = Script::new([lease("other", LONG_AGO), lease("other", "2001-01-01T00:00:02.000000Z")]);
        let mut elector = elector(&script);
        assert_eq!(elector.attempt().await, held_by_other());
        pass_time(&mut elector, DURATION);
        assert_eq!(elector.attempt().await, held_by_other());
    }

    #[tokio::test]
    async fn deleting_the_lease_does_not_cut_its_holder_short() {
        let script = Script::new([lease("other", LONG_AGO), (404, String::new())]);
        let mut elector = elector(&script);
        assert_eq!(elector.attempt().await, held_by_other());
        assert_eq!(elector.attempt().await, held_by_other());
    }

    #[tokio::test]
    async fn a_released_lease_goes_at_once_to_the_first_who_writes() {
        let script =
            Script::new([lease("", LONG_AGO), (409, String::new()), lease("", LONG_AGO), lease("me", "")]);
        let mut elector = elector(&script);
        assert!(matches!(elector.attempt().await, Err(KubeError::Conflict(_))));
        assert!(matches!(elector.attempt().await, Ok(Attempt::Held { .. })));
    }

    #[tokio::test]
    async fn the_lease_of_another_is_not_released() {
        let script = Script::new([lease("other", LONG_AGO)]);
        assert_eq!(elector(&script).release().await, Ok(false));
        assert_eq!(script.requests().len(), 1);
    }

    #[tokio::test]
    async fn a_term_that_has_run_out_starts_no_work_and_cannot_be_revived() {
        let term = Term::until(Instant::now());
        term.set_end(Instant::now() + DURATION);
        assert_eq!(term.guard(async {}).now_or_never(), None);
        assert_eq!(elector(&Script::new([])).renew(&term).await, Lost::NotRenewed);
    }

    #[tokio::test]
    async fn a_write_is_given_only_the_time_until_a_successor_can_begin() {
        let script = Script::new([200; 3].map(|code| (code, String::new())));
        let client = script.client().during(Term::until(Instant::now()));
        client.call("/a", Call::Post(json!({}))).await.unwrap();
        client.call("/a?limit=1", Call::Get).await.unwrap();
        client.during(Term::unlimited()).call("/a", Call::Post(json!({}))).await.unwrap();
        let lines: Vec<_> = script.requests().into_iter().map(|request| request.line).collect();
        assert_eq!(lines, ["POST /a?timeout=4000ms", "GET /a?limit=1", "POST /a"]);
        assert!(RENEW_DEADLINE + OVERHANG < DURATION);
    }
}
