use fanfold_core::{Cause, Turn, Usage};
use fanfold_testkit::{Request, Response, Server};
use serde_json::json;

use crate::rig::{Rig, read};

fn wants_summary(request: &Request) -> bool {
    request.last_user_text().contains("replaced by a summary")
}

#[tokio::test]
async fn a_nearly_full_context_is_summarised_keeping_the_task_and_the_files_changed() {
    let write = Response::thinking("Hmm").and_tool("Write", json!({ "file_path": "made.txt", "content": "x" }));
    let full = Usage { input_tokens: 850_000, output_tokens: 50, ..Usage::default() };
    let rig =
        Rig::answering([write.usage(full), Response::text("Half way."), Response::text("done"), Response::empty()]);
    let done = rig.run(json!({})).await;
    assert_eq!(done.result, Ok(json!("done")));

    let turns = &done.recording.turns;
    assert!(matches!(turns[turns.len() - 2], Turn::Summary(_)));
    rig.resume(json!({}), &turns[..turns.len() - 1], None).await.result.unwrap();
    let [_, summary, after, resumed] = &rig.server.requests()[..] else { panic!() };
    assert!(wants_summary(summary) && after.turn() == 1 && after.prompt().starts_with("Do the task."));
    assert!(after.prompt().contains("Half way.") && after.prompt().contains("made.txt"));
    assert_eq!(after.body(), resumed.body());
}

#[tokio::test]
async fn a_context_that_overflows_is_summarised_from_a_digest_that_fits() {
    let rig = Rig::new(Server::start(|request| match request.prompt().contains("Read it.") {
        _ if wants_summary(request) => Response::text("Read it."),
        true => Response::text("done"),
        false => read("big"),
    }));
    rig.server.limit_context(3_000);
    rig.write("big", &"語 a long line of words\n".repeat(1_000));
    assert_eq!(rig.run(json!({})).await.result, Ok(json!("done")));
}

#[tokio::test]
async fn a_task_that_cannot_fit_fails() {
    let rig = Rig::answering([]);
    rig.server.limit_context(10);
    assert_eq!(rig.run(json!({})).await.failure().cause, Cause::Context);
}
