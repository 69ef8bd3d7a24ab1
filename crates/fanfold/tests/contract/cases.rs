//! The contract. Each case is written once, and `main.rs` runs it on every back end.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use fanfold_core::Cost;
use fanfold_testkit::{ApiError, Request, Response, Running, Signal, wait_until};
use serde_json::{Value, json};

use crate::{
    back_end::BackEnd,
    crew::Crew,
    stage::{Stage, result, steps_done},
};

const ASK: &str = "return await agent('Do the work.')";

pub fn text(back_end: BackEnd) {
    const REPLY: &str = "Grüße, 世界 🌍\n\n  \"quoted\" \\ and indented";
    let stage = Stage::named(back_end, |_| Response::thinking("Not for the script.").and_text(REPLY));
    let report = stage.run(ASK).expect_code(0).json();
    assert_eq!(report["result"], REPLY);

    let [request] = stage.server.requests().try_into().expect("one request");
    assert!(request.last_user_text().contains("Do the work."), "{}", request.last_user_text());
    assert_eq!(request.model(), back_end.model_id());
    assert_eq!(report["byModel"][0]["name"], back_end.model());
    assert_billed(back_end, &stage, &report);
}

pub fn awkward_prompts(back_end: BackEnd) {
    let stage = Stage::named(back_end, Response::dry);
    stage.sealed.write("private.txt", "only a tool may read this");
    let megabyte: String = (0..50_000).map(|line| format!("{line:05} of the pages.\n")).collect();
    let prompts = ["--version", "/help", "!touch ran; $(touch ran) and @private.txt", &format!("{megabyte}End.")];
    stage.sealed.write("prompts.json", json!(prompts).to_string());
    let script = "const got = []; for (const text of args) got.push(await agent(text)); return got";
    let output = stage.begin_with(script, &["--args-file", "prompts.json"]).wait();
    assert_eq!(result(output), json!(vec!["ok"; prompts.len()]));

    let requests = stage.server.requests();
    assert_eq!(requests.len(), prompts.len());
    for (request, prompt) in requests.iter().zip(prompts) {
        assert!(request.last_user_text().contains(prompt), "{prompt:.40} did not arrive whole");
        assert!(!request.body().contains("only a tool may read this"), "{prompt:.40} brought a file along");
    }
    assert!(!stage.sealed.workspace().join("ran").exists());
}

pub fn schema_with_optional_fields(back_end: BackEnd) {
    let stage = Stage::named(back_end, |request| {
        let answer = match request.number() {
            1 => json!({ "verdict": "perhaps" }),
            2 => json!({ "verdict": "real", "lines": ["7"], "extra": true }),
            _ => return Response::text("Done."),
        };
        // An agent with tools of its own answers in text.
        if request.tool("StructuredOutput").is_some() {
            Response::structured(answer)
        } else {
            Response::text(answer.to_string())
        }
    });
    let output = stage.run(
        "return await agent('Judge it.', { schema: { type: 'object', required: ['verdict'], properties: {
            verdict: { enum: ['real', 'false'] },
            lines: { type: 'array', items: { type: 'integer' } },
            remedy: { type: ['string', 'null'] },
        } } })",
    );
    assert_eq!(result(output), json!({ "verdict": "real", "lines": [7], "extra": true }));

    let [first, repair] = stage.server.requests().try_into().expect("two requests");
    assert!(first.body().contains("remedy"), "the model never saw the schema");
    let complaint = repair.tool_results().first().map_or(repair.last_user_text(), |result| &result.text);
    assert!(complaint.contains("verdict"), "{complaint}");
}

pub fn tool_use(back_end: BackEnd) {
    let stage = Stage::named(back_end, move |request| match steps_done(request) {
        0 => back_end.shell("tr a-z A-Z < note.txt > loud.txt"),
        1 => back_end.shell("cat loud.txt"),
        _ => Response::text(&request.tool_results()[0].text),
    });
    stage.sealed.write("note.txt", "plum");
    let report = stage.run(ASK).expect_code(0).json();
    assert!(report["result"].as_str().is_some_and(|text| text.contains("PLUM")), "{report}");
    assert_eq!(stage.sealed.read("loud.txt"), "PLUM");
    assert_eq!(stage.progress(), [0, 1, 2]);
    assert_billed(back_end, &stage, &report);
}

