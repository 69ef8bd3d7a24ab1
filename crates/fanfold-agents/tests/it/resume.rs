//! Continuing from recorded turns.

use fanfold_core::{Footprint, Halt, Turn};
use fanfold_testkit::{Gate, RecordingHost, Response, Server};
use serde_json::{Value, json};

use crate::rig::{Rig, attempt, read};

/// An edit that shows how often it ran.
fn append(letter: &str) -> Value {
    json!({ "file_path": "log", "old_string": ".", "new_string": format!("{letter}.") })
}

fn replies(turns: &[Turn]) -> usize {
    turns.iter().filter(|turn| matches!(turn, Turn::Reply(_))).count()
}

/// The preamble, the task and `reply`, as a crash just after it would leave them.
async fn up_to(reply: Response) -> Vec<Turn> {
    Rig::answering([reply, Response::empty()]).run(json!({})).await.recording.turns[..3].to_vec()
}

#[tokio::test]
async fn a_crash_after_any_turn_costs_no_recorded_reply() {
    for seed in 0..12 {
        let structured = seed % 2 == 0;
        let rig = Rig::new(Server::start(move |request| {
            let mut rng = fastrand::Rng::with_seed(seed * 100 + request.turn() as u64);
            match (request.turn(), rng.u8(..4)) {
                (5.., _) if structured => Response::structured(json!({ "value": 7 })),
                (5.., _) => Response::text("end"),
                (_, 0) => Response::text("cut ").at_output_limit(),
                _ => (0..rng.u8(1..4)).fold(Response::thinking("Hmm"), |reply, _| {
                    let name = ["Read", "Write", "Unknown"][rng.usize(..3)];
                    reply.and_tool(name, json!({ "file_path": format!("f{}", rng.u8(..)), "content": "x" }))
                }),
            }
        }));
        let options = json!({ "schema": structured.then(|| json!({ "type": "integer" })) });
        let whole = rig.run(options.clone()).await;
        assert!(whole.result.is_ok(), "{:?}", whole.result);
        let turns = &whole.recording.turns;
        for kept in 0..=turns.len() {
            let resumed = rig.resume(options.clone(), &turns[..kept], None).await;
            assert_eq!(resumed.result, whole.result, "seed {seed}, {kept} turns");
            assert_eq!(resumed.recording.bills.len(), replies(&turns[kept..]), "seed {seed}, {kept} turns");
        }
    }
}

#[tokio::test]
async fn only_the_first_unanswered_change_is_in_doubt() {
    let write = json!({ "file_path": "./new/a", "content": "x" });
    for (first, doubted) in [
        (Response::tool("Bash", json!({ "command": "make" })), Some(Footprint::ANYWHERE)),
        (Response::tool("Edit", append("a")), Some("log")),
        (Response::tool("Write", write), Some("new/a")),
        (read("missing"), None),
    ] {
        let turns = up_to(first.and_tool("Edit", append("b"))).await;
        let rig = Rig::answering([Response::text("done")]);
        rig.write("log", ".");
        let done = rig.resume(json!({}), &turns, None).await;
        assert_eq!((rig.read("log").as_deref(), rig.read("new/a")), (Some("b."), None));
        assert_eq!(done.recording.footprints[0].wrote.first().map(String::as_str), doubted);
        assert_eq!(rig.server.requests()[0].tool_results()[0].text.contains("may or may not"), doubted.is_some());
    }
}

#[tokio::test]
async fn a_tool_that_a_pause_kept_from_starting_simply_runs_on_resume() {
    let gate = Gate::new();
    let rig =
        Rig::answering([Response::tool("Edit", append("a")).held(&gate), Response::text("done"), Response::empty()]);
    rig.write("log", ".");
    let host = RecordingHost::new();
    let pause = async {
        rig.server.until(|tally| tally.requests == 1).await;
        host.pause();
        gate.open();
    };
    let (paused, ()) = tokio::join!(attempt(&rig.backend, rig.job(json!({})), &host), pause);
    assert_eq!((paused.result, rig.read("log").as_deref()), (Err(Halt::Stopped), Some(".")));

    let mut turns = paused.recording.turns;
    let resumed = rig.resume(json!({}), &turns, None).await;
    assert_eq!((resumed.result, rig.read("log").as_deref()), (Ok(json!("done")), Some("a.")));
    assert_eq!(rig.server.requests()[1].last_user_text(), "");

    // Had that attempt crashed during the edit, the edit would not run again.
    turns.push(resumed.recording.turns[0].clone());
    rig.resume(json!({}), &turns, None).await.result.unwrap();
    assert_eq!(rig.read("log").as_deref(), Some("a."));
}

#[tokio::test]
async fn a_note_reaches_the_model_wherever_the_transcript_ends() {
    for turns in [Vec::new(), up_to(Response::text("old")).await, up_to(read("a")).await] {
        let rig = Rig::answering([Response::text("new")]);
        let done = rig.resume(json!({}), &turns, Some("a has changed")).await;
        assert_eq!(done.result, Ok(json!("new")));
        assert!(rig.server.requests()[0].last_user_text().ends_with("a has changed"));
    }
}

#[tokio::test]
async fn another_model_can_take_over() {
    let rig = Rig::new(Server::start(|request| match request.turn() {
        1 => Response::thinking("Hmm").and_tool("Read", json!({ "file_path": "a" })),
        _ => Response::text(request.model()),
    }));
    let turns = rig.run(json!({})).await.recording.turns;
    assert_eq!(rig.resume(json!({ "model": "opus" }), &turns[..4], None).await.result, Ok(json!("claude-opus-5-5")));
}
