use std::{
    io::{BufRead, BufReader},
    time::Duration,
};

use fanfold_core::Schema;
use fanfold_testkit::{ApiError, Gate, Response, Server, ToolOutput};
use serde_json::json;

use crate::client::{Answer, MODEL, assistant, body, hello, post, receive, send, user};

fn answer(response: Response) -> Answer {
    post(&Server::sequence([response]), &hello())
}

#[test]
fn a_script_sees_the_conversation() {
    let calls = Response::text("Läuft.").and_tool("Read", json!({ "file_path": "a" })).and_tool("Glob", json!({}));
    let server = Server::sequence([calls, Response::text("Done.")]);
    let first = post(&server, &hello());
    assert_eq!(first.outcome()["delta"]["stop_reason"], "tool_use");
    let reply = first.content();
    assert_eq!((&reply[0]["text"], &reply[1]["input"]), (&json!("Läuft."), &json!({ "file_path": "a" })));

    let results = json!([
        { "type": "tool_result", "tool_use_id": reply[1]["id"], "content": "gone", "is_error": true },
        { "type": "tool_result", "tool_use_id": reply[2]["id"] },
        { "type": "text", "text": "Hurry." },
    ]);
    let mut next = body(json!([user("hello"), assistant(reply), user(results)]));
    next["system"] = "Be brief.".into();
    next["output_config"] = json!({ "effort": "low" });
    next["tools"] = json!([{ "name": "Read", "input_schema": { "type": "object" } }]);
    assert_eq!(post(&server, &next).last_event()["type"], "message_stop");

    let request = server.wait_for_request(2);
    assert_eq!((request.number(), request.turn(), request.max_tokens()), (2, 2, 1000));
    assert_eq!(
        [request.model(), request.system(), request.prompt(), request.last_user_text()],
        [MODEL, "Be brief.", "hello", "Hurry."]
    );
    assert_eq!((request.tool_names(), request.effort()), (vec!["Read"], Some("low")));
    let failed = ToolOutput { tool: "Read".into(), text: "gone".into(), images: vec![], is_error: true };
    assert_eq!(request.tool_results(), [failed, ToolOutput { tool: "Glob".into(), ..ToolOutput::default() }]);
    assert_eq!((request.header("x-api-key"), request.json()), (Some(server.key()), next));
}

#[test]
fn a_dry_server_says_ok_or_fills_the_schema() {
    let server = Server::dry();
    assert_eq!(post(&server, &hello()).content(), [json!({ "type": "text", "text": "ok" })]);
    let schema = json!({ "type": "object", "properties": { "sure": { "type": "boolean" } } });
    let mut asking = hello();
    asking["tools"] = json!([{ "name": "StructuredOutput", "input_schema": schema }]);
    assert_eq!(post(&server, &asking).content()[0]["input"], Schema::fill(&schema));
}

#[test]
fn replies_end_for_their_reasons() {
    assert_eq!(answer(Response::refusal()).outcome()["delta"]["stop_reason"], "refusal");
    let cut = answer(Response::tool("Write", json!({ "content": "abcdefghijkl" })).at_output_limit());
    assert_eq!(cut.outcome()["delta"]["stop_reason"], "max_tokens");
    assert_eq!(cut.content()[0]["input"], "{\"content\":\"a");
}

#[test]
fn errors_have_the_vendors_shapes() {
    let until = || "2031-01-01 at 00:00 UTC".to_owned();
    for (error, status, kind, sent) in [
        (ApiError::PromptTooLong { tokens: 9, maximum: 8 }, 400, "invalid_request_error", "9 tokens > 8 maximum"),
        (ApiError::OutOfCredit, 400, "invalid_request_error", "credit balance is too low"),
        (ApiError::UsageLimit { until: until() }, 400, "invalid_request_error", "regain access on 2031-01-01"),
        (ApiError::Unauthorized, 401, "authentication_error", "x-should-retry: false"),
        (ApiError::UnknownModel, 404, "not_found_error", MODEL),
        (ApiError::RateLimited { retry_after: Some(7) }, 429, "rate_limit_error", "retry-after: 7"),
        (ApiError::QuotaSpent { until: until() }, 429, "rate_limit_error", "enforced_spend_limit_reached"),
        (ApiError::Internal, 500, "api_error", "request-id: req_"),
        (ApiError::Overloaded, 529, "overloaded_error", "x-should-retry: true"),
    ] {
        let answer = answer(error.into());
        assert_eq!((answer.status, answer.error()["type"].as_str()), (status, Some(kind)));
        assert!(answer.raw.contains(sent), "{}", answer.raw);
    }
}

