//! Forgets what the metrics keep of things that are gone, whether or not anybody scrapes.

use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp};
use kerf_api::objects::Object;
use kerf_aws::names::tag::NODE_CLASS;
use kerf_engine::{Engine, Inventory};
use kerf_model::label::NODE_POOL;

use super::{Metrics, lock};

/// A sweep takes a census, so it costs the engine's thread what one scrape does.
const INTERVAL: SignedDuration = SignedDuration::from_mins(10);
/// Leaves time for the last increments to be scraped, and for the alerts on them to fire.
const GONE_PATIENCE: SignedDuration = SignedDuration::from_hours(1);
/// For images and subnets, of which nothing says that they are gone.
pub const UNSEEN_PATIENCE: SignedDuration = SignedDuration::from_hours(24);

/// The time of the first sweep since something was last used. A use resets it, and so needs no clock.
#[derive(Default)]
pub struct Idle(Option<Timestamp>);

impl Idle {
    pub fn measure(&mut self, now: Timestamp) -> SignedDuration {
        now.duration_since(*self.0.get_or_insert(now))
    }
}

/// What a label names, if new ones can keep coming for as long as the process lives.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Subject {
    Pool,
    Class,
    Image,
}

impl Subject {
    /// The types and reasons of conditions are not among them: they are constants of whoever writes them.
    pub fn of(label: &str) -> Option<Self> {
        match label {
            "nodepool" | "karpenter_sh_nodepool" => Some(Self::Pool),
            "nodeclass" | "karpenter_k8s_aws_ec2nodeclass" => Some(Self::Class),
            "image_id" => Some(Self::Image),
            _ => None,
        }
    }
}

/// The pools and classes that exist.
pub struct Living<'a>(BTreeSet<(Subject, &'a str)>);

impl<'a> Living<'a> {
    fn of(inventory: &'a Inventory) -> Self {
        let mut names = BTreeSet::from_iter(inventory.pools.iter().map(|pool| (Subject::Pool, &*pool.name)));
        for object in &inventory.objects {
            match object {
                Object::Ec2NodeClass(class) => names.extend([(Subject::Class, class.name())]),
                // Another provider's pool is not in the inventory, though its Nodes have series.
                Object::Node(node) => {
                    names.extend(node.label(NODE_POOL).map(|name| (Subject::Pool, name)));
                    names.extend(node.label(NODE_CLASS).map(|name| (Subject::Class, name)));
                }
                _ => {}
            }
        }
        Self(names)
    }

    /// Whether this label is a reason to drop a series that has been `idle` for so long.
    pub fn has_outlived(&self, label: &str, value: &str, idle: SignedDuration) -> bool {
        match Subject::of(label) {
            Some(Subject::Image) => idle >= UNSEEN_PATIENCE,
            Some(subject) => idle >= GONE_PATIENCE && !self.0.contains(&(subject, value)),
            None => false,
        }
    }
}

pub struct Sweeper {
    due: Timestamp,
}

impl Sweeper {
    pub fn new(now: Timestamp) -> Self {
        Self { due: now + INTERVAL }
    }

    /// Between sweeps this is one comparison.
    pub fn poll(&mut self, metrics: &Metrics, engine: &Engine, now: Timestamp) {
        if now < self.due {
            return;
        }
        self.due = now + INTERVAL;
        let Some(inventory) = engine.census(now).inventory else { return };
        let living = Living::of(&inventory);
        metrics.tallies().sweep(&living, now);
        lock(&metrics.sightings).sweep(&inventory, now);
    }
}
