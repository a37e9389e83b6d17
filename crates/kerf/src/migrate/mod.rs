//! `kerf migrate`: old manifests as v1, and the steps that move a cluster to them.

mod output;
#[cfg(test)]
mod tests;

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{anyhow, ensure};
use clap::builder::NonEmptyStringValueParser;
use kerf_api::legacy::{self, Identity, Level, Migration};
use kerf_api::manifest::{self, Document};

use self::output::Format;
use crate::io::input::parse_all;
use crate::io::output::{exit_status, print};

const SCRIPT: &str = include_str!("steps.sh");
const STEPS: &str = include_str!("steps.txt");

#[derive(clap::Args)]
pub struct Args {
    /// Manifests: a file, a folder, or - for standard input. May be repeated
    #[arg(short = 'f', long = "filename", value_name = "PATH", required_unless_present = "script")]
    files: Vec<PathBuf>,
    /// The output format
    #[arg(short, long, value_enum, default_value_t = Format::Yaml)]
    output: Format,
    /// The nodes' instance profile, for AWSNodeTemplates that name none
    #[arg(long, value_name = "NAME", value_parser = NonEmptyStringValueParser::new())]
    instance_profile: Option<String>,
    /// The nodes' IAM role, for AWSNodeTemplates that name no instance profile
    #[arg(long, value_name = "NAME", value_parser = NonEmptyStringValueParser::new(), conflicts_with = "instance_profile")]
    role: Option<String>,
    /// Print the script that carries out the steps on a cluster
    #[arg(long, exclusive = true)]
    script: bool,
    /// For a Node and its Pods, print pods that take up the same room elsewhere. The script uses this
    #[arg(long, conflicts_with_all = ["instance_profile", "role"])]
    stand_ins: bool,
}

pub fn main(args: Args) -> anyhow::Result<ExitCode> {
    if args.script {
        print(SCRIPT)?;
        return Ok(ExitCode::SUCCESS);
    }
    let migration = convert(&args)?;
    print(&output::objects(&migration.objects, args.output)?)?;
    let mut report = output::notes(&migration.notes);
    if !args.stand_ins {
        report += &output::summary(&migration);
    }
    if migration.is_from_old_cluster {
        report += STEPS;
    }
    // There is nowhere to report a failure of standard error.
    let _ = std::io::stderr().write_all(report.as_bytes());
    Ok(exit_status(migration.notes.iter().any(|note| note.level == Level::Action)))
}

fn convert(args: &Args) -> anyhow::Result<Migration> {
    let documents = load(&args.files)?;
    ensure!(!documents.is_empty(), "-f: holds no objects; did the command that wrote it fail?");
    let identity = (args.role.clone().map(Identity::Role))
        .or_else(|| args.instance_profile.clone().map(Identity::InstanceProfile));
    let result =
        if args.stand_ins { legacy::stand_ins(&documents) } else { legacy::migrate(&documents, identity) };
    result.map_err(|errors| {
        anyhow!(errors.iter().map(ToString::to_string).collect::<Vec<_>>().join("\nerror: "))
    })
}

fn load(paths: &[PathBuf]) -> anyhow::Result<Vec<Document>> {
    let mut documents = Vec::new();
    for path in paths {
        for (name, values) in parse_all(path)? {
            for (line, value) in values {
                documents.extend(manifest::objects_in(&name, line, value)?);
            }
        }
    }
    Ok(documents)
}
