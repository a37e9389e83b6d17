//! The fields of Kubernetes' objects that a snapshot keeps. Whatever is not named here stays in the cluster.
//!
//! A field belongs here only if `kerf_api::objects` or the simulated cluster reads it.

use kerf_api::Object;
use serde_json::{Map, Value, json};

/// The kinds that only the simulated cluster reads, each with its API version and plural.
pub const UNWATCHED: [(&str, &str, &str); 4] = [
    ("batch/v1", "Job", "jobs"),
    ("v1", "LimitRange", "limitranges"),
    ("scheduling.k8s.io/v1", "PriorityClass", "priorityclasses"),
    ("node.k8s.io/v1", "RuntimeClass", "runtimeclasses"),
];

const ANNOTATION_PREFIXES: [&str; 4] =
    ["karpenter.sh/", "karpenter.k8s.aws/", "compatibility.karpenter.k8s.aws/", "kerf.dev/"];
const ANNOTATIONS: [&str; 4] = [
    "controller.kubernetes.io/pod-deletion-cost",
    "pv.kubernetes.io/bind-completed",
    "storageclass.kubernetes.io/is-default-class",
    "volume.beta.kubernetes.io/storage-class",
];

/// What to keep of a value. For a list, it is what to keep of each item.
enum Keep {
    All,
    Fields(&'static [(&'static str, Keep)]),
    Annotations,
    /// Only the items of which more than a name is left.
    Telling(&'static Keep),
}

macro_rules! fields {
    ($($name:ident $(: $keep:expr)?),* $(,)?) => {
        Keep::Fields(&[$((stringify!($name), fields!(@or_all $($keep)?))),*])
    };
    (@or_all) => { Keep::All };
    (@or_all $keep:expr) => { $keep };
}

/// Only that the field is there.
const PRESENCE: Keep = fields!();
const METADATA: Keep = fields! {
    namespace, name, uid, resourceVersion, generation, creationTimestamp, deletionTimestamp,
    deletionGracePeriodSeconds, finalizers, ownerReferences, labels, annotations: Keep::Annotations,
};
const CONDITION: Keep = fields! { type, status, reason, lastTransitionTime };
const RESOURCES: Keep = fields! { requests, limits };
const CONTAINER: Keep = fields! { name, restartPolicy, resources: RESOURCES, ports: fields! { containerPort, hostPort, hostIP, protocol } };
const CONTAINER_STATUS: Keep = Keep::Telling(&fields! { name, resources: RESOURCES, allocatedResources });
const CLAIM_SPEC: Keep = fields! { accessModes, storageClassName, volumeName };
const VOLUME: Keep = Keep::Telling(&fields! {
    name, persistentVolumeClaim: fields! { claimName },
    ephemeral: fields! { volumeClaimTemplate: fields! { spec: CLAIM_SPEC } },
    awsElasticBlockStore: PRESENCE, iscsi: PRESENCE, rbd: PRESENCE, fc: PRESENCE,
});
const POD_SPEC: Keep = fields! {
    containers: CONTAINER, initContainers: CONTAINER, resources: RESOURCES, overhead, runtimeClassName,
    resourceClaims: fields! { name }, volumes: VOLUME, hostNetwork,
    nodeName, nodeSelector, affinity, tolerations, topologySpreadConstraints, schedulingGates,
    priority, priorityClassName, preemptionPolicy, terminationGracePeriodSeconds,
};
const TEMPLATE: Keep =
    fields! { metadata: fields! { labels, annotations: Keep::Annotations }, spec: POD_SPEC };
const WORKLOAD_SPEC: Keep = fields! {
    selector, template: TEMPLATE, replicas, strategy, updateStrategy, minReadySeconds, progressDeadlineSeconds,
    podManagementPolicy, ordinals, volumeClaimTemplates: fields! { metadata: fields! { name }, spec: CLAIM_SPEC },
    parallelism, completions, suspend,
};

