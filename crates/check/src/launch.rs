//! What a launch could turn into, and whether each of those would do.

use std::collections::{BTreeMap, BTreeSet};

use kerf_model::plan::{ExistingNode, Launch, Plan, Pool, Problem};
use kerf_model::{InstanceType, Labels, Offering, Requirements, Resources, label, resource};

use crate::{Rule, Violation, node, require};

const MAX_TYPES: usize = 600;

/// A node that the cloud could deliver.
#[derive(Clone, Debug)]
pub struct Outcome<'a> {
    pub instance_type: &'a InstanceType,
    pub offering: &'a Offering,
    /// Once it has started and its DaemonSets run.
    pub node: ExistingNode,
}

/// Every node that a claim with these requirements and labels allows, available now or not.
pub fn outcomes<'a>(
    problem: &Problem,
    pool: &'a Pool,
    requirements: &Requirements,
    labels: &Labels,
    name: &str,
) -> Vec<Outcome<'a>> {
    let mut common = pool.labels.clone();
    common.extend(labels.clone());
    common.insert(label::HOSTNAME.into(), name.into());
    for (key, values) in &pool.instance_types.choices {
        let first = values.iter().find(|value| requirements.admits(key, Some(value)));
        common.extend(first.map(|value| (key.clone(), value.clone())));
    }
    let types = pool.instance_types.types.iter();
    let mut outcomes = Vec::new();
    for instance_type in types.filter(|one| requirements.admits(label::INSTANCE_TYPE, Some(&one.name))) {
        for offering in &instance_type.offerings {
            let mut labels = common.clone();
            labels.extend(instance_type.labels.clone());
            labels.extend(Labels::clone(&offering.labels));
            label::add_aliases(&mut labels);
            if !requirements.matches(&labels) {
                continue;
            }
            let mut node = ExistingNode {
                name: name.into(),
                labels,
                taints: pool.taints.clone(),
                room: instance_type.allocatable.clone(),
                takes_pods: true,
                attach_limits: problem
                    .known_attach_limits
                    .get(&instance_type.name)
                    .cloned()
                    .unwrap_or_default(),
                ..ExistingNode::default()
            };
            for daemon in &problem.daemons {
                if daemon.first_untolerated(&node.taints).is_none() && daemon.selects_node(name, &node.labels)
                {
                    node.room -= &daemon.requests;
                    node.pods.push((daemon.clone(), 1));
                }
            }
            outcomes.push(Outcome { instance_type, offering, node });
        }
    }
    outcomes
}

pub(crate) fn check<'a>(
    problem: &'a Problem,
    launch: &Launch,
    name: &str,
) -> Result<Vec<Outcome<'a>>, Violation> {
    let sound = |holds, fault: &str| require(holds, Rule::Launch, || format!("{name} {fault}"));
    sound(launch.pool < problem.pools.len(), "names no pool")?;
    sound(!launch.pods.is_empty(), "has no pods")?;
    let pool = &problem.pools[launch.pool];
    let listed = launch.requirements.get(label::INSTANCE_TYPE).and_then(|types| types.listed());
    let options: BTreeSet<_> = launch.instance_type_options.iter().cloned().collect();
    sound(listed == Some(&options), "does not require the types that it lists")?;
    sound(
        options.len() == launch.instance_type_options.len() && options.len() <= MAX_TYPES,
        "lists too many types",
    )?;
    let custom = launch.labels.keys().all(|key| !pool.instance_types.is_well_known(key));
    sound(
        custom && launch.labels.keys().all(|key| pool.requirements.get(key).is_some()),
        "makes up a label",
    )?;

    let outcomes = outcomes(problem, pool, &launch.requirements, &launch.labels, name);
    let expected = outcomes.iter().any(|Outcome { instance_type, offering, .. }| {
        (&instance_type.name, &offering.zone) == (&launch.instance_type, &launch.zone)
            && (offering.capacity_type, offering.price) == (launch.capacity_type, launch.price)
            && offering.available
    });
    sound(expected, "expects an offering that it does not allow, or that is not for sale at that price")?;
    let requests: Resources = launch.pods.iter().map(|&pod| &problem.pods[pod].shape.requests).sum();
    sound(requests.fits_in(&launch.requests), "requests less than its pods")?;
    for Outcome { instance_type, offering, node } in &outcomes {
        let own = pool.labels.iter().all(|(key, value)| node.labels.get(key) == Some(value));
        let verdict = sound(own && pool.requirements.matches(&node.labels), "breaks its pool's requirements")
            .and_then(|()| node::check(problem, node, &launch.pods))
            .and_then(|()| {
                let daemons_fit = node.room.iter().all(|(_, left)| left >= 0);
                require(daemons_fit, Rule::Resources, || format!("{name} has no room for its DaemonSets"))
            })
            .and_then(|()| {
                sound(launch.requests.fits_in(&instance_type.allocatable), "requests more than it has")
            });
        verdict.map_err(|Violation { rule, detail }| {
            let detail = format!(
                "as {} {} in {}, {detail}",
                offering.capacity_type, instance_type.name, offering.zone
            );
            Violation { rule, detail }
        })?;
    }
    check_min_values(problem, pool, launch, &outcomes, name)?;
    Ok(outcomes)
}

