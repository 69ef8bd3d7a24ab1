//! Pools, waiting and cancelling.

use std::io::{BufRead, Write};

use fanfold_testkit::{Response, wait_until};
use serde_json::json;

use super::Team;
use crate::rig::{Expect, Rig, items};

#[test]
fn a_call_waits_for_a_worker_of_its_pool_and_says_so() {
    let script = "return await Promise.all([agent('any'), agent('big', { pool: 'gpu', timeoutMs: 30_000 })])";
    let Some(team) = Team::new(script) else { return };
    let (plain, run) = (team.hire(&[]), team.begin(&[]));
    wait_until(|| run.stderr().contains(&format!("start one with `fanfold worker --nats {} --pool gpu`", team.url())));
    let gpu = team.hire(&["--pool", "gpu"]);
    assert_eq!(run.wait().result(), json!(["any", "big"]));
    assert_eq!([plain.count("begun"), gpu.count("begun")], [1, 1]);
}

#[test]
fn without_workers_a_pool_means_nothing() {
    let rig = Rig::new("return await agent('big', { pool: 'gpu' })");
    let output = rig.launch(&[]);
    assert!(!output.stderr.contains("pool"), "{output}");
    assert_eq!(output.result(), "big");
}

#[test]
fn workers_of_another_release_are_named() {
    let Some(team) = Team::new("return await agent('work')") else { return };
    let (mut other, mut run) = (team.nats[0].session("SUB fanfold.workers 1\r\n"), team.begin(&[]));
    while !run.stderr().contains("the workers run fanfold 99.0.0, and this is") && !run.has_ended() {
        let mut line = String::new();
        other.read_line(&mut line).unwrap();
        if let ["MSG", _, _, inbox, _] = line.split_whitespace().collect::<Vec<_>>()[..] {
            let answer = r#"{"release":"99.0.0","pool":"default","more":1}"#;
            write!(other.get_mut(), "PUB {inbox} {}\r\n{answer}\r\n", answer.len()).unwrap();
        }
    }
    run.press_ctrl_c();
    run.wait().expect_code(130).says("install one release everywhere");
}

#[test]
fn stopping_reaches_queued_and_running_calls() {
    let Some(team) = Team::new("return await fan(3)") else { return };
    team.model(|_| Response::silence());
    let (worker, run) = (team.hire(&["--concurrency", "1"]), team.begin(&[]));
    team.server.wait_for_request(1);
    team.run(&["stop"]).expect_code(0);
    assert_eq!(run.wait().report(130)["agents"]["unfinished"], 3);
    team.server.wait_for_hang_up();
    assert_eq!((team.nats[0].streams().len(), team.server.tally().requests), (1, 1));

    team.heal();
    assert_eq!(team.resume(&[]).result(), json!(items(3)));
    assert_eq!((team.sent().len(), worker.count("taken over")), (3, 0));
}

#[test]
fn a_pause_does_not_wait_for_a_dead_worker_and_the_run_can_go_on_without_any() {
    let Some(team) = Team::new(r"return await agent('work\nWrite a.txt apple')") else { return };
    team.when(|request| request.number() == 2, Response::silence());
    let (worker, run) = (team.hire(&[]), team.begin(&[]));
    team.server.wait_for_request(2);
    drop(worker);
    team.run(&["pause"]).expect_code(0);
    run.wait().expect_code(4);

    let (url, key) = (team.server.url(), team.server.key());
    let rig = team.rig.adjusted(|it| it.with_env("ANTHROPIC_BASE_URL", url).with_env("ANTHROPIC_API_KEY", key));
    assert_eq!(rig.resume(&["--no-nats"]).result(), "work");
    assert_eq!((rig.sent().len(), &*rig.read("a.txt")), (1, "apple"));
}

#[test]
fn deleting_a_run_that_was_killed_clears_the_server() {
    let Some(team) = Team::new("return await agent('work')") else { return };
    let run = team.begin(&[]);
    wait_until(|| run.stderr().contains("there is no worker"));
    run.kill();
    assert_eq!(team.nats[0].streams().len(), 3);
    team.run(&["gc", &team.id()]).expect_code(0);
    assert_eq!(team.nats[0].streams().iter().map(|it| &it["state"]["messages"]).collect::<Vec<_>>(), [0]);
}
