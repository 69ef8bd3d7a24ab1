//! The one transport for models behind HTTP: a POST that is answered with server-sent events.

pub mod endpoint;
mod events;

use std::{
    borrow::Cow,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    time::Duration,
};

use async_trait::async_trait;
use fanfold_core::{Host, Reply, excerpt};
use jiff::{SignedDuration, Timestamp};
use reqwest::{
    Response, StatusCode,
    header::{CONTENT_TYPE, HeaderMap},
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::time::timeout;

use self::endpoint::root_cause;
pub use self::{
    endpoint::{Address, Credential, Endpoint, Setting, is_loopback},
    events::whole,
};
use crate::{Fault, Meter, Provider, Pulse, Sending};

/// Enough for any API's error, and keeps a wrong address from filling memory.
const ERROR_BODY_BYTES: usize = 64 << 10;
/// Keeps a server's words from flooding the journal and the terminal.
const MESSAGE_CHARACTERS: usize = 600;
/// Of a body in no known form. Leaves room in a message for the remedy.
const QUOTED_CHARACTERS: usize = 300;
/// APIs refuse text that is blank.
const BLANK: &str = "(empty)";

/// A provider's format for requests, replies and errors.
pub trait Wire: Send + Sync {
    type Decoder: Decoder + Send;

    fn encode(&self, sending: &Sending<'_>) -> Vec<u8>;

    fn decoder(&self, sending: &Sending<'_>) -> Self::Decoder;

    /// Reads an error's body. `None` if it is not in this API's form.
    fn fault(&self, status: StatusCode, retry_after: Option<Duration>, body: &[u8]) -> Option<Fault>;
}

/// Builds one reply from the events of a stream.
pub trait Decoder {
    fn event(&mut self, data: &str, meter: &mut Meter) -> Result<Step, Fault>;

    /// The reply, if a stream that ended cleanly but with no closing event held all of it.
    fn ended(&mut self, _: &mut Meter) -> Option<Result<Reply, Fault>> {
        None
    }

    /// The reply, if `body` is one that was not streamed.
    fn unstreamed(&mut self, _body: &str, _: &mut Meter) -> Option<Result<Reply, Fault>> {
        None
    }
}

pub enum Step {
    /// The event shows only that the connection is open.
    KeepAlive,
    Progress,
    Done(Reply),
}

pub struct Remote<W> {
    wire: W,
    endpoint: Endpoint,
    /// The address has answered as this API does, so a failure to reach it is an outage and not a mistake.
    proven: AtomicBool,
}

#[async_trait]
impl<W: Wire> Provider for Remote<W> {
    async fn send(&self, sending: Sending<'_>, meter: &mut Meter, host: &dyn Host) -> Result<Reply, Fault> {
        self.exchange(&sending, meter, host).await.map_err(|mut fault| {
            let message = fault.message_mut();
            *message = excerpt(&self.endpoint.redact(message), MESSAGE_CHARACTERS);
            fault
        })
    }
}

impl<W: Wire> Remote<W> {
    pub fn new(wire: W, endpoint: Endpoint) -> Self {
        Self { wire, endpoint, proven: AtomicBool::new(false) }
    }

    pub fn endpoint(&self) -> &Endpoint {
        &self.endpoint
    }

    async fn exchange(&self, sending: &Sending<'_>, meter: &mut Meter, host: &dyn Host) -> Result<Reply, Fault> {
        let request = self.endpoint.post().map_err(Fault::Unavailable)?.body(self.wire.encode(sending));
        meter.in_flight = true;
        let response = match timeout(sending.stall, request.send()).await {
            Err(_) => return Err(events::silence(sending.stall)),
            Ok(Ok(response)) => response,
            Ok(Err(error)) => {
                meter.in_flight = !error.is_connect() && !error.is_builder();
                let what = if meter.in_flight { "the connection was lost" } else { "cannot connect" };
                return Err(self.no_answer(format!("{what}: {}", root_cause(&error.without_url())), None));
            }
        };
        let content_type = header(response.headers(), CONTENT_TYPE.as_str()).unwrap_or_default();
        if response.status().is_success() && content_type.starts_with("text/event-stream") {
            self.proven.store(true, Relaxed);
            let pulse = Pulse::new(host, sending.stall);
            return events::read(response, self.wire.decoder(sending), sending.stall, meter, pulse).await;
        }
        // A gateway that ignores `stream` has bought a reply all the same.
        meter.in_flight = response.status().is_success() && content_type.starts_with("application/json");
        let (status, headers) = (response.status(), response.headers().clone());
        if !meter.in_flight {
            return Err(self.refusal(status, &headers, &error_body(response, sending.stall).await));
        }
        let body = whole(response, sending.stall).await?;
        let reply = self.wire.decoder(sending).unstreamed(&String::from_utf8_lossy(&body), meter);
        self.proven.fetch_or(reply.is_some(), Relaxed);
        reply.unwrap_or_else(|| Err(self.refusal(status, &headers, &body)))
    }

    fn refusal(&self, status: StatusCode, headers: &HeaderMap, body: &[u8]) -> Fault {
        let retry_after = retry_after(headers);
        let is_page = header(headers, CONTENT_TYPE.as_str()).is_some_and(|kind| kind.starts_with("text/html"));
        let explanation = explanation(body);
        let words = explanation.as_deref().map_or_else(|| String::from_utf8_lossy(body), Cow::from);
        let words = excerpt(&self.endpoint.redact(&words), QUOTED_CHARACTERS);
        let quote = if is_page || words.is_empty() { String::new() } else { format!(": {words}") };

        let fault = self.wire.fault(status, retry_after, body).or_else(|| {
            let message = format!("HTTP {status}{quote}");
            match status.as_u16() {
                // The server understood the request, and says in its own form what is wrong with it.
                400 | 422 if explanation.is_some() => {
                    self.wire.fault(status, retry_after, &to_json(&json!({ "error": { "message": words } })))
                }
                401 => Some(Fault::Unavailable(message)),
                413 => Some(Fault::ContextFull(message)),
                429 | 529 => Some(Fault::Throttled { message, retry_after }),
                _ => None,
            }
        });
        let Some(fault) = fault else {
            let what = if status.is_redirection() {
                "a redirect, which is not followed".to_owned()
            } else if is_page {
                "an HTML page".to_owned()
            } else {
                format!("something other than a model's stream{quote}")
            };
            let message = format!("the server answered HTTP {status} with {what}");
            return match status.as_u16() {
                400 | 403 | 422 if self.proven.load(Relaxed) => Fault::Rejected(message),
                _ => self.no_answer(message, retry_after),
            };
        };
        self.proven.store(true, Relaxed);
        match fault {
            Fault::Unavailable(message) if status == StatusCode::NOT_FOUND => {
                Fault::Unavailable(format!("{message}; {}", self.endpoint.address_remedy()))
            }
            Fault::Unavailable(message) => Fault::Unavailable(format!("{} ({message})", self.endpoint.key_remedy())),
            fault => fault,
        }
    }

    fn no_answer(&self, message: String, retry_after: Option<Duration>) -> Fault {
        if self.proven.load(Relaxed) {
            Fault::Broken { message, retry_after }
        } else {
            Fault::Unreachable(format!("{message}; {}", self.endpoint.address_remedy()))
        }
    }
}

/// As much as comes in time, since the status says enough without it.
async fn error_body(mut response: Response, patience: Duration) -> Vec<u8> {
    let mut body = Vec::new();
    let _ = timeout(patience, async {
        while body.len() < ERROR_BODY_BYTES
            && let Ok(Some(chunk)) = response.chunk().await
        {
            body.extend_from_slice(&chunk);
        }
    })
    .await;
    body
}

/// What an error says in the forms that web frameworks give it.
fn explanation(body: &[u8]) -> Option<String> {
    let body: Value = serde_json::from_slice(body).ok()?;
    let said = ["detail", "message", "msg", "errors"].into_iter().find_map(|field| body.get(field))?;
    Some(said.as_str().map_or_else(|| said.to_string(), String::from))
}

pub fn to_json(body: &impl Serialize) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(8 << 10);
    serde_json::to_writer(&mut bytes, body).expect("strings and JSON values always serialise");
    bytes
}

pub fn parse_event<'a, T: Deserialize<'a>>(data: &'a str) -> Result<T, Fault> {
    serde_json::from_str(data).map_err(|error| Fault::broken(format!("the stream held a malformed event: {error}")))
}

pub fn is_blank(text: &str) -> bool {
    text.trim_start().is_empty()
}

pub fn not_blank(text: &str) -> &str {
    if is_blank(text) { BLANK } else { text }
}

fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    headers.get(name)?.to_str().ok()
}

/// `Retry-After` is seconds or a date. Model APIs add a finer one in milliseconds.
fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let number = |name, unit: f64| Duration::try_from_secs_f64(header(headers, name)?.parse::<f64>().ok()? * unit).ok();
    let date = || time_until(jiff::fmt::rfc2822::parse(header(headers, "retry-after")?).ok()?.timestamp());
    number("retry-after-ms", 1e-3).or_else(|| number("retry-after", 1.0)).or_else(date).or_else(|| reset(headers))
}

/// When the limits that are used up reset. OpenAI gives spans of time, and OpenRouter milliseconds since 1970.
fn reset(headers: &HeaderMap) -> Option<Duration> {
    let reset_of = |limit| {
        header(headers, &format!("x-ratelimit-remaining{limit}")).filter(|remaining| *remaining == "0")?;
        let reset = header(headers, &format!("x-ratelimit-reset{limit}"))?;
        parse_span(reset).or_else(|| time_until(Timestamp::from_millisecond(reset.parse().ok()?).ok()?))
    };
    ["-requests", "-tokens", ""].into_iter().filter_map(reset_of).max()
}

/// As in `20ms`, `1.5s` and `6m0s`.
pub fn parse_span(text: &str) -> Option<Duration> {
    text.parse::<SignedDuration>().ok()?.try_into().ok()
}

/// `None` if it has passed.
pub fn time_until(moment: Timestamp) -> Option<Duration> {
    moment.duration_since(Timestamp::now()).try_into().ok()
}
