//! The workflows that change code, each on a branch.

use fanfold_testkit::{Request, Response, require};
use serde_json::{Value, json};

use super::{fixture, on, report};
use crate::rig::{Expect, Rig, assert_contains, column, rejection, repository::branches};

fn writing(request: &Request, words: &str, file: &str) -> Option<Response> {
    let command = json!({ "command": format!("echo new > '{file}'") });
    (request.turn() == 1 && request.prompt().contains(words)).then(|| Response::tool("Bash", command))
}

/// The files that a result's branch changes.
fn changed_on(rig: &Rig, result: &Value) -> String {
    rig.git(&["diff", "--name-only", "HEAD", result["branch"].as_str().unwrap()]).trim().to_owned()
}

#[test]
fn triage_reads_in_quarantine_and_its_fixer_never_sees_the_ticket() {
    if !require("bwrap") {
        return;
    }
    let rig = fixture(|request| {
        on(request, &["classifier", "SECRET"], json!({ "label": "bug", "urgent": true, "summary": "It stops." }))
            .or_else(|| on(request, &["classifier"], json!({ "label": "noise", "urgent": false, "summary": "Spam." })))
            .or_else(|| writing(request, "<report>", "a.txt"))
    });
    rig.write("tickets.json", r#"[{ "id": "T-1", "text": "crash SECRET" }, "Buy now"]"#);
    let sorted = report(&rig, &["triage", "tickets.json", "--arg", "fix=true"]);
    assert_contains(&sorted, "## Urgent\n\n- T-1: It stops.\n\n## Labelled bug\n\n- T-1: It stops.\n  Changed on `");
    assert_contains(&sorted, "## Labelled noise\n\n- #2: Spam.");
    for request in rig.server.requests().iter().filter(|request| request.body().contains("SECRET")) {
        assert!(request.prompt().contains("<untrusted-") && request.tool("Bash").is_none());
    }
}

const MIGRATE: [&str; 8] = ["run", "--json", "migrate", "Renew", "--arg", "files=*.txt", "--arg", "json=true"];

fn migrating(request: &Request) -> Option<Response> {
    ["a.txt", "b.txt", "[id].txt"].iter().find_map(|file| writing(request, &format!("Migrate {file}"), file))
}

#[test]
fn migrate_needs_passing_tests_and_ends_on_one_branch() {
    if !require("bwrap") {
        return;
    }
    let rig = fixture(migrating);
    rig.write("[id].txt", "old\n");
    rig.git(&["add", "."]);
    rig.git(&["commit", "-m", "A route"]);
    let migrate = |more: &[&str]| rig.run(&[&MIGRATE, more].concat());
    assert_contains(&migrate(&["--arg", "test=exit 1"]).report(1).to_string(), "fails before any change");
    assert_eq!(rig.sent().len(), 0);

    let done = migrate(&["--arg", "test=cmp a.txt b.txt"]).result();
    assert_eq!((&done["changed"], &done["passes"]), (&json!(["[id].txt", "a.txt", "b.txt"]), &json!(true)));
    assert_eq!(json!(branches(&rig)), json!([done["branch"]]));
    assert_eq!(rig.git(&["log", "--format=%s", &format!("HEAD..{}", branches(&rig)[0])]).trim(), "Renew");
    assert_eq!((changed_on(&rig, &done), rig.read("b.txt")), ("[id].txt\na.txt\nb.txt".into(), "old\n".into()));
    assert_eq!((rig.resume(&[]).result(), rig.sent().len()), (done, 0));

    let sampled = migrate(&["--arg", "test=true", "--arg", "sample=2"]).result();
    assert_eq!((&sampled["untried"], changed_on(&rig, &sampled)), (&json!(["b.txt"]), "[id].txt\na.txt".into()));
}

#[test]
fn migrate_leaves_out_what_nobody_approved_until_a_resume_does() {
    if !require("bwrap") {
        return;
    }
    let rig =
        fixture(|request| request.prompt().contains("Is b.txt wholly").then(rejection).or_else(|| migrating(request)));
    let partial = rig.run(&[&MIGRATE[..], &["--arg", "test=true"]].concat()).report(3)["result"].take();
    assert_eq!(
        (changed_on(&rig, &partial), column(&partial["dropped"], "item")),
        ("a.txt".into(), vec!["b.txt".into()])
    );
    rig.model(Response::dry);
    let whole = rig.resume(&[]).result();
    assert_eq!((changed_on(&rig, &whole), rig.sent().len()), ("a.txt\nb.txt".into(), 1));
}

#[test]
fn migrate_repairs_a_failing_test_or_is_not_tolerated() {
    if !require("bwrap") {
        return;
    }
    for repairs in [true, false] {
        let rig = fixture(move |request| {
            let repair = writing(request, "they fail the test", "b.txt").filter(|_| repairs);
            writing(request, "Migrate a.txt", "a.txt").or(repair)
        });
        let ran = rig.run(&[&MIGRATE[..], &["--arg", "test=cmp a.txt b.txt", "--tolerate", "5"]].concat());
        assert_eq!(ran.report(if repairs { 0 } else { 3 })["result"]["passes"], repairs);
    }
}

#[test]
fn eval_ranks_by_the_test_and_then_judges_blind() {
    if !require("bwrap") {
        return;
    }
    let rig = fixture(|request| {
        let winner = if request.prompt().contains("<A>\nIt changed nothing") { "B" } else { "A" };
        let file = [("opus", "a.txt"), ("haiku", "b.txt")].into_iter().find(|(tier, _)| request.model().contains(tier));
        on(request, &["You are a judge"], json!({ "winner": winner, "reason": "It tried." }))
            .or_else(|| writing(request, "Renew", file?.1))
    });
    let models = r#"models=["sonnet","haiku","opus"]"#;
    let ranked = report(&rig, &["eval", "Renew", "--arg", "test=grep new a.txt", "--arg", models]);
    for part in
        ["1. opus #3 (`fanfold/", "passes the test\n2. haiku #2", "3. sonnet #1 (no change), fails", "It tried."]
    {
        assert_contains(&ranked, part);
    }
    assert!(rig.server.requests().iter().all(|request| !request.prompt().contains("sonnet")));
}

#[test]
fn ship_fixes_a_task_or_halts_before_what_builds_on_it() {
    if !require("bwrap") {
        return;
    }
    for fixes in [true, false] {
        let rig = fixture(move |request| {
            let task = |file: &str, after: &[u32]| json!({ "name": file, "prompt": "Renew", "files": [file], "accept": format!("grep new {file}"), "after": after });
            let builds = request.prompt().starts_with("You are doing");
            on(request, &["Plan this"], json!({ "tasks": [task("a.txt", &[]), task("b.txt", &[1])] }))
                .or_else(|| on(request, &["built in parts"], json!({ "findings": [] })))
                .or_else(|| writing(request, "name: 2 b.txt", "b.txt").filter(|_| builds))
                .or_else(|| writing(request, "<problem>", "a.txt").filter(|_| fixes))
        });
        if fixes {
            assert_contains(
                &report(&rig, &["ship", "Renewal", "--arg", "test=cmp a.txt b.txt"]),
                "2 of 2 tasks passed",
            );
        } else {
            assert_contains(
                &rig.run(&["run", "ship", "Renewal"]).expect_code(3).stdout,
                "2 b.txt (halted): never started",
            );
        }
    }
}

#[test]
fn ship_has_a_bad_plan_redone_and_sees_a_later_wave_break_an_earlier() {
    if !require("bwrap") {
        return;
    }
    let rig = fixture(|request| {
        let plan = |file: &str| {
            let task = |file: &str, accept: &str, after: &[u32]| json!({ "name": "t", "prompt": "Renew", "files": [file], "accept": accept, "after": after });
            json!({ "tasks": [task("a.txt", "grep old b.txt", &[]), task(file, "true", &[1])] })
        };
        on(request, &["Plan this", "not a relative path"], plan("b.txt"))
            .or_else(|| on(request, &["Plan this"], plan("../b.txt")))
            .or_else(|| on(request, &["built in parts"], json!({ "findings": [] })))
            .or_else(|| {
                writing(request, "name: 2 t", "b.txt").filter(|_| request.prompt().starts_with("You are doing"))
            })
    });
    let shipped = rig.run(&["run", "ship", "Renewal", "--tolerate", "5"]).expect_code(3).stdout;
    assert_contains(&shipped, "**not ready**");
    assert_contains(&shipped, "## Failing\n\n- `grep old b.txt` exited with 1.");
}
