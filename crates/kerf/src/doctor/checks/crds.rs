//! Whether the installed CRDs are the ones that kerf needs, and whether Helm can look after them.

use std::collections::BTreeSet;

use kerf_api::Kind;
use serde_json::Value;

use super::leftovers::{has_only_alpha, migration};
use super::some;
use crate::doctor::facts::Facts;
use crate::doctor::gap::Seen;
use crate::doctor::report::{Check, Status};
use crate::doctor::settings::Key;
use crate::live::json::Json;

const RELEASE_NAME: &str = "meta.helm.sh/release-name";
const RELEASE_NAMESPACE: &str = "meta.helm.sh/release-namespace";
const MANAGED_BY: &str = "app.kubernetes.io/managed-by";
/// The names under which the guides install a chart that has nothing but the CRDs.
const CRD_RELEASES: [&str; 2] = ["kerf-crd", "karpenter-crd"];

pub fn versions(facts: &Facts, check: &mut Check) -> Seen<String> {
    let (installed, wanted) = (facts.kube.crds.as_ref()?, kerf_api::crds());
    let count = wanted.iter().filter(|crd| installed.contains_key(crd.name())).count();
    if count == 0 && facts.kube.deployments.as_ref()?.is_empty() {
        return check.skip("none is installed yet");
    }
    if has_only_alpha(facts) {
        check.fail(
            "The cluster has only the CRDs of Karpenter's alpha API",
            "follow the steps that this prints, which end with the CRDs. Do not apply them before",
            migration(facts),
        );
        return Ok(String::new());
    }
    let (mut missing, mut old_storage, mut outdated) = (Vec::new(), Vec::new(), Vec::new());
    for crd in &wanted {
        let (name, version) = (crd.name(), &crd["spec"]["versions"][0]);
        let Some(found) = installed.get(name) else {
            let kind = crd["spec"]["names"]["kind"].text();
            if Kind::required().any(|it| it.as_str() == kind) {
                missing.push(name);
            } else if check.seen(&facts.settings.certain(Key::FeatureGates)).is_some() {
                missing.extend((facts.settings.gate(kind) == Some(true)).then_some(name));
            }
            continue;
        };
        let stored = found["status"]["storedVersions"].items().iter().filter(|it| **it != version["name"]);
        let stored = Vec::from_iter(stored.map(Json::text));
        match found["spec"]["versions"]
            .items()
            .iter()
            .find(|it| it["name"] == version["name"] && it["served"] == true)
        {
            _ if !stored.is_empty() => old_storage.push(format!("{name} ({})", stored.join(", "))),
            None => outdated.push(format!("{name} does not serve {}", version["name"].text())),
            Some(served) => {
                let mut fields = Vec::new();
                lacking(
                    &version["schema"]["openAPIV3Schema"],
                    &served["schema"]["openAPIV3Schema"],
                    "",
                    &mut fields,
                );
                outdated.extend((!fields.is_empty()).then(|| format!("{name} lacks {}", some(&fields))));
            }
        }
    }

    if !old_storage.is_empty() {
        check.fail(
            format!("Objects may still be stored in versions that kerf does not serve, so its CRDs cannot be applied: {}", old_storage.join(", ")),
            "follow the steps that this prints, which end with the CRDs. Never delete a CRD: its nodes would go with it",
            migration(facts),
        );
        // Applying the CRDs is one of those steps, and too early before the others.
        return Ok(String::new());
    }
    let apply = [format!(
        "kerf crds | {}",
        facts.shell.kubectl(&["apply", "--server-side", "--force-conflicts", "-f", "-"])
    )];
    let fix = "upgrade the release of the chart kerf-crd if there is one, or else apply the CRDs";
    if !missing.is_empty() {
        let message = format!(
            "The controller waits for CRDs that are missing, which Helm shows as a timeout: {}",
            missing.join(", ")
        );
        check.fail(message, fix, apply.clone());
    }
    if !outdated.is_empty() {
        let message = format!(
            "The CRDs are older than kerf, as Helm never upgrades those of a chart's crds/ folder. The API server drops or refuses what they lack: {}",
            outdated.join("; ")
        );
        check.fail(message, fix, apply);
    }
    Ok(format!("{count} are installed and current"))
}

/// Adds the path of each field that `wanted` has and `found` lacks.
fn lacking(wanted: &Value, found: &Value, path: &str, fields: &mut Vec<String>) {
    if found["x-kubernetes-preserve-unknown-fields"] == true {
        return;
    }
    for (name, schema) in wanted["properties"].as_object().into_iter().flatten() {
        let path = if path.is_empty() { name.clone() } else { format!("{path}.{name}") };
        match found["properties"].get(name) {
            Some(other) => lacking(schema, other, &path, fields),
            None => fields.push(path),
        }
    }
    if let Some((wanted, found)) = wanted.get("items").zip(found.get("items")) {
        lacking(wanted, found, path, fields);
    }
}

