//! Pending pods, by priority and then age. Equal applicants wait as one class, so that a thousand
//! replicas that fit nowhere cost one attempt.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use super::{Applicant, PodId};

/// Why a class fits nowhere, which decides what can give it a new chance.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Obstacle {
    /// Every node refuses it on its own account.
    Nodes,
    /// A node would take it but for where other pods are.
    Topology,
}

#[derive(Default)]
struct Class {
    priority: i32,
    pods: BTreeSet<PodId>,
    untried: BTreeSet<PodId>,
    parked: Option<Obstacle>,
}

#[derive(Default)]
pub(super) struct Queue {
    applicants: BTreeMap<PodId, Applicant>,
    classes: BTreeMap<Applicant, Class>,
    /// The oldest pod of each class that is not parked.
    heads: BTreeSet<(Reverse<i32>, PodId)>,
}

impl Class {
    fn head(&self) -> Option<(Reverse<i32>, PodId)> {
        self.pods.first().filter(|_| self.parked.is_none()).map(|&pod| (Reverse(self.priority), pod))
    }
}

impl Queue {
    pub fn insert(&mut self, pod: PodId, priority: i32, applicant: Applicant) {
        self.remove(pod);
        self.change(&applicant, |class| {
            class.priority = priority;
            class.pods.insert(pod);
            class.untried.insert(pod);
            class.parked = None;
        });
        self.applicants.insert(pod, applicant);
    }

    pub fn remove(&mut self, pod: PodId) {
        if let Some(applicant) = self.applicants.remove(&pod) {
            self.change(&applicant, |class| {
                class.pods.remove(&pod);
                class.untried.remove(&pod);
            });
        }
    }

    pub fn is_idle(&self) -> bool {
        self.heads.is_empty()
    }

    pub fn first(&self) -> Option<(PodId, Applicant)> {
        let &(_, pod) = self.heads.first()?;
        Some((pod, self.applicants[&pod].clone()))
    }

    /// Returns the pods that had not failed before.
    pub fn park(&mut self, applicant: &Applicant, obstacle: Obstacle) -> Vec<PodId> {
        self.change(applicant, |class| {
            class.parked = Some(obstacle);
            std::mem::take(&mut class.untried).into_iter().collect()
        })
    }

    pub fn wake(&mut self, mut has_chance: impl FnMut(&Applicant, Obstacle) -> bool) {
        for (applicant, class) in &mut self.classes {
            if class.parked.take_if(|obstacle| has_chance(applicant, *obstacle)).is_some() {
                self.heads.extend(class.head());
            }
        }
    }

    fn change<T>(&mut self, applicant: &Applicant, change: impl FnOnce(&mut Class) -> T) -> T {
        let class = self.classes.entry(applicant.clone()).or_default();
        if let Some(head) = class.head() {
            self.heads.remove(&head);
        }
        let result = change(class);
        self.heads.extend(class.head());
        if class.pods.is_empty() {
            self.classes.remove(applicant);
        }
        result
    }
}