fn check_min_values(
    problem: &Problem,
    pool: &Pool,
    launch: &Launch,
    outcomes: &[Outcome],
    name: &str,
) -> Result<(), Violation> {
    let mut lowered = false;
    for (key, requirement) in pool.requirements.iter() {
        let Some(asked) = requirement.min_values.filter(|&asked| asked > 1) else { continue };
        let kept = launch.requirements.get(label::canonical(key)).and_then(|own| own.min_values).unwrap_or(0);
        let for_sale = outcomes.iter().filter(|outcome| outcome.offering.available);
        let values: BTreeSet<_> = for_sale.filter_map(|outcome| outcome.node.labels.get(key)).collect();
        require(values.len() >= kept, Rule::MinValues, || {
            format!("{name} spans fewer than {kept} values of {key}")
        })?;
        lowered |= kept < asked;
    }
    require(!lowered || problem.policy.relax_min_values, Rule::MinValues, || {
        format!("{name} lowers a minValues")
    })?;
    require(lowered == launch.min_values_relaxed, Rule::MinValues, || {
        format!("{name} misreports its minValues")
    })
}

/// Limits and reservations must hold even if every launch gets the outcome that is worst for them.
pub(crate) fn check_limits(
    problem: &Problem,
    plan: &Plan,
    launched: &[Vec<Outcome>],
) -> Result<(), Violation> {
    for (index, pool) in problem.pools.iter().enumerate() {
        for (name, &headroom) in &pool.headroom {
            let amount = |one: &Outcome| {
                if name == resource::NODES { 1 } else { one.instance_type.capacity.get(name) }
            };
            let own = plan.launches.iter().zip(launched).filter(|(launch, _)| launch.pool == index);
            let worst: Vec<i64> = own.filter_map(|(_, outcomes)| outcomes.iter().map(amount).max()).collect();
            require(worst.is_empty() || worst.iter().sum::<i64>() <= headroom, Rule::Limit, || {
                format!("pool {} may exceed its limit on {name}", pool.name)
            })?;
        }
    }
    let mut taken = BTreeMap::new();
    for outcomes in launched {
        let reservations = outcomes.iter().filter_map(|outcome| outcome.offering.reservation.as_ref());
        for (id, room) in reservations.map(|one| (&one.id, one.room)).collect::<BTreeMap<_, _>>() {
            let count = taken.entry(id).or_insert(0);
            *count += 1;
            require(*count <= room, Rule::Limit, || format!("reservation {id} has room for only {room}"))?;
        }
    }
    Ok(())
}
