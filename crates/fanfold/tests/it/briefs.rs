//! A brief that many prompts open with is paid for once.

use fanfold_testkit::{ApiError, Request, Response};
use serde_json::json;

use crate::rig::{Expect, Rig, obey};

/// About 8,000 tokens, as the scripted server counts them.
const BRIEF: &str = r"const brief = 'Regel für alle: be exact.\n'.repeat(1200);";

fn blocks(request: &Request) -> Vec<String> {
    let content = request.json()["messages"][0]["content"].take();
    content.as_array().unwrap().iter().map(|block| block["text"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn fifty_agents_write_their_brief_to_the_cache_once_and_their_text_is_unchanged() {
    for options in ["{}", "{ tools: [] }"] {
        let rig = Rig::new(&format!(
            "{BRIEF} return parallel(Array.from({{ length: 50 }}, (_, n) => () => agent(`${{brief}}Item ${{n}}`, {options})))"
        ));
        rig.launch(&[]).expect_code(0);
        let usage = rig.server.tally().usage;
        assert!(usage.input_tokens + usage.cache_write_tokens < 12_000, "{usage:?}");
        let mut rests: Vec<_> =
            rig.sent().iter().map(|sent| blocks(sent).concat().replace("Regel für alle: be exact.\n", "")).collect();
        rests.sort_by_key(|rest| rest[5..].parse::<u32>().unwrap());
        assert_eq!(rests, (0..50).map(|n| format!("Item {n}")).collect::<Vec<_>>());
    }
}

#[test]
fn a_long_task_that_shares_nothing_is_sent_whole() {
    let rig = Rig::new(&format!("{BRIEF} return parallel(['a', 'b'].map(name => () => agent(name + brief)))"));
    rig.launch(&[]).expect_code(0);
    assert!(rig.sent().iter().all(|request| blocks(request).len() == 1));
}

#[test]
fn equal_tasks_and_a_first_request_that_fails_hold_nobody_up() {
    let rig = Rig::new(&format!(r"{BRIEF} return parallel([1, 2, 3].map(() => () => agent(brief + '語\n\n')))"));
    rig.when(|request| request.number() == 1, ApiError::Overloaded.into());
    assert_eq!(rig.launch(&[]).report(0)["agents"]["succeeded"], 3);
}

#[test]
fn a_resumed_agent_splits_its_task_where_it_did_before() {
    let rig = Rig::new(&format!("{BRIEF} return parallel(['a', 'b'].map(name => () => agent(brief + name)))"));
    rig.model(|request| match request.turn() {
        1 => Response::thinking("Look.").and_tool("Read", json!({ "file_path": "flow.js" })),
        _ => Response::silence(),
    });
    let run = rig.begin(&[]);
    rig.server.wait_for_request(4);
    run.kill();
    rig.model(obey);
    rig.resume(&[]).expect_code(0);
    let resumed = rig.sent();
    assert_eq!(resumed.iter().map(|sent| (blocks(sent).len(), sent.thoughts().len())).collect::<Vec<_>>(), [(2, 1); 2]);
}