/// Besides `metadata`.
fn fields_of(kind: &str) -> Option<&'static Keep> {
    Some(match kind {
        "Pod" => &fields! {
            spec: POD_SPEC,
            status: fields! {
                phase, conditions: CONDITION, nominatedNodeName, startTime,
                containerStatuses: CONTAINER_STATUS, initContainerStatuses: CONTAINER_STATUS,
            },
        },
        "Node" => &fields! {
            spec: fields! { providerID, taints, unschedulable },
            status: fields! { capacity, allocatable, conditions: CONDITION },
        },
        "DaemonSet" | "Deployment" | "ReplicaSet" | "StatefulSet" => &fields! { spec: WORKLOAD_SPEC },
        "Job" => &fields! { spec: WORKLOAD_SPEC, status: fields! { succeeded, conditions: CONDITION } },
        "PodTemplate" => &fields! { template: TEMPLATE },
        "PodDisruptionBudget" => &fields! {
            spec: fields! { selector, minAvailable, maxUnavailable, unhealthyPodEvictionPolicy },
            status: fields! { observedGeneration, disruptionsAllowed, currentHealthy, desiredHealthy },
        },
        "PersistentVolumeClaim" => &fields! { spec: CLAIM_SPEC, status: fields! { phase } },
        "PersistentVolume" => &fields! {
            spec: fields! {
                nodeAffinity, csi: fields! { driver }, awsElasticBlockStore: PRESENCE, local: PRESENCE, hostPath: PRESENCE,
            },
        },
        "StorageClass" => &fields! { provisioner, volumeBindingMode, allowedTopologies },
        "VolumeAttachment" => {
            &fields! { spec: fields! { nodeName, source: fields! { persistentVolumeName } } }
        }
        "CSINode" => &fields! { spec: fields! { drivers: fields! { name, allocatable } } },
        "Service" => &fields! { spec: fields! { selector } },
        "LimitRange" => &fields! { spec: fields! { limits } },
        "PriorityClass" => &fields! { value, globalDefault, preemptionPolicy },
        "RuntimeClass" => &fields! { overhead, scheduling },
        "Namespace" => &fields!(),
        // Their hashes cover nearly every field. See `known_to_schema`.
        "NodePool" | "NodeClaim" | "EC2NodeClass" | "NodeOverlay" | "CapacityBuffer" => {
            &fields! { spec, status }
        }
        _ => return None,
    })
}

/// `None` for a kind that snapshots do not hold. The items of a list do not say what they are.
pub fn cut(api_version: &str, kind: &str, mut object: Value) -> Option<Value> {
    let metadata = METADATA.of(object.get_mut("metadata")?.take());
    let mut kept = fields_of(kind)?.of(object);
    (kept["apiVersion"], kept["kind"], kept["metadata"]) = (api_version.into(), kind.into(), metadata);
    kerf_sim::withhold_user_data(&mut kept);
    Some(kept)
}

/// One of Karpenter's objects, without any field that a newer CRD may have added.
pub fn known_to_schema(object: &Object) -> Option<Value> {
    match object {
        Object::NodePool(it) => Some(json!(it)),
        Object::NodeClaim(it) => Some(json!(it)),
        Object::Ec2NodeClass(it) => Some(json!(it)),
        Object::NodeOverlay(it) => Some(json!(it)),
        Object::CapacityBuffer(it) => Some(json!(it)),
        _ => None,
    }
}

/// A Deployment keeps ten old ReplicaSets, which would be most of the file and bear on nothing.
pub fn drop_history(objects: &mut Vec<Value>) {
    let buffers = objects.iter().filter(|it| it["kind"] == "CapacityBuffer");
    let named: Vec<_> = buffers.map(|it| it["spec"]["scalableRef"]["name"].clone()).collect();
    objects.retain(|it| {
        let is_old = it["kind"] == "ReplicaSet"
            && it["spec"]["replicas"] == 0
            && it["metadata"]["ownerReferences"][0]["kind"] == "Deployment";
        !is_old || named.contains(&it["metadata"]["name"])
    });
}

impl Keep {
    fn of(&self, value: Value) -> Value {
        match (self, value) {
            (Self::All, value) => value,
            (Self::Telling(keep), Value::Array(items)) => {
                let tells =
                    |item: &Value| item.as_object().is_some_and(|it| it.keys().any(|key| key != "name"));
                items.into_iter().map(|item| keep.of(item)).filter(tells).collect()
            }
            (_, Value::Array(items)) => items.into_iter().map(|item| self.of(item)).collect(),
            (Self::Fields(fields), Value::Object(mut all)) => {
                let kept = fields.iter().filter_map(|(name, keep)| {
                    let value = keep.of(all.remove(*name)?);
                    let is_spent = matches!(keep, Self::Annotations | Self::Telling(_))
                        && (value == json!({}) || value == json!([]));
                    (!value.is_null() && !is_spent).then(|| ((*name).to_owned(), value))
                });
                kept.collect::<Map<_, _>>().into()
            }
            (Self::Annotations, Value::Object(mut all)) => {
                all.retain(|key, _| {
                    ANNOTATIONS.contains(&key.as_str())
                        || ANNOTATION_PREFIXES.iter().any(|it| key.starts_with(it))
                });
                all.into()
            }
            _ => Value::Null,
        }
    }
}
