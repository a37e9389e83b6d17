//! How much of an instance is left for pods, worked out before it exists.

use std::collections::BTreeMap;

use kerf_api::{AmiFamily, KubeletConfiguration, NetworkInterface};
use kerf_model::{Quantity, Resources, resource};

use crate::calls::InstanceTypeInfo;
use crate::names::resource as aws;
use crate::{Settings, interfaces, tables};

const MIB: i64 = 1 << 20;
const GIB: i64 = 1 << 30;
/// The kubelet's own default.
const WINDOWS_PODS: i64 = 110;
/// The size of the volume that a node gets if its class names none.
pub(crate) const DEFAULT_VOLUME_BYTES: i64 = 20 * GIB;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NodeResources {
    pub capacity: Resources,
    pub allocatable: Resources,
}

/// All that decides a node's resources apart from its instance type.
#[derive(Clone, Debug, PartialEq)]
pub struct Sizing {
    pub family: AmiFamily,
    /// The share of memory that the hypervisor and the kernel keep.
    pub vm_memory_overhead: f64,
    /// Network interfaces that give no addresses to pods.
    pub reserved_enis: u32,
    /// Of the volume that holds the kubelet's directory.
    pub volume_bytes: i64,
    /// Whether local disks, on a type that has them, take the place of that volume.
    pub raid0: bool,
    /// Empty unless the class lists them.
    pub interfaces: Vec<NetworkInterface>,
    pub kubelet: KubeletLimits,
}

/// The kubelet settings that bear on resources, parsed.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct KubeletLimits {
    max_pods: Option<i64>,
    pods_per_core: Option<i64>,
    kube_reserved: BTreeMap<String, i64>,
    system_reserved: BTreeMap<String, i64>,
    memory_eviction: Option<Threshold>,
    storage_eviction: Option<Threshold>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Threshold {
    Bytes(i64),
    Percent(f64),
}

impl Threshold {
    fn parse(text: &str) -> Result<Self, String> {
        let Some(number) = text.strip_suffix('%') else {
            return amount(resource::MEMORY, text).map(Self::Bytes);
        };
        match number.parse() {
            // The kubelet reads 100% as "never evict".
            Ok(100.0) => Ok(Self::Bytes(0)),
            Ok(percent @ 0.0..100.0) => Ok(Self::Percent(percent)),
            _ => Err(format!("{text:?} is not a percentage from 0% to 100%")),
        }
    }

    fn of(self, capacity: i64) -> i64 {
        match self {
            Self::Bytes(bytes) => bytes,
            Self::Percent(percent) => (capacity as f64 / 100.0 * percent).ceil() as i64,
        }
    }
}

fn amount(name: &str, text: &str) -> Result<i64, String> {
    let quantity = text.parse::<Quantity>().map_err(|error| error.to_string())?;
    Some(resource::amount(name, quantity))
        .filter(|&amount| amount >= 0)
        .ok_or(format!("{text:?} is negative"))
}

impl KubeletLimits {
    /// The error names the field, counting from `kubelet`.
    pub fn parse(kubelet: &KubeletConfiguration) -> Result<Self, String> {
        let reserved = |field: &str, amounts: &Option<BTreeMap<String, String>>| {
            // Process ids can be reserved too, but pods cannot request them.
            let requestable = amounts.iter().flatten().filter(|(name, _)| *name != "pid");
            requestable
                .map(|(name, text)| match amount(name, text) {
                    Ok(amount) => Ok((name.clone(), amount)),
                    Err(error) => Err(format!("kubelet.{field}[{name}]: {error}")),
                })
                .collect::<Result<_, _>>()
        };
        let threshold = |signal: &str| {
            let text = kubelet.eviction_hard.as_ref().and_then(|signals| signals.get(signal));
            let parsed = text.map(|text| Threshold::parse(text)).transpose();
            parsed.map_err(|error| format!("kubelet.evictionHard[{signal}]: {error}"))
        };
        Ok(Self {
            max_pods: kubelet.max_pods.map(i64::from),
            pods_per_core: kubelet.pods_per_core.filter(|&pods| pods > 0).map(i64::from),
            kube_reserved: reserved("kubeReserved", &kubelet.kube_reserved)?,
            system_reserved: reserved("systemReserved", &kubelet.system_reserved)?,
            memory_eviction: threshold("memory.available")?,
            storage_eviction: threshold("nodefs.available")?,
        })
    }
}

