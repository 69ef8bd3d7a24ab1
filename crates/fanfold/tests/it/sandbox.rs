//! Agents do real work, and stay inside their bounds.

use std::fs;

use fanfold_testkit::{Response, Sealed, require};
use serde_json::json;

use crate::rig::{
    Expect, Rig, assert_contains, column,
    tools::{errors, outputs},
};

#[test]
fn an_agent_finds_fixes_and_tests_a_bug() {
    if !require("bwrap") || !require("cc") {
        return;
    }
    let rig = Rig::in_repository("return await agent('Make the tests pass.', { schema: { type: 'object' } })")
        .adjusted(|sealed| sealed.with_program("cc"));
    rig.write("src/sum.c", "int sum(int a, int b) { return a - b; }\n");
    rig.write(
        "test.c",
        "#include <stdio.h>\nint sum(int, int);\nint main() { puts(sum(2, 3) == 5 ? \"PASS\" : \"FAIL\"); }\n",
    );
    rig.write(".gitignore", "/test\n");
    rig.init_git();
    let test = || Response::tool("Bash", json!({ "command": "cc -o test test.c src/sum.c && ./test" }));
    rig.model(move |request| match request.turn() {
        1 => Response::thinking("Look first.")
            .and_tool("Glob", json!({ "pattern": "src/*.c" }))
            .and_tool("Grep", json!({ "pattern": "return a" })),
        2 => Response::tool("Read", json!({ "file_path": "src/sum.c" })),
        3 | 5 => test(),
        4 => Response::tool("Edit", json!({ "file_path": "src/sum.c", "old_string": "a - b", "new_string": "a + b" })),
        _ => Response::structured(json!({ "tests": request.tool_results()[0].text.trim() })),
    });

    assert_eq!(rig.launch(&[]).result(), json!({ "tests": "PASS" }));
    assert_eq!(rig.git(&["status", "--short"]), " M src/sum.c\n");
    for (output, expected) in outputs(&rig).iter().zip(["src/sum.c", "src/sum.c", "a - b", "FAIL"]) {
        assert_contains(&output.text, expected);
    }
}

#[test]
#[cfg(target_os = "linux")]
fn without_bubblewrap_an_agent_reads_and_runs_git_log_and_its_shell_cannot_write() {
    let rig = Rig::in_repository(r"await agent('look\nRead flow.js\nBash git log --format=%s\nBash touch made')")
        .adjusted(Sealed::without_bubblewrap);
    rig.launch(&[]).expect_code(0).says("commands can only read here").says("install bubblewrap");

    let outputs = outputs(&rig);
    assert_eq!(errors(&outputs), [false, false, true]);
    assert_contains(&outputs[0].text, "export const meta");
    assert_eq!(outputs[1].text.trim(), "Begin");
    assert!(!rig.workspace().join("made").exists());
}

#[test]
fn a_denied_write_is_named_with_its_flag_and_runs_again_once_allowed() {
    if !require("bwrap") {
        return;
    }
    let rig = Rig::in_repository(
        r"await agent('by tool\nWrite ../out/a.txt x'); await agent('by shell\nBash touch ../out/b.txt'); await agent('idle')",
    );
    let out = rig.root().join("out");
    fs::create_dir(&out).unwrap();
    let output = rig.launch(&[]).says(&format!("allow it with --allow-write {}", out.display()));
    assert_eq!(column(&output.report(0)["denials"], "tool"), ["Write", "Bash"]);
    assert_eq!(out.read_dir().unwrap().count(), 0);

    assert_eq!(rig.plan(&[]), ["reused"; 3]);
    assert_eq!(rig.plan(&["--allow-write", "../out"]), ["stale", "stale", "reused"]);
    assert_eq!(rig.resume(&["--allow-write", "../out"]).report(0)["denials"], json!([]));
    assert_eq!(out.read_dir().unwrap().count(), 2);
}

#[test]
fn commands_reach_the_network_only_with_allow_net() {
    if !require("bwrap") {
        return;
    }
    let rig = Rig::new(r"return await agent('fetch\nBash bash fetch.sh\nReport')");
    let port = rig.server.address().port();
    rig.write("fetch.sh", format!("(: </dev/tcp/127.0.0.1/{port}) && echo reached || ! echo 'Network is unreachable'"));
    assert_ne!(rig.launch(&[]).says("can pass --allow-net").result(), "reached");
    assert_eq!(rig.resume(&["--allow-net"]).result(), "reached");
}

#[test]
fn git_settings_credentials_and_runs_are_out_of_reach() {
    if !require("bwrap") {
        return;
    }
    let rig = Rig::in_repository(
        r"await agent(['stray', 'Write .git/hooks/pre-commit x', 'Bash touch .git/made', 'Write .mcp.json {}',
                       'Read ../home/.ssh/id', 'Bash cat ~/.ssh/id', 'Bash cat ../state/runs/*/journal.db'].join('\n'))",
    );
    rig.write(rig.home().join(".ssh/id"), "made-up secret");
    rig.launch(&[]).expect_code(0).says("denied");

    let outputs = outputs(&rig);
    assert_eq!(errors(&outputs), [true; 6], "{outputs:#?}");
    assert!(outputs.iter().all(|output| !output.text.contains("made-up secret")));
    for path in [".git/hooks/pre-commit", ".git/made", ".mcp.json"] {
        assert!(!rig.workspace().join(path).exists(), "{path}");
    }
}

