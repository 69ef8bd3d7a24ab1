//! Draws a run: its phases, log and calls, or the page that is being read.

use fanfold_core::{CallState, CallStatus, Cost, Ending, RunState};
use ratatui::{
    Frame,
    layout::{Constraint, Layout, Rect},
    style::Style,
    text::{Line, Span},
};

use super::{
    frame,
    grid::{Column, Grid},
    look,
    pages::Page,
    roster::{Roster, Scope, Tally},
    run_view::RunView,
    text::{fit, plain, wrap},
};
use crate::{
    runs::{Stance, Standing, elapsed},
    ui::format,
};

const BAR_WIDTH: usize = 14;
const PHASES_WIDTH: u16 = 78;
/// From this width on, the log is beside the phases.
const LOG_FROM: u16 = 110;
const LEAST_LOG_LINES: u16 = 3;
/// An agent that has done nothing for this long may be wedged.
const LONG_SILENCE_MS: u64 = 60_000;

impl RunView {
    pub fn draw(&mut self, frame: &mut Frame, area: Rect, now: u64) {
        let alert = self.alert();
        let heights = [Constraint::Length(1), Constraint::Length(1 + u16::from(alert.is_some())), Constraint::Fill(1)];
        let [title, under_title, body] = Layout::vertical(heights).areas(area);
        self.draw_title(frame, title, now);
        frame::lines(frame, under_title, alert.map(|line| fit(line, area.width.into())));
        if self.reading.is_some() {
            return self.draw_page(frame, body, now);
        }
        let has_log = area.width >= LOG_FROM && !self.state().logs.is_empty();
        let rows =
            (self.phases.len().min(usize::from(body.height / 3)) as u16).max(if has_log { LEAST_LOG_LINES } else { 1 });
        let [top, calls] = Layout::vertical([Constraint::Length(rows + 1), Constraint::Fill(1)]).spacing(1).areas(body);
        let [phases, log] =
            Layout::horizontal([Constraint::Max(PHASES_WIDTH), Constraint::Fill(1)]).spacing(2).areas(top);
        self.draw_phases(frame, if area.width >= LOG_FROM { phases } else { top });
        if area.width >= LOG_FROM {
            draw_log(frame, log, self.state());
        }
        self.draw_calls(frame, calls, now);
    }

    fn draw_title(&self, frame: &mut Frame, area: Rect, now: u64) {
        let state = self.state();
        let Some(launch) = &state.launch else { return };
        let status = match state.ending {
            None if state.halted => Span::styled("‖ winding down", look::WARN),
            _ => look::status(state.status(), launch.settings.dry_run),
        };
        let name = fit(plain(&launch.name, look::BOLD).into(), usize::from(area.width / 4)).spans;
        let id = plain(&self.follower.run().id, look::DIM);
        let left = name.into_iter().chain(["  ".into(), status, "  ".into(), id]).collect();
        let mut right = look::dotted([
            look::clock(self.clock.read(self.follower.is_live().then_some(now))).into(),
            format!("{} tokens", format::all_tokens(&state.ledger.usage)).into(),
            Span::styled(format::cost(&state.ledger), look::BOLD),
        ]);
        let ceiling = Span::styled(format!(" of {}", launch.settings.max_cost), look::DIM);
        right.extend((state.ledger.billed > Cost::ZERO).then_some(ceiling));
        frame::title(frame, area, left, right);
    }

