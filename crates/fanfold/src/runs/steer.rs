//! Steering a run from any front end. Nothing here prints: each function returns what was done, as a phrase.

use std::{process::Stdio, time::Duration};

use fanfold_core::{CallId, RunState};
use fanfold_engine::Command;
use serde_json::Value;

use super::{Follower, RunFolder, control, find_call};
use crate::{
    error::{CommandError, Result},
    machine::Machine,
};

const POLL: Duration = Duration::from_millis(20);

pub async fn pause(run: &RunFolder, call: Option<CallId>) -> Result<String> {
    command(run, Command::Pause(call)).await?.ok_or_else(|| not_running(run))
}

/// Returns once the run has heard, which may be before it has ended.
pub async fn stop(run: &RunFolder, call: Option<CallId>) -> Result<String> {
    command(run, Command::Stop(call)).await?.ok_or_else(|| not_running(run))
}

/// A run that is not live is resumed in the background.
pub async fn retry(run: &RunFolder, call: Option<CallId>, machine: &Machine) -> Result<String> {
    match retry_live(run, call).await? {
        Some(done) => Ok(done),
        None => retry_detached(run, call, machine).await,
    }
}

/// Gives `None` if the run is not live.
pub async fn retry_live(run: &RunFolder, call: Option<CallId>) -> Result<Option<String>> {
    command(run, Command::Retry(call)).await
}

/// A process of its own does the launch, which keeps its printing and its children away from a long-lived caller.
async fn retry_detached(run: &RunFolder, call: Option<CallId>, machine: &Machine) -> Result<String> {
    let by_hand = format!("try `fanfold resume {}`", run.id);
    if run.overview()?.is_some_and(|overview| overview.launch.settings.drafting) {
        let remedy = format!("read and approve it at a terminal, with `fanfold resume {}`", run.id);
        return Err(CommandError::refused("this run has only a draft", remedy));
    }
    let mut launch = tokio::process::Command::new(&machine.program);
    launch.args(["retry", "--detach"]).arg(&run.path).args(call.map(|call| call.to_string()));
    let output = launch.env_remove("CLICOLOR_FORCE").stdin(Stdio::null()).output().await;
    let output = output.map_err(|error| CommandError::failed(format!("cannot start the run: {error}"), &by_hand))?;
    if output.status.success() {
        return Ok("resumed in the background".into());
    }
    let said = String::from_utf8_lossy(&output.stderr);
    let error = said.split_once("error: ").map_or(&*said, |(_, error)| error).trim_end();
    let (cause, remedy) = error.rsplit_once("\nhint: ").unwrap_or((error, &by_hand));
    Err(CommandError::refused(cause, remedy))
}

pub struct Answered {
    pub call: CallId,
    /// A live run took the answer. Otherwise it is in the journal, and the run needs resuming.
    pub heard: bool,
}

impl std::fmt::Display for Answered {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} is answered", self.call)
    }
}

/// Answers the question that `name` names by its id or label, or else the only open one, as a person typed it.
pub async fn answer(run: &RunFolder, name: Option<&str>, typed: &str) -> Result<Answered> {
    let (call, answer) = read(run, &run.state()?, name, typed)?;
    answer_with(run, call, answer).await
}

/// Returns once the answer is in the journal.
pub async fn answer_with(run: &RunFolder, call: CallId, answer: Value) -> Result<Answered> {
    if tell(run, call, &answer).await? {
        return Ok(Answered { call, heard: true });
    }
    let _lock = run.lock()?;
    let journal = run.journal()?;
    let past = journal.past()?;
    // Someone else may have answered before the lock was taken.
    let open = past.state.open_questions().find(|(open, _)| open.id() == call);
    let (_, question) = open.ok_or_else(|| not_waiting(run, call))?;
    question.check(&answer).map_err(|fault| no_answer(run, call, &fault))?;
    journal.answer(&past, call, answer)?;
    Ok(Answered { call, heard: false })
}

/// The question that is meant, and its answer.
fn read(run: &RunFolder, state: &RunState, name: Option<&str>, typed: &str) -> Result<(CallId, Value)> {
    let named = name.map(|name| find_call(state, name)).transpose()?;
    let open: Vec<_> = state.open_questions().filter(|(call, _)| named.is_none_or(|id| id == call.id())).collect();
    match (&open[..], named) {
        // With the value left out, the call's id would be taken for it.
        ([(call, _)], None) if typed == call.id().to_string() => {
            Err(CommandError::refused(format!("`{typed}` names the question"), "give the answer after it"))
        }
        ([(call, question)], _) => {
            Ok((call.id(), question.read(typed).map_err(|fault| no_answer(run, call.id(), &fault))?))
        }
        ([], None) => Err(refused(run, format!("run {} has no open question", run.id))),
        ([], Some(call)) => Err(not_waiting(run, call)),
        (several, _) => {
            let ids: Vec<_> = several.iter().map(|(call, _)| call.id().to_string()).collect();
            let remedy = format!("name one of {}, as in `fanfold answer {} {} VALUE`", ids.join(", "), run.id, ids[0]);
            Err(CommandError::refused(format!("run {} has {} open questions", run.id, ids.len()), remedy))
        }
    }
}

/// Returns whether a live run has put the answer in its journal.
async fn tell(run: &RunFolder, call: CallId, answer: &Value) -> Result<bool> {
    if command(run, Command::Answer(call, answer.clone())).await?.is_none() {
        return Ok(false);
    }
    let mut follower = Follower::new(run.clone())?;
    follower.poll()?;
    let legs = follower.state().legs;
    loop {
        if follower.state().call(call).is_some_and(|call| call.finished()) {
            return Ok(true);
        } else if !follower.is_live() {
            return Ok(false);
        } else if follower.state().legs != legs {
            return Box::pin(tell(run, call, answer)).await;
        }
        tokio::time::sleep(POLL).await;
        follower.poll()?;
    }
}

/// Gives `None` if the run is not live.
async fn command(run: &RunFolder, command: Command) -> Result<Option<String>> {
    control::send(run, command).await?.transpose().map_err(|cause| refused(run, cause))
}

fn refused(run: &RunFolder, cause: String) -> CommandError {
    CommandError::refused(cause, format!("see `fanfold show {}`", run.id))
}

fn not_waiting(run: &RunFolder, call: CallId) -> CommandError {
    refused(run, format!("{call} is not waiting for an answer"))
}

fn no_answer(run: &RunFolder, call: CallId, fault: &str) -> CommandError {
    refused(run, format!("that is no answer to {call}: {fault}"))
}

fn not_running(run: &RunFolder) -> CommandError {
    CommandError::refused(
        format!("run {} is not running", run.id),
        format!("see how it ended with `fanfold show {}`", run.id),
    )
}
