use fanfold_core::{Cost, Usage};
use fanfold_testkit::{ApiError, Response, Server};
use serde_json::{Value, json};

use crate::client::{Answer, receive, send_to, user};

const RESPONSES: &str = "/v1/responses";
const CHAT: &str = "/v1/chat/completions";

/// `extra` is laid over the least request that has this conversation.
fn post(server: &Server, path: &str, conversation: Value, extra: Value) -> Answer {
    let mut body = match path {
        RESPONSES => json!({ "input": conversation, "store": false }),
        _ => json!({ "messages": conversation, "stream_options": { "include_usage": true } }),
    };
    for fields in [json!({ "model": "gpt-5.6-terra", "stream": true }), extra] {
        body.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    }
    receive(send_to(server, path, &format!("authorization: Bearer {}\r\n", server.key()), &body))
}

fn hello(server: &Server, path: &str) -> Answer {
    post(server, path, json!([user("hello")]), json!({}))
}

#[track_caller]
fn assert_refused(server: &Server, answer: Answer, words: &str) {
    assert_eq!((answer.status, &answer.error()["type"]), (400, &json!("invalid_request_error")), "{words}");
    let refusals = server.take_refusals();
    assert!(refusals[0].contains(words), "{refusals:?}");
}

#[test]
fn reasoning_comes_back_only_whole_followed_and_to_its_model() {
    let server = Server::start(|_| Response::thinking("Look.").and_tool("Read", json!({ "file_path": "a" })));
    let output = hello(&server, RESPONSES).last_event()["response"]["output"].take();
    let (reasoning, call) = (&output[0], &output[1]);
    let result = json!({ "type": "function_call_output", "call_id": call["call_id"], "output": "plum" });
    let go_on = |items: Value, extra| post(&server, RESPONSES, items, extra);

    assert_eq!(go_on(json!([user("hello"), reasoning, call, result]), json!({})).status, 200);
    let request = server.requests().remove(1);
    assert_eq!((request.turn(), request.thoughts()), (2, &["Look.".to_owned()][..]));
    assert_eq!((&*request.tool_results()[0].tool, &*request.tool_results()[0].text), ("Read", "plum"));

    let by_id = json!({ "type": "reasoning", "id": reasoning["id"], "summary": [] });
    let mut changed = reasoning.clone();
    changed["encrypted_content"] = format!("{}!", reasoning["encrypted_content"].as_str().unwrap()).into();
    for (items, extra, words) in [
        (json!([changed, call, result]), json!({}), "could not be verified"),
        (json!([reasoning, call, result]), json!({ "model": "gpt-5.6-sol" }), "could not be verified"),
        (json!([by_id, call, result]), json!({}), "not persisted"),
        (json!([reasoning, user("more")]), json!({}), "without its required following item"),
        (json!([reasoning, call, user("more")]), json!({}), "No tool output found"),
        (json!([user("hello"), result]), json!({}), "No tool call found"),
    ] {
        assert_refused(&server, go_on(items, extra), words);
    }
}

#[test]
fn a_summary_is_asked_for_and_sent_back() {
    let server = Server::start(|request| Response::text(if request.compacts() { "So far." } else { request.system() }));
    let trigger = json!([user("hello"), { "type": "compaction_trigger" }]);
    let summary = post(&server, RESPONSES, trigger, json!({})).last_event()["response"]["output"][0].take();
    assert_eq!(summary["type"], "compaction");
    let last = post(&server, RESPONSES, json!([summary, user("more")]), json!({})).last_event();
    assert_eq!(last["response"]["output"][0]["content"][0]["text"], "So far.");
}

