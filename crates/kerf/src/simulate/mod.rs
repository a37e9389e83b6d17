//! `kerf simulate`: the controllers on an embedded cluster and cloud, in virtual time.

mod outcome;
mod report;
#[cfg(test)]
mod tests;
mod what_if;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use kerf_sim::{InputError, Manifest, Options, Scenario, Span};

use self::outcome::Outcome;
use crate::decisions::Decisions;
use crate::duration;
use crate::io::destination::Destination;
use crate::io::file;
use crate::io::input::Input;
use crate::io::output::{Output, exit_status};

macro_rules! example {
    ($name:literal) => {
        ($name, include_bytes!(concat!("../../../../examples/inflate/", $name)))
    };
}

const DEMO: (&str, &[u8]) = example!("scenario.yaml");
const DEMO_MANIFESTS: [(&str, &[u8]); 4] = [
    example!("nodeclass.yaml"),
    example!("nodepool.yaml"),
    example!("daemonset.yaml"),
    example!("inflate.yaml"),
];

#[derive(clap::Args)]
pub struct Args {
    /// A scenario file. Without one, what -f gives runs until nothing more changes; without either,
    /// the built-in demo runs. Manifests beside a snapshot are changes to it
    scenario: Option<PathBuf>,
    #[command(flatten)]
    input: Input,
    /// The time from a launch to its Node
    #[arg(long, value_name = "TIME", default_value = "40s", value_parser = boot_delay)]
    boot_delay: Span,
    /// Decides names and ties. The same seed gives the same output
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
    /// Also write the run as one HTML page, with charts. Only an older report is overwritten
    #[arg(long, value_name = "FILE")]
    report: Option<PathBuf>,
    #[command(flatten)]
    decisions: Decisions,
    #[command(flatten)]
    output: Output,
}

pub fn main(args: Args) -> anyhow::Result<ExitCode> {
    let report =
        args.report.as_deref().map(|path| Destination::new(path, "report", report::is_one)).transpose()?;
    let scenario = match &args.scenario {
        Some(path) => {
            let (name, bytes) = file::read(path)?;
            let folder = path.parent().unwrap_or(Path::new(""));
            Some(Scenario::parse(&name, &bytes, &|path| args.input.load(&folder.join(path)))?)
        }
        None if args.input.files.is_empty() => Some(demo()?),
        None => None,
    };
    let (manifests, options) = args.input.read()?;
    let options =
        Options { boot_delay: args.boot_delay, seed: args.seed, keeps_history: report.is_some(), ..options };
    let outcome = Outcome::of(manifests, scenario, &options, |settings| args.decisions.apply(settings))?;
    args.output.print(&outcome, |palette, verbose| outcome.text(palette, verbose))?;
    if let Some(destination) = report {
        destination.write(&report::page(&args.subject(), &outcome))?;
    }
    Ok(exit_status(outcome.record.findings().next().is_some()))
}

impl Args {
    /// The inputs, without the folders that they are in, since a report gets passed around.
    fn subject(&self) -> String {
        let name = |path: &PathBuf| match path.file_name().unwrap_or(path.as_os_str()).to_string_lossy() {
            name if name == "-" => "standard input".to_owned(),
            name => name.into_owned(),
        };
        let names: Vec<_> = self.input.files.iter().chain(&self.scenario).map(name).collect();
        if names.is_empty() { "The built-in demo".into() } else { names.join(" + ") }
    }
}

/// A spelling that only flags take is held to a [`Span`]'s bounds all the same.
fn boot_delay(text: &str) -> Result<Span, String> {
    let respelt = || duration::parse(text).ok()?.to_string().parse::<Span>().ok();
    text.parse::<Span>().or_else(|error| respelt().ok_or(error))
}

fn demo() -> Result<Scenario, InputError> {
    Scenario::parse(DEMO.0, DEMO.1, &|path| {
        let found = DEMO_MANIFESTS.iter().find(|(name, _)| *name == path);
        Manifest::read(path, found.ok_or_else(|| InputError::new(path, "is not built in"))?.1)
    })
}
