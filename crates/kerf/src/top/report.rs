//! The chosen nodes in order, with their totals. This is `kerf top -o json`.

use std::collections::BTreeSet;

use jiff::Timestamp;
use kerf_engine::explanation::{Fate, Machine, Outlook, PendingPod, amounts, dollars, dollars_if_known};
use kerf_model::{Price, Resources, nearest};
use kerf_sim::Premises;
use serde::Serialize;

use super::Choices;
use super::feed::{Census, Verdicts};
use super::order::Order;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report<'a> {
    pub now: Timestamp,
    pub totals: Totals,
    pub nodes: Vec<NodeRow<'a>>,
    /// Those that fit nowhere first.
    pub pending_pods: Vec<PodRow<'a>>,
    pub warnings: Vec<String>,
    #[serde(flatten)]
    pub premises: &'a Premises,
    /// The time that the outlooks speak of.
    #[serde(skip)]
    pub decided: Option<Timestamp>,
    #[serde(skip)]
    pub is_descending: bool,
}

#[derive(Clone, Copy, Serialize)]
pub struct NodeRow<'a> {
    #[serde(flatten)]
    pub machine: &'a Machine,
    pub outlook: Option<&'a Outlook>,
}

#[derive(Serialize)]
pub struct PodRow<'a> {
    #[serde(flatten)]
    pub pod: &'a PendingPod,
    pub outlook: Option<&'a Outlook>,
}

/// Of the rows that are shown.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Totals {
    pub nodes: usize,
    /// They count as free.
    pub unpriced_nodes: usize,
    #[serde(serialize_with = "dollars")]
    pub price_per_hour: Price,
    pub price_per_month: f64,
    #[serde(serialize_with = "dollars")]
    pub idle_per_hour: Price,
    /// Of the consolidations that would start now. `None` until that is known.
    #[serde(serialize_with = "dollars_if_known")]
    pub saving_per_hour: Option<Price>,
    #[serde(serialize_with = "amounts")]
    pub requested: Resources,
    #[serde(serialize_with = "amounts")]
    pub allocatable: Resources,
    pub running_pods: usize,
    pub starting_pods: usize,
    pub pending_pods: usize,
    pub unschedulable_pods: usize,
}

impl<'a> Report<'a> {
    /// A row must have each word of `search` somewhere.
    pub fn new(census: &'a Census, verdicts: Option<&'a Verdicts>, choices: &Choices, search: &str) -> Self {
        let is_selected =
            |it: &&Machine| choices.selector.as_ref().is_none_or(|wanted| wanted.matches(&it.labels));
        let mut nodes: Vec<_> = (census.machines.iter().filter(is_selected))
            .map(|machine| NodeRow { machine, outlook: census.outlook(&machine.name, verdicts) })
            .filter(|row| is_found(search, || row.words(choices)))
            .collect();
        let is_descending = choices.sort_by.sort(&mut nodes);

        let mut pending_pods: Vec<_> = (census.pending.iter())
            .map(|pod| PodRow { pod, outlook: verdicts.and_then(|it| it.pods.get(&pod.name)) })
            .filter(|row| {
                is_found(search, || format!("{} {}", row.pod.name, row.outlook.map_or("", |it| &it.message)))
            })
            .collect();
        pending_pods.sort_by_key(|row| !row.fits_nowhere());

        let foreseen = verdicts.iter().flat_map(|it| it.inspection.warnings());
        Self {
            now: census.now,
            totals: Totals::of(&nodes, &pending_pods, verdicts.is_some()),
            nodes,
            pending_pods,
            warnings: census
                .warnings
                .iter()
                .chain(foreseen)
                .cloned()
                .chain(strays(census, choices))
                .collect(),
            premises: &census.premises,
            decided: verdicts.map(|it| it.inspection.moment().now()),
            is_descending,
        }
    }
}

fn is_found(search: &str, words: impl FnOnce() -> String) -> bool {
    search.is_empty() || {
        let words = words().to_lowercase();
        search.to_lowercase().split_whitespace().all(|word| words.contains(word))
    }
}

impl NodeRow<'_> {
    /// What a search looks through.
    fn words(&self, choices: &Choices) -> String {
        let it = self.machine;
        let facts = [&it.node_claim, &it.node_pool, &it.instance_type, &it.zone, &it.capacity_type];
        let labels = choices.label_columns.iter().filter_map(|key| it.labels.get(&**key));
        let facts: Vec<&str> = facts.into_iter().flatten().chain(labels).map(|fact| &**fact).collect();
        format!(
            "{} {:?} {} {}",
            it.name,
            it.state,
            facts.join(" "),
            self.outlook.map_or("", |it| &it.summary)
        )
    }
}

impl PodRow<'_> {
    fn fits_nowhere(&self) -> bool {
        self.outlook.is_some_and(|it| it.fate == Fate::Unschedulable)
    }
}

impl Totals {
    fn of(nodes: &[NodeRow], pending: &[PodRow], is_decided: bool) -> Self {
        let mut totals = Self { nodes: nodes.len(), pending_pods: pending.len(), ..Self::default() };
        for NodeRow { machine, .. } in nodes {
            totals.unpriced_nodes += usize::from(machine.price_per_hour.is_none());
            totals.price_per_hour += machine.price_per_hour.unwrap_or_default();
            totals.idle_per_hour += machine.idle_per_hour.unwrap_or_default();
            totals.requested += &machine.requested;
            totals.allocatable += &machine.allocatable;
            totals.running_pods += machine.pods - machine.starting_pods;
            totals.starting_pods += machine.starting_pods;
        }
        let savings = nodes.iter().filter_map(|row| row.outlook?.saving_per_hour);
        Self {
            price_per_month: (totals.price_per_hour.dollars_per_month() * 100.0).round() / 100.0,
            // What a replacement for drift costs more is no part of an offer.
            saving_per_hour: is_decided.then(|| savings.filter(|&it| it > Price::ZERO).sum()),
            unschedulable_pods: pending.iter().filter(|row| row.fits_nowhere()).count(),
            ..totals
        }
    }
}

/// A warning for each name in the flags that no node has. It is no error, for such a node may yet come.
fn strays(census: &Census, choices: &Choices) -> Vec<String> {
    let machines = &census.machines;
    let resources = || machines.iter().flat_map(|it| it.allocatable.iter().map(|(name, _)| name));
    let labels = || machines.iter().flat_map(|it| it.labels.keys().map(|key| &**key));
    let stray = |flag: &str, name: &str, known: &mut dyn Iterator<Item = &str>| {
        let mut others = BTreeSet::new();
        for other in known {
            (other != name).then(|| others.insert(other))?;
        }
        let hint = nearest(name, others).map(|meant| format!(" (did you mean {meant}?)")).unwrap_or_default();
        (!machines.is_empty()).then(|| format!("{flag}: no node has {name}{hint}"))
    };
    let required =
        choices.selector.iter().flat_map(|it| it.iter()).filter(|(_, wanted)| !wanted.admits(None));
    let mut warnings = Vec::new();
    warnings.extend(choices.resources.iter().filter_map(|name| stray("--resources", name, &mut resources())));
    warnings
        .extend(choices.label_columns.iter().filter_map(|key| stray("--label-columns", key, &mut labels())));
    warnings.extend(required.filter_map(|(key, _)| stray("--selector", key, &mut labels())));
    let mut sortable = Order::own_keys().chain(resources()).chain(labels());
    warnings.extend(choices.sort_by.foreign_key().and_then(|key| stray("--sort-by", key, &mut sortable)));
    warnings
}
