//! OpenAI's Responses API and chat completions, with the fields and shapes of the vendor's TypeScript SDK, version 6.49.

mod chat;
mod errors;
mod responses;
mod schemas;
mod transcript;

pub(crate) use chat::Chat;
pub(crate) use responses::Responses;
use serde_json::{Value, json};

use crate::{
    Response,
    billing::{Charge, tokens},
    response::Part,
    rules::{Checked, MAX_OUTPUT_TOKENS, one_of, output_limit},
};

const MAX_BODY_BYTES: usize = 50_000_000;
const REQUEST_ID_HEADER: &str = "x-request-id";
/// Seconds since 1970. No client should depend on it.
const CREATED_AT: u64 = 1_800_000_000;
const REFUSAL: &str = "I'm sorry, but I can't help with that.";

/// The two formats differ only in what they call input and output. The input count includes all cached tokens.
fn usage(response: &Response, Charge { usage, .. }: &Charge, input: &str, output: &str) -> Value {
    let thought = response.parts.iter().map(|part| if let Part::Thinking(text) = part { tokens(text) } else { 0 });
    json!({
        input: usage.prompt_tokens(),
        format!("{input}_details"):
            { "cached_tokens": usage.cache_read_tokens, "cache_write_tokens": usage.cache_write_tokens },
        output: usage.output_tokens,
        format!("{output}_details"): { "reasoning_tokens": thought.sum::<u64>().min(usage.output_tokens) },
        "total_tokens": usage.prompt_tokens() + usage.output_tokens,
    })
}

fn max_tokens(body: &Value, field: &str, least: u64) -> Result<u64, String> {
    unless_null(&body[field], |limit| output_limit(field, limit, least))?;
    Ok(body[field].as_u64().unwrap_or(MAX_OUTPUT_TOKENS))
}

fn effort(path: &str, effort: &Value) -> Result<Option<String>, String> {
    unless_null(effort, |effort| one_of(path, effort, &["none", "minimal", "low", "medium", "high", "xhigh", "max"]))?;
    Ok(effort.as_str().map(Into::into))
}

fn unless_null(value: &Value, check: impl FnOnce(&Value) -> Checked) -> Checked {
    if value.is_null() { Ok(()) } else { check(value) }
}
