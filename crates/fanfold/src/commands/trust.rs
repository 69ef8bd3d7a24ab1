//! `fanfold trust`.

use std::process::ExitCode;

use crate::{
    config::{ask_for_trust, grant_trust, seal_path, show_powers},
    error::{CommandError, Result},
    machine::Machine,
    site::project_at,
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
}

pub fn trust(args: &Args, machine: &Machine, ui: &Ui) -> Result<ExitCode> {
    let Some(layer) = project_at(&machine.cwd, machine).config()?.filter(|layer| !layer.powers().is_empty()) else {
        ui.say("Nothing in this project needs trust.");
        return Ok(ExitCode::SUCCESS);
    };
    if args.revoke {
        let seal = seal_path(machine, &layer);
        if seal.exists() {
            std::fs::remove_file(&seal).map_err(|error| {
                CommandError::failed(format!("cannot delete {}: {error}", seal.display()), "delete it by hand")
            })?;
        }
        ui.say("It is not trusted now.");
        return Ok(ExitCode::SUCCESS);
    }
    if args.yes || !ui.can_ask() {
        show_powers(&layer, machine, ui);
    }
    if !(args.yes || ui.can_ask() && ask_for_trust(&layer, machine, ui)) {
        return Err(CommandError::refused("nothing was trusted", "to trust it with no question, give --yes"));
    }
    grant_trust(&layer, machine)?;
    ui.say("Trusted, until any of that changes.");
    Ok(ExitCode::SUCCESS)
}
