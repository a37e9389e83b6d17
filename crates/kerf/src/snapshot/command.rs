//! The command line of `kerf snapshot`.

use std::io::IsTerminal;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Result, ensure};
use jiff::Timestamp;
use kerf_sim::text::{counted, printable};

use super::layout;
use crate::decisions::Decisions;
use crate::io::destination::Destination;
use crate::io::output::print;
use crate::live;

#[derive(clap::Args)]
pub struct Args {
    /// The file to write, instead of standard output. Only an older snapshot is overwritten
    file: Option<PathBuf>,
    #[command(flatten)]
    cluster: live::Cluster,
    /// The time to record, such as 2026-01-05T12:00:00Z
    #[arg(long, value_name = "TIME")]
    now: Option<Timestamp>,
    #[command(flatten)]
    decisions: Decisions,
    /// The notation
    #[arg(short, long, value_enum, default_value_t = Notation::Json)]
    output: Notation,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Notation {
    Json,
    Yaml,
}

pub fn main(args: Args) -> Result<ExitCode> {
    let path = args.file.as_deref().filter(|&path| path != Path::new("-"));
    ensure!(
        args.file.is_some() || !std::io::stdout().is_terminal(),
        "a snapshot runs to megabytes; name a file, as in `kerf snapshot cluster.json`"
    );
    let is_snapshot = |bytes: &[u8]| {
        kerf_api::manifest::parse("", bytes)
            .is_ok_and(|documents| matches!(&documents[..], [(_, it)] if super::is_one(it)))
    };
    let destination = path.map(|path| Destination::new(path, "snapshot", is_snapshot)).transpose()?;

    #[expect(clippy::disallowed_methods, reason = "the time enters here, and is passed on")]
    let now = args.now.unwrap_or_else(Timestamp::now);
    let file = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?
        .block_on(async { super::take::take(args.cluster.connect().await?, &args.decisions, now).await })?;
    let text = match args.output {
        Notation::Json => layout::json(&file)?,
        Notation::Yaml => layout::yaml(&file)?,
    };
    match &destination {
        Some(destination) => destination.write(&text)?,
        None => print(&text)?,
    }

    file.warnings.iter().for_each(|warning| eprintln!("Warning: {}.", printable(warning)));
    file.assumed.iter().for_each(|what| eprintln!("Assumed {}.", printable(what)));
    if let Some(path) = path.filter(|_| std::io::stderr().is_terminal()) {
        let count = |kind: &str| counted(file.objects.iter().filter(|it| it["kind"] == kind).count(), kind);
        eprintln!(
            "Wrote {} and {} to {} ({:.1} MB).",
            count("Node"),
            count("Pod"),
            path.display(),
            text.len() as f64 / 1e6
        );
    }
    Ok(ExitCode::SUCCESS)
}
