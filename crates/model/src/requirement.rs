use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::str::FromStr;

use smol_str::SmolStr;

use crate::Labels;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Operator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
    Gt,
    Lt,
    Gte,
    Lte,
}

impl Operator {
    const ALL: [Self; 8] =
        [Self::In, Self::NotIn, Self::Exists, Self::DoesNotExist, Self::Gt, Self::Lt, Self::Gte, Self::Lte];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::In => "In",
            Self::NotIn => "NotIn",
            Self::Exists => "Exists",
            Self::DoesNotExist => "DoesNotExist",
            Self::Gt => "Gt",
            Self::Lt => "Lt",
            Self::Gte => "Gte",
            Self::Lte => "Lte",
        }
    }
}

impl FromStr for Operator {
    type Err = RequirementError;

    fn from_str(text: &str) -> Result<Self, RequirementError> {
        let known = Self::ALL.into_iter().find(|operator| operator.as_str() == text);
        known.ok_or_else(|| RequirementError::UnknownOperator(text.to_owned()))
    }
}

impl fmt::Display for Operator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum RequirementError {
    #[error("{0:?} is not an operator: use In, NotIn, Exists, DoesNotExist, Gt, Lt, Gte or Lte")]
    UnknownOperator(String),
    #[error("{0} takes exactly one integer")]
    NotOneInteger(Operator),
}

/// What one label of a node may be: a set of values, and perhaps absent.
///
/// Absence is tracked apart from the values, so a contradiction stays a contradiction instead of
/// turning into `DoesNotExist`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Requirement {
    values: Values,
    may_be_absent: bool,
    /// How many different values a claim's instance types must span.
    pub min_values: Option<usize>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Values {
    Only(BTreeSet<SmolStr>),
    /// With a bound, only integers qualify. Bounds are inclusive.
    AllBut {
        excluded: BTreeSet<SmolStr>,
        min: Option<i64>,
        max: Option<i64>,
    },
}

impl Values {
    fn contains(&self, value: &str) -> bool {
        match self {
            Self::Only(values) => values.contains(value),
            Self::AllBut { excluded, min: None, max: None } => !excluded.contains(value),
            Self::AllBut { excluded, min, max } => {
                let range = min.unwrap_or(i64::MIN)..=max.unwrap_or(i64::MAX);
                !excluded.contains(value) && value.parse().is_ok_and(|number: i64| range.contains(&number))
            }
        }
    }
}

impl Requirement {
    pub fn new<V: Into<SmolStr>>(
        operator: Operator,
        values: impl IntoIterator<Item = V>,
    ) -> Result<Self, RequirementError> {
        let values: BTreeSet<SmolStr> = values.into_iter().map(Into::into).collect();
        let bound = || match values.first().map(|value| value.parse::<i64>()) {
            Some(Ok(number)) if values.len() == 1 => Ok(number),
            _ => Err(RequirementError::NotOneInteger(operator)),
        };
        let range = |min, max| Values::AllBut { excluded: BTreeSet::new(), min, max };
        let nothing = || Values::Only(BTreeSet::new());
        let values = match operator {
            Operator::In => Values::Only(values),
            Operator::NotIn => Values::AllBut { excluded: values, min: None, max: None },
            Operator::Exists => range(None, None),
            Operator::DoesNotExist => nothing(),
            Operator::Gt => bound()?.checked_add(1).map_or_else(nothing, |min| range(Some(min), None)),
            Operator::Lt => bound()?.checked_sub(1).map_or_else(nothing, |max| range(None, Some(max))),
            Operator::Gte => range(Some(bound()?), None),
            Operator::Lte => range(None, Some(bound()?)),
        };
        let may_be_absent = matches!(operator, Operator::NotIn | Operator::DoesNotExist);
        Ok(Self { values, may_be_absent, min_values: None })
    }

    pub fn one_of<V: Into<SmolStr>>(values: impl IntoIterator<Item = V>) -> Self {
        let values = Values::Only(values.into_iter().map(Into::into).collect());
        Self { values, may_be_absent: false, min_values: None }
    }

