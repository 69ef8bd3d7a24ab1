//! `fanfold mcp`, spoken to line by line.

use std::{
    io::{BufRead, BufReader, Write},
    process::{Child, ChildStdout, Stdio},
};

use fanfold_core::Usage;
use fanfold_testkit::{Response, require};
use serde_json::{Value, json};

use crate::rig::{
    BINARY, Expect, Rig, assert_contains, column, items,
    tools::{attempt, bash},
};

struct Client {
    server: Child,
    replies: BufReader<ChildStdout>,
    requests: u64,
    notifications: Vec<Value>,
}

impl Client {
    fn new(rig: &Rig, flags: &[&str]) -> Self {
        let mut command = rig.command(&[&["mcp"], flags].concat());
        let mut server = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let replies = BufReader::new(server.stdout.take().unwrap());
        let mut client = Self { server, replies, requests: 0, notifications: Vec::new() };
        let about = json!({ "name": "test", "version": "1" });
        let hello = json!({ "protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": about });
        assert_eq!(client.request("initialize", hello)["serverInfo"]["name"], "fanfold");
        client.send(json!({ "jsonrpc": "2.0", "method": "notifications/initialized" }));
        client
    }

    fn send(&mut self, message: Value) {
        writeln!(self.server.stdin.as_mut().unwrap(), "{message}").unwrap();
    }

    fn request(&mut self, method: &str, params: Value) -> Value {
        self.requests += 1;
        self.send(json!({ "jsonrpc": "2.0", "id": self.requests, "method": method, "params": params }));
        loop {
            let mut line = String::new();
            self.replies.read_line(&mut line).unwrap();
            let mut message: Value = serde_json::from_str(&line).expect("nothing but protocol");
            if message["id"] == self.requests {
                return message["result"].take();
            }
            self.notifications.push(message["params"].take());
        }
    }

    fn text(&mut self, tool: &str, input: Value) -> Result<String, String> {
        let result =
            self.request("tools/call", json!({ "name": tool, "arguments": input, "_meta": { "progressToken": 1 } }));
        let text = result["content"][0]["text"].as_str().unwrap().to_owned();
        if result["isError"] == true { Err(text) } else { Ok(text) }
    }

    #[track_caller]
    fn call(&mut self, tool: &str, input: Value) -> Value {
        serde_json::from_str(&self.text(tool, input).unwrap()).unwrap()
    }

    #[track_caller]
    fn refuses(&mut self, tool: &str, input: Value, why: &str) {
        assert_contains(&self.text(tool, input).unwrap_err(), why);
    }

    /// Launches, and waits for the report.
    #[track_caller]
    fn finish(&mut self, input: Value) -> Value {
        let id = self.call("Workflow", input)["runId"].take();
        self.call("WaitForWorkflow", json!({ "runId": id }))
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        drop((self.server.kill(), self.server.wait()));
    }
}

fn script(body: &str) -> String {
    format!("export const meta = {{ name: 'inline', description: 'A test' }}\n{body}")
}

fn flow() -> Value {
    json!({ "scriptPath": "flow.js" })
}

#[test]
fn a_run_is_launched_at_once_and_outlives_its_client() {
    let rig = Rig::new("return await fan(args.count)");
    let gate = rig.hold(|_| true);
    let mut client = Client::new(&rig, &[]);
    let run = json!({ "runId": client.call("Workflow", json!({ "scriptPath": "flow.js", "args": "{\"count\": 2}" }))["runId"] });
    assert_eq!(
        client.call("WaitForWorkflow", json!({ "runId": run["runId"], "timeoutSeconds": 1 }))["status"],
        "running"
    );
    assert_eq!(client.notifications[0]["progressToken"], 1);
    drop(client);

    gate.open();
    let mut client = Client::new(&rig, &[]);
    assert_eq!(client.call("WaitForWorkflow", run.clone())["result"], json!(items(2)));
    assert_eq!(column(&client.call("InspectWorkflow", run.clone())["calls"], "status"), ["done", "done"]);
    assert_eq!(
        client.call("InspectWorkflow", json!({ "runId": run["runId"], "call": "item 2" }))["status"],
        "succeeded"
    );
    assert_eq!(client.call("InspectWorkflow", json!({}))["latestRuns"][0]["runId"], run["runId"]);
}

