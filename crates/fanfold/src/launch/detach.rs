//! `--detach`: handing a leg to a watchdog in a session of its own.
//!
//! The run's lock passes from process to process as standard input, so the run is live without a gap.

use std::{
    fs::File,
    io,
    process::{ExitCode, Stdio},
};

use fanfold_engine::{Journal, Leg};
use serde_json::json;

use super::{Opened, Order};
use crate::{
    error::{CommandError, Result},
    flags::OutputFlags,
    machine::Machine,
    runs::{RunFolder, RunLock},
    ui::Ui,
};

pub const WATCHDOG: &str = "__watchdog";

/// Where a detached process prints.
pub enum Log {
    /// A file in its folder.
    Own,
    /// This process's standard error.
    Shared,
}

impl Order {
    pub(super) fn detach(
        &self,
        run: &RunFolder,
        lock: RunLock,
        Opened { journal, past, router }: Opened,
        output: OutputFlags,
        ui: &Ui,
    ) -> Result<ExitCode> {
        let leg = self.leg(past, &router);
        ui.launch(run, &leg, &router);
        leg.notices.iter().for_each(|notice| ui.note(notice));
        launch(leg, run, lock, journal, Log::Own, &self.site.machine)?;
        let id = &run.id;
        ui.say(&format!("Running in the background. Wait for it with `fanfold show {id} --wait`."));
        if output.json { ui.print_json(&json!({ "runId": id, "status": "running" })) } else { ui.print(id) }?;
        Ok(ExitCode::SUCCESS)
    }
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
