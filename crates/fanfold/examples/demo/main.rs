//! A run to look at, with no key and no cost: `cargo build && cargo run --example demo -- web`, or `-- watch`.
//!
//! The binary, its tools and its journal are real. The model is a script, and the project is made up in a scratch folder.

mod model;

use std::{env, path::PathBuf, thread, time::Duration};

use fanfold_testkit::{Sealed, Server};

/// The run is paused at this request, and resumed, so that there is a resume to see.
const INTERRUPTED_AT: usize = 60;
const INTERRUPTED_FOR: Duration = Duration::from_secs(2);

fn main() {
    let server = Server::start(model::scripted());
    let sealed = Sealed::new(binary()).with_server(&server);
    sealed.write("audit-routes.js", include_str!("audit-routes.js"));
    for route in model::ROUTES {
        sealed.write(format!("routes/{route}.js"), model::source(route));
    }
    sealed.init_git();
    let started =
        sealed.run(&["run", "audit-routes.js", "--detach", "--concurrency", "12", "--max-cost", "10"]).expect_code(0);
    eprintln!("The model is scripted. For other commands: export FANFOLD_HOME={}", sealed.fanfold_home().display());

    let mut view = sealed.command(&[]);
    view.arg(env::args_os().nth(1).unwrap_or("watch".into())).arg(started.stdout.trim()).args(env::args_os().skip(2));
    view.envs(env::vars_os().filter(|(name, _)| ["TERM", "COLORTERM", "LANG"].iter().any(|kept| name == kept)));
    let mut view = view.spawn().expect("the binary starts");
    // Ctrl-C is for the view. This process stays to stop the run and remove its folder.
    // SAFETY: ignoring a signal runs no code.
    unsafe { libc::signal(libc::SIGINT, libc::SIG_IGN) };

    let mut interrupted = false;
    while view.try_wait().expect("the view is a child").is_none() {
        if !interrupted && server.tally().requests >= INTERRUPTED_AT {
            interrupted = true;
            sealed.run(&["pause"]);
            sealed.run(&["show", "--wait"]);
            thread::sleep(INTERRUPTED_FOR);
            sealed.run(&["resume", "--detach"]);
        }
        thread::sleep(Duration::from_millis(50));
    }
    sealed.run(&["stop"]);
}

fn binary() -> PathBuf {
    let example = env::current_exe().expect("the example's own path");
    let beside = example.ancestors().skip(1).map(|folder| folder.join("fanfold")).find(|path| path.is_file());
    beside.expect("there is no fanfold binary beside this example; run `cargo build` first")
}
