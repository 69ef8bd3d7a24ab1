//! `kill -9` costs the requests in flight, and nothing else.

use std::{
    collections::{HashMap, HashSet},
    thread,
    time::Duration,
};

use fanfold_testkit::{Request, Response, Signal, require, wait_until};
use serde_json::json;

use crate::rig::{
    Expect, Rig, assert_contains,
    processes::{marked_sleep, running},
    title,
};

const IN_DOUBT: &str = "may or may not have taken effect";

#[test]
fn an_unfinished_agent_continues_from_its_last_turn() {
    let rig = Rig::new(r"return await agent('work\nWrite a.txt x\nRead a.txt\nRead flow.js')");
    rig.when(|request| request.turn() == 3, Response::silence());
    let run = rig.begin(&[]);
    rig.server.wait_for_request(3);
    run.kill();
    assert_eq!(rig.run(&["show", "--json"]).report(0)["status"], "interrupted");

    rig.heal();
    let report = rig.resume(&[]).says("lost in flight").report(0);
    assert_eq!(rig.sent().iter().map(Request::turn).collect::<Vec<_>>(), [3, 4]);
    assert_eq!(report["usage"]["costUsd"], rig.server.tally().bill.dollars());
    assert!(report["usage"]["lostUsd"].as_f64().unwrap() > 0.0);
}

#[test]
fn no_process_outlives_its_run_and_a_command_that_was_cut_off_is_not_repeated() {
    if !require("bwrap") || !require("setsid") || !require("ps") {
        return;
    }
    let endings = [
        (&[][..], Signal::KILL, IN_DOUBT),
        (&["--no-sandbox"], Signal::KILL, IN_DOUBT),
        (&[], Signal::INT, "Cancelled"),
    ];
    for (flags, signal, told) in endings {
        let sleep = marked_sleep();
        let rig = Rig::new(&format!(r"await agent('work\nBash echo ran >> effects; (setsid {sleep} &); {sleep}')"));
        let mut run = rig.begin(flags);
        wait_until(|| running(&rig, &sleep).len() == 2);
        let children: Vec<_> = rig.processes().into_iter().filter(|it| it.parent == run.pid() as i32).collect();
        assert!(children.iter().any(|child| child.command.ends_with("__script")));
        run.signal(signal);
        run.wait();
        let is_left = |id, command: &str| command.contains(&sleep) || children.iter().any(|child| child.id == id);
        wait_until(|| !rig.processes().iter().any(|process| is_left(process.id, &process.command)));

        rig.resume(&[]).expect_code(0);
        assert_contains(&rig.sent()[0].tool_results()[0].text, told);
        assert_eq!(rig.read("effects"), "ran\n");
    }
}

/// How many of a call's replies the journal holds.
fn recorded_replies(rig: &Rig, label: &str) -> usize {
    let call = rig.run(&["show", &rig.id(), label, "--json"]).report(0);
    call["turns"].as_array().unwrap().iter().filter(|turn| turn.get("reply").is_some()).count()
}

#[test]
fn a_run_survives_being_killed_at_random_moments() {
    if !require("bwrap") || !require("setsid") || !require("ps") {
        return;
    }
    let sleep = marked_sleep();
    let rig = Rig::new(&format!(
        r"const work = label => agent([label, `Bash echo ${{label}}/1 >> effects; (setsid {sleep} &) >/dev/null 2>&1`,
                                       'Read flow.js', `Bash echo ${{label}}/3 >> effects`].join('\n'), {{ label }})
          return await pipeline([...'abcdefghijklmnop'], item => work(`${{item}}-find`), found => work(`${{found}}-fix`))"
    ));
    let gate = rig.hold(|_| true);
    let flags = ["--json", "--concurrency", "4", "--max-cost", "1000"];
    let mut random = fastrand::Rng::with_seed(9);
    let (mut recorded, mut kills) = (HashMap::new(), 0);
    let mut run = rig.begin(&flags[1..]);
    rig.server.wait_for_request(1);

    let output = loop {
        let lead = random.usize(..10);
        let moment = rig.server.tally().requests + lead;
        // Replies are rationed, so that the run cannot finish while this thread waits for a core.
        gate.release(lead + 4);
        wait_until(|| rig.server.tally().requests >= moment || run.has_ended());
        thread::sleep(Duration::from_micros(random.u64(..30_000)));
        let output = run.kill();
        rig.server.wait_until(|tally| tally.in_flight == 0);
        let sent = rig.sent();
        for request in &sent {
            let (label, turn) = (title(request), request.turn());
            assert!(
                recorded.get(label).is_none_or(|replies| turn > *replies),
                "turn {turn} of {label} was bought again"
            );
        }
        if output.code >= 0 {
            break output;
        }
        for label in sent.iter().map(title).collect::<HashSet<_>>() {
            recorded.insert(label.to_owned(), recorded_replies(&rig, label));
        }
        kills += 1;
        run = rig.spawn(&[&["resume"][..], &flags].concat());
    };

    let expected: Vec<_> = ('a'..='p').map(|item| format!("{item}-find-fix")).collect();
    assert_eq!(output.result(), json!(expected));
    assert!(kills >= 8 && recorded.values().any(|replies| *replies > 0), "{kills} kills, {recorded:?}");
    let effects = rig.read("effects");
    for request in rig.server.requests() {
        for (result, step) in request.all_tool_results().into_iter().zip(1..) {
            let times = effects.lines().filter(|line| *line == format!("{}/{step}", title(&request))).count();
            match (&*result.tool, result.text.contains(IN_DOUBT)) {
                ("Bash", in_doubt) => assert!(times == 1 || (times == 0 && in_doubt), "{times} times: {result:?}"),
                (_, in_doubt) => assert!(!in_doubt, "a read is simply done again"),
            }
        }
    }
    wait_until(|| !rig.processes().iter().any(|process| process.command.contains(&sleep)));
}
