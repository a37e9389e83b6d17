use serde_json::json;

use super::*;
use crate::manifest;

const NETWORK: &str = "subnetSelector: {a: b}, securityGroupSelector: {a: b}";
const TERMS: &str = "subnetSelectorTerms: [{id: subnet-1}], securityGroupSelectorTerms: [{id: sg-1}]";

fn object(version: &str, kind: &str, name: &str, spec: &str) -> String {
    format!("---\napiVersion: {version}\nkind: {kind}\nmetadata: {{name: {name}}}\nspec: {{{spec}}}\n")
}

fn provisioner(name: &str, spec: &str) -> String {
    object("karpenter.sh/v1alpha5", "Provisioner", name, &format!("providerRef: {{name: default}}, {spec}"))
}

fn template(spec: &str) -> String {
    let spec = format!("{NETWORK}, instanceProfile: nodes, {spec}");
    object("karpenter.k8s.aws/v1alpha1", "AWSNodeTemplate", "default", &spec)
}

fn beta_pool(name: &str, node: &str, rest: &str) -> String {
    let spec =
        format!("template: {{spec: {{nodeClassRef: {{name: default}}, requirements: [], {node}}}}}, {rest}");
    object("karpenter.sh/v1beta1", "NodePool", name, &spec)
}

fn beta_class(spec: &str) -> String {
    let spec = format!("{TERMS}, role: nodes, amiFamily: AL2023, {spec}");
    object("karpenter.k8s.aws/v1beta1", "EC2NodeClass", "default", &spec)
}

fn config_map(data: &str) -> String {
    format!(
        "---\napiVersion: v1\nkind: ConfigMap\nmetadata: {{name: karpenter-global-settings}}\ndata: {{{data}}}\n"
    )
}

fn documents(text: &str) -> Vec<Document> {
    let parsed = manifest::parse("f", text.as_bytes()).unwrap().into_iter();
    parsed.flat_map(|(line, value)| manifest::objects_in("f", line, value).unwrap()).collect()
}

/// Also checks that the result is final: converting it again changes nothing.
fn convert(parts: &[String]) -> Migration {
    let migration = migrate(&documents(&parts.concat()), None).unwrap();
    let text: String = migration.objects.iter().map(Value::to_string).collect();
    manifest::tests::read("result", text.as_bytes()).unwrap();
    let again = migrate(&documents(&text), None).unwrap();
    assert_eq!(again.objects, migration.objects);
    assert!(!again.is_from_old_cluster);
    migration
}

fn error(parts: &[String]) -> String {
    let errors = migrate(&documents(&parts.concat()), None).unwrap_err();
    errors.iter().map(ToString::to_string).collect::<Vec<_>>().join("\n")
}

impl Migration {
    fn spec(&self, kind: &str, name: &str) -> &Value {
        &self.objects.iter().find(|it| it["kind"] == kind && it["metadata"]["name"] == name).unwrap()["spec"]
    }

    fn class_of(&self, pool: &str) -> (&str, &Value) {
        let name = self.spec("NodePool", pool)["template"]["spec"]["nodeClassRef"]["name"].as_str().unwrap();
        (name, self.spec("EC2NodeClass", name))
    }

    fn actions(&self) -> Vec<&str> {
        self.notes.iter().filter(|note| note.level == Level::Action).map(|note| &*note.remark.field).collect()
    }
}

fn class(parts: &[String]) -> Value {
    convert(parts).spec("EC2NodeClass", "default").clone()
}

