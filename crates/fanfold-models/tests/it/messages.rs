//! The Messages API's format, caching and bills.

use std::sync::Arc;

use fanfold_core::{Block, Content, Cost, Effort, Halt, StopReason, Turn};
use fanfold_testkit::{Response, Server};
use serde_json::{Value, json};

use crate::rig::{Rig, stream};

#[tokio::test]
async fn thinking_goes_back_only_to_its_model_under_its_preamble() {
    let server = Server::start(|_| Response::thinking("Hmm, é…").and_text(" ").and_tool("Look", json!({ "at": 1 })));
    let mut rig = Rig::new(&server).with_a_tool();
    let image = Content::Image { media_type: "image/png".into(), base64: "AAAA".into() };
    let reply = rig.take_turn(image).await;
    assert_eq!((&*reply.model, reply.stop), ("anthropic/claude-sonnet-5-5", StopReason::ToolUse));
    assert_eq!(reply.tool_calls().next().unwrap().input, json!({ "at": 1 }));

    rig.ask().await.unwrap();
    rig.model = "opus";
    rig.ask().await.unwrap();
    rig.model = "sonnet";
    rig.turns.push(Turn::Preamble(Arc::new(rig.preamble.clone())));
    rig.ask().await.unwrap();

    let requests = server.requests();
    assert_eq!(requests[1].thoughts(), ["Hmm, é…"]);
    assert_eq!(requests[1].tool_results()[0].images, ["image/png"]);
    assert!(requests[2].thoughts().is_empty() && requests[3].thoughts().is_empty());
}

#[tokio::test]
async fn nothing_blank_or_unfinished_is_sent() {
    let cut_call = Response::tool("Look", json!({ "at": "something long" })).at_output_limit();
    let server = Server::sequence([Response::thinking("Hmm").at_output_limit(), cut_call, Response::empty()]);
    let mut rig = Rig::new(&server).with_a_tool();
    rig.turns = vec![Turn::Task(" \n".into())];
    rig.take_turn(Content::Text(String::new())).await;
    rig.turns.push(Turn::Note("Go on.".into()));
    assert!(rig.take_turn(Content::Text(String::new())).await.tool_calls().all(|call| call.garbled));
    assert_eq!(rig.ask().await.unwrap().blocks, []);
}

#[tokio::test]
async fn each_turn_reads_the_last_from_the_cache_and_is_billed_as_the_server_bills() {
    let server =
        Server::start(|_| (0..15).fold(Response::empty(), |reply, n| reply.and_tool("Look", json!({ "at": n }))));
    let mut rig = Rig::new(&server).with_a_tool();
    let mut cached = 0;
    for _ in 0..4 {
        let usage = rig.take_turn(Content::Text("語 seen ".repeat(100))).await.usage;
        assert_eq!(usage.cache_read_tokens, cached);
        cached += usage.cache_write_tokens;
    }
    let recording = rig.recording();
    assert_eq!(recording.spent(), server.tally().bill);
    assert!(recording.bills.iter().zip(&recording.reservations).all(|(bill, reserved)| bill.cost < reserved.least));
    assert_eq!(server.tally().connections, 1);
}

#[tokio::test]
async fn a_prompt_that_nothing_follows_is_not_written_to_the_cache() {
    let server = Server::dry();
    let mut rig = Rig::new(&server);
    rig.turns = vec![Turn::Task("word ".repeat(5_000))];
    assert_eq!(rig.ask().await.unwrap().usage.cache_write_tokens, 0);
}

#[tokio::test]
async fn effort_and_thinking_suit_the_model() {
    let server = Server::dry();
    let mut rig = Rig::new(&server);
    rig.effort = Some(Effort::Xhigh);
    for (model, effort, thinking) in [
        ("opus", Some("xhigh"), json!("adaptive")),
        ("claude-sonnet-4-6", Some("high"), json!("adaptive")),
        ("claude-haiku-4-5-20251001", None, Value::Null),
    ] {
        rig.model = model;
        rig.ask().await.unwrap();
        let request = server.requests().pop().unwrap();
        assert_eq!((request.effort(), &request.json()["thinking"]["type"]), (effort, &thinking));
    }
}

#[tokio::test]
async fn max_tokens_shrinks_to_the_grant() {
    let server = Server::start(|_| Response::text("long").output_tokens(1_000_000));
    let rig = Rig::new(&server);
    rig.ask().await.unwrap();
    assert_eq!(server.requests()[0].max_tokens(), 32_000);

    let grant = Cost::from_dollars(0.1);
    rig.host.limit_grants(grant);
    rig.ask().await.unwrap();
    assert!((Cost::from_dollars(0.099)..=grant).contains(&rig.recording().bills[1].cost));

    rig.host.limit_grants(Cost::from_dollars(0.04));
    assert_eq!((rig.ask().await, server.tally().requests), (Err(Halt::Stopped.into()), 2));
}

#[tokio::test]
async fn an_unknown_price_is_the_dearest_and_says_so() {
    let server = Server::dry();
    let mut rig = Rig::new(&server);
    for model in ["claude-next", "claude-fable-5"] {
        rig.model = model;
        rig.ask().await.unwrap();
    }
    let [unknown, dearest] = &rig.recording().bills[..] else { panic!() };
    assert_eq!((unknown.estimated, dearest.estimated, unknown.cost), (true, false, dearest.cost));
}

#[tokio::test]
async fn what_is_unknown_in_a_stream_is_kept_or_ignored_but_an_unknown_ending_is_not_trusted() {
    let secret = json!({ "type": "redacted_thinking", "data": "opaque", "new_field": [1] });
    let ending = |reason| {
        stream(&[
            json!({ "type": "message_start", "message": { "usage": { "input_tokens": 7, "output_tokens": null } } }),
            json!({ "type": "novelty" }),
            json!({ "type": "content_block_start", "index": 0, "content_block": secret }),
            json!({ "type": "message_delta", "delta": { "stop_reason": reason }, "usage": { "output_tokens": 3 } }),
            json!({ "type": "message_stop" }),
        ])
    };
    let server = Server::sequence([ending("end_turn"), ending("novel_reason")]);
    let rig = Rig::new(&server);
    let reply = rig.ask().await.unwrap();
    assert_eq!(
        (reply.blocks, reply.usage.input_tokens, reply.usage.output_tokens),
        (vec![Block::Native(secret)], 7, 3)
    );
    assert!(format!("{:?}", rig.ask().await.unwrap_err()).contains("stopped early: novel_reason"));
    assert_eq!(rig.lost(), [false, false]);
}
