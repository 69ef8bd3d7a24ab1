//! The report, the statuses and the exit codes: a partial result never looks whole.

use fanfold_testkit::{ApiError, Response, Signal};
use serde_json::json;

use crate::rig::{Expect, Rig, column, flat_rate, obey, rejection, title};

#[test]
fn the_report_has_the_promised_fields_and_agrees_with_the_servers_bill() {
    let rig = Rig::new("log('begun'); await agent('first'); return await fan(2)");
    let report = rig.launch(&[]).report(0);
    let tally = rig.server.tally();
    assert!(tally.usage.cache_read_tokens > 0 && tally.usage.cache_write_tokens > 0, "{tally:?}");
    let expected = json!({
        "runId": rig.id(), "status": "completed", "result": ["item 1", "item 2"], "error": null, "logs": ["begun"],
        "agents": { "total": 3, "succeeded": 3, "failed": 0, "unfinished": 0, "replayed": 0 },
        "failures": [], "denials": [],
        "usage": {
            "inputTokens": tally.usage.input_tokens, "cacheReadTokens": tally.usage.cache_read_tokens,
            "cacheWriteTokens": tally.usage.cache_write_tokens, "outputTokens": tally.usage.output_tokens,
            "costUsd": tally.bill.dollars(),
        },
    });
    for (field, value) in expected.as_object().unwrap() {
        assert_eq!(report.get(field), Some(value), "{field}");
    }
    assert_eq!(rig.run(&["show", &rig.id()[..4], "--json"]).report(0), report);
}

#[test]
fn four_of_five_agents_fail_and_each_cause_is_named() {
    let rig = Rig::new(
        "const votes = await parallel([
           () => agent('sound'),
           () => agent('rejected'),
           () => agent('declined'),
           () => agent('shapeless', { schema: { type: 'object', required: ['n'], properties: { n: { type: 'number' } } } }),
           () => agent('wordy'),
         ])
         return votes.filter(Boolean)",
    );
    rig.model(|request| {
        flat_rate(match title(request) {
            "rejected" => rejection(),
            "declined" => Response::refusal(),
            "shapeless" => Response::structured(json!({ "n": "many" })),
            "wordy" => ApiError::PromptTooLong { tokens: 2_000_000, maximum: 1_000_000 }.into(),
            _ => obey(request),
        })
    });
    let output = rig.run(&["run", "flow.js", "--concurrency", "1"]).expect_code(3);
    insta::assert_snapshot!(rig.snapshot(&output));

    let report = rig.run(&["show", "--json"]).report(0);
    assert_eq!((&report["status"], &report["result"]), (&json!("degraded"), &json!(["sound"])));
    assert_eq!(column(&report["failures"], "cause"), ["api_error", "refusal", "schema", "context"]);
    assert_eq!(column(&report["failures"], "label"), ["rejected", "declined", "shapeless", "wordy"]);
}

#[test]
fn tolerate_changes_the_exit_code_and_not_the_status() {
    let rig = Rig::new("return await fan(4)");
    rig.reject("item 2");
    for (tolerance, code) in [("0", 3), ("1", 0), ("24%", 3), ("25%", 0)] {
        assert_eq!(rig.launch(&["--tolerate", tolerance]).report(code)["status"], "degraded");
    }
    rig.launch(&["--tolerate", "some"]).expect_code(2);
}

#[test]
fn an_exception_that_became_null_degrades_the_run() {
    let rig = Rig::new("return await pipeline([1, 2], n => { if (n == 2) throw new Error('no twos'); return n })");
    let report = rig.launch(&[]).says("no twos").says("fanfold resume").report(3);
    assert_eq!(report["result"], json!([1, null]));
    assert_eq!(column(&report["failures"], "cause"), ["exception"]);
}

#[test]
fn calls_that_the_script_no_longer_wants_are_cancelled_and_are_no_loss() {
    let rig = Rig::new("return await Promise.race([agent('slow'), agent('quick')])");
    let gate = rig.hold(|_| true);
    let run = rig.begin(&[]);
    rig.server.wait_for_request(2);
    gate.release(1);
    let report = run.wait().report(0);
    assert_eq!((&report["status"], &report["agents"]["unfinished"]), (&json!("completed"), &json!(1)));
    rig.server.wait_for_hang_up();
}

#[test]
fn a_signal_interrupts_the_run_and_a_resume_finishes_it() {
    for signal in [Signal::INT, Signal::TERM, Signal::HUP] {
        let rig = Rig::new("return [await agent('one'), await agent('two')]");
        rig.when(|request| title(request) == "two", Response::silence());
        let mut run = rig.begin(&[]);
        rig.server.wait_for_request(2);
        run.signal(signal);
        let report = run.wait().says(&format!("fanfold resume {}", rig.id())).report(130);
        assert_eq!(report["status"], "interrupted");

        rig.heal();
        assert_eq!(rig.resume(&[]).result(), json!(["one", "two"]));
        assert_eq!(rig.asked(), ["two"]);
    }
}

#[test]
fn a_dry_run_touches_nothing_and_is_never_resumed_as_a_real_one() {
    let rig = Rig::new(
        "phase('Find'); await fan(3, { model: 'haiku' })
         phase('Fix'); return await agent('fix\\nWrite made.txt x', { isolation: 'worktree' })",
    );
    insta::assert_snapshot!(rig.snapshot(&rig.run(&["run", "flow.js", "--dry-run"])));
    assert_eq!(rig.resume(&[]).report(0)["dryRun"], true);
    assert_eq!(rig.server.tally().connections, 0);
    assert!(!rig.workspace().join("made.txt").exists());
}
