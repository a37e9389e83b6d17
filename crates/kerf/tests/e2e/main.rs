//! The built `kerf`, against a real control plane and the sandbox. These are one program because
//! each program that links the AWS SDK costs seconds to build.

#![allow(clippy::disallowed_methods)]

mod bed;
mod chart;
mod crashes;
mod differential;
mod disruption;
mod doctor;
mod drains;
mod examples;
mod expiry;
mod interruptions;
mod leaders;
mod metrics;
mod migrate;
mod moto;
mod overlays;
mod plan;
mod rights;
mod scale_down;
mod seeing;
mod snapshot;
mod static_pool;
mod steering;
mod story;
mod surge;
mod takeover;
mod upheaval;
