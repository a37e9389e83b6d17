//! Typed ways to read the store.

use std::sync::Arc;

use kerf_api::objects::{
    CsiNode, DaemonSet, Deployment, Kind, Meta, Namespace, Node, Object, PersistentVolume,
    PersistentVolumeClaim, Pod, PodDisruptionBudget, PodTemplate, ReplicaSet, Service, StatefulSet,
    StorageClass, VolumeAttachment,
};
use kerf_api::{CapacityBuffer, Ec2NodeClass, NodeClaim, NodeOverlay, NodePool};
use kerf_model::{ShapeDigest, label};

use super::{Name, Store};
use crate::contract::ObjectRef;

/// A Kubernetes object, or a pointer to one.
pub(crate) trait Identified {
    const KIND: Kind;
    fn meta(&self) -> Meta;
    /// Its UID and whether it has a `deletionTimestamp`, without the copies that `meta` makes.
    fn life(&self) -> (&str, bool);
}

impl<T: Identified> Identified for Arc<T> {
    const KIND: Kind = T::KIND;

    fn meta(&self) -> Meta {
        T::meta(self)
    }

    fn life(&self) -> (&str, bool) {
        T::life(self)
    }
}

impl<T: Identified> Identified for &T {
    const KIND: Kind = T::KIND;

    fn meta(&self) -> Meta {
        T::meta(self)
    }

    fn life(&self) -> (&str, bool) {
        T::life(self)
    }
}

/// A type that the store has a table of.
pub(crate) trait Stored: Identified + Sized + 'static {
    fn within(object: &Object) -> Option<&Arc<Self>>;
}

macro_rules! stored {
    ($meta:expr, $life:expr => $($type:ident),+) => {$(
        impl Stored for $type {
            fn within(object: &Object) -> Option<&Arc<Self>> {
                if let Object::$type(inner) = object { Some(inner) } else { None }
            }
        }

        impl Identified for $type {
            const KIND: Kind = Kind::$type;

            fn meta(&self) -> Meta {
                let meta: fn(&Self) -> Meta = $meta;
                meta(self)
            }

            fn life(&self) -> (&str, bool) {
                let life: fn(&Self) -> (&str, bool) = $life;
                life(self)
            }
        }
    )+};
}

stored!(
    |object| Meta::from(&object.metadata),
    |object| (object.metadata.uid.as_deref().unwrap_or_default(), object.metadata.deletion_timestamp.is_some())
    => NodePool, NodeClaim, Ec2NodeClass, NodeOverlay, CapacityBuffer
);
stored!(|object| object.meta.clone(), |object| (&object.meta.uid, object.meta.deleted.is_some()) =>
    Pod, Node, DaemonSet, PodDisruptionBudget, VolumeAttachment, PersistentVolumeClaim, PersistentVolume,
    StorageClass, CsiNode, Namespace, PodTemplate, Deployment, StatefulSet, ReplicaSet, Service);

pub(crate) fn reference<T: Identified>(object: &T) -> ObjectRef {
    ObjectRef::new(T::KIND, &object.meta())
}

impl Store {
    /// An object of a kind that has no namespace.
    pub fn get<T: Stored>(&self, name: &str) -> Option<&Arc<T>> {
        self.find(&Name::global(name))
    }

    pub fn find<T: Stored>(&self, name: &Name) -> Option<&Arc<T>> {
        T::within(self.tables.get(&T::KIND)?.objects.get(name)?)
    }

    /// In order of namespace and name.
    pub fn all<T: Stored>(&self) -> impl Iterator<Item = &Arc<T>> {
        self.objects(T::KIND).filter_map(T::within)
    }

    pub fn objects(&self, kind: Kind) -> impl Iterator<Item = &Object> {
        self.tables.get(&kind).into_iter().flat_map(|table| table.objects.values())
    }

    pub fn in_namespace<'a, T: Stored>(&'a self, namespace: &'a str) -> impl Iterator<Item = &'a Arc<T>> {
        let first = Name { namespace: namespace.into(), name: Default::default() };
        let from_there = self.tables.get(&T::KIND).map(|table| table.objects.range(first..));
        (from_there.into_iter().flatten())
            .take_while(move |(name, _)| name.namespace == namespace)
            .filter_map(|(_, object)| T::within(object))
    }

    /// Whether its deletion has been asked for, by anyone.
    pub fn is_deleting(&self, object: &impl Identified) -> bool {
        let (uid, is_marked) = object.life();
        is_marked || self.deletions.contains(uid)
    }

    /// The claims that are kerf's: another provider's are left alone.
    pub fn claims(&self) -> impl Iterator<Item = &Arc<NodeClaim>> {
        self.all::<NodeClaim>().filter(|claim| claim.spec.node_class_ref.is_ec2())
    }

