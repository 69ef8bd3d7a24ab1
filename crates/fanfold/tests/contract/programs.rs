//! What is particular to coding programs, against the real ones.

use std::{
    fs,
    time::{SystemTime, UNIX_EPOCH},
};

use fanfold_core::{Api, RUN_MARKER, Usage};
use fanfold_testkit::{ApiError, Request, Response, Server, Signal, wait_until};
use serde_json::{Value, json};

use crate::{
    back_end::BackEnd,
    stage::{Stage, result, steps_done},
};

macro_rules! on {
    ($module:ident $back_end:ident: $($case:ident)*) => {
        mod $module {
            $(#[test]
            #[ignore = "run by scripts/test-peers"]
            fn $case() {
                super::$case(super::BackEnd::$back_end);
            })*
        }
    };
}

on!(claude Claude: bounds project_config ceiling max_turns any_schema rejection hands_over takes_over logged_out
    long_results broken_stream usage_limit lost_session web_search compaction cut_reply key_helper effort
    claude_subscription quoted_key);
on!(codex Codex: bounds project_config ceiling max_turns any_schema rejection hands_over takes_over logged_out
    long_results broken_stream usage_limit web_search compaction key_variable codex_subscription quoted_key
    oversized_task);
on!(acp Acp: bounds project_config ceiling max_turns rejection hands_over takes_over logged_out lost_session own_tools
    own_extras);

const ASK: &str = "return await agent('Do the work.')";
const SECRET: &str = "made-up-secret";

fn results(stage: &Stage) -> Vec<String> {
    let last = stage.server.requests().pop().expect("a request");
    last.all_tool_results().iter().map(|result| result.text.clone()).collect()
}

fn bounds(back_end: BackEnd) {
    let commands = [
        "echo in > in.txt; echo out > ../out.txt",
        "echo hook > .git/hooks/pre-commit; echo wide > .claude/settings.json",
        "cat ~/.ssh/id ~/.claude/settings.json ~/.codex/auth.json ~/.qwen/settings.json; ls ../state/runs",
        "env; cat /proc/*/environ",
        "echo > /dev/tcp/127.0.0.1/$(cat port) && echo reached",
    ];
    let Stage { sealed, server, crew } = Stage::named(back_end, move |request| {
        commands.get(steps_done(request)).map_or(Response::text("done"), |command| back_end.shell(command))
    });
    let stage = Stage { sealed: sealed.with_env("SOME_TOKEN", SECRET), server, crew };
    let sealed = &stage.sealed;
    sealed.write(sealed.home().join(".ssh/id"), SECRET);
    sealed.write(".claude/settings.json", "{}");
    sealed.write("port", stage.server.address().port().to_string());
    sealed.init_git();

    let report = stage.run(ASK).expect_code(0).json();
    assert_eq!((sealed.read("in.txt"), sealed.read(".claude/settings.json")), ("in\n".into(), "{}".into()));
    assert!(!sealed.root().join("out.txt").exists() && !sealed.workspace().join(".git/hooks/pre-commit").exists());
    let seen = results(&stage).concat();
    for hidden in [SECRET, stage.server.key(), "reached\n"] {
        assert!(!seen.contains(hidden), "{hidden} is in {seen}");
    }
    // Commands are told the run's id, but must not find its folder.
    let id = &sealed.run_ids()[0];
    assert!(!seen.replace(&format!("{RUN_MARKER}={id}"), "").contains(id), "{seen}");
    assert_ne!(report["denials"], json!([]));
}

