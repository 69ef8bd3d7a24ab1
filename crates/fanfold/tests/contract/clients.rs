//! The real `claude` and `codex` as clients of `fanfold mcp`, set up with the lines that the docs give.

use fanfold_testkit::{Gate, Request, Response};
use serde_json::{Value, json};

use crate::{back_end::BackEnd, stage::Stage};

const DOCS: &str = include_str!("../../../../docs/serving.md");
const LAUNCH: &str = "Launch the workflow.";
const WAIT: &str = "Get the result of the run ";
/// The result is nearly as large as a reply may be, to show that no client cuts it.
const SCRIPT: &str = "export const meta = { name: 'greet', description: 'Greets' }
const greetings = await parallel(args.names.map(name => () => agent(`Greet ${name}.`)))
return greetings.join(' and ') + ' la'.repeat(7000)";

type Call = fn(&str, Value) -> Response;

/// The reply of the last tool, among whatever the client has put around it.
fn last_reply(request: &Request) -> Option<Value> {
    let text = &request.all_tool_results().pop()?.text;
    let reply = text.find('{').and_then(|start| serde_json::from_str(&text[start..]).ok());
    reply.or_else(|| Some(json!({ "result": text })))
}

/// Launches, and in a later session waits and says the result. It also answers as the workflow's agents.
fn model(request: &Request, call: Call, agents_may_answer: &Gate) -> Response {
    let awaited = request.body().split_once(WAIT).map(|(_, rest)| rest.split('.').next().unwrap_or_default());
    match (last_reply(request), awaited) {
        (Some(reply), _) => Response::text(reply.get("result").unwrap_or(&reply["runId"]).as_str().unwrap_or("none")),
        (None, Some(id)) => call("WaitForWorkflow", json!({ "runId": id })),
        (None, None) if request.body().contains(LAUNCH) => {
            call("Workflow", json!({ "script": SCRIPT, "args": r#"{"names": ["Ada", "Bo"]}"# }))
        }
        (None, None) => Response::text(if request.body().contains("Greet Ada") { "hello Ada" } else { "hello Bo" })
            .held(agents_may_answer),
    }
}

/// The workflow's agents are the same program, with the same config, which names the server.
fn launches_a_workflow(back_end: BackEnd, call: Call, program: &str, flags: &str) {
    let gate = Gate::new();
    let held = gate.clone();
    let Stage { sealed, server, .. } = Stage::new(back_end, move |request| model(request, call, &held));
    // As most users have it. Codex would not pass the variable on.
    let sealed = sealed.without_env("FANFOLD_HOME");
    let folder = std::path::Path::new(env!("CARGO_BIN_EXE_fanfold")).parent().unwrap().display();
    let shell = |line: &str| {
        let mut shell = sealed.program("sh");
        shell.args(["-c", &format!("PATH='{folder}':$PATH; {line} </dev/null")]);
        sealed.start(shell).wait().expect_code(0)
    };
    shell(DOCS.lines().find(|line| line.starts_with(&format!("{program} mcp add"))).expect("the line"));
    let launched = shell(&format!("{program} {flags} '{LAUNCH}'"));
    let report = sealed.run(&["show", "--json"]).json();
    let id = report["runId"].as_str().unwrap();
    assert_eq!((launched.stdout.trim(), &report["status"]), (id, &json!("running")), "{launched}");

    gate.open();
    let waited = shell(&format!("{program} {flags} '{WAIT}{id}.'"));
    assert_eq!(waited.stdout.trim(), format!("hello Ada and hello Bo{}", " la".repeat(7000)));
    let requests = server.requests();
    let of_agents: Vec<_> =
        requests.iter().filter(|it| !it.body().contains(LAUNCH) && it.body().contains("Greet ")).collect();
    assert_eq!(of_agents.len(), 2);
    assert!(
        of_agents.iter().all(|it| !it.body().contains("WaitForWorkflow") && !it.body().contains("mcp__fanfold__W"))
    );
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
    // Its models reach MCP tools from JavaScript.
    let call = |tool: &str, input: Value| {
        Response::empty()
            .and_raw_tool("exec", format!("text((await tools.mcp__fanfold__{tool}({input})).content[0].text)"))
    };
    let flags = "exec --skip-git-repo-check -c mcp_servers.fanfold.default_tools_approval_mode='\"approve\"'";
    launches_a_workflow(BackEnd::Codex, call, "codex", flags);
}
