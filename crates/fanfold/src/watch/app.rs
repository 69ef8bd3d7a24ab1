//! Where the user is, and what each key does there.

use fanfold_core::{Ending, Pause};
use fanfold_project::Keeper;
use ratatui::{
    Frame,
    crossterm::event::{Event, KeyCode, KeyEvent, KeyEventKind, KeyModifiers},
    layout::{Constraint, Layout, Margin},
    style::{Color, Style},
};

use super::{
    dialog::{Answering, Dialog, Saving, edit, field, paragraph},
    frame, look,
    run_list::RunList,
    run_view::RunView,
    steering::{Deed, Order, Receipt},
};
use crate::{
    error::{CommandError, Result},
    machine::Machine,
    runs::{Follower, RunFolder},
    site::project_at,
};

const MOST_MESSAGE_LINES: usize = 4;

pub struct App<'a> {
    pub machine: &'a Machine,
    colour: bool,
    runs: RunList,
    view: Option<RunView>,
    dialog: Option<Dialog>,
    /// The search that is being typed.
    search: Option<String>,
    /// It stays until the next key.
    message: Option<(String, Style)>,
}

pub enum Outcome {
    Stay,
    Send(Order),
    Suspend,
    Leave,
}

impl<'a> App<'a> {
    /// With no run, it opens on the list of runs.
    pub fn new(machine: &'a Machine, run: Option<RunFolder>, colour: bool, now: u64) -> Result<Self> {
        let view = run.map(|run| RunView::open(run, now)).transpose()?;
        let mut app =
            Self { machine, colour, runs: RunList::default(), view, dialog: None, search: None, message: None };
        app.catch_up(now);
        Ok(app)
    }

    pub fn is_live(&self) -> bool {
        self.view.as_ref().is_some_and(|view| view.follower.is_live())
    }

    /// Returns whether the screen is out of date.
    pub fn catch_up(&mut self, now: u64) -> bool {
        let Some(view) = &mut self.view else { return self.runs.catch_up(self.machine, now) };
        view.catch_up(now).unwrap_or_else(|error| {
            self.message = Some((explain(&error), look::BAD));
            true
        })
    }

    pub fn receive(&mut self, Receipt { order, done }: Receipt, now: u64) {
        let was_answer = done.is_ok() && matches!(order.deed, Deed::Answer(..));
        self.message = Some(done.map_or_else(|error| (explain(&error), look::BAD), |done| (done, look::GOOD)));
        self.catch_up(now);
        let Some(view) = self.view.as_ref().filter(|view| view.follower.run().id == order.run.id) else { return };
        let state = view.state();
        let is_ready = state.ending == Some(Ending::Paused(Pause::Question)) && state.open_questions().next().is_none();
        if was_answer && is_ready && self.dialog.is_none() && self.search.is_none() {
            let (order, question) = Order::for_key('r', &view.follower, None);
            self.dialog = question.map(|question| Dialog::Confirm(question, order));
        }
    }

    pub fn handle(&mut self, event: Event, now: u64) -> Outcome {
        match event {
            Event::Key(KeyEvent { code, modifiers, kind: KeyEventKind::Press, .. }) => {
                self.message = None;
                match (code, modifiers.contains(KeyModifiers::CONTROL)) {
                    (KeyCode::Char('c'), true) => return Outcome::Leave,
                    (KeyCode::Char('z'), true) => return Outcome::Suspend,
                    (KeyCode::Char('u'), true) => self.retype(String::clear, now),
                    (_, true) => {}
                    (_, false) => {
                        return self.press(code, now).unwrap_or_else(|error| {
                            self.message = Some((explain(&error), look::BAD));
                            Outcome::Stay
                        });
                    }
                }
            }
            // Terminals paste a line break as a carriage return.
            Event::Paste(text) => {
                self.retype(|typed| typed.push_str(&text.replace("\r\n", "\n").replace('\r', "\n")), now)
            }
            _ => {}
        }
        Outcome::Stay
    }

