//! The same scripts on fanfold and, where `scripts/bench-peers` has installed it, on Claude Code.

use std::{
    cell::LazyCell,
    sync::{Arc, OnceLock},
    time::Duration,
};

use fanfold_testkit::{ApiError, Request, Response};

use crate::{
    meter::{Sample, median},
    stage::{Runtime, Stage, fan_out, has_peers, reader},
    table::{Table, megabytes, rounded, seconds, thousands},
};

pub fn compare() {
    let mut table = Table::new("Beside Claude Code", &["fanfold", "Claude Code", "Ratio"]);
    let mut row = |case: &str, show: fn(f64) -> String, measure: &dyn Fn(Runtime) -> f64| {
        table.row(case, || {
            let ours = measure(Runtime::Fanfold);
            let theirs = has_peers().then(|| measure(Runtime::ClaudeCode));
            let ratio = theirs.map(|theirs| format!("{}×", rounded(theirs / ours)));
            vec![show(ours), theirs.map(show).unwrap_or_default(), ratio.unwrap_or_default()]
        });
    };
    let count = |count| thousands(count as usize);
    let many = [Runtime::Fanfold, Runtime::ClaudeCode].map(|runtime| LazyCell::new(move || one_turn(runtime, 400, 5)));

    row("One agent, start to exit", seconds, &|runtime| one_turn(runtime, 1, 21).time);
    row("400 one-turn agents: CPU", seconds, &|runtime| many[runtime as usize].cpu);
    row("400 one-turn agents: memory", megabytes, &|runtime| many[runtime as usize].memory);
    row("400 one-turn agents: disk", megabytes, &|runtime| many[runtime as usize].disk);
    row("40 agents, 10 reads of 2 KB each: CPU", seconds, &|runtime| {
        median(5, |watch| Stage::new(runtime, &fan_out(40, "{}"), reader(10)).launch(watch)).cpu
    });
    row("An agent's fixed prompt, in bytes", count, &fixed_prompt);
    row("Input tokens billed: 50 agents with one brief of 8,000", count, &shared_brief);
    row("60 agents of 0.3 s, where the provider takes 3 at once", seconds, &throttled);
    row("Requests repeated when a stream goes silent on turn 10 of 11", count, &silent_stream);
    row("Agents run by a resume: 100 in sequence, the fourth failed", count, &fourth_failed);
    row("Agents run by a resume: 100 in a pipeline, the fourth edited", count, &fourth_edited);
}

fn one_turn(runtime: Runtime, agents: usize, runs: usize) -> Sample {
    median(runs, |watch| {
        let stage = Stage::new(runtime, &fan_out(agents, "{}"), Response::dry);
        let sample = stage.launch(watch);
        assert_eq!(stage.take_requests(), agents);
        sample
    })
}

/// A whole request, with every default tool and a task of two words.
fn fixed_prompt(runtime: Runtime) -> f64 {
    let bytes = Arc::new(OnceLock::new());
    let seen = bytes.clone();
    let model = move |request: &Request| {
        seen.get_or_init(|| request.body().len());
        Response::text("ok")
    };
    Stage::new(runtime, &fan_out(1, "{}"), model).launch(false);
    *bytes.wait() as f64
}

/// At a quarter more for a cache write and a tenth for a read, which is the dearest that any model has.
fn shared_brief(runtime: Runtime) -> f64 {
    let script = r"const brief = 'A rule that every agent follows.'.repeat(1000)
        return parallel(Array.from({ length: 50 }, (_, n) => () => agent(`${brief}\nTask ${n}.`)))";
    let stage = Stage::new(runtime, script, Response::dry);
    stage.launch(false);
    let usage = stage.server.tally().usage;
    usage.input_tokens as f64 + 1.25 * usage.cache_write_tokens as f64 + 0.1 * usage.cache_read_tokens as f64
}

fn throttled(runtime: Runtime) -> f64 {
    let stage = Stage::new(runtime, &fan_out(60, "{}"), |_| Response::text("ok").after(Duration::from_millis(300)));
    stage.server.accept_at_once(3);
    stage.launch(false).time
}

fn silent_stream(runtime: Runtime) -> f64 {
    let (mut read, mut has_stalled) = (reader(10), false);
    let model = move |request: &Request| {
        let stalls = request.turn() == 10 && !std::mem::replace(&mut has_stalled, true);
        if stalls { read(request).then_silence() } else { read(request) }
    };
    let stage = Stage::new(runtime, &fan_out(1, "{ stallMs: 2000 }"), model);
    stage.launch(false);
    (stage.take_requests() - 11) as f64
}

fn fourth_failed(runtime: Runtime) -> f64 {
    let mended = Arc::new(OnceLock::new());
    let seen = mended.clone();
    let model = move |request: &Request| {
        let fails = request.prompt().contains("Task 3.") && seen.get().is_none();
        if fails { Response::error(ApiError::BadRequest("Refused.".into())) } else { Response::text("ok") }
    };
    let stage = Stage::new(runtime, "for (let n = 0; n < 100; n++) await agent(`Task ${n}.`)", model);
    agents_run_again(&stage, || mended.set(()).unwrap())
}

fn fourth_edited(runtime: Runtime) -> f64 {
    let script =
        |fourth| format!("return pipeline([...Array(100).keys()], n => agent(n === 3 ? '{fourth}' : `Task ${{n}}.`))");
    let stage = Stage::new(runtime, &script("As it was."), Response::dry);
    agents_run_again(&stage, || stage.edit(&script("As it is now.")))
}

fn agents_run_again(stage: &Stage, meanwhile: impl FnOnce()) -> f64 {
    stage.launch(false);
    stage.take_requests();
    meanwhile();
    stage.resume(false);
    stage.take_requests() as f64
}
