use kerf_api::ConditionStatus;

use super::*;

#[test]
fn a_wrong_region_or_name_is_corrected_where_it_was_set() {
    let set =
        "kubectl -n kube-system set env deployment/karpenter --containers=controller AWS_REGION=us-east-1";
    expect("region", Fail, &["is no AWS region", set], |facts| {
        install(facts, &[("AWS_REGION", "us-esat-1")])
    });
    expect("region", Fail, &["is not the cluster's", set], |facts| {
        install(facts, &[("AWS_REGION", "us-east-2")])
    });
    expect("region", Fail, &["kerf doctor --region=us-east-1"], |facts| {
        facts.settings = Settings::default();
        facts.settings.offer(Key::Region, Some("us-east-2"), Source::Flag, "--region");
    });
    expect("region", Unknown, &[], |facts| (facts.aws.location, facts.aws.eks) = (None, denied()));
    expect("cluster", Fail, &["CLUSTER_NAME=prod"], |facts| facts.aws.true_name = Some("prod".into()));
    expect("cluster", Fail, &["EKS has no cluster"], |facts| facts.aws.eks = Ok(None));
    expect("cluster", Fail, &["neither the address nor the CA"], |facts| {
        facts.kube.server = "https://other.invalid".into()
    });
    expect("cluster", Warn, &["never join"], |facts| {
        install(facts, &[("CLUSTER_ENDPOINT", "https://old.invalid")])
    });
    expect("cluster", Skip, &[], |facts| {
        install(facts, &[("CLUSTER_ENDPOINT", SERVER)]);
        facts.aws.eks = Ok(None);
    });
}

#[test]
fn credentials_fail_only_if_nothing_answers() {
    let expired = || Err(Gap::failed("ExpiredToken"));
    expect("credentials", Unknown, &[], |facts| facts.aws.caller = expired());
    expect("credentials", Fail, &["ExpiredToken"], |facts| {
        (facts.aws.caller, facts.aws.eks) = (expired(), denied())
    });
}

#[test]
fn the_controllers_role_must_trust_its_service_account() {
    let irsa = |subject: &'static str, is_annotated: bool| {
        move |facts: &mut Facts| {
            let provider = json!({"Federated": "arn:aws:iam::111122223333:oidc-provider/oidc.invalid/id/1"});
            let condition =
                json!({"StringLike": {"oidc.invalid/id/1:sub": format!("system:serviceaccount:{subject}")}});
            let role = facts.aws.controller_role.as_mut().unwrap().as_mut().unwrap();
            role.trust_policy = trusting(provider, json!("sts:AssumeRoleWithWebIdentity"), condition);
            facts.aws.association = Ok(None);
            let annotations = json!({"eks.amazonaws.com/role-arn": is_annotated.then_some(ROLE)});
            facts.kube.service_account = Ok(Some(json!({"metadata": {"annotations": annotations}})));
        }
    };
    expect("controller-role", Pass, &["IRSA"], irsa("kube-system:*", true));
    // The fix keeps what the policy had.
    let both = ["serviceaccount:karpenter:karpenter", "serviceaccount:kube-system:karpenter"];
    expect("controller-role", Fail, &both, irsa("karpenter:karpenter", true));
    expect(
        "controller-role",
        Fail,
        &["annotate serviceaccount karpenter"],
        irsa("kube-system:karpenter", false),
    );
    expect("controller-role", Fail, &["create-pod-identity-association"], |facts| {
        facts.aws.association = Ok(None)
    });
    expect("controller-role", Unknown, &["service:Read"], |facts| facts.aws.association = denied());
    expect("controller-role", Fail, &["IAM has no role"], |facts| facts.aws.controller_role = Ok(None));
    expect("controller-role", Fail, &["sts:TagSession"], |facts| {
        let role = facts.aws.controller_role.as_mut().unwrap().as_mut().unwrap();
        role.trust_policy = role.trust_policy.replace("TagSession", "Other");
    });
}

