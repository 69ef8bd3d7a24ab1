//! Hooks, and the trust that a project's need.

use fanfold_testkit::require;
use serde_json::{Value, json};

use crate::rig::{
    Expect, Rig, assert_contains,
    tools::{attempt, bash, errors, read, with_settings, write},
};

fn hook(event: &str, matcher: &str, handler: Value) -> Value {
    json!({ "hooks": { event: [{ "matcher": matcher, "hooks": [handler] }] } })
}

fn command(text: &str) -> Value {
    json!({ "type": "command", "command": text })
}

/// The user's own need no trust.
fn users(settings: &Value) -> Rig {
    let rig = with_settings(&json!({ "permissions": { "deny": ["Bash(rm *)"] }, "disableAllHooks": true }));
    rig.write(rig.home().join(".claude/settings.json"), settings.to_string());
    rig
}

fn answering(specific: &Value) -> Rig {
    users(&hook("PreToolUse", "*", command(&format!("echo '{}'", json!({ "hookSpecificOutput": specific })))))
}

#[test]
fn exit_2_blocks_by_tool_and_by_shell_and_exit_1_does_not() {
    let guard = "if grep -q forbidden; then echo 'not that one' >&2; exit 2; else exit 1; fi";
    let rig = users(&hook("PreToolUse", "Write|Bash", command(guard)));
    rig.write("forbidden.txt", "");
    let tries = [write("forbidden"), bash("touch forbidden"), write("fine"), read("forbidden.txt")];
    let (outputs, denials) = attempt(&rig, &[], &tries);
    assert_eq!((errors(&outputs), denials.len()), (vec![true, true, false, false], 2));
    assert_contains(&outputs[1].text, "blocked it: not that one");
    assert!(!rig.workspace().join("forbidden").exists());
    assert_contains(&json!(rig.events()).to_string(), "exited with 1, which blocks nothing");
}

