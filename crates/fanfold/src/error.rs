//! Errors that end a command, and the exit codes of a run.

use std::{fmt::Display, process::ExitCode};

use fanfold_core::{RunState, ScriptError, Status};
use fanfold_engine::JournalError;

pub const FAILED: u8 = 1;
pub const REFUSED: u8 = 2;
pub const DEGRADED: u8 = 3;
pub const PAUSED: u8 = 4;
pub const INTERRUPTED: u8 = 130;

pub type Result<T, E = CommandError> = std::result::Result<T, E>;

#[derive(Debug)]
pub struct CommandError {
    pub detail: ScriptError,
    pub code: ExitCode,
}

impl CommandError {
    /// Bad usage. Nothing was started.
    pub fn refused(cause: impl Display, remedy: impl Display) -> Self {
        ScriptError::new(cause.to_string()).with_hint(remedy.to_string()).into()
    }

    /// The machine let the command down.
    pub fn failed(cause: impl Display, remedy: impl Display) -> Self {
        Self { code: FAILED.into(), ..Self::refused(cause, remedy) }
    }
}

impl From<ScriptError> for CommandError {
    fn from(detail: ScriptError) -> Self {
        Self { detail, code: REFUSED.into() }
    }
}

impl From<JournalError> for CommandError {
    fn from(error: JournalError) -> Self {
        Self::failed(&error, error.remedy())
    }
}

pub fn exit_code(state: &RunState) -> ExitCode {
    // One such entry can stand for a thousand unchecked items or a failing test suite, so no count excuses it.
    let is_undone = state.swallowed.iter().any(|error| error.message.starts_with(fanfold_script::INCOMPLETE));
    let tolerance = state.launch.as_ref().filter(|_| !is_undone).map(|launch| launch.settings.tolerate);
    ExitCode::from(match state.status() {
        Status::Completed | Status::Running => 0,
        Status::Degraded if tolerance.is_some_and(|limit| limit.covers(state.losses(), state.counts().total)) => 0,
        Status::Degraded => DEGRADED,
        Status::Failed => FAILED,
        Status::Paused => PAUSED,
        Status::Interrupted => INTERRUPTED,
    })
}