/// The namespace and name of the release that Helm takes for the owner.
fn owner(object: &Value) -> Option<(&str, &str)> {
    let release = object.annotation(RELEASE_NAMESPACE).zip(object.annotation(RELEASE_NAME));
    release.filter(|_| object.label(MANAGED_BY) == Some("Helm"))
}

pub fn ownership(facts: &Facts, check: &mut Check) -> Seen<String> {
    let installed = facts.kube.crds.as_ref()?;
    let crds = Vec::from_iter(kerf_api::crds().iter().filter_map(|crd| installed.get(crd.name())));
    if crds.is_empty() {
        return check.skip("no CRD is installed yet");
    }
    let owners: BTreeSet<_> = crds.iter().filter_map(|crd| owner(crd)).collect();
    let (namespace, asked) = (facts.settings.text(Key::Namespace), facts.settings.get(Key::CrdRelease));
    let uses_helm =
        || Seen::Ok(facts.kube.deployments.as_ref()?.first().is_none_or(|it| owner(&it.object).is_some()));
    if asked.is_none() && owners.is_empty() && !uses_helm()? {
        return check.skip("Helm manages neither the CRDs nor the controller");
    }

    let (home, release) = owners.first().copied().unwrap_or((namespace, asked.unwrap_or("kerf-crd")));
    let (fix, commands) = adoption(facts, (home, release), &crds);
    if asked.is_some_and(|asked| (namespace, asked) != (home, release)) {
        check.fail(
            format!("The CRDs belong to the release {release} in {home}, so Helm will not install them under another name"),
            format!("keep that release, and {fix}"),
            commands.clone(),
        );
    }
    let strays =
        Vec::from_iter(crds.iter().filter(|crd| owner(crd) != Some((home, release))).map(|crd| crd.name()));
    if !strays.is_empty() {
        check.find(
            Status::fail_if(asked.is_some() || !owners.is_empty()),
            format!(
                "Helm will neither upgrade nor adopt CRDs that lack the marks of the release {release} in {home}, and fails with \"invalid ownership metadata\": {}",
                strays.join(", ")
            ),
            fix,
            commands,
        );
    }
    let is_kept = crds.iter().all(|crd| crd.annotation("helm.sh/resource-policy") == Some("keep"));
    let danger = if is_kept { "" } else { "; uninstalling it would delete every node" };
    Ok(format!("the Helm release {release} in {home} owns them{danger}"))
}

/// The fix that has a release own all of kerf's CRDs. Upgrading a release to the chart kerf-crd deletes
/// whatever else it holds, and the chart cannot tell.
fn adoption(facts: &Facts, (home, release): (&str, &str), crds: &[&Value]) -> (String, Vec<String>) {
    if let Some(other) = also_held(facts, (home, release)) {
        let fix = format!(
            "upgrade the CRD subchart to kerf-crd within the release {release}, with --take-ownership. Do not upgrade the release itself to kerf-crd: it also holds {other}, which Helm would delete. This shows each CRD's release"
        );
        let columns = format!(
            "custom-columns=NAME:.metadata.name,RELEASE:.metadata.annotations.{}",
            RELEASE_NAME.replace('.', r"\.")
        );
        let names = crds.iter().map(|crd| crd.name());
        let words = Vec::from_iter(["get", "crd"].into_iter().chain(names).chain(["-o", &columns]));
        return (fix, vec![facts.shell.kubectl(&words)]);
    }
    let caution = match CRD_RELEASES.contains(&release) {
        true => String::new(),
        false => format!(
            " The command removes all else in the release {release}: if that holds more than the CRDs, upgrade the CRD subchart within it instead."
        ),
    };
    let words = ["upgrade", "--install", release, "charts/kerf-crd", "--namespace", home];
    let flags = ["--reuse-values", "--take-ownership", "--force-conflicts"];
    (
        format!(
            "have the chart kerf-crd take the CRDs over.{caution} With Helm 3, leave out --force-conflicts"
        ),
        vec![facts.shell.helm(&[&words[..], &flags].concat())],
    )
}

/// A controller, pool or class that belongs to the release.
fn also_held(facts: &Facts, (home, release): (&str, &str)) -> Option<String> {
    let mut deployments = facts.kube.deployments.iter().flatten();
    if let Some(deployment) = deployments.find(|it| owner(&it.object) == Some((home, release))) {
        return Some(format!("Deployment {deployment}"));
    }
    let (fleet, marks) =
        (facts.kube.fleet.as_ref().ok()?, [(RELEASE_NAMESPACE, home), (RELEASE_NAME, release)]);
    let pool =
        fleet.pools.iter().find(|it| marks.iter().all(|&(key, value)| it.annotation(key) == Some(value)));
    let class =
        fleet.classes.iter().find(|it| marks.iter().all(|&(key, value)| it.annotation(key) == Some(value)));
    pool.map(|it| format!("NodePool {}", it.name()))
        .or_else(|| class.map(|it| format!("EC2NodeClass {}", it.name())))
}
