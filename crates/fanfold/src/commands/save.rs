//! `fanfold save`.

use std::process::ExitCode;

use fanfold_project::{BUNDLED, Keeper};

use crate::{
    error::Result,
    machine::Machine,
    runs::Runs,
    site::project_at,
    ui::{Ui, clean},
};

#[derive(clap::Args)]
pub struct Args {
    /// A run's id, the start of it or its folder, or a workflow from `fanfold list`
    #[arg(value_name = "RUN|WORKFLOW")]
    source: String,
    /// The name that `fanfold run` will find it by
    name: String,
    /// Keep it in ~/.fanfold/workflows, for every project
    #[arg(long)]
    user: bool,
}

pub fn save(Args { source, name, user }: &Args, machine: &Machine, ui: &Ui) -> Result<ExitCode> {
    let project = project_at(&machine.cwd, machine);
    // A workflow's whole name counts for more than the start of an id.
    let is_listed = || project.workflows().iter().any(|workflow| workflow.name == *source);
    let script = match project.find_workflow(source) {
        Ok((_, script)) => script,
        Err(error) if source.starts_with(BUNDLED) || is_listed() => return Err(error.into()),
        Err(_) => Runs::new(machine).find(source)?.script()?,
    };
    let path = project.save_workflow(&script, name, if *user { Keeper::User } else { Keeper::Project })?;
    ui.say(&format!("Saved as {}. Run it with `fanfold run {name}`.", clean(&machine.shorten(&path))));
    Ok(ExitCode::SUCCESS)
}
