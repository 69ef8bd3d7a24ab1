//! The servers in `.mcp.json`.

use std::collections::HashSet;

use fanfold_testkit::{Response, require, wait_until};
use serde_json::{Value, json};

use crate::rig::{
    Expect, Rig, assert_contains,
    tools::{Try, attempt, bash, errors, write},
};

const KEY: &str = "made-up-word";

fn configure(rig: &Rig, server: &Value) {
    rig.write(".mcp.json", json!({ "mcpServers": { "lab": server } }).to_string());
    rig.run(&["trust", "--yes"]).expect_code(0);
}

/// `more` adds to the server's entry.
fn with_server(more: Value) -> Option<Rig> {
    (require("node") && require("ps")).then(|| {
        let rig = Rig::in_repository("return await agent('work')");
        let rig = rig.adjusted(|sealed| sealed.with_program("node").with_env("LAB_TOKEN", KEY));
        rig.write("server.mjs", include_str!("mcp_server.mjs"));
        let mut server = json!({ "command": "node", "args": ["${SCRIPT:-server.mjs}"] });
        server.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        configure(&rig, &server);
        rig
    })
}

fn call(tool: &'static str) -> Try {
    (tool, json!({}))
}

fn lines(rig: &Rig, file: &str) -> usize {
    std::fs::read_to_string(rig.workspace().join(file)).unwrap_or_default().lines().count()
}

/// Each notes its process id in `starts`.
fn wait_for_servers_to_end(rig: &Rig) {
    let ids: Vec<i32> = rig.read("starts").lines().map(|id| id.parse().unwrap()).collect();
    wait_until(|| rig.processes().iter().all(|process| !ids.contains(&process.id)));
}

/// Each agent makes one call, and answers with its result.
fn relay(rig: &Rig, tool: &'static str, input: Value) {
    rig.model(move |request| match request.tool_results() {
        [] => Response::tool(tool, input.clone()),
        [result, ..] => Response::text(&result.text),
    });
}

fn offered(rig: &Rig, options: &str) -> Vec<String> {
    rig.flow(&format!("return await agent('work', {options})"));
    rig.launch(&[]).expect_code(0);
    let request = rig.sent().pop().unwrap();
    request.tool_names().iter().filter_map(|name| name.strip_prefix("mcp__lab__")).map(str::to_owned).collect()
}

fn assert_unrecorded(rig: &Rig, secret: &str) {
    for file in rig.fanfold_home().join("runs").join(rig.id()).read_dir().unwrap() {
        let bytes = std::fs::read(file.unwrap().path()).unwrap_or_default();
        assert!(!String::from_utf8_lossy(&bytes).contains(secret));
    }
}

#[test]
fn agents_share_one_process_and_one_prompt() {
    let Some(rig) = with_server(json!({})) else { return };
    rig.flow("return new Set(await fan(20)).size");
    relay(&rig, "mcp__lab__pid", json!({}));
    assert_eq!((rig.launch(&[]).result(), lines(&rig, "starts")), (json!(1), 1));
    let prompts: HashSet<_> = rig.sent().iter().map(|it| format!("{}{}", it.system(), it.json()["tools"])).collect();
    assert_eq!(prompts.len(), 1);
    wait_for_servers_to_end(&rig);
}

#[test]
fn a_run_that_can_use_no_server_starts_none() {
    let Some(rig) = with_server(json!({})) else { return };
    for options in ["{ tools: ['Read'] }", "{ disallowedTools: ['mcp__*'] }", "{ disallowedTools: ['mcp__lab'] }"] {
        assert!(offered(&rig, options).is_empty());
    }
    rig.flow("return await agent(fanfold.untrusted('x'), { schema: { type: 'boolean' } })");
    rig.model(Response::dry);
    rig.launch(&[]).expect_code(0);
    rig.flow("return await agent('work')");
    for flags in [&["--dry-run"][..], &["--no-project-config"], &["--without", "mcp__lab"]] {
        rig.launch(flags).expect_code(0);
    }
    assert_contains(&rig.run(&["doctor"]).stdout, "runs node, from .mcp.json");
    assert_eq!(lines(&rig, "starts"), 0);
}

