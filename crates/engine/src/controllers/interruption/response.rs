//! Puts the effect of each notice on its claim, one notice at a time.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use jiff::Timestamp;
use kerf_api::NodeClaim;
use kerf_api::names::annotation::TERMINATION_TIMESTAMP;
use kerf_api::names::condition::INSTANCE_TERMINATING;
use kerf_model::{SmolStr, label};

use super::{RECLAIM_AT, inbox, reclaim_at};
use crate::contract::{CloudRequest, Event, Notice, NoticeKind, ObjectRef, Response};
use crate::controllers::{Context, Key, Step, claim, writes};
use crate::store::{Store, reference};
use crate::time::after;

const MOST_DATINGS: u8 = 3;

/// By claim.
#[derive(Default)]
pub(super) struct Tasks(BTreeMap<SmolStr, VecDeque<Task>>);

struct Task {
    notice: Notice,
    /// The message that is waiting for it.
    message: Option<SmolStr>,
    has_told_cloud: bool,
    /// Whether its last request wrote a time on the claim,
    is_dating: bool,
    /// and whether the API server has taken or refused that. A policy against the annotation must not
    /// keep the claim from being deleted.
    is_dated: bool,
    /// Nor must a webhook that is down, so the write is tried only so often.
    datings: u8,
}

fn claim_and_node(claim: &NodeClaim, store: &Store) -> impl Iterator<Item = ObjectRef> + use<> {
    [Some(reference(claim)), store.node_of(claim).map(reference)].into_iter().flatten()
}

pub(super) fn assign(claim: &NodeClaim, notice: Notice, message: Option<SmolStr>, cx: &mut Context) {
    let NoticeKind { event, text, response, .. } = notice.kind;
    for object in claim_and_node(claim, cx.store) {
        cx.event(Event { warning: *response != Response::Inform, ..Event::normal(object, event, *text) });
    }
    let tasks = cx.shared.interruption.tasks.0.entry(claim.name().into()).or_default();
    if message.is_some() || tasks.iter().all(|task| task.notice.kind != notice.kind) {
        tasks.push_back(Task {
            notice,
            message,
            has_told_cloud: false,
            is_dating: false,
            is_dated: false,
            datings: 0,
        });
    }
    cx.wake(Key::Respond(claim.name().into()));
}

pub(in crate::controllers) fn respond(name: &SmolStr, cx: &mut Context) -> Step {
    let mut tasks = cx.shared.interruption.tasks.0.remove(name).unwrap_or_default();
    while let Some(mut task) = tasks.pop_front() {
        let claim = cx.store.claim_with_instance(&task.notice.instance);
        if let Some(step) = claim.and_then(|claim| task.advance(claim, cx)) {
            tasks.push_front(task);
            cx.shared.interruption.tasks.0.insert(name.clone(), tasks);
            return step;
        }
        cx.outcome = None;
        task.message.into_iter().for_each(|id| inbox::finish(id, cx));
    }
    Step::Idle
}

impl Task {
    /// `None` once the claim shows all that the notice asks for.
    fn advance(&mut self, claim: &Arc<NodeClaim>, cx: &mut Context) -> Option<Step> {
        if cx.cloud_response().is_some() {
            self.has_told_cloud = true;
            doubt_offering(claim, cx);
        }
        self.is_dated |= std::mem::take(&mut self.is_dating)
            && cx.kube_response().is_some_and(|response| {
                response.as_ref().err().is_none_or(|error| error.rejection().is_some())
            });
        match self.notice.kind.response {
            Response::Inform => None,
            Response::Drain => self.delete(claim, cx),
            // kerf's own terminations are announced too.
            Response::Evacuate { avoid: false, .. }
                if claim.status.conditions.is_true(INSTANCE_TERMINATING) =>
            {
                None
            }
            Response::Evacuate { avoid: true, .. } if !self.has_told_cloud => {
                Some(Step::cloud(CloudRequest::Avoid(claim.clone())))
            }
            // The time goes first, or the drain would begin without its holds.
            Response::Evacuate { within, .. } => {
                let time = after(self.notice.at, within);
                let is_news =
                    reclaim_at(claim).is_none_or(|known| time.max(cx.now).as_second() < known.as_second());
                is_news
                    .then(|| self.date(claim, RECLAIM_AT, time))
                    .flatten()
                    .or_else(|| self.delete(claim, cx))
            }
            // The time goes last. On a claim that then stayed, it would force the next ordinary drain.
            Response::Force => self.delete(claim, cx).or_else(|| {
                let is_news = claim::deadline(claim).is_none_or(|known| cx.now < known);
                is_news.then(|| self.date(claim, TERMINATION_TIMESTAMP, cx.now)).flatten()
            }),
        }
    }

    fn date(&mut self, claim: &NodeClaim, key: &str, time: Timestamp) -> Option<Step> {
        self.is_dating = !self.is_dated && self.datings < MOST_DATINGS;
        self.datings += u8::from(self.is_dating);
        self.is_dating
            .then(|| writes::annotate_blindly(claim, &BTreeMap::from([(key, format!("{time:.0}"))])))
    }

    fn delete(&self, claim: &NodeClaim, cx: &Context) -> Option<Step> {
        if cx.store.is_deleting(claim) {
            return None;
        }
        let NoticeKind { label, text, .. } = self.notice.kind;
        let event = |object| {
            Event::warning(object, "TerminatingOnInterruption", format!("Draining the node. {text}"))
        };
        let step = claim::remove(claim, label, (*text).into(), cx);
        Some(claim_and_node(claim, cx.store).map(event).fold(step, Step::then_event))
    }
}

/// The next plan must know that the claim's offering is gone, or it would count on another of them.
fn doubt_offering(claim: &NodeClaim, cx: &mut Context) {
    let class = &claim.spec.node_class_ref.name;
    let Some(state) = cx.shared.classes.get_mut(class.as_str()) else { return };
    let known = state.instance_types.as_ref().zip(claim.label(label::INSTANCE_TYPE));
    let mut offerings =
        known.and_then(|(types, name)| types.get(name)).into_iter().flat_map(|it| &it.offerings);
    if offerings.any(|offering| {
        offering.available
            && claim.label(label::ZONE) == Some(&offering.zone)
            && claim.label(label::CAPACITY_TYPE) == Some(offering.capacity_type.as_str())
    }) {
        state.stale_since = Some(cx.now);
        cx.wake(Key::Class(class.into()));
    }
}
