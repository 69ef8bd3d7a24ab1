//! A reply, built from whole items. Servers differ in which deltas they send, so those only show progress.

use std::{borrow::Cow, mem};

use fanfold_core::{Block, Reply, StopReason, Usage};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::NATIVE;
use crate::{
    Fault, Meter,
    calls::{parse_arguments, tool_call},
    http::{Decoder, Step, parse_event},
    openai::{error, list, text, usage::Counts},
};

#[derive(Deserialize)]
struct Event<'a> {
    #[serde(default, borrow, rename = "type")]
    kind: Cow<'a, str>,
    item: Option<Value>,
    response: Option<Response>,
    error: Option<Value>,
}

#[derive(Deserialize)]
struct Response {
    status: Option<String>,
    output: Option<Vec<Value>>,
    usage: Option<Counts>,
    error: Option<Value>,
    #[serde(default)]
    incomplete_details: Value,
}

#[derive(Default)]
pub struct Stream {
    items: Vec<Value>,
    has_begun: bool,
}

impl Decoder for Stream {
    fn event(&mut self, data: &str, meter: &mut Meter) -> Result<Step, Fault> {
        let event: Event<'_> = parse_event(data)?;
        if event.kind == "error" || event.error.is_some() {
            // Usage comes only at the end, so any output before the error is of unknown cost.
            meter.in_flight = self.has_begun;
            // The SDK has the error's fields in the event itself, and the service has been seen to nest them.
            return Err(error::fault(&event.error.map_or_else(|| parse_event(data), Ok)?, None, None));
        }
        match (&*event.kind, event.item, event.response) {
            ("response.completed" | "response.incomplete" | "response.failed", _, Some(response)) => {
                let usage = response.usage.as_ref().and_then(Counts::usage);
                meter.usage = usage.unwrap_or_default();
                meter.in_flight = event.kind == "response.failed" && self.has_begun && usage.is_none();
                let status = response.status.clone().unwrap_or_else(|| event.kind.replace("response.", ""));
                return mem::take(self).finish(&status, response, meter.usage).map(Step::Done);
            }
            ("response.output_item.done", Some(item), _) => {
                meter.searches += u32::from(is_search(&item));
                self.items.push(item);
            }
            ("response.created" | "response.in_progress" | "response.queued", ..) => return Ok(Step::KeepAlive),
            (kind, ..) if !kind.starts_with("response.") => return Ok(Step::KeepAlive),
            _ => {}
        }
        self.has_begun = true;
        Ok(Step::Progress)
    }
}

impl Stream {
    fn finish(self, status: &str, response: Response, usage: Usage) -> Result<Reply, Fault> {
        // An item that was cut off may appear only in the closing event.
        let mut items = self.items;
        items.extend(response.output.into_iter().flatten().skip(items.len()));
        let has_calls = items.iter().any(|item| item["type"] == "function_call");
        let has_answer = items.iter().any(|item| item["type"] == "message" && !is_commentary(item));
        let declines = items.iter().flat_map(|item| list(&item["content"])).any(|part| part["type"] == "refusal");
        let stop = match (status, text(&response.incomplete_details["reason"])) {
            ("failed", _) => return Err(error::fault(&response.error.unwrap_or_default(), None, None)),
            (_, "content_filter") => StopReason::Refusal,
            ("completed", _) if declines => StopReason::Refusal,
            ("completed", _) if has_calls => StopReason::ToolUse,
            // The model has only said what it is about to do.
            ("completed", _) if !has_answer && items.iter().any(is_commentary) => StopReason::OutputLimit,
            ("completed", _) => StopReason::Done,
            ("incomplete", "max_output_tokens" | "max_tokens" | "max_messages") => StopReason::OutputLimit,
            // Such a reply may be partial, and must not pass for a whole one.
            (status, reason) => return Err(Fault::Rejected(format!("the reply stopped early: {status} {reason}"))),
        };
        Ok(Reply { model: String::new(), blocks: blocks(items, has_calls, status != "completed"), stop, usage })
    }
}

fn blocks(mut items: Vec<Value>, has_calls: bool, cut_short: bool) -> Vec<Block> {
    let is_reasoning = |item: &Value| item["type"] == "reasoning";
    let last_call_is_cut = cut_short && items.last().is_some_and(|item| item["type"] == "function_call");
    items.retain(|item| item.is_object() && (item["type"] != "message" || !words(item).is_empty()));
    // Reasoning is refused without the item that followed it.
    items.truncate(items.iter().rposition(|item| !is_reasoning(item)).map_or(0, |last| last + 1));
    // Since nothing is stored, reasoning with no content cannot go back. Nor then can the ids that would refer to it.
    let is_hollow = |item: &Value| {
        is_reasoning(item) && !item["encrypted_content"].is_string() && list(&item["content"]).is_empty()
    };
    let keeps_ids = !items.iter().any(is_hollow);
    items.retain(|item| !is_hollow(item));

    let (count, mut blocks) = (items.len(), Vec::new());
    for (index, item) in items.into_iter().enumerate() {
        let mut rest = Map::new();
        let block = match text(&item["type"]) {
            "function_call" => {
                let (id, name) = (text(&item["call_id"]).to_owned(), text(&item["name"]).to_owned());
                let is_cut = item["status"] == "incomplete" || (last_call_is_cut && index + 1 == count);
                Block::ToolCall(tool_call(id, name, parse_arguments(text(&item["arguments"])), is_cut))
            }
            // Where there are no calls, all of a reply's text is taken for the answer, and commentary is no part of it.
            "message" if has_calls || !is_commentary(&item) => {
                rest.insert("status".into(), "completed".into());
                rest.extend(item["phase"].as_str().map(|phase| ("phase".into(), phase.into())));
                Block::Text(words(&item))
            }
            _ => {
                blocks.push(Block::Native(json!({ NATIVE: item })));
                continue;
            }
        };
        rest.extend(item["id"].as_str().filter(|_| keeps_ids).map(|id| ("id".into(), id.into())));
        blocks.extend([Block::Native(json!({ NATIVE: rest })), block]);
    }
    blocks
}

/// The same tool can also open a page, which has no fee.
fn is_search(item: &Value) -> bool {
    item["type"] == "web_search_call" && item["status"] == "completed" && item["action"]["type"] == "search"
}

/// The sources of a web search, if this block is one.
pub fn search_sources(block: &Value) -> Option<&[Value]> {
    is_search(&block[NATIVE]).then(|| list(&block[NATIVE]["action"]["sources"]))
}

fn is_commentary(item: &Value) -> bool {
    item["phase"] == "commentary"
}

fn words(message: &Value) -> String {
    list(&message["content"]).iter().flat_map(|part| [text(&part["text"]), text(&part["refusal"])]).collect()
}
