//! Steps, which need no model. Their few turns are for `show`, and tell a resume what an interruption left in doubt.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::{Duration, SystemTime},
};

use async_trait::async_trait;
use fanfold_core::{
    Action, Activity, Backend, Call, Cause, Claim, Content, Failure, Footprint, Guards, Halt, Host, Job, Plan, Refusal,
    ToolResult, Turn, excerpt,
};
use fanfold_tools::{Access, Errand, Toolbox, Trouble};
use futures_util::FutureExt;
use serde_json::Value;

/// A transcript that ends in this was cut off. It is known again by its exact words.
const BEGUN: &str = "Begun.";

/// The outcome holds all of a result, so the transcript need not hold it again.
const SHOWN_BYTES: usize = 20_000;
const HEADLINE_CHARACTERS: usize = 80;

/// Does steps, and passes every other call on.
pub struct Steps {
    toolbox: Arc<Toolbox>,
    agents: Arc<dyn Backend>,
}

impl Steps {
    pub fn new(toolbox: Arc<Toolbox>, agents: Arc<dyn Backend>) -> Self {
        Self { toolbox, agents }
    }

    async fn act(&self, action: &Action, job: &Job, host: &dyn Host) -> Result<Value, Halt> {
        let last_note = if let Some(Turn::Note(note)) = job.turns.last() { note.as_str() } else { "" };
        let headline = excerpt(&job.call.prompt, HEADLINE_CHARACTERS);
        let mut footprint = Footprint::default();
        if Turn::leave_doubt(&job.turns) {
            let message = format!(
                "{headline}: it was cut off while it could reach the outside, so it may or may not have taken effect. \
                 To run it again, resume with --redo {}",
                job.id
            );
            return Err(Failure::new(Cause::InDoubt, message).into());
        }
        host.record(Turn::Task(job.call.prompt.clone()), Footprint::default());
        host.progress(Activity::Tool { headline: headline.clone() });
        let reached_outside = AtomicBool::new(false);
        let announce = |outside| {
            reached_outside.store(outside, Ordering::Relaxed);
            host.record(begun(outside), Footprint::default());
        };
        let errand = Errand {
            id: job.id,
            access: Access { read_only: job.call.limits.read_only },
            timeout: job.call.timeout_ms.map(Duration::from_millis),
            host,
            announce: &announce,
        };
        let result = match action {
            Action::Now => Ok((SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64).into()),
            Action::Once { .. } | Action::Handled { .. } | Action::Dropped { .. } => Ok(action.placeholder()),
            action => {
                let claim = job.call.limits.files.as_deref().map(Claim::new).transpose();
                let claim = claim.map_err(|fault| Failure::new(Cause::Unsupported, fault))?;
                let toolbox = self.toolbox.at(&job.workspace).narrowed(&Guards { claim, ..Guards::default() });
                toolbox.step(action, &errand, &mut footprint).await
            }
        };
        match action {
            // What the attempt that was cut off wrote, nobody measured.
            Action::Sh(_) if last_note == BEGUN && !errand.access.read_only => {
                footprint.wrote.insert(Footprint::ANYWHERE.into());
            }
            // A write that finds its text in place must still be made good if another version of the script undoes it.
            Action::Write { .. } if result.is_ok() && (job.attempt == 1 || last_note == BEGUN) => {
                footprint.wrote.extend(footprint.read.clone());
            }
            _ => {}
        }

        let failed = |cause, message: &str| Halt::from(Failure::new(cause, format!("{headline}: {message}")));
        let result = match result {
            Ok(value) => Ok(value),
            Err(Trouble::CutOff(failure)) => {
                host.record(begun(reached_outside.load(Ordering::Relaxed)), footprint);
                return Err(failure.map_or(Halt::Stopped, |failure| failed(failure.cause, &failure.message)));
            }
            Err(Trouble::Stopped) => Err(Halt::Stopped),
            Err(Trouble::Failed(_)) if host.cancelled().now_or_never().is_some() => Err(Halt::Stopped),
            Err(Trouble::Failed(failure)) => Err(failed(failure.cause, &failure.message)),
            Err(Trouble::Denied(denial)) => {
                let halt = failed(Cause::Denied, &denial.reason);
                footprint.denials.push(denial);
                Err(halt)
            }
        };
        host.record(Turn::ToolResult(account(&result)), footprint);
        result
    }
}

#[async_trait]
impl Backend for Steps {
    fn plan(&self, call: &Call) -> Result<Plan, Refusal> {
        if call.step.is_some() { Ok(Plan { model: String::new() }) } else { self.agents.plan(call) }
    }

    async fn run(&self, job: Job, host: &dyn Host) -> Result<Value, Halt> {
        match &job.call.step {
            // Boxed, so that an agent does not carry a step's state.
            Some(action) => Box::pin(self.act(action, &job, host)).await,
            None => self.agents.run(job, host).await,
        }
    }
}

fn begun(reaches_outside: bool) -> Turn {
    Turn::Note(if reaches_outside { Turn::BEGUN_UNCONFINED } else { BEGUN }.to_owned())
}

pub(crate) fn account(result: &Result<Value, Halt>) -> ToolResult {
    let mut text = match result {
        Ok(Value::String(text)) => text.clone(),
        Ok(value) => format!("{value:#}"),
        Err(Halt::Failed(failure)) => failure.message.clone(),
        Err(_) => "Stopped.".to_owned(),
    };
    if text.len() > SHOWN_BYTES {
        text.truncate(text.floor_char_boundary(SHOWN_BYTES));
        text.push_str("… [`fanfold show --events` has the rest]");
    }
    ToolResult { id: String::new(), content: Content::Text(text), is_error: result.is_err() }
}
