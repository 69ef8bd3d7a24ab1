//! What workers gain and cost: the release binary, a real nats-server and the scripted model server, on one machine.
//!
//! `cargo bench --bench workers` runs both cases, or with `-- scaling` or `-- cost` one of them.

use std::time::{Duration, Instant};

use fanfold_testkit::{Nats, Response, Sealed, Server};

const BINARY: &str = env!("CARGO_BIN_EXE_fanfold");
/// On a real disk, since the temporary folder may be in memory, where waiting for the disk is free.
const SCRATCH: &str = env!("CARGO_TARGET_TMPDIR");

const FAN_OUT: &str = "await parallel(Array.from({ length: args }, (_, n) => () => agent(`Task ${n}.`)))";
const IN_TURN: &str = "for (let n = 0; n < args; n++) await agent(`Task ${n}.`)";
const IN_TURN_WITHOUT_TOOLS: &str = "for (let n = 0; n < args; n++) await agent(`Task ${n}.`, { tools: [] })";
const WRITING: &str = "for (let n = 0; n < args; n++) await fanfold.sh(`echo ${n} > out.txt`)";

/// A latency-bound agent: short for a real one, and long beside what fanfold adds.
const LATENCY: Duration = Duration::from_secs(3);
/// Enough that the start counts for little, since here all the workers unpack the workspace on the same cores.
const AGENTS: usize = 192;
const FILES: usize = 200;

fn main() {
    let wanted = |case: &str| std::env::args().skip(1).all(|word| word.starts_with('-') || word == case);
    if wanted("scaling") {
        println!("| Workers of 4 slots | {AGENTS} agents of {LATENCY:?} | Speed-up |\n|--:|--:|--:|");
        let times = [1, 8].map(|workers| (workers, time(FAN_OUT, AGENTS, workers, LATENCY)));
        for (workers, time) in times {
            println!("| {workers} | {:.1} s | {:.2} |", time.as_secs_f64(), times[0].1.div_duration_f64(time));
        }
    }
    if wanted("cost") {
        println!("\n| Each call, in a repository of {FILES} files | Local | On a worker |\n|---|--:|--:|");
        let cases = [
            ("Agents with no tools, one after another", IN_TURN_WITHOUT_TOOLS, 100),
            ("Agents with tools, one after another", IN_TURN, 100),
            ("Agents with tools, side by side", FAN_OUT, 400),
            ("Commands that change a file, one after another", WRITING, 50),
        ];
        for (name, script, calls) in cases {
            // Less a run of one call, which leaves out the start and the first sending of the workspace.
            let [local, remote] = [0, 1].map(|workers| {
                let [one, many] = [1, calls + 1].map(|calls| time(script, calls, workers, Duration::ZERO));
                many.saturating_sub(one).as_secs_f64() * 1e3 / calls as f64
            });
            println!("| {name} | {local:.1} ms | {remote:.1} ms |");
        }
    }
}

/// From the run's start to its exit. With no workers, it is a local run.
fn time(script: &str, calls: usize, workers: usize, latency: Duration) -> Duration {
    let server = Server::for_benchmark(move |_| Response::text("ok").after(latency));
    let machine = || Sealed::new_in(BINARY, SCRATCH).with_server(&server).with_time_limit(Duration::from_mins(10));
    let (nats, machines): (_, Vec<_>) = (Nats::start(), (0..workers).map(|_| machine()).collect());
    let url = nats.url();
    let _workers: Vec<_> = machines.iter().map(|machine| machine.worker(&url, &["--concurrency", "4"])).collect();

    let own = machine();
    (0..FILES).for_each(|n| drop(own.write(format!("src/{}/{n}.txt", n % 10), format!("File {n}.\n").repeat(200))));
    own.script("bench.js", script);
    own.init_git();
    let calls = calls.to_string();
    let mut args = vec!["run", "bench.js", "--args", &calls, "--concurrency", "64", "--max-cost", "1000"];
    args.extend(if workers > 0 { vec!["--nats", &url] } else { Vec::new() });
    let began = Instant::now();
    own.run(&args).expect_code(0);
    began.elapsed()
}
