//! A pool may leave labels open: `team In [a, b]`, or the tenancy. Each way of settling them that
//! some pod could care about is a template, so that the rest of the solver sees only fixed labels.

use std::collections::{BTreeMap, BTreeSet};

use kerf_model::plan::{Pool, Volume};
use kerf_model::{Labels, PodShape, Requirement, Requirements, SmolStr, label};

/// Up to this many combinations of values are all tried. Beyond it, only those that a pod asks for.
const MAX_COMBINATIONS: usize = 16;

pub struct Template {
    pub pool: usize,
    /// The pool's requirements and labels, under their canonical keys.
    pub requirements: Requirements,
    /// The pool's labels and the settled ones.
    pub labels: Labels,
    /// Settled labels that the claim must carry, because the cloud does not set them.
    pub custom: Labels,
    /// Settled labels that the claim must require.
    pub pinned: Labels,
}

/// What the pending pods and the DaemonSets ask of a node's labels.
#[derive(Default)]
pub struct Interests {
    asked: BTreeSet<Requirements>,
    topology_keys: BTreeSet<SmolStr>,
    daemon_keys: BTreeSet<SmolStr>,
}

impl Interests {
    pub fn note(&mut self, shape: &PodShape, volumes: &[Volume]) {
        for required in alternatives(shape, volumes) {
            for preferred in &shape.preferred_node_terms {
                self.asked.insert(both(&required, &preferred.term.labels));
            }
            self.asked.insert(required);
        }
        let preferred = shape.preferred_affinity.iter().chain(&shape.preferred_anti_affinity);
        let terms = shape.affinity.iter().chain(&shape.anti_affinity).chain(preferred.map(|one| &one.term));
        let keys = terms.map(|term| &term.topology_key).chain(shape.spreads.iter().map(|s| &s.topology_key));
        self.topology_keys.extend(keys.cloned());
    }

    /// A pod may need a value of a custom label for which the DaemonSet runs, or one for which it does not.
    pub fn note_daemon(&mut self, daemon: &PodShape) {
        let ways = alternatives(daemon, &[]);
        self.daemon_keys.extend(ways.iter().flat_map(|way| way.iter().map(|(key, _)| key.clone())));
    }
}

/// Stands for the name of a node that does not exist yet. No label value or name can equal it.
pub const UNNAMED: &str = "(new node)";

/// `first` and `second` together, the latter under canonical keys.
pub fn both(first: &Requirements, second: &Requirements) -> Requirements {
    let mut all = first.clone();
    for (key, requirement) in second.iter() {
        all.add(label::canonical(key), requirement.clone());
    }
    all
}

/// The ways in which a new node can meet a pod's selector, required affinity and volumes.
pub fn alternatives(shape: &PodShape, volumes: &[Volume]) -> Vec<Requirements> {
    let selector = both(&Requirements::default(), &Requirements::from_labels(&shape.node_selector));
    let mut ways = if shape.node_terms.is_empty() {
        vec![selector]
    } else {
        let open = shape.node_terms.iter().filter(|term| {
            !(term.labels.is_empty() && term.fields.is_empty())
                && term.fields.admits(kerf_model::NodeTerm::NAME_FIELD, Some(UNNAMED))
        });
        open.map(|term| both(&selector, &term.labels)).collect()
    };
    for volume in volumes.iter().filter(|volume| !volume.node_terms.is_empty()) {
        let mut seen = BTreeSet::new();
        ways = (ways.iter().flat_map(|way| volume.node_terms.iter().map(|term| both(way, term))))
            .filter(|way| way.iter().all(|(_, one)| one.is_satisfiable()) && seen.insert(way.clone()))
            .collect();
    }
    ways
}

/// A key that the pool leaves open, with the values worth trying. The first is the default.
struct Open {
    key: SmolStr,
    values: Vec<Option<SmolStr>>,
    is_choice: bool,
}

