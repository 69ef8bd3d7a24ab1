//! A reply, built from its stream's chunks. Any field may be missing or null, and those not known here are ignored.

use std::{borrow::Cow, mem};

use fanfold_core::{Block, Reply, StopReason, Usage};
use serde::{Deserialize, de::IgnoredAny};
use serde_json::{Map, Value, json};

use super::{NATIVE, NATIVE_CALLS, NATIVE_THOUGHT, ollama, thought};
use crate::{
    Fault, Meter,
    calls::{UNKNOWN_TOOL, parse_arguments, tool_call},
    http::{Decoder, Step, is_blank, parse_event},
    openai::{error, list, text, usage::Counts},
};

/// Servers' words for a reply that the model ended itself, and for one that ends in calls.
const FINISHED: [&str; 7] = ["stop", "stop_sequence", "eos", "eos_token", "end", "end_turn", "complete"];
const CALLED: [&str; 4] = ["tool_calls", "tool_call", "tool_use", "function_call"];

#[derive(Deserialize)]
struct Chunk<'a> {
    choices: Option<Vec<Choice>>,
    usage: Option<Counts>,
    error: Option<Value>,
    system_fingerprint: Option<Cow<'a, str>>,
}

#[derive(Deserialize)]
struct Choice {
    delta: Option<Delta>,
    /// In place of `delta`, or beside it as a copy of the reply so far.
    message: Option<Value>,
    finish_reason: Option<String>,
    error: Option<Value>,
}

#[derive(Deserialize)]
struct Delta {
    content: Option<Value>,
    refusal: Option<String>,
    /// Ollama's, OpenRouter's and vLLM's name.
    reasoning: Option<String>,
    /// llama.cpp's and DeepSeek's name.
    reasoning_content: Option<String>,
    /// OpenRouter's, with signatures.
    reasoning_details: Option<Vec<Map<String, Value>>>,
    tool_calls: Option<Vec<CallDelta>>,
    extra_content: Option<Value>,
}

#[derive(Deserialize)]
struct CallDelta {
    index: Option<i64>,
    id: Option<String>,
    #[serde(default)]
    function: Value,
    /// Gemini's thought signature.
    extra_content: Option<Value>,
}

#[derive(Default)]
struct Draft {
    index: Option<i64>,
    id: String,
    name: String,
    arguments: String,
    extra_content: Option<Value>,
}

#[derive(Default)]
pub struct Stream {
    /// Others that report a cost may not mean dollars.
    trusts_cost: bool,
    /// The limit that the server was given.
    max_tokens: Option<u32>,
    has_begun: bool,
    has_deltas: bool,
    text: String,
    refusal: String,
    /// Under the name that it came by, and must go back by.
    reasoning: Option<(&'static str, String)>,
    details: Vec<Map<String, Value>>,
    calls: Vec<Draft>,
    /// A signature that came apart from any call.
    loose_extra: Option<Value>,
    finish_reason: String,
}

impl Decoder for Stream {
    fn event(&mut self, data: &str, meter: &mut Meter) -> Result<Step, Fault> {
        if data.trim() == "[DONE]" {
            return self.close(meter).map(Step::Done);
        }
        let chunk: Chunk<'_> = parse_event(data)?;
        meter.may_be_truncated |= chunk.system_fingerprint.as_deref() == Some(ollama::FINGERPRINT);
        if let Some(counts) = chunk.usage {
            meter.usage = counts.usage().unwrap_or(meter.usage);
            meter.charged = counts.charged().filter(|_| self.trusts_cost).or(meter.charged);
        }
        let mut choice = chunk.choices.into_iter().flatten().next();
        if let Some(error) = chunk.error.or_else(|| choice.as_mut()?.error.take()) {
            // Usage comes only at the end, so any output before the error is of unknown cost.
            meter.in_flight = self.has_begun;
            return Err(error::fault(&error, None, None));
        }
        let Some(Choice { delta, message, finish_reason, .. }) = choice else { return Ok(Step::KeepAlive) };
        if let Some(reason) = finish_reason.filter(|reason| !reason.is_empty()) {
            self.finish_reason = reason;
        }
        let mut grew = delta.is_some_and(|delta| self.extend(delta));
        self.has_deltas |= grew;
        if let Some(message) = message.filter(|message| message.is_object() && !self.has_deltas) {
            let malformed = |error| Fault::broken(format!("the reply held a malformed message: {error}"));
            grew = self.extend(Delta::deserialize(message).map_err(malformed)?);
        }
        self.has_begun |= grew;
        Ok(if grew { Step::Progress } else { Step::KeepAlive })
    }

