//! The `fanfold` command.

mod author;
mod checking;
mod commands;
mod error;
mod flags;
mod guide;
mod launch;
mod machine;
mod mcp;
mod purse;
mod runs;
mod series;
mod site;
mod store;
mod ui;
mod watch;
mod web;
mod workers;

use std::process::ExitCode;

use clap::Parser;

/// The first argument of the child process that runs a script.
const SCRIPT_COMMAND: &str = "__script";
/// The same, of the one that rehearses a script for `check`.
const REHEARSAL_COMMAND: &str = "__rehearse";

fn main() -> ExitCode {
    // The binary is also its own helper. Those runs skip argument parsing and the runtime, to start quickly.
    let mut args = std::env::args_os().skip(1);
    match args.next().as_ref().and_then(|first| first.to_str()) {
        Some(SCRIPT_COMMAND) => return fanfold_script::serve(),
        Some(REHEARSAL_COMMAND) => return fanfold_check::serve(),
        Some(fanfold_tools::HELPER_COMMAND) => return fanfold_tools::helper_main(args),
        _ => {}
    }
    let cli = commands::Cli::parse();
    let ui = ui::Ui::new();
    // One thread: agents mostly wait, and a sandbox dies with the thread that started it.
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().expect("a runtime can be built");
    let outcome = runtime.block_on(cli.dispatch(&ui));
    runtime.shutdown_background();
    outcome.unwrap_or_else(|error| {
        ui.error(&error.detail);
        error.code
    })
}
