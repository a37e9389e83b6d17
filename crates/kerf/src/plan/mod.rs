//! `kerf plan`: what kerf would do now, for manifests or a live cluster. It changes nothing.

pub mod report;
#[cfg(test)]
mod tests;
mod view;

use std::process::ExitCode;

use self::report::Report;
use crate::decisions::Decisions;
use crate::io::output::{Output, exit_status};
use crate::source::{Reading, Source};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    source: Source,
    #[command(flatten)]
    decisions: Decisions,
    #[command(flatten)]
    output: Output,
}

pub fn main(args: Args) -> anyhow::Result<ExitCode> {
    let Reading { still, mut settings, now } = args.source.read()?;
    args.decisions.apply(&mut settings);
    let report = Report::new(still, &settings, now);
    args.output.print(&report, |palette, verbose| view::render(&report, palette, verbose))?;
    Ok(exit_status(!report.unschedulable.is_empty()))
}
