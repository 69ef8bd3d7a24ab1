//! Runs that outlive their terminal, and the watchdog that restarts them.

use fanfold_testkit::{Output, Response, Signal, require, wait_until};
use rustix::process::{Pid, kill_process};
use serde_json::json;

use crate::rig::{Expect, Rig, assert_contains, items, title};

/// Stops the run when dropped, so that a failed test leaves nothing behind.
struct Detached<'a> {
    rig: &'a Rig,
    folder: String,
}

impl<'a> Detached<'a> {
    fn start(rig: &'a Rig, command: &[&str]) -> Self {
        let output = rig.run(&[command, &["--detach", "--concurrency", "1"]].concat());
        let detached = Self { rig, folder: rig.fanfold_home().join("runs").join(rig.id()).display().to_string() };
        assert_eq!(output.expect_code(0).stdout.trim(), rig.id());
        detached
    }

    /// The run's own processes, which have its scratch folder on their command line.
    fn ids(&self, role: &str) -> Vec<i32> {
        let ending = format!("{role} {}", self.folder);
        self.rig.processes().into_iter().filter(|it| it.command.ends_with(&ending)).map(|it| it.id).collect()
    }

    fn kill_runner(&self) {
        let [runner] = self.ids("__runner").try_into().expect("one runner");
        kill_process(Pid::from_raw(runner).unwrap(), Signal::KILL).unwrap();
    }

    fn wait(&self) -> Output {
        self.rig.run(&["show", "--wait", "--json"])
    }
}

impl Drop for Detached<'_> {
    fn drop(&mut self) {
        self.rig.run(&["stop", &self.folder]);
    }
}

#[test]
fn a_detached_run_goes_on_alone_and_can_be_steered_and_awaited() {
    let rig = Rig::new("return await fan(args)");
    let gate = rig.hold(|_| true);
    let run = Detached::start(&rig, &["run", "flow.js", "--args", "3"]);
    rig.resume(&[]).expect_code(2).says("already running");
    rig.server.wait_for_request(1);
    rig.run(&["pause"]).expect_code(0);
    gate.open();
    assert_eq!(run.wait().report(4)["status"], "paused");

    let run = Detached::start(&rig, &["resume"]);
    assert_eq!(run.wait().result(), json!(items(3)));
    assert_eq!(rig.asked(), items(3));
}

#[test]
fn the_watchdog_resumes_a_run_whose_process_died() {
    if !require("ps") {
        return;
    }
    let rig = Rig::new("return await fan(3)");
    rig.when(|request| request.number() == 2, Response::silence());
    let run = Detached::start(&rig, &["run", "flow.js"]);
    rig.server.wait_for_request(2);
    rig.flow("a half-finished edit (");
    run.kill_runner();

    assert_eq!(run.wait().result(), json!(items(3)));
    assert_eq!(rig.asked(), ["item 1", "item 2", "item 2", "item 3"]);
    wait_until(|| run.ids("").is_empty());
}

#[test]
fn the_watchdog_gives_up_after_five_restarts() {
    if !require("ps") {
        return;
    }
    let rig = Rig::new("return await fan(2)");
    rig.when(|request| title(request) == "item 2", Response::silence());
    let run = Detached::start(&rig, &["run", "flow.js"]);
    for life in 1..=6 {
        rig.server.wait_for_request(1 + life);
        run.kill_runner();
    }
    assert_eq!(run.wait().report(130)["status"], "interrupted");
    assert_eq!(rig.server.tally().requests, 7);
    wait_until(|| run.ids("").is_empty());
    assert_contains(&rig.read(format!("{}/log", run.folder)), "restarted 5 times");
}

#[test]
fn a_restart_undoes_neither_a_stop_nor_a_pause() {
    if !require("ps") {
        return;
    }
    let rig = Rig::new("return await fan(3)");
    rig.model(|_| Response::silence());
    let run = Detached::start(&rig, &["run", "flow.js"]);
    rig.server.wait_for_request(1);
    rig.run(&["stop", &rig.id(), "item 1"]).expect_code(0);
    rig.server.wait_for_request(2);
    run.kill_runner();
    rig.server.wait_for_request(3);
    rig.run(&["pause"]).expect_code(0);
    wait_until(|| rig.events().iter().any(|event| event["type"] == "held"));
    run.kill_runner();
    run.wait().expect_code(130);
    assert_eq!(rig.asked(), ["item 1", "item 2", "item 2"]);
}