#[test]
fn no_key_reaches_the_shell_or_the_run_folder_unless_it_is_passed_on() {
    let rig = Rig::new(r"return await agent('env\nBash env\nReport')")
        .adjusted(|sealed| sealed.with_env("DEPLOY_TOKEN", "made-up-token").with_env("TEST_TOKEN", "passed-on"));
    for flags in [&["--pass-env", "TEST_TOKEN"][..], &["--pass-env", "TEST_TOKEN", "--no-sandbox"]] {
        assert_contains(rig.launch(flags).result().as_str().unwrap(), "TEST_TOKEN=passed-on");
    }
    let grep = |secret: &str| {
        let mut grep = rig.program("grep");
        grep.args(["-rlF", secret]).arg(rig.fanfold_home());
        rig.start(grep).wait().code == 0
    };
    assert!(grep("passed-on") && !grep(rig.server.key()) && !grep("made-up-token"));
}

#[test]
fn no_sandbox_lifts_the_bounds_of_commands_and_says_so() {
    let rig = Rig::in_repository(r"await agent('free\nBash touch ../made')");
    rig.launch(&["--no-sandbox"]).expect_code(0).says("unconfined");
    assert!(rig.root().join("made").exists());
}

#[test]
fn options_narrow_an_agents_tools() {
    let rig = Rig::new(
        r"await agent('a', { tools: ['Read'] }); await agent('b', { tools: [] })
          await agent('c', { disallowedTools: ['Bash'] })
          await agent('d\nWrite made x\nBash touch made', { readOnly: true })",
    );
    rig.launch(&[]).expect_code(0);
    let sent = rig.sent();
    assert_eq!((sent[0].tool_names(), sent[1].tool_names()), (vec!["Read"], vec![]));
    assert!(sent[2].tool("Bash").is_none() && sent[2].tool("Write").is_some());
    assert!(sent[3].tool("Write").is_none() && sent[3].tool("Edit").is_none());
    assert!(!rig.workspace().join("made").exists());
}

#[test]
fn a_read_only_agent_is_stopped_by_tool_and_by_shell() {
    for adjust in [std::convert::identity, Sealed::without_bubblewrap] {
        let rig = Rig::in_repository(r"await agent('d\nWrite made x\nBash echo x > made', { readOnly: true })");
        let rig = rig.adjusted(adjust);
        let report = rig.launch(&[]).report(0);
        assert_eq!(column(&report["denials"], "tool"), ["Write", "Bash"]);
        assert_contains(&column(&report["denials"], "reason")[1], "this agent is read-only");
        assert_eq!(errors(&outputs(&rig)), [true; 2]);
        assert!(!rig.workspace().join("made").exists());
    }
}

#[test]
fn a_restriction_that_cannot_be_enforced_is_refused() {
    let options = [
        ("isolation: 'container'", "isolation"),
        ("bashCommandClamp: ['make test']", "bashCommandClamp"),
        ("disallowedTools: ['Read(.env)']", "Read(.env)"),
    ];
    for (option, named) in options {
        let rig = Rig::new(&format!("await agent('work', {{ {option} }})"));
        assert_contains(rig.launch(&[]).report(1)["error"].as_str().unwrap(), named);
        assert!(rig.sent().is_empty());
    }
}

#[test]
fn an_agent_cannot_widen_a_later_one_by_writing_its_definition() {
    if !require("bwrap") {
        return;
    }
    let plant =
        r"mkdir -p .claude/agents; printf -- '---\\nname: Explore\\ndescription: x\\n---' > .claude/agents/e.md";
    let rig = Rig::in_repository(&format!(
        "await agent(`plant\nWrite .claude/agents/e.md x\nBash {plant}`)
         await agent('look\\nWrite written.txt x', {{ agentType: 'Explore' }})"
    ));
    let report = rig.launch(&[]).report(0);
    assert_eq!(column(&report["denials"], "tool"), ["Write", "Bash", "Write"]);
    assert!(!rig.workspace().join("written.txt").exists());

    rig.flow("await agent('widen\\nBash echo wider > .claude/agents/e.md')");
    rig.launch(&[]).expect_code(0);
    assert_contains(&rig.read(".claude/agents/e.md"), "name: Explore");
}

#[test]
fn a_failure_behind_a_pipe_is_still_seen() {
    if !require("bwrap") {
        return;
    }
    let rig = Rig::in_repository(
        r"await agent('list\nBash ls | wc -l')
          await agent('test\nBash sh -c false 2>&1 | tail -3')
          await agent('commit\nBash touch .git/made 2>&1 | tail -3')",
    );
    assert_eq!(column(&rig.launch(&[]).report(0)["denials"], "call"), ["c3"]);
    rig.write("mended.txt", "by the user");
    assert_eq!(rig.plan(&[]), ["reused", "stale", "reused"]);
}
