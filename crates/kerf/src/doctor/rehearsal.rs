//! Which claims a takeover would drift, found by running the engine on a copy of the fleet.
//!
//! Its patches of Karpenter's objects are applied to the copy, since hashes of an older version are
//! restamped before anything is judged. All else that it asks for is refused, and time is virtual.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use kerf_api::names::condition::DRIFTED;
use kerf_api::{ConditionStatus, Kind, Object};
use kerf_engine::{
    CloudAnswer, CloudError, CloudRequest, CloudResponse, Effect, Engine, Instance, KubeAnswer, KubeError,
    KubeRequest, KubeResponse, Outcome, Request, ResolvedClass, Settings, WatchEvent,
};
use serde_json::{Value, json};

use super::facts::Fleet;
use super::gap::{Gap, Seen};

/// When the engine is polled, in seconds. Some wait out a conflict's backoff or the next list of instances,
/// and the last are after the hour for which a missing image or offering does not count.
const MOMENTS: [i64; 9] = [0, 1, 15, 150, 165, 3900, 3901, 3915, 4200];

/// What AWS has said.
pub struct Cloud {
    pub classes: BTreeMap<String, ResolvedClass>,
    pub instances: Option<Vec<Instance>>,
}

struct Copy(BTreeMap<(Kind, String), Object>);

/// The reason for each claim that ends up drifted.
pub fn run(
    fleet: &Fleet,
    nodes: &[Value],
    cloud: &Cloud,
    start: Timestamp,
) -> Seen<BTreeMap<String, String>> {
    let objects = (fleet.pools.iter().cloned().map(Object::NodePool))
        .chain(fleet.classes.iter().cloned().map(Object::Ec2NodeClass))
        .chain(fleet.claims.iter().cloned().map(Object::NodeClaim));
    let mut copy = Copy(objects.map(|it| ((it.kind(), it.meta().name.to_string()), it)).collect());
    let mut engine = Engine::new(Settings::default(), start);
    Kind::required().for_each(|kind| engine.handle_watch(WatchEvent::Listing(kind)));
    let nodes = nodes.iter().filter_map(|node| Object::from_value(Kind::Node, node).ok());
    copy.0.values().cloned().chain(nodes).for_each(|object| engine.handle_watch(WatchEvent::Applied(object)));
    Kind::required().for_each(|kind| engine.handle_watch(WatchEvent::Listed(kind)));

    // A pool or a class restamps one claim in each round.
    let mut rounds_left = 1000 + 20 * copy.0.len();
    for now in MOMENTS.map(|seconds| start + SignedDuration::from_secs(seconds)) {
        loop {
            let mut is_quiet = true;
            for effect in engine.poll(now) {
                let Effect::Request(id, request) = effect else { continue };
                let outcome = match request {
                    Request::Kube(request) => Outcome::Kube(copy.answer(request)),
                    Request::Cloud(request) => Outcome::Cloud(cloud.answer(&request)),
                    Request::Solve(_) | Request::Advise(_) => continue,
                };
                let written = match &outcome {
                    Outcome::Kube(Ok(KubeAnswer::Object(object))) => Some(object.clone()),
                    _ => None,
                };
                engine.handle_outcome(id, outcome, now);
                written.into_iter().for_each(|object| engine.handle_watch(WatchEvent::Applied(object)));
                is_quiet = false;
            }
            if is_quiet {
                break;
            }
            rounds_left =
                rounds_left.checked_sub(1).ok_or_else(|| Gap::failed("the engine did not come to rest"))?;
        }
    }
    let drifted = copy.0.values().filter_map(|object| {
        let Object::NodeClaim(claim) = object else { return None };
        let condition =
            claim.status.conditions.get(DRIFTED).filter(|it| it.status == ConditionStatus::True)?;
        Some((claim.name().to_owned(), condition.reason.clone()))
    });
    Ok(drifted.collect())
}

impl Copy {
    fn answer(&mut self, request: KubeRequest) -> KubeResponse {
        let refusal = || KubeError::Refused { code: 405, message: "this is a rehearsal".into() };
        let (KubeRequest::Patch { object, patch } | KubeRequest::PatchStatus { object, patch }) = request
        else {
            return Err(refusal());
        };
        let stored = self.0.get_mut(&(object.kind, object.name.to_string())).ok_or_else(refusal)?;
        let version = stored.meta().resource_version;
        if patch["metadata"]["resourceVersion"].as_str().is_some_and(|sent| sent != version.to_string()) {
            return Err(KubeError::Conflict("the object has been modified".into()));
        }
        let mut value = match &*stored {
            Object::NodePool(pool) => json!(pool),
            Object::Ec2NodeClass(class) => json!(class),
            Object::NodeClaim(claim) => json!(claim),
            _ => return Err(refusal()),
        };
        json_patch::merge(&mut value, &patch);
        value["metadata"]["resourceVersion"] = (version + 1).to_string().into();
        *stored = Object::from_value(object.kind, &value).map_err(|_| refusal())?;
        Ok(KubeAnswer::Object(stored.clone()))
    }
}

impl Cloud {
    fn answer(&self, request: &CloudRequest) -> CloudResponse {
        let answer = match request {
            CloudRequest::ResolveClass(class) => {
                self.classes.get(class.name()).map(|it| CloudAnswer::Class(Box::new(it.clone())))
            }
            CloudRequest::ListInstances => self.instances.clone().map(CloudAnswer::Instances),
            _ => None,
        };
        answer.ok_or_else(|| CloudError { reason: "Rehearsal".into(), message: "this is a rehearsal".into() })
    }
}
