//! The real engine and the real AWS provider, run against an in-memory cluster and a fake account in
//! virtual time.
//!
//! ```text
//! Scenario ─► World ─┬─ Cluster (API server, controllers, kubelets) ─ Scheduler
//!                    ├─ Engine
//!                    └─ Provider ─ fake account
//!               └─► Record ─► transcript, JSON
//! ```
//!
//! The cluster and its scheduler know nothing of kerf's plans. The crate does no I/O and reads no clock:
//! the same input and seed give the same bytes.

mod assume;
mod cloud;
mod cluster;
mod history;
mod inherit;
mod manifest;
mod record;
mod scenario;
mod scheduler;
mod snapshot;
mod still;
#[cfg(test)]
mod tests;
pub mod text;
mod transcript;
mod world;

pub use assume::Premises;
pub use history::{History, Ledger, Sample, Spending};
use jiff::{SignedDuration, Timestamp};
pub use manifest::{InputError, Manifest};
pub use record::{Entry, FleetNode, Reading, Record, State, StepRecord, Totals};
pub use scenario::{Loader, MinValuesPolicy, PreferencePolicy, Scenario, Span};
pub use snapshot::{Contents, Snapshot, withhold_user_data};
pub use still::Still;
pub use world::{Options, Simulation, simulate};

/// Refuses a start so late that the controllers' deadlines would pass the end of time.
fn check_start(now: Timestamp) -> Result<(), InputError> {
    const YEAR_9000: Timestamp = Timestamp::constant(221_845_392_000, 0);
    if now < YEAR_9000 {
        Ok(())
    } else {
        Err(InputError::new("--now", format_args!("{now} is not before the year 9000")))
    }
}

/// `time + delay`, or the end of time.
fn later(time: Timestamp, delay: SignedDuration) -> Timestamp {
    time.checked_add(delay).unwrap_or(Timestamp::MAX)
}
