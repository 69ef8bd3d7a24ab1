//! `fanfold trust`.

use std::process::ExitCode;

use crate::{
    error::{CommandError, Result},
    machine::Machine,
    site::{Powers, mcp_files, project_from, settings_files},
    ui::Ui,
};

#[derive(clap::Args)]
pub struct Args {
    /// Trust it without asking
    #[arg(long, short)]
    yes: bool,
    /// Take the trust back
    #[arg(long, conflicts_with = "yes")]
    revoke: bool,
    /// Review the files of this commit, for a run with the same flag
    #[arg(long, value_name = "REF")]
    config_from: Option<String>,
}

pub fn trust(args: &Args, machine: &Machine, ui: &Ui) -> Result<ExitCode> {
    let (project, _) = project_from(args.config_from.as_deref(), &machine.cwd, machine)?;
    let mut all = Vec::from_iter(project.config()?.as_ref().and_then(Powers::of_config));
    let settings = settings_files(&project, &machine.cwd, machine, true)?;
    all.extend(settings.iter().filter_map(Powers::of_settings));
    all.extend(mcp_files(&project, &machine.cwd, &settings)?.iter().filter_map(Powers::of_servers));
    if all.is_empty() {
        ui.say("Nothing in this project needs trust.");
        return Ok(ExitCode::SUCCESS);
    }
    if args.revoke {
        all.iter().try_for_each(|powers| powers.revoke(machine))?;
        ui.say("It is not trusted now.");
        return Ok(ExitCode::SUCCESS);
    }
    all.iter().for_each(|powers| powers.show(machine, ui));
    if !(args.yes || ui.can_ask() && ui.confirm("Trust it?")) {
        return Err(CommandError::refused("nothing was trusted", "to trust it with no question, give --yes"));
    }
    all.iter().try_for_each(|powers| powers.grant(machine))?;
    ui.say("Trusted, until any of that changes.");
    Ok(ExitCode::SUCCESS)
}
