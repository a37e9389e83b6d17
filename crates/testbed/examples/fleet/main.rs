//! Runs workloads on a real control plane and the sandbox, under kerf or Karpenter, and reports what
//! the controller used and what its fleet costs. `scripts/bench` runs this.

#![allow(clippy::disallowed_methods)]

mod bed;
mod halve;
mod isolation;
mod launch;
mod ledger;
mod program;
mod report;
mod rest;
mod run;
mod trace;
mod usage;
mod watch;

use std::io::{self, IsTerminal};
use std::num::NonZeroUsize;
use std::path::{self, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::Parser;
use kerf_workloads::{Data, Trace, Workload};

use crate::bed::{Bed, Setup};
use crate::launch::Launch;
use crate::program::Program;
use crate::report::{Format, Report};
use crate::usage::Usage;

/// So small that a controller's time on it is the time to start.
const BASELINE: &str = "inflate";

/// Runs workloads on a real control plane and the sandbox, under kerf or Karpenter
#[derive(Parser)]
#[command(name = "bench", bin_name = "scripts/bench", args_override_self = true)]
struct Args {
    /// The workloads to run [default: all of up to 2,000 pods, or all that have a trace]
    workloads: Vec<String>,

    /// The kerf binary, which also serves as the sandbox. Without it, scripts/bench builds one
    #[arg(long, value_name = "FILE")]
    kerf: PathBuf,

    /// Also run this binary of Karpenter's AWS controller. Needs unshare and ip
    #[arg(long, value_name = "FILE")]
    karpenter: Option<PathBuf>,

    /// Run Karpenter alone
    #[arg(long, requires = "karpenter", conflicts_with_all = ["unsteered", "kerf_flags"])]
    skip_kerf: bool,

    /// Run kerf with --disable-steering
    #[arg(long)]
    unsteered: bool,

    /// Pass this to `kerf run`. May be repeated
    #[arg(long = "kerf-flag", value_name = "FLAG", allow_hyphen_values = true)]
    kerf_flags: Vec<String>,

    /// Stop at the first NodeClaim
    #[arg(long, group = "kind")]
    first_claim: bool,

    /// With consolidation on: run all pods, settle, halve the replicas, and settle again
    #[arg(long, group = "kind", conflicts_with = "starts")]
    halve: bool,

    /// With consolidation on: play each workload's trace of scaling and rollouts
    #[arg(long, group = "kind", conflicts_with = "starts")]
    trace: bool,

    /// Watch over a packed fleet of this many nodes, with 20 pods each, for ten minutes. A multiple of ten
    #[arg(long, value_name = "NODES", group = "kind", conflicts_with_all = ["starts", "workloads"])]
    rest: Option<usize>,

    /// Stop a trace's clock after this long [default: 1500]
    #[arg(long, value_name = "SECONDS", requires = "trace", conflicts_with_all = ["halve", "first_claim"])]
    stop_at: Option<u32>,

    /// Start each controller this often, and report its median up to the first NodeClaim
    #[arg(long, value_name = "COUNT", default_value = "3")]
    starts: NonZeroUsize,

    /// The folder with the catalog, bounds.csv, workloads/ and traces/
    #[arg(long, value_name = "DIR", default_value = "bench")]
    data: PathBuf,

    /// Keep each controller's log, and the cluster's objects at the end, in this folder
    #[arg(long, value_name = "DIR")]
    keep: Option<PathBuf>,

    #[arg(short, long, value_name = "FORMAT", default_value = "table")]
    output: Format,
}

fn main() -> ExitCode {
    run(&Args::parse()).unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        ExitCode::from(2)
    })
}