#[test]
fn a_bare_provisioner_and_template_get_their_old_defaults() {
    let migration = convert(&[provisioner("default", ""), template("")]);
    assert_eq!(
        *migration.spec("NodePool", "default"),
        json!({
            "template": {"spec": {
                "nodeClassRef": {"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": "default"},
                "expireAfter": "Never",
                "requirements": [
                    {"key": "kubernetes.io/os", "operator": "In", "values": ["linux"]},
                    {"key": "kubernetes.io/arch", "operator": "In", "values": ["amd64"]},
                    {"key": "karpenter.sh/capacity-type", "operator": "In", "values": ["on-demand"]},
                    {"key": "karpenter.k8s.aws/instance-category", "operator": "In", "values": ["c", "m", "r"]},
                    {"key": "karpenter.k8s.aws/instance-generation", "operator": "Gt", "values": ["2"]},
                ],
            }},
            "disruption": {
                "consolidationPolicy": "WhenEmpty",
                "consolidateAfter": "Never",
                "budgets": [{"nodes": "10%"}, {"nodes": "0", "reasons": ["Drifted"]}],
            },
        })
    );
    assert_eq!(
        *migration.spec("EC2NodeClass", "default"),
        json!({
            "amiFamily": "AL2",
            "amiSelectorTerms": [{"alias": "al2@latest"}],
            "instanceProfile": "nodes",
            "subnetSelectorTerms": [{"tags": {"a": "b"}}],
            "securityGroupSelectorTerms": [{"tags": {"a": "b"}}],
            "metadataOptions": {
                "httpEndpoint": "enabled", "httpProtocolIPv6": "disabled",
                "httpPutResponseHopLimit": 2, "httpTokens": "required",
            },
        })
    );
    assert!(migration.actions().is_empty() && migration.is_from_old_cluster);
}

#[test]
fn every_field_of_a_provisioner_finds_its_place() {
    let spec = "labels: {team: a}, annotations: {karpenter.sh/do-not-consolidate: 'true', x: z}, weight: 7,
        taints: [{key: t, effect: NoSchedule}], startupTaints: [{key: s, effect: NoExecute}],
        limits: {resources: {cpu: 100, memory: 1Ti}}, consolidation: {enabled: true}, ttlSecondsUntilExpired: 600,
        kubeletConfiguration: {containerRuntime: containerd, maxPods: 20, systemReserved: {cpu: 1}},
        requirements: [{key: beta.kubernetes.io/arch, operator: In, values: [arm64]},
                       {key: karpenter.sh/capacity-type, operator: Exists},
                       {key: beta.kubernetes.io/instance-type, operator: NotIn, values: [t2.nano]}]";
    let migration =
        convert(&[provisioner("p", spec), template(""), config_map("featureGates.driftEnabled: 'true'")]);
    let pool = migration.spec("NodePool", "p");
    assert_eq!(
        pool["template"]["metadata"],
        json!({"labels": {"team": "a"}, "annotations": {"karpenter.sh/do-not-disrupt": "true", "x": "z"}})
    );
    let node = &pool["template"]["spec"];
    assert_eq!(
        json!([node["taints"][0]["key"], node["startupTaints"][0]["key"], node["expireAfter"]]),
        json!(["t", "s", "600s"])
    );
    let requirements = node["requirements"].as_array().unwrap();
    assert_eq!(
        requirements[3..],
        [json!({"key": "kubernetes.io/os", "operator": "In", "values": ["linux"]})]
    );
    assert_eq!(json!([pool["limits"], pool["weight"]]), json!([{"cpu": 100, "memory": "1Ti"}, 7]));
    assert_eq!(
        pool["disruption"],
        json!({"consolidationPolicy": "WhenEmptyOrUnderutilized", "consolidateAfter": "0s"})
    );
    assert_eq!(migration.class_of("p").1["kubelet"], json!({"maxPods": 20, "systemReserved": {"cpu": "1"}}));
    assert!(migration.actions().is_empty());

    let migration = convert(&[provisioner("p", "ttlSecondsAfterEmpty: 0, consolidation: {enabled: false}")]);
    let disruption = &migration.spec("NodePool", "p")["disruption"];
    assert_eq!([&disruption["consolidationPolicy"], &disruption["consolidateAfter"]], ["WhenEmpty", "0s"]);
}