    pub fn exists() -> Self {
        let values = Values::AllBut { excluded: BTreeSet::new(), min: None, max: None };
        Self { values, may_be_absent: false, min_values: None }
    }

    /// Whether a label with this value, or an absent one, meets the requirement.
    pub fn admits(&self, value: Option<&str>) -> bool {
        value.map_or(self.may_be_absent, |value| self.values.contains(value))
    }

    /// The allowed values, if they are listed one by one.
    pub fn listed(&self) -> Option<&BTreeSet<SmolStr>> {
        match &self.values {
            Values::Only(values) => Some(values),
            Values::AllBut { .. } => None,
        }
    }

    /// The first allowed value of a list, or else the lowest allowed integer that is not negative.
    /// (A label's value cannot begin with a minus sign.)
    pub fn some_value(&self) -> Option<SmolStr> {
        match &self.values {
            Values::Only(values) => values.first().cloned(),
            Values::AllBut { excluded, min, max } => (min.unwrap_or(0).max(0)..=max.unwrap_or(i64::MAX))
                .map(|number| SmolStr::new(number.to_string()))
                .find(|value| !excluded.contains(value)),
        }
    }

    pub fn is_satisfiable(&self) -> bool {
        self.may_be_absent || self.some_value().is_some()
    }

    /// What meets both.
    #[must_use]
    pub fn intersection(&self, other: &Self) -> Self {
        let values = match (&self.values, &other.values) {
            (Values::Only(listed), rest) | (rest, Values::Only(listed)) => {
                Values::Only(listed.iter().filter(|value| rest.contains(value)).cloned().collect())
            }
            (
                Values::AllBut { excluded, min, max },
                Values::AllBut { excluded: also_excluded, min: other_min, max: other_max },
            ) => Values::AllBut {
                excluded: excluded | also_excluded,
                min: *min.max(other_min),
                max: max.iter().chain(other_max).min().copied(),
            },
        };
        Self {
            values,
            may_be_absent: self.may_be_absent && other.may_be_absent,
            min_values: self.min_values.max(other.min_values),
        }
    }

    /// Expressions that together say the same. Bounds come out as `Gte` and `Lte`.
    pub fn expressions(&self) -> Vec<(Operator, Vec<SmolStr>)> {
        let list = |values: &BTreeSet<SmolStr>| values.iter().cloned().collect();
        match &self.values {
            Values::Only(_) if self.may_be_absent => vec![(Operator::DoesNotExist, vec![])],
            Values::Only(values) => vec![(Operator::In, list(values))],
            Values::AllBut { excluded, min, max } => {
                let mut expressions = Vec::new();
                for (operator, bound) in [(Operator::Gte, min), (Operator::Lte, max)] {
                    expressions.extend(bound.map(|bound| (operator, vec![bound.to_string().into()])));
                }
                if expressions.is_empty() && !self.may_be_absent {
                    expressions.push((Operator::Exists, vec![]));
                }
                if self.may_be_absent || !excluded.is_empty() {
                    expressions.push((Operator::NotIn, list(excluded)));
                }
                expressions
            }
        }
    }
}

impl fmt::Display for Requirement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let describe = |(operator, values): (Operator, Vec<SmolStr>)| match operator {
            Operator::Exists | Operator::DoesNotExist => operator.to_string(),
            Operator::In | Operator::NotIn => format!("{operator} [{}]", values.join(", ")),
            _ => format!("{operator} {}", values.concat()),
        };
        f.pad(&self.expressions().into_iter().map(describe).collect::<Vec<_>>().join(" and "))
    }
}

/// Requirements on several keys, all of which must hold. Keys are kept as they were written:
/// see [`label::canonical`](crate::label::canonical).
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Requirements(BTreeMap<SmolStr, Requirement>);

impl Requirements {
    /// Requires each of the labels, as a node selector does.
    pub fn from_labels(labels: &Labels) -> Self {
        labels.iter().map(|(key, value)| (key.clone(), Requirement::one_of([value.clone()]))).collect()
    }

