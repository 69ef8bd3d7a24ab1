//! `fanfold list`.

use std::process::ExitCode;

use fanfold_project::SavedWorkflow;
use serde_json::json;

use crate::{
    error::Result,
    machine::Machine,
    site::project_at,
    ui::{Table, Ui, clean_line},
};

#[derive(clap::Args)]
pub struct Args {
    /// Print a JSON array
    #[arg(long)]
    json: bool,
}

pub fn list(args: &Args, machine: &Machine, ui: &Ui) -> Result<ExitCode> {
    let workflows = project_at(&machine.cwd, machine).workflows();
    if args.json {
        ui.print_json(&workflows.iter().map(as_json).collect::<Vec<_>>())?;
    } else {
        let mut table = Table::new(ui.out, &["name", "file", "description"]);
        for SavedWorkflow { name, description, shown_as, error, .. } in &workflows {
            let broken = error.as_ref().map(|error| ui.out.bad(&clean_line(&format!("cannot be run: {error}"), 200)));
            let about = broken.unwrap_or_else(|| clean_line(description, 100));
            table.row(vec![ui.out.bold(&clean_line(name, 80)), ui.out.dim(&clean_line(shown_as, 80)), about]);
        }
        ui.print(&table.render())?;
    }
    Ok(ExitCode::SUCCESS)
}

fn as_json(workflow: &SavedWorkflow) -> serde_json::Value {
    json!({
        "name": workflow.name,
        "description": workflow.description,
        "whenToUse": workflow.when_to_use,
        "path": workflow.path.to_string_lossy(),
        "error": workflow.error.as_ref().map(ToString::to_string),
    })
}
