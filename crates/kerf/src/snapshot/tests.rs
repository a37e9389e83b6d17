use jiff::Timestamp;
use kerf_api::{Kind, Object, manifest};
use kerf_aws::catalog::{Catalog, CatalogEntry};
use kerf_model::{CapacityType, InstanceTypes, Price, Reservation};
use kerf_sim::{Manifest, Options, Still};
use serde_json::{Value, json};

use super::format::{File, Source};
use super::offerings::{Class, LabelSets};
use super::region::Region;
use super::{fields, layout, read};

/// A real control plane gave it. It stands for the files that users have, so it must never be rewritten.
const VERSION_1: &str = include_str!("../../../../examples/what-if/cluster.json");

fn parsed(text: &str) -> Value {
    manifest::parse("test", text.as_bytes()).unwrap().remove(0).1
}

#[test]
fn what_is_kept_of_an_object_reads_the_same_and_holds_no_secret() {
    for (line, served) in manifest::parse("served.yaml", include_bytes!("served.yaml")).unwrap() {
        let kind =
            Kind::find(served["apiVersion"].as_str().unwrap(), served["kind"].as_str().unwrap()).unwrap();
        let whole = Object::from_value(kind, &served).unwrap();
        let known = fields::known_to_schema(&whole).unwrap_or(served);
        let kept = fields::cut(&kind.api_version(), kind.as_str(), known).unwrap();
        assert_eq!(Object::from_value(kind, &kept).unwrap(), whole, "line {line}");
        assert!(!kept.to_string().contains("SECRET"), "{kept:#}");
    }
}

#[test]
fn every_kind_that_is_listed_is_kept_and_a_secret_never() {
    let kept = |kind| fields::cut("v1", kind, json!({"metadata": {"name": "a"}})).is_some();
    assert!(
        Kind::ALL.map(Kind::as_str).into_iter().chain(fields::UNWATCHED.map(|(_, kind, _)| kind)).all(kept)
    );
    assert!(!kept("Secret"));
}

#[test]
fn only_the_replica_sets_that_a_deployment_is_done_with_are_dropped() {
    let set = |name, replicas, owner| {
        let metadata = json!({"name": name, "ownerReferences": [{"kind": owner}]});
        json!({"kind": "ReplicaSet", "metadata": metadata, "spec": {"replicas": replicas}})
    };
    let buffer = json!({"kind": "CapacityBuffer", "spec": {"scalableRef": {"name": "named"}}});
    let mut objects = vec![
        set("new", 2, "Deployment"),
        set("foreign", 0, "Rollout"),
        set("named", 0, "Deployment"),
        buffer,
    ];
    let wanted = objects.clone();
    objects.push(set("old", 0, "Deployment"));
    fields::drop_history(&mut objects);
    assert_eq!(objects, wanted);
}

#[test]
fn a_file_of_version_one_is_read_whole() {
    let file: File = serde_json::from_str(VERSION_1).unwrap();
    assert!(layout::json(&file).unwrap() == VERSION_1, "a field was lost, or the layout has changed");
    assert!(parsed(&layout::yaml(&file).unwrap()) == parsed(VERSION_1));

    let snapshot = read("cluster.json", parsed(VERSION_1)).unwrap();
    assert_eq!((&*snapshot.provider.region, &*snapshot.provider.kubernetes_version), ("us-east-1", "1.34"));
    assert_eq!(snapshot.catalog.get("m6a.large").unwrap().price, Price::from_dollars_per_hour(0.0864));
    let large = snapshot.instance_types["default"].get("m6a.large").unwrap();
    assert_eq!((large.allocatable.cpu_millis, large.offerings.len()), (1930, 6));
    assert_eq!(
        (&*large.offerings[0].zone, large.offerings[0].capacity_type),
        ("us-east-1a", CapacityType::Spot)
    );
}

#[test]
fn every_built_in_type_comes_back_as_it_was() {
    let quotes =
        [("eu-west-3a".into(), Some(Price::from_nanos_per_hour(123_456_789))), ("eu-west-3b".into(), None)];
    let quoted = |it: &CatalogEntry| CatalogEntry::quoted(it.info.clone(), it.price, quotes.clone().into());
    let catalog = Catalog::from_entries(Catalog::builtin().entries().iter().map(quoted).collect());
    let text = layout::json(&Region::of("eu-west-3", Source::Aws, Source::Aws, &catalog)).unwrap();
    let back = serde_json::from_str::<Region>(&text).unwrap().into_catalog().unwrap();
    assert_eq!(back.entries().len(), catalog.entries().len());
    for (back, entry) in back.entries().iter().zip(catalog.entries()) {
        assert_eq!((&back.info, back.price, back.quotes()), (&entry.info, entry.price, entry.quotes()));
    }
}

