//! What holds on every wire format, and between them.

use fanfold_core::{Block, Content, Effort, Reply, StopReason, ToolCall, ToolResult, Turn, Usage};
use fanfold_models::Unanswered;
use fanfold_testkit::{ApiError, Response, Server};
use serde_json::json;

use crate::rig::{Rig, configured_router};

const MODELS: [&str; 3] = ["messages/claude-sonnet-5-5", "responses/gpt-5.6-terra", "chat/gpt-5.6-terra"];

#[tokio::test]
async fn a_conversation_moves_between_formats_at_any_turn() {
    let server = Server::start(|request| {
        Response::thinking("Hmm.")
            .and_text("é")
            .and_tool("Look", json!({}))
            .and_tool("Look", json!({ "at": request.turn() }))
    });
    let (mut rig, mut rng) = (Rig::everywhere(&server, MODELS[0]), fastrand::Rng::with_seed(1));
    // Ids as small servers make them: not plain, too long, and used twice.
    let ids = ["functions.Look:0".to_owned(), "x".repeat(80), "0".to_owned(), "0".to_owned()];
    let call = |id: &String| {
        Block::ToolCall(ToolCall { id: id.clone(), name: "a b".into(), input: json!({}), garbled: false })
    };
    let blocks = ids.iter().map(call).collect();
    rig.turns.push(Turn::Reply(Reply {
        model: "lab/x".into(),
        blocks,
        stop: StopReason::ToolUse,
        usage: Usage::default(),
    }));
    rig.turns
        .extend(ids.map(|id| Turn::ToolResult(ToolResult { id, content: Content::Text("no".into()), is_error: true })));

    for turn in 2..30 {
        rig.model = rng.choice(MODELS).unwrap();
        let image = Content::Image { media_type: "image/png".into(), base64: "AAAA".into() };
        let reply = rig.take_turn(if rng.bool() { image } else { Content::Text(String::new()) }).await;
        assert_eq!((reply.stop, &*reply.text(), reply.tool_calls().count()), (StopReason::ToolUse, "é", 2));
        assert_eq!(server.requests().last().unwrap().all_tool_results().len(), 2 * turn);
        if rng.bool() {
            rig.turns.push(Turn::Note("Go on.".into()));
        }
    }
}

#[tokio::test]
async fn bills_effort_and_endings_agree() {
    for model in MODELS {
        let cut_call = Response::tool("Look", json!({ "at": "something long" })).at_output_limit();
        let cut_thought = Response::thinking("Hmm").at_output_limit();
        let server = Server::sequence([cut_call, cut_thought, Response::text("Done."), Response::refusal()]);
        let mut rig = Rig::everywhere(&server, model);
        (rig.effort, rig.preamble.system) = (Some(Effort::High), "Be brief. ".repeat(600));
        let mut replies = Vec::new();
        for _ in 0..4 {
            replies.push(rig.take_turn(Content::Text("cut".into())).await);
            rig.turns.push(Turn::Note("Go on.".into()));
        }
        let stops: Vec<_> = replies.iter().map(|reply| reply.stop).collect();
        assert_eq!(stops, [StopReason::OutputLimit, StopReason::OutputLimit, StopReason::Done, StopReason::Refusal]);
        assert_eq!(replies[0].tool_calls().map(|call| call.garbled).collect::<Vec<_>>(), [true], "{model}");
        assert!(replies[2].usage.cache_read_tokens > 0, "{model}");
        assert_eq!(rig.recording().spent(), server.tally().bill, "{model}");
        assert_eq!((server.requests()[0].effort(), server.requests()[0].max_tokens()), (Some("high"), 32_000));
    }
}

#[tokio::test]
async fn passing_faults_are_retried_and_lasting_ones_are_not() {
    let tries = MODELS.map(|model| async move {
        let server = Server::sequence([
            Response::error(ApiError::RateLimited { retry_after: None }),
            Response::text("part").then_cut(),
            Response::text("part").then_error(ApiError::Internal),
            Response::text("whole"),
            Response::error(ApiError::PromptTooLong { tokens: 9, maximum: 8 }),
            Response::error(ApiError::OutOfCredit),
        ]);
        let rig = Rig::everywhere(&server, model);
        assert_eq!(rig.ask().await.unwrap().text(), "whole");
        assert_eq!(rig.lost(), [false, true, true, false], "{model}");
        assert!(matches!(rig.ask().await, Err(Unanswered::ContextFull(_))), "{model}");
        assert!(rig.blocked().await.contains("the quota is used up"), "{model}");
    });
    futures_util::future::join_all(tries).await;
}

#[tokio::test]
async fn a_key_goes_only_to_its_own_provider() {
    for api in ["messages", "responses", "chat"] {
        let server = Server::dry();
        let variables =
            ["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN", "OPENAI_API_KEY"].map(|name| (name, server.key()));
        let config = json!({ "providers": { "lab": { "api": api, "base_url": server.url() } } });
        let rig = Rig { router: configured_router(&variables, &config, |_| {}), model: "lab/x", ..Rig::with(&[]) };
        assert!(rig.blocked().await.contains("the server wants a key"), "{api}");
    }
}