fn run(args: &Args) -> Result<ExitCode> {
    let data = Data::new(&args.data);
    let setup = Setup {
        kerf: existing(&args.kerf)?,
        catalog: existing(&data.catalog_path())?,
        keep: args.keep.clone(),
    };
    let mut programs = Vec::new();
    if !args.skip_kerf {
        let (binary, flags) = (setup.kerf.clone(), args.kerf_flags.clone());
        programs.push(Program::Kerf { binary, steers: !args.unsteered, flags });
    }
    if let Some(binary) = &args.karpenter {
        programs.push(Program::Karpenter { binary: existing(binary)? });
        isolation::enter()?;
    }

    let all_is_well = if args.trace {
        let length = args.stop_at.map_or(Trace::LENGTH, |seconds| Duration::from_secs(seconds.into()));
        let measure = |trace: &Trace, program: &Program| {
            let recorded = data.recorded_trace(&trace.opening.name)?.filter(|_| length == Trace::LENGTH);
            trace::measure(&setup, trace, program, length, recorded.map(|recorded| recorded.floor_dollars))
        };
        run_each(args.output, &data.traces(&args.workloads)?, |trace| &trace.opening, &programs, measure)?
    } else if let Some(nodes) = args.rest {
        ensure!(nodes > 0 && nodes % 10 == 0, "--rest takes a multiple of ten");
        rest::report(args.output, &setup, &programs, nodes)?
    } else if args.halve {
        let measure = |workload: &Workload, program: &Program| halve::measure(&setup, workload, program);
        run_each(args.output, &data.workloads(&args.workloads)?, |workload| workload, &programs, measure)?
    } else {
        run_launches(args, &data, &setup, &programs)?
    };
    Ok(if all_is_well { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// Returns whether all went well. These runs are long, so one that fails does not stop the others.
fn run_each<T, R: Report>(
    format: Format,
    cases: &[T],
    workload_of: fn(&T) -> &Workload,
    programs: &[Program],
    measure: impl Fn(&T, &Program) -> Result<R>,
) -> Result<bool> {
    format.print_heading::<R>()?;
    let mut all_is_well = true;
    for case in cases {
        for program in programs {
            all_is_well &= match measure(case, program) {
                Ok(report) => format.print(workload_of(case), program, &report)?,
                Err(error) => {
                    eprintln!("error: {} on {}: {error:#}", program.name(), workload_of(case).name);
                    false
                }
            };
        }
    }
    Ok(all_is_well)
}

fn run_launches(args: &Args, data: &Data, setup: &Setup, programs: &[Program]) -> Result<bool> {
    let mut workloads = data.workloads(&args.workloads)?;
    let shows_baseline = workloads.iter().any(|workload| workload.name == BASELINE);
    workloads.retain(|workload| workload.name != BASELINE);
    workloads.insert(0, data.workload(BASELINE)?);

    args.output.print_heading::<Launch>()?;
    let mut start_up = None;
    let mut all_is_well = true;
    for workload in &workloads {
        let context = || format!("running {}", workload.name);
        let bed = Bed::prepare(setup, workload).with_context(context)?;
        let usages = median_usages(&bed, programs, args.starts).with_context(context)?;
        let start_up = start_up.get_or_insert_with(|| usages.clone());
        if workload.name == BASELINE && !shows_baseline {
            continue;
        }
        // A run to the end binds the pods, so only the first program can have the cluster at hand.
        let mut unused_bed = Some(bed);
        for ((program, usage), start_up) in programs.iter().zip(usages).zip(start_up) {
            let mut run_to_end =
                || unused_bed.take().map_or_else(|| Bed::prepare(setup, workload), Ok)?.run_to_end(program);
            let fleet = (!args.first_claim).then(&mut run_to_end).transpose().with_context(context)?;
            all_is_well &=
                args.output.print(workload, program, &Launch::new(workload, usage, *start_up, fleet))?;
        }
    }
    Ok(all_is_well)
}

fn existing(file: &path::Path) -> Result<PathBuf> {
    ensure!(file.is_file(), "{} is not a file", file.display());
    Ok(path::absolute(file)?)
}

/// The programs take turns on the same pending pods, so that a busy spell falls on all alike.
fn median_usages(bed: &Bed, programs: &[Program], starts: NonZeroUsize) -> Result<Vec<Usage>> {
    let mut samples = vec![Vec::new(); programs.len()];
    for _ in 0..starts.get() {
        for (program, samples) in programs.iter().zip(&mut samples) {
            samples.push(bed.run_to_first_claim(program)?);
        }
    }
    Ok(samples.iter().map(|samples| Usage::median(samples)).collect())
}

fn progress(workload: &Workload, step: &str) {
    if io::stderr().is_terminal() {
        eprintln!("  {}: {step}", workload.name);
    }
}
