//! One fake AWS account, shared by the simulator and the sandbox.
//!
//! [`Account`] is a synchronous state machine with one method for each call in [`kerf_aws::calls`]. It is
//! given the time, and the same seed and calls give the same answers. Its driver learns what the machines
//! do from [`Account::poll_machines`]. [`SharedAccount`] puts it behind [`kerf_aws::calls::AwsApi`].
//!
//! This crate knows no wire protocol, clock or runtime, and nothing of the controller's plans: a Node is
//! made from what its instance was launched with.

mod account;
mod filter;
mod fleet;
mod iam;
mod images;
mod instance_types;
mod instances;
mod launch_templates;
mod machine;
mod market;
mod network;
mod node;
mod paging;
mod pricing;
mod queue;
mod shared;
mod tags;
#[cfg(test)]
mod tests;
mod user_data;

pub use account::{ACCOUNT_ID, Account, AccountConfig, REGION, ZONES};
pub use machine::{ExistingMachine, Machine, MachineEvent, MachineState};
pub use market::Shortage;
pub use queue::{Message, Queue};
pub use shared::SharedAccount;
pub use user_data::JoinError;