pub fn templates(index: usize, pool: &Pool, interests: &Interests) -> Vec<Template> {
    let own = both(&Requirements::default(), &Requirements::from_labels(&pool.labels));
    let requirements = both(&own, &pool.requirements);
    let open = open_keys(pool, &requirements, interests);
    let template = |picks: Vec<usize>| {
        let mut template = Template {
            pool: index,
            requirements: requirements.clone(),
            labels: pool.labels.clone(),
            custom: Labels::new(),
            pinned: Labels::new(),
        };
        for (open, pick) in open.iter().zip(picks) {
            let Some(value) = &open.values[pick] else { continue };
            template.labels.insert(open.key.clone(), value.clone());
            if !open.is_choice {
                template.custom.insert(open.key.clone(), value.clone());
            }
            if !open.is_choice || pick > 0 {
                template.pinned.insert(open.key.clone(), value.clone());
            }
        }
        template
    };
    combinations(&open, interests).into_iter().map(template).collect()
}

fn open_keys(pool: &Pool, requirements: &Requirements, interests: &Interests) -> Vec<Open> {
    let types = &pool.instance_types;
    let mut allowed: BTreeMap<&SmolStr, (Requirement, Vec<Option<SmolStr>>, bool)> = BTreeMap::new();
    for (key, requirement) in requirements.iter() {
        if !types.is_well_known(key) && !pool.labels.contains_key(key) && key != label::HOSTNAME {
            let default = if requirement.admits(None) { None } else { requirement.some_value() };
            allowed.insert(key, (requirement.clone(), vec![default], false));
        }
    }
    for (key, values) in &types.choices {
        let values: Vec<_> = values.iter().filter(|value| requirements.admits(key, Some(value))).collect();
        let default = values.first().map(|&value| value.clone());
        allowed.insert(key, (Requirement::one_of(values.into_iter().cloned()), vec![default], true));
    }
    let open =
        |(key, (allowed, mut values, is_choice)): (&SmolStr, (Requirement, Vec<Option<SmolStr>>, bool))| {
            let mut wanted = BTreeSet::<SmolStr>::new();
            let spans =
                interests.topology_keys.contains(key) || (!is_choice && interests.daemon_keys.contains(key));
            let spans = spans.then(Requirement::exists);
            for asked in interests.asked.iter().filter_map(|asked| asked.get(key)).chain(&spans) {
                let common = allowed.intersection(asked);
                match common.listed() {
                    Some(listed) if spans.is_some() || listed.len() <= MAX_COMBINATIONS => {
                        wanted.extend(listed.iter().cloned());
                    }
                    _ => wanted.extend(common.some_value()),
                }
            }
            let default = values[0].clone();
            values.extend(wanted.into_iter().map(Some).filter(|value| *value != default));
            Open { key: key.clone(), values, is_choice }
        };
    allowed.into_iter().map(open).collect()
}

/// Each combination holds one index into the values of each open key.
fn combinations(open: &[Open], interests: &Interests) -> BTreeSet<Vec<usize>> {
    let product = |options: &dyn Fn(&Open) -> Vec<usize>| {
        open.iter().fold(vec![vec![]], |heads: Vec<Vec<usize>>, open| {
            let options = options(open);
            let longer = heads.iter().flat_map(|head| options.iter().map(|&o| [&head[..], &[o]].concat()));
            longer.take(MAX_COMBINATIONS * MAX_COMBINATIONS).collect()
        })
    };
    if open.iter().fold(1_usize, |count, open| count.saturating_mul(open.values.len())) <= MAX_COMBINATIONS {
        return product(&|open| (0..open.values.len()).collect()).into_iter().collect();
    }
    let mut all = BTreeSet::from([vec![0; open.len()]]);
    for asked in &interests.asked {
        all.extend(product(&|open| {
            let fit = (0..open.values.len()).filter(|&i| asked.admits(&open.key, open.values[i].as_deref()));
            fit.take(if interests.topology_keys.contains(&open.key) { usize::MAX } else { 1 }).collect()
        }));
    }
    all
}