    /// Changes what is being typed, if anything is.
    fn retype(&mut self, change: impl FnOnce(&mut String), now: u64) {
        if let Some(query) = &mut self.search {
            change(query);
            match &mut self.view {
                Some(view) => view.search(query, now),
                None => self.runs.search(query),
            }
        } else if let Some(typed) = self.dialog.as_mut().and_then(Dialog::typed) {
            change(typed);
        }
    }

    fn press(&mut self, key: KeyCode, now: u64) -> Result<Outcome> {
        if let Some(dialog) = self.dialog.take() {
            return Ok(self.press_in(dialog, key).map_or(Outcome::Stay, Outcome::Send));
        } else if self.search.is_some() {
            self.retype(|query| if key == KeyCode::Esc { query.clear() } else { edit(query, key) }, now);
            self.search.take_if(|_| matches!(key, KeyCode::Esc | KeyCode::Enter | KeyCode::Up | KeyCode::Down));
            return Ok(Outcome::Stay);
        }
        match (key, &mut self.view) {
            (KeyCode::Char('q'), _) => return Ok(Outcome::Leave),
            (KeyCode::Char('?'), _) => self.dialog = Some(Dialog::Help),
            (KeyCode::Char('/'), _) => self.search = Some(String::new()),
            (KeyCode::Char(key @ ('p' | 'x' | 'r' | 'a' | 's')), _) => return self.act(key),
            (KeyCode::Esc | KeyCode::Left | KeyCode::Char('h'), Some(view)) => {
                if !view.back(now) {
                    self.view = None;
                    self.catch_up(now);
                }
            }
            (KeyCode::Enter, Some(view)) if view.selected().is_some_and(|call| call.open_question().is_some()) => {
                return self.act('a');
            }
            (_, Some(view)) => view.press(key, now)?,
            (KeyCode::Esc, None) if !self.runs.back() => return Ok(Outcome::Leave),
            (KeyCode::Enter | KeyCode::Right | KeyCode::Char('l'), None) => {
                self.view = self.runs.selected().map(|run| RunView::open(run.clone(), now)).transpose()?;
            }
            (_, None) => self.runs.press(key),
        }
        Ok(Outcome::Stay)
    }

    /// The keys that do something to the selected run or call.
    fn act(&mut self, key: char) -> Result<Outcome> {
        let mut listed;
        let (follower, call) = match (&self.view, self.runs.selected()) {
            (Some(view), _) => (&view.follower, view.selected()),
            (None, Some(run)) => {
                listed = Follower::new(run.clone())?;
                listed.poll()?;
                (&listed, None)
            }
            (None, None) => return Ok(Outcome::Stay),
        };
        let (run, state) = (follower.run().clone(), follower.state());
        match key {
            's' => {
                let name = state.launch.as_ref().map(|launch| launch.name.clone()).unwrap_or_default();
                self.dialog = Some(Dialog::Save(Saving { run, name, keeper: Keeper::Project, fault: String::new() }));
            }
            'a' => match state.open_questions().min_by_key(|(open, _)| Some(open.id()) != call.map(|call| call.id())) {
                Some((call, question)) => {
                    self.dialog = Some(Dialog::Answer(Answering::new(run, call.id(), question.clone())))
                }
                None => self.message = Some(("no question is open".into(), look::DIM)),
            },
            // With no call under the cursor, a key that was meant for one must not fall on the whole run.
            _ if call.is_none() && self.view.as_ref().is_some_and(|view| view.in_calls && view.reading.is_none()) => {}
            _ => match Order::for_key(key, follower, call) {
                (order, Some(question)) => self.dialog = Some(Dialog::Confirm(question, order)),
                (order, None) => return Ok(Outcome::Send(order)),
            },
        }
        Ok(Outcome::Stay)
    }

