//! The objects that decisions need, kept current by watches.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use jiff::{SignedDuration, Timestamp};
use kerf_api::objects::Meta;
use kerf_api::{Kind, Object};
use kerf_engine::{KubeError, WatchEvent};
use kerf_kube::Client;
use kerf_model::{Interner, PodShape, SmolStr};
use kerf_sim::Still;
use tokio::sync::{mpsc, watch};
use tokio::task::JoinSet;
use tokio::time::timeout;

/// A list that fails is tried again without end, so a first one is given up when it has stayed silent
/// this long, or has begun this often.
const PATIENCE: Duration = Duration::from_secs(90);
const ATTEMPTS: u32 = 4;
/// Each refusal is a line in the cluster's audit log.
const RETRY: SignedDuration = SignedDuration::from_mins(5);

pub struct Objects {
    kube: Client,
    kinds: BTreeMap<Kind, watch::Receiver<Collection>>,
    /// The optional kinds that could not be listed: when that was tried, and what to warn of.
    absent: BTreeMap<Kind, (Timestamp, Option<String>)>,
    /// Ends the watches when dropped.
    tasks: JoinSet<()>,
}

/// By namespace and name. An object that cannot be read leaves the reason.
type Members = BTreeMap<(SmolStr, SmolStr), Result<Object, String>>;

#[derive(Default)]
struct Collection {
    /// Absent until the first list is whole.
    members: Option<Members>,
    /// A list that is under way, which must not show in part.
    arriving: Option<Members>,
    attempts: u32,
    is_unavailable: bool,
    shapes: Interner<PodShape>,
}

impl Objects {
    pub fn new(kube: Client) -> Self {
        Self { kube, kinds: BTreeMap::new(), absent: BTreeMap::new(), tasks: JoinSet::new() }
    }

    /// Adds the objects, and a warning for whatever is left out. A kind is listed when it is first needed.
    pub async fn copy_into(&mut self, still: &mut Still, now: Timestamp) -> Result<()> {
        for kind in Kind::ALL {
            if !is_needed(kind, &still.objects) {
                continue;
            }
            if let Some((_, warning)) = self.absent.get(&kind).filter(|(asked, _)| now < *asked + RETRY) {
                still.warnings.extend(warning.clone());
                continue;
            }
            if !self.kinds.contains_key(&kind) {
                match self.kube.check_listable(kind).await {
                    Err(error @ (KubeError::NotFound | KubeError::Refused { code: 403, .. }))
                        if kind.is_optional() =>
                    {
                        let warning = (error != KubeError::NotFound)
                            .then(|| format!("{} are left out: {}", kind.plural(), error.anonymous()));
                        still.warnings.extend(warning.clone());
                        self.absent.insert(kind, (now, warning));
                        continue;
                    }
                    Err(KubeError::NotFound) => bail!(
                        "the cluster serves no {kind} v1: install `kerf crds`, after `kerf migrate` if it has older ones, or use -f"
                    ),
                    checked => checked.with_context(|| format!("cannot list {}", kind.plural()))?,
                }
                let collection = self.follow(kind).await?;
                self.kinds.insert(kind, collection);
            }
            self.kinds[&kind].borrow().copy_into(kind, still);
        }
        Ok(())
    }

    async fn follow(&mut self, kind: Kind) -> Result<watch::Receiver<Collection>> {
        let (sender, mut events) = mpsc::channel(1024);
        let (writer, mut collection) = watch::channel(Collection::default());
        self.tasks.spawn(self.kube.clone().watch(kind, sender));
        self.tasks.spawn(async move {
            while let Some(event) = events.recv().await.filter(|_| !writer.is_closed()) {
                writer.send_modify(|collection| collection.apply(event));
            }
        });
        while collection.borrow_and_update().members.is_none() {
            let has_news = matches!(timeout(PATIENCE, collection.changed()).await, Ok(Ok(())));
            if !has_news || collection.borrow().attempts > ATTEMPTS {
                bail!("cannot list all {}", kind.plural());
            }
        }
        Ok(collection)
    }
}

impl Collection {
    fn apply(&mut self, event: WatchEvent) {
        match event {
            WatchEvent::Listing(_) => {
                self.arriving = Some(Members::new());
                self.attempts = self.attempts.saturating_add(1);
            }
            WatchEvent::Listed(_) => (self.members, self.is_unavailable) = (self.arriving.take(), false),
            WatchEvent::Unavailable { .. } => {
                (self.members, self.is_unavailable) = (Some(Members::new()), true);
            }
            WatchEvent::Applied(mut object) => {
                if let Object::Pod(pod) = &mut object
                    && let Some(shared) = self.shapes.substitute(&pod.shape)
                {
                    Arc::make_mut(pod).shape = shared;
                }
                self.set(object.meta(), Some(Ok(object)));
            }
            WatchEvent::Malformed { kind, meta, error } => {
                let why = format!("{kind} {meta} cannot be read, and is left out: {error}");
                self.set(meta, Some(Err(why)));
            }
            WatchEvent::Deleted { meta, .. } => self.set(meta, None),
        }
    }

