//! What was probably meant by a label or a resource that nothing has.
//!
//! A word that any pool, instance type or node knows is never taken for a slip: whoever asks for `arm64`
//! where only `amd64` is allowed meant it.

use std::cell::{OnceCell, RefCell};
use std::collections::{BTreeMap, BTreeSet};

use kerf_model::nearest;
use kerf_model::plan::{ExistingNode, Pool};
use kerf_model::{InstanceType, Labels, Requirement, SmolStr, label, letters};

pub struct Speller<'a> {
    pools: &'a [Pool],
    nodes: &'a [ExistingNode],
    keys: OnceCell<BTreeSet<&'a str>>,
    resources: OnceCell<BTreeSet<&'a str>>,
    /// By key.
    values: RefCell<BTreeMap<SmolStr, BTreeSet<&'a str>>>,
}

impl<'a> Speller<'a> {
    pub fn new(pools: &'a [Pool], nodes: &'a [ExistingNode]) -> Self {
        Self { pools, nodes, keys: OnceCell::new(), resources: OnceCell::new(), values: RefCell::default() }
    }

    /// The key that was meant, or else the value.
    pub fn label(&self, key: &str, wanted: &Requirement) -> Option<SmolStr> {
        let keys = self.keys.get_or_init(|| self.all_keys());
        if !keys.contains(key) {
            return nearest_name(key, keys).map(SmolStr::new);
        }
        let mut values = self.values.borrow_mut();
        let known = values.entry(key.into()).or_insert_with(|| self.all_values(key));
        // One number is much like another.
        let mut words = wanted.listed()?.iter().filter(|value| value.parse::<i64>().is_err());
        words.find_map(|word| nearest(word, known.iter().copied())).map(SmolStr::new)
    }

    pub fn resource(&self, name: &str) -> Option<SmolStr> {
        let known = self.resources.get_or_init(|| {
            let amounts = self.types().flat_map(|it| it.capacity.iter());
            amounts.chain(self.nodes.iter().flat_map(|node| node.room.iter())).map(|(name, _)| name).collect()
        });
        // Not by its last part, or `amd.com/gpu` would be a slip for `nvidia.com/gpu`.
        nearest(name, known.iter().copied()).map(SmolStr::new)
    }

    fn types(&self) -> impl Iterator<Item = &'a InstanceType> + use<'a> {
        self.pools.iter().flat_map(|pool| &pool.instance_types.types)
    }

    /// Those of pools and nodes.
    fn own_labels(&self) -> impl Iterator<Item = &'a Labels> + use<'a> {
        self.pools.iter().map(|pool| &pool.labels).chain(self.nodes.iter().map(|node| &node.labels))
    }

    fn all_keys(&self) -> BTreeSet<&'a str> {
        let of_pools = self.pools.iter().flat_map(|pool| {
            pool.instance_types.well_known.iter().chain(pool.requirements.iter().map(|(key, _)| key))
        });
        let keys = of_pools.chain(self.own_labels().flat_map(Labels::keys));
        keys.map(|key| label::canonical(key)).chain(label::WELL_KNOWN).chain([label::HOSTNAME]).collect()
    }

    fn all_values(&self, key: &str) -> BTreeSet<&'a str> {
        let of_types =
            self.types().flat_map(|it| it.offerings.iter().map(|o| &*o.labels).chain([&it.labels]));
        let mut values: BTreeSet<_> =
            of_types.chain(self.own_labels()).filter_map(|it| it.get(key)).collect();
        for Pool { instance_types, requirements, .. } in self.pools {
            let choices = instance_types.choices.iter().filter(|(free, _)| free == key);
            values.extend(choices.flat_map(|(_, choices)| choices));
            // What a pool requires of the cloud's own keys may itself be the slip.
            let own = requirements.get(key).filter(|_| !instance_types.is_well_known(key));
            values.extend(own.and_then(Requirement::listed).into_iter().flatten());
        }
        values.into_iter().map(SmolStr::as_str).collect()
    }
}

/// [`nearest`] for a key, whose prefix may be the wrong one, or missing.
fn nearest_name<'a>(key: &str, known: &BTreeSet<&'a str>) -> Option<&'a str> {
    let last = |key: &str| letters(key.rsplit('/').next().unwrap_or(key));
    nearest(key, known.iter().copied()).or_else(|| {
        let namesakes: Vec<_> = known.iter().filter(|other| last(other) == last(key)).collect();
        if let [only] = namesakes[..] { Some(*only) } else { None }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_is_found_under_another_prefix() {
        let known = BTreeSet::from([label::ZONE, label::CAPACITY_TYPE, "a.io/tier", "b.io/tier"]);
        for (key, meant) in [
            ("topology.kubernetes.io/zoen", Some(label::ZONE)),
            ("zone", Some(label::ZONE)),
            (label::EKS_CAPACITY_TYPE, Some(label::CAPACITY_TYPE)),
            ("tier", None),
            ("team", None),
        ] {
            assert_eq!(nearest_name(key, &known), meant, "{key}");
        }
    }
}
