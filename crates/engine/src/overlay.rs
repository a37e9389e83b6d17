//! NodeOverlays as they bear on instance types. Plans and launches both go by this, and so agree.

use std::collections::BTreeSet;
use std::sync::Arc;

use kerf_api::{Errors, FieldError, NodeOverlay};
use kerf_model::{
    InstanceType, InstanceTypes, Labels, Price, Requirement, Requirements, SmolStr, label, resource,
};

/// Dearer than any machine by far, and low enough that no fleet's sum of prices overflows.
const HIGHEST_DOLLARS_PER_HOUR: f64 = 100_000.0;

/// A valid NodeOverlay.
#[derive(Clone, Debug, PartialEq)]
pub struct Overlay {
    pub name: SmolStr,
    pub weight: i32,
    requirements: Requirements,
    price: Option<PriceChange>,
    /// A zero takes the resource away.
    capacity: Vec<(SmolStr, i64)>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum PriceChange {
    Set(f64),
    Add(f64),
    AddPercent(f64),
}

impl PriceChange {
    fn apply(self, price: Price) -> Price {
        let dollars = match self {
            Self::Set(dollars) => dollars,
            Self::Add(dollars) => price.dollars_per_hour() + dollars,
            Self::AddPercent(percent) => price.dollars_per_hour() * (1.0 + percent / 100.0),
        };
        Price::from_dollars_per_hour(dollars.clamp(0.0, HIGHEST_DOLLARS_PER_HOUR))
    }
}

/// One thing about an instance type that an overlay sets.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Setting<'a> {
    /// Of the offering with this index.
    Price(usize),
    Resource(&'a str, i64),
}

impl Setting<'_> {
    /// What is set, without the value.
    pub fn subject(self) -> Self {
        match self {
            Self::Resource(name, _) => Self::Resource(name, 0),
            price => price,
        }
    }
}

impl Overlay {
    pub fn read(overlay: &NodeOverlay) -> Result<Self, Errors> {
        let (requirements, spec) = (overlay.validate()?, &overlay.spec);
        let number = |field: &str, text: &str| {
            let finite = text.parse().ok().filter(|number: &f64| number.is_finite());
            finite.ok_or_else(|| FieldError::new(field, format_args!("{text:?} is not a number")))
        };
        let price = match (&spec.price, &spec.price_adjustment) {
            (Some(price), _) => Some(PriceChange::Set(number("spec.price", price)?)),
            (None, Some(change)) => Some(match change.strip_suffix('%') {
                Some(percent) => PriceChange::AddPercent(number("spec.priceAdjustment", percent)?),
                None => PriceChange::Add(number("spec.priceAdjustment", change)?),
            }),
            (None, None) => None,
        };
        let capacity = (spec.capacity.iter().flatten())
            .filter_map(|(name, amount)| Some((name.into(), resource::amount(name, amount.parse().ok()?))))
            .collect();
        Ok(Self {
            name: overlay.name().into(),
            weight: spec.weight.unwrap_or(0),
            requirements,
            price,
            capacity,
        })
    }

    /// The types and their price, if all that it does to select is to name types. Only such an overlay
    /// vouches for a type that the cloud has no price for.
    fn listed_price(&self) -> Option<(impl Iterator<Item = &SmolStr>, Price)> {
        let names = self.requirements.get(label::INSTANCE_TYPE)?.listed()?;
        let price = self.price.filter(|change| matches!(change, PriceChange::Set(_)))?.apply(Price::ZERO);
        (self.requirements.iter().count() == 1).then(|| (names.iter(), price))
    }

