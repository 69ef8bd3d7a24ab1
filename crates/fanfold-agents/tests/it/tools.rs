//! Running a turn's tool calls.

use fanfold_core::{Activity, Halt, Turn};
use fanfold_testkit::{RecordingHost, Response};
use serde_json::json;

use crate::rig::{Rig, attempt, read};

#[tokio::test]
async fn calls_take_effect_in_order_and_each_gets_its_result() {
    let calls = read("a")
        .and_tool("Read", json!({ "file_path": "b" }))
        .and_tool("Edit", json!({ "file_path": "a", "old_string": "alpha", "new_string": "gamma" }))
        .and_tool("Teleport", json!({}))
        .and_raw_tool("Write", "{ not json")
        .and_tool("Read", json!({ "file_path": "a" }));
    let rig = Rig::answering([calls, Response::text("done")]);
    rig.write("a", "alpha");
    rig.write("b", "beta");
    let done = rig.run(json!({})).await;
    assert_eq!((done.result, done.recording.footprint().wrote.contains("a")), (Ok(json!("done")), true));

    let request = rig.server.requests().pop().unwrap();
    let expected = ["alpha", "beta", "", "no tool named Teleport", "Not run", "gamma"];
    for (index, (result, words)) in request.tool_results().iter().zip(expected).enumerate() {
        assert!(result.text.contains(words) && result.is_error == matches!(index, 3 | 4), "{result:?}");
    }
}

#[tokio::test]
async fn a_call_that_was_cut_off_never_runs() {
    let write = json!({ "file_path": "a", "content": "half" });
    let cut = Response::tool("Write", write).stopped_by(fanfold_core::StopReason::OutputLimit);
    let rig = Rig::answering([cut, Response::text("done")]);
    assert_eq!((rig.run(json!({})).await.result, rig.read("a")), (Ok(json!("done")), None));
}

#[tokio::test]
async fn a_change_starts_once_all_before_it_is_durable_and_is_answered_even_if_cancelled() {
    let calls = read("a").and_tool("Write", json!({ "file_path": "b", "content": "x" }));
    let rig = Rig::answering([calls, Response::silence()]);
    let host = RecordingHost::new();
    let cancel = async {
        let writing = Activity::Tool { headline: "Write b".into() };
        host.until(|recording| recording.activities.contains(&writing)).await;
        assert!(host.recording().durable_turns >= 4);
        host.cancel();
    };
    let (done, ()) = tokio::join!(attempt(&rig.backend, rig.job(json!({})), &host), cancel);
    assert_eq!(done.result, Err(Halt::Stopped));
    assert!(matches!(&done.recording.turns[4..], [Turn::ToolResult(result)] if !result.is_error));
}
