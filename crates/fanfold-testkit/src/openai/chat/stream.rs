//! A reply as chunks.

use fanfold_core::StopReason;
use serde_json::{Value, json};

use super::is_openai;
use crate::{
    Request, Response,
    billing::Charge,
    openai::{CREATED_AT, REFUSAL, errors, usage},
    response::Part,
    wire::{Events, fresh_id, halves},
};

pub(super) fn events(response: &Response, request: &Request, charge: &Charge) -> Events {
    let id = fresh_id("chatcmpl");
    let chunk = |choices: Value, usage: Value| {
        data(json!({
            "id": id, "object": "chat.completion.chunk", "created": CREATED_AT, "model": request.model,
            "choices": choices, "usage": usage,
        }))
    };
    let choice = |delta: Value, finish: Option<&str>| {
        chunk(json!([{ "index": 0, "delta": delta, "finish_reason": finish }]), Value::Null)
    };
    let end = if let Some(error) = response.closing_error() {
        data(json!({ "error": errors::describe(error, &request.model).1 }))
    } else {
        let finish = match response.stop_reason() {
            StopReason::Done | StopReason::Refusal => "stop",
            StopReason::ToolUse => "tool_calls",
            StopReason::OutputLimit | StopReason::ContextFull => "length",
        };
        let mut end = choice(json!({}), Some(finish));
        if request.json()["stream_options"]["include_usage"] == true {
            end += &chunk(json!([]), usage(response, charge, "prompt_tokens", "completion_tokens"));
        }
        end + &data("[DONE]")
    };
    Events {
        start: choice(json!({ "role": "assistant", "content": "", "refusal": null }), None),
        content: deltas(response, &request.model).into_iter().map(|delta| choice(delta, None)).collect(),
        outcome: None,
        end,
    }
}

fn deltas(response: &Response, model: &str) -> Vec<Value> {
    let pieces = |field: &str, text: &str| halves(text).map(|half| json!({ field: half })).collect::<Vec<_>>();
    let (mut deltas, mut index) = (Vec::new(), 0);
    for part in &response.parts {
        match part {
            Part::Text(text) => deltas.extend(pieces("content", text)),
            Part::Thinking(_) if is_openai(model) => {}
            Part::Thinking(text) => deltas.extend(pieces("reasoning_content", text)),
            Part::Tool { name, arguments } => {
                let function = json!({ "name": name, "arguments": "" });
                let opening =
                    json!({ "index": index, "id": fresh_id("call"), "type": "function", "function": function });
                let rest = pieces("arguments", arguments).into_iter();
                let calls = [opening].into_iter().chain(rest.map(|piece| json!({ "index": index, "function": piece })));
                deltas.extend(calls.map(|call| json!({ "tool_calls": [call] })));
                index += 1;
            }
        }
    }
    if response.stop_reason() == StopReason::Refusal {
        deltas.extend(pieces("refusal", REFUSAL));
    }
    deltas
}

fn data(data: impl std::fmt::Display) -> String {
    format!("data: {data}\n\n")
}
