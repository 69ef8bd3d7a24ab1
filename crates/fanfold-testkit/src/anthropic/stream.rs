//! A reply as server-sent events.

use fanfold_core::StopReason;
use serde_json::{Value, json};

use super::{Messages, errors::error_event};
use crate::{
    Response,
    billing::Charge,
    response::{Part, Search},
    wire::{Events, Wire, event, fresh_id, halves, signature},
};

pub(super) fn events(response: &Response, model: &str, charge: &Charge) -> Events {
    let usage = |output_tokens: u64| {
        json!({
            "input_tokens": charge.usage.input_tokens,
            "cache_creation_input_tokens": charge.usage.cache_write_tokens,
            "cache_read_input_tokens": charge.usage.cache_read_tokens,
            "output_tokens": output_tokens,
        })
    };
    let mut opening_usage = usage(charge.usage.output_tokens.min(1));
    opening_usage["cache_creation"] = json!({
        "ephemeral_5m_input_tokens": charge.usage.cache_write_tokens - charge.hour_write_tokens,
        "ephemeral_1h_input_tokens": charge.hour_write_tokens,
    });
    let message = json!({
        "id": fresh_id("msg"), "type": "message", "role": "assistant", "model": model, "content": [],
        "stop_reason": null, "stop_sequence": null, "stop_details": null, "usage": opening_usage,
    });
    let blocks = response.search.iter().flat_map(search).chain(response.parts.iter().map(|part| block(part, model)));
    let blocks = blocks.enumerate().flat_map(|(index, (opening, deltas))| block_events(index, &opening, &deltas));
    let mut final_usage = usage(charge.usage.output_tokens);
    if response.search.is_some() {
        final_usage["server_tool_use"] = json!({ "web_search_requests": charge.searches, "web_fetch_requests": 0 });
    }
    Events {
        start: event(&json!({ "type": "message_start", "message": message })),
        content: std::iter::once(Messages.keep_alive()).chain(blocks).collect(),
        outcome: Some(event(&json!({ "type": "message_delta", "delta": stop(response), "usage": final_usage }))),
        end: match response.closing_error() {
            Some(error) => error_event(error, model),
            None => event(&json!({ "type": "message_stop" })),
        },
    }
}

/// The call, and its result, which arrives whole.
fn search(search: &Search) -> [(Value, Vec<Value>); 2] {
    let page = |(title, url): &(String, String)| json!({ "type": "web_search_result", "title": title, "url": url, "encrypted_content": "…", "page_age": null });
    let content = match search {
        Search::Found(pages) => pages.iter().map(page).collect(),
        Search::Failed => json!({ "type": "web_search_tool_result_error", "error_code": "unavailable" }),
    };
    let id = fresh_id("srvtoolu");
    let call = json!({ "type": "server_tool_use", "id": id, "name": "web_search", "input": {} });
    let result = json!({ "type": "web_search_tool_result", "tool_use_id": id, "content": content });
    [(call, deltas("input_json_delta", "partial_json", r#"{"query":"q"}"#)), (result, Vec::new())]
}

/// A block as it opens, and its deltas.
fn block(part: &Part, model: &str) -> (Value, Vec<Value>) {
    match part {
        Part::Text(text) => (json!({ "type": "text", "text": "" }), deltas("text_delta", "text", text)),
        Part::Thinking(text) => {
            let mut deltas = deltas("thinking_delta", "thinking", text);
            deltas.push(json!({ "type": "signature_delta", "signature": signature(model, text) }));
            (json!({ "type": "thinking", "thinking": "", "signature": "" }), deltas)
        }
        Part::Tool { name, arguments } => {
            // The real API opens with an empty piece, and sends no other for a call without arguments.
            let mut pieces = vec![json!({ "type": "input_json_delta", "partial_json": "" })];
            if arguments != "{}" {
                pieces.extend(deltas("input_json_delta", "partial_json", arguments));
            }
            let (id, caller) = (fresh_id("toolu"), json!({ "type": "direct" }));
            (json!({ "type": "tool_use", "id": id, "name": name, "input": {}, "caller": caller }), pieces)
        }
    }
}

fn block_events(index: usize, opening: &Value, deltas: &[Value]) -> Vec<String> {
    let mut events = vec![json!({ "type": "content_block_start", "index": index, "content_block": opening })];
    events.extend(deltas.iter().map(|delta| json!({ "type": "content_block_delta", "index": index, "delta": delta })));
    events.push(json!({ "type": "content_block_stop", "index": index }));
    events.iter().map(event).collect()
}

fn deltas(kind: &str, field: &str, text: &str) -> Vec<Value> {
    halves(text).map(|half| json!({ "type": kind, field: half })).collect()
}

fn stop(response: &Response) -> Value {
    let reason = response.stop_reason();
    let details =
        (reason == StopReason::Refusal).then(|| json!({ "type": "refusal", "category": null, "explanation": null }));
    let reason = match reason {
        StopReason::Done => "end_turn",
        StopReason::ToolUse => "tool_use",
        StopReason::OutputLimit => "max_tokens",
        StopReason::ContextFull => "model_context_window_exceeded",
        StopReason::Refusal => "refusal",
    };
    json!({ "stop_reason": reason, "stop_sequence": null, "stop_details": details })
}
