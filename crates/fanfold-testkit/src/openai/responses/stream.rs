//! A reply as server-sent events.

use fanfold_core::StopReason;
use serde_json::{Value, json};

use super::{offered, seal};
use crate::{
    ApiError, Request, Response,
    billing::Charge,
    openai::{CREATED_AT, REFUSAL, errors, usage},
    response::{Part, Search},
    wire::{Events, event, fresh_id, halves},
};

pub(super) fn events(response: &Response, request: &Request, charge: &Charge) -> Events {
    let (mut stream, body) = (Stream::new(&request.model), request.json());
    let start = stream.start();
    let mut items: Vec<_> = response.search.iter().map(|search| Item::search(search, &body)).collect();
    items.extend(response.parts.iter().map(|part| Item::of(part, request, &body)));
    let reason = response.stop_reason();
    if reason == StopReason::Refusal {
        items.push(Item::message("refusal", json!({ "type": "refusal", "refusal": REFUSAL }), "refusal"));
    }
    let cut_short = matches!(reason, StopReason::OutputLimit | StopReason::ContextFull);
    if let Some(status) = items.last_mut().and_then(|last| last.done.get_mut("status")).filter(|_| cut_short) {
        *status = "incomplete".into();
    }
    let content = items.into_iter().flat_map(|item| stream.item(item)).collect();
    let end = match response.closing_error() {
        Some(error) => stream.fail(error),
        None => {
            stream.response["usage"] = usage(response, charge, "input_tokens", "output_tokens");
            stream.response["incomplete_details"] = cut_short.then(|| json!({ "reason": "max_output_tokens" })).into();
            stream.announce(if cut_short { "incomplete" } else { "completed" })
        }
    };
    Events { start, content, outcome: None, end }
}

/// The API accepts a streaming request before it has counted the prompt.
pub(super) fn failed_at_once(error: &ApiError, model: &str) -> hyper::Response<String> {
    let mut stream = Stream::new(model);
    let body = stream.start() + &stream.fail(error);
    hyper::Response::builder().header("content-type", "text/event-stream").body(body).expect("valid headers")
}

struct Stream {
    response: Value,
    sent: usize,
}

impl Stream {
    fn new(model: &str) -> Self {
        let response = json!({
            "id": fresh_id("resp"), "object": "response", "created_at": CREATED_AT, "model": model,
            "status": "in_progress", "error": null, "incomplete_details": null, "output": [], "usage": null,
        });
        Self { response, sent: 0 }
    }

    fn start(&mut self) -> String {
        self.send(json!({ "type": "response.created", "response": self.response })) + &self.announce("in_progress")
    }

    fn item(&mut self, Item { added, between, done }: Item) -> Vec<String> {
        let mut events = vec![json!({ "type": "response.output_item.added", "item": added })];
        events.extend(between.into_iter().map(|event| with(event, "item_id", done["id"].clone())));
        events.push(json!({ "type": "response.output_item.done", "item": done }));
        let output = self.response["output"].as_array_mut().expect("a list");
        let index = output.len();
        output.push(done);
        events.into_iter().map(|event| self.send(with(event, "output_index", index))).collect()
    }

    /// The live service nests the error, where the SDK's type has its fields beside `type`.
    fn fail(&mut self, error: &ApiError) -> String {
        let (_, mut object) = errors::describe(error, self.response["model"].as_str().unwrap_or_default());
        if let ApiError::PromptTooLong { .. } = error {
            object["message"] =
                "Your input exceeds the context window of this model. Please adjust your input and try again.".into();
        }
        let code = object["code"].as_str().unwrap_or("invalid_prompt");
        self.response["error"] = json!({ "code": code, "message": object["message"] });
        self.send(json!({ "type": "error", "error": object })) + &self.announce("failed")
    }

    fn announce(&mut self, status: &str) -> String {
        self.response["status"] = status.into();
        self.send(json!({ "type": format!("response.{status}"), "response": self.response }))
    }

    fn send(&mut self, data: Value) -> String {
        self.sent += 1;
        event(&with(data, "sequence_number", self.sent - 1))
    }
}

/// One item of the output, as it begins and as it ends.
struct Item {
    added: Value,
    between: Vec<Value>,
    done: Value,
}