#[test]
fn streams_break_in_every_way() {
    const END_OF_BODY: &str = "\r\n0\r\n\r\n";
    let partial = || Response::text("Half");
    assert_eq!(answer(partial().then_error(ApiError::Overloaded)).last_event()["error"]["type"], "overloaded_error");
    let cut = answer(partial().then_cut());
    assert!(cut.last_event()["type"] == "message_delta" && cut.raw.ends_with(END_OF_BODY));
    let dropped = answer(partial().then_disconnect());
    assert!(dropped.last_event()["type"] == "content_block_stop" && !dropped.raw.ends_with(END_OF_BODY));
    assert_eq!(answer(Response::disconnect()).raw, "");
}

#[test]
fn a_client_that_leaves_is_noticed() {
    let late = Response::text("Late").after(Duration::from_secs(3600));
    for response in [Response::silence(), Response::text("Half").then_silence(), late] {
        let server = Server::sequence([response]);
        let socket = send(&server, &hello());
        server.wait_for_request(1);
        assert_eq!(server.tally().hang_ups, 0);
        drop(socket);
        server.wait_for_hang_up();
        assert_eq!(server.tally().in_flight, 0);
    }
}

#[tokio::test]
async fn keep_alives_go_on_until_the_client_leaves() {
    let server = Server::sequence([Response::keep_alives(Duration::from_millis(1))]);
    let lines = BufReader::new(send(&server, &hello())).lines().map(Result::unwrap);
    assert_eq!(lines.filter(|line| line == "event: ping").take(5).count(), 5);
    server.until(|tally| tally.hang_ups == 1).await;
}

#[test]
fn only_so_many_are_accepted_at_once() {
    let gate = Gate::new();
    let held = gate.clone();
    let server = Server::start(move |_| Response::text("ok").held(&held));
    server.accept_at_once(2);
    let sockets = [send(&server, &hello()), send(&server, &hello())];
    server.wait_for_request(2);
    assert_eq!(post(&server, &hello()).status, 429);
    gate.release(1);
    server.wait_until(|tally| tally.in_flight == 1);
    gate.open();
    assert_eq!(sockets.map(|socket| receive(socket).status), [200, 200]);
    assert_eq!(post(&server, &hello()).status, 200);
    let tally = server.tally();
    assert_eq!((tally.requests, tally.throttled, tally.peak_concurrency, tally.hang_ups), (3, 1, 2, 0));
}

#[test]
fn the_key_is_revoked_and_restored() {
    let server = Server::dry();
    server.revoke_key();
    assert_eq!(post(&server, &hello()).status, 401);
    server.restore_key();
    assert_eq!(post(&server, &hello()).status, 200);
    assert_eq!((server.tally().unauthorized, server.tally().requests), (1, 1));
}

#[test]
fn a_prompt_past_the_context_is_too_long() {
    let server = Server::dry();
    server.limit_context(1);
    assert_eq!(post(&server, &hello()).error()["message"], "prompt is too long: 2 tokens > 1 maximum");
}

#[test]
fn two_thousand_requests_are_held_at_once() {
    let gate = Gate::new();
    let held = gate.clone();
    let server = Server::for_benchmark(move |_| Response::text("ok").held(&held));
    let sockets: Vec<_> = (0..2000).map(|_| send(&server, &hello())).collect();
    server.wait_until(|tally| tally.in_flight == 2000);
    gate.open();
    assert!(sockets.into_iter().all(|socket| receive(socket).status == 200));
}
