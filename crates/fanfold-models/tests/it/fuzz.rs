//! Damaged streams.

use std::sync::{Arc, Mutex};

use fanfold_core::Turn;
use fanfold_testkit::{ApiError, RecordingHost, Response, Server, fuzz};
use serde_json::{Value, json};

use crate::rig::{Rig, stream};

/// Whatever is done to `events`, every request is billed, and a reply can be sent back.
fn is_billed_and_can_be_continued(model: &'static str, events: &Value) {
    let next = Arc::new(Mutex::new(None::<Response>));
    let queued = next.clone();
    let server = Server::for_benchmark(move |_| {
        queued.lock().unwrap().take().unwrap_or_else(|| ApiError::BadRequest("no more".into()).into())
    });
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let exchange = |events: &[Value]| {
        *next.lock().unwrap() = Some(stream(events));
        let (mut rig, host) = (Rig::everywhere(&server, model), RecordingHost::new());
        let reply = runtime.block_on(async {
            let no_waits = async {
                loop {
                    host.hurry();
                    tokio::time::sleep(std::time::Duration::from_millis(1)).await;
                }
            };
            tokio::select! { reply = rig.ask_as(&host) => reply, never = no_waits => never }
        });
        let recording = host.recording();
        assert_eq!(recording.bills.len(), recording.reservations.len());
        let reply = reply.ok()?;
        assert!(reply.tool_calls().all(|call| call.input.is_object()));
        rig.turns.extend([Turn::Reply(reply.clone()), Turn::Note("Go on.".into())]);
        assert!(runtime.block_on(rig.ask()).is_err());
        Some(reply)
    };
    let events = events.as_array().unwrap();
    assert_eq!(exchange(events).unwrap().tool_calls().count(), 1);
    fuzz(100, |mutator| {
        let mut events = events.clone();
        mutator.messages(&mut events);
        exchange(&events);
    });
    server.take_refusals();
}

#[test]
fn messages() {
    let start = |index, block| json!({ "type": "content_block_start", "index": index, "content_block": block });
    let delta = |index, delta| json!({ "type": "content_block_delta", "index": index, "delta": delta });
    let usage = json!({ "input_tokens": 9, "cache_read_input_tokens": 8, "cache_creation_input_tokens": 7,
                        "output_tokens": 6, "server_tool_use": { "web_search_requests": 1 } });
    let events = json!([
        { "type": "message_start", "message": { "usage": usage } },
        start(0, json!({ "type": "thinking", "thinking": "" })),
        delta(0, json!({ "thinking": "Hmm.", "signature": "error" })),
        start(1, json!({ "type": "text", "text": "é" })),
        start(2, json!({ "type": "tool_use", "id": "a", "name": "Look", "input": {} })),
        delta(2, json!({ "partial_json": "{\"at\": [1]}" })),
        { "type": "message_delta", "usage": usage,
          "delta": { "stop_reason": "tool_use", "stop_details": { "category": "refusal", "explanation": "max_tokens" } } },
        { "type": "message_stop" },
    ]);
    is_billed_and_can_be_continued("messages/claude-sonnet-5-5", &events);
}

#[test]
fn responses() {
    let done = |item| json!({ "type": "response.output_item.done", "item": item });
    let said =
        json!({ "type": "message", "phase": "commentary", "content": [{ "type": "output_text", "text": "refusal" }] });
    let usage = json!({ "input_tokens": 9, "input_tokens_details": { "cached_tokens": 8 }, "output_tokens": 7 });
    let events = json!([
        { "type": "response.created", "response": { "status": "failed", "error": { "code": "server_error" } } },
        done(json!({ "type": "reasoning", "id": "r", "encrypted_content": "x", "summary": [] })),
        done(said.clone()),
        done(json!({ "type": "function_call", "call_id": "a", "name": "Look", "arguments": "{\"at\": [1]}" })),
        { "type": "response.completed", "response":
          { "status": "completed", "output": [said], "usage": usage, "incomplete_details": { "reason": "incomplete" } } },
    ]);
    is_billed_and_can_be_continued("responses/gpt-5.6-terra", &events);
}

#[test]
fn chat() {
    let delta = |delta| json!({ "choices": [{ "delta": delta }], "system_fingerprint": "fp" });
    let call =
        |id, function| json!({ "tool_calls": [{ "index": 0, "id": id, "function": function, "extra_content": {} }] });
    let usage = json!({ "prompt_tokens": 9, "prompt_tokens_details": { "cached_tokens": 8 }, "completion_tokens": 7,
                        "total_tokens": 16, "cost": 0.5, "is_byok": true, "cost_details": { "upstream_inference_cost": 1 } });
    let events = json!([
        delta(json!({ "reasoning": "length", "reasoning_details": [{ "type": "reasoning.text", "index": 0, "text": "a" }] })),
        delta(json!({ "content": "<think>é</think> b" })),
        delta(call("a", json!({ "name": "Look", "arguments": "{\"at\":" }))),
        delta(call("", json!({ "arguments": " [1]}" }))),
        { "choices": [{ "finish_reason": "tool_calls", "message": { "content": [{ "type": "text", "text": "stop" }] } }] },
        { "choices": [], "usage": usage },
    ]);
    is_billed_and_can_be_continued("openrouter/some-model", &events);
}
