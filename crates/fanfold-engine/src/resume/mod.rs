//! The rules of resume: which recorded call answers which request, and whether its result is still good.

mod claims;
mod history;
mod notes;
mod retries;
mod verdict;
mod writes;

pub(crate) use claims::Claims;
use fanfold_core::{RunState, Seq, Stamped};
pub(crate) use history::Record;
pub use history::{History, Span};
pub use retries::Retry;
pub(crate) use retries::{Retries, Tries};
pub(crate) use verdict::{Opening, Verdict, judge, judge_new};
pub(crate) use writes::Writes;

/// All that a run's events add up to: what the views show, and what a resume can use.
#[derive(Clone, Debug, Default)]
pub struct Past {
    pub state: RunState,
    pub history: History,
    /// The latest event.
    pub seq: Seq,
}

impl Past {
    pub fn apply(&mut self, stamped: &Stamped) {
        self.seq = stamped.seq;
        self.state.apply(stamped);
        self.history.apply(stamped);
    }
}