    fn ended(&mut self, meter: &mut Meter) -> Option<Result<Reply, Fault>> {
        (!self.finish_reason.is_empty()).then(|| self.close(meter))
    }

    fn unstreamed(&mut self, body: &str, meter: &mut Meter) -> Option<Result<Reply, Fault>> {
        self.event(body, meter).ok()?;
        (self.has_begun || !self.finish_reason.is_empty()).then(|| self.close(meter))
    }
}

impl Stream {
    pub fn new(trusts_cost: bool, max_tokens: Option<u32>) -> Self {
        Self { trusts_cost, max_tokens, ..Self::default() }
    }

    /// The server has said, in one way or another, that this is all.
    fn close(&mut self, meter: &mut Meter) -> Result<Reply, Fault> {
        if self.finish_reason.is_empty() && !(is_blank(&self.text) && self.refusal.is_empty() && self.calls.is_empty())
        {
            let is_cut = self.max_tokens.is_some_and(|limit| meter.usage.output_tokens >= limit.into());
            self.finish_reason = if is_cut { "length" } else { "stop" }.into();
        }
        meter.in_flight = self.finish_reason.is_empty() && self.has_begun;
        mem::take(self).finish(meter.usage)
    }

    /// Whether the delta held anything.
    fn extend(&mut self, delta: Delta) -> bool {
        let length = self.text.len() + self.refusal.len();
        let content = delta.content.unwrap_or_default();
        self.text.extend(list(&content).iter().map(|part| text(&part["text"])).chain([text(&content)]));
        self.refusal.extend(delta.refusal);
        let mut grew = self.text.len() + self.refusal.len() > length;

        let named = [("reasoning_content", delta.reasoning_content), ("reasoning", delta.reasoning)];
        let thought = named.into_iter().find_map(|(name, more)| Some((name, more.filter(|more| !more.is_empty())?)));
        if let Some((name, more)) = thought {
            self.reasoning.get_or_insert((name, String::new())).1.push_str(&more);
            grew = true;
        }
        for detail in delta.reasoning_details.into_iter().flatten() {
            self.add_detail(detail);
            grew = true;
        }
        for call in delta.tool_calls.into_iter().flatten() {
            self.add_call(call);
            grew = true;
        }
        self.loose_extra = delta.extra_content.or(self.loose_extra.take());
        grew
    }

    /// Text comes in pieces and its signature last, and it is valid only when they are one again.
    fn add_detail(&mut self, detail: Map<String, Value>) {
        let is_continued = |last: &&mut Map<String, Value>| {
            ["type", "index"].iter().all(|field| last.get(*field) == detail.get(*field))
                && !last.contains_key("data")
                && last.get("signature").is_none_or(|signature| text(signature).is_empty())
        };
        let Some(last) = self.details.last_mut().filter(is_continued) else { return self.details.push(detail) };
        for (field, value) in detail {
            match (field.as_str(), last.get_mut(&field), value) {
                ("text" | "summary", Some(Value::String(words)), Value::String(more)) => words.push_str(&more),
                (_, _, Value::Null) => {}
                (_, _, value) => drop(last.insert(field, value)),
            }
        }
    }

