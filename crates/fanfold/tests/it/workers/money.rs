//! The run's ceiling holds across workers.

use fanfold_testkit::wait_until;
use serde_json::json;

use super::Team;
use crate::rig::{Expect, items, obey};

#[test]
fn a_run_pauses_just_under_its_ceiling_and_finishes_with_no_request_repeated() {
    let Some(team) = Team::new("return await fan(40, { tools: [] })") else { return };
    team.model(|request| obey(request).output_tokens(5_000));
    let _workers = [team.hire(&[]), team.hire(&[])];
    let report = team.launch(&["--max-cost", "1"]).says("ceiling of $1.00").report(4);
    let billed = team.server.tally().bill.dollars();
    assert!((0.70..=1.00).contains(&billed), "{billed}");
    assert_eq!(report["usage"]["costUsd"], billed);

    let report = team.resume(&["--max-cost", "50"]).report(0);
    assert_eq!((&report["result"], team.server.tally().requests), (&json!(items(40)), 40));
    assert_eq!(report["usage"]["costUsd"], team.server.tally().bill.dollars());
}

#[test]
fn workers_spend_no_more_than_their_allowances_while_the_run_is_away() {
    let script = r"return await parallel([1, 2].map(n => () => agent(`item ${n}` + '\nRead flow.js'.repeat(30))))";
    let Some(team) = Team::new(script) else { return };
    let gate = fanfold_testkit::Gate::new();
    let held = gate.clone();
    team.model(move |request| {
        let read = json!({ "file_path": "flow.js", "limit": request.turn() });
        fanfold_testkit::Response::tool("Read", read).output_tokens(20_000).held(&held)
    });
    let (_worker, run) = (team.hire(&[]), team.begin(&["--max-cost", "3", "--concurrency", "2"]));
    team.server.wait_for_request(2);
    run.kill();
    gate.open();
    wait_until(|| team.nats[0].stores("Wants") && team.server.tally().in_flight == 0);
    let away = team.server.tally();
    assert!(away.requests > 2 && away.bill.dollars() <= 2.0, "{away:?}");

    let report = team.resume(&[]).report(4);
    let billed = team.server.tally().bill.dollars();
    assert!((2.5..=3.0).contains(&billed), "{billed}");
    assert_eq!(report["usage"]["costUsd"], billed);
}

#[test]
fn an_allowance_that_is_never_collected_counts_as_lost() {
    let Some(team) = Team::new("return await agent('work')") else { return };
    let run = team.begin(&["--max-cost", "33"]);
    wait_until(|| run.stderr().contains("there is no worker"));
    run.kill();
    team.flow("return 1");
    assert_eq!(team.resume(&[]).report(0)["usage"]["lostUsd"], 1.0);
    assert_eq!(team.nats[0].streams().iter().map(|it| &it["state"]["messages"]).collect::<Vec<_>>(), [0]);
}