    /// All that it sets for a pool with these labels, each with the index of its instance type. One
    /// selected offering is enough for the whole type to get the resources.
    pub(crate) fn settings(&self, pool: &Labels, types: &InstanceTypes) -> Vec<(usize, Setting<'_>)> {
        // Price lists come as hundreds of overlays that each name a type.
        let indexes: Vec<_> = match self.requirements.get(label::INSTANCE_TYPE).and_then(Requirement::listed)
        {
            Some(names) => (names.iter())
                .filter_map(|name| types.types.binary_search_by(|known| known.name.cmp(name)).ok())
                .collect(),
            None => (0..types.types.len()).collect(),
        };
        let mut settings = Vec::new();
        for index in indexes {
            let InstanceType { labels, offerings, .. } = &types.types[index];
            let is_selected = |&offering: &usize| {
                self.requirements.iter().all(|(key, requirement)| {
                    let value =
                        [&*offerings[offering].labels, labels, pool].into_iter().find_map(|it| it.get(key));
                    match (value, types.choices.iter().find(|(choice, _)| choice == key)) {
                        (None, Some((_, values))) => {
                            values.iter().any(|value| requirement.admits(Some(value)))
                        }
                        _ => requirement.admits(value.map(SmolStr::as_str)),
                    }
                })
            };
            let mut selected = (0..offerings.len()).filter(is_selected).peekable();
            if selected.peek().is_some() {
                let resources = self.capacity.iter().map(|(name, amount)| Setting::Resource(name, *amount));
                let prices = selected.take_while(|_| self.price.is_some()).map(Setting::Price);
                settings.extend(resources.chain(prices).map(|setting| (index, setting)));
            }
        }
        settings
    }
}

/// The overlays in force, as seen from one pool.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct PoolOverlays {
    /// In order of precedence.
    pub overlays: Arc<[Overlay]>,
    /// The labels of the pool's template, and its name under `karpenter.sh/nodepool`.
    pub labels: Labels,
}

/// Instance types with overlays applied.
#[derive(Clone, Debug)]
pub struct Overlaid {
    /// The very allocation that was given, if no overlay selects anything.
    pub types: Arc<InstanceTypes>,
    /// The types of which some price was set,
    pub repriced: BTreeSet<SmolStr>,
    /// and those of which some resource was.
    pub resized: BTreeSet<SmolStr>,
}

impl PoolOverlays {
    /// The first overlay to set a price or a resource decides it: adjustments do not add up.
    pub fn apply(&self, types: &Arc<InstanceTypes>) -> Overlaid {
        let mut overlaid =
            Overlaid { types: types.clone(), repriced: BTreeSet::new(), resized: BTreeSet::new() };
        for (names, price) in self.overlays.iter().filter_map(Overlay::listed_price) {
            for name in names.filter(|name| types.unpriced.contains_key(*name)) {
                fill_in_price(Arc::make_mut(&mut overlaid.types), name, price);
            }
        }
        let mut decided = BTreeSet::new();
        for overlay in self.overlays.iter() {
            for (index, setting) in overlay.settings(&self.labels, types) {
                if !decided.insert((index, setting.subject())) {
                    continue;
                }
                let instance_type = &mut Arc::make_mut(&mut overlaid.types).types[index];
                match (setting, overlay.price) {
                    (Setting::Price(offering), Some(change)) => {
                        let price = &mut instance_type.offerings[offering].price;
                        *price = change.apply(*price);
                        overlaid.repriced.insert(instance_type.name.clone());
                    }
                    (Setting::Price(_), None) => {}
                    (Setting::Resource(name, amount), _) => {
                        set_resource(instance_type, name, amount);
                        overlaid.resized.insert(instance_type.name.clone());
                    }
                }
            }
        }
        overlaid
    }
}

fn fill_in_price(types: &mut InstanceTypes, name: &SmolStr, price: Price) {
    let Ok(found) = types.types.binary_search_by(|known| known.name.cmp(name)) else { return };
    for index in types.unpriced.remove(name).unwrap_or_default() {
        let offering = &mut types.types[found].offerings[index];
        (offering.price, offering.available) = (price, true);
    }
}

fn set_resource(InstanceType { capacity, allocatable, .. }: &mut InstanceType, name: &str, amount: i64) {
    // The kubelet takes hugepages out of the memory that it offers to pods.
    if name.starts_with(resource::HUGEPAGES_PREFIX) {
        let added = amount.saturating_sub(allocatable.get(name));
        allocatable.memory_bytes = allocatable.memory_bytes.saturating_sub(added).max(0);
    }
    capacity.set(name, amount);
    allocatable.set(name, amount);
}
