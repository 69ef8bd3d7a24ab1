//! Chat completions, in the shapes that each server gives them.

use fanfold_core::{Content, Cost, StopReason, Turn, Usage};
use fanfold_models::Unanswered;
use fanfold_testkit::{Response, Server};
use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::TcpListener,
};

use crate::rig::{Rig, stream};

fn chunks(deltas: impl IntoIterator<Item = Value>, reason: &str, usage: Value) -> Vec<String> {
    let deltas = deltas.into_iter().map(|delta| json!({ "choices": [{ "delta": delta, "finish_reason": null }] }));
    let end = json!({ "choices": [{ "finish_reason": reason }], "usage": usage });
    deltas.chain([end]).map(|chunk| chunk.to_string()).chain(["[DONE]".to_owned()]).collect()
}

fn look(extra: Value) -> Value {
    json!({ "id": "a", "function": { "name": "Look", "arguments": "{}" }, "extra_content": extra })
}

#[tokio::test]
async fn calls_are_told_apart_whatever_a_server_leaves_out_or_repeats() {
    let server = Server::start(|request| {
        let mut rng = fastrand::Rng::with_seed(request.number() as u64);
        let (indexes, ids, repeats) = (rng.u8(..3), rng.u8(..3), rng.bool());
        let mut deltas = Vec::new();
        for call in 0..3 {
            let arguments = json!({ "at": call }).to_string();
            let pieces = arguments.split_at(rng.usize(1..arguments.len()));
            for (piece, is_first) in [(pieces.0, true), (pieces.1, false)] {
                let index = [None, Some(0), Some(call)][usize::from(indexes)];
                let id = [None, Some(0), Some(call)][usize::from(ids)].map(|id| format!("id{id}"));
                let (id, name) = if is_first || repeats { (id, Some("Look")) } else { (None, None) };
                let call = json!({ "index": index, "id": id, "function": { "name": name, "arguments": piece } });
                deltas.push(json!({ "content": null, "tool_calls": [call] }));
            }
        }
        stream(chunks(deltas, "stop", Value::Null))
    });
    let mut rig = Rig::everywhere(&server, "chat/x");
    for _ in 0..60 {
        let reply = rig.take_turn(Content::Text("seen".into())).await;
        let inputs: Vec<_> = reply.tool_calls().map(|call| call.input["at"].as_u64()).collect();
        assert_eq!((reply.stop, inputs), (StopReason::ToolUse, vec![Some(0), Some(1), Some(2)]));
    }
}

