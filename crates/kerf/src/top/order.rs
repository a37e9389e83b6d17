//! The order of the nodes.

use std::cmp::Ordering;
use std::fmt;
use std::str::FromStr;

use kerf_model::Price;

use super::report::NodeRow;
use crate::view::words::share;

/// Those that sort by a number, the largest first unless told.
const NUMBERS: [&str; 5] = ["idle", "price", "saving", "pods", "age"];
const WORDS: [&str; 6] = ["name", "type", "pool", "state", "outlook", "creation"];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Order {
    /// Anything but the words above is a resource if some node has it, and otherwise a label.
    key: String,
    descending: Option<bool>,
}

#[derive(PartialEq, PartialOrd)]
enum Value<'a> {
    Number(f64),
    Text(&'a str),
}

impl FromStr for Order {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (key, descending) = match text.split_once('=') {
            None => (text, None),
            Some((key, "asc")) => (key, Some(false)),
            Some((key, "desc" | "dsc")) => (key, Some(true)),
            Some((_, other)) => return Err(format!("the direction is asc or desc, not {other:?}")),
        };
        if key.is_empty() {
            Err("the key is missing".into())
        } else {
            Ok(Self { key: key.into(), descending })
        }
    }
}

impl fmt::Display for Order {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.key, self.descending.map_or("", |down| if down { "=desc" } else { "=asc" }))
    }
}

impl Order {
    /// The key, unless it is one of kerf's own.
    pub fn foreign_key(&self) -> Option<&str> {
        Some(&*self.key).filter(|key| Self::own_keys().all(|own| own != *key))
    }

    pub fn own_keys<'a>() -> impl Iterator<Item = &'a str> {
        NUMBERS.into_iter().chain(WORDS)
    }

    /// The next in a round of kerf's own keys and these.
    pub fn next<'a>(&self, others: impl Iterator<Item = &'a str>) -> Self {
        let mut keys: Vec<_> = Self::own_keys().filter(|&key| key != "creation").collect();
        for other in others {
            keys.extend((!keys.contains(&other)).then_some(other));
        }
        let next = keys.iter().position(|&key| key == self.key).map_or(0, |at| (at + 1) % keys.len());
        Self { key: keys[next].into(), descending: None }
    }

    pub fn reversed(&self, is_descending: bool) -> Self {
        Self { descending: Some(!is_descending), ..self.clone() }
    }

    /// Nodes that have no value come last either way, and equal ones by name. Says whether it descends.
    pub fn sort(&self, rows: &mut Vec<NodeRow>) -> bool {
        let is_resource =
            self.foreign_key().is_some_and(|key| rows.iter().any(|row| row.machine.allocatable.get(key) > 0));
        let descending = self.descending.unwrap_or(is_resource || NUMBERS.contains(&&*self.key));
        let mut keyed: Vec<_> = rows.drain(..).map(|row| (self.value(row, is_resource), row)).collect();
        keyed.sort_by(|(a, first), (b, second)| {
            let order = match (a, b) {
                (Some(a), Some(b)) if descending => b.partial_cmp(a),
                (Some(a), Some(b)) => a.partial_cmp(b),
                _ => Some(a.is_none().cmp(&b.is_none())),
            };
            order.unwrap_or(Ordering::Equal).then_with(|| first.machine.name.cmp(&second.machine.name))
        });
        rows.extend(keyed.into_iter().map(|(_, row)| row));
        descending
    }

    fn value<'a>(&self, NodeRow { machine, outlook }: NodeRow<'a>, is_resource: bool) -> Option<Value<'a>> {
        let money = |price: Option<Price>| price.map(|price| Value::Number(price.dollars_per_hour()));
        match &*self.key {
            "idle" => money(machine.idle_per_hour),
            "price" => money(machine.price_per_hour),
            "saving" => money(outlook?.saving_per_hour),
            "pods" => Some(Value::Number(machine.pods as f64)),
            "age" => Some(Value::Number(-machine.created.as_second() as f64)),
            "creation" => Some(Value::Number(machine.created.as_second() as f64)),
            "name" => Some(Value::Text(&machine.name)),
            "type" => machine.instance_type.as_deref().map(Value::Text),
            "pool" => machine.node_pool.as_deref().map(Value::Text),
            "state" => Some(Value::Number(f64::from(machine.state as u8))),
            "outlook" => Some(Value::Text(&outlook?.summary)),
            name if is_resource => share(name, &machine.requested, &machine.allocatable).map(Value::Number),
            key => {
                let value = machine.labels.get(key)?;
                Some(value.parse::<i64>().map_or(Value::Text(value), |number| Value::Number(number as f64)))
            }
        }
    }
}