    /// What the user must know before anything else.
    fn alert(&self) -> Option<Line<'static>> {
        let state = self.state();
        let (key, style, text) = match (state.open_questions().next(), &state.ending) {
            (Some((_, question)), _) => ("a to answer", look::ASKING, question.text.clone()),
            (_, Some(Ending::Failed(error))) => ("o for more", look::BAD, error.to_string()),
            (_, Some(Ending::Paused(pause))) => ("o for more", look::WARN, pause.to_string()),
            (_, Some(Ending::Interrupted)) => ("r to resume", look::WARN, "the run was cut short".into()),
            (_, Some(Ending::Returned(_))) if state.losses() > 0 => (
                "o for more",
                look::WARN,
                format!("the result is partial: {} lost", format::count(state.losses(), "item")),
            ),
            _ => return None,
        };
        Some(vec![Span::styled(format!(" {key} "), style.reversed()), " ".into(), plain(&text, style)].into())
    }

    fn draw_phases(&mut self, frame: &mut Frame, area: Rect) {
        let shown = self.phase_cursor.window(self.phases.len(), area.height.saturating_sub(1).into());
        let aside = frame::position(&shown, self.phases.len());
        let area = frame::section(frame, area, vec![Span::styled("Phases", look::BOLD)], &aside);
        let grid = Grid::new(phase_columns(self.state().calls().len()), area.width);
        let pointer = |row| (row == self.phase_cursor.at).then_some(!self.in_calls);
        frame::lines(frame, area, shown.map(|row| grid.row(phase_cells(&self.phases[row]), pointer(row))));
    }

    fn draw_calls(&mut self, frame: &mut Frame, area: Rect, now: u64) {
        let [area, detail] =
            Layout::vertical([Constraint::Fill(1), Constraint::Length(self.in_calls.into())]).areas(area);
        let shown = self.call_cursor.window(self.calls.len(), area.height.saturating_sub(2).into());
        let phase = if *self.scope() == Scope::All { "" } else { self.scope().title() };
        let heading = frame::narrowed("Agents", [phase, self.filter.word()], &self.query);
        let area = frame::section(frame, area, heading, &frame::position(&shown, self.calls.len()));
        if self.calls.is_empty() {
            return frame::lines(frame, area, [Line::styled("  none", look::DIM)]);
        }
        let grid = Grid::new(call_columns(area.width), area.width);
        let roster = self.roster(now);
        let rows = shown.filter_map(|row| {
            let pointer = (self.in_calls && row == self.call_cursor.at).then_some(true);
            Some(grid.row(call_cells(roster.state.call(self.calls[row])?, roster), pointer))
        });
        frame::lines(frame, area, [grid.heading()].into_iter().chain(rows));
        // In full, since its cell may have cut it.
        let standing = self.selected().map(|call| {
            let id = Span::styled(call.id().to_string(), look::DIM);
            look::dotted([id, plain(call.title(), look::DIM), plain(&Standing::of(call, roster.state).text, look::DIM)])
        });
        frame::lines(frame, detail, standing.map(|spans| fit(spans.into(), detail.width.into())));
    }

    fn draw_page(&mut self, frame: &mut Frame, area: Rect, now: u64) {
        let facts = self.selected().map(|call| facts(call, self.roster(now))).unwrap_or_default();
        let [top, area] = Layout::vertical([Constraint::Length(facts.len() as u16), Constraint::Fill(1)]).areas(area);
        frame::lines(frame, top, facts.into_iter().map(|line| fit(line, top.width.into())));
        let Some(reading) = &mut self.reading else { return };
        let state = self.follower.state();
        let call = reading.call.and_then(|call| state.call(call));
        reading.pager.fill(area.width, |width| {
            let page = Page::new(width, reading.unfolded);
            match call {
                Some(call) => page.transcript(call, &reading.entries),
                None => page.output_of_run(&self.follower.run().id, state),
            }
        });
        let heading = if call.is_some() { "Transcript" } else { "Output" };
        reading.pager.draw(frame, area, vec![Span::styled(heading, look::BOLD)]);
    }
}

fn draw_log(frame: &mut Frame, area: Rect, state: &RunState) {
    let area = frame::section(frame, area, vec![Span::styled("Log", look::BOLD)], "");
    let latest_first = state.logs.iter().rev().flat_map(|text| wrap(text, area.width.into()).into_iter().rev());
    let lines: Vec<_> = latest_first.take(area.height.into()).map(Line::from).collect();
    frame::lines(frame, area, lines.into_iter().rev());
}

fn phase_columns(calls: usize) -> [Column; 6] {
    [
        Column::stretching("", 1),
        Column::left("", BAR_WIDTH).needing(60),
        Column::right("", format!("{calls}/{calls}").len()),
        Column::right("", 6).needing(72),
        Column::right("", 7),
        Column::stretching("", 2),
    ]
}

fn phase_cells((scope, tally): &(Scope, Tally)) -> [Line<'static>; 6] {
    let Tally { total, succeeded, failed, running, stragglers, usage, cost } = *tally;
    let mut cells: [Line; 6] = Default::default();
    cells[0] = plain(scope.title(), if total == 0 { look::DIM } else { look::PLAIN }).into();
    if total == 0 {
        return cells;
    }
    let some =
        |count, what, style| Span::styled(if count > 0 { format!("{count} {what}") } else { String::new() }, style);
    let remarks = [
        some(failed, "failed", look::BAD),
        some(stragglers, "slow", look::SLOW),
        some(running, "running", look::ACTIVE),
    ];
    cells[1] = bar(tally);
    cells[2] = format!("{}/{total}", succeeded + failed).into();
    cells[3] = Span::styled(format::all_tokens(&usage), look::DIM).into();
    cells[4] = cost.to_string().into();
    cells[5] = remarks.into_iter().filter(|it| it.width() > 0).flat_map(|remark| [" ".into(), remark]).collect();
    cells
}

