//! The engine's connection to a real API server: watches, requests, events and the leader's lease.
//!
//! It makes no decisions. Objects pass through as raw JSON until `kerf_api` cuts them down, so one
//! that cannot be read costs only itself.

#![allow(clippy::disallowed_methods)]

mod client;
mod config;
mod controller_pod;
mod events;
mod lease;
mod list;
mod observation;
mod path;
mod pool;
mod probes;
mod reader;
mod requests;
mod rivals;
#[cfg(test)]
mod script;
mod throttle;
mod watch;

pub use client::{Client, Observer};
pub use config::Options;
pub use controller_pod::flag_value;
pub use events::Recorder;
pub use lease::{Elector, Lost, Term};
pub use observation::Observation;
pub use reader::{Query, Reader};
pub use rivals::{DEFAULT_LEASE, Rival, Rivals};
