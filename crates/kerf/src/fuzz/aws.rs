//! What is read for AWS. The provider's parsers are reached through its requests, on a fake account.

use std::sync::Arc;

use futures::executor::block_on;
use kerf_api::names::condition::VALIDATION_SUCCEEDED;
use kerf_api::{Ec2NodeClass, manifest};
use kerf_aws::{Provider, Settings};
use kerf_engine::{CloudAnswer, CloudRequest};
use kerf_fake_aws::{Account, AccountConfig, REGION, SharedAccount};
use serde_json::Value;

use super::{NOW, fuzz, said};
use crate::io::input::parse_catalog;
use crate::sandbox::parse_policy;

/// The queue has this name too.
const CLUSTER: &str = "demo";
/// The last that has images of every family.
const VERSION: &str = "1.32";

const NODE_CONFIG: &str =
    "apiVersion: node.eks.aws/v1alpha1\nkind: NodeConfig\nspec:\n  kubelet:\n    config: {maxPods: 42}\n";

fn start() -> (SharedAccount, Provider<SharedAccount>) {
    let catalog = parse_catalog("f", example!("crates/sim/scenarios/shared/catalog.csv").as_bytes()).unwrap();
    let config = AccountConfig { kubernetes_version: VERSION.into(), ..AccountConfig::new(CLUSTER, catalog) };
    let settings = Settings {
        cluster_name: CLUSTER.into(),
        region: REGION.into(),
        kubernetes_version: VERSION.into(),
        ..Settings::default()
    };
    let account = SharedAccount::new(Account::new(config, NOW));
    (account.clone(), block_on(Provider::start(account, settings, NOW)).unwrap())
}

fn first_document(text: &str) -> Value {
    manifest::parse("f", text.as_bytes()).unwrap().remove(0).1
}

fn mime(content_type: &str, body: &str) -> String {
    format!(
        "MIME-Version: 1.0\nContent-Type: multipart/mixed; boundary=\"//\"\n\n\
         --//\nContent-Type: {content_type}\n\n{body}\n--//--\n"
    )
}

#[test]
fn user_data() {
    let (_, provider) = start();
    let bottlerocket = first_document(example!("examples/bottlerocket.yaml"));
    for (family, examples) in [
        ("al2", vec![mime("text/x-shellscript", "#!/bin/bash\necho hi")]),
        ("al2023", vec![NODE_CONFIG.to_owned(), mime("application/node.eks.aws", NODE_CONFIG)]),
        ("bottlerocket", vec![bottlerocket["spec"]["userData"].as_str().unwrap().to_owned()]),
    ] {
        let mut class = first_document(example!("examples/inflate/nodeclass.yaml"));
        class["spec"]["amiSelectorTerms"][0]["alias"] = format!("{family}@latest").into();
        let class: Ec2NodeClass = serde_json::from_value(class).unwrap();
        fuzz(&format!("user data of {family}"), 50, &examples, |bytes| {
            let mut class = class.clone();
            class.spec.user_data = Some(String::from_utf8_lossy(bytes).into_owned());
            let answer = block_on(provider.serve(CloudRequest::ResolveClass(Arc::new(class)), NOW));
            let Ok(CloudAnswer::Class(resolved)) = answer else { panic!("{answer:?}") };
            match resolved.status.conditions.get(VALIDATION_SUCCEEDED) {
                Some(verdict) if verdict.message.contains("userData") => Err(verdict.message.clone()),
                _ => Ok(()),
            }
        });
    }
}

#[test]
fn interruption_messages() {
    let (account, provider) = start();
    let mut events: Vec<Value> = serde_json::from_str(example!("deploy/aws/tests/events.json")).unwrap();
    for event in &mut events {
        event["version"] = "0".into();
        event["time"] = NOW.to_string().into();
    }
    let examples = Vec::from_iter(events.iter().map(Value::to_string));
    fuzz("interruption messages", 300, &examples, |bytes| {
        account.lock().queue(CLUSTER).unwrap().send(String::from_utf8_lossy(bytes).into_owned(), NOW);
        let answer = block_on(provider.serve(CloudRequest::Receive { queue: CLUSTER.into() }, NOW));
        let Ok(CloudAnswer::Messages(mut messages)) = answer else { panic!("{answer:?}") };
        let message = messages.pop().unwrap();
        let acknowledge = CloudRequest::Acknowledge { queue: CLUSTER.into(), receipt: message.receipt };
        block_on(provider.serve(acknowledge, NOW)).unwrap();
        message.content.map(drop)
    });
}

#[test]
fn policies() {
    fuzz("policies", 80, &[example!("deploy/iam-policy.json")], |bytes| {
        parse_policy("f", bytes, CLUSTER).map(drop).map_err(said)
    });
}
