//! What every provider of models offers: one request, sent once.

use std::time::Duration;

use async_trait::async_trait;
use fanfold_core::{Cost, Effort, Host, Preamble, Reply, Turn, Usage};

use crate::briefs::Lead;

/// The tool through which a model gives an answer that must fit a schema.
pub const STRUCTURED_OUTPUT: &str = "StructuredOutput";

/// A conversation to be answered.
#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub preamble: &'a Preamble,
    /// In order. [`Turn::Preamble`]s among them are skipped, and tasks, notes and summaries are all the user's words.
    /// A reply's tool calls are followed at once by their results.
    pub turns: &'a [Turn],
}

impl<'a> Request<'a> {
    pub(crate) fn task(&self) -> Option<&'a str> {
        self.turns.iter().find_map(|turn| if let Turn::Task(task) = turn { Some(task.as_str()) } else { None })
    }

    /// Whether a later request is likely to read what this one would pay to write to the cache. With no tools to call
    /// there is hardly ever a next turn.
    pub(crate) fn goes_on(&self) -> bool {
        self.preamble.tools.iter().any(|tool| tool.name != STRUCTURED_OUTPUT)
    }

    /// The place in `turns` from which replies were made under the present preamble.
    pub(crate) fn preamble_changed_at(&self) -> usize {
        self.turns.iter().rposition(|turn| matches!(turn, Turn::Preamble(_))).unwrap_or(0)
    }
}

/// One sending of a [`Request`].
#[derive(Clone, Copy)]
pub struct Sending<'a> {
    pub request: Request<'a>,
    /// `provider/model`, as replies record it.
    pub name: &'a str,
    /// The provider's own name for the model.
    pub model: &'a str,
    pub max_tokens: u32,
    pub manner: Manner,
    /// How long the provider may stay silent.
    pub stall: Duration,
}

impl<'a> Sending<'a> {
    /// The opening of the task that other agents' tasks have too.
    pub(crate) fn brief(&self) -> Option<&'a str> {
        self.request.task()?.get(..self.manner.brief_bytes?)
    }
}

/// How a model is to be asked.
#[derive(Clone, Copy, Debug, Default)]
pub struct Manner {
    /// One that the model takes.
    pub effort: Option<Effort>,
    /// The model decides for itself how much to think.
    pub thinks: bool,
    /// The model takes OpenAI's cache breakpoints.
    pub cache_marks: bool,
    /// The model is free and its limits are unknown, so the length of a reply is best left to the server.
    pub open_ended: bool,
    /// The request has no tools of its own, and is to use the provider's web search once.
    pub searches: bool,
    /// The task opens with this many bytes that other agents' tasks have too.
    pub brief_bytes: Option<usize>,
}

/// What a request has used so far. It outlives a cancelled request, so that one is counted too.
#[derive(Debug, Default)]
pub struct Meter {
    pub usage: Usage,
    /// What the provider says that it charged.
    pub charged: Option<Cost>,
    /// The provider may be working on the request, and its end has not been seen.
    pub in_flight: bool,
    /// The server is one that cuts a long prompt without saying so, and `usage` counts only what was left.
    pub may_be_truncated: bool,
    /// Web searches, which have a fee each.
    pub searches: u32,
    /// Other requests are waiting for this one's reply to begin.
    pub lead: Option<Lead>,
}

#[async_trait]
pub trait Provider: Send + Sync {
    /// Sends the request once. Dropping the future cancels it. `host` is only for reporting progress.
    async fn send(&self, sending: Sending<'_>, meter: &mut Meter, host: &dyn Host) -> Result<Reply, Fault>;
}

/// Why a request got no reply.
#[derive(Clone, Debug, PartialEq)]
pub enum Fault {
    /// The request is at fault, and would be rejected again.
    Rejected(String),
    /// The conversation does not fit the model's context.
    ContextFull(String),
    /// Nothing will work until the operator acts. The message gives the cause and the remedy.
    Unavailable(String),
    /// The provider has no such model for this key.
    NoSuchModel(String),
    /// A quota or a credit balance is used up.
    Quota { message: String, resets_in: Option<Duration> },
    /// The provider is taking no more for now.
    Throttled { message: String, retry_after: Option<Duration> },
    /// A server's error, a lost connection or a cut stream.
    Broken { message: String, retry_after: Option<Duration> },
    /// What is at the address has never answered as a model's API does. The message gives the cause and the remedy.
    Unreachable(String),
    /// The provider was silent for too long.
    Stalled(String),
}

impl Fault {
    pub(crate) fn broken(message: impl Into<String>) -> Self {
        Self::Broken { message: message.into(), retry_after: None }
    }

    pub(crate) fn message_mut(&mut self) -> &mut String {
        let (Self::Rejected(message)
        | Self::ContextFull(message)
        | Self::Unavailable(message)
        | Self::NoSuchModel(message)
        | Self::Quota { message, .. }
        | Self::Throttled { message, .. }
        | Self::Broken { message, .. }
        | Self::Unreachable(message)
        | Self::Stalled(message)) = self;
        message
    }
}
