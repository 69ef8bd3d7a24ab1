use fanfold_testkit::{Response, Server};
use serde_json::{Value, json};

use crate::client::{assistant, body, hello, post, receive, send_with, user};

#[track_caller]
fn assert_refused(server: &Server, body: &Value, words: &str) {
    let answer = post(server, body);
    assert_eq!(answer.status, 400, "{body}");
    assert_eq!(answer.error()["type"], "invalid_request_error");
    let refusals = server.take_refusals();
    assert_eq!(json!(refusals), json!([answer.error()["message"]]));
    assert!(refusals[0].contains(words), "{refusals:?}");
}

#[test]
fn ill_formed_conversations_are_refused() {
    let call = |id| json!({ "type": "tool_use", "id": id, "name": "Read", "input": {} });
    let result = |id| json!({ "type": "tool_result", "tool_use_id": id, "content": "done" });
    let text = |text| json!({ "type": "text", "text": text });
    let answered = |calls: Value, results: Value| json!([user("go"), assistant(calls), user(results)]);
    let marked = json!({ "type": "text", "text": "x", "cache_control": { "type": "ephemeral" } });
    let mute_error = json!({ "type": "tool_result", "tool_use_id": "a", "content": "", "is_error": true });
    let server = Server::dry();
    for (messages, words) in [
        (answered(json!([call("a")]), json!("more")), "without `tool_result` blocks immediately after: a."),
        (answered(json!([call("a"), call("b")]), json!([result("a")])), "immediately after: b."),
        (answered(json!([call("a")]), json!([text("note"), result("a")])), "immediately after: a."),
        (answered(json!([call("a")]), json!([result("a"), result("a")])), "unexpected `tool_use_id`"),
        (answered(json!([call("a"), call("a")]), json!([result("a")])), "ids must be unique"),
        (answered(json!([call("a")]), json!([mute_error])), "cannot be empty if `is_error`"),
        (answered(json!([]), json!("more")), "non-empty content"),
        (json!([user(json!([result("a")]))]), "unexpected `tool_use_id`"),
        (json!([user(json!([text("")]))]), "must be non-empty"),
        (json!([user(" \n")]), "non-whitespace"),
        (json!([user("")]), "non-empty content"),
        (json!([]), "at least one message"),
        (json!([user("go"), assistant("Well,")]), "must end with a user message"),
        (json!([user(vec![marked; 5])]), "maximum of 4 blocks with cache_control"),
        (json!([user(json!([{ "type": "text", "text": "x", "index": 0 }]))]), "content.0.index: Extra inputs"),
    ] {
        assert_refused(&server, &body(messages), words);
    }
    assert_eq!(server.tally().requests, 0);

    let split = [user("go"), assistant(vec![call("a"), call("b")]), user(vec![result("b")]), user(vec![result("a")])];
    assert_eq!(post(&server, &body(json!(split))).status, 200);
}

#[test]
fn ill_formed_settings_are_refused() {
    let tool = |schema: Value| json!({ "name": "T", "input_schema": schema });
    let plain = tool(json!({ "type": "object" }));
    let server = Server::dry();
    for (field, value, words) in [
        ("tool_choice", json!({ "type": "any" }), "not supported"),
        ("tool_choice", json!({ "type": "tool", "name": "T" }), "not supported"),
        ("tools", json!([tool(json!({ "type": "array" }))]), "input_schema.type: Input should be 'object'"),
        ("tools", json!([tool(json!({}))]), "input_schema.type"),
        ("tools", json!([tool(json!({ "type": "object", "anyOf": [] }))]), "at the top level"),
        ("tools", json!([tool(json!({ "type": "object", "properties": { "a b": {} } }))]), "Property keys"),
        ("tools", json!([plain, plain]), "must be unique"),
        ("system", json!([{ "type": "text", "text": "" }]), "must be non-empty"),
        ("effort", json!("high"), "effort: Extra inputs are not permitted"),
        ("output_config", json!({ "effort": "most" }), "output_config.effort"),
        ("max_tokens", json!(-1), "max_tokens"),
    ] {
        let mut body = hello();
        body[field] = value;
        assert_refused(&server, &body, words);
    }

    let mut unbounded = hello();
    unbounded.as_object_mut().unwrap().remove("max_tokens");
    assert_refused(&server, &unbounded, "max_tokens: Field required");
    assert_eq!(receive(send_with(&server, "", &hello())).status, 400);
    assert_eq!(server.take_refusals(), ["anthropic-version: header is required"]);
    assert_eq!(receive(send_with(&server, "anthropic-version: 2026-10-21\r\n", &hello())).status, 200);
}

#[test]
fn thinking_comes_back_only_unchanged_and_to_its_model() {
    let server = Server::start(|_| Response::thinking("Hmm.").and_text("Yes."));
    let faithful = body(json!([user("go"), assistant(post(&server, &hello()).content()), user("more")]));
    assert_eq!(post(&server, &faithful).status, 200);
    assert_eq!(server.requests()[1].thoughts(), ["Hmm."]);
    for pointer in ["/messages/1/content/0/thinking", "/messages/1/content/0/signature", "/model"] {
        let mut changed = faithful.clone();
        *changed.pointer_mut(pointer).unwrap() = "other".into();
        assert_refused(&server, &changed, "Invalid `signature`");
    }
}

#[test]
fn any_damage_to_a_request_gets_an_answer() {
    fn damage(value: &mut Value, random: &mut fastrand::Rng) {
        let children: Vec<_> = match value {
            Value::Array(items) => items.iter_mut().collect(),
            Value::Object(fields) => fields.values_mut().collect(),
            _ => Vec::new(),
        };
        match random.choice(children).filter(|_| random.u8(..8) > 0) {
            Some(child) => damage(child, random),
            None => {
                *value = random.choice([json!(null), json!(""), json!("x"), json!(1), json!([1]), json!({})]).unwrap()
            }
        }
    }
    let call = json!([{ "type": "tool_use", "id": "a", "name": "T", "input": {} }]);
    let result = json!([{ "type": "tool_result", "tool_use_id": "a", "content": [{ "type": "text", "text": "x" }] }]);
    let mut whole = body(json!([user("go"), assistant(call), user(result)]));
    whole["tools"] = json!([{ "name": "T", "input_schema": { "type": "object" } }]);
    let (server, mut random) = (Server::dry(), fastrand::Rng::with_seed(1));
    for _ in 0..500 {
        let mut body = whole.clone();
        damage(&mut body, &mut random);
        let status = post(&server, &body).status;
        assert!(matches!((status, server.take_refusals().len()), (200, 0) | (400, 1)), "{status} for {body}");
    }
}

#[test]
#[should_panic(expected = "at least one message")]
fn a_refusal_that_nobody_took_fails_the_test() {
    post(&Server::dry(), &body(json!([])));
}

#[test]
#[should_panic(expected = "script panicked")]
fn a_panic_in_the_script_fails_the_test() {
    post(&Server::sequence([]), &hello());
}
