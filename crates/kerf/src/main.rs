//! The `kerf` command.

#[cfg(feature = "aws")]
mod cleanup;
mod crds;
mod decisions;
#[cfg(feature = "aws")]
mod doctor;
mod duration;
mod explain;
#[cfg(test)]
mod fuzz;
mod io;
#[cfg(feature = "aws")]
mod kubernetes;
#[cfg(feature = "aws")]
mod live;
mod migrate;
mod plan;
mod prices;
#[cfg(all(test, feature = "aws"))]
mod reference;
#[cfg(feature = "aws")]
mod run;
#[cfg(feature = "aws")]
mod sandbox;
mod simulate;
mod snapshot;
mod source;
mod top;
mod view;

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
    /// Run the controller, with Karpenter's flags and variables
    #[cfg(feature = "aws")]
    Run(run::Args),
    /// Run the controllers on an embedded cluster and cloud, in virtual time
    Simulate(simulate::Args),
    /// Show what kerf would do now, for manifests or the live cluster. Changes nothing
    Plan(plan::Args),
    /// Say why a pod is pending, or why a node was bought, has its type and is still there. Changes nothing
    Explain(explain::Args),
    /// Watch the nodes: their use, their cost and what keeps each. Changes nothing
    Top(top::Args),
    /// Save the live cluster and its prices as one file, for plan, simulate, explain and top to read with -f
    #[cfg(feature = "aws")]
    Snapshot(snapshot::Args),
    /// Check an installation, before or after it is made, and name the fix for each fault. Changes nothing
    #[cfg(feature = "aws")]
    Doctor(doctor::Args),
    /// Rewrite v1alpha5 and v1beta1 manifests as v1
    Migrate(migrate::Args),
    /// Lift the gates, cordons and other marks that a stopped kerf has left
    #[cfg(feature = "aws")]
    Cleanup(cleanup::Args),
    /// Serve a local stand-in for AWS, whose instances join a real API server as simulated nodes
    #[cfg(feature = "aws")]
    Sandbox(sandbox::Args),
    /// Print the CustomResourceDefinitions
    Crds(crds::Args),
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
}

fn main() -> ExitCode {
    let result: anyhow::Result<ExitCode> = match Cli::parse().command {
        #[cfg(feature = "aws")]
        Command::Run(args) => run::main(args),
        #[cfg(feature = "aws")]
        Command::Sandbox(args) => sandbox::main(args),
        Command::Simulate(args) => simulate::main(args),
        Command::Plan(args) => plan::main(args),
        Command::Explain(args) => explain::main(args),
        Command::Top(args) => top::main(args),
        #[cfg(feature = "aws")]
        Command::Snapshot(args) => snapshot::main(args),
        #[cfg(feature = "aws")]
        Command::Doctor(args) => doctor::main(args),
        Command::Migrate(args) => migrate::main(args),
        #[cfg(feature = "aws")]
        Command::Cleanup(args) => cleanup::main(args),
        Command::Crds(args) => crds::main(args),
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