impl Default for Sizing {
    fn default() -> Self {
        Self {
            family: AmiFamily::Al2023,
            vm_memory_overhead: Settings::default().vm_memory_overhead_percent,
            reserved_enis: 0,
            volume_bytes: DEFAULT_VOLUME_BYTES,
            raid0: false,
            interfaces: Vec::new(),
            kubelet: KubeletLimits::default(),
        }
    }
}

impl Sizing {
    pub fn resources(&self, info: &InstanceTypeInfo) -> NodeResources {
        let capacity = self.capacity(info);
        let mut allocatable = capacity.clone();
        allocatable -= &self.withheld(info, &capacity);
        allocatable.raise_to(&Resources::default());
        NodeResources { capacity, allocatable }
    }

    fn capacity(&self, info: &InstanceTypeInfo) -> Resources {
        let vcpus = i64::from(info.default_vcpus);
        // Graviton sets 64 MiB aside for contiguous allocations before Linux counts its memory.
        let memory_mib = info.memory_mib - if architecture(info) == Some("arm64") { 64 } else { 0 };
        let memory_mib = memory_mib - (memory_mib as f64 * self.vm_memory_overhead).ceil() as i64;

        let mut capacity =
            Resources::new(vcpus * 1000, memory_mib.max(0).saturating_mul(MIB), self.pods(info));
        // Windows has no step that joins local disks.
        let raid0 = self.raid0 && !self.family.is_windows();
        capacity.ephemeral_storage_bytes = match &info.instance_storage_info {
            Some(disks) if raid0 && disks.total_size_gb > 0 => {
                disks.total_size_gb.saturating_mul(1_000_000_000)
            }
            _ => self.volume_bytes,
        };
        for (maker, name) in [("NVIDIA", aws::NVIDIA_GPU), ("AMD", aws::AMD_GPU), ("Habana", aws::GAUDI)] {
            let gpus = info.gpus.iter().filter(|gpu| gpu.manufacturer == maker);
            capacity.set(name, gpus.map(|gpu| i64::from(gpu.count)).sum());
        }
        let neuron =
            || info.neuron_devices.iter().map(|device| (i64::from(device.count), i64::from(device.cores)));
        capacity.set(aws::NEURON, neuron().map(|(devices, _)| devices).sum());
        capacity.set(aws::NEURON_CORE, neuron().map(|(devices, cores)| devices * cores).sum());
        let network = &info.network_info;
        let adapters = match &self.interfaces[..] {
            [] => network.maximum_efa_interfaces.map_or(0, i64::from),
            declared => interfaces::efa_only(declared).count() as i64,
        };
        capacity.set(aws::EFA, adapters);
        capacity.set(aws::POD_ENI, tables::network_limits(&info.instance_type).branch_interfaces);
        if self.family.is_windows() {
            // Windows pods use the primary interface alone.
            capacity.set(aws::PRIVATE_IPV4, (i64::from(network.ipv4_addresses_per_interface) - 1).max(0));
        }
        capacity
    }

    /// What the kubelet is given as `maxPods`.
    pub(crate) fn pods(&self, info: &InstanceTypeInfo) -> i64 {
        let pods = self.kubelet.max_pods.unwrap_or_else(|| match self.family.is_windows() {
            true => WINDOWS_PODS,
            false => self.addressable_pods(info, self.reserved_enis),
        });
        // Bottlerocket has no setting for it.
        let per_core = self.kubelet.pods_per_core.filter(|_| self.family != AmiFamily::Bottlerocket);
        per_core.map_or(pods, |per_core| pods.min(per_core * i64::from(info.default_vcpus)))
    }

    /// The VPC CNI uses only the default network card, and keeps one address of each interface. Two
    /// more pods, the CNI's own and kube-proxy, use the host's network.
    fn addressable_pods(&self, info: &InstanceTypeInfo, reserved_enis: u32) -> i64 {
        let network = &info.network_info;
        let card = network
            .network_cards
            .iter()
            .find(|card| card.network_card_index == network.default_network_card_index);
        let slots = card.map_or(network.maximum_network_interfaces, |card| card.maximum_network_interfaces);
        let addressless = interfaces::efa_only(&self.interfaces).filter(|one| one.network_card_index == 0);
        match i64::from(slots) - i64::from(reserved_enis) - addressless.count() as i64 {
            ..=0 => 0,
            usable => usable * (i64::from(network.ipv4_addresses_per_interface) - 1).max(0) + 2,
        }
    }

