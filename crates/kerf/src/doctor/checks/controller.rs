//! The API server, the controller's Deployment, and the Lease that keeps two controllers apart.

use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use super::set;
use crate::doctor::facts::Facts;
use crate::doctor::gap::{Gap, Reason, Seen};
use crate::doctor::report::{Check, Status};
use crate::doctor::settings::Key;
use crate::kubernetes::{self, SUPPORTED};
use crate::live::deployment::Deployment;
use crate::live::json::Json;

/// The oldest that Karpenter runs on.
const OLDEST: u32 = 26;
/// For the difference between this machine's clock and the holder's.
const SKEW: SignedDuration = SignedDuration::from_secs(60);

pub fn kubernetes(facts: &Facts, check: &mut Check) -> Seen<String> {
    let version = match &facts.kube.version {
        Ok(version) => version,
        Err(gap) if gap.reason == Reason::Denied => return Err(gap.clone()),
        Err(gap) => {
            check.fail(
                format!("The API server at {} cannot be used: {}", facts.kube.server, gap.message),
                "choose another --context, or mend your access until this answers",
                [facts.shell.kubectl(&["version"])],
            );
            return Ok(String::new());
        }
    };
    let minor = kubernetes::minor(version)
        .ok_or_else(|| Gap::failed(format!("the version {version:?} is not of the form 1.34")))?;
    let (oldest, newest) = SUPPORTED.into_inner();
    if minor < oldest {
        let (name, next) = (facts.cluster_name(), format!("1.{}", minor + 1));
        check.find(
            Status::fail_if(minor < OLDEST),
            format!("Kubernetes {version} is older than 1.{oldest}, which is the oldest that kerf is tested on and can steer pods on"),
            "upgrade the cluster, one version at a time",
            [facts.shell.aws(&["eks", "update-cluster-version", "--name", name, "--kubernetes-version", &next])],
        );
    } else if minor > newest {
        check.warn(
            format!("Kubernetes {version} is newer than 1.{newest}, and may have scheduling rules that this kerf does not know"),
            "use a newer kerf than this one",
            ["kerf --version".to_owned()],
        );
    }
    Ok(format!("{version} at {}", facts.kube.server))
}

pub fn deployment(facts: &Facts, check: &mut Check) -> Seen<String> {
    let Some(deployment) = facts.installed()? else {
        return check.skip(&format!("none is installed in {}", facts.settings.text(Key::Namespace)));
    };
    let kubectl = |words: &[&str]| facts.shell.kubectl(&[&["-n", &deployment.namespace], words].concat());
    let (wanted, ready) =
        (deployment.replicas(), deployment.object["status"]["readyReplicas"].as_u64().unwrap_or(0));
    let title = format!("{} in Deployment {deployment}", deployment.product());
    if wanted == 0 {
        let scale = kubectl(&["scale", &deployment.reference(), "--replicas=2"]);
        check.warn(format!("{title} is scaled to 0, so no node comes or goes"), "scale it up", [scale]);
    } else if ready < wanted {
        let pods = check.seen(&facts.kube.pods).map_or(&[][..], Vec::as_slice);
        let (cause, command) = match pods.iter().find_map(|pod| Some((pod.name(), trouble(pod)?))) {
            Some((pod, (cause, true))) => {
                (format!(". Pod {pod} {cause}"), kubectl(&["logs", pod, "--previous", "--tail=20"]))
            }
            Some((pod, (cause, false))) => {
                (format!(". Pod {pod} {cause}"), kubectl(&["describe", "pod", pod]))
            }
            None if pods.is_empty() => (String::new(), kubectl(&["describe", &deployment.reference()])),
            None => (String::new(), kubectl(&["logs", &deployment.reference(), "--tail=20"])),
        };
        check.find(
            Status::fail_if(ready == 0),
            format!("{title} has {ready} of {wanted} replicas ready, so `helm --wait` times out{cause}"),
            "mend the findings above first. If there are none, this gives the cause",
            [command],
        );
    }
    Ok(format!(
        "{title}, {ready} of {wanted} ready{}",
        if deployment.acts() { "" } else { ", only observing" }
    ))
}

