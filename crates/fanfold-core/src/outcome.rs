//! How calls and runs end.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Cost, Unsettled, is_default};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Value(Value),
    Failure(Failure),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Failure {
    pub cause: Cause,
    pub message: String,
    /// The conversation itself was turned down, so sending it again may never work.
    #[serde(default, skip_serializing_if = "is_default")]
    pub dead_end: bool,
}

impl Failure {
    pub fn new(cause: Cause, message: impl Into<String>) -> Self {
        Self { cause, message: message.into(), dead_end: false }
    }

    pub fn dead_end(cause: Cause, message: impl Into<String>) -> Self {
        Self { dead_end: true, ..Self::new(cause, message) }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    /// The provider rejected a request, or kept failing it.
    ApiError,
    /// The model declined.
    Refusal,
    Stalled,
    /// The model never gave a value that fits the schema.
    Schema,
    /// `--budget` was spent before the call started.
    Budget,
    Timeout,
    /// The agent would not answer after `maxTurns`, or after being told that it was going in circles.
    MaxTurns,
    /// The task does not fit the model's context.
    Context,
    /// The user stopped this call.
    Stopped,
    /// The call names a model, an agent type or a limit that cannot be had here.
    Unsupported,
    /// A step met one of the run's bounds.
    Denied,
    /// A step could not be done, as when a file is not text.
    StepError,
    /// A command that could reach the outside was cut off, and is not repeated unasked.
    InDoubt,
    /// What it changed on a worker could not be applied to the workspace.
    Conflict,
    /// The script's own exception, which `parallel` or `pipeline` turned into `null`.
    Exception,
    /// A bug in fanfold.
    Internal,
}

impl Cause {
    /// Whether `agent()` throws. Otherwise it gives `null`.
    pub fn throws(self) -> bool {
        matches!(self, Self::Stalled | Self::Schema | Self::Budget | Self::Unsupported | Self::Exception)
    }
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// Why a run waits for its operator.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "why", rename_all = "snake_case")]
pub enum Pause {
    MaxCost {
        ceiling: Cost,
    },
    MaxAgents {
        ceiling: u64,
    },
    /// A missing or refused key, a spent quota, an outage. The message gives the cause and the remedy.
    Provider {
        message: String,
    },
    RepeatedFailure {
        count: u32,
        last: Failure,
    },
    Needs(Unsettled),
    Question,
    /// `draft` is the answer of the agent that `fanfold do` has asked for a workflow.
    Approval {
        draft: Value,
    },
    User,
}

impl fmt::Display for Pause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::MaxCost { ceiling } => write!(f, "the next request could take the run past its ceiling of {ceiling}"),
            Self::MaxAgents { ceiling } => write!(f, "the run reached its ceiling of {ceiling} agents"),
            Self::Provider { message } => f.write_str(message),
            Self::RepeatedFailure { count, last } => {
                write!(f, "{count} calls in a row failed with {}, most recently: {}", last.cause, last.message)
            }
            Self::Needs(unsettled) => write!(f, "{unsettled}; {}", unsettled.remedy()),
            Self::Question => f.write_str("the script asked a question"),
            Self::Approval { .. } => f.write_str("a draft of the workflow waits for your approval"),
            Self::User => f.write_str("paused on request"),
        }
    }
}

/// A place in a script, with enough to show it when the file is gone.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Location {
    pub file: String,
    /// From 1.
    pub line: u32,
    /// From 1, in characters.
    pub column: u32,
    /// The line, cut to the part around the column when it is long.
    pub snippet: String,
    /// How many characters of `snippet` come before the place.
    pub snippet_offset: u32,
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}:{}", self.file, self.line, self.column)
    }
}

/// Something wrong with a script, found before it ran or as it ran.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct ScriptError {
    pub message: String,
    #[serde(skip_serializing_if = "is_default")]
    pub location: Option<Box<Location>>,
    #[serde(skip_serializing_if = "is_default")]
    pub hint: Option<String>,
}

impl ScriptError {
    pub fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), ..Self::default() }
    }

    pub fn with_hint(self, hint: impl Into<String>) -> Self {
        Self { hint: Some(hint.into()), ..self }
    }
}

impl fmt::Display for ScriptError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)?;
        self.location.as_ref().map_or(Ok(()), |location| write!(f, " (at {location})"))
    }
}

impl std::error::Error for ScriptError {}

/// How one leg of a run ended. A leg is one pass over the script: the first launch, or a resume.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    Returned(Value),
    /// The script threw, or the run could not go on.
    Failed(ScriptError),
    Paused(Pause),
    Interrupted,
}
