//! What the keys that steer mean for a run or a call as it stands, and carrying that out.

use fanfold_core::{CallId, CallState, Ending, excerpt};
use serde_json::Value;

use crate::{
    error::Result,
    machine::Machine,
    runs::{Follower, RunFolder, Stance, steer},
};

const TITLE_CHARACTERS: usize = 40;

pub struct Order {
    pub run: RunFolder,
    pub deed: Deed,
}

pub enum Deed {
    Pause(Option<CallId>),
    Stop(Option<CallId>),
    Retry(Option<CallId>),
    Answer(CallId, Value),
}

pub struct Receipt {
    pub order: Order,
    pub done: Result<String>,
}

impl Order {
    /// For `p`, `x` and `r`. One that loses work, or spends anew, comes with a question to put first.
    pub fn for_key(key: char, follower: &Follower, call: Option<&CallState>) -> (Self, Option<String>) {
        let (state, id) = (follower.state(), call.map(CallState::id));
        let is_paused = match (call, &state.ending) {
            (Some(call), _) if call.finished() => false,
            (_, Some(Ending::Paused(_) | Ending::Interrupted)) => true,
            _ => id.is_some_and(|id| state.held.contains(&id)),
        };
        let deed = match key {
            'p' if !is_paused => Deed::Pause(id),
            'x' => Deed::Stop(id),
            _ => Deed::Retry(id),
        };
        let name = call.map(|call| format!("{} {}", call.id(), excerpt(call.title(), TITLE_CHARACTERS)));
        let stance = call.map(|call| Stance::of(call, state));
        let has_result = matches!(stance, Some(Stance::Done | Stance::Replayed | Stance::Recovered));
        let is_at_work = matches!(stance, Some(Stance::Thinking | Stance::Tool));
        let question = match (&deed, name, follower.is_live()) {
            (Deed::Stop(_), Some(name), true) => Some(format!("Stop {name}? The script goes on without it.")),
            (Deed::Stop(_), None, true) => Some("Stop the run? Requests in flight are lost.".into()),
            // It will be refused, with the reason.
            (Deed::Retry(_), _, false) if state.launch.as_ref().is_some_and(|it| it.settings.drafting) => None,
            (Deed::Retry(_), Some(name), _) if has_result => Some(format!("Run {name} again, replacing its result?")),
            (Deed::Retry(_), Some(name), true) if is_at_work => {
                Some(format!("Retry {name}? What it has under way is cut off and done again."))
            }
            (Deed::Retry(_), None, true) if state.failures().any(|failure| failure.call.is_some()) => {
                Some("Run every call that failed or was stopped again?".into())
            }
            (Deed::Retry(_), Some(name), false) => Some(format!("Resume the run in the background, with {name}?")),
            (Deed::Retry(_), None, false) if state.losses() > 0 => {
                Some("Resume the run in the background? Calls that failed or were stopped run again.".into())
            }
            (Deed::Retry(_), None, false) => Some("Resume the run in the background?".into()),
            _ => None,
        };
        (Self { run: follower.run().clone(), deed }, question)
    }

    pub async fn send(self, machine: &Machine) -> Receipt {
        let run = &self.run;
        let done = match &self.deed {
            Deed::Pause(call) => steer::pause(run, *call).await,
            Deed::Stop(call) => steer::stop(run, *call).await,
            Deed::Retry(call) => steer::retry(run, *call, machine).await,
            Deed::Answer(call, value) => steer::answer_with(run, *call, value.clone()).await.map(|it| it.to_string()),
        };
        Receipt { order: self, done }
    }
}
