//! What the scripted server does with a request, whatever its wire format.

use std::{sync::Arc, time::Duration};

use fanfold_core::{Schema, StopReason, Usage};
use serde_json::Value;
use tokio::sync::Semaphore;

use crate::Request;

const STRUCTURED_OUTPUT: &str = "StructuredOutput";

/// A reply or an error, and how it is delivered. Start from a constructor, and chain the rest.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Response {
    pub(crate) opening: Opening,
    pub(crate) search: Option<Search>,
    pub(crate) parts: Vec<Part>,
    pub(crate) stop: Option<StopReason>,
    pub(crate) close: Close,
    pub(crate) usage: Option<Usage>,
    pub(crate) output_tokens: Option<u64>,
    pub(crate) headers: Vec<(String, String)>,
    pub(crate) delay: Duration,
    pub(crate) gap: Duration,
    pub(crate) gate: Option<Gate>,
    pub(crate) midway_gate: Option<Gate>,
}

#[derive(Clone, Debug, Default)]
pub(crate) enum Opening {
    #[default]
    Stream,
    Error(ApiError),
    Raw {
        status: u16,
        body: String,
    },
    Silence,
    Disconnect,
}

#[derive(Clone, Debug)]
pub(crate) enum Part {
    Text(String),
    Thinking(String),
    Tool { name: String, arguments: String },
}

/// A use of the vendor's own web search, ahead of the content.
#[derive(Clone, Debug)]
pub(crate) enum Search {
    /// The title and URL of each page.
    Found(Vec<(String, String)>),
    Failed,
}

/// What follows a stream's content.
#[derive(Clone, Debug, Default)]
pub(crate) enum Close {
    #[default]
    Proper,
    Error(ApiError),
    Cut,
    Severed,
    Stalled,
    KeepAlives(Duration),
}

/// An error of the API. Each wire format gives it the vendor's own status, body and headers.
///
/// The statuses below are Anthropic's. OpenAI answers every kind of spent money with 429 `insufficient_quota` and an
/// overload with 503, and its Responses API reports a long prompt inside a stream that began with 200.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ApiError {
    /// 400, with this message.
    BadRequest(String),
    /// 400: the prompt does not fit the context.
    PromptTooLong { tokens: u64, maximum: u64 },
    /// 400: the account's prepaid credit is spent.
    OutOfCredit,
    /// 400: a limit that the user set is reached, until a time written as `2031-01-01 at 00:00 UTC`.
    UsageLimit { until: String },
    /// 401.
    Unauthorized,
    /// 402.
    PaymentRequired,
    /// 403.
    Forbidden,
    /// 404: no such model.
    UnknownModel,
    /// 413.
    TooLarge,
    /// 429, with `Retry-After` if seconds are given.
    RateLimited { retry_after: Option<u64> },
    /// 429 with no `Retry-After`: the month's quota is spent, until a time written as `2031-01-01 at 00:00 UTC`.
    QuotaSpent { until: String },
    /// 500.
    Internal,
    /// 529.
    Overloaded,
}

/// Replies.
impl Response {
    /// A reply with no content.
    pub fn empty() -> Self {
        Self::default()
    }

    pub fn text(text: impl Into<String>) -> Self {
        Self::empty().and_text(text)
    }

    /// Signed or encrypted thinking, which the server accepts back only unchanged and for the same model. Chat sends it
    /// as plain `reasoning_content`, and not at all for a `gpt-` model.
    pub fn thinking(text: impl Into<String>) -> Self {
        Self::empty().and(Part::Thinking(text.into()))
    }

    pub fn tool(name: &str, input: Value) -> Self {
        Self::empty().and_tool(name, input)
    }

    /// A call of `StructuredOutput`.
    pub fn structured(value: Value) -> Self {
        Self::tool(STRUCTURED_OUTPUT, value)
    }

    /// What a dry run would answer: `ok`, or the filled schema if one is asked for.
    pub fn dry(request: &Request) -> Self {
        match (request.tool(STRUCTURED_OUTPUT), request.answer_schema()) {
            (Some(tool), _) => Self::structured(Schema::fill(&tool.input_schema)),
            (None, Some(schema)) => Self::text(Schema::fill(schema).to_string()),
            (None, None) => Self::text("ok"),
        }
    }

    /// The vendor's web search finds these titles and URLs, for a fee. Chat completions have no such search.
    pub fn search(pages: &[(&str, &str)]) -> Self {
        let pages = pages.iter().map(|&(title, url)| (title.into(), url.into())).collect();
        Self { search: Some(Search::Found(pages)), ..Self::default() }
    }

    /// The vendor's web search is unavailable, which is free and no error of the API.
    pub fn failed_search() -> Self {
        Self { search: Some(Search::Failed), ..Self::default() }
    }

    /// The model declines.
    pub fn refusal() -> Self {
        Self::empty().stopped_by(StopReason::Refusal)
    }

    pub fn and_text(self, text: impl Into<String>) -> Self {
        self.and(Part::Text(text.into()))
    }

