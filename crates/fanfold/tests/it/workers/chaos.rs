//! The run, its workers and the server are killed, drained and paused at seeded moments, again and again.

use fanfold_testkit::{Request, Response, Running, Signal, wait_until};
use serde_json::json;

use super::Team;
use crate::rig::{Expect, title};

const AGENTS: usize = 4;
const LINES: usize = 4;
/// The even ones work in trees.
const SCRIPT: &str = "return await pipeline([1, 2, 3, 4], async n => {
    const workspace = n % 2 ? undefined : await fanfold.worktree()
    const name = await agent(`item ${n}`, { workspace })
    await fanfold.sh(`echo end >> ${n}.txt`, { workspace })
    return workspace ? [name, workspace.branch] : [name]
})";

/// Adds and commits one line after another. A command that a worker's death cut off has left no trace, so it goes again.
fn diligent(request: &Request) -> Response {
    let done = request.all_tool_results().iter().filter(|result| result.text.trim() == "done").count();
    let file = format!("{}.txt", title(request).trim_start_matches("item "));
    let command = format!("echo {done} >> {file} && git add {file} && git commit -qm '{file} {done}' && echo done");
    if done < LINES { Response::tool("Bash", json!({ "command": command })) } else { Response::text(title(request)) }
}

/// `FANFOLD_CHAOS_SEEDS=50` makes a longer search.
#[test]
fn no_turn_bill_change_or_commit_is_lost_or_applied_twice() {
    let seeds = std::env::var("FANFOLD_CHAOS_SEEDS").map_or(1, |count| count.parse().unwrap());
    (0..seeds).for_each(survive);
}

/// A leg that begins just as the server is down pauses, and is resumed.
fn is_over(team: &Team, run: &mut Running) -> bool {
    let has_ended = run.has_ended();
    if has_ended && run.stderr().contains("paused: cannot connect") {
        *run = team.spawn(&["resume", "--json"]);
        return false;
    }
    has_ended
}

fn survive(seed: u64) {
    let Some(mut team) = Team::new(SCRIPT) else { return };
    team.model(diligent);
    let (mut random, mut kills) = (fastrand::Rng::with_seed(seed), Vec::new());
    let (mut workers, mut run) = (vec![team.hire(&[]), team.hire(&[])], team.begin(&[]));
    while kills.len() < 8 {
        let seen = team.server.tally().requests + random.usize(1..4);
        wait_until(|| team.server.tally().requests >= seen || is_over(&team, &mut run));
        // It waits for nothing, and only spreads the kills over the steps of a turn.
        std::thread::sleep(std::time::Duration::from_millis(random.u64(..150)));
        if is_over(&team, &mut run) {
            break;
        }
        let victim = random.choice(["run", "run", "run", "worker", "worker", "server", "drain", "pause"]).unwrap();
        match victim {
            "run" => {
                run.kill();
                run = team.spawn(&["resume", "--json"]);
            }
            "worker" => {
                workers.swap_remove(random.usize(..2)).process.kill();
                workers.push(team.hire(&[]));
            }
            "drain" => {
                let mut leaving = workers.swap_remove(random.usize(..2));
                leaving.process.signal(Signal::TERM);
                leaving.process.wait().expect_code(0);
                workers.push(team.hire(&[]));
            }
            "pause" => {
                if team.run(&["pause"]).code == 0 {
                    run.wait();
                    run = team.spawn(&["resume", "--json"]);
                }
            }
            _ => team.nats[0].restart(),
        }
        kills.push(victim);
    }
    println!("seed {seed}: {kills:?}");

    wait_until(|| is_over(&team, &mut run));
    let report = run.wait().report(0);
    assert_eq!(report["denials"], json!([]));
    for (n, item) in (1..=AGENTS).map(|n| (n, &report["result"][n - 1])) {
        let (file, branch) = (format!("{n}.txt"), item[1].as_str());
        let text = branch.map_or_else(|| team.read(&file), |branch| team.git(&["show", &format!("{branch}:{file}")]));
        assert_eq!((&item[0], &*text), (&json!(format!("item {n}")), "0\n1\n2\n3\nend\n"));
        let commits =
            team.git(&["log", "--reverse", "--format=%s", "--grep", &format!("^{file}"), branch.unwrap_or("main")]);
        assert_eq!(commits, (0..LINES).map(|line| format!("{file} {line}\n")).collect::<String>());
    }
    assert_eq!(team.git(&["diff", "--cached"]), "");

    let [cost, lost] = ["costUsd", "lostUsd"].map(|name| report["usage"][name].as_f64().unwrap_or_default());
    let (tally, lost_workers) = (team.server.tally(), kills.iter().filter(|it| **it == "worker").count());
    assert!(cost <= tally.bill.dollars() && tally.bill.dollars() <= cost + lost, "{report} {tally:?}");
    assert!(tally.requests <= AGENTS * (LINES + 1 + lost_workers), "{tally:?}");
    assert!(lost == 0.0 || lost_workers > 0, "{report}");
    assert_eq!(team.nats[0].streams().len(), 1);
}
