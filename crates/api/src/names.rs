//! The names that Karpenter, Kubernetes and kerf write on objects. The label keys of
//! every cloud are in `kerf_model::label`.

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

/// Reasons of the condition `Drifted`.
pub mod drift {
    pub const NODE_POOL: &str = "NodePoolDrifted";
    pub const REQUIREMENTS: &str = "RequirementsDrifted";
    pub const INSTANCE_TYPE: &str = "InstanceTypeNotFound";
    pub const NODE_CLASS: &str = "NodeClassDrift";
    pub const AMI: &str = "AMIDrift";
    pub const SECURITY_GROUP: &str = "SecurityGroupDrift";
    pub const SUBNET: &str = "SubnetDrift";
    pub const RESERVATION: &str = "CapacityReservationDrift";
    pub const PLACEMENT_GROUP: &str = "PlacementGroupDrift";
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
pub const RESERVED_TAGS: [&str; 4] =
    [aws::tag::CLUSTER_NAME, aws::tag::NODE_POOL, aws::tag::NODE_CLAIM, aws::tag::NODE_CLASS];
/// Every tag that begins with this is reserved too.
pub(crate) const RESERVED_TAG_PREFIX: &str = "kubernetes.io/cluster";

/// The labels, resources and tags of AWS, which the CRDs' rules and the provider must agree on.
pub mod aws {
    pub mod label {
        pub const ZONE_ID: &str = "topology.k8s.aws/zone-id";
        pub const FAMILY: &str = "karpenter.k8s.aws/instance-family";
        pub const SIZE: &str = "karpenter.k8s.aws/instance-size";
        pub const CATEGORY: &str = "karpenter.k8s.aws/instance-category";
        pub const GENERATION: &str = "karpenter.k8s.aws/instance-generation";
        pub const FLEX: &str = "karpenter.k8s.aws/instance-capability-flex";
        pub const CPU: &str = "karpenter.k8s.aws/instance-cpu";
        pub const MEMORY: &str = "karpenter.k8s.aws/instance-memory";
        pub const CPU_MANUFACTURER: &str = "karpenter.k8s.aws/instance-cpu-manufacturer";
        pub const CPU_CLOCK_MHZ: &str = "karpenter.k8s.aws/instance-cpu-sustained-clock-speed-mhz";
        pub const HYPERVISOR: &str = "karpenter.k8s.aws/instance-hypervisor";
        pub const ENCRYPTION_IN_TRANSIT: &str = "karpenter.k8s.aws/instance-encryption-in-transit-supported";
        pub const LOCAL_NVME: &str = "karpenter.k8s.aws/instance-local-nvme";
        pub const EBS_BANDWIDTH: &str = "karpenter.k8s.aws/instance-ebs-bandwidth";
        pub const NETWORK_BANDWIDTH: &str = "karpenter.k8s.aws/instance-network-bandwidth";
        pub const GPU_NAME: &str = "karpenter.k8s.aws/instance-gpu-name";
        pub const GPU_MANUFACTURER: &str = "karpenter.k8s.aws/instance-gpu-manufacturer";
        pub const GPU_COUNT: &str = "karpenter.k8s.aws/instance-gpu-count";
        pub const GPU_MEMORY: &str = "karpenter.k8s.aws/instance-gpu-memory";
        pub const ACCELERATOR_NAME: &str = "karpenter.k8s.aws/instance-accelerator-name";
        pub const ACCELERATOR_MANUFACTURER: &str = "karpenter.k8s.aws/instance-accelerator-manufacturer";
        pub const ACCELERATOR_COUNT: &str = "karpenter.k8s.aws/instance-accelerator-count";
        pub const TENANCY: &str = "karpenter.k8s.aws/instance-tenancy";
        pub const RESERVATION_ID: &str = "karpenter.k8s.aws/capacity-reservation-id";
        pub const RESERVATION_TYPE: &str = "karpenter.k8s.aws/capacity-reservation-type";
        pub const RESERVATION_INTERRUPTIBLE: &str = "karpenter.k8s.aws/capacity-reservation-interruptible";
        pub const PLACEMENT_GROUP_ID: &str = "karpenter.k8s.aws/placement-group-id";
        pub const PARTITION: &str = "karpenter.k8s.aws/placement-group-partition";

        pub const OF_RESERVATION: [&str; 3] = [RESERVATION_ID, RESERVATION_TYPE, RESERVATION_INTERRUPTIBLE];

        /// The cloud decides these, so a NodePool cannot make up a value for one.
        pub const WELL_KNOWN: [&str; 28] = [
            ZONE_ID,
            FAMILY,
            SIZE,
            CATEGORY,
            GENERATION,
            FLEX,
            CPU,
            MEMORY,
            CPU_MANUFACTURER,
            CPU_CLOCK_MHZ,
            HYPERVISOR,
            ENCRYPTION_IN_TRANSIT,
            LOCAL_NVME,
            EBS_BANDWIDTH,
            NETWORK_BANDWIDTH,
            GPU_NAME,
            GPU_MANUFACTURER,
            GPU_COUNT,
            GPU_MEMORY,
            ACCELERATOR_NAME,
            ACCELERATOR_MANUFACTURER,
            ACCELERATOR_COUNT,
            TENANCY,
            RESERVATION_ID,
            RESERVATION_TYPE,
            RESERVATION_INTERRUPTIBLE,
            PLACEMENT_GROUP_ID,
            PARTITION,
        ];
    }

    pub mod resource {
        pub const NVIDIA_GPU: &str = "nvidia.com/gpu";
        pub const AMD_GPU: &str = "amd.com/gpu";
        pub const GAUDI: &str = "habana.ai/gaudi";
        pub const NEURON: &str = "aws.amazon.com/neuron";
        pub const NEURON_CORE: &str = "aws.amazon.com/neuroncore";
        pub const EFA: &str = "vpc.amazonaws.com/efa";
        pub const POD_ENI: &str = "vpc.amazonaws.com/pod-eni";
        pub const PRIVATE_IPV4: &str = "vpc.amazonaws.com/PrivateIPv4Address";
        /// A claim that requests these gets Nitro Enclaves.
        pub const NIP_SLOTS: &str = "eks.amazonaws.com/nip-slots";
    }

    pub mod tag {
        pub const CLUSTER_NAME: &str = "eks:eks-cluster-name";
        /// Followed by the cluster's name, and valued `owned`.
        pub const CLUSTER_PREFIX: &str = "kubernetes.io/cluster/";
        pub const NODE_POOL: &str = "karpenter.sh/nodepool";
        pub const NODE_CLAIM: &str = "karpenter.sh/nodeclaim";
        pub const NODE_CLASS: &str = "karpenter.k8s.aws/ec2nodeclass";
        /// On an instance: the hash that its class had at the launch.
        pub const NODE_CLASS_HASH: &str = "kerf.dev/ec2nodeclass-hash";
        pub const REGION: &str = "topology.kubernetes.io/region";
        pub const NAME: &str = "Name";
    }
}
