//! A plan as tables for people to read.

use std::collections::{BTreeMap, BTreeSet};

use kerf_model::{CapacityType, Price, Resources};
use kerf_sim::Premises;
use kerf_sim::text::{Palette, Tone, counted, gauge};

use super::report::{Launch, Report};

/// Unless verbose, a list shows this many lines.
const MOST_LINES: usize = 12;

pub fn render(report: &Report, palette: Palette, verbose: bool) -> String {
    let mut page = Page { lines: report.premises.lines(palette), palette, verbose };
    let mut launches = report.launches.iter().chain(report.disruptions.iter().flat_map(|it| &it.launches));
    if report.premises.models_spot_prices
        && launches.any(|it| it.capacity_type == CapacityType::Spot.as_str())
    {
        page.lines.push(palette.paint(Tone::Notice, Premises::SPOT_MODEL));
    }
    page.lines.extend(
        report.warnings.iter().map(|warning| palette.paint(Tone::Bad, &format!("Warning: {warning}."))),
    );
    page.purchases(report);

    if !report.placements.is_empty() {
        let nodes: BTreeSet<_> = report.placements.iter().map(|placement| &placement.node).collect();
        let (pods, nodes) = (counted(report.placements.len(), "pod"), counted(nodes.len(), "existing node"));
        page.heading(Tone::Strong, &format!("Place {pods} on {nodes}"));
        page.list(report.placements.iter().map(|it| format!("{} on {}", it.pod, it.node)).collect());
    }
    if !report.unschedulable.is_empty() {
        page.heading(Tone::Bad, &format!("No node for {}", counted(report.unschedulable.len(), "pod")));
        page.reasons(report.unschedulable.iter().map(|it| (&*it.pod, &*it.message)));
    }
    if !report.disruptions.is_empty() {
        let nodes = report.disruptions.iter().map(|disruption| disruption.nodes.len()).sum();
        let saving = report.disruptions.iter().map(|disruption| disruption.saving_per_hour).sum();
        page.heading(
            Tone::Strong,
            &format!("Remove {}, {}", counted(nodes, "node"), money(saving, Price::rates)),
        );
        let line = |it: &super::report::Disruption| {
            let mut parts = vec![it.reason.to_lowercase()];
            let types: Vec<_> = it.launches.iter().map(|launch| launch.instance_type.as_str()).collect();
            parts.extend((!types.is_empty()).then(|| format!("replaced by {}", types.join(" and "))));
            parts
                .extend((!it.moves.is_empty()).then(|| format!("moving {}", counted(it.moves.len(), "pod"))));
            parts.push(money(it.saving_per_hour, |price| price.to_string()));
            format!("{}: {}", it.nodes.join(", "), parts.join(", "))
        };
        page.list(report.disruptions.iter().map(line).collect());
    }
    if !report.blocked.is_empty() {
        page.heading(Tone::Strong, &format!("Keep {}", counted(report.blocked.len(), "node")));
        page.reasons(report.blocked.iter().map(|it| (&*it.node, &*it.message)));
    }
    page.lines.join("\n") + "\n"
}

fn money(saving: Price, write: impl Fn(Price) -> String) -> String {
    match saving < Price::ZERO {
        true => format!("costing {} more", write(Price::ZERO - saving)),
        false => format!("saving {}", write(saving)),
    }
}

struct Page {
    lines: Vec<String>,
    palette: Palette,
    verbose: bool,
}

impl Page {
    fn heading(&mut self, tone: Tone, text: &str) {
        self.lines.extend([String::new(), self.palette.paint(tone, text)]);
    }

    fn list(&mut self, mut lines: Vec<String>) {
        if !self.verbose && lines.len() > MOST_LINES {
            let hidden = lines.drain(MOST_LINES..).count();
            lines.push(format!("… and {hidden} more (--verbose shows all)"));
        }
        self.lines.extend(lines.iter().map(|line| format!("  {}", self.palette.paint(Tone::Plain, line))));
    }

    /// One line for each reason, however many share it.
    fn reasons<'a>(&mut self, reasons: impl Iterator<Item = (&'a str, &'a str)>) {
        let mut names: BTreeMap<_, Vec<_>> = BTreeMap::new();
        reasons.for_each(|(name, reason)| names.entry(reason).or_default().push(name));
        let line = |(reason, names): (&str, Vec<&str>)| match names[..] {
            [first, _, _, ..] if !self.verbose => format!("{first} and {} more: {reason}", names.len() - 1),
            _ => format!("{}: {reason}", names.join(", ")),
        };
        let mut lines: Vec<_> = names.into_iter().map(line).collect();
        lines.sort();
        self.list(lines);
    }

    fn purchases(&mut self, report: &Report) {
        let (launches, price, bound) = (&report.launches, report.price_per_hour, report.lower_bound_per_hour);
        if launches.is_empty() {
            return self.heading(Tone::Strong, "Nothing to buy");
        }
        let pods = counted(launches.iter().map(|launch| launch.pods.len()).sum(), "pod");
        self.heading(
            Tone::Strong,
            &format!("Buy {} for {pods} at {}", counted(launches.len(), "node"), price.rates()),
        );

        // Nodes of one offering share a row, unless each is to be shown.
        let mut groups: BTreeMap<_, Vec<&Launch>> = BTreeMap::new();
        for (index, it) in launches.iter().enumerate() {
            let key =
                (&it.node_pool, self.verbose.then_some(index), &it.instance_type, &it.zone, it.capacity_type);
            groups.entry(key).or_default().push(it);
        }
        let rows: Vec<_> = groups.values().map(|group| row(group)).collect();
        let headings =
            ["NODEPOOL", ">NODES", "TYPE", "ZONE", "CAPACITY", ">PODS", "CPU", "MEMORY", ">$/H", ">$/MONTH"];
        self.lines.extend(self.palette.table(&headings, &rows).iter().map(|line| format!("  {line}")));
        if bound > Price::ZERO {
            let above = (price.dollars_per_hour() / bound.dollars_per_hour() - 1.0) * 100.0;
            self.lines.push(format!(
                "  That is {above:.1}% above the lower bound of {bound}, which no fleet for these pods can beat."
            ));
        }
    }
}

fn row(group: &[&Launch]) -> Vec<String> {
    let (mut requested, mut allocatable) = (Resources::default(), Resources::default());
    for launch in group {
        requested += &launch.requested;
        allocatable += &launch.allocatable;
    }
    let (first, price) = (group[0], group.iter().map(|launch| launch.price_per_hour).sum::<Price>());
    vec![
        first.node_pool.to_string(),
        group.len().to_string(),
        first.instance_type.to_string(),
        first.zone.to_string(),
        first.capacity_type.to_owned(),
        group.iter().map(|launch| launch.pods.len()).sum::<usize>().to_string(),
        gauge(requested.cpu_millis, allocatable.cpu_millis),
        gauge(requested.memory_bytes, allocatable.memory_bytes),
        format!("{:.4}", price.dollars_per_hour()),
        format!("{:.2}", price.dollars_per_month()),
    ]
}