/// Any failure or work under way gets a cell, so that a bar is never full of success before its phase is.
fn bar(&Tally { total, succeeded, failed, running, .. }: &Tally) -> Line<'static> {
    let cells = |count: usize| (count * BAR_WIDTH).div_ceil(total);
    let bad = cells(failed).min(BAR_WIDTH);
    let active = cells(running).min(BAR_WIDTH - bad);
    let rest = cells(total - succeeded - failed - running).min(BAR_WIDTH - bad - active);
    let parts = [
        ("━", BAR_WIDTH - bad - active - rest, look::GOOD),
        ("━", bad, look::BAD),
        ("╍", active, look::ACTIVE),
        ("─", rest, look::DIM),
    ];
    parts.into_iter().map(|(mark, count, style)| Span::styled(mark.repeat(count), style)).collect()
}

fn call_columns(width: u16) -> [Column; 9] {
    [
        Column::left("CALL", 6).needing(100),
        Column::stretching("  AGENT", 4),
        Column::left("PHASE", 12).needing(130),
        Column::stretching("STATE", 5),
        Column::right("QUIET", 6).needing(50),
        Column::right("TIME", 6),
        Column::left("MODEL", if width >= 130 { 16 } else { 10 }).needing(72),
        Column::right("TOKENS", 6).needing(60),
        Column::right("COST", 7),
    ]
}

fn call_cells(call: &CallState, roster: Roster) -> [Line<'static>; 9] {
    let Roster { state, pace, now } = roster;
    let standing = Standing::of(call, state);
    let (mark, lag) = (look::stance(standing.stance), pace.lag(call, now));
    let is_over = matches!(standing.stance, Stance::Done | Stance::Replayed);
    let slow = if is_over { look::WARN } else { look::SLOW };
    let badge = lag.map(|lag| Span::styled(format!("▲{lag}× "), slow));
    let has_spent = call.usage != Default::default() || call.cost > Cost::ZERO;
    let figure = |text: Option<String>, style: Style| Line::from(Span::styled(text.unwrap_or_default(), style));
    let quiet = quiet(call, now);
    [
        figure(Some(call.id().to_string()), look::DIM),
        vec![mark.clone(), " ".into(), plain(call.title(), look::PLAIN)].into(),
        plain(call.asked.phase.as_deref().unwrap_or_default(), look::DIM).into(),
        badge.into_iter().chain([plain(&standing.text, if is_over { look::DIM } else { mark.style })]).collect(),
        figure(quiet.map(look::clock), if quiet >= Some(LONG_SILENCE_MS) { look::SLOW } else { look::DIM }),
        figure(elapsed(call, now).map(look::clock), if lag.is_some() { slow } else { look::PLAIN }),
        plain(look::model(call.model.as_deref().unwrap_or_default()), look::DIM).into(),
        figure(has_spent.then(|| format::all_tokens(&call.usage)), look::DIM),
        figure(has_spent.then(|| call.cost.to_string()), look::PLAIN),
    ]
}

/// How long since a running call last did anything.
fn quiet(call: &CallState, now: u64) -> Option<u64> {
    matches!(call.status, CallStatus::Running(_)).then(|| now.saturating_sub(call.active_at))
}

fn facts(call: &CallState, Roster { state, pace, now }: Roster) -> Vec<Line<'static>> {
    let standing = Standing::of(call, state);
    let mark = look::stance(standing.stance);
    let dim = |text: Option<String>| plain(&text.unwrap_or_default(), look::DIM);
    let who = [
        plain(call.title(), look::BOLD),
        dim(Some(call.id().to_string())),
        dim(call.asked.phase.clone()),
        dim(call.model.clone()),
    ];
    let how = [
        dim(elapsed(call, now).map(look::clock)),
        plain(&pace.lag(call, now).map(|lag| format!("▲{lag}× the usual")).unwrap_or_default(), look::SLOW),
        dim(quiet(call, now).map(|ms| format!("quiet for {}", look::clock(ms)))),
        dim((call.attempts > 1).then(|| format!("attempt {}", call.attempts))),
        dim(call.model.as_ref().map(|_| format::usage(&call.usage))),
        dim(call.model.as_ref().map(|_| call.cost.to_string())),
    ];
    let doing = vec![mark.clone(), " ".into(), plain(&standing.text, mark.style)];
    vec![look::dotted(who).into(), doing.into(), look::dotted(how).into(), Line::default()]
}