#[test]
fn a_chat_call_is_streamed_in_pieces_and_answered_at_once() {
    let server = Server::start(|_| Response::tool("Read", json!({ "file_path": "a" })));
    let answer = hello(&server, CHAT);
    assert!(answer.raw.contains("\"finish_reason\":\"tool_calls\"") && answer.raw.contains("data: [DONE]"));
    let pieces: Vec<_> = answer.events().iter().map(|it| it["choices"][0]["delta"]["tool_calls"][0].clone()).collect();
    let arguments: String = pieces.iter().filter_map(|piece| piece["function"]["arguments"].as_str()).collect();
    assert_eq!(arguments, r#"{"file_path":"a"}"#);

    let call = json!({ "role": "assistant", "content": null, "tool_calls": [pieces[1]] });
    let result = json!({ "role": "tool", "tool_call_id": pieces[1]["id"], "content": "plum" });
    let go_on = |messages| post(&server, CHAT, messages, json!({}));
    assert_eq!(go_on(json!([user("hello"), call, result])).status, 200);
    assert_eq!(server.requests()[1].tool_results()[0].text, "plum");
    assert_refused(&server, go_on(json!([user("hello"), call, user("wait"), result])), "No tool output found");
    assert_refused(&server, go_on(json!([user("hello"), result])), "No tool call found");
}

#[test]
fn ill_formed_settings_are_refused() {
    let server = Server::dry();
    let function = |parameters: Value, strict| json!({ "tools": [{ "type": "function", "name": "T", "parameters": parameters, "strict": strict }] });
    let open = json!({ "type": "object", "properties": { "a": { "type": "string" } } });
    let mut optional = open.clone();
    optional["additionalProperties"] = false.into();
    assert_eq!(post(&server, RESPONSES, json!("hello"), function(open.clone(), false)).status, 200);
    for (path, extra, words) in [
        (RESPONSES, function(open, true), "'additionalProperties' is required"),
        (RESPONSES, function(optional, true), "Missing 'a'"),
        (RESPONSES, function(json!({ "type": "array" }), false), "parameters.type"),
        (RESPONSES, json!({ "max_output_tokens": 15 }), "from 16"),
        (RESPONSES, json!({ "max_tokens": 100 }), "Extra inputs"),
        (RESPONSES, json!({ "reasoning": { "effort": "most" } }), "reasoning.effort"),
        (CHAT, json!({ "max_tokens": 100 }), "max_completion_tokens"),
        (CHAT, json!({ "tools": [] }), "minimum length 1"),
        (CHAT, json!({ "tool_choice": "none" }), "only allowed when"),
    ] {
        assert_refused(&server, post(&server, path, json!([user("hello")]), extra), words);
    }
}

#[test]
fn the_input_count_includes_cached_tokens() {
    for (path, input) in [(RESPONSES, "input_tokens"), (CHAT, "prompt_tokens")] {
        let server = Server::start(|_| Response::text("ok").output_tokens(1000));
        let counts = |tokens: usize| {
            let last = post(&server, path, json!([user("a".repeat(tokens * 4))]), json!({})).last_event();
            let usage = &last.get("response").unwrap_or(&last)["usage"];
            let details = &usage[format!("{input}_details")];
            json!([usage[input], details["cached_tokens"], details["cache_write_tokens"]])
        };
        assert_eq!(
            [2000, 2000, 1000].map(counts),
            [json!([2000, 0, 2000]), json!([2000, 2000, 0]), json!([1000, 0, 0])]
        );
        let usage =
            Usage { input_tokens: 1000, cache_read_tokens: 2000, cache_write_tokens: 2000, output_tokens: 3000 };
        let tally = server.tally();
        assert_eq!((tally.usage, tally.bill), (usage, Cost::from_dollars(0.002 + 0.0004 + 0.005 + 0.036)));
    }
}

#[test]
fn errors_have_the_vendors_shapes() {
    for path in [RESPONSES, CHAT] {
        let server =
            Server::sequence([ApiError::RateLimited { retry_after: Some(2) }, ApiError::OutOfCredit].map(Into::into));
        let throttled = hello(&server, path);
        assert!(throttled.raw.contains("retry-after-ms: 2000"));
        let spent = hello(&server, path);
        server.revoke_key();
        let seen =
            [throttled, spent, hello(&server, path)].map(|answer| json!([answer.status, answer.error()["code"]]));
        assert_eq!(
            json!(seen),
            json!([[429, "rate_limit_exceeded"], [429, "insufficient_quota"], [401, "invalid_api_key"]])
        );
    }
}

#[test]
fn only_responses_reports_a_long_prompt_inside_a_stream() {
    let server = Server::dry();
    server.limit_context(1);
    let (streamed, plain) = (hello(&server, RESPONSES), hello(&server, CHAT));
    assert_eq!((streamed.status, plain.status), (200, 400));
    for error in [&streamed.last_event()["response"]["error"], &plain.error()] {
        assert_eq!(error["code"], "context_length_exceeded");
    }
}
