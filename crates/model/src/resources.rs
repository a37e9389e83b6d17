use std::fmt;
use std::iter::Sum;
use std::ops::{AddAssign, SubAssign};

use smol_str::SmolStr;

use crate::Quantity;

/// Names of resources, and the unit in which each is counted.
pub mod resource {
    use crate::Quantity;

    pub const CPU: &str = "cpu";
    pub const MEMORY: &str = "memory";
    pub const EPHEMERAL_STORAGE: &str = "ephemeral-storage";
    pub const PODS: &str = "pods";
    /// Not a resource of a node: NodePools limit and report it beside those.
    pub const NODES: &str = "nodes";
    pub const HUGEPAGES_PREFIX: &str = "hugepages-";

    /// Millicores for CPU and whole units for all else, as in kube-scheduler.
    pub fn amount(name: &str, quantity: Quantity) -> i64 {
        if name == CPU { quantity.millis() } else { quantity.units() }
    }

    /// The inverse of [`amount`].
    pub fn quantity(name: &str, amount: i64) -> Quantity {
        match name {
            CPU => Quantity::from_millis(amount),
            MEMORY | EPHEMERAL_STORAGE => Quantity::from_bytes(amount),
            _ if name.starts_with(HUGEPAGES_PREFIX) => Quantity::from_bytes(amount),
            _ => Quantity::from_units(amount),
        }
    }
}

/// An amount of each resource. What is not named is zero. Arithmetic saturates.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Resources {
    pub cpu_millis: i64,
    pub memory_bytes: i64,
    pub ephemeral_storage_bytes: i64,
    pub pods: i64,
    /// Sorted by name and without zeros, so that equal amounts compare equal.
    extended: Vec<(SmolStr, i64)>,
}

impl Resources {
    pub fn new(cpu_millis: i64, memory_bytes: i64, pods: i64) -> Self {
        Self { cpu_millis, memory_bytes, pods, ..Self::default() }
    }

    /// In the unit of [`resource::amount`].
    pub fn get(&self, name: &str) -> i64 {
        match name {
            resource::CPU => self.cpu_millis,
            resource::MEMORY => self.memory_bytes,
            resource::EPHEMERAL_STORAGE => self.ephemeral_storage_bytes,
            resource::PODS => self.pods,
            _ => self.extended.iter().find(|(known, _)| known == name).map_or(0, |&(_, amount)| amount),
        }
    }

    /// In the unit of [`resource::amount`].
    pub fn set(&mut self, name: &str, amount: i64) {
        match name {
            resource::CPU => self.cpu_millis = amount,
            resource::MEMORY => self.memory_bytes = amount,
            resource::EPHEMERAL_STORAGE => self.ephemeral_storage_bytes = amount,
            resource::PODS => self.pods = amount,
            _ => match (self.extended.binary_search_by(|(known, _)| known.as_str().cmp(name)), amount) {
                (Ok(index), 0) => drop(self.extended.remove(index)),
                (Ok(index), _) => self.extended[index].1 = amount,
                (Err(_), 0) => {}
                (Err(index), _) => self.extended.insert(index, (name.into(), amount)),
            },
        }
    }

    #[must_use]
    pub fn with(mut self, name: &str, amount: i64) -> Self {
        self.set(name, amount);
        self
    }

    /// Every resource that is not zero: the four built-in ones, then the others by name.
    pub fn iter(&self) -> impl Iterator<Item = (&str, i64)> {
        [
            (resource::CPU, self.cpu_millis),
            (resource::MEMORY, self.memory_bytes),
            (resource::EPHEMERAL_STORAGE, self.ephemeral_storage_bytes),
            (resource::PODS, self.pods),
        ]
        .into_iter()
        .filter(|&(_, amount)| amount != 0)
        .chain(self.extended.iter().map(|(name, amount)| (name.as_str(), *amount)))
    }

