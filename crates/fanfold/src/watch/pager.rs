//! A page of text that scrolls, can be searched, and keeps to its end while that grows.

use ratatui::{
    Frame,
    crossterm::event::KeyCode,
    layout::Rect,
    text::{Line, Span},
};

use super::{cursor::stride, frame, text::contains};

#[derive(Default)]
pub struct Pager {
    lines: Vec<Line<'static>>,
    /// What the lines were wrapped to. `None` if they must be made again.
    width: Option<u16>,
    top: usize,
    height: usize,
    follows: bool,
    pub query: String,
    /// The line of the latest match.
    found: Option<usize>,
}

impl Pager {
    pub fn new(follows: bool) -> Self {
        Self { follows, ..Self::default() }
    }

    pub fn outdate(&mut self) {
        self.width = None;
    }

    /// Makes the lines, unless those that it has will do.
    pub fn fill(&mut self, width: u16, lines: impl FnOnce(usize) -> Vec<Line<'static>>) {
        if self.width.replace(width) != Some(width) {
            self.lines = lines(width.into());
            // A search may be typed before the page is first drawn, or before its match has been written.
            if self.found.is_none() && !self.query.is_empty() {
                self.seek(self.top, false);
            }
        }
    }

    pub fn press(&mut self, key: KeyCode) {
        match (key, stride(key, self.height)) {
            (KeyCode::Char('n'), _) => self.seek(self.found.map_or(self.top, |line| line + 1), false),
            (KeyCode::Char('N'), _) => self.seek(self.found.unwrap_or(self.top), true),
            (_, Some(stride)) => {
                self.top = self.top.saturating_add_signed(stride).min(self.last_top());
                self.follows = stride > 0 && self.top == self.last_top();
            }
            _ => {}
        }
    }

    pub fn search(&mut self, query: &str) {
        self.query = query.to_lowercase();
        self.seek(self.top, false);
    }

    /// Goes round the page from the line `from`.
    fn seek(&mut self, from: usize, backward: bool) {
        let len = self.lines.len();
        let mut order = (0..len).map(|step| (from + if backward { len - 1 - step } else { step }) % len);
        self.found = order.find(|line| self.matches(&self.lines[*line]));
        if let Some(line) = self.found {
            self.follows = false;
            if !(self.top..self.top + self.height).contains(&line) {
                self.top = line.saturating_sub(self.height / 3);
            }
        }
    }

    fn matches(&self, line: &Line) -> bool {
        !self.query.is_empty() && contains(&line.to_string(), &self.query)
    }

    fn last_top(&self) -> usize {
        self.lines.len().saturating_sub(self.height)
    }

    pub fn draw(&mut self, frame: &mut Frame, area: Rect, heading: Vec<Span<'static>>) {
        self.height = area.height.saturating_sub(1).into();
        self.top = if self.follows { self.last_top() } else { self.top.min(self.last_top()) };
        let shown = self.top..self.lines.len().min(self.top + self.height);
        let in_vain = !self.query.is_empty() && self.found.is_none();
        let aside = if in_vain { "no match".into() } else { frame::position(&shown, self.lines.len()) };
        let area = frame::section(frame, area, heading, &aside);
        let mark = |line: &Line<'static>| {
            if self.matches(line) { line.clone().style(line.style.reversed()) } else { line.clone() }
        };
        frame::lines(frame, area, self.lines[shown].iter().map(mark));
    }
}
