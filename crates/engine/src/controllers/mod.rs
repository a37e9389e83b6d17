//! The controllers, and the keys that they work on.
//!
//! A controller is asked about one key at a time. It looks at the store and answers with one
//! [`Step`]: a request, a time to look again, or nothing. It is not told what changed, so recovering
//! from a crash and ordinary work are the same code. What it keeps in memory only saves effort or
//! bridges the time until a write: all that must last is on an object or a tag.

mod allocatable;
pub(crate) mod buffer;
mod claim;
mod class;
mod context;
pub(crate) mod disruption;
mod drift;
mod expiry;
mod garbage;
mod hash_version;
pub(crate) mod inspection;
mod interruption;
mod nodes;
pub(crate) mod overlay;
mod pods;
mod pool;
pub(crate) mod provisioning;
mod repair;
mod reservation;
mod routing;
mod scale_down;
mod shared;
pub(crate) mod static_pool;
pub(crate) mod steering;
mod surge;
pub(crate) mod telemetry;
mod termination;
mod tidy;
mod trend;
mod writes;
mod zonal_shift;

use kerf_api::objects::{Node, Pod};
use kerf_api::{Ec2NodeClass, NodeClaim, NodePool};
use kerf_model::SmolStr;

pub(crate) use self::context::{Context, Step};
pub(crate) use self::shared::{ClassState, Shared};
use crate::contract::ObjectRef;
use crate::store::{Name, Store, reference};

/// The name, in logs and metrics, of the controller that launches claims and records their instances.
pub const LIFECYCLE_CONTROLLER: &str = "nodeclaim.lifecycle";

/// One job on one object. Keys that are due together run in this order.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Key {
    Class(SmolStr),
    Pool(SmolStr),
    /// One of the requests that wait on the interruption queue.
    Receive(u8),
    /// A message from it, by id.
    Message(SmolStr),
    CheckHealth,
    /// Acts on the notices about one claim.
    Respond(SmolStr),
    Provision,
    CreateClaim(SmolStr),
    Claim(SmolStr),
    Tag(SmolStr),
    /// Steers pods onto a Node.
    Steer(SmolStr),
    Tolerate(Name),
    /// Chooses nodes to remove.
    Disrupt,
    /// Carries out, or undoes, the removal of one claim.
    Remove(SmolStr),
    /// Records on a pool that its rollout has stopped.
    Halt(SmolStr),
    /// Ranks pods for their ReplicaSets' scale-down.
    Rank,
    /// Drains a deleted Node and terminates its instance.
    Terminate(SmolStr),
    Evict(Name),
    /// Deletes a pod whose node's deadline is near.
    DeletePod(Name),
    Drift(SmolStr),
    Expire(SmolStr),
    Repair(SmolStr),
    /// Follows the end of a claim's reservation.
    Reservation(SmolStr),
    Replicas(SmolStr),
    Learn(SmolStr),
    Overlay(SmolStr),
    Buffer(Name),
    Surge(Name),
    CollectGarbage,
    Tidy,
}

