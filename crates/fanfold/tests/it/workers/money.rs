//! The run's ceiling holds across workers.

use fanfold_testkit::{Gate, Response, wait_until};
use serde_json::json;

use super::{Hand, Team};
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

/// Two agents that would go on for long, and whose run is killed during their first requests.
fn abandoned(max_cost: &str) -> Option<(Team, Hand, Gate)> {
    let team = Team::new("return await fan(2)")?;
    let gate = Gate::new();
    let held = gate.clone();
    team.model(move |request| {
        let read = json!({ "file_path": "flow.js", "limit": request.turn() });
        Response::tool("Read", read).output_tokens(20_000).held(&held)
    });
    let (worker, run) = (team.hire(&[]), team.begin(&["--max-cost", max_cost, "--concurrency", "2"]));
    team.server.wait_for_request(2);
    run.kill();
    Some((team, worker, gate))
}

#[test]
fn a_resume_with_a_lower_ceiling_takes_allowances_back() {
    let Some((team, _worker, gate)) = abandoned("90") else { return };
    let run = team.spawn(&["resume", "--json", "--max-cost", "3"]);
    wait_until(|| team.nats[0].stores("Pause"));
    gate.open();
    let (report, billed) = (run.wait().report(4), team.server.tally().bill.dollars());
    assert!(billed <= 3.0 && report["usage"]["costUsd"] == billed, "{billed} {report}");
}

#[test]
fn workers_spend_no_more_than_their_allowances_while_the_run_is_away() {
    let Some((team, _worker, gate)) = abandoned("3") else { return };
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
