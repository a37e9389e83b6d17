use serde_json::json;

use super::*;

const TWO_OBJECTS: &str = "\
# Source: chart/empty.yaml
---
--- # nothing here
---
# Source: chart/a.yaml
apiVersion: v1
kind: Namespace
metadata: {name: shop}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: café, namespace: shop}
data:
  script: |
    one
    ---
";

/// Every object in a file.
pub fn read(source: &str, bytes: &[u8]) -> Result<Vec<Document>, ManifestError> {
    let mut documents = Vec::new();
    for (line, value) in parse(source, bytes)? {
        documents.extend(read_value(source, line, value)?);
    }
    Ok(documents)
}

fn summary(bytes: &[u8]) -> Vec<String> {
    read("f", bytes).unwrap().iter().map(|it| format!("{} {} {}", it.line, it.kind, it.name)).collect()
}

fn error(text: &str) -> String {
    read("f.yaml", text.as_bytes()).unwrap_err().to_string()
}

fn deployment(pod_spec: &str) -> String {
    format!(
        "\napiVersion: apps/v1\nkind: Deployment\nmetadata: {{name: web, namespace: shop}}\n\
         spec: {{template: {{spec: {pod_spec} }}}}"
    )
}

#[test]
fn empty_documents_are_skipped_and_lines_are_kept() {
    assert_eq!(summary(TWO_OBJECTS.as_bytes()), ["6 Namespace shop", "10 ConfigMap café"]);
    assert!(summary(b"").is_empty() && summary(b"---\nnull\n...\n").is_empty());
}

#[test]
fn files_saved_on_windows_read_the_same() {
    let expected = read("f", TWO_OBJECTS.as_bytes()).unwrap();
    let text = format!("\u{feff}{}", TWO_OBJECTS.replace('\n', "\r\n"));
    let little: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let big: Vec<u8> = text.encode_utf16().flat_map(u16::to_be_bytes).collect();
    let returns = TWO_OBJECTS.replace('\n', "\r");
    for bytes in [text.as_bytes(), returns.as_bytes(), &little, &big, &little[2..]] {
        assert_eq!(read("f", bytes).unwrap(), expected);
    }
    assert_eq!(read("f", b"a: b\nc: \xe9").unwrap_err().to_string(), "f:2: is not UTF-8 or UTF-16 text");
}

#[test]
fn a_kind_that_cannot_exist_is_refused_rather_than_skipped() {
    let error = read("f", b"{apiVersion: apps/v1, kind: Deployment.}").unwrap_err();
    assert_eq!(error.to_string(), "f:1: kind: \"Deployment.\" is not the name of a kind");
}

#[test]
fn json_streams_and_lists_are_flattened() {
    let text = r#"
        {"apiVersion": "v1", "kind": "PodList", "items": [{"metadata": {"name": "a"}}]}
        {"apiVersion": "v1", "kind": "List", "items": [
            {"apiVersion": "v1", "kind": "List", "items": null},
            {"apiVersion": "v1", "kind": "Node", "metadata": {"name": "b"}}]}"#;
    assert_eq!(summary(text.as_bytes()), ["2 Pod a", "3 Node b"]);
    assert_eq!(summary(b"{apiVersion: v1, kind: Node, metadata: {name: c}}"), ["1 Node c"]);
}

#[test]
fn yaml_is_read_as_kubectl_reads_it() {
    let text = "base: &base {a: yes, b: 'yes', c: Off, d: 0644, e: 2.0, f: 1e3, g: 2030-01-01, h: 0.5}\n\
                merged: {<<: *base, a: 1}\ntwice: 1\ntwice: 2\n80: port\nodd: [y, 1_000, 0o17, 1:30]";
    let (_, value) = parse("f", text.as_bytes()).unwrap().remove(0);
    assert_eq!(value["odd"], json!([true, 1000, 15, "1:30"]));
    assert_eq!(
        value["base"],
        json!({"a": true, "b": "yes", "c": false, "d": 420, "e": 2, "f": 1000, "g": "2030-01-01", "h": 0.5})
    );
    assert_eq!(
        json!([value["merged"]["a"], value["merged"]["d"], value["twice"], value["80"]]),
        json!([1, 420, 2, "port"])
    );
}

