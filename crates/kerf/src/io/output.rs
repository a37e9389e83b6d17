//! Writes a result to standard output, for people or for scripts.

use std::io::{ErrorKind, IsTerminal, Write};
use std::process::ExitCode;

use anyhow::Context;
use kerf_sim::text::Palette;
use serde::Serialize;

#[derive(clap::Args)]
pub struct Output {
    /// The output format
    #[arg(short, long, value_enum, default_value_t = Format::Text)]
    output: Format,
    /// Leave nothing out of the text
    #[arg(short, long)]
    verbose: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Json,
    Yaml,
}

impl Output {
    /// Whether text goes to a terminal that can do more than print lines.
    pub fn is_screen(&self) -> bool {
        matches!(self.output, Format::Text)
            && std::io::stdout().is_terminal()
            && std::env::var_os("TERM").is_none_or(|terminal| terminal != "dumb")
    }

    pub fn palette(&self) -> Palette {
        Palette {
            color: self.is_screen() && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty()),
        }
    }

    /// `text` is given the palette, and whether to be verbose.
    pub fn print(
        &self,
        result: &impl Serialize,
        text: impl FnOnce(Palette, bool) -> String,
    ) -> anyhow::Result<()> {
        let rendered = match self.output {
            Format::Text => text(self.palette(), self.verbose),
            Format::Json => serde_json::to_string_pretty(result)? + "\n",
            Format::Yaml => serde_saphyr::to_string(result)?,
        };
        print(&rendered)
    }
}

pub fn print(text: &str) -> anyhow::Result<()> {
    match std::io::stdout().write_all(text.as_bytes()) {
        // A reader such as `head` has had all that it wants.
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        written => written.context("cannot write the result"),
    }
}

pub fn exit_status(has_findings: bool) -> ExitCode {
    ExitCode::from(u8::from(has_findings))
}