#[test]
fn what_a_class_can_launch_comes_back_to_the_billionth_of_a_dollar() {
    let pool = Manifest::read("pool", include_bytes!("../../../sim/scenarios/shared/m5.yaml")).unwrap();
    let still = Still::of(pool, &Options::default(), Timestamp::constant(1_800_000_000, 0)).unwrap();
    let mut types = InstanceTypes::clone(&still.instance_types["default"]);
    let first = &mut types.types[0];
    first.offerings[0].reservation = Some(Reservation { id: "cr-1".into(), room: 2 });
    (first.offerings[0].price, first.offerings[0].risk_percent) = (Price::from_nanos_per_hour(9), 15);
    first.offerings[1].available = false;
    types.unpriced.insert(first.name.clone(), vec![1]);

    let mut label_sets = LabelSets::default();
    let text = layout::json(&label_sets.class(&types)).unwrap();
    assert!(serde_json::from_str::<Class>(&text).unwrap().read(&label_sets.into_list()).unwrap() == types);
}

#[test]
fn a_fault_is_named_by_file_object_and_field() {
    let whole = parsed(VERSION_1);
    for (pointer, value, expected) in [
        (
            "/version",
            json!(2),
            "is a snapshot of version 2, taken by kerf 0.1.0, and this kerf reads only version 1",
        ),
        ("/version", json!("one"), "version: must be the number 1"),
        ("/kind", json!("snapshot"), "kind: must be Snapshot"),
        ("/takenAt", json!("noon"), "takenAt: "),
        ("/kubernetesVersion", json!("new"), "kubernetesVersion: \"new\" is not a version"),
        ("/settings/featureGates", json!(["NodeRepiar"]), "settings.featureGates: there is no feature gate"),
        ("/settings/consolidationThreshold", json!(-1), "settings.consolidationThreshold: must be 0 or more"),
        ("/region/instanceTypes/1/price", json!(-1), "region.instanceTypes[1].price: -1 is not a price"),
        (
            "/region/instanceTypes/1/cpu",
            json!({"cores": 2}),
            "region.instanceTypes[1].cpu.cores: unknown field",
        ),
        ("/region/instanceTypes", json!([]), "region.instanceTypes: must not be empty"),
        ("/objects/2", whole["objects"][1].clone(), "objects[2]: Pod log-agent-"),
        ("/labelSets", json!([]), "nodeClasses.default.instanceTypes[0].labelSet: there is no set"),
        ("/objects", json!({}), "objects: invalid type"),
        ("/objects/2", json!("pod"), "objects[2]: apiVersion: is required"),
        ("/objects/2/kind", json!("Secret"), "objects[2]: Secret "),
        ("/objects/2/status", json!([]), "objects[2]: Pod log-agent-"),
        ("/objects/2/spec/nodeName", json!(7), "objects[2]: Pod kube-system/log-agent-"),
    ] {
        let mut document = whole.clone();
        *document.pointer_mut(pointer).unwrap() = value;
        let message = read("a.json", document).unwrap_err().to_string();
        assert!(message.starts_with(&format!("a.json: {expected}")), "{message}");
    }
}

/// The plan for the stored snapshot after an edit.
fn plan_after(edit: impl FnOnce(&mut Value)) -> Value {
    let mut file = parsed(VERSION_1);
    edit(&mut file);
    let snapshot = read("cluster.json", file).unwrap();
    let (now, settings) = (snapshot.taken_at, snapshot.settings.clone());
    let options = Options { snapshot: Some(snapshot.into()), ..Options::default() };
    json!(crate::plan::report::Report::new(Still::of(Vec::new(), &options, now).unwrap(), &settings, now))
}

#[test]
fn a_pool_that_could_not_be_read_keeps_its_nodes() {
    let moves = |plan: Value| plan["disruptions"].as_array().unwrap().len();
    assert!(moves(plan_after(|_| {})) > 0);
    let held = plan_after(|file| {
        let pools = file["objects"].as_array().unwrap().iter().filter(|it| it["kind"] == "NodePool");
        let names =
            pools.map(|it| json!({"kind": "NodePool", "namespace": "", "name": it["metadata"]["name"]}));
        file["unreadable"] = names.collect();
    });
    assert_eq!(moves(held), 0);
}

#[test]
fn an_overlay_counts_only_with_its_gate() {
    let plan = |gates: Value| {
        plan_after(|file| {
            file["settings"]["featureGates"] = gates;
            file["objects"].as_array_mut().unwrap().push(json!({
                "apiVersion": "karpenter.sh/v1alpha1", "kind": "NodeOverlay", "metadata": {"name": "half"},
                "spec": {"requirements": [], "priceAdjustment": "-50%"},
            }));
        })
    };
    let (plain, off) = (plan_after(|_| {}), plan(json!([])));
    assert_eq!(off["disruptions"], plain["disruptions"]);
    assert_eq!(
        off["warnings"],
        json!(["NodeOverlay half is left out without --feature-gates NodeOverlay=true"])
    );
    assert_ne!(plan(json!(["NodeOverlay"]))["disruptions"], plain["disruptions"]);
}

#[cfg(feature = "aws")]
#[test]
fn a_denial_is_stored_without_the_callers_name() {
    let denial = "User: arn:aws:sts::111122223333:assumed-role/sso/me@example.com is not authorized";
    assert_eq!(super::take::without_arns(denial), "User: (an ARN) is not authorized");
}
