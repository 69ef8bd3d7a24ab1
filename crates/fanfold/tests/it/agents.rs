//! The built-in agent's requests, and the bounds that a script puts on one call.

use fanfold_testkit::{ApiError, Response, require, wait_until};
use serde_json::json;

use crate::rig::{
    Expect, Rig, assert_contains, column, obey,
    processes::{marked_sleep, running},
    title,
};

#[test]
fn the_fixed_prompt_is_small_and_the_same_for_every_agent() {
    let rig = Rig::new("await fan(2)");
    rig.launch(&[]).expect_code(0);
    let [first, second] = rig.sent().try_into().unwrap();
    assert!(first.body().len() < 7_000, "{} bytes", first.body().len());
    assert_eq!((first.system(), &first.json()["tools"]), (second.system(), &second.json()["tools"]));
}

#[test]
fn the_calls_model_beats_the_flag_and_thinking_goes_back_unchanged() {
    let rig = Rig::new("await agent('a', { model: 'opus', effort: 'low' }); await agent('b')");
    let thought = Response::thinking("Hmm.").and_tool("Read", json!({ "file_path": "flow.js" }));
    rig.when(|request| request.number() == 1, thought);
    rig.launch(&["--model", "haiku"]).expect_code(0);

    let [_, second_turn, other] = rig.sent().try_into().unwrap();
    assert_eq!((second_turn.thoughts(), second_turn.effort()), (&["Hmm.".to_owned()][..], Some("low")));
    assert_contains(second_turn.model(), "opus");
    assert_contains(other.model(), "haiku");
}

#[test]
fn a_bad_value_is_corrected_and_a_cut_reply_is_joined() {
    let rig = Rig::new(
        "return [await agent('count', { schema: { type: 'array', items: { type: 'integer' } } }), await agent('write')]",
    );
    rig.model(|request| match (title(request), request.turn()) {
        ("count", 1) => Response::text("one and one"),
        ("count", 2) => Response::structured(json!({})),
        ("count", _) => Response::dry(request),
        (_, 1) => Response::text("first ha").at_output_limit(),
        _ => Response::text("lf"),
    });
    assert_eq!(rig.launch(&[]).result(), json!([[1, 1], "first half"]));
}

#[test]
fn a_full_context_is_compacted_and_the_task_is_kept_word_for_word() {
    const TASK: &str = "Read every part, and mind the commas.";
    let rig = Rig::new(&format!("return await agent('{TASK}')"));
    for part in 1..=9 {
        rig.write(format!("part{part}.txt"), format!("a line of part {part}\n").repeat(400));
    }
    rig.server.limit_context(10_000);
    rig.model(|request| match request.turn() {
        _ if request.last_user_text().contains("summary that you write now") => Response::text("Parts were read."),
        _ if request.prompt().contains("Parts were read.") => Response::text("done"),
        turn => Response::tool("Read", json!({ "file_path": format!("part{turn}.txt") })),
    });
    assert_eq!(rig.launch(&[]).result(), "done");
    assert_eq!(title(rig.sent().last().unwrap()), TASK);
}

fn answers_when_told(tool_input: fn(usize) -> serde_json::Value, options: &str) -> usize {
    let rig = Rig::new(&format!("return await agent('dig', {options})"));
    rig.model(move |request| match request.last_user_text().contains("final answer now") {
        true => Response::text("so far"),
        false => Response::tool("Glob", tool_input(request.turn())),
    });
    assert_eq!(rig.launch(&[]).says("told to answer").result(), "so far");
    rig.sent().len()
}

#[test]
fn an_agent_past_max_turns_is_asked_for_its_answer() {
    let requests = answers_when_told(|turn| json!({ "pattern": format!("{turn}*") }), "{ maxTurns: 3 }");
    assert!((3..=5).contains(&requests), "{requests}");
}

#[test]
fn an_agent_that_repeats_itself_is_asked_for_its_answer() {
    assert!(answers_when_told(|_| json!({ "pattern": "*" }), "{}") < 10);
}

#[test]
fn an_agent_that_will_not_answer_gives_null() {
    let rig = Rig::new("return await agent('dig', { maxTurns: 2 })");
    rig.model(|request| Response::tool("Glob", json!({ "pattern": format!("{}*", request.turn()) })));
    assert_eq!(column(&rig.launch(&[]).report(3)["failures"], "cause"), ["max_turns"]);
}

#[test]
fn a_timeout_hangs_up_and_frees_the_slot() {
    let rig = Rig::new("return await Promise.all([agent('stuck', { timeoutMs: 3000 }), agent('next')])");
    let gate = rig.hold(|_| true);
    let run = rig.begin(&["--concurrency", "1"]);
    // The run is still going, so it is the timeout that hung up.
    rig.server.wait_until(|tally| tally.hang_ups == 1 && tally.requests == 2);
    gate.open();

    let report = run.wait().report(3);
    assert_eq!(report["result"], json!([null, "next"]));
    assert_eq!(column(&report["failures"], "cause"), ["timeout"]);
}

#[test]
fn a_timeout_ends_the_agents_command() {
    if !require("ps") {
        return;
    }
    let sleep = marked_sleep();
    let rig = Rig::new(&format!("await agent('stuck\\nBash {sleep}', {{ timeoutMs: 5000 }}); await agent('next')"));
    let gate = rig.hold(|request| title(request) == "next");
    let run = rig.begin(&[]);
    wait_until(|| !running(&rig, &sleep).is_empty());
    wait_until(|| running(&rig, &sleep).is_empty());
    gate.open();
    assert_eq!(column(&run.wait().report(3)["failures"], "cause"), ["timeout"]);
}

#[test]
fn a_substitute_answers_for_an_unavailable_model_and_the_report_says_so() {
    for (options, missing, substitute) in
        [("{ model: 'opus', fallback: ['haiku'] }", "opus", "haiku"), ("{ model: 'fable' }", "fable", "opus")]
    {
        let rig = Rig::new(&format!("return await agent('work', {options})"));
        rig.when(move |request| request.model().contains(missing), ApiError::UnknownModel.into());
        let report = rig.launch(&[]).says("ran on").report(0);
        assert_eq!(report["result"], "work");
        assert_contains(&report["notices"].to_string(), substitute);
        assert_contains(rig.sent()[1].model(), substitute);
    }
}

#[test]
fn attempt_never_throws() {
    let rig = Rig::new(
        "const tries = [await fanfold.attempt('fine'), await fanfold.attempt('declined'),
                        await fanfold.attempt('shapeless', { schema: { type: 'object' } })]
         return tries.map(({ ok, value, cause, message }) => ok ? value : [cause, typeof message])",
    );
    rig.model(|request| if title(request) == "declined" { Response::refusal() } else { obey(request) });
    assert_eq!(rig.launch(&[]).report(3)["result"], json!(["fine", ["refusal", "string"], ["schema", "string"]]));
}
