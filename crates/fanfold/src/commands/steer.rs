//! `fanfold pause`, `stop` and `retry`.

use std::process::ExitCode;

use fanfold_core::CallId;

use super::{resume, series};
use crate::{
    error::Result,
    flags::OutputFlags,
    machine::Machine,
    runs::{RunFolder, Runs, find_call, steer},
    ui::Ui,
};

#[derive(clap::Args)]
pub struct Target {
    /// A run's id or the start of it [default: this folder's latest, a live one first]
    run: Option<String>,
    /// A call's id or label [default: the whole run]
    call: Option<String>,
}

#[derive(clap::Args)]
pub struct Retry {
    #[command(flatten)]
    target: Target,
    /// If the run has ended, resume it in the background
    #[arg(long)]
    detach: bool,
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
    Ok(told(&run, &steer::pause(&run, call).await?, ui))
}

pub async fn stop(target: Target, machine: &Machine, ui: &Ui) -> Result<ExitCode> {
    if target.call.is_none() && series::stop(target.run.as_deref(), machine, ui).await? {
        return Ok(ExitCode::SUCCESS);
    }
    let (run, call) = target.find(machine)?;
    let code = told(&run, &steer::stop(&run, call).await?, ui);
    // So that the next command can count on the run being over.
    if call.is_none() {
        run.wait_until_ended();
    }
    Ok(code)
}

/// For a run that has ended, retrying is resuming.
pub async fn retry(Retry { target, detach }: Retry, machine: &Machine, ui: &Ui) -> Result<ExitCode> {
    let (run, only) = target.find(machine)?;
    if let Some(done) = steer::retry_live(&run, only).await? {
        return Ok(told(&run, &done, ui));
    }
    let (run, output) = (Some(run.path.display().to_string()), OutputFlags { detach, ..OutputFlags::default() });
    resume::resume(resume::Args { run, only, output, ..Default::default() }, machine, ui).await
}

fn told(run: &RunFolder, done: &str, ui: &Ui) -> ExitCode {
    ui.say(&format!("Run {}: {done}.", run.id));
    ExitCode::SUCCESS
}
