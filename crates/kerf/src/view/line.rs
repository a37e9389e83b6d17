//! Lines in tones, measured in a terminal's cells. They can be printed, or drawn on a screen.

use kerf_sim::text::{Palette, Tone, printable};
use unicode_width::UnicodeWidthStr;

/// Whatever is put in is made [`printable`].
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Line(Vec<(Tone, String)>);

impl Line {
    pub fn new(tone: Tone, text: &str) -> Self {
        Self::default().and(tone, text)
    }

    #[must_use]
    pub fn and(mut self, tone: Tone, text: &str) -> Self {
        self.0.push((tone, printable(text).into_owned()));
        self
    }

    pub fn append(&mut self, other: Self) {
        self.0.extend(other.0);
    }

    pub fn pad(&mut self, cells: usize) {
        self.0.extend((cells > 0).then(|| (Tone::Plain, " ".repeat(cells))));
    }

    pub fn spans(&self) -> &[(Tone, String)] {
        &self.0
    }

    pub fn width(&self) -> usize {
        self.0.iter().map(|(_, text)| text.width()).sum()
    }

    #[must_use]
    pub fn trim_end(mut self) -> Self {
        while self.0.pop_if(|(_, text)| text.trim_start().is_empty()).is_some() {}
        self
    }

    /// Breaks it at the edge, as a terminal would.
    pub fn fold(self, width: usize) -> Vec<Self> {
        let (mut lines, mut line) = (Vec::new(), Self::default());
        for (tone, text) in &self.0 {
            let mut rest = &**text;
            while !rest.is_empty() {
                let head = prefix(rest, width.saturating_sub(line.width()));
                match head.is_empty() {
                    // Not even an empty line has room for this letter.
                    true if line.0.is_empty() => break,
                    true => lines.push(std::mem::take(&mut line)),
                    false => (line, rest) = (line.and(*tone, head), &rest[head.len()..]),
                }
            }
        }
        lines.push(line);
        lines
    }

    /// Ends in an ellipsis if anything was cut off.
    #[must_use]
    pub fn cut_to(self, width: usize) -> Self {
        if self.width() <= width {
            return self;
        }
        let (mut cut, mut left) = (Self::default(), width.saturating_sub(1));
        for (tone, text) in self.0 {
            let kept = prefix(&text, left);
            left -= kept.width();
            if kept.len() < text.len() {
                return cut.and(tone, kept).and(tone, if width > 0 { "…" } else { "" });
            }
            cut.0.push((tone, text));
        }
        cut
    }
}

/// The longest start of `text` that takes at most `width` cells.
fn prefix(text: &str, width: usize) -> &str {
    let ends = text.char_indices().map(|(at, c)| at + c.len_utf8());
    &text[..ends.take_while(|&end| text[..end].width() <= width).last().unwrap_or(0)]
}

/// Breaks between words, and within one only if it is longer than a line.
pub fn wrap(text: &str, width: usize) -> Vec<String> {
    let (text, width) = (printable(text), width.max(2));
    let (mut lines, mut line) = (Vec::new(), String::new());
    for mut word in text.split(' ') {
        if !line.is_empty() && line.width() + 1 + word.width() > width {
            lines.push(std::mem::take(&mut line));
        }
        while word.width() > width && !prefix(word, width).is_empty() {
            let (head, rest) = word.split_at(prefix(word, width).len());
            lines.push(head.into());
            word = rest;
        }
        line.extend([if line.is_empty() { "" } else { " " }, word]);
    }
    lines.push(line);
    lines
}

pub fn paint(lines: &[Line], palette: Palette) -> String {
    let mut text = String::new();
    for line in lines {
        text.extend(line.0.iter().map(|(tone, text)| palette.paint(*tone, text)));
        text.truncate(text.trim_end_matches(' ').len());
        text.push('\n');
    }
    text
}

pub fn terminal_width() -> Option<usize> {
    ratatui::crossterm::terminal::size()
        .ok()
        .map(|(columns, _)| columns.into())
        .filter(|&columns| columns > 0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wide_letters_are_cut_and_wrapped_by_their_cells() {
        let cut = |width| {
            paint(&[Line::new(Tone::Bad, "ab").and(Tone::Plain, "日本語").cut_to(width)], Palette::default())
        };
        assert_eq!([8, 7, 6, 2, 0].map(cut), ["ab日本語\n", "ab日本…\n", "ab日…\n", "a…\n", "\n"]);
        assert_eq!(wrap("a bc 日本語です d\x1b", 7), ["a bc", "日本語", "です", "d\\u{1b}"]);
    }
}