#[test]
fn aliases_cannot_expand_without_end() {
    let mut text = "l0: &l0 [x, x, x, x, x, x, x, x, x, x]\n".to_owned();
    for level in 1..12 {
        text += &format!("l{level}: &l{level} [{}]\n", vec![format!("*l{}", level - 1); 10].join(", "));
    }
    let message = error(&text);
    let problem =
        "has aliases that expand past the limit of 50000 values, plus one for each byte of the document";
    assert!(message.starts_with("f.yaml:") && message.ends_with(problem), "{message}");

    let text = format!("a: &a {}\nb: [{}]", "x".repeat(100_000), ["*a"; 1000].join(", "));
    let message = error(&text);
    assert!(message.contains("has aliases that expand past the limit of 64 MB of text"), "{message}");
}

#[test]
fn nesting_stops_at_a_stated_depth() {
    let notations: [fn(usize) -> String; 4] = [
        |depth| format!("{}1{}", r#"{"a": "#.repeat(depth), "}".repeat(depth)),
        |depth| format!("{}1{}", "{a: ".repeat(depth), "}".repeat(depth)),
        |depth| format!("{}1{}", "[".repeat(depth), "]".repeat(depth)),
        |depth| format!("{}1", "- ".repeat(depth)),
    ];
    let check = move || {
        for nested in notations {
            parse("f", nested(128).as_bytes()).unwrap();
            for depth in [129, 10_000] {
                assert_eq!(error(&nested(depth)), "f.yaml:1: is nested deeper than the limit of 128 levels");
            }
        }
    };
    // Files are read on the main thread, whose stack is larger than a test's.
    std::thread::Builder::new().stack_size(8 << 20).spawn(check).unwrap().join().unwrap();
}

#[test]
fn syntax_errors_name_the_line_in_the_file() {
    assert!(error("a: b\n---\nc: d\n  e: f\n").starts_with("f.yaml:4: is not valid YAML: "));
    assert!(error("{\n\"a\": 1\n\"b\": 2}").starts_with("f.yaml:3: is not valid JSON: "));
    assert_eq!(error("kind: Pod"), "f.yaml:1: apiVersion: is required");
    assert_eq!(error("apiVersion: v1\nkind: List\nitems: [{}]"), "f.yaml:1: items[0].kind: is required");
    assert!(error("just words").contains("is not a Kubernetes object"));
}

#[test]
fn a_bad_quantity_is_named_where_it_is_written() {
    assert_eq!(
        error(&deployment("{containers: [{}, {resources: {limits: {memory: 128MB}}}]}")),
        "f.yaml:2: Deployment shop/web: spec.template.spec.containers[1].resources.limits.memory: \
         \"128MB\" is not a quantity: did you mean 128Mi?"
    );
    let range = "{apiVersion: v1, kind: LimitRange, metadata: {name: a}, spec: {limits: [{max: {cpu: x}}]}}";
    assert!(error(range).contains("LimitRange a: spec.limits[0].max.cpu: "));
}

#[test]
fn a_rule_that_cannot_be_read_is_an_error() {
    assert!(
        error(&deployment("{nodeSelector: {spot: yes}}")).contains("spec.template.spec.nodeSelector.spot: ")
    );
    assert!(error(&deployment("{tolerations: [{effect: Never}]}")).contains(".spec.tolerations[0].effect: "));
}

#[test]
fn maps_and_lists_are_where_kubernetes_has_them() {
    let object = |head: &str, body: &str| error(&format!("{{{head}, metadata: {{name: a}}, {body}}}"));
    let (node, job) = ("apiVersion: v1, kind: Node", "apiVersion: batch/v1, kind: Job");
    assert_eq!(object(node, "spec: []"), "f.yaml:1: Node a: spec: must be a map, not a list");
    assert_eq!(object(job, "status: 3"), "f.yaml:1: Job a: status: must be a map, not 3");
    assert!(object(node, "spec: {taints: {}}").ends_with(" spec.taints: must be a list, not a map"));
    let message = error(&deployment("{containers: [{}, {ports: [[80]]}]}"));
    assert!(message.ends_with(".spec.containers[1].ports[0]: must be a map, not a list"), "{message}");

    let newer = "{apiVersion: v1, kind: Node, metadata: {name: a}, spec: {taints: null, future: [1]}}";
    assert_eq!(summary(newer.as_bytes()), ["1 Node a"]);
}

#[test]
fn an_old_version_of_a_known_kind_is_not_skipped() {
    assert_eq!(
        error("{apiVersion: policy/v1beta1, kind: PodDisruptionBudget, metadata: {name: a}}"),
        r#"f.yaml:1: PodDisruptionBudget a: apiVersion: "policy/v1beta1" is not served: use policy/v1"#
    );
    assert!(error("{apiVersion: karpenter.sh/v1, kind: Nodepool}").ends_with("kind: must be spelt NodePool"));
    assert_eq!(summary(b"{apiVersion: example.com/v1, kind: NodePool}"), ["1 NodePool "]);
}

#[test]
fn karpenters_old_kinds_point_to_migrate() {
    for (version, kind) in [
        ("karpenter.sh/v1alpha5", "Provisioner"),
        ("karpenter.sh/v1alpha5", "Machine"),
        ("karpenter.k8s.aws/v1alpha1", "AWSNodeTemplate"),
        ("karpenter.sh/v1beta1", "NodePool"),
        ("karpenter.sh/v1beta1", "NodeClaim"),
        ("karpenter.k8s.aws/v1beta1", "EC2NodeClass"),
    ] {
        let message = error(&format!("{{apiVersion: {version}, kind: {kind}, metadata: {{name: a}}}}"));
        assert!(message.contains("`kerf migrate"), "{message}");
    }
}

#[test]
fn karpenters_kinds_are_admitted() {
    let claim = |class| {
        format!(
            "{{apiVersion: karpenter.sh/v1, kind: NodeClaim, metadata: {{name: a}}, \
             spec: {{requirements: [], nodeClassRef: {{{class}}} }} }}"
        )
    };
    let documents = read("f", claim("group: g, kind: k, name: c").as_bytes()).unwrap();
    assert_eq!(documents[0].value["spec"]["expireAfter"], "720h");
    assert_eq!(
        error(&claim("name: c")),
        "f.yaml:1: NodeClaim a:\n  spec.nodeClassRef.group: is required\n  spec.nodeClassRef.kind: is required"
    );
}

#[test]
fn limits_stand_for_absent_requests() {
    let template = json!({"spec": {
        "containers": [{"resources": {"limits": {"cpu": 2, "nvidia.com/gpu": 1}, "requests": {"cpu": 1}}}],
        "resources": {"limits": {"cpu": 4, "memory": "1Gi"}},
    }});
    let spec = &pod_from_template(&template, "shop", "web-0")["spec"];
    assert_eq!(spec["containers"][0]["resources"]["requests"], json!({"cpu": 1, "nvidia.com/gpu": 1}));
    assert_eq!(spec["resources"]["requests"], json!({"memory": "1Gi"}));
    assert_eq!(spec["terminationGracePeriodSeconds"], 30);
}

#[test]
fn control_characters_do_not_reach_the_terminal() {
    let message = error(&deployment(r#"{containers: [{resources: {limits: {"\e[2J": x}}}]}"#));
    assert!(message.contains(r"limits.\u{1b}[2J: ") && !message.contains('\u{1b}'), "{message}");
}
