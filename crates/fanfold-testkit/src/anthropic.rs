//! The Anthropic Messages API, with the fields and shapes of the vendor's TypeScript SDK, version 1.25.

mod check;
mod errors;
mod read;
mod stream;

use hyper::{HeaderMap, http::request::Parts};
use serde_json::{Value, json};

use crate::{
    ApiError, Request, Response,
    billing::{Charge, Prompt},
    wire::{Events, Wire, bearer, event, list, text},
};

pub(crate) struct Messages;

impl Wire for Messages {
    fn route(&self) -> &'static str {
        "/v1/messages"
    }

    fn max_body_bytes(&self) -> usize {
        32_000_000
    }

    fn key<'a>(&self, headers: &'a HeaderMap) -> Option<&'a str> {
        headers.get("x-api-key").and_then(|key| key.to_str().ok()).or_else(|| bearer(headers))
    }

    fn read(&self, head: &Parts, body: Value) -> Result<(Request, Prompt), String> {
        read::read(head, body)
    }

    fn error(&self, error: &ApiError, model: &str) -> hyper::Response<String> {
        errors::error(error, model)
    }

    fn request_id_header(&self) -> &'static str {
        "request-id"
    }

    fn events(&self, response: &Response, request: &Request, charge: &Charge) -> Events {
        stream::events(response, &request.model, charge)
    }

    fn keep_alive(&self) -> String {
        event(&json!({ "type": "ping" }))
    }
}

/// The runs of messages with one role, which the API takes as one turn, each with the index of its first message.
fn turns(messages: &[Value]) -> impl Iterator<Item = (usize, &str, Vec<&Value>)> {
    messages.chunk_by(|one, next| one["role"] == next["role"]).scan(0, |index, run| {
        let first = std::mem::replace(index, *index + run.len());
        Some((first, text(&run[0]["role"]), run.iter().flat_map(|message| list(&message["content"])).collect()))
    })
}