#[test]
fn commas_in_selectors_become_terms() {
    let class = class(&[template(
        "subnetSelector: {Name: 'a, b', tier: 'x,z', any: '*'}, securityGroupSelector: {aws-ids: 'sg-1, sg-2'},
         amiSelector: {'aws::name': base-*, 'aws::owners': 'self,123'}",
    )]);
    let tags = |name, tier| json!({"tags": {"Name": name, "tier": tier, "any": "*"}});
    assert_eq!(
        class["subnetSelectorTerms"],
        json!([tags("a", "x"), tags("a", "z"), tags("b", "x"), tags("b", "z")])
    );
    assert_eq!(class["securityGroupSelectorTerms"], json!([{"id": "sg-1"}, {"id": "sg-2"}]));
    assert_eq!(
        class["amiSelectorTerms"],
        json!([{"name": "base-*", "owner": "self"}, {"name": "base-*", "owner": "123"}])
    );
    assert_eq!(class["amiFamily"], "AL2");

    let class = self::class(&[template("amiSelector: {'aws::owners': self}")]);
    assert_eq!(class["amiSelectorTerms"], json!([{"name": "*", "owner": "self"}]));
}

#[test]
fn metadata_options_given_in_part_keep_the_defaults_of_their_generation() {
    let part = "metadataOptions: {httpEndpoint: enabled}";
    assert_eq!(
        class(&[template(part)])["metadataOptions"],
        json!({"httpEndpoint": "enabled", "httpPutResponseHopLimit": 1, "httpTokens": "optional"})
    );
    assert_eq!(
        class(&[beta_class(part)])["metadataOptions"],
        json!({"httpEndpoint": "enabled", "httpPutResponseHopLimit": 2})
    );
}

#[test]
fn ubuntu_keeps_its_root_volume_and_sizes_are_rounded_as_they_were() {
    let class = class(&[template("amiFamily: Ubuntu, amiSelector: {'aws::ids': ami-1}")]);
    assert_eq!(class["amiFamily"], "AL2");
    assert_eq!(
        class["blockDeviceMappings"],
        json!([{"deviceName": "/dev/sda1", "rootVolume": true,
                "ebs": {"volumeSize": "20Gi", "volumeType": "gp3", "encrypted": true}}])
    );
    let disks = "amiFamily: Ubuntu, blockDeviceMappings: [{deviceName: /dev/sdb, ebs: {volumeSize: 1.5Ti}},
        {deviceName: /dev/sda1, ebs: {volumeSize: 100G}}, {ebs: {volumeSize: 1025Mi}}]";
    let migration = convert(&[template(disks)]);
    assert_eq!(
        migration.spec("EC2NodeClass", "default")["blockDeviceMappings"],
        json!([{"deviceName": "/dev/sdb", "ebs": {"volumeSize": "1536Gi"}},
               {"deviceName": "/dev/sda1", "rootVolume": true, "ebs": {"volumeSize": "100G"}},
               {"ebs": {"volumeSize": "2Gi"}}])
    );
    assert_eq!(migration.actions(), ["spec.amiFamily"]);
}

#[test]
fn global_settings_move_into_classes() {
    let settings = config_map(
        r#"aws.defaultInstanceProfile: shared, aws.tags: '{"team": "all", "cost": "1"}', aws.assumeRoleARN: x,
           aws.enableENILimitedPodDensity: 'false', aws.interruptionQueueName: q, aws.clusterNme: c"#,
    );
    let migration = convert(&[
        provisioner("a", ""),
        provisioner("b", "kubeletConfiguration: {maxPods: 30}"),
        provisioner("c", "kubeletConfiguration: {maxPods: 110}"),
        template("instanceProfile: null, tags: {team: own}"),
        settings,
    ]);
    let (name, class) = migration.class_of("a");
    assert_eq!((name, migration.class_of("c").0), ("default", "default"));
    assert_eq!(
        json!([class["instanceProfile"], class["tags"], class["kubelet"]]),
        json!(["shared", {"team": "own", "cost": "1"}, {"maxPods": 110}])
    );
    assert_eq!(migration.class_of("b").1["kubelet"], json!({"maxPods": 30}));
    assert_eq!(migration.actions(), ["data.aws.assumeRoleARN", "data.aws.clusterNme"]);
    assert!(migration.notes.iter().any(|note| note.remark.problem.ends_with("settings.interruptionQueue=q")));
}

