//! Every other way through the program, on small and large inputs.

use std::{
    io::{BufRead, BufReader, Write},
    process::{ChildStdin, ChildStdout, Stdio},
};

use fanfold_core::Api;
use fanfold_testkit::Response;
use serde_json::{Value, json};

use crate::{
    meter::{self, median},
    stage::{Runtime::Fanfold, SCRIPT, Stage, fan_out, has_peers, using},
    table::{Table, thousands},
};

pub fn measure() {
    let mut table = Table::of_samples("Other paths");
    wire_formats(&mut table);
    tools(&mut table);
    checks(&mut table);
    stored_runs(&mut table);
    programs(&mut table);
    mcp(&mut table);
}

fn wire_formats(table: &mut Table) {
    for (name, api) in [("Messages", Api::Messages), ("Responses", Api::Responses), ("chat", Api::Chat)] {
        table.sample(&format!("400 replies of 8 KB on the {name} API"), || {
            median(3, |watch| {
                let model = |_: &_| Response::text("Some words in a long reply. ".repeat(290));
                let mut stage = Stage::new(Fanfold, &fan_out(400, "{ model: 'lab/model' }"), model);
                stage.sealed = stage.sealed.with_provider("lab", api, &stage.server);
                stage.launch(watch)
            })
        });
    }
}

fn tools(table: &mut Table) {
    for files in [10, 50_000] {
        let mut case = |what: &str, agents, tool, times, input| {
            table.sample(&format!("{what}, {} files", thousands(files)), || {
                let stage = Stage::new(Fanfold, &fan_out(agents, "{}"), using(tool, times, input));
                add_files(&stage, files);
                median(3, |watch| stage.launch(watch))
            });
        };
        case("200 sandboxed commands", 40, "Bash", 5, |turn| json!({ "command": format!("wc -c file-{turn}.txt") }));
        case("10 Greps", 1, "Grep", 10, |turn| json!({ "pattern": format!("fn f{turn}_7\\b") }));
        case("10 Globs", 1, "Glob", 10, |turn| json!({ "pattern": format!("**/f{turn}.rs") }));
        for trees in [1, 21] {
            table.sample(
                &format!("Worktrees with one edit each, in turn: {trees}, {} files", thousands(files)),
                || {
                    let script = format!(
                        "for (let n = 0; n < {trees}; n++) {{
                       const workspace = await fanfold.worktree()
                       await fanfold.write('file-1.txt', `${{n}}`, {{ workspace }})
                       await workspace.close()
                     }}"
                    );
                    let stage = Stage::new(Fanfold, &script, Response::dry);
                    add_files(&stage, files);
                    // The first run makes the folder, and the second, whose memory is watched, finds it in the pool.
                    median(1, |watch| stage.fanfold(&["run", SCRIPT], watch))
                },
            );
        }
        table.sample(&format!("ripgrep for the same 10 patterns, {} files", thousands(files)), || {
            let stage = Stage::new(Fanfold, "", Response::dry);
            add_files(&stage, files);
            median(3, |watch| {
                let mut command = stage.sealed.program("sh");
                command.args(["-c", r#"for n in $(seq 10); do rg -l "fn f${n}_7\b" || [ $? = 1 ] || exit; done"#]);
                meter::measure(command, &stage.sealed.fanfold_home(), watch)
            })
        });
    }
}

/// Source files of 2 KB, a hundred to a folder.
fn add_files(stage: &Stage, files: usize) {
    for file in 0..files {
        let text: String = (0..50).map(|line| format!("pub fn f{file}_{line}() -> usize {{ {line} }}\n")).collect();
        stage.sealed.write(format!("src/part{}/f{file}.rs", file / 100), text);
    }
    stage.sealed.git(&["add", "--all"]);
    stage.sealed.git(&["-c", "gc.auto=0", "commit", "--quiet", "--message=Grow"]);
}

