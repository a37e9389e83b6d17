//! The nouns that every decision is made of: amounts, prices, labels, requirements, pod shapes and
//! what a cloud has for sale.
//!
//! This crate knows neither Kubernetes' nor AWS's wire types. Money and resources are integers, so
//! that sums are exact and a decision replays bit for bit.

mod hash;
mod instance_type;
mod interner;
pub mod label;
pub mod plan;
mod pod;
mod price;
mod quantity;
mod requirement;
mod resources;
mod selector;
mod spelling;
mod taint;

pub use hash::fnv1;
pub use instance_type::{CapacityType, InstanceType, InstanceTypes, Offering, Reservation};
pub use interner::Interner;
pub use label::Labels;
pub use pod::{
    HostPort, NodeTerm, PodAffinityTerm, PodShape, Protocol, ShapeDigest, TopologySpread, Weighted,
};
pub use price::Price;
pub use quantity::{Quantity, QuantityError};
pub use requirement::{Operator, Requirement, RequirementError, Requirements};
pub use resources::{Resources, resource};
pub use selector::Selector;
pub use smol_str::SmolStr;
pub use spelling::{letters, nearest};
pub use taint::{Taint, TaintEffect, Toleration, TolerationOperator, taint_key};

/// The same cases on every run.
#[cfg(test)]
fn seeded(cases: u32) -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
