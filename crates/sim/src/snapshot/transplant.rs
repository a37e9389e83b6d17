//! Moves a snapshot's objects into the fake account.
//!
//! Images, subnets and class hashes are other ones here, so each claim is given those that leave it as
//! drifted, or as current, as it really was. A what-if then drifts just what the real change would.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use kerf_api::names::annotation::{NODE_CLASS_HASH, NODE_CLASS_HASH_VERSION};
use kerf_api::names::condition::{DRIFTED, INITIALIZED};
use kerf_api::names::drift;
use kerf_api::objects::Node;
use kerf_api::{ConditionStatus, Ec2NodeClass, Kind, NodeClaim, Object};
use kerf_engine::{CloudAnswer, CloudRequest, DriftTest, ResolvedClass, Size};
use kerf_model::{Resources, SmolStr, label};
use serde_json::{Value, json};

use super::Snapshot;
use crate::cloud::Cloud;
use crate::text::counted;
use crate::{InputError, Manifest, Premises};

/// The capacity and allocatable amounts of real Nodes, by their class's hash and their instance type.
pub(crate) type RealSizes = BTreeMap<(String, String), (Resources, Resources)>;

/// The reasons for drift that lie in the pool, and so are found again by themselves.
const POOL_REASONS: [&str; 2] = [drift::NODE_POOL, drift::REQUIREMENTS];

/// A class as it was, and as it resolves here.
struct Class<'a> {
    real: &'a Ec2NodeClass,
    resolved: Box<ResolvedClass>,
}

pub(crate) fn transplant(
    snapshot: &Snapshot,
    cloud: &Cloud,
    premises: &mut Premises,
) -> Result<(Vec<Manifest>, RealSizes), InputError> {
    let classes = resolve_classes(snapshot, cloud, premises)?;
    let nodes: BTreeMap<&str, &Arc<Node>> = (snapshot.contents.objects.iter())
        .filter_map(|object| match object {
            Object::Node(node) => Some((node.provider_id.as_deref()?, node)),
            _ => None,
        })
        .collect();

    let (mut patches, mut sizes) = (BTreeMap::new(), RealSizes::new());
    let (mut unborn_claims, mut unborn_nodes) = (BTreeSet::new(), BTreeSet::new());
    for object in &snapshot.contents.objects {
        let Object::NodeClaim(claim) = object else { continue };
        let node = claim.provider_id().and_then(|id| nodes.get(id));
        // No machine here is part-way through its boot, so these would never come up.
        if !claim.status.conditions.is_true(INITIALIZED) && !node.is_some_and(|node| node.is_ready()) {
            unborn_claims.insert(claim.name());
            unborn_nodes.extend(node.map(|node| node.meta.name.as_str()));
        } else if let Some(class) = classes.get(claim.spec.node_class_ref.name.as_str()) {
            patches.insert(claim.name(), class.patch_for(claim));
            sizes.extend(node.and_then(|node| class.size_of(claim, node)));
        }
    }
    if !unborn_claims.is_empty() {
        let claims = counted(unborn_claims.len(), "NodeClaim");
        premises.assumed.push(format!("a fresh start for the pods of {claims} without a ready Node"));
    }

    let mut manifests = Vec::new();
    for manifest in &snapshot.contents.manifests {
        let (name, json) = (manifest.name(), &manifest.json);
        let kind = Kind::ALL.into_iter().find(|kind| kind.as_str() == manifest.kind());
        let patch = match kind {
            // The simulated ones are made with their pods, under the names by which they are removed again.
            Some(Kind::VolumeAttachment) => continue,
            Some(Kind::NodeClaim) if unborn_claims.contains(name) => continue,
            Some(Kind::Node | Kind::CsiNode) if unborn_nodes.contains(name) => continue,
            Some(Kind::Pod) if matches!(json["status"]["phase"].as_str(), Some("Succeeded" | "Failed")) => {
                continue;
            }
            Some(Kind::Pod) if json["spec"]["nodeName"].as_str().is_some_and(|it| unborn_nodes.contains(it)) => {
                Some(json!({"spec": {"nodeName": null}, "status": null}))
            }
            // One that never reported its size has none.
            Some(Kind::Node) => Some(json!({"status": {"capacity": {}}})),
            Some(Kind::NodeClaim) => patches.remove(name),
            Some(Kind::Ec2NodeClass) => classes.get(name).map(|Class { resolved, .. }| {
                json!({"metadata": {"annotations": resolved.annotations}, "status": resolved.status})
            }),
            _ => None,
        };
        let mut manifest = manifest.clone();
        patch.inspect(|patch| json_patch::merge(&mut manifest.json, patch));
        manifests.push(manifest);
    }
    Ok((manifests, sizes))
}

