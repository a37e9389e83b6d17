//! What the two tables show, and what each gives up first for want of room.

use kerf_engine::explanation::{Machine, Outlook, State};
use kerf_model::{Price, resource};
use kerf_sim::text::Tone;

use super::Choices;
use super::report::{NodeRow, Report};
use super::sheet::Fit::{Close, Full, NoBars, NoPool, NoState, ShortBars, ShortNames};
use super::sheet::{Column, Sheet};
use crate::view::line::Line;
use crate::view::words::{amount, share, span, state, tone_of};

pub fn nodes(report: &Report, choices: &Choices) -> Sheet {
    let (rows, now) = (&report.nodes, report.now);
    let machines = || rows.iter().map(|row| row.machine);
    let text = |heading: &str, cell: &dyn Fn(&Machine) -> Option<&str>| {
        Column::left(heading, machines().map(|it| plain(cell(it).unwrap_or("-"))))
    };
    let state_of = |it: &Machine| Line::new(state_tone(it.state), &state(it, now));
    let outlook_of = |row: &NodeRow| outlook(row.outlook, |it| &it.summary);
    let state_and_outlook = |row: &NodeRow| {
        let mut line = match row.machine.state {
            State::Ready => Line::default(),
            _ => state_of(row.machine).and(Tone::Plain, ", "),
        };
        line.append(outlook_of(row));
        line
    };

    let mut columns = vec![
        text("NODE", &|it| Some(&it.name)).shown(Full..=Full),
        text("NODE", &|it| Some(host(&it.name))).shown(ShortNames..=NoBars),
        text("NODEPOOL", &|it| it.node_pool.as_deref()).shown(Full..=ShortBars),
        text("TYPE", &|it| it.instance_type.as_deref()),
        text("ZONE", &|it| it.zone.as_deref()).shown(Full..=ShortNames),
        text("CAPACITY", &|it| it.capacity_type.as_deref()).shown(Full..=NoState),
        text("CAP", &|it| it.capacity_type.as_deref().map(abbreviate)).shown(Close..=NoBars),
    ];
    columns.extend(choices.resources.iter().map(|name| {
        Column::shares(&heading(name), machines().map(|it| share(name, &it.requested, &it.allocatable)))
    }));
    columns.extend([
        Column::right("PODS", machines().map(|it| plain(&it.pods.to_string()))),
        Column::right("$/H", machines().map(|it| money(it.price_per_hour))),
        Column::right("IDLE", machines().map(|it| money(it.idle_per_hour))).shown(Full..=Close),
        Column::left("STATE", machines().map(state_of)).shown(Full..=NoPool),
        Column::right("AGE", machines().map(|it| plain(&span(it.created, now)))).shown(Full..=NoPool),
    ]);
    let label = |key: &String| text(&heading(key), &|it| it.labels.get(&**key).map(|value| &**value));
    columns.extend(choices.label_columns.iter().map(label));
    columns.extend([
        Column::left("OUTLOOK", rows.iter().map(outlook_of)).shown(Full..=NoPool),
        Column::left("OUTLOOK", rows.iter().map(state_and_outlook)).shown(NoState..=NoBars),
    ]);
    Sheet::new(rows.len(), columns)
}

pub fn pods(report: &Report) -> Sheet {
    let rows = &report.pending_pods;
    let request = |name| {
        let cells = rows.iter().map(|row| plain(&amount(name, row.pod.requested.get(name))));
        Column::right(&heading(name), cells).shown(Full..=ShortBars)
    };
    let columns = vec![
        Column::left("PENDING POD", rows.iter().map(|row| plain(&row.pod.name))),
        request(resource::CPU),
        request(resource::MEMORY),
        Column::right("AGE", rows.iter().map(|row| plain(&span(row.pod.created, report.now)))),
        Column::left("OUTLOOK", rows.iter().map(|row| outlook(row.outlook, |it| &it.message))),
    ];
    Sheet::new(rows.len(), columns)
}

fn plain(text: &str) -> Line {
    Line::new(Tone::Plain, text)
}

fn money(price: Option<Price>) -> Line {
    plain(&price.map_or("-".into(), |price| format!("{:.4}", price.dollars_per_hour())))
}

fn outlook(outlook: Option<&Outlook>, words: impl Fn(&Outlook) -> &str) -> Line {
    outlook.map_or(Line::new(Tone::Faint, "…"), |it| Line::new(tone_of(it.fate), words(it)))
}

/// As kubectl heads a label's column.
fn heading(key: &str) -> String {
    if key == resource::MEMORY { "MEM".into() } else { key.rsplit('/').next().unwrap_or(key).to_uppercase() }
}

/// Without the domain that EC2 gives every node of a region.
fn host(name: &str) -> &str {
    if name.ends_with(".internal") { name.split('.').next().unwrap_or(name) } else { name }
}

fn abbreviate(capacity_type: &str) -> &str {
    match capacity_type {
        "on-demand" => "od",
        "reserved" => "rsvd",
        "fargate" => "farg",
        other => other,
    }
}

fn state_tone(state: State) -> Tone {
    match state {
        State::Ready => Tone::Plain,
        State::NotReady => Tone::Bad,
        _ => Tone::Notice,
    }
}
