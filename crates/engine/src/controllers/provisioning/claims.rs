//! Writes the NodeClaim for a launch.

use jiff::SignedDuration;
use kerf_api::convert;
use kerf_api::names::{annotation, finalizer};
use kerf_api::objects::Pod;
use kerf_api::{ClaimResources, NodeClaim, NodeClaimSpec, NodePool, ObjectMeta};
use kerf_model::plan::Launch;
use kerf_model::{Labels, Requirements, SmolStr, label};

use super::owed;
use crate::contract::{Event, KubeError, KubeRequest, Report};
use crate::controllers::shared::Creating;
use crate::controllers::{Context, Key, Step, nodes};
use crate::store::reference;

/// A claim that cannot be created for this long is dropped, and its pods are planned afresh.
const CREATE_TIMEOUT: SignedDuration = SignedDuration::from_mins(1);

/// The labels that every claim of the pool gets.
pub(super) fn pool_labels(pool: &NodePool) -> Labels {
    let mut labels = pool.template_labels();
    labels.insert(label::NODE_POOL.into(), pool.name().into());
    labels.insert(nodes::CLASS_LABEL.into(), pool.spec.template.spec.node_class_ref.name.as_str().into());
    labels
}

/// Decides on a claim for a launch, and returns its name.
pub(in crate::controllers) fn create_planned_claim(
    pool: &NodePool,
    launch: &Launch,
    pods: &[&Pod],
    cx: &mut Context,
) -> SmolStr {
    let name = new_name(pool.name(), cx);
    let mut claim = from_template(&name, pool, launch.labels.clone(), launch.requirements.clone());
    claim.spec.resources.requests = convert::from_resources(&launch.requests);
    claim.metadata.annotations.get_or_insert_default().extend([
        (annotation::MIN_VALUES_RELAXED.to_owned(), launch.min_values_relaxed.to_string()),
        (owed::PLANNED_PODS.to_owned(), owed::annotation(pods)),
    ]);
    crate::controllers::overlay::annotate(&mut claim, cx.shared);
    cx.shared
        .creating
        .insert(name.clone(), Creating { claim, pods: pods.len(), decided: cx.now, replaces_for: None });
    cx.wake(Key::CreateClaim(name.clone()));
    name
}

/// Decides on one more claim for a static pool, and returns its name. It is bought for no pod, so it
/// allows whatever the pool does. The pool's class must have been resolved.
pub(in crate::controllers) fn create_static_claim(pool: &NodePool, cx: &mut Context) -> SmolStr {
    let mut requirements = Requirements::default();
    let own = [Requirements::from_labels(&pool_labels(pool)), pool.requirements().unwrap_or_default()];
    for (key, requirement) in own.iter().flat_map(Requirements::iter) {
        requirements.add(label::canonical(key), requirement.clone());
    }
    // A key that the cloud does not set needs a value from here, or the node would be born drifted.
    let types = cx.shared.instance_types(&pool.spec.template.spec.node_class_ref.name);
    let labels: Labels = (requirements.iter())
        .filter(|(key, wanted)| types.is_some_and(|types| !types.is_well_known(key)) && !wanted.admits(None))
        .filter_map(|(key, wanted)| Some((key.clone(), wanted.some_value()?)))
        .collect();
    requirements.add_all(&Requirements::from_labels(&labels));

    let name = new_name(pool.name(), cx);
    let mut claim = from_template(&name, pool, labels, requirements);
    crate::controllers::overlay::annotate(&mut claim, cx.shared);
    cx.shared.creating.insert(name.clone(), Creating { claim, pods: 0, decided: cx.now, replaces_for: None });
    cx.wake(Key::CreateClaim(name.clone()));
    name
}

fn from_template(
    name: &str,
    pool: &NodePool,
    mut labels: Labels,
    mut requirements: Requirements,
) -> NodeClaim {
    let template = &pool.spec.template;
    labels.extend(pool_labels(pool));
    for key in [label::HOSTNAME, label::REGISTERED, label::INITIALIZED] {
        labels.remove(key);
        requirements.remove(key);
    }
    let mut annotations = template.metadata.annotations.clone().unwrap_or_default();
    annotations.extend(
        [
            (annotation::NODE_POOL_HASH, pool.hash()),
            (annotation::NODE_POOL_HASH_VERSION, NodePool::HASH_VERSION.to_owned()),
        ]
        .map(|(key, value)| (key.to_owned(), value)),
    );
    NodeClaim {
        metadata: ObjectMeta {
            name: Some(name.to_owned()),
            labels: Some(convert::from_labels(&labels)),
            annotations: Some(annotations),
            finalizers: Some(vec![finalizer::TERMINATION.to_owned()]),
            owner_references: Some(vec![pool.owner_reference()]),
            ..ObjectMeta::default()
        },
        spec: NodeClaimSpec {
            taints: template.spec.taints.clone(),
            startup_taints: template.spec.startup_taints.clone(),
            requirements: convert::from_requirements(&requirements),
            resources: ClaimResources::default(),
            node_class_ref: template.spec.node_class_ref.clone(),
            termination_grace_period: template.spec.termination_grace_period.clone(),
            expire_after: template.spec.expire_after.clone(),
        },
        status: Default::default(),
    }
}

/// The name is chosen here and not by the API server, so that a create whose answer is lost can
/// be sent again without making a second claim.
fn new_name(pool: &str, cx: &mut Context) -> SmolStr {
    // The API server's own alphabet for generated names, which spells no words.
    const ALPHABET: &[u8] = b"bcdfghjklmnpqrstvwxz2456789";
    // The name is also the value of a taint, which holds 63 characters.
    let prefix = pool[..pool.floor_char_boundary(57)].trim_end_matches('.');
    loop {
        let suffix: String =
            (0..5).map(|_| char::from(ALPHABET[cx.shared.names.usize(..ALPHABET.len())])).collect();
        let name = SmolStr::from(format!("{prefix}-{suffix}"));
        if cx.store.get::<NodeClaim>(&name).is_none() && !cx.shared.creating.contains_key(&name) {
            return name;
        }
    }
}

/// Sends the create until the store has the claim, which takes it out of `creating`.
pub(in crate::controllers) fn create_claim(name: &SmolStr, cx: &mut Context) -> Step {
    let Some(creating) = cx.shared.creating.get(name) else { return Step::Idle };
    let (claim, timeout) = (&creating.claim, creating.decided + CREATE_TIMEOUT);
    let refusal = match cx.kube_response() {
        Some(Err(error)) if error.rejection().is_some() => error.rejection().map(str::to_owned),
        _ if cx.now >= timeout => None,
        // An earlier try got through, and the watch will bring the claim.
        Some(Ok(_) | Err(KubeError::Conflict(_))) => return Step::WaitUntil(timeout),
        _ => {
            return Step::kube(KubeRequest::CreateClaim(Box::new(claim.clone()))).then_report(
                Report::ClaimCreated {
                    claim: cx.shared.facts(claim),
                    replaces_for: creating.replaces_for,
                    pods: creating.pods,
                    requests: claim.requests().unwrap_or_default(),
                    min_values_relaxed: claim.annotation(annotation::MIN_VALUES_RELAXED) == Some("true"),
                },
            );
        }
    };
    if let (Some(message), Some(pool)) = (refusal, cx.store.pool_of(claim)) {
        cx.event(Event::warning(reference(pool), "FailedCreatingNodeClaim", message));
    }
    cx.shared.creating.remove(name);
    cx.shared.plan_is_stale = true;
    cx.wake(Key::Provision);
    cx.wake(Key::Remove(name.clone()));
    Step::Idle
}
