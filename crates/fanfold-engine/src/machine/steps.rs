//! Steps wait in a queue of their own, so that neither slots nor ceilings hold them up.

use fanfold_core::{Call, Ending, ScriptError};

use super::{Engine, Stage};

/// Keeps thousands of steps from holding their files, processes and output all at once.
pub const STEPS_AT_ONCE: usize = 32;

/// A placeholder may never end a script's loop, and no ceiling counts steps.
const MOST_PLACEHOLDERS: u32 = 100_000;

impl Engine {
    pub(super) fn admit_steps(&mut self) {
        while matches!(self.stage, Stage::Running) && (self.steps_taken < STEPS_AT_ONCE || self.settings.dry_run) {
            let next = self.step_queue.first().map(|&(.., id)| id);
            let Some(id) = next.filter(|id| self.calls[id].suspended_at <= self.durable) else { return };
            self.placeholders += u32::from(self.settings.dry_run);
            if self.placeholders > MOST_PLACEHOLDERS {
                let error =
                    ScriptError::new(format!("the script asked for over {MOST_PLACEHOLDERS} placeholder steps"));
                return self.end(Ending::Failed(error.with_hint("give its loop an end that placeholders can meet")));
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
