//! Audits a plan against its problem, in the plainest way that is fast enough.
//!
//! It shares nothing with the solver but the model, so that a mistake has to be made twice to go
//! unnoticed. It judges what kube-scheduler and the cloud would do, not cost or preferences.

mod launch;
mod node;
mod scheduler;

use std::fmt;

use kerf_model::plan::{ExistingNode, Plan, Problem};

// For the solver's tests.
#[doc(hidden)]
pub use crate::launch::{Outcome, outcomes};

/// The kind of promise that a plan breaks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rule {
    /// An index is out of range, a pod is placed twice, or a pod or node must not be used at all.
    Accounting,
    /// A launch contradicts itself or its pool.
    Launch,
    MinValues,
    Limit,
    Taint,
    NodeSelection,
    Resources,
    HostPort,
    Volume,
    /// The pods cannot be bound in any order.
    Topology,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Violation {
    pub rule: Rule,
    pub detail: String,
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.detail)
    }
}

impl std::error::Error for Violation {}

fn require(holds: bool, rule: Rule, detail: impl FnOnce() -> String) -> Result<(), Violation> {
    if holds { Ok(()) } else { Err(Violation { rule, detail: detail() }) }
}

/// Finds a fault in `plan`, if it has one. A launch is judged on every offering that it allows.
/// Pods that the plan leaves out are no fault.
pub fn check(problem: &Problem, plan: &Plan) -> Result<(), Violation> {
    let mut pods_on = vec![Vec::new(); problem.nodes.len()];
    for placement in &plan.placements {
        let usable = problem.nodes.get(placement.node).is_some_and(|node| node.takes_pods);
        require(usable, Rule::Accounting, || format!("node {} does not take pods", placement.node))?;
        pods_on[placement.node].push(placement.pod);
    }
    pods_on.extend(plan.launches.iter().map(|launch| launch.pods.clone()));
    check_pods(problem, &pods_on)?;
    for (node, pods) in problem.nodes.iter().zip(&pods_on) {
        node::check(problem, node, pods)?;
    }

    let mut launched: Vec<Vec<Outcome>> = Vec::new();
    for (index, one) in plan.launches.iter().enumerate() {
        launched.push(launch::check(problem, one, &format!("launch-{index}"))?);
    }
    launch::check_limits(problem, plan, &launched)?;

    let existing = problem.nodes.iter().map(|node| vec![node]);
    let new = launched.iter().map(|outcomes| outcomes.iter().map(|outcome| &outcome.node).collect());
    let nodes: Vec<Vec<&ExistingNode>> = existing.chain(new).collect();
    scheduler::check(problem, &nodes, &pods_on)
}

fn check_pods(problem: &Problem, pods_on: &[Vec<usize>]) -> Result<(), Violation> {
    let mut placed = vec![false; problem.pods.len()];
    for &pod in pods_on.iter().flatten() {
        require(placed.get(pod) == Some(&false), Rule::Accounting, || {
            format!("pod {pod} is unknown or placed twice")
        })?;
        placed[pod] = true;
        let shape = &problem.pods[pod].shape;
        let understood = shape.unsupported.is_none() && !shape.has_resource_claims;
        require(understood, Rule::Accounting, || format!("pod {pod} has a rule that is not understood"))?;
    }
    Ok(())
}

#[cfg(test)]
mod tests;
