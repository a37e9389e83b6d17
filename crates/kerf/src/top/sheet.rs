//! A table that gives way step by step as the terminal narrows.
//!
//! It is measured once, so drawing costs only the rows that are in view.

use std::ops::{Range, RangeInclusive};

use kerf_sim::text::Tone;

use crate::view::line::Line;
use crate::view::words::gauge;

/// On a terminal, one odd name or label may take no more than this from the other columns.
const WIDEST_COLUMN: usize = 56;

/// How tightly a sheet is set. Each step keeps the economies of those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fit {
    Full,
    ShortNames,
    NoZone,
    ShortBars,
    NoPool,
    NoState,
    Close,
    NoIdle,
    TinyBars,
    NoBars,
}

impl Fit {
    const ALL: [Self; 10] = [
        Self::Full,
        Self::ShortNames,
        Self::NoZone,
        Self::ShortBars,
        Self::NoPool,
        Self::NoState,
        Self::Close,
        Self::NoIdle,
        Self::TinyBars,
        Self::NoBars,
    ];
    pub const ALWAYS: RangeInclusive<Self> = Self::Full..=Self::NoBars;

    fn gap(self) -> usize {
        if self < Self::Close { 2 } else { 1 }
    }

    fn bar(self) -> usize {
        match self {
            Self::Full | Self::ShortNames | Self::NoZone => 10,
            Self::ShortBars | Self::NoPool | Self::NoState | Self::Close => 5,
            Self::NoIdle => 4,
            Self::TinyBars => 2,
            Self::NoBars => 0,
        }
    }

    /// What the last column must be left. It does not depend on the cells, or the table would keep shifting.
    fn last_width(self) -> usize {
        if self < Self::NoPool { 30 } else { 16 }
    }
}

enum Cells {
    Left(Vec<Line>),
    Right(Vec<Line>),
    Shares(Vec<Option<f64>>),
}

pub struct Column {
    heading: Line,
    cells: Cells,
    /// Of the heading and the cells that are text.
    widest: usize,
    shown: RangeInclusive<Fit>,
}

impl Column {
    pub fn left(heading: &str, cells: impl Iterator<Item = Line>) -> Self {
        Self::new(heading, Cells::Left(cells.collect()))
    }

    pub fn right(heading: &str, cells: impl Iterator<Item = Line>) -> Self {
        Self::new(heading, Cells::Right(cells.collect()))
    }

    pub fn shares(heading: &str, shares: impl Iterator<Item = Option<f64>>) -> Self {
        Self::new(heading, Cells::Shares(shares.collect()))
    }

    fn new(heading: &str, cells: Cells) -> Self {
        let heading = Line::new(Tone::Faint, heading);
        let widest = match &cells {
            Cells::Left(cells) | Cells::Right(cells) => cells.iter().map(Line::width).max().unwrap_or(0),
            Cells::Shares(_) => 0,
        };
        Self { widest: widest.max(heading.width()), heading, cells, shown: Fit::ALWAYS }
    }

    pub fn shown(self, shown: RangeInclusive<Fit>) -> Self {
        Self { shown, ..self }
    }

    fn width(&self, fit: Fit) -> usize {
        if matches!(self.cells, Cells::Shares(_)) { fit.bar() + 4 } else { self.widest }
    }

    /// The heading for no `row`.
    fn write(&self, row: Option<usize>, fit: Fit, width: usize, line: &mut Line) {
        let cell = match (&self.cells, row) {
            (_, None) => self.heading.clone(),
            (Cells::Left(cells) | Cells::Right(cells), Some(row)) => cells[row].clone(),
            (Cells::Shares(shares), Some(row)) => gauge(shares[row], fit.bar()),
        };
        let cell = cell.cut_to(width);
        let padding = width - cell.width();
        let before = if matches!(self.cells, Cells::Right(_)) { padding } else { 0 };
        line.pad(before);
        line.append(cell);
        line.pad(padding - before + fit.gap());
    }
}

#[derive(Default)]
pub struct Sheet {
    columns: Vec<Column>,
    rows: usize,
}

impl Sheet {
    pub fn new(rows: usize, columns: Vec<Column>) -> Self {
        Self { columns, rows }
    }

    pub fn len(&self) -> usize {
        self.rows
    }

    /// The headings, and then `rows`.
    pub fn lines(&self, width: Option<usize>, rows: Range<usize>) -> Vec<Line> {
        let room = width.unwrap_or(usize::MAX);
        let shown = |fit: Fit| self.columns.iter().filter(move |column| column.shown.contains(&fit));
        let widest = if width.is_some() { WIDEST_COLUMN } else { usize::MAX };
        let before_last = |fit: Fit| {
            shown(fit).rev().skip(1).map(|column| column.width(fit).min(widest) + fit.gap()).sum::<usize>()
        };
        let excess = |fit: Fit| (before_last(fit) + fit.last_width()).saturating_sub(room);
        let fit = Fit::ALL.into_iter().find(|&fit| excess(fit) == 0).unwrap_or(Fit::NoBars);

        let mut widths: Vec<_> = shown(fit).map(|column| column.width(fit)).collect();
        if let Some((last, others)) = widths.split_last_mut() {
            others.iter_mut().for_each(|width| *width = widest.min(*width));
            // What is still lacking comes out of the names.
            let taken = others.first_mut().map_or(0, |names| {
                let taken = excess(fit).min(names.saturating_sub(room / 4));
                *names -= taken;
                taken
            });
            *last = room.saturating_sub(before_last(fit) - taken).min(*last);
        }
        let line = |row| {
            let mut line = Line::default();
            shown(fit).zip(&widths).for_each(|(column, &width)| column.write(row, fit, width, &mut line));
            line.trim_end().cut_to(room)
        };
        [None].into_iter().chain(rows.map(Some)).map(line).collect()
    }
}
