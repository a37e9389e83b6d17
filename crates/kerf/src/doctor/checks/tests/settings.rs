//! Settings that do not come from a plain variable.

use super::*;

#[test]
fn a_setting_from_an_argument_is_corrected_there() {
    let edit = "kubectl -n kube-system edit deployment/karpenter";
    let wrong_name = |args: Value| {
        move |facts: &mut Facts| {
            reinstall(facts, |container| container["args"] = args);
            facts.aws.true_name = Some("prod".into());
        }
    };
    expect("cluster", Fail, &[edit, "--cluster-name=prod"], wrong_name(json!(["--cluster-name", "old"])));
    expect("cluster", Fail, &["set env"], wrong_name(json!(["--cluster-name=$(CLUSTER_NAME)"])));
    expect("lease", Fail, &[edit, "--disable-leader-election=false"], |facts| {
        reinstall(facts, |container| container["args"] = json!(["--disable-leader-election"]));
    });
}

#[test]
fn a_setting_in_a_secret_is_not_taken_to_be_unset() {
    type Spoil = fn(&mut Facts);
    let cases: [(&str, &str, Spoil); 10] = [
        ("cluster", "CLUSTER_ENDPOINT", |_| {}),
        ("cluster", "CLUSTER_ENDPOINT", |facts| facts.aws.eks = Ok(None)),
        ("cluster", "CLUSTER_NAME", |facts| {
            controller(facts).is_kerf = false;
            facts.settings.discover(Key::ClusterName, Some("demo"), "EKS");
        }),
        ("rights", "INTERRUPTION_QUEUE", |_| {}),
        ("rights", "ENABLE_ZONAL_SHIFT", |_| {}),
        ("rights", "ISOLATED_VPC", |_| {}),
        ("crds", "FEATURE_GATES", |facts| {
            facts.kube.crds.as_mut().unwrap().remove("nodeoverlays.karpenter.sh");
        }),
        ("addresses", "RESERVED_ENIS", |facts| {
            class(facts).subnets.as_mut().unwrap()[0].available_ip_address_count = 5;
        }),
        ("lease", "LEADER_ELECTION_NAMESPACE", |_| {}),
        ("lease", "OBSERVE", |facts| {
            let other = deployment("ops", json!([{"name": "LEADER_ELECTION_NAME", "value": "other"}]));
            facts.kube.deployments.as_mut().unwrap().push(other);
        }),
    ];
    for (name, variable, spoil) in cases {
        expect(name, Unknown, &[variable], |facts| {
            hide(facts, variable);
            spoil(facts);
        });
    }
    expect("region", Unknown, &["AWS_DEFAULT_REGION"], |facts| {
        install(facts, &[("AWS_REGION", "")]);
        hide(facts, "AWS_DEFAULT_REGION");
    });
}

#[test]
fn a_hidden_setting_that_would_change_nothing_is_no_gap() {
    for (name, variable) in [("crds", "FEATURE_GATES"), ("addresses", "RESERVED_ENIS"), ("lease", "OBSERVE")]
    {
        expect(name, Pass, &[], |facts| hide(facts, variable));
    }
}
