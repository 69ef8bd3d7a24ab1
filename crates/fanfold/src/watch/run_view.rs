//! One run that is being watched, and where the user is in it.

use std::collections::HashMap;

use fanfold_core::{CallId, CallState, Event, Outcome, RunState, Seq};
use ratatui::crossterm::event::KeyCode;
use serde_json::Value;

use super::{
    cursor::Cursor,
    pager::Pager,
    roster::{Filter, Roster, Scope, Tally},
};
use crate::{
    error::Result,
    runs::{
        Clock, Follower, Pace, RunFolder,
        transcript::{self, Entry},
    },
};

pub struct RunView {
    pub follower: Follower,
    /// The state keeps no results.
    results: HashMap<CallId, Value>,
    pub clock: Clock,
    pub pace: Pace,
    pub phases: Vec<(Scope, Tally)>,
    pub phase_cursor: Cursor,
    pub calls: Vec<CallId>,
    pub call_cursor: Cursor,
    /// Keys go to the calls, and not to the phases.
    pub in_calls: bool,
    pub filter: Filter,
    pub query: String,
    pub reading: Option<Reading>,
    /// The second in which stragglers were last judged.
    judged_at: u64,
}

pub struct Reading {
    /// `None` for the run's own output.
    pub call: Option<CallId>,
    pub entries: Vec<Entry>,
    pub unfolded: bool,
    pub pager: Pager,
}

impl RunView {
    pub fn open(run: RunFolder, now: u64) -> Result<Self> {
        let mut view = Self {
            follower: Follower::new(run)?,
            results: HashMap::new(),
            clock: Clock::default(),
            pace: Pace::default(),
            phases: vec![(Scope::All, Tally::default())],
            phase_cursor: Cursor::default(),
            calls: Vec::new(),
            call_cursor: Cursor::default(),
            in_calls: false,
            filter: Filter::All,
            query: String::new(),
            reading: None,
            judged_at: 0,
        };
        view.catch_up(now)?;
        Ok(view)
    }

    pub fn state(&self) -> &RunState {
        self.follower.state()
    }

    pub fn roster(&self, now: u64) -> Roster<'_> {
        Roster { state: self.state(), pace: &self.pace, now }
    }

    pub fn scope(&self) -> &Scope {
        &self.phases[self.phase_cursor.at].0
    }

    /// The call that keys act on. With none, they act on the run.
    pub fn selected(&self) -> Option<&CallState> {
        let in_list = || self.calls.get(self.call_cursor.at).copied().filter(|_| self.in_calls);
        self.state().call(self.reading.as_ref().map_or_else(in_list, |reading| reading.call)?)
    }

    /// Returns whether the screen is out of date.
    pub fn catch_up(&mut self, now: u64) -> Result<bool> {
        let read = self.reading.as_ref().and_then(|reading| reading.call);
        let (mut has_new_turns, before) = (false, self.read_status());
        let changed = self.follower.poll_with(|stamped| {
            self.clock.apply(stamped);
            match &stamped.event {
                Event::Ended { call, outcome: Outcome::Value(value) } => {
                    drop(self.results.insert(*call, value.clone()))
                }
                Event::Recorded { call, .. } => has_new_turns |= read == Some(*call),
                _ => {}
            }
        })?;
        if !changed && (!self.follower.is_live() || self.judged_at == now / 1_000) {
            return Ok(false);
        }
        if changed {
            self.pace = Pace::of(self.state());
            let is_outdated = has_new_turns || read.is_none() || before != self.read_status();
            if is_outdated {
                let entries = self.entries(read)?;
                if let Some(reading) = &mut self.reading {
                    reading.entries = entries;
                    reading.pager.outdate();
                }
            }
        }
        self.judged_at = now / 1_000;
        let scope = self.scope().clone();
        self.phases = self.roster(now).phases();
        self.phase_cursor.at = self.phases.iter().position(|(known, _)| *known == scope).unwrap_or(0);
        self.update_calls(now);
        Ok(true)
    }

    fn read_status(&self) -> Option<(u64, bool)> {
        self.selected().map(|call| (call.active_at, call.finished()))
    }

    /// While the user is among the calls, they keep their places, so that none slips under a key that was meant for
    /// another. That holds for one that no longer passes the filter too.
    fn update_calls(&mut self, now: u64) {
        let chosen = self.roster(now).choose(self.scope(), self.filter, &self.query);
        if !self.in_calls {
            self.calls = chosen;
            return;
        }
        let listed: std::collections::HashSet<_> = self.calls.iter().copied().collect();
        self.calls.extend(chosen.into_iter().filter(|call| !listed.contains(call)));
    }

    fn list_afresh(&mut self, now: u64) {
        self.calls.clear();
        self.call_cursor = Cursor::default();
        self.update_calls(now);
    }

    pub fn search(&mut self, query: &str, now: u64) {
        if let Some(reading) = &mut self.reading {
            return reading.pager.search(query);
        }
        self.query = query.to_owned();
        self.in_calls |= !query.is_empty();
        self.list_afresh(now);
    }

    /// Returns whether there was anything in this run to go back from.
    pub fn back(&mut self, now: u64) -> bool {
        match &mut self.reading {
            Some(reading) if !reading.pager.query.is_empty() => reading.pager.search(""),
            Some(_) => self.reading = None,
            None => {
                if !self.query.is_empty() {
                    self.query.clear();
                } else if self.in_calls {
                    self.in_calls = false;
                } else if self.filter != Filter::All {
                    self.filter = Filter::All;
                } else {
                    return false;
                }
                self.list_afresh(now);
            }
        }
        true
    }

    pub fn press(&mut self, key: KeyCode, now: u64) -> Result<()> {
        match (key, &mut self.reading) {
            (KeyCode::Enter, Some(reading)) => {
                reading.unfolded ^= true;
                reading.pager.outdate();
            }
            (KeyCode::Char('o'), _) => self.read(None)?,
            (_, Some(reading)) => reading.pager.press(key),
            (KeyCode::Enter | KeyCode::Right | KeyCode::Char('l'), None) => match self.selected() {
                Some(call) => self.read(Some(call.id()))?,
                None => self.in_calls = true,
            },
            (KeyCode::Char('f'), None) => {
                self.filter = self.filter.next();
                self.list_afresh(now);
            }
            _ if self.in_calls => drop(self.call_cursor.press(key, self.calls.len())),
            _ if self.phase_cursor.press(key, self.phases.len()) => self.list_afresh(now),
            _ => {}
        }
        Ok(())
    }

    fn read(&mut self, call: Option<CallId>) -> Result<()> {
        let is_growing = call.and_then(|call| self.state().call(call)).is_some_and(|call| !call.finished());
        let entries = self.entries(call)?;
        self.reading = Some(Reading { call, entries, unfolded: false, pager: Pager::new(is_growing) });
        Ok(())
    }

    fn entries(&self, call: Option<CallId>) -> Result<Vec<Entry>> {
        let Some(call) = call.and_then(|call| self.state().call(call)) else { return Ok(Vec::new()) };
        let turns = self.follower.journal().turns(call.id(), Seq::default())?;
        Ok(transcript::entries(call, turns, self.results.get(&call.id())))
    }
}
