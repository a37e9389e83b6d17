//! An explanation as it is being written: headings, and sentences and tables under them.

use jiff::Timestamp;
use kerf_engine::explanation::Hold;
use kerf_sim::text::{Palette, Tone};

use crate::view::line::{Line, wrap};
use crate::view::words::{sentence, span};

/// Unless verbose, a list shows this many entries.
const MOST_ENTRIES: usize = 8;
/// Longer lines of prose are hard to read, however wide the terminal.
const WIDEST: usize = 120;

pub struct Page {
    lines: Vec<Line>,
    /// `None` leaves each sentence on one line, for grep.
    width: Option<usize>,
    verbose: bool,
    pub now: Timestamp,
}

impl Page {
    pub fn new(width: Option<usize>, verbose: bool, now: Timestamp) -> Self {
        Self { lines: Vec::new(), width: width.map(|width| width.min(WIDEST)), verbose, now }
    }

    pub fn finish(self) -> Vec<Line> {
        self.lines
    }

    pub fn gap(&mut self) {
        self.lines.push(Line::default());
    }

    pub fn heading(&mut self, text: &str) {
        self.gap();
        self.say(0, Tone::Strong, text);
    }

    pub fn say(&mut self, indent: usize, tone: Tone, text: &str) {
        for part in wrap(text, self.width.unwrap_or(usize::MAX).saturating_sub(indent)) {
            self.put(indent, Line::new(tone, &part));
        }
    }

    pub fn sentence(&mut self, indent: usize, tone: Tone, message: &str) {
        self.say(indent, tone, &sentence(message));
    }

    /// As it is, however long.
    pub fn put(&mut self, indent: usize, line: Line) {
        let mut indented = Line::default();
        indented.pad(indent);
        indented.append(line);
        self.lines.push(indented);
    }

    pub fn each<T>(&mut self, entries: &[T], mut write: impl FnMut(&mut Self, &T)) {
        let shown = self.shown(entries.len());
        entries[..shown].iter().for_each(|entry| write(self, entry));
        self.more(entries.len() - shown);
    }

    /// See [`Palette::table`].
    pub fn table(&mut self, headings: &[&str], rows: &[Vec<String>]) {
        let shown = self.shown(rows.len());
        for (index, row) in Palette::default().table(headings, &rows[..shown]).iter().enumerate() {
            self.put(2, Line::new(if index == 0 { Tone::Faint } else { Tone::Plain }, row));
        }
        self.more(rows.len() - shown);
    }

    /// Such as `a and 2 more`.
    pub fn names(&self, names: &[impl AsRef<str>]) -> String {
        match names {
            [first, _, _, ..] if !self.verbose => format!("{} and {} more", first.as_ref(), names.len() - 1),
            _ => names.iter().map(AsRef::as_ref).collect::<Vec<_>>().join(", "),
        }
    }

    pub fn holds(&mut self, holds: &[Hold]) {
        self.each(holds, |page, hold| {
            page.sentence(2, Tone::Notice, &hold.message);
            let ends = hold.until.map(|until| format!("That ends by itself in {}.", span(page.now, until)));
            let advice: Vec<_> = ends.into_iter().chain(hold.remedy.clone()).collect();
            if !advice.is_empty() {
                page.say(4, Tone::Plain, &advice.join(" "));
            }
            // A command that was broken across lines could not be pasted.
            hold.command.iter().for_each(|command| page.put(4, Line::new(Tone::Good, command)));
        });
    }

    fn shown(&self, entries: usize) -> usize {
        if self.verbose { entries } else { entries.min(MOST_ENTRIES) }
    }

    fn more(&mut self, hidden: usize) {
        if hidden > 0 {
            self.say(2, Tone::Faint, &format!("… and {hidden} more (--verbose shows all)"));
        }
    }
}
