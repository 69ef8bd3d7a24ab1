//! Programs played by shell scripts, for what the real ones cannot be made to do.

mod fuzz;

use std::{
    fs,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use fanfold_testkit::{Response, Sealed, Server, require, wait_until};
use serde_json::json;

use crate::stage::{begin, result, sealed};

const ASK: &str = "return [await agent('Do the work.', { tools: [] })]";

/// Gets as far as having read its prompt. `reply MODEL TEXT` answers.
const CLAUDE: &str = r#"
echo >> "$HOME/starts"
stream() { echo '{"type":"stream_event","event":'"$1"'}'; }
reply() {
    stream '{"type":"message_start","message":{"model":"'$1'","usage":{"input_tokens":1000}}}'
    echo '{"type":"assistant","message":{"content":[{"type":"text","text":"'$2'"}]}}'
    stream '{"type":"message_delta","delta":{"stop_reason":"end_turn"},"usage":{"output_tokens":10}}'
    read -r line
}
read -r line
echo 'A wrapper says hello'
echo '{"type":"control_response","response":{"subtype":"success"}}'
read -r line
"#;

/// Takes no MCP server, and gets as far as having read its prompt. `ask METHOD PARAMS` leaves the answer in `$line`.
const ACP: &str = r#"
take() { read -r line; id=$(printf %s "$line" | sed -E 's/^[^{]*\{[^{]*"id":("[^"]*"|[0-9]+).*/\1/'); }
give() { printf '%s\n' '{"jsonrpc":"2.0","id":'"$id"',"result":'"$1"'}'; }
ask() { printf '%s\n' '{"jsonrpc":"2.0","id":7,"method":"'$1'","params":{"sessionId":"s",'"$2"'}}'; read -r line; }
update() {
    printf '%s\n' '{"jsonrpc":"2.0","method":"session/update","params":{"sessionId":"s","update":{"sessionUpdate":"'$1'",'"$2"'}}}'
}
finish() {
    update agent_message_chunk '"content":{"type":"text","text":"'"$1"'"}'
    give '{"stopReason":"'${2:-end_turn}'"}'
    take
}
take; give '{"protocolVersion":1}'
take; give '{"sessionId":"s"}'
take
"#;

fn install(sealed: &Sealed, path: impl AsRef<Path>, script: &str) -> PathBuf {
    let program = sealed.write(path, format!("#!/bin/sh\n{script}\n"));
    fs::set_permissions(&program, fs::Permissions::from_mode(0o755)).unwrap();
    program
}

fn with_program(provider: &str, api: &str, script: &str) -> Sealed {
    let sealed = sealed();
    let program = install(&sealed, sealed.root().join("stand-in"), script);
    sealed.with_config(&format!("model = '{provider}'\n[providers.{provider}]\n{api}\ncommand = [{program:?}]"))
}

fn claude(script: &str) -> Sealed {
    with_program("claude-code", "", &format!("{CLAUDE}{script}"))
}

fn acp(script: &str) -> Sealed {
    with_program("helper", "api = 'acp'", &format!("{ACP}{script}"))
}

fn starts(sealed: &Sealed) -> usize {
    sealed.read(sealed.home().join("starts")).lines().count()
}

#[test]
fn a_model_that_answers_unasked_is_named_and_billed() {
    let report = begin(&claude("reply claude-haiku-5-5 ok"), ASK).wait().expect_code(0).json();
    assert_eq!(report["byModel"][0]["name"], "claude-code/claude-haiku-5-5");
    assert!(report["notices"].to_string().contains("answered with claude-haiku-5-5"), "{report}");
}

#[test]
fn a_crash_is_tried_again_and_one_that_lasts_is_reported_in_the_programs_words() {
    let sealed = claude(r#"[ $(wc -l < "$HOME/starts") = 2 ] && reply sonnet ok; echo 'out of cheese' >&2; exit 1"#);
    assert_eq!(result(begin(&sealed, ASK).wait()), json!(["ok"]));
    let report = begin(&sealed, ASK).wait().expect_code(3).json();
    assert!(report["failures"][0]["message"].as_str().unwrap().contains("out of cheese"), "{report}");
}

#[test]
fn a_program_that_will_not_start_pauses_the_run() {
    let sealed = with_program("claude-code", "", "echo 'unknown option' >&2");
    let output = begin(&sealed, ASK).wait().expect_code(4);
    assert!(output.stderr.contains("unknown option"), "{output}");
}

#[test]
fn a_program_that_keeps_a_tool_of_its_own_is_not_used() {
    let sealed = claude(r#"echo '{"type":"system","subtype":"init","tools":["Workflow"]}'; reply sonnet ok"#);
    let output = begin(&sealed, ASK).wait().expect_code(4);
    assert!(output.stderr.contains("Workflow"), "{output}");
}

#[test]
fn an_agent_that_stops_at_a_denial_is_told_why_and_goes_on() {
    if !require("bwrap") {
        return;
    }
    let sealed = acp(r#"
ask session/request_permission '"options":[],"toolCall":{"toolCallId":"a","kind":"fetch","title":"Fetch"}'
finish ''
case $line in *"own web tools"*) finish told ;; esac
"#);
    assert_eq!(result(begin(&sealed, "return await agent('Do the work.')").wait()), "told");
}

#[test]
fn counts_that_no_request_could_have_are_capped() {
    let sealed = claude(&format!(
        r#"stream '{{"type":"message_start","message":{{"usage":{{"input_tokens":{0},"cache_read_input_tokens":{0}}}}}}}'
           reply sonnet ok"#,
        u64::MAX
    ));
    let report = begin(&sealed, ASK).wait().json();
    assert_eq!(report["usage"]["cacheReadTokens"], u32::MAX);
    sealed.run(&["show"]).expect_code(0);
}

#[test]
fn an_acp_agent_whose_context_is_full_is_not_started_again() {
    if !require("bwrap") {
        return;
    }
    let sealed =
        acp(r#"echo '{"jsonrpc":"2.0","id":'"$id"',"error":{"code":-32603,"message":"Context is too large"}}'; take"#);
    let report = begin(&sealed, "return [await agent('Do the work.')]").wait().expect_code(3).json();
    assert_eq!(report["failures"][0]["cause"], "context");
}

#[test]
fn nothing_more_starts_on_a_quota_that_has_no_reset() {
    let sealed =
        claude(r#"echo '{"type":"result","is_error":true,"api_error":"usage_limit_reached","result":"spent"}'"#);
    sealed.script("flow.js", "return await parallel(['a', 'b', 'c'].map(name => () => agent(name)))");
    let report = sealed.run(&["run", "flow.js", "--json", "--concurrency", "1"]).expect_code(4).json();
    assert_eq!((starts(&sealed), &report["failures"]), (1, &json!([])));
}

#[test]
fn silence_is_tried_six_times() {
    let sealed = claude("read -r line");
    let report = begin(&sealed, "return await agent('Do the work.', { stallMs: 10 })").wait().json();
    assert_eq!((starts(&sealed), &report["failures"][0]["cause"]), (6, &json!("stalled")));
}

#[test]
fn a_program_that_reads_nothing_and_ignores_signals_dies_with_fanfold() {
    if !fanfold_testkit::require("ps") || !fanfold_testkit::require("perl") {
        return;
    }
    let daemon = "perl -MPOSIX -e 'fork or setsid and exec @ARGV' tail -f \"$0\"";
    let script =
        format!("trap '' TERM; {}\n{daemon}; tail -f \"$0\"", CLAUDE.trim_end().trim_end_matches("read -r line"));
    let sealed = with_program("claude-code", "", &script);
    let tails = || {
        sealed
            .processes()
            .iter()
            .filter(|p| p.command.starts_with(&format!("tail -f {}", sealed.root().display())))
            .count()
    };
    let run = begin(&sealed, "return await agent('x'.repeat(1e6))");
    wait_until(|| tails() == 2);
    run.kill();
    wait_until(|| tails() == 0);
}

#[test]
fn an_acp_agents_terminal_and_files_are_served_within_the_bounds() {
    if !require("bwrap") {
        return;
    }
    let sealed = acp(r#"
        touch direct.txt
        ask terminal/create '"command":"sh","args":["-c","echo $WORD > made.txt; touch ../out.txt; exit 3"],"env":[{"name":"WORD","value":"a b"}]'
        ask terminal/wait_for_exit "$(printf %s "$line" | grep -o '"terminalId":"[^"]*"')"
        code=$(printf %s "$line" | sed -E 's/.*"exitCode":([0-9]+).*/\1/')
        ask fs/read_text_file '"path":"'$HOME'/.ssh/id"'
        case $line in *hidden*) finish "exit $code" ;; esac
    "#);
    sealed.write(sealed.home().join(".ssh/id"), "made up");
    let report = begin(&sealed, "return await agent('Do the work.')").wait().expect_code(0).json();
    assert_eq!((&report["result"], sealed.read("made.txt")), (&json!("exit 3"), "a b\n".into()));
    assert!(!sealed.root().join("out.txt").exists() && !sealed.workspace().join("direct.txt").exists());
    assert!(report["usage"]["inputTokens"].as_u64() > Some(0), "tokens that it did not count are estimated");
}

#[test]
fn an_acp_agent_answers_a_schema_in_text_and_is_corrected() {
    if !require("bwrap") {
        return;
    }
    let sealed = acp(r#"
        finish 'Seven.'
        finish '{\"n\":\"many\"}'
        case $line in *'/n'*) finish 'Here:\n```json\n{\"n\":7}\n```' ;; esac
    "#);
    let script = "return await agent('Count.', { schema: { properties: { n: { type: 'integer' } } } })";
    assert_eq!(result(begin(&sealed, script).wait()), json!({ "n": 7 }));

    let report = begin(&acp("finish No refusal"), "return [await agent('Count.')]").wait().expect_code(3).json();
    assert_eq!(report["failures"][0]["cause"], "refusal");
}

#[test]
fn a_limit_that_an_acp_agent_cannot_be_held_to_is_refused() {
    if !require("bwrap") {
        return;
    }
    let output = begin(&acp("finish ok"), "return await agent('Do it.', { disallowedTools: ['Bash'] })").wait();
    assert!(output.stdout.contains("own tools cannot be turned off"), "{output}");
}

#[test]
fn a_program_runs_nothing_that_an_agent_could_have_put_on_the_path() {
    let sealed = claude("reply sonnet $(command -v planted || echo none)");
    let planted = install(&sealed, ".venv/bin/planted", "");
    let path = format!("{}:.venv/bin:/usr/bin:/bin", planted.parent().unwrap().display());
    assert_eq!(result(begin(&sealed.with_env("PATH", path), ASK).wait()), json!(["none"]));
}

#[test]
fn claude_starts_in_an_empty_folder_with_no_library_of_the_projects() {
    let sealed = claude("reply sonnet $(pwd -P):$(ls -A):$PYTHONPATH");
    let (workspace, folder) = (sealed.workspace(), sealed.fanfold_home().join("programs"));
    let sealed = sealed.with_env("PYTHONPATH", format!(".:{}:/opt/lib", workspace.display()));
    let said = result(begin(&sealed, ASK).wait());
    assert_eq!(said, json!([format!("{}::/opt/lib", folder.canonicalize().unwrap().display())]));
}

#[test]
fn a_program_that_the_project_supplies_is_not_run_and_the_user_is_told() {
    let sealed = sealed();
    let planted = install(&sealed, "node_modules/.bin/claude", ": > \"$HOME/ran\"");
    let sealed = sealed.with_env("PATH", planted.parent().unwrap());
    for output in [begin(&sealed, "return await agent('Do the work.')").wait(), sealed.run(&["doctor"])] {
        let said = output.to_string();
        assert!(said.contains("node_modules/.bin/claude, which agents could change"), "{said}");
    }
    assert!(!sealed.home().join("ran").exists());
}

#[test]
fn a_key_that_a_program_quotes_is_neither_shown_nor_recorded() {
    let failure = |error| {
        format!(
            r#"echo '{{"type":"assistant","error":"{error}"}}'
            echo '{{"type":"result","is_error":true,"result":"quoted '$MYKEY'"}}'; read -r line"#
        )
    };
    let retry =
        r#"echo '{"type":"system","subtype":"api_retry","error":"quoted Bearer s3cret-login"}'; reply sonnet ok"#;
    let crash = r"printf '\033[31mquoted\033[0m sk-s3cret-login' >&2; exit 1";
    for script in
        [&failure("invalid_request"), &failure("authentication_failed"), &failure("billing_error"), retry, crash]
    {
        let sealed = claude(script).with_env("MYKEY", "s3cret-variable");
        sealed.script("flow.js", ASK);
        let seen = format!("{}{}", sealed.run(&["run", "flow.js", "--events"]), sealed.run(&["show", "--events"]));
        assert!(seen.contains("[key]") && !seen.contains("s3cret") && !seen.contains("[31m"), "{seen}");
    }
}

#[test]
fn a_program_that_exits_in_silence_is_named_with_its_code_and_a_way_round() {
    let sealed = with_program("claude-code", "", "exit 7").with_env("GEMINI_API_KEY", "made-up");
    let output = begin(&sealed, ASK).wait().expect_code(4);
    for words in ["stand-in would not start", "exit code 7", "resume --provider gemini"] {
        assert!(output.stderr.contains(words), "{output}");
    }
}

#[test]
fn a_program_that_stays_busy_has_stalled() {
    let compacting = r#"while echo '{"type":"system","subtype":"status","status":"compacting"}'; do sleep 0.01; done"#;
    let call =
        |status| acp(&format!(r#"update tool_call '"toolCallId":"t","title":"Read","status":"{status}"'; take"#));
    let guests = ["pending", "in_progress"].into_iter().filter(|_| require("bwrap")).map(call);
    for sealed in guests.chain([claude(compacting)]) {
        let report = begin(&sealed, "return await agent('Do the work.', { stallMs: 5 })").wait().json();
        assert_eq!(report["failures"][0]["cause"], "stalled", "{report}");
    }
}

#[test]
fn an_acp_agents_own_counts_are_billed() {
    if !require("bwrap") {
        return;
    }
    let counts = r#""usage":{"totalTokens":1050,"inputTokens":1000,"cachedReadTokens":600,"cachedWriteTokens":100}"#;
    let sealed = acp(&format!("update token_usage '{counts}'; finish ok"));
    let usage = begin(&sealed, "return await agent('Think.')").wait().expect_code(0).json()["usage"].take();
    let billed = ["inputTokens", "cacheReadTokens", "cacheWriteTokens", "outputTokens"].map(|name| &usage[name]);
    assert_eq!(billed, [300, 600, 100, 50]);
}

#[test]
fn what_a_program_does_not_count_is_not_free() {
    let script = CLAUDE.replace(":1000}", ":0}").replace(":10}", ":0}") + "reply claude-sonnet-5-5 ok";
    let report = begin(&with_program("claude-code", "", &script), ASK).wait().expect_code(0).json();
    assert!(report["usage"]["costUsd"].as_f64() > Some(0.0), "{report}");
    if require("bwrap") {
        let sealed =
            acp(r#"update agent_thought_chunk '"content":{"type":"text","text":"'$(printf %040000d 0)'"}'; finish ok"#);
        let report = begin(&sealed, "return await agent('Think.')").wait().expect_code(0).json();
        assert!(report["usage"]["outputTokens"].as_u64() >= Some(10_000), "{report}");
    }
}

#[test]
fn an_acp_agents_login_is_its_own() {
    if !require("bwrap") {
        return;
    }
    let server = Server::start(|request| match request.tool_results().first() {
        Some(result) => Response::text(&result.text),
        None => Response::tool("Bash", json!({ "command": "cat ~/.config/helper/login ~/plain" })),
    });
    let sealed = acp(r#"finish "$(cat ~/.config/helper/login ~/.other/login)""#)
        .with_config("[providers.other]\napi = 'acp'\ncommand = ['true']")
        .with_server(&server);
    for (file, text) in [(".config/helper/login", "plum"), (".other/login", "pear"), ("plain", "fig")] {
        sealed.write(sealed.home().join(file), text);
    }
    let seen =
        result(begin(&sealed, "return [await agent('Look.'), await agent('Look.', { model: 'anthropic' })]").wait());
    let other = seen[1].as_str().unwrap();
    assert!(seen[0] == "plum" && other.contains("fig") && !other.contains("plum"), "{seen}");
}

#[test]
fn an_acp_agent_may_edit_only_what_write_may() {
    if !require("bwrap") {
        return;
    }
    let sealed = acp(r#"
        may() {
            options='[{"optionId":"yes","name":"y","kind":"allow_once"},{"optionId":"no","name":"n","kind":"reject_once"}]'
            ask session/request_permission '"toolCall":{"toolCallId":"'$1'","title":"Edit",'"$2"'},"options":'$options
            case $line in *'"yes"'*) said="$said $1" ;; esac
        }
        own='"'$HOME'/.helper/settings.json"'
        may located '"kind":"edit","locations":[{"path":'$own'}]'
        may diffed '"content":[{"type":"diff","newText":"","path":'$own'}]'
        may named '"kind":"delete","rawInput":{"file_path":'$own'}'
        update tool_call '"toolCallId":"earlier","title":"Edit","locations":[{"path":'$own'}]'
        may earlier '"kind":"edit"'
        may inside '"kind":"edit","locations":[{"path":"'$(pwd)'/new.txt"}]'
        finish "allowed:$said"
    "#);
    let report = begin(&sealed, "return await agent('Do the work.')").wait().json();
    assert_eq!(report["result"], "allowed: inside", "{report}");
}

#[test]
fn an_acp_agents_quota_for_a_minute_is_retried_and_one_for_a_day_is_not() {
    if !require("bwrap") {
        return;
    }
    for (span, code) in [("minute", 0), ("day", 4)] {
        let error = format!(r#"{{"code":-32603,"message":"429 Quota exceeded for requests per {span}, retry in 2s"}}"#);
        let sealed = acp(&format!(
            r#"mkdir ~/.helper/tried || finish ok; echo '{{"jsonrpc":"2.0","id":'$id',"error":{error}}}'; take"#
        ));
        begin(&sealed, "return await agent('Do the work.')").wait().expect_code(code);
    }
}
