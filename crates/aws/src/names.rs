//! The labels, resources, tags and other names that have a meaning on AWS.

pub use kerf_api::names::aws::{label, resource, tag};

/// The EventBridge events that kerf reads from the interruption queue.
pub mod event_type {
    /// A word for it, its `source` and its `detail-type`.
    pub type EventType = (&'static str, &'static str, &'static str);

    pub const SPOT: EventType = ("spot", "aws.ec2", "EC2 Spot Instance Interruption Warning");
    pub const REBALANCE: EventType = ("rebalance", "aws.ec2", "EC2 Instance Rebalance Recommendation");
    pub const STATE: EventType = ("state", "aws.ec2", "EC2 Instance State-change Notification");
    pub const HEALTH: EventType = ("health", "aws.health", "AWS Health Event");
    pub const RESERVATION: EventType =
        ("reservation", "aws.ec2", "EC2 Capacity Reservation Instance Interruption Warning");

    pub const ALL: [EventType; 5] = [SPOT, REBALANCE, STATE, HEALTH, RESERVATION];
}

/// The IAM path under which the instance profiles of a cluster's classes are made. It begins and ends with `/`.
pub fn profiles_path(region: &str, cluster_name: &str) -> String {
    format!("/karpenter/{region}/{cluster_name}/")
}
