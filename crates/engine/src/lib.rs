//! The decision core: one picture of the cluster, and small controllers that act on it.
//!
//! ```text
//! watch events ─► Store ─► wakes keys ─► controllers ─► effects ─► a driver
//!                   ▲                         ▲                       │
//!                   └──── written objects ────┴──────── outcomes ◄────┘
//! ```
//!
//! This crate does no I/O, reads no clock and knows a cloud only through [`CloudRequest`]. The same
//! inputs in the same order give the same effects, which is what makes the simulator truthful.

mod agenda;
mod contract;
mod controllers;
mod engine;
pub mod explanation;
mod outbox;
mod overlay;
mod pacing;
mod preview;
mod store;
mod time;

pub use contract::*;
pub use controllers::LIFECYCLE_CONTROLLER;
pub use controllers::disruption::{REPLACEMENT, advise, shut_budget};
pub use controllers::inspection::{Inspection, Moment};
pub use controllers::steering::{CORDONED_UNTIL, GATED_UNTIL};
pub use engine::Engine;
pub use preview::*;
