//! The real `claude` and `codex` as clients of `fanfold mcp`, set up with the lines that the docs give.

use fanfold_testkit::{Request, Response};
use serde_json::{Value, json};

use crate::{back_end::BackEnd, stage::Stage};

const DOCS: &str = include_str!("../../../../docs/serving.md");
const TASK: &str = "Launch the workflow.";
const SCRIPT: &str = "export const meta = { name: 'greet', description: 'Greets' }
return (await parallel(args.names.map(name => () => agent(`Greet ${name}.`)))).join(' and ')";

/// Launches, waits, and says the result. It also answers as the workflow's agents.
fn model(request: &Request, call: fn(&str, Value) -> Response) -> Response {
    if !request.body().contains(TASK) {
        return Response::text(if request.body().contains("Greet Ada") { "hello Ada" } else { "hello Bo" });
    }
    let Some(last) = request.all_tool_results().pop() else {
        return call("Workflow", json!({ "script": SCRIPT, "args": r#"{"names": ["Ada", "Bo"]}"# }));
    };
    let reply = last.text.find('{').and_then(|start| serde_json::from_str::<Value>(&last.text[start..]).ok());
    match reply {
        Some(reply) if reply["status"] == "running" => call("WaitForWorkflow", json!({ "runId": reply["runId"] })),
        Some(reply) => Response::text(format!("The result: {}", reply["result"].as_str().unwrap_or(&last.text))),
        None => Response::text(format!("No result: {}", last.text)),
    }
}

fn launches_a_workflow(back_end: BackEnd, call: fn(&str, Value) -> Response, program: &str, flags: &str) {
    let Stage { sealed, .. } = &Stage::new(back_end, move |request| model(request, call));
    let set_up = DOCS.lines().find(|line| line.starts_with(&format!("{program} mcp add"))).expect("the line");
    let folder = std::path::Path::new(env!("CARGO_BIN_EXE_fanfold")).parent().unwrap().display();
    let mut shell = sealed.program("sh");
    shell.args(["-c", &format!("PATH='{folder}':$PATH; {set_up} && {program} {flags} '{TASK}' </dev/null")]);
    let output = sealed.start(shell).wait().expect_code(0);
    assert!(output.stdout.contains("The result: hello Ada and hello Bo"), "{output}");
    assert_eq!(sealed.run(&["show", "--json"]).json()["agents"]["succeeded"], 2);
}

#[test]
#[ignore = "run by scripts/test-peers"]
fn claude_launches_a_workflow_and_gets_its_result() {
    let call = |tool: &str, input| Response::tool(&format!("mcp__fanfold__{tool}"), input);
    launches_a_workflow(BackEnd::Claude, call, "claude", "--allowedTools mcp__fanfold --permission-mode dontAsk -p");
}

#[test]
#[ignore = "run by scripts/test-peers"]
fn codex_launches_a_workflow_and_gets_its_result() {
    let call = |tool: &str, input| Response::tool(&format!("mcp__fanfold__{tool}"), input);
    let flags = "exec --skip-git-repo-check -c mcp_servers.fanfold.default_tools_approval_mode='\"approve\"'";
    launches_a_workflow(BackEnd::Codex, call, "codex", flags);
}