impl Key {
    /// The controller's name in logs and metrics.
    pub fn controller(&self) -> &'static str {
        match self {
            Self::Class(_) | Self::Learn(_) => "nodeclass",
            Self::Pool(_) => "nodepool",
            Self::Receive(_) | Self::Message(_) | Self::Respond(_) => "interruption",
            Self::CheckHealth => "interruption.instancestatus",
            Self::Provision | Self::CreateClaim(_) => "provisioner",
            Self::Claim(_) => LIFECYCLE_CONTROLLER,
            Self::Tag(_) => "nodeclaim.tagging",
            Self::Steer(_) | Self::Tolerate(_) | Self::Rank => "steering",
            Self::Disrupt | Self::Remove(_) | Self::Halt(_) => "disruption",
            Self::Terminate(_) => "node.termination",
            Self::Evict(_) | Self::DeletePod(_) => "eviction-queue",
            Self::Drift(_) => "nodeclaim.disruption",
            Self::Expire(_) => "nodeclaim.expiration",
            Self::Repair(_) => "node.health",
            Self::Reservation(_) => "capacityreservation",
            Self::Replicas(_) => "static.provisioning",
            Self::Overlay(_) => "nodeoverlay",
            Self::Buffer(_) => "capacitybuffer",
            Self::Surge(_) => "surge",
            Self::CollectGarbage | Self::Tidy => "garbagecollection",
        }
    }

    /// The object that a failure is about.
    pub fn object(&self, store: &Store) -> Option<ObjectRef> {
        match self {
            Self::Class(name) | Self::Learn(name) => store.get::<Ec2NodeClass>(name).map(reference),
            Self::Pool(name) | Self::Halt(name) | Self::Replicas(name) => {
                store.get::<NodePool>(name).map(reference)
            }
            Self::Respond(name)
            | Self::Claim(name)
            | Self::Tag(name)
            | Self::Remove(name)
            | Self::Drift(name)
            | Self::Expire(name)
            | Self::Reservation(name) => store.get::<NodeClaim>(name).map(reference),
            Self::Steer(name) | Self::Terminate(name) | Self::Repair(name) => {
                store.get::<Node>(name).map(reference)
            }
            Self::Tolerate(name) | Self::Evict(name) | Self::DeletePod(name) | Self::Surge(name) => {
                store.find::<Pod>(name).map(reference)
            }
            _ => None,
        }
    }
}

#[derive(Default)]
pub(crate) struct Controllers {
    classes: class::Classes,
    pools: pool::Pools,
    provisioner: provisioning::Provisioner,
    claims: claim::Claims,
    steering: steering::Steering,
    disruption: disruption::Disruption,
    scale_down: scale_down::ScaleDown,
    termination: termination::Termination,
    garbage: garbage::Garbage,
}

impl Controllers {
    pub fn has_unrecorded_launches(&self, store: &Store) -> bool {
        self.claims.has_unrecorded_launches(store)
    }

    pub fn reconcile(&mut self, key: &Key, cx: &mut Context) -> Step {
        match key {
            Key::Class(name) => self.classes.reconcile(name, cx),
            Key::Pool(name) => self.pools.reconcile(name, cx),
            Key::Receive(receiver) => interruption::receive(*receiver, cx),
            Key::Message(id) => interruption::handle_message(id, cx),
            Key::CheckHealth => interruption::check_health(cx),
            Key::Respond(name) => interruption::respond(name, cx),
            Key::Provision => self.provisioner.reconcile(cx),
            Key::CreateClaim(name) => provisioning::create_claim(name, cx),
            Key::Claim(name) => self.claims.reconcile(name, cx),
            Key::Tag(name) => self.claims.tag(name, cx),
            Key::Steer(name) => self.steering.reconcile(name, cx),
            Key::Tolerate(name) => self.steering.tolerate(name, cx),
            Key::Disrupt => self.disruption.reconcile(cx),
            Key::Halt(name) => disruption::record_halt(name, cx),
            Key::Rank => self.scale_down.reconcile(cx),
            Key::Remove(name) => disruption::remove(name, cx),
            Key::Terminate(name) => self.termination.reconcile(name, cx),
            Key::Evict(name) => termination::evict(name, cx),
            Key::DeletePod(name) => termination::delete_pod(name, cx),
            Key::Drift(name) => drift::reconcile(name, cx),
            Key::Expire(name) => expiry::reconcile(name, cx),
            Key::Repair(name) => repair::reconcile(name, cx),
            Key::Reservation(name) => reservation::reconcile(name, cx),
            Key::Replicas(name) => static_pool::reconcile(name, cx),
            Key::Learn(name) => allocatable::reconcile(name, cx),
            Key::Overlay(name) => overlay::reconcile(name, cx),
            Key::Buffer(name) => buffer::reconcile(name, cx),
            Key::Surge(name) => surge::reconcile(name, cx),
            Key::CollectGarbage => self.garbage.collect(cx),
            Key::Tidy => tidy::reconcile(cx),
        }
    }
}
