use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use smol_str::SmolStr;

use crate::{Labels, Price, Resources, label};

/// Ordered as a launch prefers them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum CapacityType {
    Reserved,
    Spot,
    OnDemand,
}

impl CapacityType {
    pub const ALL: [Self; 3] = [Self::Reserved, Self::Spot, Self::OnDemand];

    /// The value of the label `karpenter.sh/capacity-type`.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Reserved => "reserved",
            Self::Spot => "spot",
            Self::OnDemand => "on-demand",
        }
    }
}

impl FromStr for CapacityType {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let known = Self::ALL.into_iter().find(|capacity_type| capacity_type.as_str() == text);
        known.ok_or_else(|| format!("{text:?} is not a capacity type: use on-demand, spot or reserved"))
    }
}

impl fmt::Display for CapacityType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

/// One way to buy an instance type.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Offering {
    pub zone: SmolStr,
    pub capacity_type: CapacityType,
    pub price: Price,
    /// What a choice adds to the price, because the cloud has lately taken such instances back or run
    /// out of them. Nobody pays it, so it is in no figure that users see.
    pub risk_percent: u8,
    /// False while it is sold out, has no known price or does not suit the node class.
    pub available: bool,
    /// The labels that a node gets from the offering: zone, capacity type and the cloud's own.
    /// Offerings of different types share them.
    pub labels: Arc<Labels>,
    pub reservation: Option<Reservation>,
}

impl Offering {
    /// The price by which it is chosen over others.
    pub fn price_with_risk(&self) -> Price {
        self.price
            + Price::from_nanos_per_hour(self.price.nanos_per_hour() / 100 * i64::from(self.risk_percent))
    }

    /// Whether it is too risky to move a running pod to. One interruption makes it so for an hour.
    pub fn is_restless(&self) -> bool {
        self.risk_percent >= 15
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reservation {
    pub id: SmolStr,
    /// How many more instances it can hold.
    pub room: u32,
}

/// An instance type as one node class would launch it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct InstanceType {
    pub name: SmolStr,
    /// The labels that every node of the type gets, wherever it is bought.
    pub labels: Labels,
    pub capacity: Resources,
    /// Before DaemonSets.
    pub allocatable: Resources,
    pub offerings: Vec<Offering>,
}

impl InstanceType {
    /// Whether it is metal or accelerated. Such types are scarce, and metal is slow to boot, so one is
    /// launched only when nothing else will do. A plan and its launch must agree on which they are.
    pub fn is_exotic(&self) -> bool {
        const ACCELERATORS: [&str; 4] =
            ["nvidia.com/gpu", "amd.com/gpu", "aws.amazon.com/neuron", "habana.ai/gaudi"];
        self.name.contains("metal") || ACCELERATORS.iter().any(|name| self.capacity.get(name) > 0)
    }
}

/// All that one node class can launch.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct InstanceTypes {
    /// Sorted by name.
    pub types: Vec<InstanceType>,
    /// The cloud's own label keys. Types, offerings and `choices` decide these, so a node lacks
    /// one that they do not give; a NodePool cannot make up a value.
    pub well_known: BTreeSet<SmolStr>,
    /// Labels that are free to choose at launch for any type, such as tenancy. A launch takes the
    /// first value that its claim allows.
    pub choices: Vec<(SmolStr, Vec<SmolStr>)>,
    /// What each node costs besides its instance: its volumes.
    pub overhead_price: Price,
    /// By type: the indexes of the offerings that are unavailable only for want of a price.
    pub unpriced: BTreeMap<SmolStr, Vec<usize>>,
}

impl InstanceTypes {
    pub fn get(&self, name: &str) -> Option<&InstanceType> {
        let index = self.types.binary_search_by(|known| known.name.as_str().cmp(name)).ok()?;
        Some(&self.types[index])
    }

    pub fn is_well_known(&self, key: &str) -> bool {
        label::WELL_KNOWN.contains(&key) || self.well_known.contains(key)
    }

    /// The price of a node with these labels, whether or not its offering is still available.
    pub fn price_of(&self, node: &Labels) -> Option<Price> {
        let (zone, capacity_type) = (node.get(label::ZONE)?, node.get(label::CAPACITY_TYPE)?);
        let offerings = &self.get(node.get(label::INSTANCE_TYPE)?)?.offerings;
        let offering =
            offerings.iter().find(|o| o.zone == *zone && o.capacity_type.as_str() == capacity_type)?;
        Some(offering.price)
    }
}