impl Item {
    fn of(part: &Part, request: &Request, body: &Value) -> Self {
        match part {
            Part::Text(summary) if request.compacts => {
                let done = json!({ "id": fresh_id("cmp"), "type": "compaction", "encrypted_content": summary });
                Self { added: done.clone(), between: Vec::new(), done }
            }
            Part::Text(text) => {
                Self::message("output_text", json!({ "type": "output_text", "text": text, "annotations": [] }), "text")
            }
            Part::Thinking(text) => Self::reasoning(text, &request.model, body["reasoning"]["summary"].is_string()),
            Part::Tool { name, arguments } => Self::call(name, arguments, body),
        }
    }

    fn message(kind: &str, part: Value, field: &str) -> Self {
        let added = json!({
            "id": fresh_id("msg"), "type": "message", "role": "assistant", "status": "in_progress", "content": [],
        });
        let between = part_events("content_part", "content_index", kind, &part, field);
        Self { between, done: with(with(added.clone(), "content", [part]), "status", "completed"), added }
    }

    /// The sources have no titles, and come only if they are asked for.
    fn search(search: &Search, body: &Value) -> Self {
        let added = json!({ "id": fresh_id("ws"), "type": "web_search_call", "status": "in_progress" });
        let mut done = with(added.clone(), "action", json!({ "type": "search", "queries": ["q"] }));
        done["status"] = if matches!(search, Search::Failed) { "failed" } else { "completed" }.into();
        let included =
            body["include"].as_array().is_some_and(|all| all.contains(&"web_search_call.action.sources".into()));
        if let (Search::Found(pages), true) = (search, included) {
            done["action"]["sources"] = pages.iter().map(|(_, url)| json!({ "type": "url", "url": url })).collect();
        }
        Self { added, between: Vec::new(), done }
    }

    fn reasoning(thought: &str, model: &str, summarised: bool) -> Self {
        let added = json!({ "id": fresh_id("rs"), "type": "reasoning", "summary": [] });
        let done = with(added.clone(), "encrypted_content", seal(model, thought));
        if !summarised {
            return Self { added, between: Vec::new(), done };
        }
        let part = json!({ "type": "summary_text", "text": thought });
        let between = part_events("reasoning_summary_part", "summary_index", "reasoning_summary_text", &part, "text");
        Self { added, between, done: with(done, "summary", [part]) }
    }

    fn call(name: &str, arguments: &str, body: &Value) -> Self {
        let tool = offered(body).into_iter().find(|(_, tool)| tool["name"] == name);
        let (kind, prefix, field) = match tool {
            Some((_, tool)) if tool["type"] == "custom" => ("custom_tool_call", "ctc", "input"),
            _ => ("function_call", "fc", "arguments"),
        };
        let mut added = json!({
            "id": fresh_id(prefix), "type": kind, "status": "in_progress", "call_id": fresh_id("call"), "name": name,
            field: "",
        });
        if let Some((Some(namespace), _)) = tool {
            added["namespace"] = namespace.clone();
        }
        let between = pieces(&format!("{kind}_{field}"), field, arguments);
        Self { between, done: with(with(added.clone(), field, arguments), "status", "completed"), added }
    }
}

/// The events of an item's only part, whose text is in `field`.
fn part_events(name: &str, index: &str, kind: &str, part: &Value, field: &str) -> Vec<Value> {
    let mut events = vec![json!({ "type": format!("response.{name}.added"), "part": with(part.clone(), field, "") })];
    events.extend(pieces(kind, field, part[field].as_str().unwrap_or_default()));
    events.push(json!({ "type": format!("response.{name}.done"), "part": part }));
    events.into_iter().map(|event| with(event, index, 0)).collect()
}

fn pieces(kind: &str, field: &str, text: &str) -> Vec<Value> {
    let deltas = halves(text).map(|half| json!({ "type": format!("response.{kind}.delta"), "delta": half }));
    deltas.chain([json!({ "type": format!("response.{kind}.done"), field: text })]).collect()
}

fn with(mut object: Value, field: &str, value: impl Into<Value>) -> Value {
    object[field] = value.into();
    object
}
