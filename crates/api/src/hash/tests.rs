use serde_json::{Value, json};

use crate::{Ec2NodeClass, NodePool, manifest};

/// Checks each case of a document: its fields replace those of the base, and null removes one.
fn check(document: usize, hash: impl Fn(Value) -> String) {
    let (_, suite) =
        manifest::parse("vectors.yaml", include_bytes!("vectors.yaml")).unwrap().remove(document);
    for case in suite["cases"].as_array().unwrap() {
        let mut input = suite["base"].clone();
        for (path, value) in case[1].as_object().unwrap() {
            *path.split('.').fold(&mut input, |part, step| &mut part[step]) = value.clone();
        }
        assert_eq!(case[0], hash(input), "{}", case[1]);
    }
}

#[test]
fn node_pools_hash_as_in_karpenter() {
    check(0, |template| {
        serde_json::from_value::<NodePool>(json!({"spec": {"template": template}})).unwrap().hash()
    });
}

#[test]
fn node_classes_hash_as_in_karpenter() {
    check(1, |spec| {
        serde_json::from_value::<Ec2NodeClass>(json!({"spec": spec})).unwrap().hash("test-ca-bundle")
    });
}
