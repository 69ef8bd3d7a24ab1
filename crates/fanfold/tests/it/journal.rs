//! A run's folder: moved, damaged, out of space, and deleted.

mod fuzz;

use std::{fs, os::unix::fs::PermissionsExt, path::PathBuf};

use fanfold_testkit::{Output, Response, require};
use serde_json::json;

use crate::rig::{BINARY, Expect, Rig, column, items, title};

fn folder(rig: &Rig) -> PathBuf {
    rig.fanfold_home().join("runs").join(rig.id())
}

fn shell(rig: &Rig, wrapper: &[&str], line: &str) -> Output {
    let words = [wrapper, &["sh", "-c", line, BINARY]].concat();
    let mut command = rig.program(words[0]);
    command.args(&words[1..]);
    rig.start(command).wait()
}

#[test]
fn a_runs_folder_is_private_and_a_copy_of_it_resumes_elsewhere() {
    let here = Rig::new("return await fan(3)");
    here.when(|request| title(request) == "item 3", Response::silence());
    let run = here.begin(&["--concurrency", "1"]);
    here.server.wait_for_request(3);
    run.kill();
    assert_eq!(folder(&here).metadata().unwrap().permissions().mode() & 0o077, 0);

    let there = Rig::new("");
    fs::remove_file(there.workspace().join("flow.js")).unwrap();
    for file in folder(&here).read_dir().unwrap().map(|entry| entry.unwrap().path()).filter(|path| path.is_file()) {
        there.write(PathBuf::from("../copy").join(file.file_name().unwrap()), fs::read(&file).unwrap());
    }
    drop(here);
    assert_eq!(there.resume(&["../copy"]).says("goes on in this folder").result(), json!(items(3)));
    assert_eq!(there.asked(), ["item 3"]);
}

/// Every command explains what is wrong with the journal, and leaves it as it is.
fn is_refused(rig: &Rig, cause: &str, remedy: &str) {
    let (id, journal) = (rig.id(), folder(rig).join("journal.db"));
    let before = fs::read(&journal).unwrap();
    for command in ["resume", "show"] {
        rig.run(&[command, &id]).expect_code(1).says(cause).says(remedy);
        rig.run(&[command]).expect_code(1).says(cause);
    }
    rig.run(&["runs"]).expect_code(0);
    assert!(fs::read(&journal).unwrap() == before && rig.server.tally().requests == 1);
}

fn altered(sql: &str) -> Rig {
    let rig = Rig::new("return await agent('work')");
    rig.launch(&[]).expect_code(0);
    rusqlite::Connection::open(folder(&rig).join("journal.db")).unwrap().execute_batch(sql).unwrap();
    rig
}

#[test]
fn a_newer_journal_is_refused_and_is_not_garbage() {
    let rig = altered("PRAGMA user_version = 999");
    is_refused(&rig, "format 999", "upgrade fanfold");
    assert_eq!(rig.run(&["gc", "--older-than", "0", "--unfinished"]).expect_code(0).stdout, "");
}

#[test]
fn a_damaged_journal_is_refused() {
    let rig = altered("UPDATE events SET event = '{' WHERE seq = 3");
    is_refused(&rig, "damaged", "restore the run's folder");
    fs::write(folder(&rig).join("journal.db"), "not a database ".repeat(500)).unwrap();
    is_refused(&rig, "not a database", "restore the run's folder");
}

#[test]
fn an_event_out_of_place_or_an_impossible_bill_is_refused() {
    let rig = altered("UPDATE events SET event = json_set(event, '$.seq', 1) WHERE seq = 3");
    is_refused(&rig, "event 3 is out of place", "restore the run's folder");
    let rig = altered("UPDATE events SET event = json_replace(event, '$.usage.outputTokens', 9223372036854775807)");
    is_refused(&rig, "too many tokens", "restore the run's folder");
}

/// `cramped` runs the workflow with too little space for its answers.
fn stops_and_loses_nothing(cramped: impl Fn(&Rig) -> Output) {
    let rig = Rig::new(
        "let length = 0; for (let n = 0; n < 40; n++) length += (await agent(`item ${n}`)).length; return length",
    );
    rig.model(|_| Response::text("x".repeat(20_000)));
    let output = cramped(&rig).expect_code(1).says("disk is not full");
    let bought = rig.sent().len();
    assert!((2..40).contains(&bought), "{bought} requests\n{output}");
    output.says(&format!("fanfold resume {}", rig.id()));

    assert_eq!(rig.resume(&[]).result(), 800_000);
    assert!(rig.server.tally().requests <= 41);
}

#[test]
fn a_file_size_limit_stops_the_run_and_loses_nothing() {
    stops_and_loses_nothing(|rig| shell(rig, &[], r#"ulimit -f 1500; exec "$0" run flow.js"#));
}

#[test]
fn a_full_disk_stops_the_run_and_loses_nothing() {
    if !require("bwrap") {
        return;
    }
    stops_and_loses_nothing(|rig| {
        let disk = rig.root().join("disk").display().to_string();
        let line = r#"FANFOLD_HOME=../disk "$0" run flow.js; code=$?; cp -R ../disk "$FANFOLD_HOME"; exit $code"#;
        shell(rig, &["bwrap", "--dev-bind", "/", "/", "--size", "900000", "--tmpfs", &disk], line)
    });
}

#[test]
fn gc_keeps_recent_unfinished_and_live_runs_unless_told_otherwise() {
    let rig = Rig::new("await agent(args)");
    rig.model(|request| match title(request) {
        "live" => Response::silence(),
        "degraded" => Response::refusal(),
        _ => Response::text("ok"),
    });
    let id_of = |name| format!("{}\n", rig.launch(&[name]).json()["runId"].as_str().unwrap());
    let (completed, degraded) = (id_of("completed"), id_of("degraded"));
    let run = rig.begin(&["live"]);
    rig.server.wait_for_request(3);
    let gc = |flags: &[&str]| rig.run(&[&["gc"], flags].concat()).expect_code(0).stdout;

    assert_eq!(gc(&[]), "");
    assert_eq!(gc(&["--older-than", "0", "--dry-run"]), completed);
    assert_eq!(gc(&["--older-than", "0"]), completed);
    assert_eq!(gc(&["--older-than", "0", "--unfinished"]), degraded);
    assert_eq!(column(&rig.run(&["runs", "--json"]).report(0), "status"), ["running"]);
    rig.run(&["gc", &rig.id()]).expect_code(2).says("already running");

    run.kill();
    gc(&[&rig.id()]);
    assert!(rig.run_ids().is_empty());
}
