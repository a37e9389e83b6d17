//! Keeps the `Drifted` condition of each launched claim.
//!
//! A false drift replaces a fleet, so every check has a third answer, "cannot tell", which neither sets
//! the condition nor clears it. No check calls the cloud: they go by the class's last resolution and by
//! garbage collection's list of instances.

mod checks;

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use kerf_api::ConditionStatus::True;
use kerf_api::names::annotation::{NODE_CLASS_HASH_VERSION, NODE_POOL_HASH_VERSION};
use kerf_api::names::condition::{DRIFTED, LAUNCHED};
use kerf_api::objects::{Kind, Object};
use kerf_api::{Ec2NodeClass, NodeClaim, NodePool};
use kerf_model::SmolStr;

use self::checks::{Template, Verdict};
use super::{Context, Key, Step, writes};
use crate::contract::{Instance, Report, ResolvedClass, Standard};
use crate::store::{Change, Store};
use crate::time::after;

/// What is missing from a cloud's lists must stay so for this long, over several readings, to count.
const ABSENCE_PROVEN: SignedDuration = SignedDuration::from_mins(30);
/// And the claim must be this old, so that what is launched in its place is not replaced in turn at once.
const LEAST_AGE: SignedDuration = SignedDuration::from_hours(1);

#[derive(Default)]
pub(crate) struct Drift {
    classes: BTreeMap<SmolStr, Resolution>,
    /// By provider ID.
    instances: BTreeMap<SmolStr, Instance>,
    /// When that list was asked for.
    listed: Timestamp,
    /// By claim: its UID, and since when something that it needs has been missing.
    missing_since: BTreeMap<SmolStr, (SmolStr, Timestamp)>,
    /// Of the last claim's pool. Claims are named after their pool and looked at in order, so one is enough.
    template: Option<Template>,
}

/// What the cloud last said of a class.
pub(super) struct Resolution {
    generation: i64,
    pub standard: Standard,
    annotations: BTreeMap<String, String>,
    /// Since when it has said just this.
    since: Timestamp,
}

impl Drift {
    /// Absent while the class has been edited since.
    pub(super) fn resolution(&self, class: &Ec2NodeClass) -> Option<&Resolution> {
        self.classes.get(class.name()).filter(|known| known.generation == class.generation())
    }

    /// The claim's instance in the last list, and when that list was asked for.
    pub(super) fn listing_of(&self, claim: &NodeClaim) -> Option<(&Instance, Timestamp)> {
        Some((self.instances.get(claim.provider_id()?)?, self.listed))
    }

    pub(super) fn forget_class(&mut self, name: &str) {
        self.classes.remove(name);
    }
}

/// Takes in the answer about one generation of a class, and says whether it is news.
pub(super) fn note_class(
    class: &Ec2NodeClass,
    generation: i64,
    ResolvedClass { standard, annotations, .. }: &ResolvedClass,
    cx: &mut Context,
) -> bool {
    let known = cx.shared.drift.classes.get(class.name());
    if known.is_some_and(|it| {
        (it.generation, &it.standard, &it.annotations) == (generation, standard, annotations)
    }) {
        return false;
    }
    let (standard, annotations) = (standard.clone(), annotations.clone());
    let resolution = Resolution { generation, standard, annotations, since: cx.now };
    cx.shared.drift.classes.insert(class.name().into(), resolution);
    wake_claims_of(class, cx);
    true
}

/// Takes in a whole list of instances. This is also the regular look at every claim.
pub(super) fn note_instances(instances: Vec<Instance>, asked: Timestamp, cx: &mut Context) {
    cx.shared.drift.instances = instances.into_iter().map(|it| (it.provider_id.clone(), it)).collect();
    cx.shared.drift.listed = asked;
    let store = cx.store;
    store.claims().for_each(|claim| cx.wake(Key::Drift(claim.name().into())));
}

