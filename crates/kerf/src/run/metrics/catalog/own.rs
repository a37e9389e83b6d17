//! The metrics that Karpenter does not have.

use crate::run::metrics::section;

section! {
    SECTION: "kerf's own", "Prices are list prices in US dollars, as NodeOverlays have changed them. Karpenter has none of these metrics. `--disable-cluster-state-observability` leaves out the lower bound and its ratio.";

    COST: Gauge = "kerf_cost_dollars_per_hour" ["nodepool", "capacity_type"]
        "The price of the instances that run, those that are starting or draining included";
    VOLUME_COST: Gauge = "kerf_volume_cost_dollars_per_hour" ["nodepool"]
        "The estimated price of the volumes that those instances were launched with";
    INSTANCES: Gauge = "kerf_instances" ["nodepool", "capacity_type"] "NodeClaims that have an instance";
    UNPRICED_INSTANCES: Gauge = "kerf_unpriced_instances" ["nodepool"]
        "Instances whose price is not known. They are missing from the cost, and are not consolidated";
    LOWER_BOUND: Gauge = "kerf_cost_lower_bound_dollars_per_hour" []
        "No set of instances that the NodePools could buy now holds the running pods for less";
    BOUND_RATIO: Gauge = "kerf_cost_to_lower_bound_ratio" []
        "The price of those pods' nodes over that bound, both taken at one moment. Absent while the bound is 0";
    EVICTIONS: Counter = "kerf_evictions_total" ["nodepool", "reason"]
        "Pods that kerf evicted, apart from those of DaemonSets. The reason is why their node went";
    FORCED_DELETIONS: Counter = "kerf_forced_pod_deletions_total" ["nodepool", "reason"]
        "Such pods that kerf deleted instead, past any PodDisruptionBudget, because their node's time was up or its instance was taken";
    UNSCHEDULABLE_PODS: Gauge = "kerf_unschedulable_pods" ["reason"]
        "Pods that the last plan could place nowhere, those that a drain must move included";
}

section! {
    OBSERVING: "Observing", "Served by `kerf run --observe` alone, from its [last look](../switching.md#observing) at the cluster.";

    OBSERVED_COST: Gauge = "kerf_observed_cost_dollars_per_hour" [] "The price of the instances of all NodeClaims";
    OBSERVED_SAVING: Gauge = "kerf_observed_saving_dollars_per_hour" []
        "What one round of consolidation would take off that price";
    OBSERVED_EVICTIONS: Gauge = "kerf_observed_evictions" [] "The pods that this round would move";
}
