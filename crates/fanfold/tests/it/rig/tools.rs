//! Having an agent call tools, and seeing what it was told.

use fanfold_testkit::{Response, ToolOutput};
use serde_json::{Value, json};

use super::{Expect, Rig, column};

pub type Try = (&'static str, Value);

pub fn bash(command: &str) -> Try {
    ("Bash", json!({ "command": command }))
}

pub fn read(path: &str) -> Try {
    ("Read", json!({ "file_path": path }))
}

pub fn write(path: &str) -> Try {
    ("Write", json!({ "file_path": path, "content": "changed" }))
}

pub fn with_settings(settings: &Value) -> Rig {
    let rig = Rig::in_repository("return await agent('work')");
    rig.write(".claude/settings.json", settings.to_string());
    rig
}

/// Has the agent make each call in turn. Gives what it was told, and the reason for each denial in the report.
#[track_caller]
pub fn attempt(rig: &Rig, flags: &[&str], tries: &[Try]) -> (Vec<ToolOutput>, Vec<String>) {
    let tries = tries.to_vec();
    rig.model(move |request| match tries.get(request.turn() - 1) {
        Some((tool, input)) => Response::tool(tool, input.clone()),
        None => Response::text("done"),
    });
    let report = rig.launch(flags).report(0);
    (outputs(rig), column(&report["denials"], "reason"))
}

/// What the tools told the last agent to ask.
pub fn outputs(rig: &Rig) -> Vec<ToolOutput> {
    rig.sent().last().expect("a request").all_tool_results().into_iter().cloned().collect()
}

pub fn errors(outputs: &[ToolOutput]) -> Vec<bool> {
    outputs.iter().map(|output| output.is_error).collect()
}
