//! The live view: what it shows, and what each key does. It knows no terminal and no thread.

use std::sync::Arc;

use kerf_api::Kind;
use kerf_sim::text::Tone;
use ratatui::crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

use super::feed::{Census, Update, Verdicts};
use super::report::Report;
use super::sheet::Sheet;
use super::summary::Summary;
use super::{Choices, columns};
use crate::explain::{Explanation, Subject};
use crate::view::line::{Line, wrap};
use crate::view::words::sentence;

const MOST_WARNINGS: usize = 2;
/// The lines under the table that say in full what becomes of the chosen row.
const CAPTION_LINES: usize = 2;
/// The summary is cut short before the table is left fewer rows than this.
const FEWEST_ROWS: usize = 3;

pub struct Screen {
    choices: Choices,
    census: Census,
    verdicts: Option<Arc<Verdicts>>,
    failure: Option<String>,
    search: String,
    is_typing: bool,
    shows_pods: bool,
    /// Whether what follows must be made again from what is above.
    is_stale: bool,
    summary: Summary,
    sheet: Sheet,
    subjects: Vec<Subject>,
    is_descending: bool,
    cursor: usize,
    first_row: usize,
    /// How many rows or lines the last frame had room for.
    page: usize,
    detail: Option<Detail>,
    is_explaining: bool,
}

struct Detail {
    subject: Subject,
    /// The inner `None` is for a subject that the verdicts did not know.
    answer: Option<Option<Explanation>>,
    is_asked: bool,
    first_line: usize,
}

pub struct Frame {
    pub lines: Vec<Line>,
    pub highlighted: Option<usize>,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Flow {
    Stay,
    Quit,
}

impl Screen {
    pub(super) fn new(choices: Choices) -> Self {
        Self {
            choices,
            census: Census::default(),
            verdicts: None,
            failure: None,
            search: String::new(),
            is_typing: false,
            shows_pods: false,
            is_stale: true,
            summary: Summary::default(),
            sheet: Sheet::default(),
            subjects: Vec::new(),
            is_descending: false,
            cursor: 0,
            first_row: 0,
            page: 1,
            detail: None,
            is_explaining: false,
        }
    }

    pub fn handle_update(&mut self, update: Update) {
        match update {
            Update::Census(census) => (self.census, self.failure, self.is_stale) = (census, None, true),
            Update::Verdicts(verdicts) => {
                (self.verdicts, self.is_stale) = (Some(verdicts), true);
                self.detail.iter_mut().for_each(|detail| detail.is_asked = false);
            }
            Update::Explained(subject, explanation) => {
                self.is_explaining = false;
                if let Some(detail) = self.detail.as_mut().filter(|detail| detail.subject == subject) {
                    detail.answer = Some(explanation);
                }
            }
            Update::Failed(why) => (self.failure, self.is_stale) = (Some(why), true),
            Update::Broken => {}
        }
    }

    /// What is to be explained next. One answer is awaited at a time.
    pub fn poll_question(&mut self) -> Option<(Subject, Arc<Verdicts>)> {
        let detail = self.detail.as_mut().filter(|detail| !detail.is_asked && !self.is_explaining)?;
        let verdicts = self.verdicts.clone()?;
        (detail.is_asked, self.is_explaining) = (true, true);
        Some((detail.subject.clone(), verdicts))
    }

