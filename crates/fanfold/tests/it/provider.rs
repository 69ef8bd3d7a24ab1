//! A provider that fails, stalls, throttles or runs out: no item is lost, and nothing hangs.

use std::time::{Duration, Instant};

use fanfold_testkit::{ApiError, Response, wait_until};
use serde_json::json;

use crate::rig::{Expect, Rig, assert_contains, column, items, obey, rejection, title};

#[test]
fn ten_seconds_of_529s_lose_no_item() {
    let rig = Rig::new("return await fan(40)");
    let mut began = None;
    rig.model(move |request| match began.get_or_insert_with(Instant::now).elapsed().as_secs() {
        ..10 => ApiError::Overloaded.into(),
        _ => obey(request),
    });
    assert_eq!(rig.launch(&[]).result(), json!(items(40)));
    // Forty agents that each backed off alone would send several hundred.
    assert!(rig.server.tally().requests < 160, "{:?}", rig.server.tally());
}

#[test]
fn concurrency_drops_to_what_the_provider_takes() {
    let rig = Rig::new("return await fan(60)");
    rig.server.accept_at_once(3);
    rig.model(|request| obey(request).after(Duration::from_millis(300)));
    assert_eq!(rig.launch(&[]).result(), json!(items(60)));
    let tally = rig.server.tally();
    assert!(tally.requests == 60 && tally.peak_concurrency == 3 && tally.throttled < 60, "{tally:?}");
}

#[test]
fn a_broken_reply_costs_one_request_and_its_tool_does_not_run() {
    let write = || Response::tool("Write", json!({ "file_path": "made", "content": "x" }));
    let faults = [
        write().then_cut(),
        write().then_disconnect(),
        write().then_error(ApiError::Overloaded),
        Response::disconnect(),
        Response::raw(502, "<html>Bad gateway</html>"),
        ApiError::RateLimited { retry_after: Some(1) }.into(),
    ];
    for fault in faults {
        let rig = Rig::new(r"return await agent('work\nRead flow.js')");
        rig.when(|request| request.number() == 2, fault);
        assert_eq!(rig.launch(&[]).result(), "work");
        assert_eq!(rig.sent().iter().map(|request| request.turn()).collect::<Vec<_>>(), [1, 2, 2]);
        assert!(!rig.workspace().join("made").exists());
    }
}

#[test]
fn a_stream_that_goes_silent_on_turn_10_of_11_repeats_one_request() {
    let rig = Rig::new(
        r"const reads = Array.from({ length: 10 }, (_, n) => `\nRead ${n}.txt`)
          return await agent('work' + reads.join(''), { stallMs: 4000 })",
    );
    rig.when(|request| request.number() == 10, Response::text("and then").then_silence());
    assert_eq!(rig.launch(&[]).result(), "work");
    assert_eq!((rig.server.tally().requests, rig.server.tally().hang_ups), (12, 1));
}

#[test]
fn a_call_that_only_ever_stalls_throws_after_six_tries() {
    let rig = Rig::new("return await agent('work', { stallMs: 30 }).catch(error => error.message)");
    rig.model(|_| Response::silence());
    let report = rig.launch(&[]).report(3);
    assert_contains(report["result"].as_str().unwrap(), "6 tries");
    assert_eq!(column(&report["failures"], "cause"), ["stalled"]);
}

#[test]
fn a_silent_command_and_a_wait_for_a_slot_are_not_stalls() {
    let rig =
        Rig::new(r"return await Promise.all(['build\nBash sleep 6', 'queued'].map(p => agent(p, { stallMs: 3000 })))");
    assert_eq!(rig.launch(&["--concurrency", "1"]).result(), json!(["build", "queued"]));
    assert_eq!(rig.asked(), ["build", "build", "queued"]);
}

#[test]
fn a_missing_key_pauses_with_the_remedy() {
    // With no PATH, no coding agent that is installed here can stand in.
    let rig = Rig::new("return await agent('work')")
        .adjusted(|sealed| sealed.without_env("ANTHROPIC_API_KEY").with_env("PATH", "/nonexistent"));
    let paused = rig.launch(&[]);
    assert!(paused.stderr.split_once("paused:").unwrap().1.lines().all(|line| line.len() <= 120), "{paused}");
    let paused = paused.says("- set ANTHROPIC_API_KEY").says("fanfold doctor").says("fanfold resume");
    assert_eq!(paused.report(4)["status"], "paused");

    let key = rig.server.key();
    let rig = rig.adjusted(|sealed| sealed.with_env("ANTHROPIC_API_KEY", key));
    assert_eq!(rig.resume(&[]).result(), "work");
}

