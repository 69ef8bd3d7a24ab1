//! Recurring runs.

use fanfold_core::Usage;
use fanfold_engine::wall_clock;
use fanfold_testkit::{Output, Response, require, wait_until};
use serde_json::{Value, json};

use crate::rig::{Expect, Rig, assert_contains, column, json_lines, title};

const DAY_MS: u64 = 86_400_000;

/// Handles each word of `inbox`, and gives those that it handled.
const INBOX: &str = "const done = []
    for (const key of (await fanfold.read('inbox')).split(' ')) done.push(await fanfold.once(key, () => agent(key)))
    return done.filter(Boolean)";

/// Stops the series when dropped, so that a failed test leaves nothing behind.
struct Detached<'a>(&'a Rig, String);

impl<'a> Detached<'a> {
    fn start(rig: &'a Rig, flags: &[&str]) -> Self {
        Self(rig, rig.launch(&[flags, &["--detach"]].concat()).report(0)["series"].as_str().unwrap().into())
    }
}

impl Drop for Detached<'_> {
    fn drop(&mut self) {
        self.0.run(&["stop", &self.1]);
    }
}

fn standing(rig: &Rig) -> Value {
    rig.run(&["series", "--json"]).report(0)[0].take()
}

fn one_run(rig: &Rig) -> Output {
    rig.launch(&["--every", "1h", "--count", "1"])
}

#[test]
fn an_item_is_remembered_once_handled_through_failures_and_restarts() {
    let rig = Rig::new(INBOX);
    rig.write("inbox", "a b a");
    rig.edit_flow("return done", "throw done");
    rig.reject("b");
    assert_eq!(one_run(&rig).report(1)["status"], "failed");
    assert_eq!(rig.asked(), ["a", "b"]);

    rig.heal();
    rig.edit_flow("throw done", "return done");
    rig.write("inbox", "a b c");
    let reports = json_lines(&rig.launch(&["--every", "1s", "--count", "2"]).expect_code(0).stdout);
    assert_eq!([&reports[0]["result"], &reports[1]["result"]], [&json!(["b", "c"]), &json!([])]);
    assert_eq!((rig.asked().len(), rig.run_ids().len(), &standing(&rig)["handled"]), (2, 3, &json!(3)));

    // The failed run took `b` up, and must not handle it now that another has.
    let first = rig.run(&["runs", "--json"]).report(0)[2]["runId"].take();
    assert_eq!(rig.resume(&[first.as_str().unwrap()]).result(), json!(["a"]));
    assert_eq!(rig.asked(), [""; 0]);

    rig.run(&["series", "--forget", standing(&rig)["series"].as_str().unwrap()]).expect_code(0);
    assert_eq!(one_run(&rig).result(), json!(["a", "b", "c"]));
}

#[test]
fn only_work_that_was_done_counts_as_handled() {
    let rig = Rig::new(
        "const results = [null, { ok: false }, ['x', null], { code: 1, stdout: '', stderr: '' }, false, 0, { ok: true }, []]
        const tried = []
        for (const [key, result] of results.entries()) await fanfold.once(key, () => (tried.push(key), result))
        await fanfold.once('throws', () => { tried.push('throws'); throw new Error() }).catch(() => {})
        await fanfold.once('silent', () => { tried.push('silent') }).catch(() => {})
        return tried",
    );
    one_run(&rig).expect_code(0);
    assert_eq!(one_run(&rig).result(), json!([0, 1, 2, 3, "throws", "silent"]));
}

#[test]
fn a_single_or_dry_run_handles_each_item_once_and_teaches_the_series_nothing() {
    let rig = Rig::new(
        "return (await parallel(['a', 'b', 'a'].map(key => () => fanfold.once(key, () => agent(key))))).filter(Boolean)",
    );
    assert_eq!(rig.launch(&[]).result(), json!(["a", "b"]));
    assert_eq!((rig.resume(&[]).result(), rig.asked().len()), (json!(["a", "b"]), 0));
    assert_eq!(rig.launch(&["--dry-run"]).result(), json!(["ok", "ok"]));
    for _ in 0..2 {
        assert_eq!(rig.launch(&["--dry-run", "--every", "1h", "--count", "1"]).result(), json!(["ok", "ok"]));
    }
    assert_eq!(one_run(&rig).result(), json!(["a", "b"]));
}

