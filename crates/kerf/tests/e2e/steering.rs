//! The admission policy in `deploy/steering.yaml`.

use kerf_testbed::wait_until;
use serde_json::{Value, json};

use crate::bed::*;

fn add(path: &str, value: Value) -> Value {
    json!([{"op": "add", "path": path, "value": value}])
}

#[test]
fn kerfs_account_may_add_a_gates_toleration_to_a_pod_and_nothing_else() {
    with_cluster(|cluster| {
        cluster.install(kerf())?;
        cluster.kubectl(&["run", "web", "--image=web:1"])?;
        let patch = |patch: &Value, flags: &[&str]| {
            let patch = patch.to_string();
            cluster.kubectl(&[&["patch", "pod", "web", "--type=json", "-p", &patch], flags].concat())
        };
        let as_kerf = "--as=system:serviceaccount:kube-system:karpenter";
        let is_denied = |change: &Value| {
            let result = patch(change, &[as_kerf, "--dry-run=server"]);
            result.is_err_and(|error| error.to_string().contains("ValidatingAdmissionPolicy 'kerf-steering'"))
        };

        let toleration = |toleration| add("/spec/tolerations/-", toleration);
        let image = add("/spec/containers/0/image", json!("web:2"));
        wait_until("the policy to be in force", || Ok(is_denied(&image)))?;
        for change in [
            add("/metadata/labels/team", json!("a")),
            add("/metadata/annotations", json!({"note": "a"})),
            json!([{"op": "remove", "path": "/metadata/labels"}]),
            add("/spec/activeDeadlineSeconds", json!(1)),
            add("/spec/tolerations/0/tolerationSeconds", json!(1)),
            toleration(json!({"operator": "Exists"})),
            toleration(json!({"key": "kerf.dev/gate", "operator": "Exists", "effect": "NoSchedule"})),
            toleration(json!({"key": "gpu", "operator": "Equal", "value": "a", "effect": "NoSchedule"})),
        ] {
            assert!(is_denied(&change), "{change}");
        }

        let gate = json!({"key": "kerf.dev/gate", "operator": "Equal", "value": "a", "effect": "NoSchedule"});
        patch(&toleration(gate), &[as_kerf])?;
        // Others are not held to the policy.
        patch(&image, &[]).map(drop)
    });
}
