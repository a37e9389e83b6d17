use std::collections::BTreeMap;

use kerf_model::{Labels, NodeTerm, Requirement, Requirements, label};
use serde::Deserialize;
use serde::de::IgnoredAny;
use smol_str::SmolStr;

use super::decode::Wire;
use super::meta::{WireMeta, non_empty};
use super::rules::WireNodeSelector;
use super::{Meta, Object, Owner};
use crate::FieldError;
use crate::names::annotation;

/// The driver that now serves the volumes of the in-tree `kubernetes.io/aws-ebs`.
const EBS_DRIVER: &str = "ebs.csi.aws.com";

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PersistentVolumeClaim {
    pub meta: Meta,
    /// The PersistentVolume that it is bound to, or is being bound to.
    pub volume_name: Option<SmolStr>,
    /// Whether the binding to `volume_name` is finished.
    pub bind_completed: bool,
    pub storage_class: Option<SmolStr>,
    /// Whether its volume has gone.
    pub lost: bool,
    /// Whether several nodes can mount it at once.
    pub is_shareable: bool,
    /// Whether it was made for one pod, as a generic ephemeral volume.
    pub is_ephemeral: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct WireClaim {
    metadata: WireMeta<IgnoredAny, Labels, Vec<Owner>>,
    spec: WireClaimSpec,
    status: WireClaimStatus,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WireClaimSpec {
    volume_name: SmolStr,
    storage_class_name: SmolStr,
    access_modes: Vec<SmolStr>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct WireClaimStatus {
    phase: SmolStr,
}

impl Wire for WireClaim {
    fn reduce(self) -> Result<Object, FieldError> {
        let annotated = |key: &str| self.metadata.annotations.get(key).cloned();
        // Kubernetes still lets the old annotation win over the field.
        let class =
            annotated("volume.beta.kubernetes.io/storage-class").unwrap_or(self.spec.storage_class_name);
        let claim = PersistentVolumeClaim {
            meta: self.metadata.meta(),
            volume_name: non_empty(self.spec.volume_name),
            bind_completed: annotated(annotation::BIND_COMPLETED).is_some(),
            storage_class: non_empty(class),
            lost: self.status.phase == "Lost",
            is_shareable: self.spec.access_modes.iter().any(|mode| mode == "ReadWriteMany")
                || self.spec.access_modes == ["ReadOnlyMany"],
            is_ephemeral: self.metadata.owner_references.iter().any(|it| it.controller && it.kind == "Pod"),
        };
        Ok(claim.into())
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PersistentVolume {
    pub meta: Meta,
    /// The CSI driver whose attach limit it counts against.
    pub driver: Option<SmolStr>,
    /// The nodes that can reach it, by its node affinity and its zone and region labels: one term
    /// must match. With no terms, every node can.
    pub node_terms: Vec<NodeTerm>,
    /// Whether it is a `local` or `hostPath` volume, whose terms usually name one host.
    pub is_local: bool,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct WireVolume {
    metadata: WireMeta<Labels>,
    spec: WireVolumeSpec,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WireVolumeSpec {
    csi: Option<WireCsiSource>,
    aws_elastic_block_store: Option<IgnoredAny>,
    local: Option<IgnoredAny>,
    host_path: Option<IgnoredAny>,
    node_affinity: WireVolumeAffinity,
}

#[derive(Deserialize)]
struct WireCsiSource {
    driver: SmolStr,
}

#[derive(Default, Deserialize)]
struct WireVolumeAffinity {
    required: Option<WireNodeSelector>,
}

impl Wire for WireVolume {
    fn reduce(self) -> Result<Object, FieldError> {
        let Self { metadata, spec } = self;
        let terms = spec.node_affinity.required.as_ref().map(WireNodeSelector::read).transpose();
        let mut node_terms = terms.map_err(|it| it.under("spec.nodeAffinity.required"))?.unwrap_or_default();

        // Older volumes say where they are in labels, with `__` between several zones.
        let places: Requirements = (metadata.labels.iter())
            .filter(|(key, _)| key.contains("kubernetes.io/"))
            .map(|(key, value)| (label::canonical(key), value))
            .filter(|(key, _)| [label::ZONE, label::REGION].contains(key))
            .map(|(key, value)| (key, Requirement::one_of(value.split("__"))))
            .collect();
        if node_terms.is_empty() && !places.is_empty() {
            node_terms.push(NodeTerm { labels: places, ..NodeTerm::default() });
        } else {
            // An empty term matches no node, and must stay so.
            for term in node_terms.iter_mut().filter(|term| **term != NodeTerm::default()) {
                term.labels.add_all(&places);
            }
        }

        let in_tree = spec.aws_elastic_block_store.map(|_| SmolStr::new_static(EBS_DRIVER));
        let volume = PersistentVolume {
            meta: metadata.meta(),
            driver: spec.csi.map(|csi| csi.driver).or(in_tree),
            node_terms,
            is_local: spec.local.is_some() || spec.host_path.is_some(),
        };
        Ok(volume.into())
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct StorageClass {
    pub meta: Meta,
    /// The provisioner, under its CSI name.
    pub driver: SmolStr,
    /// False for `Immediate`, whose volumes are made without regard to any pod.
    pub wait_for_first_consumer: bool,
    /// `allowedTopologies`: one term must match. With no terms, every node does.
    pub node_terms: Vec<NodeTerm>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct WireClass {
    metadata: WireMeta,
    provisioner: SmolStr,
    volume_binding_mode: SmolStr,
    allowed_topologies: Vec<WireTopology>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WireTopology {
    match_label_expressions: Vec<WireTopologyExpression>,
}

#[derive(Deserialize)]
struct WireTopologyExpression {
    key: SmolStr,
    values: Vec<SmolStr>,
}

impl Wire for WireClass {
    fn reduce(self) -> Result<Object, FieldError> {
        let term = |topology: WireTopology| {
            let expressions = topology.match_label_expressions.into_iter();
            let labels = expressions.map(|it| (it.key, Requirement::one_of(it.values))).collect();
            NodeTerm { labels, ..NodeTerm::default() }
        };
        let class = StorageClass {
            meta: self.metadata.meta(),
            driver: if self.provisioner == "kubernetes.io/aws-ebs" {
                EBS_DRIVER.into()
            } else {
                self.provisioner
            },
            wait_for_first_consumer: self.volume_binding_mode == "WaitForFirstConsumer",
            node_terms: self.allowed_topologies.into_iter().map(term).collect(),
        };
        Ok(class.into())
    }
}

/// It has the name of its Node.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct CsiNode {
    pub meta: Meta,
    /// The most volumes that the node can have attached, for each driver that has a limit.
    pub attach_limits: BTreeMap<SmolStr, u32>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct WireCsiNode {
    metadata: WireMeta,
    spec: WireCsiNodeSpec,
}

#[derive(Default, Deserialize)]
struct WireCsiNodeSpec {
    // Served as null until a driver has registered.
    drivers: Option<Vec<WireDriver>>,
}

#[derive(Deserialize)]
struct WireDriver {
    name: SmolStr,
    allocatable: Option<WireDriverLimit>,
}

#[derive(Deserialize)]
struct WireDriverLimit {
    count: Option<u32>,
}

impl Wire for WireCsiNode {
    fn reduce(self) -> Result<Object, FieldError> {
        let drivers = self.spec.drivers.into_iter().flatten();
        let attach_limits =
            drivers.filter_map(|driver| Some((driver.name, driver.allocatable?.count?))).collect();
        Ok(CsiNode { meta: self.metadata.meta(), attach_limits }.into())
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct VolumeAttachment {
    pub meta: Meta,
    pub node_name: SmolStr,
    /// The PersistentVolume. `None` for a volume that a pod declares inline.
    pub volume_name: Option<SmolStr>,
}

#[derive(Deserialize)]
pub(super) struct WireAttachment {
    metadata: WireMeta,
    spec: WireAttachmentSpec,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WireAttachmentSpec {
    node_name: SmolStr,
    source: WireAttachmentSource,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct WireAttachmentSource {
    persistent_volume_name: SmolStr,
}

impl Wire for WireAttachment {
    fn reduce(self) -> Result<Object, FieldError> {
        let WireAttachmentSpec { node_name, source } = self.spec;
        let volume_name = non_empty(source.persistent_volume_name);
        Ok(VolumeAttachment { meta: self.metadata.meta(), node_name, volume_name }.into())
    }
}
