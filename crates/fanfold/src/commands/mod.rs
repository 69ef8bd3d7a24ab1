//! One module a command.

mod answer;
mod author;
mod check;
mod completions;
mod doctor;
mod gc;
mod guide;
mod list;
mod mcp;
mod report;
mod resume;
mod run;
mod runs;
mod save;
mod series;
mod show;
mod steer;
mod trust;
mod types;
mod watch;
mod watchdog;
mod web;
mod worker;

use std::process::ExitCode;

use crate::{error::Result, launch::detach, machine::Machine, ui::Ui};

/// Runs dynamic workflows: short JavaScript scripts that direct many LLM agents.
#[derive(clap::Parser)]
#[command(version, max_term_width = 120, after_help = EXIT_CODES)]
pub struct Cli {
    #[command(subcommand)]
    command: Command,
}

const EXIT_CODES: &str = "A run exits with 0 completed, 1 failed, 2 refused, 3 degraded, 4 paused or 130 interrupted.";

#[derive(clap::Subcommand)]
enum Command {
    /// Have a model write a workflow for a task, then check it, ask, and run it
    Do(author::Args),
    /// Run a script, or a saved or bundled workflow by its name
    Run(run::Args),
    /// Continue a run, reusing every result that still holds
    Resume(resume::Args),
    /// Lint a script and rehearse it with failing agents, spending nothing
    Check(check::Args),
    /// List the saved and bundled workflows
    List(list::Args),
    /// Keep a run's script, or a copy of a workflow, under a name
    Save(save::Args),
    /// Print the guide to writing workflows, or install it as a skill
    Guide(guide::Args),
    /// List runs, latest first
    Runs(runs::Args),
    /// List the series of recurring runs
    Series(series::Args),
    /// Show a run, or one call's transcript
    Show(show::Args),
    /// Watch and steer runs in this terminal
    Watch(watch::Args),
    /// Watch and steer runs in a browser
    Web(web::Args),
    /// Write a run as one HTML file that works offline
    Report(report::Args),
    /// Pause a run or one call, letting what is under way finish
    Pause(steer::Target),
    /// Stop a run, one call or a series now
    Stop(steer::Target),
    /// Run a run's failed calls again, or one call
    Retry(steer::Retry),
    /// Answer a question that a run's script has asked
    Answer(answer::Args),
    /// Do calls for runs that are started with --nats
    Worker(worker::Args),
    /// Serve workflows to a coding agent, over MCP on standard input and output
    Mcp(mcp::Args),
    /// Delete old runs
    Gc(gc::Args),
    /// Check the providers, config and sandbox, and say how to mend what is missing
    Doctor(doctor::Args),
    /// Let this project set up providers, run hooks and start MCP servers
    Trust(trust::Args),
    /// Print TypeScript declarations of the script API, for an editor
    Types,
    /// Print a script that completes fanfold's commands in a shell
    Completions(completions::Args),
    #[command(name = series::KEEPER, hide = true)]
    Keeper(watchdog::Args),
    #[command(name = detach::WATCHDOG, hide = true)]
    Watchdog(watchdog::Args),
    #[command(name = watchdog::RUNNER, hide = true)]
    Runner(watchdog::Args),
}

impl Cli {
    pub async fn dispatch(self, ui: &Ui) -> Result<ExitCode> {
        let machine = &Machine::detect()?;
        match self.command {
            Command::Run(args) => run::run(args, machine, ui).await,
            Command::Do(args) => author::author(args, machine, ui).await,
            Command::Guide(args) => guide::guide(args, machine, ui),
            Command::Resume(args) => resume::resume(args, machine, ui).await,
            Command::Check(args) => check::check(args, machine, ui).await,
            Command::List(args) => list::list(&args, machine, ui),
            Command::Runs(args) => runs::runs(&args, machine, ui),
            Command::Series(args) => series::series(&args, machine, ui),
            Command::Show(args) => show::show(&args, machine, ui),
            Command::Web(args) => web::web(&args, machine, ui).await,
            Command::Report(args) => report::report(&args, machine, ui),
            Command::Watch(args) => watch::watch(&args, machine, ui).await,
            Command::Save(args) => save::save(&args, machine, ui),
            Command::Pause(target) => steer::pause(target, machine, ui).await,
            Command::Stop(target) => steer::stop(target, machine, ui).await,
            Command::Retry(args) => steer::retry(args, machine, ui).await,
            Command::Answer(args) => answer::answer(&args, machine, ui).await,
            Command::Mcp(args) => mcp::mcp(&args, machine, ui).await,
            Command::Gc(args) => gc::gc(&args, machine, ui).await,
            Command::Doctor(args) => doctor::doctor(&args, machine, ui).await,
            Command::Trust(args) => trust::trust(&args, machine, ui),
            Command::Types => types::types(ui),
            Command::Completions(args) => completions::completions(&args, ui),
            Command::Keeper(args) => series::keeper(args, machine, ui).await,
            Command::Watchdog(args) => watchdog::watchdog(args, machine, ui).await,
            Command::Runner(args) => watchdog::runner(args, machine, ui).await,
            Command::Worker(args) => worker::worker(args, machine, ui).await,
        }
    }
}
