//! Resources and attach limits as plain vectors, so that fitting is a loop over integers.

use std::collections::BTreeSet;

use kerf_model::plan::Problem;
use kerf_model::{Resources, SmolStr};

/// The room for volumes of a driver that has no limit. Sums of it do not overflow.
const UNLIMITED: i64 = 1 << 40;

/// What each position of a vector counts: the requested resources, then the limited CSI drivers.
pub struct Dimensions {
    pub resources: Vec<SmolStr>,
    pub drivers: Vec<SmolStr>,
}

impl Dimensions {
    pub fn of(problem: &Problem) -> Self {
        let mut largest = Resources::default();
        for shape in problem.pods.iter().map(|pod| &pod.shape).chain(&problem.daemons) {
            largest.raise_to(&shape.requests);
        }
        let volumes = problem.pods.iter().flat_map(|pod| &pod.volumes);
        let mut drivers: BTreeSet<_> = volumes.filter_map(|volume| volume.driver.as_ref()).collect();
        drivers.retain(|driver| {
            let on_nodes = problem.nodes.iter().map(|node| &node.attach_limits);
            on_nodes.chain(problem.known_attach_limits.values()).any(|limits| limits.contains_key(*driver))
        });
        Self {
            resources: largest.iter().map(|(name, _)| name.into()).collect(),
            drivers: drivers.into_iter().cloned().collect(),
        }
    }

    pub fn len(&self) -> usize {
        self.resources.len() + self.drivers.len()
    }

    pub fn of_driver(&self, driver: &str) -> Option<usize> {
        self.drivers.iter().position(|known| known == driver).map(|index| self.resources.len() + index)
    }

    pub fn requests(&self, requests: &Resources) -> Vec<i64> {
        let resources = self.resources.iter().map(|name| requests.get(name).max(0));
        resources.chain(self.drivers.iter().map(|_| 0)).collect()
    }

    pub fn room(&self, room: &Resources, attachments: impl Fn(&SmolStr) -> Option<i64>) -> Vec<i64> {
        let resources = self.resources.iter().map(|name| room.get(name));
        resources.chain(self.drivers.iter().map(|driver| attachments(driver).unwrap_or(UNLIMITED))).collect()
    }
}

/// As in kube-scheduler, what is not requested is no obstacle even where it is overcommitted.
pub fn fits(requests: &[i64], room: &[i64]) -> bool {
    let mut dimension = 0;
    while dimension < requests.len() {
        if requests[dimension] > room[dimension] && requests[dimension] > 0 {
            return false;
        }
        dimension += 1;
    }
    true
}

pub fn add(total: &mut [i64], amounts: &[i64], times: i64) {
    for (total, amount) in total.iter_mut().zip(amounts) {
        *total = total.saturating_add(amount.saturating_mul(times));
    }
}

pub fn sum(first: &[i64], second: &[i64]) -> Vec<i64> {
    first.iter().zip(second).map(|(first, second)| first.saturating_add(*second)).collect()
}
