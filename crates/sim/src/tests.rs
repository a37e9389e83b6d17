//! Plays every file in `scenarios/`, and compares its transcript with the one that is checked in.
//!
//! Each must also come to rest: two more hours may bring no launch and no eviction.
//!
//! `SCENARIO=drain` plays only the files whose names hold that word, and `INSTA_UPDATE=always` rewrites
//! the transcripts.

mod faults;
mod storm;
mod sweeps;
mod workloads;

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use kerf_aws::catalog::Catalog;
use serde_json::json;

use crate::text::Palette;
use crate::{InputError, Manifest, Options, Record, Scenario, Simulation, simulate};

fn folder() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("scenarios")
}

fn load(path: &str) -> Result<Vec<Manifest>, InputError> {
    Manifest::read(path, &fs::read(folder().join(path)).map_err(|error| InputError::new(path, error))?)
}

fn options(seed: u64) -> Options {
    let catalog = Catalog::from_csv("catalog.csv", include_str!("../scenarios/shared/catalog.csv")).unwrap();
    Options { catalog, catalog_file: Some("shared/catalog.csv".into()), seed, ..Options::default() }
}

fn scenario_of(steps: &str) -> Result<Scenario, InputError> {
    Scenario::parse("s.yaml", format!("{{kind: Scenario, version: 1, steps: [{steps}]}}").as_bytes(), &load)
}

fn play_steps(steps: &str, start: Vec<Manifest>, seed: u64) -> Result<Record, InputError> {
    simulate(start, &scenario_of(steps)?, &options(seed))
}

fn check(file: &str) {
    let scenario = Scenario::parse(file, &fs::read(folder().join(file)).unwrap(), &load).unwrap();
    let mut simulation = Simulation::start(Vec::new(), &scenario, &options(0)).unwrap();
    let record = simulation.record();
    let transcript = record.transcript(Palette::default(), true);
    insta::with_settings!(
        {snapshot_path => folder().join("transcripts"), prepend_module_to_snapshot => false, omit_expression => true},
        { insta::assert_snapshot!(file.trim_end_matches(".yaml"), transcript) }
    );
    assert_eq!(record.findings().collect::<Vec<_>>(), [""; 0]);

    // A kerf that is down would rest all too easily.
    simulation.play(&scenario_of("start, wait: 2h").unwrap()).unwrap();
    let rested = simulation.record();
    let unrest =
        |record: &Record| (record.totals.launches, record.totals.evictions, record.findings().count());
    assert!(
        unrest(&rested) == unrest(&record),
        "{file} does not come to rest; if that is meant, end it by removing the cause\n{}",
        rested.transcript(Palette::default(), false)
    );
}

#[test]
fn every_scenario_meets_its_expectations_and_matches_its_transcript() {
    let word = std::env::var("SCENARIO").unwrap_or_default();
    let names =
        fs::read_dir(folder()).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
    let files: Vec<_> = names.filter(|name| name.ends_with(".yaml") && name.contains(&word)).collect();
    assert!(!files.is_empty(), "no scenario's name holds {word:?}");

    assert_eq!(failures(files, |file| check(file)), [""; 0], "these scenarios failed");
}

/// Checks the cases on all cores, and returns those whose check panics.
fn failures<T: Send>(cases: Vec<T>, check: impl Fn(&T) + Sync) -> Vec<T> {
    let (cases, failed) = (Mutex::new(cases), Mutex::new(Vec::new()));
    let next = || cases.lock().unwrap().pop();
    std::thread::scope(|scope| {
        for _ in 0..std::thread::available_parallelism().map_or(1, usize::from) {
            scope.spawn(|| {
                while let Some(case) = next() {
                    if std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| check(&case))).is_err() {
                        failed.lock().unwrap().push(case);
                    }
                }
            });
        }
    });
    failed.into_inner().unwrap()
}

#[test]
fn a_users_own_class_finds_what_it_names() {
    let class = "{apiVersion: karpenter.k8s.aws/v1, kind: EC2NodeClass, metadata: {name: prod}, spec: {
        instanceProfile: prod-nodes, amiFamily: AL2023, amiSelectorTerms: [{id: ami-0123456789abcdef0}],
        subnetSelectorTerms: [{id: subnet-0a1b2c}], securityGroupSelectorTerms: [{tags: {cluster: prod}}]}}";
    let start = Manifest::read("class.yaml", class.as_bytes()).unwrap();
    let record = play_steps("deploy: {name: web}, wait: 1m, expect: {runningPods: 1}", start, 0).unwrap();
    assert_eq!(record.findings().count(), 0, "{}", record.transcript(Palette::default(), true));
}

