//! What goes into the engine, and what comes out.

use std::sync::Arc;

use fanfold_core::{
    Activity, Bill, Branch, Call, CallId, Cost, Ending, Event, Footprint, Halt, Plan, Posting, Refusal, Seq, Stamped,
    Turn,
};
use fanfold_script::{Meta, Step};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Retry, Span};

/// [`Backend::plan`](fanfold_core::Backend::plan), which is pure, so the engine calls it directly.
pub type Planner = Box<dyn Fn(&Call) -> Result<Plan, Refusal> + Send>;

/// The time, in milliseconds.
#[derive(Clone, Copy, Debug, Default)]
pub struct Now {
    /// Since the Unix epoch. It only stamps events.
    pub wall: u64,
    /// Since any fixed moment, never going back.
    pub steady: u64,
}

#[derive(Debug)]
pub enum Input {
    /// The script's answer to [`Effect::Script`].
    Stepped(Step),
    /// The step that comes next has started this child workflow.
    Child(Box<Meta>),
    /// The journal holds every event up to this one.
    Durable(Seq),
    /// The time given by [`Engine::next_alarm`](crate::Engine::next_alarm) has come.
    Tick,
    Job(CallId, Report),
    /// Something for the record that the engine takes no decision on.
    Note(Event),
    /// Ends the leg, dropping whatever is under way.
    End(Ending),
}

/// A running job's use of its [`Host`](fanfold_core::Host), and its end.
#[derive(Debug)]
pub enum Report {
    Reserve { least: Cost, most: Cost },
    Allow { least: Cost, most: Cost },
    Post(Option<Posting>, Cost),
    Bill(Bill),
    Turn(Turn, Footprint),
    AwaitDurable,
    Progress(Activity),
    Notice(String),
    Saved(Branch),
    Ended(Result<Value, Halt>),
}

/// What the user can ask of a live run, or of one of its calls.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Command {
    Pause(Option<CallId>),
    Stop(Option<CallId>),
    Retry(Option<CallId>),
    Answer(CallId, Value),
    /// Whether someone is at a terminal, so that the run waits for an answer and does not pause.
    Attend(bool),
}

#[derive(Debug)]
pub enum Effect {
    /// Write this to the journal, and answer with [`Input::Durable`].
    Append(Stamped, Option<Turn>),
    Script(fanfold_script::Input),
    Start(Start),
    /// Answers [`Report::Reserve`], [`Report::Allow`] or [`Report::AwaitDurable`]. `None` tells the job to stop.
    Proceed(CallId, Option<Cost>),
    Signal(CallId, Signal),
    /// Nothing is running any more. Answer with [`Engine::finish`](crate::Engine::finish).
    Conclude(Conclusion),
}

#[derive(Debug)]
pub struct Start {
    pub id: CallId,
    pub attempt: u32,
    pub call: Arc<Call>,
    pub plan: Plan,
    /// The attempt continues from the call's turns after this point.
    pub conversation: Option<Seq>,
    /// For a send of a session, the turns that come before its own.
    pub earlier: Vec<Span>,
    pub note: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Signal {
    Pause,
    Cancel,
    Hurry,
}

#[derive(Debug)]
pub struct Conclusion {
    pub ending: Ending,
    /// Failures that the script, which has returned, seems to have made good.
    pub retries: Vec<Retry>,
    /// The user wants another leg at once, in which only these calls run again.
    pub again: Option<Vec<CallId>>,
}
