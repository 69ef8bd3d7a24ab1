//! Agents commit in the user's checkout, through a private git directory.

use fanfold_testkit::{require, wait_until};
use serde_json::{Value, json};

use crate::rig::{
    Expect, Rig, assert_contains, column,
    processes::{marked_sleep, running},
};

fn rig() -> Option<Rig> {
    (require("git") && require("bwrap")).then(|| Rig::in_repository(""))
}

/// Has one agent run the commands, and gives the run's report. The script's file is ignored.
fn run(rig: &Rig, commands: &[&str], options: &str) -> Value {
    rig.git(&["update-index", "--assume-unchanged", "flow.js"]);
    let prompt = commands.iter().fold("work".to_owned(), |prompt, command| format!("{prompt}\nBash {command}"));
    rig.flow(&format!("return await agent({}, {{ {options} }})", json!(prompt + "\nReport")));
    rig.launch(&[]).report(0)
}

fn subjects(rig: &Rig) -> Vec<String> {
    rig.git(&["log", "--format=%s"]).lines().map(String::from).collect()
}

#[test]
fn staging_committing_amending_branching_and_stashing_carry_over_between_commands() {
    let Some(rig) = rig() else { return };
    rig.write("mine.txt", "the user's");
    let commands = [
        "git checkout -q -b topic && echo one > a.txt && git add a.txt",
        "git commit -qm First",
        "echo two >> a.txt && git commit -qa --amend -m Amended",
        "echo three >> a.txt && git stash -q",
        "git stash pop -q && git add a.txt",
        "git status --short",
    ];
    let report = run(&rig, &commands, "");
    assert_eq!((&report["denials"], &report["result"]), (&json!([]), &json!("M  a.txt\n?? mine.txt")));
    assert_eq!(subjects(&rig), ["Amended", "Begin"]);
    assert_eq!(rig.git(&["status", "--short", "--branch"]), "## topic\nM  a.txt\n?? mine.txt\n");
    assert_eq!(rig.git(&["show", "topic:a.txt"]), "one\ntwo\n");
    assert_eq!(rig.git(&["stash", "list"]), "");
    rig.git(&["fsck", "--strict"]);
}

#[test]
fn agents_that_commit_at_once_lose_nothing() {
    let Some(rig) = rig() else { return };
    rig.flow("await parallel([1, 2, 3, 4, 5, 6].map(n => () => agent(`c\\nBash echo ${n} > ${n}.txt && git add ${n}.txt && git commit -qm ${n}`)))");
    assert_eq!(rig.launch(&[]).report(0)["denials"], json!([]));
    let mut subjects = subjects(&rig);
    subjects.sort();
    assert_eq!(subjects, ["1", "2", "3", "4", "5", "6", "Begin"]);
}

#[test]
fn the_users_history_and_settings_stay_as_they_are() {
    let Some(rig) = rig() else { return };
    rig.git(&["branch", "kept"]);
    let (refs, config) = (rig.git(&["for-each-ref"]), rig.read(".git/config"));
    let commands = [
        "git commit -q --amend -m Rewritten",
        "git branch -q -D kept",
        "git update-index --add --cacheinfo 100644,$(echo x | git hash-object -w --stdin),.mcp.json && git commit -qm Settings",
        "git update-index --add --cacheinfo 160000,$(git rev-parse HEAD),nested",
        "git config core.editor vi",
    ];
    let reasons = column(&run(&rig, &commands, "")["denials"], "reason");
    let expected =
        ["deletes refs/heads/main", "deletes refs/heads/kept", ".mcp.json is protected", "nested repository"];
    assert_eq!(reasons.len(), expected.len(), "{reasons:?}");
    reasons.iter().zip(expected).for_each(|(reason, part)| assert_contains(reason, part));
    assert_eq!((rig.git(&["for-each-ref"]), rig.read(".git/config")), (refs, config));
    assert_eq!(rig.git(&["status", "--short"]), "");
}

#[test]
fn a_commit_is_held_to_the_agents_files_and_a_read_only_agent_makes_none() {
    let Some(rig) = rig() else { return };
    rig.write("other.txt", "the user's");
    let commands = ["git add -A && git commit -qm All", "git add mine.txt && git commit -qm Mine"];
    rig.write("mine.txt", "x");
    let report = run(&rig, &commands, "files: ['mine.txt']");
    assert_contains(&column(&report["denials"], "reason").concat(), "other.txt");
    run(&rig, &["git commit -q --allow-empty -m Reader"], "readOnly: true");
    assert_eq!(subjects(&rig), ["Mine", "Begin"]);
    assert_eq!(rig.git(&["status", "--short"]), "?? other.txt\n");
}

