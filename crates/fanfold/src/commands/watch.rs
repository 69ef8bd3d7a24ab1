//! `fanfold watch`.

use std::process::ExitCode;

use fanfold_engine::wall_clock;

use crate::{
    error::{CommandError, Result},
    machine::Machine,
    runs::Runs,
    ui::Ui,
    watch::{App, show},
};

#[derive(clap::Args)]
pub struct Args {
    /// A run's id, the start of it, or its folder [default: choose from a list]
    run: Option<String>,
}

pub async fn watch(args: &Args, machine: &Machine, ui: &Ui) -> Result<ExitCode> {
    const REMEDY: &str = "`fanfold show` prints a run as plain text";
    let run = args.run.as_ref().map(|name| Runs::new(machine).find(name)).transpose()?;
    if !ui.out.interactive {
        return Err(CommandError::refused("`fanfold watch` needs a terminal", REMEDY));
    }
    let app = App::new(machine, run, ui.out.colour, wall_clock())?;
    show(app).await.map_err(|error| CommandError::failed(format!("the terminal cannot be used: {error}"), REMEDY))
}
