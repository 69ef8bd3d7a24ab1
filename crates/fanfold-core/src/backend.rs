//! The seam between the engine and every way of doing a call.

use std::{path::PathBuf, sync::Arc};

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Bill, Branch, Call, CallId, Cause, Cost, Failure, Footprint, Pause, Policy, Turn};

#[async_trait]
pub trait Backend: Send + Sync {
    /// Chooses the model, and checks that the call's limits can be enforced. Spends nothing and does not block.
    fn plan(&self, call: &Call) -> Result<Plan, Refusal>;

    /// Does the call. The engine never drops this future: it signals through `host` and waits for the return.
    async fn run(&self, job: Job, host: &dyn Host) -> Result<Value, Halt>;
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Plan {
    /// `provider/model`.
    pub model: String,
}

/// Why a back end will not start a call.
#[derive(Clone, Debug, PartialEq)]
pub enum Refusal {
    /// The call is at fault, so it throws. The message gives the cause and the remedy.
    Unsupported(String),
    /// The machine lacks something, such as a key, so the run pauses.
    Blocked(Pause),
}

/// One attempt at one call, as plain data, so that it can be done on another machine.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Job {
    pub id: CallId,
    /// From 1.
    pub attempt: u32,
    pub call: Arc<Call>,
    pub plan: Plan,
    pub policy: Arc<Policy>,
    pub workspace: PathBuf,
    /// The conversation to continue. Empty for a fresh start.
    pub turns: Vec<Turn>,
    /// For a send of a session, the turns of the sends before it. They come ahead of `turns`, and stay where they are
    /// recorded.
    pub earlier: Vec<Turn>,
    /// What the agent must be told before it goes on, even if `turns` ends in an answer. The back end records it with
    /// the first turns of the attempt, with no `await` between them, so that they are stored together.
    pub note: Option<String>,
    /// What an earlier attempt left under way on another machine.
    #[serde(skip)]
    pub posting: Option<Posting>,
}

/// Work that goes on while the run's process is away. It stays on record until the call ends.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Posting {
    /// What it may still spend. That counts against the ceiling, and is lost if the work is never collected.
    pub allowance: Cost,
    /// How far its news has been recorded, in the back end's own terms.
    pub bookmark: Value,
}

/// Why an attempt ended without a value.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Halt {
    Failed(Failure),
    /// The host asked for it. The call is unfinished, and can be continued.
    Stopped,
    /// Nothing can be done until the operator acts. The call is unfinished, and the run pauses.
    Blocked(Pause),
}

impl From<Failure> for Halt {
    fn from(failure: Failure) -> Self {
        Self::Failed(failure)
    }
}

/// For a job that was planned somewhere else.
impl From<Refusal> for Halt {
    fn from(refusal: Refusal) -> Self {
        match refusal {
            Refusal::Unsupported(message) => Failure::new(Cause::Unsupported, message).into(),
            Refusal::Blocked(pause) => Self::Blocked(pause),
        }
    }
}

/// The engine, as one attempt at one job sees it.
#[async_trait]
pub trait Host: Send + Sync {
    /// Sets aside money for one request: `most` if the ceiling allows, and never under `least`. Returns once that, and
    /// all that was recorded before it, is durable. Fails with [`Halt::Stopped`] if the request must not be sent.
    async fn reserve(&self, least: Cost, most: Cost) -> Result<Cost, Halt>;

    /// Ends the open reservation. Every successful `reserve` is followed by one of these, whatever became of the request.
    fn settle(&self, bill: Bill);

    /// Adds a turn to the transcript, with what it touched.
    fn record(&self, turn: Turn, footprint: Footprint);

    /// Returns once all that was recorded is durable. Call it before running a tool that can change anything.
    async fn durable(&self) -> Result<(), Halt>;

    /// Says what the agent is doing now. A reservation already means that it is thinking.
    fn progress(&self, activity: Activity);

    /// Tells the user something that belongs in the report, such as a substituted model.
    fn notice(&self, text: String);

    /// Says where a worktree's work is now kept. Only the back end that provides worktrees has cause to.
    fn saved(&self, _branch: Branch) {}

    /// Resolves when the agent should begin nothing new. A request or tool under way may finish; a wait should end.
    async fn paused(&self);

    /// Resolves when the agent should drop even what is under way. It implies `paused`.
    async fn cancelled(&self);

    /// Resolves the next time that the user asks for waiting calls to try again now.
    async fn hurried(&self);

    /// Puts the call's [`Posting`] on record, or that it has none left. `lost` is what requests lost in flight there can
    /// have cost. It is stored together with the bills and turns that come just before it, with no `await` between.
    fn post(&self, posting: Option<Posting>, lost: Cost);

    /// Adds to the posting's allowance as `reserve` would, and more than `most` if the call's share of the ceiling is more.
    async fn allow(&self, least: Cost, most: Cost) -> Result<Cost, Halt>;
}

/// What a running agent is doing.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "doing", rename_all = "snake_case", rename_all_fields = "camelCase")]
pub enum Activity {
    Thinking,
    /// A long reply is still arriving. It is said again every few seconds, so that its absence means silence.
    Streaming,
    /// A request is held back, by a model's rate limit or by the cost ceiling.
    Throttled {
        reason: String,
    },
    /// Waiting for room on this machine. Its `timeoutMs` stands still until it does something else.
    Queued,
    /// The same, where no worker can take it up. The reason includes the remedy.
    Unserved {
        reason: String,
    },
    Tool {
        headline: String,
    },
    Compacting,
    /// A request failed, and goes again after a short wait.
    Retrying {
        reason: String,
        wait_ms: u64,
    },
    /// A quota is spent until a known time. The run's timers stand still until this agent does something else.
    AwaitingQuota {
        reason: String,
        wait_ms: u64,
    },
    /// Getting a model ready: a download, in bytes, or a conversion, in steps. Send it a few times a second at most.
    Preparing {
        what: String,
        done: u64,
        total: u64,
        bytes: bool,
    },
}
