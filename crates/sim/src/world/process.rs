//! kerf as a process that can die: the real engine and provider, and their traffic.

use std::rc::Rc;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use kerf_api::{Kind, Object};
use kerf_aws::Provider;
use kerf_engine::{
    CloudRequest, Effect, Engine, KubeError, KubeRequest, Outcome, Report, Request, RequestId, Settings,
    WatchEvent,
};

use super::World;
use super::wire::{Route, by_kind};
use crate::cloud::Cloud;
use crate::later;
use crate::scenario::{InFlight, Moment, Stop};
use crate::text::Tone;

/// Longer than an answer takes, so that the engine must remember its own writes.
const WATCH_DELAY: SignedDuration = SignedDuration::from_millis(25);
/// How long SQS keeps a request waiting on an empty queue.
const LONG_POLL: SignedDuration = SignedDuration::from_secs(20);
/// The kubelet's first back-off for a container that exits.
const RESTART_DELAY: SignedDuration = SignedDuration::from_secs(10);

pub(super) struct Process {
    engine: Engine,
    /// Shared with its requests, which may outlive it.
    provider: Rc<Provider<Cloud>>,
}

impl Process {
    pub fn next_timer(&self) -> Option<Timestamp> {
        self.engine.next_timer()
    }
}

pub(super) enum Message {
    Watch(Vec<WatchEvent>),
    /// kerf notices that its watch on this kind has broken.
    Relist(Kind),
    /// Without an id, nobody waits for the answer any more.
    Request(Option<RequestId>, Box<Request>, Rc<Provider<Cloud>>),
    Answer(RequestId, Box<Outcome>),
}

/// The time that a request takes to arrive, and its answer to return.
fn latency(request: &Request) -> SignedDuration {
    SignedDuration::from_millis(match request {
        Request::Kube(_) => 10,
        Request::Solve(_) | Request::Advise(_) => 25,
        Request::Cloud(CloudRequest::Launch { .. }) => 750,
        Request::Cloud(CloudRequest::Avoid(_)) => 1,
        Request::Cloud(_) => 100,
    })
}

fn moment(request: &Request) -> Option<Moment> {
    match request {
        Request::Kube(KubeRequest::CreateClaim(_)) => Some(Moment::Claim),
        Request::Kube(KubeRequest::TolerateGate { .. }) => Some(Moment::Toleration),
        Request::Kube(KubeRequest::MergePod { patch, .. }) if patch["metadata"]["labels"].is_object() => {
            Some(Moment::Surge)
        }
        Request::Kube(KubeRequest::Evict { .. }) => Some(Moment::Eviction),
        Request::Cloud(CloudRequest::Launch { .. }) => Some(Moment::Launch),
        Request::Cloud(CloudRequest::Acknowledge { .. }) => Some(Moment::Acknowledgement),
        Request::Cloud(CloudRequest::Terminate { .. }) => Some(Moment::Termination),
        Request::Cloud(CloudRequest::Batch(requests)) => moment(&Request::Cloud(requests.first()?.clone())),
        _ => None,
    }
}

/// Gives a pod a shape of its own, as a real watch does. The cluster keeps its shapes for good, and kerf would
/// take one that it shared for one that is still in use.
fn as_decoded(mut event: WatchEvent) -> WatchEvent {
    if let WatchEvent::Applied(Object::Pod(pod)) = &mut event {
        let pod = Arc::make_mut(pod);
        pod.shape = Arc::new((*pod.shape).clone());
    }
    event
}

impl World {
    pub(super) fn start(&mut self) {
        self.start_at = None;
        if self.process.is_some() {
            return;
        }
        let provider = match self.cloud.provider(self.settings.relax_min_values) {
            Ok(provider) => Rc::new(provider),
            Err(error) => {
                self.timeline.note(Tone::Bad, "error", format!("kerf cannot start: {error}"));
                self.start_at = Some(later(self.now, RESTART_DELAY));
                return;
            }
        };
        if self.starts > 0 {
            self.timeline.note(Tone::Notice, "start", "kerf starts again".into());
        }
        self.starts += 1;
        let seed = self.settings.seed ^ self.starts.rotate_left(32);
        let engine = Engine::new(Settings { seed, ..self.settings.clone() }, self.now);
        self.process = Some(Process { engine, provider });
        self.cluster.take_watch_events();
        self.send_watch_events(self.cluster.list());
    }

    pub(super) fn stop(&mut self, stop: Stop) {
        self.process = None;
        self.long_polls.clear();
        self.start_at = stop.down_for.map(|down_for| later(self.now, down_for.0));
        self.in_flight.retain(|_, message| match message {
            Message::Request(id, ..) => {
                *id = None;
                stop.in_flight == InFlight::CarriedOut
            }
            Message::Watch(_) | Message::Relist(_) | Message::Answer(..) => false,
        });
        self.wire.reconnect();
        self.watch_horizon = self.now;
    }

    pub(super) fn send_watch_events(&mut self, mut events: Vec<WatchEvent>) {
        self.api_faults.garble(&mut events);
        if self.process.is_some() && !events.is_empty() {
            self.watch_horizon =
                self.watch_horizon.max(later(self.now, WATCH_DELAY + self.extra_watch_delay));
            if self.wire.is_calm(self.now) {
                return self.send(self.watch_horizon, Message::Watch(events));
            }
            for (kind, events) in by_kind(events) {
                match self.wire.route(kind, self.watch_horizon) {
                    Route::Arrives(arrival) => self.send(arrival, Message::Watch(events)),
                    Route::Breaks(noticed) => self.send(noticed, Message::Relist(kind)),
                    Route::Lost => {}
                }
            }
        }
    }

