//! What kerf does on AWS: resolving EC2NodeClasses, pricing instance types, launching and
//! terminating.
//!
//! [`Provider`] answers the engine's cloud requests with sequences of the calls in [`calls`]. Every
//! module outside `provider` is a pure decision. The crate knows no SDK, runtime or clock, so the same
//! code runs against AWS and, in virtual time, against a fake account.

mod aliases;
mod amis;
mod blocks;
mod blueprint;
pub mod calls;
pub mod capacity;
pub mod catalog;
mod error;
mod family;
#[cfg(test)]
mod fixtures;
mod fleet;
mod interfaces;
pub mod names;
mod narrow;
mod notices;
mod offerings;
mod placement;
mod prices;
mod provider;
mod provider_id;
mod rates;
mod reservations;
mod risk;
mod selectors;
mod settings;
mod shortage;
mod standard;
mod subnets;
mod tables;
mod tags;
mod template;
mod type_labels;
mod user_data;
mod volumes;

pub use error::{MISSING_PERMISSION, launch_reason};
pub use provider::{Provider, StartError, major_minor};
pub use provider_id::ProviderId;
pub use rates::RATES;
pub use settings::Settings;
pub use tags::{claim_tags, launch_tags, profile_tags};
