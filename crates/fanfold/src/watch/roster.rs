//! A run's calls, counted by phase, and chosen and ordered for the list.

use std::collections::HashMap;

use fanfold_core::{CallId, CallState, Cost, RunState, Usage};

use super::text::contains;
use crate::runs::{Pace, Stance, Standing};

/// Which calls a row of the phases stands for.
#[derive(Clone, PartialEq)]
pub enum Scope {
    All,
    /// `None` for the calls that are in no phase.
    Phase(Option<String>),
}

#[derive(Clone, Copy, Default)]
pub struct Tally {
    pub total: usize,
    pub succeeded: usize,
    pub failed: usize,
    pub running: usize,
    pub stragglers: usize,
    pub usage: Usage,
    pub cost: Cost,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Filter {
    All,
    Running,
    Stragglers,
    Failed,
    Waiting,
    Done,
}

/// The state at one moment, with what it takes to judge a call.
#[derive(Clone, Copy)]
pub struct Roster<'a> {
    pub state: &'a RunState,
    pub pace: &'a Pace,
    pub now: u64,
}

impl Scope {
    pub fn title(&self) -> &str {
        match self {
            Self::All => "All",
            Self::Phase(title) => title.as_deref().unwrap_or("No phase"),
        }
    }
}

impl Filter {
    pub fn next(self) -> Self {
        match self {
            Self::All => Self::Running,
            Self::Running => Self::Stragglers,
            Self::Stragglers => Self::Failed,
            Self::Failed => Self::Waiting,
            Self::Waiting => Self::Done,
            Self::Done => Self::All,
        }
    }

    pub fn word(self) -> &'static str {
        match self {
            Self::All => "",
            Self::Running => "running",
            Self::Stragglers => "stragglers",
            Self::Failed => "failed",
            Self::Waiting => "waiting",
            Self::Done => "done",
        }
    }

    fn of(stance: Stance) -> Self {
        match stance {
            Stance::Thinking | Stance::Tool | Stance::Throttled => Self::Running,
            Stance::Failed | Stance::Recovered => Self::Failed,
            Stance::Queued | Stance::Asking | Stance::Paused | Stance::Unfinished => Self::Waiting,
            Stance::Done | Stance::Replayed => Self::Done,
        }
    }
}

impl Roster<'_> {
    /// The whole run, and then each phase in the script's order.
    pub fn phases(self) -> Vec<(Scope, Tally)> {
        let (mut all, mut tallies) = (Tally::default(), HashMap::<_, Tally>::new());
        for call in self.state.calls() {
            let (kind, straggles) = (Filter::of(Stance::of(call, self.state)), self.straggles(call));
            for tally in [&mut all, tallies.entry(call.asked.phase.as_ref()).or_default()] {
                tally.total += 1;
                tally.succeeded += usize::from(kind == Filter::Done);
                tally.failed += usize::from(kind == Filter::Failed);
                tally.running += usize::from(kind == Filter::Running);
                tally.stragglers += usize::from(straggles && !call.finished());
                tally.usage += call.usage;
                tally.cost += call.cost;
            }
        }
        let unnamed = (tallies.contains_key(&None) && !self.state.phases.is_empty()).then_some(None);
        let titles = unnamed.into_iter().chain(self.state.phases.iter().map(Some));
        let phases = titles.map(|title| (Scope::Phase(title.cloned()), tallies.remove(&title).unwrap_or_default()));
        [(Scope::All, all)].into_iter().chain(phases).collect()
    }

    /// Those that most need looking at come first, and equals are in the order asked.
    pub fn choose(self, scope: &Scope, filter: Filter, query: &str) -> Vec<CallId> {
        let query = query.to_lowercase();
        let is_chosen = |call: &&CallState| {
            let passes = match filter {
                Filter::All => true,
                Filter::Stragglers => self.straggles(call),
                _ => filter == Filter::of(Stance::of(call, self.state)),
            };
            let in_scope = if let Scope::Phase(title) = scope { *title == call.asked.phase } else { true };
            passes && in_scope && (query.is_empty() || self.mentions(call, &query))
        };
        let mut calls: Vec<_> = self.state.calls().filter(is_chosen).collect();
        calls.sort_by_cached_key(|call| self.rank(call));
        calls.into_iter().map(CallState::id).collect()
    }

    fn straggles(self, call: &CallState) -> bool {
        self.pace.lag(call, self.now).is_some()
    }

    fn mentions(self, call: &CallState, query: &str) -> bool {
        let (phase, model) = (call.asked.phase.as_deref(), call.model.as_deref());
        let standing = Standing::of(call, self.state).text;
        let mut texts = [Some(call.title()), phase, model, Some(&standing)].into_iter().flatten();
        call.id().to_string() == query || texts.any(|text| contains(text, query))
    }

    fn rank(self, call: &CallState) -> u8 {
        match Stance::of(call, self.state) {
            Stance::Asking => 0,
            _ if !call.finished() && self.straggles(call) => 1,
            Stance::Thinking | Stance::Tool | Stance::Throttled => 2,
            Stance::Failed => 3,
            Stance::Paused | Stance::Unfinished => 4,
            Stance::Queued => 5,
            Stance::Done | Stance::Replayed | Stance::Recovered => 6,
        }
    }
}
