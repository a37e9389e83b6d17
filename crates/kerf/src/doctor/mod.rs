//! `kerf doctor`: checks an installation, before or after it is made, and changes nothing.
//!
//! ```text
//! flags ─► gather (all I/O) ─► Facts ─► checks (pure) ─► Report ─► text or JSON
//! ```
//!
//! Each fact is either seen or a [`gap::Gap`], so a lookup that fails costs only the checks that need it.

mod checks;
mod facts;
mod gap;
mod gather;
mod needs;
mod region;
mod rehearsal;
mod report;
mod settings;
mod shell;
mod view;

use std::process::ExitCode;

use jiff::Timestamp;

use self::report::Status;
use self::settings::{Flags, Settings};
use self::shell::Shell;
use crate::io::output::{Output, exit_status};
use crate::live::Cluster;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    cluster: Cluster,
    /// Exit with status 1 also for a warning, or a check that could not be made
    #[arg(long)]
    strict: bool,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    flags: Box<Flags>,
}

pub fn main(args: Args) -> anyhow::Result<ExitCode> {
    #[expect(clippy::disallowed_methods, reason = "the time enters here, and is passed on")]
    let now = Timestamp::now();
    let facts = tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let (kube, shell) = (args.cluster.connect().await?, Shell::new(&args.cluster.options()));
        anyhow::Ok(gather::all(kube, Settings::from(*args.flags), shell, now).await)
    })?;
    let report = checks::all(&facts);
    args.output.print(&report, |palette, verbose| view::render(&report, palette, verbose))?;
    let least = if args.strict { Status::Unknown } else { Status::Fail };
    Ok(exit_status(report.checks.iter().any(|check| check.status >= least)))
}
