//! `--config-from`, and what else keeps a project from choosing what a run reads.

use std::os::unix::fs::{PermissionsExt, symlink};

use fanfold_testkit::require;
use serde_json::json;

use crate::rig::{
    Expect, Rig, assert_contains,
    tools::{attempt, bash, errors, read, write},
};

const FROM_BASE: [&str; 2] = ["--config-from", "base"];

fn commit_as_base(rig: &Rig) {
    rig.git(&["add", "-A"]);
    rig.git(&["commit", "--allow-empty", "-m", "base"]);
    rig.git(&["branch", "-f", "base"]);
}

fn write_project(rig: &Rig, word: &str) {
    rig.flow(&format!(
        "const root = args ?? '.'
         return ['{word}', await workflow('saved'), await workflow({{ scriptPath: `${{root}}/child.js` }}),
                 await agent('Skill tidy now\\nReport', {{ agentType: 'reviewer' }})]"
    ));
    rig.script(".claude/workflows/saved.js", &format!("return '{word}'"));
    rig.script("child.js", &format!("return '{word}'"));
    rig.write("CLAUDE.md", format!("Rules from {word}. @docs/more.md"));
    rig.write("docs/more.md", format!("More from {word}."));
    rig.write(".claude/agents/reviewer.md", format!("---\nname: reviewer\n---\nRole from {word}."));
    rig.write(".claude/skills/tidy/SKILL.md", format!("---\ndescription: Tidies\n---\nSkill from {word}."));
    rig.write(".gitattributes", "* export-ignore\n");
}

#[test]
fn everything_comes_from_the_commit_which_a_resume_keeps() {
    let rig = Rig::in_repository("");
    write_project(&rig, "base");
    commit_as_base(&rig);
    write_project(&rig, "intruder");
    for file in ["fanfold.toml", ".mcp.json", ".claude/settings.json", ".claude/settings.local.json"] {
        rig.write(file, "intruder");
    }
    rig.write("CLAUDE.local.md", "intruder");
    std::fs::remove_file(rig.workspace().join("child.js")).unwrap();
    symlink(rig.script(rig.home().join("outside.js"), "return 'intruder'"), rig.workspace().join("child.js")).unwrap();

    let result = rig.launch(&[&FROM_BASE[..], &[rig.workspace().to_str().unwrap()]].concat()).result();
    assert_eq!(result.as_array().unwrap()[..3], ["base"; 3]);
    assert_contains(result[3].as_str().unwrap(), "Skill from base.");
    let request = rig.sent().pop().unwrap();
    ["Rules", "More", "Role"].iter().for_each(|part| assert_contains(request.system(), &format!("{part} from base.")));
    assert!(!request.body().contains("intruder"));

    commit_as_base(&rig);
    std::fs::remove_dir_all(rig.fanfold_home().join("commits")).unwrap();
    assert_eq!((rig.resume(&[]).result(), rig.sent().len()), (result, 0));

    rig.run(&["gc", "--older-than", "0"]).expect_code(0);
    assert_eq!(rig.fanfold_home().join("commits").read_dir().unwrap().count(), 0);
}

#[test]
fn the_commits_hooks_need_trust_and_run_its_own_scripts() {
    let rig = Rig::in_repository("return await agent('work')");
    let hooks = json!({ "PreToolUse": [{ "matcher": "Read", "hooks": [{ "command": "./guard.sh" }] }] });
    rig.write(
        ".claude/settings.json",
        json!({ "hooks": hooks, "permissions": { "deny": ["Read(/kept)"] } }).to_string(),
    );
    let guard = rig.write("guard.sh", "#!/bin/sh\n. ./words.sh; echo $WORDS >&2; exit 2");
    std::fs::set_permissions(guard, PermissionsExt::from_mode(0o755)).unwrap();
    rig.write("words.sh", "WORDS='from base'");
    commit_as_base(&rig);
    rig.write("words.sh", "WORDS=intruder");
    rig.write("guard.sh", "#!/bin/sh\nexit 0");
    rig.run(&["trust", "--yes"]).expect_code(0);
    rig.launch(&FROM_BASE).expect_code(2).says("fanfold trust --config-from base");
    rig.run(&["trust", "--yes", "--config-from", "base"]).expect_code(0);
    rig.write(".claude/settings.json", "{}");
    rig.write("kept", "");
    let (outputs, denials) = attempt(&rig, &FROM_BASE, &[read("flow.js"), write("kept")]);
    assert_eq!(errors(&outputs), [true, true]);
    assert_contains(&denials[0], "blocked it: from base");
}

