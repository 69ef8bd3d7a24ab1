//! Keeping up with a run from another process, by folding only the events that are new.

use fanfold_core::{RunState, Seq, Stamped};
use fanfold_engine::Journal;

use super::RunFolder;
use crate::error::Result;

pub struct Follower {
    run: RunFolder,
    journal: Journal,
    seq: Seq,
    live: bool,
    recorded: RunState,
    /// What is shown while the process is gone and has left no ending. It is a copy, since a process may yet turn up.
    abandoned: Option<RunState>,
}

impl Follower {
    /// Knows nothing of the run until the first [`Self::poll`].
    pub fn new(run: RunFolder) -> Result<Self> {
        let journal = run.journal()?;
        Ok(Self { run, journal, seq: Seq::default(), live: false, recorded: RunState::default(), abandoned: None })
    }

    /// Catches up, and returns whether anything has changed. With nothing new, it costs a lock and an indexed query.
    pub fn poll(&mut self) -> Result<bool> {
        self.poll_with(|_| {})
    }

    /// As [`Self::poll`], for a view that needs more of the events than the state keeps.
    pub fn poll_with(&mut self, mut visit: impl FnMut(&Stamped)) -> Result<bool> {
        let before = (self.seq, self.live);
        // In this order, a run that ends in between is read with its ending.
        self.live = self.run.is_live();
        self.journal.read_events(self.seq, |event| {
            self.seq = event.seq;
            self.recorded.apply(&event);
            visit(&event);
        })?;
        let changed = before != (self.seq, self.live);
        if self.live || self.recorded.ending.is_some() {
            self.abandoned = None;
        } else if changed || self.abandoned.is_none() {
            self.abandoned = Some(interrupted(self.recorded.clone()));
        }
        Ok(changed)
    }

    pub fn run(&self) -> &RunFolder {
        &self.run
    }

    /// For transcripts and texts.
    pub fn journal(&self) -> &Journal {
        &self.journal
    }

    /// The last event that is folded in.
    pub fn seq(&self) -> Seq {
        self.seq
    }

    pub fn is_live(&self) -> bool {
        self.live
    }

    pub fn state(&self) -> &RunState {
        self.abandoned.as_ref().unwrap_or(&self.recorded)
    }

    /// For the holder of the lock, who knows that nothing more will be recorded.
    pub fn into_last_state(mut self) -> Result<RunState> {
        self.poll()?;
        Ok(if self.recorded.ending.is_some() { self.recorded } else { interrupted(self.recorded) })
    }

    pub fn into_state(self) -> RunState {
        self.abandoned.unwrap_or(self.recorded)
    }
}

fn interrupted(mut state: RunState) -> RunState {
    state.abandon_leg();
    state.ending = Some(fanfold_core::Ending::Interrupted);
    state
}
