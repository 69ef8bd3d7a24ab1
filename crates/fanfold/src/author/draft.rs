//! The author's answer, and its file in the run's folder, where the user can edit it and no agent can.

use std::{
    io::{self, Write},
    path::PathBuf,
};

use fanfold_core::{Ending, Pause, RunState};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Brief;
use crate::{
    error::{CommandError, Result},
    runs::RunFolder,
};

#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Draft {
    script: Option<String>,
    single_agent: Option<SingleAgent>,
    pub notes: Option<String>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct SingleAgent {
    pub reason: String,
    read_only: bool,
}

impl Draft {
    pub fn schema(brief: &Brief) -> Value {
        let mut fields = json!({
            "notes": { "type": "string", "description": "What you learnt of the workspace, in a few lines." },
            "script": { "type": "string", "description": "The workflow's whole source." },
        });
        if brief.admits_single_agent() {
            fields["singleAgent"] = json!({
                "type": "object",
                "description": "In place of `script`: the task goes to one agent, as the user wrote it.",
                "required": ["reason", "readOnly"],
                "properties": {
                    "reason": { "type": "string", "description": "Why one is enough, in a sentence." },
                    "readOnly": { "type": "boolean", "description": "Whether the task needs no file changed." },
                },
            });
        }
        json!({ "type": "object", "properties": fields })
    }

    /// The one that a run waits with, if it does.
    pub fn of(state: &RunState) -> Option<Self> {
        let Some(Ending::Paused(Pause::Approval { draft })) = &state.ending else { return None };
        Some(Self::deserialize(draft).unwrap_or_default())
    }

    pub fn single_agent(&self) -> Option<&SingleAgent> {
        self.single_agent.as_ref().filter(|_| self.script.as_ref().is_none_or(|script| script.trim().is_empty()))
    }

    pub fn source(&self, brief: &Brief) -> String {
        let Some(SingleAgent { read_only, .. }) = self.single_agent() else {
            return format!("{}\n", self.script.as_deref().unwrap_or_default().trim());
        };
        let task = Value::from([std::slice::from_ref(&brief.task), &brief.wishes].concat().join("\n\n"));
        format!(
            "export const meta = {{
  name: 'single-agent',
  description: 'Gives a task to one agent',
  phases: ['Work'],
  args: {{ type: 'object', properties: {{ task: {{ type: 'string', default: {task} }} }} }},
}}

const {{ task }} = patterns.withDefaults(meta, args)
const answer = await fanfold.attempt(task, {{ phase: 'Work', model: 'inherit', readOnly: {read_only} }})
if (!answer.ok) throw new Error(`the agent was lost: ${{answer.message}}`)
return answer.value
"
        )
    }

    /// Each round has a file of its own, so one that is already there can only hold the user's edits, and stays.
    pub fn keep(&self, brief: &Brief, run: &RunFolder) -> Result<PathBuf> {
        let path = run.path.join(format!("draft-{}.js", brief.round));
        let write = || {
            let mut file = tempfile::NamedTempFile::new_in(&run.path)?;
            file.write_all(self.source(brief).as_bytes())?;
            file.as_file().sync_all()?;
            file.persist_noclobber(&path).map(drop).map_err(io::Error::from)
        };
        if !path.exists() {
            write().map_err(|error| {
                let remedy = format!("free some space, and go on with `fanfold resume {}`", run.id);
                CommandError::failed(format!("cannot write {}: {error}", path.display()), remedy)
            })?;
        }
        Ok(path)
    }
}

/// The file of the draft that a run waits with, if it does.
pub fn waiting_draft(run: &RunFolder, state: &RunState) -> Result<Option<PathBuf>> {
    let (Some(launch), Some(draft)) = (&state.launch, Draft::of(state)) else { return Ok(None) };
    draft.keep(&Brief::recall(launch, &run.journal()?)?, run).map(Some)
}
