//! How every view describes a call: the state that it is in, and whether it lags behind its peers.

use std::collections::HashMap;

use fanfold_core::{Activity, CallState, CallStatus, Ending, RunState};
use serde::Serialize;

use crate::ui::format;

/// A straggler has taken this many times as long as is usual in its phase,
const STRAGGLER_FACTOR: u64 = 3;
/// and this much longer, so that jitter among quick agents is not one.
const STRAGGLER_MARGIN_MS: u64 = 5_000;
/// With fewer finished agents than this, nothing is usual yet.
const LEAST_PEERS: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Stance {
    Queued,
    Thinking,
    Tool,
    /// Backing off after a failed request, or held back by a rate limit, a quota or the cost ceiling.
    Throttled,
    /// A question that waits for a person.
    Asking,
    Paused,
    /// The run ended without it.
    Unfinished,
    Done,
    /// Its result came from the journal.
    Replayed,
    Failed,
    /// It failed, and the script made that good.
    Recovered,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Standing {
    pub stance: Stance,
    /// In words, such as `Bash cargo test` or `api_error: …`. It may hold anything that a model or script wrote.
    pub text: String,
}

impl Stance {
    pub fn of(call: &CallState, state: &RunState) -> Self {
        let returned = matches!(state.ending, Some(Ending::Returned(_)));
        match &call.status {
            CallStatus::Succeeded if call.replayed() => Self::Replayed,
            CallStatus::Succeeded => Self::Done,
            CallStatus::Failed { recovered_by: Some(_), .. } => Self::Recovered,
            CallStatus::Failed { .. } => Self::Failed,
            _ if call.open_question().is_some() && !returned => Self::Asking,
            CallStatus::Running(activity) => Self::during(activity),
            _ if state.held.contains(&call.id()) => Self::Paused,
            _ if matches!(state.ending, Some(Ending::Paused(_))) => Self::Paused,
            _ if state.ending.is_some() => Self::Unfinished,
            CallStatus::Suspended if state.halted => Self::Paused,
            CallStatus::Queued | CallStatus::Suspended => Self::Queued,
        }
    }

    pub fn during(activity: &Activity) -> Self {
        match activity {
            Activity::Thinking | Activity::Streaming | Activity::Compacting => Self::Thinking,
            Activity::Tool { .. } => Self::Tool,
            Activity::Throttled { .. } | Activity::Retrying { .. } | Activity::AwaitingQuota { .. } => Self::Throttled,
            Activity::Queued | Activity::Unserved { .. } | Activity::Preparing { .. } => Self::Queued,
        }
    }

    pub fn word(self) -> &'static str {
        match self {
            Self::Queued => "queued",
            Self::Thinking => "thinking",
            Self::Tool => "in a tool",
            Self::Throttled => "throttled",
            Self::Asking => "waiting for an answer",
            Self::Paused => "paused",
            Self::Unfinished => "unfinished",
            Self::Done => "done",
            Self::Replayed => "replayed",
            Self::Failed => "failed",
            Self::Recovered => "recovered",
        }
    }
}

impl Standing {
    pub fn of(call: &CallState, state: &RunState) -> Self {
        let stance = Stance::of(call, state);
        let text = match (&call.status, stance) {
            (CallStatus::Failed { recovered_by: Some(by), .. }, _) => format!("recovered by {by}"),
            (CallStatus::Failed { failure, .. }, _) => format!("{}: {}", failure.cause, failure.message),
            (CallStatus::Running(Activity::Retrying { reason, .. }), _) => format!("throttled: {reason}"),
            (_, Stance::Asking) => stance.word().into(),
            (CallStatus::Running(activity), _) if state.held.contains(&call.id()) => {
                format!("pausing: {}", format::activity(activity))
            }
            (CallStatus::Running(activity), _) => format::activity(activity),
            (_, Stance::Queued) if call.blocked => "waiting for files that another call holds".into(),
            _ => stance.word().into(),
        };
        Self { stance, text }
    }
}

/// How long its latest attempt has run, in milliseconds. `None` if it has had none.
pub fn elapsed(call: &CallState, now: u64) -> Option<u64> {
    let end = if matches!(call.status, CallStatus::Running(_)) { now } else { call.active_at };
    Some(end.saturating_sub(call.started_at?))
}

/// The median time of the agents that succeeded in each phase. It changes with the state, and not with the clock.
#[derive(Default)]
pub struct Pace {
    named: HashMap<String, u64>,
    unnamed: Option<u64>,
}

impl Pace {
    pub fn of(state: &RunState) -> Self {
        let mut phases = HashMap::<_, (Vec<u64>, usize)>::new();
        for call in state.agents() {
            let (times, running) = phases.entry(call.asked.phase.as_deref()).or_default();
            match call.status {
                CallStatus::Succeeded => times.extend(elapsed(call, 0)),
                CallStatus::Running(_) => *running += 1,
                _ => {}
            }
        }
        let mut pace = Self::default();
        // The first few to finish are the quick ones, and say little about the many that are still at work.
        for (phase, (mut times, _)) in
            phases.into_iter().filter(|(_, (times, running))| times.len() >= LEAST_PEERS.max(*running))
        {
            let middle = times.len() / 2;
            let median = *times.select_nth_unstable(middle).1;
            match phase {
                Some(title) => drop(pace.named.insert(title.to_owned(), median)),
                None => pace.unnamed = Some(median),
            }
        }
        pace
    }

    /// For a straggler, running or finished, how many times the usual time it has taken.
    pub fn lag(&self, call: &CallState, now: u64) -> Option<u64> {
        let usual = call.asked.phase.as_ref().map_or(self.unnamed, |title| self.named.get(title).copied())?;
        let taken = elapsed(call, now).filter(|_| !call.asked.step)?;
        (taken >= (usual * STRAGGLER_FACTOR).max(usual + STRAGGLER_MARGIN_MS)).then(|| taken / usual.max(1))
    }
}
