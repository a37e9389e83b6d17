//! Holds each removal against the cluster as it really is, by code that shares nothing with the solver or the
//! controllers.

use std::collections::BTreeSet;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use kerf_api::names::condition::{DISRUPTION_REASON, INSTANCE_TERMINATING};
use kerf_api::objects::{DoNotDisrupt, Node, Pod};
use kerf_api::{Kind, NodeClaim, Object};
use kerf_engine::KubeRequest;
use kerf_model::{Resources, label};

use super::World;
use super::wire::{LONGEST_DELAY, LONGEST_SILENCE};

/// kerf cannot know of what has happened more recently than this.
const BLIND_SPOT: SignedDuration =
    SignedDuration::from_secs(LONGEST_SILENCE.as_secs() + LONGEST_DELAY.as_secs());

#[derive(Default)]
pub(super) struct Audit {
    /// When a node last failed, was warned or was deleted, through no doing of kerf's.
    pub last_upset: Option<Timestamp>,
}

macro_rules! all {
    ($world:expr, $kind:ident) => {
        Vec::from_iter($world.cluster.objects(Kind::$kind).into_iter().filter_map(|object| match object {
            Object::$kind(it) => Some(it),
            _ => None,
        }))
    };
}

fn is_protected(pod: &Pod) -> bool {
    pod.is_active() && pod.do_not_disrupt == DoNotDisrupt::Always
}

fn is_voluntary(claim: &NodeClaim) -> bool {
    claim.status.conditions.is_true(DISRUPTION_REASON)
}

impl World {
    pub(super) fn note_upset(&mut self) {
        self.audit.iter_mut().for_each(|audit| audit.last_upset = Some(self.now));
    }

    /// For a request that is about to be carried out.
    pub(super) fn audit_request(&mut self, request: &KubeRequest) {
        let Some(audit) = &self.audit else { return };
        let finding = match request {
            KubeRequest::Evict { pod } => self
                .cluster
                .pod(pod)
                .is_some_and(is_protected)
                .then(|| format!("{pod} was evicted, though it is protected")),
            KubeRequest::Delete { object, .. } if object.kind == Kind::NodeClaim => {
                let is_calm = audit.last_upset.is_none_or(|time| time + BLIND_SPOT < self.now);
                self.fault_in_removal(&object.uid, is_calm)
                    .map(|fault| format!("{object} was deleted, though {fault}"))
            }
            _ => None,
        };
        finding.into_iter().for_each(|finding| self.timeline.fail(finding));
    }

    /// For an instance that kerf has terminated.
    pub(super) fn audit_termination(&mut self, claim: &str) {
        if self.audit.is_some()
            && all!(self, NodeClaim).iter().any(|it| it.name() == claim && it.deleted().is_none())
        {
            self.timeline
                .fail(format!("the instance of {claim} was terminated, though its claim is not deleted"));
        }
    }

    fn fault_in_removal(&self, uid: &str, is_calm: bool) -> Option<String> {
        let (claims, nodes) = (all!(self, NodeClaim), all!(self, Node));
        let claim = claims.iter().find(|it| it.uid() == uid && it.deleted().is_none() && is_voluntary(it))?;
        let node = nodes.iter().find(|node| node.provider_id.as_deref() == claim.provider_id())?;
        // A claim that was already chosen may go for another reason.
        let has_expired =
            claim.spec.expire_after.get().is_some_and(|life| claim.created() + life <= self.now);
        if !is_calm || has_expired || !node.is_ready() {
            return None;
        }
        let moving = Vec::from_iter(
            self.cluster.pods_on(&node.meta.name).filter(|pod| pod.is_active() && !pod.is_daemon()),
        );
        // With a grace period, protection only delays a drain.
        if let Some(pod) = moving
            .iter()
            .find(|pod| is_protected(pod))
            .filter(|_| claim.spec.termination_grace_period.is_none())
        {
            return Some(format!("its pod {} is protected", pod.meta));
        }

        let pool = claim.label(label::NODE_POOL);
        let leaving = Vec::from_iter(claims.iter().filter(|it| it.deleted().is_some()));
        let draining = leaving.iter().filter(|it| {
            it.label(label::NODE_POOL) == pool
                && is_voluntary(it)
                && !it.status.conditions.is_true(INSTANCE_TERMINATING)
        });
        let (pools, draining) = (all!(self, NodePool), draining.count());
        let budgets =
            pools.iter().filter(|it| Some(it.name()) == pool).flat_map(|it| &it.spec.disruption.budgets);
        let mut counts = budgets
            .filter(|it| it.schedule.is_none() && it.reasons.is_none())
            .flat_map(|it| it.nodes.parse());
        if counts.any(|allowed: usize| draining >= allowed) {
            return Some(format!("{draining} draining nodes use up its pool's budget"));
        }

        let leaving_ids = BTreeSet::from_iter(leaving.iter().map(|it| it.provider_id()));
        let stays = |other: &&Arc<Node>| {
            let is_leaving = leaving_ids.contains(&other.provider_id.as_deref());
            other.meta.name != node.meta.name && other.is_ready() && !is_leaving
        };
        let rooms = Vec::from_iter(nodes.iter().filter(stays).map(|other| (other, self.room(other))));
        let fits = |pod: &Pod| {
            rooms.iter().any(|(other, room)| {
                pod.shape.selects_node(&other.meta.name, &other.labels)
                    && pod.shape.requests.first_short_in(room).is_none()
            })
        };
        if let Some(pod) = moving.iter().find(|pod| !fits(pod)) {
            return Some(format!("its pod {} fits on no other node", pod.meta));
        }
        let needed: i64 = moving.iter().map(|pod| pod.shape.requests.cpu_millis).sum();
        (needed > rooms.iter().map(|(_, room)| room.cpu_millis).sum())
            .then(|| "the other nodes lack the CPU for its pods".into())
    }

    /// What is left beside the pods that kerf must know of.
    fn room(&self, node: &Node) -> Resources {
        let mut room = node.allocatable.clone();
        let is_known =
            |pod: &&Pod| pod.is_active() && pod.start_time.is_some_and(|time| time + BLIND_SPOT < self.now);
        self.cluster.pods_on(&node.meta.name).filter(is_known).for_each(|pod| room -= &pod.shape.requests);
        room
    }
}
