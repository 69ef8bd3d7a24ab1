//! The Responses API's own features.

use fanfold_core::{Content, StopReason, Turn};
use fanfold_testkit::{Response, Server};
use serde_json::{Value, json};

use crate::rig::{Rig, stream};

fn message(phase: &str, text: &str) -> Value {
    let content = json!([{ "type": "output_text", "text": text }]);
    json!({ "type": "message", "id": format!("msg_{phase}"), "role": "assistant", "phase": phase, "content": content })
}

fn ending(status: &str, response: Value) -> Response {
    stream([json!({ "type": format!("response.{status}"), "response": response })])
}

#[tokio::test]
async fn reasoning_goes_back_only_to_its_model_and_nothing_is_stored() {
    let server = Server::start(|_| Response::thinking("Hmm, é…").and_tool("Look", json!({})));
    let mut rig = Rig::with(&[("OPENAI_BASE_URL", &server.url()), ("OPENAI_API_KEY", server.key())]).with_a_tool();
    rig.take_turn(Content::Image { media_type: "image/png".into(), base64: "AAAA".into() }).await;
    rig.ask().await.unwrap();
    rig.model = "opus";
    rig.ask().await.unwrap();

    let [first, own, other] = &server.requests()[..] else { panic!() };
    assert_eq!((own.thoughts(), other.thoughts()), (&["Hmm, é…".to_owned()][..], &[][..]));
    assert_eq!(own.tool_results()[0].images, ["image/png"]);
    let (first, own) = (first.json(), own.json());
    assert_eq!((&own["store"], &own["tools"][0]["strict"]), (&json!(false), &json!(false)));
    assert!(own["prompt_cache_key"].is_string() && own["prompt_cache_key"] == first["prompt_cache_key"]);
}

#[tokio::test]
async fn commentary_is_not_the_answer_and_phases_go_back() {
    let (remark, answer) = (message("commentary", "Looking."), message("final_answer", "42"));
    let server = Server::sequence([
        ending("completed", json!({ "output": [remark] })),
        ending("completed", json!({ "output": [remark, answer] })),
        Response::empty(),
    ]);
    let mut rig = Rig::everywhere(&server, "openai/sonnet");
    for expected in [(StopReason::OutputLimit, ""), (StopReason::Done, "42")] {
        let reply = rig.take_turn(Content::Text(String::new())).await;
        assert_eq!((reply.stop, &*reply.text()), expected);
        rig.turns.push(Turn::Note("Go on.".into()));
    }
    rig.ask().await.unwrap();
    let body = server.requests()[2].json();
    let phases: Vec<_> = body["input"].as_array().unwrap().iter().filter_map(|item| item["phase"].as_str()).collect();
    assert_eq!(phases, ["commentary", "commentary", "final_answer"]);
}

#[tokio::test]
async fn an_unknown_ending_is_not_trusted_and_a_failure_is_read() {
    let output = [message("final_answer", "Half")];
    let server = Server::sequence([
        ending("incomplete", json!({ "output": output, "incomplete_details": { "reason": "novel" } })),
        ending("failed", json!({ "error": { "code": "context_length_exceeded", "message": "Too long." } })),
        stream([json!({ "type": "error", "code": "insufficient_quota", "message": "Spent." })]),
    ]);
    let rig = Rig::everywhere(&server, "openai/sonnet");
    for words in ["stopped early: incomplete novel", "ContextFull", "the quota is used up"] {
        let unanswered = format!("{:?}", rig.ask().await.unwrap_err());
        assert!(unanswered.contains(words), "{unanswered}");
    }
}

#[tokio::test]
async fn an_account_that_may_not_have_summaries_does_without() {
    let error = json!({ "error": { "param": "reasoning.summary", "code": "unsupported_value", "message": "Verify." } });
    let server = Server::sequence([Response::raw(400, error.to_string()), Response::text("ok")]);
    Rig::everywhere(&server, "openai/sonnet").ask().await.unwrap();
    let summaries: Vec<_> =
        server.requests().iter().map(|request| request.json()["reasoning"]["summary"].clone()).collect();
    assert_eq!(summaries, [json!("auto"), Value::Null]);
}

#[tokio::test]
async fn a_reset_header_counts_when_its_limit_is_used_up() {
    let error = json!({ "error": { "code": "rate_limit_exceeded", "message": "Requests per day." } });
    let response = Response::raw(429, error.to_string())
        .header("x-ratelimit-remaining-requests", "0")
        .header("x-ratelimit-reset-requests", "25h0m1.5s");
    let server = Server::sequence([response]);
    assert!(Rig::everywhere(&server, "openai/sonnet").blocked().await.contains("the quota is used up"));
}
