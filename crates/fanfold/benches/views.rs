//! The views of a finished run of 10,000 agents: `cargo bench --bench views`. It needs Linux, tmux and Chromium.

use std::{
    fs, thread,
    time::{Duration, Instant},
};

use fanfold_testkit::{Browser, Response, Sealed, Server, wait_until};
use serde_json::json;

const BINARY: &str = env!("CARGO_BIN_EXE_fanfold");
const SCRIPT: &str = "const items = Array.from({ length: 5000 }, (_, i) => i)
    await pipeline(items, i => agent(`find ${i}`, { phase: 'Find', tools: [] }), (_, i) => agent(`check ${i}`, { phase: 'Check', tools: [] }))";

const FRAMES: u32 = 300;
const IDLE: Duration = Duration::from_secs(5);

fn main() {
    let model = Server::for_benchmark(|_| Response::text("ok"));
    let sealed = Sealed::new(BINARY).with_server(&model).with_time_limit(Duration::from_secs(600));
    sealed.script("large.js", SCRIPT);
    sealed.run(&["run", "large.js", "--max-cost", "1000"]).expect_code(0);
    terminal(&sealed);
    pages(&sealed);
}

fn terminal(sealed: &Sealed) {
    let start = |args: &[&str]| {
        let mut command = sealed.program("tmux");
        command.args(["-u", "-f", "/dev/null", "-S"]).arg(sealed.root().join("tmux")).args(args);
        sealed.start(command)
    };
    let tmux = |args: &[&str]| start(args).wait().expect_code(0).stdout;
    let see = |text: &str| wait_until(|| tmux(&["capture-pane", "-p"]).contains(text));
    let _server = start(&["-D"]);
    wait_until(|| start(&["-N", "show-options", "-s"]).wait().code == 0);

    let began = Instant::now();
    tmux(&["new-session", "-d", "-x", "160", "-y", "50", BINARY, "watch", &sealed.run_ids()[0]]);
    see("of 10");
    let opening = began.elapsed();
    let pid = tmux(&["display", "-p", "#{pane_pid}"]).trim().parse().unwrap();
    let opened = cpu(pid);

    // A frame for each key: keys that are sent together would be drawn once.
    tmux(&["send-keys", "Enter", "G"]);
    for _ in 0..FRAMES / 2 {
        for key in ["PgUp", "k"] {
            let before = tmux(&["capture-pane", "-p"]);
            tmux(&["send-keys", key]);
            wait_until(|| tmux(&["capture-pane", "-p"]) != before);
        }
    }
    let scrolled = cpu(pid);
    thread::sleep(IDLE);
    println!("watch: opens in {opening:.2?} (CPU: {opened:.0?})");
    println!("  scrolling by pages and lines takes {:.1?} of CPU a frame", (scrolled - opened) / FRAMES);
    println!("  idle for {IDLE:?}: {:.1?}", cpu(pid) - scrolled);
}

fn pages(sealed: &Sealed) {
    sealed.run(&["report", "--output", "run.html"]).expect_code(0);
    let server = sealed.spawn(&["web"]);
    wait_until(|| server.stdout().ends_with('\n'));
    let server_cpu = || cpu(server.pid());

    let file = format!("file://{}", sealed.workspace().join("run.html").display());
    for (name, url) in [("served", server.stdout().trim_end()), ("report", &file)] {
        let mut browser = Browser::open(sealed, "about:blank");
        browser.send("Performance.enable", json!({ "timeDomain": "threadTicks" }));
        let (began, serving) = (Instant::now(), server_cpu());
        browser.visit(url);
        browser.see(".line", "Find");
        let (opening, serving) = (began.elapsed(), server_cpu() - serving);

        let opened = page_cpu(&mut browser);
        browser.eval(&format!(
            "(async () => {{ for (let frame = 0; frame < {FRAMES}; frame++) {{
               document.querySelector('.list').scrollTop += 120; await new Promise(requestAnimationFrame) }} }})()"
        ));
        let (scrolled, resting) = (page_cpu(&mut browser), server_cpu());
        thread::sleep(IDLE);
        println!("{name}: opens in {opening:.2?} (CPU: server {serving:.2?}, page {opened:.0?})");
        println!("  scrolling five lines a frame takes {:.1?} of CPU a frame", (scrolled - opened) / FRAMES);
        println!(
            "  idle for {IDLE:?}: server {:.1?}, page {:.1?}",
            server_cpu() - resting,
            page_cpu(&mut browser) - scrolled
        );
    }
}

/// Of its main thread, which does all of a view's work.
fn cpu(pid: u32) -> Duration {
    let figures = fs::read_to_string(format!("/proc/{pid}/schedstat")).unwrap();
    Duration::from_nanos(figures.split(' ').next().unwrap().parse().unwrap())
}

/// Of its main thread.
fn page_cpu(browser: &mut Browser) -> Duration {
    let metrics = browser.send("Performance.getMetrics", json!({}));
    let tasks = metrics["metrics"].as_array().unwrap().iter().find(|metric| metric["name"] == "TaskDuration");
    Duration::from_secs_f64(tasks.unwrap()["value"].as_f64().unwrap())
}
