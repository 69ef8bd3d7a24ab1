//! What the engine and a running script say to each other.
//!
//! The engine gives one [`Input`], the script runs until it has nothing to do, and answers with a [`Step`].

use fanfold_core::{Call, Outcome, ScriptError};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::Script;

/// The script's name for something that it waits on: a call, a timer or a child workflow. Unique within a leg.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Handle(pub u64);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Input {
    Start {
        script: Script,
        /// `None` is `undefined`, which differs from JSON's `null`.
        #[serde(default, skip_serializing_if = "Option::is_none", deserialize_with = "present")]
        args: Option<Value>,
        budget: Option<u64>,
    },
    /// `spent` is what `budget.spent()` gives from now on.
    Settle {
        handle: Handle,
        outcome: Outcome,
        spent: u64,
    },
    Fire {
        handle: Handle,
    },
    /// Answers [`Request::Workflow`]. An error makes `workflow()` throw.
    Load {
        handle: Handle,
        script: Result<Script, ScriptError>,
    },
    /// Each in turn, until one leads to something. The rest are dropped. It spares a fan-out a round trip for each call.
    Several(Vec<Input>),
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Step {
    /// In the order that the script made them.
    pub requests: Vec<Request>,
    /// What the script returned or threw, if it is over.
    pub end: Option<Result<Value, ScriptError>>,
    /// How many of [`Input::Several`] were given before the one that this step answers.
    pub preceded_by: usize,
}

impl Step {
    pub fn ending_in(error: ScriptError) -> Self {
        Self { end: Some(Err(error)), ..Self::default() }
    }

    pub fn is_empty(&self) -> bool {
        self.requests.is_empty() && self.end.is_none()
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Request {
    /// The options are well typed and the schema is usable. `phase` is filled in, and `definition` is not.
    Agent {
        handle: Handle,
        call: Box<Call>,
    },
    Timer {
        handle: Handle,
        ms: u64,
    },
    ClearTimer {
        handle: Handle,
    },
    Workflow {
        handle: Handle,
        reference: WorkflowRef,
    },
    Phase {
        title: String,
    },
    Log {
        text: String,
    },
    /// Words from fanfold to the script's author, such as an unknown option. Each is sent once.
    Warning {
        text: String,
    },
    /// A combinator turned an exception into `null`. `call` is set if that was a failed call's own exception.
    Swallowed {
        error: ScriptError,
        call: Option<Handle>,
    },
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum WorkflowRef {
    Name(String),
    Path(String),
}

fn present<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Option<Value>, D::Error> {
    Value::deserialize(deserializer).map(Some)
}
