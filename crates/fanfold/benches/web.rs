//! The web view with 10,000 agents: `cargo bench --bench web`. It needs Linux and Chromium.

use std::{
    fs, thread,
    time::{Duration, Instant},
};

use fanfold_testkit::{Browser, Response, Sealed, Server, wait_until};
use serde_json::json;

const SCRIPT: &str = "const items = Array.from({ length: 5000 }, (_, i) => i)
    await pipeline(items, i => agent(`find ${i}`, { phase: 'Find', tools: [] }), (_, i) => agent(`check ${i}`, { phase: 'Check', tools: [] }))";

const FRAMES: u32 = 300;
const IDLE: Duration = Duration::from_secs(5);

fn main() {
    let model = Server::for_benchmark(|_| Response::text("ok"));
    let sealed =
        Sealed::new(env!("CARGO_BIN_EXE_fanfold")).with_server(&model).with_time_limit(Duration::from_secs(600));
    sealed.script("large.js", SCRIPT);
    sealed.run(&["run", "large.js", "--max-cost", "1000"]).expect_code(0);
    sealed.run(&["report", "--output", "run.html"]).expect_code(0);
    let server = sealed.spawn(&["web"]);
    wait_until(|| server.stdout().ends_with('\n'));
    let server_cpu = || {
        let figures = fs::read_to_string(format!("/proc/{}/schedstat", server.pid())).unwrap();
        Duration::from_nanos(figures.split(' ').next().unwrap().parse().unwrap())
    };

    let file = format!("file://{}", sealed.workspace().join("run.html").display());
    for (name, url) in [("served", server.stdout().trim_end()), ("report", &file)] {
        let mut browser = Browser::open(&sealed, "about:blank");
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

/// Of its main thread.
fn page_cpu(browser: &mut Browser) -> Duration {
    let metrics = browser.send("Performance.getMetrics", json!({}));
    let tasks = metrics["metrics"].as_array().unwrap().iter().find(|metric| metric["name"] == "TaskDuration");
    Duration::from_secs_f64(tasks.unwrap()["value"].as_f64().unwrap())
}
