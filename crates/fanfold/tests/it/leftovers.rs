//! An agent with `files` or `readOnly` can build and test, and what it builds misleads nobody.

use std::{env, path::Path};

use fanfold_testkit::{Response, require};
use serde_json::{Value, json};

use crate::rig::{
    Expect, Rig, assert_contains, column,
    repository::{has_overlays, owner, status},
};

/// A repository that ignores nothing, in which `program` is the real one.
fn project(program: &str, files: &[(&str, &str)]) -> Option<Rig> {
    (require(program) && has_overlays()).then(|| {
        let rustup =
            env::var_os("RUSTUP_HOME").or_else(|| Some(Path::new(&env::var_os("HOME")?).join(".rustup").into()));
        let rig = Rig::in_repository("");
        let rig =
            rig.adjusted(|sealed| sealed.with_program(program).with_env("RUSTUP_HOME", rustup.unwrap_or_default()));
        files.iter().for_each(|(path, text)| drop(rig.write(path, text)));
        rig
    })
}

/// Runs agents one after another, each with its options and turns. Gives the report, and each turn's output.
fn work(rig: &Rig, agents: &[(&str, &[&str])]) -> (Value, Vec<String>) {
    let call = |(options, turns): &(&str, &[&str])| format!("await agent({}, {options})\n", json!(turns.join("\n")));
    rig.flow(&agents.iter().map(call).collect::<String>());
    rig.init_git();
    let report = rig.launch(&[]).report(0);
    (report, rig.sent().iter().flat_map(|request| request.tool_results()).map(|it| it.text.clone()).collect())
}

#[test]
fn a_cargo_build_serves_its_own_agent_and_no_other() {
    let manifest = "[package]\nname = 'app'\nversion = '0.1.0'\nedition = '2021'\n[workspace]\n";
    let main = r#"fn main() { println!("{} {}", include_str!("mine"), include_str!("theirs")) }"#;
    let files = [("Cargo.toml", manifest), ("src/main.rs", main), ("src/mine", "a1"), ("src/theirs", "b1")];
    let Some(rig) = project("cargo", &files) else { return };
    let first = [
        "Bash cargo build",
        "Bash target/debug/app && cargo build",
        "Edit src/mine a1 a2",
        "Bash cargo run -q",
        "Bash printf b2 > src/theirs && cargo run -q",
        "Bash cargo run -q",
    ];
    let second = ["Bash test ! -e target && cargo build -q", "Bash target/debug/app"];
    let (report, outputs) = work(&rig, &[("{ files: ['src/mine'] }", &first), ("{ readOnly: true }", &second)]);
    assert_contains(&outputs[0], "seen only by this call's commands: Cargo.lock, target]");
    assert!(outputs[1].starts_with("a1 b1") && !outputs[1].contains("Compiling"), "{}", outputs[1]);
    let firsts = [3, 4, 5, 7].map(|turn| outputs[turn].lines().next().unwrap());
    assert_eq!(firsts, ["a2 b1", "a2 b2", "a2 b1", "a2 b1"]);
    assert_eq!(column(&report["denials"], "reason").len(), 1);
    assert_eq!(status(&rig), [" M src/mine"]);
}

#[test]
fn what_npm_and_pytest_leave_fails_no_command() {
    let package =
        r#"{ "scripts": { "test": "node --test --experimental-test-coverage --test-reporter=lcov > lcov.info" } }"#;
    let node = [("package.json", package), ("a.test.js", "require('node:test')('passes', () => {})")];
    let python = [("a.py", "N = 1\n"), ("test_a.py", "import a\ndef test_n(): assert a.N == 1\n")];
    for (program, files, turns, expected) in [
        ("npm", node, ["Bash npm install --offline && npm test", "Bash ls package-lock.json lcov.info"], "lcov.info\n"),
        ("pytest", python, ["Bash pytest -q --junitxml junit.xml", "Bash pytest -q && ls junit.xml"], "1 passed"),
    ] {
        let Some(rig) = project(program, &files) else { continue };
        let (report, outputs) = work(&rig, &[("{ files: ['a.py'] }", &turns), ("{ readOnly: true }", &turns)]);
        assert_eq!((&report["denials"], outputs.len()), (&json!([]), 4));
        assert!(outputs.iter().all(|output| !output.contains("[Exit code")), "{outputs:?}");
        [1, 3].iter().for_each(|turn| assert_contains(&outputs[*turn], expected));
        assert_eq!(status(&rig), [""; 0]);
    }
}

