//! What agents do in git on a worker comes back, as it does from a local sandbox.

use fanfold_testkit::{Response, wait_until};
use serde_json::json;

use super::Team;
use crate::rig::{Expect, assert_contains};

#[test]
fn a_command_that_uses_git_stays_with_the_repository() {
    let commit = "git commit --allow-empty --quiet --message=Done";
    let Some(team) = Team::new(&format!("return (await fanfold.sh('{commit}')).code")) else { return };
    assert_eq!(team.launch(&[]).result(), 0);
}

#[test]
fn commits_branches_tags_and_the_index_come_back_across_a_change_of_workers() {
    let Some(team) = Team::new(
        r"await agent(`work
Bash git switch -qc side; echo s > s; git add s; git commit -qm Side; git tag -am Note v1; git switch -q main
Bash echo x > x; git add x
Bash git commit -qm Main; echo y > y; git add y`)
        return await agent('look\nBash git status --short; git describe side\nReport')",
    ) else {
        return;
    };
    team.git(&["config", "user.name", "A \"B\" C"]);
    team.git(&["config", "user.email", "abc@example.invalid"]);
    team.when(|request| request.number() == 3, Response::silence());
    let (first, run) = (team.hire(&[]), team.begin(&[]));
    team.server.wait_for_request(3);
    first.process.kill();
    let _second = team.hire(&[]);

    let report = run.wait().report(0);
    assert_eq!((&report["result"], &report["denials"]), (&json!("A  y\nv1"), &json!([])));
    assert_eq!(team.git(&["log", "--format=%s %an"]), "Main A \"B\" C\nBegin Test\n");
    assert_eq!([team.git(&["show", "side:s"]), team.git(&["status", "--short"])], ["s\n", "A  y\n"]);
    team.git(&["fsck", "--strict"]);
}

#[test]
fn agents_that_commit_side_by_side_all_land_on_the_branch() {
    let Some(team) = Team::new(
        r"await parallel([1, 2, 3].map(n => () => agent(`item ${n}
Bash echo a > ${n}; git add ${n}; git commit -qm a${n}
Bash echo b >> ${n}; git commit -qam b${n}`)))",
    ) else {
        return;
    };
    let (gate, _worker, run) = (team.hold(|request| request.turn() == 1), team.hire(&[]), team.begin(&[]));
    team.server.wait_for_request(3);
    gate.open();
    assert_eq!(run.wait().report(0)["denials"], json!([]));
    for n in ["1", "2", "3"] {
        assert_eq!(team.git(&["log", "--format=%s", "--", n]), format!("b{n}\na{n}\n"));
    }
    assert_eq!(team.git(&["status", "--short"]), "");
}

#[test]
fn a_commit_over_somebody_elses_or_of_a_filtered_file_is_denied_and_its_files_stay() {
    let Some(team) = Team::new(r"await agent('work\nBash echo agent > f; git add f; git commit -qm Agent')") else {
        return;
    };
    let (gate, _worker, run) = (team.hold(|request| request.turn() == 1), team.hire(&[]), team.begin(&[]));
    team.server.wait_for_request(1);
    let file = team.write("f", "user\n");
    team.git(&["add", "f"]);
    team.git(&["commit", "--message=User"]);
    std::fs::remove_file(file).unwrap();
    gate.open();
    assert_contains(&run.wait().report(0)["denials"].to_string(), "somebody else has changed refs/heads/main");
    assert_eq!([team.git(&["show", "HEAD:f"]), team.read("f")], ["user\n", "agent\n"]);

    team.write(".gitattributes", "f filter=crypt\n");
    assert_contains(&team.launch(&[]).report(0)["denials"].to_string(), "f has a git filter");
    assert_eq!(team.git(&["show", "HEAD:f"]), "user\n");
}

#[test]
fn a_denied_file_is_neither_sent_as_staged_nor_committed_as_deleted() {
    let Some(team) = Team::new(
        r"return await agent('work\nBash echo x > x; git add -A; git commit -qm All; git show :private\nReport',
            { isolation: args })",
    ) else {
        return;
    };
    team.write(".claude/settings.json", r#"{"permissions": {"deny": ["Read(./private)"]}}"#);
    team.write("private", "blank");
    team.git(&["add", "--all"]);
    team.git(&["commit", "--message=Deny"]);
    team.write("private", "made-up");
    team.git(&["add", "private"]);
    let _worker = team.hire(&[]);

    assert_eq!(team.launch(&["worktree"]).result(), "blank");
    assert_eq!(team.git(&["log", "--format=%s", "--name-status", "--branches", "^main"]), "All\n\nA\tx\n");
    assert_eq!(team.launch(&[]).result(), "blank");
    assert_eq!(team.git(&["show", "--format=%s", "--name-status"]), "All\n\nA\tx\n");
    assert_eq!(team.git(&["status", "--short"]), "M  private\n");
}

#[test]
fn the_users_work_that_an_agent_stashes_is_in_their_stash_until_it_is_popped() {
    let Some(team) = Team::new(r"await agent('work\nBash git stash -u\nBash git stash pop')") else { return };
    team.write("draft", "mine");
    let (gate, _worker, run) = (team.hold(|request| request.turn() == 2), team.hire(&[]), team.begin(&[]));
    wait_until(|| !team.git(&["stash", "list"]).is_empty());
    assert!(team.git(&["show", "stash^3:draft"]) == "mine" && !team.workspace().join("draft").exists());
    gate.open();
    run.wait().expect_code(0);
    assert_eq!([team.read("draft"), team.git(&["stash", "list"])], ["mine", ""]);
}

#[test]
fn committing_everything_takes_in_only_what_it_would_at_home() {
    let Some(team) = Team::new(r"await agent('work\nBash echo x > x; git add -A; git commit -qm All')") else { return };
    team.git(&["config", "core.autocrlf", "true"]);
    let [_, _, sparse] = ["windows", "marked", "sparse"].map(|name| team.write(name, "one\r\n"));
    team.git(&["add", "--all"]);
    team.git(&["update-index", "--add", "--cacheinfo", "160000", team.git(&["rev-parse", "HEAD"]).trim(), "module"]);
    team.git(&["commit", "--message=Odd"]);
    team.git(&["update-index", "--assume-unchanged", "marked"]);
    team.git(&["update-index", "--skip-worktree", "sparse"]);
    team.write("marked", "mine");
    std::fs::remove_file(sparse).unwrap();
    std::fs::create_dir(team.workspace().join("module")).unwrap();
    let _worker = team.hire(&[]);
    team.launch(&[]).expect_code(0);
    assert_eq!(team.git(&["show", "--format=%s", "--name-status"]), "All\n\nA\tx\n");
}