fn resolve_classes<'a>(
    snapshot: &'a Snapshot,
    cloud: &Cloud,
    premises: &mut Premises,
) -> Result<BTreeMap<&'a str, Class<'a>>, InputError> {
    let provider = cloud.provider(false).map_err(|error| InputError::new("the snapshot", error))?;
    let mut classes = BTreeMap::new();
    for object in &snapshot.contents.objects {
        let Object::Ec2NodeClass(real) = object else { continue };
        if !snapshot.instance_types.contains_key(real.name()) && real.deleted().is_none() {
            premises.assumed.push(format!("that EC2NodeClass {}, which was not ready, is", real.name()));
        }
        let blank = Ec2NodeClass { status: Default::default(), ..Ec2NodeClass::clone(real) };
        if let Ok(CloudAnswer::Class(resolved)) =
            cloud.serve(&provider, CloudRequest::ResolveClass(blank.into()))
        {
            classes.insert(real.name(), Class { real, resolved });
        }
    }
    Ok(classes)
}

impl Class<'_> {
    /// Whether the claim was what the class would have launched, as far as the snapshot tells.
    fn has_launched(&self, claim: &NodeClaim) -> bool {
        let drift = claim.status.conditions.get(DRIFTED).filter(|it| it.status == ConditionStatus::True);
        let differs = |key| claim.annotation(key).zip(self.real.annotation(key)).map(|(own, its)| own != its);
        let is_outdated =
            differs(NODE_CLASS_HASH_VERSION) == Some(false) && differs(NODE_CLASS_HASH) == Some(true);
        !is_outdated && drift.is_none_or(|drift| POOL_REASONS.contains(&drift.reason.as_str()))
    }

    /// A claim that had drifted from its class, for whatever reason, gets a hash that no class has.
    fn patch_for(&self, claim: &NodeClaim) -> Value {
        if !self.has_launched(claim) {
            let annotations =
                json!({NODE_CLASS_HASH_VERSION: Ec2NodeClass::HASH_VERSION, NODE_CLASS_HASH: "0"});
            return json!({"metadata": {"annotations": annotations}, "status": {"imageID": null}});
        }
        let ResolvedClass { annotations, standard, instance_types, .. } = &*self.resolved;
        let instance_type = claim.label(label::INSTANCE_TYPE).and_then(|name| instance_types.get(name));
        let image = instance_type.and_then(|it| standard.images.for_type(&it.labels));
        let labels: BTreeMap<&str, &Option<SmolStr>> = (standard.drift_rules.iter())
            .filter_map(|rule| match &rule.test {
                Some(DriftTest::Label(key, value)) => Some((*key, value)),
                _ => None,
            })
            .collect();
        json!({"metadata": {"annotations": annotations, "labels": labels}, "status": {"imageID": image}})
    }

    fn size_of(&self, claim: &NodeClaim, node: &Node) -> Option<((String, String), (Resources, Resources))> {
        let key = (
            self.resolved.annotations.get(NODE_CLASS_HASH)?.clone(),
            claim.label(label::INSTANCE_TYPE)?.into(),
        );
        let (capacity, allocatable) = (Size::learnable(&node.capacity), Size::learnable(&node.allocatable));
        (self.has_launched(claim) && Size::is_credible(&capacity, &allocatable))
            .then_some((key, (capacity, allocatable)))
    }
}
