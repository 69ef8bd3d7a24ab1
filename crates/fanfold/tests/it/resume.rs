//! Resume reuses calls by content and in recorded order, and continues the unfinished.

use fanfold_testkit::{Gate, Response, require};
use serde_json::json;

use crate::rig::{Expect, Rig, items, obey, title};

#[test]
fn a_finished_run_is_replayed_for_nothing() {
    let rig = Rig::new("return await fan(3)");
    let first = rig.launch(&[]).report(0);
    let second = rig.resume(&[]).report(0);
    assert!(rig.sent().is_empty());
    assert_eq!((&second["result"], &second["usage"]), (&first["result"], &first["usage"]));
    assert_eq!(second["agents"]["replayed"], 3);
}

#[test]
fn of_100_in_sequence_only_the_failed_fourth_runs_again() {
    let rig = Rig::new("const all = []; for (let n = 1; n <= 100; n++) all.push(await agent(`item ${n}`)); return all");
    rig.reject("item 4");
    rig.launch(&[]).expect_code(3);
    rig.heal();
    assert_eq!(rig.resume(&[]).result(), json!(items(100)));
    assert_eq!(rig.asked(), ["item 4"]);
}

#[test]
fn of_100_in_sequence_that_use_the_shell_only_the_failed_fourth_runs_again() {
    if !require("bwrap") {
        return;
    }
    let rig = Rig::in_repository(r"for (let n = 1; n <= 100; n++) await agent(`item ${n}\nBash git status --short`)");
    rig.reject("item 4");
    assert_eq!(rig.launch(&[]).report(3)["denials"], json!([]));
    rig.heal();
    assert_eq!(rig.resume(&[]).report(0)["agents"]["replayed"], 99);
    assert_eq!(rig.asked(), ["item 4"; 2]);
}

#[test]
fn of_100_in_a_pipeline_only_the_edited_fourth_runs_again() {
    let rig = Rig::new("return await pipeline(Array(100).fill(), (_, __, i) => agent(`item ${i + 1}`))");
    rig.launch(&[]).expect_code(0);
    rig.edit_flow("i) => agent(`item ${i + 1}`))", "i) => agent(i == 3 ? 'edited' : `item ${i + 1}`))");
    assert_eq!(rig.resume(&[]).says("the script has changed").result()[3], "edited");
    assert_eq!(rig.asked(), ["edited"]);
}

#[test]
fn position_label_phase_and_time_limits_are_not_identity() {
    let rig = Rig::new("await agent('a', { label: 'x' }); await agent('b')");
    rig.launch(&[]).expect_code(0);
    rig.flow("await agent('new'); await agent('b', { timeoutMs: 9e6, stallMs: 9e6 }); await agent('a', { label: 'y', phase: 'P' })");
    rig.resume(&[]).expect_code(0);
    assert_eq!(rig.asked(), ["new"]);
}

#[test]
fn options_that_change_the_answer_are_identity() {
    let rig = Rig::new("await agent('a')");
    rig.launch(&[]).expect_code(0);
    for option in ["model: 'opus'", "effort: 'low'", "schema: { type: 'object' }", "tools: []", "agentType: 'Plan'"] {
        rig.flow(&format!("await agent('a', {{ {option} }})"));
        assert_eq!(rig.plan(&[]), ["new"], "{option}");
    }
}

