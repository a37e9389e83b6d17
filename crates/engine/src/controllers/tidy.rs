//! Has old events forgotten, and the cloud rid of what launches leave behind.

use jiff::SignedDuration;

use super::{Context, Step};
use crate::contract::CloudRequest;

const INTERVAL: SignedDuration = SignedDuration::from_mins(1);

pub(super) fn reconcile(cx: &mut Context) -> Step {
    if cx.outcome.is_some() {
        return Step::WaitUntil(cx.now + INTERVAL);
    }
    cx.outbox.forget_old_events(cx.now);
    Step::cloud(CloudRequest::Tidy)
}
