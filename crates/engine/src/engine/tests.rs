use kerf_api::NodeClassRef;
use kerf_api::names::finalizer;
use serde_json::json;

use super::*;
use crate::contract::{CloudAnswer, InstanceState};

fn at(second: i64) -> Timestamp {
    Timestamp::from_second(second).unwrap()
}

fn find_request(effects: &[Effect], is_it: impl Fn(&Request) -> bool) -> Option<RequestId> {
    effects.iter().find_map(|effect| match effect {
        Effect::Request(id, request) if is_it(request) => Some(*id),
        _ => None,
    })
}

/// Whether a deleted claim, launched at second 0, is let go on an answer of "not found" that was asked for
/// at this second and comes much later.
fn is_let_go(asked: i64) -> bool {
    let claim = json!({
        "metadata": {
            "name": "a",
            "uid": "uid-a",
            "resourceVersion": "1",
            "creationTimestamp": "1970-01-01T00:00:00Z",
            "deletionTimestamp": "1970-01-01T00:00:10Z",
            "finalizers": [finalizer::TERMINATION],
        },
        "spec": {"nodeClassRef": NodeClassRef::ec2("class"), "requirements": []},
        "status": {"providerID": "aws:///zone/i-1"},
    });
    let mut engine = Engine::new(Settings::default(), at(asked));
    engine.handle_watch(WatchEvent::Applied(Object::from_value(Kind::NodeClaim, &claim).unwrap()));
    Kind::required().for_each(|kind| engine.handle_watch(WatchEvent::Listed(kind)));

    let terminates = |request: &Request| matches!(request, Request::Cloud(CloudRequest::Terminate { .. }));
    let id = find_request(&engine.poll(at(asked)), terminates).expect("its instance is terminated");
    engine.handle_outcome(id, Outcome::Cloud(Ok(CloudAnswer::State(InstanceState::NotFound))), at(600));
    let releases = |request: &Request| match request {
        Request::Kube(KubeRequest::Patch { patch, .. }) => patch["metadata"]["finalizers"].is_array(),
        _ => false,
    };
    find_request(&engine.poll(at(600)), releases).is_some()
}

#[test]
fn an_answer_of_not_found_is_as_old_as_its_request() {
    assert!(!is_let_go(119), "the instance may have been too new to be visible");
    assert!(is_let_go(120));
}

#[test]
fn a_node_made_again_keeps_the_time_of_its_first_pod() {
    let node = |uid: &str, version: &str| {
        let node = json!({"metadata": {"name": "a", "uid": uid, "resourceVersion": version}});
        WatchEvent::Applied(Object::from_value(Kind::Node, &node).unwrap())
    };
    let pod = json!({
        "metadata": {"name": "web", "namespace": "default", "uid": "uid-web", "resourceVersion": "3"},
        "spec": {"nodeName": "a", "containers": []},
    });
    let mut engine = Engine::new(Settings::default(), at(0));
    engine.handle_watch(node("first", "1"));
    Kind::required().for_each(|kind| engine.handle_watch(WatchEvent::Listed(kind)));
    engine.poll(at(0));
    engine.handle_watch(node("second", "2"));
    engine.handle_watch(WatchEvent::Applied(Object::from_value(Kind::Pod, &pod).unwrap()));
    engine.poll(at(5));
    assert_eq!(engine.shared.last_pod_event.get("a"), Some(&at(5)));
}