    /// Returns the news that the list has been asked for.
    fn relist(&mut self, kind: Kind) -> Message {
        // What has happened so far is in the list, and must not follow it.
        self.react();
        let objects = self.cluster.objects(kind).into_iter().map(WatchEvent::Applied);
        let mut list = Vec::from_iter(objects.chain([WatchEvent::Listed(kind)]));
        self.api_faults.garble(&mut list);
        let arrival = self.wire.relist(kind, self.now);
        self.send(arrival, Message::Watch(list));
        Message::Watch(vec![WatchEvent::Listing(kind)])
    }

    fn send(&mut self, arrival: Timestamp, message: Message) {
        self.sent += 1;
        self.in_flight.insert((arrival, self.sent), message);
    }

    pub(super) fn next_poll_end(&self) -> Option<Timestamp> {
        let &(timeout, _) = self.long_polls.front()?;
        Some(self.cloud.next_message().map_or(timeout, |visible| visible.min(timeout)))
    }

    pub(super) fn end_long_polls(&mut self) {
        while self.next_poll_end().is_some_and(|end| end <= self.now)
            && let Some((_, request)) = self.long_polls.pop_front()
        {
            self.carry_out(request);
        }
    }

    /// Returns whether the engine was told anything.
    pub(super) fn deliver(&mut self, message: Message) -> bool {
        if let Message::Request(id, request, _) = &message
            && let Request::Cloud(CloudRequest::Receive { .. }) = **request
        {
            self.long_polls.extend(id.is_some().then(|| (later(self.now, LONG_POLL), message)));
            return false;
        }
        self.carry_out(message)
    }

    fn carry_out(&mut self, message: Message) -> bool {
        match (message, &mut self.process) {
            (Message::Request(id, request, provider), _) => {
                let arrival = later(self.now, latency(&request));
                let outcome = self.serve(*request, &provider);
                if let Some(id) = id {
                    self.send(arrival, Message::Answer(id, Box::new(outcome)));
                }
                return false;
            }
            (Message::Relist(kind), _) => {
                let news = self.relist(kind);
                return self.carry_out(news);
            }
            (Message::Watch(events), Some(process)) => {
                events.into_iter().for_each(|event| process.engine.handle_watch(as_decoded(event)));
            }
            (Message::Answer(id, outcome), Some(process)) => {
                process.engine.handle_outcome(id, *outcome, self.now)
            }
            (_, None) => {}
        }
        true
    }

    fn serve(&mut self, request: Request, provider: &Provider<Cloud>) -> Outcome {
        match request {
            Request::Kube(request) => {
                self.audit_request(&request);
                let evicts_workload =
                    matches!(&request, KubeRequest::Evict { pod } if self.cluster.would_move(pod));
                let response =
                    self.api_faults.refusal(&request).map_or_else(|| self.cluster.serve(request), Err);
                match &response {
                    Ok(_) if evicts_workload => {
                        self.totals.evictions += 1;
                        self.last_action = self.now;
                    }
                    Err(KubeError::Refused { code: 422, message }) => {
                        self.timeline.fail(format!("the API server refused what kerf wrote: {message}"));
                    }
                    _ => {}
                }
                Outcome::Kube(response)
            }
            Request::Cloud(request) => Outcome::Cloud(self.cloud.serve(provider, request)),
            Request::Solve(problem) => Outcome::Solved(Ok(kerf_solver::solve(&problem))),
            Request::Advise(survey) => Outcome::Advised(kerf_engine::advise(&survey)),
        }
    }

    pub(super) fn poll_engine(&mut self, heard: bool) {
        let now = self.now;
        let has_work = |process: &&mut Process| heard || process.next_timer().is_some_and(|due| due <= now);
        let Some(process) = self.process.as_mut().filter(has_work) else { return };
        let provider = process.provider.clone();
        for effect in process.engine.poll(now) {
            match effect {
                Effect::Request(id, request) => {
                    let ambush = self.ambush.take_if(|stop| Some(stop.at) == moment(&request));
                    let (fate, latency) = (self.wire.fate(&request), latency(&request));
                    if !fate.never_arrives {
                        let asker = fate.error.is_none().then_some(id);
                        let message = Message::Request(asker, Box::new(request), provider.clone());
                        self.send(later(now, latency + fate.delay), message);
                    }
                    if let Some((wait, error)) = fate.error {
                        self.send(
                            later(now, latency + wait),
                            Message::Answer(id, Box::new(Outcome::Kube(Err(error)))),
                        );
                    }
                    if let Some(stop) = ambush.or(fate.crash) {
                        self.timeline.note(Tone::Notice, "stop", "kerf is killed".into());
                        return self.stop(stop);
                    }
                }
                Effect::Event(event) => {
                    self.timeline.event(&event, &self.cluster);
                    self.events.push((event.reason, event.message));
                }
                Effect::Report(report) => {
                    if matches!(report, Report::ClaimCreated { .. } | Report::Disrupted { .. }) {
                        self.last_action = now;
                    }
                    self.timeline.report(report, &self.cluster);
                }
            }
        }
    }
}
