//! The Anthropic Messages API, with the fields and shapes of the vendor's TypeScript SDK, version 1.25.

mod check;
mod errors;
mod read;
mod stream;

use std::sync::atomic::{AtomicU64, Ordering};

use fanfold_core::Digest;
use hyper::HeaderMap;
use serde_json::Value;

pub(crate) use errors::{error, error_event};
pub(crate) use read::read;
pub(crate) use stream::{events, keep_alive, stream_head};

pub(crate) const MAX_BODY_BYTES: usize = 32_000_000;

pub(crate) fn key(headers: &HeaderMap) -> Option<&str> {
    let header = |name| headers.get(name)?.to_str().ok();
    header("x-api-key").or_else(|| header("authorization")?.strip_prefix("Bearer "))
}

/// Binds thinking to its text and its model. It holds no state, so a run can resume against another server.
fn signature(model: &str, thinking: &str) -> String {
    Digest::of(format!("{model}\n{thinking}")).to_string()
}

/// Unique among all the servers of a process, since a conversation may move between them.
fn fresh_id(prefix: &str) -> String {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    format!("{prefix}_{:024}", NEXT.fetch_add(1, Ordering::Relaxed))
}

fn event(data: &Value) -> String {
    format!("event: {}\ndata: {data}\n\n", text(&data["type"]))
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// The runs of messages with one role, which the API takes as one turn, each with the index of its first message.
fn turns(messages: &[Value]) -> impl Iterator<Item = (usize, &str, Vec<&Value>)> {
    messages.chunk_by(|one, next| one["role"] == next["role"]).scan(0, |index, run| {
        let first = std::mem::replace(index, *index + run.len());
        Some((first, text(&run[0]["role"]), run.iter().flat_map(|message| list(&message["content"])).collect()))
    })
}
