//! Which keys a change may matter to. Waking too many costs a look; waking too few is a bug.

use kerf_api::names::annotation::DO_NOT_DISRUPT;
use kerf_api::objects::{DoNotDisrupt, Node, Object, Pod};
use kerf_api::{NodeClaim, NodePool};
use kerf_model::label;

use super::{Context, Controllers, Key, interruption, pods};
use crate::contract::Event;
use crate::store::{Change, Name, reference};

impl Controllers {
    pub fn start(cx: &mut Context) {
        let keys = [Key::Receive(0), Key::CheckHealth, Key::Provision, Key::CollectGarbage, Key::Tidy];
        keys.into_iter().for_each(|key| cx.wake(key));
    }

    pub fn route(&mut self, change: &Change, cx: &mut Context) {
        for object in change.old.iter().chain(&change.new) {
            match object {
                Object::Pod(pod) => self.route_pod(pod, cx),
                Object::Node(node) => route_node(node, cx),
                Object::NodeClaim(claim) => route_claim(claim, cx),
                Object::NodePool(pool) => cx.wake(Key::Pool(pool.name().into())),
                Object::Ec2NodeClass(class) => {
                    cx.wake(Key::Class(class.name().into()));
                    let store = cx.store;
                    store.pools().for_each(|pool| cx.wake(Key::Pool(pool.name().into())));
                    let unlaunched = store.claims().filter(|claim| claim.provider_id().is_none());
                    unlaunched.for_each(|claim| cx.wake(Key::Claim(claim.name().into())));
                }
                Object::VolumeAttachment(attachment) => cx.wake(Key::Terminate(attachment.node_name.clone())),
                _ => {}
            }
        }
        if let Some(Object::Pod(pod)) = &change.new
            && let DoNotDisrupt::Invalid(value) = &pod.do_not_disrupt
        {
            let message = format!(
                "{DO_NOT_DISRUPT}: {value:?} protects nothing; write \"true\" or a duration such as 30m"
            );
            cx.event(Event::warning(reference(pod), "InvalidDoNotDisruptAnnotation", message));
        }
        match (&change.old, &change.new) {
            (old, Some(Object::Pod(new)))
                if pods::is_provisionable(new)
                    && !matches!(old, Some(Object::Pod(old)) if pods::is_provisionable(old)) =>
            {
                self.provisioner.trigger(cx.now);
            }
            (old, Some(Object::NodePool(new))) => {
                if !matches!(old, Some(Object::NodePool(old)) if old.spec == new.spec) {
                    route_pool_spec(new, cx);
                    cx.shared.moves.end_rests();
                }
                self.provisioner.trigger_for_refused(cx);
            }
            // The pods of a claim that is deleted need another place, and even protected ones do once its
            // instance is to be taken back.
            (Some(Object::NodeClaim(old)), Some(Object::NodeClaim(new)))
                if cx.store.is_deleting(new)
                    && (old.deleted().is_none()
                        || interruption::reclaim_at(old) != interruption::reclaim_at(new)) =>
            {
                self.provisioner.trigger(cx.now);
            }
            _ => {}
        }
        super::drift::route(change, cx);
        interruption::route(change, cx);
        super::expiry::route(change, cx);
        super::repair::route(change, cx);
        super::reservation::route(change, cx);
        super::static_pool::route(change, cx);
        super::allocatable::route(change, cx);
        super::overlay::route(change, cx);
        super::buffer::route(change, cx);
        super::surge::route(change, cx);
        cx.shared.plan_is_stale = true;
        cx.shared.fleet_is_unscanned = true;
        cx.wake(Key::Provision);
        cx.wake(Key::Disrupt);
    }

    fn route_pod(&mut self, pod: &Pod, cx: &mut Context) {
        self.scale_down.doubt();
        cx.wake(Key::Rank);
        if cx.shared.moves.is_landing() && pods::awaits_node(pod) {
            let digest = pod.shape.digest();
            let awaiting =
                cx.shared.moves.landings.iter().filter(|(_, landing)| landing.pods.contains_key(&digest));
            for node in awaiting.filter_map(|(claim, _)| cx.store.node_of(cx.store.claim(claim)?)) {
                cx.agenda.wake(Key::Steer(node.meta.name.clone()));
            }
        }
        if pods::awaits_node(pod) && cx.shared.interruption.places.awaits(pod) {
            self.steering.gated_nodes().for_each(|node| cx.wake(Key::Steer(node.clone())));
        }
        if let Some(node) = self.steering.destination(&Name::of(&pod.meta)) {
            cx.wake(Key::Steer(node.clone()));
        }
        if let Some(node) = pod.node_name.as_ref().and_then(|node| cx.store.get::<Node>(node)) {
            route_node(node, cx);
        }
    }
}

fn route_node(node: &Node, cx: &mut Context) {
    cx.wake(Key::Steer(node.meta.name.clone()));
    cx.wake(Key::Terminate(node.meta.name.clone()));
    if let Some(claim) = cx.store.claim_of(node) {
        cx.wake(Key::Claim(claim.name().into()));
        cx.wake(Key::Remove(claim.name().into()));
    }
}

fn route_claim(claim: &NodeClaim, cx: &mut Context) {
    for key in [Key::Claim, Key::Tag, Key::Remove] {
        cx.wake(key(claim.name().into()));
    }
    cx.wake(Key::Class(claim.spec.node_class_ref.name.as_str().into()));
    if let Some(pool) = claim.label(label::NODE_POOL) {
        cx.wake(Key::Pool(pool.into()));
    }
    if let Some(node) = cx.store.node_of(claim) {
        route_node(node, cx);
    }
}

/// Claims read `consolidateAfter` from their pool.
fn route_pool_spec(pool: &NodePool, cx: &mut Context) {
    let store = cx.store;
    store.claims_of(pool).for_each(|claim| cx.wake(Key::Claim(claim.name().into())));
}