    /// Narrows `key` to what also meets `requirement`.
    pub fn add(&mut self, key: impl Into<SmolStr>, requirement: Requirement) {
        self.0
            .entry(key.into())
            .and_modify(|known| *known = known.intersection(&requirement))
            .or_insert(requirement);
    }

    pub fn add_all(&mut self, other: &Self) {
        for (key, requirement) in other.iter() {
            self.add(key.clone(), requirement.clone());
        }
    }

    pub fn get(&self, key: &str) -> Option<&Requirement> {
        self.0.get(key)
    }

    pub fn remove(&mut self, key: &str) -> Option<Requirement> {
        self.0.remove(key)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&SmolStr, &Requirement)> {
        self.0.iter()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether `key` may have this value. A key that is not mentioned may have any.
    pub fn admits(&self, key: &str, value: Option<&str>) -> bool {
        self.get(key).is_none_or(|requirement| requirement.admits(value))
    }

    /// Whether a complete set of labels meets every requirement.
    pub fn matches(&self, labels: &Labels) -> bool {
        self.iter().all(|(key, requirement)| requirement.admits(labels.get(key).map(SmolStr::as_str)))
    }
}

impl<K: Into<SmolStr>> FromIterator<(K, Requirement)> for Requirements {
    fn from_iter<I: IntoIterator<Item = (K, Requirement)>>(entries: I) -> Self {
        let mut requirements = Self::default();
        for (key, requirement) in entries {
            requirements.add(key, requirement);
        }
        requirements
    }
}

impl fmt::Display for Requirements {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parts: Vec<_> = self.iter().map(|(key, requirement)| format!("{key} {requirement}")).collect();
        f.pad(&parts.join(", "))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::sample::{select, subsequence};

    use super::*;

    const VALUES: [&str; 6] = ["0", "1", "2", "3", "a", "b"];

    fn requirement(operator: Operator, values: &[&str]) -> Requirement {
        Requirement::new(operator, values.iter().copied()).unwrap()
    }

    fn any_requirement() -> impl Strategy<Value = Requirement> {
        (select(&Operator::ALL), subsequence(&VALUES, 0..=6), select(&VALUES[..4])).prop_map(
            |(operator, values, bound)| match operator {
                Operator::In | Operator::NotIn => requirement(operator, &values),
                _ => requirement(operator, &[bound]),
            },
        )
    }

    proptest! {
        #![proptest_config(crate::seeded(2000))]

        #[test]
        fn an_intersection_admits_what_all_admit_and_survives_being_written_out(
            parts in [any_requirement(), any_requirement(), any_requirement()],
        ) {
            let all = parts[0].intersection(&parts[1]).intersection(&parts[2]);
            let written: Requirements = (all.expressions().into_iter())
                .map(|(operator, values)| ("key", Requirement::new(operator, values).unwrap()))
                .collect();
            for value in VALUES.map(Some).into_iter().chain([None, Some("9")]) {
                let expected = parts.iter().all(|part| part.admits(value));
                prop_assert_eq!(all.admits(value), expected, "on {:?}", value);
                prop_assert_eq!(written.admits("key", value), expected, "{} on {:?}", written, value);
                prop_assert!(!expected || all.is_satisfiable());
            }
        }
    }

    #[test]
    fn a_contradiction_does_not_admit_an_absent_label() {
        let both = Requirement::one_of(["a"]).intersection(&Requirement::one_of(["b"]));
        assert!(!both.admits(None) && !both.is_satisfiable());
    }

    #[test]
    fn bounds_admit_only_integers_and_keep_their_exclusions() {
        let range = requirement(Operator::Gt, &["2"]).intersection(&requirement(Operator::NotIn, &["3"]));
        assert_eq!(
            [Some("3"), Some("4"), Some("x"), None].map(|v| range.admits(v)),
            [false, true, false, false]
        );
        assert_eq!(range.some_value().unwrap(), "4");
        assert_eq!(range.to_string(), "Gte 3 and NotIn [3]");
        assert_eq!(
            Requirement::new(Operator::Gt, ["1", "2"]),
            Err(RequirementError::NotOneInteger(Operator::Gt))
        );
    }
}
