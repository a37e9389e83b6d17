//! What passes between the engine and a driver, which connects it to a real or a simulated world.
//!
//! A driver hands the engine [`WatchEvent`]s, polls it for [`Effect`]s, and answers each
//! [`Request`] with exactly one [`Outcome`], in any order and after any delay, until it stops.

mod census;
mod cloud;
mod kube;
mod measure;
mod report;
mod settings;

use std::sync::Arc;

pub use census::*;
pub use cloud::*;
use kerf_model::plan::Problem;
use kerf_solver::Solution;
use kerf_solver::consolidate::{Advice, Survey};
pub use kube::*;
pub use measure::*;
pub use report::*;
pub use settings::*;

pub use crate::overlay::*;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct RequestId(pub(crate) u64);

#[derive(Clone, Debug)]
pub enum Effect {
    Request(RequestId, Request),
    /// To be published on a best-effort basis. Repeats are already suppressed.
    Event(Event),
    /// For logs, metrics and the simulator's timeline.
    Report(Report),
}

#[derive(Clone, Debug)]
pub enum Request {
    Kube(KubeRequest),
    Cloud(CloudRequest),
    /// Run [`kerf_solver::solve`], off the thread that owns the engine.
    Solve(Arc<Problem>),
    /// Run [`crate::advise`], likewise.
    Advise(Arc<Survey>),
}

#[derive(Clone, Debug)]
pub enum Outcome {
    Kube(KubeResponse),
    Cloud(CloudResponse),
    /// An error if the solver panicked.
    Solved(Result<Solution, String>),
    Advised(Result<Box<Advice>, String>),
}

impl Outcome {
    pub fn is_ok(&self) -> bool {
        matches!(self, Self::Kube(Ok(_)) | Self::Cloud(Ok(_)) | Self::Solved(Ok(_)) | Self::Advised(Ok(_)))
    }
}
