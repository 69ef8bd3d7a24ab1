//! What a caller is told of a run, at a size that fits its context.

use fanfold_core::{Ending, Pause, RunState, Seq, Status, excerpt};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Server, tools};
use crate::{
    error::{CommandError, Result},
    runs::{RunFolder, Runs, Standing, find_call},
    site::project_from,
    store::unwritable,
    ui::{self, format},
};

/// Clients cut a reply, or put it aside, at about 10,000 tokens.
const MOST_BYTES: usize = 24_000;
const PREVIEW_CHARACTERS: usize = 600;
const MOST_RUNS_LISTED: usize = 20;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Request {
    run_id: Option<String>,
    call: Option<String>,
}

impl Server {
    pub(super) fn inspect(&self, Request { run_id, call }: Request) -> Result<Value> {
        let run = match (run_id, &call) {
            (Some(id), _) => self.find(&id)?,
            (None, None) => return self.listing(),
            (None, Some(_)) => return Err(CommandError::refused("a call is named, and no run", "give runId too")),
        };
        let state = run.state()?;
        let Some(name) = call else { return of(&run, &state, true) };
        let call = state.call(find_call(&state, &name)?).expect("the call was found in this state");
        let turns = run.journal()?.turns(call.id(), Seq::default())?;
        fit(ui::transcript_json(call, &turns), &run, &format!("{}-", call.id()))
    }

    fn listing(&self) -> Result<Value> {
        let all = Runs::new(&self.machine).all();
        let overviews = all.iter().filter_map(|run| Some((&run.id, run.overview().ok()??)));
        let here = overviews.filter(|(_, overview)| overview.launch.workspace == self.machine.cwd);
        let runs: Vec<_> = here.take(MOST_RUNS_LISTED).map(|(id, overview)| overview.to_json(id)).collect();
        let (project, _) = project_from(self.settings.config_from.as_deref(), &self.machine.cwd, &self.machine)?;
        let saved = project.workflows().into_iter().filter(|workflow| workflow.error.is_none());
        let saved: Vec<_> = saved
            .map(|it| json!({ "name": it.name, "description": it.description, "whenToUse": it.when_to_use }))
            .collect();
        let left = self.settings.max_cost - self.purse()?.settle(|run| !run.is_live())?.spent;
        Ok(json!({ "latestRuns": runs, "workflows": saved, "leftUsd": left }))
    }
}

/// The report that `--json` prints, with what to do next.
pub fn of(run: &RunFolder, state: &RunState, with_calls: bool) -> Result<Value> {
    let mut report = json!(state.report(&run.id));
    report["scriptPath"] = json!(state.launch.as_ref().and_then(|launch| launch.script_path.as_ref()?.to_str()));
    if let Some(next) = next(state) {
        report["next"] = next.into();
    }
    if with_calls {
        let call = |call: &fanfold_core::CallState| {
            let (title, standing) = (format::title(call), Standing::of(call, state).text);
            json!({ "call": call.id(), "label": title, "phase": call.asked.phase, "status": standing })
        };
        report["calls"] = state.calls().map(call).collect();
    }
    fit(report, run, "")
}

fn next(state: &RunState) -> Option<String> {
    let resume = format!("call {} with resumeFromRunId, which reuses what is done", tools::WORKFLOW);
    let is_the_users = state.launch.as_ref().is_some_and(|it| it.settings.drafting || it.settings.series.is_some());
    Some(match (&state.ending, state.status()) {
        (_, Status::Paused | Status::Failed | Status::Interrupted) if is_the_users => {
            "There is no result. Only the user can go on with this run, with `fanfold resume`.".into()
        }
        _ if state.open_questions().next().is_some() => {
            format!("Put the questions to the user, and give their answers to {}.", tools::ANSWER)
        }
        (_, Status::Completed) => return None,
        (_, Status::Running) => format!("It is still running. Call {}.", tools::WAIT),
        (_, Status::Degraded) => format!("The result is partial: say so, and see `failures`. To retry them, {resume}."),
        (Some(Ending::Paused(Pause::MaxCost { .. })), _) => {
            format!("There is no result yet. To spend more of the server's ceiling on it, {resume}.")
        }
        (Some(Ending::Paused(Pause::Needs(unsettled))), _) => {
            format!(
                "Ask the user to add {} to `fanfold mcp`, or name it in `without`. Then {resume}.",
                unsettled.flags()
            )
        }
        _ => format!("There is no result. Once the cause is dealt with, {resume}."),
    })
}

/// Moves the largest fields to files until the rest fits. `result` becomes `resultInFile`, so that an account of a value
/// can never be taken for the value.
fn fit(mut reply: Value, run: &RunFolder, prefix: &str) -> Result<Value> {
    let fields = reply.as_object_mut().expect("a reply is an object");
    let mut sizes: Vec<_> = fields.iter().map(|(name, value)| (value.to_string().len(), name.clone())).collect();
    sizes.sort();
    while sizes.iter().map(|(bytes, _)| bytes).sum::<usize>() > MOST_BYTES
        && let Some((_, name)) = sizes.pop()
        && let Some(value) = fields.remove(&name)
    {
        let (text, extension) = (ui::shown(&value), if value.is_string() { "txt" } else { "json" });
        let path = run.path.join(format!("{prefix}{name}.{extension}"));
        std::fs::write(&path, &text).map_err(|error| unwritable(&path, &error))?;
        let account = json!({
            "note": "Too large for a reply. The file has all of it.",
            "summary": summary(&value),
            "bytes": text.len(),
            "path": path.to_string_lossy(),
            "startsWith": excerpt(&text, PREVIEW_CHARACTERS),
        });
        fields.insert(format!("{name}InFile"), account);
    }
    Ok(reply)
}

fn summary(value: &Value) -> String {
    match value {
        Value::Array(items) => {
            let nulls = items.iter().filter(|item| item.is_null()).count();
            format!("a list of {}, {nulls} of them null", format::count(items.len(), "item"))
        }
        Value::Object(fields) => {
            let names = fields.keys().map(String::as_str).collect::<Vec<_>>().join(", ");
            format!("an object with {}: {}", format::count(fields.len(), "field"), excerpt(&names, PREVIEW_CHARACTERS))
        }
        _ => format!("text of {}", format::count(value.as_str().unwrap_or_default().lines().count(), "line")),
    }
}
