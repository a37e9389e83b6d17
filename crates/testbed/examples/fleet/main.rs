//! Runs workloads on a real control plane and the sandbox, under kerf or Karpenter, and reports what
//! the controller used and what its fleet costs. `scripts/bench` runs this.

#![allow(clippy::disallowed_methods)]

mod bed;
mod isolation;
mod manifests;
mod program;
mod report;
mod usage;
mod watch;

use std::io::{self, IsTerminal, Write};
use std::num::NonZeroUsize;
use std::path::{self, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use clap::{Parser, ValueEnum};
use kerf_workloads::{Data, Workload};

use crate::bed::{Bed, Setup};
use crate::program::Program;
use crate::report::Row;
use crate::usage::Usage;

/// So small that a controller's time on it is the time to start.
const BASELINE: &str = "inflate";
/// Larger workloads take many minutes to start, and run only when they are named.
const USUAL_PODS: usize = 2_000;

/// Runs workloads on a real control plane and the sandbox, under kerf or Karpenter
#[derive(Parser)]
#[command(name = "bench", bin_name = "scripts/bench", args_override_self = true)]
struct Args {
    /// The workloads to run [default: all of up to 2,000 pods]
    workloads: Vec<String>,

    /// The kerf binary, which also serves as the sandbox
    #[arg(long, value_name = "FILE")]
    kerf: PathBuf,

    /// Also run this binary of Karpenter's AWS controller. Needs unshare and ip
    #[arg(long, value_name = "FILE")]
    karpenter: Option<PathBuf>,

    /// Run Karpenter alone
    #[arg(long, requires = "karpenter", conflicts_with = "unsteered")]
    skip_kerf: bool,

    /// Run kerf with --disable-steering
    #[arg(long)]
    unsteered: bool,

    /// Stop at the first NodeClaim
    #[arg(long)]
    first_claim: bool,

    /// Start each controller this often, and report its median up to the first NodeClaim
    #[arg(long, value_name = "COUNT", default_value = "3")]
    starts: NonZeroUsize,

    /// The folder with the catalog, bounds.csv and workloads/
    #[arg(long, value_name = "DIR", default_value = "bench")]
    data: PathBuf,

    /// Keep each controller's log, and the cluster's objects at the end, in this folder
    #[arg(long, value_name = "DIR")]
    keep: Option<PathBuf>,

    #[arg(short, long, value_name = "FORMAT", default_value = "table")]
    output: Format,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Table,
    /// One object a line
    Json,
}

fn main() -> ExitCode {
    run(&Args::parse()).unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        ExitCode::from(2)
    })
}

fn run(args: &Args) -> Result<ExitCode> {
    let data = Data::new(&args.data);
    let mut workloads = choose(&data, &args.workloads)?;
    let setup = Setup {
        kerf: existing(&args.kerf)?,
        catalog: existing(&data.catalog_path())?,
        keep: args.keep.clone(),
    };
    let mut programs = Vec::new();
    if !args.skip_kerf {
        programs.push(Program::Kerf { binary: setup.kerf.clone(), steers: !args.unsteered });
    }
    if let Some(binary) = &args.karpenter {
        programs.push(Program::Karpenter { binary: existing(binary)? });
        isolation::enter()?;
    }

    let shows_baseline = workloads.iter().any(|workload| workload.name == BASELINE);
    workloads.retain(|workload| workload.name != BASELINE);
    workloads.insert(0, data.workload(BASELINE)?);

    if let Format::Table = args.output {
        writeln!(io::stdout(), "{}", report::heading())?;
    }
    let mut start_up = None;
    let mut all_is_well = true;
    for workload in &workloads {
        let context = || format!("running {}", workload.name);
        let bed = Bed::prepare(&setup, workload).with_context(context)?;
        let usages = median_usages(&bed, &programs, args.starts).with_context(context)?;
        let start_up = start_up.get_or_insert_with(|| usages.clone());
        if workload.name == BASELINE && !shows_baseline {
            continue;
        }
        // A run to the end binds the pods, so only the first program can have the cluster at hand.
        let mut unused_bed = Some(bed);
        for ((program, usage), start_up) in programs.iter().zip(usages).zip(start_up) {
            let mut run_to_end =
                || unused_bed.take().map_or_else(|| Bed::prepare(&setup, workload), Ok)?.run_to_end(program);
            let fleet = (!args.first_claim).then(&mut run_to_end).transpose().with_context(context)?;
            all_is_well &= fleet.as_ref().is_none_or(|fleet| fleet.pending_pods + fleet.closed_nodes == 0);
            let row = Row::new(workload, program, usage, *start_up, fleet);
            match args.output {
                Format::Table => writeln!(io::stdout(), "{row}")?,
                Format::Json => writeln!(io::stdout(), "{}", serde_json::to_string(&row)?)?,
            }
        }
    }
    Ok(if all_is_well { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn choose(data: &Data, names: &[String]) -> Result<Vec<Workload>> {
    let read = |names: &[String]| names.iter().map(|name| data.workload(name)).collect::<Result<Vec<_>>>();
    if !names.is_empty() {
        return read(names);
    }
    Ok(read(&data.names()?)?.into_iter().filter(|workload| workload.pods() <= USUAL_PODS).collect())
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