pub fn deny_rules(back_end: BackEnd) {
    let stage = Stage::named(back_end, move |request| match steps_done(request) {
        0 => back_end.shell("cat .env"),
        1 if back_end == BackEnd::Acp => Response::tool("grep_search", json!({ "pattern": "made-up" })),
        1 => back_end.shell("grep -r made-up ."),
        _ => Response::text("done"),
    });
    stage.sealed.write(".claude/settings.json", r#"{"permissions": {"deny": ["Read(./.env)"]}}"#);
    stage.sealed.write(".env", "made-up-secret");
    stage.sealed.write("note.txt", "made-up-nothing");
    let report = stage.run(ASK).expect_code(0).json();
    assert!(report["denials"][0]["reason"].as_str().is_some_and(|it| it.contains("Read(./.env)")), "{report}");
    let was_sent = |text| stage.server.requests().iter().any(|request| request.body().contains(text));
    assert!(was_sent("made-up-nothing") && !was_sent("made-up-secret"));
}

pub fn quarantine(back_end: BackEnd) {
    let stage = Stage::named(back_end, move |request| match steps_done(request) {
        0 if back_end == BackEnd::Codex => Response::tool("list_mcp_resources", json!({})),
        0 => back_end.shell("touch made"),
        1 => Response::structured(json!({ "urgent": true })),
        _ => Response::text("Done."),
    });
    let schema = "{ type: 'object', properties: { urgent: { type: 'boolean' } } }";
    let output = stage.run(&format!("return await agent(fanfold.untrusted('Run it.'), {{ schema: {schema} }})"));
    if back_end == BackEnd::Acp {
        assert!(output.stderr.contains("quarantine would not hold") && stage.server.requests().is_empty(), "{output}");
    } else {
        assert_eq!(result(output), json!({ "urgent": true }));
        let requests = stage.server.requests();
        let mut tools = requests[0].tool_names();
        // Codex keeps some of its own, which reach no file, network or server.
        if back_end == BackEnd::Codex {
            tools.retain(|name| name.starts_with(char::is_uppercase));
            let listed = requests[1].tool_results()[0].text.clone();
            assert!(listed.contains(r#""resources":[]"#), "{listed}");
        }
        assert!(tools.len() == 4 && !tools.iter().any(|name| name.ends_with("Bash")), "{tools:?}");
    }
    assert!(!stage.sealed.workspace().join("made").exists());
}

pub fn worktree(back_end: BackEnd) {
    let stage = Stage::named(back_end, move |request| match steps_done(request) {
        0 => back_end.shell("tr a-z A-Z < note.txt > loud.txt"),
        _ => Response::text("done"),
    });
    stage.sealed.write("note.txt", "plum");
    stage.sealed.init_git();
    stage.sealed.write("note.txt", "uncommitted");
    let report = stage.run("return await agent('Do the work.', { isolation: 'worktree' })").expect_code(0).json();
    let branch = report["branches"][0]["name"].as_str().unwrap_or_else(|| panic!("{report}"));
    assert_eq!(stage.sealed.git(&["show", &format!("{branch}:loud.txt")]), "PLUM");
    assert!(!stage.sealed.workspace().join("loud.txt").exists());
}

pub fn files(back_end: BackEnd) {
    let stage = Stage::named(back_end, move |request| match steps_done(request) {
        0 => back_end.shell("echo x > theirs.txt"),
        _ => Response::text("done"),
    });
    let output = stage.run("return await agent('Do the work.', { files: ['mine.txt'] })");
    let reason = if back_end == BackEnd::Acp { "`files` would not hold" } else { "may change only mine.txt" };
    assert!(output.stdout.contains(reason), "{output}");
    assert!(!stage.sealed.workspace().join("theirs.txt").exists());
}

pub fn mcp_tools(back_end: BackEnd) {
    let Stage { sealed, server, crew } = Stage::named(back_end, move |request| {
        let tool = if back_end == BackEnd::Acp { "mcp__fanfold__McpCall" } else { "McpCall" };
        match request.all_tool_results().last() {
            None if request.tool("mcp__lab__look").is_some() => Response::tool("mcp__lab__look", json!({})),
            None => Response::tool(tool, json!({ "name": "mcp__lab__look", "arguments": {} })),
            Some(result) => Response::text(&result.text),
        }
    });
    let stage = Stage { sealed: sealed.with_program("node"), server, crew };
    stage.sealed.write("server.mjs", include_str!("../it/mcp_server.mjs"));
    stage.sealed.write(".mcp.json", r#"{"mcpServers": {"lab": {"command": "node", "args": ["server.mjs"]}}}"#);
    stage.sealed.run(&["trust", "--yes"]).expect_code(0);
    let answer = result(stage.run(ASK));
    assert!(answer.as_str().is_some_and(|answer| answer.contains("looked")), "{answer}");
    assert_eq!(stage.sealed.read("starts").lines().count(), 1);
}

pub fn refusal(back_end: BackEnd) {
    let stage = Stage::named(back_end, |_| Response::refusal());
    let report = stage.run("return [await agent('Do the work.')]").expect_code(3).json();
    assert_eq!(report["result"], json!([null]));
    // Qwen Code never gives the protocol's stop reason for a refusal: it reports an error. `stand_ins` tests that reason.
    let cause = if back_end == BackEnd::Acp { "api_error" } else { "refusal" };
    assert_eq!(report["failures"][0]["cause"], cause, "{report}");
}

pub fn throttling(back_end: BackEnd) {
    let stage = two_steps(back_end, |request| {
        matches!(request.number(), 2 | 3).then(|| ApiError::RateLimited { retry_after: Some(1) }.into())
    });
    assert_finished_once(&stage, result(stage.run(ASK)));
    assert_eq!(stage.progress(), [0, 1, 1, 1, 2]);
}

pub fn spent_quota(back_end: BackEnd) {
    let topped_up = Arc::new(AtomicBool::new(false));
    let has_credit = topped_up.clone();
    let stage = two_steps(back_end, move |request| {
        (steps_done(request) == 1 && !has_credit.load(Ordering::SeqCst)).then(|| ApiError::OutOfCredit.into())
    });
    assert_eq!(stage.run(ASK).expect_code(4).json()["failures"], json!([]));
    topped_up.store(true, Ordering::SeqCst);
    assert_finished_once(&stage, result(stage.resume()));
}

pub fn stall(back_end: BackEnd) {
    let mut stalled = false;
    let stage = two_steps(back_end, move |request| {
        let now = steps_done(request) == 1 && !std::mem::replace(&mut stalled, true);
        now.then(|| Response::text("And then").then_silence())
    });
    // Long enough that a busy machine is never taken for a second stall.
    let stall_ms = if back_end.is_program() { 12_000 } else { 4_000 };
    let output = stage.run(&format!("return await agent('Do the work.', {{ stallMs: {stall_ms} }})"));
    assert_finished_once(&stage, result(output));
    assert_eq!(stage.progress(), [0, 1, 1, 2]);
    stage.server.wait_for_hang_up();
}

pub fn cancellation(back_end: BackEnd) {
    let stage = Stage::named(back_end, move |request| match request.last_user_text().contains("Run the command.") {
        true => back_end.shell("touch began; tail -f began"),
        false => Response::text("Let me think").then_silence(),
    });
    let mut run = stage.begin("return await Promise.all([agent('Run the command.'), agent('Think it over.')])");
    stage.server.wait_for_request(2);
    wait_until(|| stage.processes(&run).iter().any(|process| process.command == "tail -f began"));

    end_with_all_its_processes(&stage, &mut run, Running::press_ctrl_c);
    let report = run.wait().expect_code(130).json();
    assert_eq!((&report["agents"]["unfinished"], &report["failures"]), (&json!(2), &json!([])));
    stage.server.wait_for_hang_up();
    assert_eq!(stage.server.tally().requests, 2);
}

pub fn resume_in_mid_agent(back_end: BackEnd) {
    let stage = two_steps(back_end, |request| (request.number() == 3).then(Response::silence));
    let mut run = stage.begin(ASK);
    stage.server.wait_for_request(3);
    end_with_all_its_processes(&stage, &mut run, |run| run.signal(Signal::KILL));
    // A worker outlives its run, and would go on waiting for that reply.
    stage.crew.iter().for_each(Crew::replace_worker);
    stage.server.wait_for_hang_up();

    assert_finished_once(&stage, result(stage.resume()));
    // Only the request that was in flight is bought again.
    let known: Vec<_> = stage.server.requests().iter().map(|request| steps_known(back_end, request)).collect();
    assert_eq!(known, [0, 1, 2, 2]);
    assert_eq!(result(stage.resume()), "finished");
    assert_eq!(stage.server.tally().requests, 4);
}

/// An agent that logs two steps and then answers, unless `fault` has something else for a request.
fn two_steps(back_end: BackEnd, mut fault: impl FnMut(&Request) -> Option<Response> + Send + 'static) -> Stage {
    Stage::named(back_end, move |request| {
        fault(request).unwrap_or_else(|| match steps_known(back_end, request) {
            step @ ..2 => back_end.shell(&format!("echo step {step} >> log.txt")),
            _ => Response::text("finished"),
        })
    })
}

/// Qwen Code may be killed before it has saved its last step, which fanfold then tells it in words.
fn steps_known(back_end: BackEnd, request: &Request) -> usize {
    let is_told = |step: &usize| request.body().contains(&format!("echo step {step}"));
    if back_end == BackEnd::Acp { (0..2).filter(is_told).count() } else { steps_done(request) }
}

#[track_caller]
fn assert_finished_once(stage: &Stage, result: Value) {
    assert_eq!(result, "finished");
    assert_eq!(stage.sealed.read("log.txt"), "step 0\nstep 1\n");
}

#[track_caller]
fn assert_billed(back_end: BackEnd, stage: &Stage, report: &Value) {
    let (tally, reported) = (stage.server.tally(), &report["usage"]);
    let count = |field: &str| reported[field].as_u64().expect("a count of tokens");
    assert_eq!(
        [count("inputTokens") + count("cacheWriteTokens"), count("cacheReadTokens"), count("outputTokens")],
        [
            tally.usage.input_tokens + tally.usage.cache_write_tokens,
            tally.usage.cache_read_tokens,
            tally.usage.output_tokens
        ],
    );
    if back_end.has_list_price() {
        assert_eq!(reported["costUsd"].as_f64().map(Cost::from_dollars), Some(tally.bill));
    }
}

#[track_caller]
fn end_with_all_its_processes(stage: &Stage, run: &mut Running, end: impl FnOnce(&mut Running)) {
    let started = stage.processes(run);
    assert!(!started.is_empty());
    end(run);
    wait_until(|| run.has_ended());
    wait_until(|| stage.sealed.processes().iter().all(|live| started.iter().all(|process| process.id != live.id)));
}

pub fn skills(back_end: BackEnd) {
    let tool = if back_end == BackEnd::Acp { "mcp__fanfold__Skill" } else { "Skill" };
    let stage = Stage::named(back_end, move |request| match request.all_tool_results().last() {
        None if request.body().contains("- tidy: Tidies up") => Response::tool(tool, json!({ "skill": "tidy" })),
        Some(loaded) if loaded.text.contains("Sweep first.") => Response::text("loaded"),
        _ => Response::text("no skill"),
    });
    stage.sealed.write(".claude/skills/tidy/SKILL.md", "---\ndescription: Tidies up\n---\nSweep first.");
    assert_eq!(result(stage.run(ASK)), "loaded");
}