    pub fn handle_key(&mut self, key: KeyEvent) -> Flow {
        if key.modifiers.contains(KeyModifiers::CONTROL) {
            return if key.code == KeyCode::Char('c') { Flow::Quit } else { Flow::Stay };
        }
        if self.is_typing {
            self.type_key(key.code);
            return Flow::Stay;
        }
        self.refresh();
        match (key.code, &mut self.detail) {
            (KeyCode::Char('q'), _) => return Flow::Quit,
            (KeyCode::Esc | KeyCode::Enter | KeyCode::Backspace, Some(_)) => self.detail = None,
            (code, Some(detail)) => detail.first_line = step(detail.first_line, code, self.page),
            (KeyCode::Enter, None) => {
                let subject = self.subjects.get(self.cursor).cloned();
                self.detail =
                    subject.map(|subject| Detail { subject, answer: None, is_asked: false, first_line: 0 });
            }
            (KeyCode::Esc, None) if self.search.is_empty() => return Flow::Quit,
            (KeyCode::Esc, None) => self.start_over(|it| it.search.clear()),
            (KeyCode::Char('/'), None) => self.is_typing = true,
            (KeyCode::Tab | KeyCode::Char('p'), None) => self.start_over(|it| it.shows_pods ^= true),
            (KeyCode::Char('s'), None) if !self.shows_pods => self.start_over(|Self { choices, .. }| {
                let others = choices.resources.iter().chain(&choices.label_columns);
                choices.sort_by = choices.sort_by.next(others.map(String::as_str));
            }),
            (KeyCode::Char('r'), None) if !self.shows_pods => {
                self.start_over(|it| it.choices.sort_by = it.choices.sort_by.reversed(it.is_descending));
            }
            (code, None) => {
                self.cursor = step(self.cursor, code, self.page).min(self.subjects.len().saturating_sub(1))
            }
        }
        Flow::Stay
    }

    fn type_key(&mut self, code: KeyCode) {
        match code {
            KeyCode::Char(letter) => self.start_over(|it| it.search.push(letter)),
            KeyCode::Backspace => self.start_over(|it| _ = it.search.pop()),
            KeyCode::Esc => self.start_over(|it| (it.search, it.is_typing) = (String::new(), false)),
            KeyCode::Enter | KeyCode::Up | KeyCode::Down => self.is_typing = false,
            _ => {}
        }
    }

    /// For a change after which the rows are others, so that the cursor belongs at the top.
    fn start_over(&mut self, change: impl FnOnce(&mut Self)) {
        change(self);
        (self.cursor, self.is_stale) = (0, true);
        self.subjects.clear();
    }

    fn refresh(&mut self) {
        if !std::mem::take(&mut self.is_stale) {
            return;
        }
        let mut report = Report::new(&self.census, self.verdicts.as_deref(), &self.choices, &self.search);
        report.warnings.splice(..0, self.failure.iter().map(|why| format!("this is out of date: {why}")));
        let chosen = self.subjects.get(self.cursor).cloned();
        (self.sheet, self.subjects) = if self.shows_pods {
            let subject = |name: &str| Subject { kind: Kind::Pod, name: name.into() };
            (columns::pods(&report), report.pending_pods.iter().map(|row| subject(&row.pod.name)).collect())
        } else {
            let subjects = report.nodes.iter().map(|row| {
                let is_claim = row.machine.node_claim.as_ref() == Some(&row.machine.name);
                Subject {
                    kind: if is_claim { Kind::NodeClaim } else { Kind::Node },
                    name: row.machine.name.to_string(),
                }
            });
            (columns::nodes(&report, &self.choices), subjects.collect())
        };
        // The cursor stays with its node as the order changes, so that Enter opens what was chosen.
        let found = chosen.and_then(|chosen| self.subjects.iter().position(|it| *it == chosen));
        self.cursor = found.unwrap_or(self.cursor).min(self.subjects.len().saturating_sub(1));
        (self.summary, self.is_descending) = (Summary::of(&report, &self.choices), report.is_descending);
    }

    /// Exactly `height` lines, none wider than `width`.
    pub fn frame(&mut self, width: usize, height: usize) -> Frame {
        let room = height.saturating_sub(1);
        let mut frame = if self.detail.is_some() {
            self.detail_frame(width, room)
        } else {
            self.table_frame(width, room)
        };
        frame.lines.resize(room, Line::default());
        frame.lines.push(self.status().cut_to(width));
        frame.lines.truncate(height);
        frame
    }

