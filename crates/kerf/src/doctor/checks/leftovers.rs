//! What an old Karpenter leaves behind.

use kerf_api::legacy::{PARKED_KUBELET, PROVISIONER_NAME};
use kerf_api::names::{AWS_GROUP, GROUP};
use serde_json::Value;

use super::{change, some};
use crate::doctor::facts::Facts;
use crate::doctor::gap::Seen;
use crate::doctor::report::{Check, Status};
use crate::doctor::settings::Key;
use crate::live::json::Json;

/// The kind, plural and API version of each.
pub const ALPHA_CRDS: [(&str, &str, &str); 3] = [
    ("Provisioner", "provisioners", "karpenter.sh/v1alpha5"),
    ("AWSNodeTemplate", "awsnodetemplates", "karpenter.k8s.aws/v1alpha1"),
    ("Machine", "machines", "karpenter.sh/v1alpha5"),
];

fn has_crd(facts: &Facts, plural: &str) -> bool {
    facts.kube.crds.as_ref().is_ok_and(|crds| crds.contains_key(&format!("{plural}.{GROUP}")))
}

pub fn has_only_alpha(facts: &Facts) -> bool {
    has_crd(facts, "provisioners") && !has_crd(facts, "nodepools")
}

/// The commands that rewrite the cluster's pools and classes, each read in the version that is stored, since
/// a conversion may lose fields.
pub fn migration(facts: &Facts) -> Vec<String> {
    let sources = [
        ("provisioners", GROUP),
        ("awsnodetemplates", AWS_GROUP),
        ("nodepools", GROUP),
        ("ec2nodeclasses", AWS_GROUP),
    ];
    let kinds = sources.into_iter().filter_map(|(plural, group)| {
        let name = format!("{plural}.{group}");
        let Ok(crds) = &facts.kube.crds else { return Some(name) };
        let versions = crds.get(&name)?["spec"]["versions"].items();
        let stored = versions.iter().find(|it| it["storage"] == true);
        Some(stored.map_or(name, |it| format!("{plural}.{}.{group}", it["name"].text())))
    });
    let save = |words: &[&str], file| format!("{} -o yaml > {file}", facts.shell.kubectl(words));
    let mut commands = vec![save(&["get", &Vec::from_iter(kinds).join(",")], "karpenter-old.yaml")];
    let mut files = "-f karpenter-old.yaml".to_owned();
    if facts.kube.global_settings.as_ref().is_ok_and(Value::is_object) {
        let namespace = facts.deployment().map_or(facts.settings.text(Key::Namespace), |it| &it.namespace);
        commands.push(save(
            &["-n", namespace, "get", "configmap", "karpenter-global-settings"],
            "karpenter-settings.yaml",
        ));
        files += " -f karpenter-settings.yaml";
    }
    commands.push(format!("kerf migrate {files} > karpenter-v1.yaml"));
    commands
}

pub fn old_objects(facts: &Facts, check: &mut Check) -> Seen<String> {
    if let Some(objects) = check.seen(&facts.kube.alpha_objects).filter(|objects| !objects.is_empty()) {
        check.fail(
            format!("kerf does not read the alpha API, of which the cluster has {}", some(objects)),
            "rewrite them as v1, and follow the steps that this prints, or, if the cluster has v1 already, the section Leftovers of docs/migrate.md. Deleting a Provisioner before that drains all its nodes at once",
            migration(facts),
        );
    }
    let pools = facts.kube.fleet.iter().flat_map(|fleet| &fleet.pools);
    let parked = Vec::from_iter(
        pools.filter(|pool| pool.annotation(PARKED_KUBELET).is_some()).map(|pool| pool.name()),
    );
    if !parked.is_empty() {
        check.fail(
            format!("New nodes would lose the kubelet settings that Karpenter 1.0 keeps in an annotation of these NodePools: {}", some(&parked)),
            "move them into the classes with this, and apply the result. The pools' nodes then drift",
            migration(facts),
        );
    }
    let is_old = |node: &&Value| node.label(PROVISIONER_NAME).is_some();
    let nodes =
        Vec::from_iter(check.seen(&facts.kube.nodes).into_iter().flatten().filter(is_old).map(Json::name));
    if !nodes.is_empty() {
        check.warn(
            format!("kerf neither replaces nor removes Nodes that a Provisioner made: {}", some(&nodes)),
            "drain them one at a time once kerf runs, as the steps of kerf migrate say",
            [facts.shell.kubectl(&["get", "nodes", "-l", PROVISIONER_NAME])],
        );
    }
    let old_queue =
        facts.kube.global_settings.iter().find_map(|data| data["aws.interruptionQueueName"].as_str());
    if let Some(queue) = old_queue.filter(|_| facts.settings.certain(Key::InterruptionQueue) == Ok(None)) {
        let (fix, commands) = change(facts, Key::InterruptionQueue, queue, "settings.interruptionQueue");
        let message = format!(
            "The queue {queue} is named only in the ConfigMap karpenter-global-settings, which kerf does not read"
        );
        check.warn(message, fix, commands);
    }
    Ok("no Provisioner, AWSNodeTemplate or Machine".into())
}

pub fn webhooks(facts: &Facts, check: &mut Check) -> Seen<String> {
    let deployments = facts.kube.deployments.as_deref().unwrap_or_default();
    let is_served = deployments.iter().any(|deployment| {
        deployment.acts()
            && deployment.container["ports"].items().iter().any(|port| port["name"] == "https-webhook")
    });
    // By name, since a policy engine's webhook for Karpenter's kinds is in order.
    let is_karpenters = |webhook: &Value| {
        let name = webhook["name"].text();
        name.contains(".webhook.")
            && [GROUP, AWS_GROUP].iter().any(|group| name.ends_with(&format!(".{group}")))
    };
    let when = if is_served { "once the old Karpenter has stopped, " } else { "" };
    for (plural, configuration) in check.seen(&facts.kube.webhooks).into_iter().flatten() {
        let (name, hooks) = (configuration.name(), configuration["webhooks"].items());
        if !hooks.is_empty() && hooks.iter().all(is_karpenters) {
            let blocks = hooks.iter().any(|hook| hook["failurePolicy"] != "Ignore");
            check.find(
                Status::fail_if(blocks && !is_served),
                format!("The webhook {name} is an old Karpenter's. kerf serves none, so the writes that it covers {}", if blocks { "fail" } else { "wait for it" }),
                format!("{when}delete it"),
                [facts.shell.kubectl(&["delete", plural, name])],
            );
        }
    }
    for (name, crd) in check.seen(&facts.kube.crds).into_iter().flatten() {
        if crd["spec"]["conversion"]["strategy"] != "Webhook" {
            continue;
        }
        let message =
            format!("The CRD {name} converts its versions through a webhook, which kerf does not serve");
        if crd["status"]["storedVersions"].items().iter().all(|version| version == "v1") {
            let patch = r#"{"spec":{"conversion":{"strategy":"None","webhook":null}}}"#;
            let command = facts.shell.kubectl(&["patch", "crd", name, "--type=merge", "-p", patch]);
            check.find(Status::fail_if(!is_served), message, format!("{when}turn conversion off"), [command]);
        } else {
            // Without conversion, an old object would be read as v1 and lose the fields that have moved.
            let fix = "leave conversion on while objects are stored in an old version, and follow the steps that this prints";
            check.find(Status::fail_if(!is_served), message, fix, migration(facts));
        }
    }
    Ok("none is left from an old Karpenter".into())
}
