//! Text and structured answers.

use fanfold_core::Cause;
use fanfold_testkit::{Response, Server};
use serde_json::{Value, json};

use crate::rig::Rig;

fn counted() -> Value {
    json!({ "schema": { "type": "object", "properties": { "n": { "type": "integer" } }, "required": ["n"] } })
}

#[tokio::test]
async fn text_is_returned_as_it_is() {
    let rig = Rig::answering([Response::thinking("Hmm").and_text(" spaced \n"), Response::empty()]);
    assert_eq!(rig.run(json!({})).await.result, Ok(json!(" spaced \n")));
    assert_eq!(rig.run(json!({})).await.result, Ok(json!("")));
}

#[tokio::test]
async fn a_cut_reply_is_continued_and_joined() {
    let cut = |text| Response::text(text).at_output_limit();
    let rig =
        Rig::answering([cut("on"), Response::thinking("Hmm").at_output_limit(), cut("e tw"), Response::text("o")]);
    assert_eq!(rig.run(json!({})).await.result, Ok(json!("one two")));
}

#[tokio::test]
async fn a_reply_that_never_ends_is_not_passed_off_as_whole() {
    let rig = Rig::new(Server::start(|_| Response::text("more").at_output_limit()));
    assert_eq!((rig.run(json!({})).await.failure().cause, rig.server.tally().requests), (Cause::MaxTurns, 9));
}

#[tokio::test]
async fn a_refusal_is_a_dead_end() {
    let done = Rig::answering([Response::refusal()]).run(json!({})).await;
    assert_eq!((done.failure().cause, done.failure().dead_end), (Cause::Refusal, true));
}

#[tokio::test]
async fn a_bad_value_is_answered_with_its_faults_and_a_near_one_is_coerced() {
    let answers = [json!({ "n": "many" }), json!({ "n": "3", "extra": true })].map(Response::structured);
    let rig = Rig::answering([Response::text("three")].into_iter().chain(answers));
    assert_eq!(rig.run(counted()).await.result, Ok(json!({ "n": 3, "extra": true })));
    let requests = rig.server.requests();
    assert!(requests[1].last_user_text().contains("StructuredOutput"));
    assert!(requests[2].tool_results()[0].is_error && requests[2].tool_results()[0].text.contains("many"));
}

#[tokio::test]
async fn five_tries_fail_with_the_rejected_text_and_a_resume_gets_five_more() {
    let rig = Rig::new(Server::start(|request| match request.turn() {
        ..10 => Response::structured(json!({ "wrong": "my answer" })),
        _ => Response::structured(json!({ "n": 1 })),
    }));
    let failed = rig.run(counted()).await;
    assert_eq!((failed.failure().cause, rig.server.tally().requests), (Cause::Schema, 5));
    assert!(failed.failure().message.contains("my answer"));
    assert_eq!(rig.resume(counted(), &failed.recording.turns, None).await.result, Ok(json!({ "n": 1 })));
}

#[tokio::test]
async fn a_schema_that_a_tool_cannot_have_is_wrapped_and_means_the_same() {
    let tree = json!({ "type": "array", "items": { "anyOf": [{ "$ref": "#/$defs/enum" }, { "$ref": "#" }] },
                       "$defs": { "enum": { "$ref": "#/$defs/leaf" }, "leaf": { "type": "integer" } } });
    let mut identified = tree.clone();
    identified["$id"] = "urn:tree".into();
    for (schema, answer) in [
        (json!({ "type": "string" }), json!("text")),
        (json!({ "type": ["object", "null"] }), json!(null)),
        (json!({ "type": "object", "anyOf": [{ "required": ["a"] }] }), json!({ "a": 1 })),
        (json!({ "type": "object", "properties": { "名前 x": {} } }), json!({ "名前 x": 1 })),
        (tree, json!([1, [2]])),
        (identified, json!([1, [2]])),
    ] {
        let input = json!({ "value": answer });
        let rig = Rig::answering([Response::structured(input.clone())]);
        assert_eq!(rig.run(json!({ "schema": schema })).await.result, Ok(answer));
        let offered =
            fanfold_core::Schema::new(&rig.server.requests()[0].tool("StructuredOutput").unwrap().input_schema);
        assert_eq!(offered.unwrap().check(&input), Ok(()));
    }
}
