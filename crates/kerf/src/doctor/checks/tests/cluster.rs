use kerf_api::ConditionStatus;

use super::*;

const POOLS: &str = "nodepools.karpenter.sh";

fn crd<'a>(facts: &'a mut Facts, name: &str) -> &'a mut Value {
    facts.kube.crds.as_mut().unwrap().get_mut(name).unwrap()
}

fn own(crd: &mut Value, release: &str) {
    crd["metadata"]["labels"] = json!({"app.kubernetes.io/managed-by": "Helm"});
    crd["metadata"]["annotations"] =
        json!({"meta.helm.sh/release-name": release, "meta.helm.sh/release-namespace": "ops"});
}

#[test]
fn the_version_must_be_one_that_is_supported() {
    for (version, status) in
        [("1.25", Fail), ("1.29", Warn), ("1.30", Pass), ("1.36", Pass), ("1.37", Warn), ("2.x", Unknown)]
    {
        expect("kubernetes", status, &[version], |facts| facts.kube.version = Ok(version.into()));
    }
    expect("kubernetes", Fail, &["refused"], |facts| facts.kube.version = Err(Gap::failed("refused")));
}

#[test]
fn crds_are_applied_only_once_old_versions_are_gone() {
    expect("crds", Fail, &[POOLS, "kerf crds | kubectl apply"], |facts| {
        drop(facts.kube.crds.as_mut().unwrap().remove(POOLS))
    });
    expect("crds", Fail, &["(v1beta1)", "kerf migrate"], |facts| {
        crd(facts, POOLS)["status"] = json!({"storedVersions": ["v1beta1", "v1"]});
    });
    expect("crds", Fail, &["provisioners.v1alpha5.karpenter.sh", "kerf migrate"], |facts| {
        let crd = json!({"spec": {"versions": [{"name": "v1alpha5", "storage": true}]}});
        *facts.kube.crds.as_mut().unwrap() = [("provisioners.karpenter.sh".into(), crd)].into();
    });
    for (gates, status) in [("", Pass), ("NodeOverlay=true", Fail)] {
        expect("crds", status, &[], |facts| {
            install(facts, &[("FEATURE_GATES", gates)]);
            facts.kube.crds.as_mut().unwrap().remove("nodeoverlays.karpenter.sh");
        });
    }
}

#[test]
fn strays_join_the_release_that_owns_the_other_crds() {
    let own_all = |facts: &mut Facts| {
        facts.kube.crds.as_mut().unwrap().values_mut().for_each(|crd| own(crd, "karpenter-crd"))
    };
    expect("crd-ownership", Pass, &["karpenter-crd in ops"], own_all);
    expect("crd-ownership", Warn, &["--install kerf-crd"], |facts| {
        own(&mut controller(facts).object, "kerf")
    });
    expect("crd-ownership", Fail, &["--install karpenter-crd charts/kerf-crd --namespace ops"], |facts| {
        own_all(facts);
        crd(facts, POOLS)["metadata"]["labels"] = Value::Null;
    });
    expect("crd-ownership", Fail, &["helm upgrade --install karpenter-crd"], |facts| {
        own_all(facts);
        facts.settings.offer(Key::CrdRelease, Some("kerf-crd"), Source::Flag, "");
    });
}

#[test]
fn only_karpenters_own_webhooks_are_stale() {
    let hook = |name: &'static str| {
        move |facts: &mut Facts| {
            let configuration = json!({"metadata": {"name": name}, "webhooks": [{"name": name}]});
            facts.kube.webhooks = Ok(vec![("validatingwebhookconfigurations", configuration)]);
        }
    };
    expect("webhooks", Pass, &[], hook("karpenter.policy.example"));
    let stale = hook("validation.webhook.config.karpenter.sh");
    expect("webhooks", Fail, &["delete validatingwebhookconfigurations validation.webhook.config"], stale);
    expect("webhooks", Warn, &["once the old Karpenter has stopped"], |facts| {
        stale(facts);
        controller(facts).container["ports"] = json!([{"name": "https-webhook"}]);
    });
    for (stored, fix) in [("v1", "turn conversion off"), ("v1beta1", "leave conversion on")] {
        expect("webhooks", Fail, &[fix], |facts| {
            crd(facts, POOLS)["spec"]["conversion"] = json!({"strategy": "Webhook"});
            crd(facts, POOLS)["status"] = json!({"storedVersions": [stored]});
        });
    }
}

