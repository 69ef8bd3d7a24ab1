//! Programs played by shell scripts, for what the real ones cannot be made to do.

use std::{fs, os::unix::fs::PermissionsExt};

use fanfold_testkit::{Sealed, require, wait_until};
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
finish() {
    update='{"sessionUpdate":"agent_message_chunk","content":{"type":"text","text":"'"$1"'"}}'
    printf '%s\n' '{"jsonrpc":"2.0","method":"session/update","params":{"sessionId":"s","update":'"$update"'}}'
    give '{"stopReason":"'${2:-end_turn}'"}'
    take
}
take; give '{"protocolVersion":1}'
take; give '{"sessionId":"s"}'
take
"#;

fn with_program(provider: &str, api: &str, script: &str) -> Sealed {
    let sealed = sealed();
    let program = sealed.write(sealed.root().join("stand-in"), format!("#!/bin/sh\n{script}\n"));
    fs::set_permissions(&program, fs::Permissions::from_mode(0o755)).unwrap();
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
    let planted = sealed.write(".venv/bin/planted", "");
    fs::set_permissions(&planted, fs::Permissions::from_mode(0o755)).unwrap();
    let path = format!("{}:.venv/bin:/usr/bin:/bin", planted.parent().unwrap().display());
    assert_eq!(result(begin(&sealed.with_env("PATH", path), ASK).wait()), json!(["none"]));
}
