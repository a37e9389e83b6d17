//! Workloads that fill a given number of nodes, for measuring size rather than cost. They have no bounds.

use crate::{Deployment, Topology, Workload};

impl Workload {
    /// With the DaemonSets, 30 pods for each node of 8 CPUs, which is Kubernetes' limit at 5,000 nodes. One
    /// Deployment in ten spreads over zones, and another keeps its pods on separate nodes.
    pub fn platform(nodes: usize) -> Self {
        const CPU_M: [u32; 6] = [100, 150, 250, 250, 350, 600];
        const MEMORY_MIB: [u32; 7] = [128, 256, 256, 384, 512, 512, 1024];
        let deployment = |index: usize| Deployment {
            spread: if index % 10 == 3 { Topology::Zone } else { Topology::None },
            anti_affinity: if index % 10 == 7 { Topology::Hostname } else { Topology::None },
            ..plain(format!("service-{index}"), 100, CPU_M[index % 6], MEMORY_MIB[index % 7])
        };
        generated("platform", 8, (0..nodes * 27 / 100).map(deployment).collect())
    }

    /// With the DaemonSets, exactly 20 pods fill each node of 4 CPUs, so that no consolidation can save anything.
    pub fn packed(nodes: usize) -> Self {
        let deployment = |index: usize| plain(format!("service-{index}"), 170, 215, 128 + index as u32 % 160);
        generated("packed", 4, (0..nodes / 10).map(deployment).collect())
    }

    /// One pod for each node that [`Self::packed`] needs.
    pub fn placeholders(nodes: usize) -> Self {
        generated("placeholders", 4, vec![plain("placeholder".into(), nodes, 17 * 215, 17 * 288)])
    }
}

fn generated(name: &str, node_cpus: u32, deployments: Vec<Deployment>) -> Workload {
    let (name, node_cpus) = (name.into(), Some(node_cpus));
    Workload { name, lower_bound: 0.0, half_lower_bound: 0.0, deployments, node_cpus }
}

fn plain(name: String, replicas: usize, cpu_m: u32, memory_mib: u32) -> Deployment {
    let (spread, anti_affinity) = (Topology::None, Topology::None);
    Deployment { name, replicas, cpu_m, memory_mib, gpu: 0, spread, anti_affinity, arch: None, zone: None }
}