#[test]
fn what_has_no_equivalent_is_left_to_do() {
    let requirement = "requirements: [{key: karpenter.k8s.aws/instance-pods, operator: Gt, values: ['9']}]";
    let cases: [(String, &[&str]); 9] = [
        (template("instanceProfile: null"), &["spec.instanceProfile"]),
        (
            template("launchTemplate: mine, securityGroupSelector: null"),
            &["spec.launchTemplate", "spec.userData"],
        ),
        (template("tags: {kubernetes.io/cluster/x: owned, fine: a}"), &["spec.tags.kubernetes.io/cluster/x"]),
        (template("amiFamily: Custom, amiSelector: {a: b}, userData: karpenter.sh/unregistered"), &[]),
        (beta_class("userData: 'kind: NodeConfig'"), &["spec.userData"]),
        (beta_class("subnetSelectorTerms: [{tags: {a: 'b,c'}}]"), &["spec.subnetSelectorTerms[0].tags.a"]),
        (provisioner("p", requirement), &["spec.requirements[0]"]),
        (
            provisioner("p", "kubeletConfiguration: {containerRuntime: dockerd}"),
            &["spec.kubeletConfiguration.containerRuntime"],
        ),
        (beta_pool("p", "kubelet: {maxPods: 9}", ""), &["spec.template.spec.kubelet"]),
    ];
    for (text, actions) in cases {
        assert_eq!(convert(std::slice::from_ref(&text)).actions(), actions, "{text}");
    }
    let unfinished = convert(&[template("instanceProfile: null")]).objects[0].to_string();
    assert_eq!(convert(&[unfinished]).actions(), ["spec.instanceProfile"]);
}

