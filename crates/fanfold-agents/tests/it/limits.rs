//! A call's options and definition.

use fanfold_core::{Backend, Cause, Refusal};
use fanfold_testkit::{Response, Server};
use serde_json::json;

use crate::rig::{INSTRUCTIONS, Rig, call, read};

#[tokio::test]
async fn the_fixed_prompt_is_small_and_shared() {
    let rig = Rig::new(Server::dry());
    let definition = json!({ "systemPrompt": "You review.", "model": "opus", "effort": "low" });
    for options in [
        json!({}),
        json!({ "schema": { "type": "string" } }),
        json!({ "definition": definition }),
        json!({ "definition": { "skipsInstructions": true } }),
        json!({ "limits": { "tools": [] } }),
    ] {
        rig.run(options).await.result.unwrap();
    }
    let [plain, structured, defined, skipping, toolless] = &rig.server.requests()[..] else { panic!() };
    assert!(plain.body().len() < 7_000 && toolless.body().len() < 500, "{}", plain.body().len());
    assert_eq!(plain.system(), structured.system());
    assert!(rig.server.tally().usage.cache_read_tokens > 0);
    assert!(defined.system().starts_with(plain.system()) && defined.system().ends_with("You review."));
    assert_eq!((defined.model(), defined.effort()), ("claude-opus-5-5", Some("low")));
    assert!(plain.system().contains(INSTRUCTIONS) && !skipping.system().contains(INSTRUCTIONS));
}

#[tokio::test]
async fn a_withheld_tool_is_not_offered_and_does_not_run() {
    for options in [
        json!({ "limits": { "tools": ["Read"] } }),
        json!({ "limits": { "disallowedTools": ["write", "NotebookEdit"] } }),
        json!({ "limits": { "readOnly": true } }),
        json!({ "limits": { "tools": ["Write"] }, "definition": { "limits": { "readOnly": true } } }),
        json!({ "limits": { "tools": ["Read", "Write"] }, "definition": { "limits": { "tools": ["Read"] } } }),
    ] {
        let rig =
            Rig::answering([Response::tool("Write", json!({ "file_path": "a", "content": "x" })), Response::empty()]);
        let done = rig.run(options).await;
        assert!(!rig.server.requests()[0].tool_names().contains(&"Write"));
        assert_eq!((rig.read("a"), &*done.recording.footprint().denials[0].tool), (None, "Write"));
    }
}

#[test]
fn a_limit_that_cannot_be_enforced_is_refused() {
    let rig = Rig::answering([]);
    for (options, word) in [
        (json!({ "limits": { "files": ["/etc"] } }), "files"),
        (json!({ "limits": { "bashCommandClamp": ["make"] } }), "bashCommandClamp"),
        (json!({ "limits": { "disallowedTools": ["Edit(src/**)"] } }), "Edit(src/**)"),
        (json!({ "limits": { "disallowedTools": ["Task", "Bsah"] } }), "did you mean `Bash`?"),
        (json!({ "limits": { "tools": ["SlashCommand"] } }), "SlashCommand"),
        (json!({ "definition": { "limits": { "tools": ["Bash(git *"] } } }), "Bash(git *"),
        (json!({ "definition": { "skills": ["s"] } }), "no skill named `s`"),
        (json!({ "definition": { "mcpServers": ["m"] } }), "mcpServers"),
        (json!({ "schema": { "type": "nonsense" } }), "nonsense"),
    ] {
        let plan = rig.backend.plan(&call(options));
        assert!(matches!(&plan, Err(Refusal::Unsupported(message)) if message.contains(word)), "{plan:?}");
    }
}

#[tokio::test]
async fn a_definitions_missing_tools_are_reported_unless_they_are_bookkeeping() {
    let definition = json!({ "name": "scout", "limits": { "tools": ["Read", "TodoWrite", "NotebookEdit"] } });
    let done = Rig::new(Server::dry()).run(json!({ "definition": definition })).await;
    assert_eq!(done.recording.notices, ["`scout` ran without tools that do not exist here: NotebookEdit"]);
}

#[tokio::test]
async fn an_agent_that_will_not_end_is_warned_once_and_then_told_to_answer() {
    for (options, varies, warning, requests) in
        [(json!({}), false, "same call", 6), (json!({ "maxTurns": 3 }), true, "one more turn", 4)]
    {
        let rig = Rig::new(Server::start(move |request| match request.last_user_text().contains("final answer now") {
            true => Response::text("partial"),
            false => read(&if varies { request.turn().to_string() } else { "same".into() }),
        }));
        let done = rig.run(options).await;
        assert_eq!((done.result, done.recording.notices.len()), (Ok(json!("partial")), 1));
        let asked = rig.server.requests();
        assert_eq!(asked.iter().filter(|request| request.last_user_text().contains(warning)).count(), 1);
        assert_eq!(asked.len(), requests);
    }
}

#[tokio::test]
async fn one_that_ignores_that_runs_no_more_tools_and_fails_until_it_is_resumed() {
    let rig = Rig::new(Server::start(|request| match request.turn() {
        turn @ ..=4 => Response::tool("Write", json!({ "file_path": turn.to_string(), "content": "x" })),
        _ => Response::text("done"),
    }));
    let failed = rig.run(json!({ "maxTurns": 1 })).await;
    assert_eq!(failed.failure().cause, Cause::MaxTurns);
    assert_eq!(rig.resume(json!({ "maxTurns": 1 }), &failed.recording.turns, None).await.result, Ok(json!("done")));
    assert_eq!(["1", "2", "3", "4"].map(|name| rig.read(name).is_some()), [true, false, false, true]);
}
