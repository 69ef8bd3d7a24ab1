//! What fanfold itself costs: the release binary against the scripted model server, which answers at once.
//!
//! `cargo bench --bench overhead` runs every case, or with `-- WORD` those that have the word. It needs Linux.

mod meter;

use std::time::Duration;

use fanfold_testkit::{Request, Response, Sealed, Server};
use meter::Sample;
use serde_json::json;

const BINARY: &str = env!("CARGO_BIN_EXE_fanfold");

/// On a real disk, since the temporary folder may be in memory, where waiting for the disk is free.
const SCRATCH: &str = env!("CARGO_TARGET_TMPDIR");

struct Case {
    name: &'static str,
    agents: usize,
    concurrency: usize,
    runs: usize,
    model: fn(&Request) -> Response,
    /// How many requests the server takes at once, answering the rest with 429.
    capacity: Option<usize>,
    /// Measures a resume of the finished run.
    replay: bool,
}

const ONE_TURN: Case =
    Case { name: "", agents: 1, concurrency: 16, runs: 5, model: Response::dry, capacity: None, replay: false };

const CASES: &[Case] = &[
    Case { name: "Start to exit, 1 agent", runs: 31, ..ONE_TURN },
    Case { name: "400 one-turn agents", agents: 400, ..ONE_TURN },
    Case { name: "1,000 one-turn agents", agents: 1_000, ..ONE_TURN },
    Case { name: "10,000 one-turn agents", agents: 10_000, runs: 3, ..ONE_TURN },
    Case { name: "Replay of 10,000 agents", agents: 10_000, runs: 3, replay: true, ..ONE_TURN },
    Case { name: "40 agents, 10 reads of 2 KB each", agents: 40, model: reader, ..ONE_TURN },
    Case { name: "40 agents, 5 sandboxed commands each", agents: 40, runs: 3, model: commander, ..ONE_TURN },
    Case {
        name: "60 agents of 0.3 s, provider takes 3 at once",
        agents: 60,
        concurrency: 32,
        runs: 1,
        model: slow,
        capacity: Some(3),
        ..ONE_TURN
    },
];

fn reader(request: &Request) -> Response {
    match request.turn() {
        turn @ ..=10 => Response::tool("Read", json!({ "file_path": format!("file-{turn}.txt") })),
        _ => Response::text("ok"),
    }
}

fn commander(request: &Request) -> Response {
    assert!(request.tool_results().iter().all(|result| result.text.contains("2000")), "the command must really run");
    match request.turn() {
        turn @ ..=5 => Response::tool("Bash", json!({ "command": format!("wc -c file-{turn}.txt") })),
        _ => Response::text("ok"),
    }
}

fn slow(_: &Request) -> Response {
    Response::text("ok").after(Duration::from_millis(300))
}

fn main() {
    let words: Vec<_> = std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    meter::adopt_orphans();
    println!("| Case | Time | CPU | Memory | Disk |\n|---|--:|--:|--:|--:|");
    for case in CASES.iter().filter(|case| words.iter().all(|word| case.name.contains(word))) {
        let samples: Vec<_> = (0..case.runs).map(|_| run(case, false)).collect();
        let median = |of: fn(&Sample) -> Duration| {
            let mut times: Vec<_> = samples.iter().map(of).collect();
            times.sort();
            times[times.len() / 2].as_secs_f64() * 1e3
        };
        let (time, cpu) = (median(|sample| sample.time), median(|sample| sample.cpu));
        // In a run of its own, because watching memory takes CPU from the run.
        let Sample { memory, disk, .. } = run(case, true);
        println!(
            "| {} | {time:.0} ms | {cpu:.0} ms | {:.1} MB | {:.2} MB |",
            case.name,
            memory as f64 / 1e6,
            disk as f64 / 1e6
        );
    }
    println!("\nA request with every default tool and an empty task is {} bytes.", fixed_prompt_bytes());
    println!("50 agents with one brief of 8,000 tokens are billed as {:.0} input tokens.", tokens_for_a_shared_brief());
}

fn run(case: &Case, watch_memory: bool) -> Sample {
    let server = Server::for_benchmark(case.model);
    case.capacity.into_iter().for_each(|capacity| server.accept_at_once(capacity));
    let sealed = Sealed::new_in(BINARY, SCRATCH).with_server(&server);
    for file in 1..=10 {
        sealed.write(format!("file-{file}.txt"), format!("{:49}\n", format!("A line of file {file}.")).repeat(40));
    }
    sealed.script(
        "bench.js",
        "return (await parallel(Array.from({ length: args }, (_, n) => () => agent(`Task ${n}.`)))).length",
    );
    sealed.init_git();
    let (agents, concurrency) = (case.agents.to_string(), case.concurrency.to_string());
    let launch = ["run", "bench.js", "--args", &agents, "--concurrency", &concurrency, "--max-cost", "1000"];
    let measure = |args: &[&str]| meter::measure(sealed.command(args), &sealed.fanfold_home(), watch_memory);
    let first = measure(&launch);
    assert!(server.tally().requests >= case.agents, "every agent must reach the server");
    if case.replay { measure(&["resume"]) } else { first }
}

fn fixed_prompt_bytes() -> usize {
    let server = Server::dry();
    let sealed = Sealed::new_in(BINARY, SCRATCH).with_server(&server);
    sealed.script("one.js", "return agent('.')");
    sealed.run(&["run", "one.js"]).expect_code(0);
    server.requests()[0].body().len()
}

/// At a quarter more for a cache write and a tenth for a read, which is the dearest that any model has.
fn tokens_for_a_shared_brief() -> f64 {
    let server = Server::dry();
    let sealed = Sealed::new_in(BINARY, SCRATCH).with_server(&server);
    let brief = "const brief = 'A rule that every agent follows.'.repeat(1000)";
    let calls = r"parallel(Array.from({ length: 50 }, (_, n) => () => agent(`${brief}\nTask ${n}.`)))";
    sealed.script("brief.js", &format!("{brief}; return {calls}"));
    sealed.run(&["run", "brief.js"]).expect_code(0);
    let usage = server.tally().usage;
    usage.input_tokens as f64 + 1.25 * usage.cache_write_tokens as f64 + 0.1 * usage.cache_read_tokens as f64
}
