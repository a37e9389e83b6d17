//! What a controller is given, and what it answers.

use jiff::Timestamp;

use super::{Key, Shared};
use crate::agenda::Agenda;
use crate::contract::{
    CloudAnswer, CloudRequest, CloudResponse, Effect, Event, KubeRequest, KubeResponse, Measure, Outcome,
    Report, Request, Settings,
};
use crate::outbox::Outbox;
use crate::store::Store;

pub(crate) struct Context<'a> {
    pub settings: &'a Settings,
    pub store: &'a Store,
    pub shared: &'a mut Shared,
    pub agenda: &'a mut Agenda,
    pub outbox: &'a mut Outbox,
    /// The outcome of this key's last request, given once. The engine has already put a written
    /// object into the store, and has reported and waited out a failure.
    pub outcome: Option<Outcome>,
    /// When that request was sent. The outcome may know of nothing later, however late it is given.
    pub asked: Timestamp,
    pub now: Timestamp,
}

impl Context<'_> {
    pub fn wake(&mut self, key: Key) {
        self.agenda.wake(key);
    }

    /// Says whether the event went out, which a repeat does not.
    pub fn event(&mut self, event: Event) -> bool {
        self.outbox.event(event, self.now)
    }

    pub fn report(&mut self, report: Report) {
        self.outbox.report(report);
    }

    pub fn measure(&mut self, measure: Measure) {
        self.report(Report::Measured(measure));
    }

    pub fn kube_response(&self) -> Option<&KubeResponse> {
        if let Some(Outcome::Kube(response)) = &self.outcome { Some(response) } else { None }
    }

    pub fn cloud_response(&self) -> Option<&CloudResponse> {
        if let Some(Outcome::Cloud(response)) = &self.outcome { Some(response) } else { None }
    }

    pub fn cloud_answer(&self) -> Option<&CloudAnswer> {
        self.cloud_response()?.as_ref().ok()
    }
}

#[must_use]
pub(crate) enum Step {
    /// Nothing to do until something changes.
    Idle,
    /// The same, but look again at this time regardless.
    WaitUntil(Timestamp),
    /// The key is looked at again when the outcome is known, and not before.
    Send { request: Box<Request>, on_success: Vec<Effect> },
}

impl Step {
    pub fn send(request: Request) -> Self {
        Self::Send { request: Box::new(request), on_success: Vec::new() }
    }

    pub fn kube(request: KubeRequest) -> Self {
        Self::send(Request::Kube(request))
    }

    pub fn cloud(request: CloudRequest) -> Self {
        Self::send(Request::Cloud(request))
    }

    /// Waits for the earliest of these times, if there is one.
    pub fn wait_for(times: impl IntoIterator<Item = Timestamp>) -> Self {
        times.into_iter().min().map_or(Self::Idle, Self::WaitUntil)
    }

    pub fn then_report(self, report: Report) -> Self {
        self.then(Effect::Report(report))
    }

    pub fn then_event(self, event: Event) -> Self {
        self.then(Effect::Event(event))
    }

    fn then(mut self, effect: Effect) -> Self {
        if let Self::Send { on_success, .. } = &mut self {
            on_success.push(effect);
        }
        self
    }
}