    pub fn and_tool(self, name: &str, input: Value) -> Self {
        self.and_raw_tool(name, input.to_string())
    }

    /// A tool call whose arguments are sent as they are, and need not be JSON. A free-form tool takes its input so.
    pub fn and_raw_tool(self, name: &str, arguments: impl Into<String>) -> Self {
        self.and(Part::Tool { name: name.to_owned(), arguments: arguments.into() })
    }

    /// Ends at the output limit. If the last part is a tool call, only half of its arguments are sent.
    pub fn at_output_limit(mut self) -> Self {
        if let Some(Part::Tool { arguments, .. }) = self.parts.last_mut() {
            arguments.truncate(arguments.floor_char_boundary(arguments.len() / 2));
        }
        self.stopped_by(StopReason::OutputLimit)
    }

    pub fn stopped_by(self, reason: StopReason) -> Self {
        Self { stop: Some(reason), ..self }
    }

    /// Reports and bills this usage, and not what the server counted. Output is still capped at `max_tokens`.
    pub fn usage(self, usage: Usage) -> Self {
        Self { usage: Some(usage), ..self.output_tokens(usage.output_tokens) }
    }

    /// Reports and bills this much output, or `max_tokens` if that is less.
    pub fn output_tokens(self, tokens: u64) -> Self {
        Self { output_tokens: Some(tokens), ..self }
    }

    fn and(mut self, part: Part) -> Self {
        self.parts.push(part);
        self
    }
}

/// Faults.
impl Response {
    pub fn error(error: ApiError) -> Self {
        Self { opening: Opening::Error(error), ..Self::default() }
    }

    /// What a proxy might send: any status, with any body.
    pub fn raw(status: u16, body: impl Into<String>) -> Self {
        Self { opening: Opening::Raw { status, body: body.into() }, ..Self::default() }
    }

    /// Sends nothing, not even headers, until the client hangs up.
    pub fn silence() -> Self {
        Self { opening: Opening::Silence, ..Self::default() }
    }

    /// Closes the connection without a byte.
    pub fn disconnect() -> Self {
        Self { opening: Opening::Disconnect, ..Self::default() }
    }

    /// Begins a stream, and then sends only keep-alives until the client hangs up.
    pub fn keep_alives(every: Duration) -> Self {
        Self { close: Close::KeepAlives(every), ..Self::default() }
    }

    /// Follows the content with an error event.
    pub fn then_error(self, error: ApiError) -> Self {
        Self { close: Close::Error(error), ..self }
    }

    /// Ends the HTTP body in good order, but before the stream's closing event.
    pub fn then_cut(self) -> Self {
        Self { close: Close::Cut, ..self }
    }

    /// Drops the connection after the content.
    pub fn then_disconnect(self) -> Self {
        Self { close: Close::Severed, ..self }
    }

    /// Goes silent after the content, until the client hangs up.
    pub fn then_silence(self) -> Self {
        Self { close: Close::Stalled, ..self }
    }
}

/// Delivery.
impl Response {
    pub fn header(mut self, name: &str, value: &str) -> Self {
        self.headers.push((name.to_owned(), value.to_owned()));
        self
    }

    /// Waits this long before the first byte.
    pub fn after(self, delay: Duration) -> Self {
        Self { delay, ..self }
    }

    /// Waits this long before each of the stream's events but the first.
    pub fn trickled(self, gap: Duration) -> Self {
        Self { gap, ..self }
    }

    /// Sends nothing until the gate lets it through.
    pub fn held(self, gate: &Gate) -> Self {
        Self { gate: Some(gate.clone()), ..self }
    }

    /// Begins the stream, and sends its content once the gate lets it through.
    pub fn held_midway(self, gate: &Gate) -> Self {
        Self { midway_gate: Some(gate.clone()), ..self }
    }
}

/// For the wire formats.
impl Response {
    pub(crate) fn stop_reason(&self) -> StopReason {
        let calls_tools = self.parts.iter().any(|part| matches!(part, Part::Tool { .. }));
        self.stop.unwrap_or(if calls_tools { StopReason::ToolUse } else { StopReason::Done })
    }

    pub(crate) fn closing_error(&self) -> Option<&ApiError> {
        match &self.close {
            Close::Error(error) => Some(error),
            _ => None,
        }
    }
}

impl From<ApiError> for Response {
    fn from(error: ApiError) -> Self {
        Self::error(error)
    }
}

/// Holds responses until the test releases them. Clones are the same gate.
#[derive(Clone, Debug)]
pub struct Gate(Arc<Semaphore>);

impl Gate {
    pub fn new() -> Self {
        Self(Arc::new(Semaphore::new(0)))
    }

    /// Lets this many responses through, in the order that they came or will come.
    pub fn release(&self, count: usize) {
        self.0.add_permits(count);
    }

    /// Lets every response through from now on.
    pub fn open(&self) {
        self.0.close();
    }

    pub(crate) async fn pass(&self) {
        if let Ok(permit) = self.0.acquire().await {
            permit.forget();
        }
    }
}

impl Default for Gate {
    fn default() -> Self {
        Self::new()
    }
}
