//! Steps wait in a queue of their own, so that neither slots nor ceilings hold them up.

use fanfold_core::{Call, Ending, ScriptError};

use super::{Engine, Stage};

/// Keeps thousands of steps from holding their files, processes and output all at once.
pub const STEPS_AT_ONCE: usize = 32;

/// A placeholder may never end a script's loop, and no ceiling counts steps.
const LONGEST_CHAIN: u32 = 10_000;

/// Keeps an endless loop of steps from filling the disk with its journal.
const MOST_STEPS: u64 = 1_000_000;

impl Engine {
    pub(super) fn admit_steps(&mut self) {
        let at_once =
            if self.settings.nats.is_some() { self.settings.slots().max(STEPS_AT_ONCE) } else { STEPS_AT_ONCE };
        while matches!(self.stage, Stage::Running) && (self.steps_taken < at_once || self.settings.dry_run) {
            let next = self.step_queue.first().map(|&(.., id)| id);
            let Some(id) = next.filter(|id| self.calls[id].suspended_at <= self.durable) else { return };
            let depth = self.calls[&id].depth;
            if self.settings.dry_run
                && depth.saturating_sub(*self.first_placeholder.get_or_insert(depth)) > LONGEST_CHAIN
            {
                let message = format!("the script asked for over {LONGEST_CHAIN} placeholders, one after another");
                let error = ScriptError::new(message).with_hint("give its loop an end that placeholders can meet");
                return self.end(Ending::Failed(error));
            }
            if self.past.state.calls().len() as u64 > self.max_agents.saturating_add(MOST_STEPS) {
                let error = ScriptError::new(format!("the script asked for over {MOST_STEPS} steps"));
                return self
                    .end(Ending::Failed(error.with_hint("look for an endless loop, or do more in each command")));
            }
            if self.waits_for_files(id) {
                continue;
            }
            self.dequeue(id);
            let plan = (self.planner)(&self.calls[&id].call);
            self.follow_plan(id, plan);
        }
    }

    /// How many calls of this one's kind hold a place.
    pub(super) fn taken(&mut self, call: &Call) -> &mut usize {
        if call.step.is_some() { &mut self.steps_taken } else { &mut self.slots_taken }
    }
}