#[test]
fn every_example_runs_all_its_pods() {
    let entries = fs::read_dir(folder().join("../../../examples")).unwrap();
    let files: Vec<_> = entries.map(|entry| entry.unwrap().path()).filter(|path| path.is_file()).collect();
    assert!(!files.is_empty());
    for file in files {
        let start = load(file.to_str().unwrap()).unwrap();
        let record =
            play_steps("wait: 2m, expect: {pendingPods: 0, runningPods: {min: 2}}", start, 0).unwrap();
        assert_eq!(record.findings().count(), 0, "{}", record.transcript(Palette::default(), true));
    }
}

#[test]
fn a_users_own_bottlerocket_image_boots() {
    let steps = "apply: shared/m5-large.yaml,
        patch: {kind: EC2NodeClass, merge: {spec: {amiFamily: Bottlerocket, amiSelectorTerms: [{id: ami-1}]}}},
        deploy: {name: web}, wait: 1m, expect: {runningPods: 1}";
    let record = play_steps(steps, Vec::new(), 0).unwrap();
    assert_eq!(record.findings().count(), 0, "{}", record.transcript(Palette::default(), true));
}

#[test]
fn a_seed_fixes_every_byte() {
    let steps = "apply: [shared/m5-large.yaml, shared/tight.yaml], restart: {at: launch}, wait: 1m";
    let run = |seed| play_steps(steps, Vec::new(), seed).unwrap().transcript(Palette::default(), true);
    let first = run(1);
    assert_eq!(first, run(1));
    assert_ne!(first, run(2));
}

#[test]
fn pods_start_and_stop_as_set_and_their_wait_is_summed() {
    let text = "{kind: Scenario, version: 1, settings: {startDelay: 4s, stopDelay: 2s}, steps: [
        deploy: {name: web}, wait: 2m, scale: {deployment: web, replicas: 4}, wait: 10s,
        scale: {deployment: web, replicas: 1}, wait: 1s, wait: 1s]}";
    let scenario = Scenario::parse("s.yaml", text.as_bytes(), &load).unwrap();
    let steps = simulate(Vec::new(), &scenario, &options(0)).unwrap().steps;
    let waited = |step: usize| steps[step].totals.pending_pod_seconds;
    assert!((46.0..60.0).contains(&waited(1)), "a boot, a ready node and a start took {} s", waited(1));
    assert_eq!((waited(6) - waited(1)).round(), 3.0 * 4.0);
    assert_eq!([5, 6].map(|step| steps[step].state.fleet[0].pods), [4, 1]);
}

#[test]
fn a_failed_expectation_is_a_finding_that_names_its_step() {
    let record =
        play_steps("deploy: {name: web}, expect: {pendingPods: 1, nodes: {min: 1}}", Vec::new(), 0).unwrap();
    assert_eq!(record.findings().collect::<Vec<_>>(), ["s.yaml: step 2: expected nodes at least 1, found 0"]);
    assert_eq!(record.premises.assumed.len(), 2, "a NodePool and its class");
}

#[test]
fn a_step_on_nothing_is_an_error_that_says_what_there_is() {
    let error =
        play_steps("deploy: {name: web}, scale: {deployment: wbe, replicas: 1}", Vec::new(), 0).unwrap_err();
    assert_eq!(error.to_string(), "s.yaml: step 2: there is no Deployment wbe; there is Deployment web");
}

#[test]
fn a_starting_fleet_keeps_its_pods_and_loses_only_its_empty_managed_node() {
    let record = simulate(load("shared/fleet.yaml").unwrap(), &Scenario::settle(), &options(0)).unwrap();
    let record = json!(record);
    let fleet = record["steps"][0]["fleet"].as_array().unwrap();
    let pods: Vec<_> =
        fleet.iter().map(|node| (node["name"].as_str().unwrap(), node["pods"].as_u64().unwrap())).collect();
    assert_eq!(pods, [("busy", 1), ("unmanaged", 1)]);
    assert_eq!(record["steps"][0]["pricePerHour"], 0.192);
    assert_eq!([&record["launches"], &record["terminations"], &record["evictions"]], [0, 1, 0]);
}

#[test]
fn a_patch_keeps_user_data_and_variables_out_of_the_record() {
    let steps = "deploy: {name: web}, patch: {kind: EC2NodeClass, merge: {spec: {userData: hunter2}}},
        patch: {kind: Deployment, merge: {spec: {template: {spec: {containers: [{name: web, env: [{name: A, value: hunter3}]}]}}}}}";
    let transcript = play_steps(steps, Vec::new(), 0).unwrap().transcript(Palette::default(), true);
    assert!(transcript.contains("userData") && !transcript.contains("hunter"), "{transcript}");
}

#[test]
fn more_pods_than_can_be_simulated_are_refused_before_any_is_made() {
    let steps = "deploy: {name: a}, deploy: {name: b, replicas: 1000000}";
    let error = play_steps(steps, Vec::new(), 0).unwrap_err().to_string();
    assert!(
        error.contains("spec.replicas: 1000000 makes 1000001 pods in all, more than the 1000000"),
        "{error}"
    );
}