    pub fn claim(&self, name: &str) -> Option<&Arc<NodeClaim>> {
        self.get::<NodeClaim>(name).filter(|claim| claim.spec.node_class_ref.is_ec2())
    }

    /// The pools that are kerf's.
    pub fn pools(&self) -> impl Iterator<Item = &Arc<NodePool>> {
        self.all::<NodePool>().filter(|pool| pool.spec.template.spec.node_class_ref.is_ec2())
    }

    pub fn pool(&self, name: &str) -> Option<&Arc<NodePool>> {
        self.get::<NodePool>(name).filter(|pool| pool.spec.template.spec.node_class_ref.is_ec2())
    }

    pub fn pool_of(&self, claim: &NodeClaim) -> Option<&Arc<NodePool>> {
        self.pool(claim.label(label::NODE_POOL)?)
    }

    pub fn claims_of<'a>(&'a self, pool: &'a NodePool) -> impl Iterator<Item = &'a Arc<NodeClaim>> {
        self.claims().filter(|claim| claim.label(label::NODE_POOL) == Some(pool.name()))
    }

    pub fn nodes_with_id(&self, provider_id: &str) -> impl Iterator<Item = &Arc<Node>> + use<'_> {
        self.indexes.nodes_by_provider_id.get(provider_id).into_iter().flatten()
    }

    pub fn claim_with_id(&self, provider_id: &str) -> Option<&Arc<NodeClaim>> {
        self.indexes.claims_by_provider_id.get(provider_id).find_map(|name| self.get(name))
    }

    pub fn claim_with_instance(&self, instance: &str) -> Option<&Arc<NodeClaim>> {
        self.indexes.claims_by_instance.get(instance).find_map(|name| self.claim(name))
    }

    /// A claim and a Node belong together by provider ID, and by nothing else.
    pub fn node_of(&self, claim: &NodeClaim) -> Option<&Arc<Node>> {
        self.nodes_with_id(claim.provider_id()?).next()
    }

    /// The name of the claim's Node, or its own until it has one.
    pub fn node_name<'a>(&'a self, claim: &'a NodeClaim) -> &'a str {
        self.node_of(claim).map_or(claim.name(), |node| &node.meta.name)
    }

    pub fn claim_of(&self, node: &Node) -> Option<&Arc<NodeClaim>> {
        self.claim_with_id(node.provider_id.as_ref()?).filter(|claim| claim.spec.node_class_ref.is_ec2())
    }

    /// Whether the claim or its Node is being deleted.
    pub fn is_leaving(&self, claim: &NodeClaim) -> bool {
        self.is_deleting(claim) || self.node_of(claim).is_some_and(|node| self.is_deleting(&**node))
    }

    pub fn pods_on(&self, node: &str) -> impl Iterator<Item = &Arc<Pod>> + use<'_> {
        self.shaped_pods_on(node).map(|(pod, _)| pod)
    }

    pub fn pods_of(&self, claim: &NodeClaim) -> impl Iterator<Item = &Arc<Pod>> + use<'_> {
        self.node_of(claim).into_iter().flat_map(|node| self.pods_on(&node.meta.name))
    }

    pub fn shaped_pods_on(&self, node: &str) -> impl Iterator<Item = (&Arc<Pod>, ShapeDigest)> + use<'_> {
        let pods = self.indexes.pods_by_node.get(node).into_iter().flat_map(|pods| pods.values());
        pods.map(|(pod, digest)| (pod, *digest))
    }

    pub fn unbound_pods(&self) -> impl Iterator<Item = &Arc<Pod>> {
        self.indexes.unbound_pods.values().filter_map(|name| self.find(name))
    }

    pub fn unbound_pod_count(&self) -> usize {
        self.indexes.unbound_pods.len()
    }

    pub fn unbound_pods_shaped(&self, digest: ShapeDigest) -> impl Iterator<Item = &Arc<Pod>> {
        self.indexes.unbound_pods.get(&digest).filter_map(|name| self.find(name))
    }

    pub fn unbound_pods_tolerating(&self, gate: &str) -> impl Iterator<Item = &Arc<Pod>> + use<'_> {
        self.indexes.unbound_pods_by_gate.get(gate).filter_map(|name| self.find(name))
    }

    pub fn newest_pod_of(&self, daemon_set: &DaemonSet) -> Option<&Arc<Pod>> {
        self.indexes.daemon_pods.get(&daemon_set.meta.uid).rev().find_map(|(_, name)| self.find(name))
    }

    pub fn attachments_on(&self, node: &str) -> impl Iterator<Item = &Arc<VolumeAttachment>> + use<'_> {
        self.indexes.attachments_by_node.get(node).filter_map(|name| self.get(name))
    }
}