#[test]
fn identical_voters_keep_their_own_answers_by_label_and_then_by_order() {
    let rig = Rig::new("return await parallel(args.map(label => () => agent('vote', { label: label ?? undefined })))");
    rig.model(|request| Response::text(request.number().to_string()));
    assert_eq!(rig.launch(&["--concurrency", "1", "--args", r#"["a", null, null]"#]).result(), json!(["1", "2", "3"]));
    assert_eq!(rig.resume(&["--args", r#"[null, null, null, "a"]"#]).result(), json!(["2", "3", "4", "1"]));
}

#[test]
fn outcomes_spending_and_timers_replay_in_recorded_order() {
    let rig = Rig::new(
        "const seen = [], see = answer => seen.push([answer, budget.spent()])
         await Promise.all([agent('slow').then(see), agent('quick').then(see).then(() => agent('last'))])
         await new Promise(resolve => setTimeout(resolve, 20))
         return seen.map(([answer, spent]) => answer == 'quick' ? [answer, spent] : answer)",
    );
    let gate = Gate::new();
    rig.model(move |request| match title(request) {
        "slow" => obey(request).held(&gate),
        "quick" => obey(request).output_tokens(7),
        _ => {
            gate.open();
            obey(request)
        }
    });
    assert_eq!(rig.launch(&[]).result(), json!([["quick", 7], "slow"]));
    assert_eq!(rig.resume(&[]).result(), json!([["quick", 7], "slow"]));
    assert_eq!(rig.events().iter().filter(|event| event["type"] == "timer_fired").count(), 1);
}

#[test]
fn a_deadline_that_passed_starts_afresh_beside_its_unfinished_call() {
    let rig =
        Rig::new("return await Promise.race([agent('work'), new Promise(late => setTimeout(late, 4000, 'late'))])");
    rig.model(|_| Response::silence());
    assert_eq!(rig.launch(&[]).result(), "late");
    rig.heal();
    assert_eq!(rig.resume(&[]).result(), "work");
}

#[test]
fn resume_passes_over_a_later_dry_run() {
    let rig = Rig::new("return await agent('work')");
    let real = rig.launch(&[]).report(0);
    rig.launch(&["--dry-run"]).expect_code(0);
    assert_eq!(rig.resume(&[]).report(0)["runId"], real["runId"]);
}

#[test]
fn a_plan_gives_each_reason_and_changes_nothing() {
    let rig = Rig::new(
        r"await agent('kept'); await agent('again'); await agent('broken'); await agent('first draft', { label: 'writer' })
          await agent('cut off\nWrite made.txt x')",
    );
    rig.model(|request| match title(request) {
        "broken" => Response::refusal(),
        "cut off" => Response::silence(),
        _ => obey(request),
    });
    let run = rig.begin(&[]);
    rig.server.wait_for_request(5);
    run.kill();
    rig.edit_flow("await agent('first draft'", "agent('extra'); await agent('second draft'");
    let before = (rig.events(), rig.server.tally().connections);

    assert_eq!(rig.plan(&["--redo", "c2"]), ["reused", "redo", "failed", "new", "changed", "unfinished"]);
    assert_eq!((rig.events(), rig.server.tally().connections), before);
    assert!(!rig.workspace().join("made.txt").exists());
}

#[test]
fn redo_forces_one_call_once() {
    let rig = Rig::new("return await fan(3)");
    rig.launch(&[]).expect_code(0);
    rig.resume(&["--redo", "item 2"]).expect_code(0);
    assert_eq!(rig.asked(), ["item 2"]);
    rig.resume(&[]).expect_code(0);
    rig.resume(&["--redo", "item 9"]).expect_code(2).says("no call `item 9`");
    assert_eq!(rig.server.tally().requests, 4);
}

#[test]
fn args_and_settings_are_remembered_and_changes_are_pointed_out() {
    let rig = Rig::in_repository("return await agent(`about ${args.topic}`)");
    rig.launch(&["--arg", "topic=cats", "--model", "haiku"]).expect_code(0);
    let unchanged = rig.resume(&[]);
    assert!(!unchanged.stderr.contains("changed"), "{unchanged}");
    assert_eq!(unchanged.result(), "about cats");

    assert_eq!(rig.resume(&["--arg", "topic=dogs"]).says("the args have changed").result(), "about dogs");
    assert!(rig.sent()[0].model().contains("haiku"));

    rig.git(&["commit", "--allow-empty", "--message=More"]);
    rig.resume(&[]).expect_code(0).says("the repository has changed");

    std::fs::remove_file(rig.workspace().join("flow.js")).unwrap();
    assert_eq!(rig.resume(&[]).says("own copy").result(), "about dogs");
    assert_eq!(rig.server.tally().requests, 2);
}
