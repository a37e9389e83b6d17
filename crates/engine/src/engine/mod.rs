//! Runs the controllers: wakes their keys, sends their requests, and backs off after failures.

mod census;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use kerf_api::Ec2NodeClass;
use kerf_api::objects::{Kind, Object};

use crate::agenda::Agenda;
use crate::contract::{
    CloudRequest, ControllerCensus, Effect, KubeAnswer, KubeError, KubeRequest, Measure, Outcome, Report,
    Request, RequestId, Settings, WatchEvent,
};
use crate::controllers::{Context, Controllers, Key, Shared, Step, buffer, overlay, telemetry};
use crate::outbox::Outbox;
use crate::pacing::{Call, Pacer};
use crate::store::Store;
use crate::time::Backoff;

const KUBE_BACKOFF: Backoff =
    Backoff { first: SignedDuration::from_millis(100), most: SignedDuration::from_secs(10) };
const OTHER_BACKOFF: Backoff =
    Backoff { first: SignedDuration::from_secs(1), most: SignedDuration::from_secs(60) };

/// A warning gives two minutes, of which a passing fault of its queue must not take one.
const QUEUE_BACKOFF: Backoff =
    Backoff { first: SignedDuration::from_secs(1), most: SignedDuration::from_secs(10) };

/// Watched from the first pod that asks for a surge.
const SURGE_KINDS: [Kind; 2] = [Kind::Deployment, Kind::Service];

/// The kinds that are watched for the feature gates that are on.
fn gated_kinds(settings: &Settings) -> impl Iterator<Item = Kind> + use<> {
    let for_buffers =
        [Kind::CapacityBuffer, Kind::PodTemplate, Kind::Deployment, Kind::StatefulSet, Kind::ReplicaSet];
    let for_buffers = settings.gates.capacity_buffer.then_some(for_buffers).into_iter().flatten();
    for_buffers.chain(settings.gates.node_overlay.then_some(Kind::NodeOverlay))
}

pub struct Engine {
    settings: Settings,
    store: Store,
    controllers: Controllers,
    shared: Shared,
    agenda: Agenda,
    outbox: Outbox,
    pacer: Pacer,
    /// Keys whose last request is not dealt with yet. No key ever has two requests out.
    waits: BTreeMap<Key, Wait>,
    failures: BTreeMap<Key, u32>,
    in_flight: BTreeMap<RequestId, InFlight>,
    next_request: u64,
    started: bool,
    unsynced_since: Option<Timestamp>,
    /// By controller.
    workloads: BTreeMap<&'static str, ControllerCensus>,
}

enum Wait {
    InFlight,
    /// A failure is held back from the controller until its backoff is over.
    Answered {
        outcome: Box<Outcome>,
        sent: Timestamp,
        not_before: Timestamp,
    },
}

struct InFlight {
    key: Key,
    request: Request,
    on_success: Vec<Effect>,
    asked: Timestamp,
    /// Later than `asked` if it had to wait for its turn.
    sent: Timestamp,
}

impl Engine {
    pub fn new(settings: Settings, now: Timestamp) -> Self {
        let mut store = Store::default();
        gated_kinds(&settings).for_each(|kind| store.want(kind));
        Self {
            store,
            controllers: Controllers::default(),
            shared: Shared { names: fastrand::Rng::with_seed(settings.seed), ..Shared::new(now) },
            agenda: Agenda::default(),
            outbox: Outbox::default(),
            pacer: Pacer::new(settings.rates),
            waits: BTreeMap::new(),
            failures: BTreeMap::new(),
            in_flight: BTreeMap::new(),
            next_request: 0,
            started: false,
            unsynced_since: Some(now),
            workloads: BTreeMap::new(),
            settings,
        }
    }

    /// Whether every kind is listed. While one is not, the engine starts nothing. An optional
    /// kind that turns out to be unavailable is done without.
    pub fn is_synced(&self) -> bool {
        self.store.is_synced() && !gated_kinds(&self.settings).any(|kind| self.store.is_awaited(kind))
    }

    /// The optional kinds that the engine needs and has had no list of. A driver starts to watch them.
    pub fn awaited_kinds(&self) -> impl Iterator<Item = Kind> {
        Kind::ALL.into_iter().filter(|&kind| kind.is_optional() && self.store.is_awaited(kind))
    }

    /// Whether an instance is known to exist that its claim does not show yet.
    pub fn has_unrecorded_launches(&self) -> bool {
        self.controllers.has_unrecorded_launches(&self.store)
    }