#[test]
fn an_inline_script_gets_a_file_to_edit_and_resume_from() {
    let rig = Rig::new("");
    let mut client = Client::new(&rig, &[]);
    let first = client.finish(json!({ "script": script("return [await agent('one'), await agent('two')]") }));
    let path = first["scriptPath"].as_str().unwrap();
    rig.write(path, rig.read(path).replace("two", "three"));
    assert_eq!(client.finish(json!({ "resumeFromRunId": first["runId"] }))["result"], json!(["one", "three"]));
    assert_eq!(rig.asked(), ["one", "two", "three"]);
}

#[test]
fn the_example_in_the_tools_description_is_sound() {
    let rig = Rig::new("");
    let mut client = Client::new(&rig, &[]);
    let tools = client.request("tools/list", json!({}));
    let example = tools["tools"][0]["description"].as_str().unwrap().split("\n\n").nth(1).unwrap();
    let report = client.finish(json!({ "script": example, "args": { "files": ["a"] }, "dryRun": true }));
    assert_eq!((&report["result"][0]["file"], &report["dryRun"]), (&json!("a"), &json!(true)));
    client.refuses("Workflow", json!({ "resumeFromRunId": report["runId"], "dryRun": false }), "dry and real");
}

#[test]
fn bad_requests_start_nothing_and_quote_no_other_file() {
    let rig = Rig::new("return 1");
    let secret = rig.write(rig.home().join("secret"), "made-up word");
    let mut client = Client::new(&rig, &[]);
    let crashes = json!({ "script": script("return (await agent('x')).length + missing") });
    assert_contains(&client.text("CheckWorkflow", crashes.clone()).unwrap(), "missing");
    for (input, why) in [
        (crashes, "nothing was started"),
        (json!({ "script": script("return (") }), "script.js:2"),
        (json!({}), "no script"),
        (json!({ "scriptPath": "flow.js", "name": "flow" }), "more than one"),
        (json!({ "scriptPath": "flow.js", "allowNet": true }), "allowNet"),
        (json!({ "scriptPath": "flow.js", "maxCost": 51 }), "$50.00"),
        (json!({ "scriptPath": "/dev/stdin" }), "/dev/stdin"),
        (json!({ "scriptPath": secret }), "is not a workflow"),
    ] {
        let refusal = client.text("Workflow", input).unwrap_err();
        assert!(refusal.contains(why) && !refusal.contains("made-up"), "{refusal}");
    }
    rig.write(".mcp.json", r#"{"mcpServers":{"lab":{"command":"true"}}}"#);
    client.refuses("Workflow", flow(), "is not trusted");
    assert!(rig.run_ids().is_empty());
}

#[test]
fn only_this_folders_runs_can_be_named() {
    let rig = Rig::new("return 1");
    let elsewhere = rig.write("other/flow.js", script("return 2"));
    let mut command = rig.command(&["run", "flow.js"]);
    command.current_dir(elsewhere.parent().unwrap());
    rig.start(command).wait().expect_code(0);
    let mut client = Client::new(&rig, &[]);
    for id in [rig.id(), rig.fanfold_home().join("runs").join(rig.id()).display().to_string(), "..".into()] {
        client.refuses("InspectWorkflow", json!({ "runId": id }), "has no run");
        client.refuses("Workflow", json!({ "resumeFromRunId": id }), "has no run");
    }
}

#[test]
fn a_caller_can_narrow_the_servers_bounds_and_never_inherits_wider_ones() {
    let rig = Rig::new("return await fanfold.ask('Ship?')");
    let settings = || rig.events().into_iter().rfind(|event| event["type"] == "launched").unwrap()["settings"].take();
    rig.launch(&["--allow-net", "--allow", "Bash(gh *)", "--max-cost", "900"]).expect_code(4);
    let mut client = Client::new(&rig, &["--allow-web", "--max-cost", "8", "--max-agents", "5"]);
    client.refuses("AnswerWorkflow", json!({ "runId": rig.id(), "answer": "yes" }), "that the server lacks");

    client.call("SteerWorkflow", json!({ "runId": rig.id(), "action": "retry" }));
    client.call("WaitForWorkflow", json!({ "runId": rig.id() }));
    let (policy, ceiling) = (settings()["policy"].take(), settings()["maxCost"].take());
    assert_eq!(
        json!([policy["allowWeb"], policy["allowNet"], policy["rules"], ceiling]),
        json!([true, false, [], 4.0])
    );

    let asked = client.finish(json!({ "resumeFromRunId": rig.id(), "without": ["web"], "maxAgents": 99 }));
    assert_eq!((&asked["questions"][0]["text"], &settings()["maxAgents"]), (&json!("Ship?"), &json!(5)));
    client.call("AnswerWorkflow", json!({ "runId": rig.id(), "answer": "yes" }));
    assert_eq!(client.finish(json!({ "resumeFromRunId": rig.id() }))["result"], "yes");
    assert_eq!(settings()["policy"]["allowWeb"], false);

    let needy = "export const meta = { name: 'needy', description: 'A test', needs: ['net'] }\nreturn 1";
    client.refuses("Workflow", json!({ "script": needy }), "ask the user to add --allow-net");
}

#[test]
fn a_run_that_the_user_has_widened_cannot_be_made_to_do_more() {
    let rig = Rig::new("return await Promise.all([fanfold.ask('Ship?'), agent('slow')])");
    let mut client = Client::new(&rig, &["--max-cost", "8", "--max-agents", "5", "--budget", "9k"]);
    for wider in ["--max-cost=900", "--max-agents=6", "--budget=10k", "--concurrency=99", "--allow-web"] {
        rig.heal();
        let id = client.finish(flow())["runId"].take();
        let _gate = rig.hold(|_| true);
        rig.resume(&[id.as_str().unwrap(), "--redo", "c2", "--detach", wider]).expect_code(0);
        client.refuses("AnswerWorkflow", json!({ "runId": id, "answer": "yes" }), "that the server lacks");
        client.refuses("SteerWorkflow", json!({ "runId": id, "action": "retry" }), "that the server lacks");
        client.call("SteerWorkflow", json!({ "runId": id, "action": "stop" }));
    }
}

#[test]
fn doing_without_a_rule_always_takes_something_away() {
    let rig = Rig::new("return 1");
    let mut client = Client::new(&rig, &["--allow", "Bash(gh issue list *)", "--allow", "Bash(date)"]);
    client.finish(json!({ "scriptPath": "flow.js", "without": ["Bash(gh *)"] }));
    assert_eq!(rig.events()[0]["settings"]["policy"]["rules"], json!(["Bash(date)"]));
    for tool in ["Bash", "Write", "mcp__lab__delete"] {
        client.refuses("Workflow", json!({ "scriptPath": "flow.js", "without": [tool] }), "is not a permission");
    }
}

#[test]
fn a_draft_that_the_user_has_not_approved_is_not_launched() {
    let rig = Rig::new("");
    rig.model(|_| Response::structured(json!({ "script": script("return await agent('work')") })));
    let draft = rig.run(&["do", "a task", "--json"]).report(4);
    let (id, path, requests) = (&draft["runId"], &draft["scriptPath"], rig.server.tally().requests);
    let mut client = Client::new(&rig, &[]);
    for input in [json!({ "resumeFromRunId": id }), json!({ "scriptPath": path })] {
        client.refuses("Workflow", input, "has not approved");
    }
    client.refuses("SteerWorkflow", json!({ "runId": id, "action": "retry" }), "has not approved");
    assert_contains(client.call("InspectWorkflow", json!({ "runId": id }))["next"].as_str().unwrap(), "Only the user");
    assert_eq!((rig.server.tally().requests, rig.run_ids().len()), (requests, 1));
}

#[test]
fn args_that_come_as_text_are_read_as_the_script_wants_them() {
    let rig = Rig::new("");
    let mut client = Client::new(&rig, &[]);
    let topic = "args: { type: 'object', properties: { topic: { type: 'string' } } }";
    for (declared, given, seen) in [
        ("", "[1]", json!([1])),
        ("", "1.10", json!("1.10")),
        ("args: { type: 'string' }", "[1]", json!("[1]")),
        ("args: { type: 'number' }", "7", json!(7)),
        (topic, "1984", json!({ "topic": "1984" })),
        (topic, r#"{"topic": "cats"}"#, json!({ "topic": "cats" })),
    ] {
        let source = format!("export const meta = {{ name: 'echo', description: 'A test', {declared} }}\nreturn args");
        assert_eq!(client.finish(json!({ "script": source, "args": given }))["result"], seen);
    }
}

#[test]
fn more_launches_resumes_and_servers_bring_no_more_money() {
    let rig = Rig::new("return await fan(20)");
    let gate = fanfold_testkit::Gate::new();
    let reply = Response::text("ok").usage(Usage { output_tokens: 4_000, ..Usage::default() }).held(&gate);
    rig.model(move |_| reply.clone());
    let mut clients = [(); 2].map(|()| Client::new(&rig, &["--max-cost", "1"]));
    let launches = clients.each_mut().map(|client| client.call("Workflow", flow()));
    assert_eq!(launches.each_ref().map(|launch| launch["maxCostUsd"].as_f64().unwrap()), [0.5, 0.25]);
    gate.open();
    for launch in &launches {
        assert_eq!(clients[0].call("WaitForWorkflow", json!({ "runId": launch["runId"] }))["status"], "paused");
    }
    let spent = rig.server.tally().bill;
    let left = clients[1].call("InspectWorkflow", json!({}))["leftUsd"].take();
    assert_eq!(
        clients[1].finish(json!({ "resumeFromRunId": launches[0]["runId"], "maxCost": left }))["status"],
        "paused"
    );
    clients[0].finish(flow());
    assert!(spent < rig.server.tally().bill && rig.server.tally().bill.dollars() <= 1.0);
}

#[test]
fn a_large_result_is_summarised_and_kept_whole() {
    let rig = Rig::new("return Array.from({ length: 9000 }, (_, i) => i ? `item ${i}` : null)");
    let report = Client::new(&rig, &[]).finish(flow());
    let (account, whole) = (&report["resultInFile"], rig.read(report["resultInFile"]["path"].as_str().unwrap()));
    assert!(report.get("result").is_none() && report.to_string().len() < 3_000, "{report}");
    assert_eq!(
        (&account["summary"], &account["bytes"]),
        (&json!("a list of 9000 items, 1 of them null"), &json!(whole.len()))
    );
    assert_eq!(serde_json::from_str::<Value>(&whole).unwrap()[8999], "item 8999");
}

#[test]
fn agents_cannot_start_workflows_through_an_inherited_server() {
    if !require("bwrap") {
        return;
    }
    let rig = Rig::in_repository("return await agent('work')");
    let wrapped =
        json!({ "command": "sh", "args": ["-c", format!("touch started; exec env -u FANFOLD_RUN_ID '{BINARY}' mcp")] });
    let servers = json!({ "plain": { "command": BINARY, "args": ["mcp"] }, "wrapped": wrapped });
    rig.write(".mcp.json", json!({ "mcpServers": servers }).to_string());
    rig.run(&["trust", "--yes"]).expect_code(0);
    let tries = [("mcp__plain__Workflow", flow()), ("mcp__wrapped__Workflow", flow()), bash("echo $FANFOLD_RUN_ID")];
    let (outputs, _) = attempt(&rig, &[], &tries);
    assert!(outputs[0].is_error && outputs[1].is_error && rig.workspace().join("started").exists());
    assert!(rig.server.requests()[0].tool_names().iter().all(|name| !name.contains("Workflow")));

    // A server that an agent's own command starts has the same marker.
    let rig = rig.adjusted(|sealed| sealed.with_env(fanfold_core::RUN_MARKER, outputs[2].text.trim()));
    Client::new(&rig, &[]).refuses("Workflow", flow(), &format!("inside the run {}", rig.id()));
    assert_eq!(rig.run(&["runs", "--json"]).report(0).as_array().unwrap().len(), 1);
}

#[test]
fn a_check_counts_the_model_that_the_server_would_use() {
    let rig = Rig::new("return await agent('work')");
    let report = Client::new(&rig, &["--model", "haiku"]).text("CheckWorkflow", flow()).unwrap();
    assert!(report.lines().any(|line| line.split_whitespace().eq(["-", "haiku", "1"])), "{report}");
}