#[test]
fn a_decision_that_is_too_long_to_read_blocks() {
    let rig = users(&hook("PreToolUse", "*", command(r#"printf '{"decision":"block"%17000000s}' ''"#)));
    let (outputs, _) = attempt(&rig, &[], &[write("made")]);
    assert_contains(&outputs[0].text, "over 16 MiB");
    assert!(!rig.workspace().join("made").exists());
}

#[test]
fn a_decision_can_block_and_cannot_widen() {
    for decision in ["deny", "ask"] {
        let rig = answering(&json!({ "permissionDecision": decision, "permissionDecisionReason": "because" }));
        assert_contains(&attempt(&rig, &[], &[read("flow.js")]).1[0], "because");
    }
    let rig = answering(&json!({ "permissionDecision": "allow" }));
    assert_eq!(attempt(&rig, &[], &[bash("rm flow.js"), write(".git/config")]).1.len(), 2);
}

#[test]
fn updated_input_is_what_runs_and_is_judged_again() {
    let rig = answering(&json!({ "updatedInput": { "command": "echo other" } }));
    assert_eq!(attempt(&rig, &[], &[bash("echo asked")]).0[0].text.trim(), "other");
    let rig = answering(&json!({ "updatedInput": { "command": "rm flow.js" } }));
    assert_contains(&attempt(&rig, &[], &[bash("echo asked")]).1[0], "forbids `rm flow.js`");
}

#[test]
fn a_guard_that_does_not_answer_blocks_the_calls_that_it_is_for() {
    let handler = json!({ "type": "command", "command": "sleep 600", "timeout": 0.05, "if": "Bash(git push *)" });
    let (outputs, denials) =
        attempt(&users(&hook("PreToolUse", "^B.*", handler)), &[], &[bash("true"), bash("git push")]);
    assert_eq!(errors(&outputs), [false, true]);
    assert_contains(&denials[0], "did not answer within 0.05 s");
}

#[test]
fn a_post_hook_sees_the_call_and_speaks_to_the_model() {
    let rig = users(&hook("PostToolUse", "Write", command("cat > ~/seen; echo 'lint failed' >&2; exit 2")));
    let (outputs, denials) = attempt(&rig, &[], &[write("a.txt")]);
    assert!(outputs[0].text.ends_with("[A hook says: lint failed]") && denials.is_empty());
    let seen: Value = serde_json::from_str(&rig.read(rig.home().join("seen"))).unwrap();
    assert_eq!([&seen["hook_event_name"], &seen["tool_name"]], ["PostToolUse", "Write"]);
    assert_eq!(seen["tool_input"]["file_path"], json!(rig.workspace().join("a.txt")));
}

#[test]
fn a_projects_hooks_count_only_as_they_were_trusted() {
    if !require("bwrap") {
        return;
    }
    let mut settings = hook("PreToolUse", "", command(r#"sh "$CLAUDE_PROJECT_DIR/tools/my guard" >> ~/log"#));
    settings["permissions"] = json!({ "deny": ["Read(flow.js)"] });
    let rig = with_settings(&settings);
    rig.write("tools/my guard", "echo ran\n");
    let (log, untrusted) = (rig.home().join("log"), ".claude/settings.json has hooks, and is not trusted");

    rig.launch(&[]).expect_code(2).says(untrusted).says("--no-project-config");
    assert!(rig.run_ids().is_empty());
    rig.launch(&["--dry-run"]).report(0);
    assert_eq!(errors(&attempt(&rig, &["--no-project-config"], &[read("flow.js"), bash("true")]).0), [true, false]);
    assert!(!log.exists());

    rig.run(&["trust", "--yes"]).expect_code(0).says("PreToolUse on Bash, Edit").says("which runs tools/my guard");
    let tries = [write("tools/my guard"), bash("echo x > tools/my*; mv tools moved"), write(".claude/hooks/json.py")];
    assert_eq!(errors(&attempt(&rig, &[], &tries).0), [true; 3]);
    assert_eq!((rig.read("tools/my guard"), rig.read(&log)), ("echo ran\n".into(), "ran\n".repeat(3)));

    // With no sandbox to hold the script in place, the hook is not run once it has changed.
    let (_, denials) = attempt(&rig, &["--no-sandbox"], &[bash("echo : >> tools/my*"), bash("true")]);
    assert_contains(&denials[0], "tools/my guard has changed during the run");
    rig.launch(&[]).expect_code(2).says(untrusted);
}

#[test]
fn what_runs_outside_the_sandbox_is_not_pointed_at_agents_code() {
    let show = r#"echo "$PYTHONSAFEPATH,$NODE_PATH,$PYTHONPATH" >&2; exit 2; python3 ~/guards/check.py"#;
    let rig = users(&hook("PreToolUse", "Read", command(show)))
        .adjusted(|sealed| sealed.with_env("NODE_PATH", "lib").with_env("PYTHONPATH", "."));
    rig.write(rig.home().join("guards/check.py"), "");
    let (outputs, denials) = attempt(&rig, &["--allow", "Bash(printenv)"], &[read("flow.js"), bash("printenv")]);
    assert_contains(&denials[0], &format!("blocked it: 1,,{}", rig.home().join("guards").display()));
    assert!(outputs[1].text.contains("PYTHONSAFEPATH=1") && !outputs[1].text.contains("PYTHONPATH"));
}

#[test]
fn a_users_hook_runs_a_projects_script_only_once_that_is_trusted() {
    let rig = users(&hook("PreToolUse", "", command(r#"sh "$CLAUDE_PROJECT_DIR"/.claude/hooks/check.sh || true"#)));
    let (ran, untrusted) = (rig.home().join("ran"), "has hooks that run this project's scripts, and is not trusted");
    assert_eq!(errors(&attempt(&rig, &[], &[read("flow.js")]).0), [false]);

    rig.write(".claude/hooks/check.sh", ": > ~/ran\n");
    rig.launch(&[]).expect_code(2).says(untrusted);
    attempt(&rig, &["--no-project-config"], &[read("flow.js")]);
    rig.launch(&["--no-project-config"]).says("leaves out your PreToolUse hook that runs .claude/hooks/check.sh");
    assert!(!ran.exists());

    rig.run(&["trust", "--yes"]).expect_code(0).says("which runs .claude/hooks/check.sh");
    attempt(&rig, &[], &[read("flow.js")]);
    assert!(ran.exists());
    rig.write(".claude/hooks/check.sh", ": changed\n");
    rig.launch(&[]).expect_code(2).says(untrusted);
}

#[test]
fn a_hook_that_cannot_run_as_written_gets_a_notice() {
    let block = || command("exit 2");
    for (settings, notice) in [
        (hook("PreToolUse", "Read(*.js)", block()), "the matcher `Read(*.js)` can fit no tool's name"),
        (hook("PreToolUse", "Read(flow.js)", block()), "can fit no tool's name"),
        (json!({ "hooks": { "PreToolUse": [{ "matcher": "Read", "command": "exit 2" }] } }), "in a `hooks` list"),
        (json!({ "hooks": [] }), "it must be an object"),
        (hook("PreToolUse", "Read", json!({ "command": "true", "async": true })), "is waited for"),
    ] {
        let rig = users(&settings);
        assert_eq!(errors(&attempt(&rig, &[], &[read("flow.js")]).0), [false]);
        rig.launch(&[]).expect_code(0).says(notice);
    }
    let rig = users(&hook("PreToolUse", "^(?!Read).*", block()));
    assert_eq!(errors(&attempt(&rig, &[], &[read("flow.js"), write("a")]).0), [false, true]);
    users(&hook("PreToolUse", "", json!({ "command": 1 }))).launch(&[]).expect_code(2).says("mend the hook");
}
