//! The checks. Each is a function of the facts alone, and returns what it found to be in order.

mod aws;
mod classes;
mod controller;
mod crds;
mod dns;
mod identity;
mod leftovers;
mod node_role;
mod placement;
mod policy;
mod queue;
mod rights;
mod takeover;
#[cfg(test)]
mod tests;

pub use self::leftovers::ALPHA_CRDS;
use super::facts::Facts;
use super::gap::Seen;
use super::report::{Check, Report};
use super::settings::{Key, Source};
use crate::live::deployment::Deployment;
use crate::live::json::Json;

type Judge = fn(&Facts, &mut Check) -> Seen<String>;

/// Causes come before their effects. Scripts depend on the names.
const CHECKS: &[(&str, Judge)] = &[
    ("kubernetes", controller::kubernetes),
    ("region", aws::region),
    ("credentials", aws::credentials),
    ("cluster", aws::cluster),
    ("crds", crds::versions),
    ("crd-ownership", crds::ownership),
    ("old-objects", leftovers::old_objects),
    ("webhooks", leftovers::webhooks),
    ("dns", dns::check),
    ("controller-role", identity::check),
    ("rights", rights::check),
    ("queue", queue::queue),
    ("queue-rules", queue::rules),
    ("spot-role", aws::spot_role),
    ("discovery", classes::discovery),
    ("addresses", classes::addresses),
    ("images", classes::images),
    ("node-role", node_role::check),
    ("configuration", classes::configuration),
    ("placement", placement::check),
    ("lease", controller::lease),
    ("controller", controller::deployment),
    ("takeover", takeover::check),
];

pub fn all(facts: &Facts) -> Report {
    let checks = CHECKS.iter().map(|&(name, judge)| Check::run(name, |check| judge(facts, check)));
    Report { settings: facts.settings.all(), checks: checks.collect() }
}

/// The fix that gives a setting another value, wherever it came from. `chart_value` is Helm's name for it.
fn change(facts: &Facts, key: Key, value: &str, chart_value: &str) -> (String, Vec<String>) {
    match facts.deployment().filter(|_| facts.settings.source(key) != Some(Source::Flag)) {
        Some(deployment) => {
            let fix = format!(
                "set it on the Deployment, and in the chart's {chart_value} so that an upgrade keeps it"
            );
            set(facts, deployment, &key.variable(), value, fix)
        }
        None => (
            format!("use this value in the chart's {chart_value}"),
            vec![facts.shell.doctor(&[&format!("--{}={value}", key.name())])],
        ),
    }
}

/// Gives a Deployment's variable a value, with the words of `fix`, unless an argument would beat it.
fn set(
    facts: &Facts,
    deployment: &Deployment,
    variable: &str,
    value: &str,
    fix: String,
) -> (String, Vec<String>) {
    let kubectl =
        |words: &[&str]| vec![facts.shell.kubectl(&[&["-n", &deployment.namespace], words].concat())];
    let (reference, container) = (deployment.reference(), deployment.container["name"].text());
    match deployment.overriding_flag(variable) {
        Some(flag) => (
            format!(
                "change the argument {flag} of the container {container} to {flag}={value}, since it beats the variable {variable}. Do so too in what made the Deployment, so that an upgrade keeps it"
            ),
            kubectl(&["edit", &reference]),
        ),
        None => (
            fix,
            kubectl(&[
                "set",
                "env",
                &reference,
                &format!("--containers={container}"),
                &format!("{variable}={value}"),
            ]),
        ),
    }
}

/// For names that must differ wherever the texts do, so that one fix never overwrites another.
fn checksum(text: &str) -> String {
    format!("{:08x}", kerf_model::fnv1(text.as_bytes()) as u32)
}

/// The first few, and how many more there are.
fn some(names: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    const SHOWN: usize = 5;
    let names = Vec::from_iter(names);
    let shown = Vec::from_iter(names.iter().take(SHOWN).map(AsRef::as_ref)).join(", ");
    if names.len() > SHOWN { format!("{shown} and {} more", names.len() - SHOWN) } else { shown }
}
