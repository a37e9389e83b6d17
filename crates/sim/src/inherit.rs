//! An existing fleet, given as manifests. What they leave out is taken as healthy and long settled, and
//! each machine gets an instance in the fake account.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use kerf_api::Kind;
use kerf_api::names::{condition, finalizer};
use kerf_aws::ProviderId;
use kerf_aws::calls::Tags;
use kerf_aws::capacity::{Sizing, architecture};
use kerf_aws::names::label::RESERVATION_ID;
use kerf_aws::names::tag;
use kerf_fake_aws::ExistingMachine;
use kerf_model::{CapacityType, Resources, label};
use serde_json::{Value, json};

use crate::cloud::{CLUSTER_NAME, Cloud};
use crate::{InputError, Manifest, later};

const LONG_AGO: SignedDuration = SignedDuration::from_hours(-24);
/// The labels that a claim and its Node have in common, and that decisions read from either.
const SHARED_LABELS: [&str; 6] =
    [label::NODE_POOL, label::INSTANCE_TYPE, label::ZONE, label::CAPACITY_TYPE, label::ARCH, label::OS];

/// When the newest object was created.
pub(crate) fn newest(manifests: &[Manifest]) -> Option<Timestamp> {
    manifests.iter().filter_map(|it| it.json["metadata"]["creationTimestamp"].as_str()?.parse().ok()).max()
}

pub(crate) fn complete(
    manifests: Vec<Manifest>,
    cloud: &Cloud,
    now: Timestamp,
) -> Result<Vec<Manifest>, InputError> {
    let heir = Heir { cloud, now, since: json!(format!("{:.0}", later(now, LONG_AGO))) };
    let (mut nodes, mut claims, mut done) = (Vec::new(), Vec::new(), Vec::new());
    for mut manifest in manifests {
        if manifest.is(Kind::Node) {
            nodes.push(Some(manifest));
        } else if manifest.is(Kind::NodeClaim) {
            claims.push(manifest);
        } else {
            if manifest.is(Kind::Pod) {
                heir.complete_pod(&mut manifest.json);
            }
            done.push(manifest);
        }
    }

    let mut by_name_or_id = BTreeMap::new();
    for (index, node) in nodes.iter().flatten().enumerate() {
        let keys = [Some(node.name()), node.json["spec"]["providerID"].as_str()];
        by_name_or_id.extend(keys.into_iter().flatten().map(|key| (key.to_owned(), index)));
    }
    for mut claim in claims {
        let status = &claim.json["status"];
        let keys = [status["providerID"].as_str(), status["nodeName"].as_str(), Some(claim.name())];
        let node = keys.into_iter().flatten().find_map(|key| nodes[*by_name_or_id.get(key)?].take());
        match node.or_else(|| implied_node(&claim)) {
            Some(mut node) => {
                heir.complete_pair(&mut node, &mut claim)?;
                done.push(node);
            }
            None if status["providerID"].is_string() => {
                claim.json["status"]["providerID"] = heir.add_machine(&claim, Some(&claim));
            }
            // It is still to be launched.
            None => {}
        }
        done.push(claim);
    }
    for mut node in nodes.into_iter().flatten() {
        heir.complete_node(&mut node, None)?;
        done.push(node);
    }
    Ok(done)
}

/// A claim that says what it is, and has no status to say otherwise, has a Node.
fn implied_node(claim: &Manifest) -> Option<Manifest> {
    let Value::Object(labels) = &claim.json["metadata"]["labels"] else { return None };
    let status = &claim.json["status"];
    let is_implied = labels.contains_key(label::INSTANCE_TYPE) && status["providerID"].is_null();
    is_implied.then(|| {
        let mut node = claim.clone();
        node.json = json!({
            "apiVersion": "v1",
            "kind": "Node",
            "metadata": {"name": status["nodeName"].as_str().unwrap_or(claim.name()), "labels": labels},
            "spec": {"taints": claim.json["spec"]["taints"]},
        });
        node
    })
}

struct Heir<'a> {
    cloud: &'a Cloud,
    now: Timestamp,
    since: Value,
}