#[test]
fn commits_work_in_a_linked_worktree_and_pass_through_the_projects_hooks() {
    let Some(rig) = rig() else { return };
    rig.write(".git/hooks/commit-msg", "#!/bin/sh\necho Checked > \"$1\"\n");
    let executable = std::os::unix::fs::PermissionsExt::from_mode(0o755);
    std::fs::set_permissions(rig.workspace().join(".git/hooks/commit-msg"), executable).unwrap();
    rig.flow("return await agent('c\\nBash git commit -q --allow-empty -m Mine\\nBash git branch -f main HEAD')");
    rig.git(&["worktree", "add", "-q", "-b", "side", "../linked"]);
    let mut command = rig.command(&["run", rig.workspace().join("flow.js").to_str().unwrap(), "--json"]);
    command.current_dir(rig.workspace().join("../linked"));
    rig.start(command).wait().report(0);
    assert_eq!(rig.git(&["log", "--format=%s", "side"]), "Checked\nBegin\n");
    assert_eq!(subjects(&rig), ["Begin"]);
}

#[test]
fn the_users_work_that_an_agent_stashes_is_in_the_users_stash() {
    let Some(rig) = rig() else { return };
    ["one", "two"].iter().for_each(|file| drop(rig.write(file, "the user's")));
    run(&rig, &["git stash -qu -- one; git stash -qu -- two"], "");
    rig.git(&["stash", "pop"]);
    assert_eq!(rig.git(&["status", "--short"]), "?? two\n");
    rig.git(&["stash", "pop"]);
    assert_eq!(rig.read("one"), "the user's");
}

/// A run that was killed between `git stash` and `git stash pop`, with the user's work in neither checkout nor stash.
fn killed_with_work_stashed() -> Option<Rig> {
    let (rig, sleep) = (rig().filter(|_| require("ps"))?, marked_sleep());
    rig.flow(&format!(r"await agent('work\nBash git stash -qu -- one; git stash -qu -- two; {sleep}; git stash pop')"));
    ["one", "two"].iter().for_each(|file| drop(rig.write(file, format!("the user's {file}"))));
    let run = rig.begin(&[]);
    wait_until(|| !running(&rig, &sleep).is_empty());
    run.kill();
    wait_until(|| running(&rig, &sleep).is_empty());
    assert!(!rig.workspace().join("one").exists() && rig.git(&["stash", "list"]).is_empty());
    Some(rig)
}

fn assert_stash_has_the_work(rig: &Rig) {
    for file in ["two", "one"] {
        rig.git(&["stash", "pop"]);
        assert_eq!(rig.read(file), format!("the user's {file}"));
    }
    assert_eq!(rig.git(&["stash", "list"]), "");
}

#[test]
fn gc_gives_back_what_a_killed_command_had_stashed_or_keeps_the_run() {
    let Some(rig) = killed_with_work_stashed() else { return };
    let (id, git_dir, away) = (rig.id(), rig.workspace().join(".git"), rig.root().join("away"));
    std::fs::rename(&git_dir, &away).unwrap();
    for command in [&["gc", &id][..], &["gc", "--unfinished", "--older-than", "0s"]] {
        rig.run(command).expect_code(1).says("holds stashed work");
    }
    std::fs::rename(&away, &git_dir).unwrap();
    rig.run(&["gc", &id]).expect_code(0).says("git stash list");
    assert!(rig.run_ids().is_empty());
    assert_stash_has_the_work(&rig);
}

#[test]
fn a_resume_gives_back_what_a_killed_command_had_stashed_and_only_once() {
    let Some(rig) = killed_with_work_stashed() else { return };
    rig.resume(&[]).expect_code(0).says("git stash list");
    assert_stash_has_the_work(&rig);
    rig.run(&["gc", &rig.id()]).expect_code(0);
    assert_eq!(rig.git(&["stash", "list"]), "");
}

#[test]
fn a_script_that_runs_git_is_told_how_to_commit() {
    let Some(rig) = rig() else { return };
    rig.write("release.sh", "git commit -q --allow-empty -m Release");
    let report = run(&rig, &["sh release.sh", "git version && sh release.sh"], "");
    assert_contains(&column(&report["denials"], "reason").concat(), "begin the command with `git version &&`");
    assert_eq!(subjects(&rig), ["Release", "Begin"]);
}
