//! Whether a recorded call is reused, continued or begun again.

use fanfold_core::{CallId, Reason, Staleness};

use super::{History, Record, Writes, notes};

/// A conversation that was turned down gets one more try, since the fault may have been the provider's. After that
/// only a new one can help.
const DEAD_ENDS_BEFORE_RESTART: u32 = 2;

pub(crate) struct Verdict {
    pub reason: Reason,
    pub opening: Opening,
}

/// How an attempt begins.
#[derive(Clone, Debug, Default)]
pub(crate) struct Opening {
    pub continues: bool,
    pub note: Option<String>,
}

impl Opening {
    /// Goes on from wherever the call has got to.
    pub fn continuing(record: &Record) -> Self {
        Self { continues: record.conversation.is_some(), note: record.unsent_note.clone() }
    }

    /// Begins a new conversation, knowing what `earlier` left in the workspace.
    fn after(earlier: &Record) -> Self {
        Self { continues: false, note: notes::earlier_work(earlier) }
    }
}

/// For a call with no record. `namesake` is an unclaimed record with its label.
pub(crate) fn judge_new(namesake: Option<CallId>, history: &History) -> Verdict {
    match namesake {
        Some(was) => Verdict { reason: Reason::Changed { was }, opening: Opening::after(history.record(was)) },
        None => Verdict { reason: Reason::New, opening: Opening::default() },
    }
}

pub(crate) fn judge(record: &Record, history: &History, writes: &Writes) -> Verdict {
    if record.redo {
        return Verdict { reason: Reason::Redo, opening: Opening::after(record) };
    }
    let retried = record.retried_by.map(|by| history.record(by)).is_some_and(|retry| {
        // An equal call is handled by swapping records, and a retry that failed too has made nothing good.
        retry.key != record.key && retry.failure().is_none()
    });
    let reason = match (staleness(record, history, writes), record.failure()) {
        (_, Some(_)) if retried || record.kept_in == Some(history.launched) => Reason::Reused,
        (Some(staleness), _) if !history.keep_stale => Reason::Stale { staleness },
        (Some(staleness), None) if record.succeeded() => Reason::Kept { staleness },
        (None, None) if record.succeeded() => Reason::Reused,
        (_, Some(failure)) => Reason::Failed { cause: failure.cause },
        (_, None) => Reason::Unfinished,
    };
    let opening = match &reason {
        // A step just runs again. One that did not succeed gets its turns, which say whether that is safe.
        _ if record.step => Opening { continues: !record.succeeded() && record.conversation.is_some(), note: None },
        Reason::Stale { staleness: Staleness::Diverged { .. } } => Opening::after(record),
        _ if record.dead_ends >= DEAD_ENDS_BEFORE_RESTART => Opening::after(record),
        Reason::Stale { .. } if record.wrote.is_empty() || record.conversation.is_none() => Opening::after(record),
        Reason::Stale { staleness } => {
            Opening { continues: true, note: Some(notes::what_changed(staleness, record, writes)) }
        }
        _ if record.attempts == 0 => judge_new(record.replaces, history).opening,
        _ => Opening::continuing(record),
    };
    Verdict { reason, opening }
}

fn staleness(record: &Record, history: &History, writes: &Writes) -> Option<Staleness> {
    let ran_since = |send: &CallId| history.record(*send).outcome.as_ref().is_some_and(|(at, _)| *at > record.informed);
    if let Some(after) = record.follows.filter(|send| record.attempts > 0 && ran_since(send)) {
        Some(Staleness::Diverged { after })
    } else if let Some(by) = writes.newer_than(record).filter(|_| record.question) {
        // A person may have based the answer on anything that came before, so consent does not carry over to new work.
        Some(Staleness::Outdated { by })
    } else if let Some((path, by)) = writes.unseen_by(record).next() {
        Some(Staleness::Overwritten { by, path: path.to_owned() })
    } else if record.denied.iter().any(|permission| history.policy.allows(permission)) {
        Some(Staleness::NowAllowed)
    } else if record.command_failed.is_some_and(|seen| seen < history.workspace_changed) {
        Some(Staleness::WorkspaceChanged)
    } else {
        record.superseded.then_some(Staleness::Superseded)
    }
}