#[test]
fn the_queue_must_exist_and_be_fed() {
    fn queue(facts: &mut Facts) -> &mut Queue {
        facts.aws.queue.as_mut().unwrap().as_mut().unwrap()
    }
    let url = [("INTERRUPTION_QUEUE", "https://queue.invalid/1/demo")];
    expect("queue", Fail, &["bare name", "INTERRUPTION_QUEUE=demo"], |facts| install(facts, &url));
    expect("queue", Fail, &["INTERRUPTION_QUEUE=demo"], |facts| {
        install(facts, &[("INTERRUPTION_QUEUE", "dmeo")]);
        facts.aws.queue = Ok(None);
    });
    expect("queue", Warn, &["No interruption queue"], |facts| install(facts, &[("INTERRUPTION_QUEUE", "")]));
    expect("queue", Warn, &["set-queue-attributes"], |facts| {
        queue(facts).attributes.as_mut().unwrap().policy = None
    });
    expect("queue", Fail, &["aws/sqs"], |facts| {
        queue(facts).attributes.as_mut().unwrap().kms_master_key_id = Some("alias/aws/sqs".into());
    });
    expect("queue-rules", Fail, &["enable-rule --name all"], |facts| {
        queue(facts).rules.as_mut().unwrap()[0].state = "DISABLED".into();
    });
    expect("queue-rules", Warn, &["AWS Health Event", "put-targets --rule demo-kerf-health"], |facts| {
        queue(facts).rules.as_mut().unwrap()[0].event_pattern = Some(r#"{"source": ["aws.ec2"]}"#.into());
    });
    expect("spot-role", Fail, &["NodePool default", "create-service-linked-role"], |facts| {
        facts.aws.has_spot_role = Ok(false)
    });
}

#[test]
fn the_node_role_is_judged_by_the_clusters_authentication_mode() {
    const WITH_PATH: &str = "arn:aws:iam::111122223333:role/eks/KarpenterNodeRole-demo";
    let mapping = |arn: &str, group: &str| {
        format!(
            "- rolearn: {arn}\n  username: system:node:{{{{EC2PrivateDNSName}}}}\n  groups: [system:bootstrappers, {group}]"
        )
    };
    let good = mapping(NODE_ROLE, "system:nodes");
    let cases = [
        ("API_AND_CONFIG_MAP", None, String::new(), Fail, "neither aws-auth nor an access entry"),
        ("API_AND_CONFIG_MAP", None, good.clone(), Pass, "is in aws-auth"),
        ("API_AND_CONFIG_MAP", Some("STANDARD"), good.clone(), Fail, "delete-access-entry"),
        (
            "API_AND_CONFIG_MAP",
            None,
            mapping(WITH_PATH, "system:nodes"),
            Fail,
            "path, which must be left out",
        ),
        ("API_AND_CONFIG_MAP", None, mapping(NODE_ROLE, "admins"), Fail, "does not put it in system:nodes"),
        ("API_AND_CONFIG_MAP", None, "- [".into(), Fail, "not a list in YAML"),
        ("API", None, good.clone(), Fail, &format!("--principal-arn {WITH_PATH} --type EC2_LINUX")),
        ("API", Some("EC2_WINDOWS"), String::new(), Pass, "has an access entry"),
        ("CONFIG_MAP", None, String::new(), Fail, &format!("--arn {NODE_ROLE} --username 'system:node:{{{{")),
        ("CONFIG_MAP", None, good, Pass, "is in aws-auth"),
    ];
    let stage = |facts: &mut Facts, found: Seen<Option<&str>>| {
        let Ok(NodeRole::Found { arn, entry, .. }) = &mut class(facts).role else { unreachable!() };
        *arn = WITH_PATH.into();
        *entry = found.map(|it| it.map(|it| AccessEntry { entry_type: it.into(), ..Default::default() }));
    };
    for (mode, entry, map_roles, status, words) in cases {
        expect("node-role", status, &[words], |facts| {
            facts.aws.eks.as_mut().unwrap().as_mut().unwrap().authentication_mode = Some(mode.into());
            facts.kube.aws_auth = Ok(json!({"mapRoles": map_roles}));
            stage(facts, Ok(entry));
        });
    }
    expect("node-role", Unknown, &[], |facts| stage(facts, denied()));
    expect("node-role", Unknown, &[], |facts| {
        stage(facts, Ok(None));
        facts.kube.aws_auth = denied();
    });
    expect("node-role", Fail, &["--type EC2_WINDOWS"], |facts| {
        edit_class(facts, |class| class.spec.ami_selector_terms[0].alias = Some("windows2022@latest".into()));
    });
}

#[test]
fn what_a_class_selects_must_exist_and_have_room() {
    let condition = |type_: &'static str, status, message: &'static str| {
        move |facts: &mut Facts| {
            class(facts).status.as_mut().unwrap().conditions.set(type_, status, "Why", message, 0, NOW);
        }
    };
    let tag = r#"--resources subnet-a subnet-b --tags '[{"Key":"karpenter.sh/discovery","Value":"demo"}]'"#;
    expect("discovery", Fail, &[tag], condition("SubnetsReady", ConditionStatus::False, ""));
    let denial = "ec2:DescribeSubnets failed: UnauthorizedOperation: no; check that the IAM policy of kerf's role allows it";
    let own = ["your AWS credentials lack the right ec2:DescribeSubnets"];
    expect("discovery", Unknown, &own, condition("SubnetsReady", ConditionStatus::Unknown, denial));
    expect("discovery", Warn, &["sg-1 in vpc-2"], |facts| {
        class(facts).security_groups.as_mut().unwrap()[0].vpc_id = "vpc-2".into()
    });
    expect("images", Fail, &["al2023@latest"], condition("AMIsReady", ConditionStatus::False, ""));
    let same_system = r#"{"spec":{"amiSelectorTerms":[{"alias":"bottlerocket@latest"}]}}"#;
    expect("images", Fail, &[same_system], |facts| {
        edit_class(facts, |class| {
            class.spec.ami_family = Some(kerf_api::AmiFamily::Custom);
            class.spec.ami_selector_terms[0].alias = Some("bottlerocket@v0.0.1".into());
        });
        condition("AMIsReady", ConditionStatus::False, "")(facts);
    });
    expect("images", Warn, &["ami-1"], |facts| {
        class(facts).status.as_mut().unwrap().amis[0].deprecated = true
    });

    let free = |counts: [i32; 2], variables: &'static [(&str, &str)]| {
        move |facts: &mut Facts| {
            install(facts, variables);
            let subnets = class(facts).subnets.as_mut().unwrap();
            subnets
                .iter_mut()
                .zip(counts)
                .for_each(|(subnet, count)| subnet.available_ip_address_count = count);
        }
    };
    expect("addresses", Warn, &["subnet-b in us-east-1b has 29"], free([30, 29], &[]));
    expect("addresses", Fail, &["create-subnet --vpc-id vpc-1"], free([0, 3], &[]));
    expect("addresses", Pass, &[], free([1, 3], &[("RESERVED_ENIS", "1")]));
}

#[test]
fn a_rule_for_several_notices_is_enabled_once() {
    let mut facts = healthy();
    facts.aws.queue.as_mut().unwrap().as_mut().unwrap().rules.as_mut().unwrap()[0].state = "DISABLED".into();
    assert_eq!(commands(&facts, |_| true), ["aws events enable-rule --name all --region us-east-1"]);
}

#[test]
fn queues_with_long_names_share_no_rule() {
    let mut names = std::collections::BTreeSet::new();
    for queue in [47, 48, 79].into_iter().flat_map(|length| ["a", "b"].map(|end| "q".repeat(length) + end)) {
        let mut facts = healthy();
        install(&mut facts, &[("INTERRUPTION_QUEUE", &queue)]);
        (facts.aws.queue, facts.aws.has_usual_queue) = (Ok(None), false);
        for command in commands(&facts, |name| name == "queue") {
            let Some(rest) = command.strip_prefix("aws events put-rule --name ") else { continue };
            let name = rest.split(' ').next().unwrap();
            assert!(name.len() <= 64 && names.insert(name.to_owned()), "{name}");
        }
    }
    assert_eq!(names.len(), 6 * 5);
}
