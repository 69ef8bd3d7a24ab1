//! Steering a live run from another process.

use fanfold_testkit::{Gate, Output, Request, Running, wait_until};
use serde_json::json;

use crate::rig::{Expect, Rig, column, items, obey, rejection, title};

/// A run whose first two requests are waiting at the gate.
fn under_way(body: &str) -> (Rig, Gate, Running) {
    let rig = Rig::new(body);
    let gate = rig.hold(|_| true);
    let run = rig.begin(&["--concurrency", "2"]);
    rig.server.wait_for_request(2);
    (rig, gate, run)
}

#[track_caller]
fn steer(rig: &Rig, command: &str, call: &str) -> Output {
    rig.run(&[command, &rig.id(), call]).expect_code(0)
}

#[test]
fn only_one_process_runs_a_run_and_others_may_look() {
    let (rig, gate, run) = under_way("return await fan(2)");
    rig.resume(&[]).expect_code(2).says("already running");
    rig.resume(&["--detach"]).expect_code(2).says("already running");
    assert_eq!(rig.run(&["show", "--json"]).report(0)["status"], "running");
    assert_eq!(rig.plan(&[]), ["unfinished"; 2]);
    gate.open();
    assert_eq!(run.wait().result(), json!(items(2)));
    assert_eq!(rig.server.tally().requests, 2);
    rig.run(&["pause"]).expect_code(2).says("is not running");
}

#[test]
fn pause_lets_requests_finish_and_starts_no_more() {
    let (rig, gate, run) = under_way("return await fan(5)");
    rig.run(&["pause"]).expect_code(0);
    gate.open();
    assert_eq!(run.wait().says("paused on request").report(4)["agents"]["succeeded"], 2);
    assert_eq!(rig.resume(&[]).result(), json!(items(5)));
    assert_eq!(rig.server.tally().requests, 5);
}

#[test]
fn stop_hangs_up_at_once_and_leaves_the_run_free_to_resume() {
    let (rig, _gate, run) = under_way("return await fan(5)");
    rig.run(&["stop"]).expect_code(0);
    rig.heal();
    assert_eq!(rig.resume(&[]).result(), json!(items(5)));
    assert_eq!(run.wait().report(130)["status"], "interrupted");
    rig.server.wait_until(|tally| tally.hang_ups == 2);
}

#[test]
fn a_stopped_call_gives_null_and_frees_its_slot() {
    let (rig, gate, run) = under_way("return await fan(4)");
    steer(&rig, "stop", "item 4");
    steer(&rig, "stop", "item 1");
    rig.server.wait_until(|tally| tally.hang_ups == 1 && tally.requests == 3);
    gate.open();
    let report = run.wait().report(3);
    assert_eq!(report["result"], json!([null, "item 2", "item 3", null]));
    assert_eq!(column(&report["failures"], "cause"), ["stopped"; 2]);
}

#[test]
fn a_paused_call_waits_for_retry_and_goes_on_from_its_last_turn() {
    let rig =
        Rig::new(r"return await Promise.all([agent('reader\nRead flow.js', { label: 'reader' }), agent('other')])");
    let gates = [Gate::new(), Gate::new()];
    let [reader, other] = gates.clone();
    rig.model(move |request| obey(request).held(&gates[usize::from(title(request) == "other")]));
    let run = rig.begin(&[]);
    rig.server.wait_for_request(2);
    steer(&rig, "pause", "reader");
    reader.open();
    wait_until(|| rig.events().iter().any(|event| event["type"] == "suspended"));
    assert_eq!(rig.sent().len(), 2);

    steer(&rig, "retry", "reader");
    other.open();
    assert_eq!(run.wait().result(), json!(["reader", "other"]));
    assert_eq!(rig.sent().iter().map(Request::turn).collect::<Vec<_>>(), [2]);
}

#[test]
fn retrying_a_running_call_sends_its_request_again() {
    let (rig, gate, run) = under_way("return await fan(2)");
    steer(&rig, "retry", "item 1");
    rig.server.wait_until(|tally| tally.hang_ups == 1 && tally.requests == 3);
    gate.open();
    assert_eq!(run.wait().result(), json!(items(2)));
    assert_eq!(rig.asked()[2..], ["item 1"]);
}

#[test]
fn retry_runs_a_live_runs_failed_calls_again() {
    let rig = Rig::new("return [await agent('flaky'), await agent('slow')]");
    let gate = Gate::new();
    let held = gate.clone();
    rig.model(move |request| if request.number() == 1 { rejection() } else { obey(request).held(&held) });
    let run = rig.begin(&[]);
    rig.server.wait_for_request(2);
    rig.run(&["retry"]).expect_code(0);
    gate.open();
    assert_eq!(run.wait().result(), json!(["flaky", "slow"]));
    assert_eq!(rig.asked(), ["flaky", "slow", "flaky"]);
}

#[test]
fn retry_resumes_a_run_that_has_ended() {
    let rig = Rig::new("return await fan(3)");
    rig.reject("item 2");
    rig.launch(&[]).expect_code(3);
    rig.heal();
    assert_eq!(rig.run(&["retry"]).report(0), json!(items(3)));
    steer(&rig, "retry", "item 3");
    assert_eq!(rig.asked()[3..], ["item 2", "item 3"]);
}

#[test]
fn retrying_one_call_leaves_the_others_as_the_user_left_them() {
    let rig = Rig::new("return await fan(4)");
    let gate = Gate::new();
    let held = gate.clone();
    rig.model(move |request| if request.number() == 1 { rejection() } else { obey(request).held(&held) });
    let run = rig.begin(&["--concurrency", "1"]);
    rig.server.wait_for_request(2);
    steer(&rig, "stop", "item 3");
    steer(&rig, "pause", "item 4");
    steer(&rig, "retry", "item 1");
    gate.open();
    assert_eq!(column(&run.wait().report(4)["failures"], "label"), ["item 3"]);
    assert_eq!(rig.asked(), ["item 1", "item 2", "item 1"]);
}
