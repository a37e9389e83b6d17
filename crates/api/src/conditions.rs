//! Status conditions, kept the way Karpenter keeps them.

use std::fmt;

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::names::condition::READY;
use crate::schema::{DateTime, patterns};
use crate::whole_seconds;

/// The schema's limit. A longer message would have the whole status refused.
const MAX_MESSAGE_BYTES: usize = 32768;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum ConditionStatus {
    True,
    False,
    Unknown,
}

impl ConditionStatus {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::True => "True",
            Self::False => "False",
            Self::Unknown => "Unknown",
        }
    }
}

impl From<bool> for ConditionStatus {
    fn from(holds: bool) -> Self {
        if holds { Self::True } else { Self::False }
    }
}

impl fmt::Display for ConditionStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

/// One observation about the object.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Condition {
    /// What was observed, such as `Ready`.
    #[serde(rename = "type")]
    #[schemars(length(max = 316), pattern(patterns::CONDITION_TYPE))]
    pub type_: String,
    /// Whether it holds.
    pub status: ConditionStatus,
    /// Why, as one CamelCase word for programs.
    #[serde(default)]
    #[schemars(!default, length(min = 1, max = 1024), pattern(patterns::CONDITION_REASON))]
    pub reason: String,
    /// Why, for people. May be empty.
    #[serde(default)]
    #[schemars(!default, length(max = MAX_MESSAGE_BYTES))]
    pub message: String,
    /// The `metadata.generation` that the observation was made on.
    #[serde(default, skip_serializing_if = "is_zero")]
    #[schemars(range(min = 0))]
    pub observed_generation: i64,
    /// When `status` last changed.
    #[schemars(with = "DateTime")]
    pub last_transition_time: Timestamp,
}

fn is_zero(generation: &i64) -> bool {
    *generation == 0
}

/// The conditions of one object, at most one of each type.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct Conditions(Vec<Condition>);

impl Conditions {
    pub fn get(&self, type_: &str) -> Option<&Condition> {
        self.0.iter().find(|condition| condition.type_ == type_)
    }

    /// An absent condition is `Unknown`.
    pub fn status(&self, type_: &str) -> ConditionStatus {
        self.get(type_).map_or(ConditionStatus::Unknown, |condition| condition.status)
    }

    pub fn is_true(&self, type_: &str) -> bool {
        self.status(type_) == ConditionStatus::True
    }

    pub fn is_false(&self, type_: &str) -> bool {
        self.status(type_) == ConditionStatus::False
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn iter(&self) -> std::slice::Iter<'_, Condition> {
        self.0.iter()
    }

    /// Records an observation, and says whether anything changed.
    ///
    /// The transition time moves only with the status, and is cut to whole seconds as Kubernetes
    /// stores it. An empty reason stands for the type's name.
    pub fn set(
        &mut self,
        type_: &str,
        status: ConditionStatus,
        reason: &str,
        message: &str,
        generation: i64,
        now: Timestamp,
    ) -> bool {
        let mut condition = Condition {
            type_: type_.to_owned(),
            status,
            reason: if reason.is_empty() { type_ } else { reason }.to_owned(),
            message: message[..message.floor_char_boundary(MAX_MESSAGE_BYTES)].to_owned(),
            observed_generation: generation,
            last_transition_time: whole_seconds(now),
        };
        let Some(old) = self.0.iter_mut().find(|old| old.type_ == type_) else {
            self.0.push(condition);
            return true;
        };
        if old.status == status {
            condition.last_transition_time = old.last_transition_time;
        }
        let changed = *old != condition;
        *old = condition;
        changed
    }

    pub fn set_true(&mut self, type_: &str, generation: i64, now: Timestamp) -> bool {
        self.set(type_, ConditionStatus::True, type_, "", generation, now)
    }

    /// Says whether the condition was there.
    pub fn remove(&mut self, type_: &str) -> bool {
        let before = self.0.len();
        self.0.retain(|condition| condition.type_ != type_);
        self.0.len() != before
    }

