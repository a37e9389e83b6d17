//! The lines above the table: money, use, pods, and where the prices come from.

use kerf_model::Price;
use kerf_sim::text::{Tone, counted};

use super::Choices;
use super::report::{Report, Totals};
use crate::view::line::{Line, wrap};
use crate::view::words::{amount, gauge, share, span};

const GAP: usize = 3;
/// Outlooks are always a little behind. From this many seconds on, the summary says so.
const NOTABLE_LAG: i64 = 10;

#[derive(Default)]
pub struct Summary {
    /// The pieces of each stay on one line as far as it has room.
    groups: Vec<Vec<Line>>,
    notes: Vec<(Tone, String)>,
    warnings: Vec<String>,
}

impl Summary {
    pub fn of(report: &Report, choices: &Choices) -> Self {
        let totals = &report.totals;
        let mut groups = vec![money(totals)];
        let widest = choices.resources.iter().map(|name| name.chars().count()).max().unwrap_or(0);
        for name in &choices.resources {
            let mut line = Line::new(Tone::Plain, &format!("{name:widest$} "));
            line.append(gauge(share(name, &totals.requested, &totals.allocatable), 20));
            let [used, all] = [&totals.requested, &totals.allocatable].map(|it| amount(name, it.get(name)));
            groups.push(vec![line.and(Tone::Plain, &format!("  {used} of {all} requested"))]);
        }
        groups.push(pods(report));

        let mut notes = vec![(Tone::Faint, format!("Prices are from {}.", report.premises.prices))];
        notes.extend(report.premises.assumed.iter().map(|what| (Tone::Notice, format!("Assumed {what}."))));
        Self { groups, notes, warnings: report.warnings.clone() }
    }

    pub fn lines(&self, width: Option<usize>, most_warnings: usize) -> Vec<Line> {
        let (width, mut lines) = (width.unwrap_or(usize::MAX), Vec::new());
        for group in &self.groups {
            let mut line = Line::default();
            for piece in group {
                match line.width() {
                    0 => {}
                    used if used + GAP + piece.width() > width => lines.push(std::mem::take(&mut line)),
                    _ => line.pad(GAP),
                }
                line.append(piece.clone().cut_to(width));
            }
            lines.push(line);
        }
        let hidden = self.warnings.len().saturating_sub(most_warnings);
        let warnings = self.warnings.iter().take(most_warnings).map(|it| format!("Warning: {it}."));
        let more = (hidden > 0).then(|| format!("… and {hidden} more (--once shows all)"));
        for (tone, note) in self.notes.iter().cloned().chain(warnings.chain(more).map(|it| (Tone::Bad, it))) {
            lines.extend(wrap(&note, width).iter().map(|part| Line::new(tone, part)));
        }
        lines
    }
}

fn money(totals: &Totals) -> Vec<Line> {
    let (price, idle) = (totals.price_per_hour, totals.idle_per_hour);
    let mut pieces = vec![
        Line::new(Tone::Strong, &counted(totals.nodes, "node")),
        Line::new(Tone::Strong, &format!("{price}  ${:.2}/month", totals.price_per_month)),
    ];
    if totals.unpriced_nodes > 0 {
        pieces.push(Line::new(Tone::Notice, &format!("{} without a price", totals.unpriced_nodes)));
    }
    pieces.push(Line::new(Tone::Plain, &format!("idle {idle}")));
    pieces.push(match totals.saving_per_hour {
        None => Line::new(Tone::Faint, "can save …"),
        Some(Price::ZERO) => Line::new(Tone::Plain, "no saving now"),
        Some(saving) => Line::new(Tone::Good, &format!("can save {saving}")),
    });
    pieces
}

fn pods(Report { totals, now, decided, .. }: &Report) -> Vec<Line> {
    let Totals { running_pods: running, starting_pods: starting, pending_pods: pending, .. } = *totals;
    let all = counted(running + starting + pending, "pod");
    let starting = if starting > 0 { format!("{starting} starting, ") } else { String::new() };
    let mut line = Line::new(Tone::Plain, &format!("{all}: {running} running, {starting}"))
        .and(if pending > 0 { Tone::Notice } else { Tone::Plain }, &format!("{pending} pending"));
    if totals.unschedulable_pods > 0 {
        line = line.and(Tone::Bad, &format!(" ({} unschedulable)", totals.unschedulable_pods));
    }
    let lag = decided.filter(|&time| now.duration_since(time).as_secs() >= NOTABLE_LAG);
    let lag = lag.map(|time| Line::new(Tone::Faint, &format!("outlooks are {} old", span(time, *now))));
    [line, Line::new(Tone::Faint, &format!("{now:.0}"))].into_iter().chain(lag).collect()
}
