//! The names that Karpenter, Kubernetes and kerf write on objects. Label keys are in `kerf_model::label`.

/// The API group of NodePools and NodeClaims.
pub const GROUP: &str = "karpenter.sh";
/// The API group of EC2NodeClasses.
pub const AWS_GROUP: &str = "karpenter.k8s.aws";

/// Types of status conditions.
pub mod condition {
    pub const READY: &str = "Ready";
    /// On both NodePools and EC2NodeClasses.
    pub const VALIDATION_SUCCEEDED: &str = "ValidationSucceeded";

    pub const NODE_CLASS_READY: &str = "NodeClassReady";
    pub const NODE_REGISTRATION_HEALTHY: &str = "NodeRegistrationHealthy";

    pub const LAUNCHED: &str = "Launched";
    pub const REGISTERED: &str = "Registered";
    pub const INITIALIZED: &str = "Initialized";
    pub const CONSOLIDATABLE: &str = "Consolidatable";
    pub const DRIFTED: &str = "Drifted";
    pub const DRAINED: &str = "Drained";
    pub const VOLUMES_DETACHED: &str = "VolumesDetached";
    pub const INSTANCE_TERMINATING: &str = "InstanceTerminating";
    pub const CONSISTENT_STATE_FOUND: &str = "ConsistentStateFound";
    pub const DISRUPTION_REASON: &str = "DisruptionReason";

    pub const AMIS_READY: &str = "AMIsReady";
    pub const SUBNETS_READY: &str = "SubnetsReady";
    pub const SECURITY_GROUPS_READY: &str = "SecurityGroupsReady";
    pub const INSTANCE_PROFILE_READY: &str = "InstanceProfileReady";
    pub const PLACEMENT_GROUP_READY: &str = "PlacementGroupReady";
    pub const CAPACITY_RESERVATIONS_READY: &str = "CapacityReservationsReady";

    pub const READY_FOR_PROVISIONING: &str = "ReadyForProvisioning";
    pub const PROVISIONING: &str = "Provisioning";
}

pub mod finalizer {
    /// On NodeClaims and registered Nodes.
    pub const TERMINATION: &str = "karpenter.sh/termination";
    /// On EC2NodeClasses.
    pub const NODE_CLASS_TERMINATION: &str = "karpenter.k8s.aws/termination";
}

pub mod annotation {
    pub const DO_NOT_DISRUPT: &str = "karpenter.sh/do-not-disrupt";
    pub const NODE_POOL_HASH: &str = "karpenter.sh/nodepool-hash";
    pub const NODE_POOL_HASH_VERSION: &str = "karpenter.sh/nodepool-hash-version";
    /// The time, in RFC 3339, by which a deleted claim's pods are gone whatever protects them.
    pub const TERMINATION_TIMESTAMP: &str = "karpenter.sh/nodeclaim-termination-timestamp";
    pub const MIN_VALUES_RELAXED: &str = "karpenter.sh/nodeclaim-min-values-relaxed";
    pub const PRICE_OVERLAY_APPLIED: &str = "karpenter.sh/price-overlay-applied";
    pub const CAPACITY_OVERLAY_APPLIED: &str = "karpenter.sh/capacity-overlay-applied";

    pub const NODE_CLASS_HASH: &str = "karpenter.k8s.aws/ec2nodeclass-hash";
    pub const NODE_CLASS_HASH_VERSION: &str = "karpenter.k8s.aws/ec2nodeclass-hash-version";
    pub const INSTANCE_TAGGED: &str = "karpenter.k8s.aws/tagged";
    pub const CLUSTER_NAME_TAGGED: &str = "compatibility.karpenter.k8s.aws/cluster-name-tagged";
    pub const INSTANCE_PROFILE: &str = "karpenter.k8s.aws/instance-profile-name";

    pub const POD_DELETION_COST: &str = "controller.kubernetes.io/pod-deletion-cost";
    pub const BIND_COMPLETED: &str = "pv.kubernetes.io/bind-completed";

    /// On a pod: the deletion cost that kerf gave it. A cost that differs from this is a user's.
    pub const OWN_DELETION_COST: &str = "kerf.dev/deletion-cost";
    /// On a pod, `"true"` asks for its successor to be started before it is evicted.
    pub const SURGE: &str = "kerf.dev/surge";
    /// On a pod that kerf has taken out of its ReplicaSet: an [`crate::objects::Release`].
    pub const RELEASED: &str = "kerf.dev/released";
}

/// The label by which a Deployment's ReplicaSets tell their pods apart.
pub const POD_TEMPLATE_HASH: &str = "pod-template-hash";

/// The priority classes whose pods leave a draining node last.
pub const CRITICAL_PRIORITY_CLASSES: [&str; 2] = ["system-cluster-critical", "system-node-critical"];

/// The tags that the controller sets, and that an EC2NodeClass therefore may not.
pub(crate) const RESERVED_TAGS: [&str; 4] = [
    "eks:eks-cluster-name",
    "karpenter.sh/nodepool",
    "karpenter.sh/nodeclaim",
    "karpenter.k8s.aws/ec2nodeclass",
];
/// Every tag that begins with this is reserved too.
pub(crate) const RESERVED_TAG_PREFIX: &str = "kubernetes.io/cluster";
