//! A run in full, live or finished.

use fanfold_core::{Ending, RunState};
use serde_json::Value;

use super::{Table, Ui, clean, clean_line, diagnostic, format, summary, text::hanging};
use crate::{error::Result, machine::Machine};

impl Ui {
    pub fn run(&self, id: &str, state: &RunState, machine: &Machine) -> Result<()> {
        let paint = self.out;
        let mut lines = Vec::new();
        if let Some(launch) = &state.launch {
            let script = launch.script_path.as_ref().map(|path| format!(" from {}", machine.shorten(path)));
            let place = format!("in {}{}", launch.workspace.display(), script.unwrap_or_default());
            lines.push(format!("{} {id} {}", paint.bold(&clean_line(&launch.name, 80)), paint.dim(&clean(&place))));
        }
        lines.extend(state.notices.iter().map(|notice| diagnostic::note(paint, notice)));
        lines.extend(state.logs.iter().map(|text| format!("{} {}", paint.dim("log:"), hanging(text, 5))));
        if state.calls().len() > 0 {
            lines.extend([String::new(), self.calls(state)]);
        }
        if let Some(Ending::Returned(value)) = &state.ending {
            lines.extend([String::new(), paint.dim("RESULT"), clean(&shown(value))]);
        }
        lines.push(summary::summary(paint, id, state, false));
        self.print(&lines.join("\n"))
    }

    fn calls(&self, state: &RunState) -> String {
        let mut table = Table::new(self.out, &["call", "phase", "label", "status", "model", "tokens", "cost", "time"]);
        for call in state.calls() {
            table.row(vec![
                call.id().to_string(),
                clean_line(call.asked.phase.as_deref().unwrap_or_default(), 24),
                format::title(call),
                format::call_status(self.out, call),
                clean_line(call.model.as_deref().unwrap_or_default(), 48),
                format::all_tokens(&call.usage),
                call.cost.to_string(),
                format::call_time(call),
            ]);
        }
        table.render()
    }
}

/// A string as it is, and anything else as JSON.
pub fn shown(value: &Value) -> String {
    value.as_str().map_or_else(|| format!("{value:#}"), str::to_owned)
}
