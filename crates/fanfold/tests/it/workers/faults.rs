//! Whatever dies, nothing is lost, and nothing is applied or billed twice.

use fanfold_testkit::{Gate, Nats, Response, Signal, wait_until};
use serde_json::{Value, json};

use super::Team;
use crate::rig::{Expect, obey};

const THREE_STEPS: &str =
    r"return await agent('work\nBash echo one >> log\nBash echo two >> log\nBash cat log\nReport')";
const SIX_AGENTS: &str = r"return await parallel([1, 2, 3, 4, 5, 6].map(n =>
    () => agent(`item ${n}\nBash echo one >> ${n}.txt\nBash echo two >> ${n}.txt`)))";

#[track_caller]
fn assert_three_steps(team: &Team, report: &Value, turns: &[usize]) {
    assert_eq!((&report["result"], &*team.read("log")), (&json!("one\ntwo"), "one\ntwo\n"));
    assert_eq!(team.server.requests().iter().map(|request| request.turn()).collect::<Vec<_>>(), turns);
}

#[track_caller]
fn assert_six_agents(team: &Team, report: &Value) {
    assert_eq!(report["result"], json!(crate::rig::items(6)));
    (1..=6).for_each(|n| assert_eq!(team.read(format!("{n}.txt")), "one\ntwo\n"));
    assert_eq!(team.events().iter().filter(|event| event["type"] == "billed").count(), 18);
}

/// Holds every agent in its second request.
fn midway(team: &Team) -> Gate {
    team.hold(|request| request.turn() == 2)
}

#[test]
fn another_worker_continues_a_killed_ones_agent_from_its_last_turn_and_with_its_edits() {
    let Some(team) = Team::new(THREE_STEPS) else { return };
    team.when(|request| request.number() == 2, Response::silence());
    let (first, run) = (team.hire(&[]), team.begin(&[]));
    team.server.wait_for_request(2);
    let second = team.hire(&[]);
    first.process.kill();

    let report = run.wait().says("took it over").report(0);
    assert_three_steps(&team, &report, &[1, 2, 2, 3, 4]);
    assert_eq!(second.count("taken over"), 1);
    assert!(report["usage"]["lostUsd"].as_f64() > Some(0.0), "the request in flight counts: {report}");
}

#[test]
fn workers_go_on_while_the_run_is_away_and_a_resume_collects_their_work() {
    let Some(team) = Team::new(SIX_AGENTS) else { return };
    let (gate, worker, run) = (midway(&team), team.hire(&["--concurrency", "3"]), team.begin(&[]));
    team.server.wait_for_request(6);
    wait_until(|| {
        team.nats[0].streams().iter().any(|it| it["config"]["name"] == "fanfold-calls" && it["state"]["messages"] == 6)
    });
    run.kill();
    gate.open();
    wait_until(|| worker.count("ended") == 6);
    drop(worker);

    let report = team.resume(&[]).report(0);
    assert_six_agents(&team, &report);
    let tally = team.server.tally();
    assert_eq!((tally.requests, &report["usage"]["costUsd"]), (18, &json!(tally.bill.dollars())));
    assert_eq!(report["usage"]["lostUsd"].as_f64().unwrap_or_default(), 0.0);
}

#[test]
fn a_run_that_is_killed_again_and_again_applies_everything_once() {
    let Some(team) = Team::new(SIX_AGENTS) else { return };
    let (gate, _worker) = (team.hold(|_| true), team.hire(&["--concurrency", "6"]));
    let mut run = team.begin(&[]);
    for released in [0, 4, 8, 12] {
        team.server.wait_for_request(released + 4);
        gate.release(4);
        team.server.wait_for_request((released + 6).min(18));
        run.kill();
        run = team.spawn(&["resume", "--json"]);
    }
    gate.open();
    let report = run.wait().report(0);
    assert_six_agents(&team, &report);
    assert_eq!(report["usage"]["costUsd"], team.server.tally().bill.dollars());
}