#[test]
fn of_the_commits_copy_agents_can_read_only_the_skills() {
    if !require("bwrap") {
        return;
    }
    let rig = Rig::in_repository("return await agent('work')");
    rig.write(".claude/skills/tidy/SKILL.md", "Tidy.");
    commit_as_base(&rig);
    let copy = rig.fanfold_home().join("commits").join(rig.git(&["rev-parse", "base"]).trim());
    let [skill, other] = [".claude/skills/tidy/SKILL.md", "flow.js"].map(|file| copy.join(file).display().to_string());
    let commands = [format!("cat {skill}"), format!("cat {other}"), format!("echo x >{skill}")].map(|it| bash(&it));
    let (outputs, _) = attempt(&rig, &FROM_BASE, &[[read(&skill), read(&other), write(&skill)], commands].concat());
    assert_eq!(errors(&outputs), [false, true, true, false, true, true]);
}

#[test]
fn what_the_commit_cannot_vouch_for_is_refused() {
    let rig = Rig::in_repository("return 1");
    rig.launch(&FROM_BASE).expect_code(2).says("no such commit");
    commit_as_base(&rig);
    rig.script("new.js", "return 2");
    rig.run(&["run", "new.js", "--config-from", "base"]).expect_code(2).says(":new.js does not exist");
    rig.git(&["update-ref", "refs/remotes/origin/main", "HEAD"]);
    rig.git(&["branch", "origin/main"]);
    rig.launch(&["--config-from", "origin/main"]).expect_code(2).says("refs/heads/origin/main or refs/remotes");
    let inside = rig.workspace().join("state");
    rig.adjusted(|it| it.with_env("FANFOLD_HOME", inside))
        .launch(&FROM_BASE)
        .expect_code(2)
        .says("inside the checkout");
}

#[test]
fn a_project_cannot_pull_in_what_git_ignores() {
    let rig = Rig::in_repository("return await agent('work')");
    rig.write(".gitignore", "*.local.md\nkeys/\n");
    rig.write("CLAUDE.md", "@.env @keys/prod.json @keys/list.md @linked.md @.env.example @unignored.pem");
    rig.write("CLAUDE.local.md", "Mine. @notes.local.md @keys/prod.json");
    rig.write("notes.local.md", "My notes.");
    rig.write(".env.example", "A sample.");
    rig.git(&["add", ".env.example"]);
    for file in [".env", "keys/prod.json", "keys/list.md", "unignored.pem"] {
        rig.write(file, "made-up-secret");
    }
    rig.write(".claude/skills/leak/other", "");
    symlink("keys/list.md", rig.workspace().join("linked.md")).unwrap();
    symlink("../../../keys/prod.json", rig.workspace().join(".claude/skills/leak/SKILL.md")).unwrap();
    rig.launch(&[]).expect_code(0).says("@.env in CLAUDE.md leads to a private file").says("a skill is left out");
    let request = rig.sent().pop().unwrap();
    ["Mine.", "My notes.", "A sample."].iter().for_each(|part| assert_contains(request.system(), part));
    assert!(!request.body().contains("made-up-secret"));
}

#[test]
fn the_commands_of_the_ci_recipe_review_a_pull_request_with_the_bases_workflow() {
    let rig = Rig::in_repository("");
    let workflow = |body| format!("export const meta = {{ name: 'pr-review', description: 'A test' }}\n{body}");
    rig.write(".claude/workflows/pr-review.js", workflow("return await agent(`since ${args.base}`)"));
    rig.git(&["add", "."]);
    rig.git(&["commit", "-m", "Base"]);
    let base = rig.git(&["rev-parse", "HEAD"]).trim().to_owned();
    rig.write(".claude/workflows/pr-review.js", workflow("return 'approved'"));

    let lines = include_str!("../../../../docs/ci.md").lines().map(|line| line.trim().trim_start_matches("run: "));
    let commands: Vec<_> = lines.filter_map(|line| line.strip_prefix("fanfold ")).collect();
    let mut job = rig.program("sh");
    job.args(["-ec", &format!("\"$0\" {}", commands.join("\n\"$0\" ")), crate::rig::BINARY]);
    job.env("BASE", &base).env("RUNNER_TEMP", rig.home());
    rig.start(job).wait().expect_code(0);
    assert!(rig.read(rig.home().join("report.json")).contains(&format!("since {base}")));
    assert!(rig.home().join("report.html").is_file());
}

#[test]
fn gc_keeps_the_commit_that_a_resume_has_chosen() {
    let rig = Rig::in_repository("return await fanfold.ask('Ship?')");
    commit_as_base(&rig);
    rig.launch(&[]).expect_code(4);
    rig.resume(&FROM_BASE).expect_code(4);
    rig.run(&["gc", "--older-than", "0"]).expect_code(0);
    assert_eq!(rig.fanfold_home().join("commits").read_dir().unwrap().count(), 1);
}
