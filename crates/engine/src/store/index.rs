//! Ways to find objects other than by name, kept in step with the tables.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;
use kerf_api::objects::{Node, Object, Pod};
use kerf_model::{Interner, PodShape, ShapeDigest, SmolStr};

use super::Name;

/// Sets of values by key, with no empty sets.
pub(super) struct Multimap<K, V>(BTreeMap<K, BTreeSet<V>>);

impl<K, V> Default for Multimap<K, V> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<K: Ord, V: Ord> Multimap<K, V> {
    fn set(&mut self, key: K, value: V, present: bool) {
        if present {
            self.0.entry(key).or_default().insert(value);
        } else if let Some(values) = self.0.get_mut(&key) {
            values.remove(&value);
            if values.is_empty() {
                self.0.remove(&key);
            }
        }
    }

    pub fn get<Q: Ord + ?Sized>(&self, key: &Q) -> impl DoubleEndedIterator<Item = &V> + use<'_, K, V, Q>
    where
        K: std::borrow::Borrow<Q>,
    {
        self.0.get(key).into_iter().flatten()
    }

    pub fn len(&self) -> usize {
        self.0.values().map(BTreeSet::len).sum()
    }

    pub fn values(&self) -> impl Iterator<Item = &V> {
        self.0.values().flatten()
    }
}

#[derive(Default)]
pub(super) struct Indexes {
    /// Holds the pods themselves, since a survey walks the whole fleet's several times.
    pub pods_by_node: BTreeMap<SmolStr, BTreeMap<Name, (Arc<Pod>, ShapeDigest)>>,
    /// Likewise. In order of name, though there is seldom more than one.
    pub nodes_by_provider_id: BTreeMap<SmolStr, Vec<Arc<Node>>>,
    pub unbound_pods: Multimap<ShapeDigest, Name>,
    pub unbound_pods_by_gate: Multimap<SmolStr, Name>,
    /// By the DaemonSet's UID, oldest first.
    pub daemon_pods: Multimap<SmolStr, (Timestamp, Name)>,
    pub claims_by_provider_id: Multimap<SmolStr, SmolStr>,
    /// By the last part of the provider ID.
    pub claims_by_instance: Multimap<SmolStr, SmolStr>,
    pub attachments_by_node: Multimap<SmolStr, SmolStr>,
    shapes: Interner<PodShape>,
    /// Of claims' requirements. The hundreds of instance types that a claim lists outweigh all the rest of it.
    value_lists: Interner<[String]>,
}

impl Indexes {
    /// Moves `name` from where `old` had it to where `new` has it. A new object gets the shared copies
    /// of its parts.
    pub fn update(&mut self, name: &Name, old: Option<&Object>, mut new: Option<&mut Object>) {
        if let Some(Object::Pod(pod)) = new.as_deref_mut() {
            // Most news of a pod is about its status, and moves nothing.
            if let Some(Object::Pod(old)) = old
                && is_indexed_alike(old, pod)
            {
                Arc::make_mut(pod).shape = old.shape.clone();
                let held =
                    pod.node_name.as_ref().and_then(|node| self.pods_by_node.get_mut(node)?.get_mut(name));
                if let Some((held, _)) = held {
                    *held = pod.clone();
                }
                return;
            }
            if let Some(shared) = self.shapes.substitute(&pod.shape) {
                Arc::make_mut(pod).shape = shared;
            }
        }
        if let Some(Object::NodeClaim(claim)) = new.as_deref_mut() {
            for index in 0..claim.spec.requirements.len() {
                if let Some(shared) = self.value_lists.substitute(&claim.spec.requirements[index].values) {
                    Arc::make_mut(claim).spec.requirements[index].values = shared;
                }
            }
        }
        if let Some(old) = old {
            self.set(name, old, false);
        }
        if let Some(new) = new {
            self.set(name, new, true);
        }
    }

    fn set(&mut self, name: &Name, object: &Object, present: bool) {
        match object {
            Object::Pod(pod) => {
                let digest = pod.shape.digest();
                match &pod.node_name {
                    Some(node) => {
                        let pods = self.pods_by_node.entry(node.clone()).or_default();
                        match present {
                            true => pods.insert(name.clone(), (pod.clone(), digest)),
                            false => pods.remove(name),
                        };
                        if pods.is_empty() {
                            self.pods_by_node.remove(node);
                        }
                    }
                    None => {
                        self.unbound_pods.set(digest, name.clone(), present);
                        for gate in &pod.gates {
                            self.unbound_pods_by_gate.set(gate.clone(), name.clone(), present);
                        }
                    }
                }
                if let Some(owner) = pod.owner.as_ref().filter(|_| pod.is_daemon()) {
                    self.daemon_pods.set(owner.uid.clone(), (pod.meta.created, name.clone()), present);
                }
            }
            Object::Node(node) => {
                if let Some(id) = &node.provider_id {
                    let nodes = self.nodes_by_provider_id.entry(id.clone()).or_default();
                    nodes.retain(|held| held.meta.name != name.name);
                    nodes.extend(present.then(|| node.clone()));
                    nodes.sort_by(|one, other| one.meta.name.cmp(&other.meta.name));
                    if nodes.is_empty() {
                        self.nodes_by_provider_id.remove(id);
                    }
                }
            }
            Object::NodeClaim(claim) => {
                if let Some(id) = claim.provider_id() {
                    self.claims_by_provider_id.set(id.into(), name.name.clone(), present);
                    let instance = id.rsplit('/').next().unwrap_or(id);
                    self.claims_by_instance.set(instance.into(), name.name.clone(), present);
                }
            }
            Object::VolumeAttachment(attachment) => {
                self.attachments_by_node.set(attachment.node_name.clone(), name.name.clone(), present);
            }
            _ => {}
        }
    }
}

fn is_indexed_alike(old: &Pod, new: &Pod) -> bool {
    old.meta.uid == new.meta.uid
        && old.node_name == new.node_name
        && old.gates == new.gates
        && old.owner == new.owner
        && old.shape == new.shape
}
