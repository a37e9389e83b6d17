//! The rules that concern one node alone.

use std::collections::BTreeSet;

use kerf_model::Resources;
use kerf_model::plan::{ExistingNode, Problem};

use crate::{Rule, Violation, require};

pub fn check(problem: &Problem, node: &ExistingNode, pods: &[usize]) -> Result<(), Violation> {
    let name = &node.name;
    let mut requests = Resources::default();
    let mut ports: Vec<_> = node.pods.iter().flat_map(|(shape, _)| &shape.host_ports).collect();
    for &pod in pods {
        let (shape, volumes) = (&problem.pods[pod].shape, &problem.pods[pod].volumes);
        requests += &shape.requests;
        let tolerated = shape.first_untolerated(&node.taints).is_none();
        require(tolerated, Rule::Taint, || format!("pod {pod} does not tolerate a taint of {name}"))?;
        let selected = shape.selects_node(name, &node.labels);
        require(selected, Rule::NodeSelection, || format!("pod {pod} does not select {name}"))?;
        let free = shape.host_ports.iter().all(|port| ports.iter().all(|taken| !port.clashes_with(taken)));
        require(free, Rule::HostPort, || format!("pod {pod} needs a host port that is taken on {name}"))?;
        ports.extend(&shape.host_ports);
        for volume in volumes {
            let reachable =
                volume.node_terms.is_empty() || volume.node_terms.iter().any(|t| t.matches(&node.labels));
            require(reachable, Rule::Volume, || {
                format!("volume {} cannot be reached from {name}", volume.id)
            })?;
        }
    }
    require(requests.fits_in(&node.room), Rule::Resources, || {
        format!("{name} has {} and its new pods request {requests}", node.room)
    })?;

    for (driver, &limit) in &node.attach_limits {
        let attached: BTreeSet<_> = node.attached.get(driver).into_iter().flatten().collect();
        let volumes = pods.iter().flat_map(|&pod| &problem.pods[pod].volumes);
        let wanted = volumes.filter(|volume| volume.driver.as_ref() == Some(driver)).map(|volume| &volume.id);
        let all: BTreeSet<_> = wanted.chain(attached.iter().copied()).collect();
        require(all == attached || all.len() <= limit as usize, Rule::Volume, || {
            format!("{name} can attach {limit} volumes of {driver}, not {}", all.len())
        })?;
    }
    Ok(())
}