#[test]
fn a_run_that_waits_keeps_its_item_and_takes_its_turn_when_resumed() {
    let rig = Rig::new(
        "return parallel((await fanfold.read('inbox')).split(' ').map(key => () =>
            fanfold.once(key, async () => agent(key === 'a' ? await fanfold.ask('What?') : key))))",
    );
    rig.write("inbox", "a");
    let waiting = one_run(&rig).report(4)["runId"].as_str().unwrap().to_owned();
    rig.run(&["answer", &waiting, "answered"]).expect_code(0);

    rig.write("inbox", "a b");
    let gate = rig.hold(|request| title(request) == "b");
    let series = rig.begin(&["--every", "1h", "--count", "1"]);
    rig.server.wait_for_request(1);
    let resumed = rig.spawn(&["resume", &waiting, "--json"]);
    wait_until(|| resumed.stderr().contains("waiting for another run"));
    gate.open();
    assert_eq!(series.wait().result(), json!([null, "b"]));
    assert_eq!(resumed.wait().result(), json!(["answered"]));
    assert_eq!((rig.asked(), rig.server.tally().peak_concurrency), (vec!["b".into(), "answered".into()], 1));
}

#[test]
fn a_run_that_waits_does_not_keep_the_items_that_it_failed_at() {
    let rig = Rig::new(
        "return parallel([() => fanfold.once('a', () => fanfold.ask('What?')), () => fanfold.once('b', () => agent('b'))])",
    );
    rig.reject("b");
    let waiting = one_run(&rig).report(4)["runId"].as_str().unwrap().to_owned();
    rig.resume(&[]).expect_code(4);
    assert_eq!(rig.asked(), ["b"]);

    rig.heal();
    assert_eq!(one_run(&rig).result(), json!([null, "b"]));
    rig.run(&["answer", &waiting, "answered"]).expect_code(0);
    assert_eq!((rig.resume(&[&waiting]).result(), rig.asked().len()), (json!(["answered", null]), 0));
}

#[test]
fn an_item_that_a_run_tried_twice_is_not_done_again_when_another_has_handled_it() {
    let rig = Rig::new("const go = () => fanfold.once('a', () => agent('a'))\nreturn [await go(), await go()]");
    rig.reject("a");
    let first = one_run(&rig).report(3)["runId"].as_str().unwrap().to_owned();
    rig.heal();
    assert_eq!(one_run(&rig).result(), json!(["a", null]));
    assert_eq!((rig.resume(&[&first]).result(), rig.asked().len()), (json!([null, null]), 0));
}

#[test]
fn a_series_that_is_killed_outright_forgets_neither_its_items_nor_its_spending() {
    if !require("ps") {
        return;
    }
    let rig = Rig::new(INBOX);
    rig.write("inbox", "a b c");
    rig.when(|request| title(request) == "b", Response::silence());
    let series = rig.begin(&["--every", "1h"]);
    rig.server.wait_for_request(2);
    let mut pids: Vec<_> = rig.descendants(&series).iter().map(|process| process.id.to_string()).collect();
    pids.insert(0, series.pid().to_string());
    // All are halted first, so that none can restart another.
    let mut kill = rig.program("sh");
    kill.args(["-c", "kill -STOP $@; kill -KILL $@", "sh"]).args(pids).status().unwrap();
    wait_until(|| rig.run(&["show", "--json"]).report(0)["status"] == "interrupted");

    rig.heal();
    assert_eq!(one_run(&rig).result(), json!(["b", "c"]));
    // The request that was in flight counts at its reservation.
    assert!(standing(&rig)["spentUsd"].as_f64().unwrap() > rig.server.tally().bill.dollars() + 0.05);
}

/// Each run asks twice, and each answer costs some cents.
fn costly() -> Rig {
    let rig = Rig::new("return await fan(2)");
    rig.model(|_| Response::text("ok").usage(Usage { output_tokens: 4_000, ..Usage::default() }));
    rig
}

/// Moves all the spending so far to this long ago.
fn age_spending(rig: &Rig, ms: u64) {
    let purse = rig.fanfold_home().join("series").join(standing(rig)["series"].as_str().unwrap()).join("purse.db");
    let at = (wall_clock() - ms) as i64;
    rusqlite::Connection::open(purse).unwrap().execute("UPDATE legs SET ended_at = ?", [at]).unwrap();
}

#[test]
fn a_run_that_met_the_ceiling_goes_on_when_there_is_money_and_not_at_the_next_tick() {
    let rig = costly();
    one_run(&rig).expect_code(0);
    let flags = ["--every", "1d", "--max-cost", "0.1"];
    let once = || rig.launch(&[&flags[..], &["--count", "1"]].concat());
    let paused = once().report(4)["runId"].take();
    // A scheduler of the user's own is not kept waiting for a day.
    once().expect_code(4).says("stays paused");

    age_spending(&rig, DAY_MS - 1_500);
    let series = rig.begin(&flags);
    wait_until(|| series.stdout().contains("completed"));
    assert_eq!((json_lines(&series.stdout()).pop().unwrap()["runId"].take(), rig.run_ids().len()), (paused, 2));
}