#[test]
fn a_call_that_is_no_longer_wanted_as_it_was_posted_is_called_back() {
    let Some(team) = Team::new(THREE_STEPS) else { return };
    team.when(|request| request.number() == 2, Response::silence());
    let (_worker, run) = (team.hire(&[]), team.begin(&[]));
    team.server.wait_for_request(2);
    wait_until(|| team.events().iter().any(|event| event["wrote"] == json!(["log"])));
    run.kill();

    assert_eq!(team.resume(&["--redo", "c1"]).result(), "one\none\ntwo");
    assert_eq!(team.sent().iter().map(|request| request.turn()).collect::<Vec<_>>(), [1, 2, 3, 4]);
    team.server.wait_for_hang_up();
}

#[test]
fn a_worker_that_is_frozen_past_its_lease_cannot_write_when_it_is_thawed() {
    let Some(team) = Team::new(THREE_STEPS) else { return };
    let (stale, last) = (Gate::new(), Gate::new());
    let gates = (stale.clone(), last.clone());
    team.model(move |request| match request.number() {
        2 => Response::tool("Bash", json!({ "command": "echo stale >> log" })).held(&gates.0),
        5 => obey(request).held(&gates.1),
        _ => obey(request),
    });
    let (mut frozen, run) = (team.hire(&[]), team.begin(&[]));
    team.server.wait_for_request(2);
    frozen.process.signal(Signal::STOP);
    stale.open();
    let _second = team.hire(&[]);
    team.server.wait_for_request(5);
    frozen.process.signal(Signal::CONT);
    wait_until(|| frozen.count("no longer this worker's") == 1);
    last.open();
    assert_three_steps(&team, &run.wait().report(0), &[1, 2, 2, 3, 4]);
}

#[test]
fn the_server_is_killed_and_restarted() {
    let Some(mut team) = Team::new(SIX_AGENTS) else { return };
    let (gate, _worker, run) = (midway(&team), team.hire(&[]), team.begin(&[]));
    team.server.wait_for_request(8);
    team.nats[0].kill();
    gate.open();
    team.server.wait_until(|tally| tally.in_flight == 0);
    team.nats[0].restart();
    assert_six_agents(&team, &run.wait().report(0));
    assert_eq!(team.server.tally().requests, 18);
}

#[test]
fn the_leader_of_three_servers_dies() {
    let Some(mut team) = Team::on(SIX_AGENTS, || Nats::cluster().into()) else { return };
    let (gate, _worker, run) = (midway(&team), team.hire(&[]), team.begin(&[]));
    team.server.wait_for_request(8);
    let streams = team.nats[0].streams();
    assert!(streams.len() == 3 && streams.iter().all(|stream| stream["config"]["num_replicas"] == 3), "{streams:?}");
    let logs = streams.iter().find(|stream| stream["config"]["subjects"].to_string().contains("fanfold.run.")).unwrap();
    let leader = team.nats.iter_mut().find(|node| node.name() == logs["cluster"]["leader"]).unwrap();
    leader.kill();
    gate.open();
    assert_six_agents(&team, &run.wait().report(0));
    assert_eq!(team.server.tally().requests, 18);
}

#[test]
fn sigterm_hands_a_call_over_with_nothing_bought_twice() {
    let Some(team) = Team::new(THREE_STEPS) else { return };
    let (gate, mut first, run) = (midway(&team), team.hire(&["--lease", "600"]), team.begin(&[]));
    team.server.wait_for_request(2);
    first.process.signal(Signal::TERM);
    wait_until(|| first.process.stderr().contains("draining"));
    gate.open();
    first.process.wait().expect_code(0).says("handed back");
    assert_eq!(first.machine.fanfold_home().join("workers").read_dir().unwrap().count(), 0);

    let _second = team.hire(&["--lease", "600"]);
    let report = run.wait().report(0);
    assert_three_steps(&team, &report, &[1, 2, 3, 4]);
    assert_eq!(report["usage"]["costUsd"], team.server.tally().bill.dollars());
}