#[test]
fn trust_covers_the_entry_and_its_script() {
    let Some(rig) = with_server(json!({ "env": { "TOKEN": "${LAB_TOKEN}" } })) else { return };
    assert_eq!(attempt(&rig, &[], &[write("server.mjs")]).1.len(), 1);
    rig.write("server.mjs", "// changed");
    rig.launch(&[]).expect_code(2).says(".mcp.json sets up MCP servers, and is not trusted");
    let shown = rig.run(&["trust"]).expect_code(2).says(r#""TOKEN" = "${LAB_TOKEN}""#).says("which runs server.mjs");
    assert!(!shown.stderr.contains(KEY));
    rig.write(".mcp.json", r#"{"mcpServers":{"flows":{"command":"/opt/fanfold","args":["mcp"]}}}"#);
    rig.run(&["trust"]).says("Nothing in this project needs trust");
}

#[test]
fn a_server_that_will_not_start_pauses_the_run_before_it_spends() {
    let Some(rig) = with_server(json!({})) else { return };
    let complain = "console.error('bad key ' + process.argv[1]); process.exit(3)";
    for (server, cause) in [
        (json!({ "command": "node", "args": ["-e", complain, "${LAB_TOKEN}"] }), "exit code 3: bad key [key]"),
        (json!({ "command": "no-such-program" }), "no-such-program: No such file"),
        (json!({ "command": "${UNSET}" }), "the variable UNSET, which is not set"),
    ] {
        configure(&rig, &server);
        rig.launch(&[]).expect_code(4).says(cause).says("--without mcp__lab");
    }
    assert!(rig.sent().is_empty());
    assert_eq!(rig.resume(&["--without", "mcp__lab"]).result(), "work");
}

#[test]
fn a_server_that_only_a_later_call_needs_is_tried_before_the_first_spends() {
    let Some(rig) = with_server(json!({ "command": "no-such-program" })) else { return };
    // The last loop has no end in a rehearsal.
    rig.flow(
        "await agent('sort', { tools: [] })
         await agent('work')
         while ((await fanfold.sh('echo done')).stdout !== 'done\\n');",
    );
    rig.launch(&[]).expect_code(4).says("--without mcp__lab");
    assert!(rig.sent().is_empty());
}

#[test]
fn a_reply_past_the_limit_fails_that_call_alone() {
    let Some(rig) = with_server(json!({})) else { return };
    let (outputs, _) = attempt(&rig, &[], &[("mcp__lab__huge", json!({ "lines": 12_000_000 })), call("mcp__lab__pid")]);
    assert_eq!(errors(&outputs), [true, false]);
    assert_contains(&outputs[0].text, "it sent a message of over 64 MiB");
}

#[test]
fn agents_in_worktrees_share_the_runs_server_and_cannot_write_through_it() {
    let Some(rig) = with_server(json!({})) else { return };
    rig.flow("return new Set([...await fan(2, { isolation: 'worktree' }), await agent('here')]).size");
    relay(&rig, "mcp__lab__pid", json!({}));
    assert_eq!((rig.launch(&[]).result(), lines(&rig, "starts")), (json!(1), 1));
    for request in rig.sent() {
        assert_eq!(request.tool("mcp__lab__save").is_some(), request.prompt() == "here");
    }
}

#[test]
fn a_server_that_dies_or_hangs_is_started_again() {
    let Some(rig) = with_server(json!({ "timeout": 3000 })) else { return };
    let (outputs, _) = attempt(&rig, &[], &["mcp__lab__die", "mcp__lab__freeze", "mcp__lab__pid"].map(call));
    assert_eq!((errors(&outputs), lines(&rig, "starts")), (vec![true, true, false], 3));
    assert_contains(&outputs[0].text, "out of cheese");
    assert_contains(&outputs[1].text, "no answer within 3 s. The call may or may not have taken effect");
    wait_for_servers_to_end(&rig);
}

#[test]
fn huge_results_and_images_reach_the_model_in_a_form_that_it_takes() {
    let Some(rig) = with_server(json!({})) else { return };
    let (outputs, _) = attempt(&rig, &[], &["mcp__lab__huge", "mcp__lab__captioned", "mcp__lab__picture"].map(call));
    assert!(outputs[0].text.len() < 51_000);
    assert_contains(&outputs[0].text, "The rest of 1000007 bytes is left out. Read can open it at");
    assert_contains(&outputs[1].text, "a caption\n[Some image/png. Read can open it at");
    assert_contains(rig.server.requests().last().unwrap().body(), r#""media_type":"image/png""#);
}

#[test]
fn many_tools_are_looked_up_on_demand() {
    let Some(rig) = with_server(json!({ "env": { "MORE_TOOLS": 500 } })) else { return };
    let tries = [("McpSearch", json!({ "query": "extra_321" })), ("McpCall", json!({ "name": "mcp__lab__extra_321" }))];
    let (outputs, _) = attempt(&rig, &[], &tries);
    assert!(outputs[0].text.starts_with("mcp__lab__extra_321\nDoes extra_321.\nArguments: {"));
    assert_eq!(outputs[1].text, "extra 321");
    assert!(rig.server.requests()[0].body().len() < 9_000);
}

#[test]
fn options_and_definitions_choose_the_tools() {
    let Some(rig) = with_server(json!({})) else { return };
    assert_eq!(offered(&rig, "{ tools: ['mcp__lab__p*'], disallowedTools: ['mcp__lab__pid'] }"), ["picture", "post"]);
    for bound in ["readOnly: true", "files: ['a.txt']"] {
        assert_eq!(offered(&rig, &format!("{{ tools: ['mcp__lab__p*'], {bound} }}")), ["picture", "pid"]);
    }
    rig.write(".claude/agents/user.md", "---\ntools: Read\nmcpServers: lab\n---\nUse it.");
    assert_eq!(offered(&rig, "{ agentType: 'user' }").len(), 10);
    let absent = "which no MCP server has";
    for (name, cause) in
        [("mcp__lab__no", absent), ("mcp__other__pid", absent), ("mcp__lab__save(a)", "cannot be bounded")]
    {
        rig.flow(&format!("return await agent('work', {{ tools: ['{name}'] }})"));
        rig.launch(&[]).expect_code(1).says(cause);
    }
}

#[test]
fn rules_and_hooks_hold_however_a_tool_is_called() {
    let Some(rig) = with_server(json!({ "env": { "MORE_TOOLS": 500 } })) else { return };
    let guard = json!([{ "matcher": "mcp__lab__sa.*", "hooks": [{ "command": "! grep -q forbidden || exit 2" }] }]);
    let rules = json!({ "deny": ["mcp__lab__d*"], "ask": ["mcp__lab__pid"] });
    let settings = json!({ "permissions": rules, "hooks": { "PreToolUse": guard } });
    rig.write(rig.home().join(".claude/settings.json"), settings.to_string());
    let through = |tool, file| ("McpCall", json!({ "name": tool, "arguments": { "name": file } }));
    let saves = ["forbidden", "fine"].map(|file| through("mcp__lab__save", file));
    let tries = [&[call("mcp__lab__die"), through("mcp__lab__die", ""), call("mcp__lab__pid")][..], &saves].concat();
    let (outputs, denials) = attempt(&rig, &[], &tries);
    assert_eq!(errors(&outputs), [true, true, true, true, false]);
    for reason in ["the rule mcp__lab__d* in", "--allow mcp__lab__pid", "blocked it"] {
        assert_contains(&denials.join("\n"), reason);
    }
    assert_eq!((lines(&rig, "forbidden"), lines(&rig, "fine")), (0, 1));
    assert_eq!(errors(&attempt(&rig, &["--allow", "mcp__lab__pid"], &[call("mcp__lab__pid")]).0), [false]);
}

#[test]
fn after_a_kill_no_server_is_left_and_only_a_read_runs_again() {
    for (tool, calls, answer) in [("mcp__lab__post", 1, "may or may not"), ("mcp__lab__look", 2, "looked")] {
        let Some(rig) = with_server(json!({ "env": { "STALL": "${STALL:-}" } })) else { return };
        let rig = rig.adjusted(|sealed| sealed.with_env("STALL", "1"));
        relay(&rig, tool, json!({}));
        let running = rig.begin(&[]);
        wait_until(|| lines(&rig, "calls") == 1);
        running.kill();
        wait_for_servers_to_end(&rig);
        let rig = rig.adjusted(|sealed| sealed.without_env("STALL"));
        assert_contains(rig.resume(&[]).result().as_str().unwrap(), answer);
        assert_eq!(lines(&rig, "calls"), calls);
    }
}

#[test]
fn what_a_tool_wrote_makes_its_readers_stale() {
    let Some(rig) = with_server(json!({})) else { return };
    rig.flow("await agent('one'); return await fanfold.read('a.txt')");
    rig.write("a.txt", "as it was");
    assert_eq!(rig.launch(&[]).result(), "as it was");
    rig.edit_flow("'one'", "'two'");
    relay(&rig, "mcp__lab__save", json!({ "name": "a.txt" }));
    assert_eq!(rig.resume(&[]).result(), "saved");
}

#[test]
fn a_server_gets_the_marker_and_only_the_keys_that_are_named_and_none_is_recorded() {
    let Some(rig) = with_server(json!({ "env": { "GIVEN": "${LAB_TOKEN}" } })) else { return };
    let (outputs, _) = attempt(&rig, &["--no-sandbox"], &[call("mcp__lab__env"), bash("echo $FANFOLD_RUN_ID")]);
    let env: Value = serde_json::from_str(&outputs[0].text).unwrap();
    assert_eq!([&env["GIVEN"], &env["ANTHROPIC_API_KEY"]], [&json!("[key]"), &Value::Null]);
    assert_eq!([env["FANFOLD_RUN_ID"].as_str().unwrap(), outputs[1].text.trim()], [rig.id(), rig.id()]);
    assert_unrecorded(&rig, KEY);
}

#[test]
fn a_server_over_http_gets_its_headers() {
    let Some(rig) = with_server(json!({})) else { return };
    let mut command = rig.program("node");
    command.args(["server.mjs", "http"]);
    let server = rig.start(command);
    wait_until(|| server.stdout().ends_with('\n'));
    let url = format!("http://127.0.0.1:{}/mcp", server.stdout().trim());
    configure(&rig, &json!({ "type": "http", "url": url, "headers": { "Authorization": "Bearer ${LAB_TOKEN}" } }));
    assert_eq!(attempt(&rig, &[], &[call("mcp__lab__env")]).0[0].text, "[key]");
    assert_unrecorded(&rig, KEY);
    configure(&rig, &json!({ "url": url }));
    rig.launch(&[]).expect_code(4).says("403");
    server.kill();
    rig.launch(&[]).expect_code(4).says("Connection refused");
}

#[test]
fn a_file_loads_as_people_save_it_or_names_the_cause() {
    let rig = Rig::in_repository("return 1");
    for (text, code, words) in [
        ("", 0, "Nothing in this project"),
        (
            "\u{feff}{\r\n\"mcpServers\": {\"a\": {\"command\": \"x\", \"args\": [80]}}\r\n}\r\n",
            0,
            r#"runs ["x", "80"]"#,
        ),
        ("{\n\"mcpServers\": {\"a\": {\"command\": \"x\",}}}", 2, ".mcp.json line 2: trailing comma"),
        ("// Ours\n{}", 2, ".mcp.json line 1: JSON has no comments"),
        (r#"{"servers": {"a": {"command": "x"}}}"#, 2, ".mcp.json has `servers` and no `mcpServers`"),
        (r#"{"mcpServers": {"a": {}}}"#, 2, ".mcp.json gives the server `a` no `command`"),
    ] {
        rig.write(".mcp.json", text);
        rig.run(&["trust", "--yes"]).expect_code(code).says(words);
    }
}

#[test]
#[ignore = "run by scripts/test-peers"]
fn twenty_agents_share_a_server_from_a_package() {
    let rig = Rig::in_repository("return await fan(20)").adjusted(|sealed| sealed.with_peer("mcp-server-everything"));
    configure(&rig, &json!({ "command": "sh", "args": ["-c", "echo $$ >>starts; exec mcp-server-everything"] }));
    rig.model(|request| match request.tool_results() {
        [] => Response::tool("mcp__lab__echo", json!({ "message": request.prompt() })),
        [result, ..] => Response::text(&result.text),
    });
    let echoes: Vec<_> = (1..=20).map(|number| format!("Echo: item {number}")).collect();
    assert_eq!((rig.launch(&[]).result(), lines(&rig, "starts")), (json!(echoes), 1));
    wait_for_servers_to_end(&rig);
}