fn checks(table: &mut Table) {
    let stage = |n| {
        format!(
            "const found{n} = await parallel(args.files.map(file => () => agent(`{} ${{file}}`, {{ model: 'haiku', schema }})))
             log(found{n}.filter(Boolean).flatMap(answer => answer.names).join())\n",
            "Look for the faults of one kind, and name each. ".repeat(6)
        )
    };
    for (size, stages) in [("2 KB", 4), ("200 KB", 450)] {
        table.sample(&format!("`check`, a script of {size}"), || {
            let schema = json!({ "type": "object", "properties": { "names": { "type": "array", "items": { "type": "string" } } } });
            let script = format!("const schema = {schema}\n{}", (0..stages).map(stage).collect::<String>());
            let stage = Stage::new(Fanfold, &script, Response::dry);
            median(5, |watch| stage.fanfold(&["check", SCRIPT], watch))
        });
    }
}

fn programs(table: &mut Table) {
    for (program, provider) in [("claude", "claude-code"), ("codex", "codex")].into_iter().filter(|_| has_peers()) {
        table.sample(&format!("10 one-turn agents on `{program}`"), || {
            let mut stage =
                Stage::new(Fanfold, &fan_out(10, &format!("{{ model: '{provider}/sonnet' }}")), Response::dry);
            let (login, url) = (stage.sealed.home().join(".codex"), stage.server.base_url(Api::Responses));
            stage.sealed.write(login.join("config.toml"), format!("openai_base_url = {url:?}\n"));
            stage.sealed.write(login.join("auth.json"), json!({ "OPENAI_API_KEY": stage.server.key() }).to_string());
            stage.sealed = stage.sealed.with_peer(program);
            median(1, |watch| stage.launch(watch))
        });
    }
}

fn mcp(table: &mut Table) {
    for agents in [1, 1_000] {
        table.sample(&format!("Over MCP, from the server's start to the result: {} agents", thousands(agents)), || {
            let stage = Stage::new(Fanfold, &fan_out(agents, "{}"), Response::dry);
            median(5, |watch| {
                let mut command = stage.sealed.command(&["mcp", "--max-cost", "10000"]);
                command.stdin(Stdio::piped()).stdout(Stdio::piped());
                meter::measure_while(command, &stage.sealed.fanfold_home(), watch, launch_and_wait)
            })
        });
    }
}

fn launch_and_wait(mut requests: ChildStdin, replies: ChildStdout) {
    let mut replies = BufReader::new(replies).lines();
    let mut ask = |method: &str, params: Value| {
        writeln!(requests, "{}", json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": params })).unwrap();
        let reply: Value = serde_json::from_str(&replies.next().unwrap().unwrap()).unwrap();
        reply["result"]["content"][0]["text"].as_str().map_or(Value::Null, |text| text.parse().expect(text))
    };
    let client = json!({ "name": "benchmark", "version": "1" });
    ask("initialize", json!({ "protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client }));
    let run = ask("tools/call", json!({ "name": "Workflow", "arguments": { "scriptPath": SCRIPT } }));
    let report = ask("tools/call", json!({ "name": "WaitForWorkflow", "arguments": { "runId": run["runId"] } }));
    assert_eq!(report["status"], "completed");
}

fn stored_runs(table: &mut Table) {
    table.sample("`runs`, with 1,000 stored", || {
        let stage = Stage::new(Fanfold, &fan_out(5, "{}"), Response::dry);
        for _ in 0..1_000 {
            stage.sealed.run(&["run", SCRIPT]).expect_code(0);
        }
        median(5, |watch| stage.fanfold(&["runs", "--limit", "1000"], watch))
    });
    for agents in [10, 10_000] {
        table.sample(&format!("`show`, of {} agents", thousands(agents)), || {
            let stage = Stage::new(Fanfold, &fan_out(agents, "{}"), Response::dry);
            stage.launch(false);
            median(5, |watch| stage.fanfold(&["show"], watch))
        });
    }
}
