//! `kerf top`: the nodes with their use, their cost and what is to become of them.
//!
//! ```text
//! cluster ─► feed ─► Census, Verdicts ─► report ─► summary, sheet ─► printed once, or on a screen
//! ```

mod columns;
mod feed;
mod order;
mod report;
mod screen;
pub mod selector;
mod sheet;
mod summary;
mod terminal;
#[cfg(test)]
mod tests;

use std::process::ExitCode;

use anyhow::Result;
use kerf_model::Requirements;
use kerf_sim::text::Tone;

use self::feed::{Census, Feed, Verdicts};
use self::order::Order;
use self::report::Report;
use self::screen::Screen;
use crate::decisions::Decisions;
use crate::io::output::Output;
use crate::source::{Reading, Source};
use crate::view::line::{self, Line};

/// Unless verbose, this many pending pods are printed.
const MOST_PENDING: usize = 12;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    choices: Choices,
    /// Print once and exit, as when the output is not a terminal
    #[arg(long)]
    once: bool,
    #[command(flatten)]
    source: Source,
    #[command(flatten)]
    decisions: Decisions,
    #[command(flatten)]
    output: Output,
}

// The aliases are eks-node-viewer's names.
#[derive(Clone, clap::Args)]
struct Choices {
    /// The resources to show bars for
    #[arg(long, value_name = "NAMES", value_delimiter = ',', default_value = "cpu,memory")]
    resources: Vec<String>,
    /// Node labels to show as columns
    #[arg(short = 'L', long, alias = "extra-labels", value_name = "KEYS", value_delimiter = ',')]
    label_columns: Vec<String>,
    /// Only the nodes that match a label selector, such as karpenter.sh/nodepool=default
    #[arg(short = 'l', long, alias = "node-selector", value_parser = selector::parse)]
    selector: Option<Requirements>,
    /// idle, price, saving, pods, age, name, type, pool, state, outlook, a resource or a label; add =asc or =desc
    #[arg(long, alias = "node-sort", value_name = "KEY", default_value = "idle")]
    sort_by: Order,
}

pub fn main(args: Args) -> Result<ExitCode> {
    let Args { choices, once, source, decisions, output } = args;
    let decided = move |mut reading: Reading| {
        decisions.apply(&mut reading.settings);
        reading
    };
    if once || !output.is_screen() {
        let (census, moment) = Census::take(decided(source.read()?));
        let verdicts = Verdicts::of(moment);
        let report = Report::new(&census, Some(&verdicts), &choices, "");
        let width = line::terminal_width().filter(|_| output.is_screen());
        output.print(&report, |palette, verbose| {
            line::paint(&page(&report, &choices, width, verbose), palette)
        })?;
        return Ok(ExitCode::SUCCESS);
    }

    // Whatever is wrong with the input shows before the screen is taken over.
    let feed = match () {
        #[cfg(feature = "aws")]
        () if source.can_be_followed() => {
            eprintln!("Listing the cluster, and asking AWS for prices");
            let mut follow = crate::live::follow(&source.cluster)?;
            Feed::start(decided(follow()?), move || Some(follow().map(&decided)))
        }
        () => Feed::start(decided(source.read()?), || None),
    };
    terminal::run(Screen::new(choices), &feed, output.palette())?;
    Ok(ExitCode::SUCCESS)
}

/// The whole report as text. With no `width`, nothing is cut.
fn page(report: &Report, choices: &Choices, width: Option<usize>, verbose: bool) -> Vec<Line> {
    let mut lines = summary::Summary::of(report, choices).lines(width, usize::MAX);
    let most_pending = if verbose { usize::MAX } else { MOST_PENDING };
    for (sheet, most) in
        [(columns::nodes(report, choices), usize::MAX), (columns::pods(report), most_pending)]
    {
        if sheet.len() > 0 {
            lines.push(Line::default());
            lines.extend(sheet.lines(width, 0..most.min(sheet.len())));
        }
        if sheet.len() > most {
            lines.push(Line::new(
                Tone::Faint,
                &format!("… and {} more (--verbose shows all)", sheet.len() - most),
            ));
        }
    }
    lines
}
