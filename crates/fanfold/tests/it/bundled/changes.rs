//! `review` and `rules`, which read a change.

use fanfold_testkit::{Request, Response, require};
use serde_json::json;

use super::{fixture, on, report};
use crate::rig::{Expect, assert_contains, rejection};

fn nothing(request: &Request) -> Option<Response> {
    on(request, &["Your lens"], json!({ "findings": [] }))
}

#[test]
fn review_fails_by_severity_and_refuses_an_empty_diff() {
    if !require("bwrap") {
        return;
    }
    let rig = fixture(|request| {
        let found = json!({ "findings": [{ "place": "a.txt:1", "problem": "Stale.", "severity": "major" }] });
        on(request, &["lens: None", "+old"], found).or_else(|| nothing(request))
    });
    assert_contains(
        &report(&rig, &["review", "base", "--arg", "failOn=critical"]),
        "## Confirmed\n\n- **major** `a.txt:1` Stale.",
    );
    rig.run(&["run", "review", "base", "--arg", "failOn=major"]).expect_code(1).says("major or worse, at a.txt:1");
    rig.run(&["run", "review", "HEAD"]).expect_code(1).says("nothing differs from HEAD");
}

#[test]
fn a_gate_does_not_pass_for_want_of_a_settler_or_a_lens() {
    if !require("bwrap") {
        return;
    }
    for lost in ["the last word", "lens: Security"] {
        let rig = fixture(move |request| {
            let found = json!({ "findings": [{ "place": "a.txt:1", "problem": "Stale.", "severity": "minor" }] });
            let death = request.prompt().contains(lost).then(rejection);
            death.or_else(|| on(request, &["lens: None"], found)).or_else(|| nothing(request))
        });
        let gated = rig.run(&["run", "review", "base", "--arg", "failOn=major", "--tolerate", "5"]).expect_code(3);
        assert_contains(&gated.stdout, "**Incomplete:**");
        let advisory = rig.run(&["run", "review", "base", "--tolerate", "5"]);
        advisory.expect_code(if lost.starts_with("lens") { 0 } else { 3 });
    }
}

#[test]
fn the_main_branch_is_found_and_untracked_files_are_reviewed() {
    if !require("bwrap") {
        return;
    }
    let rig = fixture(nothing);
    rig.git(&["branch", "-M", "work"]);
    rig.run(&["run", "review"]).expect_code(1).says("--arg base=REF");
    rig.git(&["branch", "master"]);
    rig.write("review.md", "An earlier report.");
    let review = || rig.run(&["run", "review", "--arg", "output=review.md"]);
    review().expect_code(1).says("nothing differs from master");

    rig.write("src/née [1].py", "pass\n");
    assert_contains(&review().expect_code(0).stdout, "Files: 1, of which 1 untracked");
    let sent = rig.sent();
    assert!(sent.len() == 5 && sent.iter().all(|it| it.prompt().contains("<new-files>\nsrc/née [1].py\n</new-files>")));

    rig.git(&["update-ref", "refs/remotes/origin/stable", "base"]);
    rig.git(&["symbolic-ref", "refs/remotes/origin/HEAD", "refs/remotes/origin/stable"]);
    review().expect_code(0);
    assert_contains(&rig.read("review.md"), "since origin/HEAD");
    assert_contains(rig.sent()[0].prompt(), "+old");
}

#[test]
fn a_review_from_a_subfolder_sees_the_whole_change() {
    if !require("bwrap") {
        return;
    }
    let rig = fixture(nothing);
    rig.write("src/new.py", "pass\n");
    let mut command = rig.command(&["run", "review", "base"]);
    command.current_dir(rig.workspace().join("src"));
    assert_contains(&rig.start(command).wait().expect_code(0).stdout, "Files: 2, of which 1 untracked");
}

#[test]
fn every_line_of_a_large_change_is_shown_to_each_lens_and_rule() {
    if !require("bwrap") {
        return;
    }
    let rig = fixture(|request| {
        on(request, &["List every rule"], json!({ "rules": ["No old."] }))
            .or_else(|| on(request, &["Your rule"], json!({ "breaches": [] })))
            .or_else(|| nothing(request))
    });
    rig.write("b.txt", "a line that is new\n".repeat(15_000));
    for (args, reader) in [(&["review", "base"][..], "lens: Logic"), (&["rules", "--arg", "base=base"], "Your rule")] {
        rig.run(&[&["run"], args].concat()).expect_code(0);
        let sent = rig.sent();
        let prompts: Vec<_> = sent.iter().map(Request::prompt).filter(|prompt| prompt.contains(reader)).collect();
        assert!(prompts.iter().all(|prompt| prompt.len() < 125_000 && prompt.contains("diff --git a/b.txt")));
        assert_eq!(prompts.concat().matches("\n+a line that is new").count(), 15_000);
    }
}
