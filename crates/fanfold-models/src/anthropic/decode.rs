//! A reply, built from its stream's events. Events and fields that are not known here are ignored.

use std::{borrow::Cow, collections::BTreeMap, mem};

use fanfold_core::{Block, Reply, StopReason, Usage};
use serde::Deserialize;
use serde_json::{Map, Value};

use super::error::ApiError;
use crate::{
    Fault, Meter,
    calls::tool_call,
    http::{Decoder, Step, parse_event},
};

/// One shape for every event, which spares serde from buffering each to find its tag.
#[derive(Deserialize)]
struct Event<'a> {
    #[serde(default, borrow, rename = "type")]
    kind: Cow<'a, str>,
    #[serde(default)]
    index: usize,
    message: Option<Start>,
    content_block: Option<Map<String, Value>>,
    delta: Option<Delta>,
    usage: Option<Counts>,
    error: Option<ApiError>,
}

#[derive(Deserialize)]
struct Start {
    usage: Option<Counts>,
}

#[derive(Default, Deserialize)]
struct Delta {
    text: Option<String>,
    partial_json: Option<String>,
    thinking: Option<String>,
    signature: Option<String>,
    stop_reason: Option<String>,
    stop_details: Option<StopDetails>,
}

#[derive(Deserialize)]
struct StopDetails {
    category: Option<String>,
    explanation: Option<String>,
}

/// Running totals, any of which may be missing. The narrow type keeps sums of them from overflowing.
#[derive(Deserialize)]
struct Counts {
    input_tokens: Option<u32>,
    cache_read_input_tokens: Option<u32>,
    cache_creation_input_tokens: Option<u32>,
    output_tokens: Option<u32>,
    server_tool_use: Option<ServerTools>,
}

#[derive(Deserialize)]
struct ServerTools {
    web_search_requests: Option<u32>,
}

#[derive(Default)]
pub struct Stream {
    drafts: BTreeMap<usize, Draft>,
    ending: Delta,
}

/// A block as it began, and what has been added to it.
struct Draft {
    fields: Map<String, Value>,
    arguments: String,
}

impl Decoder for Stream {
    fn event(&mut self, data: &str, meter: &mut Meter) -> Result<Step, Fault> {
        let event: Event<'_> = parse_event(data)?;
        if let Some(error) = event.error {
            // Output is counted only at the end, so any that came before the error is of unknown cost.
            meter.in_flight = !self.drafts.is_empty();
            return Err(error.into_fault(None, None));
        }
        if let Some(counts) = event.usage.or(event.message.and_then(|message| message.usage)) {
            counts.update(meter);
        }
        match (&*event.kind, event.content_block, event.delta) {
            ("message_start" | "content_block_stop", ..) => {}
            ("content_block_start", Some(fields), _) => {
                self.drafts.insert(event.index, Draft { fields, arguments: String::new() });
            }
            ("content_block_delta", _, Some(delta)) => match self.drafts.get_mut(&event.index) {
                Some(draft) => draft.extend(delta),
                None => return Err(Fault::broken("the stream added to a block that it never began")),
            },
            ("message_delta", _, Some(delta)) if delta.stop_reason.is_some() => self.ending = delta,
            ("message_stop", ..) => {
                meter.in_flight = false;
                return mem::take(self).finish(meter.usage).map(Step::Done);
            }
            _ => return Ok(Step::KeepAlive),
        }
        Ok(Step::Progress)
    }
}

impl Stream {
    fn finish(self, usage: Usage) -> Result<Reply, Fault> {
        let stop = match self.ending.stop_reason.as_deref() {
            Some("end_turn" | "stop_sequence") => StopReason::Done,
            Some("tool_use") => StopReason::ToolUse,
            Some("max_tokens" | "pause_turn") => StopReason::OutputLimit,
            Some("model_context_window_exceeded") => StopReason::ContextFull,
            Some("refusal") => StopReason::Refusal,
            // Such a reply may be partial, and must not pass for a whole one.
            Some(other) => return Err(Fault::Rejected(format!("the reply stopped early: {other}"))),
            None => return Err(Fault::broken("the reply ended without a reason")),
        };
        let cut_short = !matches!(stop, StopReason::Done | StopReason::ToolUse);
        let last = self.drafts.keys().next_back().copied();
        let drafts = self.drafts.into_iter();
        let mut blocks: Vec<_> =
            drafts.filter_map(|(index, draft)| draft.finish(cut_short && Some(index) == last)).collect();
        if stop == StopReason::Refusal {
            let why = self.ending.stop_details.and_then(|details| details.explanation.or(details.category));
            blocks.extend(why.map(|why| Block::Text(format!("\n[{why}]"))));
        }
        Ok(Reply { model: String::new(), blocks, stop, usage })
    }
}

impl Draft {
    fn extend(&mut self, delta: Delta) {
        for (field, more) in [("text", delta.text), ("thinking", delta.thinking), ("signature", delta.signature)] {
            match (more, self.fields.get_mut(field)) {
                (None, _) => {}
                (Some(more), Some(Value::String(text))) => text.push_str(&more),
                (Some(more), _) => drop(self.fields.insert(field.to_owned(), more.into())),
            }
        }
        self.arguments.extend(delta.partial_json);
    }

    fn finish(mut self, cut_short: bool) -> Option<Block> {
        match self.text("type") {
            "text" => Some(self.take("text")).filter(|text| !text.is_empty()).map(Block::Text),
            "tool_use" => {
                let input = match self.arguments.as_str() {
                    "" => self.fields.remove("input"),
                    arguments => serde_json::from_str(arguments).ok(),
                };
                Some(Block::ToolCall(tool_call(self.take("id"), self.take("name"), input, cut_short)))
            }
            // Thinking that was cut off has no signature, and would be refused.
            "thinking" if self.text("signature").is_empty() => None,
            _ => Some(Block::Native(self.fields.into())),
        }
    }

    fn text(&self, field: &str) -> &str {
        self.fields.get(field).and_then(Value::as_str).unwrap_or_default()
    }

    fn take(&mut self, field: &str) -> String {
        match self.fields.remove(field) {
            Some(Value::String(text)) => text,
            _ => String::new(),
        }
    }
}

impl Counts {
    /// Some gateways repeat a count as zero, and a total never falls.
    fn update(self, Meter { usage, searches, .. }: &mut Meter) {
        *searches = self.server_tool_use.and_then(|used| used.web_search_requests).unwrap_or(0).max(*searches);
        let raise = |total: &mut u64, count: Option<u32>| *total = (*total).max(count.unwrap_or(0).into());
        raise(&mut usage.input_tokens, self.input_tokens);
        raise(&mut usage.cache_read_tokens, self.cache_read_input_tokens);
        raise(&mut usage.cache_write_tokens, self.cache_creation_input_tokens);
        raise(&mut usage.output_tokens, self.output_tokens);
    }
}
