//! `--detach`: a watchdog in a session of its own, which starts a runner and starts another if that one dies.
//!
//! The run's lock passes from process to process as standard input, so the run is live without a gap.

use std::{
    fs::File,
    io,
    os::fd::AsFd,
    path::PathBuf,
    process::{Command, ExitCode, Stdio},
    time::Duration,
};

use fanfold_engine::{Journal, Leg, Past};
use fanfold_models::Router;
use serde_json::json;

use crate::{
    error::{CommandError, Result},
    launch::Order,
    machine::Machine,
    notify::Notifier,
    options::OutputFlags,
    revisit::Revisit,
    runs::{Follower, RunFolder, RunLock},
    site::Site,
    ui::Ui,
};

pub const WATCHDOG: &str = "__watchdog";
pub const RUNNER: &str = "__runner";

/// Something that kills the run this often will go on doing so, and each death loses the requests in flight.
const MOST_RESTARTS: u32 = 5;
const RESTART_DELAY: Duration = Duration::from_millis(250);
const PANICKED: i32 = 101;

#[derive(clap::Args)]
pub struct Args {
    folder: PathBuf,
}

impl Args {
    pub fn folder(&self) -> RunFolder {
        RunFolder::at(self.folder.clone())
    }
}

/// Where a detached process prints.
pub enum Log {
    /// A file in its folder.
    Own,
    /// This process's standard error.
    Shared,
}

pub fn detach(
    order: &Order,
    run: &RunFolder,
    lock: RunLock,
    (journal, past, router): (Journal, Past, Router),
    output: OutputFlags,
    ui: &Ui,
) -> Result<ExitCode> {
    let leg = order.leg(past, &router);
    ui.launch(run, &leg, &router);
    leg.notices.iter().for_each(|notice| ui.note(notice));
    launch(leg, run, lock, journal, Log::Own, &order.site.machine)?;
    let id = &run.id;
    ui.say(&format!("Running in the background. Wait for it with `fanfold show {id} --wait`."));
    if output.json { ui.print_json(&json!({ "runId": id, "status": "running" })) } else { ui.print(id) }?;
    Ok(ExitCode::SUCCESS)
}

/// Records the leg, and starts the watchdog that sees it through.
pub fn launch(
    leg: Leg,
    run: &RunFolder,
    lock: RunLock,
    journal: Journal,
    log: Log,
    machine: &Machine,
) -> Result<tokio::process::Child> {
    journal.hand_over(leg)?;
    drop(journal);
    lock.mark_launched();
    spawn(WATCHDOG, run, lock, log, machine).map_err(|error| {
        let remedy = format!("try `fanfold resume {}`", run.id);
        CommandError::failed(format!("cannot start the run in the background: {error}"), remedy)
    })
}

/// Starts a hidden command on `folder`, in a session of its own.
pub fn spawn(
    name: &str,
    folder: &RunFolder,
    lock: RunLock,
    log: Log,
    machine: &Machine,
) -> io::Result<tokio::process::Child> {
    let mut command = tokio::process::Command::new(&machine.program);
    command.arg(name).arg(&folder.path).stdin(lock.0).stdout(Stdio::null()).envs(crate::workers::login());
    if let Log::Own = log {
        command.stderr(File::options().create(true).append(true).open(folder.log_path())?);
    }
    // SAFETY: `setsid` is async-signal-safe.
    unsafe { command.pre_exec(|| Ok(rustix::process::setsid().map(drop)?)) };
    command.spawn()
}

pub async fn watchdog(args: Args, machine: &Machine, ui: &Ui) -> Result<ExitCode> {
    let ended = restart_until_ended(&args, machine, ui);
    let run = args.folder();
    let mut notifier = Notifier::of(&run);
    if notifier.is_wanted() {
        // Read while nobody can resume the run, which the command itself may well do.
        let state = Follower::new(run)?.into_last_state()?;
        let _ = rustix::fs::flock(io::stdin(), rustix::fs::FlockOperation::Unlock);
        notifier.ended(&state);
        notifier.finish(ui).await;
    }
    ended
}

fn restart_until_ended(args: &Args, machine: &Machine, ui: &Ui) -> Result<ExitCode> {
    let id = args.folder().id;
    let give_up = |cause| CommandError::failed(cause, format!("go on with `fanfold resume {id}`"));
    for restarts in 0..=MOST_RESTARTS {
        std::thread::sleep(RESTART_DELAY * restarts);
        let status = Command::new(&machine.program).arg(RUNNER).arg(&args.folder).status();
        match status.map_err(|error| give_up(format!("cannot start the run's process: {error}")))? {
            status if status.code().is_some_and(|code| code != PANICKED) => return Ok(ExitCode::SUCCESS),
            status => ui.note(&format!("the run's process died with {status}")),
        }
    }
    Err(give_up(format!("the run was restarted {MOST_RESTARTS} times, and is left interrupted")))
}

/// Uses the journal's copy of the script, since the user may be halfway through editing the file.
pub async fn runner(args: Args, machine: &Machine, ui: &Ui) -> Result<ExitCode> {
    let misused =
        || CommandError::refused("this command is only for a detached run's watchdog", "use `fanfold resume`");
    let lock = RunLock(io::stdin().as_fd().try_clone_to_owned().map_err(|_| misused())?.into());
    let run = args.folder();
    let journal = run.journal()?;
    let past = journal.past()?;
    let launch = past.state.launch.as_ref().ok_or_else(misused)?;
    // The process before this one died after the run had ended, or after the user had asked for that.
    if past.state.ending.is_some() || past.state.halted {
        return Ok(ExitCode::SUCCESS);
    }
    let site = Site::open(machine, &launch.workspace, &launch.settings, ui)?;
    let order = Order { revisit: Revisit::unchanged(&past.state), ..Order::recall(site, launch, &journal)? };
    let router = order.router()?;
    order
        .carry_out(&run, lock, (journal, past, router), OutputFlags { detach: true, ..OutputFlags::default() }, ui)
        .await
}