    /// Sets `Ready` from its prerequisites, and says whether anything changed.
    ///
    /// A missing prerequisite is added as `Unknown` since `created`, the object's creation. One
    /// that was observed on another generation counts as `Unknown`, whatever it says.
    pub fn derive_ready(
        &mut self,
        prerequisites: &[&str],
        generation: i64,
        created: Timestamp,
        now: Timestamp,
    ) -> bool {
        use ConditionStatus::{False, True, Unknown};

        let mut changed = false;
        for type_ in prerequisites {
            if self.get(type_).is_none() {
                let message = "object is awaiting reconciliation";
                changed |= self.set(type_, Unknown, "AwaitingReconciliation", message, generation, created);
            }
        }
        let is_current = |condition: &Condition| condition.observed_generation == generation;
        let unmet: Vec<_> = prerequisites
            .iter()
            .filter_map(|type_| self.get(type_))
            .filter(|condition| condition.status != True || !is_current(condition))
            .collect();
        let (status, reason) = if unmet.is_empty() {
            (True, READY)
        } else if unmet.iter().any(|condition| condition.status == False && is_current(condition)) {
            (False, "UnhealthyDependents")
        } else {
            (Unknown, "ReconcilingDependents")
        };
        let message: Vec<_> = unmet.iter().map(|unmet| format!("{}={}", unmet.type_, unmet.status)).collect();
        self.set(READY, status, reason, &message.join(", "), generation, now) | changed
    }
}

impl<'a> IntoIterator for &'a Conditions {
    type Item = &'a Condition;
    type IntoIter = std::slice::Iter<'a, Condition>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter()
    }
}

#[cfg(test)]
mod tests {
    use super::ConditionStatus::{False, True, Unknown};
    use super::*;

    fn at(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    #[test]
    fn the_transition_time_moves_only_with_the_status() {
        let mut conditions = Conditions::default();
        assert!(conditions.set("A", False, "One", "", 1, at(10)));
        assert!(!conditions.set("A", False, "One", "", 1, at(20)));
        assert!(conditions.set("A", False, "Two", "", 2, at(30)));
        assert_eq!(conditions.get("A").unwrap().last_transition_time, at(10));
        assert!(conditions.set_true("A", 2, Timestamp::from_millisecond(40_900).unwrap()));
        assert_eq!(conditions.get("A").unwrap().last_transition_time, at(40));
        assert!(conditions.remove("A"));
        assert!(!conditions.remove("A"));
    }

    #[test]
    fn ready_follows_the_prerequisites_of_the_current_generation() {
        fn ready(conditions: &mut Conditions, generation: i64) -> (ConditionStatus, &str, &str) {
            conditions.derive_ready(&["A", "B"], generation, at(0), at(50));
            let ready = conditions.get(READY).unwrap();
            (ready.status, &ready.reason, &ready.message)
        }
        let mut conditions = Conditions::default();
        assert_eq!(ready(&mut conditions, 1), (Unknown, "ReconcilingDependents", "A=Unknown, B=Unknown"));
        assert_eq!(conditions.get("A").unwrap().last_transition_time, at(0));

        conditions.set_true("A", 1, at(1));
        conditions.set("B", False, "Broken", "", 1, at(1));
        assert_eq!(ready(&mut conditions, 1), (False, "UnhealthyDependents", "B=False"));
        assert_eq!(ready(&mut conditions, 2), (Unknown, "ReconcilingDependents", "A=True, B=False"));

        conditions.set_true("A", 2, at(2));
        conditions.set_true("B", 2, at(2));
        assert_eq!(ready(&mut conditions, 2), (True, "Ready", ""));
        assert!(!conditions.derive_ready(&["A", "B"], 2, at(0), at(99)));
    }

    #[test]
    fn a_long_message_is_cut_between_characters() {
        let mut conditions = Conditions::default();
        conditions.set("A", False, "Long", &"€".repeat(20_000), 1, at(0));
        assert_eq!(conditions.get("A").unwrap().message.len(), 32766);
    }
}
