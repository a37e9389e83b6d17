//! What each controller has done, and has under way.

use std::collections::BTreeMap;

use kerf_engine::ControllerCensus;

use crate::run::metrics::catalog::runtime;
use crate::run::metrics::tallies::seconds;
use crate::run::metrics::{Metric, Page};

type Workloads = BTreeMap<&'static str, ControllerCensus>;

pub fn write(workloads: &Workloads, page: &mut Page) {
    let mut series = page.series(&runtime::RECONCILES);
    for (controller, &ControllerCensus { succeeded, deferred, repeated, failed, .. }) in workloads {
        for (result, count) in
            [("success", succeeded), ("requeue_after", deferred), ("requeue", repeated), ("error", failed)]
        {
            series.add([controller, result], count as f64);
        }
    }
    let mut series = page.series(&runtime::ACTIVE);
    workloads.iter().for_each(|(controller, workload)| series.add([controller], workload.active as f64));
    queue(&runtime::ADDS, workloads, page, |workload| workload.turns as f64);
    queue(&runtime::RETRIES, workloads, page, |workload| (workload.repeated + workload.failed) as f64);
    queue(&runtime::DEPTH, workloads, page, |workload| workload.waiting as f64);
    queue(&runtime::UNFINISHED, workloads, page, |workload| seconds(workload.unfinished));
    queue(&runtime::LONGEST, workloads, page, |workload| seconds(workload.longest));
}

fn queue<F>(
    metric: &Metric<F, 2>,
    workloads: &Workloads,
    page: &mut Page,
    value: fn(&ControllerCensus) -> f64,
) {
    let mut series = page.series(metric);
    workloads.iter().for_each(|(&controller, workload)| series.add([controller; 2], value(workload)));
}
