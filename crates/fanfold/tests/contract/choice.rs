//! Which back end serves a call: the only one that is set up, or the one that the call names.

use fanfold_testkit::{Response, Server};
use serde_json::json;

use crate::{
    back_end::BackEnd::{self, *},
    stage::{Stage, begin, result, sealed, steps_done},
};

#[test]
fn tiers_run_with_only_an_openai_key() {
    tiers_run_on(Responses);
}

#[test]
#[ignore = "run by scripts/test-peers"]
fn tiers_run_with_only_codex() {
    tiers_run_on(Codex);
}

fn tiers_run_on(back_end: BackEnd) {
    let stage = Stage::new(back_end, |request| Response::text(request.model()));
    let output =
        stage.run("return [await agent('Draft.', { model: 'sonnet' }), await agent('Judge.', { model: 'opus' })]");
    let [sonnet, opus]: [String; 2] = serde_json::from_value(result(output)).expect("two ids");
    assert!(sonnet.starts_with("gpt-") && opus.starts_with("gpt-") && sonnet != opus, "{sonnet} and {opus}");
}

#[test]
#[ignore = "run by scripts/test-peers"]
fn with_only_claude_and_no_flags_an_agent_edits_a_file_and_runs_the_tests() {
    let stage = Stage::new(Claude, |request| match steps_done(request) {
        0 => Response::tool("Read", json!({ "file_path": "sum.sh" })),
        1 => Response::tool("Edit", json!({ "file_path": "sum.sh", "old_string": "$1 - $2", "new_string": "$1 + $2" })),
        2 => Claude.shell("sh test.sh"),
        _ => Response::text(request.tool_results()[0].text.trim()),
    });
    stage.sealed.write("sum.sh", "echo $(($1 - $2))\n");
    stage.sealed.write("test.sh", "test \"$(sh sum.sh 2 3)\" = 5 && echo 1 passed\n");
    stage.sealed.script("flow.js", "return await agent('Mend sum.sh, and run the tests.')");
    stage.sealed.init_git();

    assert_eq!(stage.sealed.run(&["run", "flow.js"]).expect_code(0).stdout, "1 passed\n");
    assert_eq!(stage.sealed.read("sum.sh"), "echo $(($1 + $2))\n");
    assert_eq!(stage.sealed.git(&["status", "--porcelain"]), " M sum.sh\n");
    assert!(stage.server.requests()[0].header("user-agent").is_some_and(|agent| agent.starts_with("claude-cli")));
}

#[test]
fn one_script_uses_a_different_wire_format_for_each_call() {
    relay(&[Messages, Responses, Chat]);
}

#[test]
#[ignore = "run by scripts/test-peers"]
fn one_script_uses_a_different_back_end_for_each_call() {
    relay(&[Messages, Responses, Chat, Claude, Codex, Acp]);
}

/// Each back end has a server of its own, and is asked about the answer of the one before.
fn relay(back_ends: &[BackEnd]) {
    let answer = |back_end| format!("The answer of {back_end:?}.");
    let serve = |&back_end| Server::start(move |_| Response::text(answer(back_end)));
    let servers: Vec<_> = back_ends.iter().map(serve).collect();
    let sealed =
        back_ends.iter().zip(&servers).fold(sealed(), |sealed, (back_end, server)| back_end.set_up(sealed, server));
    let models = json!(back_ends.iter().map(|back_end| back_end.model()).collect::<Vec<_>>());
    let script = format!(
        "let text = 'Begin.'; for (const model of {models}) text = await agent(text, {{ model }}); return text"
    );
    let report = begin(&sealed, &script).wait().expect_code(0).json();

    let mut passed_on = "Begin.".to_owned();
    for (&back_end, server) in back_ends.iter().zip(&servers) {
        let [request] = server.requests().try_into().unwrap_or_else(|_| panic!("{back_end:?} was not asked once"));
        assert!(request.last_user_text().contains(&passed_on), "{back_end:?} was asked: {}", request.last_user_text());
        let shares = report["byModel"].as_array().expect("a list");
        assert!(shares.iter().any(|share| share["name"] == back_end.model()), "{report}");
        passed_on = answer(back_end);
    }
    assert_eq!(report["result"], passed_on);
}
