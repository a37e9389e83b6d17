//! Which pods the topology rules are about. Each distinct selection is numbered and indexed by a
//! label that it needs, so that a pod is tested only against the few that could match it.

use std::collections::BTreeMap;

use kerf_model::{Labels, PodAffinityTerm, PodShape, Selector, SmolStr};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Selection<'a> {
    /// The pods of one namespace that a spread counts.
    Spread(&'a SmolStr, &'a Selector),
    /// The pods that match every term. kube-scheduler reads required affinity this way.
    Terms(&'a [PodAffinityTerm]),
}

impl<'a> Selection<'a> {
    pub fn of_term(term: &'a PodAffinityTerm) -> Self {
        Self::Terms(std::slice::from_ref(term))
    }

    fn selector(self) -> Option<&'a Selector> {
        match self {
            Self::Spread(_, selector) => Some(selector),
            Self::Terms(terms) => terms.first().map(|term| &term.selector),
        }
    }

    fn selects(self, pod: &PodShape, namespace_labels: &Labels) -> bool {
        match self {
            // kube-scheduler counts no pod for a spread whose selector is empty.
            Self::Spread(_, Selector::Matching(requirements)) if requirements.is_empty() => false,
            Self::Spread(namespace, selector) => *namespace == pod.namespace && selector.matches(&pod.labels),
            Self::Terms(terms) => terms.iter().all(|term| term.selects(pod, namespace_labels)),
        }
    }
}

pub struct Selections<'a> {
    namespaces: &'a BTreeMap<SmolStr, Labels>,
    ids: BTreeMap<Selection<'a>, usize>,
    all: Vec<Selection<'a>>,
    by_label: BTreeMap<(&'a str, &'a str), Vec<usize>>,
    unindexed: Vec<usize>,
}

impl<'a> Selections<'a> {
    pub fn new(namespaces: &'a BTreeMap<SmolStr, Labels>) -> Self {
        Self { namespaces, ids: BTreeMap::new(), all: vec![], by_label: BTreeMap::new(), unindexed: vec![] }
    }

    pub fn len(&self) -> usize {
        self.all.len()
    }

    pub fn add_those_of(&mut self, shape: &'a PodShape) {
        for spread in &shape.spreads {
            self.id(Selection::Spread(&shape.namespace, &spread.selector));
        }
        if !shape.affinity.is_empty() {
            self.id(Selection::Terms(&shape.affinity));
        }
        let preferred = shape.preferred_affinity.iter().chain(&shape.preferred_anti_affinity);
        for term in shape.anti_affinity.iter().chain(preferred.map(|weighted| &weighted.term)) {
            self.id(Selection::of_term(term));
        }
    }

    pub fn id(&mut self, selection: Selection<'a>) -> usize {
        *self.ids.entry(selection).or_insert_with(|| {
            let id = self.all.len();
            self.all.push(selection);
            if let Some(Selector::Matching(requirements)) = selection.selector() {
                let needed = requirements.iter().filter(|(_, one)| !one.admits(None));
                let listed = needed.filter_map(|(key, one)| Some((key, one.listed()?)));
                let sharers = |key: &SmolStr, value: &SmolStr| {
                    self.by_label.get(&(key.as_str(), value.as_str())).map_or(0, Vec::len)
                };
                match listed.min_by_key(|(key, values)| values.iter().map(|v| sharers(key, v)).sum::<usize>())
                {
                    Some((key, values)) => {
                        values
                            .iter()
                            .for_each(|value| self.by_label.entry((key, value)).or_default().push(id));
                    }
                    None => self.unindexed.push(id),
                }
            }
            id
        })
    }

    /// The selections that hold `pod`, in order.
    pub fn holding(&self, pod: &'a PodShape) -> Vec<usize> {
        if self.all.is_empty() {
            return Vec::new();
        }
        let namespace_labels = namespace_labels(self.namespaces, pod);
        let indexed =
            pod.labels.iter().filter_map(|(key, value)| self.by_label.get(&(key.as_str(), value.as_str())));
        let mut ids: Vec<usize> = indexed.flatten().chain(&self.unindexed).copied().collect();
        ids.retain(|&id| self.all[id].selects(pod, namespace_labels));
        ids.sort_unstable();
        ids
    }
}

/// The labels of a pod's namespace. One that is not known has none.
pub fn namespace_labels<'n>(namespaces: &'n BTreeMap<SmolStr, Labels>, pod: &PodShape) -> &'n Labels {
    static NONE: Labels = Labels::new();
    namespaces.get(&pod.namespace).unwrap_or(&NONE)
}