#[test]
fn source_is_never_taken_for_build_output() {
    let tracked = ["fixtures/junit.xml", "fixtures/node_modules/a.js", "out/kept.txt"];
    let Some(rig) = project("git", &tracked.map(|path| (path, "before"))) else { return };
    rig.init_git();
    rig.write(".gitignore", "out/\n");
    let changes = tracked.map(|path| format!("Bash echo after > {path}"));
    let new = ["src/build", "src/coverage"].map(|path| format!("Bash mkdir -p {path} && touch {path}/mod.rs"));
    let turns: Vec<_> = changes.iter().chain(&new).map(String::as_str).collect();
    let (report, _) = work(&rig, &[("{ files: ['src/lib.rs'] }", &turns)]);
    let reasons = column(&report["denials"], "reason");
    assert_eq!(reasons.len(), 5);
    for (reason, path) in reasons.iter().zip(tracked.into_iter().chain(["src/build", "src/coverage"])) {
        assert_contains(reason, path);
    }
}

#[test]
fn output_is_saved_only_if_all_of_it_is_claimed_and_a_step_says_when_it_is_not() {
    let Some(rig) = project("git", &[(".gitignore", "dist/\n"), ("web/a.txt", "")]) else { return };
    rig.flow(
        "const make = top => `mkdir -p ${top}/dist ${top}/node_modules && touch ${top}/{dist,node_modules}/a.{js,css}`
         await fanfold.sh(make('web'), { files: ['web/**'] })
         await fanfold.sh(make('.'), { files: ['**/*.js'] })",
    );
    rig.init_git();
    rig.launch(&[]).expect_code(0).says("Not saved in the workspace");
    let saved = ["?? web/node_modules/a.css", "?? web/node_modules/a.js", "!! web/dist/a.css", "!! web/dist/a.js"];
    assert_eq!(status(&rig), saved);
}

#[test]
fn saved_output_never_looks_newer_than_source_that_it_lacks() {
    if !has_overlays() {
        return;
    }
    let turns = [
        "Bash mkdir out && touch -d '1 minute ago' out/early && echo after > src/a.txt",
        "Bash echo after > other.txt && cp other.txt out/false",
        "Bash test out/early -ot src/a.txt -a out/early -ot other.txt -a out/false -ot other.txt && echo stale",
    ];
    assert_eq!(owner("['src', 'out']", &turns).launch(&[]).result(), "stale");
}

#[test]
fn leftovers_do_not_hide_what_has_since_reached_the_workspace() {
    if !has_overlays() {
        return;
    }
    let rig = owner("['src']", &["Bash mkdir out && echo mine > out/a", "Bash cat out/a"]);
    let gate = rig.hold(|request| request.turn() == 2);
    let running = rig.begin(&[]);
    fanfold_testkit::wait_until(|| rig.server.requests().len() == 2);
    rig.write("out/a", "theirs");
    gate.open();
    assert_eq!(running.wait().result(), "theirs");
}

#[test]
fn without_overlays_everyone_is_told_and_tests_still_run() {
    let files = [("a.py", "N = 1\n"), ("test_a.py", "import a\ndef test_n(): assert a.N == 22\n")];
    let Some(rig) = project("pytest", &files) else { return };
    let path = rig.program("sh").get_envs().find(|(name, _)| *name == "PATH").unwrap().1.unwrap().display().to_string();
    let old = format!(
        r#"#!/bin/sh
           case "$*" in *--overlay-src*) echo 'bwrap: Unknown option --overlay-src' >&2; exit 1;; esac
           exec "$(PATH='{path}'; command -v bwrap)" "$@""#
    );
    let folder = rig.root().join("old");
    // Copied by another process, since a file that this one has had open can be too busy to run.
    let mut install = rig.program("install");
    assert!(install.arg(rig.write(folder.join("source"), old)).arg(folder.join("bwrap")).status().unwrap().success());
    let rig = rig.adjusted(|sealed| sealed.with_env("PATH", format!("{}:{path}", folder.display())));
    let turns = ["Bash echo N = 22 > a.py", "Edit a.py 1 22", "Bash pytest -q"];
    let (report, outputs) = work(&rig, &[("{ files: ['a.py'] }", &turns)]);
    assert_contains(&outputs[2], "1 passed");
    for told in [&outputs[0], &report["notices"].to_string(), &rig.run(&["doctor"]).stdout] {
        assert_contains(told, "bubblewrap 0.11");
    }
}

#[test]
fn a_resume_removes_the_layer_of_a_run_that_was_killed() {
    if !has_overlays() {
        return;
    }
    let rig = owner("['src']", &["Bash mkdir out && echo built > out/run"]);
    rig.when(|request| !request.tool_results().is_empty(), Response::silence());
    let run = rig.begin(&[]);
    rig.server.wait_for_request(2);
    run.kill();
    let layers = rig.fanfold_home().join("runs").join(rig.id()).join("tmp.layers");
    assert_eq!(layers.read_dir().unwrap().count(), 1);

    rig.heal();
    rig.resume(&[]).report(0);
    assert_eq!(layers.read_dir().into_iter().flatten().count(), 0);
}
