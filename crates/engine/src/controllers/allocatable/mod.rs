//! Learns the real size of each instance type from its Nodes, and keeps it on their class.
//!
//! The cloud reads it there, so plans, launches and a restarted kerf all go by the same figures. Only
//! Nodes of the class as it is now count: another image or other user data may reserve other amounts.

mod evidence;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};
use kerf_api::names::condition::INITIALIZED;
use kerf_api::objects::{Node, Object};
use kerf_api::{Ec2NodeClass, NodeClaim};
use kerf_model::{InstanceType, InstanceTypes, SmolStr, label};
use serde_json::json;

use self::evidence::Witness;
use super::drift::Resolution;
use super::{Context, Key, Shared, Step, writes};
use crate::contract::{Report, Size, Sizes};
use crate::store::{Change, Store};

/// About 60 KB, a quarter of what Kubernetes allows for all of an object's annotations.
const MOST_TYPES: usize = 200;
/// A fleet is gone through at most this often for a Node that only bears out what is known.
const REVIEW_INTERVAL: SignedDuration = SignedDuration::from_mins(1);
/// Plans wait at most this long for a figure to be written.
const LESSON_WAIT: SignedDuration = SignedDuration::from_secs(5);

/// Each is by class.
#[derive(Default)]
pub(crate) struct Allocatable {
    /// When its Nodes were last gone through. Absent when one has something new to tell.
    reviewed: BTreeMap<SmolStr, Timestamp>,
    /// Since when a Node that is smaller than planned has not been taken into account.
    surprised: BTreeMap<SmolStr, Timestamp>,
}

/// The pods that did not fit such a Node would at once be bought another of its type.
pub(super) fn holds_plans_until(shared: &Shared) -> Option<Timestamp> {
    shared.allocatable.surprised.values().max().map(|&since| since + LESSON_WAIT)
}

pub(super) fn route(change: &Change, cx: &mut Context) {
    let stage = |claim: &NodeClaim| (claim.provider_id().is_some(), is_initialized(claim));
    let claim = match (&change.old, &change.new) {
        (Some(Object::NodeClaim(old)), Some(Object::NodeClaim(new))) if stage(old) != stage(new) => new,
        (Some(Object::Node(old)), Some(Object::Node(new))) if old.allocatable == new.allocatable => return,
        (_, Some(Object::Node(node))) => {
            let Some(claim) = cx.store.claim_of(node) else { return };
            claim
        }
        (_, Some(Object::Ec2NodeClass(class))) | (Some(Object::Ec2NodeClass(class)), None) => {
            return review(class.name(), cx);
        }
        _ => return,
    };
    let class = &claim.spec.node_class_ref.name;
    let planned = cx.shared.instance_types(class).and_then(|types| type_of(claim, types));
    let Some((node, planned)) = cx.store.node_of(claim).zip(planned) else { return };
    let [found, planned] = [&node.allocatable, &planned.allocatable].map(Size::learnable);
    if !planned.fits_in(&found) {
        cx.shared.allocatable.surprised.entry(class.into()).or_insert(cx.now);
    } else if evidence::are_alike(&planned, &found) {
        return;
    }
    review(class, cx);
}

/// Has the class's Nodes gone through at once.
pub(super) fn review(class: &str, cx: &mut Context) {
    cx.shared.allocatable.reviewed.remove(class);
    cx.wake(Key::Learn(class.into()));
}

pub(super) fn reconcile(name: &SmolStr, cx: &mut Context) -> Step {
    let step = record(name, cx);
    if matches!(step, Step::Idle) && cx.shared.allocatable.surprised.remove(name).is_some() {
        cx.wake(Key::Provision);
    }
    step
}