    pub fn handle_watch(&mut self, event: WatchEvent) {
        let mut report = |object, message: &str| {
            self.outbox.report(Report::Failure { controller: "store", object, message: message.into() });
        };
        match &event {
            WatchEvent::Malformed { kind, meta, error } => {
                report(Some(crate::contract::ObjectRef::new(*kind, meta)), error);
            }
            WatchEvent::Unavailable { kind, why } if self.store.unavailable(*kind) != Some(why) => {
                report(None, why);
                self.shared.buffer.doubt();
            }
            WatchEvent::Listed(kind) if self.store.unavailable(*kind).is_some() => self.shared.buffer.doubt(),
            WatchEvent::Applied(Object::Pod(pod)) if pod.wants_surge || pod.release.is_some() => {
                SURGE_KINDS.into_iter().for_each(|kind| self.store.want(kind));
            }
            // A driver may send more than was asked for, but a gate that is off stays off.
            WatchEvent::Applied(object) => {
                let kind = object.kind();
                if kind.is_optional() && !gated_kinds(&self.settings).chain(SURGE_KINDS).any(|it| it == kind)
                {
                    return;
                }
            }
            _ => {}
        }
        self.store.handle_watch(event);
    }

    pub fn handle_outcome(&mut self, id: RequestId, outcome: Outcome, now: Timestamp) {
        let Outcome::Cloud(response) = outcome else { return self.settle(id, outcome, now) };
        for (id, response) in self.pacer.answers(id, response, now) {
            self.settle(id, Outcome::Cloud(response), now);
        }
    }

    fn settle(&mut self, id: RequestId, outcome: Outcome, now: Timestamp) {
        let Some(InFlight { key, request, on_success, asked, sent }) = self.in_flight.remove(&id) else {
            return;
        };
        let (queued, worked) = (sent.duration_since(asked), now.duration_since(sent));
        self.outbox.report(Report::Measured(Measure::Request {
            controller: key.controller(),
            queued,
            worked,
        }));
        let mut failure = None;
        let backoff = match (&request, &outcome) {
            (Request::Kube(request), Outcome::Kube(Ok(answer))) => {
                (!self.record_write(request, answer)).then_some(KUBE_BACKOFF)
            }
            (Request::Kube(request), Outcome::Kube(Err(error))) => {
                failure = (!is_routine(request, error)).then(|| format!("{request}: {error}"));
                Some(KUBE_BACKOFF)
            }
            (_, Outcome::Cloud(Err(error))) => {
                failure = Some(error.message.clone());
                Some(if matches!(key, Key::Receive(_)) { QUEUE_BACKOFF } else { OTHER_BACKOFF })
            }
            (_, Outcome::Solved(Err(message)) | Outcome::Advised(Err(message))) => {
                failure = Some(message.clone());
                Some(OTHER_BACKOFF)
            }
            _ => None,
        };
        let workload = self.workloads.entry(key.controller()).or_default();
        match (failure, backoff) {
            (Some(message), _) => {
                workload.failed += 1;
                let (controller, object) = (key.controller(), key.object(&self.store));
                self.outbox.report(Report::Failure { controller, object, message });
            }
            (None, Some(_)) => workload.repeated += 1,
            (None, None) => workload.succeeded += 1,
        }
        for effect in on_success.into_iter().filter(|_| outcome.is_ok()) {
            self.shared.telemetry.note(&effect, &self.store);
            self.outbox.push(effect);
        }
        let not_before = match backoff {
            Some(backoff) => {
                let failures = self.failures.entry(key.clone()).or_default();
                *failures += 1;
                now + backoff.after(*failures - 1)
            }
            None => {
                self.failures.remove(&key);
                now
            }
        };
        self.waits.insert(key.clone(), Wait::Answered { outcome: Box::new(outcome), sent, not_before });
        self.agenda.wake_at(key, not_before);
    }

    /// Runs every controller that is due. Call it after handing in news, and at [`Self::next_timer`].
    pub fn poll(&mut self, now: Timestamp) -> Vec<Effect> {
        self.unsynced_since = (!self.is_synced()).then(|| self.unsynced_since.unwrap_or(now));
        if self.unsynced_since.is_none() {
            let live = std::mem::replace(&mut self.started, true);
            let changes = self.store.take_changes();
            let (controllers, mut context) = self.split(None, now);
            for change in changes {
                context.shared.observe(&change, context.store, now, live);
                telemetry::observe(&change, live, &mut context);
                controllers.route(&change, &mut context);
            }
            if !live {
                Controllers::start(&mut context);
            }
            keep_current(&mut context);
            loop {
                if let Some(key) = self.agenda.pop_due(now) {
                    self.run(key, now);
                } else if let Some(id) = self.pacer.withdraw(|request| is_obsolete(request, &self.store)) {
                    self.give_back(id);
                } else if let Some(Call { id, request, report }) = self.pacer.next_call(now) {
                    for member in self.pacer.members(id) {
                        self.in_flight.entry(member).and_modify(|in_flight| in_flight.sent = now);
                    }
                    self.outbox.report(report);
                    self.send(id, Request::Cloud(request), now);
                } else {
                    break;
                }
            }
        }
        self.outbox.take()
    }

    pub fn next_timer(&self) -> Option<Timestamp> {
        self.agenda.next_timer().into_iter().chain(self.pacer.next_timer()).min().filter(|_| self.is_synced())
    }

