//! The operator's ceilings hold, and reaching one loses nothing.

use fanfold_testkit::Output;
use serde_json::json;

use crate::rig::{Expect, Rig, column, items, obey};

#[test]
fn a_five_dollar_fan_out_pauses_just_under_one_and_finishes_with_no_request_repeated() {
    let rig = Rig::new("return await fan(100)");
    rig.model(|request| obey(request).output_tokens(5_000));
    let report = rig.launch(&["--max-cost", "1"]).says("ceiling of $1.00").says("--max-cost").report(4);
    let billed = rig.server.tally().bill.dollars();
    assert!((0.70..=1.00).contains(&billed), "{billed}");
    assert_eq!(report["usage"]["costUsd"], billed);
    let projected = billed + report["usage"]["projectedRestUsd"].as_f64().unwrap();
    assert!((4.5..5.5).contains(&projected), "{projected}");

    rig.resume(&[]).expect_code(4);
    assert!(rig.sent().is_empty());

    let report = rig.resume(&["--max-cost", "6"]).report(0);
    assert_eq!(report["result"], json!(items(100)));
    assert_eq!(report["usage"]["costUsd"], rig.server.tally().bill.dollars());
    assert_eq!(rig.server.tally().requests, 100);
}

#[test]
fn the_ceiling_holds_when_every_reply_is_as_long_as_it_may_be() {
    let rig = Rig::new("return await fan(40)");
    rig.model(|request| obey(request).output_tokens(u64::MAX));
    rig.launch(&["--max-cost", "1"]).expect_code(4);
    let billed = rig.server.tally().bill.dollars();
    assert!((0.70..=1.00).contains(&billed), "{billed}");
}

#[test]
fn requests_lost_in_flight_count_against_the_ceiling() {
    let rig = Rig::new("return await fan(40)");
    rig.model(|request| obey(request).output_tokens(u64::MAX).then_silence());
    let run = rig.begin(&["--max-cost", "1"]);
    rig.server.wait_until(|tally| tally.bill.dollars() > 0.5);
    run.kill();

    rig.model(|request| obey(request).output_tokens(u64::MAX));
    let report = rig.resume(&[]).report(4);
    assert!(report["usage"]["lostUsd"].as_f64().unwrap() > 0.5);
    assert!(rig.server.tally().bill.dollars() <= 1.0, "{:?}", rig.server.tally());
}

#[test]
fn a_model_with_no_known_price_is_estimated_at_the_dearest() {
    let rig = Rig::new("await agent('work', { model: 'claude-unheard-of-9' })");
    let usage = &rig.launch(&[]).says("about $").report(0)["usage"];
    assert_eq!(usage["estimated"], true);
    assert!(usage["costUsd"].as_f64().unwrap() >= rig.server.tally().bill.dollars());
}

#[test]
fn max_agents_pauses_and_the_printed_command_finishes_the_run() {
    let rig = Rig::new("return await fan(12)");
    let output = rig.launch(&["--max-agents", "5"]).expect_code(4).says("ceiling of 5 agents");
    assert_eq!(rig.sent().len(), 5);

    let (_, command) = output.stderr.trim_end().rsplit_once("To go on: fanfold ").unwrap();
    assert_eq!(rig.run(&command.split(' ').collect::<Vec<_>>()).report(0), json!(items(12)));
    assert_eq!(rig.sent().len(), 7);
}

#[test]
fn a_runaway_dry_run_stops_at_a_thousand_agents() {
    let rig = Rig::new("while (true) await fan(300)");
    assert_eq!(rig.launch(&["--dry-run"]).report(4)["agents"]["succeeded"], 1_000);
}

#[test]
fn once_the_budget_is_spent_new_calls_throw_and_recorded_ones_do_not() {
    let rig = Rig::new(
        "const left = []
         try { for (const n of [1, 2, 3, 4, 5]) { await agent(`step ${n}`); left.push(budget.remaining()) } } catch {}
         return [budget.total, budget.spent(), left]",
    );
    rig.model(|request| obey(request).output_tokens(400));
    let report = rig.launch(&["--budget", "1k"]).report(3);
    assert_eq!(report["result"], json!([1000, 1200, [600, 200, 0]]));
    assert_eq!(column(&report["failures"], "cause"), ["budget"]);

    assert_eq!(rig.resume(&["--budget", "100"]).report(3)["result"], json!([100, 1200, [0, 0, 0]]));
    assert!(rig.sent().is_empty());
    rig.resume(&["--budget", "5k"]).expect_code(0);
    assert_eq!(rig.asked(), ["step 4", "step 5"]);
}

#[test]
fn the_notice_of_a_large_run_comes_once_past_25_agents() {
    let rig = Rig::new("return await fan(args)");
    let notices = |output: Output| output.expect_code(0).stderr.matches("projected to cost $").count();
    assert_eq!(notices(rig.launch(&["--args", "25"])), 0);
    assert_eq!(notices(rig.launch(&["--args", "40"])), 1);
    assert_eq!(notices(rig.resume(&["--args", "60"])), 0);
}

#[test]
fn concurrency_defaults_to_32_and_later_stages_go_first() {
    let rig = Rig::new("return await fan(40)");
    let gate = rig.hold(|_| true);
    let run = rig.begin(&[]);
    rig.server.wait_for_request(32);
    gate.open();
    run.wait().expect_code(0);
    assert_eq!(rig.server.tally().peak_concurrency, 32);

    let rig = Rig::new("await pipeline(['a', 'b'], item => agent(`find ${item}`), (_, item) => agent(`fix ${item}`))");
    rig.launch(&["--concurrency", "1"]).expect_code(0);
    assert_eq!(rig.asked(), ["find a", "fix a", "find b", "fix b"]);
}

#[test]
fn waiting_for_money_is_not_a_timeout() {
    // The ceiling has room for one reservation, so the last call waits for longer than its own limit.
    let rig = Rig::new("return await fan(8, { timeoutMs: 3000 })");
    rig.model(|request| crate::rig::obey(request).after(std::time::Duration::from_millis(500)));
    rig.launch(&["--max-cost", "0.6"]).expect_code(0);
    assert_eq!(rig.server.tally().peak_concurrency, 1);
}
