//! The runs on this machine, latest first. A journal is opened only when its row is needed.

use std::{cell::OnceCell, collections::HashMap, time::SystemTime};

use ratatui::{
    Frame,
    crossterm::event::KeyCode,
    layout::{Constraint, Layout, Rect},
    text::{Line, Span},
};

use super::{
    cursor::Cursor,
    frame,
    grid::{Column, Grid},
    look,
    text::{contains, plain},
};
use crate::{
    error::Result,
    machine::Machine,
    runs::{Follower, Overview, RunFolder, Runs},
    ui::format,
};

const COLUMNS: [Column; 7] = [
    Column::left("RUN", 10),
    Column::stretching("WORKFLOW", 1),
    Column::left("STATUS", 23),
    Column::right("AGENTS", 11).needing(60),
    Column::right("COST", 7),
    Column::right("STARTED", 8).needing(72),
    Column::stretching("FOLDER", 1).needing(100),
];

#[derive(Default)]
pub struct RunList {
    entries: Vec<Entry>,
    /// The entries that pass the search and the filter.
    rows: Vec<usize>,
    cursor: Cursor,
    pub query: String,
    live_only: bool,
    /// The minute in which ages were last drawn.
    aged_at: u64,
}

struct Entry {
    run: RunFolder,
    launched: Option<SystemTime>,
    /// While it is live.
    follower: Option<Follower>,
    overview: OnceCell<Result<Option<Overview>>>,
}

impl Entry {
    fn new(run: RunFolder) -> Self {
        let launched = run.last_launched();
        let follower = run.is_live().then(|| Follower::new(run.clone()).ok()).flatten();
        Self { run, launched, follower, overview: OnceCell::new() }
    }

    /// Returns whether it has changed.
    fn catch_up(&mut self) -> bool {
        let Some(follower) = &mut self.follower else { return false };
        let polled = follower.poll();
        if polled.is_err() || !follower.is_live() {
            (self.follower, self.overview) = (None, OnceCell::new());
        } else if polled.is_ok_and(|changed| changed) {
            self.overview = Ok(Overview::of(follower.state())).into();
        } else {
            return false;
        }
        true
    }

    fn overview(&self) -> &Result<Option<Overview>> {
        self.overview.get_or_init(|| self.run.overview())
    }

    fn cells(&self, machine: &Machine, now: u64) -> [Line<'static>; 7] {
        let mut cells: [Line; 7] = Default::default();
        cells[0] = plain(&self.run.id, look::DIM).into();
        match self.overview() {
            Ok(Some(Overview { launch, started_at, status, agents, cost, .. })) => {
                cells[1] = plain(&launch.name, look::PLAIN).into();
                cells[2] = look::status(*status, launch.settings.dry_run).into();
                cells[3] = format!("{}/{}", agents.succeeded, agents.total).into();
                cells[4] = cost.to_string().into();
                cells[5] = plain(&format::age(now.saturating_sub(*started_at)), look::DIM).into();
                cells[6] = plain(&machine.shorten(&launch.workspace), look::DIM).into();
            }
            Ok(None) => cells[2] = Span::styled("not begun", look::DIM).into(),
            Err(_) => cells[2] = Span::styled("✗ unreadable", look::BAD).into(),
        }
        cells
    }

    fn mentions(&self, query: &str) -> bool {
        let Ok(Some(Overview { launch, status, .. })) = self.overview() else { return false };
        let texts = [&*self.run.id, &launch.name, &status.to_string(), &launch.workspace.to_string_lossy()];
        texts.iter().any(|text| contains(text, query))
    }
}

impl RunList {
    pub fn selected(&self) -> Option<&RunFolder> {
        Some(&self.entries[*self.rows.get(self.cursor.at)?].run)
    }

    /// Returns whether the screen is out of date. The cursor stays on its run.
    pub fn catch_up(&mut self, machine: &Machine, now: u64) -> bool {
        let selected = self.selected().map(|run| run.id.clone());
        let mut known: HashMap<_, _> = self.entries.drain(..).map(|entry| (entry.run.id.clone(), entry)).collect();
        let mut changed = std::mem::replace(&mut self.aged_at, now / 60_000) != now / 60_000;
        for run in Runs::new(machine).all() {
            let kept = known.remove(&run.id).filter(|entry| entry.launched == run.last_launched());
            changed |= kept.is_none();
            let mut entry = kept.unwrap_or_else(|| Entry::new(run));
            changed |= entry.catch_up();
            self.entries.push(entry);
        }
        self.choose();
        let place = self.rows.iter().position(|row| Some(&self.entries[*row].run.id) == selected.as_ref());
        self.cursor.at = place.unwrap_or(0);
        changed || !known.is_empty()
    }

    fn choose(&mut self) {
        let query = self.query.to_lowercase();
        let passes = |entry: &Entry| {
            (!self.live_only || entry.follower.is_some()) && (query.is_empty() || entry.mentions(&query))
        };
        self.rows = (0..self.entries.len()).filter(|row| passes(&self.entries[*row])).collect();
        self.cursor.at = 0;
    }

    pub fn search(&mut self, query: &str) {
        self.query = query.to_owned();
        self.choose();
    }

    /// Returns whether there was a search or a filter to go back from.
    pub fn back(&mut self) -> bool {
        let was_narrowed = std::mem::take(&mut self.live_only) || !self.query.is_empty();
        if was_narrowed {
            self.search("");
        }
        was_narrowed
    }

    pub fn press(&mut self, key: KeyCode) {
        if !self.cursor.press(key, self.rows.len()) && key == KeyCode::Char('f') {
            self.live_only ^= true;
            self.choose();
        }
    }

    pub fn draw(&mut self, frame: &mut Frame, area: Rect, machine: &Machine, now: u64) {
        let [title, area] = Layout::vertical([Constraint::Length(2), Constraint::Fill(1)]).areas(area);
        let live = self.entries.iter().filter(|entry| entry.follower.is_some()).count();
        let live = Span::styled(if live > 0 { format!("{live} running") } else { String::new() }, look::ACTIVE);
        let counts = look::dotted([format::count(self.entries.len(), "run").into(), live]);
        frame::title(frame, title, vec![Span::styled("fanfold", look::BOLD)], counts);

        let shown = self.cursor.window(self.rows.len(), area.height.saturating_sub(2).into());
        let heading = frame::narrowed("Runs", [if self.live_only { "running" } else { "" }], &self.query);
        let area = frame::section(frame, area, heading, &frame::position(&shown, self.rows.len()));
        if self.rows.is_empty() {
            let why =
                if self.entries.is_empty() { "  None yet. Start one with `fanfold run SCRIPT`." } else { "  none" };
            return frame::lines(frame, area, [Line::styled(why, look::DIM)]);
        }
        let grid = Grid::new(COLUMNS, area.width);
        let row = |row: usize| {
            grid.row(self.entries[self.rows[row]].cells(machine, now), (row == self.cursor.at).then_some(true))
        };
        frame::lines(frame, area, [grid.heading()].into_iter().chain(shown.map(row)));
    }
}
