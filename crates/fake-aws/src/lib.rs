//! One fake AWS account, shared by the simulator and the sandbox.
//!
//! [`Account`] is a synchronous state machine with one method for each call in [`kerf_aws::calls`]. It is
//! given the time, and the same seed and calls give the same answers. Its driver learns what the machines
//! do from [`Account::poll_machines`]. [`SharedAccount`] puts it behind [`kerf_aws::calls::AwsApi`], and
//! behind the rate limits and the policy of [`Account::admit`].
//!
//! This crate knows no wire protocol, clock or runtime, and nothing of the controller's plans: a Node is
//! made from what its instance was launched with.

mod access;
mod account;
mod filter;
mod fleet;
mod gate;
mod health;
mod iam;
mod images;
mod inspection;
mod instance_types;
mod instances;
mod interruptions;
mod launch_templates;
mod machine;
mod market;
mod network;
mod node;
mod paging;
mod placement;
mod policy;
mod pricing;
mod queue;
mod reservations;
mod shared;
mod tags;
#[cfg(test)]
mod tests;
mod throttle;
mod user_data;
mod zonal_shift;

pub use account::{ACCOUNT_ID, Account, AccountConfig, REGION, SUBNET_ADDRESSES, ZONES, status_of};
pub use gate::Request;
pub use iam::TagInstanceProfile;
pub use inspection::Caller;
pub use interruptions::Interruption;
pub use machine::{ExistingMachine, Machine, MachineEvent, MachineState};
pub use market::{Quotas, Shortage};
pub use policy::{Policy, PolicyError};
pub use queue::{Queue, SendMessage};
pub use shared::SharedAccount;
pub use throttle::RateLimit;
pub use user_data::JoinError;
