//! Questions that wait for a person. No timer and no `catch` can stand in for one.

use std::collections::BTreeSet;

use fanfold_core::{CallId, Ending, Outcome, Pause};
use serde_json::Value;

use super::{Alarm, Engine};

/// With nobody to answer, the run waits this long for timers before it pauses: enough for another branch's back-off,
/// and not for a loop that polls.
const IDLE_PATIENCE_MS: u64 = 60_000;

#[derive(Default)]
pub(super) struct Questions {
    pub open: BTreeSet<CallId>,
    /// Someone is at a terminal.
    pub attended: bool,
    /// Time with a question open and nothing running, since the script last asked for an agent.
    pub idle_ms: u64,
    /// Timers that were set in one step with questions, and may be their deadlines. They begin once those are answered.
    deadlines: Vec<(Vec<CallId>, u64, Alarm)>,
}

impl Questions {
    pub fn hold(&mut self, beside: &[CallId], ms: u64, alarm: Alarm) {
        self.deadlines.push((beside.to_vec(), ms, alarm));
    }
}

impl Engine {
    pub(super) fn answer(&mut self, call: CallId, answer: Value) -> Result<String, String> {
        let question = self.past.state.call(call).and_then(|call| call.open_question());
        let question = question.filter(|_| self.questions.open.contains(&call));
        question.ok_or_else(|| format!("{call} is not waiting for an answer"))?.check(&answer)?;
        self.questions.open.remove(&call);
        self.conclude_call(call, Outcome::Value(answer));

        let Questions { open, deadlines, .. } = &mut self.questions;
        for (_, ms, alarm) in deadlines.extract_if(.., |(beside, ..)| !beside.iter().any(|call| open.contains(call))) {
            if let Alarm::Timer { handle, .. } = alarm
                && let Some(timer) = self.timers.get_mut(&handle)
            {
                *timer = Some(self.alarms.set(ms, alarm));
            }
        }
        Ok(format!("{call} is answered"))
    }

    /// A question is open, and nothing is running.
    pub(super) fn wait_for_answer(&self) -> Option<Ending> {
        let is_soon = |ms: u64| self.questions.idle_ms.saturating_add(ms) <= IDLE_PATIENCE_MS;
        let goes_on = self.questions.attended || self.alarms.until_next().is_some_and(is_soon);
        (!goes_on).then_some(Ending::Paused(Pause::Question))
    }

    /// A result that was reached around an open question is not one that anybody agreed to.
    pub(super) fn returned(&self, value: Value) -> Ending {
        if !self.questions.open.is_empty() {
            Ending::Paused(Pause::Question)
        } else if self.settings.drafting {
            Ending::Paused(Pause::Approval { draft: value })
        } else {
            Ending::Returned(value)
        }
    }
}
