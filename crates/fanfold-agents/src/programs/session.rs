//! What each program's protocol comes down to.

use std::{io, time::Duration};

use async_trait::async_trait;
use fanfold_core::{Block, Preamble, StopReason, ToolCall, ToolResult, Turn, Usage};
use fanfold_models::{Program, Route};
use fanfold_tools::{Access, Output};
use serde_json::Value;

use super::Programs;

/// What a session is opened with.
#[derive(Clone, Copy)]
pub struct Brief<'a> {
    pub programs: &'a Programs,
    pub route: &'a Route,
    pub program: &'a Program,
    pub preamble: &'a Preamble,
    pub turns: &'a [Turn],
    pub access: Access,
    /// It is to have its provider's web search, as its only tool.
    pub searches: bool,
}

impl Brief<'_> {
    pub fn provider(&self) -> &str {
        self.route.name.split('/').next().unwrap_or_default()
    }

    /// For a program that ended, or answered wrongly, before it was ready.
    pub fn would_not_start(&self, words: &str, complaints: &str) -> Trouble {
        let path = self.program.command[0].display();
        let details = if complaints.is_empty() { words.to_owned() } else { format!("{words}: {complaints}") };
        Trouble::Unavailable(format!(
            "{path} would not start; check that it runs, and update it if it is old ({details})"
        ))
    }

    /// The effort as programs spell it.
    pub fn effort(&self) -> Option<String> {
        Some(serde_json::to_value(self.route.effort?).ok()?.as_str()?.to_owned())
    }
}

/// A program that has been started, and has sent its model nothing yet.
pub struct Opened {
    pub session: Box<dyn Session>,
    /// What it must be told to go on from the transcript.
    pub opening: String,
}

#[async_trait]
pub trait Session: Send + Sync {
    /// By which a later process can continue the conversation.
    fn id(&self) -> Option<&str>;

    /// Begins a turn, which lasts until [`Event::Ended`].
    fn say(&mut self, text: String);

    /// Answers an [`Event::Waiting`]. `note`, if not empty, is for the model too: false if it could not go along.
    fn answer(&mut self, ticket: Value, result: ToolResult, note: &str) -> bool;

    /// Ends the turn early. Only a program that cannot always be passed a note needs to be able to.
    fn interrupt(&mut self) {}

    /// Loses nothing if it is dropped before it is ready.
    async fn next(&mut self, meter: &mut Meter) -> Result<Event, Trouble>;

    /// Ends the process, and gives its last complaints.
    async fn end(self: Box<Self>) -> String;
}

pub enum Event {
    /// Only a sign of life.
    Alive,
    /// It may be silent for longer than usual, until this is over.
    Busy(fanfold_core::Activity),
    /// It sends its request again by itself.
    Retrying {
        reason: String,
        wait: Duration,
    },
    /// It is sending another request, with nothing to show for the last.
    Again,
    Replied {
        blocks: Vec<Block>,
        stop: StopReason,
    },
    /// It wants the result of a lent tool.
    Waiting {
        call: ToolCall,
        ticket: Value,
    },
    /// It ran a tool of its own, after saying what is in `blocks`.
    Did {
        blocks: Vec<Block>,
        call: ToolCall,
        output: Output,
    },
    Ended,
}

/// Why a process is of no more use. Each holds the program's own words.
#[derive(Debug)]
pub enum Trouble {
    /// It needs the operator: a login, or an installation that works.
    Unavailable(String),
    /// The reset is in seconds since the epoch.
    Quota(String, Option<u64>),
    /// The provider is busy, failing or out of reach.
    Outage(String),
    Crashed(String),
    Stalled,
    Rejected(String),
    ContextFull(String),
    NoSuchModel(String),
}

impl Trouble {
    pub fn exited() -> Self {
        Self::Crashed("it exited".into())
    }

    pub fn unstarted(error: io::Error) -> Self {
        Self::Unavailable(format!("it could not be started: {error}"))
    }

    pub fn words_mut(&mut self) -> Option<&mut String> {
        match self {
            Self::Unavailable(words)
            | Self::Quota(words, _)
            | Self::Outage(words)
            | Self::Crashed(words)
            | Self::Rejected(words)
            | Self::ContextFull(words)
            | Self::NoSuchModel(words) => Some(words),
            Self::Stalled => None,
        }
    }

    /// By the HTTP status that the program met, if it met one.
    pub fn of_status(status: Option<u64>, message: String, how_to_log_in: &str) -> Self {
        match status {
            Some(401 | 403) => Self::Unavailable(format!("{message}; {how_to_log_in}")),
            Some(402) => Self::Quota(message, None),
            Some(404) => Self::NoSuchModel(message),
            Some(408 | 409 | 429 | 500..) | None => Self::Outage(message),
            Some(_) => Self::Rejected(message),
        }
    }
}

/// What has been used since the last bill.
#[derive(Default)]
pub struct Meter {
    pub usage: Usage,
    /// The model that answered, if the program says.
    pub served: String,
    /// A subscription pays.
    pub notional: bool,
    /// The program did not count the tokens.
    pub estimated: bool,
}

impl Meter {
    /// Adds as much as a running `total` has grown past what was `counted` of it.
    pub fn catch_up(&mut self, counted: &mut Usage, total: Usage) {
        let growth = Usage {
            input_tokens: total.input_tokens.saturating_sub(counted.input_tokens),
            cache_read_tokens: total.cache_read_tokens.saturating_sub(counted.cache_read_tokens),
            cache_write_tokens: total.cache_write_tokens.saturating_sub(counted.cache_write_tokens),
            output_tokens: total.output_tokens.saturating_sub(counted.output_tokens),
        };
        *counted += growth;
        self.usage += growth;
    }
}
