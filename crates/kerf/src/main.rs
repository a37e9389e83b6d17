//! The `kerf` command.

use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

/// The exit status for bad input or usage. 1 is kept for a command that ran and has findings.
const BAD_INPUT: u8 = 2;

/// A Kubernetes node autoscaler for AWS
#[derive(Parser)]
#[command(version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
}

fn main() -> ExitCode {
    let result: anyhow::Result<ExitCode> = match Cli::parse().command {
        Command::Completions { shell } => {
            clap_complete::generate(shell, &mut Cli::command(), "kerf", &mut std::io::stdout());
            Ok(ExitCode::SUCCESS)
        }
    };
    result.unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        ExitCode::from(BAD_INPUT)
    })
}
