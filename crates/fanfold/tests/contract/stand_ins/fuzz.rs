//! Programs whose output is damaged.

use fanfold_testkit::{Sealed, fuzz, require};
use serde_json::{Value, json};

use super::{acp, claude, with_program};
use crate::stage::begin;

/// Gets as far as having read its prompt.
const CODEX: &str = r#"
give() { read -r line; echo '{"id":"'$1'","result":'"${2:-null}"'}'; }
give initialize; read -r line; give account/read; give config/read
give thread/start '{"thread":{"id":"t","environments":[]}}'; give thread/inject_items; read -r line
"#;
const RECITE: &str = "cat \"$HOME/.helper/lines\"";
const LISTEN: &str = "while read -r line; do :; done";

/// Whatever is done to `messages`, the run ends with a report.
fn ends_with_a_report(sealed: &Sealed, messages: &Value) {
    let run = |messages: &[Value], time_limit: u32| {
        let lines: String = messages.iter().map(|message| format!("{message}\n")).collect();
        sealed.write(sealed.home().join(".helper/lines"), lines);
        let output =
            begin(sealed, &format!("return await agent('Do the work.', {{ timeoutMs: {time_limit} }})")).wait();
        assert!([0, 1, 3, 4].contains(&output.code) && !output.stderr.contains("panicked"), "{output}");
        output.json()
    };
    let messages = messages.as_array().unwrap();
    assert_eq!(run(messages, 60_000)["result"], "ok");
    fuzz(6, |mutator| {
        let mut messages = messages.clone();
        mutator.messages(&mut messages);
        run(&messages, 700);
    });
}

#[test]
fn of_claude() {
    let stream = |event| json!({ "type": "stream_event", "event": event });
    let usage = json!({ "input_tokens": 9, "cache_read_input_tokens": 8, "cache_creation_input_tokens": 7, "output_tokens": 6 });
    let start = stream(json!({ "type": "message_start", "message": { "model": "sonnet", "usage": usage } }));
    let said = |block| json!({ "type": "assistant", "message": { "content": [block] } });
    let stop = |reason| stream(json!({ "type": "message_delta", "delta": { "stop_reason": reason }, "usage": usage }));
    let params = json!({ "name": "Glob", "arguments": { "pattern": "*" }, "_meta": { "claudecode/toolUseId": "a" } });
    let messages = json!([
        { "type": "rate_limit_event", "rate_limit_info": { "status": "allowed", "resetsAt": 1 } },
        { "type": "system", "subtype": "api_retry", "error": "overloaded", "error_status": 529, "retry_delay_ms": 1 },
        start, said(json!({ "type": "tool_use", "id": "a", "name": "Glob", "input": { "pattern": "*" } })), stop("tool_use"),
        { "type": "control_request", "request_id": 1,
          "request": { "subtype": "mcp_message", "message": { "id": 1, "method": "tools/call", "params": params } } },
        { "type": "system", "subtype": "compact_boundary", "compact_metadata": { "pre_tokens": 9, "post_tokens": 1 } },
        start, said(json!({ "type": "text", "text": "ok" })), stop("end_turn"),
        { "type": "result", "is_error": true, "api_error": "usage_limit_reached", "result": "spent" },
    ]);
    ends_with_a_report(&claude(&format!("{RECITE}; {LISTEN}")), &messages);
}

#[test]
fn of_codex() {
    let tell = |method, params| json!({ "method": method, "params": params });
    let made = |item| tell("rawResponseItem/completed", json!({ "item": item }));
    let usage = json!({ "inputTokens": 9, "cachedInputTokens": 2, "cacheWriteInputTokens": 1, "outputTokens": 6 });
    let billed = tell("rawResponse/completed", json!({ "usage": usage }));
    let error = json!({ "message": "é", "codexErrorInfo": "usageLimitExceeded" });
    let messages = json!([
        tell("account/rateLimits/updated", json!({ "rateLimits": { "primary": { "usedPercent": 10, "resetsAt": 1 } } })),
        made(json!({ "type": "function_call", "call_id": "a", "name": "Glob", "arguments": "{\"pattern\":\"*\"}" })),
        billed,
        { "id": 1, "method": "item/tool/call", "params": { "callId": "a", "tool": "Glob", "arguments": { "pattern": "*" } } },
        tell("model/rerouted", json!({ "toModel": "gpt-5.6-terra" })),
        made(json!({ "type": "message", "role": "assistant", "content": [{ "text": "ok" }] })),
        billed,
        tell("turn/completed", json!({ "turn": { "status": "completed", "error": error } })),
    ]);
    ends_with_a_report(&with_program("codex", "", &format!("{CODEX}{RECITE}; {LISTEN}")), &messages);
}

#[test]
fn of_an_acp_agent() {
    if !require("bwrap") {
        return;
    }
    let tell = |method, params| json!({ "jsonrpc": "2.0", "method": method, "params": params });
    let update = |update| tell("session/update", json!({ "sessionId": "s", "update": update }));
    let call = json!({ "toolCallId": "a", "kind": "edit", "title": "é", "locations": [{ "path": "/a" }] });
    let usage = json!({ "totalTokens": 9, "inputTokens": 7, "cachedReadTokens": 2, "outputTokens": 2 });
    let words = json!({ "type": "text", "text": "ok" });
    let messages = json!([
        tell("qwen/notify/session/retry-status", json!({ "active": true, "delayMs": 1, "errorMessage": "HTTP 429" })),
        { "jsonrpc": "2.0", "id": 1, "method": "session/request_permission",
          "params": { "sessionId": "s", "toolCall": call, "options": [{ "optionId": "n", "name": "No", "kind": "reject_once" }] } },
        { "jsonrpc": "2.0", "id": 2, "method": "fs/read_text_file",
          "params": { "sessionId": "s", "path": "flow.js", "line": 1, "limit": 1 } },
        update(json!({ "sessionUpdate": "tool_call", "toolCallId": "b", "title": "Read", "status": "completed" })),
        update(json!({ "sessionUpdate": "token_usage", "usage": usage })),
        update(json!({ "sessionUpdate": "agent_message_chunk", "content": words, "_meta": { "usage": usage } })),
    ]);
    ends_with_a_report(&acp(&format!("{RECITE}; give '{{\"stopReason\":\"end_turn\"}}'; {LISTEN}")), &messages);
}
