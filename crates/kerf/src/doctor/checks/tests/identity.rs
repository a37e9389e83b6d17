//! Which of EKS's clusters is that of the kubeconfig. It is green, and blue is another.

use std::cell::Cell;

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use futures::FutureExt;

use super::*;
use crate::doctor::gather::eks;

const PROXY: &str = "https://proxy.invalid";
const EKS_ADDRESS: &str = "https://AB12.gr7.us-east-1.eks.amazonaws.com";

fn cluster(name: &str) -> Cluster {
    Cluster {
        name: name.into(),
        arn: format!("arn:aws:eks:us-east-1:111122223333:cluster/{name}"),
        endpoint: Some(format!("https://{name}.invalid")),
        certificate_authority: Some(BASE64_STANDARD.encode(name)),
        ..Default::default()
    }
}

/// Looks through a proxy for the cluster among `names`, in an EKS whose first `failures` answers are lost.
fn find(facts: &mut Facts, names: &[&str], failures: usize) {
    if facts.kube.server == SERVER {
        facts.kube.server = PROXY.into();
    }
    let calls = Cell::new(0);
    let describe = async |name: &str| match calls.replace(calls.get() + 1) < failures {
        true => Err(Gap::failed("throttled")),
        false => Ok(names.contains(&name).then(|| cluster(name))),
    };
    let list = async || Ok(names.iter().map(ToString::to_string).collect());
    let (found, true_name) =
        eks::identify(&facts.kube, &facts.settings, describe, list).now_or_never().unwrap();
    if let Some(gap) = eks::mismatch(&facts.kube, &facts.settings, &found) {
        facts.aws = Aws { caller: facts.aws.caller.clone(), ..Aws::unknown(gap) };
    }
    (facts.aws.eks, facts.aws.true_name) = (found, true_name);
}

#[test]
fn the_controllers_ca_bundle_does_not_say_which_cluster_this_is() {
    let with_blues_bundle = |name: &'static str| {
        move |facts: &mut Facts| {
            install(facts, &[("CLUSTER_NAME", name), ("CLUSTER_CA_BUNDLE", &BASE64_STANDARD.encode("blue"))]);
            find(facts, &["blue", "green"], 0);
        }
    };
    expect("cluster", Fail, &["CLUSTER_NAME=green"], with_blues_bundle("blue"));
    let greens = format!("CLUSTER_CA_BUNDLE={}", BASE64_STANDARD.encode("green"));
    expect("cluster", Warn, &["which is not EKS's", &greens], with_blues_bundle("green"));
    expect("cluster", Pass, &["cluster/green"], |facts| {
        install(
            facts,
            &[("CLUSTER_NAME", "green"), ("CLUSTER_CA_BUNDLE", &BASE64_STANDARD.encode("red\ngreen"))],
        );
        find(facts, &["green"], 0);
    });
}

#[test]
fn a_proxy_alone_does_not_prove_the_cluster_to_be_another() {
    let cases = [(PROXY, "green", Pass), (PROXY, "proxy", Unknown), (EKS_ADDRESS, "other", Fail)];
    for (server, own_authority, status) in cases {
        expect("cluster", status, &[], |facts| {
            install(facts, &[("CLUSTER_NAME", "green")]);
            facts.kube.server = server.into();
            (facts.kube.pods_authority, facts.kube.own_authority) = (denied(), Some(own_authority.into()));
            find(facts, &["green"], 0);
            assert_eq!(facts.aws.scope.is_err(), status == Fail);
        });
    }
}

#[test]
fn a_call_that_fails_in_passing_does_not_make_the_name_wrong() {
    expect("cluster", Pass, &["cluster/green"], |facts| {
        install(facts, &[("CLUSTER_NAME", "green")]);
        find(facts, &["blue", "green"], 1);
    });
}

#[test]
fn no_fix_changes_an_account_that_is_not_the_clusters() {
    for (names, words) in [(&["demo"][..], "neither the address nor the CA"), (&[], "EKS has no cluster")] {
        let astray = |facts: &mut Facts| {
            (facts.kube.version, facts.kube.dns_service) = (Ok("1.29".into()), Ok(None));
            facts.kube.nodes = Ok(Vec::new());
            find(facts, names, 0);
        };
        expect("cluster", Fail, &[words], astray);
        for name in
            ["controller-role", "rights", "queue", "queue-rules", "spot-role", "discovery", "node-role"]
        {
            expect(name, Unknown, &["another account"], astray);
        }
        let mut facts = healthy();
        astray(&mut facts);
        let commands = commands(&facts, |name| name != "cluster");
        assert!(commands.len() >= 3 && !commands.concat().contains("demo"), "{commands:#?}");
    }
}

#[test]
fn an_endpoint_excuses_a_missing_cluster_only_outside_eks() {
    for (server, status) in [(PROXY, Skip), (EKS_ADDRESS, Fail)] {
        expect("cluster", status, &[], |facts| {
            install(facts, &[("CLUSTER_ENDPOINT", server)]);
            facts.kube.server = server.into();
            find(facts, &[], 0);
            assert_eq!(facts.aws.scope.is_err(), status == Fail);
        });
    }
}

#[test]
fn fixes_name_the_cluster_by_its_true_name() {
    expect("kubernetes", Warn, &["update-cluster-version --name demo "], |facts| {
        install(facts, &[("CLUSTER_NAME", "blue")]);
        (facts.kube.version, facts.aws.true_name) = (Ok("1.29".into()), Some("demo".into()));
    });
}