    fn withheld(&self, info: &InstanceTypeInfo, capacity: &Resources) -> Resources {
        // Amazon Linux sizes this reservation by what the interfaces could hold, whatever maxPods says.
        let follows_limit = self.family == AmiFamily::Bottlerocket || self.family.is_windows();
        let pods = if follows_limit { capacity.pods } else { self.addressable_pods(info, 0) };
        let memory = (11 * pods + 255) * MIB;
        let mut withheld = Resources::new(reserved_cpu_millis(capacity.cpu_millis), memory, 0)
            .with(resource::EPHEMERAL_STORAGE, GIB);
        for (name, &amount) in &self.kubelet.kube_reserved {
            withheld.set(name, amount);
        }
        for (name, &amount) in &self.kubelet.system_reserved {
            withheld += &Resources::default().with(name, amount);
        }
        let memory = self.kubelet.memory_eviction.unwrap_or(Threshold::Bytes(100 * MIB));
        let storage = self.kubelet.storage_eviction.unwrap_or(Threshold::Percent(10.0));
        withheld += &Resources::new(0, memory.of(capacity.memory_bytes), 0)
            .with(resource::EPHEMERAL_STORAGE, storage.of(capacity.ephemeral_storage_bytes));
        withheld
    }
}

/// The value of `kubernetes.io/arch`, if Kubernetes runs on the type.
pub fn architecture(info: &InstanceTypeInfo) -> Option<&'static str> {
    info.processor_info.supported_architectures.iter().find_map(|name| kubernetes_architecture(name))
}

pub(crate) fn kubernetes_architecture(ec2_name: &str) -> Option<&'static str> {
    match ec2_name {
        "x86_64" => Some("amd64"),
        "arm64" => Some("arm64"),
        _ => None,
    }
}

