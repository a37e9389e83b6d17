//! A large cluster in the simulator, and the memory that kerf holds for it. See docs/benchmarks.md.

#![allow(clippy::disallowed_methods)]

use std::time::Instant;

use anyhow::{Result, ensure};
use clap::Parser;
use kerf_sim::{InputError, Manifest, Options, Scenario, Simulation};
use kerf_workloads::Workload;
use kerf_workloads::manifests::{self, Disruption};
use peak_alloc::PeakAlloc;
use serde_json::{Value, json};

#[global_allocator]
static HEAP: PeakAlloc = PeakAlloc;

/// Scales a cluster up from nothing, and weighs kerf's state at the end
#[derive(Parser)]
struct Args {
    /// About how many nodes the pods fill, at 30 pods each
    #[arg(long, default_value_t = 5_000)]
    nodes: usize,
    /// Then play so many days of scaling, rollouts, lost instances and expiry
    #[arg(long, default_value_t = 0)]
    days: usize,
    /// Then halve every Deployment
    #[arg(long)]
    halve: bool,
    /// Allow every size of node, with at most 30 pods on each, so that each claim lists hundreds of types
    #[arg(long)]
    any_size: bool,
}

fn main() -> Result<()> {
    let (args, started) = (Args::parse(), Instant::now());
    let mut workload = Workload::platform(args.nodes);
    workload.node_cpus.take_if(|_| args.any_size);
    let objects = [manifests::pool(&workload, Disruption::Default), manifests::demand(&workload)];
    let objects = Manifest::read(&workload.name, objects.join("\n---\n").as_bytes())?;
    let lifetime = json!({"spec": {"template": {"spec": {"expireAfter": "60h"}}}});
    let mut opening = vec![json!({"patch": {"kind": "NodePool", "merge": lifetime}})];
    let density = json!({"spec": {"kubelet": {"maxPods": 30}}});
    opening.extend(args.any_size.then(|| json!({"patch": {"kind": "EC2NodeClass", "merge": density}})));
    let mut simulation = Simulation::start(objects, &scenario(opening)?, &Options::default())?;

    println!("STAGE      MINUTE  NODES  PENDING      $/H  LAUNCHES  EVICTIONS  REAL S");
    let mut play = |stage: &str, scenarios: &[Scenario]| {
        scenarios.iter().try_for_each(|scenario| simulation.play(scenario))?;
        let now = simulation.reading();
        println!(
            "{stage:<9} {:>7} {:>6} {:>8} {:>8.2} {:>9} {:>10} {:>7}",
            now.elapsed.as_mins(),
            now.claims,
            now.waiting_pods,
            now.price_per_hour.dollars_per_hour(),
            now.totals.launches,
            now.totals.evictions,
            started.elapsed().as_secs(),
        );
        anyhow::Ok(now)
    };
    let mut last = play("scale-up", &[Scenario::settle()])?;
    for day in 0..args.days {
        last = play(&format!("day {}", day + 1), &[scenario(churn(&workload))?])?;
    }
    if args.halve {
        let halving = json!({"patch": {"kind": "Deployment", "merge": {"spec": {"replicas": 50}}}});
        last = play("halved", &[scenario(vec![halving, json!({"wait": "10m"})])?, Scenario::settle()])?;
    }
    let record = simulation.record();
    let findings: Vec<_> = record.findings().collect();
    println!("the whole simulation peaked at {:.0} MiB", HEAP.peak_usage_as_mb());
    let bytes = simulation.weigh_controller(|| HEAP.current_usage());
    println!("kerf holds {:.2} MiB", bytes as f64 / f64::from(1 << 20));
    ensure!(findings.is_empty(), "{}", findings.join("\n"));
    ensure!(last.waiting_pods == 0 && !record.is_restless, "the cluster did not come to rest");
    Ok(())
}

/// A day that ends with the demand that it began with. Each Deployment is rolled out, and doubles or halves for an hour.
fn churn(workload: &Workload) -> Vec<Value> {
    const HOURS: usize = 23;
    let mut steps = Vec::new();
    for hour in 0..HOURS {
        let names =
            || workload.deployments.iter().skip(hour).step_by(HOURS).map(|deployment| &deployment.name);
        let scale =
            |replicas| names().map(move |name| json!({"scale": {"deployment": name, "replicas": replicas}}));
        steps.extend(scale(if hour % 2 == 0 { 200 } else { 50 }));
        steps.push(json!({"wait": "20m"}));
        steps.extend(names().map(|name| json!({"rollout": {"deployment": name}})));
        steps.extend([
            json!({"wait": "20m"}),
            json!({"terminate": {"kind": "Node", "first": 1}}),
            json!({"wait": "20m"}),
        ]);
        steps.extend(scale(100));
    }
    steps.push(json!({"wait": "1h"}));
    steps
}

fn scenario(steps: Vec<Value>) -> Result<Scenario, InputError> {
    let text = json!({"kind": "Scenario", "version": 1, "steps": steps}).to_string();
    Scenario::parse("scale", text.as_bytes(), &|path| {
        Err(InputError::new(path, "is not part of a benchmark"))
    })
}
