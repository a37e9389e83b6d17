//! The labels, resources, tags and other names that have a meaning on AWS.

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

    pub(crate) const OF_RESERVATION: [&str; 3] =
        [RESERVATION_ID, RESERVATION_TYPE, RESERVATION_INTERRUPTIBLE];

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

/// The EventBridge events that kerf reads from the interruption queue.
pub mod event_type {
    /// A word for it, its `source` and its `detail-type`.
    pub type EventType = (&'static str, &'static str, &'static str);

    pub const SPOT: EventType = ("spot", "aws.ec2", "EC2 Spot Instance Interruption Warning");
    pub const REBALANCE: EventType = ("rebalance", "aws.ec2", "EC2 Instance Rebalance Recommendation");
    pub const STATE: EventType = ("state", "aws.ec2", "EC2 Instance State-change Notification");
    pub const HEALTH: EventType = ("health", "aws.health", "AWS Health Event");
    pub const RESERVATION: EventType =
        ("reservation", "aws.ec2", "EC2 Capacity Reservation Instance Interruption Warning");

    pub const ALL: [EventType; 5] = [SPOT, REBALANCE, STATE, HEALTH, RESERVATION];
}

/// The IAM path under which the instance profiles of a cluster's classes are made. It begins and ends with `/`.
pub fn profiles_path(region: &str, cluster_name: &str) -> String {
    format!("/karpenter/{region}/{cluster_name}/")
}
