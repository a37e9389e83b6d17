//! The files that commands read, and the objects that watches bring.

use std::collections::BTreeSet;

use kerf_api::legacy::{self, Identity};
use kerf_api::manifest::{self, ManifestError};
use kerf_api::{Kind, Object};
use kerf_sim::{InputError, Manifest, Options, Scenario, Still};
use serde_json::Value;

use super::{NOW, fuzz, said};
use crate::io::input::parse_catalog;
use crate::plan::report::Report;
use crate::snapshot;

const CATALOG: &str = example!("crates/sim/scenarios/shared/catalog.csv");

/// The newlines between an object's faults are kerf's own.
fn on_one_line(error: ManifestError) -> String {
    error.to_string().replace("\n  ", " ")
}

#[test]
fn manifests() {
    let examples = [
        example!("examples/inflate/nodeclass.yaml"),
        example!("examples/inflate/nodepool.yaml"),
        example!("examples/inflate/daemonset.yaml"),
        example!("examples/scenarios/shop/apps.yaml"),
        example!("examples/bottlerocket.yaml"),
        example!("examples/gpu.yaml"),
    ];
    fuzz("manifests", 50, &examples, |bytes| Manifest::read("f", bytes).map(drop).map_err(said));
}

#[test]
fn plans() {
    let pool = example!("crates/sim/scenarios/shared/m5.yaml");
    let workload = example!("examples/inflate/inflate.yaml").replace("replicas: 0", "replicas: 3");
    let fleet = example!("crates/sim/scenarios/shared/fleet.yaml");
    let options = Options { catalog: parse_catalog("f", CATALOG.as_bytes()).unwrap(), ..Options::default() };
    fuzz("plans", 24, &[format!("{pool}\n---\n{workload}"), format!("{pool}\n---\n{fleet}")], |bytes| {
        let still = Still::of(Manifest::read("f", bytes).map_err(said)?, &options, NOW).map_err(said)?;
        serde_json::to_string(&Report::new(still, &options.settings(), NOW)).unwrap();
        Ok(())
    });
}

#[test]
fn watched_objects() {
    let served = manifest::parse("f", example!("crates/kerf/src/snapshot/served.yaml").as_bytes()).unwrap();
    let examples = Vec::from_iter(served.iter().map(|(_, object)| object.to_string()));
    let kind_of = |bytes: &[u8]| {
        let object: Value = serde_json::from_slice(bytes).ok()?;
        Kind::find(object["apiVersion"].as_str()?, object["kind"].as_str()?)
    };
    fuzz("watched objects", 500, &examples, |bytes| {
        Object::from_json(kind_of(bytes).unwrap_or(Kind::Pod), bytes).map(drop).map_err(said)
    });
}

#[test]
fn scenarios() {
    let examples = [
        example!("examples/inflate/scenario.yaml"),
        example!("examples/scenarios/ami-rollout.yaml"),
        example!("examples/scenarios/spot-storm.yaml"),
        example!("examples/scenarios/working-day.yaml"),
        example!("examples/scenarios/zone-outage.yaml"),
        example!("crates/sim/scenarios/budget-by-schedule.yaml"),
    ];
    let applied = Manifest::read("f", example!("examples/inflate/inflate.yaml").as_bytes()).unwrap();
    let load = |_: &str| Ok::<_, InputError>(applied.clone());
    fuzz("scenarios", 80, &examples, |bytes| Scenario::parse("f", bytes, &load).map(drop).map_err(said));
}

#[test]
fn snapshots() {
    fuzz("snapshots", 60, &[small_snapshot()], |bytes| {
        let documents = manifest::parse("f", bytes).map_err(on_one_line)?;
        documents.into_iter().try_for_each(|(_, it)| snapshot::read("f", it).map(drop).map_err(said))
    });
}

/// The example, cut down to one object of each kind and one instance type.
fn small_snapshot() -> String {
    fn list(value: &mut Value) -> &mut Vec<Value> {
        value.as_array_mut().unwrap()
    }
    let mut file: Value = serde_json::from_str(example!("examples/what-if/cluster.json")).unwrap();
    let (mut kinds, mut last_set) = (BTreeSet::new(), 0);
    list(&mut file["objects"]).retain(|object| kinds.insert(object["kind"].to_string()));
    list(&mut file["region"]["instanceTypes"]).truncate(1);
    for class in file["nodeClasses"].as_object_mut().unwrap().values_mut() {
        list(&mut class["instanceTypes"]).truncate(1);
        let kept = &class["instanceTypes"][0];
        let users = kept["offerings"].as_array().unwrap().iter().chain([kept]);
        last_set = users.map(|it| it["labelSet"].as_u64().unwrap()).fold(last_set, u64::max);
    }
    list(&mut file["labelSets"]).truncate(last_set as usize + 1);
    file.to_string()
}

#[test]
fn legacy_manifests() {
    fuzz("legacy manifests", 24, &[example!("crates/kerf/tests/e2e/migrate/old.yaml")], |bytes| {
        let mut documents = Vec::new();
        for (line, value) in manifest::parse("f", bytes).map_err(on_one_line)? {
            documents.extend(manifest::objects_in("f", line, value).map_err(on_one_line)?);
        }
        let migration = legacy::migrate(&documents, Some(Identity::Role("nodes".into())));
        migration.map(drop).map_err(|errors| errors.into_iter().map(on_one_line).collect())
    });
}

#[test]
fn catalogs() {
    let example = Vec::from_iter(CATALOG.lines().take(6)).join("\n");
    fuzz("catalogs", 200, &[example], |bytes| parse_catalog("f", bytes).map(drop).map_err(said));
}
