//! What a wire format must do for the server, and the pieces that all of them are built from.

use std::sync::atomic::{AtomicU64, Ordering};

use fanfold_core::Digest;
use hyper::{HeaderMap, http::request::Parts};
use serde_json::Value;

use crate::{
    ApiError, Request, Response,
    anthropic::Messages,
    billing::{Charge, Prompt},
    openai::{Chat, Responses},
};

pub(crate) trait Wire: Sync {
    /// The path of its one route.
    fn route(&self) -> &'static str;

    fn max_body_bytes(&self) -> usize;

    fn key<'a>(&self, headers: &'a HeaderMap) -> Option<&'a str> {
        bearer(headers)
    }

    /// What a script and the cache see of a request. Fails with the message of a refusal.
    fn read(&self, head: &Parts, body: Value) -> Result<(Request, Prompt), String>;

    fn error(&self, error: &ApiError, model: &str) -> hyper::Response<String>;

    /// The name of the header that identifies a request.
    fn request_id_header(&self) -> &'static str;

    fn events(&self, response: &Response, request: &Request, charge: &Charge) -> Events;

    fn keep_alive(&self) -> String;
}

/// A reply as server-sent events.
pub(crate) struct Events {
    pub start: String,
    pub content: Vec<String>,
    /// The stop reason and the final usage, where they come before the closing event.
    pub outcome: Option<String>,
    /// The closing event, or the error if the response ends in one.
    pub end: String,
}

/// The format that a path is meant for, even if it is not quite that format's route.
pub(crate) fn for_path(path: &str) -> &'static dyn Wire {
    match path {
        _ if path.contains("/responses") => &Responses,
        _ if path.contains("/chat/") => &Chat,
        _ => &Messages,
    }
}

pub(crate) fn bearer(headers: &HeaderMap) -> Option<&str> {
    headers.get("authorization")?.to_str().ok()?.strip_prefix("Bearer ")
}

/// Binds thinking to its text and its model. It holds no state, so a run can resume against another server.
pub(crate) fn signature(model: &str, thinking: &str) -> String {
    Digest::of(format!("{model}\n{thinking}")).to_string()
}

/// Unique among all the servers of a process, since a conversation may move between them.
pub(crate) fn fresh_id(prefix: &str) -> String {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    format!("{prefix}_{:024}", NEXT.fetch_add(1, Ordering::Relaxed))
}

/// An event that is named after its `type`.
pub(crate) fn event(data: &Value) -> String {
    format!("event: {}\ndata: {data}\n\n", text(&data["type"]))
}

/// Text is streamed in two pieces, so that a client that does not join them fails.
pub(crate) fn halves(text: &str) -> impl Iterator<Item = &str> {
    <[&str; 2]>::from(text.split_at(text.floor_char_boundary(text.len() / 2)))
        .into_iter()
        .filter(|half| !half.is_empty())
}

pub(crate) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub(crate) fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}