    /// Puts the dialog back unless the key ends it.
    fn press_in(&mut self, mut dialog: Dialog, key: KeyCode) -> Option<Order> {
        match (&mut dialog, key) {
            (_, KeyCode::Esc) | (Dialog::Help, _) => return None,
            (Dialog::Confirm(..), _) => {
                let (Dialog::Confirm(_, order), KeyCode::Char('y' | 'Y')) = (dialog, key) else { return None };
                return Some(order);
            }
            (Dialog::Answer(answering), _) => {
                if let Some(order) = answering.press(key) {
                    return Some(order);
                }
            }
            (Dialog::Save(saving), KeyCode::Enter) => match self.save(saving) {
                Ok(done) => {
                    self.message = Some((done, look::GOOD));
                    return None;
                }
                Err(error) => saving.fault = explain(&error),
            },
            (Dialog::Save(Saving { keeper, .. }), KeyCode::Tab | KeyCode::Up | KeyCode::Down) => {
                *keeper = if *keeper == Keeper::Project { Keeper::User } else { Keeper::Project };
            }
            (Dialog::Save(saving), _) => edit(&mut saving.name, key),
        }
        self.dialog = Some(dialog);
        None
    }

    fn save(&self, Saving { run, name, keeper, .. }: &Saving) -> Result<String> {
        let name = name.trim();
        let path = project_at(&self.machine.cwd, self.machine).save_workflow(&run.script()?, name, *keeper)?;
        Ok(format!("saved as {}; run it with `fanfold run {name}`", self.machine.shorten(&path)))
    }

    pub fn draw(&mut self, frame: &mut Frame, now: u64) {
        let area = frame.area().inner(Margin::new(1, 0));
        let width = usize::from(area.width);
        let foot = match (&self.search, &self.message, &self.dialog) {
            (Some(query), ..) => vec![field("/", query, width)],
            (_, Some((text, style)), None) => paragraph(text, *style, width),
            _ => vec![frame::keys(self.keys(), area.width)],
        };
        let foot_height = Constraint::Length(foot.len().min(MOST_MESSAGE_LINES) as u16);
        let [body, foot_area] = Layout::vertical([Constraint::Fill(1), foot_height]).areas(area);
        match &mut self.view {
            Some(view) => view.draw(frame, body, now),
            None => self.runs.draw(frame, body, self.machine, now),
        }
        frame::lines(frame, foot_area, foot);
        if let Some(dialog) = &mut self.dialog {
            dialog.draw(frame, body);
        }
        if !self.colour {
            frame.buffer_mut().content.iter_mut().for_each(|cell| cell.fg = Color::Reset);
        }
    }

    fn keys(&self) -> &'static [(&'static str, &'static str)] {
        const HELP: (&str, &str) = ("?", "help");
        const BACK: (&str, &str) = ("esc", "back");
        const FIND: (&str, &str) = ("/", "search");
        const FILTER: (&str, &str) = ("f", "filter");
        const OUTPUT: (&str, &str) = ("o", "output");
        const PAUSE: (&str, &str) = ("p", "pause");
        const STOP: (&str, &str) = ("x", "stop");
        const RETRY: (&str, &str) = ("r", "retry");
        const SAVE: (&str, &str) = ("s", "save");
        const LEAVE: (&str, &str) = ("q", "leave");
        let Some(view) = self.view.as_ref().filter(|_| self.dialog.is_none()) else {
            return self
                .dialog
                .as_ref()
                .map_or(&[("enter", "open"), LEAVE, FILTER, FIND, PAUSE, STOP, RETRY, SAVE, HELP], Dialog::keys);
        };
        match (view.reading.as_ref().map(|reading| reading.call), view.in_calls) {
            (Some(Some(_)), _) => &[("enter", "unfold"), BACK, PAUSE, STOP, RETRY, FIND, LEAVE, HELP],
            (Some(None), _) => &[BACK, FIND, SAVE, LEAVE, HELP],
            (None, true) => &[("enter", "transcript"), BACK, PAUSE, STOP, RETRY, FILTER, FIND, OUTPUT, LEAVE, HELP],
            (None, false) if self.is_live() => &[
                ("enter", "agents"),
                ("p", "pause run"),
                ("x", "stop run"),
                FILTER,
                FIND,
                LEAVE,
                OUTPUT,
                RETRY,
                SAVE,
                HELP,
            ],
            (None, false) => &[("enter", "agents"), OUTPUT, ("r", "resume"), SAVE, FILTER, FIND, LEAVE, HELP],
        }
    }
}

fn explain(CommandError { detail, .. }: &CommandError) -> String {
    detail.hint.as_ref().map_or_else(|| detail.to_string(), |hint| format!("{detail}; {hint}"))
}