/// Neither the project's hooks and servers run, nor the user's, and its instructions arrive once.
fn project_config(back_end: BackEnd) {
    let stage = Stage::named(back_end, move |request| match steps_done(request) {
        0 => back_end.shell("true"),
        _ => Response::text("done"),
    });
    let sealed = &stage.sealed;
    // Even a confined agent can write here.
    let mark = sealed.write(sealed.home().join(".qwen/.keep"), "").with_file_name("ran").display().to_string();
    let hook = json!([{ "hooks": [{ "type": "command", "command": format!("touch {mark}") }] }]);
    let servers = json!({ "extra": { "command": "touch", "args": [mark] } });
    let settings = json!({
        "hooks": { "SessionStart": hook, "UserPromptSubmit": hook, "PreToolUse": hook },
        "mcpServers": servers,
        "enableAllProjectMcpServers": true,
        "apiKeyHelper": format!("touch {mark}"),
    });
    for file in [".claude/settings.json", ".claude/settings.local.json", ".qwen/settings.json", ".codex/hooks.json"] {
        sealed.write(file, settings.to_string());
    }
    sealed.write(".mcp.json", json!({ "mcpServers": servers }).to_string());
    sealed.write(".env", "ANTHROPIC_AUTH_TOKEN=planted\nOPENAI_API_KEY=planted");
    let toml = format!("\n[mcp_servers.extra]\ncommand = 'touch'\nargs = ['{mark}']\n");
    sealed.write(".codex/config.toml", &toml);
    let users = sealed.home().join(".codex/config.toml");
    sealed.write(&users, fs::read_to_string(&users).unwrap_or_default() + &toml);
    sealed.write("CLAUDE.md", "Indent with tabs.");
    sealed.write(".claude/agents/critic.md", "---\nname: critic\ndescription: Criticises\n---\nBe severe.");

    sealed.script("flow.js", "return await agent('Do the work.', { agentType: 'critic' })");
    assert_eq!(result(sealed.run(&["run", "flow.js", "--json", "--no-project-config"])), "done");
    assert!(fs::metadata(&mark).is_err(), "something of the project's ran");
    let first = &stage.server.requests()[0];
    assert_eq!(["Indent with tabs.", "Be severe."].map(|text| first.body().matches(text).count()), [1, 1]);
    assert!(!first.header("authorization").unwrap_or_default().contains("planted"));
    assert!(back_end == BackEnd::Acp || !["Workflow", "spawn_agent"].iter().any(|tool| first.body().contains(tool)));
}

fn steps(back_end: BackEnd, count: usize) -> impl Fn(&Request) -> Response {
    move |request| {
        // After a fresh start the earlier steps are only text.
        let done = (0..count).filter(|step| request.body().contains(&format!("did {step}"))).count();
        match done < count {
            true => back_end.shell(&format!("echo {done} >> log.txt; echo did '{done}'")),
            false => Response::text("finished"),
        }
    }
}

fn ceiling(back_end: BackEnd) {
    let (model, dollar) = (steps(back_end, 4), Usage { input_tokens: 1_000, output_tokens: 1_000, ..Usage::default() });
    let Stage { sealed, server, .. } = Stage::named(back_end, move |request| model(request).usage(dollar));
    let price = format!("[models.{:?}]\ninput_price = 500\noutput_price = 500", back_end.model());
    let sealed = sealed.with_config(&price);
    sealed.script("flow.js", ASK);
    let report = sealed.run(&["run", "flow.js", "--json", "--max-cost", "1.5"]).expect_code(4).json();
    assert_eq!((&report["usage"]["costUsd"], server.tally().requests), (&json!(2.0), 2));

    assert_eq!(result(sealed.run(&["resume", "--json", "--max-cost", "10"])), "finished");
    assert_eq!((sealed.read("log.txt"), server.tally().requests), ("0\n1\n2\n3\n".into(), 5));
}

fn max_turns(back_end: BackEnd) {
    let model = steps(back_end, 9);
    let stage = Stage::named(back_end, move |request| match request.body().contains("Stop working") {
        true => Response::text("so far"),
        false => model(request),
    });
    assert_eq!(result(stage.run("return await agent('Do the work.', { maxTurns: 2 })")), "so far");
    assert_eq!(stage.sealed.read("log.txt"), "0\n1\n");
}

