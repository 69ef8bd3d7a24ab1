//! How a leg departs from the rules of resume, because of what the user asked for.

use fanfold_core::{CallId, CallStatus, Cause, RunState};

/// The fields are those of [`Launch`](fanfold_core::Launch).
#[derive(Clone, Default)]
pub struct Revisit {
    pub redo: Vec<CallId>,
    pub keep_stale: bool,
    pub keep_failed: Vec<CallId>,
    pub held: Vec<CallId>,
}

impl Revisit {
    /// For a leg that nobody asked for: what the user stopped or paused stays so.
    pub fn unchanged(state: &RunState) -> Self {
        let launch = state.launch.clone().unwrap_or_default();
        let stopped =
            state.failures().filter(|failure| failure.cause == Cause::Stopped).filter_map(|failure| failure.call);
        let keep_failed = stopped.chain(launch.keep_failed).collect();
        Self {
            redo: Vec::new(),
            keep_stale: launch.keep_stale,
            keep_failed,
            held: state.held.iter().copied().collect(),
        }
    }

    /// Runs these calls again, and no other that has failed or is paused.
    pub fn only(calls: &[CallId], state: &RunState) -> Self {
        let chosen: std::collections::HashSet<_> = calls.iter().collect();
        let would_replay = |id: &CallId| {
            let status = state.call(*id).map(|call| &call.status);
            matches!(status, Some(CallStatus::Succeeded | CallStatus::Failed { recovered_by: Some(_), .. }))
        };
        let mut revisit = Self::unchanged(state);
        revisit.redo = calls.iter().copied().filter(would_replay).collect();
        revisit.keep_failed.extend(state.failures().filter_map(|failure| failure.call));
        revisit.keep_failed.retain(|call| !chosen.contains(call));
        revisit.held.retain(|call| !chosen.contains(call));
        revisit
    }
}