fn record(name: &SmolStr, cx: &mut Context) -> Step {
    let Some(class) = cx.store.get::<Ec2NodeClass>(name).filter(|class| class.deleted().is_none()) else {
        return Step::Idle;
    };
    // Each resolution of the class wakes this key, which is its timer.
    if cx.shared.allocatable.reviewed.get(name).is_some_and(|&last| cx.now < last + REVIEW_INTERVAL) {
        return Step::Idle;
    }
    let Some((resolution, types)) = cx.shared.drift.resolution(class).zip(cx.shared.instance_types(name))
    else {
        return Step::Idle;
    };
    let sizes = learn(class, resolution, types, cx.store, cx.now);
    let wanted = sizes.annotation(class);
    if wanted.as_deref() != class.annotation(Sizes::ANNOTATION) {
        let write = writes::patch(class, json!({"metadata": {"annotations": {Sizes::ANNOTATION: wanted}}}));
        return news(name, &Sizes::of(class), &sizes).into_iter().fold(write, Step::then_report);
    }
    cx.shared.allocatable.reviewed.insert(name.clone(), cx.now);
    Step::Idle
}

fn news(class: &SmolStr, old: &Sizes, new: &Sizes) -> Vec<Report> {
    let names: BTreeSet<_> = old.0.keys().chain(new.0.keys()).collect();
    let change = |name: &String| {
        let [old, new] = [old, new].map(|sizes| sizes.0.get(name).map(|size| &size.allocatable));
        (old != new).then(|| Report::Learned {
            class: class.clone(),
            instance_type: name.into(),
            allocatable: new.cloned(),
        })
    };
    names.into_iter().filter_map(change).collect()
}

fn learn(
    class: &Ec2NodeClass,
    resolution: &Resolution,
    types: &InstanceTypes,
    store: &Store,
    now: Timestamp,
) -> Sizes {
    let image_of = |name: &str| resolution.standard.images.for_type(&types.get(name)?.labels);
    let mut witnesses = BTreeMap::<&str, Vec<Witness>>::new();
    for claim in store.claims().filter(|claim| claim.spec.node_class_ref.name == class.name()) {
        if let Some((node, planned)) = store.node_of(claim).zip(type_of(claim, types))
            && (is_initialized(claim) || is_complete(node, planned))
            && resolution.has_hash(claim) == Some(true)
            && claim.status.image_id.as_deref() == image_of(&planned.name)
            && let Some(witness) = Witness::of(node)
        {
            witnesses.entry(&planned.name).or_default().push(witness);
        }
    }

    let Sizes(mut sizes) = Sizes::of(class);
    // A type that has no image just now may get the same one back.
    sizes.retain(|name, size| {
        image_of(name).is_none_or(|image| image == size.image) && !evidence::has_lapsed(size, now)
    });
    // What must go for lack of room: first types without Nodes, and then newcomers, or they would take turns.
    let mut ranks: Vec<_> = sizes
        .iter()
        .map(|(name, it)| (witnesses.contains_key(&**name), Some(it.seen), name.clone()))
        .collect();
    for (name, witnesses) in witnesses {
        let Some((planned, image)) = types.get(name).zip(image_of(name)) else { continue };
        if let Some(size) = sizes.get_mut(name) {
            evidence::revise(size, witnesses, now);
        } else if let Some(size) =
            evidence::first(image, witnesses, now).filter(|size| !is_same(size, planned))
        {
            sizes.insert(name.into(), size);
            ranks.push((true, None, name.into()));
        }
    }
    ranks.sort_by_key(|&(has_nodes, seen, _)| Reverse((has_nodes, seen)));
    ranks.iter().skip(MOST_TYPES).for_each(|(.., name)| drop(sizes.remove(name)));
    Sizes(sizes)
}

fn is_same(size: &Size, planned: &InstanceType) -> bool {
    size.capacity == Size::learnable(&planned.capacity)
        && size.allocatable == Size::learnable(&planned.allocatable)
}

fn type_of<'a>(claim: &NodeClaim, types: &'a InstanceTypes) -> Option<&'a InstanceType> {
    types.get(claim.label(label::INSTANCE_TYPE)?)
}

fn is_initialized(claim: &NodeClaim) -> bool {
    claim.status.conditions.is_true(INITIALIZED)
}

/// A Node that is starting may not report every resource yet.
fn is_complete(node: &Node, planned: &InstanceType) -> bool {
    Size::learnable(&planned.allocatable).iter().all(|(name, _)| node.allocatable.get(name) > 0)
}