    pub fn quantities(&self) -> impl Iterator<Item = (&str, Quantity)> {
        self.iter().map(|(name, amount)| (name, resource::quantity(name, amount)))
    }

    /// The first requested resource of which `room` has too little. As in kube-scheduler, a
    /// resource that is not requested is no obstacle even where it is overcommitted.
    pub fn first_short_in(&self, room: &Self) -> Option<&str> {
        self.iter().find(|&(name, amount)| amount > room.get(name)).map(|(name, _)| name)
    }

    pub fn fits_in(&self, room: &Self) -> bool {
        self.first_short_in(room).is_none()
    }

    /// Raises each resource to at least its amount in `other`.
    pub fn raise_to(&mut self, other: &Self) {
        self.combine(other, i64::max);
    }

    /// Lowers each resource to at most its amount in `other`.
    pub fn lower_to(&mut self, other: &Self) {
        self.combine(other, i64::min);
    }

    fn combine(&mut self, other: &Self, merge: impl Fn(i64, i64) -> i64) {
        self.cpu_millis = merge(self.cpu_millis, other.cpu_millis);
        self.memory_bytes = merge(self.memory_bytes, other.memory_bytes);
        self.ephemeral_storage_bytes = merge(self.ephemeral_storage_bytes, other.ephemeral_storage_bytes);
        self.pods = merge(self.pods, other.pods);
        for (name, _) in &other.extended {
            if let Err(index) = self.extended.binary_search_by(|(known, _)| known.cmp(name)) {
                self.extended.insert(index, (name.clone(), 0));
            }
        }
        self.extended.retain_mut(|(name, amount)| {
            *amount = merge(*amount, other.get(name));
            *amount != 0
        });
    }
}

impl AddAssign<&Self> for Resources {
    fn add_assign(&mut self, other: &Self) {
        self.combine(other, i64::saturating_add);
    }
}

impl SubAssign<&Self> for Resources {
    fn sub_assign(&mut self, other: &Self) {
        self.combine(other, i64::saturating_sub);
    }
}

impl<'a> Sum<&'a Resources> for Resources {
    fn sum<I: Iterator<Item = &'a Resources>>(all: I) -> Self {
        all.fold(Self::default(), |mut total, one| {
            total += one;
            total
        })
    }
}

impl fmt::Display for Resources {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parts: Vec<_> = self.quantities().map(|(name, quantity)| format!("{name}={quantity}")).collect();
        f.pad(&parts.join(", "))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const GPU: &str = "nvidia.com/gpu";

    #[test]
    fn taking_away_what_was_added_leaves_an_equal_value() {
        let start = Resources::new(1500, 1 << 30, 1);
        let extra = Resources::new(100, 0, 1).with(GPU, 2);
        let mut total = start.clone();
        total += &extra;
        assert_eq!(total.to_string(), "cpu=1600m, memory=1Gi, pods=2, nvidia.com/gpu=2");
        total -= &extra;
        assert_eq!(total, start);
    }

    #[test]
    fn only_requested_resources_must_fit() {
        let room = Resources::new(1000, -5, 10);
        assert!(Resources::new(1000, 0, 1).fits_in(&room));
        assert_eq!(Resources::new(1000, 1, 1).first_short_in(&room), Some("memory"));
        assert_eq!(Resources::new(1, 0, 1).with(GPU, 1).first_short_in(&room), Some(GPU));
    }

    #[test]
    fn an_absent_resource_counts_as_zero_in_minimum_and_maximum() {
        let (plain, with_gpu) = (Resources::new(4, 1, 1), Resources::new(2, 8, 1).with(GPU, 1));
        let (mut low, mut high) = (with_gpu.clone(), plain.clone());
        low.lower_to(&plain);
        high.raise_to(&with_gpu);
        assert_eq!(low, Resources::new(2, 1, 1));
        assert_eq!(high, Resources::new(4, 8, 1).with(GPU, 1));
    }
}
