//! Counts what the cases exercised, so that the test cannot pass by generating nothing of interest.

use std::collections::BTreeMap;
use std::fmt;

use anyhow::{Result, ensure};
use serde_json::Value;

use super::generate::Case;
use super::pods::{PREFERRED, REQUIRED};
use super::trial::{Outcome, pod_name};
use crate::bed::items;

#[derive(Default)]
pub struct Tally {
    totals: BTreeMap<&'static str, usize>,
    /// How many pending pods with each rule were planned, and how many refused.
    rules: BTreeMap<&'static str, [usize; 2]>,
    reasons: BTreeMap<String, usize>,
}

impl Tally {
    pub fn add(&mut self, case: &Case, outcome: &Outcome) {
        let pools_with = |pointer| {
            let has = |pool: &&Value| pool.pointer(pointer).is_some();
            case.all("NodePool").filter(has).count()
        };
        let on_existing = outcome.planned.values().filter(|node| !node.starts_with("planned")).count();
        for (what, count) in [
            ("cases", 1),
            ("pods planned", outcome.planned.len()),
            ("pods planned on existing nodes", on_existing),
            ("pods refused", outcome.refused.len()),
            ("pods already bound", case.all("Pod").count() - case.pending_pods().count()),
            ("nodes launched", outcome.launches),
            ("nodes launched on another offering", outcome.substitutes),
            ("nodes offered to refused pods", outcome.fresh_nodes),
            ("DaemonSets", case.all("DaemonSet").count()),
            ("pools with labels", pools_with("/spec/template/metadata/labels")),
            ("pools with requirements", pools_with("/spec/template/spec/requirements/0")),
            ("pools with taints", pools_with("/spec/template/spec/taints/0")),
            ("pools with a weight", pools_with("/spec/weight")),
        ] {
            *self.totals.entry(what).or_default() += count;
        }
        for pod in case.pending_pods() {
            let column = usize::from(outcome.refused.contains_key(&pod_name(pod)));
            for (rule, has) in rules(&pod["spec"], case) {
                self.rules.entry(rule).or_default()[column] += usize::from(has);
            }
        }
        for reason in outcome.refused.values() {
            *self.reasons.entry(reason.clone()).or_default() += 1;
        }
    }

    pub fn ensure_everything_occurred(&self) -> Result<()> {
        let rules = self.rules.iter().map(|(rule, [planned, refused])| (*rule, planned + refused));
        for (what, count) in self.totals.clone().into_iter().chain(rules) {
            ensure!(count > 0, "the cases had no {what}");
        }
        Ok(())
    }
}

fn rules(spec: &Value, case: &Case) -> Vec<(&'static str, bool)> {
    let has = |value: &Value| !value.is_null();
    let any = |list: &[Value], field: &str| list.iter().any(|item| has(&item[field]));
    let (affinity, init) = (&spec["affinity"], items(&spec["initContainers"]));
    let node_terms = items(&affinity["nodeAffinity"][REQUIRED]["nodeSelectorTerms"]);
    let [near, far] = ["podAffinity", "podAntiAffinity"].map(|rule| items(&affinity[rule][REQUIRED]));
    let pod_terms = &[near, far].concat();
    let (hard, soft): (Vec<_>, Vec<_>) = (items(&spec["topologySpreadConstraints"]).iter().cloned())
        .partition(|spread| spread["whenUnsatisfiable"] == "DoNotSchedule");
    let mut limits = spec["containers"][0]["resources"]["limits"].as_object().into_iter().flatten();
    let volumes = items(&spec["volumes"]);
    let is_zonal = |volume: &Value| {
        let named = |found: &&Value| found["metadata"]["name"] == volume["name"];
        case.all("PersistentVolume").find(named).is_some_and(|found| has(&found["spec"]["nodeAffinity"]))
    };
    vec![
        ("init container", init.iter().any(|container| !has(&container["restartPolicy"]))),
        ("sidecar", any(init, "restartPolicy")),
        ("pod-level resources", has(&spec["resources"])),
        ("overhead", has(&spec["runtimeClassName"])),
        ("extended resource", limits.any(|(name, _)| name.contains('/'))),
        ("host port", any(items(&spec["containers"]), "ports") || any(init, "ports")),
        ("priority", has(&spec["priorityClassName"])),
        ("toleration", has(&spec["tolerations"])),
        ("node selector", has(&spec["nodeSelector"])),
        ("node affinity", !node_terms.is_empty()),
        ("node affinity, several terms", node_terms.len() > 1),
        ("preferred node affinity", has(&affinity["nodeAffinity"][PREFERRED])),
        ("preferred pod affinity", has(&affinity["podAffinity"][PREFERRED])),
        ("preferred pod anti-affinity", has(&affinity["podAntiAffinity"][PREFERRED])),
        ("preferred spread", !soft.is_empty()),
        ("spread", !hard.is_empty()),
        ("spread, several", hard.len() > 1),
        ("spread, minDomains", any(&hard, "minDomains")),
        ("spread, matchLabelKeys", any(&hard, "matchLabelKeys")),
        ("spread, nodeAffinityPolicy Ignore", hard.iter().any(|it| it["nodeAffinityPolicy"] == "Ignore")),
        ("spread, nodeTaintsPolicy Honor", hard.iter().any(|it| it["nodeTaintsPolicy"] == "Honor")),
        ("pod affinity", !near.is_empty()),
        ("pod anti-affinity", !far.is_empty()),
        ("pod term, namespaces", any(pod_terms, "namespaces")),
        ("pod term, namespaceSelector", any(pod_terms, "namespaceSelector")),
        ("pod term, label keys", any(pod_terms, "matchLabelKeys") || any(pod_terms, "mismatchLabelKeys")),
        ("volume with node affinity", volumes.iter().any(is_zonal)),
        ("volume under an attach limit", !volumes.is_empty() && case.all("CSINode").next().is_some()),
    ]
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (what, count) in &self.totals {
            writeln!(f, "{what:<42} {count:>7}")?;
        }
        writeln!(f, "\n{:<42} planned refused", "Pending pods with")?;
        for (rule, [planned, refused]) in &self.rules {
            writeln!(f, "{rule:<42} {planned:>7} {refused:>7}")?;
        }
        writeln!(f, "\nRefused as")?;
        self.reasons.iter().try_for_each(|(reason, count)| writeln!(f, "{reason:<42} {count:>7}"))
    }
}
