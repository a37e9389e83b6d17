use std::sync::Arc;

use kerf_api::NodeClaim;

use super::*;

fn claim(name: &str, version: u64) -> Object {
    let mut claim = NodeClaim::default();
    claim.metadata.name = Some(name.into());
    claim.metadata.uid = Some(format!("uid-{name}"));
    claim.metadata.resource_version = Some(version.to_string());
    Object::NodeClaim(Arc::new(claim))
}

fn deleted(name: &str, version: u64) -> WatchEvent {
    WatchEvent::Deleted { kind: Kind::NodeClaim, meta: claim(name, version).meta() }
}

fn version(store: &Store, name: &str) -> Option<u64> {
    store.get::<NodeClaim>(name).map(|claim| claim.meta().resource_version)
}

#[test]
fn a_lagging_watch_does_not_undo_a_write() {
    let mut store = Store::default();
    store.created(claim("a", 5));
    store.patched(claim("a", 7));
    store.handle_watch(WatchEvent::Applied(claim("a", 5)));
    assert_eq!(version(&store, "a"), Some(7));
    store.handle_watch(deleted("a", 8));
    assert_eq!(version(&store, "a"), None);
}

#[test]
fn a_late_answer_does_not_bring_back_a_deleted_object() {
    let mut store = Store::default();
    store.handle_watch(WatchEvent::Applied(claim("a", 5)));
    store.handle_watch(deleted("a", 8));
    store.created(claim("a", 5));
    store.patched(claim("a", 7));
    assert_eq!(version(&store, "a"), None);
}

#[test]
fn a_list_drops_what_vanished_but_not_what_was_created_meanwhile() {
    let mut store = Store::default();
    store.handle_watch(WatchEvent::Applied(claim("vanished", 1)));
    store.handle_watch(WatchEvent::Applied(claim("restored", 9)));
    store.handle_watch(WatchEvent::Listing(Kind::NodeClaim));
    store.created(claim("new", 4));
    store.handle_watch(WatchEvent::Applied(claim("restored", 2)));
    assert_eq!(version(&store, "vanished"), Some(1), "nothing goes before the list is whole");
    store.handle_watch(WatchEvent::Listed(Kind::NodeClaim));
    assert_eq!(["vanished", "restored", "new"].map(|name| version(&store, name)), [None, Some(2), Some(4)]);
}

#[test]
fn a_heartbeat_is_stored_but_is_no_change() {
    let mut store = Store::default();
    let mut changes_from = |resource_version, unschedulable| {
        let meta = Meta { name: "a".into(), resource_version, ..Meta::default() };
        let node = Node { meta, unschedulable, ..Node::default() };
        store.handle_watch(WatchEvent::Applied(Object::Node(node.into())));
        assert_eq!(store.get::<Node>("a").unwrap().meta.resource_version, resource_version);
        store.take_changes().count()
    };
    assert_eq!([changes_from(1, false), changes_from(2, false), changes_from(3, true)], [1, 0, 1]);
}

#[test]
fn the_echo_of_a_write_to_a_pod_is_no_second_change() {
    let pod = |resource_version, deletion_cost| {
        let meta = Meta { name: "a".into(), resource_version, ..Meta::default() };
        let pod = Pod { meta, node_name: Some("node".into()), deletion_cost, ..Pod::default() };
        Object::Pod(Arc::new(pod))
    };
    let mut store = Store::default();
    store.handle_watch(WatchEvent::Applied(pod(1, 0)));
    store.patched(pod(2, 5));
    assert_eq!(store.take_changes().count(), 1);

    // The write itself, a change to a field that is not kept, and one to a field that is.
    for (version, cost, changes) in [(2, 5, 0), (3, 5, 0), (4, 6, 1)] {
        store.handle_watch(WatchEvent::Applied(pod(version, cost)));
        assert_eq!(store.take_changes().count(), changes, "version {version}");
        let indexed: Vec<_> = store.pods_on("node").map(|pod| pod.meta.resource_version).collect();
        assert_eq!(indexed, [version]);
    }
}

#[test]
fn claims_share_their_lists_of_instance_types() {
    let mut store = Store::default();
    for (name, types) in [("a", ["m5", "c5"]), ("b", ["m5", "c5"]), ("c", ["m5", "r5"])] {
        let mut claim = NodeClaim::default();
        claim.metadata.name = Some(name.into());
        let requirement = serde_json::json!({"key": "type", "operator": "In", "values": types});
        claim.spec.requirements.push(serde_json::from_value(requirement).unwrap());
        store.handle_watch(WatchEvent::Applied(Object::NodeClaim(Arc::new(claim))));
    }
    let types = |name| &store.get::<NodeClaim>(name).unwrap().spec.requirements[0].values;
    assert!(Arc::ptr_eq(types("a"), types("b")));
    assert_eq!(types("c")[..], ["m5", "r5"]);
}

#[test]
fn an_accepted_deletion_shows_before_the_watch_brings_it() {
    let mut store = Store::default();
    store.handle_watch(WatchEvent::Applied(claim("a", 1)));
    let stored = store.get::<NodeClaim>("a").unwrap().clone();
    assert!(!store.is_deleting(&stored));
    store.deletion_accepted(&reference(&stored));
    assert!(store.is_deleting(&stored));
}

#[test]
fn what_comes_and_goes_between_two_looks_is_no_change() {
    let mut store = Store::default();
    store.handle_watch(WatchEvent::Applied(claim("a", 1)));
    store.handle_watch(deleted("a", 2));
    assert_eq!(store.take_changes().count(), 0);
}

#[test]
fn an_object_made_again_is_a_deletion_and_then_a_creation() {
    let mut store = Store::default();
    let mut changes_from = |uid: &str, resource_version| {
        let meta = Meta { name: "a".into(), uid: uid.into(), resource_version, ..Meta::default() };
        store.handle_watch(WatchEvent::Applied(Object::Node(Node { meta, ..Node::default() }.into())));
        let uid = |side: Option<Object>| side.map_or("-".into(), |it| it.meta().uid);
        Vec::from_iter(store.take_changes().map(|it| format!("{} {}", uid(it.old), uid(it.new))))
    };
    assert_eq!(changes_from("first", 1), ["- first"]);
    assert_eq!(changes_from("second", 2), ["first -", "- second"]);
}