    fn set(&mut self, meta: Meta, member: Option<Result<Object, String>>) {
        let Some(members) = self.arriving.as_mut().or(self.members.as_mut()) else { return };
        let key = (meta.namespace, meta.name);
        match member {
            Some(member) => members.insert(key, member),
            None => members.remove(&key),
        };
    }

    fn copy_into(&self, kind: Kind, still: &mut Still) {
        if self.is_unavailable {
            still.warnings.push(format!("{} can no longer be listed, and are left out", kind.plural()));
        } else if self.arriving.is_some() {
            still.warnings.push(format!("{} are being listed again, and may be out of date", kind.plural()));
        }
        for ((namespace, name), member) in self.members.iter().flatten() {
            match member {
                Ok(object) => still.objects.push(object.clone()),
                Err(why) => {
                    still.warnings.push(why.clone());
                    still.unreadable.push((
                        kind,
                        Meta { namespace: namespace.clone(), name: name.clone(), ..Meta::default() },
                    ));
                }
            }
        }
    }
}

/// Workloads and Services are read only if something that was listed before them refers to them.
fn is_needed(kind: Kind, listed: &[Object]) -> bool {
    let for_buffers = || listed.iter().any(|object| matches!(object, Object::CapacityBuffer(_)));
    let for_surges = || listed.iter().any(|object| matches!(object, Object::Pod(pod) if pod.wants_surge));
    match kind {
        Kind::PodTemplate | Kind::StatefulSet | Kind::ReplicaSet => for_buffers(),
        Kind::Deployment => for_buffers() || for_surges(),
        Kind::Service => for_surges(),
        _ => true,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use serde_json::value::to_raw_value;

    use super::*;

    fn namespace(name: &str) -> WatchEvent {
        let json = to_raw_value(&json!({"metadata": {"name": name}})).unwrap();
        WatchEvent::Applied(Object::from_raw(Kind::Namespace, &json).unwrap())
    }

    fn after(collection: &mut Collection, events: impl IntoIterator<Item = WatchEvent>) -> (String, usize) {
        events.into_iter().for_each(|event| collection.apply(event));
        let mut still = Still::default();
        collection.copy_into(Kind::Namespace, &mut still);
        (still.objects.iter().map(|object| object.meta().name.to_string()).collect(), still.warnings.len())
    }

    #[test]
    fn replicas_share_a_shape_and_unused_shapes_are_dropped() {
        let pod = |name: &str, revision: u32| {
            let json = json!({"metadata": {"name": name, "labels": {"revision": revision.to_string()}}});
            WatchEvent::Applied(Object::from_value(Kind::Pod, &json).unwrap())
        };
        let mut collection = Collection { members: Some(Members::new()), ..Collection::default() };
        let first = pod("a", 0);
        let WatchEvent::Applied(Object::Pod(a)) = &first else { unreachable!() };
        let oldest = Arc::downgrade(&a.shape);
        collection.apply(first);
        for revision in 1..100 {
            collection.apply(pod("a", revision));
            collection.apply(pod("b", revision));
        }
        let mut still = Still::default();
        collection.copy_into(Kind::Pod, &mut still);
        assert!(
            matches!(&still.objects[..], [Object::Pod(a), Object::Pod(b)] if Arc::ptr_eq(&a.shape, &b.shape))
        );
        assert!(oldest.upgrade().is_none());
    }

    #[test]
    fn a_new_list_shows_only_when_it_is_whole_and_drops_what_it_lacks() {
        let (listing, listed) = (WatchEvent::Listing(Kind::Namespace), WatchEvent::Listed(Kind::Namespace));
        let it = &mut Collection::default();
        assert_eq!(
            after(it, [listing.clone(), namespace("a"), listed.clone(), namespace("b")]),
            ("ab".into(), 0)
        );
        assert_eq!(after(it, [listing, namespace("c")]), ("ab".into(), 1));
        assert_eq!(after(it, [namespace("b"), listed]), ("bc".into(), 0));

        let meta = |name: &str| Meta { name: name.into(), ..Meta::default() };
        let broken = WatchEvent::Malformed { kind: Kind::Namespace, meta: meta("b"), error: "bad".into() };
        assert_eq!(after(it, [broken]), ("c".into(), 1));
        assert_eq!(
            after(it, [WatchEvent::Deleted { kind: Kind::Namespace, meta: meta("b") }]),
            ("c".into(), 0)
        );
    }
}
