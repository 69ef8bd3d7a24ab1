//! `fanfold pause`, `stop` and `retry`.

use std::process::ExitCode;

use fanfold_core::CallId;
use fanfold_engine::Command;

use super::resume;
use crate::{
    error::{CommandError, Result},
    machine::Machine,
    runs::{RunFolder, Runs, control, find_call},
    ui::Ui,
};

#[derive(clap::Args)]
pub struct Target {
    /// A run's id or the start of it [default: this folder's latest, a live one first]
    run: Option<String>,
    /// A call's id or label [default: the whole run]
    call: Option<String>,
}

impl Target {
    fn find(&self, machine: &Machine) -> Result<(RunFolder, Option<CallId>)> {
        let runs = Runs::new(machine);
        let run = match &self.run {
            Some(name) => runs.find(name)?,
            None => runs.latest(|overview| overview.status == fanfold_core::Status::Running)?,
        };
        let call = self.call.as_ref().map(|name| find_call(&run.state()?, name)).transpose()?;
        Ok((run, call))
    }
}

pub async fn pause(target: Target, machine: &Machine, ui: &Ui) -> Result<ExitCode> {
    let (run, call) = target.find(machine)?;
    steer(&run, Command::Pause(call), ui).await?.ok_or_else(|| not_running(&run))
}

pub async fn stop(target: Target, machine: &Machine, ui: &Ui) -> Result<ExitCode> {
    let (run, call) = target.find(machine)?;
    let code = steer(&run, Command::Stop(call), ui).await?.ok_or_else(|| not_running(&run))?;
    // So that the next command can count on the run being over.
    if call.is_none() {
        run.wait_until_ended();
    }
    Ok(code)
}

/// For a run that has ended, retrying is resuming.
pub async fn retry(target: Target, machine: &Machine, ui: &Ui) -> Result<ExitCode> {
    let (run, call) = target.find(machine)?;
    if let Some(code) = steer(&run, Command::Retry(call), ui).await? {
        return Ok(code);
    }
    resume::resume(
        resume::Args { run: Some(run.path.display().to_string()), only: call, ..Default::default() },
        machine,
        ui,
    )
    .await
}

/// Gives `None` if the run is not live.
async fn steer(run: &RunFolder, command: Command, ui: &Ui) -> Result<Option<ExitCode>> {
    let Some(answer) = control::send(run, command).await? else { return Ok(None) };
    let done = answer.map_err(|cause| CommandError::refused(cause, format!("see `fanfold show {}`", run.id)))?;
    ui.say(&format!("Run {}: {done}.", run.id));
    Ok(Some(ExitCode::SUCCESS))
}

fn not_running(run: &RunFolder) -> CommandError {
    CommandError::refused(
        format!("run {} is not running", run.id),
        format!("see how it ended with `fanfold show {}`", run.id),
    )
}