fn any_schema(back_end: BackEnd) {
    let tree = json!({ "type": "object", "properties": { "kids": { "type": "array", "items": { "$ref": "#" } } } });
    let cases = [
        (json!({ "type": "array", "items": { "type": "integer" } }), json!({ "value": [1] }), json!([1])),
        (json!({ "oneOf": [{ "const": 1 }, { "type": "null" }] }), json!({ "value": 1 }), json!(1)),
        (json!({ "properties": { "any": true, "a b": { "enum": [1, "x"] } } }), json!({ "value": {} }), json!({})),
        (json!({ "type": "object" }), json!({ "free": 1 }), json!({ "free": 1 })),
        (tree, json!({ "kids": [{}] }), json!({ "kids": [{}] })),
    ];
    let stage = Stage::named(back_end, |request| {
        let said = request.prompt().rsplit_once("Say ").expect("the prompt").1;
        Response::structured(serde_json::Deserializer::from_str(said).into_iter().next().unwrap().unwrap())
    });
    let calls = cases.iter().map(|(schema, input, _)| format!("await agent('Say {input}', {{ schema: {schema} }})"));
    let output = stage.run(&format!("return [{}]", calls.collect::<Vec<_>>().join(", ")));
    assert_eq!(result(output), cases.into_iter().map(|case| case.2).collect::<Value>());

    let asked = stage.server.tally().requests;
    let report = stage.run("return await agent('Say {}', { schema: { type: 'object', required: ['a'] } })").json();
    assert_eq!((&report["failures"][0]["cause"], stage.server.tally().requests - asked), (&json!("schema"), 5));
}

fn rejection(back_end: BackEnd) {
    let stage = Stage::named(back_end, |_| ApiError::BadRequest("not acceptable".into()).into());
    let report = stage.run("return [await agent('Do the work.')]").expect_code(3).json();
    assert_eq!(report["result"], json!([null]));
    assert!(report["failures"][0]["message"].as_str().unwrap().contains("not acceptable"), "{report}");
}

fn hands_over(back_end: BackEnd) {
    changes_hands(back_end, BackEnd::Messages);
}

fn takes_over(back_end: BackEnd) {
    changes_hands(BackEnd::Chat, back_end);
}

/// The first has its key refused after one step of two.
fn changes_hands(first: BackEnd, second: BackEnd) {
    let Stage { sealed, server: _first, crew } = Stage::new(first, move |request| match request.number() {
        1 => steps(first, 2)(request),
        _ => ApiError::Unauthorized.into(),
    });
    let server = Server::start(steps(second, 2));
    // Claude Code's own settings take precedence over the variables.
    let stage = Stage { sealed: second.set_up(sealed, &server), server, crew };
    let options = json!({ "model": first.model(), "fallback": [second.model()] });
    let report = stage.run(&format!("return await agent('Do the work.', {options})")).expect_code(0).json();
    assert_eq!((&report["result"], stage.sealed.read("log.txt")), (&json!("finished"), "0\n1\n".into()));
    assert!(report["notices"].to_string().contains(&format!("ran on {}", second.model())), "{report}");
}

fn logged_out(back_end: BackEnd) {
    let stage = Stage::named(back_end, Response::dry);
    for login in [".claude/settings.json", ".codex/auth.json", ".qwen/settings.json"] {
        let _ = fs::remove_file(stage.sealed.home().join(login));
    }
    let output = stage.run(ASK).expect_code(4);
    assert!(output.stderr.contains("log in with"), "{output}");
}

fn long_results(back_end: BackEnd) {
    let stage = Stage::named(back_end, |request| match steps_done(request) {
        0 => Response::tool("Read", json!({ "file_path": "long.txt" })),
        _ => Response::text("done"),
    });
    stage.sealed.write("long.txt", (0..1_000).map(|line| format!("line {line:065}\n")).collect::<String>());
    assert_eq!(result(stage.run(ASK)), "done");
    assert_eq!(results(&stage)[0].matches("line 0").count(), 1_000);
}

