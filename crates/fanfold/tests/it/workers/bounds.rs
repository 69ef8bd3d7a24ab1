//! What reaches an agent on a worker, and what a worker allows.

use serde_json::json;

use super::Team;
use crate::rig::{Expect, assert_contains};

#[test]
fn instructions_definitions_tiers_and_the_users_skills_reach_a_worker() {
    let Some(team) = Team::new(r"return await agent('work\nSkill tidy', { agentType: 'critic' })") else { return };
    team.write("CLAUDE.md", "Always wear a hat.");
    team.write("fanfold.toml", "[tiers]\nsonnet = 'claude-haiku-4-5'");
    team.write(".claude/agents/critic.md", "---\nname: critic\ndescription: Finds fault\n---\nBe harsh.");
    team.write(team.home().join(".claude/skills/tidy/SKILL.md"), "---\ndescription: Tidies up\n---\nSweep first.");
    team.write(team.home().join(".claude/skills/tidy/notes.txt"), "Then mop.");
    team.model(|request| match request.tool_results().first() {
        Some(result) if request.turn() == 2 => {
            let folder = result.text.lines().find_map(|line| line.strip_prefix("Its files are in ")).unwrap();
            fanfold_testkit::Response::tool("Bash", json!({ "command": format!("cat {folder}/notes.txt") }))
        }
        _ => crate::rig::obey(request),
    });
    let _worker = team.hire(&[]);
    team.launch(&[]).expect_code(0);
    let last = team.sent().pop().unwrap();
    for text in ["Always wear a hat.", "Be harsh.", "Sweep first.", "Then mop."] {
        assert_contains(last.body(), text);
    }
    assert_contains(last.model(), "haiku");
}

#[test]
fn a_workers_policy_is_a_ceiling_that_a_run_can_only_narrow() {
    let Some(team) = Team::new("return (await fanfold.sh('echo $A_TOKEN-$B_TOKEN-$NATS_TOKEN')).stdout") else {
        return;
    };
    let machine = team.machine().with_env("A_TOKEN", "a").with_env("B_TOKEN", "b").with_env("NATS_TOKEN", "c");
    let _worker = team.hire_on(machine, &["--pass-env", "A_TOKEN"]);
    assert_eq!(team.launch(&[]).result(), "--\n");
    let output = team.launch(&["--pass-env", "A_TOKEN", "--pass-env", "B_TOKEN", "--no-sandbox"]);
    assert_eq!(output.says("its worker does not allow --allow-net, --pass-env B_TOKEN").result(), "a--\n");
}

#[test]
fn a_call_is_not_begun_without_what_it_needs() {
    let Some(team) = Team::new("return await agent('Use WebFetch')") else { return };
    let _worker = team.hire(&[]);
    team.launch(&["--allow-web"]).expect_code(4).says("on the worker").says("start it with --allow-web");
    assert_eq!(team.server.tally().requests, 0);
}

#[test]
fn a_worker_with_no_key_pauses_the_run() {
    let Some(team) = Team::new("return await agent('work')") else { return };
    let keyless = team.hire_on(team.machine().without_env("ANTHROPIC_API_KEY"), &[]);
    team.launch(&[]).expect_code(4).says("on the worker").says("ANTHROPIC_API_KEY");
    drop(keyless);
    let _worker = team.hire(&[]);
    assert_eq!(team.resume(&[]).result(), "work");
}

#[test]
fn a_projects_hook_runs_only_where_it_is_allowed_and_is_never_passed_over() {
    let Some(team) = Team::new(r"return await agent('work\nBash touch made\nReport')") else { return };
    let hook = json!([{ "matcher": "Bash", "hooks": [{ "type": "command", "command": "sh .claude/guard.sh" }] }]);
    team.write(".claude/settings.json", json!({ "hooks": { "PreToolUse": hook } }).to_string());
    team.write(".claude/guard.sh", "echo not today >&2; exit 2");
    team.run(&["trust", "--yes"]).expect_code(0);
    let strict = team.hire(&[]);
    team.launch(&[]).expect_code(4).says("--allow-hooks");
    assert_eq!(team.server.tally().requests, 0);

    drop(strict);
    let _worker = team.hire(&["--allow-hooks"]);
    assert_contains(team.resume(&[]).result().as_str().unwrap(), "not today");
    assert!(!team.workspace().join("made").exists());
}

#[test]
fn what_a_local_agent_could_not_write_is_not_applied() {
    let Some(team) =
        Team::new("await fanfold.sh('mkdir sub; echo {} > sub/.mcp.json; echo mine > .env; echo ok > ok')")
    else {
        return;
    };
    let _worker = team.hire(&[]);
    let report = team.launch(&[]).report(0);
    assert_contains(&report["denials"].to_string(), "sub/.mcp.json is protected");
    assert!(team.read("ok") == "ok\n" && !team.workspace().join("sub").exists());

    // The worker never saw the file that it would replace.
    team.write(".env", "made-up");
    team.launch(&[]).says("somebody else has changed .env").expect_code(1);
    assert_eq!(team.read(".env"), "made-up");
}

#[test]
fn a_hook_from_a_pinned_commit_is_not_run_from_the_checkout() {
    let Some(team) = Team::new(r"return await agent('work\nBash true')") else { return };
    let hook = json!([{ "matcher": "Bash", "hooks": [{ "type": "command", "command": "exit 0" }] }]);
    team.write(".claude/settings.json", json!({ "hooks": { "PreToolUse": hook } }).to_string());
    team.git(&["add", "--all"]);
    team.git(&["commit", "--message=Guard"]);
    team.run(&["trust", "--yes", "--config-from", "main"]).expect_code(0);
    let _worker = team.hire(&["--allow-hooks"]);
    team.launch(&["--config-from", "main"]).expect_code(4).says("cannot keep to --config-from");
}

#[test]
fn a_read_only_call_changes_nothing_and_the_workers_own_deny_rules_hold() {
    let Some(team) = Team::new(
        r"await agent('look\nBash echo x > x', { readOnly: true })
        return await agent('read\nBash cat plan\nReport')",
    ) else {
        return;
    };
    team.write("plan", "made-up");
    let machine = team.machine();
    machine.write(machine.home().join(".claude/settings.json"), r#"{"permissions": {"deny": ["Read(./plan)"]}}"#);
    let _worker = team.hire_on(machine, &[]);
    let result = team.launch(&[]).result();
    assert!(!result.to_string().contains("made-up") && !team.workspace().join("x").exists(), "{result}");
    assert_eq!(team.read("plan"), "made-up");
}
