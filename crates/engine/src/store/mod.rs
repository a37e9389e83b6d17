//! The one picture of the cluster.
//!
//! Watches keep it current. The answers to kerf's own writes go in too, ahead of the watch, so a
//! controller never acts on a view that lacks what it has just done. This relies on resource
//! versions of one kind being increasing integers, which Kubernetes guarantees.

mod index;
mod views;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use kerf_api::objects::{Kind, Meta, Node, Object, Pod};
use kerf_model::SmolStr;

use self::index::Indexes;
pub(crate) use self::views::{Identified, reference};
use crate::contract::{ObjectRef, WatchEvent};

/// Where an object is found within its kind.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Name {
    pub namespace: SmolStr,
    pub name: SmolStr,
}

impl Name {
    pub fn of(meta: &Meta) -> Self {
        Self { namespace: meta.namespace.clone(), name: meta.name.clone() }
    }

    pub fn global(name: &str) -> Self {
        Self { namespace: SmolStr::default(), name: name.into() }
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let slash = if self.namespace.is_empty() { "" } else { "/" };
        write!(f, "{}{slash}{}", self.namespace, self.name)
    }
}

/// An object before and after. `new` is `None` for one that is gone.
pub(crate) struct Change {
    pub old: Option<Object>,
    pub new: Option<Object>,
}

impl Change {
    /// An object that was deleted and made again under its name is two objects.
    fn by_uid(mut self) -> impl Iterator<Item = Self> {
        let gone =
            self.old.take_if(|old| self.new.as_ref().is_some_and(|new| new.meta().uid != old.meta().uid));
        gone.map(|old| Self { old: Some(old), new: None }).into_iter().chain([self])
    }
}

#[derive(Default)]
struct Table {
    objects: BTreeMap<Name, Object>,
    /// Objects that exist but cannot be read. An earlier version may be in `objects`.
    malformed: BTreeSet<Name>,
    /// The newest version that the watch has shown.
    watched_version: u64,
    /// Objects stored from the answer to a write that the watch has not shown yet.
    ahead: BTreeSet<Name>,
    /// During a list: the objects that it has not shown yet.
    unlisted: Option<BTreeSet<Name>>,
    listed: bool,
    standing: Standing,
}

/// How much is known of an optional kind. While it is listed again, what was known is used.
#[derive(Default, PartialEq)]
enum Standing {
    #[default]
    Unwanted,
    Awaited,
    Known,
    Unavailable(String),
}

#[derive(Default)]
pub(crate) struct Store {
    tables: BTreeMap<Kind, Table>,
    indexes: Indexes,
    /// UIDs of objects whose deletion was accepted, until they are gone.
    deletions: BTreeSet<SmolStr>,
    /// What changed since the engine last asked, merged by object.
    changes: BTreeMap<(Kind, Name), Change>,
}

impl Store {
    pub fn is_synced(&self) -> bool {
        Kind::required().all(|kind| self.tables.get(&kind).is_some_and(|table| table.listed))
    }

    /// Notes that an optional kind is needed.
    pub fn want(&mut self, kind: Kind) {
        let standing = &mut self.tables.entry(kind).or_default().standing;
        if *standing == Standing::Unwanted {
            *standing = Standing::Awaited;
        }
    }

    /// Whether it is wanted, and has been neither listed nor found to be unavailable.
    pub fn is_awaited(&self, kind: Kind) -> bool {
        self.tables.get(&kind).is_some_and(|table| table.standing == Standing::Awaited)
    }

    /// Why the kind cannot be read, with the fix.
    pub fn unavailable(&self, kind: Kind) -> Option<&str> {
        if let Standing::Unavailable(why) = &self.tables.get(&kind)?.standing { Some(why) } else { None }
    }

    pub fn count(&self, kind: Kind) -> usize {
        self.tables.get(&kind).map_or(0, |table| table.objects.len())
    }

    /// The objects of this kind that cannot be read, and so are missing or out of date.
    pub fn malformed(&self, kind: Kind) -> impl Iterator<Item = &Name> {
        self.tables.get(&kind).into_iter().flat_map(|table| &table.malformed)
    }

    pub fn take_changes(&mut self) -> impl Iterator<Item = Change> + use<> {
        std::mem::take(&mut self.changes).into_values().flat_map(Change::by_uid)
    }