impl Heir<'_> {
    fn complete_pod(&self, pod: &mut Value) {
        let is_bound = pod["spec"]["nodeName"].as_str().is_some_and(|node| !node.is_empty());
        if is_bound && pod["status"]["phase"].as_str().is_none_or(|phase| phase == "Running") {
            let ready = json!([{"type": "Ready", "status": "True"}]);
            let status = json!({"phase": "Running", "startTime": self.since, "conditions": ready});
            fill(pod, json!({"metadata": {"creationTimestamp": self.since}, "status": status}));
        }
    }

    fn complete_node(&self, node: &mut Manifest, claim: Option<&Manifest>) -> Result<(), InputError> {
        let instance_type = label_of(node, label::INSTANCE_TYPE);
        let entry = instance_type.and_then(|name| self.cloud.account().config().catalog.get(name).cloned());
        let given = |status: &Value| {
            let (capacity, allocatable) = (&status["capacity"], &status["allocatable"]);
            let either = [allocatable, capacity].into_iter().find(|list| !list.is_null())?;
            Some(
                json!({"capacity": if capacity.is_null() { either } else { capacity }, "allocatable": either}),
            )
        };
        let estimated = entry.as_ref().map(|entry| {
            let resources = Sizing::default().resources(&entry.info);
            json!({"capacity": amounts(&resources.capacity), "allocatable": amounts(&resources.allocatable)})
        });
        let size = given(&node.json["status"]).or_else(|| given(&claim?.json["status"])).or(estimated);
        let mut status = size.ok_or_else(|| {
            let key = label::INSTANCE_TYPE;
            node.error(format_args!(
                "its size is unknown: give status.allocatable, or a label {key} that the catalog has"
            ))
        })?;
        status["conditions"] = json!([{"type": "Ready", "status": "True", "lastTransitionTime": self.since}]);

        let arch = entry.and_then(|entry| architecture(&entry.info)).unwrap_or("amd64");
        let labels = json!({label::HOSTNAME: node.name(), label::OS: "linux", label::ARCH: arch});
        let metadata = json!({"creationTimestamp": self.since, "labels": labels});
        fill(&mut node.json, json!({"metadata": metadata, "spec": {}, "status": status}));
        node.json["spec"]["providerID"] = self.add_machine(node, claim);
        Ok(())
    }

    fn complete_pair(&self, node: &mut Manifest, claim: &mut Manifest) -> Result<(), InputError> {
        share_labels(claim, node);
        let on_demand = json!({label::CAPACITY_TYPE: CapacityType::OnDemand.as_str()});
        fill(&mut node.json, json!({"metadata": {"labels": on_demand}}));
        self.complete_node(node, Some(claim))?;
        share_labels(node, claim);

        let held = json!({"finalizers": [finalizer::TERMINATION], "creationTimestamp": self.since});
        let stages = [condition::LAUNCHED, condition::REGISTERED, condition::INITIALIZED, condition::READY];
        let conditions = stages.map(|stage| {
            json!({"type": stage, "status": "True", "reason": stage, "message": "", "lastTransitionTime": self.since})
        });
        let (capacity, allocatable) = (&node.json["status"]["capacity"], &node.json["status"]["allocatable"]);
        let status = json!({"nodeName": node.name(), "capacity": capacity, "allocatable": allocatable, "conditions": conditions});
        // The schema's defaults stand for a status that was never written.
        if !reached(claim, condition::LAUNCHED) {
            json_patch::merge(&mut claim.json, &json!({"status": {"conditions": null}}));
        }
        fill(&mut claim.json, json!({"metadata": held, "status": status}));
        claim.json["status"]["providerID"] = node.json["spec"]["providerID"].clone();

        for (stage, key) in
            [(condition::REGISTERED, label::REGISTERED), (condition::INITIALIZED, label::INITIALIZED)]
        {
            if reached(claim, stage) {
                fill(
                    &mut node.json,
                    json!({"metadata": {"labels": {key: "true"}, "finalizers": held["finalizers"]}}),
                );
            }
        }
        Ok(())
    }

    /// Returns the provider ID, which replaces whatever the manifest had.
    fn add_machine(&self, described: &Manifest, claim: Option<&Manifest>) -> Value {
        let mut tags = Tags::new();
        if let Some(claim) = claim {
            let class = claim.json["spec"]["nodeClassRef"]["name"].as_str();
            let pairs = [
                (format!("{}{CLUSTER_NAME}", tag::CLUSTER_PREFIX), "owned"),
                (tag::CLUSTER_NAME.into(), CLUSTER_NAME),
                (tag::NODE_CLAIM.into(), claim.name()),
                (tag::NODE_POOL.into(), label_of(described, label::NODE_POOL).unwrap_or_default()),
                (tag::NODE_CLASS.into(), class.unwrap_or_default()),
            ];
            tags.extend(pairs.map(|(key, value)| (key, value.to_owned())));
        }
        let usual = self.cloud.zones().into_iter().next().unwrap_or_default();
        let zone = label_of(described, label::ZONE).unwrap_or(&usual);
        let capacity_type = match label_of(described, label::EKS_CAPACITY_TYPE) {
            Some("SPOT") => Some(CapacityType::Spot),
            _ => label_of(described, label::CAPACITY_TYPE).and_then(|name| name.parse().ok()),
        };
        let machine = ExistingMachine {
            instance_type: label_of(described, label::INSTANCE_TYPE).unwrap_or_default().into(),
            zone: zone.into(),
            capacity_type: capacity_type.unwrap_or(CapacityType::OnDemand),
            image_id: claim
                .and_then(|claim| claim.json["status"]["imageID"].as_str())
                .unwrap_or_default()
                .into(),
            node_name: described.name().into(),
            reservation_id: claim.and_then(|claim| label_of(claim, RESERVATION_ID)).map(Into::into),
            tags,
        };
        let id = self.cloud.account().add_existing_machine(machine, self.now);
        ProviderId { zone, instance: &id }.to_string().into()
    }
}

fn label_of<'a>(manifest: &'a Manifest, key: &str) -> Option<&'a str> {
    manifest.json["metadata"]["labels"][key].as_str()
}

fn share_labels(from: &Manifest, to: &mut Manifest) {
    let labels: BTreeMap<_, _> =
        SHARED_LABELS.into_iter().filter_map(|key| Some((key, label_of(from, key)?))).collect();
    fill(&mut to.json, json!({"metadata": {"labels": labels}}));
}

fn reached(claim: &Manifest, stage: &str) -> bool {
    let mut conditions = claim.json["status"]["conditions"].as_array().into_iter().flatten();
    conditions.any(|condition| condition["type"] == stage && condition["status"] == "True")
}

fn amounts(resources: &Resources) -> BTreeMap<&str, String> {
    resources.quantities().map(|(name, quantity)| (name, quantity.to_string())).collect()
}

/// Gives `value` each field of `defaults` that it lacks, at any depth.
fn fill(value: &mut Value, defaults: Value) {
    match (value, defaults) {
        (Value::Object(fields), Value::Object(defaults)) => {
            defaults
                .into_iter()
                .for_each(|(name, default)| fill(fields.entry(name).or_insert(Value::Null), default));
        }
        (value @ Value::Null, default) => *value = default,
        _ => {}
    }
}
