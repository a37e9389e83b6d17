//! `kerf explain`: why one pod, node or pool is as it is. The engine has the reasons; this lays them out.

#[cfg(test)]
pub mod fixture;
mod node;
mod page;
mod pod;
mod pool;
mod subject;
#[cfg(test)]
mod tests;

use std::process::ExitCode;

use jiff::Timestamp;
use kerf_engine::Moment;
use kerf_engine::explanation::{Fate, NodeExplanation, PodExplanation, PoolExplanation};
use kerf_sim::text::Tone;
use kerf_sim::{Premises, Still};
use serde::Serialize;

use self::page::Page;
use self::subject::Query;
pub use self::subject::Subject;
use crate::decisions::Decisions;
use crate::io::output::{Output, exit_status};
use crate::source::{Reading, Source};
use crate::view::line::{self, Line};

#[derive(clap::Args)]
pub struct Args {
    /// A pod, node, nodeclaim or nodepool, such as pod/web-0 or pod/shop/web-0. A name alone will do
    #[arg(value_name = "KIND/NAME")]
    object: String,
    /// The name, if the first argument is only a kind
    name: Option<String>,
    #[command(flatten)]
    source: Source,
    #[command(flatten)]
    decisions: Decisions,
    #[command(flatten)]
    output: Output,
}

#[derive(Serialize)]
#[serde(tag = "kind")]
pub enum Explanation {
    Pod(Box<PodExplanation>),
    Node(Box<NodeExplanation>),
    NodePool(Box<PoolExplanation>),
}

#[derive(Serialize)]
struct Report {
    #[serde(flatten)]
    explanation: Explanation,
    now: Timestamp,
    warnings: Vec<String>,
    #[serde(flatten)]
    premises: Premises,
}

pub fn main(mut args: Args) -> anyhow::Result<ExitCode> {
    let query = Query::parse(&args.object, args.name.as_deref(), args.source.take_namespace())?;
    let mut reading = args.source.read()?;
    args.decisions.apply(&mut reading.settings);
    let report = Report::new(&query, reading)?;
    let width = line::terminal_width().filter(|_| args.output.is_screen());
    args.output.print(&report, |palette, verbose| line::paint(&report.lines(width, verbose), palette))?;
    Ok(exit_status(report.explanation.is_finding()))
}

impl Report {
    fn new(query: &Query, Reading { mut still, settings, now }: Reading) -> anyhow::Result<Self> {
        let objects = still.take_news();
        let Still { instance_types, mut warnings, premises, .. } = still;
        let moment = Moment::new(objects, instance_types, &settings, now);
        let subject = query.find(&moment)?;
        let inspection = moment.inspect();
        warnings.extend_from_slice(inspection.warnings());
        Ok(Self { explanation: subject.explain(&inspection)?, now, warnings, premises })
    }

    fn lines(&self, width: Option<usize>, verbose: bool) -> Vec<Line> {
        let mut page = Page::new(width, verbose, self.now);
        self.explanation.write(&mut page);
        page.gap();
        self.warnings.iter().for_each(|warning| page.say(0, Tone::Bad, &format!("Warning: {warning}.")));
        self.premises.assumed.iter().for_each(|what| page.say(0, Tone::Notice, &format!("Assumed {what}.")));
        page.say(0, Tone::Faint, &format!("Prices are from {}.", self.premises.prices));
        page.finish()
    }
}

impl Explanation {
    /// Everything, wrapped to `width`.
    pub fn lines(&self, width: usize, now: Timestamp) -> Vec<Line> {
        let mut page = Page::new(Some(width), true, now);
        self.write(&mut page);
        page.finish()
    }

    fn write(&self, page: &mut Page) {
        match self {
            Self::Pod(it) => pod::write(it, page),
            Self::Node(it) => node::write(it, page),
            Self::NodePool(it) => pool::write(it, page),
        }
    }

    fn is_finding(&self) -> bool {
        match self {
            Self::Pod(it) => it.outlook.fate == Fate::Unschedulable,
            Self::Node(_) => false,
            Self::NodePool(it) => it.fault.is_some(),
        }
    }
}