    fn send(&mut self, id: RequestId, mut request: Request, now: Timestamp) {
        if let Request::Cloud(CloudRequest::Launch { claim, class, .. }) = &mut request {
            self.shared.interruption.inbox.note_launch(claim.uid(), now);
            // It may have waited minutes for its turn, and must not boot an image that is out of date.
            if let Some(current) = self.store.get::<Ec2NodeClass>(class.name()) {
                class.clone_from(current);
            }
        }
        self.outbox.push(Effect::Request(id, request));
    }

    /// The request was never sent. Its controller is asked again, with no outcome.
    fn give_back(&mut self, id: RequestId) {
        if let Some(InFlight { key, .. }) = self.in_flight.remove(&id) {
            self.waits.remove(&key);
            self.agenda.wake(key);
        }
    }

    fn split(&mut self, outcome: Option<Outcome>, now: Timestamp) -> (&mut Controllers, Context<'_>) {
        let Self { settings, store, controllers, shared, agenda, outbox, .. } = self;
        (controllers, Context { settings, store, shared, agenda, outbox, outcome, asked: now, now })
    }

    fn run(&mut self, key: Key, now: Timestamp) {
        match self.waits.get(&key) {
            Some(Wait::InFlight) => return,
            Some(Wait::Answered { not_before, .. }) if now < *not_before => return,
            _ => {}
        }
        let (outcome, asked) = match self.waits.remove(&key) {
            Some(Wait::Answered { outcome, sent, .. }) => (Some(*outcome), sent),
            _ => (None, now),
        };
        self.agenda.cancel_timer(&key);
        let (controllers, mut context) = self.split(outcome, now);
        context.asked = asked;
        let step = controllers.reconcile(&key, &mut context);
        keep_current(&mut context);
        let workload = self.workloads.entry(key.controller()).or_default();
        workload.turns += 1;
        match step {
            Step::Send { request, on_success } => {
                let id = RequestId(self.next_request);
                self.next_request += 1;
                if !matches!(&*request, Request::Cloud(request) if self.pacer.offer(id, request, now)) {
                    self.send(id, (*request).clone(), now);
                }
                self.waits.insert(key.clone(), Wait::InFlight);
                self.in_flight
                    .insert(id, InFlight { key, request: *request, on_success, asked: now, sent: now });
                return;
            }
            Step::WaitUntil(time) => {
                workload.deferred += 1;
                // A time that has passed must not keep this loop from ending.
                self.agenda.wake_at(key.clone(), time.max(now + KUBE_BACKOFF.first));
            }
            Step::Idle => workload.succeeded += 1,
        }
        self.failures.remove(&key);
    }

    /// Shows a write in the store before its watch does. Returns false for a patch that changed
    /// nothing, as when a webhook undoes it: sending it again at once would spin.
    fn record_write(&mut self, request: &KubeRequest, answer: &KubeAnswer) -> bool {
        match (request, answer) {
            (KubeRequest::CreateClaim(_), KubeAnswer::Object(object)) => self.store.created(object.clone()),
            (
                KubeRequest::Patch { patch, .. }
                | KubeRequest::PatchStatus { patch, .. }
                | KubeRequest::MergePod { patch, .. },
                KubeAnswer::Object(object),
            ) => {
                self.store.patched(object.clone());
                return !is_version_of(patch, object);
            }
            (_, KubeAnswer::Object(object)) => self.store.patched(object.clone()),
            (KubeRequest::Delete { object, .. } | KubeRequest::Evict { pod: object }, _) => {
                self.store.deletion_accepted(object);
            }
            _ => {}
        }
        true
    }
}

/// Brings up to date what controllers read in common and is derived from the store and the classes.
fn keep_current(context: &mut Context) {
    overlay::keep_current(context);
    buffer::keep_current(context);
}

/// Whether it is a launch whose claim or class has been deleted since it was asked for.
fn is_obsolete(request: &CloudRequest, store: &Store) -> bool {
    let CloudRequest::Launch { claim, class, .. } = request else { return false };
    store.claim(claim.name()).is_none_or(|now| now.uid() != claim.uid() || store.is_deleting(now))
        || store.get::<Ec2NodeClass>(class.name()).is_none_or(|now| now.deleted().is_some())
}

fn is_version_of(patch: &serde_json::Value, object: &Object) -> bool {
    let sent = patch["metadata"]["resourceVersion"].as_str().and_then(|version| version.parse().ok());
    sent == Some(object.meta().resource_version)
}

/// Whether a refusal only means that the cluster has moved on, or that a budget is doing its job.
fn is_routine(request: &KubeRequest, error: &KubeError) -> bool {
    match error {
        KubeError::NotFound => !matches!(request, KubeRequest::CreateClaim(_)),
        KubeError::Conflict(_) => true,
        KubeError::Refused { code: 429, .. } => matches!(request, KubeRequest::Evict { .. }),
        KubeError::Refused { .. } | KubeError::Unknown(_) => false,
    }
}
