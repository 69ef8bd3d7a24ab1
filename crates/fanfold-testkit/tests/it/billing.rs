use fanfold_core::{Cost, Usage};
use fanfold_testkit::{Gate, Response, Server};
use serde_json::{Value, json};

use crate::client::{Answer, body, hello, post, receive, send, user};

fn text(letter: &str, tokens: usize) -> Value {
    json!({ "type": "text", "text": letter.repeat(tokens * 4) })
}

fn marked(letter: &str, tokens: usize) -> Value {
    let mut block = text(letter, tokens);
    block["cache_control"] = json!({ "type": "ephemeral" });
    block
}

fn asking(blocks: Vec<Value>) -> Value {
    body(json!([user(blocks)]))
}

/// Tokens read, written, and neither.
fn split(answer: Answer) -> [u64; 3] {
    let usage = &answer.outcome()["usage"];
    ["cache_read_input_tokens", "cache_creation_input_tokens", "input_tokens"]
        .map(|field| usage[field].as_u64().unwrap())
}

#[test]
fn the_bill_follows_the_prices_and_max_tokens() {
    let usage = Usage { input_tokens: 1000, cache_read_tokens: 1000, cache_write_tokens: 1000, output_tokens: 9999 };
    let server = Server::sequence([Response::text("ok").usage(usage)]);
    assert_eq!(post(&server, &hello()).outcome()["usage"]["output_tokens"], 1000);
    assert_eq!(server.tally().usage, Usage { output_tokens: 1000, ..usage });
    assert_eq!(server.tally().bill, Cost::from_dollars(0.002 + 0.0001 + 0.0025 + 0.01));
}

#[test]
fn a_long_prompt_makes_the_whole_of_a_haiku_request_dearer() {
    for (input_tokens, dollars) in [(100_000, 0.01 + 0.0005), (100_001, 0.0500005 + 0.0025)] {
        let usage = Usage { input_tokens, output_tokens: 1000, ..Usage::default() };
        let server = Server::sequence([Response::text("ok").usage(usage)]);
        let mut request = hello();
        request["model"] = json!("claude-haiku-5-5");
        post(&server, &request);
        assert_eq!(server.tally().bill, Cost::from_dollars(dollars));
    }
}

#[test]
fn an_hour_in_the_cache_costs_double() {
    let server = Server::sequence([Response::empty()]);
    let mut request = asking(vec![text("a", 1000)]);
    request["cache_control"] = json!({ "type": "ephemeral", "ttl": "1h" });
    assert_eq!(split(post(&server, &request)), [0, 1000, 0]);
    assert_eq!(server.tally().bill, Cost::from_dollars(0.004));
}

#[test]
fn a_marked_prefix_is_written_once_and_then_read() {
    let server = Server::dry();
    let usage = |blocks| split(post(&server, &asking(blocks)));
    assert_eq!(usage(vec![marked("a", 600), text("b", 10)]), [0, 600, 10]);
    assert_eq!(usage(vec![marked("a", 600), text("c", 10)]), [600, 0, 10]);
    assert_eq!(usage(vec![text("a", 600), marked("c", 10)]), [600, 10, 0]);
    assert_eq!(usage(vec![text("a", 600), text("c", 10)]), [0, 0, 610]);
    assert_eq!(usage(vec![marked("z", 511)]), [0, 0, 511]);
    server.expire_cache();
    assert_eq!(usage(vec![marked("a", 600)]), [0, 600, 0]);
}

#[test]
fn whatever_comes_earlier_is_part_of_the_prefix() {
    let server = Server::dry();
    let mut request = asking(vec![marked("m", 100)]);
    request["system"] = json!([marked("s", 600)]);
    post(&server, &request);
    let read_after = |field: &str, value| {
        let mut changed = request.clone();
        changed[field] = value;
        split(post(&server, &changed))[0]
    };
    assert_eq!(read_after("max_tokens", json!(5)), 700);
    assert_eq!(read_after("output_config", json!({ "effort": "low" })), 600);
    assert_eq!(read_after("system", json!([marked("t", 600)])), 0);
    assert_eq!(read_after("tools", json!([{ "name": "T", "input_schema": { "type": "object" } }])), 0);
    assert_eq!(read_after("model", json!("claude-opus-5-5")), 0);
}

#[test]
fn a_breakpoint_looks_back_twenty_positions() {
    let server = Server::dry();
    post(&server, &asking(vec![marked("a", 600)]));
    for (between, read) in [(18, 600), (19, 0)] {
        let blocks = [vec![text("a", 600)], vec![text(&between.to_string(), 1); between], vec![marked("c", 1)]];
        assert_eq!(split(post(&server, &asking(blocks.concat())))[0], read);
    }
}

#[test]
fn an_entry_is_readable_once_its_reply_begins() {
    let (before, midway) = (Gate::new(), Gate::new());
    let ok = || Response::text("ok");
    let server = Server::sequence([ok().held(&before).held_midway(&midway), Response::silence(), ok()]);
    let request = asking(vec![marked("a", 600)]);
    let first = send(&server, &request);
    server.wait_for_request(1);
    let _unanswered = send(&server, &request);
    server.wait_for_request(2);
    before.open();
    server.wait_until(|tally| tally.usage.cache_write_tokens == 600);
    assert_eq!(split(post(&server, &request)), [600, 0, 0]);
    midway.open();
    assert_eq!(split(receive(first)), [0, 600, 0]);
}

#[test]
fn requests_that_arrive_together_all_write() {
    let gate = Gate::new();
    let server = Server::sequence(vec![Response::text("ok").held(&gate); 2]);
    let sockets = [(); 2].map(|()| send(&server, &asking(vec![marked("a", 600)])));
    server.wait_for_request(2);
    gate.open();
    assert_eq!(sockets.map(receive).map(split), [[0, 600, 0]; 2]);
}