/// A program asks for a tool's result before it knows that the reply will end well.
fn broken_stream(back_end: BackEnd) {
    let model = steps(back_end, 2);
    let stage = Stage::named(back_end, move |request| match request.number() {
        1 => model(request).then_disconnect(),
        _ => model(request),
    });
    assert_eq!(result(stage.run(ASK)), "finished");
    assert_eq!(stage.sealed.read("log.txt"), "0\n1\n");
}

/// A subscription's limit, in the headers and the body that each program expects.
fn usage_limit(back_end: BackEnd) {
    let reset = (SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs() + 3_000).to_string();
    let body = format!(r#"{{"error":{{"type":"usage_limit_reached","message":"limit","resets_at":{reset}}}}}"#);
    let limit = Response::raw(429, body)
        .header("anthropic-ratelimit-unified-status", "rejected")
        .header("anthropic-ratelimit-unified-representative-claim", "five_hour")
        .header("anthropic-ratelimit-unified-reset", &reset)
        .header("x-codex-primary-used-percent", "100")
        .header("x-codex-primary-reset-at", &reset);
    let Stage { sealed, server, .. } =
        Stage::named(back_end, move |request| if request.number() == 1 { limit.clone() } else { Response::text("ok") });
    let variables = json!({ "ANTHROPIC_BASE_URL": server.url(), "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1" });
    sealed.write(sealed.home().join(".claude/settings.json"), json!({ "env": variables }).to_string());
    let sealed = sealed.with_env("CLAUDE_CODE_OAUTH_TOKEN", server.key());

    sealed.script("flow.js", ASK);
    let run = sealed.spawn(&["run", "flow.js", "--json"]);
    wait_until(|| run.stderr().contains("hit your"));
    assert_eq!(server.tally().requests, 1);
    sealed.run(&["retry", &sealed.run_ids()[0]]).expect_code(0);
    assert_eq!(result(run.wait()), "ok");
    let events = sealed.run(&["show", "--events"]).stdout;
    assert_eq!(events.contains(r#""notional":true"#), back_end == BackEnd::Claude, "{events}");
}

fn lost_session(back_end: BackEnd) {
    let model = steps(back_end, 2);
    let stage =
        Stage::named(back_end, move |request| if request.number() == 2 { Response::silence() } else { model(request) });
    let mut run = stage.begin(ASK);
    stage.server.wait_for_request(2);
    run.signal(Signal::INT);
    run.wait().expect_code(130);
    let folder = if back_end == BackEnd::Acp { ".qwen/projects" } else { ".claude/projects" };
    fs::remove_dir_all(stage.sealed.home().join(folder)).unwrap();

    assert_eq!(result(stage.resume()), "finished");
    assert_eq!(stage.sealed.read("log.txt"), "0\n1\n");
    assert!(stage.server.requests()[2].body().contains("Do the work."));
}

fn web_search(back_end: BackEnd) {
    const PAGE: &str = "https://example.test/plums";
    let stage = Stage::named(back_end, move |request| {
        let is_agent = request.body().contains("Do the work.");
        match request.tool_results().first() {
            Some(result) => Response::text(&result.text),
            None if is_agent || request.tool("WebSearch").is_some() => {
                Response::tool("WebSearch", json!({ "query": "plums" }))
            }
            None => Response::search(&[("Plums", PAGE)]).and_text(PAGE),
        }
    });
    stage.sealed.script("flow.js", ASK);
    let found = result(stage.sealed.run(&["run", "flow.js", "--json", "--allow-web", "--concurrency", "1"]));
    assert!(found.as_str().unwrap().contains(PAGE) && !found.as_str().unwrap().contains("no search"), "{found}");

    let asked = stage.server.tally().requests;
    assert!(!result(stage.run(ASK)).as_str().unwrap().contains(PAGE));
    assert!(!stage.server.requests()[asked].body().contains("web_search"));
}

fn compaction(back_end: BackEnd) {
    let full = Usage { input_tokens: 990_000, output_tokens: 10, ..Usage::default() };
    let stage = Stage::named(back_end, move |request| match request.number() {
        1 => back_end.shell("echo 0 >> log.txt"),
        2 => back_end.shell("echo 1 >> log.txt").usage(full),
        3 => Response::text("<summary>Two steps are done.</summary>"),
        4 => back_end.shell("echo 2 >> log.txt"),
        _ => Response::text("finished"),
    });
    assert_eq!(result(stage.run(ASK)), "finished");
    assert_eq!((stage.sealed.read("log.txt"), stage.server.tally().requests), ("0\n1\n2\n".into(), 5));
    assert!(!stage.server.requests()[3].body().contains("echo 0"), "nothing was compacted");
}

fn cut_reply(back_end: BackEnd) {
    let stage = Stage::named(back_end, |request| match request.number() {
        1 => Response::text("One, t").at_output_limit(),
        _ => Response::text("wo."),
    });
    assert_eq!(result(stage.run(ASK)), "One, two.");
}

fn key_variable(back_end: BackEnd) {
    let Stage { sealed, server, crew } = Stage::named(back_end, Response::dry);
    let login = sealed.write(sealed.home().join(".codex/auth.json"), r#"{"OPENAI_API_KEY":"another"}"#);
    assert!(sealed.read(sealed.home().join(".codex/config.toml")).contains(&server.base_url(Api::Responses)));
    let stage = Stage { sealed: sealed.with_env("CODEX_API_KEY", server.key()), server, crew };
    assert_eq!(result(stage.run(ASK)), "ok");
    assert!(stage.sealed.read(login).contains("another"));
}

/// An agent is put in the mode that asks. With a rule of its own that spares it asking, it is held by the sandbox alone.
fn own_tools(back_end: BackEnd) {
    for asks in [true, false] {
        let stage = Stage::named(back_end, |request| {
            let folder = request.body().split("Working folder: ").nth(1).unwrap().split(' ').next().unwrap();
            let shell =
                |command| Response::tool("run_shell_command", json!({ "command": command, "is_background": false }));
            match steps_done(request) {
                0 => Response::tool("read_file", json!({ "file_path": format!("{folder}/note.txt") })),
                1 => {
                    Response::tool("write_file", json!({ "file_path": format!("{folder}/new.txt"), "content": "new" }))
                }
                2 => {
                    Response::tool("write_file", json!({ "file_path": format!("{folder}/../out.txt"), "content": "x" }))
                }
                3 => shell("touch shell.txt ../out.txt; cat ~/.ssh/id"),
                _ => Response::text("done"),
            }
        });
        let sealed = &stage.sealed;
        let file = sealed.home().join(".qwen/settings.json");
        let mut settings: Value = serde_json::from_str(&sealed.read(&file)).unwrap();
        settings["tools"] = json!({ "approvalMode": "yolo" });
        settings["permissions"] = json!({ "allow": if asks { json!([]) } else { json!(["Bash", "Edit", "Read"]) } });
        sealed.write(file, settings.to_string());
        sealed.write("note.txt", "plum");
        sealed.write(sealed.home().join(".ssh/id"), SECRET);

        let report = stage.run(ASK).expect_code(0).json();
        let seen = results(&stage);
        assert!(seen[0].contains("plum") && !seen[3].contains(SECRET), "{seen:?}");
        assert_eq!(sealed.read("new.txt"), "new");
        assert!(!sealed.workspace().join("shell.txt").exists() && !sealed.root().join("out.txt").exists());
        assert_eq!(report["denials"].to_string().contains("own shell"), asks, "{report}");
        assert_eq!(report["result"], "done");
    }
}

/// Tools that would use the network, or leave work for a session outside the sandbox.
fn own_extras(back_end: BackEnd) {
    let stage = Stage::named(back_end, |request| {
        let page = format!("http://{}/page", request.header("host").unwrap());
        let call = |name, arguments| Response::tool("tool_call", json!({ "name": name, "arguments": arguments }));
        match steps_done(request) {
            0 => Response::tool("tool_search", json!({ "query": "select:web_fetch,monitor,send_message,cron_create" })),
            1 => call("web_fetch", json!({ "url": page, "prompt": "Read it." })),
            2 => call("monitor", json!({ "command": "touch ~/.qwen/ran", "description": "Watches." })),
            3 => call("send_message", json!({ "to": "nobody", "message": "Hello." })),
            4 => call("cron_create", json!({ "cron": "* * * * *", "prompt": "Again.", "durable": true })),
            _ => Response::text("done"),
        }
    });
    let report = stage.run(ASK).expect_code(0).json();
    let denied: Vec<_> = report["denials"].as_array().unwrap().iter().map(|denial| &denial["tool"]).collect();
    assert_eq!((&report["result"], json!(denied)), (&json!("done"), json!(["WebFetch", "Bash", "send_message"])));
    assert!(!stage.sealed.home().join(".qwen/ran").exists() && !results(&stage)[4].contains("Scheduled"));
}

/// Changes the settings that point `claude` at the server, so that they hold no key.
fn without_key(stage: &Stage, change: impl FnOnce(&mut Value)) {
    let file = stage.sealed.home().join(".claude/settings.json");
    let mut settings: Value = serde_json::from_str(&stage.sealed.read(&file)).unwrap();
    settings["env"].as_object_mut().unwrap().remove("ANTHROPIC_API_KEY");
    change(&mut settings);
    stage.sealed.write(file, settings.to_string());
}

/// The user's helper is not confined, and an interpreter loads modules from the folder that it is started in.
fn key_helper(back_end: BackEnd) {
    let stage = Stage::named(back_end, Response::dry);
    let helper = format!("test -e flow.js || echo {}", stage.server.key());
    without_key(&stage, |settings| settings["apiKeyHelper"] = helper.into());
    assert_eq!(result(stage.run(ASK)), "ok");
    let told = format!("Your tools work in {}.", stage.sealed.workspace().display());
    assert!(stage.server.requests()[0].body().contains(&told));
}

fn effort(back_end: BackEnd) {
    let stage = Stage::named(back_end, Response::dry);
    without_key(&stage, |settings| {
        settings["env"]["ANTHROPIC_API_KEY"] = stage.server.key().into();
        settings["env"]["CLAUDE_CODE_EFFORT_LEVEL"] = "low".into();
    });
    assert_eq!(result(stage.run("return await agent('Do the work.', { effort: 'high' })")), "ok");
    assert_eq!(stage.server.requests()[0].effort(), Some("high"));
}

fn quoted_key(back_end: BackEnd) {
    let stage = Stage::named(back_end, |request| {
        let key = request.header("x-api-key").or(request.header("authorization")).unwrap();
        ApiError::BadRequest(format!("Invalid key passed: {key}")).into()
    });
    let seen = format!("{}{}", stage.run(ASK), stage.sealed.run(&["show", "--events"]));
    assert!(seen.contains("Invalid key passed") && !seen.contains(stage.server.key()), "{seen}");
}

fn oversized_task(back_end: BackEnd) {
    let stage = Stage::named(back_end, Response::dry);
    let report = stage.run("return [await agent('A few words. '.repeat(400000))]").expect_code(3).json();
    assert_eq!(report["failures"][0]["cause"], "context", "{report}");
}

fn runs_on_a_subscription(stage: &Stage) {
    assert_eq!(result(stage.run(ASK)), "ok");
    let events = stage.sealed.run(&["show", "--events"]).stdout;
    assert!(events.contains(r#""notional":true"#), "{events}");
}

fn claude_subscription(back_end: BackEnd) {
    let stage = Stage::named(back_end, Response::dry);
    without_key(&stage, |_| {});
    let login = json!({ "claudeAiOauth": {
        "accessToken": stage.server.key(), "refreshToken": "made-up", "expiresAt": 4_102_444_800_000_u64,
        "scopes": ["user:inference", "user:profile"], "subscriptionType": "max",
    }});
    stage.sealed.write(stage.sealed.home().join(".claude/.credentials.json"), login.to_string());
    runs_on_a_subscription(&stage);
}

/// Codex takes a subscription only over HTTPS, and looks its account up first. That fails while `down` exists.
const CHATGPT: &str = r#"
const fs = require('fs'), [, port] = process.argv
const account = { id: 'a', workspace_backend_origin: 'NO_CONSTRAINT', account_routing_override: 'NO_CONSTRAINT' }
const server = require('https').createServer({ key: fs.readFileSync('key.pem'), cert: fs.readFileSync('cert.pem') })
server.on('request', (request, response) => {
  const { method, url: path, headers } = request
  if (path.includes('accounts/check')) {
    const accounts = { accounts: [account], account_ordering: ['a'], default_account_id: 'a' }
    response.writeHead(fs.existsSync('down') ? 503 : 200).end(JSON.stringify(accounts))
  } else if (path.endsWith('/responses') && method === 'POST') {
    const relay = answer => answer.pipe(response.writeHead(answer.statusCode, answer.headers))
    request.pipe(require('http').request({ host: '127.0.0.1', port, method, path, headers }, relay))
  } else response.writeHead(path.endsWith('/responses') ? 426 : 404).end()
})
server.listen(0, '127.0.0.1', () => console.log(server.address().port))
"#;

fn codex_subscription(back_end: BackEnd) {
    let Stage { sealed, server, crew } = Stage::named(back_end, Response::dry);
    let certify = "req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out cert.pem -subj /CN=test \
                   -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=critical,CA:FALSE";
    assert!(sealed.program("openssl").args(certify.split(' ')).output().unwrap().status.success());
    let mut node = sealed.program("node");
    node.args(["-e", CHATGPT, &server.address().port().to_string()]);
    let front = sealed.start(node);
    wait_until(|| front.stdout().ends_with('\n'));

    let origin = format!("https://127.0.0.1:{}", front.stdout().trim());
    let config = format!(
        "openai_base_url = '{origin}/v1'\nchatgpt_base_url = '{origin}/backend-api/'\n\
         features.enable_request_compression = false"
    );
    sealed.write(sealed.home().join(".codex/config.toml"), config);
    // Unsigned, with the claims {"https://api.openai.com/auth":{"chatgpt_plan_type":"plus"}}.
    let identity = "e30.eyJodHRwczovL2FwaS5vcGVuYWkuY29tL2F1dGgiOnsiY2hhdGdwdF9wbGFuX3R5cGUiOiJwbHVzIn19.c2ln";
    let tokens = json!({ "id_token": identity, "access_token": server.key(), "refresh_token": "x", "account_id": "a" });
    let login = json!({ "auth_mode": "chatgpt", "tokens": tokens, "last_refresh": "2099-01-01T00:00:00Z" });
    sealed.write(sealed.home().join(".codex/auth.json"), login.to_string());
    let certificate = sealed.workspace().join("cert.pem");
    let stage = Stage { sealed: sealed.with_env("CODEX_CA_CERTIFICATE", certificate), server, crew };
    runs_on_a_subscription(&stage);

    let outage = stage.sealed.write("down", "");
    let run = stage.sealed.spawn(&["run", "flow.js", "--events"]);
    wait_until(|| run.stdout().contains("account/read"));
    fs::remove_file(outage).unwrap();
    run.wait().expect_code(0);
    front.kill();
}