    fn table_frame(&mut self, width: usize, height: usize) -> Frame {
        self.refresh();
        // A blank line and the headings come between the summary and the rows.
        let frills = 2 + CAPTION_LINES;
        let mut lines = self.summary.lines(Some(width), MOST_WARNINGS);
        lines.truncate(height.saturating_sub(frills + FEWEST_ROWS));
        self.page = height.saturating_sub(lines.len() + frills).max(1);
        let last_start = self.sheet.len().saturating_sub(self.page);
        self.first_row =
            self.first_row.min(last_start).clamp((self.cursor + 1).saturating_sub(self.page), self.cursor);

        lines.push(Line::default());
        let highlighted = Some(lines.len() + 1 + self.cursor - self.first_row);
        let end = lines.len() + 1 + self.page;
        lines.extend(
            self.sheet.lines(Some(width), self.first_row..self.sheet.len().min(self.first_row + self.page)),
        );
        lines.resize(end, Line::default());
        let mut caption = wrap(&self.caption(), width);
        let rest = caption.split_off(caption.len().min(CAPTION_LINES - 1)).join(" ");
        lines.extend(caption.iter().chain([&rest]).map(|part| Line::new(Tone::Plain, part).cut_to(width)));
        Frame { lines, highlighted: highlighted.filter(|&line| self.sheet.len() > 0 && line < height) }
    }

    fn caption(&self) -> String {
        let Some(Subject { kind, name }) = self.subjects.get(self.cursor) else {
            let rows = if self.shows_pods { "pending pod" } else { "node" };
            let is_narrowed = !self.search.is_empty() || !self.shows_pods && self.choices.selector.is_some();
            return if is_narrowed { format!("No {rows} matches.") } else { format!("There is no {rows}.") };
        };
        let verdicts = self.verdicts.as_deref();
        let outlook = match kind {
            Kind::Pod => verdicts.and_then(|it| it.pods.get(name)),
            _ => self.census.outlook(name, verdicts),
        };
        outlook.map_or(String::new(), |it| sentence(&it.message))
    }

    fn detail_frame(&mut self, width: usize, height: usize) -> Frame {
        let Some(detail) = &mut self.detail else { return Frame { lines: Vec::new(), highlighted: None } };
        let decided = self.verdicts.as_ref().map_or(self.census.now, |it| it.inspection.moment().now());
        let lines = match &detail.answer {
            Some(Some(explanation)) => explanation.lines(width, decided),
            Some(None) => vec![Line::new(
                Tone::Notice,
                &format!("{} is gone, or too new to have been looked at.", detail.subject),
            )],
            None => vec![Line::new(Tone::Faint, &format!("Looking at {} …", detail.subject))],
        };
        // A command or a row of a table is broken at the edge here, since there is no scrolling sideways.
        let lines: Vec<_> = lines.into_iter().flat_map(|line| line.fold(width)).collect();
        self.page = height.max(1);
        detail.first_line = detail.first_line.min(lines.len().saturating_sub(self.page));
        Frame { lines: lines.into_iter().skip(detail.first_line).collect(), highlighted: None }
    }

    fn status(&self) -> Line {
        if self.detail.is_some() {
            return Line::new(Tone::Faint, "↑↓ scroll  Esc back  q quit");
        } else if self.is_typing {
            return Line::new(Tone::Strong, &format!("/{}_", self.search))
                .and(Tone::Faint, "  Enter keep  Esc clear");
        }
        let rows = self.sheet.len();
        let mut place = format!("{}/{rows}", rows.min(self.cursor + 1));
        place.extend((!self.shows_pods).then(|| format!(" by {}", self.choices.sort_by)));
        place.extend((!self.search.is_empty()).then(|| format!(" /{}", self.search)));
        let keys = if self.shows_pods { "p nodes" } else { "s sort  r reverse  p pods" };
        Line::new(Tone::Strong, &place).and(Tone::Faint, &format!("  Enter explain  / find  {keys}  q quit"))
    }
}

/// Where a key moves a position. The caller knows the end.
fn step(position: usize, code: KeyCode, page: usize) -> usize {
    match code {
        KeyCode::Up | KeyCode::Char('k') => position.saturating_sub(1),
        KeyCode::Down | KeyCode::Char('j') => position.saturating_add(1),
        KeyCode::PageUp | KeyCode::Left => position.saturating_sub(page),
        KeyCode::PageDown | KeyCode::Right | KeyCode::Char(' ') => position.saturating_add(page),
        KeyCode::Home | KeyCode::Char('g') => 0,
        KeyCode::End | KeyCode::Char('G') => usize::MAX,
        _ => position,
    }
}
