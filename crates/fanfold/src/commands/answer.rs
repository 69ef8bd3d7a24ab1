//! `fanfold answer`.

use std::{process::ExitCode, time::Duration};

use fanfold_core::{CallId, RunState};
use fanfold_engine::Command;
use serde_json::Value;

use crate::{
    error::{CommandError, Result},
    machine::Machine,
    runs::{RunFolder, Runs, control, find_call},
    ui::Ui,
};

const POLL: Duration = Duration::from_millis(20);

#[derive(clap::Args)]
#[command(override_usage = "fanfold answer <RUN> [CALL] <VALUE>")]
pub struct Args {
    /// A run's id, the start of it, or its folder
    run: String,
    /// The question's id or label, if several are open, and then the answer: a choice, text, or JSON for a schema
    #[arg(value_name = "VALUE", required = true, num_args = 1..=2, allow_negative_numbers = true)]
    words: Vec<String>,
}

pub async fn answer(args: &Args, machine: &Machine, ui: &Ui) -> Result<ExitCode> {
    let run = Runs::new(machine).find(&args.run)?;
    let (typed, name) = args.words.split_last().expect("clap requires a value");
    let (call, answer) = read(&run, &run.state()?, name.first().map(String::as_str), typed)?;
    if tell(&run, call, &answer).await? {
        let goes_on = if run.is_live() { "" } else { &format!(" See how it stands with `fanfold show {}`.", run.id) };
        ui.say(&format!("Run {}: {call} is answered.{goes_on}", run.id));
        return Ok(ExitCode::SUCCESS);
    }

    let _lock = run.lock()?;
    let journal = run.journal()?;
    let past = journal.past()?;
    // Someone else may have answered before the lock was taken.
    read(&run, &past.state, Some(&call.to_string()), typed)?;
    journal.answer(&past, call, answer)?;
    ui.say(&format!("Run {}: {call} is answered.", run.id));
    ui.questions(&run.id, &journal.past()?.state);
    ui.say(&format!("To go on: {}", ui.err.bold(&format!("fanfold resume {}", run.id))));
    Ok(ExitCode::SUCCESS)
}

/// The question that is meant, and its answer.
fn read(run: &RunFolder, state: &RunState, name: Option<&str>, typed: &str) -> Result<(CallId, Value)> {
    let see = format!("see `fanfold show {}`", run.id);
    let named = name.map(|name| find_call(state, name)).transpose()?;
    let open: Vec<_> = state.open_questions().filter(|(call, _)| named.is_none_or(|id| id == call.id())).collect();
    match (&open[..], named) {
        // With the value left out, the call's id would be taken for it.
        ([(call, _)], None) if typed == call.id().to_string() => {
            Err(CommandError::refused(format!("`{typed}` names the question"), "give the answer after it"))
        }
        ([(call, question)], _) => match question.read(typed) {
            Ok(answer) => Ok((call.id(), answer)),
            Err(fault) => Err(CommandError::refused(format!("that is no answer to {}: {fault}", call.id()), see)),
        },
        ([], None) => Err(CommandError::refused(format!("run {} has no open question", run.id), see)),
        ([], Some(call)) => Err(CommandError::refused(format!("{call} is not waiting for an answer"), see)),
        (several, _) => {
            let ids: Vec<_> = several.iter().map(|(call, _)| call.id().to_string()).collect();
            let remedy = format!("name one of {}, as in `fanfold answer {} {} VALUE`", ids.join(", "), run.id, ids[0]);
            Err(CommandError::refused(format!("run {} has {} open questions", run.id, ids.len()), remedy))
        }
    }
}

/// Returns whether a live run has put the answer in its journal.
async fn tell(run: &RunFolder, call: CallId, answer: &Value) -> Result<bool> {
    let Some(reply) = control::send(run, Command::Answer(call, answer.clone())).await? else { return Ok(false) };
    reply.map_err(|cause| CommandError::refused(cause, format!("see `fanfold show {}`", run.id)))?;
    let legs = run.state()?.legs;
    loop {
        let (live, state) = (run.is_live(), run.state()?);
        if state.call(call).is_some_and(|call| call.finished()) {
            return Ok(true);
        } else if !live {
            return Ok(false);
        } else if state.legs != legs {
            return Box::pin(tell(run, call, answer)).await;
        }
        tokio::time::sleep(POLL).await;
    }
}