    /// Servers leave out the index or the id, or give every call the same one, so no single field tells calls apart.
    fn add_call(&mut self, delta: CallDelta) {
        let (id, name) = (delta.id.unwrap_or_default(), text(&delta.function["name"]));
        let arguments = match &delta.function["arguments"] {
            object @ Value::Object(_) => Cow::Owned(object.to_string()),
            other => Cow::Borrowed(text(other)),
        };
        let by_id = || self.calls.iter().rposition(|draft| !id.is_empty() && draft.id == id);
        let place = match delta.index {
            Some(_) => self.calls.iter().rposition(|draft| draft.index == delta.index),
            None => by_id().or(self.calls.len().checked_sub(1)),
        };
        let begins_another = |draft: &Draft| {
            let has_other_id = !id.is_empty() && !draft.id.is_empty() && id != draft.id;
            let is_whole = || serde_json::from_str::<IgnoredAny>(&draft.arguments).is_ok();
            let adds_to_whole = || (!arguments.is_empty() || id != draft.id) && is_whole();
            !name.is_empty() && !draft.name.is_empty() && (has_other_id || name != draft.name || adds_to_whole())
        };
        let place = place.filter(|place| !begins_another(&self.calls[*place])).unwrap_or_else(|| {
            self.calls.push(Draft { index: delta.index, ..Draft::default() });
            self.calls.len() - 1
        });
        let draft = &mut self.calls[place];
        for (field, value) in [(&mut draft.id, id.as_str()), (&mut draft.name, name)] {
            if field.is_empty() {
                field.push_str(value);
            }
        }
        draft.arguments.push_str(&arguments);
        draft.extra_content = delta.extra_content.or(draft.extra_content.take());
    }

    fn finish(mut self, usage: Usage) -> Result<Reply, Fault> {
        let reason = self.finish_reason.to_ascii_lowercase();
        // The server could not parse the model's call. Told so, the model tries again, within the agent's limits.
        let lost_call =
            self.calls.is_empty() && (CALLED.contains(&&*reason) || reason.contains("malformed_function_call"));
        if lost_call {
            self.calls.push(Draft { name: UNKNOWN_TOOL.to_owned(), ..Draft::default() });
        }
        let stop = match reason.as_str() {
            _ if !self.refusal.is_empty() || reason.starts_with("content_filter") => StopReason::Refusal,
            _ if reason.contains("malformed_function_call") => StopReason::ToolUse,
            reason if CALLED.contains(&reason) || FINISHED.contains(&reason) && !self.calls.is_empty() => {
                StopReason::ToolUse
            }
            reason if FINISHED.contains(&reason) => StopReason::Done,
            "length" | "max_tokens" => StopReason::OutputLimit,
            "model_length" | "model_context_window_exceeded" => StopReason::ContextFull,
            "" => return Err(Fault::broken("the reply ended without a reason")),
            "error" | "abort" | "insufficient_system_resource" => {
                return Err(Fault::broken(format!("the server gave the reply up: {reason}")));
            }
            // Such a reply may be partial, and must not pass for a whole one.
            _ => return Err(Fault::Rejected(format!("the reply stopped early: {reason}"))),
        };

        let mut blocks = Vec::from_iter(self.native(stop).map(Block::Native));
        blocks.extend(Some(self.text + &self.refusal).filter(|text| !text.is_empty()).map(Block::Text));
        let (count, last_is_cut) = (self.calls.len(), lost_call || stop != StopReason::ToolUse);
        blocks.extend(self.calls.into_iter().enumerate().map(|(index, Draft { id, name, arguments, .. })| {
            Block::ToolCall(tool_call(id, name, parse_arguments(&arguments), last_is_cut && index + 1 == count))
        }));
        Ok(Reply { model: String::new(), blocks, stop, usage })
    }

    /// Takes out what must go back with the reply, and is no part of its answer.
    fn native(&mut self, stop: StopReason) -> Option<Value> {
        let mut native = Map::new();
        if !self.details.is_empty() {
            native.insert(NATIVE.into(), json!({ "reasoning_details": self.details }));
        } else if let Some((name, thought)) = self.reasoning.take() {
            native.insert(NATIVE.into(), json!({ name: thought }));
        } else {
            let is_cut_off = matches!(stop, StopReason::OutputLimit | StopReason::ContextFull);
            if let length @ 1.. = thought::length(&self.text, is_cut_off) {
                native.insert(NATIVE_THOUGHT.into(), self.text.drain(..length).as_str().into());
            }
        }
        let extras = self.calls.iter_mut().map(|draft| draft.extra_content.take().or_else(|| self.loose_extra.take()));
        let extras: Vec<_> = extras.collect();
        if extras.iter().any(Option::is_some) {
            native.insert(NATIVE_CALLS.into(), extras.into());
        }
        (!native.is_empty()).then(|| native.into())
    }
}