#[tokio::test]
async fn geminis_signatures_go_back_and_its_thinking_is_billed() {
    let signed = json!({ "google": { "thought_signature": "sealed" } });
    let usage = json!({ "prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 115 });
    let server = Server::sequence([
        Response::tool("Look", json!({})),
        stream(chunks([json!({ "tool_calls": [look(signed.clone())] })], "stop", usage)),
        stream(chunks([], "function_call_filter: MALFORMED_FUNCTION_CALL", Value::Null)),
    ]);
    let mut rig = Rig::everywhere(&server, "chat/x");
    rig.take_turn(Content::Text("seen".into())).await;
    rig.model = "gemini/sonnet";
    assert_eq!(rig.take_turn(Content::Text("seen".into())).await.usage.output_tokens, 105);
    assert!(rig.ask().await.unwrap().tool_calls().next().unwrap().garbled);

    let body = server.requests()[2].json();
    let extra = |message: usize| &body["messages"][message]["tool_calls"][0]["extra_content"];
    assert_eq!(extra(2)["google"]["thought_signature"], "skip_thought_signature_validator");
    assert_eq!(*extra(4), signed);
}

#[tokio::test]
async fn openrouters_reasoning_is_joined_and_its_charge_is_the_bill() {
    let detail = |text: &str, signature: Option<&str>| json!({ "type": "reasoning.text", "index": 0, "text": text, "signature": signature });
    let deltas = [
        json!({ "reasoning": "Hm", "reasoning_details": [detail("Hm", None)] }),
        json!({ "reasoning_details": [detail("m.", Some("sealed"))], "tool_calls": [look(Value::Null)] }),
    ];
    let usage = json!({ "prompt_tokens": 10, "completion_tokens": 5, "cost": 0.25 });
    let server = Server::sequence([stream(chunks(deltas, "tool_calls", usage)), Response::text("ok")]);
    let mut rig = Rig::everywhere(&server, "openrouter/sonnet");
    rig.take_turn(Content::Text("seen".into())).await;
    rig.ask().await.unwrap();

    assert_eq!(rig.recording().bills[0].cost, Cost::from_dollars(0.25));
    let body = server.requests()[1].json();
    assert_eq!(body["messages"][2]["reasoning_details"], json!([detail("Hmm.", Some("sealed"))]));
    assert_eq!(body["cache_control"]["type"], "ephemeral");
}

#[tokio::test]
async fn reasoning_in_the_text_is_no_answer_and_goes_back_only_to_its_model() {
    let pieces = ["<thi", "nk>Hm.</th", "ink>\n\nLooking."].map(|piece| json!({ "content": piece }));
    let deltas = pieces.into_iter().chain([json!({ "tool_calls": [look(Value::Null)] })]);
    let first = stream(chunks(deltas, "tool_calls", Value::Null));
    let server = Server::sequence([first, Response::text("ok"), Response::text("ok")]);
    let mut rig = Rig::everywhere(&server, "chat/x");
    assert_eq!(rig.take_turn(Content::Text("seen".into())).await.text(), "Looking.");
    for (model, content) in [("chat/x", "<think>Hm.</think>\n\nLooking."), ("chat/y", "Looking.")] {
        rig.model = model;
        rig.ask().await.unwrap();
        assert_eq!(server.requests().last().unwrap().json()["messages"][2]["content"], content);
    }
}

#[tokio::test]
async fn a_whole_reply_is_bought_once_however_its_end_is_marked() {
    let call = json!({ "function": { "name": "Look", "arguments": "{}" } });
    let said = json!({ "content": "hi", "tool_calls": [call, call] });
    let choice = |choice: Value| json!({ "choices": [choice], "usage": { "prompt_tokens": 7 } }).to_string();
    let (delta, done) = (choice(json!({ "delta": said })), "[DONE]".to_owned());
    let message = choice(json!({ "message": said, "finish_reason": "stop" }));
    for response in [
        stream([&delta, &choice(json!({ "finish_reason": "stop" }))]),
        stream([&delta, &done]),
        stream([&delta, &choice(json!({ "finish_reason": "eos_token" })), &done]),
        stream([&message, &done]),
        stream([&delta, &message, &done]),
        Response::raw(200, &message).header("content-type", "application/json"),
    ] {
        let server = Server::sequence([response.clone()]);
        let rig = Rig::everywhere(&server, "chat/x");
        let reply = rig.ask().await.unwrap();
        let calls = reply.tool_calls().filter(|call| !call.garbled).count();
        assert_eq!((&*reply.text(), calls, reply.usage.input_tokens), ("hi", 2, 7), "{response:?}");
        assert_eq!((reply.stop, rig.lost()), (StopReason::ToolUse, vec![false]), "{response:?}");
    }
    for unfinished in [stream([&delta]), stream([&done])] {
        let server = Server::sequence([unfinished, Response::text("whole")]);
        assert_eq!(Rig::everywhere(&server, "chat/x").ask().await.unwrap().text(), "whole");
    }
}

#[tokio::test]
async fn a_reply_with_no_reason_that_used_its_whole_limit_was_cut() {
    let server = Server::start(|request| {
        let usage = json!({ "prompt_tokens": 7, "completion_tokens": request.max_tokens() });
        stream(chunks([json!({ "content": "par" })], "", usage))
    });
    assert_eq!(Rig::everywhere(&server, "chat/gpt-5.6-terra").ask().await.unwrap().stop, StopReason::OutputLimit);
}

#[tokio::test]
async fn an_error_in_a_servers_own_form_is_quoted_without_the_key() {
    for (status, body, words) in [
        (400, r#"{"detail":"Model xyz is not loaded for KEY"}"#, "Model xyz is not loaded for [key]"),
        (422, r#"{"detail":[{"msg":"Extra inputs are not permitted"}]}"#, "Extra inputs are not permitted"),
        (400, r#"{"message":"maximum context length is 8"}"#, "ContextFull"),
        (401, "KEY has expired", "[key] has expired"),
    ] {
        let server = Server::start(move |request| {
            let key = request.header("authorization").unwrap().trim_start_matches("Bearer ");
            Response::raw(status, body.replace("KEY", key))
        });
        let unanswered = format!("{:?}", Rig::everywhere(&server, "chat/x").ask().await.unwrap_err());
        assert!(unanswered.contains(words) && !unanswered.contains("base_url"), "{unanswered}");
        assert_eq!(server.tally().requests, 1);
    }
}

#[tokio::test]
async fn a_reply_with_no_usage_is_not_free() {
    let server = Server::start(|_| stream(chunks([json!({ "content": "word ".repeat(300) })], "stop", Value::Null)));
    let rig = Rig::everywhere(&server, "gemini/sonnet");
    rig.ask().await.unwrap();
    let bill = &rig.recording().bills[0];
    assert!(bill.estimated && bill.cost > Cost::ZERO && bill.usage.output_tokens >= 300, "{bill:?}");
}

#[tokio::test]
async fn a_free_model_keeps_its_reasoning_and_is_given_no_limit_that_it_might_refuse() {
    let server = Server::start(|_| Response::thinking("Hmm.").and_tool("Look", json!({})));
    let mut rig = Rig::everywhere(&server, "chat/x");
    rig.take_turn(Content::Text("seen".into())).await;
    rig.ask().await.unwrap();
    let request = &server.requests()[1];
    assert_eq!((request.thoughts(), &request.json()["max_tokens"]), (&["Hmm.".to_owned()][..], &Value::Null));
    assert_eq!(rig.recording().spent(), Cost::ZERO);
}

/// Asks an imitation of Ollama that has loaded the model with `context`, and that saw `seen` tokens of the prompt.
async fn ask_ollama(prompt_bytes: usize, context: u64, seen: u64) -> Result<Usage, Unanswered> {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let mut rig = Rig::with(&[("OLLAMA_HOST", &listener.local_addr().unwrap().to_string())]);
    (rig.model, rig.turns) = ("ollama/qwen3", vec![Turn::Task("x".repeat(prompt_bytes))]);
    let serve = async {
        loop {
            let (mut socket, mut head) = (BufReader::new(listener.accept().await.unwrap().0), String::new());
            while socket.read_line(&mut head).await.unwrap() > 2 {}
            let length = head.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
            socket.read_exact(&mut vec![0; length.unwrap_or(0)]).await.unwrap();
            let body = if head.starts_with("GET /api/ps ") {
                json!({ "models": [{ "name": "qwen3:latest", "context_length": context }] }).to_string()
            } else {
                assert!(head.starts_with("POST /v1/chat/completions "), "{head}");
                let usage = json!({ "prompt_tokens": seen, "completion_tokens": 1 });
                let choices = json!([{ "delta": { "content": "ok" }, "finish_reason": "stop" }]);
                let chunk = json!({ "system_fingerprint": "fp_ollama", "choices": choices, "usage": usage });
                format!("data: {chunk}\n\ndata: [DONE]\n\n")
            };
            let response =
                format!("HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\nconnection: close\r\n\r\n{body}");
            socket.write_all(response.as_bytes()).await.unwrap();
        }
    };
    tokio::select! {
        answer = rig.ask() => answer.map(|reply| reply.usage),
        never = serve => never,
    }
}

#[tokio::test]
async fn an_answer_to_a_prompt_that_ollama_cut_is_not_passed_on() {
    assert_eq!(ask_ollama(14_000, 4_096, 3_300).await.unwrap().input_tokens, 3_300);
    // Prose, dense text, and prose as older versions cut it.
    for (bytes, seen) in [(40_000, 2_050), (6_000, 2_050), (20_000, 4_096)] {
        let unanswered = format!("{:?}", ask_ollama(bytes, 4_096, seen).await.unwrap_err());
        assert!(unanswered.contains("Blocked") && unanswered.contains("OLLAMA_CONTEXT_LENGTH"), "{unanswered}");
    }
    assert!(matches!(ask_ollama(200_000, 32_768, 16_386).await, Err(Unanswered::ContextFull(_))));
}