/// What keeps a pod from running, and whether it has crashed.
fn trouble(pod: &Value) -> Option<(String, bool)> {
    let status = &pod["status"];
    if let Some(condition) = status["conditions"].items().iter().find(|it| it["reason"] == "Unschedulable") {
        return Some((format!("has no node: {}", condition["message"].text().trim_end_matches('.')), false));
    }
    let reason = status["containerStatuses"]
        .items()
        .iter()
        .find_map(|it| it["state"]["waiting"]["reason"].as_str())?;
    Some((format!("is in {reason}"), reason == "CrashLoopBackOff"))
}

pub fn lease(facts: &Facts, check: &mut Check) -> Seen<String> {
    let (namespace, name) = (facts.settings.text(Key::LeaseNamespace), facts.settings.text(Key::LeaseName));
    let acting =
        Vec::from_iter(check.seen(&facts.kube.deployments).into_iter().flatten().filter(|it| it.acts()));
    let stop = |other: &Deployment| {
        facts.shell.kubectl(&["-n", &other.namespace, "scale", &other.reference(), "--replicas=0"])
    };

    let mut holder = None;
    let leases = (facts.settings.certain(Key::LeaseName))
        .and(facts.settings.certain(Key::LeaseNamespace))
        .and_then(|_| Ok(facts.kube.leases.as_ref()?));
    for lease in check.seen(&leases).copied().into_iter().flatten() {
        let (place, Some(held_by)) = (lease["metadata"]["namespace"].text(), live_holder(lease, facts.now))
        else {
            continue;
        };
        if place == namespace {
            holder = Some(held_by);
            continue;
        }
        // With no successor installed, stopping it would leave the cluster without an autoscaler.
        let has_successor = acting.iter().any(|it| it.lease() == Some((namespace, name)));
        let others = acting.iter().filter(|it| has_successor && it.lease() == Some((place, name)));
        let mut commands = Vec::from_iter(others.map(|it| stop(it)));
        commands.extend(
            commands
                .is_empty()
                .then(|| facts.shell.kubectl(&["-n", place, "get", "lease", name, "-o", "yaml"])),
        );
        check.fail(
            format!("{held_by} holds a Lease {name} in {place}, and kerf's is in {namespace}. kerf does not act while that one is held"),
            format!("install kerf in {place}, so that the two share one Lease, or stop the other controller"),
            commands,
        );
    }
    if let [first, others @ ..] = &acting[..] {
        let shares_name =
            |other: &Deployment| first.lease().zip(other.lease()).is_some_and(|(a, b)| a.1 == b.1);
        for other in others {
            if let Some(why) = first.doubt_about_lease().or_else(|| other.doubt_about_lease()) {
                check.lack(&Gap::blocked(format!("whether {first} and {other} share a Lease, as {why}")));
            } else if !shares_name(other) {
                let message = format!(
                    "Deployments {first} and {other} share no Lease, so both launch and remove nodes"
                );
                check.fail(message, "stop one of them", [stop(other)]);
            }
        }
        if first.lease().is_none() && first.replicas() > 1 {
            let (fix, commands) =
                set(facts, first, "DISABLE_LEADER_ELECTION", "false", "turn leader election on".into());
            let message = format!(
                "Deployment {first} has leader election off and {} replicas, which all act at once",
                first.replicas()
            );
            check.fail(message, fix, commands);
        }
    }
    Ok(match holder {
        Some(holder) => format!("{namespace}/{name} is held by {holder}"),
        None => format!("{name} is held in no namespace"),
    })
}

fn live_holder(lease: &Value, now: Timestamp) -> Option<&str> {
    let spec = &lease["spec"];
    let age = now.duration_since(spec["renewTime"].text().parse().ok()?);
    let duration = SignedDuration::from_secs(spec["leaseDurationSeconds"].as_i64().unwrap_or(15));
    spec["holderIdentity"].as_str().filter(|holder| !holder.is_empty() && age < duration + SKEW)
}