#[test]
fn a_beta_pool_keeps_its_meaning() {
    let neuron = "requirements: [{key: karpenter.k8s.aws/instance-accelerator-name, operator: NotIn, values: [inferentia]}]";
    let migration = convert(&[
        beta_pool("a", "resources: {}", ""),
        beta_pool("b", neuron, "weight: 3, limits: {cpu: 5},
            disruption: {consolidationPolicy: WhenEmpty, consolidateAfter: 1m, expireAfter: Never, budgets: [{nodes: '2'}]}"),
        beta_pool("c", "", "disruption: {consolidateAfter: Never}"),
        beta_class("instanceStorePolicy: RAID0"),
    ]);
    let [a, b, c] = ["a", "b", "c"].map(|name| migration.spec("NodePool", name));
    assert_eq!(
        *a,
        json!({
            "template": {"spec": {"expireAfter": "720h", "requirements": [], "nodeClassRef": crate::NodeClassRef::ec2("default")}},
            "disruption": {"consolidationPolicy": "WhenEmptyOrUnderutilized", "consolidateAfter": "0s"},
        })
    );
    assert_eq!(
        b["disruption"],
        json!({"consolidationPolicy": "WhenEmpty", "consolidateAfter": "1m", "budgets": [{"nodes": "2"}]})
    );
    assert_eq!(
        json!([b["template"]["spec"]["expireAfter"], b["weight"], b["limits"]]),
        json!(["Never", 3, {"cpu": 5}])
    );
    assert_eq!(
        b["template"]["spec"]["requirements"][0]["values"],
        json!(["inferentia", "inferentia2", "trainium"])
    );
    assert_eq!(c["disruption"]["consolidateAfter"], "Never");
    let class = migration.class_of("a").1;
    assert_eq!(
        json!([class["amiSelectorTerms"], class["instanceStorePolicy"]]),
        json!([[{"alias": "al2023@latest"}], "RAID0"])
    );
}

#[test]
fn names_are_kept_apart_between_generations_and_kubelets() {
    let inline = format!("provider: {{{NETWORK}, kind: AWS, instanceProfile: inline}}");
    let migration = convert(&[
        provisioner("default", ""),
        object("karpenter.sh/v1alpha5", "Provisioner", "default-big", &inline),
        beta_pool("big", "kubelet: {maxPods: 200}", ""),
        beta_pool("default", "", ""),
        beta_pool("default-alpha", "kubelet: {maxPods: 200}", ""),
        template(""),
        beta_class(""),
    ]);
    let used = |pool| {
        let (name, class) = migration.class_of(pool);
        json!([name, class["instanceProfile"], class["kubelet"]["maxPods"]])
    };
    assert_eq!(used("default"), json!(["default", null, null]));
    assert_eq!(used("default-alpha-2"), json!(["default-alpha", "nodes", null]));
    assert_eq!(used("default-big"), json!(["default-big", "inline", null]));
    assert_eq!(used("big"), json!(["default-big-2", null, 200]));
    assert_eq!(used("default-alpha"), used("big"));
    assert_eq!(migration.objects.len(), 9);

    let long = "a".repeat(63);
    let migration = convert(&[provisioner(&long, ""), beta_pool(&long, "", "")]);
    assert_eq!(migration.objects[0]["metadata"]["name"], format!("{}-2", &long[..61]));
}

#[test]
fn a_provisioner_is_not_given_the_namesake_of_its_missing_template() {
    let migration = convert(&[provisioner("p", ""), beta_class("")]);
    assert_eq!(migration.spec("NodePool", "p")["template"]["spec"]["nodeClassRef"]["name"], "default-alpha");
    assert_eq!(migration.actions(), ["spec.providerRef"]);
}

#[test]
fn a_stored_object_loses_what_was_the_servers_and_a_parked_kubelet_moves() {
    let pool = json!({
        "apiVersion": "karpenter.sh/v1", "kind": "NodePool", "status": {"resources": {}},
        "metadata": {
            "name": "p", "uid": "1", "resourceVersion": "2", "finalizers": ["karpenter.sh/termination"],
            "labels": {"a": "b"},
            "annotations": {
                "karpenter.sh/nodepool-hash": "1", "mine": "kept",
                "compatibility.karpenter.sh/v1beta1-kubelet-conversion": r#"{"maxPods": 9}"#,
            },
        },
        "spec": {"template": {"spec": {"requirements": [], "nodeClassRef": crate::NodeClassRef::ec2("default")}}},
    });
    let spec =
        format!("{TERMS}, role: a, amiSelectorTerms: [{{alias: al2@v1}}], kubelet: {{podsPerCore: 2}}");
    let migration =
        convert(&[object("karpenter.k8s.aws/v1", "EC2NodeClass", "default", &spec), format!("---\n{pool}")]);
    assert_eq!(
        migration.objects[2]["metadata"],
        json!({"name": "p", "labels": {"a": "b"}, "annotations": {"mine": "kept"}})
    );
    assert_eq!(migration.class_of("p").1["kubelet"], json!({"maxPods": 9}));
    assert_eq!(migration.spec("EC2NodeClass", "default")["kubelet"], json!({"podsPerCore": 2}));
    assert!(migration.is_from_old_cluster);
}

#[test]
fn a_mistake_is_named_by_the_field_as_it_was_written() {
    let inline = format!("provider: {{{NETWORK}, blockDeviceMappings: [{{deviceNme: a}}]}}");
    let cases = [
        (
            provisioner("p", "ttlSecondAfterEmpty: 3"),
            "f:2: Provisioner p: spec.ttlSecondAfterEmpty: is not a known field: did you mean ttlSecondsAfterEmpty?",
        ),
        (provisioner("p", "limits: {cpu: 3}"), "spec.limits.cpu: is not a known field"),
        (provisioner("p", "limits: {resources: {cpu: lots}}"), " spec.limits.resources.cpu: "),
        (
            provisioner("p", "taints: [{key: a, effect: NoSchedule, valeu: b}]"),
            " spec.taints[0].valeu: is not a known",
        ),
        (provisioner("p", "labels: {karpenter.sh/x: a}"), " spec.labels: "),
        (provisioner("p", "ttlSecondsAfterEmpty: -1"), " spec.ttlSecondsAfterEmpty: "),
        (provisioner("p", "ttlSecondsAfterEmpty: 1, consolidation: {enabled: true}"), "cannot go with"),
        (provisioner("p", "provider: {}"), "needs either providerRef or provider"),
        (
            provisioner("p", "kubeletConfiguration: {maxPod: 1}") + &template(""),
            "Provisioner p: spec.kubeletConfiguration.maxPod: ",
        ),
        (
            provisioner("p", "weight: 1") + &provisioner("p", "weight: 2"),
            "f:7: Provisioner p: metadata.name: is also defined, differently, at f:2",
        ),
        (provisioner("p", "") + "sepc: {}", " sepc: is not a known field"),
        (
            object("karpenter.sh/v1alpha5", "Provisioner", "p", &inline),
            " spec.provider.blockDeviceMappings[0].deviceNme: ",
        ),
        (object("karpenter.sh/v1alpha5", "provisioner", "p", ""), "must be spelt Provisioner"),
        (object("karpenter.sh/v1alpha4", "Provisioner", "p", ""), "is not one of karpenter.sh/v1alpha5"),
        (object("karpenter.sh/v1alpha5", "Provisoner", "p", ""), "cannot be converted"),
        (
            template("subnetSelector: {aws-ids: subnet-1, a: b}"),
            "spec.subnetSelector.aws-ids: cannot go with",
        ),
        (template("subnetSelector: {aws-ids: sg-1}"), " spec.subnetSelector: \"sg-1\""),
        (template("subnetSelector: {a: '1,2,3,4,5,6', b: '1,2,3,4,5,6'}"), "more than the 30 terms"),
        (template("amiFamily: al2"), "spec.amiFamily: \"al2\" is not one of"),
        (template("metadataOptions: 3"), "spec.metadataOptions: must be a map"),
        (beta_class("kubelet: {}"), "spec.kubelet: is not a known field"),
        (beta_pool("p", "expireAfter: 1h", ""), "spec.template.spec.expireAfter: is not a known field"),
        (beta_pool("p", "", "disruption: {expireAfter: 30d}"), " spec.disruption.expireAfter: "),
        (beta_pool("p", "", "disruption: {consolidationPolicy: WhenEmpty}"), "is required with WhenEmpty"),
        (config_map("aws.tags: a=b"), "data.aws.tags: must be a JSON map"),
    ];
    for (text, expected) in cases {
        let message = error(&[text]);
        assert!(message.contains(expected), "{message:?} lacks {expected:?}");
    }
}

/// Indexing JSON to write to it panics on the wrong type, so every field is tried with each.
#[test]
fn a_value_of_the_wrong_type_is_refused_or_kept_but_never_a_crash() {
    fn pointers(value: &Value, at: String, all: &mut Vec<String>) {
        match value {
            Value::Object(fields) => {
                fields.iter().for_each(|(key, it)| pointers(it, format!("{at}/{key}"), all))
            }
            Value::Array(items) => items.iter().for_each(|it| pointers(it, format!("{at}/0"), all)),
            _ => {}
        }
        all.push(at);
    }
    let class = "amiFamily: Ubuntu, tags: {a: b}, metadataOptions: {}, blockDeviceMappings: [{ebs: {volumeSize: 1Gi}}]";
    let v1 = format!("{TERMS}, role: a, amiSelectorTerms: [{{alias: al2@v1}}], kubelet: {{}}");
    let settings = config_map(r#"aws.enableENILimitedPodDensity: 'false', aws.tags: '{"c": "d"}'"#);
    let pairs = [
        provisioner(
            "p",
            "annotations: {}, requirements: [{key: a, operator: Exists}], kubeletConfiguration: {kubeReserved: {}}",
        ) + &template(class),
        beta_pool("p", "kubelet: {maxPods: 1}", "disruption: {budgets: []}") + &beta_class(class),
        object("karpenter.k8s.aws/v1", "EC2NodeClass", "default", &v1),
    ];
    for pair in pairs {
        let sound = documents(&(pair + &settings));
        for (index, document) in sound.iter().enumerate() {
            let mut all = Vec::new();
            pointers(&document.value, String::new(), &mut all);
            for (pointer, wrong) in all.iter().flat_map(|it| [(it, json!(1.5)), (it, json!([[]]))]) {
                let mut spoilt = sound.clone();
                *spoilt[index].value.pointer_mut(pointer).unwrap() = wrong;
                for object in migrate(&spoilt, None).map(|it| it.objects).unwrap_or_default() {
                    crate::admit(object).unwrap();
                }
            }
        }
    }
}

#[test]
fn workloads_with_old_markers_are_reported() {
    let affinity = |rules: &str| {
        format!(
            "affinity: {{nodeAffinity: {{requiredDuringSchedulingIgnoredDuringExecution: {{nodeSelectorTerms: [{{matchExpressions: [{rules}]}}]}}}}}}"
        )
    };
    let old = "{key: karpenter.sh/provisioner-name, operator: DoesNotExist}";
    let cases: [(&str, String, &[&str]); 7] = [
        (
            "karpenter.sh/do-not-evict: 'true'",
            String::new(),
            &["metadata.annotations.karpenter.sh/do-not-evict"],
        ),
        ("karpenter.sh/do-not-evict: 'true', karpenter.sh/do-not-disrupt: 'true'", String::new(), &[]),
        (
            "",
            "nodeSelector: {karpenter.sh/provisioner-name: default}".into(),
            &["nodeSelector.karpenter.sh/provisioner-name"],
        ),
        ("", "tolerations: [{key: karpenter.sh/disruption}]".into(), &["tolerations[0]"]),
        (
            "",
            "topologySpreadConstraints: [{topologyKey: karpenter.sh/provisioner-name}]".into(),
            &["Constraints[0]"],
        ),
        ("", affinity(old), &["matchExpressions[0]"]),
        ("", affinity(&format!("{old}, {{key: karpenter.sh/nodepool, operator: DoesNotExist}}")), &[]),
    ];
    for (annotations, spec, expected) in cases {
        let spec = format!("template: {{metadata: {{annotations: {{{annotations}}}}}, spec: {{{spec}}}}}");
        let workload = object("argoproj.io/v1alpha1", "Rollout", "web", &spec);
        let migration =
            convert(&[workload, provisioner("default", ""), template(""), beta_pool("default", "", "")]);
        let actions = migration.actions();
        assert!(
            actions.len() == expected.len() && actions.iter().zip(expected).all(|(a, b)| a.ends_with(b)),
            "{actions:?}"
        );
        let names_new_pool =
            migration.notes.iter().any(|it| it.remark.problem.ends_with("default is now default-alpha"));
        assert_eq!(names_new_pool, spec.contains("nodeSelector:"));
        assert_eq!(migration.skipped, [("Rollout".to_owned(), 1)].into());
    }
}

fn stand_ins_for(metadata: &str, spec: &str) -> Migration {
    let text = format!(
        "{{apiVersion: v1, kind: Node, metadata: {{name: old, labels: {{topology.kubernetes.io/zone: z}}}}}}\n---\n\
         {{apiVersion: v1, kind: Pod, metadata: {{name: p, namespace: shop, {metadata}}}, spec: {{nodeName: old, {spec}}}}}"
    );
    stand_ins(&documents(&text)).unwrap()
}

const OWNED: &str = "ownerReferences: [{kind: StatefulSet, controller: true}]";

#[test]
fn a_stand_in_asks_for_the_same_room_and_runs_none_of_the_pods_code() {
    let result = stand_ins_for(
        &format!("{OWNED}, labels: {{app: db}}"),
        "containers: [{name: db, image: secret, env: [{name: A}], resources: {requests: {cpu: 2}}}],
         nodeSelector: {team: a}, tolerations: [{operator: Exists}], volumes: [{persistentVolumeClaim: {claimName: c}}]",
    );
    let [pod] = &result.objects[..] else { panic!("{result:?}") };
    let spec = &pod["spec"];
    assert_eq!(
        json!([spec["containers"][0]["resources"], spec["nodeSelector"], spec["tolerations"]]),
        json!([{"requests": {"cpu": 2}}, {"team": "a"}, [{"operator": "Exists"}]])
    );
    assert_eq!(
        spec["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"]["nodeSelectorTerms"],
        json!([{"matchExpressions": [
            {"key": "kerf.dev/legacy", "operator": "DoesNotExist"},
            {"key": "topology.kubernetes.io/zone", "operator": "In", "values": ["z"]},
        ]}])
    );
    assert!(
        ["secret", "\"env\"", "\"app\"", "claimName", "nodeName"]
            .iter()
            .all(|word| !pod.to_string().contains(word))
    );
    assert!(result.notes.is_empty());
}

#[test]
fn pods_that_must_not_or_need_not_move_are_told_apart() {
    let protected = format!("{OWNED}, annotations: {{karpenter.sh/do-not-evict: 'true'}}");
    assert_eq!(stand_ins_for(&protected, "").actions(), ["metadata.annotations.karpenter.sh/do-not-evict"]);
    assert_eq!(stand_ins_for("", "").actions(), ["metadata.ownerReferences"]);
    assert_eq!(stand_ins_for(OWNED, "nodeSelector: {karpenter.sh/provisioner-name: a}").actions(), ["spec"]);
    for kind in ["DaemonSet", "Node"] {
        assert_eq!(stand_ins_for(&OWNED.replace("StatefulSet", kind), ""), Migration::default());
    }
}

#[test]
fn a_pod_whose_data_is_on_its_node_keeps_it() {
    let actions = |claim: &str, key: &str, value: &str| {
        let text = format!(
            "{{apiVersion: v1, kind: Node, metadata: {{name: old}}}}\n---\n\
             {{apiVersion: v1, kind: Pod, metadata: {{name: p, namespace: shop, {OWNED}}},
               spec: {{nodeName: old, volumes: [{{persistentVolumeClaim: {{claimName: data}}}}]}}}}\n---\n\
             {{apiVersion: v1, kind: PersistentVolume, metadata: {{name: disk}}, spec: {{claimRef: {{namespace: shop, name: {claim}}},
               nodeAffinity: {{required: {{nodeSelectorTerms: [{{matchExpressions: [{{key: {key}, operator: In, values: [{value}]}}]}}]}}}}}}}}"
        );
        stand_ins(&documents(&text)).unwrap().actions().len()
    };
    assert_eq!(actions("data", "kubernetes.io/hostname", "short"), 1);
    assert_eq!(actions("data", "example.com/node", "old"), 1);
    assert_eq!(actions("data", "topology.kubernetes.io/zone", "z"), 0);
    assert_eq!(actions("other", "kubernetes.io/hostname", "old"), 0);
}