    pub fn handle_watch(&mut self, event: WatchEvent) {
        match event {
            WatchEvent::Listing(kind) => {
                let table = self.tables.entry(kind).or_default();
                // The list is newer than every answer so far, and has the last word even if the
                // cluster was restored to older versions.
                (table.listed, table.watched_version) = (false, 0);
                table.ahead.clear();
                table.malformed.clear();
                table.unlisted = Some(table.objects.keys().cloned().collect());
            }
            WatchEvent::Listed(kind) => {
                let table = self.tables.entry(kind).or_default();
                (table.listed, table.standing) = (true, Standing::Known);
                for name in table.unlisted.take().unwrap_or_default() {
                    self.replace(kind, name, None);
                }
            }
            WatchEvent::Unavailable { kind, why } => {
                self.tables.entry(kind).or_default().standing = Standing::Unavailable(why);
            }
            WatchEvent::Applied(object) => {
                let (kind, name) = (object.kind(), Name::of(&object.meta()));
                let table = self.tables.entry(kind).or_default();
                let is_echo = !table.malformed.contains(&name)
                    && table
                        .objects
                        .get(&name)
                        .is_some_and(|stored| differs_only_in_version(stored, &object));
                if !self.watch_shows(kind, &object.meta()) {
                    return;
                }
                match is_echo {
                    true => drop(self.swap(kind, &name, Some(object))),
                    false => self.replace(kind, name, Some(object)),
                }
            }
            WatchEvent::Malformed { kind, meta, .. } => {
                self.watch_shows(kind, &meta);
                self.tables.entry(kind).or_default().malformed.insert(Name::of(&meta));
            }
            WatchEvent::Deleted { kind, meta } => {
                if self.watch_shows(kind, &meta) {
                    self.replace(kind, Name::of(&meta), None);
                }
            }
        }
    }

    /// Notes how far the watch has come, and says whether this is news.
    fn watch_shows(&mut self, kind: Kind, meta: &Meta) -> bool {
        let (table, name) = (self.tables.entry(kind).or_default(), Name::of(meta));
        table.watched_version = table.watched_version.max(meta.resource_version);
        table.malformed.remove(&name);
        if let Some(unlisted) = &mut table.unlisted {
            unlisted.remove(&name);
        }
        let stored_is_newer = |stored: &Object| stored.meta().resource_version > meta.resource_version;
        if table.ahead.contains(&name) && table.objects.get(&name).is_some_and(stored_is_newer) {
            return false;
        }
        table.ahead.remove(&name);
        true
    }

    /// Takes in the answer to a create, unless the watch is past it: the object may be gone again.
    pub fn created(&mut self, object: Object) {
        let meta = object.meta();
        let table = self.tables.entry(object.kind()).or_default();
        if meta.resource_version > table.watched_version {
            let name = Name::of(&meta);
            table.ahead.insert(name.clone());
            self.replace(object.kind(), name, Some(object));
        }
    }

    /// Takes in the answer to a patch, unless the object is gone or known in a later version.
    pub fn patched(&mut self, object: Object) {
        let (meta, name) = (object.meta(), Name::of(&object.meta()));
        let table = self.tables.entry(object.kind()).or_default();
        if table
            .objects
            .get(&name)
            .is_some_and(|stored| stored.meta().resource_version < meta.resource_version)
        {
            table.ahead.insert(name.clone());
            self.replace(object.kind(), name, Some(object));
        }
    }

    pub fn deletion_accepted(&mut self, object: &ObjectRef) {
        let name = Name { namespace: object.namespace.clone(), name: object.name.clone() };
        let stored = self.tables.get(&object.kind).and_then(|table| table.objects.get(&name));
        if let Some(stored) = stored.filter(|stored| stored.meta().uid == object.uid) {
            self.deletions.insert(object.uid.clone());
            let unchanged = Change { old: Some(stored.clone()), new: Some(stored.clone()) };
            self.changes.entry((object.kind, name)).or_insert(unchanged);
        }
    }

    fn replace(&mut self, kind: Kind, name: Name, new: Option<Object>) {
        if kind.is_optional() && self.tables.entry(kind).or_default().objects.get(&name) == new.as_ref() {
            return;
        }
        let Change { old, new } = self.swap(kind, &name, new);
        let key = (kind, name);
        let old = self.changes.remove(&key).map_or(old, |earlier| earlier.old);
        // Nobody takes changes while a kind is unlisted, so what has come and gone must leave none.
        if old.is_some() || new.is_some() {
            self.changes.insert(key, Change { old, new });
        }
    }

    /// Stores a new version, and tells no controller.
    fn swap(&mut self, kind: Kind, name: &Name, mut new: Option<Object>) -> Change {
        let objects = &mut self.tables.entry(kind).or_default().objects;
        let old = objects.remove(name);
        self.indexes.update(name, old.as_ref(), new.as_mut());
        if let Some(old) = old.as_ref().map(Object::meta)
            && new.as_ref().is_none_or(|new| new.meta().uid != old.uid)
        {
            self.deletions.remove(&old.uid);
        }
        if let Some(new) = &new {
            objects.insert(name.clone(), new.clone());
        }
        Change { old, new }
    }
}

/// Most writes to Nodes and pods, such as heartbeats, are to fields that kerf does not keep. If they counted
/// as changes, a large cluster would never be at rest.
fn differs_only_in_version(old: &Object, new: &Object) -> bool {
    let meta = || Meta { resource_version: new.meta().resource_version, ..old.meta() };
    match (old, new) {
        (Object::Node(old), Object::Node(new)) => **new == Node { meta: meta(), ..Node::clone(old) },
        (Object::Pod(old), Object::Pod(new)) => **new == Pod { meta: meta(), ..Pod::clone(old) },
        _ => false,
    }
}

#[cfg(test)]
mod tests;