#[test]
fn an_older_run_is_resumed_under_the_ceiling_that_the_series_has_now() {
    let rig = costly();
    rig.flow("await fanfold.once('a', () => fanfold.ask('Go?'))\nreturn await fan(3)");
    let waiting = one_run(&rig).report(4)["runId"].as_str().unwrap().to_owned();
    rig.launch(&["--every", "1h", "--count", "1", "--max-cost", "0.1"]).expect_code(4);
    rig.run(&["answer", &waiting, "yes"]).expect_code(0);
    rig.resume(&[&waiting]).expect_code(4);
    assert!(rig.server.tally().bill.dollars() <= 0.1);

    // With money again, the series finishes both, and starts no other.
    one_run(&rig).expect_code(0);
    one_run(&rig).expect_code(0);
    assert_eq!(column(&rig.run(&["runs", "--json"]).report(0), "status"), ["completed", "completed"]);
}

#[test]
fn the_ceiling_is_for_a_day_and_holds_across_restarts() {
    let rig = costly();
    let flags = ["--every", "1s", "--max-cost", "0.3", "--concurrency", "1"];
    for _ in 0..2 {
        let mut series = rig.begin(&flags);
        wait_until(|| series.stderr().contains("stays paused"));
        series.press_ctrl_c();
        series.wait().expect_code(130);
        let bill = rig.server.tally().bill.dollars();
        assert!(0.15 < bill && bill <= 0.3, "{bill}");
        assert_eq!(standing(&rig)["spentUsd"], bill);
    }
    let (runs, requests) = (rig.run_ids().len(), rig.server.tally().requests);
    rig.resume(&[]).expect_code(4);
    assert_eq!(rig.server.tally().requests, requests);

    // A day later, the paused run goes on where it was.
    age_spending(&rig, DAY_MS);
    rig.launch(&[&flags[..], &["--count", "1"]].concat()).expect_code(0);
    assert_eq!((rig.run_ids().len(), rig.server.tally().requests), (runs, runs * 2));
}

#[test]
fn a_series_ends_on_its_goal_which_has_an_agents_bounds() {
    if !require("bwrap") {
        return;
    }
    let rig = Rig::in_repository("await fanfold.sh('echo x >> tally')");
    let until = |goal: &str, count| rig.launch(&["--every", "1s", "--goal", goal, "--count", count]);
    until("test $(wc -l < tally) = 2", "9").expect_code(0).says("the goal is met");
    until("test -f tally", "9").expect_code(0);
    until("no-such-program", "9").expect_code(2).says("the goal cannot be checked");
    assert_eq!(rig.run_ids().len(), 2);
    until("test -n \"$ANTHROPIC_API_KEY\"", "1").expect_code(1).says("the goal is not met");
}

#[test]
fn a_detached_series_is_seen_and_stopped_from_elsewhere() {
    let rig = Rig::new("return await agent('work')");
    rig.when(|request| request.number() == 2, Response::silence());
    let series = Detached::start(&rig, &["--every", "1s"]);
    rig.server.wait_for_request(2);
    one_run(&rig).expect_code(2).says("already running");
    wait_until(|| standing(&rig)["runs"] == 2);
    assert_contains(&rig.run(&["series"]).stdout, "running");
    rig.run(&["runs"]).says(&series.1);

    rig.run(&["stop"]).expect_code(0).says("is stopped");
    assert_eq!(rig.run(&["show", "--json"]).report(0)["status"], "interrupted");
    assert_eq!((&standing(&rig)["live"], rig.run_ids().len()), (&json!(false), 2));
}

#[test]
fn bad_flags_start_nothing() {
    let rig = Rig::new("return 1");
    for flags in ["--every=0", "--every=30", "--count=2", "--every=1h --goal=", "--every=1h --series=../x"] {
        rig.launch(&flags.split(' ').collect::<Vec<_>>()).expect_code(2);
    }
    assert!(rig.run_ids().is_empty());
}

#[test]
fn the_period_is_shown_exactly() {
    let rig = Rig::new("");
    for (given, shown) in [("1d", "1d"), ("90m", "1h30m"), ("3601s", "1h1s")] {
        rig.launch(&["--every", given, "--count", "1"]).expect_code(0).says(&format!("every {shown} ·"));
        assert_contains(&rig.run(&["series"]).stdout, &format!(" {shown} "));
    }
}