/// 6% of the first core, 1% of the second, 0.5% of the next two and 0.25% of the rest.
fn reserved_cpu_millis(cpu_millis: i64) -> i64 {
    [(0, 1000, 600), (1000, 2000, 100), (2000, 4000, 50), (4000, i64::MAX, 25)]
        .into_iter()
        .map(|(from, to, basis_points)| (cpu_millis.clamp(from, to) - from) * basis_points / 10_000)
        .sum()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::calls::InstanceStorageInfo;
    use crate::fixtures::info;

    fn with_kubelet(kubelet: serde_json::Value) -> Result<Sizing, String> {
        let kubelet = KubeletLimits::parse(&serde_json::from_value(kubelet).unwrap())?;
        Ok(Sizing { kubelet, ..Sizing::default() })
    }

    #[test]
    fn defaults_match_karpenters_published_figures() {
        let figures = [
            ("t3.micro", 4, 947, 548, 1930),
            ("m5.large", 29, 7577, 6903, 1930),
            ("m6g.xlarge", 58, 15096, 14103, 3920),
            ("inf2.xlarge", 58, 15155, 14162, 3920),
            ("g5.12xlarge", 737, 181_862, 173_400, 47810),
            ("p5.48xlarge", 100, 1_939_865, 1_938_410, 191_450),
        ];
        for (name, pods, memory_mib, allocatable_mib, cpu_millis) in figures {
            let NodeResources { capacity, allocatable } = Sizing::default().resources(&info(name));
            assert_eq!(capacity.memory_bytes, memory_mib * MIB, "{name}");
            assert_eq!(
                (allocatable.pods, allocatable.memory_bytes, allocatable.cpu_millis),
                (pods, allocatable_mib * MIB, cpu_millis),
                "{name}"
            );
            assert_eq!(allocatable.ephemeral_storage_bytes, 17 * GIB, "{name}");
        }
    }

    #[test]
    fn devices_become_extended_resources() {
        let of = |name, resource| Sizing::default().resources(&info(name)).allocatable.get(resource);
        assert_eq!((of("inf2.xlarge", aws::NEURON), of("inf2.xlarge", aws::NEURON_CORE)), (1, 2));
        assert_eq!((of("g5.12xlarge", aws::NVIDIA_GPU), of("g5.12xlarge", aws::EFA)), (4, 1));
        assert_eq!((of("p5.48xlarge", aws::NVIDIA_GPU), of("p5.48xlarge", aws::EFA)), (8, 32));
    }

    #[test]
    fn pods_own_interfaces_and_windows_addresses_are_resources() {
        let of = |family, name, resource| {
            Sizing { family, ..Sizing::default() }.resources(&info(name)).allocatable.get(resource)
        };
        let branches = ["t3.micro", "m5.large", "m6g.xlarge", "g5.12xlarge", "p5.48xlarge"];
        assert_eq!(branches.map(|name| of(AmiFamily::Al2023, name, aws::POD_ENI)), [0, 9, 18, 107, 120]);
        let families = [AmiFamily::Al2023, AmiFamily::Windows2022];
        assert_eq!(families.map(|family| of(family, "m5.large", aws::PRIVATE_IPV4)), [0, 9]);
    }

    #[test]
    fn bottlerocket_and_windows_reserve_memory_by_their_pod_limit() {
        let cases = [
            (AmiFamily::Bottlerocket, json!({"podsPerCore": 4}), 29),
            (AmiFamily::Bottlerocket, json!({"maxPods": 10}), 10),
            (AmiFamily::Windows2019, json!({}), 110),
            (AmiFamily::Windows2019, json!({"podsPerCore": 4}), 8),
        ];
        for (family, kubelet, pods) in cases {
            let sizing = Sizing { family, ..with_kubelet(kubelet).unwrap() };
            let allocatable = sizing.resources(&info("m5.large")).allocatable;
            assert_eq!((allocatable.pods, allocatable.memory_bytes / MIB), (pods, 7577 - 355 - 11 * pods));
        }
    }

    #[test]
    fn declared_adapters_are_the_only_ones_and_take_slots_from_pods() {
        let adapter = |card| json!({"networkCardIndex": card, "deviceIndex": 1, "interfaceType": "efa-only"});
        let interfaces = serde_json::from_value(json!([adapter(0), adapter(1)])).unwrap();
        let capacity = Sizing { interfaces, ..Sizing::default() }.resources(&info("p5.48xlarge")).capacity;
        assert_eq!((capacity.get(aws::EFA), capacity.pods), (2, 51));
    }

    #[test]
    fn pod_limits_leave_reserved_memory_alone() {
        let sizings = [
            (with_kubelet(json!({"maxPods": 110})).unwrap(), 110),
            (with_kubelet(json!({"maxPods": 110, "podsPerCore": 4})).unwrap(), 8),
            (with_kubelet(json!({"podsPerCore": 0})).unwrap(), 29),
            (Sizing { reserved_enis: 1, ..Sizing::default() }, 20),
            (Sizing { reserved_enis: 3, ..Sizing::default() }, 0),
        ];
        for (sizing, pods) in sizings {
            let allocatable = sizing.resources(&info("m5.large")).allocatable;
            assert_eq!((allocatable.pods, allocatable.memory_bytes), (pods, 6903 * MIB));
        }
    }

    #[test]
    fn reservations_replace_the_defaults_key_by_key() {
        let sizing = with_kubelet(json!({
            "kubeReserved": {"memory": "1Gi", "pid": "1000"},
            "systemReserved": {"cpu": "100m"},
            "evictionHard": {"memory.available": "50%", "nodefs.available": "100%"},
            "evictionSoft": {"memory.available": "90%"},
        }));
        let allocatable = sizing.unwrap().resources(&info("m5.large")).allocatable;
        let expected = Resources::new(1830, 7577 * MIB / 2 - GIB, 29)
            .with(resource::EPHEMERAL_STORAGE, 19 * GIB)
            .with(aws::POD_ENI, 9);
        assert_eq!(allocatable, expected);
    }

    #[test]
    fn a_reservation_larger_than_the_node_leaves_nothing() {
        let sizing = with_kubelet(json!({"systemReserved": {"memory": "1Ti"}})).unwrap();
        assert_eq!(sizing.resources(&info("m5.large")).allocatable.memory_bytes, 0);
    }

    #[test]
    fn raid0_counts_local_disks_in_decimal_gigabytes() {
        let sizing = Sizing { raid0: true, ..Sizing::default() };
        let mut info = info("m5.large");
        assert_eq!(sizing.resources(&info).capacity.ephemeral_storage_bytes, 20 * GIB);
        info.instance_storage_info = Some(InstanceStorageInfo { total_size_gb: 75, ..Default::default() });
        assert_eq!(sizing.resources(&info).capacity.ephemeral_storage_bytes, 75_000_000_000);
    }

    #[test]
    fn a_bad_amount_is_named() {
        let error = with_kubelet(json!({"evictionHard": {"memory.available": "120%"}})).unwrap_err();
        assert!(error.starts_with("kubelet.evictionHard[memory.available]: \"120%\""), "{error}");
        let error = with_kubelet(json!({"kubeReserved": {"memory": "1GB"}})).unwrap_err();
        assert!(error.starts_with("kubelet.kubeReserved[memory]: "), "{error}");
    }
}