#[test]
fn what_the_alpha_api_left_is_named() {
    expect("old-objects", Warn, &["Provisioner made: a"], |facts| {
        facts.kube.nodes.as_mut().unwrap()[0]["metadata"]["labels"] =
            json!({"karpenter.sh/provisioner-name": "old"});
    });
    expect("old-objects", Fail, &["kubelet settings", "nodepools.v1.karpenter.sh"], |facts| {
        let pool = std::sync::Arc::make_mut(&mut facts.kube.fleet.as_mut().unwrap().pools[0]);
        pool.metadata.annotations = Some([(kerf_api::legacy::PARKED_KUBELET.into(), "{}".into())].into());
    });
    expect("old-objects", Warn, &["INTERRUPTION_QUEUE=old"], |facts| {
        install(facts, &[("INTERRUPTION_QUEUE", "")]);
        facts.kube.global_settings = Ok(json!({"aws.interruptionQueueName": "old"}));
    });
}

#[test]
fn the_controller_must_not_depend_on_its_own_nodes() {
    let own_node = |facts: &mut Facts| {
        facts.kube.nodes.as_mut().unwrap()[0]["metadata"]["labels"] =
            json!({"karpenter.sh/nodepool": "default"});
    };
    let terms = |terms: Value| {
        move |facts: &mut Facts| {
            let affinity =
                &mut controller(facts).object["spec"]["template"]["spec"]["affinity"]["nodeAffinity"];
            affinity["requiredDuringSchedulingIgnoredDuringExecution"]["nodeSelectorTerms"] = terms;
        }
    };
    let term = |key: &str, operator: &str| json!({"matchExpressions": [{"key": key, "operator": operator}]});
    expect("placement", Fail, &["runs on a,", "eksctl create nodegroup"], own_node);
    expect("placement", Pass, &[], terms(json!([term("eks.amazonaws.com/nodegroup", "Exists")])));
    let old = term("karpenter.sh/provisioner-name", "DoesNotExist");
    let both = r#"provisioner-name","operator":"DoesNotExist"},{"key":"karpenter.sh/nodepool""#;
    expect("placement", Warn, &[both], terms(json!([term("karpenter.sh/nodepool", "DoesNotExist"), old])));

    expect("dns", Warn, &["All pods of kube-dns"], own_node);
    expect("dns", Fail, &[r#""dnsPolicy":"Default""#], |facts| facts.kube.dns_slices = Ok(Vec::new()));
    expect("dns", Pass, &[], |facts| {
        facts.kube.dns_slices = Ok(Vec::new());
        controller(facts).object["spec"]["template"]["spec"]["dnsPolicy"] = "Default".into();
    });
    expect("dns", Warn, &["no Service"], |facts| facts.kube.dns_service = Ok(None));
    for (server, status) in [("169.254.20.10", Pass), ("172.20.0.10", Warn)] {
        expect("dns", status, &[], |facts| {
            edit_class(facts, |class| {
                class.spec.kubelet.get_or_insert_default().cluster_dns = Some(vec![server.into()])
            });
        });
    }
}

#[test]
fn two_controllers_must_share_one_lease() {
    let lease = |namespace: &'static str, age: i64| {
        move |facts: &mut Facts| {
            let spec =
                json!({"holderIdentity": "old", "renewTime": NOW - jiff::SignedDuration::from_secs(age)});
            facts.kube.leases = Ok(vec![json!({"metadata": {"namespace": namespace}, "spec": spec})]);
            facts.kube.deployments.as_mut().unwrap().push(deployment(namespace, json!([])));
        }
    };
    expect("lease", Pass, &["held by old"], lease("kube-system", 1));
    expect(
        "lease",
        Fail,
        &["kubectl -n karpenter scale deployment/karpenter --replicas=0"],
        lease("karpenter", 1),
    );
    expect("lease", Fail, &["get lease"], |facts| {
        facts.kube.deployments.as_mut().unwrap().clear();
        lease("karpenter", 1)(facts);
    });
    expect("lease", Pass, &[], lease("karpenter", 600));
    expect("lease", Fail, &["all act at once"], |facts| {
        install(facts, &[("DISABLE_LEADER_ELECTION", "true")])
    });
    for (variable, value, status) in [("LEADER_ELECTION_NAME", "other", Fail), ("OBSERVE", "true", Pass)] {
        expect("lease", status, &[], |facts| {
            facts
                .kube
                .deployments
                .as_mut()
                .unwrap()
                .push(deployment("ops", json!([{"name": variable, "value": value}])));
        });
    }
}

#[test]
fn what_the_controller_itself_shows_is_passed_on() {
    expect("controller", Fail, &["0 of 2", "logs p --previous"], |facts| {
        controller(facts).object["status"] = json!({});
        let status = json!({"containerStatuses": [{"state": {"waiting": {"reason": "CrashLoopBackOff"}}}]});
        facts.kube.pods = Ok(vec![json!({"metadata": {"name": "p"}, "status": status})]);
    });
    expect("configuration", Fail, &["RunInstancesAuthCheckFailed"], |facts| {
        edit_class(facts, |class| {
            class.set_condition(
                "ValidationSucceeded",
                ConditionStatus::False,
                "RunInstancesAuthCheckFailed",
                "no",
                NOW,
            );
        });
    });
    expect("configuration", Fail, &["no EC2NodeClass default"], |facts| {
        facts.kube.fleet.as_mut().unwrap().classes.clear()
    });
}

#[test]
fn kerf_is_recognised_under_any_image() {
    let with = |command: Value| {
        let containers = json!([{"image": "example.com/autoscaler:1", "command": command}]);
        crate::live::deployment::Deployment::recognise(
            json!({"spec": {"template": {"spec": {"containers": containers}}}}),
        )
    };
    assert!(with(json!(["kerf", "run"])).is_some_and(|it| it.is_kerf));
    assert!(with(json!(["npm", "run"])).is_none());
}

#[test]
fn a_release_that_holds_more_than_the_crds_is_not_replaced() {
    let stage = |facts: &mut Facts| {
        facts.kube.crds.as_mut().unwrap().values_mut().for_each(|crd| own(crd, "platform"));
        crd(facts, POOLS)["metadata"]["labels"] = Value::Null;
        facts.settings.offer(Key::CrdRelease, Some("kerf-crd"), Source::Flag, "");
    };
    expect("crd-ownership", Fail, &["removes all else in the release platform", "--install platform"], stage);

    let with_controller: fn(&mut Facts) = |facts| own(&mut controller(facts).object, "platform");
    let with_pool: fn(&mut Facts) = |facts| {
        let marks = [("meta.helm.sh/release-name", "platform"), ("meta.helm.sh/release-namespace", "ops")];
        let pool = Arc::make_mut(&mut facts.kube.fleet.as_mut().unwrap().pools[0]);
        pool.metadata.annotations = Some(marks.map(|(key, value)| (key.into(), value.into())).into());
    };
    for (hold, held) in
        [(with_controller, "Deployment kube-system/karpenter"), (with_pool, "NodePool default")]
    {
        expect("crd-ownership", Fail, &["CRD subchart", held], |facts| {
            stage(facts);
            hold(facts);
            let commands = commands(facts, |_| true);
            assert!(!commands.iter().any(|line| line.starts_with("helm")), "{commands:#?}");
        });
    }
}