#[test]
fn a_key_that_is_revoked_and_restored_loses_no_item() {
    let rig = Rig::new("return await fan(40)");
    let gate = rig.hold(|_| true);
    let run = rig.begin(&["--concurrency", "4"]);
    rig.server.wait_for_request(4);
    rig.server.revoke_key();
    gate.open();
    let report = run.wait().says("401").report(4);
    assert_eq!((&report["agents"]["succeeded"], &report["failures"]), (&json!(4), &json!([])));
    assert!(rig.server.tally().unauthorized <= 4);

    rig.server.restore_key();
    assert_eq!(rig.resume(&[]).result(), json!(items(40)));
    assert_eq!(rig.server.tally().requests, 40);
}

#[test]
fn a_spent_quota_with_no_near_reset_pauses_and_starts_nothing_more() {
    let until = || "2999-01-01 at 00:00 UTC".to_owned();
    for error in
        [ApiError::OutOfCredit, ApiError::UsageLimit { until: until() }, ApiError::QuotaSpent { until: until() }]
    {
        let rig = Rig::new("return await fan(20)");
        rig.when(|request| request.number() > 3, error.into());
        assert_eq!(rig.launch(&["--concurrency", "1"]).says("quota").report(4)["failures"], json!([]));
        assert_eq!(rig.sent().len(), 4);

        rig.heal();
        assert_eq!(rig.resume(&[]).result(), json!(items(20)));
        assert_eq!(rig.sent().len(), 17);
    }
}

fn quota_spent_for(seconds: &str) -> Response {
    Response::error(ApiError::QuotaSpent { until: "soon".into() }).header("retry-after", seconds)
}

#[test]
fn a_spent_quota_with_a_reset_time_is_waited_out() {
    let rig = Rig::new("return await fan(5)");
    rig.when(|request| request.number() == 2, quota_spent_for("3"));
    assert_eq!(rig.launch(&["--concurrency", "1"]).says("for quota").result(), json!(items(5)));
    assert_eq!(rig.sent().len(), 6);
}

#[test]
fn retry_cuts_a_wait_for_quota_short() {
    let rig = Rig::new("return await fan(5)");
    rig.when(|request| request.number() == 1, quota_spent_for("3600"));
    let run = rig.begin(&["--concurrency", "1"]);
    wait_until(|| run.stderr().contains("for quota"));
    assert_eq!(rig.sent().len(), 1);
    rig.run(&["retry"]).expect_code(0);
    assert_eq!(run.wait().result(), json!(items(5)));
}

#[test]
fn ten_failures_in_a_row_for_one_cause_pause_the_run() {
    let rig = Rig::new("return await fan(30)");
    rig.model(|_| rejection());
    rig.launch(&["--concurrency", "1"]).expect_code(4).says("10 calls in a row failed with api_error");
    assert_eq!(rig.asked(), items(10));

    // The user has seen those ten fail, and chose to go on.
    rig.when(|request| items(10).iter().any(|item| item == title(request)), rejection());
    assert_eq!(rig.resume(&[]).report(3)["agents"]["succeeded"], 20);
}

#[test]
fn a_request_that_keeps_failing_while_others_succeed_gives_null() {
    let rig = Rig::new(
        "let answer; agent('cursed').then(given => answer = given)
         for (let n = 0; answer === undefined; n++) await agent(`other ${n}`)
         return answer",
    );
    rig.model(|request| match title(request) {
        "cursed" => ApiError::Internal.into(),
        _ => obey(request).after(Duration::from_millis(50)),
    });
    let report = rig.launch(&[]).says("while other requests succeeded").report(3);
    assert_eq!(column(&report["failures"], "label"), ["cursed"]);
}

#[test]
fn a_reply_that_takes_longer_than_the_stall_window_is_not_a_stall() {
    let rig = Rig::new("return await agent('slow', { stallMs: 3000 })");
    rig.model(|_| Response::thinking("Hm.").and_text("done").trickled(std::time::Duration::from_millis(500)));
    assert_eq!(rig.launch(&[]).result(), "done");
    assert_eq!(rig.server.tally().requests, 1);
}