pub(super) fn route(change: &Change, cx: &mut Context) {
    let store = cx.store;
    match (&change.old, &change.new) {
        (_, Some(Object::NodeClaim(claim))) | (Some(Object::NodeClaim(claim)), None) => {
            cx.wake(Key::Drift(claim.name().into()));
        }
        (old, Some(Object::NodePool(new))) => {
            let is_same = |old: &NodePool| {
                old.spec.template == new.spec.template && old.metadata.annotations == new.metadata.annotations
            };
            if !matches!(old, Some(Object::NodePool(old)) if is_same(old)) {
                store.claims_of(new).for_each(|claim| cx.wake(Key::Drift(claim.name().into())));
            }
        }
        _ => {}
    }
}

fn wake_claims_of(class: &Ec2NodeClass, cx: &mut Context) {
    let store = cx.store;
    let claims = store.claims().filter(|claim| claim.spec.node_class_ref.name == class.name());
    claims.for_each(|claim| cx.wake(Key::Drift(claim.name().into())));
}

pub(super) fn reconcile(name: &SmolStr, cx: &mut Context) -> Step {
    let store = cx.store;
    let earlier = cx.shared.drift.missing_since.remove(name);
    let launched = store.claim(name).filter(|claim| claim.status.conditions.is_true(LAUNCHED));
    let Some(claim) = launched.filter(|claim| !store.is_leaving(claim)) else { return Step::Idle };
    let Some(pool) = store.pool_of(claim).filter(|pool| can_judge(claim, pool, store)) else {
        return Step::Idle;
    };

    let known = cx.shared.drift.template.take().filter(|known| Arc::ptr_eq(&known.pool, pool));
    let template = known.unwrap_or_else(|| Template::of(pool));
    let mut verdicts = checks::all(claim, &template, store, cx.shared);
    cx.shared.drift.template = Some(template);
    let mut proven_at = None;
    if verdicts.iter().any(|(_, verdict)| *verdict == Verdict::Missing) {
        let since = earlier.filter(|(uid, _)| uid == claim.uid()).map_or(cx.now, |(_, since)| since);
        cx.shared.drift.missing_since.insert(name.clone(), (claim.uid().into(), since));
        proven_at = Some(after(since, ABSENCE_PROVEN).max(after(claim.created(), LEAST_AGE)));
    }
    if proven_at.take_if(|time| *time <= cx.now).is_some() {
        let missing = verdicts.iter_mut().filter(|(_, verdict)| *verdict == Verdict::Missing);
        missing.for_each(|(_, verdict)| *verdict = Verdict::Drifted);
    }

    let marked = claim.status.conditions.get(DRIFTED).filter(|it| it.status == True).map(|it| &*it.reason);
    let found = verdicts.iter().find(|(_, verdict)| *verdict == Verdict::Drifted).map(|(reason, _)| *reason);
    // A reason stands until its own check passes.
    let standing = marked.filter(|&marked| !verdicts.contains(&(marked, Verdict::Current)));
    let reason = found.or(standing);
    if reason == marked {
        return Step::wait_for(proven_at);
    }
    let mut wanted = (**claim).clone();
    match reason {
        Some(reason) => wanted.set_condition(DRIFTED, True, reason, reason, cx.now),
        None => wanted.status.conditions.remove(DRIFTED),
    };
    let report = Report::Drift { claim: cx.shared.facts(claim), reason: reason.map(Into::into) };
    writes::status(&**claim, &wanted).map_or(Step::Idle, |step| step.then_report(report))
}

/// False while the pool is not known as it is now, or the claim is about to get hashes of a new version:
/// one that is marked before that keeps its old hash, and so stays drifted for good.
fn can_judge(claim: &NodeClaim, pool: &NodePool, store: &Store) -> bool {
    let awaits = |key, version, owner: Option<&str>| {
        claim.annotation(key).is_some_and(|own| own != version) && owner != Some(version)
    };
    let awaits_class = store.get::<Ec2NodeClass>(&claim.spec.node_class_ref.name).is_some_and(|class| {
        awaits(NODE_CLASS_HASH_VERSION, Ec2NodeClass::HASH_VERSION, class.annotation(NODE_CLASS_HASH_VERSION))
    });
    pool.deleted().is_none()
        && !store.malformed(Kind::NodePool).any(|unreadable| unreadable.name == pool.name())
        && !awaits(NODE_POOL_HASH_VERSION, NodePool::HASH_VERSION, pool.annotation(NODE_POOL_HASH_VERSION))
        && !awaits_class
}
